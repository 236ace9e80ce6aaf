"""Mutable tensors as the reference interpreter holds them: numpy arrays that share memory."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from torchsmelt.dialects.core.arrays import Array
from torchsmelt.dialects.torch import views

Evaluate = Callable[[Sequence[Any]], Any]


def as_eager_gives(name: str, operands: Sequence[Any], evaluate: Evaluate, copies: bool) -> Any:
    """An op's result, which shares memory with its first operand exactly where PyTorch's would.

    `evaluate` gives the op's result for any operands. `copies` is the op's own demand for a copy.
    """
    result, source = evaluate(operands), operands[0] if operands else None
    if not isinstance(source, np.ndarray) or copies:
        return copied(result)
    if name in views.SAME_TENSOR or (name in views.MAYBE_SAME_TENSOR and result is source):
        return source
    if name == "aten.view.dtype":
        return source.view(result.dtype)
    if name == "aten.view_as_real":
        return source[..., None].view(result.dtype)
    if name == "aten.view_as_complex" and source.strides[-1] == source.itemsize:
        return source.view(result.dtype)[..., 0]
    if name in views.REINTERPRETING:
        return copied(result)
    if name in views.SURE_VIEWS | views.RESHAPES and (
        source.flags.c_contiguous or views.VIEWS[name].shares is not views.Shares.IF_CONTIGUOUS
    ):
        offsets = evaluate([_offsets(source.shape, source.strides), *operands[1:]])
        if isinstance(result, tuple):
            return tuple(_view(source, *pair) for pair in zip(offsets, result, strict=True))
        return _view(source, offsets, result)
    return copied(result)


def copied(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(copied, value))
    return value.copy() if isinstance(value, np.ndarray) else value


def _offsets(shape: Sequence[int], strides: Sequence[int]) -> Array:
    offsets = np.zeros((), np.int64)
    for size, stride in zip(shape, strides, strict=True):
        offsets = offsets[..., None] + np.arange(size) * stride
    return offsets


def _view(source: Array, offsets: Array, values: Array) -> Array:
    """The elements of `source` at these byte offsets, as a view if strides can reach them."""
    if offsets.size:
        first = int(offsets.flat[0])
        strides = [
            int(offsets.take(1, dim).flat[0]) - first if size > 1 else 0
            for dim, size in enumerate(offsets.shape)
        ]
        if np.array_equal(offsets, _offsets(offsets.shape, strides) + first):
            start = as_strided(source.view(f"u{source.itemsize}"), (2,), (first,))[1:]
            return as_strided(start, offsets.shape, strides).view(source.dtype)
    return values.copy()
