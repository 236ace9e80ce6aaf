"""MLIR's builtin scalar types, for the dtypes that kernels can hold."""

from xdsl.dialects import builtin
from xdsl.dialects.builtin import IntegerType, Signedness
from xdsl.ir import Attribute

from torchsmelt.dialects.core.dtypes import DType

_TYPES: dict[DType, Attribute] = {
    DType.bool: builtin.i1,
    DType.uint8: IntegerType(8, Signedness.UNSIGNED),
    DType.int8: IntegerType(8, Signedness.SIGNED),
    DType.int16: IntegerType(16, Signedness.SIGNED),
    DType.int32: IntegerType(32, Signedness.SIGNED),
    DType.int64: IntegerType(64, Signedness.SIGNED),
    DType.float16: builtin.f16,
    DType.bfloat16: builtin.bf16,
    DType.float32: builtin.f32,
    DType.float64: builtin.f64,
}
REAL_DTYPES = frozenset(_TYPES)
_DTYPES = {type: dtype for dtype, type in _TYPES.items()}


def scalar_type(dtype: DType) -> Attribute:
    return _TYPES[dtype]


def dtype_of(type: Attribute) -> DType | None:
    return _DTYPES.get(type)
