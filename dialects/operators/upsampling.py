"""Resizing the last one, two or three dims by interpolation.

Some of eager's kernels ignore the scale factor along a side that keeps or doubles its length. Which
ones do depends on the mode and the direction, so a gradient is not always the exact transpose.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np

from torchsmelt.dialects import semantics
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.operators.indexing import take_from
from torchsmelt.dialects.operators.resampling import Taps, resample, resample_backward
from torchsmelt.dialects.semantics import DType, Size, Tensor, Truth, composite, require, where
from torchsmelt.dialects.semantics.definitions import Definition

_EXACT_DENOMINATOR = 1024
_SMALL_IMAGE = 128
"""Up to this height plus width, eager's nearest modes use their kernel for channels last."""

KernelRule = Callable[[Sequence[Size], Sequence[Size]], Truth]
"""From the old and the new lengths, whether eager uses the kernel that has special cases."""


@dataclass(frozen=True)
class Axis:
    """How one dim is resized. Positions are worked out in `dtype`, so they round as in eager."""

    size: Size
    count: Size
    factor: float | None
    align_corners: bool
    dtype: DType
    has_special_cases: Truth

    def is_scaled_by(self, times: int) -> Truth:
        return sizes.all_of(self.has_special_cases, sizes.equal(self.size * times, self.count))

    def step(self) -> Tensor:
        """The distance between outputs, in inputs."""
        if self.align_corners:
            span = semantics.as_tensor(self.size - 1, self.dtype) / sizes.maximum(self.count - 1, 1)
            return span * sizes.minimum(self.count - 1, 1)
        if self.factor and self.factor > 0:
            return semantics.as_tensor(1 / self.factor, self.dtype)
        return semantics.as_tensor(self.size, self.dtype) / self.count

    def scaled(self, offset: float) -> Tensor:
        return (semantics.iota(self.count, 1, 2).to(self.dtype) + offset) * self.step()

    def centres(self) -> Tensor:
        return self.scaled(0.0) if self.align_corners else self.scaled(0.5) - 0.5

    def clamped(self, positions: Tensor) -> Tensor:
        return positions.to(DType.int64).clamp(0, self.size - 1)


def triangle(distance: Tensor) -> Tensor:
    return (1 - distance.abs()).maximum(0)


def cubic(distance: Tensor, slope: float = -0.75) -> Tensor:
    """Keys' interpolation kernel, which has this slope at a distance of one."""
    d = distance.abs().minimum(2)
    near, far = ((slope + 2) * d - (slope + 3)) * d * d + 1, slope * (((d - 5) * d + 8) * d - 4)
    return where(d < 1, near, far)


def _either(truth: Truth, special: Tensor, general: Tensor) -> Tensor:
    if isinstance(truth, bool):
        return special if truth else general
    return where(semantics.as_tensor(truth), special, general)


def _unless_kept(axis: Axis, taps: Taps) -> Taps | None:
    """A side that keeps its length is copied."""
    is_kept = axis.is_scaled_by(1)
    if isinstance(is_kept, bool):
        return None if is_kept else taps
    is_first = semantics.iota(taps.positions.shape[0], 0, 2) == 0
    return Taps(
        _either(is_kept, axis.clamped(semantics.iota(axis.count, 1, 2)), taps.positions),
        None if taps.weights is None else _either(is_kept, is_first, taps.weights),
        None if taps.counts is None else _either(is_kept, is_first, taps.counts),
    )


def _nearest_positions(axis: Axis, offset: float) -> Tensor:
    """The kernel that has special cases works in f32, and the other rounds to it at the end."""
    positions = axis.scaled(offset).to(DType.float32)
    if axis.dtype is not DType.float32:
        narrow = replace(axis, dtype=DType.float32).scaled(offset)
        positions = _either(axis.has_special_cases, narrow, positions)
    return axis.clamped(positions)


def _nearest(axis: Axis) -> Taps:
    positions = _nearest_positions(axis, 0.0)
    for times in (1, 2) if axis.factor else ():
        repeated = semantics.iota(axis.count, 1, 2) // times
        positions = _either(axis.is_scaled_by(times), repeated, positions)
    return Taps(positions)


def _nearest_exact(axis: Axis) -> Taps:
    return Taps(_nearest_positions(axis, 0.5))


def _linear(axis: Axis) -> Taps | None:
    centres = axis.centres().maximum(0)
    positions = centres.floor() + semantics.iota(2, 0, 2)
    return _unless_kept(axis, Taps(axis.clamped(positions), triangle(positions - centres)))


def _cubic(axis: Axis) -> Taps | None:
    positions = axis.centres().floor() + (semantics.iota(4, 0, 2) - 1)
    return _unless_kept(axis, Taps(axis.clamped(positions), cubic(positions - axis.centres())))


def _antialiased(kernel: Callable[[Tensor], Tensor], radius: int, axis: Axis) -> Taps | None:
    """When shrinking, the kernel widens to cover all the inputs between two outputs."""
    width, centres = axis.step().maximum(1), axis.scaled(0.5)
    widest = sizes.ceildiv(axis.size, sizes.maximum(axis.count - 1, 1))
    firsts = (centres - width * radius + 0.5).floor().maximum(0)
    positions = firsts + semantics.iota(sizes.minimum(2 * radius * widest + 1, axis.size), 0, 2)
    counts = positions < (centres + width * radius + 0.5).floor().minimum(axis.size)
    weights = where(counts, kernel((positions - centres + 0.5) / width), 0)
    taps = Taps(axis.clamped(positions), weights / weights.sum(0, keepdim=True), counts)
    return _unless_kept(axis, taps)


def _lanczos(distance: Tensor) -> Tensor:
    angle = distance * math.pi
    lobes = where(distance == 0, 1, 3 * angle.sin() * (angle / 3).sin() / (angle * angle))
    return where(distance.abs() < 3, lobes, 0)


def _resampled_bytes(x: Tensor, dim: int, taps: Taps | None) -> Tensor:
    """As in eager, the weights are int16 with as many bits of fraction as the largest allows."""
    if taps is None or taps.weights is None:
        return x
    positions, weights = taps.positions, taps.weights
    if taps.counts is None:
        # Taps that are clamped to the edge become one before they are rounded.
        is_repeat = positions == positions.pad([1, 0], [-1, 0], -1)
        sums = where(positions == positions.unsqueeze(1), weights, 0).sum(1)
        weights = where(is_repeat, 0, sums)
    scales = semantics.literal([2.0**bits for bits in range(1, 23)], DType.float64)
    bits = (weights.amax() * scales + 0.5 < 2**15).sum().to(DType.int32)
    scaled = weights * (semantics.as_tensor(1, DType.int32) << bits)
    fixed = Taps(positions, (scaled + where(scaled < 0, -0.5, 0.5)).to(DType.int32))
    sums = resample(x.to(DType.int32), [fixed, *[None] * (x.ndim - 1 - dim)])
    return (((sums >> (bits - 1)) + 1) >> 1).clamp(0, 255).to(DType.uint8)


@dataclass(frozen=True)
class Method:
    taps: Callable[[Axis], Taps | None]
    forward_rule: KernelRule
    backward_rule: KernelRule
    interpolates: bool = True
    """If not, it copies one input to each output, and its ops have no `align_corners`."""

    def axes(
        self,
        rule: KernelRule,
        x: Tensor,
        shape: Sequence[Size],
        counts: Sequence[Size],
        options: Sequence[Any],
    ) -> list[Axis]:
        align_corners, *factors = options if self.interpolates else (False, *options)
        fits = 0 < len(shape) - 2 == len(counts) == len(factors)
        require(fits, f"{len(counts)} output sizes do not suit this op and a rank of {len(shape)}")
        require(sizes.minimum(*shape[2:], *counts) >= 1, "expected positive input and output sizes")
        dtype = DType.float64 if x.dtype is DType.float64 else DType.float32
        rows = zip(shape[2:], counts, factors, strict=True)
        return [Axis(*row, align_corners, dtype, rule(shape[2:], counts)) for row in rows]

    def forward(self, x: Tensor, counts: list[Size], *options: float | None) -> Tensor:
        axes = self.axes(self.forward_rule, x, x.shape, counts, options)
        if self.interpolates:
            if x.dtype is DType.uint8 and len(axes) == 2:
                for dim, axis in reversed(list(enumerate(axes, 2))):
                    exact = replace(axis, dtype=DType.float64, has_special_cases=True)
                    x = _resampled_bytes(x, dim, self.taps(exact))
                return x
            return resample(semantics.require_float(x), [self.taps(axis) for axis in axes])
        for dim, axis in enumerate(axes, 2):
            if copies := _copies(axis):
                spread = (*x.shape[: dim + 1], copies, *x.shape[dim + 1 :])
                x = x.unsqueeze(dim + 1).expand(spread).flatten(dim, dim + 1)
            elif taps := self.taps(axis):
                x = take_from(x, dim, taps.positions.flatten())
        return x

    def backward(
        self, grad: Tensor, counts: list[Size], shape: list[Size], *options: float | None
    ) -> Tensor:
        axes = self.axes(self.backward_rule, grad, shape, counts, options)
        if not self.interpolates and grad.ndim == len(shape) and all(map(_copies, axes)):
            pairs = (size for axis in axes for size in (axis.size, _copies(axis)))
            windows = grad.reshape((*grad.shape[:2], *pairs))
            return windows.sum(range(3, windows.ndim, 2))
        maps = [self.taps(axis) for axis in axes]
        return resample_backward(grad, maps, shape)

    def by_size_or_factor(
        self, x: Tensor, counts: list[Size] | None, *options: list[float] | bool | None
    ) -> Tensor:
        *align_corners, factors = cast(Any, options)
        require((counts is None) != (factors is None), "expected either sizes or scale factors")
        if isinstance(factors, list):
            require(len(factors) == x.ndim - 2, f"{len(factors)} factors do not suit rank {x.ndim}")
            counts = [scaled_size(*pair) for pair in zip(x.shape[2:], factors, strict=True)]
        counts = cast(list[Size], counts)
        return self.forward(x, counts, *align_corners, *(factors or [None] * len(counts)))


def _copies(axis: Axis) -> int:
    """How often the nearest modes repeat each input, or zero if that varies."""
    copies = sizes.exact_quotient(axis.count, axis.size)
    is_even = isinstance(copies, int) and axis.factor in (None, copies) and _steps_evenly(copies)
    return cast(int, copies) if is_even else 0


def _steps_evenly(copies: int) -> bool:
    """Whether that many steps reach the next input. In f32, 41 steps of 1/41 fall short."""
    return copies > 0 and float(np.float32(1 / copies)) * copies > 1 - 2.0**-25


def scaled_size(size: Size, factor: float) -> Size:
    require(math.isfinite(factor), f"a scale factor must be finite, got {factor}")
    numerator, denominator = factor.as_integer_ratio()
    if denominator <= _EXACT_DENOMINATOR:
        return size * numerator // denominator
    if isinstance(size, int):
        return math.floor(size * factor)
    scaled = semantics.as_tensor(semantics.number(size), DType.float64) * factor
    return semantics.as_size(scaled.to(DType.int64).item())


def _always(old: Sequence[Size], new: Sequence[Size]) -> Truth:
    return True


def _never(old: Sequence[Size], new: Sequence[Size]) -> Truth:
    return False


def _if_small_image(old: Sequence[Size], new: Sequence[Size]) -> Truth:
    return len(new) == 2 and sizes.total(new) <= _SMALL_IMAGE


def _if_all_kept(old: Sequence[Size], new: Sequence[Size]) -> Truth:
    return sizes.all_of(*map(sizes.equal, old, new))


_METHODS = {
    **{
        name.format(rank): Method(taps, _if_small_image, _always, interpolates=False)
        for name, taps in (
            ("upsample_nearest{}d", _nearest),
            ("_upsample_nearest_exact{}d", _nearest_exact),
        )
        for rank in (1, 2, 3)
    },
    "upsample_linear1d": Method(_linear, _always, _always),
    "upsample_bilinear2d": Method(_linear, _always, _always),
    "upsample_trilinear3d": Method(_linear, _always, _always),
    "upsample_bicubic2d": Method(_cubic, _never, _if_all_kept),
    "_upsample_bilinear2d_aa": Method(partial(_antialiased, triangle, 1), _always, _never),
    "_upsample_lanczos2d_aa": Method(partial(_antialiased, _lanczos, 3), _always, _never),
    "_upsample_bicubic2d_aa": Method(
        partial(_antialiased, partial(cubic, slope=-0.5), 2), _always, _never
    ),
}


@composite("aten.__interpolate.size_list_scale_list")
def interpolate(
    x: Tensor,
    counts: list[Size] | None,
    factors: list[float] | None,
    mode: str,
    align_corners: bool | None,
    recompute_factors: bool | None,
    antialias: bool,
) -> Tensor:
    name = f"upsample_{mode.replace('-', '_')}{x.ndim - 2}d{'_aa' if antialias else ''}"
    method = _METHODS.get(name) or _METHODS.get(f"_{name}")
    if method is None:
        semantics.unsupported(f"the mode {mode!r} is not supported for rank {x.ndim}")
    if recompute_factors and factors:
        counts, factors = list(map(scaled_size, x.shape[2:], factors)), None
    options = [bool(align_corners)] if method.interpolates else []
    return method.by_size_or_factor(x, counts, *options, factors)


COMPOSITES: dict[str, Definition] = {
    f"aten.{name}{suffix}": function
    for name, method in _METHODS.items()
    for suffix, function in (
        ("", method.forward),
        (".vec", method.by_size_or_factor),
        ("_backward", method.backward),
    )
}
