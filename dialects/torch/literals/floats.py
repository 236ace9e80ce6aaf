"""Floats as MLIR spells them, digit for digit."""

import math
import struct
from collections.abc import Callable

PRECISIONS = {"bf16": 8, "f16": 11, "f32": 24}

_MAX_PADDING_ZEROS = 3


def spell_float(value: float, precision: int, rounded: Callable[[float], float]) -> str | None:
    """The decimal spelling of a float with `precision` bits, or None if MLIR would use hex.

    `rounded` gives the nearest value of the float's own type.
    """
    if not math.isfinite(value):
        return None
    short = short_spelling(value)
    if rounded(float(short)) == value:
        return short
    length = 2 + precision * 59 // 196
    digits, exponent = _digits(abs(value), length)
    point = exponent + len(digits)
    if exponent > _MAX_PADDING_ZEROS or point > length or point - 1 < -_MAX_PADDING_ZEROS:
        text = f"{digits[0]}.{digits[1:] or '0'}E{point - 1:+d}"
    elif exponent >= 0:
        return None
    else:
        text = f"{digits[:point]}.{digits[point:]}" if point > 0 else f"0.{'0' * -point}{digits}"
    return "-" * (value < 0) + text


def short_spelling(value: float) -> str:
    """Six significant digits of a finite value, padded to seven."""
    digits, exponent = _digits(abs(value), 6) if value else ("0", 0)
    sign = "-" if math.copysign(1, value) < 0 else ""
    return f"{sign}{digits[0]}.{digits[1:]:0<6}e{exponent + len(digits) - 1:+03d}"


def widen_nan(bits: int, width: int, precision: int) -> float:
    """The double that holds a narrower NaN's sign and payload. A conversion would change them."""
    payload = bits % (1 << precision - 1) << 53 - precision
    wide = bits >> width - 1 << 63 | 0x7FF << 52 | payload
    value: float = struct.unpack(">d", wide.to_bytes(8))[0]
    return value


def narrow_nan(value: float, width: int, precision: int) -> int:
    bits = int.from_bytes(struct.pack(">d", value))
    exponent = (1 << width - 1) - (1 << precision - 1)
    return bits >> 63 << width - 1 | exponent | bits % (1 << 52) >> 53 - precision


def _digits(value: float, length: int) -> tuple[str, int]:
    """At most `length` digits and a power of ten.

    LLVM drops most of the spare digits before it rounds, so the last may be one too low.
    """
    numerator, denominator = value.as_integer_ratio()
    exponent = 1 - denominator.bit_length()
    scaled = numerator * 5**-exponent
    spare = max(scaled.bit_length() - (length * 196 + 58) // 59, 0) * 59 // 196
    digits = str(scaled // 10**spare)
    exponent += spare
    if len(digits) > length:
        exponent += len(digits) - length
        digits = str(int(digits[:length]) + (digits[length] >= "5"))
    return digits.rstrip("0"), exponent + len(digits) - len(digits.rstrip("0"))
