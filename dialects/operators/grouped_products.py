"""Grouped matrix products, with which a mixture of experts gives each token its own experts."""

from __future__ import annotations

from collections.abc import Callable

from torchsmelt.dialects import semantics
from torchsmelt.dialects.operators.selection import nonzero_static
from torchsmelt.dialects.semantics import DType, Size, Tensor, composite, full, require, where


def _for_each_group(
    ends: Tensor, length: Size, result: Tensor, write: Callable[[Tensor, Size, Size, Size], Tensor]
) -> Tensor:
    """Repeat `result = write(result, group, start, count)` for the groups that are not empty.

    A group is the slice of `length` places from the end of the group before it to its own.
    """
    groups, ends = ends.size(0), ends.to(DType.int64)
    if groups == 0:
        return result
    ends = where(ends < 0, ends + length, ends).clamp(0, length)
    starts = ends.pad([1], [-1])
    counts = ends - starts
    used = nonzero_static(counts > 0, groups, 0)

    def turn(number: Size, result: Tensor) -> list[Tensor]:
        group = _read(used, number)
        return [write(result, group, _read(starts, group), _read(counts, group))]

    return semantics.loop(semantics.as_size((counts > 0).sum().item()), turn, result)[0]


def _read(vector: Tensor, position: Size) -> Size:
    return semantics.as_size(vector.narrow(0, position, 1).item())


def _rows_by_group(rows: Tensor, matrices: Tensor, ends: Tensor) -> Tensor:
    """Each group of rows times its own matrix. Rows past the last group give zeros."""
    semantics.same_size(ends.size(0), matrices.size(0), "expected an offset for each matrix")
    semantics.same_size(rows.size(1), matrices.size(1), "the matrices cannot be multiplied")

    def write(result: Tensor, group: Size, start: Size, count: Size) -> Tensor:
        product = rows.narrow(0, start, count) @ matrices.narrow(0, group, 1).squeeze(0)
        return result.scatter([semantics.iota(count) + start], product, wrap=False)

    zeros = full((rows.size(0), matrices.size(2)), 0, rows.dtype)
    return _for_each_group(ends, rows.size(0), zeros, write)


def _depth_by_group(left: Tensor, right: Tensor, ends: Tensor) -> Tensor:
    """A product for each group, whose sums run over that group alone."""
    depth = semantics.same_size(left.size(1), right.size(0), "the matrices cannot be multiplied")

    def write(result: Tensor, group: Size, start: Size, count: Size) -> Tensor:
        product = left.narrow(1, start, count) @ right.narrow(0, start, count)
        return result.scatter([semantics.as_tensor(group)], product, wrap=False)

    zeros = full((ends.size(0), left.size(0), right.size(1)), 0, left.dtype)
    return _for_each_group(ends, depth, zeros, write)


@composite("aten._grouped_mm", "transformers.grouped_mm_fallback")
def grouped_mm(
    a: Tensor,
    b: Tensor,
    ends: Tensor | None = None,
    bias: Tensor | None = None,
    dtype: DType | None = None,
) -> Tensor:
    """`ends` divides an operand of rank 2 into groups, and one of rank 3 has a matrix for each."""
    require({a.ndim, b.ndim} <= {2, 3}, f"expected ranks of 2 or 3, got {a.ndim} and {b.ndim}")
    semantics.require_same_dtype(semantics.require_float(a), b)
    require(bias is None, "a grouped product cannot have a bias")
    require(dtype in (None, a.dtype), f"the result must have the operands' dtype, {a.dtype}")
    needs_ends = 2 in (a.ndim, b.ndim)
    require((ends is not None) == needs_ends, "expected offsets just if an operand has rank 2")
    if ends is None:
        return a @ b
    require(ends.ndim == 1 and ends.dtype.is_integer, "expected a vector of integer offsets")
    if b.ndim == 3:
        return _rows_by_group(a, b, ends)
    if a.ndim == 3:
        return _rows_by_group(b.transpose(0, 1), a.transpose(1, 2), ends).transpose(0, 1)
    return _depth_by_group(a, b, ends)


@composite("transformers.grouped_mm_fallback_backward")
def grouped_mm_backward(
    rows: Tensor, matrices: Tensor, ends: Tensor, grad: Tensor
) -> tuple[Tensor, Tensor]:
    grad_rows = grouped_mm(grad, matrices.transpose(-2, -1), ends)
    return grad_rows, grouped_mm(rows.transpose(0, 1), grad, ends)
