"""`pack` and the dot products in LLVM: the CPU's own instruction, or else plain arithmetic."""

import operator
from functools import reduce

from torchsmelt.backend.vector.arithmetic import casts
from torchsmelt.backend.vector.builder import Value, type_text
from torchsmelt.dialects.core.dots import (
    BFLOAT_PAIRS,
    LOW_NIBBLES,
    MIXED_BYTES,
    SIGNED_BYTES,
    SMALL_PAIRS,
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
_PAIR_SUMS = {256: "x86.avx2.pmadd.ub.sw", 512: "x86.avx512.pmaddubs.w.512"}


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
        sums = _unpacked(total, "i16", 2) + _pair_sums(rights, lefts)
        return sums.builder.pure(f"bitcast {sums} to {total.type}", "i32", lanes, sums)
    if SMALL_PAIRS in target.dots and lanes and (dot.takes_nibbles or dot.has_small_pairs):
        pairs = _pair_sums(rights, lefts) if dot.takes_nibbles else _pair_sums(lefts, rights)
        return total + _added_in_groups(pairs.resize("i32"), 2)
    if dot.takes_nibbles and SIGNED_BYTES in target.dots:
        dot = SIGNED_BYTES
    elif dot.right is DType.uint8:
        dot, lefts, rights = MIXED_BYTES, rights, lefts
    is_native = dot in target.dots and lanes == target.lanes(dot.total)
    if is_native and (intrinsic := _INTRINSICS.get((dot, lanes))):
        element = "bfloat" if dot is BFLOAT_PAIRS else "i8"
        operands = total, *(_unpacked(x, element, dot.count) for x in (lefts, rights))
        return _called(intrinsic, total.element, lanes, *operands)

    def widened(groups: Value, dtype: DType) -> Value:
        return casts.convert(_unpacked(groups, f"i{dtype.bits}", dot.count), dtype, dot.total)

    # In just this form LLVM recognises x86's pmaddwd.
    sums = _added_in_groups(widened(lefts, dot.left) * widened(rights, dot.right), dot.count)
    return total + (sums if lanes else sums.lane(0))


def _pair_sums(unsigned: Value, signed: Value) -> Value:
    """The sums of neighbouring products of bytes, which must fit 16 bits."""
    left, right = (_unpacked(x, "i8", 4) for x in (unsigned, signed))
    if (width := left.lanes * 8) in left.builder.cpu.x86_widths:
        return _called(_PAIR_SUMS[width], "i16", left.lanes // 2, left, right)
    return _added_in_groups(left.resize("i16", signed=False) * right.resize("i16"), 2)


def _called(intrinsic: str, element: str, lanes: int, *operands: Value) -> Value:
    text = f"call {type_text(element, lanes)} @llvm.{intrinsic}({', '.join(map(str, operands))})"
    return operands[0].builder.pure(text, element, lanes, *operands)


def _added_in_groups(x: Value, count: int) -> Value:
    return reduce(operator.add, (x.shuffle(range(n, x.lanes, count)) for n in range(count)))


def _unpacked(groups: Value, element: str, count: int) -> Value:
    lanes = max(groups.lanes, 1) * count
    text = f"bitcast {groups} to {type_text(element, lanes)}"
    return groups.builder.pure(text, element, lanes, groups)
