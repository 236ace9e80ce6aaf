"""Rows whose addresses depend on data: each is found once, and fetched ahead of its turn."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from xdsl.ir import SSAValue

from torchsmelt.dialects import loop
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.arrays import CACHE_LINE
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Size, Symbol
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.expressions import Element, Expression
from torchsmelt.dialects.kernel.stages import Stage, extent
from torchsmelt.passes.kernel.axes import at_most, estimate
from torchsmelt.passes.kernel.building.pointwise import cost_of
from torchsmelt.passes.loop.builder import LoopBuilder

_ROWS_AHEAD = 16
_MOST_NODES = 8
_MOST_VECTORS = 8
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


def adds_to_short_rows(stage: Stage, lanes: int) -> bool:
    """Whether it combines rows, one after another, with those that an index picks in its result."""
    if len(stage.axes) < 2 or len(stage.stores) > 1 or stage.reduced or not moves_rows(stage):
        return False
    (*_, turn, vector), (target,) = stage.axes, stage.targets
    picking = target.displacement.symbols if target.displacement else frozenset()
    is_picked = turn in picking and vector not in picking and (target.offset >= 0) is True
    is_row = sizes.stride(target.offset, vector) == 1 and turn not in sizes.symbols(target.offset)
    is_short = extent(vector) in range(1, _MOST_VECTORS * lanes + 1)
    reads = [load for load in stage.loads if load.tensor is target.tensor]
    is_combined = reads == [target] and not target.guard
    return turn in stage.ordered and is_picked and is_row and is_short and is_combined


def add_in_registers(
    builder: LoopBuilder, stage: Stage, at: Mapping[Symbol, Size], lanes: int
) -> None:
    """Run the last two axes. A row that is picked again at once is taken from registers.

    So the sum of a bag or a segment does not wait for each of its stores.
    """
    *_, turn, vector = stage.axes
    nowhere, first_row = ex.index_value(-(1 << 62)), ex.index_value(0)

    def step(lane: Size, index: Size, last: SSAValue, total: SSAValue) -> Sequence[SSAValue]:
        look_up_rows(builder, stage, {**at, turn: index}, vector)
        point = stage.reindexed({**at, turn: index, vector: lane}, axes=())
        ((target, value),) = point.stores
        assert target.displacement
        row = builder.value(target.displacement)
        is_same = builder.apply("eq", row, last, dtype=DType.bool)
        unless_same = builder.apply("where", is_same, builder.value(first_row), row)
        address = replace(builder.address(target), displacement=unless_same)
        stored = builder.add(loop.LoadOp.of(address)).results[0]
        builder.define(target, builder.apply("where", is_same, total, stored))
        builder.make_stores(point)
        return row, builder.value(value)

    registers = loop.Vector(lanes, -(-estimate(extent(vector)) // lanes))
    with builder.over(extent(vector), registers) as lane:
        initial = [builder.value(x) for x in (nowhere, ex.constant(0, stage.targets[0].dtype))]
        builder.fold(extent(turn), initial, partial(step, lane))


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
        builder.add(loop.PrefetchOp.of(builder.address(wanted), is_near=True))


def _unchecked(node: Expression) -> Expression:
    return node.value if isinstance(node, ex.Bounded | ex.After) else node
