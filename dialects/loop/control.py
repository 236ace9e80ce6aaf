"""Loops, branches and checks."""

from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl import irdl
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Attribute, Region, SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator

from torchsmelt.dialects.core.size_syntax import SizesAttr, named, parse_size
from torchsmelt.dialects.core.sizes import Size, Symbol
from torchsmelt.dialects.loop.marks import Mark, MarkAttr, parse_mark
from torchsmelt.dialects.loop.syntax import parse_result_types, print_parts, print_result_types
from torchsmelt.dialects.syntax import FormattedOp, Syntax


@irdl_op_definition
class YieldOp(FormattedOp):
    name = "loop.yield"
    values = irdl.var_operand_def()
    traits = irdl.traits_def(IsTerminator())
    SYNTAX: ClassVar = Syntax("{ values}{attributes}")

    @classmethod
    def of(cls, *values: SSAValue) -> Self:
        return cls.create(operands=values)


@irdl_op_definition
class ForOp(IRDLOperation):
    """`%sum = loop.for k < 384 vector 16 by 4 combine add (%so_far: f32 = %zero) -> (f32) {...}`"""

    name = "loop.for"
    initial = irdl.var_operand_def()
    index_name = irdl.prop_def(StringAttr)
    bound = irdl.prop_def(SizesAttr)
    marked = irdl.prop_def(MarkAttr)
    final = irdl.var_result_def()
    body = irdl.region_def("single_block")

    @classmethod
    def of(
        cls,
        index: str,
        extent: Size,
        mark: Mark,
        body: Region,
        initial: Sequence[SSAValue] = (),
        result_types: Sequence[Attribute] = (),
    ) -> Self:
        properties: dict[str, Attribute] = {
            "index_name": StringAttr(index),
            "bound": SizesAttr.of(extent),
            "marked": MarkAttr(mark),
        }
        return cls.create(
            operands=initial, properties=properties, regions=[body], result_types=result_types
        )

    @property
    def index(self) -> Symbol:
        return named(self.index_name.data)

    @property
    def extent(self) -> Size:
        """The loop does not run if this is zero or less."""
        return self.bound.data[0]

    @property
    def mark(self) -> Mark:
        return self.marked.data

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_carried() -> tuple[Parser.Argument, SSAValue]:
            argument = parser.parse_argument()
            parser.parse_punctuation("=")
            return argument, parser.parse_operand()

        index = parser.parse_identifier()
        parser.parse_punctuation("<")
        extent, mark = parse_size(parser), parse_mark(parser)
        carried = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, parse_carried)
        types = parse_result_types(parser)
        body = parser.parse_region([argument for argument, _ in carried or ()])
        return cls.of(index, extent, mark, body, [value for _, value in carried or ()], types)

    def print(self, printer: Printer) -> None:
        print_parts(printer, f" {self.index.name} < {self.extent} {self.mark}")
        carried = list(zip(self.body.block.args, self.initial, strict=True))
        for position, (argument, value) in enumerate(carried):
            lead = ", " if position else " ("
            print_parts(printer, lead, argument, ": ", argument.type, " = ", value)
        print_parts(printer, ")" if carried else "")
        print_result_types(printer, self.result_types)
        print_parts(printer, " ")
        printer.print_region(self.body, print_entry_block_args=False)


@irdl_op_definition
class IfOp(FormattedOp):
    """Run one of two regions. Inside a vector or unrolled loop, guards and `where` choose."""

    name = "loop.if"
    condition = irdl.operand_def()
    chosen = irdl.var_result_def()
    then = irdl.region_def("single_block")
    otherwise = irdl.region_def("single_block")
    SYNTAX: ClassVar = Syntax(" {value}{ -> result_list} {region} else {region}{attributes}")

    @classmethod
    def of(
        cls, condition: SSAValue, then: Region, otherwise: Region, types: Sequence[Attribute]
    ) -> Self:
        return cls.create(operands=[condition], regions=[then, otherwise], result_types=types)


@irdl_op_definition
class AssertOp(FormattedOp):
    """`loop.assert %ok, "..."`: unless the i1 is true, the call fails by the kernel's end."""

    name = "loop.assert"
    condition = irdl.operand_def()
    message = irdl.prop_def(StringAttr)
    SYNTAX: ClassVar = Syntax(" {value}, {message=string}{attributes}")

    @classmethod
    def of(cls, condition: SSAValue, message: str) -> Self:
        return cls.create(operands=[condition], properties={"message": StringAttr(message)})


@irdl_op_definition
class CheckOp(FormattedOp):
    """`loop.check [s0 - 1], "..."`: outside kernels, fail the call unless the guard holds."""

    name = "loop.check"
    margins = irdl.prop_def(SizesAttr)
    message = irdl.prop_def(StringAttr)
    SYNTAX: ClassVar = Syntax(" {margins=sizes}, {message=string}{attributes}")

    @classmethod
    def of(cls, guard: Sequence[Size], message: str) -> Self:
        properties = {"margins": SizesAttr.of(*guard), "message": StringAttr(message)}
        return cls.create(properties=properties)
