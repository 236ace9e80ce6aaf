"""The loop dialect: scalar code in loops that are marked parallel, vector or unrolled.

Indices and sizes are named symbols, not SSA values, so an offset is one expression in which every
stride shows. No name is bound twice on the way to an op, and a kernel sees its caller's symbols.
A list of sizes after `if` is a guard: it holds when none of them is negative.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from xdsl.dialects.builtin import (
    ArrayAttr,
    FloatAttr,
    IntegerAttr,
    StringAttr,
    SymbolRefAttr,
    i64,
)
from xdsl.ir import Attribute, Data, Dialect, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, Pure
from xdsl.utils.exceptions import VerifyException

from torchsmelt.dialects.dtypes import DType
from torchsmelt.dialects.memory import BufferType, buffer_type
from torchsmelt.dialects.scalar_types import dtype_of, scalar_type
from torchsmelt.dialects.scalars import COMBINERS, SCALAR_FUNCTIONS
from torchsmelt.dialects.size_syntax import (
    SizesAttr,
    format_sizes,
    named,
    parse_size,
    parse_sizes,
)
from torchsmelt.dialects.sizes import Size, Symbol

CASTS = ("convert", "bitcast")
"""What `loop.apply` takes besides the scalar functions. The result's type is the target."""


@dataclass(frozen=True)
class Serial:
    """Iterations run in order."""

    def __str__(self) -> str:
        return "serial"


@dataclass(frozen=True)
class While:
    """Iterations run in order, for as long as the first carried value is true."""

    def __str__(self) -> str:
        return "while"


@dataclass(frozen=True)
class Parallel:
    """Independent iterations for up to `workers` threads, whose number is the symbol `worker`."""

    workers: int
    worker: str

    def __str__(self) -> str:
        return f"parallel {self.workers} as {self.worker}"


@dataclass(frozen=True)
class Vector:
    """Iterations run `lanes * copies` at a time, in `copies` registers, and the tail is masked.

    Loops inside it run once for all lanes. If it carries a value, each lane carries its own from
    the initial one, and `combiner` joins the lanes at the end.
    """

    lanes: int
    copies: int = 1
    combiner: str | None = None

    def __str__(self) -> str:
        combine = f" combine {self.combiner}" if self.combiner else ""
        return f"vector {self.lanes} by {self.copies}{combine}"


@dataclass(frozen=True)
class Unrolled:
    """A constant number of independent iterations side by side: loops inside run once for all."""

    def __str__(self) -> str:
        return "unrolled"


Mark = Serial | While | Parallel | Vector | Unrolled
_PLAIN_MARKS: dict[str, Mark] = {str(mark): mark for mark in (Serial(), While(), Unrolled())}


def _parse_mark(parser: AttrParser) -> Mark:
    if parser.parse_optional_keyword("parallel"):
        workers = parser.parse_integer()
        parser.parse_keyword("as")
        return Parallel(workers, parser.parse_identifier())
    if parser.parse_optional_keyword("vector"):
        lanes = parser.parse_integer()
        copies = parser.parse_integer() if parser.parse_optional_keyword("by") else 1
        combines = parser.parse_optional_keyword("combine")
        return Vector(lanes, copies, parser.parse_keyword_in(COMBINERS) if combines else None)
    return _PLAIN_MARKS[parser.parse_optional_keyword_in(_PLAIN_MARKS) or "serial"]


@irdl_attr_definition
class MarkAttr(Data[Mark]):
    name = "loop.mark"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Mark:
        with parser.in_angle_brackets():
            return _parse_mark(parser)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


def _parse_operands(parser: Parser) -> list[SSAValue]:
    return parser.parse_comma_separated_list(parser.Delimiter.PAREN, parser.parse_operand)


def _parse_result_types(parser: Parser) -> list[Attribute]:
    if not parser.parse_optional_punctuation("->"):
        return []
    return parser.parse_comma_separated_list(parser.Delimiter.PAREN, parser.parse_type)


def _print(printer: Printer, *parts: str | SSAValue | Attribute | Sequence[SSAValue]) -> None:
    for part in parts:
        if isinstance(part, str):
            printer.print_string(part)
        elif isinstance(part, SSAValue):
            printer.print_operand(part)
        elif isinstance(part, Attribute):
            printer.print_attribute(part)
        else:
            printer.print_operands(part)


def _print_result_types(printer: Printer, types: Sequence[Attribute]) -> None:
    if types:
        with printer.delimited(" -> (", ")"):
            printer.print_list(types, printer.print_attribute)


@irdl_op_definition
class YieldOp(IRDLOperation):
    name = "loop.yield"
    values = var_operand_def()
    traits = traits_def(IsTerminator())

    @classmethod
    def of(cls, *values: SSAValue) -> Self:
        return cls.create(operands=values)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        values = parser.parse_optional_undelimited_comma_separated_list(
            parser.parse_optional_operand, parser.parse_operand
        )
        return cls.of(*values or ())

    def print(self, printer: Printer) -> None:
        for position, value in enumerate(self.values):
            _print(printer, ", " if position else " ", value)


@irdl_op_definition
class ForOp(IRDLOperation):
    """`%sum = loop.for k < 384 vector 16 by 4 combine add (%so_far: f32 = %zero) -> (f32) {...}`"""

    name = "loop.for"
    initial = var_operand_def()
    index_name = prop_def(StringAttr)
    bound = prop_def(SizesAttr)
    marked = prop_def(MarkAttr)
    final = var_result_def()
    body = region_def("single_block")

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
        extent, mark = parse_size(parser), _parse_mark(parser)
        carried = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, parse_carried)
        types = _parse_result_types(parser)
        body = parser.parse_region([argument for argument, _ in carried or ()])
        return cls.of(index, extent, mark, body, [value for _, value in carried or ()], types)

    def print(self, printer: Printer) -> None:
        _print(printer, f" {self.index.name} < {self.extent} {self.mark}")
        carried = list(zip(self.body.block.args, self.initial, strict=True))
        for position, (argument, value) in enumerate(carried):
            _print(printer, ", " if position else " (", argument, ": ", argument.type, " = ", value)
        _print(printer, ")" if carried else "")
        _print_result_types(printer, self.result_types)
        _print(printer, " ")
        printer.print_region(self.body, print_entry_block_args=False)


@irdl_op_definition
class IfOp(IRDLOperation):
    """A branch between launches; inside a kernel, guards and `where` choose."""

    name = "loop.if"
    condition = operand_def()
    chosen = var_result_def()
    then = region_def("single_block")
    otherwise = region_def("single_block")

    @classmethod
    def of(
        cls, condition: SSAValue, then: Region, otherwise: Region, types: Sequence[Attribute]
    ) -> Self:
        return cls.create(operands=[condition], regions=[then, otherwise], result_types=types)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        condition, types = parser.parse_operand(), _parse_result_types(parser)
        then = parser.parse_region()
        parser.parse_keyword("else")
        return cls.of(condition, then, parser.parse_region(), types)

    def print(self, printer: Printer) -> None:
        _print(printer, " ", self.condition)
        _print_result_types(printer, self.result_types)
        for text, region in ((" ", self.then), (" else ", self.otherwise)):
            _print(printer, text)
            printer.print_region(region)


@irdl_op_definition
class LaunchOp(IRDLOperation):
    """Call a kernel, a private function that reads `inputs` and writes, and may read, `outputs`.

    `overwrites` lists pairs [output, input] that may be one buffer. `sources` and `flops`
    describe the kernel in a profile.
    """

    name = "loop.launch"
    buffers = var_operand_def(BufferType)
    kernel = prop_def(SymbolRefAttr)
    input_count = prop_def(IntegerAttr)

    @classmethod
    def of(cls, kernel: str, inputs: Sequence[SSAValue], outputs: Sequence[SSAValue]) -> Self:
        properties: dict[str, Attribute] = {
            "kernel": SymbolRefAttr(kernel),
            "input_count": IntegerAttr(len(inputs), i64),
        }
        return cls.create(operands=[*inputs, *outputs], properties=properties)

    @property
    def inputs(self) -> Sequence[SSAValue]:
        return self.buffers[: self.input_count.value.data]

    @property
    def outputs(self) -> Sequence[SSAValue]:
        return self.buffers[self.input_count.value.data :]

    @property
    def overwrites(self) -> list[tuple[Size, ...]]:
        pairs = self.attributes.get("overwrites")
        entries = pairs.data if isinstance(pairs, ArrayAttr) else ()
        return [pair.data for pair in entries if isinstance(pair, SizesAttr)]

    @property
    def sources(self) -> str:
        sources = self.attributes.get("sources")
        return sources.data if isinstance(sources, StringAttr) else ""

    @property
    def flops(self) -> Size:
        flops = self.attributes.get("flops")
        return flops.data[0] if isinstance(flops, SizesAttr) and flops.data else 0

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        kernel, inputs = parser.parse_symbol_name().data, _parse_operands(parser)
        parser.parse_keyword("into")
        op = cls.of(kernel, inputs, _parse_operands(parser))
        op.attributes.update(parser.parse_optional_attr_dict())
        return op

    def print(self, printer: Printer) -> None:
        _print(printer, " ", self.kernel, self.inputs, " into ", self.outputs)
        printer.print_op_attributes(self.attributes)


@irdl_op_definition
class ConstantOp(IRDLOperation):
    """`loop.constant 5.0e-01 : f32`. A bool is 0 or 1."""

    name = "loop.constant"
    value = prop_def(Attribute)
    result = result_def()
    traits = traits_def(Pure())

    @classmethod
    def of(cls, number: float, dtype: DType) -> Self:
        type: Any = scalar_type(dtype)
        value = (
            FloatAttr(number, type) if dtype.is_floating_point else IntegerAttr(int(number), type)
        )
        return cls.create(properties={"value": value}, result_types=[type])

    @property
    def number(self) -> float:
        assert isinstance(self.value, IntegerAttr | FloatAttr)
        number = self.value.value.data
        return int(bool(number)) if dtype_of(self.result.type) is DType.bool else number

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        value = parser.parse_attribute()
        if not isinstance(value, IntegerAttr | FloatAttr):
            parser.raise_error("expected a number with its type")
        return cls.create(properties={"value": value}, result_types=[value.type])

    def print(self, printer: Printer) -> None:
        _print(printer, " ", self.value)

    def verify_(self) -> None:
        if not isinstance(self.value, IntegerAttr | FloatAttr):
            raise VerifyException("expected its value to be a number")


@irdl_op_definition
class ApplyOp(IRDLOperation):
    """`loop.apply add(%x, %y) : f32`, for a scalar function or a cast."""

    name = "loop.apply"
    arguments = var_operand_def()
    function = prop_def(StringAttr)
    result = result_def()
    traits = traits_def(Pure())

    @classmethod
    def of(cls, function: str, arguments: Sequence[SSAValue], type: Attribute) -> Self:
        properties = {"function": StringAttr(function)}
        return cls.create(operands=arguments, properties=properties, result_types=[type])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        function = parser.parse_keyword_in([*SCALAR_FUNCTIONS, *CASTS])
        arguments = _parse_operands(parser)
        parser.parse_punctuation(":")
        return cls.of(function, arguments, parser.parse_type())

    def print(self, printer: Printer) -> None:
        _print(printer, f" {self.function.data}", self.arguments, " : ", self.result.type)


@irdl_op_definition
class IndexOp(IRDLOperation):
    """`loop.index [i * 2 + 1]`: a size as an si64 value."""

    name = "loop.index"
    expression = prop_def(SizesAttr)
    result = result_def()
    traits = traits_def(Pure())

    @classmethod
    def of(cls, size: Size) -> Self:
        properties = {"expression": SizesAttr.of(size)}
        return cls.create(properties=properties, result_types=[scalar_type(DType.int64)])

    @property
    def size(self) -> Size:
        return self.expression.data[0]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        with parser.in_square_brackets():
            return cls.of(parse_size(parser))

    def print(self, printer: Printer) -> None:
        _print(printer, f" [{self.size}]")


@irdl_op_definition
class LetOp(IRDLOperation):
    """`loop.let u0 = %count`: name an si64 value, alike in all lanes, for the rest of the block."""

    name = "loop.let"
    value = operand_def()
    symbol_name = prop_def(StringAttr)

    @classmethod
    def of(cls, name: str, value: SSAValue) -> Self:
        return cls.create(operands=[value], properties={"symbol_name": StringAttr(name)})

    @property
    def symbol(self) -> Symbol:
        return named(self.symbol_name.data)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name = parser.parse_identifier()
        parser.parse_punctuation("=")
        return cls.of(name, parser.parse_operand())

    def print(self, printer: Printer) -> None:
        _print(printer, f" {self.symbol.name} = ", self.value)


@irdl_op_definition
class CheckOp(IRDLOperation):
    """`loop.check [s0 - 1], "..."`: outside kernels, fail the call unless the guard holds."""

    name = "loop.check"
    margins = prop_def(SizesAttr)
    message = prop_def(StringAttr)

    @classmethod
    def of(cls, guard: Sequence[Size], message: str) -> Self:
        return cls.create(
            properties={"margins": SizesAttr.of(*guard), "message": StringAttr(message)}
        )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        guard = parse_sizes(parser)
        parser.parse_punctuation(",")
        return cls.of(guard, parser.parse_str_literal())

    def print(self, printer: Printer) -> None:
        _print(printer, f" {format_sizes(self.margins.data)}, ", self.message)


@irdl_op_definition
class BoundedOp(IRDLOperation):
    """`loop.bounded %index < [512], "..."`: the si64 operand, if it is in range.

    Otherwise it gives zero, and the call fails with the message once the kernel has ended.
    """

    name = "loop.bounded"
    value = operand_def()
    bound = prop_def(SizesAttr)
    message = prop_def(StringAttr)
    result = result_def()

    @classmethod
    def of(cls, value: SSAValue, bound: Size, message: str) -> Self:
        properties: dict[str, Attribute] = {
            "bound": SizesAttr.of(bound),
            "message": StringAttr(message),
        }
        return cls.create(operands=[value], properties=properties, result_types=[value.type])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        value = parser.parse_operand()
        parser.parse_punctuation("<")
        with parser.in_square_brackets():
            bound = parse_size(parser)
        parser.parse_punctuation(",")
        return cls.of(value, bound, parser.parse_str_literal())

    def print(self, printer: Printer) -> None:
        _print(printer, " ", self.value, f" < {format_sizes(self.bound.data)}, ", self.message)


@irdl_op_definition
class DrawOp(IRDLOperation):
    """Outside kernels: the next si64 key of the program's random generator."""

    name = "loop.draw"
    result = result_def()
    assembly_format = "attr-dict `:` type($result)"


@dataclass(frozen=True)
class Address:
    """`%buffer[offset] + %displacement if [guard]`, counted in elements from the buffer's start."""

    buffer: SSAValue
    offset: Size
    displacement: SSAValue | None = None
    guard: tuple[Size, ...] = ()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        buffer = parser.parse_operand()
        if not isinstance(buffer.type, BufferType):
            parser.raise_error(f"expected a buffer, got {buffer.type}")
        with parser.in_square_brackets():
            offset = parse_size(parser)
        displacement = parser.parse_operand() if parser.parse_optional_punctuation("+") else None
        guard = parse_sizes(parser) if parser.parse_optional_keyword("if") else ()
        return cls(buffer, offset, displacement, guard)

    def print(self, printer: Printer) -> None:
        _print(printer, " ", self.buffer, f"[{self.offset}]")
        if self.displacement:
            _print(printer, " + ", self.displacement)
        if self.guard:
            _print(printer, f" if {format_sizes(self.guard)}")


class AccessOp(IRDLOperation):
    """An op that touches one address, and nothing where its guard fails."""

    buffer = operand_def(BufferType)
    displacement = opt_operand_def()
    offset = prop_def(SizesAttr)
    guard = opt_prop_def(SizesAttr)

    @classmethod
    def at(cls, address: Address, *values: SSAValue, types: Sequence[Attribute] = ()) -> Self:
        properties = {"offset": SizesAttr.of(address.offset)}
        if address.guard:
            properties["guard"] = SizesAttr.of(*address.guard)
        displacement = [address.displacement] if address.displacement else []
        operands = [*values, address.buffer, *displacement]
        return cls.create(operands=operands, properties=properties, result_types=types)

    @property
    def address(self) -> Address:
        guard = self.guard.data if self.guard else ()
        return Address(self.buffer, self.offset.data[0], self.displacement, guard)

    def print(self, printer: Printer) -> None:
        self.address.print(printer)


@irdl_op_definition
class LoadOp(AccessOp):
    """The element at the address, or zero where the guard fails."""

    name = "loop.load"
    result = result_def()

    @classmethod
    def of(cls, address: Address) -> Self:
        return cls.at(address, types=[scalar_type(buffer_type(address.buffer).dtype)])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.of(Address.parse(parser))


@irdl_op_definition
class StoreOp(AccessOp):
    name = "loop.store"
    value = operand_def()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        value = parser.parse_operand()
        parser.parse_keyword("to")
        return cls.at(Address.parse(parser), value)

    def print(self, printer: Printer) -> None:
        _print(printer, " ", self.value, " to")
        self.address.print(printer)


@irdl_op_definition
class PrefetchOp(AccessOp):
    """Ask for the address's line in the second-level cache. It may lie outside the buffer."""

    name = "loop.prefetch"

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.at(Address.parse(parser))


Loop = Dialect(
    "loop",
    [
        *(ForOp, IfOp, YieldOp, LaunchOp),
        *(ConstantOp, ApplyOp, IndexOp, LetOp, CheckOp, BoundedOp, DrawOp),
        *(LoadOp, StoreOp, PrefetchOp),
    ],
    [MarkAttr],
)
