"""The type of a buffer."""

from collections.abc import Iterable
from typing import Self

from xdsl.ir import Data, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.size_syntax import parse_dtype, parse_sizes, without_bounds
from torchsmelt.dialects.core.sizes import Size, format_sizes, product


@irdl_attr_definition
class BufferType(Data[tuple[tuple[Size, ...], DType]], TypeAttribute):
    """`!memory.buffer<[s0, 384], f32>`. A bool takes one byte, which is 0 or 1."""

    name = "memory.buffer"

    @classmethod
    def of(cls, shape: Iterable[Size], dtype: DType) -> Self:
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
