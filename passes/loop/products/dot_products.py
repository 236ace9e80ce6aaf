"""The schedule of a tiled contraction whose operands both lie along its depth.

Lanes run along the depth, so neither operand is copied. A tile of dot products shares its loads,
and a few columns of the right operand stay in cache while a block of rows passes them.
"""

from torchsmelt.dialects import loop
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.sizes import Size, Symbol
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.stages import Tile, extent, shape_of, volume
from torchsmelt.passes.kernel.axes import estimate
from torchsmelt.passes.kernel.contractions import Contraction
from torchsmelt.passes.loop.builder import LoopBuilder
from torchsmelt.passes.loop.costs import cycles
from torchsmelt.passes.loop.reductions import accumulate


def schedule_dot_products(builder: LoopBuilder, product: Contraction, tile: Tile) -> None:
    stage, dtype = product.stage, product.sum.dtype
    (depth,), rows, columns = stage.reduced, volume(product.rows), extent(product.column)
    tile_bytes = max(estimate(extent(depth)), 1) * dtype.itemsize * tile.rows
    block_rows = max(builder.target.l2_bytes // 2 // tile_bytes, 1) * tile.rows
    blocks, panels = sizes.ceildiv(rows, block_rows), sizes.ceildiv(columns, tile.columns)
    along_depth = loop.Vector(builder.target.lanes(dtype), 1, "add")
    tasks = [*shape_of(product.batch), blocks, panels]

    def point(row: Size, column: Size) -> dict[Symbol, Size]:
        indices = (*batch, *ex.unflatten(row, shape_of(product.rows)), column)
        return dict(zip((*product.batch, *product.rows, product.column), indices, strict=True))

    with builder.share_out(tasks, cycles(stage, builder.target)) as (*batch, block, panel):
        start, count = builder.part_of(rows, tile.rows, block, blocks)
        sums = builder.scratch(tile, dtype)
        with builder.over(sizes.ceildiv(count, tile.rows)) as number:
            top, left = start + number * tile.rows, panel * tile.columns
            with (
                builder.over(tile.rows, loop.Unrolled()) as i,
                builder.over(tile.columns, loop.Unrolled()) as j,
            ):
                # Rows and columns past the end repeat the last.
                at = point(sizes.minimum(top + i, rows - 1), sizes.minimum(left + j, columns - 1))
                (total,) = builder.fold(
                    extent(depth),
                    [builder.value(ex.constant(0, dtype))],
                    lambda k, total: [
                        accumulate(builder, ex.substitute(product.sum, at | {depth: k}), total)
                    ],
                    along_depth,
                )
                builder.store(sums(i, j), total)
            inside = (
                sizes.minimum(tile.rows, rows - top),
                sizes.minimum(tile.columns, columns - left),
            )
            with builder.over_all(inside) as (i, j):
                result = stage.rewritten(values=point(top + i, left + j))
                assert result.reduction is not None
                builder.define(result.reduction, builder.value(sums(i, j)))
                builder.make_stores(result)
