"""Bessel's functions and Airy's: power series near zero, and Hankel's expansions far off."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from torchsmelt.dialects.operators.special import in_double, polynomial
from torchsmelt.dialects.semantics import DType, Tensor, as_tensor, unsupported, where

_FAR = 13
"""Here the series and the expansions are both right to about eleven digits."""

_SERIES_TERMS = 28
_EXPANSION_TERMS = 22
_QUADRATURE_STEP = 0.35


def _series(order: int, x: Tensor, sign: int, with_digamma: bool = False) -> Tensor:
    """J for the sign -1 and I for 1; with digammas, the regular part of Y and of K."""

    def coefficient(k: int) -> float:
        digammas = sum(1 / j for n in (k, k + order) for j in range(1, n + 1)) - 2 * np.euler_gamma
        return (digammas if with_digamma else 1) / (math.factorial(k) * math.factorial(k + order))

    total = polynomial(x * x * (sign / 4), [coefficient(k) for k in range(_SERIES_TERMS)])
    return total * x / 2 if order else total


def _hankel(order: float) -> list[float]:
    factors = [(4 * order**2 - (2 * k - 1) ** 2) / (8 * k) for k in range(1, _EXPANSION_TERMS)]
    return [math.prod(factors[:k]) for k in range(_EXPANSION_TERMS)]


def _wave(order: float, x: Tensor, quarter_turns: float) -> Tensor:
    phase = x - (2 * (order + quarter_turns) + 1) * math.pi / 4
    even, odd = (polynomial(-1 / (x * x), _hankel(order)[start::2]) for start in (0, 1))
    return (even * phase.cos() - odd / x * phase.sin()) * (2 / math.pi / x).sqrt()


def _with_parity(order: int, x: Tensor, of_magnitude: Tensor) -> Tensor:
    return where(x < 0, -of_magnitude, of_magnitude) if order else of_magnitude


def _j(order: int, x: Tensor) -> Tensor:
    far = _with_parity(order, x, _wave(order, x.abs(), 0))
    return where(x.abs() < _FAR, _series(order, x, -1), far)


def _y(order: int, x: Tensor) -> Tensor:
    near = 2 * (x / 2).log() * _series(order, x, -1) - _series(order, x, -1, with_digamma=True)
    near = where(x == 0, -math.inf, near - 2 / x if order else near)
    return where(x < _FAR, near / math.pi, _wave(order, x, 1))


def _scaled_i(order: int, x: Tensor) -> Tensor:
    far = polynomial(-1 / x.abs(), _hankel(order)) / (math.tau * x.abs()).sqrt()
    near = _series(order, x, 1) * (-x.abs()).exp()
    return where(x.abs() < _FAR, near, _with_parity(order, x, far))


def modified_bessel_i(order: int, x: Tensor) -> Tensor:
    return _scaled_i(order, x) * x.abs().exp()


def _scaled_k(order: int, x: Tensor) -> Tensor:
    """Beyond 2 the series cancels, but the trapezoid rule converges fast on an integral."""
    near = _series(order, x, 1, with_digamma=True) / 2 - (x / 2).log() * _series(order, x, 1)
    near = where(x == 0, math.inf, 1 / x - near if order else near)
    far = as_tensor(0, x.dtype)
    for node in range(18):
        square = (node * _QUADRATURE_STEP) ** 2
        term = (2 if node else 1) * _QUADRATURE_STEP * math.exp(-square) / (2 * x + square).sqrt()
        far = far + (term * (1 + square / x) if order else term)
    return where(x < 2, near * x.exp(), far)


def _k(order: int, x: Tensor) -> Tensor:
    return _scaled_k(order, x) * (-x).exp()


def _airy(x: Tensor) -> Tensor:
    """Far off, Ai is K of the order 1/3 on the right, and a sum of two J on the left."""

    def series(shift: int) -> Tensor:
        steps = [3 * k * (3 * k + shift) for k in range(1, _SERIES_TERMS)]
        return polynomial(x * x * x, [1 / math.prod(steps[:k]) for k in range(_SERIES_TERMS)])

    at_zero, slope = (3 ** (-third / 3) / math.gamma(third / 3) for third in (2, 1))
    near = at_zero * series(-1) - slope * x * series(1)
    root = x.abs().sqrt()
    phase = x.abs() * root * (2 / 3)
    right = polynomial(1 / phase, _hankel(1 / 3)) * (-phase).exp() / (4 * math.pi * root).sqrt()
    left = _wave(1 / 3, phase, -1 / 3) * root / math.sqrt(3)
    return where(x.abs() == math.inf, math.nan, where(x < -7, left, where(x > 6, right, near)))


def _spherical_j0(x: Tensor) -> Tensor:
    return where(x == 0, 1, where(x.abs() == math.inf, 0, x.sin() / x))


_FAMILIES = {
    "special_bessel_j{}": _j,
    "special_bessel_y{}": _y,
    "special_modified_bessel_i{}": modified_bessel_i,
    "special_i{}": modified_bessel_i,
    "special_i{}e": _scaled_i,
    "special_modified_bessel_k{}": _k,
    "special_scaled_modified_bessel_k{}": _scaled_k,
}


def _bessel(function: Callable[[Tensor], Tensor], is_rough: bool, x: Tensor) -> Any:
    if x.dtype is DType.float64 and is_rough:
        unsupported("in f64, eager PyTorch's result is right to only six digits, and ours differs")
    return in_double(function)(x)


COMPOSITES = {
    f"aten.{name.format(order)}": partial(_bessel, partial(function, order), function in (_j, _y))
    for name, function in _FAMILIES.items()
    for order in (0, 1)
}
COMPOSITES["aten.i0"] = COMPOSITES["aten.special_i0"]
COMPOSITES["aten.special_airy_ai"] = partial(_bessel, _airy, True)
COMPOSITES["aten.special_spherical_bessel_j0"] = partial(_bessel, _spherical_j0, False)
