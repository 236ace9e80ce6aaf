"""Random tensors. An element is a hash of its position and of a key drawn at every execution."""

import math
from collections.abc import Callable

from torchsmelt.dialects import loop
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.dtypes import SIGNIFICANT_BITS, DType
from torchsmelt.dialects.core.scalar_types import scalar_type
from torchsmelt.dialects.core.size_syntax import named
from torchsmelt.dialects.core.sizes import Size
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.expressions import Expression, apply, flat_offset
from torchsmelt.dialects.memory import BufferType
from torchsmelt.dialects.semantics import primitives
from torchsmelt.dialects.semantics.facts import Shape
from torchsmelt.passes.kernel.building import pointwise
from torchsmelt.passes.kernel.building.calls import add_call
from torchsmelt.passes.kernel.building.graph import Graph, Indices, Node, Place, Role, kernel_of

# SplitMix64, as signed numbers: its increment, then each round's shift and multiplier.
_GOLDEN_RATIO = -0x61C8864680B583EB
_MIXING_ROUNDS = ((30, -0x40A7B892E31B1A47), (27, -0x6B2FB644ECCEEE15), (31, 1))

_Hash = Callable[[Size], Expression]


@kernel_of(primitives.uniform)
def uniform(graph: Graph, shape: Shape, dtype: DType) -> Node:
    count, wide = SIGNIFICANT_BITS[dtype], dtype if dtype is DType.float64 else DType.float32

    def element(hashed: _Hash, index: Indices) -> Expression:
        bits = hashed(flat_offset(index, shape))
        if count < 32:
            return ex.convert(_scaled(_high_bits(bits, count), 2.0**-count, wide), dtype)
        rest = apply("and", _high_bits(bits, count), ex.index_value((1 << count - 31) - 1))
        first = _scaled(_high_bits(bits, 31), 2.0**-31, wide)
        return apply("add", first, _scaled(rest, 2.0**-count, wide))

    return _drawn(graph, shape, dtype, element)


@kernel_of(primitives.normal)
def normal(graph: Graph, shape: Shape) -> Node:
    """By the Box-Muller transform, which makes two neighbours of one hash and one logarithm."""
    count, dtype = sizes.product(shape), DType.float32

    def element(hashed: _Hash, index: Indices) -> Expression:
        bits = hashed(index[0])
        odd = apply("or", _high_bits(bits, 31), ex.index_value(1))
        square = apply("mul", apply("log", _scaled(odd, 2.0**-31, dtype)), ex.constant(-2, dtype))
        turn = _scaled(ex.index_value(index[1]), math.pi / 2, dtype)
        angle = apply("add", _scaled(bits, math.pi * 2.0**-31, dtype), turn)
        return apply("mul", apply("sqrt", square), apply("sin", angle))

    pairs = graph.dense(_drawn(graph, (half := sizes.ceildiv(count, 2), 2), dtype, element))
    flat = pointwise.slice_(graph, pointwise.reshape(graph, pairs, (half * 2,)), 0, 0, count, 1)
    return pointwise.reshape(graph, flat, shape)


@kernel_of(primitives.permutation)
def permutation(graph: Graph, count: Size) -> Node:
    draws = uniform(graph, (count,), DType.float64)
    return add_call(graph, "shuffle", [draws], [BufferType.of((count,), DType.int64)])[0]


def _drawn(
    graph: Graph, shape: Shape, dtype: DType, element: Callable[[_Hash, Indices], Expression]
) -> Node:
    key = named(graph.fresh_name())

    def draw(place: Place) -> None:
        drawn = place.make(loop.DrawOp.create(result_types=[scalar_type(DType.int64)]))
        place.add(loop.LetOp.of(key.name, drawn))

    def hashed(position: Size) -> Expression:
        bits = apply("muladd", *map(ex.index_value, (position, _GOLDEN_RATIO, key.size)))
        for shift, multiplier in _MIXING_ROUNDS:
            mixed = apply("xor", bits, _high_bits(bits, 64 - shift))
            bits = apply("mul", mixed, ex.index_value(multiplier))
        return bits

    def define(_: object, index: Indices) -> Expression:
        return element(hashed, index)

    graph.effect(draw)
    return graph.add(Role.MAP, shape, dtype, (), define, uses=[key.size], cost=pointwise.COSTLY)


def _high_bits(bits: Expression, count: int) -> Expression:
    shifted = apply("shift_right", bits, ex.index_value(64 - count))
    return apply("and", shifted, ex.index_value((1 << count) - 1))


def _scaled(bits: Expression, factor: float, dtype: DType) -> Expression:
    """The low 32 bits, as a signed number: few processors convert vectors of wider ones."""
    whole = ex.convert(ex.convert(bits, DType.int32), dtype)
    return apply("mul", whole, ex.constant(factor, dtype))
