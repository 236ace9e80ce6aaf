"""PyTorch's tensors, dtypes and symbolic sizes, as the dialect has them."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from numpy.typing import NDArray
from torch.utils._sympy.numbers import int_oo
from xdsl.ir import Attribute

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Size
from torchsmelt.dialects.torch import types
from torchsmelt.runtime import tensors

ANY_TENSOR = types.ValueTensorType(None, None)

_SCALAR_TYPES: list[tuple[Any, Attribute]] = [
    (bool | torch.SymBool, types.BOOL),
    (int | torch.SymInt, types.INT),
    (float | torch.SymFloat, types.FLOAT),
    (complex, types.NUMBER),
    (type(None), types.NONE),
]


def dtype_of(dtype: torch.dtype) -> DType | None:
    return DType.__members__.get(str(dtype).removeprefix("torch."))


def type_of(example: Any) -> Attribute:
    if isinstance(example, torch.Tensor):
        shape = tuple(map(_constant_size, example.shape))
        return types.ValueTensorType(shape, dtype_of(example.dtype))
    if isinstance(example, list | tuple):
        is_tensors = all(isinstance(element, torch.Tensor) for element in example)
        return types.ListType(ANY_TENSOR if is_tensors else type_of(example[0]))
    return next((kind for python, kind in _SCALAR_TYPES if isinstance(example, python)), types.ANY)


def array_of(tensor: torch.Tensor) -> NDArray[Any]:
    """The tensor's memory, without a copy."""
    tensor = tensor.detach()
    # `Tensor.numpy` would leave the model's storage unresizable, but it says why it cannot share.
    shared = tensors.array_of(tensor)
    return tensor.numpy() if shared is None else shared


def bounds(symbol: Any, ranges: Mapping[Any, Any]) -> tuple[float, float]:
    if symbol not in ranges:
        return 0, math.inf
    low, high = ranges[symbol].lower, ranges[symbol].upper
    return -math.inf if low == -int_oo else int(low), math.inf if high == int_oo else int(high)


def size_of(size: int | torch.SymInt, ranges: Mapping[Any, Any]) -> Size | None:
    """The size, if it is a constant or is linear in one symbol, so that it tells that symbol."""
    if (constant := _constant_size(size)) is not None:
        return constant
    assert isinstance(size, torch.SymInt)
    offset, rest = size.node.expr.as_coeff_Add()
    scale, symbol = rest.as_coeff_Mul()
    if not (symbol.is_Symbol and scale.is_Integer and scale > 0):
        return None
    low, high = bounds(symbol, ranges)
    return sizes.symbol(symbol.name, max(low, 0), high) * int(scale) + int(offset)


def _constant_size(size: int | torch.SymInt) -> int | None:
    if isinstance(size, int):
        return size
    return int(size.node.expr) if size.node.expr.is_Integer else None
