"""Running sums, products and extremes along a dim, and the differences that undo a sum."""

from __future__ import annotations

import math
from functools import partial

from torchsmelt.dialects import semantics
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.operators.arithmetic import log_add_exp
from torchsmelt.dialects.operators.indexing import at_least_1d
from torchsmelt.dialects.operators.scatter import scatter_add
from torchsmelt.dialects.semantics import DType, Size, Tensor, composite, require, where

_MOST_DOUBLINGS = 32
_HALVINGS = 3


def doublings(size: Size) -> int:
    """How often 1 must double to exceed `size`."""
    require(size < 2**_MOST_DOUBLINGS, f"a dim of size {size} is too long for this op")
    return int(min(sizes.interval(size)[1], 2**_MOST_DOUBLINGS - 1)).bit_length()


def accumulate(combiner: str, x: Tensor, dim: int, dtype: DType | None) -> Tensor:
    dtype = dtype or (x.dtype if x.dtype.is_inexact else DType.int64)
    require(dtype is not DType.bool, "bools cannot be accumulated")
    return x.cast(dtype).scan(combiner, dim)


def running_extreme(combiner: str, x: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """Of equal values, the last gives the index."""
    best = x.scan(combiner, dim)
    places = semantics.iota(x.size(dim), dim, x.ndim) if x.ndim else semantics.full((), 0)
    return best, where((x == best) | (x != x), places, 0).scan("maximum", dim)


@composite("aten.cummaxmin_backward")
def running_extreme_backward(grad: Tensor, x: Tensor, indices: Tensor, dim: int) -> Tensor:
    return scatter_add(semantics.full(x.shape, 0, grad.dtype), dim, indices, grad)


@composite("aten.logcumsumexp", "aten._logcumsumexp")
def logcumsumexp(x: Tensor, dim: int) -> Tensor:
    """No one shift suits every prefix, so prefixes are joined in pairs."""
    semantics.require_inexact(x)
    if x.dtype.is_complex:
        totals = _log_cum_sum_exp_in_order(at_least_1d(x).movedim(dim, 0))
        return totals.movedim(0, dim).reshape(x.shape)
    totals = _log_cum_sum_exp_by_halves(at_least_1d(x).movedim(dim, -1), _HALVINGS)
    return totals.movedim(-1, dim).reshape(x.shape)


def _log_cum_sum_exp_by_halves(x: Tensor, halvings: int) -> Tensor:
    """Brent and Kung's way: the totals of pairs give every other total, and those the rest."""
    length = x.shape[-1]
    if not halvings or (length <= 4) is True:
        for step in range(doublings(sizes.maximum(length - 1, 0))):
            shift = sizes.minimum(2**step, length)
            x = log_add_exp(1.0, x, x.pad([shift], [-shift], -math.inf))
        return x
    half = sizes.ceildiv(length, 2)
    pairs = x.pad([0], [2 * half - length], -math.inf).unflatten(-1, (half, 2))
    firsts, seconds = pairs.select(-1, 0), pairs.select(-1, 1)
    later = _log_cum_sum_exp_by_halves(log_add_exp(1.0, firsts, seconds), halvings - 1)
    earlier = log_add_exp(1.0, firsts, later.pad([1], [-1], -math.inf))
    both = semantics.concatenate([earlier.unsqueeze(-1), later.unsqueeze(-1)], -1)
    return both.flatten(-2).narrow(-1, 0, length)


def _log_cum_sum_exp_in_order(z: Tensor) -> Tensor:
    """The order in which complex terms are joined decides on the logarithm's branch."""

    def turn(index: semantics.Size, total: Tensor, totals: Tensor) -> list[Tensor]:
        total = log_add_exp(1.0, z.select(0, index), total)
        return [total, totals.scatter([semantics.as_tensor(index)], total, wrap=False)]

    return semantics.loop(z.shape[0], turn, semantics.full(z.shape[1:], -math.inf, z.dtype), z)[1]


@composite("aten.diff")
def diff(x: Tensor, order: int, dim: int, before: Tensor | None, after: Tensor | None) -> Tensor:
    require(order >= 0, f"the order must not be negative, got {order}")
    if order > 0:
        x = semantics.concatenate([part for part in (before, x, after) if part is not None], dim)
    for _ in range(order):
        if x.size(dim) == 0:
            break
        count = sizes.maximum(x.size(dim) - 1, 0)
        later, earlier = x.narrow(dim, x.size(dim) - count, count), x.narrow(dim, 0, count)
        x = later ^ earlier if x.dtype is DType.bool else (later - earlier).rounded()
    return x


COMPOSITES = {
    "aten.cumsum": partial(accumulate, "add"),
    "aten.cumprod": partial(accumulate, "mul"),
    "aten.cummax": partial(running_extreme, "maximum"),
    "aten.cummin": partial(running_extreme, "minimum"),
}
