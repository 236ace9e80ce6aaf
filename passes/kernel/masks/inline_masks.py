"""The `kernel-inline-masks` pass."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.sizes import Size
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.expressions import Expression
from torchsmelt.dialects.kernel.ops import ComputeOp
from torchsmelt.dialects.kernel.stages import Stage
from torchsmelt.passes.kernel.contractions import Contraction, tile_in_place
from torchsmelt.passes.kernel.editing import TargetedPass, erase_unused, plain_stage, replace_stage
from torchsmelt.passes.kernel.masks.formulas import Formulas
from torchsmelt.passes.kernel.masks.skip_masked import masked_chains, masked_columns


@dataclass(frozen=True)
class InlineMasksPass(TargetedPass):
    """Compute a mask that follows from positions where it is applied, so that it is never stored.

    A constant that holds a triangle or a band counts as such a mask. If the positions are data,
    the products around the mask are tiled at once, to read their operands where they lie: a
    packed copy of a cache would cost as much as the cache has room for.
    """

    name = "kernel-inline-masks"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        formulas = Formulas()
        for kernel in [kernel for kernel in op.walk() if isinstance(kernel, ComputeOp)]:
            formulas.note(_inline(kernel, formulas))
        for masked in masked_chains(op):
            if any(_is_data(x.limit, masked.chain.shape) for x in masked.excluded):
                for member in masked.chain.columns:
                    self._tile_in_place(member)

    def _tile_in_place(self, op: ComputeOp) -> None:
        if op.stage and (product := Contraction.of(op.stage)):
            replace_stage(op, replace(product.stage, tile=tile_in_place(product, self.cpu)))


def _is_data(limit: Expression, shape: Sequence[Size]) -> bool:
    numbers = {symbol for symbol in limit.symbols if symbol.extent is None}
    return bool(ex.elements(limit)) or not numbers <= sizes.symbols(*shape)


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
    if inlined != stage and masked_columns(inlined):
        op = replace_stage(op, inlined)
        erase_unused(inputs)
    return op
