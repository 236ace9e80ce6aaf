"""Fit the polynomials of the f32 elementary functions, and write their `coefficients.py`.

Each fit has 1 for its constant term and nearly the least possible largest relative error. It is
found by least squares, reweighted towards the worst points (Lawson's method).
"""

import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyval
from numpy.typing import NDArray

Array = NDArray[np.float64]
OUTPUT = Path(__file__).parent.parent / "compiler/backend/vector/arithmetic/coefficients.py"


class Problem(NamedTuple):
    formula: str
    function: Callable[[float], float]
    low: float
    high: float
    degree: int
    denominator_degree: int = 0


def odd(function: Callable[[float], float], slope: float = 1) -> Callable[[float], float]:
    return lambda z: function(math.sqrt(z)) / math.sqrt(z) / slope


HALF_LOG_2 = math.log(2) / 2
PROBLEMS = {
    "EXP": Problem("exp(x)", math.exp, -HALF_LOG_2, HALF_LOG_2, 5),
    "EXPM1": Problem("expm1(x) / x", lambda x: math.expm1(x) / x, -1, 2, 9),
    "LOG1P": Problem("log1p(x) / x", lambda x: math.log1p(x) / x, 0.5**0.5 - 1, 2**0.5 - 1, 9),
    "SIN": Problem("sin(r) / r, where x is r * r", odd(math.sin), 0, (math.pi / 2) ** 2, 4),
    "TANH": Problem("tanh(r) / r, where x is r * r", odd(math.tanh), 0, 9.0**2, 4, 4),
    "ERF": Problem(
        "erf(r) / r over its value at 0, where x is r * r",
        odd(math.erf, 2 / math.sqrt(math.pi)),
        *(0, 3.875**2, 5, 5),
    ),
}


def fit(problem: Problem) -> tuple[Array, Array, float]:
    spread = np.linspace(0, math.pi, 2002)[1:-1]
    x = problem.low + (problem.high - problem.low) * (1 - np.cos(spread)) / 2
    y = np.array([problem.function(point) for point in x])
    columns = [x**power for power in range(1, problem.degree + 1)]
    columns += [-y * x**power for power in range(1, problem.denominator_degree + 1)]
    weights, below = np.ones_like(x), np.ones_like(x)
    for _ in range(300):
        scale = np.sqrt(weights) / (y * below)
        system = np.stack(columns, axis=1) * scale[:, None]
        norms = np.linalg.norm(system, axis=0)
        solution = np.linalg.lstsq(system / norms, (y - 1) * scale)[0] / norms
        numerator, denominator = (np.r_[1, part] for part in np.split(solution, [problem.degree]))
        below = polyval(x, denominator)
        errors = np.abs(polyval(x, numerator) / below / y - 1)
        weights = weights * errors / (weights * errors).sum()
    return numerator, denominator, float(errors.max())


def listing(coefficients: Array) -> str:
    return "(\n" + "".join(f"        {number:.10g},\n" for number in coefficients) + "    )"


def main() -> None:
    text = '''"""Written by scripts/fit_coefficients.py. The constant terms come first."""

from typing import NamedTuple


class Fit(NamedTuple):
    low: float
    high: float
    numerator: tuple[float, ...]
    denominator: tuple[float, ...] = ()

'''
    for name, problem in PROBLEMS.items():
        numerator, denominator, error = fit(problem)
        ends = [f"{end:.10g}" for end in (problem.low, problem.high)]
        parts = [numerator, denominator] if problem.denominator_degree else [numerator]
        fields = "".join(f"    {part},\n" for part in (*ends, *map(listing, parts)))
        text += f'\n{name} = Fit(\n{fields})\n"""{problem.formula}, to {error:.1e}."""\n'
    OUTPUT.write_text(text)


if __name__ == "__main__":
    main()
