"""Joining, splitting, repeating and framing tensors."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from functools import partial, reduce
from typing import Any

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.operators.views import at_least, slice_
from torchsmelt.dialects.semantics import (
    Size,
    Tensor,
    as_tensor,
    composite,
    concatenate,
    iota,
    list_length,
    normalize_dim,
    require,
    where,
)
from torchsmelt.dialects.semantics.promotion import promote_types


@composite("aten.cat", "aten.concat", "aten.concatenate", "prims.cat")
def cat(tensors: list[Tensor], dim: int = 0) -> Tensor:
    require(len(tensors) > 0, "expected at least one tensor")
    dtype = reduce(promote_types, (x.dtype for x in tensors))
    # PyTorch lets an empty vector join tensors of any shape.
    joined = [x.to(dtype) for x in tensors if x.shape != (0,)]
    return concatenate(joined, dim) if joined else tensors[0].to(dtype)


@composite("aten.stack")
def stack(tensors: list[Tensor], dim: int = 0) -> Tensor:
    return concatenate([x.unsqueeze(dim) for x in tensors], dim)


@composite("aten.hstack")
def hstack(tensors: list[Tensor]) -> Tensor:
    return cat([at_least(1, x) for x in tensors], int(any(x.ndim > 1 for x in tensors[:1])))


@composite("aten.column_stack")
def column_stack(tensors: list[Tensor]) -> Tensor:
    return cat([x if x.ndim > 1 else x.reshape((x.numel(), 1)) for x in tensors], 1)


def _pieces(x: Tensor, dim: int, counts: Iterable[Size]) -> list[Tensor]:
    pieces: list[Tensor] = []
    start: Size = 0
    for count in counts:
        pieces.append(x.narrow(dim, start, count))
        start += count
    return pieces


@composite("aten.split_with_sizes", "aten.split.sizes", "aten.unsafe_split_with_sizes")
def split_with_sizes(x: Tensor, counts: list[Size], dim: int = 0) -> list[Tensor]:
    message = f"the sizes {counts} do not add up to {x.size(dim)}, the size of dim {dim}"
    require(sizes.equal(sizes.total(counts), x.size(dim)), message)
    return _pieces(x, dim, counts)


@composite("aten.split.Tensor", "aten.unsafe_split.Tensor")
def split(x: Tensor, size: Size, dim: int = 0) -> list[Tensor]:
    if x.size(dim) == 0:
        return [x]
    require(size >= 1, f"the size of a piece must be positive, got {size}")
    exact = sizes.exact_quotient(x.size(dim), size)
    count = sizes.ceildiv(x.size(dim), size) if exact is None else exact
    return _even_pieces(x, dim, size, list_length(count))


def _even_pieces(x: Tensor, dim: int, size: Size, count: int) -> list[Tensor]:
    return _pieces(x, dim, [*[size] * (count - 1), x.size(dim) - size * (count - 1)])


@composite("aten.chunk", "aten.unsafe_chunk")
def chunk(x: Tensor, count: int, dim: int = 0) -> list[Tensor]:
    require(count > 0, f"the number of chunks must be positive, got {count}")
    size = sizes.ceildiv(x.size(dim), count)
    if isinstance(size, int) and size > 0:
        return split(x, size, dim)
    is_filled = sizes.any_of(x.size(dim) <= 0, x.size(dim) > size * (count - 1))
    require(is_filled, f"dim {dim} is too short to give {count} chunks")
    return _even_pieces(x, dim, size, list_length(count))


@composite("aten.tensor_split.sections", "aten.tensor_split.indices")
def tensor_split(x: Tensor, sections: int | list[Size], dim: int = 0) -> list[Tensor]:
    if isinstance(sections, list):
        return [slice_(x, dim, *bounds) for bounds in itertools.pairwise([None, *sections, None])]
    require(sections > 0, f"the number of sections must be positive, got {sections}")
    longest = x.size(dim) + sections - 1
    return _pieces(x, dim, [(longest - i) // sections for i in range(list_length(sections))])


def _split_along(dim: int, x: Tensor, sections: int | list[Size]) -> list[Tensor]:
    dim = 0 if dim == 1 and x.ndim == 1 else dim
    if isinstance(sections, int) and sections > 0:
        message = f"dim {dim} of size {x.size(dim)} does not divide into {sections} sections"
        require(sizes.equal(x.size(dim) % sections, 0), message)
    return tensor_split(x, sections, dim)


@composite("aten.unbind.int")
def unbind(x: Tensor, dim: int = 0) -> list[Tensor]:
    return [x.select(dim, index) for index in range(list_length(x.size(dim)))]


@composite("aten.repeat")
def repeat(x: Tensor, counts: list[Size]) -> Tensor:
    require(len(counts) >= x.ndim, f"a tensor of rank {x.ndim} needs as many counts, got {counts}")
    pairs = list(zip(counts, (1,) * (len(counts) - x.ndim) + x.shape, strict=True))
    spread = x.reshape(size for _, old in pairs for size in (1, old))
    return spread.expand(itertools.chain(*pairs)).reshape(count * old for count, old in pairs)


@composite("aten.tile")
def tile(x: Tensor, counts: list[Size]) -> Tensor:
    return repeat(x, [*[1] * (x.ndim - len(counts)), *counts])


@composite("aten.repeat_interleave.self_int")
def repeat_each(
    x: Tensor, count: Size, dim: int | None = None, output_size: Size | None = None
) -> Tensor:
    x, dim = (x.flatten(), 0) if dim is None or x.ndim == 0 else (x, normalize_dim(dim, x.ndim))
    if output_size is not None:
        total = x.shape[dim] * count
        require(sizes.equal(total, output_size), f"output_size must be {total}, got {output_size}")
    repeated = x.unsqueeze(dim + 1).expand((*x.shape[: dim + 1], count, *x.shape[dim + 1 :]))
    return repeated.flatten(dim, dim + 1)


@composite("aten.meshgrid", "aten.meshgrid.indexing")
def meshgrid(axes: list[Tensor], indexing: str = "ij") -> list[Tensor]:
    require(indexing in ("ij", "xy"), f'expected "ij" or "xy", got "{indexing}"')
    shape = [x.numel() for x in axes]
    columns = (x.reshape((x.numel(), *[1] * (len(axes) - dim - 1))) for dim, x in enumerate(axes))
    grids = [column.expand(shape) for column in columns]
    return [x.transpose(0, 1) for x in grids] if indexing == "xy" and len(axes) > 1 else grids


def diagonal_offsets(rows: Size, columns: Size) -> Tensor:
    """For each element of a matrix, how far above the main diagonal it lies."""
    return iota(columns) - iota(rows, 0, 2)


@composite("aten.tril")
def tril(x: Tensor, diagonal: Size = 0) -> Tensor:
    return where(diagonal_offsets(x.size(-2), x.size(-1)) <= diagonal, x, as_tensor(0, x.dtype))


@composite("aten.triu")
def triu(x: Tensor, diagonal: Size = 0) -> Tensor:
    return where(diagonal_offsets(x.size(-2), x.size(-1)) >= diagonal, x, as_tensor(0, x.dtype))


COMPOSITES: dict[str, Callable[..., Any]] = {
    "aten.vstack": lambda tensors: cat([at_least(2, x) for x in tensors], 0),
    "aten.row_stack": lambda tensors: cat([at_least(2, x) for x in tensors], 0),
    "aten.dstack": lambda tensors: cat([at_least(3, x) for x in tensors], 2),
    **{
        f"aten.{letter}split.{overload}": partial(_split_along, dim)
        for dim, letter in enumerate("vhd")
        for overload in ("int", "array")
    },
}
