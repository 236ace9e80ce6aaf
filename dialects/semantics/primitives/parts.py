"""The primitives that take a complex tensor apart and make one. No other step sees one."""

from typing import Any

import numpy as np

from torchsmelt.dialects.core.arrays import Array
from torchsmelt.dialects.semantics.facts import TensorFact
from torchsmelt.dialects.semantics.primitive_record import Nature, Primitive, primitive
from torchsmelt.dialects.semantics.primitives.basic import add_step, broadcast, dtype_of, shape_of
from torchsmelt.dialects.semantics.shapes import broadcast_shapes
from torchsmelt.dialects.semantics.tracing import Variable, active_tracer, unsupported


@primitive(np.real, "aten.real", nature=Nature.POINTWISE)
def real(z: Variable) -> Variable:
    return _part(real, z, 0)


@primitive(np.imag, "aten.imag", nature=Nature.POINTWISE)
def imag(z: Variable) -> Variable:
    return _part(imag, z, 1)


def _part(taker: Primitive[..., Any], z: Variable, position: int) -> Variable:
    if z.source and z.source.primitive is join_parts:
        return broadcast(z.source.arguments[position], shape_of(z))
    return add_step(taker, (z,), shape_of(z), dtype_of(z).real)


def _joined_array(x: Array, y: Array) -> Array:
    z = np.empty(np.broadcast_shapes(x.shape, y.shape), np.result_type(x, np.complex64))
    z.real, z.imag = x, y
    return z


@primitive(_joined_array, "aten.complex", nature=Nature.POINTWISE)
def join_parts(x: Variable, y: Variable) -> Variable:
    """The parts have one dtype, and broadcast. The result may be empty."""
    if (whole := _taken_from(x, real)) and whole is _taken_from(y, imag):
        return whole
    if dtype_of(x).bits < 32:
        unsupported(f"complex tensors with parts of {dtype_of(x)} cannot be compiled")
    fact = TensorFact(broadcast_shapes(shape_of(x), shape_of(y)), dtype_of(x).complex)
    return active_tracer().record(join_parts, (x, y), fact)


def _taken_from(x: Variable, taker: Primitive[..., Any]) -> Variable | None:
    return x.source.arguments[0] if x.source and x.source.primitive is taker else None
