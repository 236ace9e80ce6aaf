"""The schedule of a kernel's body: its stages, a block of shared rows at a time."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial, reduce

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.arrays import CACHE_LINE
from torchsmelt.dialects.core.sizes import Size, Symbol, index_below
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.expressions import Expression
from torchsmelt.dialects.kernel.stages import Axes, Body, Stage, Store, shape_of, volume
from torchsmelt.passes.kernel.axes import estimate, fewest, round_up
from torchsmelt.passes.kernel.contractions import Contraction
from torchsmelt.passes.loop.builder import TASKS_PER_WORKER, LoopBuilder
from torchsmelt.passes.loop.costs import cycles
from torchsmelt.passes.loop.maps import schedule_map
from torchsmelt.passes.loop.prefetching import with_prefetches
from torchsmelt.passes.loop.products.contractions import schedule_contraction
from torchsmelt.passes.loop.products.dot_products import schedule_dot_products
from torchsmelt.passes.loop.products.in_place import is_in_place, schedule_in_place
from torchsmelt.passes.loop.scans import schedule_scan
from torchsmelt.passes.loop.spans import Scratch, run_in_span

_LARGEST_CACHE = 32 << 20
_FEWEST_TILES = 4
_LINES_THAT_COLLIDE = 32
_LONGEST_COMMON_TILE = 24


def schedule_body(builder: LoopBuilder, body: Body) -> None:
    builder.streamed = _streamed_outputs(body)
    if not body.shared and len(body.stages) == 1:
        _schedule_stage(builder, body.stages[0])
        return
    builder.is_fused = True
    length = volume(_outer_and_row_axes(body)[1])
    single: dict[Symbol, Size] = dict.fromkeys(sizes.symbols(length), 1)
    if not single or not _turns_panels(body):
        _schedule_blocks(builder, body, {})
        return
    # Decoding passes one token to a program that takes any number, and has tiles of its own.
    counts = (ex.index_value(symbol.size) for symbol in sorted(single, key=lambda s: s.name))
    are_one = (ex.apply("eq", count, ex.index_value(1)) for count in counts)
    builder.branch(
        reduce(partial(ex.apply, "and"), are_one),
        lambda: _schedule_blocks(builder, body, single),
        lambda: _schedule_blocks(builder, body, {}),
    )


def _schedule_blocks(builder: LoopBuilder, body: Body, known: Mapping[Symbol, Size]) -> None:
    outer, rows = _outer_and_row_axes(body)
    shape = [sizes.substitute(size, known) for size in shape_of(rows)]
    length, unit = sizes.product(shape), _tile_rows(body)
    homes = _scratch_homes(body)
    most = _units_in_a_block(builder, body, set(homes.values()), unit)
    units = sizes.ceildiv(length, unit)
    blocks = sizes.ceildiv(units, most)
    free = _independent_axes(body)
    # A span or a total depends on which rows share a block, and must not depend on the threads.
    is_fixed = body.span or free < body.shared
    if fewest(shape_of(outer)) < builder.threads * TASKS_PER_WORKER and not is_fixed:
        blocks = sizes.minimum(round_up(blocks, builder.threads), units)
    stages = with_prefetches(body, most * unit, builder.target)
    work = body.at_full_span(sizes.total(cycles(stage, builder.target) for stage in body.stages))
    height = int(min(most * unit, sizes.interval(length)[1]))
    extents = [*shape_of(outer), blocks]
    cut = free if free < body.shared else len(extents)
    with builder.share_out(extents[:cut], work) as task, builder.over_all(extents[cut:]) as turn:
        *indices, block = *task, *turn
        start, count = builder.part_of(length, unit, block, blocks)
        row = index_below("row", count)
        places = (*indices, *ex.unflatten(start + row.size, shape))
        at = dict(zip((*outer, *rows), places, strict=True))
        memory = {
            home: builder.scratch((height, *_row_shape(home, body)), ex.type_of(home).dtype)
            for home in dict.fromkeys(homes.values())
        }
        scratch = {tensor: memory[home] for tensor, home in homes.items()}

        def run(stage: Stage) -> None:
            local = _in_scratch(stage, scratch, body.shared, row.size)
            local = local.reindexed(at, (row, *stage.axes[body.shared :]))
            local = local if stage.ordered.isdisjoint(at) else _summed_over(local, row)
            with builder.own_values():  # A later stage may overwrite the same scratch.
                (_schedule_in_span if body.span else _schedule_stage)(builder, local)

        with builder.on_one_thread():
            if body.span:
                run_in_span(builder, body.span, stages, count, scratch.__getitem__, run)
            else:
                for stage in stages:
                    run(stage)


def _schedule_stage(builder: LoopBuilder, stage: Stage) -> None:
    if stage.tile and (product := Contraction.of(stage)):
        schedule = (
            schedule_dot_products
            if (product.lies_along_depth and not product.is_packed_in_passing(builder.target))
            else schedule_contraction
        )
        schedule(builder, product, stage.tile)
    elif stage.scan:
        schedule_scan(builder, stage)
    else:
        schedule_map(builder, stage)


def _schedule_in_span(builder: LoopBuilder, stage: Stage) -> None:
    if stage.tile and (product := Contraction.of(stage)) and is_in_place(product):
        schedule_in_place(builder, product, stage.tile)
    else:
        _schedule_stage(builder, stage)


def _streamed_outputs(body: Body) -> list[ex.TensorRef]:
    """Those that no cache could keep, and that a map writes in whole rows and never reads."""
    read = {load.tensor for stage in body.stages for load in stage.loads}
    return [
        target.tensor
        for stage in body.stages
        if not stage.tile and not stage.ordered and len(stage.stores) == 1
        for target in stage.targets
        if target.tensor in body.outputs and target.tensor not in read
        if fewest([ex.type_of(target.tensor).nbytes]) > _LARGEST_CACHE
    ]


def _products(body: Body) -> Iterator[Contraction]:
    return filter(None, (Contraction.of(stage) for stage in body.stages if stage.tile))


def _turns_panels(body: Body) -> bool:
    return bool(body.span) and any(product.lies_along_depth for product in _products(body))


def _independent_axes(body: Body) -> int:
    """How many shared axes come before the first along which a stage keeps running totals."""
    shared = body.stages[0].axes[: body.shared]
    ordered = (n for n, axis in enumerate(shared) for s in body.stages if axis in s.ordered)
    return next(ordered, body.shared)


def _summed_over(stage: Stage, row: Symbol) -> Stage:
    """Running totals, to which the rows of a block add their sum at once."""
    ((target, value),) = stage.stores
    total = ex.apply("add", target, ex.Reduce(value.dtype, "add", value.operands[1]))
    return Stage(stage.axes[1:], (Store(target, total),), (row,), tile=stage.tile)


def _outer_and_row_axes(body: Body) -> tuple[Axes, Axes]:
    """The rows of a block must all see the same right operands, and add to the same totals."""
    shared = body.stages[0].axes[: body.shared]
    batch = {axis for product in _products(body) for axis in product.batch}
    totals = (stage for stage in body.stages if not stage.ordered.isdisjoint(shared))
    batch |= {axis for stage in totals for axis in shared if axis not in stage.ordered}
    cut = max((position + 1 for position, axis in enumerate(shared) if axis in batch), default=0)
    return shared[:cut], shared[cut:]


def _tile_rows(body: Body) -> int:
    """A number of rows that fills the register tiles of all stages, or else the tallest."""
    heights = [s.tile.rows for s in body.stages if s.tile and len(s.axes) == body.shared + 1]
    common = math.lcm(*heights)
    return common if common <= _LONGEST_COMMON_TILE else max(heights)


def _units_in_a_block(builder: LoopBuilder, body: Body, homes: set[ex.TensorRef], unit: int) -> int:
    """As many as the first-level cache holds, but enough to repay fetching a right operand."""
    row_bytes = sum(
        estimate(sizes.product(_row_shape(tensor, body))) * ex.type_of(tensor).dtype.itemsize
        for tensor in (*homes, *body.outputs)
    )
    fitting = builder.target.l1_bytes * 3 // 4 // max(row_bytes * unit, 1)
    has_upkeep = _turns_panels(body) or _independent_axes(body) < body.shared
    tiles = _FEWEST_TILES * (2 if has_upkeep else 1)
    least = max((tiles * s.tile.rows // unit for s in body.stages if s.tile), default=1)
    return max(fitting, least if unit > 1 else 1, 1)


def _row_shape(tensor: ex.TensorRef, body: Body) -> Sequence[Size]:
    """Long rows are padded to whole cache lines, so that no vector straddles two.

    One more line keeps the rows of a tile from all competing for the same set of the cache.
    """
    type = ex.type_of(tensor)
    shape, line = type.shape[body.shared :], CACHE_LINE // type.dtype.itemsize
    if shape and estimate(shape[-1]) > line:
        lines = sizes.ceildiv(shape[-1], line)
        is_crowded = isinstance(lines, int) and lines % _LINES_THAT_COLLIDE == 0
        return (*shape[:-1], (lines + (is_crowded and any(_products(body)))) * line)
    return shape


def _scratch_homes(body: Body) -> dict[ex.TensorRef, ex.TensorRef]:
    """Whose memory each scratch tensor has: a map overwrites an operand that dies in it."""
    last_reader = {load.tensor: stage for stage in body.stages for load in stage.loads}
    homes: dict[ex.TensorRef, ex.TensorRef] = {slot: slot for slot in body.scratch}
    for stage in body.stages:
        target, *others = stage.targets
        if others or stage.reduced or target.tensor not in homes:
            continue
        for tensor in dict.fromkeys(load.tensor for load in stage.loads):
            is_dying = tensor in homes and last_reader[tensor] is stage
            in_step = (x.indices == target.indices for x in stage.loads if x.tensor == tensor)
            if is_dying and tensor.type == target.tensor.type and all(in_step):
                homes[target.tensor] = homes[tensor]
    return homes


def _in_scratch(
    stage: Stage, scratch: Mapping[ex.TensorRef, Scratch], shared: int, row: Size
) -> Stage:
    def moved(node: Expression) -> Expression:
        if not isinstance(node, ex.Element) or node.tensor not in scratch:
            return node
        place = scratch[node.tensor](row, *node.indices[shared:])
        return ex.element(place.tensor, place.indices, node.displacement, node.guard)

    return stage.rewritten(moved)
