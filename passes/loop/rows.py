"""The schedule of a kernel's body: its stages, a block of shared rows at a time."""

from collections.abc import Callable, Mapping

from torchsmelt.dialects import sizes
from torchsmelt.dialects.kernel.expressions import Element, Expression, Tensor, element
from torchsmelt.dialects.kernel.stages import Body, Stage, extent, shape_of
from torchsmelt.dialects.sizes import Size, index_below
from torchsmelt.passes.kernel.axes import estimate, fewest, round_up
from torchsmelt.passes.kernel.contractions import Contraction
from torchsmelt.passes.loop.builder import CACHE_LINE, TASKS_PER_WORKER, LoopBuilder
from torchsmelt.passes.loop.contractions import schedule_contraction
from torchsmelt.passes.loop.maps import cycles, schedule_map

_FEWEST_TILES = 4


def schedule_body(builder: LoopBuilder, body: Body) -> None:
    if not body.shared and len(body.stages) == 1:
        _schedule_stage(builder, body.stages[0])
        return
    shared = body.stages[0].axes[: body.shared]
    *outer, length = shape_of(shared) or (1,)
    block = _block_length(builder, body) if shared else 1
    work = sizes.total(cycles(stage, builder.target) for stage in body.stages)
    with builder.share_out([*outer, sizes.ceildiv(length, block)], work) as (*indices, number):
        start = number * block
        is_exact = sizes.exact_quotient(length, block) is not None
        row = index_below("row", block if is_exact else sizes.minimum(block, length - start))
        at = dict(zip(shared, (*indices, start + row.size), strict=False))
        scratch: dict[Tensor, Callable[..., Element]] = {
            slot: builder.scratch(
                (block, *_aligned(slot.type.shape[body.shared :], slot.type.dtype.itemsize)),
                slot.type.dtype,
            )
            for slot in body.scratch
        }
        threads, builder.threads = builder.threads, 1
        for stage in body.stages:
            local = _in_scratch(stage, scratch, body.shared, row.size)
            _schedule_stage(builder, local.reindexed(at, (row, *stage.axes[body.shared :])))
        builder.threads = threads


def _schedule_stage(builder: LoopBuilder, stage: Stage) -> None:
    if stage.tile and (product := Contraction.of(stage)):
        schedule_contraction(builder, product, stage.tile)
    else:
        schedule_map(builder, stage)


def _block_length(builder: LoopBuilder, body: Body) -> int:
    """As many rows as fit the cache, in whole register tiles, and leave each thread its tasks."""
    *outer, blocked = body.stages[0].axes[: body.shared]
    length = estimate(extent(blocked))
    row_bytes = sum(
        estimate(sizes.product(slot.type.shape[body.shared :])) * slot.type.dtype.itemsize
        for slot in (*body.scratch, *body.outputs)
    )
    tile_rows = [
        stage.tile.rows
        for stage in body.stages
        if stage.tile and len(stage.axes) == body.shared + 1
    ]
    multiple = max(tile_rows, default=1)
    has_products = any(stage.tile for stage in body.stages)
    cache = builder.target.l2_bytes // 8 if has_products else builder.target.l1_bytes // 2
    blocks = -(-length // max(cache // max(row_bytes, 1), 1))
    others = fewest(shape_of(outer))
    if builder.threads > 1 and others < builder.threads * TASKS_PER_WORKER:
        blocks = int(round_up(blocks, builder.threads))
    block = int(round_up(-(-length // max(blocks, 1)), multiple))
    return max(block, min(multiple * _FEWEST_TILES, length) if tile_rows else 1)


def _aligned(shape: tuple[Size, ...], itemsize: int) -> tuple[Size, ...]:
    """Pad long rows to whole cache lines, so that no vector straddles two."""
    line = CACHE_LINE // itemsize
    return (
        (*shape[:-1], round_up(shape[-1], line)) if shape and estimate(shape[-1]) > line else shape
    )


def _in_scratch(
    stage: Stage, scratch: Mapping[Tensor, Callable[..., Element]], shared: int, row: Size
) -> Stage:
    def moved(node: Expression) -> Expression:
        if not isinstance(node, Element) or node.tensor not in scratch:
            return node
        place = scratch[node.tensor](row, *node.indices[shared:])
        return element(place.tensor, place.indices, node.displacement, node.guard)

    return stage.rewritten(moved)
