"""Ops whose result has a size that depends on the data."""

from __future__ import annotations

from torchsmelt.dialects import semantics
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.operators.checks import assert_async
from torchsmelt.dialects.semantics import DType, Size, Tensor, composite, require, where


@composite("smelt.true_positions")
def true_positions(mask: Tensor, count: Size | None = None) -> Tensor:
    """Where a vector of bools is true: `count` of those places, and then -1."""
    if count is None:
        count = sizes.maximum(semantics.as_size(mask.sum().item()), 0)
    if 0 in mask.shape:
        return semantics.full((count,), -1)
    return Tensor(semantics.primitives.true_positions(mask.stored(), count))


def _unravel(positions: Tensor, shape: tuple[Size, ...]) -> list[Tensor]:
    columns: list[Tensor] = []
    for size in reversed(shape[1:]):
        outer = positions // sizes.maximum(size, 1)
        columns.insert(0, positions - outer * size)
        positions = outer
    return [positions, *columns]


@composite("aten.nonzero_numpy", "aten.where")
def nonzero_columns(x: Tensor) -> list[Tensor]:
    return _unravel(true_positions(x.to(DType.bool).flatten()), x.shape)


def _as_rows(positions: Tensor, shape: tuple[Size, ...]) -> Tensor:
    rows = semantics.concatenate([column.unsqueeze(1) for column in _unravel(positions, shape)], 1)
    return rows.narrow(1, 0, len(shape))


@composite("aten.nonzero", "aten.argwhere")
def nonzero(x: Tensor) -> Tensor:
    return _as_rows(true_positions(x.to(DType.bool).flatten()), x.shape)


@composite("aten.nonzero_static")
def nonzero_static(x: Tensor, size: Size, fill: Size) -> Tensor:
    positions = true_positions(x.to(DType.bool).flatten(), size)
    return where(positions.unsqueeze(1) < 0, fill, _as_rows(positions, x.shape))


@composite("aten.masked_select")
def masked_select(x: Tensor, mask: Tensor) -> Tensor:
    require(mask.dtype is DType.bool, f"expected a mask of bools, got {mask.dtype}")
    shape = semantics.broadcast_shapes(x.shape, mask.shape)
    return x.expand(shape).flatten().index([true_positions(mask.expand(shape).flatten())])


def run_numbers(starts: Tensor, count: Size) -> Tensor:
    """For each of `count` positions, the last of the runs that start at or before it."""
    marks = semantics.full((count + 1,), 0).scatter([starts.minimum(count)], 1, "add", wrap=False)
    return marks.narrow(0, 0, count).scan("add", 0) - 1


@composite("aten.repeat_interleave.Tensor")
def repeated_positions(repeats: Tensor, output_size: Size | None) -> Tensor:
    require(repeats.ndim == 1, f"expected a vector of repeats, got rank {repeats.ndim}")
    assert_async((repeats >= 0).all(), "repeats must not be negative")
    count = semantics.as_size(repeats.sum().item())
    if output_size is not None:
        count = semantics.same_size(output_size, count, "output_size is not the sum of the repeats")
    return run_numbers(repeats.scan("add", 0) - repeats, count).to(repeats.dtype)


@composite("aten.repeat_interleave.self_Tensor")
def repeat_each(x: Tensor, repeats: Tensor, dim: int | None, output_size: Size | None) -> Tensor:
    x, dim = (x.flatten(), 0) if dim is None else (x, dim)
    positions = repeated_positions(repeats.flatten().expand((x.size(dim),)), output_size)
    return x.movedim(dim, 0).index([positions], wrap=False).movedim(0, dim)


@composite("aten.bincount")
def bincount(x: Tensor, weights: Tensor | None, min_length: Size) -> Tensor:
    require(x.ndim == 1, f"expected a vector, got rank {x.ndim}")
    count = semantics.as_size((x.to(DType.int64).amax() + 1).maximum(min_length).item())
    if weights is None or 0 in x.shape:
        return semantics.full((count,), 0).scatter([x], 1, "add", wrap=False)
    dtype = DType.float32 if weights.dtype is DType.float32 else DType.float64
    return semantics.full((count,), 0, dtype).scatter([x], weights, "add", wrap=False)


def _runs(rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The first of each run of equal rows, the run of each row, and the length of each run."""
    length = rows.shape[0]
    previous = rows.pad([1, *[0] * (rows.ndim - 1)], [-1, *[0] * (rows.ndim - 1)])
    is_first = (rows != previous).any(range(1, rows.ndim)) | (semantics.iota(length) == 0)
    firsts = true_positions(is_first)
    lengths = firsts.pad([-1], [1], 0) - firsts
    run = is_first.to(DType.int64).scan("add", 0) - 1
    return rows.index([firsts]), run, where(lengths <= 0, lengths + length, lengths)


def _asked_for(x: Tensor, is_wanted: bool) -> Tensor:
    return x if is_wanted else semantics.full((0,), 0)


@composite("aten.unique_consecutive")
def unique_consecutive(
    x: Tensor, return_inverse: bool, return_counts: bool, dim: int | None
) -> tuple[Tensor, Tensor, Tensor]:
    if dim is not None and x.ndim:
        values, run, lengths = _runs(x.movedim(dim, 0))
        return values.movedim(0, dim), run, lengths
    values, run, lengths = _runs(x.flatten())
    inverse = _asked_for(run.reshape(x.shape), return_inverse)
    return values, inverse, _asked_for(lengths, return_counts)


@composite("smelt.count_lesser")
def count_lesser(x: Tensor) -> Tensor:
    return Tensor(semantics.primitives.count_lesser(x.widened()))


@composite("aten._unique2")
def unique(
    x: Tensor, is_sorted: bool, return_inverse: bool, return_counts: bool
) -> tuple[Tensor, Tensor, Tensor]:
    flat = x.flatten()
    group = count_lesser(flat)
    if x.dtype.is_floating_point:  # No NaN equals another.
        is_nan = flat != flat
        group = where(is_nan, group + is_nan.to(DType.int64).scan("add", 0) - 1, group)
    count = semantics.as_size((group.amax() + 1).maximum(0).item())
    values = semantics.full((count,), 0, x.dtype).scatter([group], flat, wrap=False)
    lengths = semantics.full((count,), 0).scatter([group], 1, "add", wrap=False)
    inverse = _asked_for(group.reshape(x.shape), return_inverse)
    return values, inverse, _asked_for(lengths, return_counts)


@composite("aten._unique")
def unique_without_counts(x: Tensor, is_sorted: bool, return_inverse: bool) -> tuple[Tensor, ...]:
    return unique(x, is_sorted, return_inverse, False)[:2]


@composite("aten.unique_dim")
def unique_dim(x: Tensor, dim: int, *_: object) -> tuple[Tensor, Tensor, Tensor]:
    require(x.ndim > 0, "a 0-d tensor has no dims")
    rows = x.movedim(semantics.normalize_dim(dim, x.ndim), 0)
    keys = rows.reshape((rows.shape[0], sizes.product(rows.shape[1:])))

    def sort_by_column(turn: Size, order: Tensor) -> list[Tensor]:
        column = keys.narrow(1, keys.shape[1] - 1 - turn, 1).squeeze(1)
        return [order.index([column.index([order]).argsort(0)])]

    (order,) = semantics.loop(keys.shape[1], sort_by_column, semantics.iota(rows.shape[0]))
    values, run, lengths = _runs(rows.index([order]))
    return values.movedim(0, dim), run.scatter([order], run), lengths
