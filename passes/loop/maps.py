"""The schedule of a stage that is not a tiled contraction: a map, perhaps of a reduction."""

from collections.abc import Sequence
from contextlib import ExitStack

from torchsmelt.dialects import loop, sizes
from torchsmelt.dialects.dtypes import DType
from torchsmelt.dialects.kernel.expressions import Apply, Constant, elements, walk
from torchsmelt.dialects.kernel.stages import Stage, extent, shape_of, volume
from torchsmelt.dialects.sizes import Size, Symbol
from torchsmelt.dialects.target import Target
from torchsmelt.passes.kernel.axes import at_most, coalesce, estimate, fewest, widest
from torchsmelt.passes.kernel.pointwise import COSTLY, cost_of
from torchsmelt.passes.loop.builder import TASKS_PER_WORKER, LoopBuilder
from torchsmelt.passes.loop.reductions import MOST_COPIES, emit_reduction, written_out

_MOST_TERMS_WRITTEN_OUT = 25
_CHUNK = 2048
"""The length of the pieces into which a long row is cut, when the threads need more rows."""


def lanes_of(stage: Stage, target: Target) -> int:
    """As many lanes as the widest float fills; indices and masks may take more registers."""
    has_doubles = any(node.dtype is DType.float64 for node in stage.nodes)
    return target.lanes(DType.float64 if has_doubles else DType.float32)


def instructions(stage: Stage) -> int:
    """About how many instructions one point of the stage takes."""
    return sum(
        cost_of(node.function) if isinstance(node, Apply) else 1
        for node in stage.nodes
        if not isinstance(node, Constant)
    )


def cycles(stage: Stage, target: Target) -> Size:
    per_point = 1 if stage.tile else instructions(stage)
    return stage.points * per_point // (lanes_of(stage, target) * (2 if stage.tile else 1))


def schedule_map(builder: LoopBuilder, stage: Stage) -> None:
    stage = coalesce(stage, stage.reduced)
    lanes = lanes_of(stage, builder.target)
    along_reduction = _is_reduced_in_rows(stage, lanes)
    is_short = all(isinstance(size, int) for size in shape_of(stage.reduced)) and at_most(
        volume(stage.reduced), _MOST_TERMS_WRITTEN_OUT
    )
    if stage.reduced and is_short and not along_reduction:
        stage = written_out(stage)
    stage = coalesce(stage, stage.axes)
    independent = [axis for axis in stage.axes if axis not in stage.ordered]
    has_vector = bool(stage.axes) and stage.axes[-1] not in stage.ordered and not along_reduction
    if has_vector and stage.axes[-1] in sizes.symbols(volume(stage.reduced)):
        has_vector = False
    vector = independent.pop() if has_vector else None
    across = _transposed_axis(stage, independent, vector, lanes) if vector else None

    outer = [sizes.ceildiv(extent(a), lanes) if a == across else extent(a) for a in independent]
    work = cycles(stage, builder.target)
    enough = builder.threads * TASKS_PER_WORKER if builder.is_worth_sharing(work) else 1
    shared = _prefix_reaching(outer, enough)
    chunk = lanes * MOST_COPIES if stage.reduced else _CHUNK
    needs_chunks = fewest(outer) < enough and not (vector and at_most(extent(vector), chunk))
    chunks = sizes.ceildiv(extent(vector), chunk) if vector and needs_chunks else 1

    with ExitStack() as stack:
        *first, piece = stack.enter_context(builder.share_out([*outer[:shared], chunks], work))
        rest = stack.enter_context(builder.over_all(outer[shared:]))
        at = dict(zip(independent, (*first, *rest), strict=True))
        for axis in stage.axes:
            if axis in stage.ordered:
                at[axis] = stack.enter_context(builder.over(extent(axis)))
        if vector:
            length = (
                extent(vector)
                if chunks == 1
                else sizes.minimum(chunk, extent(vector) - piece * chunk)
            )
            mark = loop.Vector(lanes, 1 if across else _copies(stage, length, lanes))
            at[vector] = piece * chunk + stack.enter_context(builder.over(length, mark))
        if across:
            at[across] = at[across] * lanes + stack.enter_context(
                builder.over(lanes, loop.Unrolled())
            )
        point = stage.reindexed(at, axes=())
        if across:
            point = point.guarded([extent(across) - 1 - at[across]])
        if point.reduction:
            width = lanes if along_reduction else 1
            builder.define(
                point.reduction, emit_reduction(builder, point.reduction, point.reduced, width)
            )
        builder.make_stores(point)


def _is_reduced_in_rows(stage: Stage, lanes: int) -> bool:
    """Whether lanes should run along the reduction, and not along the results."""
    if not stage.reduction:
        return False
    load = widest(elements(stage.reduction), (*stage.axes, *stage.reduced))
    if not stage.axes or load is None:
        return not stage.axes
    if sizes.stride(load.offset, stage.axes[-1]) == 1:
        return False
    innermost = stage.reduced[-1]
    return sizes.stride(load.offset, innermost) == 1 and not at_most(extent(innermost), lanes // 4)


def _transposed_axis(
    stage: Stage, candidates: Sequence[Symbol], vector: Symbol, lanes: int
) -> Symbol | None:
    """An axis along which a load is contiguous, while the stores are so along `vector`."""
    if stage.reduced or stage.ordered or instructions(stage) > COSTLY or len(stage.stores) > 1:
        return None
    for load in stage.loads:
        step = sizes.stride(load.offset, vector)
        if step is not None and estimate(step) >= lanes // 2 and not load.displacement:
            for axis in candidates:
                if sizes.stride(load.offset, axis) == 1 and estimate(extent(axis)) >= lanes // 2:
                    return axis
    return None


def _copies(stage: Stage, length: Size, lanes: int) -> int:
    """Several vectors hide the latency of a reduction, or the loop overhead of a short body."""
    body = len(list(walk(stage.reduction))) if stage.reduction else instructions(stage)
    wanted = MOST_COPIES if stage.reduced and body < 2 * COSTLY else 1 + (body < COSTLY // 2)
    return max(min(wanted, estimate(length) // lanes), 1)


def _prefix_reaching(extents: Sequence[Size], count: int) -> int:
    lengths = range(len(extents) + 1)
    return next((n for n in lengths if fewest(extents[:n]) >= count), len(extents))
