"""Reading elements at the positions that other tensors give."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from torchsmelt.dialects import semantics
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.operators.selection import true_positions
from torchsmelt.dialects.semantics import DType, Number, Tensor, composite, require, where


def at_least_1d(x: Tensor) -> Tensor:
    return x.reshape(x.shape or (1,))


def take_from(x: Tensor, dim: int, index: Tensor, wrap: bool = False) -> Tensor:
    """Index one dim, which gives way to the dims of `index`."""
    dim, count = semantics.normalize_dim(dim, x.ndim), index.ndim
    taken = x.movedim(dim, 0).index([index], wrap)
    order = [*range(count, count + dim), *range(count), *range(count + dim, taken.ndim)]
    return taken.permute(order)


def coordinates(x: Tensor, dim: int, index: Tensor) -> list[Tensor]:
    """An index for every dim of `x`: `index` at `dim`, and each element's own place elsewhere."""
    require(index.ndim == x.ndim, f"expected an index of rank {x.ndim}, got rank {index.ndim}")
    dim = semantics.normalize_dim(dim, x.ndim)
    rank = index.ndim
    return [index if d == dim else semantics.iota(n, d, rank) for d, n in enumerate(index.shape)]


def is_mask(index: Tensor) -> bool:
    return index.dtype in (DType.bool, DType.uint8)


@dataclass(frozen=True)
class Subscript:
    """`x[indices]`, rearranged so that integer tensors index the leading dims."""

    x: Tensor
    order: list[int]
    """The dims of `x`: first those that are indexed."""
    indices: list[Tensor]
    result_order: list[int]
    """The result's dims, out of those that indexing the leading dims gives."""

    @staticmethod
    def of(x: Tensor, indices: Sequence[Tensor | None]) -> Subscript:
        by_dim: dict[int, Tensor] = {}
        dim = 0
        for index in indices:
            if index is not None and is_mask(index):
                x, index = (x, index) if index.ndim else (x.unsqueeze(dim), index.reshape((1,)))
                require(dim + index.ndim <= x.ndim, f"too many indices for rank {x.ndim}")
                for own, other in zip(index.shape, x.shape[dim:], strict=False):
                    message = f"a mask of size {own} indexes a dim of size {other}"
                    semantics.same_size(own, other, message)
                x = x.flatten(dim, dim + index.ndim - 1)
                by_dim[dim] = true_positions(index.to(DType.bool).flatten())
                dim += 1
            else:
                by_dim.update({} if index is None else {dim: index})
                dim += 1
        require(0 < len(by_dim) <= dim <= x.ndim, f"{dim} indices do not suit rank {x.ndim}")
        rank, rest = max(i.ndim for i in by_dim.values()), x.ndim - len(by_dim)
        # The indices' dims stay in place only if the dims that they index are adjacent.
        first = min(by_dim) if max(by_dim) - min(by_dim) < len(by_dim) else 0
        result_order = [*range(rank, rank + first), *range(rank), *range(rank + first, rank + rest)]
        order = [*by_dim, *(d for d in range(x.ndim) if d not in by_dim)]
        return Subscript(x, order, list(by_dim.values()), result_order)


@composite(
    "aten.index.Tensor",
    "aten.index.Tensor_hacked_twin",
    "aten._unsafe_index.Tensor",
    "aten._unsafe_index.Tensor_hacked_twin",
)
def index(x: Tensor, indices: list[Tensor | None]) -> Tensor:
    subscript = Subscript.of(x, indices)
    leading = subscript.x.permute(subscript.order)
    return leading.index(subscript.indices).permute(subscript.result_order)


@composite("aten._unsafe_masked_index")
def masked_index(x: Tensor, mask: Tensor, indices: list[Tensor | None], fill: Number) -> Tensor:
    x = x.pad([0] * x.ndim, [int(size == 0) for size in x.shape])
    return where(mask, index(x, clamped(x, indices)), semantics.as_tensor(fill, x.dtype))


def clamped(x: Tensor, indices: Sequence[Tensor | None]) -> list[Tensor | None]:
    pairs = zip(indices, x.shape, strict=False)
    return [None if index is None else index.clamp(-size, size - 1) for index, size in pairs]


@composite("aten.gather")
def gather(x: Tensor, dim: int, index: Tensor, *_: object) -> Tensor:
    if 0 in index.shape:
        return semantics.full(index.shape, 0, x.dtype)
    x = at_least_1d(x)
    return x.index(coordinates(x, dim, at_least_1d(index)), wrap=False).reshape(index.shape)


@composite("aten.index_select")
def index_select(x: Tensor, dim: int, index: Tensor) -> Tensor:
    require(index.ndim <= 1, f"expected a vector of indices, got rank {index.ndim}")
    selected = take_from(at_least_1d(x), dim, at_least_1d(index))
    return selected if x.ndim else selected.reshape(())


@composite("aten.take")
def take(x: Tensor, index: Tensor) -> Tensor:
    return x.flatten().index([index])


@composite("aten.take_along_dim")
def take_along_dim(x: Tensor, index: Tensor, dim: int | None) -> Tensor:
    if dim is None:
        return gather(x.flatten(), 0, index.flatten())
    dim = semantics.normalize_dim(dim, x.ndim)
    require(index.ndim == x.ndim, f"expected an index of rank {x.ndim}, got rank {index.ndim}")
    if x.ndim == 0:
        return gather(x, dim, index)
    shape = semantics.broadcast_shapes(semantics.with_size(x.shape, dim, 1), index.shape)
    x, index = x.expand(semantics.with_size(shape, dim, x.shape[dim])), index.expand(shape)
    return gather(x, dim, index % sizes.maximum(x.shape[dim], 1))
