"""Ops that give a tensor's elements another shape or order, or that take a part of them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from torchsmelt.dialects import semantics
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.semantics import Size, Tensor, composite, require

_UNBOUNDED = 2**62
"""A slice bound beyond this stands for an end of the tensor, whatever its size."""


@composite("aten.view", "aten.reshape", "aten._unsafe_view", "aten._reshape_alias")
def view(x: Tensor, shape: list[Size], *_: object) -> Tensor:
    return x.reshape(shape)


@composite("aten.flatten.using_ints", "prims.collapse", "prims.collapse_view")
def flatten(x: Tensor, first: int = 0, last: int = -1) -> Tensor:
    return x.flatten(first, last)


@composite("aten.unflatten.int")
def unflatten(x: Tensor, dim: int, parts: list[Size]) -> Tensor:
    require(len(parts) > 0, "expected at least one size")
    return x.unflatten(dim, parts)


@composite("prims.split_dim")
def split_dim(x: Tensor, dim: int, outer: Size) -> Tensor:
    return x.unflatten(dim, [outer, -1])


@composite("aten.unsqueeze")
def unsqueeze(x: Tensor, dim: int) -> Tensor:
    return x.unsqueeze(dim)


@composite("aten.squeeze", "aten.squeeze.dim", "aten.squeeze.dims", "prims.squeeze")
def squeeze(x: Tensor, dims: int | list[int] | None = None) -> Tensor:
    return x.squeeze(
        dim
        for dim in semantics.normalize_dims(dims, x.ndim)
        if semantics.guess(sizes.equal(x.shape[dim], 1), f"dim {dim} has size 1")
    )


def at_least(rank: int, x: Tensor) -> Tensor:
    if x.ndim >= rank:
        return x
    x = x.reshape((1,) * (min(rank, 2) - x.ndim) + x.shape)
    return x.unsqueeze(-1) if rank == 3 else x


@composite("aten.permute", "prims.transpose")
def permute(x: Tensor, order: list[int]) -> Tensor:
    return x.permute(order)


@composite("aten.transpose.int", "aten.swapaxes", "aten.swapdims")
def transpose(x: Tensor, first: int, second: int) -> Tensor:
    return x.transpose(first, second)


@composite("aten.t")
def t(x: Tensor) -> Tensor:
    require(x.ndim <= 2, f"expected at most two dims, got {x.ndim}")
    return x.transpose(0, -1)


@composite("aten.mT")
def transpose_matrices(x: Tensor) -> Tensor:
    return x.transpose(-2, -1) if x.ndim else x


@composite("aten.movedim.int", "aten.moveaxis.int")
def movedim(x: Tensor, source: int, target: int) -> Tensor:
    return x.movedim(source, target)


@composite("aten.movedim.intlist", "aten.moveaxis.intlist")
def movedims(x: Tensor, sources: list[int], targets: list[int]) -> Tensor:
    sources = [semantics.normalize_dim(dim, x.ndim) for dim in sources]
    targets = [semantics.normalize_dim(dim, x.ndim) for dim in targets]
    counts = {len(sources), len(targets), len(set(sources)), len(set(targets))}
    require(len(counts) == 1, "expected a target for each dim, and no dim twice")
    moved = dict(zip(targets, sources, strict=True))
    others = [dim for dim in reversed(range(x.ndim)) if dim not in sources]
    return x.permute([moved[dim] if dim in moved else others.pop() for dim in range(x.ndim)])


@composite("aten.expand", "aten.broadcast_to")
def expand(x: Tensor, shape: list[Size], *_: object) -> Tensor:
    old = (-1,) * (len(shape) - x.ndim) + x.shape
    return x.expand(kept if size == -1 else size for size, kept in zip(shape, old, strict=False))


@composite("aten.broadcast_tensors")
def broadcast_tensors(tensors: list[Tensor]) -> list[Tensor]:
    shape = semantics.broadcast_shapes(*(x.shape for x in tensors))
    return [x.expand(shape) for x in tensors]


@composite("prims.broadcast_in_dim")
def broadcast_in_dim(x: Tensor, shape: list[Size], dims: list[int]) -> Tensor:
    require(len(dims) == x.ndim, f"expected {x.ndim} dims, got {len(dims)}")
    placed = dict(zip(dims, x.shape, strict=True))
    return x.reshape(placed.get(dim, 1) for dim in range(len(shape))).expand(shape)


def slice_range(size: Size, start: Size | None, end: Size | None, step: int) -> tuple[Size, Size]:
    """The first index and the element count of a Python slice."""
    require(step > 0, f"the step must be positive, got {step}")

    def clamped(bound: Size) -> Size:
        if isinstance(bound, int) and abs(bound) >= _UNBOUNDED:
            return size if bound > 0 else 0
        low, high = sizes.interval(bound)
        position = semantics.from_front(bound, size)
        position = position if low >= 0 else sizes.maximum(position, 0)
        return position if high < 0 else sizes.minimum(position, size)

    first, last = clamped(0 if start is None else start), size if end is None else clamped(end)
    return first, sizes.ceildiv(last if first == 0 else sizes.maximum(last - first, 0), step)


@composite("aten.slice.Tensor")
def slice_(
    x: Tensor, dim: int = 0, start: Size | None = None, end: Size | None = None, step: int = 1
) -> Tensor:
    return x.narrow(dim, *slice_range(x.size(dim), start, end, step), step)


@composite("aten.narrow", "aten.narrow.Tensor")
def narrow(x: Tensor, dim: int, start: Size | Tensor, count: Size) -> Tensor:
    start = semantics.as_size(start.item()) if isinstance(start, Tensor) else start
    return x.narrow(dim, semantics.from_front(start, x.size(dim)), count)


@composite("aten.select.int")
def select(x: Tensor, dim: int, index: Size) -> Tensor:
    return x.select(dim, index)


@composite("aten.flip", "prims.rev")
def flip(x: Tensor, dims: list[int]) -> Tensor:
    return x.flip(dims)


@composite("aten.rot90")
def rot90(x: Tensor, turns: int, dims: list[int]) -> Tensor:
    require(len(semantics.normalize_dims(dims, x.ndim)) == 2, f"expected two dims, got {dims}")
    flipped = x.flip([[], dims[1:], dims, dims[:1]][turns % 4])
    return flipped.transpose(*dims) if turns % 2 else flipped


@composite("aten.roll")
def roll(x: Tensor, shifts: list[Size], dims: list[int]) -> Tensor:
    if not dims:
        return roll(x.flatten(), shifts, [0]).reshape(x.shape)
    require(len(shifts) == len(dims), f"{len(shifts)} shifts do not suit {len(dims)} dims")
    for shift, dim in zip(shifts, dims, strict=True):
        size = x.size(dim)
        if x.ndim and (moved := shift % sizes.maximum(size, 1)) != 0:
            moved = sizes.minimum(sizes.maximum(moved, 0), size)  # The bounds do not show this.
            parts = x.narrow(dim, size - moved, moved), x.narrow(dim, 0, size - moved)
            x = semantics.concatenate(parts, dim)
    return x


def _images(x: Tensor, factor: int) -> tuple[Size, ...]:
    require(x.ndim >= 3 and factor > 0, "expected a rank of 3 or more, and a positive factor")
    return x.shape


@composite("aten.pixel_shuffle")
def pixel_shuffle(x: Tensor, factor: int) -> Tensor:
    *batch, channels, height, width = _images(x, factor)
    depth = channels // factor**2
    blocks = x.reshape((sizes.product(batch), depth, factor, factor, height, width))
    shape = (*batch, depth, height * factor, width * factor)
    return blocks.permute((0, 1, 4, 2, 5, 3)).reshape(shape)


@composite("aten.pixel_unshuffle")
def pixel_unshuffle(x: Tensor, factor: int) -> Tensor:
    *batch, channels, height, width = _images(x, factor)
    rows, columns = height // factor, width // factor
    blocks = x.reshape((sizes.product(batch), channels, rows, factor, columns, factor))
    shape = (*batch, channels * factor**2, rows, columns)
    return blocks.permute((0, 1, 3, 5, 2, 4)).reshape(shape)


@composite("aten.channel_shuffle", "aten.native_channel_shuffle")
def channel_shuffle(x: Tensor, groups: int) -> Tensor:
    return x.unflatten(1, [groups, -1]).transpose(1, 2).flatten(1, 2)


def _each_at_least(rank: int, tensors: list[Tensor]) -> list[Tensor]:
    return [at_least(rank, x) for x in tensors]


COMPOSITES: dict[str, Callable[..., Any]] = {
    **{f"aten.atleast_{rank}d": partial(at_least, rank) for rank in (1, 2, 3)},
    **{f"aten.atleast_{rank}d.Sequence": partial(_each_at_least, rank) for rank in (1, 2, 3)},
    "aten.view_as": lambda x, other: x.reshape(other.shape),
    "aten.reshape_as": lambda x, other: x.reshape(other.shape),
    "aten.expand_as": lambda x, other: x.expand(other.shape),
    "aten.ravel": lambda x: x.flatten(),
    "aten.numpy_T": lambda x: x.permute(reversed(range(x.ndim))),
    "aten.fliplr": lambda x: x.flip(1),
    "aten.flipud": lambda x: x.flip(0),
}
