"""Special functions of probability: the relatives of the logarithm, of gamma and of erf."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache, partial, reduce

from torchsmelt.dialects import semantics
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.coefficients import ERFINV, ERFINV_TAIL
from torchsmelt.dialects.core.dtypes import computation_dtype
from torchsmelt.dialects.operators.arithmetic import promoted_to_float
from torchsmelt.dialects.semantics import DType, Operand, Size, Tensor, composite, require, where
from torchsmelt.dialects.semantics.definitions import Definition

_SHIFT = 9
"""How many terms of a sum are added directly, before an asymptotic series takes over."""

_CORRECTIONS = 7
_MOST_FACTORS = 6
_ERFC_UNDERFLOW = 25
_LARGE_SHAPE = 10_000


def in_double(function: Callable[..., Tensor]) -> Definition:
    """Define an op by a formula that needs f64's precision and range to give f32's."""

    def definition(*operands: Operand) -> Tensor:
        floats = promoted_to_float(*operands)
        return function(*(x.rounded().to(DType.float64) for x in floats)).to(floats[0].dtype)

    return definition


def polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    """The first coefficient is the constant."""
    result = semantics.as_tensor(coefficients[-1], x.dtype)
    for coefficient in reversed(coefficients[:-1]):
        result = result * x + coefficient
    return result


def largest_count(counts: Tensor) -> Size:
    """How many turns a loop needs for every element to have had its own count of them."""
    most = counts.to(DType.int64).flatten().pad([0], [1]).amax()
    return sizes.maximum(semantics.as_size(most.item()), 0)


@composite("aten.xlogy.Tensor", "aten.xlogy.Scalar_Self", "aten.xlogy.Scalar_Other")
def xlogy(x: Operand, y: Operand) -> Tensor:
    x, y = promoted_to_float(x, y)
    return where((x == 0) & (y == y), 0, x * y.log())


@composite("aten.logit")
def logit(x: Tensor, eps: float | None) -> Tensor:
    x = x.to_float()
    if eps is not None and eps >= 0:
        x = where(x < eps, eps, where(x > 1 - eps, 1 - eps, x))
    return (x / (1 - x)).log()


@composite("aten.logit_backward")
def logit_backward(grad: Tensor, x: Tensor, eps: float | None) -> Tensor:
    low, outside = (0.0, math.nan) if eps is None or eps < 0 else (eps, 0.0)
    return where((x < low) | (x > 1 - low), outside, grad / (x * (1 - x)))


@cache
def _bernoulli(n: int) -> Fraction:
    earlier = sum(math.comb(n + 1, k) * _bernoulli(k) for k in range(n))
    return Fraction(-earlier, n + 1) if n else Fraction(1)


def _digamma(x: Tensor) -> Tensor:
    start = where(x < 0, 1 - x, x)
    far = start + _SHIFT
    series = [float(_bernoulli(2 * k) / (2 * k)) for k in range(1, _CORRECTIONS + 1)]
    result = far.log() - 0.5 / far - polynomial(1 / (far * far), series) / (far * far)
    for k in range(_SHIFT):
        result = result - 1 / (start + k if k else start)
    fraction = x - x.trunc()
    reflected = result - math.pi / semantics.elementwise("tan", math.pi * fraction)
    return where(x < 0, where(fraction == 0, math.nan, reflected), result)


def _reciprocal_power(x: Tensor, s: Tensor | int) -> Tensor:
    if not isinstance(s, int) or s > _MOST_FACTORS:
        return x**-s
    return reduce(operator.mul, [1 / x] * s)


def _positive_zeta(s: Tensor | int, q: Tensor) -> Tensor:
    """The sum of (q + k) ** -s, by the Euler-Maclaurin formula."""
    far = q + _SHIFT
    tail, rising = far / (s - 1) + 0.5, s / far
    for k in range(2, 2 * _CORRECTIONS + 1, 2):
        tail = tail + rising * float(_bernoulli(k) / math.factorial(k))
        rising = rising * (s + (k - 1)) * (s + k) / (far * far)
    last = _reciprocal_power(far, s)
    result = where(last == 0, 0, tail * last)
    for k in range(_SHIFT):
        result = result + _reciprocal_power(q + k, s)
    return result


def _zeta(order: Tensor | int, q: Tensor) -> Tensor:
    s, fraction = semantics.as_tensor(order, q.dtype), q - q.floor()
    # The terms with a negative base are those of one sum less those of another, up to their sign.
    mirrored = _positive_zeta(order, 1 - fraction) - _positive_zeta(order, 1 - q.minimum(0))
    mirrored = where(s == s.floor(), mirrored * (1 - 2 * (s % 2)), math.nan)
    result = _positive_zeta(order, where(q < 0, fraction, q)) + where(q < 0, mirrored, 0)
    result = where((q <= 0) & (fraction == 0), math.inf, result)
    return where(s == 1, math.inf, where(s < 1, math.nan, result))


@composite("aten.polygamma", "aten.special_polygamma")
def polygamma(order: int, x: Tensor) -> Tensor:
    require(order >= 0, f"the order must not be negative, got {order}")

    def derivative(x: Tensor) -> Tensor:
        scale = (1 if order % 2 else -1) * math.exp(math.lgamma(order + 1))
        return _zeta(order + 1, x) * scale

    result: Tensor = in_double(derivative if order else _digamma)(x)
    return result


def _erfcx(x: Tensor) -> Tensor:
    series = [math.prod(0.5 - j for j in range(1, k + 1)) for k in range(_CORRECTIONS)]
    far = polynomial(1 / (x * x), series) / (x * math.sqrt(math.pi))
    return where(x > _ERFC_UNDERFLOW, far, (x * x).exp() * semantics.elementwise("erfc", x))


def _inverse_erf(y: Tensor, rest: Tensor, has_tail: bool = True) -> Tensor:
    """`rest` is 1 - y * y, which the caller knows to more digits than `y` shows."""
    near, far, depth = ERFINV[y.dtype.bits], ERFINV_TAIL[y.dtype.bits], -rest.log()
    slope = math.sqrt(math.pi) / 2
    above = polynomial(depth, [number * slope for number in near.numerator])
    below = polynomial(depth, near.denominator)
    if has_tail:
        # The tail's fit is relative to its value where the two meet.
        top, bottom = (
            sum(Fraction(number) * int(near.high) ** power for power, number in enumerate(part))
            for part in (near.numerator, near.denominator)
        )
        past, is_near = depth.sqrt() - math.sqrt(near.high), depth < near.high
        scaled = [number * float(top / bottom) * slope for number in far.numerator]
        above = where(is_near, above, polynomial(past, scaled))
        below = where(is_near, below, polynomial(past, far.denominator))
    return y * where(rest == 0, math.inf, above / below)


def erfinv(y: Tensor) -> Tensor:
    y = y.to_float()
    wide = y.rounded().to(computation_dtype(y.dtype))
    return _inverse_erf(wide, (1 - wide) * (1 + wide), y.dtype.bits == 64).to(y.dtype)


def _ndtri(p: Tensor) -> Tensor:
    p = p.to_float()
    wide = p.rounded().to(computation_dtype(p.dtype))
    return (_inverse_erf(2 * wide - 1, 4 * wide * (1 - wide)) * math.sqrt(2)).to(p.dtype)


def _gamma_tail_of_large(a: Tensor, x: Tensor, sign: int) -> Tensor:
    """Temme's uniform expansion, to two terms. The upper tail has the sign 1, and the lower -1."""
    excess = (x - a) / a
    is_near = excess.abs() < 0.01
    series = excess * polynomial(excess, [2 * (-1) ** k / (k + 2) for k in range(9)]).sqrt()
    far = semantics.elementwise("copysign", (2 * (excess - excess.log1p())).sqrt(), excess)
    eta = where(is_near, series, far)
    first = 1 / excess - 1 / eta
    first = where(is_near, polynomial(eta, [-1 / 3, 1 / 12, -2 / 135, 1 / 864]), first)
    second = 1 / (eta * eta * eta) - polynomial(1 / excess, [0, 1 / 12, 1, 1])
    second = where(is_near, polynomial(eta, [-1 / 540, -1 / 288, 1 / 378]), second)
    rest = (-0.5 * a * eta * eta).exp() / (math.tau * a).sqrt() * (first + second / a)
    return 0.5 * semantics.elementwise("erfc", sign * eta * (a / 2).sqrt()) + sign * rest


def _incomplete_gamma(is_upper: bool, a: Tensor, x: Tensor) -> Tensor:
    """A series gives the lower tail before the peak, and a continued fraction the upper after it.

    Both are summed from their far end, and need more terms as the peak, at about `a`, widens.
    """
    count = largest_count(where((a > 0) & (a < _LARGE_SHAPE), 9 * a.sqrt(), 0)) + 100
    is_before = x < a + 1

    def turn(index: Size, rest: Tensor) -> list[Tensor]:
        k = semantics.as_tensor(count - index, x.dtype)
        dividend = where(is_before, (1 + rest) * x, k * (k - a))
        return [dividend / where(is_before, a + k, x + 2 * k + 1 - a - rest)]

    (rest,) = semantics.loop(count, turn, semantics.full(is_before.shape, 0, x.dtype))
    density = (a * x.log() - x - semantics.elementwise("lgamma", a)).exp()
    tail = density * where(is_before, (1 + rest) / a, 1 / (x + 1 - a - rest))
    result = where(is_before == is_upper, 1 - tail, tail)
    result = where(a < _LARGE_SHAPE, result, _gamma_tail_of_large(a, x, 1 if is_upper else -1))
    is_none, is_all = (x == 0) | (a == math.inf), (a == 0) | (x == math.inf)
    result = where(is_none, float(is_upper), where(is_all, float(not is_upper), result))
    is_undefined = (a < 0) | (x < 0) | (is_none & is_all) | ((a == 0) & (x != x))
    return where(is_undefined, math.nan, result)


COMPOSITES: dict[str, Definition] = {
    "aten.igamma": in_double(partial(_incomplete_gamma, False)),
    "aten.igammac": in_double(partial(_incomplete_gamma, True)),
    "aten.digamma": in_double(_digamma),
    "aten.erfinv": erfinv,
    "aten.special_erfcx": in_double(_erfcx),
    "aten.special_ndtri": _ndtri,
    **{
        f"aten.special_zeta{form}": in_double(_zeta)
        for form in ("", ".self_scalar", ".other_scalar")
    },
}
