"""Factoring numbers: the common divisors of integers, and the exponent of a float."""

from __future__ import annotations

import math

from torchsmelt.dialects import semantics
from torchsmelt.dialects.operators.arithmetic import promoted
from torchsmelt.dialects.semantics import DType, Tensor, composite, require, where

_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


def _nonzero(divisor: Tensor) -> Tensor:
    return where(divisor == 0, 1, divisor)


@composite("aten.gcd")
def gcd(x: Tensor, y: Tensor) -> Tensor:
    """Euclid's algorithm, for as many steps as its worst case, two Fibonacci numbers, needs."""
    x, y = promoted(x, y)
    require(x.dtype.is_integer, f"expected integers, got {x.dtype}")
    for _ in range(math.ceil(x.dtype.bits / math.log2(_GOLDEN_RATIO)) + 1):
        x, y = where(y == 0, x, y), semantics.elementwise("fmod", x, _nonzero(y))
    return x.abs()


@composite("aten.lcm")
def lcm(x: Tensor, y: Tensor) -> Tensor:
    return (x // _nonzero(gcd(x, y)) * y).abs()


@composite("aten.frexp.Tensor")
def frexp(x: Tensor) -> tuple[Tensor, Tensor]:
    semantics.require_float(x)
    wide = x.to(DType.float64)
    is_tiny = wide.abs() < 2.0**-1022
    bits = where(is_tiny, wide * 2.0**64, wide).bitcast(DType.int64)
    exponent = ((bits >> 52) & 0x7FF) - where(is_tiny, 1022 + 64, 1022)
    mantissa = ((bits & ~(0x7FF << 52)) | (1022 << 52)).bitcast(DType.float64)
    is_ordinary = (wide != 0) & (wide.abs() < math.inf)
    exponent = where(is_ordinary, exponent, 0).to(DType.int32)
    return where(is_ordinary, mantissa, wide).to(x.dtype), exponent
