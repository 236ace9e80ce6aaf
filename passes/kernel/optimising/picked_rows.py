"""Computing only the rows of a tensor that its one reader looks up at run time."""

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.sizes import Size, Symbol, index_below
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.expressions import Expression
from torchsmelt.dialects.kernel.ops import ComputeOp, set_sources, sources_of
from torchsmelt.dialects.kernel.stages import Stage, extent, indices_of, volume
from torchsmelt.passes.kernel.axes import estimate
from torchsmelt.passes.kernel.building.indexing import with_values
from torchsmelt.passes.kernel.editing import erase_unused, precompute, replace_stage


def compute_picked_rows(op: ComputeOp, stage: Stage, reader: ComputeOp, reading: Stage) -> None:
    """Look the rows up in the kernel's operands instead, if they are at most half of all."""
    (tensor,), (*rows, column) = op.results, stage.axes
    load, *others = [load for load in reading.loads if load.tensor is tensor]
    picks: dict[Symbol, Expression] = {}
    further = _as_size(load.displacement, picks) if load.displacement else None
    if others or further is None or load.guard:
        return
    places: dict[Symbol, Size] = dict(zip(rows, load.indices, strict=False))
    steps = {sizes.stride(stage.targets[0].offset, row): row for row in rows}
    for pick in picks:
        step = sizes.stride(further, pick)
        if step is None or step not in steps or extent(steps[step]) != extent(pick):
            return
        places[steps[step]] += pick.size
        further -= pick.size * step
    used = sizes.symbols(*load.indices[:-1]).union(*(value.symbols for value in picks.values()))
    axes = tuple(axis for axis in reading.axes if axis in used)
    is_few = 2 * estimate(volume(axes)) <= estimate(volume(rows))
    if further != 0 or not is_few or not used.isdisjoint(reading.reduced):
        return
    own = index_below("column", extent(column))
    moved = stage.reindexed(places | {column: own.size}, ())
    looked_up = [x for x in moved.loads if not x.symbols.isdisjoint(picks)]
    for x in looked_up:
        is_matrix = own in x.symbols and not x.symbols.isdisjoint(moved.reduced)
        if x.guard or x.displacement or is_matrix:
            return

    def gathered(node: Expression) -> Expression:
        found = with_values(node, picks)
        along = (axis for axis in (*axes, own, *moved.reduced) if axis in found.symbols)
        return precompute(reader, tuple(along), found, "rows") if node in looked_up else found

    (value,) = ex.rewrite([moved.stores[0].value], gathered)
    fewer = precompute(reader, (*axes, own), value, "rows", moved.reduced).tensor
    assert not isinstance(fewer, ex.Slot) and isinstance(fewer.owner, ComputeOp)
    set_sources(fewer.owner, sources_of(op))
    found = ex.element(fewer, (*indices_of(axes), load.indices[-1]))
    replace_stage(reader, reading.replacing(load, ex.with_effects(found, *picks.values())))
    erase_unused([tensor])


def _as_size(value: Expression, picks: dict[Symbol, Expression]) -> Size | None:
    """A displacement in terms of a symbol for each checked position, which `picks` is told."""
    if isinstance(value, ex.Bounded):
        picks[pick := index_below(f"pick{len(picks)}", value.bound)] = value
        return pick.size
    if not isinstance(value, ex.Apply) or value.function not in ("add", "mul"):
        return ex.size_in(value)
    left, right = (_as_size(argument, picks) for argument in value.arguments)
    if left is None or right is None:
        return None
    return left + right if value.function == "add" else left * right
