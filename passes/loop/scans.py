"""The schedule of a stage with a running total."""

from collections.abc import Mapping

from xdsl.ir import SSAValue

from torchsmelt.dialects import loop
from torchsmelt.dialects.core import scalars, sizes
from torchsmelt.dialects.core.sizes import Size, Symbol
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.stages import Axes, Stage, extent, shape_of, volume
from torchsmelt.passes.kernel.axes import at_most, coalesce
from torchsmelt.passes.loop.builder import SERIAL, LoopBuilder
from torchsmelt.passes.loop.costs import cycles, lanes_of

_ROWS_IN_STEP = 4
"""Each step waits for the one before, so several rows take turns."""
_CHUNK = 1024
"""The totals of so many columns stay in the first-level cache."""


def schedule_scan(builder: LoopBuilder, stage: Stage) -> None:
    stage = coalesce(stage, stage.axes)
    free = tuple(axis for axis in stage.axes if axis not in stage.ordered)
    ordered = tuple(axis for axis in stage.axes if axis in stage.ordered)
    is_across = free and free[-1] == stage.axes[-1] and not at_most(extent(free[-1]), _ROWS_IN_STEP)
    (_across_columns if is_across else _along_rows)(builder, stage, free, ordered)


def _along_rows(builder: LoopBuilder, stage: Stage, free: Axes, ordered: Axes) -> None:
    """The totals are in registers."""

    def run(row: Size) -> None:
        at = dict(zip(free, ex.unflatten(row, shape_of(free)), strict=True))

        def step(indices: list[Size], total: SSAValue) -> SSAValue:
            return _advance(builder, stage, at | dict(zip(ordered, indices, strict=True)), total)

        with builder.own_values():
            total = _identity(builder, stage)
            if free or len(ordered) > 1:
                builder.fold_all(shape_of(ordered), [], total, step)
            else:
                builder.fold_in_strides(volume(ordered), [total], lambda n, t: [step([n], t)])

    rows = volume(free)
    count = 1 if builder.target.is_scalar else int(min(sizes.interval(rows)[1], _ROWS_IN_STEP))
    groups = rows // max(count, 1)
    work = cycles(stage, builder.target) * lanes_of(stage, builder.target)
    if groups != 0:
        with (
            builder.share_out([groups], work) as (group,),
            builder.over(count, loop.Unrolled()) as n,
        ):
            run(group * count + n)
    if (rest := rows - groups * count) != 0:
        with builder.over(builder.named(rest)) as n:
            run(groups * count + n)


def _across_columns(builder: LoopBuilder, stage: Stage, free: Axes, ordered: Axes) -> None:
    """Lanes run along the last axis, whose totals are in memory."""
    assert stage.scan
    *outer, column = free
    chunks = sizes.ceildiv(extent(column), _CHUNK)
    mark = SERIAL if builder.target.is_scalar else loop.Vector(lanes_of(stage, builder.target))
    work = cycles(stage, builder.target)
    with builder.share_out([*shape_of(outer), chunks], work) as (*indices, chunk):
        length = sizes.minimum(_CHUNK, extent(column) - chunk * _CHUNK)
        totals = builder.scratch([_CHUNK], stage.scan.dtype)
        with builder.over(length, mark) as lane:
            builder.store(totals(lane), _identity(builder, stage))
        with builder.over_all(shape_of(ordered)) as steps, builder.over(length, mark) as lane:
            places = (*indices, chunk * _CHUNK + lane, *steps)
            at = dict(zip((*free, *ordered), places, strict=True))
            builder.store(totals(lane), _advance(builder, stage, at, builder.value(totals(lane))))


def _identity(builder: LoopBuilder, stage: Stage) -> SSAValue:
    assert stage.scan
    dtype = stage.scan.dtype
    return builder.value(ex.constant(scalars.identity(stage.scan.combiner, dtype), dtype))


def _advance(
    builder: LoopBuilder, stage: Stage, at: Mapping[Symbol, Size], total: SSAValue
) -> SSAValue:
    """Make the stores of one point, and give the total that includes it."""
    point = stage.reindexed(at, axes=())
    assert point.scan
    total = builder.apply(point.scan.combiner, total, builder.value(point.scan.body))
    builder.define(point.scan, total)
    builder.make_stores(point)
    return total
