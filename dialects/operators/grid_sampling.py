"""Sampling an image or a volume at the points of a grid, whose coordinates run from -1 to 1."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

from torchsmelt.dialects import semantics
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.operators.resampling import widened
from torchsmelt.dialects.operators.upsampling import cubic
from torchsmelt.dialects.semantics import DType, Size, Tensor, composite, require, where

_LINEAR, _NEAREST, _CUBIC = range(3)
_ZEROS, _BORDER, _REFLECTION = range(3)


@dataclass(frozen=True)
class _Tap:
    """A neighbour of each point along one dim."""

    position: Tensor
    weight: Tensor
    slope: Tensor
    """Of the weight, by the grid's coordinate."""


def _brought_inside(
    at: Tensor, size: Size, padding: int, align_corners: bool
) -> tuple[Tensor, Tensor]:
    """Where points outside of the input look, and the slope of that by their position."""
    slope = semantics.as_tensor(1, at.dtype)
    if padding == _REFLECTION:
        start, span = (0.0, sizes.maximum(size - 1, 1)) if align_corners else (-0.5, size)
        distance = (at - start).rounded().abs()
        rest = semantics.elementwise("fmod", distance, span)
        is_mirrored = (distance / span).rounded().floor() % 2 == 1
        slope = where(is_mirrored != (at < start), -slope, slope)
        at = (where(is_mirrored, (span - rest).rounded(), rest) + start).rounded()
    if padding == _ZEROS:
        return at, slope
    return where(at > 0, at.minimum(size - 1), 0), where((at > 0) & (at < size - 1), slope, 0)


def _cubic_slope(distance: Tensor) -> Tensor:
    d = distance.abs()
    slope = where(d < 1, (3.75 * d - 4.5) * d, (-2.25 * d + 7.5) * d - 6)
    return where(distance < 0, -slope, slope)


def _taps(
    coordinate: Tensor, size: Size, mode: int, padding: int, align_corners: bool
) -> list[_Tap]:
    scale = semantics.as_tensor(size - align_corners, coordinate.dtype) / 2
    # Eager finds positions in the grid's own dtype, and its roundings can pick other neighbours.
    at = ((coordinate + 1).rounded() * scale).rounded()
    at = at if align_corners else (at - 0.5).rounded()
    if mode == _CUBIC:
        if at.dtype.bits == 16:
            reason = "eager's bicubic weights lose too many digits to be matched"
            semantics.unsupported(f"in {at.dtype}, {reason}")
        return [
            _Tap(
                _brought_inside(position, size, padding, align_corners)[0],
                cubic(at - position),
                _cubic_slope(at - position) * scale,
            )
            for position in (at.floor() + offset for offset in range(-1, 3))
        ]
    at, slope = _brought_inside(at, size, padding, align_corners)
    if mode == _NEAREST:
        nearest = at.round()
        return [_Tap(nearest, semantics.as_tensor(1, at.dtype), semantics.as_tensor(0, at.dtype))]
    below, slope = at.floor(), slope * scale
    return [_Tap(below, below + 1 - at, -slope), _Tap(below + 1, at - below, slope)]


def _neighbours(
    x: Tensor, grid: Tensor, mode: int, padding: int, align_corners: bool
) -> Iterator[tuple[list[Tensor], Tensor, tuple[_Tap, ...]]]:
    """For each neighbour: its indices in `x` with channels last, whether it is inside, its taps."""
    require(x.ndim == grid.ndim and x.ndim in (4, 5), "expected an input and a grid of rank 4 or 5")
    require(sizes.equal(grid.shape[-1], x.ndim - 2), f"expected {x.ndim - 2} coordinates a point")
    require(0 <= mode <= 2 and 0 <= padding <= 2, "expected modes from 0 to 2")
    semantics.require_same_dtype(x, grid)
    per_dim = [
        _taps(grid.select(-1, -1 - dim), size, mode, padding, align_corners)
        for dim, size in enumerate(x.shape[2:])
    ]
    for taps in itertools.product(*per_dim):
        pairs = zip(taps, x.shape[2:], strict=True)
        inside = [(tap.position >= 0) & (tap.position < size) for tap, size in pairs]
        tested = zip(inside, taps, strict=True)
        indices = [where(ok, tap.position, 0).to(DType.int32).to(DType.int64) for ok, tap in tested]
        batch = semantics.iota(grid.shape[0], 0, grid.ndim - 1)
        yield [batch, *indices], reduce(operator.and_, inside).unsqueeze(-1), taps


def _product(factors: Iterator[Tensor]) -> Tensor:
    return reduce(operator.mul, factors).rounded().unsqueeze(-1)


@composite("aten.grid_sampler", "aten.grid_sampler_2d", "aten.grid_sampler_3d")
def grid_sampler(x: Tensor, grid: Tensor, mode: int, padding: int, align_corners: bool) -> Tensor:
    pixels = x.movedim(1, -1)
    terms = (
        where(inside, pixels.index(indices), 0) * _product(tap.weight for tap in taps)
        for indices, inside, taps in _neighbours(x, grid, mode, padding, align_corners)
    )
    return reduce(lambda total, term: total.rounded() + term.rounded(), terms).movedim(-1, 1)


@composite("aten.grid_sampler_2d_backward", "aten.grid_sampler_3d_backward")
def grid_sampler_backward(
    grad: Tensor, x: Tensor, grid: Tensor, mode: int, padding: int, align_corners: bool, *_: object
) -> tuple[Tensor, Tensor]:
    pixels, grad = widened(x).movedim(1, -1), widened(grad).movedim(1, -1)
    by_pixels = semantics.full(pixels.shape, 0, pixels.dtype)
    by_grid = semantics.full(grid.shape, 0, pixels.dtype)
    for indices, inside, taps in _neighbours(x, grid, mode, padding, align_corners):
        shares = where(inside, grad * _product(tap.weight for tap in taps), 0)
        by_pixels = by_pixels.scatter(indices, shares, "add")
        pull = where(inside, grad * pixels.index(indices), 0).sum(-1, keepdim=True)
        slopes = [
            pull * _product(tap.slope if tap is moved else tap.weight for tap in taps)
            for moved in reversed(taps)
        ]
        by_grid = by_grid + semantics.concatenate(slopes, -1)
    return by_pixels.movedim(-1, 1).to(x.dtype), by_grid.to(x.dtype)


def _base_grid(shape: list[Size], align_corners: bool, dtype: DType) -> Tensor:
    """The homogeneous coordinates of every point, as [batch, points, dims + 1]."""
    require(len(shape) in (4, 5), f"expected the 4 or 5 sizes of the output, got {len(shape)}")
    batch, _, *spatial = shape
    columns = [semantics.as_tensor(1, dtype)]
    for dim, size in enumerate(spatial):
        offsets = (semantics.iota(size, dim, len(spatial)) * 2 - (size - 1)).to(DType.float64)
        columns.insert(0, (offsets / sizes.maximum(size - align_corners, 1)).to(dtype))
    points = semantics.concatenate([c.expand(spatial).flatten().unsqueeze(1) for c in columns], 1)
    return points.expand((batch, *points.shape))


@composite("aten.affine_grid_generator")
def affine_grid(theta: Tensor, shape: list[Size], align_corners: bool) -> Tensor:
    points = _base_grid(shape, align_corners, theta.dtype) @ theta.transpose(1, 2)
    return points.unflatten(1, shape[2:])


@composite("aten.affine_grid_generator_backward")
def affine_grid_backward(grad: Tensor, shape: list[Size], align_corners: bool) -> Tensor:
    return grad.flatten(1, -2).transpose(1, 2) @ _base_grid(shape, align_corners, grad.dtype)
