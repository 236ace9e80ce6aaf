"""The `kernel-fold-scales` pass."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from torchsmelt.dialects import memory
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.expressions import Expression
from torchsmelt.dialects.kernel.ops import ComputeOp
from torchsmelt.dialects.kernel.stages import Stage
from torchsmelt.passes.kernel.editing import is_weight, precompute, reductions, replace_stage

_SAFE_MAGNITUDE = 1e6
"""Constants below this cannot make folded weights overflow where the sums would not."""


@dataclass(frozen=True)
class FoldScalesPass(ModulePass):
    """Fold constant scales that follow a product into its weights, and the shifts into one.

    This is what removes an inference batch norm after a convolution.
    """

    name = "kernel-fold-scales"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel, stage in reductions(op):
            match ex.factors(stage.reduction):
                case (data, ex.Element() as weights) if is_weight(weights.tensor):
                    if weights.dtype.is_floating_point:
                        _fold(kernel, stage, data, weights)


def _fold(op: ComputeOp, stage: Stage, data: Expression, weights: ex.Element) -> None:
    steps = list(_affine_steps(stage, weights))
    if not any(step.function == "mul" for step, _ in steps):
        return
    scale, shift = ex.constant(1, weights.dtype), ex.constant(-0.0, weights.dtype)
    for step, operand in steps:
        scale = ex.apply("mul", scale, operand) if step.function == "mul" else scale
        shift = ex.apply(step.function, shift, operand)
    axes = tuple(axis for axis in stage.axes if axis in shift.symbols)
    scaled = ex.apply("mul", weights, scale)
    folded: Expression = ex.Reduce(data.dtype, "add", ex.apply("mul", data, scaled))
    if any(step.function != "mul" for step, _ in steps):
        folded = ex.apply("add", folded, precompute(op, axes, shift, "shift"))
    replace_stage(op, stage.replacing(steps[-1][0], folded))


def _affine_steps(stage: Stage, weights: ex.Element) -> Iterator[tuple[ex.Apply, ex.Element]]:
    """The chain of sums and products with per-channel constants that alone reads the reduction."""
    value: Expression | None = stage.reduction
    while all(value is not store.value for store in stage.stores):
        step, *others = (node for node in stage.nodes if value in node.operands)
        if others or not isinstance(step, ex.Apply) or step.function not in ("add", "sub", "mul"):
            return
        left, right = step.arguments
        if left is not value or not isinstance(right, ex.Element):
            return
        if not right.symbols <= weights.symbols or not _is_tame(right):
            return
        yield step, right
        value = step


def _is_tame(load: ex.Element) -> bool:
    owner = load.tensor.owner if isinstance(load.tensor, SSAValue) else None
    if load.displacement or not isinstance(owner, memory.ConstantOp):
        return False
    return bool(np.all(np.abs(owner.array) < _SAFE_MAGNITUDE))
