"""The elementary functions of f32 and f64 as inline code, good to a few units in the last place."""

import math
from collections.abc import Callable

from torchsmelt.backend.vector.arithmetic import circular, exponential
from torchsmelt.backend.vector.arithmetic.floats import (
    as_bits,
    as_float,
    at_most,
    clamp,
    exact_product,
    library_where,
    magnitude,
    mantissa_bits,
    polynomial,
    rational,
    with_sign,
)
from torchsmelt.backend.vector.arithmetic.libm import call_libm
from torchsmelt.backend.vector.builder import Value
from torchsmelt.dialects.core.coefficients import ERF, ERFCX, LGAMMA, STIRLING, TANH, Fit

_ERF_SLOPE = 2 / math.sqrt(math.pi)


def _sigmoidal(fit: Fit, slope: float, x: Value) -> Value:
    """An odd function that tends to 1. Past the fit's end it grows linearly, and is cut off."""
    square = at_most(x * x, fit.high)
    above = x * polynomial(square, [number * slope for number in fit.numerator])
    return clamp(above / polynomial(square, fit.denominator), -1, 1)


def _tanh(x: Value) -> Value:
    return _sigmoidal(TANH[32], 1, x) if x.bits == 32 else exponential.tanh(x)


def _erf(x: Value) -> Value:
    if x.bits == 32:
        return _sigmoidal(ERF[32], _ERF_SLOPE, x)
    near = x * polynomial(x * x, [number * _ERF_SLOPE for number in ERF[64].numerator])
    size = at_most(magnitude(x), 6)
    far = (-exponential.exp(-(size * size))).muladd(rational(size, ERFCX[64]), 1)
    return size.compare("olt", 1).select(near, with_sign(far, x))


def _erfc(x: Value) -> Value:
    size = at_most(magnitude(x), ERFCX[x.bits].high)
    tail = exponential.exp_of_sum(*exact_product(-size, size), rational(size, ERFCX[x.bits]))
    return x.compare("olt", 0).select(x.like(2) - tail, tail)


def _lgamma(x: Value) -> Value:
    """A fit with the two zeros taken out, moved up by one near the pole; or Stirling's series."""
    fit, logarithm, is_small = LGAMMA[x.bits], exponential.log(x), x.compare("olt", 0.5)
    zeros = (x - 1) * is_small.select(x, x - 2)
    ratio = rational(is_small.select(x + 0.5, x - 0.5), fit, math.log(math.pi) * 2 / 3)
    near = zeros.muladd(ratio, is_small.select(-logarithm, 0))
    step = x.like(1) / x
    series = polynomial(step * step, [number / 12 for number in STIRLING[x.bits].numerator])
    far = (x - 0.5).muladd(logarithm - 1, series.muladd(step, (math.log(math.tau) - 1) / 2))
    result = x.compare("olt", fit.high + 0.5).select(near, far)
    return library_where(x.compare("olt", 0), result, "lgamma", x)


def _fmod(x: Value, y: Value) -> Value:
    """Exact: a quotient that a float can count is at most one too large."""
    size, unit = magnitude(x), magnitude(y)
    quotient = (size / unit).intrinsic("trunc")
    rest = (-quotient).muladd(unit, size)
    rest = size.compare("olt", unit).select(size, rest.compare("olt", 0).select(rest + unit, rest))
    is_long = quotient.compare("ogt", 2.0 ** mantissa_bits(x))
    return library_where(is_long, with_sign(rest, x), "fmod", x, y)


def _nextafter(x: Value, target: Value) -> Value:
    """Floats of one sign count up as their bits do."""
    start = x.compare("oeq", 0).select(with_sign(x, target), x)
    bits = as_bits(start)
    is_outward = x.compare("olt", target) ^ bits.compare("slt", 0)
    stepped = as_float(is_outward.select(bits + 1, bits - 1))
    return x.compare("one", target).select(stepped, x.compare("uno", 0).select(x, target))


_EXPONENTIAL = ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p")
_HYPERBOLIC = ("sinh", "cosh", "asinh", "acosh", "atanh")
_CIRCULAR = ("sin", "cos", "tan", "asin", "acos", "atan", "atan2")
INLINE: dict[str, Callable[..., Value]] = {
    **{name: getattr(exponential, name) for name in (*_EXPONENTIAL, *_HYPERBOLIC)},
    **{name: getattr(circular, name) for name in _CIRCULAR},
    "pow": exponential.power,
    "tanh": _tanh,
    "erf": _erf,
    "erfc": _erfc,
    "lgamma": _lgamma,
    "fmod": _fmod,
    "nextafter": _nextafter,
}
_NEED_EXACT_PRODUCTS = frozenset({"sin", "cos", "tan", "pow", "erfc", "fmod"})


def apply_elementary(name: str, x: Value, *others: Value) -> Value:
    if name in _NEED_EXACT_PRODUCTS and not x.builder.cpu.fuses_products:
        return call_libm(name, x, *others)
    return INLINE[name](x, *others)
