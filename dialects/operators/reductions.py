"""Sums, products, means and extremes."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from torchsmelt.dialects import semantics
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.semantics import DType, Size, Tensor, composite, require, where


def reduced_dims(x: Tensor, dims: int | list[int] | None) -> tuple[int, ...]:
    """For most reductions, an empty list of dims means all of them."""
    return semantics.normalize_dims(None if dims == [] else dims, x.ndim)


def _accumulate(
    combiner: str,
    x: Tensor,
    dims: int | list[int] | None = None,
    keepdim: bool = False,
    dtype: DType | None = None,
) -> Tensor:
    dtype = dtype or (x.dtype if x.dtype.is_inexact else DType.int64)
    if dtype is DType.bool:
        combiner = {"add": "maximum", "mul": "minimum"}[combiner]
    return x.cast(dtype).reduce(combiner, reduced_dims(x, dims), keepdim)


def _accumulate_all(combiner: str, x: Tensor, dtype: DType | None = None) -> Tensor:
    return _accumulate(combiner, x, None, False, dtype)


def _accumulate_prims(
    combiner: str, x: Tensor, dims: list[int] | None, dtype: DType | None = None
) -> Tensor:
    return x.to(dtype).reduce(combiner, dims)


@composite("aten.mean.dim")
def mean(
    x: Tensor, dims: list[int] | None = None, keepdim: bool = False, dtype: DType | None = None
) -> Tensor:
    return semantics.require_inexact(x.cast(dtype)).mean(reduced_dims(x, dims), keepdim)


@composite("aten.mean")
def mean_of_all(x: Tensor, dtype: DType | None = None) -> Tensor:
    return mean(x, None, False, dtype)


@composite("aten.nansum")
def nansum(
    x: Tensor, dims: list[int] | None = None, keepdim: bool = False, dtype: DType | None = None
) -> Tensor:
    numbers = where(x != x, 0, x) if x.dtype.is_inexact else x
    return _accumulate("add", numbers, dims, keepdim, dtype)


@composite("aten.nanmean")
def nanmean(
    x: Tensor, dims: list[int] | None = None, keepdim: bool = False, dtype: DType | None = None
) -> Tensor:
    count = _accumulate("add", x == x, dims, keepdim)
    return nansum(semantics.require_inexact(x), dims, keepdim, dtype) / count


@composite("aten.count_nonzero", "aten.count_nonzero.dim_IntList")
def count_nonzero(x: Tensor, dims: int | list[int] | None = None) -> Tensor:
    return _accumulate("add", x.to(DType.bool), dims)


def sum_to_shape(x: Tensor, shape: list[Size]) -> Tensor:
    """Undo a broadcast from `shape`, as a gradient does."""
    if shape and tuple(shape) == x.shape:
        return x
    aligned = [*[1] * (x.ndim - len(shape)), *shape]
    return x.sum([dim for dim, size in enumerate(aligned) if size == 1], True).reshape(shape)


def _extreme(
    combiner: str, x: Tensor, dims: int | list[int] | None = None, keepdim: bool = False
) -> Tensor:
    reduced = reduced_dims(x, dims)
    is_filled = sizes.all_of(*(x.shape[dim] >= 1 for dim in reduced))
    require(is_filled, f"an empty dim has no {combiner}")
    return x.reduce(combiner, reduced, keepdim)


def _arg_extreme(combiner: str, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    if dim is not None:
        return x.arg_reduce(combiner, dim, keepdim)
    return x.flatten().arg_reduce(combiner, 0).reshape((1,) * x.ndim if keepdim else ())


def _extreme_with_index(
    combiner: str, x: Tensor, dim: int, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    return _extreme(combiner, x, dim, keepdim), x.arg_reduce(combiner, dim, keepdim)


@composite("aten.aminmax")
def aminmax(x: Tensor, dim: int | None = None, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    return _extreme("minimum", x, dim, keepdim), _extreme("maximum", x, dim, keepdim)


def _quantifier(
    combiner: str, x: Tensor, dims: int | list[int] | None = None, keepdim: bool = False
) -> Tensor:
    truth = x.to(DType.bool).reduce(combiner, dims, keepdim)
    return truth.to(DType.uint8) if x.dtype is DType.uint8 else truth


@composite("aten.logsumexp", "aten.special_logsumexp")
def logsumexp(x: Tensor, dims: list[int], keepdim: bool = False) -> Tensor:
    x, reduced = x.to_float(), reduced_dims(x, dims)
    peak = x.real.amax(reduced, keepdim=True)
    shift = where(peak.abs() == math.inf, 0, peak)
    result = (x - shift).exp().sum(reduced, keepdim=True).log() + shift
    return result if keepdim else result.squeeze(reduced)


_EXTREMES = {"max": "maximum", "min": "minimum"}

COMPOSITES: dict[str, Callable[..., Any]] = {
    "aten.sum": partial(_accumulate_all, "add"),
    "aten.prod": partial(_accumulate_all, "mul"),
    "aten.sum.dim_IntList": partial(_accumulate, "add"),
    "aten.prod.dim_int": partial(_accumulate, "mul"),
    "prims.sum": partial(_accumulate_prims, "add"),
    "prims.prod": partial(_accumulate_prims, "mul"),
    "aten.sum_to_size": sum_to_shape,
    **{
        name.format(short): partial(function, combiner)
        for short, combiner in _EXTREMES.items()
        for name, function in (
            ("aten.{}", _extreme),
            ("aten.a{}", _extreme),
            ("aten.arg{}", _arg_extreme),
            ("aten.{}.dim", _extreme_with_index),
        )
    },
    **{
        f"aten.{name}{overload}": partial(_quantifier, combiner)
        for name, combiner in (("any", "maximum"), ("all", "minimum"))
        for overload in ("", ".dim", ".dims")
    },
}
