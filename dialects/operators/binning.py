"""Histograms over given edges, and reductions over consecutive segments of a dim."""

from __future__ import annotations

import math
from collections.abc import Sequence

from torchsmelt.dialects import semantics
from torchsmelt.dialects.core import scalars, sizes
from torchsmelt.dialects.operators.checks import assert_async
from torchsmelt.dialects.operators.creation import linspace
from torchsmelt.dialects.operators.indexing import coordinates
from torchsmelt.dialects.operators.sorting import searchsorted
from torchsmelt.dialects.semantics import DType, Number, Size, Tensor, composite, require, where

_COMBINERS = {"sum": "add", "mean": "add", "prod": "mul", "max": "maximum", "min": "minimum"}


def _coordinates(points: Tensor, count: int) -> list[Tensor]:
    semantics.require_float(points)
    fits = points.ndim >= 2 and sizes.equal(points.shape[-1], count)
    require(fits, f"expected points with {count} coordinates in the last dim")
    return [points.select(-1, dim).flatten() for dim in range(count)]


@composite("aten._histogramdd_bin_edges")
def even_edges(
    points: Tensor, bins: list[Size], bounds: list[float] | None, *_: object
) -> list[Tensor]:
    require(bounds is None or len(bounds) == 2 * len(bins), "expected two bounds for each dim")
    edges = []
    for dim, (x, count) in enumerate(zip(_coordinates(points, len(bins)), bins, strict=True)):
        require(count > 0, f"expected a positive count of bins, got {count}")
        if bounds is None and x.shape != (0,):
            low, high = x.amin(), x.amax()
        else:
            given = bounds[2 * dim : 2 * dim + 2] if bounds else (0, 1)
            low, high = (semantics.as_tensor(bound, DType.float64) for bound in given)
        is_valid = (low <= high) & (low > -math.inf) & (high < math.inf)
        assert_async(is_valid, "a histogram's range must be finite and in order")
        margin = (low == high).to(low.dtype) * 0.5
        edges.append(linspace(low - margin, high + margin, count + 1, x.dtype))
    return edges


@composite("aten._histogramdd_from_bin_tensors")
def histogram(points: Tensor, edges: list[Tensor], weight: Tensor | None, density: bool) -> Tensor:
    semantics.require_same_dtype(points, *edges, weight)
    places, counts = [], [each.numel() - 1 for each in edges]
    for x, own, count in zip(_coordinates(points, len(edges)), edges, counts, strict=True):
        require(own.ndim == 1 and count >= 1, "expected a vector of at least two edges")
        is_inside = (x >= own.select(0, 0)) & (x <= own.select(0, -1))
        # The last bin includes its right edge. One more bin takes what lies outside.
        place = (searchsorted(own, x, False, True) - 1).clamp(0, count - 1)
        places.append(where(is_inside, place, count))
    shares = 1 if weight is None else weight.reshape(places[0].shape)
    zeros = semantics.full([count + 1 for count in counts], 0, points.dtype)
    totals = zeros.scatter(places, shares, "add").pad([0] * len(edges), [-1] * len(edges))
    if density:
        totals = totals / totals.sum()
        for dim, (own, count) in enumerate(zip(edges, counts, strict=True)):
            widths = own.narrow(0, 1, count) - own.narrow(0, 0, count)
            totals = totals / widths.reshape((count, *[1] * (len(edges) - 1 - dim)))
    return totals


@composite("aten._histogramdd_from_bin_cts")
def even_histogram(
    points: Tensor,
    bins: list[Size],
    bounds: list[float] | None,
    weight: Tensor | None,
    density: bool,
) -> Tensor:
    return histogram(points, even_edges(points, bins, bounds), weight, density)


@composite("aten.histogram.bins_tensor")
def histogram_of_values(
    x: Tensor, edges: Tensor, weight: Tensor | None, density: bool
) -> tuple[Tensor, Tensor]:
    return histogram(x.reshape((x.numel(), 1)), [edges], weight, density), edges


@composite("aten.histogram.bin_ct")
def even_histogram_of_values(
    x: Tensor, bins: Size, bounds: list[float] | None, weight: Tensor | None, density: bool
) -> tuple[Tensor, Tensor]:
    (edges,) = even_edges(x.reshape((x.numel(), 1)), [bins], bounds)
    return histogram_of_values(x, edges, weight, density)


def _segments(
    x: Tensor, lengths: Tensor | None, offsets: Tensor | None, dim: int
) -> tuple[Sequence[Tensor], Tensor]:
    """Where each element goes, and the segments' lengths. Those in no segment go to one more."""
    if offsets is None:
        if lengths is None:
            semantics.unsupported("segments must be given by lengths or by offsets")
        offsets = lengths.to(DType.int64).scan("add", -1).pad([1], [0])
    require(semantics.normalize_dim(dim, x.ndim) == offsets.ndim - 1, "the segments' dim is last")
    count, trailing = offsets.shape[-1] - 1, [1] * (x.ndim - offsets.ndim)
    positions = semantics.iota(x.size(dim)).expand(x.shape[: offsets.ndim])
    segments = searchsorted(offsets, positions, False, True) - 1
    segments = where(segments < 0, count, segments).reshape((*segments.shape, *trailing))
    lengths = offsets.narrow(-1, 1, count) - offsets.narrow(-1, 0, count)
    return coordinates(x, dim, segments.expand(x.shape)), lengths.reshape(
        (*lengths.shape, *trailing)
    )


def _combined(
    combiner: str,
    x: Tensor,
    places: Sequence[Tensor],
    lengths: Tensor,
    dim: int,
    first: Number | None = None,
) -> Tensor:
    """One value for each segment, and one more for the elements that are in none."""
    shape = semantics.with_size(
        x.shape, semantics.normalize_dim(dim, x.ndim), lengths.size(dim) + 1
    )
    first = scalars.identity(combiner, x.dtype) if first is None else first
    return semantics.full(shape, first, x.dtype).scatter(places, x, combiner)


@composite("aten.segment_reduce")
def segment_reduce(
    x: Tensor,
    reduce: str,
    lengths: Tensor | None,
    indices: Tensor | None,
    offsets: Tensor | None,
    dim: int,
    is_trusted: bool,
    initial: Number | None,
) -> Tensor:
    require(reduce in _COMBINERS, f"expected one of {', '.join(_COMBINERS)}, got {reduce!r}")
    if lengths is not None and offsets is None and not is_trusted:
        is_valid = (lengths >= 0).all() & (lengths.sum(-1) == x.size(dim)).all()
        assert_async(
            is_valid, "the lengths must not be negative, and must add up to the dim's size"
        )
    places, lengths = _segments(semantics.require_float(x), lengths, offsets, dim)
    totals = _combined(_COMBINERS[reduce], x, places, lengths, dim, initial)
    totals = totals.narrow(dim, 0, lengths.size(dim))
    if reduce != "mean":
        return totals
    return totals / (lengths if initial is None else lengths.maximum(1))


@composite("aten._segment_reduce_backward")
def segment_reduce_backward(
    grad: Tensor,
    totals: Tensor,
    x: Tensor,
    reduce: str,
    lengths: Tensor | None,
    offsets: Tensor | None,
    dim: int,
    initial: Number | None,
) -> Tensor:
    places, lengths = _segments(x, lengths, offsets, dim)

    def spread(each: Tensor) -> Tensor:
        return each.pad([0] * x.ndim, semantics.with_size([0] * x.ndim, dim % x.ndim, 1)).index(
            places
        )

    def within(combiner: str, values: Tensor, first: Number | None = None) -> Tensor:
        return _combined(combiner, values, places, lengths, dim, first).index(places)

    if reduce in ("sum", "mean"):
        return spread(grad / lengths if reduce == "mean" else grad)
    if reduce == "prod":
        is_odd = (x == 0) | (x != x)
        zeros, nans = (within("add", odd.to(DType.int64)) - odd for odd in (x == 0, x != x))
        others = within("mul", where(is_odd, 1, x), initial) * (zeros == 0)
        others = where(is_odd, where(nans > 0, math.nan, others), spread(totals) / x)
        return spread(grad) * others
    is_extreme = (x == spread(totals)) | (x != x)
    shares = where(is_extreme, spread(grad), 0)
    # Eager divides only a positive gradient among equal extremes.
    return where(shares > 0, shares / within("add", is_extreme.to(x.dtype)), shares)
