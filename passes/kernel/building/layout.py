"""Putting a node in memory, in the order of axes that suits how it is computed."""

from dataclasses import replace

from xdsl.ir import SSAValue

from torchsmelt.dialects import memory
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.sizes import Size, Symbol
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.expressions import Expression
from torchsmelt.dialects.kernel.stages import Axes, Stage, Store, indices_of, shape_of
from torchsmelt.dialects.memory import BufferType
from torchsmelt.passes.kernel.axes import in_memory_order, split_divided_axes, widest
from torchsmelt.passes.kernel.building.graph import Indices, Node, Reader
from torchsmelt.passes.kernel.editing import is_weight_only


def store(node: Node) -> None:
    if node.store:
        node.store(node)
    elif node.buffer is None:
        _store_as_one_stage(node)


def arranged(axes: Axes, reduced: Axes, value: Expression) -> tuple[Stage, dict[Symbol, Axes]]:
    """A stage of `value` with its axes split and ordered, and the parts of each given axis."""
    nowhere = ex.element(ex.Slot("result", BufferType.of((), value.dtype)), ())
    stage, parts = split_divided_axes(Stage(axes, (Store(nowhere, value),), reduced))
    return in_best_order(stage), parts


def in_best_order(stage: Stage) -> Stage:
    """Follow the layout of the largest operand; a product puts its columns last."""
    everything = (*stage.axes, *stage.reduced)
    first: Axes = ()
    last: Axes = ()
    guide = widest(ex.elements(stage.reduction) if stage.reduction else stage.loads, everything)
    if pair := ex.factors(stage.reduction):
        left, right = pair
        last = tuple(axis for axis in stage.axes if axis in right.symbols - left.symbols)
        if last:
            guide = widest(ex.elements(left), everything)
            batch = tuple(a for a in stage.axes if a in left.symbols and a in right.symbols)
            first = () if is_weight_only(right) else batch
    middle = in_memory_order(tuple(a for a in stage.axes if a not in (*first, *last)), guide)
    reduced = in_memory_order(stage.reduced, guide)
    return replace(stage, axes=(*first, *middle, *last), reduced=reduced)


def _store_as_one_stage(node: Node) -> None:
    if 0 in node.shape:
        node.lives_in(node.place.make(memory.AllocOp.of(BufferType.of(node.shape, node.dtype))))
        return
    read = Reader(node)
    axes, index = read.axes(node.shape)
    value = read(node, index)
    if node.is_row_major and _is_viewed(node, value, ex.flat_offset(index, node.shape)):
        return
    stage, parts = arranged(axes, read.reduced, value)
    row_major = tuple(part for axis in axes for part in parts[axis])
    order, value = row_major if node.is_row_major else stage.axes, stage.stores[0].value
    if stage.reduced and order[-1:] != stage.axes[-1:]:
        # Each term would be gathered, so the results are transposed afterwards.
        results = read.emit(Stage.defining(stage.axes, value, stage.reduced))
        buffer = read.emit(Stage.defining(order, ex.element(results, indices_of(stage.axes))))
    else:
        buffer = read.emit(Stage.defining(order, value, stage.reduced))

    def position(at: Indices) -> Indices:
        found: dict[Symbol, Size] = {}
        varying = (i for i, size in zip(at, node.shape, strict=True) if size != 1)
        for split, i in zip(parts.values(), varying, strict=True):
            found.update(zip(split, ex.unflatten(i, shape_of(split)), strict=True))
        return tuple(found[axis] for axis in order)

    if node.is_row_major:
        _live_in_view(node, buffer, 0)
    else:
        node.lives_in(buffer, position)


def _is_viewed(node: Node, value: Expression, offset: Size) -> bool:
    """Make the node a view, if its elements already lie in order in some buffer."""
    if not isinstance(value, ex.Element) or value.displacement or value.guard:
        return False
    start = value.offset - offset
    if any(symbol.extent is not None for symbol in sizes.symbols(start)):
        return False
    _live_in_view(node, value.tensor, start)
    return True


def _live_in_view(node: Node, buffer: ex.TensorRef, start: Size) -> None:
    assert isinstance(buffer, SSAValue)
    if start != 0 or ex.type_of(buffer).shape != node.shape:
        offset = start * node.dtype.itemsize if start != 0 else None
        buffer = node.place.make(memory.ViewOp.of(buffer, node.shape, offset=offset))
    node.lives_in(buffer)
