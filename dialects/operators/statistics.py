"""Variances, norms, distances and histograms."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from torchsmelt.dialects import semantics
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.operators.matrix_products import matmul
from torchsmelt.dialects.operators.resampling import widened
from torchsmelt.dialects.operators.selection import run_numbers
from torchsmelt.dialects.semantics import DType, Number, Tensor, composite, require, where
from torchsmelt.dialects.semantics.definitions import Definition

Moments = Callable[[Tensor, Tensor], Any]
"""What an op returns, given the variance and the mean."""

_FEW_POINTS, _FEW_COORDINATES = 25, 16


def centre(x: Tensor, dims: Sequence[int]) -> Tensor:
    """The mean, with `dims` kept. That of equal values is exact, where their sum would round.

    It is measured from the median of the first value, the last and zero. Unlike the first value
    alone, that costs no accuracy if one of them is an outlier.
    """
    if 0 in x.shape or x.dtype.is_complex:
        return x.mean(dims, keepdim=True)
    first = last = x
    for dim in dims:
        count, after = sizes.minimum(x.shape[dim], 1), [0] * (x.ndim - dim - 1)
        # A dim whose size is dynamic may be empty, and then a zero stands in.
        padding = [0, *after], [1 - count, *after]
        first = first.narrow(dim, 0, count).pad(*padding)
        last = last.narrow(dim, x.shape[dim] - count, count).pad(*padding)
    origin = first.clamp(last.minimum(0), last.maximum(0))
    return origin + (x - origin).mean(dims, keepdim=True)


def _squared_magnitude(x: Tensor) -> Tensor:
    return x.real * x.real + x.imag * x.imag if x.dtype.is_complex else x * x


def _corrected(
    finish: Moments, x: Tensor, dims: list[int] | None, correction: Number | None, keepdim: bool
) -> Any:
    semantics.require_inexact(x)
    reduced = semantics.normalize_dims(dims or None, x.ndim)
    count = semantics.number(sizes.product(x.shape[dim] for dim in reduced))
    freedom = count - (1 if correction is None else correction)
    if isinstance(freedom, int | float):
        freedom = max(freedom, 0)
    else:
        freedom = semantics.as_tensor(freedom, widened(x).dtype.real).maximum(0)
    mean = centre(x, reduced)
    variance = _squared_magnitude(x - mean).sum(reduced, keepdim) / freedom
    variance = variance.to(x.dtype.real)
    return finish(variance, mean.reshape(variance.shape))


def _along(
    finish: Moments, x: Tensor, dims: list[int] | None, unbiased: bool, keepdim: bool
) -> Any:
    return _corrected(finish, x, dims, int(unbiased), keepdim)


def _overall(finish: Moments, x: Tensor, unbiased: bool) -> Any:
    return _corrected(finish, x, None, int(unbiased), False)


_MOMENTS: dict[str, Moments] = {
    "var": lambda variance, mean: variance,
    "std": lambda variance, mean: variance.sqrt(),
    "var_mean": lambda variance, mean: (variance, mean),
    "std_mean": lambda variance, mean: (variance.sqrt(), mean),
}

COMPOSITES: dict[str, Definition] = {
    f"aten.{name}{overload}": partial(function, finish)
    for name, finish in _MOMENTS.items()
    for overload, function in (("", _overall), (".dim", _along), (".correction", _corrected))
}


@composite("prims.var")
def prims_var(
    x: Tensor, dims: list[int] | None, correction: Number | None, dtype: DType | None
) -> Tensor:
    variance: Tensor = _corrected(_MOMENTS["var"], x, dims, correction, False)
    return variance.to(dtype)


def p_norm(x: Tensor, p: float, dims: int | Iterable[int] | None, keepdim: bool = False) -> Tensor:
    semantics.require_inexact(x)
    if p == 0:
        return (x != 0).sum(dims, keepdim).to(x.dtype.real)
    if math.isinf(p):
        return x.abs().amax(dims, keepdim).maximum(0) if p > 0 else x.abs().amin(dims, keepdim)
    if p == 2:
        return _squared_magnitude(x).sum(dims, keepdim).sqrt()
    return x.abs().sum(dims, keepdim) if p == 1 else (x.abs() ** p).sum(dims, keepdim) ** (1 / p)


@composite(
    "aten.linalg_vector_norm",
    "aten.norm.Scalar",
    "aten.norm.ScalarOpt_dim",
    "aten.norm.ScalarOpt_dim_dtype",
)
def vector_norm(
    x: Tensor,
    p: float | None,
    dims: list[int] | None = None,
    keepdim: bool = False,
    dtype: DType | None = None,
) -> Tensor:
    return p_norm(x.to(dtype), 2 if p is None else p, dims or None, keepdim)


@composite("aten.norm.ScalarOpt_dtype")
def norm_as(x: Tensor, p: float | None, dtype: DType) -> Tensor:
    return vector_norm(x, p, dtype=dtype)


@composite("aten.frobenius_norm.dim")
def frobenius_norm(x: Tensor, dims: list[int], keepdim: bool) -> Tensor:
    return vector_norm(x, 2, dims, keepdim)


def other_dims(x: Tensor, dim: int) -> list[int]:
    return [other for other in range(x.ndim) if other != semantics.normalize_dim(dim, x.ndim)]


@composite("aten.renorm")
def renorm(x: Tensor, p: float, dim: int, max_norm: Number) -> Tensor:
    norms = p_norm(widened(x), p, other_dims(x, dim), keepdim=True)
    return x * where(norms > max_norm, max_norm / (norms + 1e-7), 1).to(x.dtype)


@composite("aten.dist")
def dist(x: Tensor, y: Tensor, p: float) -> Tensor:
    return p_norm((x - y).rounded(), p, None)


@composite("aten.pairwise_distance")
def pairwise_distance(x: Tensor, y: Tensor, p: float, eps: float, keepdim: bool) -> Tensor:
    return p_norm((x - y).rounded() + eps, p, -1, keepdim)


@composite("aten.cosine_similarity")
def cosine_similarity(x: Tensor, y: Tensor, dim: int, eps: float) -> Tensor:
    shape = semantics.broadcast_shapes(x.shape, y.shape)
    x, y = map(semantics.require_float, (x, y))
    x, y = (t / p_norm(t.expand(shape), 2, dim, keepdim=True).maximum(eps) for t in (x, y))
    return (x * y).sum(dim)


@composite("aten.cdist", "aten._cdist_forward", "aten._euclidean_dist")
def cdist(x: Tensor, y: Tensor, p: float = 2.0, mode: int | None = None) -> Tensor:
    semantics.require_float(x)
    require(min(x.ndim, y.ndim) >= 2, "expected tensors of rank 2 or more")
    require(sizes.equal(x.shape[-1], y.shape[-1]), "expected points with equally many coordinates")
    # Eager's modes: a product for many points, always, or never. Differences are the more exact.
    has_many = any((points.shape[-2] > _FEW_POINTS) is True for points in (x, y))
    is_long = (x.shape[-1] > _FEW_COORDINATES) is True and x.dtype.bits >= 32
    if p == 2 and is_long and (mode == 1 or (not mode and has_many)):
        squares = (x * x).sum(-1, keepdim=True) + (y * y).sum(-1).unsqueeze(-2)
        return (matmul(x, y.transpose(-1, -2)) * -2 + squares).maximum(0).sqrt()
    return p_norm(x.unsqueeze(-2) - y.unsqueeze(-3), p, -1)


def _norm_slope(x: Tensor, p: float, norms: Tensor) -> Tensor:
    """The gradient of a norm over the last dim."""
    norms = norms.unsqueeze(-1)
    share = (x.abs() == norms).to(x.dtype) if math.isinf(p) else (x.abs() / norms) ** (p - 1)
    return where((x == 0) | (p == 0), 0, where(x < 0, -share, share))


@composite("aten._cdist_backward")
def cdist_backward(grad: Tensor, x: Tensor, y: Tensor, p: float, distances: Tensor) -> Tensor:
    slopes = _norm_slope(x.unsqueeze(-2) - y.unsqueeze(-3), p, distances)
    return (grad.unsqueeze(-1) * slopes).sum(-2)


def _pairs(x: Tensor) -> tuple[Tensor, Tensor]:
    """The rows i < j of every pair, in the order of the upper triangle."""
    require(x.ndim == 2, f"expected a matrix, got rank {x.ndim}")
    size = x.shape[0]
    count, rows = size * (size - 1) // 2, semantics.iota(size)
    starts = rows * (2 * size - 1 - rows) // 2
    first = run_numbers(starts, count)
    return first, semantics.iota(count) - starts.index([first]) + first + 1


@composite("aten.pdist", "aten._pdist_forward")
def pdist(x: Tensor, p: float) -> Tensor:
    first, second = _pairs(semantics.require_float(x))
    return p_norm(x.index([first]) - x.index([second]), p, 1)


@composite("aten._pdist_backward")
def pdist_backward(grad: Tensor, x: Tensor, p: float, distances: Tensor) -> Tensor:
    first, second = _pairs(x)
    shares = grad.unsqueeze(1) * _norm_slope(x.index([first]) - x.index([second]), p, distances)
    zeros = semantics.full(x.shape, 0, x.dtype)
    return zeros.scatter([first], shares, "add").scatter([second], -shares, "add")


@composite("aten.histc")
def histc(x: Tensor, bins: int, lowest: float, highest: float) -> Tensor:
    semantics.require_float(x)
    require(bins > 0 and lowest <= highest, "expected a positive count of bins, and min <= max")
    x = x.flatten()
    uses_data = lowest == highest and 0 not in x.shape
    given = (semantics.as_tensor(bound, x.dtype) for bound in (lowest, highest))
    low, high = (x.amin(), x.amax()) if uses_data else given
    low, high = where(low == high, low - 1, low), where(low == high, high + 1, high)
    scaled = ((x - low).rounded() * bins).rounded() / (high - low).rounded()
    place = scaled.rounded().to(DType.int64).minimum(bins - 1)
    zeros = semantics.full((bins + 1,), 0)
    counts = zeros.scatter([where((x >= low) & (x <= high), place, bins)], 1, "add")
    return counts.narrow(0, 0, bins).to(x.dtype)
