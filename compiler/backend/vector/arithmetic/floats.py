"""What the elementary functions share, in f32 and f64 alike."""

from collections.abc import Sequence

from torchsmelt.backend.vector.arithmetic.libm import call_libm
from torchsmelt.backend.vector.builder import Value, ValueOrNumber
from torchsmelt.dialects.core.coefficients import Fit

_LONGEST_CHAIN = 10


def mantissa_bits(x: Value) -> int:
    return 23 if x.bits == 32 else 52


def bias(x: Value) -> int:
    return 127 if x.bits == 32 else 1023


def as_bits(x: Value) -> Value:
    return x.cast("bitcast", f"i{x.bits}")


def as_float(bits: Value) -> Value:
    return bits.cast("bitcast", "float" if bits.bits == 32 else "double")


def magnitude(x: Value) -> Value:
    return x.intrinsic("fabs")


def with_sign(x: Value, sign: Value) -> Value:
    return x.intrinsic("copysign", sign)


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """A long one runs as two chains, of even and odd powers, but for its two largest terms."""
    if len(coefficients) > _LONGEST_CHAIN:
        even, odd = (polynomial(x * x, coefficients[start::2]) for start in (2, 3))
        return odd.muladd(x, even).muladd(x, coefficients[1]).muladd(x, coefficients[0])
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.muladd(x, coefficient)
    return total


def rational(x: Value, fit: Fit, scale: float = 1) -> Value:
    above = polynomial(x, [number * scale for number in fit.numerator])
    return above / polynomial(x, fit.denominator)


def odd_series(x: Value, square: Value, fits: dict[int, Fit]) -> Value:
    """`x` times the fit at its square, rounded only after the first term has been added."""
    return (x * square).muladd(polynomial(square, fits[x.bits].numerator[1:]), x)


def at_most(x: Value, limit: float) -> Value:
    return x.like(limit).compare("olt", x).select(limit, x)


def clamp(x: Value, low: float, high: float) -> Value:
    """Two instructions, which keep NaN."""
    return at_most(x.like(low).compare("ogt", x).select(low, x), high)


def exact_product(x: Value, y: ValueOrNumber) -> tuple[Value, Value]:
    """The rounded product and its error, on a processor with fused multiply-add."""
    return x * y, x.muladd(y, -(x * y))


def exact_sum(larger: Value, smaller: Value) -> tuple[Value, Value]:
    """The rounded sum and its error."""
    total = larger + smaller
    return total, (larger - total) + smaller


def library_where(is_rare: Value, usual: Value, name: str, *operands: Value) -> Value:
    """`usual`, but for the lanes that are left to the C library."""
    builder, (x, *others) = usual.builder, operands

    def with_library() -> list[Value]:
        # A copy made here keeps the call from being hoisted out of the branch.
        pinned = builder.here(f"freeze {x}", x.element, x.lanes)
        return [is_rare.select(call_libm(name, pinned, *others), usual)]

    is_needed = is_rare.across("or").intrinsic("expect", 0)
    return builder.branch(is_needed, with_library, lambda: [usual])[0]
