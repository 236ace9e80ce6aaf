"""Complex tensors. One is made only where a signature, a branch or a loop takes it whole."""

from dataclasses import replace

from torchsmelt.dialects.semantics import primitives
from torchsmelt.dialects.semantics.facts import Shape
from torchsmelt.dialects.torch import TensorLiteral
from torchsmelt.passes.linalg import movement
from torchsmelt.passes.linalg.emitter import ScalarValue, signless_type
from torchsmelt.passes.linalg.tensors import TensorEmitter, TensorValue, linalg_of


@linalg_of(primitives.real)
def real(out: TensorEmitter, shape: Shape, z: TensorValue) -> TensorValue:
    return z.parts[0] if z.parts else _taken(out, "complex.re", z)


@linalg_of(primitives.imag)
def imag(out: TensorEmitter, shape: Shape, z: TensorValue) -> TensorValue:
    return z.parts[1] if z.parts else _taken(out, "complex.im", z)


def _taken(out: TensorEmitter, name: str, z: TensorValue) -> TensorValue:
    dtype = z.dtype.real

    def part(number: ScalarValue) -> ScalarValue:
        return ScalarValue(out, out.make(name, [number.value], signless_type(dtype)), dtype)

    return out.mapped(z.shape, dtype, part, z)


@linalg_of(primitives.join_parts)
def join_parts(out: TensorEmitter, shape: Shape, *parts: TensorValue) -> TensorValue:
    dtype, parts = parts[0].dtype.complex, tuple(movement.broadcast(out, shape, x) for x in parts)

    def number(x: ScalarValue, y: ScalarValue) -> ScalarValue:
        made = out.make("complex.create", [x.value, y.value], signless_type(dtype))
        return ScalarValue(out, made, dtype)

    return replace(out.mapped(shape, dtype, number, *parts), parts=parts)


def any_constant(out: TensorEmitter, literal: TensorLiteral) -> TensorValue:
    """A complex one holds the same bytes, as pairs of reals."""
    if not literal.dtype.is_complex:
        return movement.constant(out, literal)
    shape, array = literal.shape, literal.array
    array = None if array is None else array[..., None].view(array.real.dtype)
    pairs = replace(literal, shape=(*shape, 2), dtype=literal.dtype.real, array=array)
    held = movement.constant(out, pairs)
    columns = (movement.slice_(out, (*shape, 1), held, len(shape), n, 1, 1) for n in (0, 1))
    return join_parts(out, shape, *(movement.reshape(out, shape, x) for x in columns))
