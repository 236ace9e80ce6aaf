"""Taking, making and writing the diagonals of matrices."""

from __future__ import annotations

from functools import partial

from torchsmelt.dialects import semantics
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.operators.joining import diagonal_offsets
from torchsmelt.dialects.operators.selection import nonzero_static
from torchsmelt.dialects.operators.views import movedims
from torchsmelt.dialects.semantics import DType, Size, Tensor, composite, require, where


def _two_dims(first: int, second: int, rank: int) -> list[int]:
    dims = [semantics.normalize_dim(first, rank), semantics.normalize_dim(second, rank)]
    require(dims[0] != dims[1], f"expected two different dims, got {first} and {second}")
    return dims


def _places(matrices: Tensor, offset: int) -> list[Tensor]:
    """The row and the column of each element on a diagonal of the first two dims."""
    row, column = max(-offset, 0), max(offset, 0)
    length = sizes.minimum(matrices.shape[0] - row, matrices.shape[1] - column)
    steps = semantics.iota(sizes.maximum(length, 0))
    return [steps + row, steps + column]


@composite("aten.diagonal", "aten.linalg_diagonal")
def diagonal(x: Tensor, offset: int = 0, first: int = 0, second: int = 1) -> Tensor:
    matrices = movedims(x, _two_dims(first, second, x.ndim), [0, 1])
    return matrices.index(_places(matrices, offset), wrap=False).movedim(0, -1)


@composite("aten.diagonal_scatter")
def diagonal_scatter(x: Tensor, source: Tensor, offset: int, first: int, second: int) -> Tensor:
    dims = _two_dims(first, second, x.ndim)
    matrices = movedims(x, dims, [0, 1])
    written = matrices.scatter(_places(matrices, offset), source.movedim(-1, 0), wrap=False)
    return movedims(written, [0, 1], dims)


@composite("aten.diagonal_backward")
def diagonal_backward(
    grad: Tensor, shape: list[Size], offset: int, first: int, second: int
) -> Tensor:
    return diagonal_scatter(semantics.full(shape, 0, grad.dtype), grad, offset, first, second)


@composite("aten.diag_embed")
def diag_embed(x: Tensor, offset: int, first: int = -2, second: int = -1) -> Tensor:
    size = x.size(-1) + abs(offset)
    rows = x.pad([max(-offset, 0)], [max(offset, 0)]).unsqueeze(-1)
    matrices = where(diagonal_offsets(size, size) == offset, rows, semantics.as_tensor(0, x.dtype))
    return movedims(matrices, [-2, -1], _two_dims(first, second, matrices.ndim))


@composite("aten.diag")
def diag(x: Tensor, offset: int) -> Tensor:
    require(x.ndim in (1, 2), f"expected a vector or a matrix, got rank {x.ndim}")
    return diag_embed(x, offset) if x.ndim == 1 else diagonal(x, offset)


def _triangle_indices(
    upper: bool, rows: int, columns: int, offset: int, dtype: DType | None, *_: object
) -> Tensor:
    def count_below(limit: int) -> int:
        """How many elements are on the diagonal `limit` or below it."""
        corners = (rows + limit, 1), (limit, -1), (rows + limit - columns, -1), (limit - columns, 1)
        return sum(sign * max(n, 0) * (max(n, 0) + 1) // 2 for n, sign in corners)

    offsets = diagonal_offsets(rows, columns)
    count = rows * columns - count_below(offset - 1) if upper else count_below(offset)
    places = nonzero_static(offsets >= offset if upper else offsets <= offset, count, 0)
    return places.transpose(0, 1).to(dtype)


COMPOSITES = {
    "aten.tril_indices": partial(_triangle_indices, False),
    "aten.triu_indices": partial(_triangle_indices, True),
}
