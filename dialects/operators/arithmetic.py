"""Elementwise arithmetic, rounding and the elementary functions."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from functools import partial

from torchsmelt.dialects.semantics import (
    DType,
    Number,
    Operand,
    Tensor,
    as_tensor,
    complex_of,
    composite,
    elementwise,
    full,
    is_constant,
    require,
    require_float,
    result_type,
    where,
)
from torchsmelt.dialects.semantics.pairs import elementary
from torchsmelt.dialects.semantics.promotion import category, promote_types

_OVERLOADS = ("Tensor", "Scalar")


def overloads(*names: str, suffixes: tuple[str, ...] = _OVERLOADS) -> list[str]:
    return [f"aten.{name}.{suffix}" for name in names for suffix in suffixes]


def promoted(*operands: Operand) -> list[Tensor]:
    dtype = result_type(*operands)
    return [as_tensor(x, dtype) for x in operands]


def promoted_to_float(*operands: Operand) -> list[Tensor]:
    dtype = result_type(*operands, 0.0)
    return [as_tensor(x, dtype) for x in operands]


def scaled(x: Operand, factor: Number, dtype: DType) -> Operand:
    """Apply an `alpha` or `beta`, which takes no part in promotion."""
    if is_constant(factor, 1):
        return x
    own = result_type(factor)
    fits = category(own) <= max(category(dtype), category(DType.int64))
    require(fits, f"a {own.kind} cannot scale a tensor of {dtype}")
    return as_tensor(x, dtype) * (as_tensor(factor, dtype) if dtype is DType.bool else factor)


@composite(*overloads("add"))
def add(x: Operand, y: Operand, alpha: Number = 1) -> Tensor:
    return elementwise("add", x, scaled(y, alpha, result_type(x, y)))


@composite(*overloads("sub", "subtract"))
def sub(x: Operand, y: Operand, alpha: Number = 1) -> Tensor:
    return elementwise("sub", x, scaled(y, alpha, result_type(x, y)))


@composite(*overloads("rsub"))
def rsub(x: Operand, y: Operand, alpha: Number = 1) -> Tensor:
    return sub(y, x, alpha)


@composite(*overloads("div", "divide", "true_divide"))
@composite(*overloads("div", "divide", suffixes=("Tensor_mode", "Scalar_mode")))
def div(x: Operand, y: Operand, rounding_mode: str | None = None) -> Tensor:
    if rounding_mode is None:
        return elementwise("div", x, y)
    if rounding_mode == "floor":
        return floor_divide(x, y)
    require(rounding_mode == "trunc", f'expected "trunc" or "floor", got "{rounding_mode}"')
    if not result_type(x, y).is_floating_point:
        return elementwise("truncdiv", x, y)
    # Eager rounds a 16-bit quotient before it truncates, unless the divisor is a single number.
    is_single = not isinstance(y, Tensor) or y.numel() == 1
    return (div(x, y) if is_single else div(x, y).rounded()).trunc()


@composite("aten.floor_divide", "aten.floor_divide.Scalar")
def floor_divide(x: Operand, y: Operand) -> Tensor:
    if not result_type(x, y).is_floating_point:
        return elementwise("floordiv", x, y)
    # The floor of a rounded quotient can be one too high, so start from the exact remainder.
    x, y = promoted(x, y)
    rest = elementwise("fmod", x, y)
    quotient = ((x - rest) / y).round()
    quotient = where((rest != 0) & ((rest < 0) != (y < 0)), quotient - 1, quotient)
    return where(y == 0, x / y, where(quotient == 0, copysign(0.0, x / y), quotient))


@composite(*overloads("remainder"), "aten.remainder.Scalar_Tensor")
def remainder(x: Operand, y: Operand) -> Tensor:
    x, y = promoted(x, y)
    return x % y


@composite(*overloads("fmod"))
def fmod(x: Operand, y: Operand) -> Tensor:
    return elementwise("fmod", *promoted(x, y))


_CHEAP_POWERS: dict[float, Callable[[Tensor], Tensor]] = {
    0: lambda x: full(x.shape, 1, x.dtype),
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    0.5: lambda x: x.sqrt(),
    -0.5: lambda x: 1 / x.sqrt(),
    -1: lambda x: 1 / x,
    -2: lambda x: 1 / (x * x),
}


@composite("aten.pow.Tensor_Scalar", "aten.pow.Tensor_Tensor", "aten.pow.Scalar")
def power(base: Operand, exponent: Operand) -> Tensor:
    if isinstance(exponent, int | float):
        base = as_tensor(base, result_type(base, exponent))
        require(base.dtype.is_inexact or exponent >= 0, "an integer has no negative power")
        if exponent in _CHEAP_POWERS:
            return _CHEAP_POWERS[exponent](base)
    return elementwise("pow", base, exponent)


@composite(*overloads("float_power", suffixes=("Tensor_Tensor", "Tensor_Scalar", "Scalar")))
def float_power(base: Operand, exponent: Operand) -> Tensor:
    dtype = promote_types(result_type(base, exponent), DType.float64)
    exponent = exponent.to(dtype) if isinstance(exponent, Tensor) else exponent
    return power(as_tensor(base, dtype), exponent)


@composite("aten.ldexp.Tensor")
def ldexp(x: Tensor, exponent: Tensor) -> Tensor:
    if x.dtype.is_floating_point and exponent.dtype.is_integer:
        return (x.to(DType.float64) * 2.0 ** exponent.to(DType.float64)).to(x.dtype)
    return x * (2.0**exponent).rounded()


@composite(*overloads("copysign"))
def copysign(magnitude: Operand, sign: Operand) -> Tensor:
    return elementwise("copysign", magnitude, sign)


@composite("aten.nextafter")
def nextafter(x: Tensor, target: Tensor) -> Tensor:
    x, target = promoted(x, target)
    wide = elementwise("nextafter", x, target)
    if x.dtype.bits > 16:
        return wide
    # A step in f32 shows the direction, but rounds back. Floats of one sign count up as their bits.
    bits = copysign(x, wide).bitcast(DType.int16)
    stepped = where(wide.abs() > x.abs(), bits + 1, bits - 1).bitcast(x.dtype)
    return where((x < target) | (x > target), stepped, wide)


@composite("aten.abs", "aten.absolute")
def absolute(x: Tensor) -> Tensor:
    return x if x.dtype in (DType.bool, DType.uint8) else x.abs()


@composite("aten.sgn")
def unit(x: Tensor) -> Tensor:
    if not x.dtype.is_complex:
        return sign(x)
    return where(x == 0, 0, complex_of(x.real / x.abs(), x.imag / x.abs()))


@composite("aten.sign")
def sign(x: Tensor) -> Tensor:
    return x if x.dtype is DType.bool else (x > 0).to(x.dtype) - (x < 0).to(x.dtype)


@composite("aten.angle")
def angle(x: Tensor) -> Tensor:
    if x.dtype.is_complex:
        return elementwise("atan2", x.imag, x.real)
    x = x.to_float()
    return where(x != x, x, (x < 0).to(x.dtype) * math.pi)


def _rounding(function: str, x: Tensor) -> Tensor:
    return x if x.dtype.is_integer else elementwise(function, x)


@composite("aten.round.decimals", "aten.special_round")
def round_decimals(x: Tensor, decimals: int = 0) -> Tensor:
    if decimals == 0:
        return _rounding("round", x)
    unit = 10.0 ** abs(decimals) if abs(decimals) <= sys.float_info.max_10_exp else math.inf
    return (x * unit).round() / unit if decimals > 0 else (x / unit).round() * unit


@composite("aten.clamp", "aten.clamp.Tensor", "aten.clip", "aten.clip.Tensor")
def clamp(x: Tensor, low: Operand | None = None, high: Operand | None = None) -> Tensor:
    bounds = [bound for bound in (low, high) if bound is not None]
    require(len(bounds) > 0, "expected a lower or an upper bound")
    return x.to(result_type(x, *bounds)).clamp(low, high)


def _ignoring_nan(function: str, x: Tensor, y: Tensor) -> Tensor:
    x, y = promoted(x, y)
    extreme = elementwise(function, x, y)
    return where(x != x, y, where(y != y, x, extreme)) if x.dtype.is_floating_point else extreme


@composite(*overloads("lerp"))
def lerp(start: Tensor, end: Tensor, weight: Operand) -> Tensor:
    # Measured from the nearer end, both ends are met exactly.
    if isinstance(weight, int | float):
        gap = end - start
        return start + gap * weight if abs(weight) < 0.5 else end - gap * (1 - weight)
    start, end, weight = promoted(start, end, weight)
    is_near = weight.abs() < 0.5
    return where(is_near, start, end) + (end - start) * where(is_near, weight, weight - 1)


@composite("aten.addcmul")
def addcmul(x: Tensor, left: Tensor, right: Tensor, value: Number = 1) -> Tensor:
    x, left, right = promoted(x, left, right)
    return x + left * _factor(value, x.dtype) * right


@composite("aten.addcdiv")
def addcdiv(x: Tensor, dividend: Tensor, divisor: Tensor, value: Number = 1) -> Tensor:
    x, dividend, divisor = promoted(x, dividend, divisor)
    return x + dividend * value / divisor


def _factor(value: Number, dtype: DType) -> Operand:
    return value if dtype.is_inexact else as_tensor(value, dtype)


@composite("aten.hypot")
def hypot(x: Tensor, y: Tensor) -> Tensor:
    return elementary.hypot(*map(require_float, promoted_to_float(x, y)))


def log_add_exp(log_base: float, x: Tensor, y: Tensor) -> Tensor:
    x, y = promoted_to_float(x, y)
    if x.dtype.is_complex:
        require(log_base == 1, "only the natural logarithm is defined for complex numbers")
        high, low = (where(x.real < y.real, *pair) for pair in ((y, x), (x, y)))
        return where(low.real == -math.inf, high, high + (low - high).exp().log1p())
    # Equal infinities have no difference.
    gap = where(x == y, 0.0, (x - y).abs())
    return x.maximum(y) + (gap * -log_base).exp().log1p() / log_base


@composite("aten.nan_to_num")
def nan_to_num(
    x: Tensor, nan: Number | None = None, high: Number | None = None, low: Number | None = None
) -> Tensor:
    if x.dtype.is_complex:
        return complex_of(*(nan_to_num(part, nan, high, low) for part in (x.real, x.imag)))
    if not x.dtype.is_floating_point:
        return x
    largest = LARGEST_FLOAT[x.dtype]
    finite = where(x == math.inf, largest if high is None else high, x)
    finite = where(x == -math.inf, -largest if low is None else low, finite)
    return where(x != x, 0.0 if nan is None else nan, finite)


LARGEST_FLOAT = {
    DType.float16: (2 - 2.0**-10) * 2.0**15,
    DType.bfloat16: (2 - 2.0**-7) * 2.0**127,
    DType.float32: (2 - 2.0**-23) * 2.0**127,
    DType.float64: (2 - 2.0**-52) * 2.0**1023,
}

_INVERSES = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
_ELEMENTARY = (*_INVERSES, "sqrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p")
_SCALAR_FUNCTION_OF = {
    **{f"aten.{name}": name for name in (*_ELEMENTARY, "erf", "erfc", "lgamma")},
    **{f"aten.{prefix}{name}": f"a{name}" for name in _INVERSES for prefix in ("a", "arc")},
    **{f"aten.special_{name}": name for name in ("exp2", "expm1", "log1p", "erf", "erfc")},
    **dict.fromkeys(overloads("mul", "multiply"), "mul"),
    **dict.fromkeys(["aten.neg", "aten.negative"], "neg"),
    **dict.fromkeys(["aten.atan2", "aten.arctan2"], "atan2"),
    **dict.fromkeys(["aten.maximum", "aten.max.other"], "maximum"),
    **dict.fromkeys(["aten.minimum", "aten.min.other"], "minimum"),
    **dict.fromkeys(["aten.clamp_min", "aten.clamp_min.Tensor"], "maximum"),
    **dict.fromkeys(["aten.clamp_max", "aten.clamp_max.Tensor"], "minimum"),
    "aten.special_gammaln": "lgamma",
    "prims.sqrt": "sqrt",
}

COMPOSITES: dict[str, Callable[..., Tensor]] = {
    **{name: partial(elementwise, function) for name, function in _SCALAR_FUNCTION_OF.items()},
    **{f"aten.{name}": partial(_rounding, name) for name in ("floor", "ceil", "trunc", "round")},
    "aten.fix": partial(_rounding, "trunc"),
    "aten.frac": lambda x: x - x.trunc(),
    "aten.square": lambda x: power(x, 2),
    "aten.reciprocal": lambda x: 1 / x,
    "aten.rsqrt": lambda x: 1 / x.sqrt(),
    "aten.deg2rad": lambda x: x * (math.pi / 180),
    "aten.rad2deg": lambda x: x * (180 / math.pi),
    "aten.heaviside": lambda x, at_zero: where(x == 0, at_zero, (x > 0).to(x.dtype)),
    "aten.fmax": partial(_ignoring_nan, "maximum"),
    "aten.fmin": partial(_ignoring_nan, "minimum"),
    "aten.logaddexp": partial(log_add_exp, 1.0),
    "aten.logaddexp2": partial(log_add_exp, math.log(2)),
}
