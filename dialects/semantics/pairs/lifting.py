"""What each primitive does with complex tensors, in steps on their real and imaginary parts."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.arrays import Array
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Size
from torchsmelt.dialects.semantics import primitives
from torchsmelt.dialects.semantics.facts import Shape
from torchsmelt.dialects.semantics.functions import as_pairs, from_pairs, full, loop
from torchsmelt.dialects.semantics.pairs.elementary import COMPLEX_FUNCTIONS
from torchsmelt.dialects.semantics.primitives import dtype_of, imag, is_tensor, join_parts, real
from torchsmelt.dialects.semantics.shapes import broadcast_shapes
from torchsmelt.dialects.semantics.tensor import Tensor, as_tensor
from torchsmelt.dialects.semantics.tracing import Rejected, Variable, require


def _split(argument: Any) -> tuple[Any, Any]:
    """A primitive's argument for each part. What is not complex serves both."""
    match argument:
        case Variable() if _is_complex(argument):
            return real(argument), imag(argument)
        case (Variable(), *_):
            reals, imags = zip(*map(_split, argument), strict=True)
            return reals, imags
        case DType():
            return argument.real, argument.real
    return argument, argument


def _split_number(value: Any) -> tuple[Any, float]:
    return (value.real, value.imag) if isinstance(value, complex) else (value, 0.0)


def _is_complex(x: Variable) -> bool:
    return is_tensor(x) and dtype_of(x).is_complex


def _on_each_part(primitive: Callable[..., Variable], *arguments: Any) -> Variable:
    """Lift a primitive that moves elements or adds them."""
    return join_parts(*map(primitive, *map(_split, arguments)))


def _bilinear(primitive: Callable[..., Variable], x: Variable, y: Variable, *rest: Any) -> Variable:
    (ac, ad), (bc, bd) = ([primitive(p, q, *rest) for q in _split(y)] for p in _split(x))
    return join_parts(primitives.elementwise("sub", ac, bd), primitives.elementwise("add", ad, bc))


def _combining(
    primitive: Callable[..., Variable], multiply: Callable[..., Tensor] | None, *arguments: Any
) -> Variable:
    """Lift a primitive whose first two arguments are a combiner and a tensor."""
    combiner, x, *rest = arguments
    if combiner == "add":
        return _on_each_part(primitive, *arguments)
    if combiner == "mul" and multiply:
        return multiply(Tensor(x), *rest).variable
    _refuse_order()


def _refuse_order(*_: object) -> NoReturn:
    raise Rejected("complex numbers have no order")


def _product(z: Tensor, dims: Sequence[int]) -> Tensor:
    """The parts of a product depend on each other, so it takes a loop."""
    others = [dim for dim in range(z.ndim) if dim not in dims]
    count = sizes.product(z.shape[dim] for dim in dims)
    shape = [1 if dim in dims else size for dim, size in enumerate(z.shape)]
    factors, ones = z.permute([*dims, *others]).reshape((count, *shape)), full(shape, 1, z.dtype)
    return loop(count, lambda index, total: [total * factors.select(0, index)], ones)[0]


def _running_product(z: Tensor, dim: int) -> Tensor:
    factors = z.movedim(dim, 0)

    def turn(index: Size, total: Tensor, totals: Tensor) -> list[Tensor]:
        total = total * factors.select(0, index).to(total.dtype)
        return [total, totals.scatter([as_tensor(index)], total, wrap=False)]

    # Eager keeps the running product in double precision.
    first = full(factors.shape[1:], 1, DType.complex128), full(factors.shape, 0, z.dtype)
    return loop(factors.shape[0], turn, *first)[1].movedim(0, dim)


def _scatter(
    x: Variable, indices: tuple[Variable, ...], values: Variable, combiner: str | None, wrap: bool
) -> Variable:
    if combiner in (None, "add"):
        return _on_each_part(primitives.scatter, x, indices, values, combiner, wrap)
    if combiner != "mul":
        _refuse_order()
    leading = broadcast_shapes(*map(primitives.shape_of, indices))
    count, rest = sizes.product(leading), primitives.shape_of(x)[len(indices) :]
    places = [Tensor(index).expand(leading).reshape((count,)) for index in indices]
    factors = Tensor(values).expand((*leading, *rest)).reshape((count, *rest))

    def turn(index: Size, z: Tensor) -> list[Tensor]:
        place = [each.select(0, index) for each in places]
        return [z.scatter(place, z.index(place, wrap) * factors.select(0, index), wrap=wrap)]

    return loop(count, turn, Tensor(x))[0].variable


def _elementwise(function: str, *operands: Variable) -> Variable:
    if function == "where":
        return _on_each_part(primitives.elementwise, function, *operands)
    require(function in COMPLEX_FUNCTIONS, f"{function} is not defined for complex numbers")
    result = COMPLEX_FUNCTIONS[function](*(Tensor(part) for z in operands for part in _split(z)))
    if isinstance(result, Tensor):
        return result.variable
    return join_parts(*(part.variable for part in result))


def _convert(x: Variable, dtype: DType) -> Variable:
    z = Tensor(x)
    if dtype is z.dtype:
        return x
    if dtype.is_complex:
        return join_parts(z.real.to(dtype.real).variable, z.imag.to(dtype.real).variable)
    # Most definitions that get here are of ops which eager has only for real numbers.
    require(dtype is DType.bool, f"expected a real tensor, got {z.dtype}")
    return (z != 0).variable


def _bitcast(x: Variable, dtype: DType) -> Variable:
    z = Tensor(x)
    if dtype is z.dtype:
        return x
    if z.ndim == 0:
        message = f"a 0-d tensor of {z.dtype} cannot be viewed as {dtype}"
        require(z.dtype.itemsize == dtype.itemsize, message)
        return z.reshape((1,)).bitcast(dtype).reshape(()).variable
    flat = (as_pairs(z).flatten(-2) if z.dtype.is_complex else z).bitcast(dtype.real)
    if not dtype.is_complex:
        return flat.variable
    count = flat.shape[-1]
    require(sizes.equal(count % 2, 0), f"rows of {count} parts do not make elements of {dtype}")
    return from_pairs(flat.unflatten(-1, (count // 2, 2))).variable


def _literal(array: Array) -> Variable:
    return join_parts(primitives.literal(np.real(array)), primitives.literal(np.imag(array)))


def _full(shape: Shape, value: Any, dtype: DType) -> Variable:
    return join_parts(*(primitives.full(shape, part, dtype.real) for part in _split_number(value)))


def _pad(x: Variable, lows: Shape, highs: Shape, value: Any) -> Variable:
    parts = zip(_split(x), _split_number(value), strict=True)
    return join_parts(*(primitives.pad(part, lows, highs, filler) for part, filler in parts))


def _loop(
    count: Size, body: Callable[..., Sequence[Variable]], first: tuple[Variable, ...]
) -> tuple[Variable, ...]:
    def apart(tensors: Iterable[Variable]) -> tuple[Variable, ...]:
        return tuple(part for x in tensors for part in (_split(x) if _is_complex(x) else [x]))

    def together(parts: Iterable[Variable]) -> tuple[Variable, ...]:
        rest = iter(parts)
        return tuple(
            join_parts(next(rest), next(rest)) if _is_complex(x) else next(rest) for x in first
        )

    def turn(index: Size, *parts: Variable) -> tuple[Variable, ...]:
        return apart(body(index, *together(parts)))

    return together(primitives.loop(count, turn, apart(first)))


def lift_primitives() -> None:
    moving: list[Any] = [primitives.broadcast, primitives.reshape, primitives.permute]
    moving += (primitives.flip, primitives.slice, primitives.slice_scatter, primitives.concatenate)
    moving += (primitives.index, primitives.uniform)
    rules: dict[Any, Callable[..., Any]] = {
        **{each: partial(_on_each_part, each) for each in moving},
        **{each: partial(_bilinear, each) for each in (primitives.matmul, primitives.convolution)},
        primitives.reduce: partial(_combining, primitives.reduce, _product),
        primitives.scan: partial(_combining, primitives.scan, _running_product),
        primitives.pool: partial(_combining, primitives.pool, None),
        primitives.arg_reduce: _refuse_order,
        **dict.fromkeys((primitives.argsort, primitives.ranked), _refuse_order),
        primitives.count_lesser: _refuse_order,
        primitives.scatter: _scatter,
        primitives.elementwise: _elementwise,
        primitives.convert: _convert,
        primitives.bitcast: _bitcast,
        primitives.literal: _literal,
        primitives.full: _full,
        primitives.pad: _pad,
        primitives.loop: _loop,
    }
    for primitive, rule in rules.items():
        primitive.on_complex = rule
