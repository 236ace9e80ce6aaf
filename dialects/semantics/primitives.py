"""The primitives' type rules. Each function records one step, or none if it would change nothing.

Primitives are strict: dims count from the front, nothing is promoted, and there is no arithmetic
on 16-bit floats. No step but `broadcast` has a result that is statically empty.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

from torchsmelt.dialects.core import scalars, sizes
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.scalars import SCALAR_FUNCTIONS, Array
from torchsmelt.dialects.core.sizes import Size, Undecided, format_sizes
from torchsmelt.dialects.semantics.contents import contents_of
from torchsmelt.dialects.semantics.facts import (
    RUN_TIME_FLOAT,
    Element,
    Shape,
    TensorFact,
    is_unwieldy,
)
from torchsmelt.dialects.semantics.promotion import as_element
from torchsmelt.dialects.semantics.shapes import (
    broadcast_rule,
    expands_to,
    simpler,
    valid_shape,
    with_size,
)
from torchsmelt.dialects.semantics.tracing import (
    Check,
    Variable,
    active_tracer,
    checks_for,
    require,
    unsupported,
)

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


def elementwise(function: str, *operands: Variable | Element) -> Variable:
    """Apply a scalar function. Numbers among the operands have the dtype of the tensors."""
    tensors = [x for x in operands if isinstance(x, Variable) and x.fact is not RUN_TIME_FLOAT]
    shape, checks = broadcast_rule([shape_of(x) for x in tensors])
    dtype = SCALAR_FUNCTIONS[function].result_dtype(dtype_of(tensors[-1]))
    return _step("elementwise", (function, *operands), shape, dtype, checks)


def convert(x: Variable, dtype: DType) -> Variable:
    return x if dtype_of(x) is dtype else _step("convert", (x, dtype), shape_of(x), dtype)


def bitcast(x: Variable, dtype: DType) -> Variable:
    shape, old, checks = shape_of(x), dtype_of(x), []
    if old.itemsize != dtype.itemsize:
        require(len(shape) > 0, f"a 0-d tensor of {old} cannot be viewed as {dtype}")
        row = shape[-1] * old.itemsize
        message = f"rows of {row} bytes do not divide into elements of {dtype}"
        checks = checks_for(sizes.equal(row % dtype.itemsize, 0), message)
        shape = (*shape[:-1], row // dtype.itemsize)
    return x if old is dtype else _step("bitcast", (x, dtype), shape, dtype, checks)


def literal(array: Array) -> Variable:
    return _step("literal", (array,), array.shape, DType[array.dtype.name])


def full(shape: Shape, value: Variable | Element, dtype: DType) -> Variable:
    """The step itself is always 0-d."""
    return broadcast(_step("full", ((), value, dtype), (), dtype), shape)


def iota(count: Size) -> Variable:
    return _step("iota", (count,), (count,), DType.int64, valid_shape((count,)))


def uniform(shape: Shape, dtype: DType) -> Variable:
    return _step("uniform", (shape, dtype), shape, dtype, valid_shape(shape))


def reshape(x: Variable, shape: Shape) -> Variable:
    if shape == shape_of(x):
        return x
    checks = valid_shape(shape) + checks_for(
        sizes.equal(sizes.product(shape), sizes.product(shape_of(x))),
        f"shape {format_sizes(shape)} does not fit a tensor of shape {format_sizes(shape_of(x))}",
    )
    if x.source and x.source.primitive == "reshape" and not x.source.checks:
        return reshape(x.source.arguments[0], shape)
    return _step("reshape", (x, shape), shape, dtype_of(x), checks)


def permute(x: Variable, order: Ints) -> Variable:
    shape = shape_of(x)
    message = f"{list(order)} is not an order of the dims of a tensor of rank {len(shape)}"
    require(sorted(order) == list(range(len(shape))), message)
    if order == tuple(range(len(shape))):
        return x
    if x.source and x.source.primitive == "permute":
        x, first = x.source.arguments
        return permute(x, tuple(first[dim] for dim in order))
    return _step("permute", (x, order), tuple(shape[dim] for dim in order), dtype_of(x))


def broadcast(x: Variable, shape: Shape) -> Variable:
    old = shape_of(x)
    if shape == old:
        return x
    message = f"shape {format_sizes(old)} does not expand to {format_sizes(shape)}"
    require(len(old) <= len(shape), message)
    checks = valid_shape(shape)
    for size, target in zip(reversed(old), reversed(shape), strict=False):
        checks += checks_for(expands_to(size, target), message)
    return _step("broadcast", (x, shape), shape, dtype_of(x), checks)


def slice(x: Variable, dim: int, start: Size, size: Size, step: int) -> Variable:
    shape = shape_of(x)
    if start == 0 and size == shape[dim] and step == 1:
        return x
    checks = checks_for(
        sizes.all_of(start >= 0, size >= 0, start + (size - 1) * step < shape[dim]),
        f"{size} elements from index {start} do not fit in dim {dim} of size {shape[dim]}",
    )
    result = with_size(shape, dim, size)
    return _step("slice", (x, dim, start, size, step), result, dtype_of(x), checks)


def flip(x: Variable, dims: Ints) -> Variable:
    dims = tuple(dim for dim in dims if shape_of(x)[dim] != 1)
    return _step("flip", (x, dims), shape_of(x), dtype_of(x)) if dims else x


def pad(x: Variable, lows: Shape, highs: Shape, value: Variable | Element) -> Variable:
    if all(amount == 0 for amount in lows + highs):
        return x
    shape = tuple(map(sizes.total, zip(shape_of(x), lows, highs, strict=True)))
    if 0 in shape_of(x):
        return full(shape, value, dtype_of(x))
    return _step("pad", (x, lows, highs, value), shape, dtype_of(x), valid_shape(shape))


def concatenate(xs: tuple[Variable, ...], dim: int) -> Variable:
    shape, checks = list(shape_of(xs[0])), []
    for other in map(shape_of, xs[1:]):
        message = (
            f"shapes {format_sizes(shape_of(xs[0]))} and {format_sizes(other)} "
            f"may differ only in dim {dim}"
        )
        require(len(other) == len(shape), message)
        for position, size in enumerate(other):
            if position == dim:
                shape[dim] += size
            elif size != shape[position]:
                checks += checks_for(sizes.equal(size, shape[position]), message)
                shape[position] = simpler(shape[position], size)
    xs = tuple(x for x in xs if shape_of(x)[dim] != 0) or xs[:1]
    if len(xs) == 1 and not checks:
        return xs[0]
    return _step("concatenate", (xs, dim), tuple(shape), dtype_of(xs[0]), checks)


def index(x: Variable, indices: tuple[Variable, ...], wrap: bool) -> Variable:
    shape, checks = _indexed_shape(x, indices)
    return _step("index", (x, indices, wrap), shape, dtype_of(x), checks)


def scatter(
    x: Variable, indices: tuple[Variable, ...], values: Variable, combiner: str | None, wrap: bool
) -> Variable:
    """The step's `values` have the very shape that `index` would give."""
    shape, checks = _indexed_shape(x, indices)
    values = broadcast(values, shape)
    if 0 in shape:
        return x
    return _step("scatter", (x, indices, values, combiner, wrap), shape_of(x), dtype_of(x), checks)


def reduce(combiner: str, x: Variable, dims: Ints) -> Variable:
    """The step covers one dim, unless it adds."""
    old, dtype = shape_of(x), dtype_of(x)
    dims = tuple(dim for dim in dims if old[dim] != 1)
    shape = tuple(1 if dim in dims else size for dim, size in enumerate(old))
    if 0 in old:
        return full(shape, scalars.identity(combiner, dtype), dtype)
    if len(dims) > 1 and combiner != "add":
        return reduce(combiner, reduce(combiner, x, dims[-1:]), dims[:-1])
    return _step("reduce", (combiner, x, dims), shape, dtype) if dims else x


def arg_reduce(combiner: str, x: Variable, dim: int) -> Variable:
    checks = checks_for(shape_of(x)[dim] >= 1, f"dim {dim} is empty, so it has no {combiner}")
    shape = with_size(shape_of(x), dim, 1)
    return _step("arg_reduce", (combiner, x, dim), shape, DType.int64, checks)


def scan(combiner: str, x: Variable, dim: int) -> Variable:
    return _step("scan", (combiner, x, dim), shape_of(x), dtype_of(x))


def argsort(x: Variable, dim: int, descending: bool) -> Variable:
    return _step("argsort", (x, dim, descending), shape_of(x), DType.int64)


def matmul(a: Variable, b: Variable) -> Variable:
    left, right = shape_of(a), shape_of(b)
    message = f"shapes {format_sizes(left)} and {format_sizes(right)} cannot be multiplied"
    require(len(left) == len(right) >= 2, message)
    pairs = [*zip(left[:-2], right[:-2], strict=True), (left[-1], right[-2])]
    checks = [check for pair in pairs for check in checks_for(sizes.equal(*pair), message)]
    shape = (*(simpler(*pair) for pair in pairs[:-1]), left[-2], right[-1])
    if 0 in pairs[-1]:
        return _zeros(shape, dtype_of(a), checks)
    return _step("matmul", (a, b), shape, dtype_of(a), checks)


def convolution(
    x: Variable, weight: Variable, stride: Ints, padding: Ints, dilation: Ints, groups: int
) -> Variable:
    require(
        3 <= len(shape_of(x)) == len(shape_of(weight)) <= 5,
        f"an input of shape {format_sizes(shape_of(x))} does not suit "
        f"a weight of shape {format_sizes(shape_of(weight))}",
    )
    require(groups >= 1, f"groups must be positive, got {groups}")
    batch, channels, *spatial = shape_of(x)
    filters, depth, *window = shape_of(weight)
    positions, checks = _window_positions(spatial, window, stride, padding, dilation)
    checks += checks_for(
        sizes.equal(channels, depth * groups),
        f"the weight expects {depth * groups} input channels, but the input has {channels}",
    )
    checks += checks_for(
        sizes.equal(filters % groups, 0), f"{filters} filters do not divide into {groups} groups"
    )
    shape = (batch, filters, *positions)
    if 0 in shape_of(x):
        return _zeros(shape, dtype_of(x), checks)
    arguments = (x, weight, stride, padding, dilation, groups)
    return _step("convolution", arguments, shape, dtype_of(x), checks)


def pool(
    combiner: str, x: Variable, window: Ints, stride: Ints, padding: Ints, dilation: Ints
) -> Variable:
    shape, count = shape_of(x), len(window)
    require(0 < count <= len(shape), f"a tensor of rank {len(shape)} has no {count} dims to pool")
    positions, checks = _window_positions(shape[-count:], window, stride, padding, dilation)
    arguments = (combiner, x, window, stride, padding, dilation)
    return _step("pool", arguments, (*shape[:-count], *positions), dtype_of(x), checks)


def item(x: Variable, low: float, high: float) -> Variable | Element:
    """Read a 0-d tensor of int64, whose value gets a symbol with these bounds, or of float64."""
    if contents := cast(TensorFact, x.fact).contents:
        return contents[0]
    tracer = active_tracer()
    if dtype_of(x) is DType.float64:
        return tracer.record("item", (x,), RUN_TIME_FLOAT)
    return cast(sizes.Expr, tracer.record("item", (x,), tracer.symbols.fresh(low, high)).fact)


def _indexed_shape(x: Variable, indices: tuple[Variable, ...]) -> tuple[Shape, list[Check]]:
    rank = len(shape_of(x))
    require(0 < len(indices) <= rank, f"a tensor of rank {rank} cannot take {len(indices)} indices")
    leading, checks = broadcast_rule([shape_of(index) for index in indices])
    if 0 in shape_of(x)[: len(indices)]:
        checks += checks_for(sizes.equal(sizes.product(leading), 0), "an indexed dim is empty")
    return leading + shape_of(x)[len(indices) :], checks


def _window_positions(
    spatial: Sequence[Size], window: Sequence[Size], stride: Ints, padding: Ints, dilation: Ints
) -> tuple[list[Size], list[Check]]:
    require(min(stride) > 0, f"strides must be positive, got {list(stride)}")
    require(min(dilation) > 0, f"dilations must be positive, got {list(dilation)}")
    require(min(padding) >= 0, f"padding must not be negative, got {list(padding)}")
    positions, checks = [], []
    for size, taps, step, margin, gap in zip(
        spatial, window, stride, padding, dilation, strict=True
    ):
        reach, padded = gap * (taps - 1) + 1, size + 2 * margin
        checks += checks_for(taps >= 1, f"a window of size {taps} is empty")
        checks += checks_for(
            padded >= reach, f"a window of size {reach} does not fit a padded input of {padded}"
        )
        positions.append((padded - reach) // step + 1)
    return positions, checks


def _zeros(shape: Shape, dtype: DType, checks: Sequence[Check]) -> Variable:
    for check in checks:
        require(check.condition, check.message)
    return full(shape, as_element(0, dtype), dtype)


def _step(
    primitive: str,
    arguments: tuple[Any, ...],
    shape: Shape,
    dtype: DType,
    checks: Sequence[Check] = (),
) -> Variable:
    if not dtype.is_compilable:
        unsupported(f"tensors of {dtype} cannot be compiled")
    if any(map(is_unwieldy, shape)):
        unsupported("the expression of a size has grown past the limit")
    if 0 in shape and primitive != "broadcast":
        return _zeros(shape, dtype, checks)
    fact = TensorFact(shape, dtype)
    contents = contents_of(primitive, arguments, dtype) if fact.is_tiny else None
    if contents and not any(map(is_unwieldy, contents)):
        fact = TensorFact(shape, dtype, contents)
    return active_tracer().record(primitive, arguments, fact, checks)
