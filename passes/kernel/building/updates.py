"""Writes to a part of a tensor, as kernels that touch only that part.

Value semantics spells a write through a view as an update of the view, which is then put back. Here
the two become one update again, of the tensor that has the memory.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.sizes import Size, Symbol
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.expressions import Element, Slot, apply, element
from torchsmelt.dialects.kernel.stages import Axes, Stage, Store, extent, indices_of
from torchsmelt.dialects.semantics import primitives
from torchsmelt.passes.kernel.axes import estimate, in_memory_order, split_divided_axes
from torchsmelt.passes.kernel.building import pointwise
from torchsmelt.passes.kernel.building.graph import (
    Edge,
    Graph,
    Indices,
    Node,
    Reader,
    ReadPattern,
    Role,
    kernel_of,
)
from torchsmelt.passes.kernel.building.indexing import Lookup

_REARRANGING = (ReadPattern.RESHAPED, ReadPattern.PERMUTED)
_MOST_WRITES = 16
"""How far back the history of a value is searched for the part that it replaces."""


@dataclass(frozen=True)
class _Write:
    """`values` go where `lookup` points, in the part of a tensor that `steps` lead out of."""

    values: Node
    lookup: Lookup
    combiner: str | None = None
    steps: tuple[Callable[[Indices], Iterable[Size]], ...] = ()

    def through(self, views: Sequence[Node]) -> _Write:
        """The same write to the operand of the last view."""
        return replace(self, steps=(*self.steps, *(view.source for view in views if view.source)))


@dataclass(frozen=True)
class _Update:
    """How a node is stored that is `old`, but for one write."""

    old: Node
    write: _Write

    def __call__(self, node: Node) -> None:
        base, write, read = node.overwrites, self.write, Reader(node)
        assert base is not None
        result = Slot("result", ex.type_of(base.value))

        own_places: list[Size] = []

        def find(index: Indices) -> Element:
            own_places.extend(index)
            for step in write.steps:
                index = tuple(step(index))
            return element(result, base.position(index))

        axes, at = read.axes(write.values.shape)
        target, positions = write.lookup.element(read, at, find)
        assert isinstance(target, Element)
        value = read(write.values, at)
        leading = tuple(axis for axis in axes if axis.size in at[: write.lookup.rank])
        ordered = _colliding(target, leading, own_places)

        if not ordered:
            same = element(base.value, target.indices, target.displacement)
            if all(x is same for x in ex.elements(value) if x.tensor is base.value):
                value = ex.rewrite([value], lambda x: target if x is same else x)[0]
        if any(load.tensor is base.value for load in ex.elements(value)):
            # Source and destination may overlap, so all is read before anything is written.
            value = element(read.emit(Stage.defining(axes, value)), indices_of(axes))
        value = apply(write.combiner, target, value) if write.combiner else value
        # A back end may go on after a bad index, which must then change nothing.
        for position in positions:
            assert isinstance(position, ex.Bounded)
            value = apply("where", apply("eq", position, position.value), value, target)

        stage, _ = split_divided_axes(Stage(axes, (Store(target, value),), ordered=ordered))
        stage = replace(stage, axes=_in_best_order(stage))
        node.lives_in(read.emit(stage, initial=base.value), base.position)


def _colliding(target: Element, axes: Axes, places: Sequence[Size]) -> frozenset[Symbol]:
    """Those of `axes` along which two points may have one target, whose index is `places`."""
    if _is_one_to_one(target, axes):
        return frozenset()
    # Where each element of a row has an index of its own, they are best taken one by one.
    last = axes[-1:] if target.displacement and axes[-1] in target.displacement.symbols else ()
    return frozenset(axis for axis in axes if axis.size not in places or axis in last)


def _in_best_order(stage: Stage) -> Axes:
    """Lanes run along the last axis unless it is ordered, and pay only if they store a run."""
    (target,) = stage.targets
    free = in_memory_order(tuple(axis for axis in stage.axes if axis not in stage.ordered), target)
    ordered = tuple(axis for axis in stage.axes if axis in stage.ordered)
    if free and sizes.stride(target.offset, free[-1]) == 1:
        return (*free[:-1], *ordered, free[-1])
    return (*free, *ordered)


def _is_one_to_one(target: Element, axes: Axes) -> bool:
    """Whether no two points of `axes` have the same target."""
    if target.displacement and not target.displacement.symbols.isdisjoint(axes):
        return False
    strides = {a: step for a in axes if (step := sizes.stride(target.offset, a)) is not None}
    if len(strides) < len(axes) or not sizes.symbols(*strides.values()).isdisjoint(axes):
        return False
    reach: Size = 0
    for axis in sorted(axes, key=lambda axis: estimate(strides[axis])):
        if (strides[axis] > reach) is not True:
            return False
        reach += strides[axis] * (extent(axis) - 1)
    return True


@kernel_of(primitives.scatter)
def scatter(
    graph: Graph, x: Node, indices: Sequence[Node], values: Node, combiner: str | None, wrap: bool
) -> Node:
    lookup = Lookup(graph, x.shape, indices, values.shape, wrap)
    return _updated(graph, x, _Write(values, lookup, combiner))


@kernel_of(primitives.slice_scatter)
def slice_scatter(graph: Graph, x: Node, values: Node, dim: int, start: Size, step: int) -> Node:
    part = pointwise.slice_(graph, x, dim, start, values.shape[dim], step)
    writes = _writes_that_make(graph, values, part, x)
    if writes is None:
        writes = [_Write(values, Lookup(graph, part.shape, (), part.shape, False)).through([part])]
    for write in writes:
        x = _updated(graph, x, write, uses=[start])
    return x


def _updated(graph: Graph, x: Node, write: _Write, uses: Iterable[Size] = ()) -> Node:
    """An update of the buffer behind `x`, in whatever layout that has."""
    views = _views(x, _REARRANGING)
    old = base = views[-1].edges[0].node if views else x
    if base.role is Role.FREE:
        views, old, base = [], x, graph.copy(x)
    edges = [Edge(base, ReadPattern.FROM_MEMORY), Edge(write.values, ReadPattern.IN_A_LOOP)]
    edges += write.lookup.edges
    new = graph.add(Role.STORED, base.shape, x.dtype, edges, uses=uses, overwrites=base)
    new.store = _Update(old, write.through(views))
    for view in reversed(views):
        if view.permutation:
            new = pointwise.permute(graph, new, view.permutation)
        else:
            new = pointwise.reshape(graph, new, view.shape)
    return new


def _writes_that_make(graph: Graph, new: Node, part: Node, x: Node) -> list[_Write] | None:
    """If `new` is an updated `part`, which is a view of `x`, the same writes to `x`."""
    writes: list[_Write] = []
    while not _is_same_view(new, part):
        if isinstance(new.store, _Update) and len(writes) < _MOST_WRITES:
            chain = _views(part, (*_REARRANGING, ReadPattern.SLICED))
            count = next(n for n, view in enumerate(chain, 1) if view.edges[0].node is x)
            writes.append(new.store.write.through(chain[:count]))
            new = new.store.old
        elif _views(new, _REARRANGING):
            operand = new.edges[0].node
            if order := new.permutation:
                part = pointwise.permute(graph, part, tuple(map(order.index, sorted(order))))
            else:
                part = pointwise.reshape(graph, part, operand.shape)
            new = operand
        else:
            return None
    return writes[::-1]


def _views(x: Node, accesses: Sequence[ReadPattern]) -> list[Node]:
    """`x` and its operands in turn, as long as they are views of these kinds."""
    views = []
    while x.source and x.edges[0].access in accesses:
        views.append(x)
        x = x.edges[0].node
    return views


def _is_same_view(left: Node, right: Node) -> bool:
    def origin(x: Node) -> tuple[Node, Indices]:
        _, index = Reader(x).axes(x.shape)
        while source := x.source:
            x, index = x.edges[0].node, tuple(source(index))
        return x, index

    return left.shape == right.shape and origin(left) == origin(right)
