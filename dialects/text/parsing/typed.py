"""A string, or an attribute of an unknown dialect, with a type after it. xDSL has no such thing."""

from xdsl.ir import Attribute, BuiltinAttribute, ParametrizedAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.printer import Printer


@irdl_attr_definition
class AttributeWithType(ParametrizedAttribute, BuiltinAttribute):
    """Such as `"text" : i32` or `#dialect.name<1> : i32`."""

    name = "builtin.with_type"

    value: Attribute
    type: Attribute

    def print_builtin(self, printer: Printer) -> None:
        printer.print_attribute(self.value)
        printer.print_string(" : ")
        printer.print_attribute(self.type)
