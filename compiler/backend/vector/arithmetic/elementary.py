"""Elementary functions of f32 as inline polynomials, good to a few units in the last place."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from torchsmelt.backend.vector.arithmetic.coefficients import ERF, EXP, EXPM1, LOG1P, SIN, TANH, Fit
from torchsmelt.backend.vector.arithmetic.libm import call_libm
from torchsmelt.backend.vector.builder import Value

_LOG_2 = math.log(2)
_MANTISSA_BITS, _BIAS = 23, 127
_ROUNDER = 1.5 * 2**_MANTISSA_BITS + 2 * _BIAS
"""Adding this rounds to an integer, and leaves that plus twice the bias in the low bits."""
_LARGEST_ANGLE = 2.0**20
_PI_BEYOND_DOUBLE = math.sin(math.pi)


def _split(number: float, places: int) -> tuple[float, float]:
    """A head so short that its product with a small integer is exact, and the rest."""
    head = math.floor(number * 2**places) / 2**places
    return head, number - head


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.muladd(x, coefficient)
    return total


def _at_most(x: Value, limit: float) -> Value:
    return x.like(limit).compare("olt", x).select(limit, x)


def _clamp(x: Value, low: float, high: float) -> Value:
    """Two instructions, which keep NaN."""
    return _at_most(x.like(low).compare("ogt", x).select(low, x), high)


def _scaled(x: Value, rounded: Value) -> Value:
    """`x * 2 ** (rounded - _ROUNDER)`, rounded once even if that is a denormal."""
    if x.lanes == 16 and x.builder.cpu.target.startswith("avx512"):
        power, name = rounded - _ROUNDER, "llvm.x86.avx512.mask.scalef.ps.512"
        text = f"call {x.type} @{name}({x}, {power}, {x}, i16 -1, i32 4)"
        return x.builder.pure(text, x.element, x.lanes, x, power)
    bits = rounded.cast("bitcast", "i32")
    for exponent in (bits >> 1, bits - (bits >> 1)):
        x = x * (exponent << _MANTISSA_BITS).cast("bitcast", "float")
    return x


def _exp(x: Value) -> Value:
    x = _clamp(x, -104.5, 89)
    rounded = x.muladd(1 / _LOG_2, _ROUNDER)
    for part in _split(_LOG_2, 15):
        x = (rounded - _ROUNDER).muladd(-part, x)
    return _scaled(_polynomial(x, EXP.numerator), rounded)


def _exp2(x: Value) -> Value:
    x = _clamp(x, -151, 129)
    rounded = x + _ROUNDER
    coefficients = [number * _LOG_2**power for power, number in enumerate(EXP.numerator)]
    return _scaled(_polynomial(x - (rounded - _ROUNDER), coefficients), rounded)


def _expm1(x: Value) -> Value:
    is_small = x.compare("ogt", EXPM1.low) & x.compare("olt", EXPM1.high)
    return is_small.select(x * _polynomial(x, EXPM1.numerator), _exp(x) - 1)


def _logarithm(join: Callable[[Value, Value], Value], x: Value) -> Value:
    """`join` takes the power of two nearest to `x`, and the natural logarithm of what is left."""
    is_denormal = x.compare("olt", 2.0 ** (1 - _BIAS))
    bits = is_denormal.select(x * 2.0**_MANTISSA_BITS, x).cast("bitcast", "i32")
    root_half = (_BIAS - 1 << _MANTISSA_BITS) + round((2**0.5 - 1) * 2**_MANTISSA_BITS)
    power = (bits - root_half).binary("ashr", _MANTISSA_BITS)
    rest = (bits - (power << _MANTISSA_BITS)).cast("bitcast", "float") - 1
    power = is_denormal.select(power - _MANTISSA_BITS, power).cast("sitofp", "float")
    result = join(power, (rest * rest).muladd(_polynomial(rest, LOG1P.numerator[1:]), rest))
    result = x.compare("olt", math.inf).select(result, x)
    result = x.compare("olt", 0).select(math.nan, result)
    return x.compare("oeq", 0).select(-math.inf, result)


def _log(x: Value) -> Value:
    head, tail = _split(_LOG_2, 15)
    return _logarithm(lambda power, rest: power.muladd(head, power.muladd(tail, rest)), x)


def _log1p(x: Value) -> Value:
    total = x + 1
    correction = (x - (total - 1)) / total
    result = _log(total) + correction.compare("uno", 0).select(0, correction)
    return total.compare("oeq", 1).select(x, result)


def _sigmoidal(fit: Fit, slope: float, x: Value) -> Value:
    """An odd function that tends to 1. Past the fit's end it grows linearly, and is cut off."""
    square = _at_most(x * x, fit.high)
    above = x * _polynomial(square, [number * slope for number in fit.numerator])
    return _clamp(above / _polynomial(square, fit.denominator), -1, 1)


def _sinusoid(name: str, phase: float, x: Value) -> Value:
    """`sin(x + phase * pi)`. Half turns are taken off in f64; huge angles go to the library."""
    angle, rounder = x.cast("fpext", "double"), 1.5 * 2.0**52
    rounded = angle.muladd(1 / math.pi, phase) + rounder
    turns = rounded - rounder - phase
    head, tail = _split(math.pi, 29)
    rest = turns.muladd(-tail - _PI_BEYOND_DOUBLE, turns.muladd(-head, angle))
    rest = rest.cast("fptrunc", "float")
    sine = rest * _polynomial(rest * rest, SIN.numerator)
    sign = rounded.cast("bitcast", "i64").cast("trunc", "i32") << 31
    near = (sine.cast("bitcast", "i32") ^ sign).cast("bitcast", "float")
    is_huge = x.intrinsic("fabs").compare("ogt", _LARGEST_ANGLE)
    builder = x.builder

    def with_library() -> list[Value]:
        # A copy made here keeps the call from being hoisted out of the branch.
        pinned = builder.here(f"freeze {x}", x.element, x.lanes)
        return [is_huge.select(call_libm(name, pinned), near)]

    is_rare = is_huge.across("or").intrinsic("expect", 0)
    return builder.branch(is_rare, with_library, lambda: [near])[0]


SINGLE_PRECISION: dict[str, Callable[..., Value]] = {
    "exp": _exp,
    "exp2": _exp2,
    "expm1": _expm1,
    "log": _log,
    "log2": partial(_logarithm, lambda power, rest: rest.muladd(1 / _LOG_2, power)),
    "log1p": _log1p,
    "tanh": partial(_sigmoidal, TANH, 1),
    "erf": partial(_sigmoidal, ERF, 2 / math.sqrt(math.pi)),
    "sin": partial(_sinusoid, "sin", 0),
    "cos": partial(_sinusoid, "cos", 0.5),
}
