"""The ops that allocate, free, copy and view buffers."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, ClassVar, Self

from xdsl import irdl
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.scalar_types import dtype_of, scalar_type
from torchsmelt.dialects.core.size_syntax import SizesAttr, parse_dtype, parse_size, parse_sizes
from torchsmelt.dialects.core.sizes import Size, format_sizes
from torchsmelt.dialects.diagnostics import error_at
from torchsmelt.dialects.memory.types import BufferType
from torchsmelt.dialects.syntax import FormattedOp, Parts, Syntax
from torchsmelt.dialects.torch.literals import TensorLiteral
from torchsmelt.dialects.torch.syntax import torch_syntax

if TYPE_CHECKING:
    from torchsmelt.dialects.core.arrays import Array


def buffer_type(value: SSAValue) -> BufferType:
    """The type of a buffer. What a view leaves out is read from its operand as it is now."""
    shape: tuple[Size, ...] | None = None
    dtype: DType | None = None
    while isinstance(view := value.owner, SharingOp):
        if isinstance(view, ViewOp):
            shape = view.shape.data if shape is None and view.shape is not None else shape
            dtype = dtype_of(view.element) if dtype is None and view.element is not None else dtype
            if shape is not None and dtype is not None:
                return BufferType((shape, dtype))
        value = view.source
    stored = value.type
    assert isinstance(stored, BufferType)
    if shape is None and dtype is None:
        return stored
    return BufferType((stored.shape if shape is None else shape, dtype or stored.dtype))


def literal_array(op: Operation, literal: Attribute, type: BufferType) -> Array:
    """The contents that `op` gives a buffer, which must be at hand and of the buffer's type."""
    if not isinstance(literal, TensorLiteral) or type.data != (literal.shape, literal.dtype):
        raise error_at(op, f"expected a literal for {type}")
    if literal.array is None:
        raise error_at(op, f"the data of dense_resource<{literal.key}> is missing")
    return literal.array


@irdl_op_definition
class AllocOp(IRDLOperation):
    """A fresh buffer, with undefined contents."""

    name = "memory.alloc"
    result = irdl.result_def(BufferType)
    assembly_format = "attr-dict `:` type($result)"

    @classmethod
    def of(cls, type: BufferType) -> Self:
        return cls.create(result_types=[type])


@irdl_op_definition
class FreeOp(FormattedOp):
    """Release the storage of an alloc, or of a buffer that a branch or a loop handed on."""

    name = "memory.free"
    buffer = irdl.operand_def(BufferType)
    SYNTAX: ClassVar = Syntax(" {value}{attributes}")

    @classmethod
    def of(cls, buffer: SSAValue) -> Self:
        return cls.create(operands=[buffer])


@irdl_op_definition
class ConstantOp(FormattedOp):
    """A read-only buffer that holds a literal."""

    name = "memory.constant"
    value = irdl.prop_def(TensorLiteral)
    result = irdl.result_def(BufferType)
    traits = irdl.traits_def(Pure())
    SYNTAX: ClassVar = torch_syntax("({value=literal}){attributes} : {results}")

    @classmethod
    def of(cls, value: Array | TensorLiteral) -> Self:
        literal = value if isinstance(value, TensorLiteral) else TensorLiteral.of(value)
        type = BufferType.of(literal.shape, literal.dtype)
        return cls.create(properties={"value": literal}, result_types=[type])

    @property
    def array(self) -> Array:
        return literal_array(self, self.value, buffer_type(self.result))

    def verify_(self) -> None:
        if buffer_type(self.result).data != (self.value.shape, self.value.dtype):
            raise VerifyException(f"expected a literal for {self.result.type}")


@irdl_op_definition
class CopyOp(FormattedOp):
    """Give `target` the bytes of `source`. They have the same length, and may overlap."""

    name = "memory.copy"
    source = irdl.operand_def(BufferType)
    target = irdl.operand_def(BufferType)
    SYNTAX: ClassVar = Syntax(" {value} to {value}{attributes}")

    @classmethod
    def of(cls, source: SSAValue, target: SSAValue) -> Self:
        return cls.create(operands=[source, target])


class SharingOp(FormattedOp):
    """An op whose result shares the storage and the lifetime of its operand."""

    source = irdl.operand_def(BufferType)
    result = irdl.result_def(BufferType)
    traits = irdl.traits_def(Pure())

    @property
    def byte_offset(self) -> Size:
        """Where the result starts in the operand."""
        return 0


@irdl_op_definition
class ViewOp(SharingOp):
    """`memory.view %bytes shape [16, s0] dtype f32 offset [2048]`

    The operand's storage under another shape, dtype or byte offset. An omitted offset is zero; an
    omitted shape or dtype follows the operand.
    """

    name = "memory.view"
    shape = irdl.opt_prop_def(SizesAttr)
    element = irdl.opt_prop_def(Attribute)
    offset = irdl.opt_prop_def(SizesAttr)

    @classmethod
    def of(
        cls,
        source: SSAValue,
        shape: Iterable[Size] | None = None,
        dtype: DType | None = None,
        offset: Size | None = None,
    ) -> Self:
        properties: dict[str, Attribute] = {}
        given = buffer_type(source)
        type = BufferType.of(given.shape if shape is None else shape, dtype or given.dtype)
        if shape is not None:
            properties["shape"] = SizesAttr(type.shape)
        if dtype is not None:
            properties["element"] = scalar_type(dtype)
        if offset is not None:
            properties["offset"] = SizesAttr.of(offset)
        return cls.create(operands=[source], result_types=[type], properties=properties)

    @property
    def byte_offset(self) -> Size:
        return 0 if self.offset is None else self.offset.data[0]

    def verify_(self) -> None:
        if self.offset is not None and len(self.offset.data) != 1:
            raise VerifyException("the offset must be one size")
        if self.element is not None and dtype_of(self.element) is None:
            raise VerifyException(f"{self.element} is not a dtype that kernels can hold")
        if self.shape is not None and self.shape.data != self.result.type.shape:
            raise VerifyException(f"its shape differs from that of {self.result.type}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        source = parser.parse_operand()
        if not isinstance(source.type, BufferType):
            parser.raise_error(f"expected a buffer, got {source.type}")
        shape = parse_sizes(parser) if parser.parse_optional_keyword("shape") else None
        dtype = parse_dtype(parser) if parser.parse_optional_keyword("dtype") else None
        offset = None
        if parser.parse_optional_keyword("offset"):
            with parser.in_square_brackets():
                offset = parse_size(parser)
        op = cls.of(source, shape, dtype, offset)
        op.attributes.update(parser.parse_optional_attr_dict())
        return op

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.source)
        if self.shape is not None:
            printer.print_string(f" shape {format_sizes(self.shape.data)}")
        if self.element is not None:
            printer.print_string(f" dtype {dtype_of(self.element)}")
        if self.offset is not None:
            printer.print_string(f" offset {format_sizes(self.offset.data)}")
        printer.print_op_attributes(self.attributes)


@irdl_op_definition
class EnsureZeroOffsetOp(SharingOp):
    """The operand's data, with offset zero. On a CPU this moves the pointer and copies nothing."""

    name = "memory.ensure_zero_offset"
    SYNTAX: ClassVar = Syntax(" {value}{attributes}")

    @classmethod
    def of(cls, source: SSAValue) -> Self:
        return cls.create(operands=[source], result_types=[buffer_type(source)])

    @classmethod
    def result_types_of(cls, parts: Parts) -> list[Attribute]:
        return [parts.values[0].type]
