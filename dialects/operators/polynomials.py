"""The classical orthogonal polynomials. Each element has a degree of its own."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from torchsmelt.dialects import semantics
from torchsmelt.dialects.operators.arithmetic import promoted_to_float
from torchsmelt.dialects.operators.special import in_double, largest_count
from torchsmelt.dialects.semantics import DType, Operand, Size, Tensor, elementwise, where
from torchsmelt.dialects.semantics.definitions import Definition

Recurrence = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]
"""From x, k and the polynomials of the degrees k - 1 and k to that of the degree k + 1."""

_HIGHEST_HERMITE = {DType.float32: 128, DType.float64: 512}
"""Eager gives NaN beyond these degrees."""

_CHEBYSHEV = {"t": (False, 0.0), "u": (True, 1.0), "v": (False, 0.5), "w": (True, 0.5)}
"""At cos(t), each kind is f((n + shift) t) / f(shift t): whether f is the sine, and the shift."""


def _chebyshev_above_zero(kind: str, x: Tensor, degree: Tensor) -> Tensor:
    is_sine, shift = _CHEBYSHEV[kind]

    def ratio(suffix: str) -> Tensor:
        angle, wave = elementwise(f"acos{suffix}", x), ("sin" if is_sine else "cos") + suffix
        return elementwise(wave, (degree + shift) * angle) / elementwise(wave, shift * angle)

    at_one = degree / shift + 1 if is_sine else 1.0
    return where(x == 1, at_one, where(x < 1, ratio(""), ratio("h")))


def _chebyshev(kind: str, is_shifted: bool, x: Tensor, degree: Tensor) -> Tensor:
    """In closed form, so that the cost does not grow with the degree."""
    x, degree = 2 * x - 1 if is_shifted else x, degree.trunc()
    mirrored = _chebyshev_above_zero({"v": "w", "w": "v"}.get(kind, kind), x.abs(), degree)
    own = _chebyshev_above_zero(kind, x.abs(), degree)
    value = where(x < 0, mirrored * (1 - 2 * (degree % 2)), own)
    return where(degree > 0, value, where(degree == 0, 1.0, 0.0))


def _by_recurrence(step: Recurrence, is_hermite: bool, *operands: Operand) -> Tensor:
    x, degree = promoted_to_float(*operands)
    semantics.require(x.dtype in _HIGHEST_HERMITE, f"expected f32 or f64, got {x.dtype}")
    highest = _HIGHEST_HERMITE[x.dtype] if is_hermite else 2**62
    degree = degree.trunc()

    def turn(index: Size, before: Tensor, last: Tensor) -> list[Tensor]:
        k = semantics.as_tensor(index, x.dtype)
        return [last, where(k < degree, step(x, k, before, last), last)]

    shape = semantics.broadcast_shapes(x.shape, degree.shape)
    first = (semantics.full(shape, value, x.dtype) for value in (0, 1))
    value = semantics.loop(largest_count(where(degree <= highest, degree, 0)), turn, *first)[1]
    return where(degree >= 0, where(degree > highest, math.nan, value), 0)


_RECURRENCES: dict[str, Recurrence] = {
    "hermite_polynomial_h": lambda x, k, p, q: (x + x) * q - (k + k) * p,
    "hermite_polynomial_he": lambda x, k, p, q: x * q - k * p,
    "laguerre_polynomial_l": lambda x, k, p, q: ((k + k + (1 - x)) * q - k * p) / (k + 1),
    "legendre_polynomial_p": lambda x, k, p, q: ((k + k + 1) * x * q - k * p) / (k + 1),
}

_FAMILIES: dict[str, Definition] = {
    **{
        name: partial(_by_recurrence, step, name.startswith("hermite"))
        for name, step in _RECURRENCES.items()
    },
    **{
        f"{prefix}chebyshev_polynomial_{kind}": in_double(partial(_chebyshev, kind, bool(prefix)))
        for kind in _CHEBYSHEV
        for prefix in ("", "shifted_")
    },
}

COMPOSITES = {
    f"aten.special_{name}{form}": definition
    for name, definition in _FAMILIES.items()
    for form in ("", ".n_scalar", ".x_scalar")
}
