"""Sorting, the order statistics, and searching what is sorted."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from torchsmelt.dialects import semantics
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.operators.checks import assert_async
from torchsmelt.dialects.operators.indexing import at_least_1d, gather
from torchsmelt.dialects.operators.scans import doublings
from torchsmelt.dialects.semantics import DType, Operand, Size, Tensor, composite, require, where

Pair = tuple[Tensor, Tensor]

_MOST_HALVINGS_IN_A_ROW = 16
"""Past this, a search takes one step for all values at a time, so that their loads overlap."""

_INTERPOLATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "linear": lambda rank: rank,
    "lower": Tensor.floor,
    "higher": Tensor.ceil,
    "nearest": Tensor.round,
    "midpoint": lambda rank: (rank.floor() + rank.ceil()) / 2,
}
"""Where a quantile looks, when its rank falls between two elements."""


@composite("aten.argsort")
def argsort(x: Tensor, dim: int, descending: bool) -> Tensor:
    return x.argsort(dim, descending)


@composite("aten.argsort.stable")
def stable_argsort(x: Tensor, stable: bool, dim: int, descending: bool) -> Tensor:
    return x.argsort(dim, descending)


@composite("aten.sort")
def sort(x: Tensor, dim: int, descending: bool = False) -> Pair:
    order = x.argsort(dim, descending)
    return gather(x, dim, order), order


@composite("aten.sort.stable")
def stable_sort(x: Tensor, stable: bool | None, dim: int, descending: bool) -> Pair:
    return sort(x, dim, descending)


@composite("smelt.ranked")
def bare_ranked(x: Tensor, ranks: Tensor, dim: int, descending: bool) -> Tensor:
    return Tensor(semantics.primitives.ranked(x.widened(), ranks.stored(), dim, descending))


def positions_of_ranks(x: Tensor, ranks: Operand, dim: int, descending: bool = False) -> Tensor:
    """What `argsort` has at these places along `dim`. The ranks broadcast along the other dims."""
    along, ranks = semantics.normalize_dim(dim, x.ndim), semantics.as_tensor(ranks, DType.int64)
    rows, count = at_least_1d(x), ranks.shape[along] if ranks.ndim else 1
    shape = [count if d == along else size for d, size in enumerate(rows.shape)]
    found = bare_ranked(rows, ranks.expand(shape), along, descending)
    return found if x.ndim else found.reshape(())


def first_positions(x: Tensor, count: Size, dim: int, descending: bool) -> Tensor:
    """The first `count` of what `argsort` gives along `dim`."""
    along = semantics.normalize_dim(dim, x.ndim)
    ranks = semantics.iota(count).reshape([count if d == along else 1 for d in range(x.ndim)])
    return positions_of_ranks(x, ranks, dim, descending)


@composite("aten.topk")
def topk(x: Tensor, k: Size, dim: int, largest: bool, *_: object) -> Pair:
    require(sizes.all_of(k >= 0, k <= x.size(dim)), f"k must be from 0 to {x.size(dim)}, got {k}")
    if k == 1 and largest:
        order = x.arg_reduce("maximum", dim, keepdim=True)
    else:
        order = first_positions(x, k if x.ndim else 1, dim, largest)
    return gather(x, dim, order), order


def _with_values(x: Tensor, index: Tensor, dim: int, keepdim: bool) -> Pair:
    value = gather(x, dim, index)
    return (value, index) if keepdim else (value.squeeze(dim), index.squeeze(dim))


def _ranked(x: Tensor, rank: Operand, dim: int, keepdim: bool) -> Pair:
    """The element that sorting along `dim` puts at the place `rank`, and its index."""
    return _with_values(x, positions_of_ranks(x, rank, dim), dim, keepdim)


@composite("aten.kthvalue")
def kthvalue(x: Tensor, k: Size, dim: int, keepdim: bool) -> Pair:
    require(sizes.all_of(k >= 1, k <= x.size(dim)), f"k must be from 1 to {x.size(dim)}, got {k}")
    return _ranked(x, k - 1, dim, keepdim)


def median_along(ignore_nan: bool, x: Tensor, dim: int, keepdim: bool) -> Pair:
    """The lower of two middle values. The NaNs sort to the place after the last number."""
    numbers = (x == x).sum(dim, keepdim=True)
    middle = (numbers - 1).maximum(0) // 2
    rank = middle if ignore_nan else where(numbers < x.size(dim), numbers, middle)
    return _ranked(x, rank, dim, keepdim)


def median(ignore_nan: bool, x: Tensor) -> Tensor:
    if 0 in x.shape:
        return semantics.full((), math.nan, x.dtype)
    return median_along(ignore_nan, x.flatten(), 0, False)[0]


def quantile(
    ignore_nan: bool, x: Tensor, shares: Operand, dim: int | None, keepdim: bool, interpolation: str
) -> Tensor:
    require(interpolation in _INTERPOLATIONS, f"expected one of {', '.join(_INTERPOLATIONS)}")
    semantics.require_float(x)
    shares, dims = semantics.as_tensor(shares, x.dtype), semantics.normalize_dims(dim, x.ndim)
    assert_async(((shares >= 0) & (shares <= 1)).all(), "a quantile must be from 0 to 1")
    rows = x.flatten() if dim is None else at_least_1d(x).movedim(dim, -1)
    last = (rows == rows).sum(-1, keepdim=True) - 1
    ranks = shares.flatten() * last.maximum(0)
    ranks = ranks if ignore_nan else where(last < rows.shape[-1] - 1, rows.shape[-1] - 1, ranks)
    ranks = _INTERPOLATIONS[interpolation](ranks)
    both = semantics.concatenate([ranks.floor(), ranks.ceil()], -1)
    values, count = gather(rows, -1, positions_of_ranks(rows, both, -1)), ranks.shape[-1]
    below, above = values.narrow(-1, 0, count), values.narrow(-1, count, count)
    result = where(below == above, below, below + (above - below) * (ranks - ranks.floor()))
    shape = [1 if d in dims else size for d, size in enumerate(x.shape) if keepdim or d not in dims]
    return result.movedim(-1, 0).reshape((*shares.shape, *shape))


@composite("aten.mode")
def mode(x: Tensor, dim: int, keepdim: bool) -> Pair:
    """The smallest of the commonest values, and the index of its last occurrence."""
    require(x.size(dim) >= 1, f"dim {dim} is empty")
    values, order = (each.movedim(dim, -1) for each in sort(at_least_1d(x), dim))
    places = semantics.iota(x.size(dim))
    run_starts = where(values != values.pad([1], [-1]), places, 0).scan("maximum", -1)
    rank = (places - run_starts).arg_reduce("maximum", -1, keepdim=True)
    index = gather(order, -1, rank).movedim(-1, dim)
    return _with_values(x, index if x.ndim else index.reshape(()), dim, keepdim)


@composite("aten.searchsorted.Tensor", "aten.searchsorted.Scalar")
def searchsorted(
    rows: Tensor,
    values: Operand,
    as_int32: bool,
    right: bool,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    require(rows.ndim > 0, "a 0-d tensor cannot be searched")
    require(side in (None, "right") or (side == "left" and not right), f"the side cannot be {side}")
    require(sorter is None or sorter.ndim == rows.ndim, f"expected a sorter of rank {rows.ndim}")
    rows = rows if sorter is None else gather(rows, -1, sorter)
    dtype = semantics.result_type(rows, values)
    values, size = semantics.as_tensor(values, dtype), rows.shape[-1]
    padded = rows.to(dtype).pad([0], [1])
    start, end = semantics.full(values.shape, 0), semantics.full(values.shape, size)

    def halved(_: Size, start: Tensor, end: Tensor) -> list[Tensor]:
        middle = (start + end) >> 1
        probe = padded.index([middle]) if rows.ndim == 1 else gather(padded, -1, middle)
        is_past = (probe > values if right or side == "right" else probe >= values) | (start == end)
        return [where(is_past, start, middle + 1), where(is_past, middle, end)]

    if (most := doublings(size)) <= _MOST_HALVINGS_IN_A_ROW:
        for turn in range(most):
            start, end = halved(turn, start, end)
    else:
        turns = ((semantics.as_tensor(size) >> semantics.iota(most)) > 0).sum()
        count = most if isinstance(size, int) else semantics.as_size(turns.item())
        start, end = semantics.loop(count, halved, start, end)
    return start.to(DType.int32 if as_int32 else DType.int64)


@composite("aten.bucketize.Tensor", "aten.bucketize.Scalar")
def bucketize(values: Operand, boundaries: Tensor, as_int32: bool, right: bool) -> Tensor:
    require(boundaries.ndim == 1, f"expected a vector of boundaries, got rank {boundaries.ndim}")
    return searchsorted(boundaries, values, as_int32, right)


COMPOSITES = {
    "aten.median": partial(median, False),
    "aten.nanmedian": partial(median, True),
    "aten.median.dim": partial(median_along, False),
    "aten.nanmedian.dim": partial(median_along, True),
    **dict.fromkeys(("aten.quantile", "aten.quantile.scalar"), partial(quantile, False)),
    **dict.fromkeys(("aten.nanquantile", "aten.nanquantile.scalar"), partial(quantile, True)),
}
