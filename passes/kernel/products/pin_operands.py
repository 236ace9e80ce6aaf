"""The `kernel-pin-operands` pass."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.sizes import Size
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.expressions import Expression
from torchsmelt.dialects.kernel.ops import ComputeOp
from torchsmelt.passes.kernel.chains import summing_chains
from torchsmelt.passes.kernel.contractions import Contraction, tile_in_place
from torchsmelt.passes.kernel.editing import TargetedPass, is_weight_only, replace_stage
from torchsmelt.passes.kernel.masks.skip_masked import masked_chains


@dataclass(frozen=True)
class PinOperandsPass(TargetedPass):
    """Tile the products that must read their operands where they lie, before any is copied.

    They are the products around a mask whose positions are data, since a packed copy of a cache
    would cost as much as the cache has room for, and those that sum over the rows of a matrix of
    which only a block of rows will exist. Either kind is first parted from an update that it is in.
    """

    name = "kernel-pin-operands"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for masked in masked_chains(op):
            chain = masked.chain.disentangled()
            is_cache = any(_may_leave_most_out(x.limit, chain.shape) for x in masked.excluded)
            self._pin(chain.columns if is_cache else chain.sums)
        for chain in summing_chains(op):
            self._pin(chain.disentangled().sums)

    def _pin(self, ops: Iterable[ComputeOp]) -> None:
        for op in ops:
            product = Contraction.of(op.stage) if op.stage and not op.stage.tile else None
            if product and not is_weight_only(product.right):
                replace_stage(op, replace(product.stage, tile=tile_in_place(product, self.cpu)))


def _may_leave_most_out(limit: Expression, shape: Sequence[Size]) -> bool:
    """With as many rows as columns, a copy costs little beside the product, wherever the limit."""
    numbers = {symbol for symbol in limit.symbols if symbol.extent is None}
    is_data = bool(ex.elements(limit)) or not numbers <= sizes.symbols(*shape)
    return is_data and shape[-1] not in shape[-3:-1]
