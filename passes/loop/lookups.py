"""Rows whose addresses depend on data: each is found once, and fetched ahead of its turn."""

from collections.abc import Mapping

from torchsmelt.dialects import loop
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.arrays import CACHE_LINE
from torchsmelt.dialects.core.sizes import Size, Symbol
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.expressions import Element, Expression
from torchsmelt.dialects.kernel.stages import Stage, extent
from torchsmelt.passes.kernel.axes import at_most, estimate
from torchsmelt.passes.kernel.building.pointwise import cost_of
from torchsmelt.passes.loop.builder import LoopBuilder

_ROWS_AHEAD = 16
_MOST_NODES = 8
_MOST_LINES = 8
"""The processor follows a longer row by itself."""


def moves_rows(stage: Stage) -> bool:
    """Whether it does little along its last axis but copy or add rows that it has looked up."""
    along = [node for node in stage.nodes if not node.symbols.isdisjoint(stage.axes[-1:])]
    found = {x.displacement for x in along if isinstance(x, Element) and x.displacement}
    is_light = len(along) <= _MOST_NODES and not any(map(_is_costly, along))
    return bool(found) and found.isdisjoint(along) and is_light


def _is_costly(node: Expression) -> bool:
    return isinstance(node, ex.Apply) and cost_of(node.function) > 1


def look_up_rows(
    builder: LoopBuilder, stage: Stage, at: Mapping[Symbol, Size], vector: Symbol
) -> None:
    """Before the loop over `vector`, at these places along the axes outside it."""
    inner = {*stage.axes, *stage.reduced} - at.keys()
    if stage.reduced or (extent(vector) >= 1) is not True:
        return
    for row in (node for node in stage.nodes if isinstance(node, Element)):
        if row.displacement and row.displacement.symbols.isdisjoint(inner):
            builder.value(ex.substitute(row.displacement, at))
            _prefetch(builder, row, at, vector)


def _prefetch(
    builder: LoopBuilder, row: Element, at: Mapping[Symbol, Size], vector: Symbol
) -> None:
    assert row.displacement
    steps = [axis for axis in at if axis in row.displacement.symbols]
    is_cached = at_most(ex.type_of(row.tensor).nbytes, builder.target.l2_bytes * 2)
    # The index ahead is not checked, so nothing may be loaded by it.
    is_direct = not any(load.displacement for load in ex.elements(row.displacement))
    axes = {symbol for symbol in row.symbols if symbol.extent is not None}
    is_row = sizes.stride(row.offset, vector) == 1 and axes <= {*at, vector} and not row.guard
    if is_cached or not (steps and is_direct and is_row) or at_most(extent(steps[-1]), _ROWS_AHEAD):
        return
    step, per_line = steps[-1], CACHE_LINE // row.dtype.itemsize
    ahead = {**at, step: sizes.minimum(at[step] + _ROWS_AHEAD, extent(step) - 1)}
    for line in range(min(-(-estimate(extent(vector)) // per_line), _MOST_LINES)):
        (wanted,) = ex.rewrite([row], _unchecked, ahead | {vector: line * per_line})
        assert isinstance(wanted, Element)
        builder.add(loop.PrefetchOp.at(builder.address(wanted)))


def _unchecked(node: Expression) -> Expression:
    return node.value if isinstance(node, ex.Bounded | ex.After) else node
