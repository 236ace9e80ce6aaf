"""The schedule of a stage that is not a tiled contraction: a map, perhaps of a reduction."""

from collections.abc import Sequence
from contextlib import ExitStack

from torchsmelt.dialects import loop
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Size, Symbol, index_below
from torchsmelt.dialects.core.target import Target
from torchsmelt.dialects.kernel.expressions import Apply, Element, elements
from torchsmelt.dialects.kernel.stages import Axes, Stage, extent, shape_of, volume
from torchsmelt.passes.kernel.axes import (
    at_most,
    coalesce,
    estimate,
    fewest,
    terms_lie_along,
    widest_term,
)
from torchsmelt.passes.kernel.building.pointwise import COSTLY, cost_of
from torchsmelt.passes.loop.builder import TASKS_PER_WORKER, LoopBuilder
from torchsmelt.passes.loop.costs import cycles, instructions, lanes_of
from torchsmelt.passes.loop.lookups import (
    add_in_registers,
    adds_to_short_rows,
    look_up_rows,
    moves_rows,
)
from torchsmelt.passes.loop.reductions import emit_reduction, written_out
from torchsmelt.passes.loop.segments import condition_of, segments, with_guards_by_row

_MOST_TERMS = 25
"""A reduction up to this long is written out, as a 5x5 window is."""
_LONGEST_INTERLEAVING = 4
"""Stores this far apart still take only a shuffle."""
_FEWEST_VECTORS = 16
_CHAINS = 8
"""So many totals at once keep the arithmetic units busy."""
_REGISTERS_IN_A_CHAIN = 8
_MOST_LANES = 64
_BAND = 256
_CHUNK = 2048
"""The length of the pieces into which a long row is cut, when the threads need more rows."""


def schedule_map(builder: LoopBuilder, stage: Stage, may_cut: bool = True) -> None:
    stage = with_guards_by_row(coalesce(stage, stage.reduced))
    lanes = lanes_of(stage, builder.target)
    is_scalar = builder.target.is_scalar
    along_reduction = bool(stage.reduced) if is_scalar else _is_reduced_in_rows(stage, lanes)
    if _has_few_terms(stage) and not along_reduction:
        stage = written_out(stage)
    stage = coalesce(stage, stage.axes)
    vector = None if along_reduction or is_scalar else _vector_axis(stage)
    across = _transposed_axis(stage, vector, lanes) if vector else None
    if vector and across:
        with ExitStack() as loops:
            at = _open_transposition(builder, loops, stage, vector, across, lanes)
            point = stage.reindexed(at, axes=()).guarded([extent(across) - 1 - at[across]])
            builder.make_stores(point)
    elif vector and adds_to_short_rows(stage, lanes):
        with ExitStack() as loops:
            at, _ = _open_rows(builder, loops, stage, stage.axes[:-2], 1)
            add_in_registers(builder, stage, at, lanes)
    elif vector:
        if len(rows := _choices_by_row(stage, vector)) > 1 and may_cut:
            for part in rows:
                schedule_map(builder, part, may_cut=False)
            return
        lanes = _lanes_of_narrow(stage, vector, builder.target) or lanes
        copies = _copies(stage, extent(vector), lanes, builder.target) if stage.reduced else 1
        if stage.reduced and len(stage.axes) > 1 and vector == stage.axes[-1]:
            stage = _with_rows_in_step(stage, -2, _CHAINS // copies)
        parts = segments(stage, vector, lanes * copies)
        place = stage.axes.index(vector)
        are_long = not at_most(extent(vector), _CHUNK) and builder.threads > 1
        for group in [[part] for part in parts] if are_long else [parts]:
            _schedule_rows(builder, group, place, lanes)
    elif stage.ordered.intersection(stage.axes[-1:]) and _is_short(stage):
        _schedule_in_order(builder, stage)
    else:
        count = len(stage.axes)
        if along_reduction and not is_scalar and _rows_share_a_load(stage):
            stage = _with_rows_in_step(stage, -1, _CHAINS // 2)
        with ExitStack() as loops:
            at, _ = _open_rows(builder, loops, stage, stage.axes[:count], 1)
            for axis in stage.axes[count:]:
                at[axis] = loops.enter_context(builder.over(extent(axis), loop.Unrolled()))
            _emit_point(builder, stage.reindexed(at, axes=()), lanes if along_reduction else 1)


def _choices_by_row(stage: Stage, vector: Symbol) -> list[Stage]:
    """Where each short row is chosen from pieces, the axis outside the rows is cut instead."""
    guards = sizes.symbols(*(margin for node in stage.nodes for margin in condition_of(node)))
    outer = stage.axes[: stage.axes.index(vector)][-1:]
    is_light = instructions(stage) <= 4 * COSTLY and not (stage.reduced or stage.ordered)
    if is_light and outer and outer[0] in guards and vector not in guards:
        return segments(stage, outer[0], 1)
    return [stage]


def _lanes_of_narrow(stage: Stage, vector: Symbol, target: Target) -> int | None:
    """Bytes and words fill a vector, in long rows that need no mask: most processors have none."""
    lanes = target.vector_bytes // max(node.dtype.itemsize for node in stage.nodes)
    accesses = [node for node in stage.nodes if isinstance(node, Element)]
    is_plain = all(not x.guard and sizes.stride(x.offset, vector) in (0, 1) for x in accesses)
    is_long = isinstance(length := extent(vector), int) and length >= _FEWEST_VECTORS * lanes
    return lanes if is_plain and is_long and lanes > target.lanes(DType.float32) else None


def _is_short(stage: Stage) -> bool:
    return not stage.reduced and instructions(stage) <= 2 * COSTLY


def _schedule_in_order(builder: LoopBuilder, stage: Stage) -> None:
    """The points of the last axis follow one another, as those of a scatter do."""
    *outer, last = stage.axes
    with ExitStack() as loops:
        at, _ = _open_rows(builder, loops, stage, tuple(outer), 1)

        def step(index: Size) -> tuple[()]:
            builder.make_stores(stage.reindexed(at | {last: index}, axes=()))
            return ()

        builder.fold_in_strides(extent(last), [], step)


def _rows_share_a_load(stage: Stage) -> bool:
    """Whether it is like a matrix times a vector, which several rows can load together."""
    assert stage.reduction is not None
    shared = (x for x in elements(stage.reduction) if x.symbols.isdisjoint(stage.axes[-1:]))
    is_light = instructions(stage) <= COSTLY
    return bool(stage.axes) and is_light and any(stage.reduced[-1] in x.symbols for x in shared)


def _with_rows_in_step(stage: Stage, position: int, most: int) -> Stage:
    """The stage with a new last axis, of a few neighbours along the axis at `position`."""
    axis, axes = stage.axes[position], list(stage.axes)
    fitting = (n for n in range(most, 1, -1) if sizes.exact_quotient(extent(axis), n) is not None)
    count = next(fitting, None)
    if not count or stage.ordered or axis in sizes.symbols(volume(stage.reduced)):
        return stage
    axes[position], row = index_below(axis.name, extent(axis) // count), index_below("near", count)
    return stage.reindexed({axis: axes[position].size * count + row.size}, (*axes, row))


def _emit_point(builder: LoopBuilder, point: Stage, lanes: int) -> None:
    with builder.own_values():
        if node := point.reduction:
            builder.define(node, emit_reduction(builder, node, point.reduced, lanes))
        builder.make_stores(point)


def _schedule_rows(builder: LoopBuilder, parts: Sequence[Stage], place: int, lanes: int) -> None:
    """Each row runs through the parts, with lanes along their axis at `place`.

    A short axis after that one is unrolled.
    """
    longest = max(parts, key=lambda part: estimate(extent(part.axes[place])))
    length = extent(longest.axes[place])
    if estimate(length) >= _FEWEST_VECTORS * lanes and _waits_for_itself(builder, longest):
        lanes = min(lanes * builder.target.registers // _REGISTERS_IN_A_CHAIN, _MOST_LANES)
    chunk = lanes * _copies(longest, length, lanes, builder.target) if longest.reduced else _CHUNK
    with ExitStack() as loops:
        chunks = _chunks(length, chunk) if len(parts) == 1 else 1
        at, piece = _open_rows(builder, loops, longest, longest.axes[:place], chunks)
        look_up_rows(builder, longest, at, longest.axes[place])
        for part in parts:
            vector, *short = part.axes[place:]
            start, length = piece * chunk, extent(vector)
            copies = _copies(part, length, lanes, builder.target)
            mark = loop.Vector(lanes, 1 if short and not part.reduced else copies)
            with (
                builder.over(
                    length if piece == 0 else sizes.minimum(chunk, length - start), mark
                ) as lane,
                builder.over(volume(short), loop.Unrolled()) as copy,
            ):
                point = at | {vector: start + lane} | dict.fromkeys(short, copy)
                _emit_point(builder, part.reindexed(point, axes=()), 1)


def _waits_for_itself(builder: LoopBuilder, stage: Stage) -> bool:
    """Whether it is a long chain of dependent instructions, as a polynomial is.

    A vector of several registers makes as many such chains, which advance step by step.
    """
    functions = (x.function for x in stage.nodes if isinstance(x, Apply) and x.dtype.is_inexact)
    is_chain = any(name != "div" and cost_of(name) == COSTLY for name in functions)
    is_plain = not (stage.reduced or builder.is_fused or any(x.displacement for x in stage.loads))
    return is_chain and is_plain


def _open_rows(
    builder: LoopBuilder, loops: ExitStack, stage: Stage, axes: Axes, chunks: Size
) -> tuple[dict[Symbol, Size], Size]:
    """The threads share as few of `axes` as give them enough tasks, and else the row's chunks."""
    free = [axis for axis in axes if axis not in stage.ordered]
    extents, work = shape_of(free), cycles(stage, builder.target)
    enough = builder.threads * TASKS_PER_WORKER if builder.is_worth_sharing(work) else 1
    shared = next((n for n in range(len(free)) if fewest(extents[:n]) >= enough), len(free))
    if builder.target.is_scalar and not stage.reduced and len(free) > 1:
        shared = min(shared, len(free) - 1)  # A whole row can be vectorised.
    chunks = 1 if fewest(extents) >= enough else chunks

    *indices, piece = loops.enter_context(builder.share_out([*extents[:shared], chunks], work))
    serial = [*free[shared:], *(axis for axis in axes if axis in stage.ordered)]
    indices += loops.enter_context(builder.over_all(shape_of(serial)))
    return dict(zip((*free[:shared], *serial), indices, strict=True)), piece


def _open_transposition(
    builder: LoopBuilder, loops: ExitStack, stage: Stage, vector: Symbol, across: Symbol, lanes: int
) -> dict[Symbol, Size]:
    """Squares of `lanes` are turned in registers, in bands whose rows are read side by side."""
    others = [axis for axis in stage.axes if axis not in (vector, across)]
    bands, squares = _chunks(extent(vector), _BAND), sizes.ceildiv(extent(across), lanes)
    extents, work = [*shape_of(others), bands, squares], cycles(stage, builder.target)
    *indices, band, square = loops.enter_context(builder.share_out(extents, work))
    length = sizes.minimum(_BAND, extent(vector) - band * _BAND)
    lane = loops.enter_context(builder.over(length, loop.Vector(lanes)))
    copy = loops.enter_context(builder.over(lanes, loop.Unrolled()))
    at = dict(zip(others, indices, strict=True))
    return at | {vector: band * _BAND + lane, across: square * lanes + copy}


def _chunks(length: Size, chunk: int) -> Size:
    return 1 if at_most(length, chunk) else sizes.ceildiv(length, chunk)


def _has_few_terms(stage: Stage) -> bool:
    is_static = all(isinstance(size, int) for size in shape_of(stage.reduced))
    return bool(stage.reduced) and is_static and at_most(volume(stage.reduced), _MOST_TERMS)


def _vector_axis(stage: Stage) -> Symbol | None:
    """The last axis, or the one before a very short one, if its iterations can run in step."""
    apart = stage.ordered | sizes.symbols(volume(stage.reduced))
    last_two = stage.axes[-2:]
    is_too_short = volume(last_two[1:]) in range(_LONGEST_INTERLEAVING + 1)
    is_free = not stage.reduced or (bool(last_two) and terms_lie_along(stage, last_two[0]))
    if is_too_short and is_free and apart.isdisjoint(last_two):
        return max(last_two, key=lambda axis: estimate(extent(axis)), default=None)
    return last_two[-1] if last_two and last_two[-1] not in apart else None


def _is_reduced_in_rows(stage: Stage, lanes: int) -> bool:
    """Whether lanes should run along the reduction, and not along the results."""
    if not stage.reduction:
        return False
    load = widest_term(stage)
    if not stage.axes or load is None:
        return not stage.axes
    if sizes.stride(load.offset, stage.axes[-1]) == 1:
        return False
    loads = elements(stage.reduction)
    steps = {None if x.displacement else sizes.stride(x.offset, stage.axes[-1]) for x in loads}
    if steps == {0, 1} and not at_most(extent(stage.axes[-1]), lanes - 1):
        return False
    innermost = stage.reduced[-1]
    return sizes.stride(load.offset, innermost) == 1 and not at_most(
        extent(innermost), _LONGEST_INTERLEAVING
    )


def _transposed_axis(stage: Stage, vector: Symbol, lanes: int) -> Symbol | None:
    """An axis along which a load is contiguous, while the stores are so along `vector`."""
    if stage.reduced or stage.ordered or instructions(stage) > COSTLY or len(stage.stores) > 1:
        return None
    for load in stage.loads:
        step = sizes.stride(load.offset, vector)
        if step is not None and estimate(step) >= lanes // 2 and not load.displacement:
            for axis in stage.axes:
                if sizes.stride(load.offset, axis) == 1 and estimate(extent(axis)) >= lanes // 2:
                    return axis
    return None


def _copies(stage: Stage, length: Size, lanes: int, target: Target) -> int:
    """Several vectors hide the loop's overhead, or make a reduction read longer runs of a row."""
    if stage.reduction:
        wanted = max(target.registers * 2 // max(instructions(stage), 4), 1)
        wanted = 1 << (wanted.bit_length() - 1)
        if isinstance(length, int) and length:
            vectors = -(-length // lanes)
            return -(-vectors // -(-vectors // wanted))  # The trips are as even as can be.
    elif moves_rows(stage):
        wanted = 4
    else:
        wanted = 2 if instructions(stage) < COSTLY // 2 else 1
    return max(min(wanted, estimate(length) // lanes), 1)
