"""The scalar functions and conversions of `core/scalars.py`, in `arith` and `math`."""

import math
from collections.abc import Callable
from functools import partial

from torchsmelt.dialects.core import scalars
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.passes.linalg.emitter import INDEX, ScalarValue, floored_quotient, quotient

INTEGER_OF_WIDTH = {8: DType.int8, 16: DType.int16, 32: DType.int32, 64: DType.int64}

_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)
_STIRLING_START = 8
_PIECES_OF_PI = (2**7, 2**16, 2**25)
_FARTHEST_REDUCED = 2**14 * math.pi
_FAR = 2.0**28
"""Past this, a number's square hides a 1 that is added to it."""


def as_integer(index: ScalarValue) -> ScalarValue:
    return index.cast("index_cast", DType.int64)


def as_index(x: ScalarValue) -> ScalarValue:
    return converted(x, DType.int64).cast("index_cast", DType.int64, INDEX)


def converted(x: ScalarValue, target: DType) -> ScalarValue:
    source = x.dtype
    if source is target:
        return x
    is_narrow = [dtype.is_floating_point and dtype.bits == 16 for dtype in (source, target)]
    if any(is_narrow) and DType.float32 not in (source, target):
        return converted(converted(x, DType.float32), target)
    if target is DType.bool:
        return x.differs(0)
    if source.is_floating_point and target.is_floating_point:
        return x.cast("extf" if target.bits > source.bits else "truncf", target)
    if source.is_floating_point:
        through = scalars.truncation_dtype(target)
        limit = 1 << (through.bits - 1)
        fits = _absolute(x) < float(limit)
        return converted(fits.select(x.cast("fptosi", through), -limit), target)
    sign = "s" if source.kind == "signed" else "u"
    if target.is_floating_point:
        return x.cast(f"{sign}itofp", target)
    if source is DType.bool or target.bits > source.bits:
        return x.cast(f"ext{sign}i", target)
    return x.cast("trunci", target) if target.bits < source.bits else reinterpreted(x, target)


def reinterpreted(x: ScalarValue, target: DType) -> ScalarValue:
    """The same bits, as a dtype of the same width."""
    if DType.bool in (x.dtype, target):
        return converted(x, target)
    if x.dtype is target or (x.dtype.is_integer and target.is_integer):
        return ScalarValue(x.emitter, x.value, target)
    return x.cast("bitcast", target)


def _absolute(x: ScalarValue) -> ScalarValue:
    if x.dtype.is_floating_point:
        return x.call("math.absf")
    return x.maximum(0 - x) if x.dtype.kind == "signed" else x


def _shift(function: str, x: ScalarValue, count: ScalarValue) -> ScalarValue:
    """`arith` leaves a shift by the width, or more, undefined."""
    last = x.dtype.bits - 1
    fits = (count >= 0) & (count <= last)
    shifted = x.binary(function, fits.select(count, last))
    return shifted if function == "shr" and x.dtype.kind == "signed" else fits.select(shifted, 0)


def _integer_power(base: ScalarValue, exponent: ScalarValue) -> ScalarValue:
    def step(
        _: object, power: ScalarValue, square: ScalarValue, rest: ScalarValue
    ) -> list[ScalarValue]:
        return [(rest & 1).equals(1).select(power * square, power), square * square, rest >> 1]

    size = base.emitter.size
    first = [base.like(1), base, exponent]
    power = base.emitter.for_loop(size(0), size(base.dtype.bits), step, first)[0]
    # Only 1 and -1 have an integer reciprocal.
    return ((exponent < 0) & _absolute(base).differs(1)).select(0, power)


def _next_after(x: ScalarValue, goal: ScalarValue) -> ScalarValue:
    bits = reinterpreted(x, INTEGER_OF_WIDTH[x.dtype.bits])
    stepped = ((x < goal) ^ (x < 0)).select(bits + 1, bits - 1)
    tiniest = (reinterpreted(goal, bits.dtype) & -(1 << (x.dtype.bits - 1))) | 1
    moved = reinterpreted(x.equals(0).select(tiniest, stepped), x.dtype)
    return (x.differs(x) | goal.differs(goal)).select(math.nan, x.equals(goal).select(goal, moved))


def _log_gamma(x: ScalarValue) -> ScalarValue:
    """Stirling's series, after a small argument has been raised and a negative one reflected."""
    z, product = _absolute(x), x.like(1)
    for _ in range(_STIRLING_START):
        is_small = z < _STIRLING_START
        z, product = is_small.select(z + 1, z), is_small.select(product * z, product)
    series, step = x.like(0), 1 / (z * z)
    for coefficient in reversed(_STIRLING):
        series = series * step + coefficient
    leading = (z - 0.5) * (_log(z) - 1) + (math.log(2 * math.pi) - 1) / 2
    positive = leading + series / z - _log(product)
    sine = (math.pi * _absolute(x - x.call("math.roundeven"))).call("math.sin")
    negative = math.log(math.pi) - _log(sine) - _log(_absolute(x)) - positive
    result = (x.equals(1) | x.equals(2)).select(0, (x < 0).select(negative, positive))
    return _absolute(x).equals(math.inf).select(math.inf, result)


def _complementary_erf(x: ScalarValue) -> ScalarValue:
    """Away from zero, the trapezoid rule on its integral, with a term for the integrand's pole."""
    step, count = (0.5, 12) if x.dtype is DType.float64 else (0.7, 6)
    z = _absolute(x).minimum(30)
    total = 0.5 / (z * z)
    for node in (k * step for k in range(1, count + 1)):
        total = total + math.exp(-node * node) / (z * z + node * node)
    pole = (z < math.pi / step).select(2 / (1 - _exp(z * (2 * math.pi / step))), 0)
    tail = (2 * step / math.pi) * z * total * _exp(0 - z * z) + pole
    return (z < 0.5).select(1 - x.call("math.erf"), (x < 0).select(2 - tail, tail))


def _float_power(base: ScalarValue, exponent: ScalarValue) -> ScalarValue:
    size = _absolute(base)
    power = (size.equals(1) | exponent.equals(0)).select(1, size.call("math.powf", exponent))
    is_odd = _is_whole(exponent) & ~_is_whole(exponent / 2)
    is_complex = (base < 0) & (base > -math.inf) & ~_is_whole(exponent)
    return is_complex.select(math.nan, is_odd.select(_signed(power, base), power))


def _angle(y: ScalarValue, x: ScalarValue) -> ScalarValue:
    rise, run = _absolute(y), _absolute(x)
    acute = (
        rise.equals(run).select(rise.differs(0).select(y.like(1), 0), rise / run).call("math.atan")
    )
    return _signed((_signed(x.like(1), x) < 0).select(math.pi - acute, acute), y)


def _sinusoid(name: str, x: ScalarValue) -> ScalarValue:
    """In f32, take off the nearest zero in pieces, whose products with its number are exact."""
    if x.dtype is not DType.float32:
        return x.call(f"math.{name}")
    phase = 0.5 if name == "cos" else 0
    number = (x * (1 / math.pi) + phase).call("math.roundeven")
    rest, left = x, math.pi
    for scale in _PIECES_OF_PI:
        piece = math.floor(left * scale) / scale
        rest, left = rest - (number - phase) * piece, left - piece
    rest = rest - (number - phase) * left
    sine = _signed(_absolute(rest).call("math.sin"), rest)
    is_near = (_absolute(x) < _FARTHEST_REDUCED) & x.differs(0)
    return is_near.select(_is_whole(number / 2).select(sine, 0 - sine), x.call(f"math.{name}"))


def _hyperbolic_sine(x: ScalarValue) -> ScalarValue:
    grown = x.call("math.expm1")
    return (_absolute(x) < 1).select((grown + grown / (grown + 1)) / 2, x.call("math.sinh"))


def _area_sine(x: ScalarValue) -> ScalarValue:
    z = _absolute(x)
    near = (z + z * z / (1 + (1 + z * z).call("math.sqrt"))).call("math.log1p")
    return _signed((z > _FAR).select(_log(z) + math.log(2), near), x)


def _area_cosine(x: ScalarValue) -> ScalarValue:
    near = (x - 1 + ((x - 1) * (x + 1)).call("math.sqrt")).call("math.log1p")
    return (x < 1).select(math.nan, (x > _FAR).select(_log(x) + math.log(2), near))


def _area_tangent(x: ScalarValue) -> ScalarValue:
    return (x.call("math.log1p") - (0 - x).call("math.log1p")) / 2


def _is_whole(x: ScalarValue) -> ScalarValue:
    return x.equals(x.call("math.floor"))


def _signed(size: ScalarValue, sign: ScalarValue) -> ScalarValue:
    return size.call("math.copysign", sign)


def _exp(x: ScalarValue) -> ScalarValue:
    return x.call("math.exp")


def _log(x: ScalarValue) -> ScalarValue:
    return x.call("math.log")


_Formulas = dict[str, Callable[..., ScalarValue]]

_ANY: _Formulas = {
    "abs": _absolute,
    "not": lambda x: ~x,
    "muladd": lambda x, y, z: x * y + z,
    "where": ScalarValue.select,
}
_ON_INTEGERS: _Formulas = {
    **_ANY,
    "neg": lambda x: 0 - x,
    "truncdiv": quotient,
    "floordiv": floored_quotient,
    "fmod": lambda x, y: x - quotient(x, y) * y,
    "pow": _integer_power,
    "shift_left": partial(_shift, "shl"),
    "shift_right": partial(_shift, "shr"),
}
_ON_FLOATS: _Formulas = {
    **_ANY,
    "neg": lambda x: x.call("arith.negf"),
    "fmod": lambda x, y: x.binary("rem", y),
    "round": lambda x: x.call("math.roundeven"),
    "nextafter": _next_after,
    "lgamma": _log_gamma,
    # `math` has these, but IREE 3.14 cannot compile the first two, and errs in the rest.
    "erfc": _complementary_erf,
    "log10": lambda x: _log(x) / math.log(10),
    "pow": _float_power,
    "atan2": _angle,
    "sin": partial(_sinusoid, "sin"),
    "cos": partial(_sinusoid, "cos"),
    "tan": lambda x: _sinusoid("sin", x) / _sinusoid("cos", x),
    "sinh": _hyperbolic_sine,
    "asinh": _area_sine,
    "acosh": _area_cosine,
    "atanh": _area_tangent,
}
_INSTRUCTIONS = ("add", "sub", "mul", "div", "maximum", "minimum", "and", "or", "xor")


def applied(function: str, first: ScalarValue, *others: ScalarValue) -> ScalarValue:
    """A scalar function that has no formula here is the `math` op of its name."""
    formulas = _ON_FLOATS if first.dtype.is_floating_point else _ON_INTEGERS
    if function in formulas:
        return formulas[function](first, *others)
    if scalars.SCALAR_FUNCTIONS[function].is_predicate:
        return first.compare(function, *others)
    if function in _INSTRUCTIONS:
        return first.binary(function, *others)
    return first.call(f"math.{function}", *others)
