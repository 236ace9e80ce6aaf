"""The primitives that select and shuffle, in terms of those that other back ends have."""

from __future__ import annotations

from torchsmelt.dialects import semantics
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.operators.indexing import gather
from torchsmelt.dialects.semantics import DType, Size, Tensor


def ranked_by_sorting(x: Tensor, ranks: Tensor, dim: int, descending: bool) -> Tensor:
    last = sizes.maximum(x.shape[dim] - 1, 0)
    return gather(x.argsort(dim, descending), dim, ranks.maximum(0).minimum(last))


def count_lesser_by_sorting(x: Tensor) -> Tensor:
    order = x.argsort(0)
    values = x.index([order])
    before = values.index([(semantics.iota(x.shape[0]) - 1).maximum(0)])
    counts = ((values != before) & (before == before)).to(DType.int64).scan("add", 0)
    return counts.scatter([order], counts)


def true_positions_by_counting(mask: Tensor, count: Size) -> Tensor:
    ordinals = mask.to(DType.int64).scan("add", 0)
    # Every other position is written to one spare place at the front.
    places = semantics.where(mask & (ordinals <= count), ordinals, 0)
    positions = semantics.full((count + 1,), -1).scatter([places], semantics.iota(mask.numel()))
    return positions.narrow(0, 1, count)


def permutation_by_sorting(count: Size, dtype: DType | None = None, *_: object) -> Tensor:
    return semantics.uniform((count,), DType.float64).argsort(0).to(dtype)
