"""The windows by which a signal's frames are weighted."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

from torchsmelt.dialects import semantics
from torchsmelt.dialects.operators.bessel import modified_bessel_i
from torchsmelt.dialects.semantics import DType, Size, Tensor, as_tensor, where


def _cosines(place: Tensor, *weights: float) -> Tensor:
    terms = ((place * (k * math.tau)).cos() * ((-1) ** k * w) for k, w in enumerate(weights) if k)
    return sum(terms, as_tensor(weights[0], place.dtype))


def _kaiser(place: Tensor, beta: float) -> Tensor:
    heights = (1 - (2 * place - 1) ** 2).abs().sqrt() * beta
    return modified_bessel_i(0, heights) / modified_bessel_i(0, as_tensor(beta, place.dtype))


def _window(
    shape: Callable[..., Tensor],
    defaults: Sequence[Any],
    given: int,
    count: Size,
    *rest: DType | float | None,
) -> Tensor:
    """`given` operands replace the first of `defaults`: whether it is periodic, and parameters."""
    options: list[Any] = [*rest[:given], *defaults[given:]]
    is_periodic, *parameters = options
    dtype = cast(DType | None, rest[given]) or semantics.default_float()
    place = semantics.iota(count).to(DType.float64) / (count if is_periodic else count - 1)
    heights = where(as_tensor(count) == 1, 1.0, shape(place, *parameters))
    return semantics.require_float(heights.to(dtype))


_WINDOWS: dict[str, tuple[Callable[..., Tensor], dict[str, float]]] = {
    "hann": (lambda place: _cosines(place, 0.5, 0.5), {}),
    "blackman": (lambda place: _cosines(place, 0.42, 0.5, 0.08), {}),
    "bartlett": (lambda place: 1 - (2 * place - 1).abs(), {}),
    "hamming": (_cosines, {".periodic_alpha": 0.54, ".periodic_alpha_beta": 0.46}),
    "kaiser": (_kaiser, {".beta": 12.0}),
}
"""The height at a place from 0 to 1, and each parameter's default, by the overload that adds it."""

COMPOSITES = {
    f"aten.{name}_window{overload}": partial(_window, shape, (True, *defaults.values()), given)
    for name, (shape, defaults) in _WINDOWS.items()
    for given, overload in enumerate(("", ".periodic", *defaults))
}
