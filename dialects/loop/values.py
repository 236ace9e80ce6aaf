"""The ops that make and name scalar values."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self, cast

from xdsl import irdl
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, StringAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.scalar_types import dtype_of, scalar_type
from torchsmelt.dialects.core.size_syntax import SizesAttr, named
from torchsmelt.dialects.core.sizes import Size, Symbol
from torchsmelt.dialects.syntax import FormattedOp, Parts, Syntax


@irdl_op_definition
class ScalarConstantOp(FormattedOp):
    """`loop.constant 5.0e-01 : f32`. A bool is 0 or 1."""

    name = "loop.constant"
    value = irdl.prop_def(Attribute)
    result = irdl.result_def()
    traits = irdl.traits_def(Pure())
    SYNTAX: ClassVar = Syntax(" {value=scalar}{attributes}")

    @classmethod
    def of(cls, number: float, dtype: DType) -> Self:
        type: Any = scalar_type(dtype)
        is_float = dtype.is_floating_point
        value = FloatAttr(number, type) if is_float else IntegerAttr(int(number), type)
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
    def result_types_of(cls, parts: Parts) -> list[Attribute]:
        return [cast("IntegerAttr[Any]", parts.properties["value"]).type]

    def verify_(self) -> None:
        if not isinstance(self.value, IntegerAttr | FloatAttr):
            raise VerifyException("expected its value to be a number")


@irdl_op_definition
class ApplyOp(FormattedOp):
    """`loop.apply add(%x, %y) : f32`, for a scalar function or a cast."""

    name = "loop.apply"
    arguments = irdl.var_operand_def()
    function = irdl.prop_def(StringAttr)
    result = irdl.result_def()
    traits = irdl.traits_def(Pure())
    SYNTAX: ClassVar = Syntax(" {function=word}({values}) : {results}{attributes}")

    @classmethod
    def of(cls, function: str, arguments: Sequence[SSAValue], type: Attribute) -> Self:
        properties = {"function": StringAttr(function)}
        return cls.create(operands=arguments, properties=properties, result_types=[type])


@irdl_op_definition
class IndexOp(FormattedOp):
    """`loop.index [i * 2 + 1]`: a size as an si64 value."""

    name = "loop.index"
    expression = irdl.prop_def(SizesAttr)
    result = irdl.result_def()
    traits = irdl.traits_def(Pure())
    SYNTAX: ClassVar = Syntax(" {expression=size}{attributes}")

    @classmethod
    def of(cls, size: Size) -> Self:
        properties = {"expression": SizesAttr.of(size)}
        return cls.create(properties=properties, result_types=[scalar_type(DType.int64)])

    @property
    def size(self) -> Size:
        return self.expression.data[0]

    @classmethod
    def result_types_of(cls, parts: Parts) -> list[Attribute]:
        return [scalar_type(DType.int64)]


@irdl_op_definition
class LetOp(FormattedOp):
    """`loop.let u0 = %count`: name an si64 value, alike in all lanes, for the rest of the block."""

    name = "loop.let"
    value = irdl.operand_def()
    symbol_name = irdl.prop_def(StringAttr)
    SYNTAX: ClassVar = Syntax(" {symbol_name=word} = {value}{attributes}")

    @classmethod
    def of(cls, name: str, value: SSAValue) -> Self:
        return cls.create(operands=[value], properties={"symbol_name": StringAttr(name)})

    @property
    def symbol(self) -> Symbol:
        return named(self.symbol_name.data)


@irdl_op_definition
class BoundedOp(FormattedOp):
    """`loop.bounded %index < [512], "..."`: the si64 operand, if it is in range.

    Otherwise it gives zero, and the call fails with the message once the kernel has ended.
    """

    name = "loop.bounded"
    value = irdl.operand_def()
    bound = irdl.prop_def(SizesAttr)
    message = irdl.prop_def(StringAttr)
    result = irdl.result_def()
    SYNTAX: ClassVar = Syntax(" {value} < {bound=size}, {message=string}{attributes}")

    @classmethod
    def of(cls, value: SSAValue, bound: Size, message: str) -> Self:
        properties = {"bound": SizesAttr.of(bound), "message": StringAttr(message)}
        return cls.create(operands=[value], properties=properties, result_types=[value.type])

    @classmethod
    def result_types_of(cls, parts: Parts) -> list[Attribute]:
        return [parts.values[0].type]


@irdl_op_definition
class DrawOp(IRDLOperation):
    """Outside kernels: the next si64 key of the program's random generator."""

    name = "loop.draw"
    result = irdl.result_def()
    assembly_format = "attr-dict `:` type($result)"
