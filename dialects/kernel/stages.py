"""Stages, which define tensors by their elements, and kernels, which are stages run together."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.caching import lazy
from torchsmelt.dialects.core.sizes import Size, Symbol, index_below
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.expressions import Expression
from torchsmelt.dialects.memory import BufferType

Axes = tuple[Symbol, ...]


def extent(axis: Symbol) -> Size:
    assert axis.extent is not None
    return axis.extent


def shape_of(axes: Sequence[Symbol]) -> tuple[Size, ...]:
    return tuple(map(extent, axes))


def volume(axes: Sequence[Symbol]) -> Size:
    return sizes.product(shape_of(axes))


def indices_of(axes: Sequence[Symbol]) -> tuple[Size, ...]:
    return tuple(axis.size for axis in axes)


class Store(NamedTuple):
    target: ex.Element
    value: Expression


class Tile(NamedTuple):
    """How many results of a contraction are accumulated in registers at once."""

    rows: int
    columns: int


@dataclass(frozen=True)
class Stage:
    """Stores made at every point of `axes`, in any order but along the `ordered` ones."""

    axes: Axes
    stores: tuple[Store, ...]
    reduced: Axes = ()
    ordered: frozenset[Symbol] = frozenset()
    tile: Tile | None = None

    @classmethod
    def defining(cls, axes: Axes, value: Expression, reduced: Axes = ()) -> Stage:
        """The stage whose one result has `value` at each point of `axes`."""
        result = ex.Slot("result", BufferType.of(shape_of(axes), value.dtype))
        return cls(axes, (Store(ex.element(result, indices_of(axes)), value),), reduced)

    @lazy
    def nodes(self) -> list[Expression]:
        return list(ex.walk(*(part for store in self.stores for part in store)))

    @lazy
    def reduction(self) -> ex.Reduce | None:
        return next((node for node in self.nodes if isinstance(node, ex.Reduce)), None)

    @lazy
    def scan(self) -> ex.Scan | None:
        return next((node for node in self.nodes if isinstance(node, ex.Scan)), None)

    @lazy
    def loads(self) -> list[ex.Element]:
        return ex.elements(*(x for target, value in self.stores for x in (value, *target.operands)))

    @property
    def targets(self) -> list[ex.Element]:
        return [store.target for store in self.stores]

    @property
    def written(self) -> list[ex.TensorRef]:
        return list(dict.fromkeys(target.tensor for target in self.targets))

    @property
    def points(self) -> Size:
        """How many points it has; at most, if its reduction is shorter for some results."""
        count = volume((*self.axes, *self.reduced))
        return sizes.substitute(count, dict.fromkeys(self.axes, 0))

    @lazy
    def index_arithmetic(self) -> list[Size]:
        """Every size that the code of this stage computes."""
        found: list[Size] = []
        for node in self.nodes:
            found += (node.offset, *node.guard) if isinstance(node, ex.Element) else node.sizes
        return [*found, *shape_of(self.reduced)]

    def rewritten(
        self,
        replace_node: Callable[[Expression], Expression] = lambda node: node,
        values: Mapping[Symbol, Size] | None = None,
    ) -> Stage:
        parts = ex.rewrite([part for store in self.stores for part in store], replace_node, values)
        stores = []
        for target, value in zip(parts[::2], parts[1::2], strict=True):
            assert isinstance(target, ex.Element)
            stores.append(Store(target, value))
        return replace(self, stores=tuple(stores))

    def replacing(self, old: Expression, new: Expression) -> Stage:
        return self.rewritten(lambda node: new if node is old else node)

    def guarded(self, guard: Sequence[Size]) -> Stage:
        """The stage that touches no memory where the guard fails."""
        return self.rewritten(ex.protection(guard))

    def with_tensors(self, tensors: Mapping[ex.TensorRef, ex.TensorRef]) -> Stage:
        def moved(node: Expression) -> Expression:
            if not isinstance(node, ex.Element) or node.tensor not in tensors:
                return node
            tensor = tensors[node.tensor]
            return ex.Element(node.dtype, tensor, node.indices, node.displacement, node.guard)

        return self.rewritten(moved)

    def reindexed(
        self, values: Mapping[Symbol, Size], axes: Axes | None = None, reduced: Axes | None = None
    ) -> Stage:
        """The same stores over new axes, in terms of which `values` gives the old ones."""
        values = dict(values)
        if reduced is None:
            reduced = tuple(
                index_below(axis.name, sizes.substitute(extent(axis), values))
                for axis in self.reduced
            )
            values |= {a: b.size for a, b in zip(self.reduced, reduced, strict=True) if a != b}
        stage = self.rewritten(values=values) if values else self
        return replace(stage, axes=self.axes if axes is None else axes, reduced=reduced)

    def canonical(self) -> Stage:
        """With axes named by their position, so that equal computations are equal stages."""
        values: dict[Symbol, Size] = {}
        renamed: dict[Symbol, Symbol] = {}
        for letter, axes in (("i", self.axes), ("k", self.reduced)):
            for position, axis in enumerate(axes):
                bound = sizes.substitute(extent(axis), values)
                renamed[axis] = index_below(f"{letter}{position}", bound)
                if renamed[axis] != axis:
                    values[axis] = renamed[axis].size
        axes, reduced = (tuple(renamed[a] for a in group) for group in (self.axes, self.reduced))
        ordered = frozenset(renamed[axis] for axis in self.ordered)
        return replace(self.reindexed(values, axes, reduced), ordered=ordered)


START, LENGTH = Symbol("span_start"), Symbol("span_length")
"""In a body with a `Span`, the columns that the current block of rows works on."""


class Span(NamedTuple):
    """Which columns each row needs, as scratch tensors over the shared axes.

    The first stage writes `first` and `end`. A block of rows takes a range that covers them all.
    If `suffices` then turns out false for any row, the block begins again with every column.
    """

    first: ex.TensorRef
    end: ex.TensorRef
    suffices: ex.TensorRef
    columns: Size


@dataclass(frozen=True)
class Body:
    """Stages that run in order, inside one set of loops over their first `shared` axes.

    An output starts as the input that `initial` pairs it with, if any. A tensor that is written
    but is no output is scratch: only the part under the current shared indices ever exists.
    """

    inputs: tuple[ex.Slot, ...]
    outputs: tuple[ex.Slot, ...]
    scratch: tuple[ex.Slot, ...]
    stages: tuple[Stage, ...]
    initial: tuple[tuple[ex.Slot, ex.Slot], ...] = ()
    shared: int = 0
    span: Span | None = None

    def at_full_span(self, size: Size) -> Size:
        return sizes.substitute(size, {START: 0, LENGTH: self.span.columns}) if self.span else size
