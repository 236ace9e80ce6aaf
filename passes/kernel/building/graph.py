"""A function as a graph of tensors, each defined by its index, before any is given memory."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import count
from typing import Any, NamedTuple, TypeVar

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.size_syntax import without_bounds
from torchsmelt.dialects.core.sizes import Expr, Size, Symbol, Truth
from torchsmelt.dialects.diagnostics import source_name
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.expressions import Expression
from torchsmelt.dialects.kernel.ops import ComputeOp, set_sources
from torchsmelt.dialects.kernel.stages import Axes, Stage
from torchsmelt.dialects.loop import CheckOp
from torchsmelt.dialects.memory import BufferType
from torchsmelt.dialects.semantics.facts import Shape
from torchsmelt.dialects.semantics.primitive_record import Primitive
from torchsmelt.dialects.semantics.primitives import shape_of
from torchsmelt.dialects.semantics.tracing import Step

Indices = tuple[Size, ...]
NodeFormula = Callable[["Reader", Indices], Expression]
_NodeMaker = TypeVar("_NodeMaker", bound=Callable[..., Any])


class Role(Enum):
    FREE = auto()
    """Is computed by whoever reads it: a view, a constant, a narrow number made wide."""
    MAP = auto()
    REDUCTION = auto()
    SCAN = auto()
    STORED = auto()
    """Is in memory whoever reads it."""
    EFFECT = auto()
    """Runs even if nothing reads it."""


class ReadPattern(Enum):
    """How a node reads an operand."""

    SAME = auto()
    RESHAPED = auto()
    PERMUTED = auto()
    SLICED = auto()
    IN_A_LOOP = auto()
    """Each element once, but where no reduction can be nested."""
    GUARDED = auto()
    REPEATED = auto()
    FROM_MEMORY = auto()


class Edge(NamedTuple):
    node: Node
    access: ReadPattern


@dataclass(frozen=True)
class Place:
    """The torch op that a node comes from, and the block that its code goes to."""

    op: Operation
    block: Block

    def add(self, op: Operation) -> Operation:
        op.location = self.op.location
        self.block.add_op(op)
        return op

    def make(self, op: Operation) -> SSAValue:
        """Add an op, and give its one result."""
        return self.add(op).results[0]


@dataclass(eq=False)
class Node:
    place: Place
    role: Role
    shape: Shape
    dtype: DType
    edges: Sequence[Edge] = ()

    define: NodeFormula | None = None
    """The element at an index. Once the node is in memory, this loads it."""

    store: Callable[[Node], None] | None = None
    """Puts the node in memory, where one stage in a layout of its choice will not do."""

    cost: int = 1
    is_weight: bool = False
    """Whether it is known at compile time."""

    steps_from_bytes: int = 0
    """If it dequantises a tensor of bytes, how many ops that has taken so far."""

    steps_from_sizes: float | None = None
    """If it is arithmetic on indices and sizes alone, how many ops that has taken so far."""

    unpacks: bool = False
    """Whether it reads each byte several times, for the several codes that the byte holds."""

    permutation: tuple[int, ...] = ()
    """If it permutes its operand, which dim of that each of its own is."""

    suits_any_layout: bool = False
    """Whether it is a product that is as fast with either of its operands along the lanes."""

    is_row_major: bool = False
    has_a_stage_per_operand: bool = False

    source: Callable[[Indices], Iterable[Size]] | None = None
    """If it is a view, the index in its operand of each of its elements."""

    overwrites: Node | None = None
    """The operand whose memory it takes, unless that is read afterwards."""

    buffer: SSAValue | None = None
    position: Callable[[Indices], Indices] = tuple
    """The index in `buffer` of each of its elements."""

    def lives_in(self, buffer: SSAValue, position: Callable[[Indices], Indices] = tuple) -> None:
        self.buffer, self.position = buffer, position
        self.define = lambda read, index: ex.element(buffer, position(index))

    def views(self) -> Iterator[Edge]:
        """The steps from this node, through nodes that cost nothing, to one that does."""
        node = self
        while node.role is Role.FREE and node.edges:
            yield node.edges[0]
            node = node.edges[0].node

    @property
    def value(self) -> SSAValue:
        assert self.buffer is not None
        return self.buffer


@dataclass
class Graph:
    """The nodes so far, in dependency order, and the place that new ones get."""

    place: Place
    nodes: list[Node] = field(default_factory=list)
    _numbers: count[int] = field(default_factory=count)
    _dense: dict[tuple[Node, Block], Node] = field(default_factory=dict)

    def add(
        self,
        role: Role,
        shape: Sequence[Size],
        dtype: DType,
        edges: Sequence[Edge],
        define: NodeFormula | None = None,
        *,
        uses: Iterable[Size] = (),
        **fields: Any,
    ) -> Node:
        """`uses` are the sizes, other than its shape, on which the node depends."""
        is_static = all(isinstance(size, int) for size in (*shape, *uses))
        is_weight = is_static and all(edge.node.is_weight for edge in edges)
        node = Node(self.place, role, tuple(shape), dtype, edges, define, **fields)
        node.is_weight = is_weight
        self.nodes.append(node)
        return node

    def effect(self, run: Callable[[Place], object], *operands: Node) -> None:
        """Call `run` when its turn comes, with the operands in memory."""
        edges = [Edge(operand, ReadPattern.FROM_MEMORY) for operand in operands]
        self.add(Role.EFFECT, (), DType.bool, edges, store=lambda node: run(node.place))

    def check(self, truth: Truth, complaint: str) -> None:
        """Fail the call here unless `truth` holds."""
        if truth is not True:
            op = self.place.op
            message = complaint if isinstance(op, FuncOp) else f"{source_name(op)}: {complaint}"
            self.effect(lambda place: place.add(CheckOp.of([sizes.margin(truth)], message)))

    def given(self, type: BufferType) -> Node:
        """A node for a buffer that an effect will supply."""
        node = self.add(Role.STORED, type.shape, type.dtype, (), store=lambda node: None)
        node.is_weight = False
        return node

    def received(
        self, types: Iterable[BufferType], buffers: Callable[[], Sequence[SSAValue]]
    ) -> list[Node]:
        """Nodes for buffers that will exist when their turn comes."""
        nodes = list(map(self.given, types))
        self.effect(lambda place: list(map(Node.lives_in, nodes, buffers())))
        return nodes

    def dense(self, x: Node) -> Node:
        """`x` in a row-major buffer of exactly its shape."""
        copy = self.copy(x)
        copy.is_row_major = True
        return copy

    def shared_dense(self, x: Node) -> Node:
        """The same, made once for all its readers in a block."""
        if (key := (x, self.place.block)) not in self._dense:
            self._dense[key] = self.dense(x)
        return self._dense[key]

    def copy(self, x: Node) -> Node:
        edges = [Edge(x, ReadPattern.SAME)]
        return self.add(Role.STORED, x.shape, x.dtype, edges, lambda read, index: read(x, index))

    def move_up(self, runs: Iterable[Sequence[Node]]) -> None:
        """Put each run of nodes just after the one computed node that it reads.

        A result is then finished as soon as it can be, and keeps no intermediate alive.
        """
        following: dict[Node, list[Node]] = {}
        for run in runs:
            sources = {edge.node for node in run for edge in node.edges}.difference(run)
            if len(sources) == 1 and (source := sources.pop()).role is not Role.STORED:
                following.setdefault(source, []).extend(run)
        moved = {node for run in following.values() for node in run}
        staying = (node for node in self.nodes if node not in moved)
        self.nodes[:] = [x for node in staying for x in (node, *following.get(node, ()))]

    def fresh_name(self) -> str:
        """A name for a value that may be negative, unlike any that the analysis gives."""
        return f"u_{next(self._numbers)}"


def kernel_of(
    primitive: Primitive[..., Any], with_shape: bool = False
) -> Callable[[_NodeMaker], _NodeMaker]:
    """Mark the function that makes the node of a primitive's step.

    It gets the graph, then the result's shape if it asks for that, then the step's arguments.
    """

    def register(kernel: _NodeMaker) -> _NodeMaker:
        def lower(lowering: Any, step: Step, *arguments: Any) -> Any:
            shape = [plain(shape_of(step.result))] if with_shape else []
            return kernel(lowering.graph, *shape, *arguments)

        primitive.kernel = lower
        return kernel

    return register


def plain(value: Any) -> Any:
    """`value`, with sizes as the kernel dialect writes them."""
    if type(value) is tuple:
        return tuple(map(plain, value))
    return without_bounds(value) if isinstance(value, Expr) else value


@dataclass
class Reader:
    """Builds the expression of one stage, through all the nodes that are not in memory."""

    root: Node
    reduced: Axes = ()
    ordered: frozenset[Symbol] = frozenset()
    """The axes along which a scan runs."""
    _sources: list[Operation] = field(default_factory=list)
    _known: dict[tuple[Node, Indices], Expression] = field(default_factory=dict)
    _numbers: count[int] = field(default_factory=count)

    def __call__(self, node: Node, index: Sequence[Size]) -> Expression:
        key = node, tuple(index)
        if key not in self._known:
            assert node.define is not None
            self._known[key] = node.define(self, key[1])
            if node.buffer is None and node.role is not Role.FREE:
                self._sources.append(node.place.op)
        return self._known[key]

    def padded(self, node: Node, index: Sequence[Size], outside: Expression) -> Expression:
        """The element at an index that may lie outside the node."""
        dims = zip(index, node.shape, strict=True)
        margins = [ex.undecided((i, size - 1 - i)) for i, size in dims]
        guard = [size for pair in margins for size in pair]
        if any(sizes.nonnegative(size) is False for size in guard):
            return outside
        # Under the guard the index is in range, and knowing so lets reshapes simplify.
        within = {dim: self.symbol(node.shape[dim]) for dim, pair in enumerate(margins) if pair}
        safe = [within[dim].size if dim in within else i for dim, i in enumerate(index)]
        value = ex.substitute(self(node, safe), {s: index[dim] for dim, s in within.items()})
        return ex.choose(guard, value, outside)

    def symbol(self, extent: Size) -> Symbol:
        return sizes.index_below(f"x{next(self._numbers)}", extent)

    def axes(self, shape: Sequence[Size]) -> tuple[Axes, Indices]:
        """An axis for each size but 1, and the index that they make."""
        found = [None if size == 1 else self.symbol(size) for size in shape]
        return tuple(filter(None, found)), tuple(axis.size if axis else 0 for axis in found)

    def reduce_over(self, shape: Sequence[Size]) -> Indices:
        axes, index = self.axes(shape)
        self.reduced += axes
        return index

    def emit(self, stage: Stage, initial: SSAValue | None = None) -> SSAValue:
        op = ComputeOp.of([stage], initial={stage.written[0]: initial} if initial else None)
        ops = self._sources or [self.root.place.op]
        set_sources(op, [source_name(source).removeprefix("torch.") for source in ops])
        return self.root.place.make(op)
