"""Eigenvalues and singular values, and what follows from them: ranks, norms and least squares."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from torchsmelt.dialects import semantics
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.operators.checks import assert_async
from torchsmelt.dialects.operators.creation import eye
from torchsmelt.dialects.operators.factorizations import (
    adjoint,
    matrix_sizes,
    nothing,
    run_lapack,
    square_size,
    status,
)
from torchsmelt.dialects.operators.joining import tril, triu
from torchsmelt.dialects.operators.matrix_products import matmul
from torchsmelt.dialects.operators.solvers import holds_vectors, inverse
from torchsmelt.dialects.operators.statistics import p_norm, vector_norm
from torchsmelt.dialects.operators.views import movedims
from torchsmelt.dialects.semantics import (
    DType,
    Operand,
    Tensor,
    as_tensor,
    complex_of,
    composite,
    require,
    where,
)

_DIVERGED = "the algorithm failed to converge"
_NOT_FINITE = "the matrix holds values that are not finite"
_DRIVERS = ("gels", "gelsy", "gelsd", "gelss")


def _is_finite(a: Tensor) -> Tensor:
    """For each matrix, with its dims kept."""
    return (a - a == 0).all((-2, -1), keepdim=True)


def _finite(a: Tensor) -> Tensor:
    """Given an infinity or a NaN, some of LAPACK's routines hang or write out of bounds."""
    return where(a - a == 0, a, 0)


def _required_finite(a: Tensor) -> Tensor:
    assert_async(_is_finite(a).all(), _NOT_FINITE)
    return _finite(a)


def _spoiled(a: Tensor, values: Tensor, *vectors: Tensor) -> list[Tensor]:
    """As in eager, a NaN in `a` is an error, and an infinity makes the results NaN."""
    assert_async((a == a).all(), _NOT_FINITE)
    is_finite = _is_finite(a)
    values = where(is_finite.squeeze(-1), values, math.nan)
    return [values, *(where(is_finite, each, math.nan) for each in vectors)]


@composite("aten._linalg_svd")
def svd(
    a: Tensor, is_full: bool = False, with_vectors: bool = True, driver: str | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    require(driver is None, "a driver can be chosen only on CUDA")
    m, n = matrix_sizes(a)
    job = "svd_values" if not with_vectors else "svd_full" if is_full else "svd"
    _, values, u, vh, info = run_lapack(job, _finite(a), m=m, n=n)
    status(info, _DIVERGED)
    values, u, vh = _spoiled(a, values, u, vh)
    if not with_vectors:
        return nothing(a.dtype), values, nothing(a.dtype)
    if is_full:
        is_empty = as_tensor(sizes.equal(m * n, 0))
        u, vh = (where(is_empty, eye(x.shape[-1], x.shape[-1], x.dtype), x) for x in (u, vh))
    return u, values, vh


@composite("aten.linalg_svdvals")
def singular_values(a: Tensor, driver: str | None = None) -> Tensor:
    return svd(a, False, False, driver)[1]


@composite("aten.svd")
def svd_with_v(a: Tensor, is_reduced: bool, with_vectors: bool) -> tuple[Tensor, ...]:
    u, values, vh = svd(a, not is_reduced, with_vectors)
    if not with_vectors:
        u, vh = (semantics.full((*a.shape[:-2], n, n), 0, a.dtype) for n in a.shape[-2:])
    return u, values, adjoint(vh)


@composite("aten._linalg_eigh", "aten.linalg_eigh")
def eigh(a: Tensor, triangle: str = "L", with_vectors: bool = True) -> tuple[Tensor, Tensor]:
    require(triangle.upper() in ("L", "U"), f"expected the triangle L or U, got {triangle!r}")
    n, is_upper = square_size(a), triangle.upper() == "U"
    a = triu(a) if is_upper else tril(a)
    if with_vectors:
        job = "eigh_upper" if is_upper else "eigh"
    else:
        job, a = "eigh_values", adjoint(a) if is_upper else a
    vectors, values, info = run_lapack(job, _finite(a), m=n, n=n)
    status(info, _DIVERGED)
    values, vectors = _spoiled(a, values, vectors)
    return values, vectors if with_vectors else nothing(a.dtype)


def _eig(job: str, a: Tensor) -> tuple[Tensor, Tensor]:
    n = square_size(a)
    _, *parts, _, vectors, info = run_lapack(job, _required_finite(a), m=n, n=n)
    status(info, _DIVERGED)
    return parts[0] if a.dtype.is_complex else complex_of(*parts), vectors


@composite("aten.linalg_eig")
def eig(a: Tensor) -> tuple[Tensor, Tensor]:
    values, vectors = _eig("eig", a)
    if a.dtype.is_complex:
        return values, vectors
    # The vectors of a conjugate pair share two columns: the real part, and then the imaginary.
    side = values.imag.unsqueeze(-2)
    before, after = vectors.pad([1], [-1]), vectors.pad([-1], [1])
    imag = where(side > 0, after, where(side < 0, -vectors, 0))
    return values, complex_of(where(side < 0, before, vectors), imag)


def _largest(magnitudes: Tensor) -> Tensor:
    return magnitudes.pad([0], [1]).amax(-1, keepdim=True)


def _threshold(a: Tensor, values: Tensor, atol: Operand | None, rtol: Operand | None) -> Tensor:
    """Singular values up to this count as zero."""
    absolute = as_tensor(0 if atol is None else atol, DType.float64)
    if rtol is None:
        epsilon = float(np.finfo(values.dtype.numpy).eps)
        usual = as_tensor(sizes.maximum(*a.shape[-2:]), DType.float64) * epsilon
        rtol = where(absolute > 0, 0, usual)
    relative = as_tensor(rtol, DType.float64).unsqueeze(-1) * _largest(values.abs())
    return relative.maximum(absolute.unsqueeze(-1))


@composite(*(f"aten.linalg_matrix_rank.atol_rtol_{kind}" for kind in ("float", "tensor")))
def matrix_rank(a: Tensor, atol: Operand | None, rtol: Operand | None, hermitian: bool) -> Tensor:
    values = eigh(a, "L", False)[0].abs() if hermitian else singular_values(a)
    return (values > _threshold(a, values, atol, rtol)).sum(-1)


def _inverted(u: Tensor, values: Tensor, vh: Tensor, threshold: Tensor) -> Tensor:
    reciprocals = where(values.abs() <= threshold, 0, 1 / values)
    return matmul(adjoint(vh) * reciprocals.unsqueeze(-2), adjoint(u))


@composite(*(f"aten.linalg_pinv.atol_rtol_{kind}" for kind in ("float", "tensor")))
def pinv(a: Tensor, atol: Operand | None, rtol: Operand | None, hermitian: bool) -> Tensor:
    if hermitian:
        values, u = eigh(a)
        vh = adjoint(u)
    else:
        u, values, vh = svd(a)
    return _inverted(u, values, vh, _threshold(a, values, atol, rtol))


@composite("aten.linalg_lstsq")
def lstsq(a: Tensor, b: Tensor, rcond: float | None, driver: str | None) -> tuple[Tensor, ...]:
    driver = (driver or "gelsy").lower()
    require(driver in _DRIVERS, f"the driver must be one of {', '.join(_DRIVERS)}, got {driver!r}")
    (m, n), is_vector, real = matrix_sizes(a), holds_vectors(a, b), a.dtype.real
    b = b.unsqueeze(-1) if is_vector else b
    require(b.ndim == a.ndim, f"a right-hand side of rank {b.ndim} does not suit rank {a.ndim}")
    require(sizes.equal(b.shape[-2], m), f"expected {m} rows on the right, got {b.shape[-2]}")
    batch, k = semantics.broadcast_shapes(a.shape[:-2], b.shape[:-2]), b.shape[-1]
    a, longest = _required_finite(a).expand((*batch, m, n)), sizes.maximum(m, n)
    epsilon = float(np.finfo(real.numpy).eps)
    cutoff = as_tensor(longest, real) * epsilon if rcond is None else as_tensor(rcond, real)
    rank, values, padded = nothing(DType.int64), nothing(real), b.pad([0, 0], [longest - m, 0])
    if driver == "gels":
        _, x, info = run_lapack(driver, a, padded, m=m, n=n, k=k)
        status(info, "the matrix does not have full rank")
    elif driver == "gelsy":
        given = a, padded, cutoff.to(a.dtype).reshape([1])
        _, x, _, _, found, _ = run_lapack(driver, *given, m=m, n=n, k=k)
        rank = found.squeeze(-1).to(DType.int64)
    else:
        u, values, vh = svd(a)
        threshold = where(cutoff < 0, epsilon, cutoff) * _largest(values)
        x, rank = matmul(_inverted(u, values, vh, threshold), b), (values > threshold).sum(-1)
    x, residuals = x.narrow(-2, 0, n), nothing(real)
    if driver != "gelsy" and semantics.guess(m > n, "there are more rows than columns"):
        residuals = p_norm(matmul(a, x) - b, 2, -2) ** 2
        if driver != "gels":
            message = "the matrix does not have full rank, so there are no residuals to give"
            assert_async((rank == n).all(), message)
    return x.squeeze(-1) if is_vector else x, residuals, rank, values


@composite("aten.linalg_matrix_norm", "aten.linalg_matrix_norm.str_ord", "aten.linalg_norm.ord_str")
def matrix_norm(
    x: Tensor,
    order: float | str,
    dims: list[int] | None = None,
    keepdim: bool = False,
    dtype: DType | None = None,
) -> Tensor:
    x, dims = semantics.require_inexact(x.to(dtype)), dims or list(range(x.ndim))
    require(len(semantics.normalize_dims(dims, x.ndim)) == 2, f"expected two dims, got {dims}")
    if order == "fro":
        return p_norm(x, 2, dims, keepdim)
    is_known = order in ("nuc", 1, -1, 2, -2, math.inf, -math.inf)
    require(is_known, f"there is no matrix norm of order {order!r}")
    combined = 1 if isinstance(order, str) else math.copysign(math.inf, order)
    matrices = movedims(x, dims, [-2, -1])
    if order in ("nuc", 2, -2):
        parts = singular_values(matrices)
    else:
        parts = p_norm(matrices, 1, -2 if order in (1, -1) else -1)
    norms = p_norm(parts, combined, -1)
    return movedims(norms.reshape((*norms.shape, 1, 1)), [-2, -1], dims) if keepdim else norms


@composite("aten.linalg_norm")
def linalg_norm(
    x: Tensor, p: float | None, dims: list[int] | None, keepdim: bool, dtype: DType | None
) -> Tensor:
    if p is None or len(dims or x.shape) != 2:
        return vector_norm(x, p, dims, keepdim, dtype)
    return matrix_norm(x, p, dims, keepdim, dtype)


@composite("aten.linalg_cond", "aten.linalg_cond.p_str")
def condition_number(a: Tensor, order: float | str | None) -> Tensor:
    if 0 in matrix_sizes(a):
        return semantics.full(a.shape[:-2], 0, a.dtype.real)
    if order in (None, 2, -2):
        values = singular_values(a)
        largest, smallest = values.select(-1, 0), values.select(-1, -1)
        return smallest / largest if order == -2 else largest / smallest
    assert order is not None
    inverted, info = inverse(a, False)
    inverted = where(info.reshape((*info.shape, 1, 1)) > 0, math.inf, inverted)
    product = matrix_norm(a, order, [-2, -1]) * matrix_norm(inverted, order, [-2, -1])
    return where(product != product, math.inf, product)


COMPOSITES: dict[str, Callable[..., Any]] = {
    "aten.linalg_svd": lambda a, is_full, driver: svd(a, is_full, True, driver),
    "aten.linalg_eigvalsh": lambda a, triangle: eigh(a, triangle, False)[0],
    "aten.pinverse": lambda a, rcond: pinv(a, 0, rcond, False),
    "aten.nuclear_norm": lambda x, keepdim: matrix_norm(x, "nuc", None, keepdim),
    "aten.nuclear_norm.dim": lambda x, dims, keepdim: matrix_norm(x, "nuc", dims, keepdim),
    **dict.fromkeys(
        ("aten.linalg_eigvals", "aten._linalg_eigvals"), lambda a: _eig("eig_values", a)[0]
    ),
    **dict.fromkeys(
        ("aten.linalg_pinv", "aten.linalg_pinv.rcond_tensor"),
        lambda a, rcond, hermitian: pinv(a, 0, rcond, hermitian),
    ),
    **dict.fromkeys(
        ("aten.linalg_matrix_rank", "aten.linalg_matrix_rank.tol_tensor"),
        lambda a, tolerance, hermitian: matrix_rank(a, tolerance, 0, hermitian),
    ),
}
