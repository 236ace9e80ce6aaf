"""`pack` and the dot products as Python. Only loops that were planned for vectors have them."""

from collections.abc import Sequence
from functools import partial, reduce

from torchsmelt.backend.numba.writing.expressions import (
    Term,
    apply,
    call,
    constant,
    convert,
    held_as,
)
from torchsmelt.dialects.core.dots import LOW_NIBBLES, Dot
from torchsmelt.dialects.core.dtypes import DType


def pack(parts: Sequence[Term], element: DType, dtype: DType) -> Term:
    unsigned = (call(f"np.uint{element.bits}", part) for part in parts)
    shifted = (call("shift_left", part, n * element.bits) for n, part in enumerate(unsigned))
    return reduce(partial(apply, "or", dtype), shifted)


def apply_dot(dot: Dot, lefts: Term, rights: Term, total: Term) -> Term:
    def member(group: Term, dtype: DType, place: int) -> Term:
        bits = call(f"np.{held_as(dtype)}", call("shift_right", group, place * dtype.bits))
        return convert(bits, dtype, dot.total)

    if dot.takes_nibbles:
        rights = apply("and", DType.int32, rights, constant(LOW_NIBBLES, DType.int32))
    sums = [member(total, DType.int16, n) for n in (0, 1)] if dot.in_halves else [total]
    for n in range(dot.count):
        factors = member(lefts, dot.left, n), member(rights, dot.right, n)
        part = n * len(sums) // dot.count
        sums[part] = apply("muladd", dot.total, *factors, sums[part])
    return pack(sums, DType.int16, dot.total) if dot.in_halves else sums[0]
