"""An analysis of which reductions must be exact, so that Winograd leaves them alone."""

from collections import defaultdict
from collections.abc import Mapping
from enum import IntEnum

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import ReturnOp
from xdsl.ir import SSAValue

from torchsmelt.dialects import memory
from torchsmelt.dialects.core import scalars, sizes
from torchsmelt.dialects.core.arrays import Array
from torchsmelt.dialects.kernel.expressions import (
    Apply,
    Constant,
    Element,
    Expression,
    TensorRef,
    elements,
)
from torchsmelt.dialects.kernel.ops import ComputeOp
from torchsmelt.dialects.kernel.stages import Stage
from torchsmelt.passes.kernel.axes import is_outermost
from torchsmelt.passes.kernel.contractions import Contraction
from torchsmelt.passes.kernel.editing import is_training, is_weight_only

_STEP_FUNCTIONS = {"floor", "ceil", "trunc", "round", "fmod", "copysign", "atan2", "bitcast"} | {
    name for name, function in scalars.SCALAR_FUNCTIONS.items() if function.is_predicate
}
_KEEP_ZERO = ("mul", "neg", "expm1", "tanh")
_FIXED_POINT_BITS = 12
_SAMPLE = 64
"""So many weights of a learnt filter all but surely show that it is one."""
_DEAD_WEIGHT = 1e-30
"""Training leaves some filters at zero, or decayed to denormals, which says nothing of the rest."""


class Need(IntEnum):
    """How exact a value must be."""

    CLOSE = 0

    ZEROS = 1
    """It must be zero where eager's is, as no bias comes between it and what the caller sees."""

    EXACT = 2
    """A comparison, a rounding or a sort would turn the least error into a large one."""


def needs_of_reductions(module: ModuleOp) -> dict[ComputeOp, Need]:
    """For each kernel, what the ops after it need of its reduction. A backward dataflow pass."""
    needs: defaultdict[TensorRef, Need] = defaultdict(lambda: Need.CLOSE)
    found = {}

    def ask(tensor: TensorRef, need: Need) -> None:
        needs[tensor] = max(needs[tensor], need)

    for op in reversed(list(module.walk())):
        if isinstance(op, ComputeOp):
            for stage in (s.with_tensors(op.values) for s in reversed(op.body.stages)):
                own = _needs_in(stage, needs, is_training(op))
                for load in stage.loads:
                    ask(load.tensor, own[load])
                found[op] = own[stage.reduction] if stage.reduction else Need.CLOSE
            for output, source in op.initial.items():
                ask(source, needs[output])
        elif isinstance(op, memory.SharingOp):
            is_recast = op.result.type.dtype is not memory.buffer_type(op.source).dtype
            ask(op.source, Need.EXACT if is_recast else needs[op.result])
        else:
            for operand in op.operands:
                ask(operand, Need.ZEROS if isinstance(op, ReturnOp | memory.CopyOp) else Need.EXACT)
    return found


def _needs_in(
    stage: Stage, stored: Mapping[TensorRef, Need], trains: bool
) -> dict[Expression, Need]:
    needs = dict.fromkeys(stage.nodes, Need.CLOSE)
    for target, value in stage.stores:
        needs[value] = max(needs[value], stored[target.tensor])
    kinks = {node.operands[0] for node in stage.nodes if _is_kink(node)}
    kinks -= {x for node in stage.nodes if not _is_kink(node) for x in node.operands}
    kinks -= {store.value for store in stage.stores}
    for node in reversed(stage.nodes):
        for operand in node.operands:
            need = needs[node]
            if _is_step(node) and node not in kinks:
                need = Need.EXACT
            elif need is Need.EXACT and node is stage.reduction:
                need = Need.ZEROS if _mixes_with_weights(stage, trains) else need
            elif need is Need.ZEROS and node is stage.reduction:
                # The gradient of a parameter sums over the batch, and no pixel shows in it.
                need = (
                    Need.CLOSE if trains and is_outermost(stage.reduced[0], stage, node) else need
                )
            elif need is Need.ZEROS and _adds_bias(node, operand):
                need = Need.CLOSE
            needs[operand] = max(needs[operand], need)
    return needs


def _is_step(node: Expression) -> bool:
    if not isinstance(node, Apply) or not node.arguments[0].dtype.is_floating_point:
        return False
    return node.function in _STEP_FUNCTIONS or not node.dtype.is_floating_point


def _is_kink(node: Expression) -> bool:
    """Whether it chooses by a sign between values that meet at zero, as a leaky ReLU does."""

    def vanishes_with(x: Expression, value: Expression) -> bool:
        if isinstance(value, Apply) and value is not x and value.function in _KEEP_ZERO:
            return any(vanishes_with(x, operand) for operand in value.operands)
        return value is x or (isinstance(value, Constant) and value.number == 0)

    match node:
        case Apply(function="where", arguments=(Apply(arguments=(x, Constant(number=0))), *sides)):
            return all(vanishes_with(x, side) for side in sides)
    return False


def _mixes_with_weights(stage: Stage, trains: bool) -> bool:
    """After a product with learnt weights, no value is exact in eager either."""
    product = Contraction.of(stage)
    return product is not None and is_learnt(product, trains)


def is_learnt(product: Contraction, trains: bool) -> bool:
    """Whether the right operand is learnt. Unless it is constant, only training tells that."""
    return not _is_hand_made(product) if is_weight_only(product.right) else trains


def _adds_bias(node: Expression, operand: Expression) -> bool:
    """Whether `node` shifts its operand by a constant, or by a mean that is broadcast."""
    if not isinstance(node, Apply) or node.function not in ("add", "sub"):
        return False
    other = node.arguments[node.arguments[0] is operand]
    return is_weight_only(other) or other.symbols < operand.symbols


def _is_hand_made(product: Contraction) -> bool:
    """Whether any column of the constant right operand looks designed, and not learnt."""
    loads = [x for x in elements(product.right) if not x.symbols.isdisjoint(product.stage.reduced)]
    return not loads or any(_has_designed_column(load, product) for load in loads)


def _has_designed_column(load: Element, product: Contraction) -> bool:
    assert isinstance(load.tensor, SSAValue) and isinstance(load.tensor.owner, memory.ConstantOp)
    dims = [d for d, index in enumerate(load.indices) if product.column in sizes.symbols(index)]
    array = load.tensor.owner.array
    array = np.moveaxis(array, dims[0], 0) if dims else array[None]
    columns = array.reshape(len(array), array.size // max(len(array), 1))
    suspects = columns[_look_designed(columns[:, :_SAMPLE])]
    is_alive = (np.abs(suspects.astype(np.float64)) > _DEAD_WEIGHT).any(axis=1)
    return bool(np.any(_look_designed(suspects) & is_alive))


def _look_designed(columns: Array) -> Array:
    """For each row of the array: is it mostly zeros, of one sign, or small fixed-point numbers?"""
    with np.errstate(all="ignore"):
        weights = columns.astype(np.float64)
        _, exponent = np.frexp(np.abs(weights).max(axis=1, keepdims=True, initial=0))
        scaled = np.ldexp(weights, _FIXED_POINT_BITS - exponent)
        is_sparse = 2 * np.count_nonzero(weights, axis=1) <= weights.shape[1]
        is_one_sided = (weights >= 0).all(axis=1) | (weights <= 0).all(axis=1)
        return np.asarray(is_sparse | is_one_sided | (scaled == np.rint(scaled)).all(axis=1))
