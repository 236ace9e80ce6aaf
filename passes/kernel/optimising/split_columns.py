"""The `kernel-split-columns` pass."""

from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.sizes import Size, index_below
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.ops import ComputeOp
from torchsmelt.dialects.kernel.stages import Stage, extent, shape_of, volume
from torchsmelt.passes.general.builder import insert
from torchsmelt.passes.kernel.axes import estimate, is_outermost, reduces_along_columns, widest_term
from torchsmelt.passes.kernel.contractions import Contraction
from torchsmelt.passes.kernel.editing import TargetedPass, precompute, reductions, replace_stage

_FEWEST_TERMS = 24
_FEWEST_PARTS = 4
_MOST_EXCESS = 4
_READ_PER_RESULT = 6
"""A part reads at least this many elements for each partial result that it writes."""


@dataclass(frozen=True)
class SplitColumnsPass(TargetedPass):
    """Reduce the columns of a tall matrix a block of rows at a time, and then the blocks' results.

    The gradients of weights and the statistics of a batch are such reductions. Each block is read
    from memory once, by one thread, and all the reductions of it can be fused with what makes it.
    Where a result takes a short run of columns, as in a group norm, the columns are reduced first.
    """

    name = "kernel-split-columns"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel, stage in reductions(op):
            if self._reduces_short_runs(stage):
                _keep_runs(kernel, stage)
        for kernel, stage in reductions(op):
            if stage.axes and not stage.ordered and (terms := self._terms_in_a_part(stage)):
                _split(kernel, stage, terms)

    def _reduces_short_runs(self, stage: Stage) -> bool:
        """Whether each result takes a few neighbouring columns, as a group of channels does."""
        whole, (*rows, run) = stage.reduction, stage.reduced
        if whole is None or not stage.axes or stage.ordered or Contraction.of(stage):
            return False
        load = widest_term(stage)
        steps = load and [sizes.stride(load.offset, axis) for axis in (stage.axes[-1], run)]
        is_short = extent(run) in range(_MOST_EXCESS * self.cpu.lanes(whole.dtype))
        is_tall = estimate(volume(rows)) >= _FEWEST_PARTS * _FEWEST_TERMS
        is_rectangle = sizes.symbols(volume(stage.axes), volume(rows)).isdisjoint(stage.axes)
        return steps == [extent(run), 1] and is_short and is_tall and is_rectangle

    def _terms_in_a_part(self, stage: Stage) -> int | None:
        """None unless the stage is a static reduction of many rows, too large for the cache."""
        whole, results, depth = stage.reduction, volume(stage.axes), volume(stage.reduced)
        if whole is None or not isinstance(results, int) or not isinstance(depth, int):
            return None
        row, rows = estimate(extent(stage.axes[-1])), whole.body
        if product := Contraction.of(stage):
            shared = [axis for axis in product.batch if axis in product.left.symbols]
            row *= estimate(volume([axis for axis in product.batch if axis not in shared]))
            row = (row + estimate(volume(product.rows))) * estimate(volume(shared))
            fewest, rows = (
                self.cpu.l2_bytes // 2 // whole.dtype.itemsize // max(row, 1),
                product.left,
            )
            if not product.rows:
                return None
        elif reduces_along_columns(stage) and row >= self.cpu.lanes(whole.dtype):
            fewest = _FEWEST_TERMS
        else:
            return None
        terms = max(fewest, _READ_PER_RESULT * (1 + bool(product)) * results // max(row, 1), 1)
        is_large = depth * row * whole.dtype.itemsize > self.cpu.l2_bytes // 2
        is_tall = depth >= _FEWEST_PARTS * terms and is_outermost(stage.reduced[0], stage, rows)
        return terms if is_large and is_tall else None


def _keep_runs(op: ComputeOp, stage: Stage) -> None:
    """Reduce each column first, so that lanes can run along a whole row, and then each run."""
    whole, (*outer, group), (*rows, run) = stage.reduction, stage.axes, stage.reduced
    assert whole is not None
    column = index_below("column", extent(group) * extent(run))
    place = dict(zip((group, run), ex.unflatten(column.size, shape_of((group, run))), strict=True))

    def by_column(node: ex.Expression) -> ex.Expression:
        """What a run shares, such as its mean, would otherwise be gathered for every row."""
        is_shared = column in node.symbols and node.symbols.isdisjoint(rows)
        if isinstance(node, ex.Element) and is_shared:
            return precompute(op, (*outer, column), node, "columns")
        return node

    (columns,) = ex.rewrite([ex.substitute(whole, place)], by_column)
    partial = precompute(op, (*outer, column), columns, "partial", tuple(rows))
    term = ex.substitute(partial, {column: group.size * extent(run) + run.size})
    finished = stage.replacing(whole, ex.Reduce(whole.dtype, whole.combiner, term))
    replace_stage(op, finished.reindexed({}, reduced=(run,)))


def _split(op: ComputeOp, stage: Stage, terms: int) -> None:
    """A part is whole runs of the inner axes, and as much of the next as gives it enough terms."""
    whole, reduced = stage.reduction, stage.reduced
    assert whole is not None
    cut = max(n for n in range(len(reduced)) if estimate(volume(reduced[n:])) >= terms)
    parts, (axis, *inner) = reduced[:cut], reduced[cut:]
    size = estimate(extent(axis))
    least = -(-terms // estimate(volume(inner)))
    length = next((n for n in range(least, _MOST_EXCESS * least) if size % n == 0), least)
    if size % length and Contraction.of(stage):
        length = size  # All the tiles of a product have one depth.
    if length == size and not parts:
        return
    value: ex.Expression = whole
    if length < size:
        parts += (piece := index_below("piece", -(-size // length)),)
        start = piece.size * length
        count: Size = sizes.minimum(length, size - start) if size % length else length
        within = index_below("within", count)
        value, axis = ex.substitute(whole, {axis: start + within.size}), within
    partial = precompute(op, (*parts, *stage.axes), value, "partial", (axis, *inner))
    _move_up(cast(Operation, cast(SSAValue, partial.tensor).owner))
    finished = stage.replacing(whole, ex.Reduce(whole.dtype, whole.combiner, partial))
    replace_stage(op, finished.reindexed({}, reduced=parts))


def _move_up(op: Operation) -> None:
    """To just after the last kernel that shares a tensor with it, while that tensor is in cache."""
    place, used = op, set(op.operands)
    while isinstance(earlier := place.prev_op, ComputeOp) and used.isdisjoint(earlier.results):
        is_sibling = not used.isdisjoint(earlier.operands) and earlier.body.stages[0].reduced
        if is_sibling:
            break
        place = earlier
    if place is not op:
        insert(op, place)
