"""The primitives that rearrange, cut, pad and join tensors."""

from typing import Any

import numpy as np

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.arrays import Array
from torchsmelt.dialects.core.sizes import Size, format_sizes
from torchsmelt.dialects.semantics.facts import KnownElement, Shape
from torchsmelt.dialects.semantics.primitive_record import Nature, TorchCall, primitive
from torchsmelt.dialects.semantics.primitives.basic import (
    Ints,
    add_step,
    array_dtype,
    dtype_of,
    full,
    scalar_array,
    shape_of,
)
from torchsmelt.dialects.semantics.shapes import simpler, valid_shape, with_size
from torchsmelt.dialects.semantics.tracing import Check, Variable, checks_for, require


@primitive(np.reshape, "aten.view", ["aten.unsqueeze"], nature=Nature.VIEW)
def reshape(x: Variable, shape: Shape) -> Variable:
    if shape == shape_of(x):
        return x
    checks = valid_shape(shape) + checks_for(
        sizes.equal(sizes.product(shape), sizes.product(shape_of(x))),
        f"shape {format_sizes(shape)} does not fit a tensor of shape {format_sizes(shape_of(x))}",
    )
    if x.source and x.source.primitive is reshape and not x.source.checks:
        return reshape(x.source.arguments[0], shape)
    return add_step(reshape, (x, shape), shape, dtype_of(x), checks)


@primitive(np.transpose, "aten.permute", nature=Nature.VIEW)
def permute(x: Variable, order: Ints) -> Variable:
    shape = shape_of(x)
    message = f"{list(order)} is not an order of the dims of a tensor of rank {len(shape)}"
    require(sorted(order) == list(range(len(shape))), message)
    if order == tuple(range(len(shape))):
        return x
    if x.source and x.source.primitive is permute:
        x, first = x.source.arguments
        return permute(x, tuple(first[dim] for dim in order))
    return add_step(permute, (x, order), tuple(shape[dim] for dim in order), dtype_of(x))


@primitive(np.flip, "aten.flip", nature=Nature.VIEW)
def flip(x: Variable, dims: Ints) -> Variable:
    dims = tuple(dim for dim in dims if shape_of(x)[dim] != 1)
    return add_step(flip, (x, dims), shape_of(x), dtype_of(x)) if dims else x


def sliced_array(x: Array, dim: int, start: int, size: int, step: int) -> Array:
    return x[(*[np.s_[:]] * dim, np.s_[start : start + size * step : step])]


def _spell_slice(x: Variable, dim: int, start: Size, size: Size, step: int) -> TorchCall:
    end = start + (size - 1) * step + 1
    is_dynamic = bool(sizes.symbols(start, end, shape_of(x)[dim]))
    return TorchCall("aten.slice.Tensor", x, dim, start, end, step, bare=is_dynamic)


def _slice_checks(shape: Shape, dim: int, start: Size, size: Size, step: int) -> list[Check]:
    return checks_for(
        sizes.all_of(start >= 0, size >= 0, start + (size - 1) * step < shape[dim]),
        f"{size} elements from index {start} do not fit in dim {dim} of size {shape[dim]}",
    )


@primitive(sliced_array, _spell_slice, ["aten.slice.Tensor"], nature=Nature.VIEW)
def slice(x: Variable, dim: int, start: Size, size: Size, step: int) -> Variable:
    shape = shape_of(x)
    if start == 0 and size == shape[dim] and step == 1:
        return x
    result, checks = with_size(shape, dim, size), _slice_checks(shape, dim, start, size, step)
    return add_step(slice, (x, dim, start, size, step), result, dtype_of(x), checks)


def _slice_scatter_value(x: Array, values: Array, dim: int, start: int, step: int) -> Array:
    result = x.copy()
    sliced_array(result, dim, start, values.shape[dim], step)[...] = values
    return result


def _spell_slice_scatter(
    x: Variable, values: Variable, dim: int, start: Size, step: int
) -> TorchCall:
    end = start + shape_of(values)[dim] * step
    is_dynamic = bool(sizes.symbols(start, end, shape_of(x)[dim]))
    return TorchCall("aten.slice_scatter", x, values, dim, start, end, step, bare=is_dynamic)


@primitive(_slice_scatter_value, _spell_slice_scatter, ["aten.slice_scatter"], nature=Nature.GATHER)
def slice_scatter(x: Variable, values: Variable, dim: int, start: Size, step: int) -> Variable:
    """`x` with `values` in the place of a slice, whose very shape they have."""
    shape, size = shape_of(x), shape_of(values)[dim]
    if size == 0:
        return x
    if start == 0 and size == shape[dim] and step == 1:
        return values
    checks = _slice_checks(shape, dim, start, size, step)
    return add_step(slice_scatter, (x, values, dim, start, step), shape, dtype_of(x), checks)


def padded_array(x: Array, lows: Ints, highs: Ints, value: Any) -> Array:
    shape = [sum(parts) for parts in zip(x.shape, lows, highs, strict=True)]
    filler = value if x.dtype == object else scalar_array(value, array_dtype(x))
    result = np.full(shape, filler, x.dtype)
    source, target = [], []
    for size, low, padded in zip(x.shape, lows, shape, strict=True):
        first = max(-low, 0)
        count = max(min(size, padded - low) - first, 0)
        source.append(np.s_[first : first + count])
        target.append(np.s_[first + low : first + low + count])
    result[tuple(target)] = x[tuple(source)]
    return result


def _spell_pad(x: Variable, lows: Shape, highs: Shape, value: Variable | KnownElement) -> TorchCall:
    amounts = [n for pair in zip(lows[::-1], highs[::-1], strict=True) for n in pair]
    while amounts[-2:] == [0, 0]:
        del amounts[-2:]
    number = int(value) if isinstance(value, bool) else value  # A `Scalar` cannot be a bool.
    return TorchCall("aten.constant_pad_nd", x, tuple(amounts), number)


@primitive(padded_array, _spell_pad, ["aten.constant_pad_nd"])
def pad(x: Variable, lows: Shape, highs: Shape, value: Variable | KnownElement) -> Variable:
    if all(amount == 0 for amount in lows + highs):
        return x
    shape = tuple(map(sizes.total, zip(shape_of(x), lows, highs, strict=True)))
    if 0 in shape_of(x):
        return full(shape, value, dtype_of(x))
    return add_step(pad, (x, lows, highs, value), shape, dtype_of(x), valid_shape(shape))


@primitive(np.concatenate, "aten.cat", nature=Nature.GATHER)
def concatenate(xs: tuple[Variable, ...], dim: int) -> Variable:
    shape, checks = list(shape_of(xs[0])), []
    for other in map(shape_of, xs[1:]):
        pair = f"{format_sizes(shape_of(xs[0]))} and {format_sizes(other)}"
        message = f"shapes {pair} may differ only in dim {dim}"
        require(len(other) == len(shape), message)
        for position, size in enumerate(other):
            if position != dim and size != shape[position]:
                checks += checks_for(sizes.equal(size, shape[position]), message)
                shape[position] = simpler(shape[position], size)
    shape[dim] = sizes.total(shape_of(x)[dim] for x in xs)
    xs = tuple(x for x in xs if shape_of(x)[dim] != 0) or xs[:1]
    if len(xs) == 1 and not checks:
        return xs[0]
    return add_step(concatenate, (xs, dim), tuple(shape), dtype_of(xs[0]), checks)
