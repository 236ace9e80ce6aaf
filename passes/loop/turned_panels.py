"""The schedule of a product whose right operand lies along the depth and must not be copied whole.

Each panel is transposed into the first-level cache, and all rows of the block pass over it there.
"""

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.sizes import index_below
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.stages import Stage, Store, Tile, extent, indices_of, shape_of
from torchsmelt.passes.kernel.contractions import Contraction
from torchsmelt.passes.loop.builder import LoopBuilder
from torchsmelt.passes.loop.contractions import schedule_contraction
from torchsmelt.passes.loop.maps import schedule_map


def schedule_turned_panels(builder: LoopBuilder, product: Contraction, tile: Tile) -> None:
    stage, column, width = product.stage, product.column, tile.columns
    memory = builder.scratch((*shape_of(stage.reduced), width), product.right.dtype)
    with builder.over(sizes.ceildiv(extent(column), width)) as panel:
        is_whole = sizes.exact_quotient(extent(column), width) is not None
        count = width if is_whole else sizes.minimum(width, extent(column) - panel * width)
        lane = index_below("lane", builder.named(count))
        at, turned = (
            {column: panel * width + lane.size},
            memory(*indices_of(stage.reduced), lane.size),
        )
        copy = Store(turned, ex.substitute(product.right, at))
        schedule_map(builder, Stage((*stage.reduced, lane), (copy,)))
        part = product.with_factors(product.left, turned).reindexed(at, (*stage.axes[:-1], lane))
        found = Contraction.of(part)
        assert found is not None
        schedule_contraction(builder, found, tile)
