"""A complex tensor as two nodes. Where it must be one buffer, a last dim of 2 holds its parts."""

from typing import NamedTuple

import numpy as np

from torchsmelt.dialects.core.arrays import Array
from torchsmelt.dialects.semantics import primitives
from torchsmelt.dialects.semantics.facts import Shape
from torchsmelt.passes.kernel.building import indexing, pointwise
from torchsmelt.passes.kernel.building.graph import Graph, Node, kernel_of


class ComplexNodes(NamedTuple):
    real: Node
    imag: Node


@kernel_of(primitives.real)
def real(graph: Graph, z: ComplexNodes) -> Node:
    return z.real


@kernel_of(primitives.imag)
def imag(graph: Graph, z: ComplexNodes) -> Node:
    return z.imag


@kernel_of(primitives.join_parts, with_shape=True)
def join_parts(graph: Graph, shape: Shape, *parts: Node) -> ComplexNodes:
    return ComplexNodes(*(pointwise.broadcast(graph, part, shape) for part in parts))


def literal(graph: Graph, array: Array) -> Node | ComplexNodes:
    if not np.iscomplexobj(array):
        return pointwise.literal(graph, array)
    return ComplexNodes(pointwise.literal(graph, array.real), pointwise.literal(graph, array.imag))


def interleaved(graph: Graph, z: ComplexNodes) -> Node:
    shape = z.real.shape
    columns = [pointwise.reshape(graph, part, (*shape, 1)) for part in z]
    return indexing.concatenate(graph, (*shape, 2), columns, len(shape))


def separated(graph: Graph, pairs: Node) -> ComplexNodes:
    shape = pairs.shape[:-1]
    columns = (pointwise.slice_(graph, pairs, len(shape), part, 1, 1) for part in (0, 1))
    return ComplexNodes(*(pointwise.reshape(graph, column, shape) for column in columns))
