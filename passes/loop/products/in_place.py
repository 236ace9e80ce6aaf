"""The schedule of a product whose right operand, a cache for one, is read where it lies."""

from dataclasses import replace

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.arrays import CACHE_LINE
from torchsmelt.dialects.core.sizes import Size, Symbol, index_below
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.expressions import Expression
from torchsmelt.dialects.kernel.stages import Stage, Store, Tile, extent, volume
from torchsmelt.passes.kernel.contractions import Contraction, is_contiguous, tile_in_place
from torchsmelt.passes.loop.builder import LoopBuilder
from torchsmelt.passes.loop.maps import schedule_map
from torchsmelt.passes.loop.products.contractions import schedule_contraction

_AHEAD = 24
"""How many rows of the operand are on their way from memory."""
_MOST_LINES_AT_ONCE = 16


def is_in_place(product: Contraction) -> bool:
    is_plain = product.lies_along_depth or is_contiguous(product.right, product.column)
    return is_plain and len(product.stage.reduced) == len(ex.elements(product.right)) == 1


def schedule_in_place(builder: LoopBuilder, product: Contraction, tile: Tile) -> None:
    """The operand suits any tile, so the rows that there really are choose one.

    If they are few, the product waits for memory, and asks for the operand ahead of its reading.
    """
    rows, (depth,), column = volume(product.rows), product.stage.reduced, product.column
    is_few, is_turned = isinstance(rows, int), product.lies_along_depth
    if is_few:
        fitted = tile_in_place(product, builder.target)
        tile = Tile(fitted.rows, tile.columns) if is_turned else fitted
    if is_turned and (rows == 1 or product.batch):
        right = ex.with_effects(product.right, _prefetch(product, {column: column.size + _AHEAD}))
        schedule_map(builder, replace(product.with_factors(product.left, right), tile=None))
    elif is_turned:
        _in_turned_panels(builder, product, tile, is_few)
    else:
        row = (depth.size + _AHEAD) * extent(column)
        left = _fetching(product, depth, column, row, extent(column)) if is_few else product.left
        _schedule(builder, product.with_factors(left, product.right), tile)


def _in_turned_panels(builder: LoopBuilder, product: Contraction, tile: Tile, is_few: bool) -> None:
    """Each panel is transposed into the first-level cache, and all the rows pass over it there."""
    stage, column, width = product.stage, product.column, tile.columns
    (depth,), columns = stage.reduced, extent(column)
    memory = builder.scratch((extent(depth), width), product.right.dtype)
    with builder.over(sizes.ceildiv(columns, width)) as panel:
        is_whole = sizes.exact_quotient(columns, width) is not None
        count = width if is_whole else sizes.minimum(width, columns - panel * width)
        lane = index_below("lane", builder.named(count))
        at, turned = {column: panel * width + lane.size}, memory(depth.size, lane.size)
        copy = Store(turned, ex.substitute(product.right, at))
        schedule_map(builder, Stage((depth, lane), (copy,)))
        share = ((panel + sizes.ceildiv(_AHEAD, width)) * extent(depth) + depth.size) * width
        left = _fetching(product, column, depth, share, width) if is_few else product.left
        part = product.with_factors(left, turned).reindexed(at, (*stage.axes[:-1], lane))
        _schedule(builder, part, tile)


def _schedule(builder: LoopBuilder, stage: Stage, tile: Tile) -> None:
    product = Contraction.of(stage)
    assert product is not None
    schedule_contraction(builder, product, tile)


def _fetching(
    product: Contraction, across: Symbol, along: Symbol, first: Size, count: Size
) -> Expression:
    """The left operand, with requests for some elements of the right one, counted row by row."""
    (load,), length = ex.elements(product.right), extent(along)
    line = CACHE_LINE // load.dtype.itemsize
    if not (isinstance(count, int) and isinstance(length, int)):
        return product.left
    places = (first + skip for skip in range(0, count, line)[:_MOST_LINES_AT_ONCE])
    requests = (_prefetch(product, {across: n // length, along: n % length}) for n in places)
    return ex.with_effects(product.left, *requests)


def _prefetch(product: Contraction, at: dict[Symbol, Size]) -> ex.Prefetch:
    (load,) = ex.elements(product.right)
    return ex.Prefetch(load.dtype, load.tensor, sizes.substitute(load.offset, at))
