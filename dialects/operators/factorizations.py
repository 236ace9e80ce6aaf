"""The LU, Cholesky, LDL and QR factorisations of batches of matrices, and determinants."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from torchsmelt.dialects import semantics
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.sizes import format_sizes
from torchsmelt.dialects.kernel.lapack import ELEMENTS, ROUTINES
from torchsmelt.dialects.operators.arithmetic import unit
from torchsmelt.dialects.operators.bare_primitives import bare_lapack
from torchsmelt.dialects.operators.checks import assert_async
from torchsmelt.dialects.operators.creation import eye
from torchsmelt.dialects.operators.diagonals import diagonal
from torchsmelt.dialects.operators.joining import diagonal_offsets, tril, triu
from torchsmelt.dialects.semantics import DType, Size, Tensor, composite, iota, require, where
from torchsmelt.dialects.semantics.primitives import lapack_shape

SINGULAR = "the matrix is singular"


def run_lapack(
    job: str, *given: Tensor, m: Size = 0, n: Size = 0, k: Size = 0, pivots: Tensor | None = None
) -> list[Tensor]:
    """The arrays that a routine of `kernel.lapack` leaves: the floats, and then the integers.

    `given` are its first floats. They and the pivots are broadcast to one batch.
    """
    semantics.require_same_dtype(*given)
    is_complex = given[0].dtype.is_complex
    routine, width = ROUTINES[job, is_complex], 1 + is_complex
    shapes = [lapack_shape(array, m, n, k) for array in (*routine.floats, *routine.integers)]
    pairs = list(zip(given, shapes, strict=False))
    indices = [] if pivots is None else [(pivots, shapes[len(routine.floats)])]
    for x, shape in (*pairs, *indices):
        own = x.shape[-len(shape) :]
        fits = len(own) == len(shape) and sizes.all_of(*map(sizes.equal, own, shape))
        require(fits, f"expected the sizes {format_sizes(shape)}, got {format_sizes(own)}")
    batch = semantics.broadcast_shapes(*(x.shape[: -len(own)] for x, own in (*pairs, *indices)))
    count = sizes.product(batch)

    def as_rows(x: Tensor, shape: Sequence[Size]) -> Tensor:
        x = x.expand((*batch, *shape)).transpose(-len(shape), -1)
        x = semantics.as_pairs(x) if x.dtype.is_complex else x
        return x.reshape((count, sizes.product(x.shape[len(batch) :])))

    def from_rows(rows: Tensor, start: Size, shape: Sequence[Size], has_pairs: bool) -> Tensor:
        held = (*shape[::-1], *[2] * has_pairs)
        x = rows.narrow(1, start, sizes.product(held)).reshape((*batch, *held))
        return (semantics.from_pairs(x) if has_pairs else x).transpose(-len(shape), -1)

    floats = semantics.concatenate([as_rows(*pair) for pair in pairs], 1)
    integers = as_rows(*indices[0]) if indices else semantics.full((count, 0), 0, DType.int32)
    floats, integers = bare_lapack(floats, integers, job, is_complex, m, n, k)
    results = []
    for rows, arrays, step in ((floats, routine.floats, width), (integers, routine.integers, 1)):
        start: Size = 0
        for array in arrays:
            shape = lapack_shape(array, m, n, k)
            results.append(from_rows(rows, start, shape, is_complex and array.kind == ELEMENTS))
            start += step * sizes.product(shape)
    return results


def matrix_sizes(a: Tensor) -> tuple[Size, Size]:
    """The rows and columns of matrices that LAPACK can take."""
    require(a.ndim >= 2, f"expected a matrix or a batch of them, got rank {a.ndim}")
    is_wide = a.dtype.is_inexact and a.dtype.real.bits > 16
    require(is_wide, f"expected real or complex matrices of f32 or f64, got {a.dtype}")
    return a.shape[-2], a.shape[-1]


def square_size(a: Tensor) -> Size:
    m, n = matrix_sizes(a)
    return semantics.same_size(m, n, f"expected square matrices, got {m} by {n}")


def adjoint(a: Tensor) -> Tensor:
    return a.transpose(-2, -1).conj()


def main_diagonal(a: Tensor) -> Tensor:
    return diagonal(a, 0, -2, -1)


def with_unit_diagonal(a: Tensor) -> Tensor:
    return where(diagonal_offsets(*a.shape[-2:]) == 0, 1, a)


def nothing(dtype: DType) -> Tensor:
    """What eager gives for a result that was not asked for."""
    return semantics.full([0], 0, dtype)


def status(info: Tensor, failure: str, is_checked: bool = True) -> Tensor:
    """LAPACK's `info` for each matrix. If it is checked, anything but zero is an error."""
    if is_checked:
        assert_async((info == 0).all(), failure)
    return info.squeeze(-1)


@composite("aten.linalg_lu_factor_ex", "aten._lu_with_info")
def lu_factor(a: Tensor, pivot: bool = True, is_checked: bool = False) -> tuple[Tensor, ...]:
    m, n = matrix_sizes(a)
    require(pivot, "an LU factorisation without pivoting is not available on the CPU")
    lu, pivots, info = run_lapack("lu", a, m=m, n=n)
    return lu, pivots, status(info, SINGULAR, is_checked)


def require_pivots(pivots: Tensor) -> Tensor:
    require(pivots.dtype is DType.int32, f"expected pivots of si32, got {pivots.dtype}")
    return pivots


@composite("aten.lu_unpack")
def lu_unpack(
    lu: Tensor, pivots: Tensor, with_factors: bool = True, with_permutation: bool = True
) -> tuple[Tensor, ...]:
    m, n = matrix_sizes(lu)
    k = sizes.minimum(m, n)
    permutation = lower = upper = nothing(lu.dtype)
    if with_permutation:
        rows = iota(m, 0, 2).to(DType.float64)
        order = run_lapack("swap_rows", rows, n=m, k=k, pivots=require_pivots(pivots))[0]
        permutation = (order.transpose(-2, -1) == rows).to(lu.dtype)
    if with_factors:
        lower, upper = with_unit_diagonal(tril(lu.narrow(-1, 0, k))), triu(lu.narrow(-2, 0, k))
    return permutation, lower, upper


def _determinant_factors(a: Tensor) -> tuple[Tensor, ...]:
    """U's diagonal, the permutation's sign, and the factorisation that the gradient expects.

    That is of the transpose if `a` is real and row-major.
    """
    n = square_size(a)
    lu, pivots, _ = lu_factor(a if a.dtype.is_complex else a.transpose(-2, -1))
    swaps = (pivots != iota(n) + 1).sum(-1)
    return main_diagonal(lu), (1 - 2 * (swaps & 1)).to(a.dtype.real), lu, pivots


@composite("aten._linalg_det")
def det(a: Tensor) -> tuple[Tensor, ...]:
    factors, sign, lu, pivots = _determinant_factors(a)
    return factors.prod(-1) * sign, lu, pivots


@composite("aten._linalg_slogdet")
def slogdet(a: Tensor) -> tuple[Tensor, ...]:
    factors, sign, lu, pivots = _determinant_factors(a)
    return unit(factors).prod(-1) * sign, factors.abs().log().sum(-1), lu, pivots


@composite("aten.logdet")
def logdet(a: Tensor) -> Tensor:
    sign, magnitude, *_ = slogdet(a)
    return sign.log() + magnitude if a.dtype.is_complex else where(sign == -1, math.nan, magnitude)


@composite("aten.linalg_cholesky_ex")
def cholesky(a: Tensor, upper: bool, is_checked: bool) -> tuple[Tensor, Tensor]:
    n = square_size(a)
    factor, info = run_lapack("cholesky", adjoint(a) if upper else a, n=n)
    # Not every LAPACK reports a NaN on the diagonal.
    roots = main_diagonal(factor).real
    first_nan = where(roots != roots, iota(n) + 1, n + 1).pad([0], [1], 2**31 - 1).amin(-1, True)
    info = where((first_nan <= n) & ((info == 0) | (first_nan < info)), first_nan, info)
    info = status(info.to(DType.int32), "the matrix is not positive-definite", is_checked)
    return adjoint(tril(factor)) if upper else tril(factor), info


@composite("aten.linalg_ldl_factor_ex")
def ldl_factor(a: Tensor, hermitian: bool, is_checked: bool) -> tuple[Tensor, ...]:
    factors, pivots, info = run_lapack("ldl_hermitian" if hermitian else "ldl", a, n=square_size(a))
    return tril(factors), pivots, status(info, SINGULAR, is_checked)


@composite("aten.geqrf")
def reflectors(a: Tensor) -> tuple[Tensor, ...]:
    m, n = matrix_sizes(a)
    return tuple(run_lapack("qr", a, m=m, n=n)[:2])


@composite("aten.linalg_householder_product", "aten.orgqr")
def householder_product(vectors: Tensor, scales: Tensor) -> Tensor:
    (m, n), k = matrix_sizes(vectors), scales.size(-1)
    require(sizes.all_of(m >= n, n >= k), f"{k} reflectors do not make {n} columns of length {m}")
    return run_lapack("q", vectors, scales, m=m, n=n, k=k)[0]


@composite("aten.ormqr")
def times_q(vectors: Tensor, scales: Tensor, x: Tensor, left: bool, is_adjoint: bool) -> Tensor:
    if not left:
        return adjoint(times_q(vectors, scales, adjoint(x), True, not is_adjoint))
    (m, n), k = matrix_sizes(x), scales.size(-1)
    wanted = sizes.minimum(*matrix_sizes(vectors))
    require(sizes.equal(k, wanted), f"expected {wanted} reflectors, got {k}")
    job = "q_adjoint_times" if is_adjoint else "q_times"
    return run_lapack(job, vectors.narrow(-1, 0, k), scales, x, m=m, n=n, k=k)[2]


@composite("aten.linalg_qr")
def qr(a: Tensor, mode: str) -> tuple[Tensor, Tensor]:
    require(mode in ("reduced", "complete", "r"), f"expected reduced, complete or r, got {mode!r}")
    m, n = matrix_sizes(a)
    count = m if mode == "complete" else sizes.minimum(m, n)
    vectors, scales = reflectors(a)
    r = triu(vectors.narrow(-2, 0, count))
    if mode == "r":
        return nothing(a.dtype), r
    if n == 0:
        return eye(m, count, a.dtype).expand((*a.shape[:-1], count)), r
    return householder_product(vectors.pad([0], [count - n]), scales), r


@composite("aten.linalg_lu")
def lu_with_permutation(a: Tensor, pivot: bool) -> tuple[Tensor, ...]:
    lu, pivots, _ = lu_factor(a, pivot)
    return lu_unpack(lu, pivots)


COMPOSITES: dict[str, Callable[..., Any]] = {
    "aten.linalg_lu_factor": lambda a, pivot: lu_factor(a, pivot, True)[:2],
    "aten.linalg_ldl_factor": lambda a, hermitian: ldl_factor(a, hermitian, True)[:2],
    "aten.qr": lambda a, is_reduced: qr(a, "reduced" if is_reduced else "complete"),
}
for _prefix in ("aten.", "aten.linalg_"):
    COMPOSITES[f"{_prefix}det"] = lambda a: det(a)[0]
    COMPOSITES[f"{_prefix}slogdet"] = lambda a: slogdet(a)[:2]
    COMPOSITES[f"{_prefix}cholesky"] = lambda a, upper: cholesky(a, upper, True)[0]
