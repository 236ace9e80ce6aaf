"""Functions that generated kernels call. A module gets a copy of the source of those that it uses.

Each gives the same result compiled by numba as interpreted on numpy's scalars. The integer ones
compute in int64, and their caller narrows the result.
"""

import math
from typing import Any

import numpy as np
from numba.extending import register_jitable


@register_jitable
def fail(status: Any, failure: int, value: Any) -> None:
    """Record the call's first failure. An exception could not leave a parallel loop."""
    if status[0] == 0:
        status[0] = failure
        status[1] = value


@register_jitable
def bounded(index: Any, size: Any, status: Any, failure: int) -> Any:
    """The index if it is in range. Otherwise zero, and the call fails after this kernel."""
    if 0 <= index < size:
        return index
    fail(status, failure, index)
    return np.int64(0)


@register_jitable
def quotient(size: Any, divisor: Any) -> Any:
    return size // divisor if divisor != 0 else 0


@register_jitable
def broadcast(size: Any, other: Any) -> Any:
    return other if size == 1 else size


@register_jitable(fastmath={"reassoc"})
def accumulate(total: Any, term: Any) -> Any:
    """One step of a sum whose terms may be added in any order, so that it can be vectorised."""
    return total + term


@register_jitable
def wrapping_add(x: Any, y: Any) -> Any:
    # numba assumes that signed integers never overflow.
    return np.int64(np.uint64(x) + np.uint64(y))


@register_jitable
def wrapping_sub(x: Any, y: Any) -> Any:
    return np.int64(np.uint64(x) - np.uint64(y))


@register_jitable
def wrapping_mul(x: Any, y: Any) -> Any:
    return np.int64(np.uint64(x) * np.uint64(y))


@register_jitable
def floor_divide(x: Any, y: Any) -> Any:
    """Division by zero gives zero, and that of the lowest integer by -1 wraps."""
    if y == 0 or y == -1:
        return wrapping_mul(np.int64(x), np.int64(y))
    return np.int64(x) // np.int64(y)


@register_jitable
def truncated_remainder(x: Any, y: Any) -> Any:
    """It has the sign of `x`, as in C."""
    if y == 0 or y == -1:
        return np.int64(0)
    remainder = np.int64(x) % np.int64(y)
    return remainder - np.int64(y) if remainder != 0 and (x < 0) != (y < 0) else remainder


@register_jitable
def truncated_divide(x: Any, y: Any) -> Any:
    return floor_divide(np.int64(x) - truncated_remainder(x, y), np.int64(y))


@register_jitable
def integer_power(base: Any, exponent: Any) -> Any:
    """Only 1 and -1 have an integer reciprocal; the others round to zero."""
    power, square, bits = np.int64(1), np.int64(base), np.int64(exponent)
    if bits < 0:
        if square != 1 and square != -1:
            return np.int64(0)
        bits &= 1
    while bits:
        if bits & 1:
            power = wrapping_mul(power, square)
        square, bits = wrapping_mul(square, square), bits >> 1
    return power


@register_jitable
def shift_left(x: Any, count: Any) -> Any:
    """A count that is negative, or the width or more, shifts every bit out."""
    return np.int64(x) << np.int64(count) if 0 <= count < 64 else np.int64(0)


@register_jitable
def shift_right(x: Any, count: Any) -> Any:
    """A count that is negative, or the width or more, leaves only the sign."""
    return np.int64(x) >> (np.int64(count) if 0 <= count < 64 else np.int64(63))


@register_jitable
def lgamma(x: Any) -> Any:
    # Python raises an exception where C gives infinity.
    if (x <= 0 and x == np.floor(x)) or np.float64(x) > 2.5599833278516383e305:
        return np.inf
    return math.lgamma(np.float64(x))


@register_jitable
def to_int32(x: Any) -> Any:
    """As PyTorch does on x86, NaN and all that is out of range give the lowest integer."""
    return np.int32(x) if abs(x) < 2.0**31 else np.int32(-(2**31))


@register_jitable
def to_int64(x: Any) -> Any:
    """As PyTorch does on x86, NaN and all that is out of range give the lowest integer."""
    return np.int64(x) if abs(x) < 2.0**63 else np.int64(-(2**63))


@register_jitable
def from_bfloat16(bits: Any) -> Any:
    """numba has no 16-bit floats, so they are held as their bits, in a uint16."""
    return np.uint32(np.int64(bits) << 16).view(np.float32)


@register_jitable
def to_bfloat16(x: Any) -> Any:
    """The bits of a float32, rounded to even."""
    if np.isnan(x):
        return np.uint16(0x7FC0)
    bits = np.int64(np.float32(x).view(np.uint32))
    return np.uint16((bits + 0x7FFF + (bits >> 16 & 1)) >> 16)


@register_jitable
def from_float16(bits: Any) -> Any:
    """numba has no 16-bit floats, so they are held as their bits, in a uint16."""
    exponent, fraction = np.int64(bits) >> 10 & 31, np.int64(bits) & 1023
    if exponent == 0:
        magnitude = np.float32(fraction * 2.0**-24)
    else:
        rebiased = 255 if exponent == 31 else exponent + 112
        magnitude = np.uint32(rebiased << 23 | fraction << 13).view(np.float32)
    return -magnitude if bits >= 0x8000 else magnitude


@register_jitable
def to_float16(x: Any) -> Any:
    """The bits of a float32, rounded to even."""
    bits = np.int64(np.float32(x).view(np.uint32))
    sign, rebiased = bits >> 16 & 0x8000, (bits & 0x7FFFFFFF) - (112 << 23)
    if np.isnan(x):
        return np.uint16(sign | 0x7E00)
    if abs(x) < 2.0**-14:
        return np.uint16(sign | np.int64(np.rint(abs(x) * 2.0**24)))
    rounded = (rebiased + 0xFFF + (rebiased >> 13 & 1)) >> 13
    return np.uint16(sign | (rounded if rounded < 0x7C00 else 0x7C00))


@register_jitable
def split_mix(x: Any) -> Any:
    """The output function of SplitMix64 (Steele, Lea and Flood, with Stafford's constants)."""
    x = (x ^ x >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return x ^ x >> np.uint64(31)


@register_jitable
def draw_key(generator: Any) -> Any:
    """The next key for a random op. The generator holds a seed and the count of keys drawn."""
    one = np.uint64(1)
    # With no call between the read and the write, Python cannot switch threads there.
    generator[1] = count = generator[1] + one
    return np.int64(split_mix(split_mix(generator[0]) + count * np.uint64(0x9E3779B97F4A7C15)))
