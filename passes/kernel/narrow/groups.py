"""Reading the operands of a product in the groups that a dot-product instruction takes."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.dots import Dot, packed_dtype
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Symbol, index_below
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.expressions import Expression
from torchsmelt.dialects.kernel.ops import ComputeOp
from torchsmelt.dialects.kernel.stages import extent
from torchsmelt.passes.kernel.contractions import Contraction, is_contiguous
from torchsmelt.passes.kernel.narrow.quantised import ZERO, Quantised
from torchsmelt.passes.kernel.products.left_copies import LeftCopy


class Grouping:
    """The axis `group` takes the place of `depth`, one of the reduced axes."""

    def __init__(self, op: ComputeOp, product: Contraction, dot: Dot, depth: Symbol) -> None:
        self.op, self.product, self.dot, self.depth = op, product, dot, depth
        self.group = index_below("group", sizes.ceildiv(extent(depth), dot.count))

    def left_groups(
        self, load: ex.Element, left_of: Callable[[ex.Element], Expression]
    ) -> Expression:
        """Groups that are each one load, from a copy if need be."""
        left, copy = left_of(load), LeftCopy.of(load)
        lies_in_groups = is_contiguous(load, self.depth) and is_whole(self.depth, self.dot)
        if copy is None or (lies_in_groups and left is load and not load.guard):
            return self.grouped(left)
        value = left_of(copy.source)
        if lies_in_groups or self.depth not in copy.places:
            return self.grouped(copy.stored(self.op, value) or left)
        places = {axis: at for axis, at in copy.places.items() if axis != self.depth}
        of_groups = replace(copy, places=places | {self.group: self.group.size})
        return of_groups.stored(self.op, self.grouped(value)) or self.grouped(left)

    def grouped(self, value: Expression) -> Expression:
        """A last group that is not full ends in zeros."""
        count, zero = self.dot.count, ex.constant(0, value.dtype)
        members = (
            ex.choose([extent(self.depth) - 1 - at], ex.substitute(value, {self.depth: at}), zero)
            for at in (self.group.size * count + place for place in range(count))
        )
        return ex.Apply(packed_dtype(value.dtype, count), "pack", tuple(members))


def is_whole(axis: Symbol, dot: Dot) -> bool:
    return sizes.exact_quotient(extent(axis), dot.count) is not None


def rebased(operand: Quantised, dtype: DType) -> tuple[Expression, Expression]:
    """The operand as numbers of another dtype, padded with their zero point, and that point."""
    load, zero = operand.load, operand.zero
    if dtype.bits > load.dtype.bits:
        return operand.centred(dtype), ZERO
    value = ex.choose(load.guard, load, ex.convert(zero, load.dtype))
    if load.dtype is dtype:
        return value, zero
    flipped = ex.apply("xor", value, ex.constant(-128 if dtype is DType.uint8 else 128, load.dtype))
    shift = int(np.iinfo(dtype.numpy).min - np.iinfo(load.dtype.numpy).min)
    if isinstance(zero, ex.Constant):
        return ex.convert(flipped, dtype), ex.constant(zero.number + shift, DType.int32)
    return ex.convert(flipped, dtype), ex.apply("add", zero, ex.constant(shift, DType.int32))
