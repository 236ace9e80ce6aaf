"""Prefetching the next block of rows, while a kernel of several stages works on this one."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

from torchsmelt.dialects.core.target import Target
from torchsmelt.dialects.kernel.expressions import Prefetch, flat_offset, with_effects
from torchsmelt.dialects.kernel.stages import Body, Stage, indices_of, shape_of
from torchsmelt.passes.kernel.axes import estimate, widest
from torchsmelt.passes.loop.costs import instructions

_PARTS = 16


def with_prefetches(body: Body, block_rows: int, target: Target) -> Sequence[Stage]:
    """Each pass over the rows asks for a part of the next block's, in proportion to its cost."""
    stages = list(body.stages)
    shapes = [shape_of((*stage.axes, *stage.reduced)) for stage in stages]
    shape = max(shapes, key=len)
    if len(shape) != body.shared + 1 or any(stage.tile for stage in stages):
        return stages
    alike = (slot for slot in body.inputs if slot.type.shape == shape)
    large = [slot for slot in alike if estimate(slot.type.nbytes) > 8 * target.l2_bytes]
    passes = [position for position, own in enumerate(shapes) if own == shape]
    costs = [instructions(stages[position], innermost=True) for position in passes]
    cuts = [_PARTS * so_far // sum(costs) for so_far in accumulate(costs, initial=0)]
    for position, (start, end) in zip(passes, pairwise(cuts), strict=True):
        stage = stages[position]
        *row, column = indices_of(axes := (*stage.axes, *stage.reduced))
        within = (shape[-1] * start + column * (end - start)) // _PARTS
        offset = flat_offset((*row, within), shape) + block_rows * shape[-1]
        # The prefetches ride on the load that varies most, and so land in the innermost loop.
        if load := widest(stage.loads, axes):
            prefetches = (Prefetch(slot.type.dtype, slot, offset) for slot in reversed(large))
            stages[position] = stage.replacing(load, with_effects(load, *prefetches))
    return stages
