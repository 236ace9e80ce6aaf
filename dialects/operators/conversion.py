"""Ops that change a tensor's dtype, or only what value semantics cannot see, such as its memory."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torchsmelt.dialects.semantics import DType, Tensor, composite


@composite("aten.clone", "aten.contiguous", "aten.detach", "aten.alias", "prims.view_of")
@composite("aten.lift", "aten.lift_fresh", "aten.cpu", "aten.positive")
@composite("aten.resolve_conj", "aten.resolve_neg")
def identity(x: Tensor, *_: object) -> Tensor:
    return x


@composite("aten.to.dtype", "aten._to_copy", "aten.to.dtype_layout", "prims.convert_element_type")
def to_dtype(x: Tensor, dtype: DType | None = None, *_: object) -> Tensor:
    return x.cast(dtype)


@composite("aten.to.device", "aten.to.prim_Device")
def to_device(x: Tensor, device: object, dtype: DType | None = None, *_: object) -> Tensor:
    return x.cast(dtype)


@composite("aten.to.other", "aten.type_as")
def type_as(x: Tensor, other: Tensor, *_: object) -> Tensor:
    return x.cast(other.dtype)


@composite("aten.view.dtype")
def view_dtype(x: Tensor, dtype: DType) -> Tensor:
    return x.bitcast(dtype)


@composite("aten.copy")
def copy(target: Tensor, source: Tensor, *_: object) -> Tensor:
    return source.cast(target.dtype).expand(target.shape)


COMPOSITES: dict[str, Callable[..., Any]] = {
    "aten._cast_Float": lambda x, *_: x.cast(DType.float32),
    "aten._cast_Long": lambda x, *_: x.cast(DType.int64),
    "aten._neg_view": lambda x: -x,
}
