"""The primitives that combine many elements: reductions, scans, products and windows."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from torchsmelt.dialects.core import scalars, sizes
from torchsmelt.dialects.core.arrays import Array
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Size, Undecided, format_sizes
from torchsmelt.dialects.semantics.facts import TensorFact
from torchsmelt.dialects.semantics.primitive_record import Nature, TorchCall, primitive
from torchsmelt.dialects.semantics.primitives.basic import (
    Ints,
    add_step,
    array_dtype,
    dtype_of,
    full,
    shape_of,
    zeros,
)
from torchsmelt.dialects.semantics.primitives.movement import padded_array, sliced_array
from torchsmelt.dialects.semantics.shapes import simpler, with_size
from torchsmelt.dialects.semantics.tracing import Check, Variable, checks_for, require


def _accumulator(x: Array) -> np.dtype[Any]:
    return np.dtype(np.float64) if x.dtype.kind == "f" else x.dtype


def _reduce_value(combiner: str, x: Array, dims: Ints) -> Array:
    start = scalars.identity(combiner, DType.int64 if x.dtype == object else array_dtype(x))
    ufunc = scalars.COMBINERS[combiner]
    result: Array = ufunc.reduce(x, tuple(dims), _accumulator(x), keepdims=True, initial=start)
    return result.astype(x.dtype)


def _reduce_on_sizes(combiner: str, x: Array, dims: Ints) -> Array:
    if combiner not in ("add", "mul"):
        raise Undecided
    return _reduce_value(combiner, x, dims)


def _spell_reduce(combiner: str, x: Variable, dims: Ints) -> TorchCall:
    dtype = None if dtype_of(x).is_floating_point else dtype_of(x)
    if combiner == "add":
        return TorchCall("aten.sum.dim_IntList", x, dims, True, dtype)
    if combiner == "mul":
        return TorchCall("aten.prod.dim_int", x, dims[0], True, dtype)
    if dtype is DType.bool:
        return TorchCall(f"aten.{'any' if combiner == 'maximum' else 'all'}.dim", x, dims[0], True)
    return _spell_extreme(combiner, x, dims[0], pick=0)


def _spell_extreme(combiner: str, x: Variable, dim: int, pick: int = 1) -> TorchCall:
    to = [TensorFact(with_size(shape_of(x), dim, 1), dtype) for dtype in (dtype_of(x), DType.int64)]
    may_be_empty = (shape_of(x)[dim] >= 1) is not True
    return TorchCall(f"aten.{combiner[:3]}.dim", x, dim, True, bare=may_be_empty, to=to, pick=pick)


@primitive(
    _reduce_value,
    _spell_reduce,
    ["aten.sum.dim_IntList", "aten.prod.dim_int"]
    + [f"aten.{name}.dim" for name in ("max", "min", "any", "all")],
    on_sizes=_reduce_on_sizes,
)
def reduce(combiner: str, x: Variable, dims: Ints) -> Variable:
    """The step covers one dim, unless it adds."""
    old, dtype = shape_of(x), dtype_of(x)
    dims = tuple(dim for dim in dims if old[dim] != 1)
    shape = tuple(1 if dim in dims else size for dim, size in enumerate(old))
    if 0 in old:
        return full(shape, scalars.identity(combiner, dtype), dtype)
    if len(dims) > 1 and combiner != "add":
        return reduce(combiner, reduce(combiner, x, dims[-1:]), dims[:-1])
    return add_step(reduce, (combiner, x, dims), shape, dtype) if dims else x


def _arg_reduce_value(combiner: str, x: Array, dim: int) -> Array:
    search = np.argmax if combiner == "maximum" else np.argmin
    return np.asarray(search(x, dim, keepdims=True), np.int64)


@primitive(_arg_reduce_value, _spell_extreme, ["aten.max.dim", "aten.min.dim"])
def arg_reduce(combiner: str, x: Variable, dim: int) -> Variable:
    checks = checks_for(shape_of(x)[dim] >= 1, f"dim {dim} is empty, so it has no {combiner}")
    shape = with_size(shape_of(x), dim, 1)
    return add_step(arg_reduce, (combiner, x, dim), shape, DType.int64, checks)


def _scan_value(combiner: str, x: Array, dim: int) -> Array:
    return scalars.COMBINERS[combiner].accumulate(x, dim, _accumulator(x)).astype(x.dtype)


def _spell_scan(combiner: str, x: Variable, dim: int) -> TorchCall:
    if name := {"add": "aten.cumsum", "mul": "aten.cumprod"}.get(combiner):
        is_promoted = dtype_of(x).is_integer and dtype_of(x) is not DType.int64
        return TorchCall(name, x, dim, dtype_of(x) if is_promoted else None)
    return TorchCall("smelt.scan", combiner, x, dim)


@primitive(_scan_value, _spell_scan, ["aten.cumsum", "aten.cumprod", "smelt.scan"])
def scan(combiner: str, x: Variable, dim: int) -> Variable:
    return add_step(scan, (combiner, x, dim), shape_of(x), dtype_of(x))


def _spell_matmul(a: Variable, b: Variable) -> TorchCall:
    return TorchCall({2: "aten.mm", 3: "aten.bmm"}.get(len(shape_of(a)), "aten.matmul"), a, b)


@primitive(np.matmul, _spell_matmul, ["aten.mm", "aten.bmm", "aten.matmul"])
def matmul(a: Variable, b: Variable) -> Variable:
    left, right = shape_of(a), shape_of(b)
    message = f"shapes {format_sizes(left)} and {format_sizes(right)} cannot be multiplied"
    require(len(left) == len(right) >= 2, message)
    pairs = [*zip(left[:-2], right[:-2], strict=True), (left[-1], right[-2])]
    checks = [check for pair in pairs for check in checks_for(sizes.equal(*pair), message)]
    shape = (*(simpler(*pair) for pair in pairs[:-1]), left[-2], right[-1])
    if 0 in pairs[-1]:
        return zeros(shape, dtype_of(a), checks)
    return add_step(matmul, (a, b), shape, dtype_of(a), checks)


def _convolution_value(
    x: Array, weight: Array, stride: Ints, padding: Ints, dilation: Ints, groups: int
) -> Array:
    x = padded_array(x, (0, 0, *padding), (0, 0, *padding), 0)
    batch, filters, depth, window = len(x), *weight.shape[:2], weight.shape[2:]
    dims = zip(x.shape[2:], window, stride, dilation, strict=True)
    positions = [(size - gap * (taps - 1) - 1) // step + 1 for size, taps, step, gap in dims]
    count = int(np.prod(positions))
    result = np.zeros((batch, groups, filters // groups, count), x.dtype)
    by_tap = weight.reshape(filters, depth, -1)
    for position, tap in enumerate(itertools.product(*map(range, window))):
        seen = x
        for dim, offset in enumerate(tap):
            seen = sliced_array(seen, dim + 2, offset * dilation[dim], positions[dim], stride[dim])
        factors = by_tap[..., position].reshape(groups, filters // groups, depth)
        result += np.ascontiguousarray(factors) @ seen.reshape(batch, groups, depth, count)
    return result.reshape(batch, filters, *positions)


def _spell_convolution(x: Variable, weight: Variable, *parameters: Any) -> TorchCall:
    *window, groups = parameters
    unpadded = (0,) * len(window[0])
    return TorchCall("aten.convolution", x, weight, None, *window, False, unpadded, groups)


@primitive(_convolution_value, _spell_convolution, ["aten.convolution"], nature=Nature.COSTLY)
def convolution(
    x: Variable, weight: Variable, stride: Ints, padding: Ints, dilation: Ints, groups: int
) -> Variable:
    given, wanted = (format_sizes(shape_of(each)) for each in (x, weight))
    message = f"an input of shape {given} does not suit a weight of shape {wanted}"
    require(3 <= len(shape_of(x)) == len(shape_of(weight)) <= 5, message)
    require(groups >= 1, f"groups must be positive, got {groups}")
    batch, channels, *spatial = shape_of(x)
    filters, depth, *window = shape_of(weight)
    positions, checks = _window_positions(spatial, window, stride, padding, dilation)
    message = f"the weight expects {depth * groups} input channels, but the input has {channels}"
    checks += checks_for(sizes.equal(channels, depth * groups), message)
    message = f"{filters} filters do not divide into {groups} groups"
    checks += checks_for(sizes.equal(filters % groups, 0), message)
    shape = (batch, filters, *positions)
    if 0 in shape_of(x):
        return zeros(shape, dtype_of(x), checks)
    arguments = (x, weight, stride, padding, dilation, groups)
    return add_step(convolution, arguments, shape, dtype_of(x), checks)


def _pool_value(
    combiner: str, x: Array, window: Ints, stride: Ints, padding: Ints, dilation: Ints
) -> Array:
    parameters = zip(window, stride, padding, dilation, strict=True)
    for dim, (taps, step, margin, gap) in enumerate(parameters, x.ndim - len(window)):
        reach = gap * (taps - 1) + 1
        covered = [
            slice(start % gap if start < 0 else start, max(start + reach, 0), gap)
            for start in range(-margin, x.shape[dim] + margin - reach + 1, step)
        ]
        windows = (x[(*[slice(None)] * dim, key)] for key in covered)
        x = np.concatenate([_reduce_value(combiner, part, (dim,)) for part in windows], dim)
    return x


def _spell_pool(combiner: str, x: Variable, *parameters: Ints) -> TorchCall:
    *window, dilation = parameters
    is_image = len(dilation) == 2 and len(shape_of(x)) in (3, 4)
    if is_image and combiner == "maximum":
        return TorchCall("aten.max_pool2d", x, *parameters, False, bare=True)
    if is_image and combiner == "add" and dilation == (1, 1):
        return TorchCall("aten.avg_pool2d", x, *window, False, True, 1, bare=True)
    return TorchCall("smelt.pool", combiner, x, *parameters)


@primitive(_pool_value, _spell_pool, ["aten.max_pool2d", "aten.avg_pool2d", "smelt.pool"])
def pool(
    combiner: str, x: Variable, window: Ints, stride: Ints, padding: Ints, dilation: Ints
) -> Variable:
    shape, count = shape_of(x), len(window)
    require(0 < count <= len(shape), f"a tensor of rank {len(shape)} has no {count} dims to pool")
    positions, checks = _window_positions(shape[-count:], window, stride, padding, dilation)
    arguments = (combiner, x, window, stride, padding, dilation)
    return add_step(pool, arguments, (*shape[:-count], *positions), dtype_of(x), checks)


def _window_positions(
    spatial: Sequence[Size], window: Sequence[Size], stride: Ints, padding: Ints, dilation: Ints
) -> tuple[list[Size], list[Check]]:
    counts = {len(values) for values in (spatial, window, stride, padding, dilation)}
    require(len(counts) == 1, "expected a stride, a padding and a dilation for each dim")
    require(min(stride) > 0, f"strides must be positive, got {list(stride)}")
    require(min(dilation) > 0, f"dilations must be positive, got {list(dilation)}")
    require(min(padding) >= 0, f"padding must not be negative, got {list(padding)}")
    positions, checks = [], []
    dims = zip(spatial, window, stride, padding, dilation, strict=True)
    for size, taps, step, margin, gap in dims:
        reach, padded = gap * (taps - 1) + 1, size + 2 * margin
        checks += checks_for(taps >= 1, f"a window of size {taps} is empty")
        message = f"a window of size {reach} does not fit a padded input of {padded}"
        checks += checks_for(padded >= reach, message)
        positions.append((padded - reach) // step + 1)
    return positions, checks
