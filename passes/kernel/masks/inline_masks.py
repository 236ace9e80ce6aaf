"""The `kernel-inline-masks` pass."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.ops import ComputeOp
from torchsmelt.dialects.kernel.stages import Stage
from torchsmelt.passes.kernel.editing import erase_unused, plain_stage, replace_stage
from torchsmelt.passes.kernel.masks.formulas import Formulas
from torchsmelt.passes.kernel.masks.searching import may_apply_mask, searched_exclusions
from torchsmelt.passes.kernel.masks.skip_masked import masked_columns


@dataclass(frozen=True)
class InlineMasksPass(ModulePass):
    """Compute a mask that follows from positions where it is applied, so that it is never stored.

    A constant that holds a triangle or a band counts as such a mask. So does, in long rows, one
    that is made from vectors, such as which tokens are padding.
    """

    name = "kernel-inline-masks"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        formulas = Formulas()
        for kernel in [kernel for kernel in op.walk() if isinstance(kernel, ComputeOp)]:
            formulas.note(_inline(kernel, formulas))


def _loads_along_columns(stage: Stage) -> list[ex.Element]:
    factors = ex.elements(stage.reduction) if stage.reduction else []
    return [
        x for x in stage.loads if x not in factors and not x.symbols.isdisjoint(stage.axes[-1:])
    ]


def _inline(op: ComputeOp, formulas: Formulas) -> ComputeOp:
    """The kernel, or one in its place that computes its mask."""
    loads, values = _loads_along_columns(op.body.stages[0]), op.values
    tensors = (values[load.tensor] for load in loads if load.tensor in op.body.inputs)
    if not any(map(formulas.of, tensors)) or not (stage := plain_stage(op)):
        return op
    loads, inputs = _loads_along_columns(stage), list(op.inputs)
    inlined = stage.rewritten(lambda node: formulas.at(node) if node in loads else node)
    if inlined == stage:
        return op
    if masked_columns(inlined) or (may_apply_mask(op) and searched_exclusions(inlined)):
        op = replace_stage(op, inlined)
        erase_unused(inputs)
    return op
