"""The primitives that apply a scalar function, convert, reinterpret bits or draw at random."""

from functools import partial

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.dtypes import SIGNIFICANT_BITS, DType, computation_dtype
from torchsmelt.dialects.core.scalars import SCALAR_FUNCTIONS
from torchsmelt.dialects.semantics import primitives
from torchsmelt.dialects.semantics.facts import Shape
from torchsmelt.passes.linalg.emitter import ScalarValue
from torchsmelt.passes.linalg.movement import broadcast, reshape
from torchsmelt.passes.linalg.reducing import check_each, reduce
from torchsmelt.passes.linalg.scalar_functions import (
    INTEGER_OF_WIDTH,
    applied,
    as_integer,
    converted,
    reinterpreted,
)
from torchsmelt.passes.linalg.tensors import TensorEmitter, TensorValue, linalg_of

_INTEGER_DIVISIONS = ("floordiv", "truncdiv", "fmod")

# SplitMix64, as signed numbers: its increment, then each round's shift and multiplier.
_GOLDEN_RATIO = -0x61C8864680B583EB
_MIXING_ROUNDS = ((30, -0x40A7B892E31B1A47), (27, -0x6B2FB644ECCEEE15), (31, 1))


def elementwise(
    out: TensorEmitter, shape: Shape, function: str, *operands: TensorValue
) -> TensorValue:
    last = operands[-1]
    if function in _INTEGER_DIVISIONS and last.dtype.is_integer and not last.number:
        check_each(
            out, broadcast(out, shape, last), lambda y: y.differs(0), "integer division by zero"
        )
    dtype = SCALAR_FUNCTIONS[function].result_dtype(last.dtype)
    stretched = {x: broadcast(out, shape, x) for x in operands}
    return out.mapped(shape, dtype, partial(applied, function), *(stretched[x] for x in operands))


@linalg_of(primitives.convert)
def convert(out: TensorEmitter, shape: Shape, x: TensorValue, dtype: DType) -> TensorValue:
    return out.mapped(shape, dtype, lambda element: converted(element, dtype), x)


@linalg_of(primitives.bitcast)
def bitcast(out: TensorEmitter, shape: Shape, x: TensorValue, dtype: DType) -> TensorValue:
    """Where the widths differ, the narrow elements are a wide one's digits, the lowest first."""
    if x.dtype.bits == dtype.bits:
        return out.mapped(shape, dtype, lambda element: reinterpreted(element, dtype), x)
    narrow, wide = (INTEGER_OF_WIDTH[bits] for bits in sorted((x.dtype.bits, dtype.bits)))
    whole = shape if dtype.bits == wide.bits else x.shape
    digits = (*whole, wide.bits // narrow.bits)

    def place() -> ScalarValue:
        return converted(as_integer(out.position(len(whole)) * narrow.bits), wide)

    def digit(element: ScalarValue) -> ScalarValue:
        return reinterpreted(converted(reinterpreted(element, wide) >> place(), narrow), dtype)

    def term(element: ScalarValue) -> ScalarValue:
        return reinterpreted(element, narrow).cast("extui", wide) << place()

    if dtype.bits == narrow.bits:
        repeated = broadcast(out, digits, reshape(out, (*whole, 1), x))
        return reshape(out, shape, out.mapped(digits, dtype, digit, repeated))
    terms = out.mapped(digits, wide, term, reshape(out, digits, x))
    return bitcast(out, shape, reduce(out, shape, "add", terms, [len(whole)]), dtype)


def hashed(key: ScalarValue, counter: ScalarValue) -> ScalarValue:
    """The number at place `counter` in the random sequence that `key` starts."""
    bits = key + counter * _GOLDEN_RATIO
    for shift, multiplier in _MIXING_ROUNDS:
        bits = (bits ^ bits.call("arith.shrui", shift)) * multiplier
    return bits


def uniform(
    out: TensorEmitter, shape: Shape, dtype: DType, seed: TensorValue, path: list[ScalarValue]
) -> TensorValue:
    """`path` holds the indices that tell this draw from the others of one call."""
    count, wide = SIGNIFICANT_BITS[dtype], computation_dtype(dtype)

    def element(key: ScalarValue) -> ScalarValue:
        for index in (*path, out.position(0)):
            key = hashed(key, as_integer(index + 1))
        return converted(converted(key.call("arith.shrui", 64 - count), wide) * 2.0**-count, dtype)

    flat = (sizes.product(shape),)
    return reshape(out, shape, out.mapped(flat, dtype, element, broadcast(out, flat, seed)))
