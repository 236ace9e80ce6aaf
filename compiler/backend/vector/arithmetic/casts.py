"""How each dtype is held, and the conversions between them.

A bool is one bit in a register and a byte in memory. A 16-bit float is held as its bits, because
LLVM's own conversions of those crash or flush denormals on some targets.
"""

import numpy as np

from torchsmelt.backend.vector.builder import LlvmBuilder, Value
from torchsmelt.dialects.core import scalars
from torchsmelt.dialects.core.dtypes import DType

_ELEMENTS = {DType.bool: "i1", DType.float32: "float", DType.float64: "double"}
_HALF_TO_SINGLE_BIAS = 127 - 15
_TRUNCATIONS = {
    8: "avx.cvtt.ps2dq.256({})",
    16: "avx512.mask.cvttps2dq.512({}, <16 x i32> zeroinitializer, i16 -1, i32 4)",
}


def element_of(dtype: DType) -> str:
    return _ELEMENTS.get(dtype) or f"i{dtype.bits}"


def stored_element(dtype: DType) -> str:
    return "i8" if dtype is DType.bool else element_of(dtype)


def to_stored(x: Value) -> Value:
    return x.cast("zext", "i8") if x.element == "i1" else x


def from_stored(x: Value, dtype: DType) -> Value:
    return x.compare("ne", 0) if dtype is DType.bool else x


def constant(builder: LlvmBuilder, number: float, dtype: DType) -> Value:
    if dtype.is_floating_point:
        rounded = scalars.convert(np.array(number, np.float64), dtype)
        number = int(rounded.view(np.int16)) if dtype.bits == 16 else float(rounded)
    return builder.constant(number, element_of(dtype))


def bitcast(x: Value, target: DType) -> Value:
    return from_stored(to_stored(x).cast("bitcast", stored_element(target)), target)


def convert(x: Value, source: DType, target: DType) -> Value:
    if source is target:
        return x
    if source in _WIDEN:
        return convert(_WIDEN[source](x), DType.float32, target)
    if target in _NARROW:
        return _NARROW[target](convert(x, source, DType.float32))
    if target is DType.bool:
        return x.compare("une" if x.is_float else "ne", 0)
    element, signed = element_of(target), source.kind == "signed"
    if source.is_floating_point and target.is_floating_point:
        return x.cast("fpext" if target.bits > source.bits else "fptrunc", element)
    if source.is_floating_point:
        # An f32 that is too large for int32 ends in a byte of zeros, as int32's lowest does.
        is_byte = source is DType.float32 and target.bits == 8
        through = DType.int32 if is_byte else scalars.truncation_dtype(target)
        return _truncate(x, through.bits).resize(element)
    if target.is_floating_point:
        return x.cast("sitofp" if signed else "uitofp", element)
    return x.resize(element, signed=signed)


def _truncate(x: Value, bits: int) -> Value:
    """As x86 does it: NaN and all that is out of range give the lowest integer."""
    if x.bits == bits == 32 and x.lanes * bits in x.builder.cpu.x86_widths:
        text = f"call <{x.lanes} x i32> @llvm.x86.{_TRUNCATIONS[x.lanes].format(x)}"
        return x.builder.pure(text, "i32", x.lanes, x)
    limit = 1 << (bits - 1)
    fits = x.intrinsic("fabs").compare("olt", limit)
    return fits.select(x.cast("fptosi", f"i{bits}"), -limit)


def _widen_bfloat(x: Value) -> Value:
    return (x.cast("zext", "i32") << 16).cast("bitcast", "float")


def _round_off(bits: Value, count: int) -> Value:
    """Drop the last `count` bits, rounding to even."""
    return (bits + ((bits >> count) & 1) + ((1 << (count - 1)) - 1)) >> count


def _narrow_bfloat(x: Value) -> Value:
    rounded = _round_off(x.cast("bitcast", "i32"), 16)
    return x.compare("uno", 0).select(0x7FC0, rounded).cast("trunc", "i16")


def _widen_half(x: Value) -> Value:
    if x.builder.cpu.converts_halves:
        return x.cast("bitcast", "half").cast("fpext", "float")
    bits = x.cast("sext", "i32")
    magnitude = (bits & 0x7FFF) << 13
    finite = magnitude.cast("bitcast", "float") * 2.0**_HALF_TO_SINGLE_BIAS
    special = (magnitude | 0x7F800000).cast("bitcast", "float")
    unsigned = magnitude.compare("uge", 0x7C00 << 13).select(special, finite)
    return unsigned.intrinsic("copysign", bits.cast("bitcast", "float"))


def _narrow_half(x: Value) -> Value:
    if x.builder.cpu.converts_halves:
        return x.cast("fptrunc", "half").cast("bitcast", "i16")
    magnitude = x.intrinsic("fabs")
    normal = _round_off(magnitude.cast("bitcast", "i32") - (_HALF_TO_SINGLE_BIAS << 23), 13)
    # The last place of 0.5 in f32 is that of a denormal in f16, so the sum does the rounding.
    denormal = (magnitude + 0.5).cast("bitcast", "i32") & 0x7FF
    bits = magnitude.compare("olt", 2.0**-14).select(denormal, normal.intrinsic("umin", 0x7C00))
    sign = (x.cast("bitcast", "i32") >> 16) & 0x8000
    return (x.compare("uno", 0).select(0x7E00, bits) | sign).cast("trunc", "i16")


_WIDEN = {DType.bfloat16: _widen_bfloat, DType.float16: _widen_half}
_NARROW = {DType.bfloat16: _narrow_bfloat, DType.float16: _narrow_half}
