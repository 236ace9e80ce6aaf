"""The `kernel-fuse-copies` pass."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.ops import ComputeOp, set_sources, sources_of
from torchsmelt.dialects.kernel.stages import Stage, indices_of
from torchsmelt.passes.general.builder import erase
from torchsmelt.passes.kernel.axes import estimate
from torchsmelt.passes.kernel.editing import plain_stage, replace_stage


@dataclass(frozen=True)
class FuseCopiesPass(ModulePass):
    """Compute a map inside the copy that pads or packs it, if nothing else reads it."""

    name = "kernel-fuse-copies"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for copy in [inner for inner in op.walk() if isinstance(inner, ComputeOp)]:
            if len(copy.inputs) == 1 and isinstance(source := copy.inputs[0].owner, ComputeOp):
                is_private = copy.inputs[0].has_one_use() and source.parent is copy.parent
                if is_private and (outer := _plain_map(copy)) and (inner := _plain_map(source)):
                    _fuse(copy, outer, source, inner)


def _plain_map(op: ComputeOp) -> Stage | None:
    stage = plain_stage(op)
    is_map = stage and not stage.reduced and stage.targets[0].indices == indices_of(stage.axes)
    return stage if is_map else None


def _fuse(copy: ComputeOp, outer: Stage, source: ComputeOp, inner: Stage) -> None:
    load = outer.stores[0].value
    if not isinstance(load, ex.Element) or load.displacement or not outer.axes:
        return
    # Lanes must run along the same axis in both, and no element may be computed many times.
    is_in_step = sizes.stride(load.offset, outer.axes[-1]) == 1
    if not is_in_step or estimate(outer.points) > 2 * estimate(inner.points):
        return
    value = ex.substitute(inner.stores[0].value, dict(zip(inner.axes, load.indices, strict=True)))
    set_sources(copy, [*sources_of(source), *sources_of(copy)])
    replace_stage(
        copy, outer.replacing(load, ex.choose(load.guard, value, ex.constant(0, load.dtype)))
    )
    erase(source)
