"""The primitives that combine many elements into one, as nodes of the graph."""

import math
from collections.abc import Callable, Sequence

from torchsmelt.dialects.core import scalars
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Size
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.expressions import Expression, apply
from torchsmelt.dialects.semantics import primitives
from torchsmelt.dialects.semantics.facts import Shape
from torchsmelt.dialects.semantics.primitives.basic import Ints
from torchsmelt.dialects.semantics.shapes import with_size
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
from torchsmelt.passes.kernel.building.pointwise import elementwise

_MOST_TAPS_AT_ONCE = 16


def _reduction(
    graph: Graph,
    combiner: str,
    shape: Shape,
    over: Sequence[Size],
    edges: Sequence[Edge],
    term: Callable[[Reader, Indices, Indices], Expression],
) -> Node:
    def define(read: Reader, index: Indices) -> Expression:
        value = term(read, index, read.reduce_over(over))
        return ex.Reduce(value.dtype, combiner, value) if read.reduced else value

    return graph.add(Role.REDUCTION, shape, edges[0].node.dtype, edges, define)


@kernel_of(primitives.reduce, with_shape=True)
def reduce(graph: Graph, shape: Shape, combiner: str, x: Node, dims: Ints) -> Node:
    def term(read: Reader, index: Indices, along: Indices) -> Expression:
        return read(x, [along[dims.index(d)] if d in dims else i for d, i in enumerate(index)])

    over = [x.shape[dim] for dim in dims]
    return _reduction(graph, combiner, shape, over, [Edge(x, ReadPattern.IN_A_LOOP)], term)


@kernel_of(primitives.arg_reduce, with_shape=True)
def arg_reduce(graph: Graph, shape: Shape, combiner: str, x: Node, dim: int) -> Node:
    """The least position that holds the extreme, or a NaN."""
    hit = elementwise(graph, "eq", x.shape, x, reduce(graph, shape, combiner, x, (dim,)))
    if x.dtype.is_floating_point:
        hit = elementwise(graph, "or", x.shape, hit, elementwise(graph, "ne", x.shape, x, x))
    column = (x.shape[dim],) + (1,) * (len(shape) - dim - 1)
    positions = pointwise.reshape(graph, pointwise.iota(graph, x.shape[dim]), column)
    beyond = pointwise.number(graph, x.shape[dim], DType.int64)
    candidates = elementwise(graph, "where", x.shape, hit, positions, beyond)
    return reduce(graph, shape, "minimum", candidates, (dim,))


@kernel_of(primitives.matmul, with_shape=True)
def matmul(graph: Graph, shape: Shape, a: Node, b: Node) -> Node:
    def term(read: Reader, index: Indices, along: Indices) -> Expression:
        *batch, row, column = index
        return apply("mul", read(a, (*batch, row, *along)), read(b, (*batch, *along, column)))

    return _reduction(graph, "add", shape, a.shape[-1:], _from_memory(a, b), term)


@kernel_of(primitives.convolution, with_shape=True)
def convolution(
    graph: Graph,
    shape: Shape,
    x: Node,
    weight: Node,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    groups: int,
) -> Node:
    """Filters that share an input are computed with the channels last, and best stored so."""
    batch, filters, *positions = shape
    channels = len(shape) - 1 if filters != groups else 1

    def term(read: Reader, index: Indices, along: Indices) -> Expression:
        (image, *position), (channel, *tap) = (*index[:channels], *index[channels + 1 :]), along
        filter_ = index[channels]
        group = filter_ // (filters // groups) if groups > 1 else 0
        leading = (image, group * weight.shape[1] + channel)
        pixel = _in_window(read, x, leading, position, tap, (stride, padding, dilation), 0)
        return apply("mul", pixel, read(weight, (filter_, *along)))

    held = (batch, *positions, filters) if channels > 1 else shape
    result = _reduction(graph, "add", held, weight.shape[1:], _from_memory(x, weight), term)
    is_pointwise = all(size == 1 for size in (*weight.shape[2:], *stride)) and not any(padding)
    result.suits_any_layout = is_pointwise and x.role is Role.STORED and x.dtype.is_floating_point
    others = (dim for dim in range(1, len(shape)) if dim != channels)
    return pointwise.permute(graph, result, (0, channels, *others))


@kernel_of(primitives.pool, with_shape=True)
def pool(graph: Graph, shape: Shape, combiner: str, x: Node, window: Ints, *steps: Ints) -> Node:
    """Large windows that overlap are reduced along one dim at a time."""
    (first, *others), dim = window, len(shape) - len(window)
    if math.prod(window) > _MOST_TAPS_AT_ONCE and steps[0][0] < first < math.prod(window):
        alone = (
            (own[0], *[none] * len(others)) for own, none in zip(steps, (1, 0, 1), strict=True)
        )
        x = pool(
            graph,
            with_size(x.shape, dim, shape[dim]),
            combiner,
            x,
            (first, *[1] * len(others)),
            *alone,
        )
        return pool(graph, shape, combiner, x, tuple(others), *(own[1:] for own in steps))

    def term(read: Reader, index: Indices, tap: Indices) -> Expression:
        leading, position = index[: -len(window)], index[-len(window) :]
        identity = scalars.identity(combiner, x.dtype)
        return _in_window(read, x, leading, position, tap, steps, identity)

    return _reduction(graph, combiner, shape, window, _from_memory(x), term)


def _in_window(
    read: Reader,
    x: Node,
    leading: Indices,
    position: Sequence[Size],
    tap: Sequence[Size],
    steps: Sequence[Ints],
    outside: float,
) -> Expression:
    place = [
        start * stride + offset * dilation - padding
        for start, offset, stride, padding, dilation in zip(position, tap, *steps, strict=True)
    ]
    _, paddings, _ = steps
    index = (*leading, *place)
    return read.padded(x, index, ex.constant(outside, x.dtype)) if any(paddings) else read(x, index)


def _from_memory(*nodes: Node) -> list[Edge]:
    return [Edge(node, ReadPattern.FROM_MEMORY) for node in nodes]
