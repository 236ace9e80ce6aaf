"""The `kernel-evaluate-weights` pass."""

import os
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from torchsmelt.dialects import memory
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.arrays import Array, aligned_empty
from torchsmelt.dialects.core.threads import TaskThreads
from torchsmelt.dialects.kernel.evaluation import OutOfRange, run_stage
from torchsmelt.dialects.kernel.expressions import TensorRef, type_of
from torchsmelt.dialects.kernel.ops import ComputeOp
from torchsmelt.dialects.kernel.stages import Stage, shape_of, volume
from torchsmelt.dialects.loop import ForOp
from torchsmelt.passes.general.builder import erase, insert
from torchsmelt.passes.kernel.editing import is_weight

_MOST_THREADS = 4

_FREE_POINTS = 1 << 22
_MOST_POINTS_PER_WEIGHT = 64
"""Past these, a kernel makes far more than it is given, and is left for run time."""


@dataclass(frozen=True)
class EvaluateWeightsPass(ModulePass):
    """Run at compile time the kernels that read only constants."""

    name = "kernel-evaluate-weights"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        with _workers() as workers:
            kernels = [kernel for kernel in op.walk() if isinstance(kernel, ComputeOp)]
            fills = _fills_updated_at_run_time(kernels)
            for kernel in kernels:
                is_known = all(map(is_weight, kernel.inputs)) and kernel not in fills
                if is_known and _is_affordable(kernel):
                    _evaluate(kernel, workers)


def _fills_updated_at_run_time(kernels: Sequence[ComputeOp]) -> set[Operation]:
    """An update would copy their constants, which takes longer than filling a buffer."""
    known: set[Operation] = set()
    fills: set[Operation] = set()
    for kernel in kernels:
        if all(is_weight(value) or value.owner in known for value in kernel.inputs):
            known.add(kernel)
        elif kernel.body.initial:
            owners = (value.owner for value in kernel.initial.values())
            fills.update(x for x in owners if isinstance(x, ComputeOp) and not x.inputs)
    return fills


def value_of(stage: Stage) -> Array:
    """The one result of a stage that reads only constants, as a flat array."""
    (result,) = stage.written
    owners = {load.tensor: cast(SSAValue, load.tensor).owner for load in stage.loads}
    tensors = {x: cast(memory.ConstantOp, op).array.reshape(-1) for x, op in owners.items()}
    tensors[result] = aligned_empty((int(volume(stage.axes)),), type_of(result).dtype.numpy)
    with _workers() as workers:
        run_stage(stage, tensors, workers)
    return tensors[result]


def _workers() -> Executor:
    # numpy lets go of the interpreter's lock, and most of the time goes to fresh pages.
    return TaskThreads(min(os.cpu_count() or 1, _MOST_THREADS))


def _is_affordable(op: ComputeOp) -> bool:
    if not op.inputs and any(isinstance(u.operation, ForOp) for x in op.results for u in x.uses):
        return False  # A loop would copy the constant, which takes longer than filling a buffer.
    given = sum(int(sizes.product(slot.type.shape)) for slot in op.body.inputs)
    budget = _FREE_POINTS + given * _MOST_POINTS_PER_WEIGHT

    def is_small(stage: Stage) -> bool:
        axes = (*stage.axes, *stage.reduced)
        if stage.ordered or not all(isinstance(size, int) for size in shape_of(axes)):
            return False
        is_static = sizes.symbols(*stage.index_arithmetic) <= set(axes)
        return is_static and int(volume(axes)) <= budget

    counts = [sizes.product(slot.type.shape) for slot in op.body.outputs]
    makes_little = all(isinstance(count, int) and count <= budget for count in counts)
    return makes_little and not op.body.scratch and all(map(is_small, op.body.stages))


def _evaluate(op: ComputeOp, workers: Executor) -> None:
    tensors: dict[TensorRef, Array] = {}
    for slot, value in op.values.items():
        if isinstance(value.owner, memory.ConstantOp):
            tensors[slot] = value.owner.array.reshape(-1)
        else:
            type = memory.buffer_type(value)
            tensors[slot] = aligned_empty((int(sizes.product(type.shape)),), type.dtype.numpy)
    written = sum(int(volume(stage.axes)) * len(stage.stores) for stage in op.body.stages)
    for output in op.body.outputs:
        if written < tensors[output].size:
            tensors[output].fill(0)  # The rest is left for an update, but will be printed.
    for output, source in op.body.initial:
        tensors[output][...] = tensors[source]
    try:
        for stage in op.body.stages:
            run_stage(stage, tensors, workers)
    except OutOfRange:
        return  # The kernel may sit in a branch that never runs.
    for slot, result in zip(op.body.outputs, op.outputs, strict=True):
        constant = memory.ConstantOp.of(tensors[slot].reshape(tuple(map(int, slot.type.shape))))
        result.replace_all_uses_with(insert(constant, op)[0])
    inputs = dict.fromkeys(op.inputs)
    erase(op)
    for value in inputs:
        if not value.uses and isinstance(value.owner, memory.ConstantOp):
            erase(value.owner)
