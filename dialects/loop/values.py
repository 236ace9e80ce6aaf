"""The ops that make and name scalar values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

from xdsl.dialects.builtin import (
    FloatAttr,
    IntegerAttr,
    StringAttr,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.scalar_types import dtype_of, scalar_type
from torchsmelt.dialects.core.scalars import CASTS, SCALAR_FUNCTIONS
from torchsmelt.dialects.core.size_syntax import (
    SizesAttr,
    named,
    parse_size,
)
from torchsmelt.dialects.core.sizes import Size, Symbol, format_sizes
from torchsmelt.dialects.loop.syntax import (
    parse_operands,
    print_parts,
)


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
    def literal(self) -> IntegerAttr[Any] | FloatAttr[Any]:
        assert isinstance(self.value, IntegerAttr | FloatAttr)
        return self.value

    @property
    def number(self) -> float:
        number = self.literal.value.data
        return int(bool(number)) if dtype_of(self.result.type) is DType.bool else number

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        value = parser.parse_attribute()
        if not isinstance(value, IntegerAttr | FloatAttr):
            parser.raise_error("expected a number with its type")
        return cls.create(properties={"value": value}, result_types=[value.type])

    def print(self, printer: Printer) -> None:
        print_parts(printer, " ", self.value)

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
        arguments = parse_operands(parser)
        parser.parse_punctuation(":")
        return cls.of(function, arguments, parser.parse_type())

    def print(self, printer: Printer) -> None:
        print_parts(printer, f" {self.function.data}", self.arguments, " : ", self.result.type)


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
        print_parts(printer, f" [{self.size}]")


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
        print_parts(printer, f" {self.symbol.name} = ", self.value)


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
        print_parts(printer, " ", self.value, f" < {format_sizes(self.bound.data)}, ", self.message)


@irdl_op_definition
class DrawOp(IRDLOperation):
    """Outside kernels: the next si64 key of the program's random generator."""

    name = "loop.draw"
    result = result_def()
    assembly_format = "attr-dict `:` type($result)"
