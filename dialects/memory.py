"""The memory dialect: dense row-major buffers, and the ops that make and share their storage.

A buffer's sizes are expressions over named symbols. Where a function's argument, a block's argument
or a result of `loop.if` or `loop.for` has for a size a bare symbol that is not in scope yet, it
binds that symbol; every other size states a relation.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Self

from xdsl.ir import Attribute, Data, Dialect, SSAValue, TypeAttribute
from xdsl.irdl import (
    IRDLOperation,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from torchsmelt.dialects.dtypes import DType
from torchsmelt.dialects.size_syntax import (
    SizesAttr,
    format_sizes,
    parse_dtype,
    parse_sizes,
    without_bounds,
)
from torchsmelt.dialects.sizes import Size, product


@irdl_attr_definition
class BufferType(Data[tuple[tuple[Size, ...], DType]], TypeAttribute):
    """`!memory.buffer<[s0, 384], f32>`. A bool takes one byte, which is 0 or 1."""

    name = "memory.buffer"

    @classmethod
    def of(cls, shape: Iterable[Size], dtype: DType) -> BufferType:
        return cls((tuple(map(without_bounds, shape)), dtype))

    @property
    def shape(self) -> tuple[Size, ...]:
        return self.data[0]

    @property
    def dtype(self) -> DType:
        return self.data[1]

    @property
    def nbytes(self) -> Size:
        return product(self.shape) * self.dtype.itemsize

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[tuple[Size, ...], DType]:
        with parser.in_angle_brackets():
            shape = parse_sizes(parser)
            parser.parse_punctuation(",")
            return shape, parse_dtype(parser)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{format_sizes(self.shape)}, {self.dtype}>")


def buffer_type(value: SSAValue) -> BufferType:
    assert isinstance(value.type, BufferType)
    return value.type


@irdl_op_definition
class AllocOp(IRDLOperation):
    """A fresh buffer, with undefined contents."""

    name = "memory.alloc"
    result = result_def(BufferType)
    assembly_format = "attr-dict `:` type($result)"

    @classmethod
    def of(cls, type: BufferType) -> Self:
        return cls.create(result_types=[type])


@irdl_op_definition
class ConstantOp(IRDLOperation):
    """A read-only buffer that holds a literal."""

    name = "memory.constant"
    value = prop_def(Attribute)
    result = result_def(BufferType)
    traits = traits_def(Pure())
    assembly_format = "`(` $value `)` attr-dict `:` type($result)"


@irdl_op_definition
class CopyOp(IRDLOperation):
    """Give `target` the bytes of `source`. They have the same length, and may overlap."""

    name = "memory.copy"
    source = operand_def(BufferType)
    target = operand_def(BufferType)

    @classmethod
    def of(cls, source: SSAValue, target: SSAValue) -> Self:
        return cls.create(operands=[source, target])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        source = parser.parse_operand()
        parser.parse_keyword("to")
        return cls.of(source, parser.parse_operand())

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_list(self.operands, printer.print_operand, " to ")


@irdl_op_definition
class ViewOp(IRDLOperation):
    """The operand's storage under another shape, dtype or byte offset."""

    name = "memory.view"
    source = operand_def(BufferType)
    offset = opt_prop_def(SizesAttr)
    result = result_def(BufferType)
    traits = traits_def(Pure())

    @classmethod
    def of(
        cls,
        source: SSAValue,
        shape: Iterable[Size] | None = None,
        dtype: DType | None = None,
        offset: Size | None = None,
    ) -> Self:
        given = buffer_type(source)
        type = BufferType.of(given.shape if shape is None else shape, dtype or given.dtype)
        properties = {} if offset is None else {"offset": SizesAttr.of(offset)}
        return cls.create(operands=[source], result_types=[type], properties=properties)


Memory = Dialect("memory", [AllocOp, ConstantOp, CopyOp, ViewOp], [BufferType, SizesAttr])
