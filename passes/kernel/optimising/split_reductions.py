"""The `kernel-split-reductions` pass."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.kernel.expressions import Reduce, substitute
from torchsmelt.dialects.kernel.ops import ComputeOp
from torchsmelt.dialects.kernel.stages import Stage, extent, volume
from torchsmelt.passes.kernel.axes import at_most, coalesce, round_up
from torchsmelt.passes.kernel.editing import precompute, reductions, replace_stage

_PARTS = 16
"""Fixed, so that a result has the same bits for any number of threads."""
_MOST_RESULTS = 64
_SHORTEST = 1 << 15
_ALIGNMENT = 64


@dataclass(frozen=True)
class SplitReductionsPass(ModulePass):
    """Give a long reduction with few results a first stage of partial results, for the threads."""

    name = "kernel-split-reductions"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel, stage in reductions(op):
            is_short = at_most(volume(stage.reduced), _SHORTEST)
            is_one_row = at_most(volume(stage.axes), 1)
            is_static = isinstance(volume(stage.reduced), int)
            has_few = is_one_row or (is_static and at_most(volume(stage.axes), _MOST_RESULTS))
            if has_few and not is_short:
                _split(kernel, stage)


def _split(op: ComputeOp, stage: Stage) -> None:
    stage = coalesce(stage, stage.reduced)
    whole, (first, *others) = stage.reduction, stage.reduced
    assert whole is not None
    length = round_up(sizes.ceildiv(extent(first), _PARTS), 1 if others else _ALIGNMENT)
    part = sizes.index_below("part", _PARTS)
    start = part.size * length
    within = sizes.index_below("within", sizes.minimum(length, extent(first) - start))
    value = substitute(whole, {first: start + within.size})
    partial = precompute(op, (part, *stage.axes), value, "partial", (within, *others))
    finished = stage.replacing(whole, Reduce(whole.dtype, whole.combiner, partial))
    replace_stage(op, finished.reindexed({}, reduced=(part,)))
