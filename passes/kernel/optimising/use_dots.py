"""The `kernel-use-dots` pass."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from torchsmelt.dialects import memory
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.dots import Dot, packed_dtype
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Symbol, index_below
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.expressions import Expression
from torchsmelt.dialects.kernel.ops import ComputeOp
from torchsmelt.dialects.kernel.stages import Stage, extent, volume
from torchsmelt.passes.general.builder import insert
from torchsmelt.passes.kernel.axes import at_most, estimate, fewest
from torchsmelt.passes.kernel.contractions import (
    FEWEST_COLUMNS,
    Contraction,
    is_contiguous,
    sum_of_products,
)
from torchsmelt.passes.kernel.editing import (
    TargetedPass,
    is_weight_only,
    precompute,
    reductions,
    replace_stage,
)
from torchsmelt.passes.kernel.optimising.left_copies import LeftCopy
from torchsmelt.passes.kernel.quantised import ZERO, Quantised

_ROWS_THAT_REPAY_PACKING = 8


@dataclass(frozen=True)
class UseDotsPass(TargetedPass):
    """Compute products of bytes, or of bf16 numbers, with the target's dot-product instructions.

    The operands are read in groups along the depth. Zero points leave the sum, as corrections
    from the sums of the rows and of the columns, so the result of integers stays exact.
    """

    name = "kernel-use-dots"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel, stage in reductions(op):
            product = Contraction.of(stage)
            dot = product and not product.dot and self.cpu.dot(product.sum.dtype)
            if product and dot and _will_be_packed(product):
                rewriting = _Rewriting(kernel, product, dot)
                new = rewriting.of_bytes() if dot.total.is_integer else rewriting.of_floats()
                if new:
                    replace_stage(kernel, new)


def _will_be_packed(product: Contraction) -> bool:
    if at_most(extent(product.column), FEWEST_COLUMNS - 1):
        return False
    return is_weight_only(product.right) or (
        fewest([volume(product.rows)]) >= _ROWS_THAT_REPAY_PACKING
    )


class _Rewriting:
    def __init__(self, op: ComputeOp, product: Contraction, dot: Dot) -> None:
        self.op, self.product, self.dot = op, product, dot
        *_, innermost = reduced = product.stage.reduced
        longest = max(reduced[::-1], key=self._share_in_use)
        self.depth = innermost if self._is_whole(innermost) else longest
        self.group = index_below("group", sizes.ceildiv(extent(self.depth), dot.count))

    def of_floats(self) -> Stage | None:
        left, right = map(ex.without_conversion, (self.product.left, self.product.right))
        if not isinstance(left, ex.Element) or not left.dtype is right.dtype is self.dot.left:
            return None
        return self._finished(self._sum(left, lambda load: load, right))

    def of_bytes(self) -> Stage | None:
        product, dot, depth = self.product, self.dot, self.product.stage.reduced
        left, right = Quantised.of(product.left, depth), Quantised.of(product.right, depth)
        if not left or not right or right.load.guard:
            return None
        rights, right_zero = _rebased(right, dot.right)

        def lefts(load: ex.Element) -> Expression:
            return _rebased(replace(left, load=load), dot.left)[0]

        total: Expression = self._sum(left.load, lefts, rights)
        corrections = {
            "column sums": (_rebased(left, dot.left)[1], ex.convert(rights, DType.int32)),
            "row sums": (right_zero, left.centred(DType.int32)),
        }
        for purpose, (zero, terms) in corrections.items():
            if zero is not ZERO:
                total = ex.apply("sub", total, self._times_sum(zero, terms, purpose))
        return self._finished(total)

    def _times_sum(self, factor: Expression, terms: Expression, purpose: str) -> Expression:
        stage, total = self.product.stage, ex.Reduce(DType.int32, "add", terms)
        is_early = isinstance(factor, ex.Constant)
        value = ex.apply("mul", total, factor) if is_early else total
        axes = tuple(axis for axis in stage.axes if axis in value.symbols)
        load = precompute(self.op, axes, value, purpose, stage.reduced)
        return load if is_early else ex.apply("mul", load, factor)

    def _finished(self, total: Expression) -> Stage:
        stage = self.product.stage.replacing(self.product.sum, total)
        others = (axis for axis in stage.reduced if axis != self.depth)
        return replace(stage, reduced=(*others, self.group))

    def _sum(
        self, load: ex.Element, left_of: Callable[[ex.Element], Expression], right: Expression
    ) -> ex.Reduce:
        rights = self._viewed_in_groups(right) or self._grouped(right)
        return sum_of_products(self._left_groups(load, left_of), rights, self.dot)

    def _left_groups(
        self, load: ex.Element, left_of: Callable[[ex.Element], Expression]
    ) -> Expression:
        """Groups that are each one load, from a copy if need be."""
        left, copy = left_of(load), LeftCopy.of(load)
        lies_in_groups = is_contiguous(load, self.depth) and self._is_whole(self.depth)
        if copy is None or (lies_in_groups and left is load and not load.guard):
            return self._grouped(left)
        value = left_of(copy.source)
        if lies_in_groups or self.depth not in copy.places:
            return self._grouped(copy.stored(self.op, value) or left)
        places = {axis: at for axis, at in copy.places.items() if axis != self.depth}
        of_groups = replace(copy, places=places | {self.group: self.group.size})
        return of_groups.stored(self.op, self._grouped(value)) or self._grouped(left)

    def _viewed_in_groups(self, right: Expression) -> Expression | None:
        """A run-time operand that lies along the depth is transposed a whole group at a time."""
        if not isinstance(right, ex.Element) or right.guard or right.displacement:
            return None
        *outer, length = ex.type_of(right.tensor).shape
        groups = sizes.exact_quotient(length, self.dot.count)
        *at, last = right.indices
        first = sizes.exact_quotient(last - self.depth.size, self.dot.count)
        if groups is None or first is None or is_weight_only(right):
            return None
        if self.depth in sizes.symbols(first, *at) or not self._is_whole(self.depth):
            return None
        assert isinstance(right.tensor, SSAValue)
        view = memory.ViewOp.of(right.tensor, (*outer, groups), self.dot.operands[1])
        return ex.element(insert(view, self.op)[0], (*at, first + self.group.size))

    def _grouped(self, value: Expression) -> Expression:
        """A last group that is not full ends in zeros."""
        count, zero = self.dot.count, ex.constant(0, value.dtype)
        members = (
            ex.choose([extent(self.depth) - 1 - at], ex.substitute(value, {self.depth: at}), zero)
            for at in (self.group.size * count + place for place in range(count))
        )
        return ex.Apply(packed_dtype(value.dtype, count), "pack", tuple(members))

    def _is_whole(self, axis: Symbol) -> bool:
        return sizes.exact_quotient(extent(axis), self.dot.count) is not None

    def _share_in_use(self, axis: Symbol) -> tuple[bool, float]:
        """An axis that slides along the left operand cannot be padded in a copy."""
        length, count = max(estimate(extent(axis)), 1), self.dot.count
        indices = (index for load in ex.elements(self.product.left) for index in load.indices)
        return axis.size in indices, length / (-(-length // count) * count)


def _rebased(operand: Quantised, dtype: DType) -> tuple[Expression, Expression]:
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
