"""The scalar functions on complex numbers, each from the real and imaginary parts of its operands.

Branch cuts are those of C, where the sign of a zero says from which side a cut is approached. No
intermediate value overflows far ahead of the result.
"""

import math
from collections.abc import Callable
from typing import TypeAlias

from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.semantics.tensor import Operand, Tensor, elementwise, where

Parts: TypeAlias = tuple[Tensor, Tensor]

_LARGEST_EXPONENT = {DType.float32: 88.0, DType.float64: 709.0}
_FAR = 2.0**32
"""Beside the square of this, one is lost even in double precision."""


def hypot(x: Tensor, y: Tensor) -> Tensor:
    longer, _, ratio = _sides(x, y)
    return where(_is_infinite(x, y), math.inf, longer * (1 + ratio * ratio).sqrt())


def _sides(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The larger magnitude, the smaller, and the second over the first."""
    longer, shorter = x.abs().maximum(y.abs()), x.abs().minimum(y.abs())
    return longer, shorter, where(longer == 0, 0.0, shorter / longer)


def _is_infinite(x: Tensor, y: Tensor) -> Tensor:
    return (x.abs() == math.inf) | (y.abs() == math.inf)


def _with_sign(magnitude: Operand, sign: Tensor) -> Tensor:
    return elementwise("copysign", magnitude, sign)


def _atan2(y: Tensor, x: Tensor) -> Tensor:
    return elementwise("atan2", y, x)


def _times(x: Tensor, y: Tensor) -> Tensor:
    """A product in which a zero wins over an infinity or a NaN."""
    return where((x == 0) | (y == 0), _with_sign(0.0, x) * _with_sign(0.0, y), x * y)


def _multiply(a: Tensor, b: Tensor, c: Tensor, d: Tensor) -> Parts:
    return a * c - b * d, a * d + b * c


def _divide(a: Tensor, b: Tensor, c: Tensor, d: Tensor) -> Parts:
    """Smith's method: both sides are first divided by the divisor's larger part."""
    is_wide, is_zero = c.abs() >= d.abs(), (c == 0) & (d == 0)
    ratio = where(is_zero, 0.0, where(is_wide, d, c) / where(is_wide, c, d))
    p, q = where(is_wide, 1.0, ratio), where(is_wide, ratio, 1.0)
    scale = 1 / where(is_zero, 0.0, c * p + d * q)
    return where(is_zero, a, a * p + b * q) * scale, where(is_zero, b, b * p - a * q) * scale


def _exp(x: Tensor, y: Tensor) -> Parts:
    # A magnitude that overflows is applied in two halves, as a part may still be in range.
    is_large = x > _LARGEST_EXPONENT[x.dtype]
    first = where(is_large, x * 0.5, x).exp()
    second = where(is_large, first, 1.0)
    y = where((x == -math.inf) & ~(y.abs() < math.inf), 0.0, y)
    real = where((x == math.inf) & ~(y.abs() < math.inf), x, first * y.cos() * second)
    return real, where(y == 0, y, first * y.sin() * second)


def _expm1(x: Tensor, y: Tensor) -> Parts:
    half_sine = (y * 0.5).sin()
    return x.expm1() * y.cos() - 2 * half_sine * half_sine, x.exp() * y.sin()


def _log(x: Tensor, y: Tensor) -> Parts:
    longer, shorter, ratio = _sides(x, y)
    is_near_one = (longer > 0.5) & (longer < 2)
    excess = where(is_near_one, (longer - 1) * (longer + 1) + shorter * shorter, ratio * ratio)
    magnitude = where(is_near_one, 0.0, longer.log()) + 0.5 * excess.log1p()
    return where(_is_infinite(x, y), math.inf, magnitude), _atan2(y, x)


def _log1p(x: Tensor, y: Tensor) -> Parts:
    magnitude, angle = _log(1 + x, y)
    is_small = x.abs().maximum(y.abs()) < 0.5
    return where(is_small, 0.5 * (x * (2 + x) + y * y).log1p(), magnitude), angle


def _log_in_base(base: float) -> Callable[[Tensor, Tensor], Parts]:
    def log(x: Tensor, y: Tensor) -> Parts:
        magnitude, angle = _log(x, y)
        return magnitude / math.log(base), angle / math.log(base)

    return log


def _sqrt(x: Tensor, y: Tensor) -> Parts:
    """The larger part of the root is a sum that cannot cancel, and the other follows from it."""
    is_large = x.abs().maximum(y.abs()) > 1
    scale, unscale = (where(is_large, *pair).to(x.dtype) for pair in ((0.25, 4.0), (2.0, 0.5)))
    larger = ((x.abs() * scale + hypot(x * scale, y * scale)) * 0.5).sqrt() * unscale
    smaller = where(larger == 0, 0.0, y.abs() / (2 * larger))
    larger, smaller = (where(y.abs() == math.inf, math.inf, part) for part in (larger, smaller))
    return where(x < 0, smaller, larger), _with_sign(where(x < 0, larger, smaller), y)


def _pow(a: Tensor, b: Tensor, c: Tensor, d: Tensor) -> Parts:
    return _exp(*_multiply(*_log(a, b), c, d))


def _sinh(x: Tensor, y: Tensor) -> Parts:
    sinh, cosh = elementwise("sinh", x), elementwise("cosh", x)
    return _times(sinh, y.cos()), _times(cosh, y.sin())


def _cosh(x: Tensor, y: Tensor) -> Parts:
    sinh, cosh = elementwise("sinh", x), elementwise("cosh", x)
    return _times(cosh, y.cos()), _times(sinh, y.sin())


def _tanh(x: Tensor, y: Tensor) -> Parts:
    y = where((x.abs() == math.inf) & ~(y.abs() < math.inf), 0.0, y)
    tanh, sech = x.tanh(), 1 / elementwise("cosh", x)
    sine, cosine = y.sin() * sech, y.cos() * sech
    divisor = tanh * tanh + cosine * cosine
    return where(x == 0, x, tanh / divisor), where(y == 0, y, sine * cosine / divisor)


def _asin(x: Tensor, y: Tensor) -> Parts:
    """As Kahan has it, from the roots of 1 - z and 1 + z."""
    (a, b), (c, d) = _sqrt(1 - x, -y), _sqrt(1 + x, y)
    is_infinite = _is_infinite(x, y)
    angle = _atan2(x, where(is_infinite, y.abs(), a * c - b * d))
    height = where(is_infinite, math.inf, elementwise("asinh", a * d - b * c))
    return where(x == 0, x, angle), _with_sign(height, y)


def _acos(x: Tensor, y: Tensor) -> Parts:
    (a, _), (c, _) = _sqrt(1 - x, -y), _sqrt(1 + x, y)
    angle = where(_is_infinite(x, y), _atan2(y.abs(), x), 2 * _atan2(a, c))
    return where(x == 0, math.pi / 2, angle), -_asin(x, y)[1]


def _acosh(x: Tensor, y: Tensor) -> Parts:
    angle, height = _acos(x, y)
    return height.abs(), _with_sign(angle, y)


def _atanh(x: Tensor, y: Tensor) -> Parts:
    radius, gap = hypot(x, y), hypot(1 - x.abs(), y)
    is_far = radius > _FAR
    near = 0.25 * (4 * x.abs() / (gap * gap)).log1p()
    near = where(gap < 1 / _FAR, 0.5 * (math.log(2) - gap.log()), near)
    far = where((radius == math.inf) | (x == 0), 0.0, x / radius / radius)
    angle = 0.5 * _atan2(2 * y, (1 - x) * (1 + x) - y * y)
    angle = where(is_far & (y == y), _with_sign(math.pi / 2, y), angle)
    return _with_sign(where(is_far | (x == 0), far, near), x), angle


def _mirrored(function: Callable[[Tensor, Tensor], Parts]) -> Callable[[Tensor, Tensor], Parts]:
    """Exchanging the parts, before and after, turns an odd circular function into a hyperbolic."""
    return lambda x, y: function(y, x)[::-1]


COMPLEX_FUNCTIONS: dict[str, Callable[..., Parts | Tensor]] = {
    "add": lambda a, b, c, d: (a + c, b + d),
    "sub": lambda a, b, c, d: (a - c, b - d),
    "neg": lambda x, y: (-x, -y),
    "mul": _multiply,
    "div": _divide,
    "pow": _pow,
    "eq": lambda a, b, c, d: (a == c) & (b == d),
    "ne": lambda a, b, c, d: (a != c) | (b != d),
    "abs": hypot,
    "sqrt": _sqrt,
    "exp": _exp,
    "exp2": lambda x, y: _exp(x * math.log(2), y * math.log(2)),
    "expm1": _expm1,
    "log": _log,
    "log2": _log_in_base(2),
    "log10": _log_in_base(10),
    "log1p": _log1p,
    "sinh": _sinh,
    "cosh": _cosh,
    "tanh": _tanh,
    "sin": _mirrored(_sinh),
    "cos": lambda x, y: _cosh(-y, x),
    "tan": _mirrored(_tanh),
    "asin": _asin,
    "acos": _acos,
    "atan": _mirrored(_atanh),
    "asinh": _mirrored(_asin),
    "acosh": _acosh,
    "atanh": _atanh,
}
"""Those that are missing, such as `lt` and `floor`, have no meaning for complex numbers."""
