"""Fit the polynomials of the elementary functions, and write `coefficients.py`.

Each fit has 1 for its constant term and nearly the least possible largest relative error. It is
found by least squares, reweighted towards the worst points (Lawson's method), in 120 digits.
"""

import decimal
import math
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import mpmath as mp
import numpy as np
from numpy.polynomial.polynomial import polyval
from numpy.typing import NDArray

Array = NDArray[np.object_]
Function = Callable[[mp.mpf], mp.mpf]
OUTPUT = Path(__file__).parent.parent / "dialects/core/coefficients.py"
POINTS, ROUNDS = 300, 60
mp.mp.dps = decimal.getcontext().prec = 120


class Problem(NamedTuple):
    low: float
    high: float
    degree: int
    denominator_degree: int = 0


class Family(NamedTuple):
    """A function, and its fit for each width of float that uses it."""

    formula: str
    function: Function
    problems: dict[int, Problem]


def odd(function: Function, slope: mp.mpf = 1) -> Function:
    return lambda z: function(mp.sqrt(z)) / mp.sqrt(z) / slope


def alike(low: float, high: float, single: int, double: int) -> dict[int, Problem]:
    return {32: Problem(low, high, single), 64: Problem(low, high, double)}


def lgamma_without_zeros(x: mp.mpf) -> mp.mpf:
    return mp.loggamma(x) / ((x - 1) * (x - 2))


def stirling_rest(r: mp.mpf) -> mp.mpf:
    return mp.loggamma(1 / r) + (1 / r - 0.5) * mp.log(r) + 1 / r - mp.log(2 * mp.pi) / 2


def erfinv_by_logarithm(w: mp.mpf) -> mp.mpf:
    y = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(y) / y * ERF_SLOPE


def erfinv_in_tail(r: mp.mpf) -> mp.mpf:
    """Its complement, 1 - y, is too small for any number of digits to show in y."""
    depth = r * r + mp.log(1 + mp.sqrt(-mp.expm1(-r * r)))
    return mp.findroot(lambda x: mp.log(mp.erfc(x)) + depth, r) / mp.sqrt(-mp.expm1(-r * r))


HALF_LOG_2, ERF_SLOPE = math.log(2) / 2, 2 / mp.sqrt(mp.pi)
ATANH_REACH = (3 - 8**0.5) ** 2
SQUARE = ", where x is r * r"
FAMILIES = {
    "EXP": Family("exp(x)", mp.exp, alike(-HALF_LOG_2, HALF_LOG_2, 5, 11)),
    "EXPM1": Family(
        "expm1(x) / x", lambda x: mp.expm1(x) / x, alike(-HALF_LOG_2, HALF_LOG_2, 6, 11)
    ),
    "LOG1P": Family(
        "log1p(x) / x", lambda x: mp.log1p(x) / x, {32: Problem(0.5**0.5 - 1, 2**0.5 - 1, 9)}
    ),
    "ATANH": Family(f"atanh(r) / r{SQUARE}", odd(mp.atanh), alike(0, ATANH_REACH, 4, 7)),
    "ATANH_REST": Family(
        f"(atanh(r) - r - r**3 / 3) * 5 / r**5{SQUARE}",
        lambda x: (odd(mp.atanh)(x) - 1 - x / 3) * 5 / x**2,
        {64: Problem(0, ATANH_REACH, 7)},
    ),
    "SIN": Family(f"sin(r) / r{SQUARE}", odd(mp.sin), alike(0, 0.84**2, 3, 6)),
    "COS": Family(f"cos(r){SQUARE}", lambda x: mp.cos(mp.sqrt(x)), alike(0, 0.84**2, 4, 7)),
    "ASIN": Family(f"asin(r) / r{SQUARE}", odd(mp.asin), alike(0, 0.25, 5, 12)),
    "ATAN": Family(f"atan(r) / r{SQUARE}", odd(mp.atan), alike(0, 1, 8, 20)),
    "TANH": Family(f"tanh(r) / r{SQUARE}", odd(mp.tanh), {32: Problem(0, 9.0**2, 4, 4)}),
    "ERF": Family(
        f"erf(r) / r over its value at 0{SQUARE}",
        odd(mp.erf, ERF_SLOPE),
        {32: Problem(0, 3.875**2, 5, 5), 64: Problem(0, 1, 11)},
    ),
    "ERFCX": Family(
        "exp(x * x) * erfc(x)",
        lambda x: mp.exp(x * x) * mp.erfc(x),
        {32: Problem(0, 10.2, 4, 5), 64: Problem(0, 27.3, 10, 11)},
    ),
    "ERFINV": Family(
        "erfinv(y) / y over its value at 0, where x is -log(1 - y * y)",
        erfinv_by_logarithm,
        {32: Problem(0, 16, 6, 5), 64: Problem(0, 16, 11, 11)},
    ),
    "ERFINV_TAIL": Family(
        "erfinv(y) / y over its value at 0, where x is sqrt(-log(1 - y * y)) - 4",
        lambda x: erfinv_in_tail(x + 4) / erfinv_in_tail(mp.mpf(4)),
        {32: Problem(0, 6.2, 3, 2), 64: Problem(0, 23.3, 12, 11)},
    ),
    "LGAMMA": Family(
        "lgamma(y) / ((y - 1) * (y - 2)) over its value at 0.5, where x is y - 0.5",
        lambda x: lgamma_without_zeros(x + 0.5) / lgamma_without_zeros(mp.mpf(0.5)),
        {32: Problem(0, 7.5, 4, 5), 64: Problem(0, 7.5, 10, 11)},
    ),
    "STIRLING": Family(
        f"lgamma(1 / r) less Stirling's formula, times 12 / r{SQUARE}",
        odd(stirling_rest, mp.mpf(1) / 12),
        alike(0, 1 / 64, 1, 5),
    ),
}


def solved(matrix: Array, right: Array) -> Array:
    """The matrix is positive definite, so elimination needs no pivots."""
    rows = np.column_stack([matrix, right])
    for n in range(len(rows)):
        pivot = rows[n] / rows[n, n]
        rows = rows - np.outer(rows[:, n], pivot)
        rows[n] = pivot
    return rows[:, -1]


def fit(function: Function, problem: Problem) -> tuple[Array, Array, float]:
    spread = (1 - np.cos(np.linspace(0, math.pi, POINTS + 2)[1:-1])) / 2
    points = problem.low + (problem.high - problem.low) * spread
    x = np.array([Decimal(point) for point in points])
    y = np.array([Decimal(str(function(mp.mpf(point)))) for point in points])
    columns = [x**power for power in range(1, problem.degree + 1)]
    columns += [-y * x**power for power in range(1, problem.denominator_degree + 1)]
    system, weights, below = np.stack(columns), np.ones_like(x), np.ones_like(x)
    for _ in range(ROUNDS):
        weighted = system * (weights / (y * below) ** 2)
        solution = solved(weighted @ system.T, weighted @ (y - 1))
        numerator, denominator = (np.r_[1, part] for part in np.split(solution, [problem.degree]))
        below = polyval(x, denominator)
        errors = np.abs(polyval(x, numerator) / below / y - 1)
        weights = weights * errors / (weights * errors).sum()
    return numerator, denominator, float(errors.max())


def listing(coefficients: Array, bits: int) -> str:
    numbers = [f"{float(n):.10g}" if bits == 32 else repr(float(n)) for n in coefficients]
    rows = (", ".join(numbers[start : start + 3]) for start in range(0, len(numbers), 3))
    return "(\n" + "".join(f"        {row},\n" for row in rows) + "    )"


def main() -> None:
    text = '''"""Written by scripts/fit_coefficients.py: fits by the width of the float, in bits.

The constant terms come first.
"""

from typing import NamedTuple


class Fit(NamedTuple):
    low: float
    high: float
    numerator: tuple[float, ...]
    denominator: tuple[float, ...] = ()


# fmt: off'''
    for name, (formula, function, problems) in FAMILIES.items():
        text += f"\n{name} = {{\n"
        errors = []
        for bits, problem in problems.items():
            *parts, error = fit(function, problem)
            lists = ", ".join(listing(part, bits) for part in parts if len(part) > 1)
            text += f"    {bits}: Fit({problem.low:.10g}, {problem.high:.10g}, {lists}),\n"
            errors.append(f"{error:.0e}")
        text += f'}}\n"""{formula}, to {" and ".join(errors)}."""\n'
    OUTPUT.write_text(text)


if __name__ == "__main__":
    main()
