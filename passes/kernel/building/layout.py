"""Putting a node in memory, in the order of axes that suits how it is computed."""

from dataclasses import replace
from itertools import pairwise

from xdsl.ir import SSAValue

from torchsmelt.dialects import memory
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.sizes import Size, Symbol
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.expressions import Expression
from torchsmelt.dialects.kernel.stages import (
    Axes,
    Stage,
    Store,
    extent,
    indices_of,
    shape_of,
    volume,
)
from torchsmelt.dialects.memory import BufferType
from torchsmelt.passes.kernel.axes import at_most, in_memory_order, split_divided_axes, widest
from torchsmelt.passes.kernel.building.graph import Indices, Node, Reader
from torchsmelt.passes.kernel.contractions import Contraction, is_contiguous
from torchsmelt.passes.kernel.editing import is_weight_only

_MOST_PHASES = 4
_FEWEST_LANES = 16


def store(node: Node) -> None:
    if node.store:
        node.store(node)
    elif node.buffer is None:
        _store_as_one_stage(node)


def arranged(axes: Axes, reduced: Axes, value: Expression) -> tuple[Stage, dict[Symbol, Axes]]:
    """A stage of `value` with its axes split and ordered, and the parts of each given axis."""
    nowhere = ex.element(ex.Slot("result", BufferType.of((), value.dtype)), ())
    stage, parts = split_divided_axes(Stage(axes, (Store(nowhere, value),), reduced))
    return _with_phases_in_place(in_best_order(stage), parts), parts


def _phases(parts: dict[Symbol, Axes]) -> dict[Symbol, Symbol]:
    """The axes of an image that an upsampling has divided, each with its short inner part."""
    pairs = (split for split in parts.values() if len(split) == 2)
    found = {outer: inner for outer, inner in pairs if at_most(extent(inner), _MOST_PHASES)}
    # One axis alone is more likely that of grouped heads, whose stages are fused as they are.
    return found if len(found) > 1 else {}


def _with_phases_in_place(stage: Stage, parts: dict[Symbol, Axes]) -> Stage:
    """Each phase follows the axis that it is part of, if that leaves a long axis for the lanes."""
    phases = _phases(parts)
    others = [axis for axis in stage.axes if axis not in phases.values()]
    if not phases or others[-1] in phases or at_most(extent(others[-1]), _FEWEST_LANES - 1):
        return stage
    pairs = ((axis, phases[axis]) if axis in phases else (axis,) for axis in others)
    return replace(stage, axes=tuple(axis for pair in pairs for axis in pair))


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
    if read.ordered:
        stage = replace(Stage.defining(axes, value), ordered=read.ordered)
        _live_in_view(node, read.emit(stage), 0)
        return
    stage, parts = arranged(axes, read.reduced, value)
    row_major = tuple(part for axis in axes for part in parts[axis])
    order, value = row_major if node.is_row_major else stage.axes, stage.stores[0].value
    if order[-1:] != stage.axes[-1:] and _would_be_slow(stage, order[-1]):
        # The results are transposed afterwards.
        results = read.emit(Stage.defining(stage.axes, value, stage.reduced))
        buffer = read.emit(Stage.defining(order, ex.element(results, indices_of(stage.axes))))
    else:
        buffer = read.emit(Stage.defining(order, value, stage.reduced))
    # Readers would divide their own axes to match, so they see an axis and its phase as one.
    joined = {a: b for a, b in _phases(parts).items() if (a, b) in pairwise(order[:-1])}
    dims = [(a, joined[a]) if a in joined else (a,) for a in order if a not in joined.values()]
    if joined and not node.is_row_major:
        buffer = node.place.make(memory.ViewOp.of(buffer, tuple(map(volume, dims))))

    def position(at: Indices) -> Indices:
        found: dict[Symbol, Size] = {}
        varying = (i for i, size in zip(at, node.shape, strict=True) if size != 1)
        for split, i in zip(parts.values(), varying, strict=True):
            found.update(zip(split, ex.unflatten(i, shape_of(split)), strict=True))
        return tuple(ex.flat_offset([found[axis] for axis in dim], shape_of(dim)) for dim in dims)

    if node.is_row_major:
        _live_in_view(node, buffer, 0)
    else:
        node.lives_in(buffer, position)


def _would_be_slow(stage: Stage, axis: Symbol) -> bool:
    """Whether lanes along `axis`, which is not the stage's last, would gather or stand idle."""
    is_long = not at_most(extent(stage.axes[-1]), _FEWEST_LANES // 2 - 1)
    if not stage.reduced:
        rows = (x for x in stage.loads if x.displacement and axis in x.displacement.symbols)
        return is_long and any(sizes.stride(x.offset, stage.axes[-1]) == 1 for x in rows)
    if is_long and at_most(extent(axis), _MOST_PHASES):
        return True
    product = Contraction.of(replace(stage, axes=(axis,)))
    return product is None or not is_contiguous(product.right, axis)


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
