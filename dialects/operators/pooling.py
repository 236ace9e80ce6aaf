"""Maxima and averages over windows of the last one, two or three dims."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

from torchsmelt.dialects import semantics
from torchsmelt.dialects.core import scalars, sizes
from torchsmelt.dialects.core.dtypes import computation_dtype
from torchsmelt.dialects.operators.indexing import gather, take_from
from torchsmelt.dialects.operators.resampling import Taps, resample, resample_backward
from torchsmelt.dialects.operators.scatter import scatter
from torchsmelt.dialects.semantics import DType, Size, Tensor, require, where
from torchsmelt.dialects.semantics.definitions import Definition

_TAP_BITS = 4
_FEW_TAPS = 1 << _TAP_BITS


@dataclass(frozen=True)
class Windows:
    """The windows that slide along one dim."""

    size: Size
    taps: int
    stride: int
    padding: int
    dilation: int
    ceil_mode: bool

    @property
    def reach(self) -> int:
        return self.dilation * (self.taps - 1) + 1

    @property
    def count(self) -> Size:
        slack = self.size + 2 * self.padding - self.reach
        if not self.ceil_mode:
            return slack // self.stride + 1
        # The last window may hang over the padding, but must start before it.
        starts = sizes.ceildiv(self.size + self.padding, self.stride)
        return sizes.minimum(sizes.ceildiv(slack, self.stride) + 1, starts)

    @property
    def overhang(self) -> Size:
        end = (self.count - 1) * self.stride + self.reach
        return sizes.maximum(end - self.size - 2 * self.padding, 0) if self.ceil_mode else 0

    @property
    def may_be_mostly_padding(self) -> bool:
        return self.taps > _FEW_TAPS and (self.size * 2 >= self.taps) is not True

    def starts(self) -> Tensor:
        return semantics.iota(self.count) * self.stride - self.padding

    def covered(self) -> Taps:
        """Only the taps that can fall on the input, however large the window is."""
        starts = self.starts()
        firsts = where(starts < 0, starts % self.dilation, starts)
        most = sizes.minimum(self.taps, sizes.ceildiv(self.size, self.dilation))
        positions = firsts + semantics.iota(most, 0, 2) * self.dilation
        counts = positions < (starts + self.reach).minimum(self.size)
        return Taps(where(counts, positions, firsts.minimum(self.size - 1)), counts=counts)

    def divisor(self, count_padding: bool) -> Tensor | int:
        if self.overhang == 0 and (count_padding or self.padding == 0):
            return self.taps
        margin = self.padding if count_padding else 0
        starts = self.starts()
        return (starts + self.taps).minimum(self.size + margin) - starts.maximum(-margin)


def _require_rank(x: Tensor, rank: int) -> None:
    require(x.ndim - rank in (1, 2), f"expected rank {rank + 1} or {rank + 2}, got {x.ndim}")


def _windows(
    x: Tensor,
    rank: int,
    window: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    ceil_mode: bool,
) -> list[Windows]:
    _require_rank(x, rank)
    named = {"kernel_size": window, "stride": stride or window, "padding": padding}
    named["dilation"] = dilation
    columns = [semantics.per_dim(values, rank, name) for name, values in named.items()]
    rows = zip(x.shape[-rank:], *columns, strict=True)
    found = [Windows(size, taps, step, pad, gap, ceil_mode) for size, taps, step, pad, gap in rows]
    for each in found:
        is_positive = min(each.taps, each.stride, each.dilation) > 0
        require(is_positive, "expected a positive window and step")
        require(0 <= each.padding <= each.reach // 2, "padding must be at most half the window")
        require(each.count >= 1, f"a window of {each.reach} does not fit an input of {each.size}")
    return found


def _pool(combiner: str, x: Tensor, windows: Sequence[Windows]) -> Tensor:
    if any(each.may_be_mostly_padding for each in windows):
        maps = [each.covered() for each in windows]
        return resample(x, maps) if combiner == "add" else maxima(x, maps)[0]
    overhangs = [each.overhang for each in windows]
    x = x.pad([0] * len(windows), overhangs, scalars.identity(combiner, x.dtype))
    columns = zip(*((w.taps, w.stride, w.padding, w.dilation) for w in windows), strict=True)
    result = semantics.pool(combiner, x, *columns)
    for dim, each in enumerate(windows, -len(windows)):
        result = result.narrow(dim, 0, each.count)
    return result


def maxima(x: Tensor, maps: Sequence[Taps]) -> tuple[Tensor, Tensor]:
    """The largest tap, and its place in the flattened dims: the last NaN, or else the first."""
    rank, lead = len(maps), x.ndim - len(maps)
    places = semantics.full((), 0)
    for dim, taps in enumerate(maps):
        count, outputs = taps.positions.shape
        shape = [count if d == dim else outputs if d == rank + dim else 1 for d in range(2 * rank)]
        places = places * x.shape[lead + dim] + taps.positions.reshape(shape)
    values, dims = take_from(x.flatten(lead), lead, places), range(lead, lead + rank)
    best = values.amax(dims, keepdim=True)
    first = where(values == best, places, sizes.product(x.shape[lead:])).amin(dims)
    best = best.squeeze(dims)
    return best, where(best == best, first, where(values != values, places, 0).amax(dims))


def max_pool_with_indices(
    rank: int,
    x: Tensor,
    window: list[int],
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    ceil_mode: bool,
) -> tuple[Tensor, Tensor]:
    windows = _windows(x, rank, window, stride, padding, dilation, ceil_mode)
    if math.prod(each.taps for each in windows) > _FEW_TAPS or any(w.dilation > 1 for w in windows):
        return _pool("maximum", x, windows), maxima(x, [each.covered() for each in windows])[1]
    # Padding is never larger than what came before it, so it is never chosen.
    lows, highs = [w.padding for w in windows], [w.padding + w.overhang for w in windows]
    padded = x.pad(lows, highs, scalars.identity("maximum", x.dtype))
    plain = [
        replace(each, size=size, padding=0, ceil_mode=False)
        for each, size in zip(windows, padded.shape[-rank:], strict=True)
    ]
    best = semantics.full((), scalars.identity("maximum", x.dtype), x.dtype)
    chosen = semantics.full((), 0, DType.int32)
    for tap in itertools.product(*(range(each.taps) for each in windows)):
        seen = padded
        for dim, each, offset in zip(range(-rank, 0), windows, tap, strict=True):
            seen = seen.narrow(dim, offset, each.count, each.stride)
        is_better = (seen > best) | (seen != seen)
        digits = reduce(lambda high, low: high << _TAP_BITS | low, tap)
        best, chosen = where(is_better, seen, best), where(is_better, digits, chosen)
    places = semantics.full((), 0)
    for trailing, each in zip(reversed(range(rank)), windows, strict=True):
        digit = (chosen >> _TAP_BITS * trailing) & (_FEW_TAPS - 1)
        starts = each.starts().reshape((each.count, *[1] * trailing))
        places = places * each.size + (starts + digit.to(DType.int64)).maximum(0)
    return _pool("maximum", padded, plain), places


def max_pool(
    rank: int,
    x: Tensor,
    window: list[int],
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    ceil_mode: bool,
) -> Tensor:
    return _pool("maximum", x, _windows(x, rank, window, stride, padding, dilation, ceil_mode))


def _overlaps(windows: Sequence[Windows]) -> list[tuple[int, ...]] | None:
    """The windows over one element, counted back from the last along each dim, if they are few."""
    counts = [-(-each.reach // each.stride) for each in windows]
    return list(itertools.product(*map(range, counts))) if math.prod(counts) <= _FEW_TAPS else None


def _over_input(pooled: Tensor, windows: Sequence[Windows], back: Sequence[int]) -> Tensor:
    """At each input, the value of the last window that has started, or of one `back` from that."""
    for dim, each, count in zip(itertools.count(pooled.ndim - len(windows)), windows, back):
        needed = sizes.ceildiv(each.size + each.padding, each.stride)
        after = [0] * (pooled.ndim - dim - 1)
        pooled = pooled.pad([count, *after], [needed - count - each.count, *after])
        shape = (*pooled.shape[: dim + 1], each.stride, *pooled.shape[dim + 1 :])
        repeated = pooled.unsqueeze(dim + 1).expand(shape).flatten(dim, dim + 1)
        pooled = repeated.narrow(dim, each.padding, each.size)
    return pooled


def sliding_max_pool_backward(rank: int, grad: Tensor, x: Tensor, *rest: Any) -> Tensor:
    """Each input collects from the windows over it, which takes no scatter and suits any layout."""
    windows, indices = _windows(x, rank, *rest[:-1]), rest[-1]
    if (overlaps := _overlaps(windows)) is None:
        return max_pool_backward(rank, grad, x, indices)
    places = semantics.iota(sizes.product(x.shape[-rank:])).reshape(x.shape[-rank:])
    shares = (
        where(_over_input(indices, windows, back) == places, _over_input(grad, windows, back), 0)
        for back in overlaps
    )
    return reduce(operator.add, shares)


def max_pool_backward(rank: int, grad: Tensor, x: Tensor, *rest: Any) -> Tensor:
    indices = rest[-1]
    zeros = semantics.full(x.shape, 0, grad.dtype).flatten(-rank)
    return scatter(zeros, -1, indices.flatten(-rank), grad.flatten(-rank), "add").reshape(x.shape)


def max_unpool(rank: int, x: Tensor, indices: Tensor, shape: list[Size], *_: object) -> Tensor:
    zeros = semantics.full((*x.shape[:-rank], *shape), 0, x.dtype)
    written = scatter(zeros.flatten(-rank), -1, indices.flatten(-rank), x.flatten(-rank))
    return written.reshape(zeros.shape)


def _divided(
    x: Tensor, windows: Sequence[Windows], count_padding: bool, fixed: int | None
) -> Tensor:
    require(fixed != 0, "the divisor must not be zero")
    divisor: Tensor | int = fixed or 1
    for trailing, each in enumerate(() if fixed else reversed(windows)):
        factor = each.divisor(count_padding)
        shape = (each.count, *[1] * trailing)
        divisor *= factor if isinstance(factor, int) else factor.reshape(shape)
    return semantics.elementwise("div" if x.dtype.is_floating_point else "truncdiv", x, divisor)


def avg_pool(
    rank: int,
    x: Tensor,
    window: list[int],
    stride: list[int],
    padding: list[int],
    ceil_mode: bool,
    count_padding: bool,
    divisor: int | None = None,
) -> Tensor:
    windows = _windows(x, rank, window, stride, padding, [1], ceil_mode)
    return _divided(_pool("add", x, windows), windows, count_padding, divisor)


def avg_pool_backward(
    rank: int,
    grad: Tensor,
    x: Tensor,
    window: list[int],
    stride: list[int],
    padding: list[int],
    ceil_mode: bool,
    count_padding: bool,
    divisor: int | None,
) -> Tensor:
    windows = _windows(x, rank, window, stride, padding, [1], ceil_mode)
    shares = _divided(grad, windows, count_padding, divisor)
    if (overlaps := _overlaps(windows)) is None:
        return resample_backward(shares, [each.covered() for each in windows], x.shape)

    def share(back: Sequence[int]) -> Tensor:
        value = _over_input(shares, windows, back)
        for dim, (each, count) in enumerate(zip(windows, back, strict=True)):
            if (count + 1) * each.stride > each.taps:
                tap = (semantics.iota(each.size, dim, rank) + each.padding) % each.stride
                value = where(tap + count * each.stride < each.taps, value, 0)
        return value

    return reduce(operator.add, map(share, overlaps))


def _adaptive(size: Size, count: Size) -> tuple[Taps, Tensor]:
    """`count` windows that together cover `size`, and their lengths."""
    starts = semantics.iota(count) * size // count
    ends = ((semantics.iota(count) + 1) * size + (count - 1)) // count
    most = sizes.minimum(sizes.ceildiv(size, sizes.maximum(count, 1)) + 1, size)
    positions = starts + semantics.iota(most, 0, 2)
    return Taps(positions.minimum(ends - 1), counts=positions < ends), ends - starts


def _averaging(x: Tensor, size: Size, count: Size) -> Taps | None:
    taps, lengths = _adaptive(size, count)
    weights = 1 / lengths.to(computation_dtype(x.dtype))
    return None if size == count else Taps(taps.positions, weights, taps.counts)


def adaptive_avg_pool(rank: int, x: Tensor, counts: list[Size]) -> Tensor:
    _require_rank(x, rank)
    require(len(counts) == rank, f"expected {rank} output sizes, got {len(counts)}")
    pairs = list(zip(x.shape[-rank:], counts, strict=True))
    if all(count == 1 for count in counts):
        return x.mean(range(-rank, 0), keepdim=True)
    windows = [sizes.exact_quotient(*pair) for pair in pairs]
    if len(whole := [size for size in windows if isinstance(size, int) and size > 0]) == rank:
        return avg_pool(rank, x, whole, [], [0], False, True)
    return resample(x, [_averaging(x, *pair) for pair in pairs])


def adaptive_avg_pool_backward(rank: int, grad: Tensor, x: Tensor) -> Tensor:
    _require_rank(x, rank)
    _require_rank(grad, rank)
    pairs = zip(x.shape[-rank:], grad.shape[-rank:], strict=True)
    return resample_backward(grad, [_averaging(x, *pair) for pair in pairs], x.shape)


def adaptive_max_pool(rank: int, x: Tensor, counts: list[Size]) -> tuple[Tensor, Tensor]:
    _require_rank(x, rank)
    require(len(counts) == rank, f"expected {rank} output sizes, got {len(counts)}")
    pairs = zip(x.shape[-rank:], counts, strict=True)
    return maxima(x, [_adaptive(*pair)[0] for pair in pairs])


def fractional_max_pool(
    rank: int, x: Tensor, window: list[int], counts: list[Size], samples: Tensor
) -> tuple[Tensor, Tensor]:
    """Each channel's windows are spread evenly, but for a shift that its samples give."""
    _require_rank(x, rank)
    require(len(window) == len(counts) == rank, f"expected {rank} window sizes and output sizes")
    semantics.require_same_dtype(x, samples)
    planes = x.shape[:-rank]
    samples = samples.narrow(0, 0, sizes.product(planes[:-1])).reshape((*planes, rank))
    samples = samples.flip(-1) if rank == 2 else samples
    places = semantics.full((*planes, *[1] * 2 * rank), 0)
    for dim, (size, width, count) in enumerate(zip(x.shape[-rank:], window, counts, strict=True)):
        require(count + width - 1 <= size, f"{count} windows of {width} do not fit in {size}")
        shift = samples.select(-1, dim).reshape((*planes, *[1] * 2 * rank))
        step = semantics.as_tensor(size - width, x.dtype) / sizes.maximum(count - 1, 1)
        index = semantics.iota(count, dim, 2 * rank)
        starts = ((index + shift) * step).to(DType.int64) - (shift * step).to(DType.int64)
        starts = where(index == count - 1, size - width, starts)
        places = places * size + starts + semantics.iota(width, rank + dim, 2 * rank)
    places = places.flatten(-rank)
    values = gather(x.flatten(-rank), -1, places.flatten(len(planes))).reshape(places.shape)
    chosen = gather(places, -1, values.arg_reduce("maximum", -1, keepdim=True))
    return values.amax(-1), chosen.squeeze(-1)


_FAMILIES: list[tuple[str, tuple[int, ...], Definition]] = [
    ("max_pool{}d", (1, 2, 3), max_pool),
    ("max_pool{}d_with_indices", (1, 2, 3), max_pool_with_indices),
    ("max_pool{}d_with_indices_backward", (2, 3), sliding_max_pool_backward),
    ("fractional_max_pool{}d", (2, 3), fractional_max_pool),
    ("fractional_max_pool{}d_backward", (2, 3), max_pool_backward),
    ("max_unpool{}d", (2, 3), max_unpool),
    ("avg_pool{}d", (1, 2, 3), avg_pool),
    ("avg_pool{}d_backward", (2, 3), avg_pool_backward),
    ("adaptive_avg_pool{}d", (1, 2, 3), adaptive_avg_pool),
    ("_adaptive_avg_pool{}d", (2, 3), adaptive_avg_pool),
    ("_adaptive_avg_pool{}d_backward", (2, 3), adaptive_avg_pool_backward),
    ("adaptive_max_pool{}d", (1, 2, 3), adaptive_max_pool),
    ("adaptive_max_pool{}d_backward", (2, 3), max_pool_backward),
]

COMPOSITES = {
    f"aten.{name.format(rank)}": partial(function, rank)
    for name, ranks, function in _FAMILIES
    for rank in ranks
}
