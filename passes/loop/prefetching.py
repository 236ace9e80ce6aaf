"""Keeping main memory busy while a kernel of several stages works in its scratch."""

from collections.abc import Sequence
from itertools import cycle

from torchsmelt.dialects.kernel.expressions import Apply, element, type_of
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
        tensor
        for tensor in (*body.inputs, *stages[-1].written)
        if type_of(tensor).shape == shape
        and not at_most(type_of(tensor).nbytes, 4 * target.l2_bytes)
    ]
    for tensor, position in zip(large, cycle(alike[1:-1])):
        stage = stages[position]
        index = list(indices_of((*stage.axes, *stage.reduced)))
        index[body.shared - 1] += block_rows * (tensor in body.inputs)
        # The prefetch rides on the load that varies most, and so lands in the innermost loop.
        if load := widest(body.stages[position].loads, (*stage.axes, *stage.reduced)):
            riding = Apply(load.dtype, PREFETCHING, (load, element(tensor, index)))
            stages[position] = stage.replacing(load, riding)
    return stages
