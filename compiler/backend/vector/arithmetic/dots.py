"""`pack` and the dot products in LLVM: the CPU's own instruction, or else plain arithmetic."""

import operator
from functools import reduce

from torchsmelt.backend.vector.arithmetic import casts
from torchsmelt.backend.vector.builder import Value, type_text
from torchsmelt.dialects.core.dots import (
    BFLOAT_PAIRS,
    BYTES_BY_UNSIGNED,
    LOW_NIBBLES,
    MIXED_BYTES,
    NIBBLES_IN_HALVES,
    SIGNED_BYTES,
    Dot,
)
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.target import TARGETS

_INTRINSICS = {
    (MIXED_BYTES, 16): "x86.avx512.vpdpbusd.512",
    (MIXED_BYTES, 8): "x86.avx512.vpdpbusd.256",
    (BFLOAT_PAIRS, 16): "x86.avx512bf16.dpbf16ps.512",
    (SIGNED_BYTES, 4): "aarch64.neon.sdot",
    (BFLOAT_PAIRS, 4): "aarch64.neon.bfdot",
}
"""By the dot and the number of lanes. Each takes the total, the lefts and the rights."""


def pack(dtype: DType, *parts: Value) -> Value:
    """Where the parts are neighbours in memory, LLVM makes this one load."""
    wide = [part.resize(casts.element_of(dtype), signed=False) for part in parts]
    shifted = (part << place * parts[0].bits for place, part in enumerate(wide[1:], 1))
    return reduce(operator.or_, shifted, wide[0])


def apply_dot(dot: Dot, lefts: Value, rights: Value, total: Value) -> Value:
    lanes = max(lefts.lanes, rights.lanes, total.lanes)
    lefts, rights, total = (x.spread(lanes) for x in (lefts, rights, total))
    target = TARGETS[total.builder.cpu.target]
    if dot.takes_nibbles:
        rights &= LOW_NIBBLES
        if dot.in_halves:
            sums = _unpacked(total, "i16", 2) + _pair_sums(lefts, rights)
            return sums.builder.pure(f"bitcast {sums} to {total.type}", "i32", lanes, sums)
        if lanes and NIBBLES_IN_HALVES in target.dots:
            return total + _added_in_groups(_pair_sums(lefts, rights).resize("i32"), 2)
        dot = SIGNED_BYTES if SIGNED_BYTES in target.dots else BYTES_BY_UNSIGNED
    if dot is BYTES_BY_UNSIGNED:
        dot, lefts, rights = MIXED_BYTES, rights, lefts
    is_native = dot in target.dots and lanes == target.lanes(dot.total)
    if is_native and (intrinsic := _INTRINSICS.get((dot, lanes))):
        element = "bfloat" if dot is BFLOAT_PAIRS else "i8"
        operands = total, *(_unpacked(x, element, dot.count) for x in (lefts, rights))
        text = f"call {total.type} @llvm.{intrinsic}({', '.join(map(str, operands))})"
        return total.builder.pure(text, total.element, lanes, *operands)

    def widened(groups: Value, dtype: DType) -> Value:
        return casts.convert(_unpacked(groups, f"i{dtype.bits}", dot.count), dtype, dot.total)

    # In just this form LLVM recognises x86's pmaddwd.
    sums = _added_in_groups(widened(lefts, dot.left) * widened(rights, dot.right), dot.count)
    return total + (sums if lanes else sums.lane(0))


def _pair_sums(lefts: Value, nibbles: Value) -> Value:
    """The limits are never reached, but with them LLVM recognises x86's pmaddubsw."""
    signed, unsigned = (_unpacked(x, "i8", 4) for x in (lefts, nibbles))
    even, odd = (
        signed.shuffle(places).resize("i32") * unsigned.shuffle(places).resize("i32", signed=False)
        for places in (range(first, signed.lanes, 2) for first in (0, 1))
    )
    return (even + odd).intrinsic("smax", -(2**15)).intrinsic("smin", 2**15 - 1).resize("i16")


def _added_in_groups(x: Value, count: int) -> Value:
    return reduce(operator.add, (x.shuffle(range(n, x.lanes, count)) for n in range(count)))


def _unpacked(groups: Value, element: str, count: int) -> Value:
    lanes = max(groups.lanes, 1) * count
    text = f"bitcast {groups} to {type_text(element, lanes)}"
    return groups.builder.pure(text, element, lanes, groups)
