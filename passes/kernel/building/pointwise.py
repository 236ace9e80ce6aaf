"""The primitives that make, convert and move elements, as nodes of the graph."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from torchsmelt.dialects import memory
from torchsmelt.dialects.core import scalars, sizes
from torchsmelt.dialects.core.arrays import Array
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Expr, Size
from torchsmelt.dialects.diagnostics import source_name
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.expressions import Expression, apply, flat_offset, unflatten
from torchsmelt.dialects.semantics import primitives
from torchsmelt.dialects.semantics.facts import Shape
from torchsmelt.dialects.semantics.primitives.basic import Ints
from torchsmelt.dialects.semantics.shapes import with_size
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

NodeOrNumber = Node | Expr | float

COSTLY = 12
"""About how many instructions a function takes that is not one of `_CHEAP_FUNCTIONS`."""

_CHEAP_FUNCTIONS = frozenset(
    {"add", "sub", "mul", "muladd", "neg", "abs", "maximum", "minimum", "copysign", "where"}
    | {"and", "or", "xor", "not", "shift_left", "shift_right", "convert", "bitcast"}
    | {"floor", "ceil", "trunc", "round", "eq", "ne", "lt", "le", "gt", "ge"}
)
_DEQUANTISING = ("add", "sub", "mul", "and", "shift_right")
_MOST_DEQUANTISING_STEPS = 7
_SIZE_ARITHMETIC = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}
_MOST_STEPS_FROM_SIZES = 8
_LARGEST_INDEX = 1 << 31
_INTEGER_DIVISIONS = ("floordiv", "truncdiv", "fmod")


def cost_of(function: str) -> int:
    return 1 if function in _CHEAP_FUNCTIONS else COSTLY


def bounded(place: Place, value: Expression, bound: Size, complaint: str) -> Expression:
    message = f"{source_name(place.op)}: {complaint}"
    return ex.Bounded(DType.int64, value, bound, message, place.op.location)


@kernel_of(primitives.full)
def number(graph: Graph, value: NodeOrNumber, dtype: DType) -> Node:
    """A 0-d node for a constant, a size or a run-time scalar."""
    if isinstance(value, Node):
        return convert(graph, value, dtype)
    steps = 0 if dtype is DType.int64 else None
    if isinstance(value, Expr):
        size = ex.convert(ex.index_value(value), dtype)
        return graph.add(
            Role.FREE, (), dtype, (), lambda read, index: size, uses=[value], steps_from_sizes=steps
        )
    fixed = ex.constant(value, dtype)
    return graph.add(Role.FREE, (), dtype, (), lambda read, index: fixed, steps_from_sizes=steps)


def full(graph: Graph, shape: Shape, value: NodeOrNumber, dtype: DType) -> Node:
    return broadcast(graph, number(graph, value, dtype), shape)


@kernel_of(primitives.literal)
def literal(graph: Graph, array: Array) -> Node:
    dtype = DType[array.dtype.name]
    if array.size <= 1 or not any(array.strides):
        first = np.asarray(array.flat[0] if array.size else 0)
        value = float(first) if dtype.is_floating_point else int(first)
        return full(graph, array.shape, value, dtype)
    if dtype is DType.int64 and (steps := _even_steps(array)):
        start = int(array.flat[0])

        def define(read: Reader, index: Indices) -> Expression:
            return ex.index_value(start + sizes.total(map(operator.mul, index, steps)))

        return graph.add(Role.FREE, array.shape, dtype, (), define, steps_from_sizes=0)

    def store(node: Node) -> None:
        node.lives_in(node.place.make(memory.ConstantOp.of(array)))

    return graph.add(Role.STORED, array.shape, dtype, (), store=store)


def _even_steps(array: Array) -> list[int] | None:
    """The step along each dim of a folded `arange`, such as the indices of a diagonal are."""
    if not -_LARGEST_INDEX < array.min() <= array.max() < _LARGEST_INDEX:
        return None
    steps = []
    for dim in range(array.ndim):
        differences = np.diff(array, axis=dim)
        steps.append(int(differences.flat[0]) if differences.size else 0)
        if np.any(differences != steps[-1]):
            return None
    return steps


@kernel_of(primitives.iota)
def iota(graph: Graph, count: Size) -> Node:
    return graph.add(
        Role.FREE,
        (count,),
        DType.int64,
        (),
        lambda read, i: ex.index_value(i[0]),
        steps_from_sizes=0,
    )


def elementwise(graph: Graph, function: str, shape: Shape, *operands: Node) -> Node:
    """The operands have the dtype of the function, and shapes that broadcast to `shape`."""
    sources = [_before_broadcast(operand) for operand in operands]
    varying = [source for source in sources if source.shape]
    if len(varying) == 1 and varying[0].shape != shape and varying[0] not in operands:
        return broadcast(graph, elementwise(graph, function, varying[0].shape, *sources), shape)
    operands = tuple(broadcast(graph, operand, shape) for operand in operands)
    place = graph.place

    def define(read: Reader, index: Indices) -> Expression:
        *values, last = (read(operand, index) for operand in operands)
        may_be_zero = not isinstance(last, ex.Constant) or last.number == 0
        if function in _INTEGER_DIVISIONS and last.dtype.is_integer and may_be_zero:
            message = f"{source_name(place.op)}: integer division by zero"
            divides = apply("ne", last, ex.constant(0, last.dtype))
            check = ex.Assertion(DType.bool, divides, message, place.op.location)
            last = ex.with_effects(last, check)
        return _as_size(function, *values, last) or apply(function, *values, last)

    dtype = scalars.SCALAR_FUNCTIONS[function].result_dtype(operands[-1].dtype)
    edges = [Edge(operand, ReadPattern.SAME) for operand in operands]
    steps = 1 + sum(map(_steps_from_sizes, operands))
    if function in _SIZE_ARITHMETIC and steps <= _MOST_STEPS_FROM_SIZES:
        return graph.add(Role.FREE, shape, dtype, edges, define, steps_from_sizes=steps)
    varying = [operand for operand in operands if not _is_parameter(operand)]
    unpacks = function == "shift_right" and not varying
    varying = [operands[0]] if unpacks else varying
    if function in _DEQUANTISING and len(varying) == 1 and (steps := _next_step(*varying)):
        edges.sort(key=lambda edge: edge.node not in varying)
        return graph.add(
            Role.FREE, shape, dtype, edges, define, steps_from_bytes=steps, unpacks=unpacks
        )
    return graph.add(Role.MAP, shape, dtype, edges, define, cost=cost_of(function))


def _steps_from_sizes(x: Node) -> float:
    """How many ops make it from indices and sizes alone."""
    for node in (x, *(edge.node for edge in x.views())):
        if node.steps_from_sizes is not None:
            return node.steps_from_sizes
        if node.source is None:
            break
    return math.inf


def _as_size(function: str, *operands: Expression) -> Expression | None:
    """Arithmetic on indices as one size, in which a lookup can see its strides."""
    known = [size for size in map(ex.size_in, operands) if size is not None]
    if function not in _SIZE_ARITHMETIC or len(known) < len(operands):
        return None
    terms = sizes.terms(size := _SIZE_ARITHMETIC[function](*known))
    # A size is taken never to wrap.
    is_small = all(len(atoms) <= 2 and abs(factor) < 2**31 for atoms, factor in terms)
    return ex.index_value(size) if is_small and len(terms) <= _MOST_STEPS_FROM_SIZES else None


def _before_broadcast(x: Node) -> Node:
    is_broadcast = x.role is Role.FREE and [e.access for e in x.edges] == [ReadPattern.REPEATED]
    return x.edges[0].node if is_broadcast and (sizes.product(x.shape) >= 1) is True else x


def _is_parameter(x: Node) -> bool:
    """Whether it is broadcast, as a scale or a zero point is."""
    for edge in x.views():
        if x.unpacks or edge.access is ReadPattern.REPEATED:
            return not x.unpacks
        x = edge.node
    return False


def _next_step(x: Node) -> int:
    """`steps_from_bytes` for an op on `x`. Bytes stay bytes in memory, and readers widen them."""
    if x.dtype.is_integer and x.dtype.bits == 8:
        return 1
    steps = max(node.steps_from_bytes for node in (x, *(edge.node for edge in x.views())))
    return steps + 1 if 0 < steps < _MOST_DEQUANTISING_STEPS else 0


@kernel_of(primitives.convert)
def convert(graph: Graph, x: Node, dtype: DType) -> Node:
    if x.dtype is dtype:
        return x
    # A narrow float is best kept narrow in memory, and widened by whoever reads it.
    widens = x.dtype.is_floating_point and x.dtype.bits == 16 and dtype is DType.float32
    steps = _next_step(x) if dtype.bits > 8 else 0
    role, edges = Role.FREE if widens or steps else Role.MAP, [Edge(x, ReadPattern.SAME)]

    def define(read: Reader, index: Indices) -> Expression:
        return ex.convert(read(x, index), dtype)

    return graph.add(role, x.shape, dtype, edges, define, steps_from_bytes=steps)


def _view(
    graph: Graph,
    x: Node,
    shape: Sequence[Size],
    access: ReadPattern,
    source: Callable[[Indices], Iterable[Size]],
    uses: Iterable[Size] = (),
) -> Node:
    def define(read: Reader, index: Indices) -> Expression:
        return read(x, tuple(source(index)))

    return graph.add(Role.FREE, shape, x.dtype, [Edge(x, access)], define, uses=uses, source=source)


@kernel_of(primitives.reshape)
def reshape(graph: Graph, x: Node, shape: Shape) -> Node:
    while x.role is Role.FREE and x.edges and x.edges[0].access is ReadPattern.RESHAPED:
        x = x.edges[0].node
    if shape == x.shape:
        return x
    groups = list(_equal_runs(shape, x.shape))

    def source(index: Indices) -> Iterable[Size]:
        for new, old in groups:
            yield from unflatten(flat_offset(index[new], shape[new]), old)

    return _view(graph, x, shape, ReadPattern.RESHAPED, source)


def _equal_runs(new: Shape, old: Shape) -> Iterator[tuple[slice, Shape]]:
    """Cut both shapes wherever they have covered equally many elements."""
    start = begin = 0
    for end in range(1, len(new)):
        count = sizes.product(new[start:end])
        stops = (n for n in range(begin, len(old)) if sizes.product(old[begin:n]) == count)
        if (stop := next(stops, None)) is not None:
            yield slice(start, end), old[begin:stop]
            start, begin = end, stop
    yield slice(start, None), old[begin:]


@kernel_of(primitives.permute)
def permute(graph: Graph, x: Node, order: Ints) -> Node:
    if x.permutation:
        x, order = x.edges[0].node, tuple(x.permutation[dim] for dim in order)
    if order == tuple(sorted(order)):
        return x
    shape, inverse = [x.shape[dim] for dim in order], np.argsort(order)
    node = _view(graph, x, shape, ReadPattern.PERMUTED, lambda index: (index[d] for d in inverse))
    node.permutation = tuple(order)
    return node


@kernel_of(primitives.broadcast)
def broadcast(graph: Graph, x: Node, shape: Shape) -> Node:
    if x.shape == shape:
        return x
    added = len(shape) - len(x.shape)
    if sizes.product(x.shape) == sizes.product(shape) and x.shape == shape[added:]:
        return reshape(graph, x, shape)
    # A size that is known only at run time steps by zero if it turns out to be one.
    dims = zip(x.shape, shape[added:], strict=True)
    steps = [1 if size == target else sizes.minimum(size - 1, 1) for size, target in dims]

    def source(index: Indices) -> Iterable[Size]:
        return (i * step for i, step in zip(index[added:], steps, strict=True))

    return _view(graph, x, shape, ReadPattern.REPEATED, source)


@kernel_of(primitives.slice)
def slice_(graph: Graph, x: Node, dim: int, start: Size, size: Size, step: int) -> Node:
    def source(index: Indices) -> Iterable[Size]:
        return with_size(index, dim, start + index[dim] * step)

    return _view(graph, x, with_size(x.shape, dim, size), ReadPattern.SLICED, source, uses=[start])


@kernel_of(primitives.flip)
def flip(graph: Graph, x: Node, dims: Ints) -> Node:
    def source(index: Indices) -> Iterable[Size]:
        return (x.shape[dim] - 1 - i if dim in dims else i for dim, i in enumerate(index))

    return _view(graph, x, x.shape, ReadPattern.SLICED, source)


@kernel_of(primitives.pad)
def pad(graph: Graph, x: Node, lows: Shape, highs: Shape, value: NodeOrNumber) -> Node:
    fill = number(graph, value, x.dtype)

    def define(read: Reader, index: Indices) -> Expression:
        inner = [i - low for i, low in zip(index, lows, strict=True)]
        return read.padded(x, inner, read(fill, ()))

    # Zeros cost only a guard on the load, so they need no memory.
    zero = ex.constant(0, x.dtype)
    is_zero = isinstance(value, int | float) and ex.constant(value, x.dtype) is zero
    shape = [sizes.total(parts) for parts in zip(x.shape, lows, highs, strict=True)]
    edges = [Edge(x, ReadPattern.GUARDED), Edge(fill, ReadPattern.REPEATED)]
    return graph.add(Role.FREE if is_zero else Role.MAP, shape, x.dtype, edges, define, uses=lows)
