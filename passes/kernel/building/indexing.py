"""The primitives whose addresses depend on data, and those that fill a tensor piece by piece."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import cast

from torchsmelt.dialects import loop, memory
from torchsmelt.dialects.core import size_syntax, sizes
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.limits import MAX_RANK
from torchsmelt.dialects.core.sizes import Size, Symbol
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.expressions import Element, Expression, Slot, apply, element
from torchsmelt.dialects.kernel.stages import Axes, Stage, Store
from torchsmelt.dialects.semantics import primitives
from torchsmelt.dialects.semantics.facts import Shape
from torchsmelt.dialects.semantics.shapes import with_size
from torchsmelt.passes.kernel.axes import estimate, in_memory_order, split_divided_axes
from torchsmelt.passes.kernel.building import pointwise
from torchsmelt.passes.kernel.building.graph import (
    Edge,
    Graph,
    Indices,
    Node,
    Place,
    Reader,
    ReadPattern,
    Role,
    kernel_of,
)
from torchsmelt.passes.kernel.building.layout import arranged, in_best_order
from torchsmelt.passes.kernel.contractions import Contraction

_MOST_PIECES_INLINED = 3
_MOST_TERMS = 4
_FEWEST_CHANNELS = 8
_SIZE_OPERATIONS = {
    **{name: partial(apply, name) for name in ("add", "mul", "floordiv")},
    "min": partial(apply, "minimum"),
    "max": partial(apply, "maximum"),
}


@kernel_of(primitives.index, with_shape=True)
def index(graph: Graph, shape: Shape, x: Node, indices: Sequence[Node], wrap: bool) -> Node:
    if any(edge.access is ReadPattern.GUARDED for edge in x.views()):
        x = graph.copy(x)
    elif _samples_planes(x, len(indices), shape):
        x = graph.shared_dense(x)
    lookup = Lookup(graph, x.shape, indices, shape, wrap)

    def define(read: Reader, index: Indices) -> Expression:
        found, positions = lookup.element(read, index, partial(read, x))
        # A position in a broadcast dim selects nothing, but must still be checked.
        used = set(ex.walk(found))
        return ex.with_effects(found, *(p for p in positions if p not in used))

    edges = [Edge(x, ReadPattern.FROM_MEMORY), *lookup.edges]
    return graph.add(Role.MAP, shape, x.dtype, edges, define, cost=pointwise.COSTLY)


def _samples_planes(x: Node, count: int, shape: Shape) -> bool:
    """Whether it takes about every pixel of an image whose many channels may lie far apart."""
    is_moved = x.permutation[count - 1 : count] == (len(x.shape) - 1,)
    channels, planes = sizes.product(x.shape[count:]), x.shape[max(count - 2, 0) : count]
    is_image = len(planes) == 2 and min(map(estimate, (*planes, channels))) >= _FEWEST_CHANNELS
    is_dense = 2 * estimate(sizes.product(shape)) >= estimate(sizes.product(x.shape))
    return is_moved and is_image and is_dense and isinstance(channels, int)


class Lookup:
    """The elements of a tensor of shape `within` that index tensors for its leading dims select."""

    def __init__(
        self, graph: Graph, within: Shape, indices: Sequence[Node], shape: Shape, wrap: bool
    ) -> None:
        self.within, self.wrap, self.place = within, wrap, graph.place
        self.rank = len(shape) - len(within) + len(indices)
        self.indices = [pointwise.broadcast(graph, index, shape[: self.rank]) for index in indices]
        takes_rows = any(size != 1 for size in shape[self.rank :])
        access = ReadPattern.REPEATED if takes_rows else ReadPattern.IN_A_LOOP
        self.edges = [Edge(index, access) for index in self.indices]
        # An index out of range is replaced by zero, which must itself be in range.
        has_rows = sizes.product(within[: len(indices)]) >= 1
        is_safe = sizes.any_of(has_rows, sizes.product(shape) <= 0)
        graph.check(is_safe, "an indexed dim is empty")

    def element(
        self, read: Reader, index: Indices, find: Callable[[Indices], Expression]
    ) -> tuple[Expression, list[Expression]]:
        """What `find` gives for an index of the result, and the positions that depend on data."""
        leading: list[Size] = []
        values: dict[Symbol, Expression] = {}
        for node, size in zip(self.indices, self.within, strict=False):
            position = read(node, index[: self.rank])
            known = ex.size_in(position)
            if known is None or sizes.all_of(known >= 0, known < size) is not True:
                values[symbol := read.symbol(size)] = self._checked(position, size)
                known = symbol.size
            leading.append(known)
        found = find((*leading, *index[self.rank :]))
        found = ex.rewrite([found], partial(with_values, values=values))[0] if values else found
        return found, list(values.values())

    def _checked(self, index: Expression, size: Size) -> Expression:
        if self.wrap:
            wrapped = apply("add", index, ex.index_value(size))
            index = apply("where", apply("lt", index, ex.index_value(0)), wrapped, index)
        complaint = f"an index is out of range for a dim of size {size}"
        return pointwise.bounded(self.place, index, size, complaint)


def with_values(node: Expression, values: Mapping[Symbol, Expression]) -> Expression:
    """Move the parts of a node's sizes that depend on data into values."""
    if isinstance(node, ex.Index):
        return _as_value(node.size, values)
    if not isinstance(node, Element) or node.symbols.isdisjoint(values):
        return node
    zeros = dict.fromkeys(values, 0)
    start = element(node.tensor, (sizes.substitute(i, zeros) for i in node.indices))
    return element(node.tensor, start.indices, _as_value(node.offset - start.offset, values))


def _as_value(size: Size, values: Mapping[Symbol, Expression]) -> Expression:
    def leaf(part: Size) -> Expression | None:
        if sizes.symbols(part).isdisjoint(values):
            return ex.index_value(part)
        return values[symbol] if (symbol := sizes.as_symbol(part)) else None

    return cast(Expression, sizes.interpret(size, leaf, _SIZE_OPERATIONS))


@kernel_of(primitives.concatenate, with_shape=True)
def concatenate(graph: Graph, shape: Shape, xs: Sequence[Node], dim: int) -> Node:
    """Inlined, it is a choice among guarded reads. Stored, each piece is written where it goes."""
    lengths = [x.shape[dim] for x in xs]

    def define(read: Reader, index: Indices) -> Expression:
        value = ex.constant(0, xs[0].dtype)
        for x, start in zip(xs, accumulate(lengths, initial=0), strict=False):
            value = read.padded(x, with_size(index, dim, index[dim] - start), value)
        return value

    def store(node: Node) -> None:
        pieces = [_Piece.of(node, x) for x in xs]
        # A product is fast only in its own layout, so it has the first say.
        order = max(pieces, key=lambda piece: piece.is_product).best_order()
        *starts, end = _running_totals(graph, node.place, lengths)
        own, named = (
            memory.BufferType.of((with_size(shape, dim, size)[d] for d in order), node.dtype)
            for size in (shape[dim], end)
        )
        # Only a buffer in the arguments' own sizes can be planned. `memory-reuse` drops the copy.
        whole = node.place.make(memory.AllocOp.of(own)) if own != named else None
        alias = whole and node.place.make(memory.ViewOp.of(whole, named.shape))
        result, buffer = Slot("result", named), None
        for piece, start in zip(pieces, starts, strict=True):
            at = with_size(piece.index, dim, start + piece.index[dim])
            target = element(result, (at[d] for d in order))
            buffer = piece.read.emit(piece.stored_at(target), buffer)
        assert buffer is not None
        if alias:
            node.place.add(memory.CopyOp.of(buffer, alias))
        node.lives_in(whole or buffer, lambda index: tuple(index[d] for d in order))

    # Coordinates are joined only to be taken apart, and a reader of one piece then sees a size.
    is_coordinates = len(xs) <= MAX_RANK and all(map(_is_made_of_sizes, xs))
    role = Role.MAP if len(xs) <= _MOST_PIECES_INLINED or is_coordinates else Role.STORED
    edges = [Edge(x, ReadPattern.GUARDED) for x in xs]
    dtype = xs[0].dtype
    return graph.add(role, shape, dtype, edges, define, store=store, has_a_stage_per_operand=True)


def _running_totals(graph: Graph, place: Place, lengths: Sequence[Size]) -> list[Size]:
    """Zero and each partial sum. A long one gets a name, so that none grows with the count."""
    totals: list[Size] = [0]
    for length in lengths:
        total = totals[-1] + length
        if len(sizes.terms(total)) > _MOST_TERMS:
            name = graph.fresh_name()
            place.add(loop.LetOp.of(name, place.make(loop.IndexOp.of(total))))
            total = size_syntax.named(name).size
        totals.append(total)
    return totals


def _is_made_of_sizes(x: Node) -> bool:
    source = [x, *(edge.node for edge in x.views())][-1]
    return x.dtype is DType.int64 and source.role is Role.FREE


@dataclass(frozen=True)
class _Piece:
    """An operand of a concatenation, at every point of its own shape."""

    read: Reader
    axes: Axes
    index: Indices
    value: Expression

    @classmethod
    def of(cls, whole: Node, part: Node) -> "_Piece":
        read = Reader(whole)
        axes, index = read.axes(part.shape)
        return cls(read, axes, index, read(part, index))

    @property
    def is_product(self) -> bool:
        stage, _ = arranged(self.axes, self.read.reduced, self.value)
        return Contraction.of(stage) is not None

    def best_order(self) -> list[int]:
        """The dims in the order of the stage's axes. Those that have no axis keep their place."""
        stage, parts = arranged(self.axes, self.read.reduced, self.value)
        ranks = {self.index.index(a.size): stage.axes.index(parts[a][-1]) for a in self.axes}
        ranked = iter(sorted(ranks, key=ranks.__getitem__))
        return [next(ranked) if dim in ranks else dim for dim in range(len(self.index))]

    def stored_at(self, target: Element) -> Stage:
        stage = Stage(self.axes, (Store(target, self.value),), self.read.reduced)
        stage = in_best_order(split_divided_axes(stage)[0])
        if self.is_product:
            return stage
        return replace(stage, axes=in_memory_order(stage.axes, stage.targets[0]))


@kernel_of(primitives.scan, with_shape=True)
def scan(graph: Graph, shape: Shape, combiner: str, x: Node, dim: int) -> Node:
    # Eager keeps a running total of floats in double precision.
    is_wide = x.dtype is DType.float32 and combiner in ("add", "mul")

    def define(read: Reader, index: Indices) -> Expression:
        read.ordered = frozenset(s for s in sizes.symbols(index[dim]) if s.extent is not None)
        if not read.ordered:
            return read(x, index)
        term = ex.convert(read(x, index), DType.float64 if is_wide else x.dtype)
        return ex.convert(ex.Scan(term.dtype, combiner, term), x.dtype)

    # It may have no lanes, so only a cheap operand is computed inside it.
    return graph.add(Role.SCAN, shape, x.dtype, [Edge(x, ReadPattern.REPEATED)], define)


@kernel_of(primitives.bitcast, with_shape=True)
def bitcast(graph: Graph, shape: Shape, x: Node, dtype: DType) -> Node:
    if x.dtype.itemsize == dtype.itemsize and DType.bool not in (x.dtype, dtype):

        def define(read: Reader, index: Indices) -> Expression:
            return ex.Apply(dtype, "bitcast", (read(x, index),))

        return graph.add(Role.FREE, shape, dtype, [Edge(x, ReadPattern.SAME)], define)
    source = graph.dense(x)

    def store(node: Node) -> None:
        node.lives_in(node.place.make(memory.ViewOp.of(source.value, shape, dtype)))

    edges = [Edge(source, ReadPattern.FROM_MEMORY)]
    return graph.add(Role.STORED, shape, dtype, edges, store=store)
