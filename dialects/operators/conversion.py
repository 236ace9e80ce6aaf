"""Ops that change a tensor's dtype, or only what value semantics cannot see, such as its memory."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.sizes import format_sizes
from torchsmelt.dialects.semantics import (
    DType,
    Size,
    Tensor,
    as_truth,
    composite,
    require,
    unsupported,
)

_STRIDED_LAYOUT = 0


def require_strided(layout: int | None) -> None:
    if layout not in (None, _STRIDED_LAYOUT):
        unsupported("sparse tensors cannot be compiled")


@composite("aten.clone", "aten.contiguous", "aten.detach", "aten.alias", "prims.view_of")
@composite("aten.lift", "aten.lift_fresh", "aten.cpu", "aten.positive", "aten.real")
@composite("aten.conj", "aten._conj", "aten.conj_physical", "aten._conj_physical")
@composite("aten.resolve_conj", "aten.resolve_neg")
def identity(x: Tensor, *_: object) -> Tensor:
    return x


@composite("aten.to.dtype", "prims.convert_element_type")
def to_dtype(x: Tensor, dtype: DType | None = None, *_: object) -> Tensor:
    return x.to(dtype)


@composite("aten._to_copy", "aten.to.dtype_layout")
def to_dtype_layout(
    x: Tensor, dtype: DType | None = None, layout: int | None = None, *_: object
) -> Tensor:
    require_strided(layout)
    return x.to(dtype)


@composite("aten.to.device", "aten.to.prim_Device")
def to_device(x: Tensor, device: object, dtype: DType | None = None, *_: object) -> Tensor:
    return x.to(dtype)


@composite("aten.to.other", "aten.type_as")
def type_as(x: Tensor, other: Tensor, *_: object) -> Tensor:
    return x.to(other.dtype)


@composite("aten.view.dtype")
def view_dtype(x: Tensor, dtype: DType) -> Tensor:
    return x.bitcast(dtype)


@composite("aten.copy")
def copy(target: Tensor, source: Tensor, *_: object) -> Tensor:
    return source.to(target.dtype).expand(target.shape)


@composite("aten._assert_tensor_metadata")
def assert_tensor_metadata(
    x: Tensor,
    shape: list[Size] | None = None,
    stride: object = None,
    dtype: DType | None = None,
    *_: object,
) -> None:
    if dtype is not None:
        require(x.dtype is dtype, f"expected a tensor of {dtype}, got {x.dtype}")
    if shape is not None:
        matches = len(shape) == x.ndim and sizes.all_of(*map(sizes.equal, shape, x.shape))
        require(matches, f"expected shape {format_sizes(shape)}, got {format_sizes(x.shape)}")


@composite("aten._assert_async", "aten._assert_async.msg")
def assert_async(condition: Tensor, message: str = "an assertion failed") -> None:
    require(as_truth(condition.to(DType.bool).item()), message)


COMPOSITES: dict[str, Callable[..., Any]] = {
    "aten._cast_Float": lambda x, *_: x.to(DType.float32),
    "aten._cast_Long": lambda x, *_: x.to(DType.int64),
    "aten._neg_view": lambda x: -x,
}
