"""How a step is recorded, and the primitives that make a tensor or convert one."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from torchsmelt.dialects.core import scalars, sizes
from torchsmelt.dialects.core.arrays import Array
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Expr, Size, Undecided, format_sizes
from torchsmelt.dialects.semantics import facts, tracing
from torchsmelt.dialects.semantics.facts import KnownElement, Shape, TensorFact
from torchsmelt.dialects.semantics.primitive_record import Nature, Primitive, TorchCall, primitive
from torchsmelt.dialects.semantics.primitives.contents import contents_of
from torchsmelt.dialects.semantics.promotion import as_element
from torchsmelt.dialects.semantics.shapes import expands_to, valid_shape
from torchsmelt.dialects.semantics.tracing import Check, Variable, require

Ints = tuple[int, ...]


def shape_of(x: Variable) -> Shape:
    shape = cast(TensorFact, x.fact).shape
    if shape is None:
        raise Undecided("the rank of an operand is unknown")
    return shape


def dtype_of(x: Variable) -> DType:
    dtype = cast(TensorFact, x.fact).dtype
    if dtype is None:
        raise Undecided("the dtype of an operand is unknown")
    return dtype


def array_dtype(x: Array) -> DType:
    return DType[x.dtype.name]


def scalar_array(value: float, dtype: DType) -> Array:
    return scalars.convert(np.asarray(value), dtype)


def add_step(
    primitive: Primitive[..., Any],
    arguments: tuple[Any, ...],
    shape: Shape,
    dtype: DType,
    checks: Sequence[Check] = (),
) -> Variable:
    """Record a step whose result is a tensor."""
    if not dtype.fits_buffer:
        tracing.unsupported(f"tensors of {dtype} cannot be compiled")
    if any(map(facts.is_unwieldy, shape)):
        tracing.unsupported("the expression of a size has grown past the limit")
    if 0 in shape and primitive is not broadcast:
        return zeros(shape, dtype, checks)
    fact = TensorFact(shape, dtype)
    contents = contents_of(primitive, arguments, dtype) if fact.is_tiny else None
    if contents and not any(map(facts.is_unwieldy, contents)):
        fact = TensorFact(shape, dtype, contents)
    return tracing.active_tracer().record(primitive, arguments, fact, checks)


def zeros(shape: Shape, dtype: DType, checks: Sequence[Check]) -> Variable:
    for check in checks:
        require(check.condition, check.message)
    return full(shape, as_element(0, dtype), dtype)


def _as_int64(value: Any, dtype: DType) -> Any:
    if dtype is not DType.int64:
        raise Undecided
    return value


def _spell_convert(x: Variable | TorchCall, dtype: DType, *to: TensorFact) -> TorchCall:
    return TorchCall("aten.to.dtype", x, dtype, False, False, None, to=to)


@primitive(
    scalars.convert, _spell_convert, ["aten.to.dtype"], nature=Nature.POINTWISE, on_sizes=_as_int64
)
def convert(x: Variable, dtype: DType) -> Variable:
    return x if dtype_of(x) is dtype else add_step(convert, (x, dtype), shape_of(x), dtype)


@primitive(np.asarray, np.asarray)
def literal(array: Array) -> Variable:
    return add_step(literal, (array,), array.shape, DType[array.dtype.name])


def spell_number(value: Variable | KnownElement, dtype: DType) -> TorchCall | Array:
    """A number as a 0-d tensor."""
    if isinstance(value, int | float):
        return scalar_array(value, dtype)
    wide = DType.int64 if isinstance(value, Expr) else DType.float64
    tensor = TorchCall("prim.NumToTensor.Scalar", value, to=[TensorFact((), wide)])
    return tensor if wide is dtype else _spell_convert(tensor, dtype, TensorFact((), dtype))


@primitive(scalar_array, spell_number, ["prim.NumToTensor.Scalar"], on_sizes=_as_int64)
def full(shape: Shape, value: Variable | KnownElement, dtype: DType) -> Variable:
    """The step itself is always 0-d, and takes no shape."""
    return broadcast(add_step(full, (value, dtype), (), dtype), shape)


@primitive(np.broadcast_to, "aten.broadcast_to", nature=Nature.VIEW)
def broadcast(x: Variable, shape: Shape) -> Variable:
    old = shape_of(x)
    if shape == old:
        return x
    message = f"shape {format_sizes(old)} does not expand to {format_sizes(shape)}"
    require(len(old) <= len(shape), message)
    checks = valid_shape(shape)
    for size, target in zip(reversed(old), reversed(shape), strict=False):
        checks += tracing.checks_for(expands_to(size, target), message)
    return add_step(broadcast, (x, shape), shape, dtype_of(x), checks)


@primitive(
    lambda count: np.arange(count, dtype=np.int64),
    lambda count: TorchCall("aten.arange.start_step", 0, count, 1, DType.int64, *[None] * 3),
    ["aten.arange.start_step"],
)
def iota(count: Size) -> Variable:
    return add_step(iota, (count,), (count,), DType.int64, valid_shape((count,)))


@primitive(
    lambda shape, dtype, random: random.random(shape, dtype.numpy),
    lambda shape, dtype: TorchCall("aten.rand", shape, dtype, None, None, None),
    ["aten.rand"],
    nature=Nature.RANDOM,
)
def uniform(shape: Shape, dtype: DType) -> Variable:
    return add_step(uniform, (shape, dtype), shape, dtype, valid_shape(shape))


@primitive(
    lambda shape, random: random.standard_normal(shape, np.float32),
    lambda shape: TorchCall("aten.randn", shape, DType.float32, None, None, None),
    ["aten.randn"],
    nature=Nature.RANDOM,
)
def normal(shape: Shape) -> Variable:
    """Standard normal values of f32."""
    return add_step(normal, (shape,), shape, DType.float32, valid_shape(shape))


@primitive(lambda x: x.item(), "aten.item")
def item(x: Variable, low: float, high: float) -> Variable | KnownElement:
    """Read a 0-d tensor of int64, whose value gets a symbol with these bounds, or of float64."""
    if contents := cast(TensorFact, x.fact).contents:
        return contents[0]
    tracer = tracing.active_tracer()
    if dtype_of(x) is DType.float64:
        return tracer.record(item, (x,), facts.RUN_TIME_FLOAT)
    return cast(sizes.Expr, tracer.record(item, (x,), tracer.symbols.fresh(low, high)).fact)
