"""The `kernel-drop-rows` pass."""

from dataclasses import dataclass
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.sizes import Size, Symbol, index_below
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.expressions import Expression
from torchsmelt.dialects.kernel.ops import ComputeOp
from torchsmelt.dialects.kernel.stages import Stage, extent, indices_of
from torchsmelt.passes.general.builder import erase, insert
from torchsmelt.passes.kernel.axes import estimate
from torchsmelt.passes.kernel.editing import plain_stage, replace_stage
from torchsmelt.passes.kernel.optimising.picked_rows import compute_picked_rows
from torchsmelt.passes.kernel.products.left_copies import span
from torchsmelt.passes.memory import host


@dataclass(frozen=True)
class DropRowsPass(ModulePass):
    """Compute of each intermediate only the slice that its readers take, if that is at most half.

    The readers come first, so a slice passes up through every kernel that works row by row: for
    the last token's logits, the last layer runs on one row. So do rows that a lone reader looks
    up at run time. A kernel that checks its data is kept whole.
    """

    name = "kernel-drop-rows"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in reversed([kernel for kernel in op.walk() if isinstance(kernel, ComputeOp)]):
            if len(kernel.results) != 1:
                continue
            parts, reader = _parts_read(kernel.results[0]), _only_lookup(kernel.results[0])
            if (
                not (parts or reader)
                or not (stage := plain_stage(kernel))
                or not _can_shrink(stage)
            ):
                continue
            if parts:
                _shrink(kernel, stage, parts)
            elif reader and (reading := plain_stage(reader)) and len(stage.axes) > 1:
                compute_picked_rows(kernel, stage, reader, reading)


def _only_lookup(tensor: SSAValue) -> ComputeOp | None:
    """The tensor's one reader, if data decides where that reads."""
    reader = tensor.get_user_of_unique_use()
    if not isinstance(reader, ComputeOp) or reader.parent is not tensor.owner.parent:
        return None
    return reader if any(load.displacement for load in reader.body.stages[0].loads) else None


class _Slice(NamedTuple):
    start: Size
    length: Size


def _parts_read(tensor: SSAValue) -> dict[int, _Slice]:
    """For each dim in which all readers keep to one small range, that range.

    It must be known to lie inside before the tensor is made: arguments' sizes are checked first.
    """
    function = tensor.owner.parent_op()
    checked = host.argument_symbols(function) if isinstance(function, FuncOp) else frozenset()
    loads: list[ex.Element] = []
    for use in tensor.uses:
        reader = use.operation
        if not isinstance(reader, ComputeOp) or len(reader.body.stages) > 1 or reader.body.initial:
            return {}
        if reader.parent is not tensor.owner.parent:
            return {}
        slot = reader.body.inputs[use.index]
        loads += (load for load in reader.body.stages[0].loads if load.tensor == slot)
    if not loads or any(load.guard or load.displacement for load in loads):
        return {}
    parts = {}
    for dim, size in enumerate(ex.type_of(tensor).shape):
        (start, end), *others = {span(load.indices[dim]) or (0, size) for load in loads}
        if not others and isinstance(end - start, int) and 0 < 2 * (end - start) <= estimate(size):
            is_inside = sizes.all_of(start >= 0, end <= size) is True
            if sizes.symbols(start, size) <= checked or (is_inside and isinstance(start, int)):
                parts[dim] = _Slice(start, end - start)
    return parts


def _can_shrink(stage: Stage) -> bool:
    has_checks = any(isinstance(node, ex.Bounded | ex.Assertion) for node in stage.nodes)
    return stage.targets[0].indices == indices_of(stage.axes) and not (has_checks or stage.tile)


def _shrink(op: ComputeOp, stage: Stage, parts: dict[int, _Slice]) -> None:
    places: dict[Symbol, Size] = {}
    axes: dict[int, Symbol] = {}
    for dim, axis in enumerate(stage.axes):
        start, length = parts.get(dim, (0, extent(axis)))
        places[axis] = start
        if length != 1:
            axes[dim] = index_below(axis.name, length)
            places[axis] += axes[dim].size
    value = stage.reindexed(places, ())
    smaller = ComputeOp.of(
        [Stage.defining(tuple(axes.values()), value.stores[0].value, value.reduced)]
    )
    smaller.attributes.update(op.attributes)
    (old,), (new,) = op.results, insert(smaller, op)

    def moved(node: Expression) -> Expression:
        if not isinstance(node, ex.Element) or node.tensor is not old:
            return node
        starts = {dim: part.start for dim, part in parts.items()}
        return ex.element(new, (node.indices[dim] - starts.get(dim, 0) for dim in axes))

    for reader in dict.fromkeys([use.operation for use in old.uses]):
        assert isinstance(reader, ComputeOp) and reader.stage
        replace_stage(reader, reader.stage.rewritten(moved))
    erase(op)
