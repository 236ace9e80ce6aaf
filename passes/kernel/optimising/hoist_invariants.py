"""The `kernel-hoist-invariants` pass."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Size
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.expressions import Expression
from torchsmelt.dialects.kernel.ops import ComputeOp
from torchsmelt.dialects.kernel.stages import Axes, Stage, extent, shape_of, volume
from torchsmelt.passes.kernel.axes import at_most, estimate, fewest
from torchsmelt.passes.kernel.editing import is_weight_only, plain_stage, precompute, replace_stage

_READS_THAT_REPAY_A_TABLE = 3
_READS_THAT_REPAY_A_TRANSPOSITION = 16
_SHORTEST_ROW = 16


@dataclass(frozen=True)
class HoistInvariantsPass(ModulePass):
    """Do once, in a kernel of its own, what a stage would do alike for each of its outer indices.

    The addresses of a lookup, as in resizing, become a table of checked 32-bit offsets. A small
    operand that is read across its rows, as the points of a distance matrix are, is transposed.
    """

    name = "kernel-hoist-invariants"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in [kernel for kernel in op.walk() if isinstance(kernel, ComputeOp)]:
            stage = plain_stage(kernel)
            if stage and stage.axes and not stage.tile:
                hoisted = stage.rewritten(_Hoisting(kernel, stage).of_load)
                if hoisted != stage:
                    replace_stage(kernel, hoisted)


@dataclass(frozen=True)
class _Hoisting:
    op: ComputeOp
    stage: Stage

    def of_load(self, load: Expression) -> Expression:
        if not isinstance(load, ex.Element) or load in self.stage.targets:
            return load
        if load.displacement:
            is_small = at_most(sizes.product(ex.type_of(load.tensor).shape), 2**31 - 1)
            offset = self._of_offset(load.displacement, DType.int32 if is_small else DType.int64)
            return ex.element(load.tensor, load.indices, offset, load.guard)
        last = self.stage.axes[-1]
        is_across = sizes.stride(load.offset, last) not in (0, 1) and not load.guard
        is_across = is_across and not at_most(extent(last), _SHORTEST_ROW - 1)
        repays = is_across and fewest([self._repeats(load)]) >= _READS_THAT_REPAY_A_TRANSPOSITION
        return self._stored(load, "transposing") if repays and self._is_whole(load) else load

    def _of_offset(self, offset: Expression, dtype: DType) -> Expression:
        if not any(isinstance(node, ex.Bounded) for node in ex.walk(offset)):
            return offset
        # What the last axis shares is computed outside its loop as it is.
        is_repeated = self.stage.axes[-1] in offset.symbols
        is_repeated = is_repeated and estimate(self._repeats(offset)) >= _READS_THAT_REPAY_A_TABLE
        if (is_repeated or is_weight_only(offset)) and self._can_stand_alone(offset):
            return ex.convert(self._stored(ex.convert(offset, dtype), "offsets"), DType.int64)
        if isinstance(offset, ex.Apply) and offset.function == "add":
            return ex.apply("add", *(self._of_offset(term, dtype) for term in offset.arguments))
        return offset

    def _own_axes(self, value: Expression) -> Axes:
        *outer, last = self.stage.axes
        return tuple(axis for axis in (*outer, *self.stage.reduced, last) if axis in value.symbols)

    def _repeats(self, value: Expression) -> Size:
        return volume([axis for axis in self.stage.axes if axis not in value.symbols])

    def _can_stand_alone(self, value: Expression) -> bool:
        everything = (*self.stage.axes, *self.stage.reduced)
        is_box = sizes.symbols(*shape_of(everything)).isdisjoint(everything)
        return is_box and not any(isinstance(node, ex.Reduce) for node in ex.walk(value))

    def _is_whole(self, load: ex.Element) -> bool:
        """Whether its copy would be no larger than its tensor, and no product has chosen for it."""
        count = sizes.product(ex.type_of(load.tensor).shape)
        fits = (volume(self._own_axes(load)) <= count) is True
        pair = ex.factors(self.stage.reduction)
        return fits and self._can_stand_alone(load) and not (pair and pair[0] is not pair[1])

    def _stored(self, value: Expression, purpose: str) -> Expression:
        """Its checks are made only if the stage would make them, so not if that has no points."""
        own = self._own_axes(value)
        others = [axis for axis in (*self.stage.axes, *self.stage.reduced) if axis not in own]
        once = sizes.index_below("once", sizes.minimum(volume(others), 1))
        axes = own if extent(once) == 1 or is_weight_only(value) else (once, *own)
        return ex.substitute(precompute(self.op, axes, value, purpose), {once: 0})
