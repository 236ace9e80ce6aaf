"""What passes on kernels share: finding stages, and putting new ones in their place."""

from abc import ABC
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeGuard, cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from torchsmelt.dialects import memory
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.convention import TRAINING
from torchsmelt.dialects.core.target import DEFAULT_TARGET, TARGETS, Target
from torchsmelt.dialects.kernel.expressions import (
    Element,
    Expression,
    TensorRef,
    element,
    type_of,
    walk,
)
from torchsmelt.dialects.kernel.ops import ComputeOp, set_sources, sources_of
from torchsmelt.dialects.kernel.stages import Axes, Stage, indices_of, volume
from torchsmelt.dialects.loop import ForOp
from torchsmelt.passes.general.builder import erase, insert, replace


@dataclass(frozen=True)
class TargetedPass(ModulePass, ABC):
    target: str = DEFAULT_TARGET
    """The kind of CPU to plan for: avx512, avx2 or neon, perhaps with a suffix, or scalar."""

    def __post_init__(self) -> None:
        if self.target not in TARGETS:
            raise ValueError(f"target must be one of {', '.join(TARGETS)}, not {self.target}")

    @property
    def cpu(self) -> Target:
        return TARGETS[self.target]


def is_weight(tensor: TensorRef) -> bool:
    return isinstance(tensor, SSAValue) and isinstance(tensor.owner, memory.ConstantOp)


def is_weight_only(value: Expression) -> bool:
    """Whether `value` can be computed at compile time."""
    return reads_only_weights(value) and all(s.extent is not None for s in value.symbols)


def reads_only_weights(value: Expression) -> bool:
    return all(is_weight(node.tensor) for node in walk(value) if isinstance(node, Element))


def is_training(op: Operation) -> bool:
    """Whether the op is in a function that is marked as a pass of training."""
    parent = op.parent_op()
    return TRAINING in op.attributes or (parent is not None and is_training(parent))


def reductions(module: ModuleOp) -> Iterator[tuple[ComputeOp, Stage]]:
    """The kernels that are a single reduction, not yet tiled."""
    for op in list(module.walk()):
        if isinstance(op, ComputeOp) and len(op.body.stages) == 1:
            first = op.body.stages[0]
            if first.reduced and not first.tile and (stage := op.stage):
                yield op, stage


def is_plain(op: object) -> TypeGuard[ComputeOp]:
    """Whether it is a kernel of one stage, which defines one tensor at every point of it."""
    if not isinstance(op, ComputeOp) or op.body.initial or len(op.body.stages) > 1:
        return False
    stage = op.body.stages[0]
    target, *others = stage.targets
    is_whole = volume(stage.axes) == sizes.product(type_of(target.tensor).shape)
    return is_whole and not (others or stage.ordered or target.guard or target.displacement)


def plain_stage(op: object) -> Stage | None:
    return op.stage if is_plain(op) else None


def erase_unused(values: Iterable[SSAValue]) -> None:
    """Erase the kernels and constants that made these, and so on, if nothing reads them now."""
    for value in dict.fromkeys(values):
        if not isinstance(op := value.owner, ComputeOp | memory.ConstantOp):
            continue
        if op.parent and not any(x.uses for x in op.results):
            operands = list(op.operands)
            erase(op)
            erase_unused(operands)


def insert_stage(before: ComputeOp, stage: Stage, purpose: str) -> SSAValue:
    """The result of `stage`, from an earlier kernel if there is one, as for a shared weight."""
    op, sources = ComputeOp.of([stage]), sources_of(before)
    anchor: Operation = before
    while purpose == "packing" and _is_invariant(op, repeat := anchor.parent_op()):
        anchor = cast(Operation, repeat)
    for twin in [use.operation for value in op.inputs[:1] for use in value.uses]:
        is_alike = twin.parent is anchor.parent and twin.properties == op.properties
        is_twin = is_alike and tuple(twin.operands) == tuple(op.operands)
        if is_twin and twin.is_before_in_block(anchor):
            erase(op)
            result: SSAValue = twin.results[0]
            return result
    set_sources(op, [f"{name} ({purpose})" for name in sources[:1]])
    return insert(op, anchor, before)[0]


def _is_invariant(op: ComputeOp, repeat: Operation | None) -> bool:
    """Whether a kernel may run before a loop: it is static, and reads nothing made in it."""
    (stage,), slots = op.body.stages, (*op.body.inputs, *op.body.outputs)
    used = sizes.symbols(*stage.index_arithmetic, *(slot.type.nbytes for slot in slots))
    if not isinstance(repeat, ForOp) or not used <= {*stage.axes, *stage.reduced}:
        return False
    return not any(repeat.is_ancestor(value.owner) for value in op.inputs)


def precompute(
    before: ComputeOp, axes: Axes, value: Expression, purpose: str, reduced: Axes = ()
) -> Element:
    """Store `value` over `axes` in a kernel of its own, and return its load at the same axes."""
    tensor = insert_stage(before, Stage.defining(axes, value, reduced), purpose)
    return element(tensor, indices_of(axes))


def replace_stage(op: ComputeOp, stage: Stage) -> ComputeOp:
    new = ComputeOp.of([stage], op.results, op.initial)
    new.attributes.update(op.attributes)
    replace(op, insert(new, op))
    return new
