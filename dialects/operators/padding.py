"""Padding with a tensor's own elements, and the op that takes the kind of padding by name."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from torchsmelt.dialects import semantics
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.operators.resampling import Taps, resample_backward
from torchsmelt.dialects.semantics import Number, Size, Tensor, composite, require

Margins = Callable[[Tensor, int, Size, Size], tuple[Tensor, Tensor]]
"""From a tensor, a dim and two widths to what comes before the tensor and after it."""


def _reflected(x: Tensor, dim: int, low: Size, high: Size) -> tuple[Tensor, Tensor]:
    size = x.shape[dim]
    require(sizes.maximum(low, high) < size, f"a reflection must be shorter than its dim, {size}")
    return x.narrow(dim, 1, low).flip(dim), x.narrow(dim, size - 1 - high, high).flip(dim)


def _replicated(x: Tensor, dim: int, low: Size, high: Size) -> tuple[Tensor, Tensor]:
    first, last = x.narrow(dim, 0, 1), x.narrow(dim, x.shape[dim] - 1, 1)
    before, after = (semantics.with_size(x.shape, dim, width) for width in (low, high))
    return first.expand(before), last.expand(after)


def _wrapped(x: Tensor, dim: int, low: Size, high: Size) -> tuple[Tensor, Tensor]:
    return x.narrow(dim, x.shape[dim] - low, low), x.narrow(dim, 0, high)


_MODES: dict[str, Margins] = {"reflect": _reflected, "replicate": _replicated, "circular": _wrapped}


def _by_dim(x: Tensor, amounts: Sequence[Size]) -> tuple[Sequence[Size], Sequence[Size]]:
    """PyTorch lists a pair of amounts for each dim, from the last dim backwards."""
    require(len(amounts) % 2 == 0, f"expected pairs of amounts, got {len(amounts)}")
    require(len(amounts) <= 2 * x.ndim, f"{len(amounts)} amounts are too many for rank {x.ndim}")
    return amounts[-2::-2], amounts[::-2]


def _pad_with(margins: Margins, x: Tensor, amounts: list[Size]) -> Tensor:
    lows, highs = _by_dim(x, amounts)
    cuts = [sizes.minimum(low, 0) for low in lows], [sizes.minimum(high, 0) for high in highs]
    # A circle closes on what is left after cutting; the other margins come from the whole tensor.
    x = x.pad(*cuts) if margins is _wrapped else x
    for dim, (low, high) in enumerate(zip(lows, highs, strict=True), x.ndim - len(lows)):
        before, after = margins(x, dim, sizes.maximum(low, 0), sizes.maximum(high, 0))
        x = semantics.concatenate([before, x, after], dim)
    return x if margins is _wrapped else x.pad(*cuts)


def _pad_backward(margins: Margins, grad: Tensor, x: Tensor, amounts: list[Size]) -> Tensor:
    lows, highs = _by_dim(x, amounts)
    rows = zip(x.shape[x.ndim - len(lows) :], lows, highs, strict=True)
    maps = [Taps(_pad_with(margins, semantics.iota(n, 1, 2), [low, high])) for n, low, high in rows]
    return resample_backward(grad, maps, x.shape)


@composite("aten.constant_pad_nd")
def constant_pad_nd(x: Tensor, amounts: list[Size], value: Number = 0) -> Tensor:
    return x.pad(*_by_dim(x, amounts), value)


@composite("aten.pad")
def pad(x: Tensor, amounts: list[Size], mode: str, value: Number | None) -> Tensor:
    if mode == "constant":
        return constant_pad_nd(x, amounts, 0 if value is None else value)
    require(mode in _MODES, f"expected the mode constant, {', '.join(_MODES)}, got {mode!r}")
    return _pad_with(_MODES[mode], x, amounts)


COMPOSITES = {"aten._pad_circular": partial(_pad_with, _wrapped)} | {
    f"aten.{name}_pad{rank}d{suffix}": partial(function, margins)
    for name, margins in (("reflection", _reflected), ("replication", _replicated))
    for rank in (1, 2, 3)
    for suffix, function in (("", _pad_with), ("_backward", _pad_backward))
}
