"""The primitives on numpy arrays: the reference for their values."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from torchsmelt.dialects.core import scalars
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.scalars import COMBINERS, Array
from torchsmelt.dialects.semantics.tracing import Rejected

Ints = Sequence[int]


def _dtype(x: Array) -> DType:
    return DType[x.dtype.name]


def _scalar(value: float, dtype: DType) -> Array:
    return scalars.convert(np.asarray(value), dtype)


def _along(dim: int, key: slice) -> tuple[slice, ...]:
    return (*[slice(None)] * dim, key)


def _elementwise(function: str, *operands: Array | float) -> Array:
    dtype = _dtype([x for x in operands if isinstance(x, np.ndarray)][-1])
    arrays = [x if isinstance(x, np.ndarray) else _scalar(x, dtype) for x in operands]
    return scalars.evaluate(function, *arrays)


def _bitcast(x: Array, dtype: DType) -> Array:
    return x.copy(order="C").view(dtype.numpy)


def _slice(x: Array, dim: int, start: int, size: int, step: int) -> Array:
    return x[_along(dim, slice(start, start + size * step, step))]


def _pad(x: Array, lows: Ints, highs: Ints, value: Any) -> Array:
    shape = [sum(parts) for parts in zip(x.shape, lows, highs, strict=True)]
    result = np.full(shape, value if x.dtype == object else _scalar(value, _dtype(x)), x.dtype)
    source, target = [], []
    for size, low, padded in zip(x.shape, lows, shape, strict=True):
        first = max(-low, 0)
        count = max(min(size, padded - low) - first, 0)
        source.append(slice(first, first + count))
        target.append(slice(first + low, first + low + count))
    result[tuple(target)] = x[tuple(source)]
    return result


def _checked(x: Array, indices: Sequence[Array], wrap: bool) -> tuple[Array, ...]:
    indices = np.broadcast_arrays(*(index.astype(np.int64, copy=False) for index in indices))
    for index, size in zip(indices, x.shape, strict=False):
        outside = index[(index >= size) | (index < (-size if wrap else 0))]
        if outside.size:
            raise Rejected(f"index {outside.flat[0]} is out of range for a dim of size {size}")
    return tuple(indices)


def _scatter(
    x: Array, indices: Sequence[Array], values: Array, combiner: str | None, wrap: bool
) -> Array:
    result = x.copy()
    if combiner is None:
        result[_checked(x, indices, wrap)] = values
    else:
        COMBINERS[combiner].at(result, _checked(x, indices, wrap), values)
    return result


def _accumulator(x: Array) -> np.dtype[Any]:
    return np.dtype(np.float64) if x.dtype.kind == "f" else x.dtype


def _reduce(combiner: str, x: Array, dims: Ints) -> Array:
    start = scalars.identity(combiner, DType.int64 if x.dtype == object else _dtype(x))
    ufunc = COMBINERS[combiner]
    result: Array = ufunc.reduce(x, tuple(dims), _accumulator(x), keepdims=True, initial=start)
    return result.astype(x.dtype)


def _arg_reduce(combiner: str, x: Array, dim: int) -> Array:
    search = np.argmax if combiner == "maximum" else np.argmin
    return np.asarray(search(x, dim, keepdims=True), np.int64)


def _scan(combiner: str, x: Array, dim: int) -> Array:
    return COMBINERS[combiner].accumulate(x, dim, _accumulator(x)).astype(x.dtype)


def _argsort(x: Array, dim: int, descending: bool) -> Array:
    if not descending:
        return np.argsort(x, dim, kind="stable").astype(np.int64)
    return np.asarray(x.shape[dim] - 1 - np.flip(_argsort(np.flip(x, dim), dim, False), dim))


def _convolution(
    x: Array, weight: Array, stride: Ints, padding: Ints, dilation: Ints, groups: int
) -> Array:
    x = _pad(x, (0, 0, *padding), (0, 0, *padding), 0)
    batch, filters, depth, window = len(x), *weight.shape[:2], weight.shape[2:]
    positions = [
        (size - gap * (taps - 1) - 1) // step + 1
        for size, taps, step, gap in zip(x.shape[2:], window, stride, dilation, strict=True)
    ]
    count = int(np.prod(positions))
    result = np.zeros((batch, groups, filters // groups, count), x.dtype)
    by_tap = weight.reshape(filters, depth, -1)
    for position, tap in enumerate(itertools.product(*map(range, window))):
        seen = x
        for dim, offset in enumerate(tap):
            seen = _slice(seen, dim + 2, offset * dilation[dim], positions[dim], stride[dim])
        factors = by_tap[..., position].reshape(groups, filters // groups, depth)
        result += np.ascontiguousarray(factors) @ seen.reshape(batch, groups, depth, count)
    return result.reshape(batch, filters, *positions)


def _pool(
    combiner: str, x: Array, window: Ints, stride: Ints, padding: Ints, dilation: Ints
) -> Array:
    parameters = zip(window, stride, padding, dilation, strict=True)
    for dim, (taps, step, margin, gap) in enumerate(parameters, x.ndim - len(window)):
        reach = gap * (taps - 1) + 1
        covered = [
            slice(start % gap if start < 0 else start, max(start + reach, 0), gap)
            for start in range(-margin, x.shape[dim] + margin - reach + 1, step)
        ]
        x = np.concatenate([_reduce(combiner, x[_along(dim, key)], [dim]) for key in covered], dim)
    return x


_PRIMITIVES: dict[str, Callable[..., Any]] = {
    "elementwise": _elementwise,
    "convert": scalars.convert,
    "bitcast": _bitcast,
    "literal": lambda array: array,
    "full": lambda shape, value, dtype: np.broadcast_to(_scalar(value, dtype), shape),
    "iota": lambda count: np.arange(count, dtype=np.int64),
    "reshape": np.reshape,
    "permute": np.transpose,
    "broadcast": np.broadcast_to,
    "slice": _slice,
    "flip": np.flip,
    "pad": _pad,
    "concatenate": np.concatenate,
    "index": lambda x, indices, wrap: np.asarray(x[_checked(x, indices, wrap)], x.dtype),
    "scatter": _scatter,
    "reduce": _reduce,
    "arg_reduce": _arg_reduce,
    "scan": _scan,
    "argsort": _argsort,
    "matmul": np.matmul,
    "convolution": _convolution,
    "pool": _pool,
    "item": lambda x: x.item(),
    "check": lambda: None,
}


def evaluate_primitive(primitive: str, *arguments: Any) -> Any:
    """Evaluate any primitive but `uniform`, on arguments in which no size is symbolic."""
    with np.errstate(all="ignore"):
        return _PRIMITIVES[primitive](*arguments)
