"""Loads, stores and prefetches."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from xdsl import irdl
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition
from xdsl.parser import Parser
from xdsl.printer import Printer

from torchsmelt.dialects.core.scalar_types import scalar_type
from torchsmelt.dialects.core.size_syntax import SizesAttr, parse_size, parse_sizes
from torchsmelt.dialects.core.sizes import Size, format_sizes
from torchsmelt.dialects.loop.syntax import print_parts
from torchsmelt.dialects.memory import BufferType, buffer_type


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
        print_parts(printer, " ", self.buffer, f"[{self.offset}]")
        if self.displacement:
            print_parts(printer, " + ", self.displacement)
        if self.guard:
            print_parts(printer, f" if {format_sizes(self.guard)}")


class AccessOp(IRDLOperation):
    """An op that touches one address, and nothing where its guard fails."""

    buffer = irdl.operand_def(BufferType)
    displacement = irdl.opt_operand_def()
    offset = irdl.prop_def(SizesAttr)
    guard = irdl.opt_prop_def(SizesAttr)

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
    result = irdl.result_def()

    @classmethod
    def of(cls, address: Address) -> Self:
        return cls.at(address, types=[scalar_type(buffer_type(address.buffer).dtype)])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.of(Address.parse(parser))


@irdl_op_definition
class StoreOp(AccessOp):
    """`streaming` asks that the value go past the caches, and changes nothing else."""

    name = "loop.store"
    value = irdl.operand_def()
    streaming = irdl.opt_prop_def(UnitAttr)

    @classmethod
    def of(cls, address: Address, value: SSAValue, is_streaming: bool = False) -> Self:
        op = cls.at(address, value)
        op.streaming = UnitAttr() if is_streaming else None
        return op

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        is_streaming = bool(parser.parse_optional_keyword("streaming"))
        value = parser.parse_operand()
        parser.parse_keyword("to")
        return cls.of(Address.parse(parser), value, is_streaming)

    def print(self, printer: Printer) -> None:
        keyword = "" if self.streaming is None else " streaming"
        print_parts(printer, keyword, " ", self.value, " to")
        self.address.print(printer)


@irdl_op_definition
class PrefetchOp(AccessOp):
    """Ask for the address's line in the second-level cache or, if `near`, in the first.

    It may lie outside the buffer.
    """

    name = "loop.prefetch"
    near = irdl.opt_prop_def(UnitAttr)

    @classmethod
    def of(cls, address: Address, is_near: bool = False) -> Self:
        op = cls.at(address)
        op.near = UnitAttr() if is_near else None
        return op

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        is_near = bool(parser.parse_optional_keyword("near"))
        return cls.of(Address.parse(parser), is_near)

    def print(self, printer: Printer) -> None:
        print_parts(printer, "" if self.near is None else " near")
        self.address.print(printer)
