"""Products that read a large matrix in place, a band of its rows at a time.

A tile that ran down the whole matrix would touch a new page at every step, which no prefetcher
follows. Tiles that cross a band read each of its rows from start to end.
"""

from dataclasses import replace
from typing import cast

from xdsl.ir import SSAValue

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Size
from torchsmelt.dialects.core.target import Target
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.ops import ComputeOp
from torchsmelt.dialects.kernel.stages import Stage, Tile, extent, volume
from torchsmelt.passes.kernel.axes import at_most, estimate
from torchsmelt.passes.kernel.contractions import Contraction, sum_of_products
from torchsmelt.passes.kernel.editing import precompute, replace_stage

_LONG_ROW_BYTES = 2048
_FEWEST_TERMS, _TERMS_PER_ROW = 16, 4
"""A band is deep enough that its partial results are small beside it."""
_FEWEST_BANDS = 4


def split_in_bands(op: ComputeOp, product: Contraction, tile: Tile, target: Target) -> bool:
    """If it pays, make `op` add up the results of a new product for each band, and say so."""
    stage, (depth, *others) = product.stage, product.stage.reduced
    length, rows = extent(depth), estimate(volume(product.rows))
    row_bytes = (
        estimate(extent(product.column)) * ex.without_conversion(product.right).dtype.itemsize
    )
    terms = max(_FEWEST_TERMS, _TERMS_PER_ROW * rows)
    if others or row_bytes < _LONG_ROW_BYTES or at_most(length, _FEWEST_BANDS * terms):
        return False
    if at_most(row_bytes * length, 2 * target.l2_bytes):
        return False
    band, within = (
        sizes.index_below("band", sizes.ceildiv(length, terms)),
        sizes.index_below("within", terms),
    )
    position, zero = band.size * terms + within.size, ex.constant(0, product.sum.dtype)
    left, right = (
        ex.choose([length - 1 - position], ex.substitute(factor, {depth: position}), zero)
        for factor in (product.left, product.right)
    )
    axes = (*product.batch, band, *product.rows, product.column)
    partial = precompute(op, axes, sum_of_products(left, right), "partial", (within,))
    total = stage.replacing(product.sum, ex.Reduce(product.sum.dtype, "add", partial))
    replace_stage(op, total.reindexed({}, reduced=(band,)))
    if product.rows:  # A single row is a map, which needs no masks.
        first = cast(ComputeOp, cast(SSAValue, partial.tensor).owner)
        tile = _without_masks(tile, extent(product.column), target)
        replace_stage(first, replace(cast(Stage, first.stage), tile=tile))
    return True


def _without_masks(tile: Tile, columns: Size, target: Target) -> Tile:
    """A tile that divides the columns, if one a little narrower does."""
    lanes = target.lanes(DType.float32)
    widths = range(tile.columns, max(tile.columns // 2 - 1, 0), -lanes)
    exact = (width for width in widths if sizes.exact_quotient(columns, width) is not None)
    return Tile(tile.rows, next(exact, tile.columns))
