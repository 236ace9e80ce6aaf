"""Keeping main memory busy while a kernel of several stages works in its scratch."""

from collections.abc import Sequence
from itertools import cycle

from torchsmelt.dialects.kernel.expressions import Apply, Element, element
from torchsmelt.dialects.kernel.stages import Body, Stage, indices_of, shape_of
from torchsmelt.dialects.target import Target
from torchsmelt.passes.kernel.axes import at_most, widest

PREFETCHING = "prefetching"
"""A function that gives its first operand, and prefetches its second."""


def with_prefetches(body: Body, block_rows: int, target: Target) -> Sequence[Stage]:
    """The middle stages ask for this block's large outputs, and the next block's inputs."""
    stages = list(body.stages)
    if not body.shared or any(stage.tile for stage in stages):
        return stages
    shape = shape_of((*stages[0].axes, *stages[0].reduced))
    alike = [
        i for i, stage in enumerate(stages) if shape_of((*stage.axes, *stage.reduced)) == shape
    ]
    large = [
        slot
        for slot in (*body.inputs, *body.outputs)
        if slot.type.shape == shape and not at_most(slot.type.nbytes, 4 * target.l2_bytes)
    ]
    for slot, position in zip(large, cycle(alike[1:-1])):
        stage = stages[position]
        index = list(indices_of((*stage.axes, *stage.reduced)))
        index[body.shared - 1] += block_rows * (slot in body.inputs)
        stages[position] = _prefetching(stage, element(slot, index))
    return stages


def _prefetching(stage: Stage, place: Element) -> Stage:
    """The prefetch rides on the load that varies most, and so lands in the innermost loop."""
    load = widest(stage.loads, (*stage.axes, *stage.reduced))
    return stage.replacing(load, Apply(load.dtype, PREFETCHING, (load, place))) if load else stage
