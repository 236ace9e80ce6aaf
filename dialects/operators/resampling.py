"""Linear maps that act on one dim at a time. Pooling and upsampling state theirs as `Taps`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from torchsmelt.dialects.core.dtypes import computation_dtype
from torchsmelt.dialects.operators.indexing import take_from
from torchsmelt.dialects.semantics import Size, Tensor, full, iota, require, where

_FEWEST_CHANNELS = 8


@dataclass(frozen=True)
class Taps:
    """Each output along a dim sums some inputs. The tensors broadcast to [taps, outputs]."""

    positions: Tensor
    """In range, even where they do not count."""
    weights: Tensor | None = None
    counts: Tensor | None = None
    """Unlike a weight of zero, False here also keeps out an infinity or a NaN."""

    def weighted(self, values: Tensor, trailing: int) -> Tensor:
        """Scale values whose dims of taps and outputs are followed by `trailing` others."""
        ones = (1,) * trailing
        if self.weights is not None:
            values = values * self.weights.reshape((*self.weights.shape, *ones))
        if self.counts is not None:
            values = where(self.counts.reshape((*self.counts.shape, *ones)), values, 0)
        return values


def widened(x: Tensor) -> Tensor:
    return x.to(computation_dtype(x.dtype))


def _may_shrink(size: Size, taps: Taps) -> bool:
    count = taps.positions.shape[-1]
    return (count < size) is True or (isinstance(count, int) and not isinstance(size, int))


def resample(x: Tensor, maps: Sequence[Taps | None]) -> Tensor:
    """Apply a map to each of the last dims. None leaves its dim as it is.

    Inner dims cost most to look up, so they come when the tensor is smallest.
    """
    result, given = widened(x), enumerate(maps, x.ndim - len(maps))
    steps = {dim: taps for dim, taps in given if taps is not None}
    shrinking = [dim for dim in steps if _may_shrink(x.shape[dim], steps[dim])]
    for dim in (*shrinking, *(dim for dim in reversed(steps) if dim not in shrinking)):
        values = take_from(result, dim, steps[dim].positions)
        result = steps[dim].weighted(values, x.ndim - 1 - dim).reduce("add", dim)
    return result.to(x.dtype)


def resample_backward(grad: Tensor, maps: Sequence[Taps | None], shape: Sequence[Size]) -> Tensor:
    """The transpose of `resample`, whose input had this `shape`."""
    require(grad.ndim == len(shape), f"expected a gradient of rank {len(shape)}, got {grad.ndim}")
    first = grad.ndim - len(maps)
    # Lanes cannot run along a dim that is scattered, so they are given the channels.
    moves = first > 0 and (shape[first - 1] >= _FEWEST_CHANNELS) is True
    result = widened(grad).movedim(first - 1, -1) if moves else widened(grad)
    for dim, (taps, size) in enumerate(zip(maps, shape[first:], strict=True), first - moves):
        if taps is not None:
            lead = dim if moves else 0
            moved = result.movedim(dim, lead)
            shares = taps.weighted(moved.unsqueeze(lead), grad.ndim - 1 - lead)
            zeros = full((*moved.shape[:lead], size, *moved.shape[lead + 1 :]), 0, result.dtype)
            places = [iota(count, d, lead + 2) for d, count in enumerate(moved.shape[:lead])]
            result = zeros.scatter([*places, taps.positions], shares, "add").movedim(lead, dim)
    return (result.movedim(-1, first - 1) if moves else result).to(grad.dtype)
