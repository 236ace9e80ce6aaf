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
from torchsmelt.dialects.kernel.expressions import Apply, Constant, Expression
from torchsmelt.dialects.kernel.ops import ComputeOp
from torchsmelt.dialects.kernel.stages import Stage
from torchsmelt.passes.kernel.contractions import sum_of_products
from torchsmelt.passes.kernel.editing import is_weight_only, precompute, reductions, replace_stage

_SAFE_MAGNITUDE = 1e6
"""Constants below this cannot make folded weights overflow where the sums would not."""


@dataclass(frozen=True)
class FoldScalesPass(ModulePass):
    """Fold constant scales that follow a product into its weights, and the shifts into one.

    This is what removes an inference batch norm after a convolution. Narrow weights are left as
    they are, and the scales become one.
    """

    name = "kernel-fold-scales"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel, stage in reductions(op):
            if (pair := ex.factors(stage.reduction)) and is_weight_only(pair[1]):
                _fold(kernel, stage, *pair)


def _fold(op: ComputeOp, stage: Stage, data: Expression, weights: Expression) -> None:
    total: Expression | None = stage.reduction
    if weights.dtype.is_integer:
        stage = stage.rewritten(_scaled_before_relu)
        if (total := _only_reader(stage, total)) is None:
            return
    assert total is not None
    steps = list(_affine_steps(stage, total, weights))
    is_wide = isinstance(weights, ex.Element) and weights.dtype.is_floating_point
    if not any(step.function == "mul" for step, _ in steps) or (len(steps) <= 2 and not is_wide):
        return
    scale, shift = ex.constant(1, total.dtype), ex.constant(-0.0, total.dtype)
    for step, operand in steps:
        scale = ex.apply("mul", scale, operand) if step.function == "mul" else scale
        shift = ex.apply(step.function, shift, operand)
    axes = tuple(axis for axis in stage.axes if axis in shift.symbols)
    factors = [] if is_wide else [precompute(op, axes, scale, "scale")]
    is_shifted = any(step.function != "mul" for step, _ in steps)
    shifts = [precompute(op, axes, shift, "shift")] if is_shifted else []
    folded = sum_of_products(data, ex.apply("mul", weights, scale)) if is_wide else total
    if function := "mul" * len(factors) + "add" * len(shifts):
        folded = ex.apply(function, folded, *factors, *shifts)
    replace_stage(op, stage.replacing(steps[-1][0], folded))


def _scaled_before_relu(node: Expression) -> Expression:
    """The next layer's scale then joins this one's, and its clamp takes the place of the ReLU."""
    match node:
        case Apply(_, "mul", (Apply(_, "maximum", (x, Constant(number=0) as zero)), scale)):
            if _is_tame(scale, may_be_number=True, least=0):
                return ex.apply("maximum", ex.apply("mul", x, scale), zero)
        case Apply(_, "maximum", (Apply(_, "maximum", (_, floor)) as inner, same)) if same is floor:
            return inner
    return node


def _affine_steps(
    stage: Stage, value: Expression, weights: Expression
) -> Iterator[tuple[ex.Apply, Expression]]:
    """The chain of sums and products with per-channel constants that alone reads the value."""
    while (step := _only_reader(stage, value)) and step.function in ("add", "sub", "mul"):
        left, right = step.arguments
        if left is not value or not right.symbols <= weights.symbols:
            return
        # A number for all channels is folded only where it would be a second scale.
        is_number = isinstance(right, ex.Constant) and not isinstance(weights, ex.Element)
        if not value.dtype.is_floating_point or not _is_tame(right, is_number):
            return
        yield step, right
        value = step


def _only_reader(stage: Stage, value: Expression | None) -> ex.Apply | None:
    if any(value is store.value for store in stage.stores):
        return None
    reader, *others = (node for node in stage.nodes if value in node.operands)
    return reader if isinstance(reader, ex.Apply) and not others else None


def _is_tame(value: Expression, may_be_number: bool, least: float = -_SAFE_MAGNITUDE) -> bool:
    match value:
        case ex.Constant(number=number):
            return may_be_number and least < number < _SAFE_MAGNITUDE
        case ex.Element(tensor=SSAValue(owner=memory.ConstantOp(array=array)), displacement=None):
            return bool(np.all((least < array) & (array < _SAFE_MAGNITUDE)))
    return False
