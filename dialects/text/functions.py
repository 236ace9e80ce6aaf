"""MLIR's modules, functions, calls and returns, where xDSL's differ, are slow or are missing."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from xdsl import irdl
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, FunctionType, ModuleOp, SymbolRefAttr
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, BlockArgument, Operation, Region
from xdsl.irdl import IRDLOperation, irdl_op_definition
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from torchsmelt.dialects.syntax import Syntax

_Entry = tuple[Attribute, dict[str, Attribute]]
_RETURN = Syntax("{attributes}{ operands}{ : types}")


@irdl_op_definition
class FunctionConstantOp(IRDLOperation):
    """A function as a value. TorchScript calls free functions through it."""

    name = "func.constant"
    value = irdl.prop_def(SymbolRefAttr)
    result = irdl.result_def(FunctionType)
    traits = irdl.traits_def(Pure())
    assembly_format = "attr-dict $value `:` type($result)"


@irdl_op_definition
class CallIndirectOp(IRDLOperation):
    name = "func.call_indirect"
    callee = irdl.operand_def(FunctionType)
    arguments = irdl.var_operand_def()
    outputs = irdl.var_result_def()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position, callee = parser.pos, parser.parse_unresolved_operand()
        arguments, attributes = parser.parse_op_args_list(), parser.parse_optional_attr_dict()
        parser.parse_characters(":")
        kind = parser.parse_function_type()
        operands = parser.resolve_operands([callee, *arguments], [kind, *kind.inputs], position)
        return cls.create(operands=operands, result_types=kind.outputs.data, attributes=attributes)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.callee)
        printer.print_operands(self.arguments)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        printer.print_attribute(self.callee.type)

    def verify_(self) -> None:
        if self.callee.type != FunctionType.from_lists(self.arguments.types, self.result_types):
            raise VerifyException(f"the operands and results do not fit {self.callee.type}")


def _parse_function(parser: Parser) -> Operation:
    visibility, name = parser.parse_optional_visibility_keyword(), parser.parse_symbol_name()
    arguments: list[Parser.Argument] = []

    def parse_entry() -> _Entry:
        return parser.parse_type(), parser.parse_optional_attr_dict()

    def parse_input() -> _Entry:
        argument = parser.parse_optional_argument()
        entry = (argument.type, parser.parse_optional_attr_dict()) if argument else parse_entry()
        location = parser.parse_optional_location()
        if argument:
            arguments.append(Parser.Argument(argument.name, argument.type, location))
        return entry

    inputs, outputs = parser.parse_list(parser.Delimiter.PAREN, parse_input), []
    if parser.parse_optional_characters("->"):
        listed = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, parse_entry)
        outputs = [(parser.parse_type(), {})] if listed is None else listed
    attributes = parser.parse_optional_attr_dict_with_keyword()
    if len(arguments) not in (0, len(inputs)):
        parser.raise_error("either all arguments have names, or none")
    body = parser.parse_optional_region(arguments)
    for value, argument in zip(body.blocks[0].args if body else (), arguments, strict=False):
        # Callers pass arguments by these names, and xDSL's setter would drop the _1 of %x_1.
        value._name = value.name_hint and argument.name.text.removeprefix("%")
    signature = FunctionType.from_lists([t for t, _ in inputs], [t for t, _ in outputs])
    properties: dict[str, Attribute] = {"sym_name": name, "function_type": signature}
    if visibility:
        properties["sym_visibility"] = visibility
    for key, entries in (("arg_attrs", inputs), ("res_attrs", outputs)):
        if any(entry for _, entry in entries):
            properties[key] = ArrayAttr(DictionaryAttr(entry) for _, entry in entries)
    others = dict(attributes.data) if attributes else {}
    if visibility := others.pop("sym_visibility", None):  # type: ignore[assignment]
        properties["sym_visibility"] = visibility
    regions = [Region() if body is None else body]
    return FuncOp.create(properties=properties, attributes=others, regions=regions)


def _print_module(printer: Printer, op: ModuleOp) -> None:
    if op.sym_name is not None:
        printer.print_string(" ")
        printer.print_symbol_name(op.sym_name)
    printer.print_op_attributes(op.attributes, print_keyword=True)
    printer.print_string(" ")
    printer.print_region(op.body, print_empty_block=False)


def _print_function(printer: Printer, op: FuncOp) -> None:
    def print_entry(entry: tuple[Attribute | BlockArgument, Mapping[str, Attribute]]) -> None:
        item, attributes = entry
        if isinstance(item, BlockArgument):
            printer.print_ssa_value(item)
            printer.print_string(": ")
        printer.print_attribute(item.type if isinstance(item, BlockArgument) else item)
        printer.print_op_attributes(attributes)
        if isinstance(item, BlockArgument) and printer.print_debuginfo:
            printer.print_string(" ")
            printer.print_attribute(item.location)

    def entries(items: Sequence[Any], attributes: Any) -> list[Any]:
        listed = [entry.data for entry in attributes or ()]
        return list(zip(items, listed + [{}] * len(items), strict=False))

    printer.print_string(f" {op.sym_visibility.data} " if op.sym_visibility else " ")
    printer.print_symbol_name(op.sym_name)
    inputs = op.function_type.inputs.data if op.is_declaration else op.args
    with printer.in_parens():
        printer.print_list(entries(inputs, op.arg_attrs), print_entry)
    if outputs := entries(op.function_type.outputs.data, op.res_attrs):
        is_plain = len(outputs) == 1 and not outputs[0][1]
        is_plain &= not isinstance(outputs[0][0], FunctionType)
        with printer.delimited(*((" -> ", "") if is_plain else (" -> (", ")"))):
            printer.print_list(outputs, print_entry)
    printer.print_op_attributes(op.attributes, print_keyword=True)
    if not op.is_declaration:
        printer.print_string(" ")
        printer.print_region(op.body, print_entry_block_args=False, print_empty_block=False)


PARSERS: dict[str, Callable[[Parser], Operation]] = {
    "func.func": _parse_function,
    "func.return": lambda parser: _RETURN.parse(parser).create(ReturnOp),
}
PRINTERS: dict[str, Callable[[Printer, Any], None]] = {
    "builtin.module": _print_module,
    "func.func": _print_function,
    "func.return": _RETURN.print,
}
