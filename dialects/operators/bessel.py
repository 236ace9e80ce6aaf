"""Bessel functions of orders 0 and 1: power series near zero, and Hankel's expansions far off."""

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


def _hankel(order: int) -> list[float]:
    factors = [(4 * order**2 - (2 * k - 1) ** 2) / (8 * k) for k in range(1, _EXPANSION_TERMS)]
    return [math.prod(factors[:k]) for k in range(_EXPANSION_TERMS)]


def _wave(order: int, x: Tensor, quarter_turns: int) -> Tensor:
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


def _i(order: int, x: Tensor) -> Tensor:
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


_FAMILIES = {
    "special_bessel_j{}": _j,
    "special_bessel_y{}": _y,
    "special_modified_bessel_i{}": _i,
    "special_i{}": _i,
    "special_i{}e": _scaled_i,
    "special_modified_bessel_k{}": _k,
    "special_scaled_modified_bessel_k{}": _scaled_k,
}


def _bessel(function: Callable[[int, Tensor], Tensor], order: int, x: Tensor) -> Any:
    if x.dtype is DType.float64 and function in (_j, _y):
        unsupported("in f64, eager PyTorch's result is right to only six digits, and ours differs")
    return in_double(partial(function, order))(x)


COMPOSITES = {"aten.i0": partial(_bessel, _i, 0)} | {
    f"aten.{name.format(order)}": partial(_bessel, function, order)
    for name, function in _FAMILIES.items()
    for order in (0, 1)
}
