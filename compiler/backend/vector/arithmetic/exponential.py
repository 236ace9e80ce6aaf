"""Exponentials, logarithms, powers and the hyperbolic functions."""

import math
from collections.abc import Callable
from decimal import Context, Decimal
from fractions import Fraction

from torchsmelt.backend.vector.arithmetic.floats import (
    as_bits,
    as_float,
    bias,
    clamp,
    exact_product,
    exact_sum,
    magnitude,
    mantissa_bits,
    polynomial,
    with_sign,
)
from torchsmelt.backend.vector.builder import Value
from torchsmelt.dialects.core.coefficients import ATANH, ATANH_REST, EXP, EXPM1, LOG1P

_EXACT_LOG_2, _EXACT_LOG_10 = (Fraction(Decimal(n).ln(Context(40))) for n in (2, 10))
_LOG_2 = math.log(2)
_LARGEST_COUNT = 64
_HUGE = 2.0**60
"""Beside this 1 counts for nothing, and its square does not overflow."""


def _split(x: Value, number: Fraction) -> tuple[float, float]:
    """A head so short that its product with any exponent of a float is exact, and the rest."""
    scale = 2 ** (15 if x.bits == 32 else 41)
    head = math.floor(number * scale) / scale
    return head, float(number - Fraction(head))


def _rounder(x: Value) -> float:
    """Adding this rounds to an integer, and leaves that plus twice the bias in the low bits."""
    return 1.5 * 2.0 ** mantissa_bits(x) + 2 * bias(x)


def _scaled(x: Value, rounded: Value) -> Value:
    """`x * 2 ** (rounded - _rounder(x))`, rounded once even if that is a denormal."""
    if x.lanes * x.bits == 512 and x.builder.cpu.target.startswith("avx512"):
        power = (rounded - _rounder(x)).spread(x.lanes)
        name = f"llvm.x86.avx512.mask.scalef.p{'s' if x.bits == 32 else 'd'}.512"
        text = f"call {x.type} @{name}({x}, {power}, {x}, i{x.lanes} -1, i32 4)"
        return x.builder.pure(text, x.element, x.lanes, x, power)
    bits = as_bits(rounded)
    for exponent in (bits >> 1, bits - (bits >> 1)):
        x = x * as_float(exponent << mantissa_bits(x))
    return x


def _power_of_two(rounded: Value, shift: int = 0) -> Value:
    """`2 ** (rounded - _rounder(rounded) + shift)`, which must be a normal number."""
    return as_float((as_bits(rounded) + (shift - bias(rounded))) << mantissa_bits(rounded))


def _in_range(x: Value, unit: float) -> Value:
    """No further out than where its exponential is sure to be zero or infinite."""
    return clamp(x, -(bias(x) + mantissa_bits(x) + 1) * unit, (bias(x) + 2) * unit)


def _reduced(x: Value) -> tuple[Value, Value]:
    """The nearest multiple of log(2), for `_scaled`, and what is left."""
    rounded = x.muladd(1 / _LOG_2, _rounder(x))
    for part in _split(x, _EXACT_LOG_2):
        x = (rounded - _rounder(x)).muladd(-part, x)
    return rounded, x


def exp(x: Value) -> Value:
    rounded, rest = _reduced(_in_range(x, _LOG_2))
    return _scaled(polynomial(rest, EXP[x.bits].numerator), rounded)


def exp2(x: Value) -> Value:
    x = _in_range(x, 1)
    rounded = x + _rounder(x)
    coefficients = [number * _LOG_2**power for power, number in enumerate(EXP[x.bits].numerator)]
    return _scaled(polynomial(x - (rounded - _rounder(x)), coefficients), rounded)


def exp_of_sum(x: Value, small: Value, factor: Value | None = None) -> Value:
    """`exp(x + small) * factor`. Without a factor, a result that a float can hold is exact."""
    x, (head, tail) = _in_range(x, _LOG_2), _split(x, _EXACT_LOG_2)
    rounded = x.muladd(1 / _LOG_2, _rounder(x))
    count = rounded - _rounder(x)
    rest, error = exact_sum(count.muladd(-head, x), count.muladd(-tail, small))
    series = polynomial(rest, EXPM1[x.bits].numerator[1:])
    linear, lost = exact_sum(x.like(1), rest)
    result = linear + (rest * rest).muladd(series, error.muladd(linear, lost))
    return _scaled(result * factor if factor else result, rounded)


def _quarter_of_expm1(x: Value) -> Value:
    """This is finite wherever sinh is. It loses the last bits of a denormal."""
    rounded, rest = _reduced(clamp(x, -40, (bias(x) + 2.4) * _LOG_2))
    excess = (rest * rest).muladd(polynomial(rest, EXPM1[x.bits].numerator[1:]), rest)
    scale = _power_of_two(rounded, -2)
    return scale.muladd(excess, scale - 0.25)


def _unless_tiny(x: Value, result: Value) -> Value:
    """For a function that leaves zero with a slope of one."""
    return magnitude(x).compare("olt", 1 / _HUGE).select(x, result)


def expm1(x: Value) -> Value:
    return _unless_tiny(x, _quarter_of_expm1(x) * 4)


def sinh(x: Value) -> Value:
    quarter = _quarter_of_expm1(magnitude(x))
    return _unless_tiny(x, with_sign(quarter.muladd(2, quarter / (quarter + 0.25) * 0.5), x))


def cosh(x: Value) -> Value:
    half = _quarter_of_expm1(magnitude(x)).muladd(2, 0.5)
    return half + x.like(0.25) / half


def tanh(x: Value) -> Value:
    quarter = _quarter_of_expm1(magnitude(x) * 2)
    return _unless_tiny(x, with_sign(quarter / (quarter + 0.5), x))


def _parts(x: Value, may_be_denormal: bool = True) -> tuple[Value, Value]:
    """The power of two nearest to a positive `x`, and by how much their ratio exceeds one."""
    places, offset = mantissa_bits(x), x.like(2.0 ** mantissa_bits(x) + bias(x))
    if may_be_denormal:
        is_denormal = x.compare("olt", 2.0 ** (1 - bias(x)))
        x = is_denormal.select(x * 2.0**places, x)
        offset = is_denormal.select(2.0**places + bias(x) + places, offset)
    gap = round((2 - 2**0.5) * 2**places)  # From the bits of the root of a half to those of one.
    bits = as_bits(x) + gap
    # AVX2 can neither shift a signed 64-bit integer nor convert one.
    power = as_float((bits >> places) | (bias(x) + places << places)) - offset
    return power, as_float((bits & (1 << places) - 1) + ((bias(x) << places) - gap)) - 1


def _log_near_one(excess: Value, bits: int) -> Value:
    """`log(1 + excess)`, for a result of so many bits."""
    if excess.bits == 32:
        return (excess * excess).muladd(polynomial(excess, LOG1P[32].numerator[1:]), excess)
    # It is 2 * atanh(ratio), and 2 * ratio is excess - ratio * excess.
    ratio = excess / (excess + 2)
    series = polynomial(ratio * ratio, [2 * number for number in ATANH[bits].numerator[1:]])
    return ratio.muladd((ratio * ratio).muladd(series, -excess), excess)


def _with_ends(x: Value, logarithm: Value) -> Value:
    """For an `x` that is not negative."""
    return x.compare("oeq", 0).select(-math.inf, x.compare("olt", math.inf).select(logarithm, x))


def _logarithm(x: Value, join: Callable[[Value, Value], Value]) -> Value:
    """`join` takes the power of two nearest to `x`, and the natural logarithm of what is left."""
    power, excess = _parts(x)
    result = _with_ends(x, join(power, _log_near_one(excess, x.bits)))
    return x.compare("olt", 0).select(math.nan, result)


def log(x: Value) -> Value:
    head, tail = _split(x, _EXACT_LOG_2)
    return _logarithm(x, lambda power, rest: power.muladd(head, power.muladd(tail, rest)))


def log2(x: Value) -> Value:
    return _logarithm(x, lambda power, rest: rest.muladd(1 / _LOG_2, power))


def log10(x: Value) -> Value:
    (head, tail), scale = _split(x, _EXACT_LOG_2 / _EXACT_LOG_10), float(1 / _EXACT_LOG_10)
    return _logarithm(x, lambda power, rest: power.muladd(head, rest.muladd(scale, power * tail)))


def log1p(x: Value) -> Value:
    total = x + 1
    correction = (x - (total - 1)) / total
    result = log(total) + correction.compare("uno", 0).select(0, correction)
    return total.compare("oeq", 1).select(x, result)


def _log1p_or_of_twice(x: Value, excess: Value) -> Value:
    """`log(1 + excess)`, which tends to `log(2 * x)`, and may overflow before that does."""
    is_huge = x.compare("ogt", _HUGE)
    return log1p(is_huge.select(x, excess)) + is_huge.select(x.like(_LOG_2), 0)


def asinh(x: Value) -> Value:
    size, square = magnitude(x), x * x
    excess = size + square / ((square + 1).intrinsic("sqrt") + 1)
    return with_sign(_log1p_or_of_twice(size, excess), x)


def acosh(x: Value) -> Value:
    result = _log1p_or_of_twice(x, (x - 1) + ((x - 1) * (x + 1)).intrinsic("sqrt"))
    return x.compare("olt", 1).select(math.nan, result)


def atanh(x: Value) -> Value:
    size = magnitude(x)
    return with_sign(log1p(size * 2 / (x.like(1) - size)) * 0.5, x)


def _single_power(size: Value, exponent: Value) -> Value:
    """In f64, with polynomials that are only as long as an f32 result needs."""
    size, exponent = (x.cast("fpext", "double") for x in (size, exponent))
    power, excess = _parts(size, may_be_denormal=False)
    logarithm = _with_ends(size, _log_near_one(excess, 32).muladd(1 / _LOG_2, power))
    scaled = clamp(logarithm * exponent, -200, 200)
    rounded = scaled + _rounder(scaled)
    series = [1, *(n * _LOG_2**power for power, n in enumerate(EXPM1[32].numerator, 1))]
    fraction = polynomial(scaled - (rounded - _rounder(scaled)), series)
    return (fraction * _power_of_two(rounded)).cast("fptrunc", "float")


def _double_power(size: Value, exponent: Value) -> Value:
    """The exponent magnifies the logarithm's error, so that is kept as a sum of two floats."""
    power, excess = _parts(size)
    reciprocal = size.like(1) / (excess + 2)
    ratio = excess * reciprocal
    ratio_error = (-ratio).muladd(excess, ratio.muladd(-2, excess)) * reciprocal
    square, square_error = exact_product(ratio, ratio)
    cube, cube_error = exact_product(square, ratio)
    term, small = exact_product(cube, 2 / 3)
    small = square_error.muladd(ratio, cube_error).muladd(2 / 3, small)
    series = polynomial(square, [0.4 * number for number in ATANH_REST[64].numerator])
    small = cube.muladd(series.muladd(square, float(Fraction(2, 3) - Fraction(2 / 3))), small)
    small = square.muladd(square.muladd(2, 2), 2).muladd(ratio_error, small)
    head, tail = _split(size, _EXACT_LOG_2)
    total, first_error = exact_sum(power * head, ratio * 2)
    total, second_error = exact_sum(total, term)
    total, small = exact_sum(total, power.muladd(tail, first_error + second_error) + small)
    product, error = exact_product(_with_ends(size, total), exponent)
    is_in_range = magnitude(product).compare("olt", 1000)
    return exp_of_sum(product, is_in_range.select(small.muladd(exponent, error), 0))


def _whole_power(x: Value, count: int) -> Value:
    """By squaring. The products of an f32 are made in f64, so that it is rounded only once."""
    wide = result = x.cast("fpext", "double")
    for bit in f"{abs(count):b}"[1:]:
        result = result * result * wide if bit == "1" else result * result
    return (result if count > 0 else wide.like(1) / result).cast("fptrunc", x.element)


def power(x: Value, y: Value) -> Value:
    if x.bits == 32 and y.number is not None and abs(y.number) in range(1, _LARGEST_COUNT + 1):
        return _whole_power(x, int(y.number))
    # A larger exponent is even too, and gives the same zero, one or infinity.
    y = clamp(y, -(2.0**100), 2.0**100)
    result = (_single_power if x.bits == 32 else _double_power)(magnitude(x), y)
    is_whole, is_even = (n.intrinsic("rint").compare("oeq", n) for n in (y, y * 0.5))
    result = (is_whole & ~is_even).select(with_sign(result, x), result)
    is_complex = x.compare("olt", 0) & x.compare("ogt", -math.inf) & ~is_whole
    is_one = x.compare("oeq", 1) | y.compare("oeq", 0)
    return is_one.select(1, is_complex.select(math.nan, result))
