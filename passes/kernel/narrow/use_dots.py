"""The `kernel-use-dots` pass."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from torchsmelt.dialects import memory
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.dots import LARGEST_SMALL_PAIR, SMALL_PAIRS, Dot
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Symbol
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.expressions import Expression
from torchsmelt.dialects.kernel.ops import ComputeOp
from torchsmelt.dialects.kernel.stages import Stage, extent, volume
from torchsmelt.passes.general.builder import insert
from torchsmelt.passes.kernel.axes import at_most, estimate, fewest
from torchsmelt.passes.kernel.contractions import (
    FEWEST_COLUMNS,
    Contraction,
    sum_of_products,
)
from torchsmelt.passes.kernel.editing import (
    TargetedPass,
    is_weight_only,
    precompute,
    reductions,
    replace_stage,
)
from torchsmelt.passes.kernel.narrow.blocks import in_blocks
from torchsmelt.passes.kernel.narrow.groups import Grouping, is_whole, rebased
from torchsmelt.passes.kernel.narrow.quantised import ZERO, Quantised
from torchsmelt.passes.kernel.optimising.evaluate_weights import value_of

_ROWS_THAT_REPAY_PACKING = 8


@dataclass(frozen=True)
class UseDotsPass(TargetedPass):
    """Compute products of bytes, or of bf16 numbers, with the target's dot-product instructions.

    The operands are read in groups along the depth. Zero points leave the sum, as corrections
    from the sums of the rows and of the columns, so the result of integers stays exact. Where
    scales change along the depth, each block that shares them is summed in integers.
    """

    name = "kernel-use-dots"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel, stage in reductions(op):
            product = Contraction.of(stage)
            if (
                product
                and not product.dot
                and not at_most(extent(product.column), FEWEST_COLUMNS - 1)
            ):
                new = self._in_groups(kernel, product) or in_blocks(kernel, product, self.cpu)
                if new:
                    replace_stage(kernel, new)

    def _in_groups(self, op: ComputeOp, product: Contraction) -> Stage | None:
        if not (dot := self.cpu.dot(product.sum.dtype)) or not _will_be_packed(product):
            return None
        if dot.total.is_integer and SMALL_PAIRS in self.cpu.dots:
            quicker = _Rewriting(op, product, SMALL_PAIRS, _depth_to_group(product, SMALL_PAIRS))
            if quicker.has_small_pairs():
                return quicker.of_bytes()
        rewriting = _Rewriting(op, product, dot, _depth_to_group(product, dot))
        return rewriting.of_bytes() if dot.total.is_integer else rewriting.of_floats()


def _will_be_packed(product: Contraction) -> bool:
    return is_weight_only(product.right) or (
        fewest([volume(product.rows)]) >= _ROWS_THAT_REPAY_PACKING
    )


class _Rewriting(Grouping):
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
        rights, right_zero = rebased(right, dot.right)

        def lefts(load: ex.Element) -> Expression:
            return rebased(replace(left, load=load), dot.left)[0]

        total: Expression = self._sum(left.load, lefts, rights)
        corrections = {
            "column sums": (rebased(left, dot.left)[1], ex.convert(rights, DType.int32)),
            "row sums": (right_zero, left.centred(DType.int32)),
        }
        for purpose, (zero, terms) in corrections.items():
            if zero is not ZERO:
                total = ex.apply("sub", total, self._times_sum(zero, terms, purpose))
        return self._finished(total)

    def has_small_pairs(self) -> bool:
        """Whether the right operand is constant bytes, of which no two neighbours sum too high."""
        stage, column = self.product.stage, self.product.column
        right = Quantised.of(self.product.right, stage.reduced)
        if not right or right.load.guard or not is_weight_only(right.load):
            return False
        numbers = ex.members_of(self.grouped(rebased(right, DType.int8)[0]))
        a, b, c, d = (ex.convert(number, DType.int16) for number in numbers)
        sums = ex.apply(
            "maximum", *(ex.apply("abs", ex.apply("add", *x)) for x in ((a, b), (c, d)))
        )
        others = (
            x for x in (*stage.axes, *stage.reduced, self.group) if x in sums.symbols - {column}
        )
        largest = Stage.defining((column,), ex.Reduce(sums.dtype, "maximum", sums), tuple(others))
        return bool(value_of(largest).max(initial=0) <= LARGEST_SMALL_PAIR)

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
        rights = self._viewed_in_groups(right) or self.grouped(right)
        return sum_of_products(self.left_groups(load, left_of), rights, self.dot)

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
        if self.depth in sizes.symbols(first, *at) or not is_whole(self.depth, self.dot):
            return None
        assert isinstance(right.tensor, SSAValue)
        view = memory.ViewOp.of(right.tensor, (*outer, groups), self.dot.operands[1])
        return ex.element(insert(view, self.op)[0], (*at, first + self.group.size))


def _depth_to_group(product: Contraction, dot: Dot) -> Symbol:
    def share_in_use(axis: Symbol) -> tuple[bool, float]:
        """An axis that slides along the left operand cannot be padded in a copy."""
        length = max(estimate(extent(axis)), 1)
        indices = (index for load in ex.elements(product.left) for index in load.indices)
        return axis.size in indices, length / (-(-length // dot.count) * dot.count)

    *_, innermost = reduced = product.stage.reduced
    return innermost if is_whole(innermost, dot) else max(reduced[::-1], key=share_in_use)
