"""Solutions of linear systems, and inverses, powers and exponentials of matrices."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from operator import add, mul
from typing import Any

from torchsmelt.dialects import semantics
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.operators.checks import assert_async
from torchsmelt.dialects.operators.creation import eye
from torchsmelt.dialects.operators.factorizations import (
    SINGULAR,
    adjoint,
    lu_factor,
    main_diagonal,
    matrix_sizes,
    require_pivots,
    run_lapack,
    square_size,
    with_unit_diagonal,
)
from torchsmelt.dialects.operators.matrix_products import matmul
from torchsmelt.dialects.operators.resampling import widened
from torchsmelt.dialects.operators.special import largest_count
from torchsmelt.dialects.operators.views import movedims
from torchsmelt.dialects.semantics import DType, Size, Tensor, composite, require, where

_TAYLOR_FACTORS = (
    (0.0, -0.10036558103014462, -0.00802924648241157, -0.00089213849804573, 0.0),
    (0.0, 0.3978497494996451, 1.3678377846041172, 0.49828962252538267, -0.0006378981945947233),
    (
        -10.967639605296206,
        1.680158138789062,
        0.05717798464788655,
        -0.006982101224880521,
        3.349750170860705e-05,
    ),
    (
        -0.09043168323908106,
        -0.06764045190713819,
        0.06759613017704597,
        0.029555257042931552,
        -1.391802575160607e-05,
    ),
    (0.0, 0.0, -0.09233646193671186, -0.016936493900208172, -1.400867981820361e-05),
)
"""Sums of the powers 0, 1, 2, 3 and 6, from which two more products make exp's series to degree 18.

They are from Bader, Blanes and Casas, Mathematics 7(12), 1174 (2019), as is the norm up to which
that series is exact in each precision.
"""
_TAYLOR_REACH = {DType.float32: 3.010066362817634, DType.float64: 1.090863719290036}

_SMALL_PRODUCT = 400
"""Below this many multiplications, eager's `bmm` is a plain loop with no fused multiply-add."""


def _solved(job: str, *given: Tensor, pivots: Tensor | None = None) -> Tensor:
    """The last two of `given` are the matrices and the right-hand sides."""
    *rest, a, b = given
    n, k = square_size(a), matrix_sizes(b)[1]
    if a.ndim == 2 < b.ndim and (pivots is None or pivots.ndim == 1):
        # One matrix solves the whole batch side by side, and is not copied for each member.
        columns = b.movedim(-2, 0)
        solution = _solved(job, *rest, a, columns.flatten(1), pivots=pivots)
        return solution.reshape(columns.shape).movedim(0, -2)
    return run_lapack(job, *given, n=n, k=k, pivots=pivots)[len(given) - 1]


@composite("aten.linalg_lu_solve")
def lu_solve(
    lu: Tensor, pivots: Tensor, b: Tensor, left: bool = True, is_adjoint: bool = False
) -> Tensor:
    if not left:
        return adjoint(lu_solve(lu, pivots, adjoint(b), True, not is_adjoint))
    job = "lu_solve_adjoint" if is_adjoint else "lu_solve"
    return _solved(job, lu, b, pivots=require_pivots(pivots))


@composite("aten.linalg_ldl_solve")
def ldl_solve(factors: Tensor, pivots: Tensor, b: Tensor, hermitian: bool) -> Tensor:
    require(pivots.dtype.is_integer, f"expected pivots that are integers, got {pivots.dtype}")
    job = "ldl_solve_hermitian" if hermitian else "ldl_solve"
    return _solved(job, factors, b, pivots=pivots.to(DType.int32))


def holds_vectors(a: Tensor, b: Tensor) -> bool:
    """Whether eager takes the right-hand side `b` for vectors, and not for matrices."""
    fits = b.ndim == a.ndim - 1 and sizes.all_of(*map(sizes.equal, a.shape, b.shape))
    return b.ndim == 1 or semantics.guess(fits, "the right-hand side is a batch of vectors")


@composite("aten._linalg_solve_ex")
def solve(a: Tensor, b: Tensor, left: bool, is_checked: bool) -> tuple[Tensor, ...]:
    lu, pivots, info = lu_factor(a, True, is_checked)
    if holds_vectors(a, b):
        require(left, "with left=False, the right-hand side must be a matrix")
        return lu_solve(lu, pivots, b.unsqueeze(-1)).squeeze(-1), lu, pivots, info
    return lu_solve(lu, pivots, b, left), lu, pivots, info


@composite("aten.linalg_inv_ex")
def inverse(a: Tensor, is_checked: bool = True) -> tuple[Tensor, Tensor]:
    n = square_size(a)
    lu, pivots, info = lu_factor(a, True, is_checked)
    return lu_solve(lu, pivots, eye(n, n, a.dtype)), info


@composite("aten.linalg_solve_triangular")
def solve_triangular(
    a: Tensor, b: Tensor, upper: bool, left: bool = True, has_unit_diagonal: bool = False
) -> Tensor:
    square_size(a)
    a = with_unit_diagonal(a) if has_unit_diagonal else a
    if not left:
        return adjoint(solve_triangular(adjoint(a), adjoint(b), not upper))
    job, scale = "solve_upper" if upper else "solve_lower", semantics.full([1], 1, a.dtype)
    return _solved(job, scale, a, b)


@composite("aten.triangular_solve")
def triangular_solve(
    b: Tensor, a: Tensor, upper: bool, transposed: bool, has_unit_diagonal: bool
) -> tuple[Tensor, Tensor]:
    matrix = a.transpose(-2, -1) if transposed else a
    x = solve_triangular(matrix, b, bool(upper) != bool(transposed), True, has_unit_diagonal)
    return x, a.expand((*x.shape[:-2], *a.shape[-2:]))


@composite("aten.cholesky_solve")
def cholesky_solve(b: Tensor, factor: Tensor, upper: bool) -> Tensor:
    lower = adjoint(factor) if upper else factor
    return solve_triangular(adjoint(lower), solve_triangular(lower, b, False), True)


@composite("aten.cholesky_inverse")
def cholesky_inverse(factor: Tensor, upper: bool) -> Tensor:
    n = square_size(factor)
    assert_async((main_diagonal(factor) != 0).all(), SINGULAR)
    return cholesky_solve(eye(n, n, factor.dtype), factor, upper)


@composite("aten.linalg_tensorinv")
def tensor_inverse(a: Tensor, split: int) -> Tensor:
    require(split > 0, f"expected a positive count of leading dims, got {split}")
    rows, columns = a.shape[:split], a.shape[split:]
    return inverse(a.reshape(map(sizes.product, (rows, columns))))[0].reshape((*columns, *rows))


@composite("aten.linalg_tensorsolve")
def tensor_solve(a: Tensor, b: Tensor, moved: list[int] | None) -> Tensor:
    a = movedims(a, moved, list(range(-len(moved), 0))) if moved else a
    shape = a.shape[b.ndim :]
    matrix = a.reshape((b.numel(), sizes.product(shape)))
    return solve(matrix, b.flatten(), True, True)[0].reshape(shape)


def _identity_like(a: Tensor) -> Tensor:
    require(a.ndim >= 2, f"expected a matrix or a batch of them, got rank {a.ndim}")
    m, n = a.shape[-2:]
    require(sizes.equal(m, n), f"expected square matrices, got {m} by {n}")
    return eye(m, n, a.dtype).expand(a.shape)


@composite("aten.linalg_matrix_power", "aten.matrix_power")
def matrix_power(a: Tensor, exponent: int) -> Tensor:
    identity, squares = _identity_like(a), [inverse(a)[0] if exponent < 0 else a]
    while len(squares) < exponent.bit_length():
        squares.append(matmul(squares[-1], squares[-1]).rounded())
    factors = [square for bit, square in enumerate(squares) if abs(exponent) >> bit & 1]
    return reduce(lambda x, y: matmul(x, y).rounded(), factors or [identity])


def _product(a: Tensor, b: Tensor) -> Tensor:
    """Eager rounds each term of a small product, and squaring would magnify a difference."""
    n = a.shape[-1]
    if not (isinstance(n, int) and 0 < n**3 < _SMALL_PRODUCT) or a.dtype.is_complex:
        return a @ b
    return reduce(add, (a.narrow(-1, k, 1) * b.narrow(-2, k, 1) for k in range(n)))


@composite("aten.linalg_matrix_exp", "aten.matrix_exp")
def matrix_exp(a: Tensor) -> Tensor:
    """By scaling and squaring, with eager's polynomial. LAPACK has no routine for it."""
    x = widened(semantics.require_inexact(a))
    identity = _identity_like(x)
    norms = x.abs().sum(-2, True).pad([0], [1]).amax(-1, True)
    excess = semantics.elementwise("log2", norms / _TAYLOR_REACH[norms.dtype])
    halvings = where(norms < math.inf, excess.ceil().maximum(0), 0)
    x = x * semantics.elementwise("exp2", -halvings)
    second = _product(x, x)
    third = _product(x, second)
    powers = identity, x, second, third, _product(third, third)
    b = [reduce(add, map(mul, powers, factors)) for factors in _TAYLOR_FACTORS]
    ninth = b[3] + _product(b[0], b[4])
    total = b[1] + _product(b[2] + ninth, ninth)

    def square(index: Size, total: Tensor) -> list[Tensor]:
        return [where(halvings > index, _product(total, total), total)]

    total = semantics.loop(largest_count(halvings), square, total)[0]
    # Eager takes a matrix of one element for a number.
    is_number = semantics.as_tensor(sizes.equal(a.shape[-1], 1))
    return where(is_number, a.exp(), where(norms < math.inf, total, math.nan).to(a.dtype))


COMPOSITES: dict[str, Callable[..., Any]] = {
    "aten.lu_solve": lambda b, lu, pivots: lu_solve(lu, pivots, b),
    "aten.linalg_solve": lambda a, b, left: solve(a, b, left, True)[0],
    "aten.linalg_solve_ex": lambda a, b, left, is_checked: solve(a, b, left, is_checked)[::3],
    **dict.fromkeys(("aten.linalg_inv", "aten.inverse"), lambda a: inverse(a)[0]),
}
