"""The `kernel-factor-scales` pass."""

from dataclasses import dataclass
from functools import partial, reduce

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.stages import Stage, volume
from torchsmelt.passes.kernel.axes import at_most
from torchsmelt.passes.kernel.contractions import Contraction, sum_of_products
from torchsmelt.passes.kernel.editing import is_weight_only, reductions, replace_stage
from torchsmelt.passes.kernel.narrow.quantised import Quantised

_MOST_TERMS = 2**31 // 255**2
"""A longer sum of products of bytes might not fit an int32."""


@dataclass(frozen=True)
class FactorScalesPass(ModulePass):
    """Move the scales of quantised operands out of a product, to after its sum.

    An operand is quantised if it is bytes, less a zero point, times scales, however the program
    spells that. If both are, the sum becomes one of integers, and is exact.
    """

    name = "kernel-factor-scales"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel, stage in reductions(op):
            if factored := _factored(stage):
                replace_stage(kernel, factored)


def _factored(stage: Stage) -> Stage | None:
    old, pair = stage.reduction, ex.factors(stage.reduction)
    if not old or not pair or old.dtype is not DType.float32:
        return None
    found = [Quantised.of(factor, stage.reduced) for factor in pair]
    is_whole = all(found) and Contraction.of(stage) and at_most(volume(stage.reduced), _MOST_TERMS)
    scales = [scale for each in found if each for scale in each.scales]
    if not (is_whole or scales):
        return None
    dtype = DType.int32 if is_whole else old.dtype
    left, right = (each.centred(dtype) if each else x for each, x in zip(found, pair, strict=True))
    total = ex.convert(sum_of_products(left, right), old.dtype)
    # Constant scales come last, where they can be folded with those that follow.
    new = reduce(partial(ex.apply, "mul"), sorted(scales, key=is_weight_only), total)
    return stage.replacing(old, new)
