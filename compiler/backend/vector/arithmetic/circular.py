"""The trigonometric functions and their inverses."""

import math
from fractions import Fraction

import numpy as np

from torchsmelt.backend.vector.arithmetic.floats import (
    as_bits,
    as_float,
    library_where,
    magnitude,
    mantissa_bits,
    odd_series,
    polynomial,
    with_sign,
)
from torchsmelt.backend.vector.builder import Value
from torchsmelt.dialects.core.coefficients import ASIN, ATAN, COS, SIN

_RIGHT_ANGLE = Fraction("3.14159265358979323846264338327950288419716939937510582097") / 2
_LARGEST_ANGLE = {32: 2.0**20, 64: 2.0**40}


def _in_first_octants(x: Value) -> tuple[Value, Value, Value]:
    """The nearest count of right angles, in the low bits, and the sine and cosine of the rest."""
    rounder = 1.5 * 2.0 ** mantissa_bits(x)
    rounded, rest, unused = x.muladd(2 / math.pi, rounder), x, _RIGHT_ANGLE
    for _ in range(3):
        part = float(np.float32(unused) if x.bits == 32 else unused)
        rest, unused = (rounded - rounder).muladd(-part, rest), unused - Fraction(part)
    square = rest * rest
    cosine = polynomial(square, COS[x.bits].numerator)
    return as_bits(rounded), odd_series(rest, square, SIN), cosine


def _finished(name: str, x: Value, result: Value, is_odd: bool = True) -> Value:
    """Zero keeps its sign, and huge angles go to the library."""
    result = x.compare("oeq", 0).select(x, result) if is_odd else result
    return library_where(magnitude(x).compare("ogt", _LARGEST_ANGLE[x.bits]), result, name, x)


def _sine(count: Value, sine: Value, cosine: Value) -> Value:
    chosen = (count & 1).compare("eq", 0).select(sine, cosine)
    return as_float(as_bits(chosen) ^ ((count >> 1) << (count.bits - 1)))


def sin(x: Value) -> Value:
    return _finished("sin", x, _sine(*_in_first_octants(x)))


def cos(x: Value) -> Value:
    count, sine, cosine = _in_first_octants(x)
    return _finished("cos", x, _sine(count + 1, sine, cosine), is_odd=False)


def tan(x: Value) -> Value:
    count, sine, cosine = _in_first_octants(x)
    is_even = (count & 1).compare("eq", 0)
    return _finished("tan", x, is_even.select(sine, -cosine) / is_even.select(cosine, sine))


def _arcsine(x: Value) -> tuple[Value, Value]:
    """Whether `|x|` is under a half; then its arcsine, and otherwise half its arccosine."""
    size = magnitude(x)
    is_small, square = size.compare("olt", 0.5), size.muladd(-0.5, 0.5)
    sine = is_small.select(size, square.intrinsic("sqrt"))
    return is_small, odd_series(sine, is_small.select(x * x, square), ASIN)


def asin(x: Value) -> Value:
    is_small, angle = _arcsine(x)
    return with_sign(is_small.select(angle, angle.muladd(-2, math.pi / 2)), x)


def acos(x: Value) -> Value:
    is_small, angle = _arcsine(x)
    signed = with_sign(angle, x)
    outer = signed.muladd(2, x.compare("olt", 0).select(x.like(math.pi), 0))
    return is_small.select(x.like(math.pi / 2) - signed, outer)


def _in_first_quadrant(rise: Value, run: Value) -> Value:
    is_steep = rise.compare("ogt", run)
    slope = is_steep.select(run, rise) / is_steep.select(rise, run)
    if run.number != 1:  # Two zeros, or two infinities, have no ratio.
        diagonal = rise.compare("oeq", 0).select(rise, 1)
        slope = rise.compare("oeq", run).select(diagonal, slope)
    angle = odd_series(slope, slope * slope, ATAN)
    return is_steep.select(rise.like(math.pi / 2) - angle, angle)


def atan(x: Value) -> Value:
    return with_sign(_in_first_quadrant(magnitude(x), x.like(1)), x)


def atan2(y: Value, x: Value) -> Value:
    angle = _in_first_quadrant(magnitude(y), magnitude(x))
    return with_sign(as_bits(x).compare("slt", 0).select(x.like(math.pi) - angle, angle), y)
