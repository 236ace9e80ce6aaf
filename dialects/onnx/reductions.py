"""Reductions, running sums, softmax and losses."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial

from torchsmelt.dialects import semantics
from torchsmelt.dialects.core import scalars, sizes
from torchsmelt.dialects.onnx.operands import (
    around_axis,
    axis_mask,
    constants,
    one_of,
    read_sizes,
    size_vector,
)
from torchsmelt.dialects.onnx.registry import onnx_op
from torchsmelt.dialects.onnx.shapes import flatten, squeeze
from torchsmelt.dialects.operators import attention, losses, scans
from torchsmelt.dialects.operators.reductions import logsumexp
from torchsmelt.dialects.semantics import DType, Size, Tensor, elementwise, iota, require, where
from torchsmelt.dialects.semantics.definitions import Definition

Reducer = Callable[[Tensor, Sequence[int]], Tensor]
"""From a tensor and dims, which may be none, to the result with those dims kept."""


def _mean(x: Tensor, dims: Sequence[int]) -> Tensor:
    count = sizes.product(x.shape[dim] for dim in dims)
    return elementwise("truncdiv" if x.dtype.is_integer else "div", x.sum(dims, True), count)


_REDUCERS: dict[str, Reducer] = {
    "Sum": lambda x, dims: x.sum(dims, True),
    "Prod": lambda x, dims: x.prod(dims, True),
    "Max": lambda x, dims: x.amax(dims, True),
    "Min": lambda x, dims: x.amin(dims, True),
    "Mean": _mean,
    "SumSquare": lambda x, dims: (x * x).sum(dims, True),
    "L1": lambda x, dims: x.abs().sum(dims, True),
    "L2": lambda x, dims: (x * x).sum(dims, True).sqrt(),
    "LogSum": lambda x, dims: x.sum(dims, True).log(),
    "LogSumExp": lambda x, dims: logsumexp(x, list(dims), True) if dims else x,
}


def _reduce(
    reducer: Reducer,
    x: Tensor,
    axes: list[Size] | None = None,
    *,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Tensor:
    axes = axes or ([] if noop_with_empty_axes else list(range(x.ndim)))
    if (known := constants(axes)) is not None:
        result = reducer(x, semantics.normalize_dims(known, x.ndim))
    else:
        # Each dim becomes a kept one and a reduced one, and one of the two has the size 1.
        is_reduced, shape = axis_mask(axes, x.ndim), size_vector(x.shape)
        kept, reduced = (read_sizes(where(mask, 1, shape)) for mask in (is_reduced, ~is_reduced))
        pairs = x.reshape(itertools.chain(*zip(kept, reduced, strict=True)))
        result = reducer(pairs, range(1, pairs.ndim, 2)).reshape(kept)
    return (result if keepdims else squeeze(result, axes)).to(x.dtype)


def _arg_extreme(
    combiner: str, x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Tensor:
    if select_last_index:
        return x.size(axis) - 1 - x.flip(axis).arg_reduce(combiner, axis, bool(keepdims))
    return x.arg_reduce(combiner, axis, bool(keepdims))


def _running(
    combiner: str, x: Tensor, axis: Size, *, exclusive: int = 0, reverse: int = 0
) -> Tensor:
    if not isinstance(axis, int):
        rows = x.reshape(around_axis(x.shape, axis))
        return _running(combiner, rows, 1, exclusive=exclusive, reverse=reverse).reshape(x.shape)
    rows = x.flip(axis) if reverse else x
    if exclusive:
        start = scalars.identity(combiner, x.dtype)
        rows = rows.movedim(axis, -1).pad([1], [-1], start).movedim(-1, axis)
    totals = rows.scan(combiner, axis)
    return totals.flip(axis) if reverse else totals


def _hardmax(x: Tensor, dim: int) -> Tensor:
    return (x.arg_reduce("maximum", dim, True) == iota(x.size(dim), dim, x.ndim)).to(x.dtype)


def _over_trailing_dims(function: Callable[[Tensor, int], Tensor], x: Tensor, axis: int) -> Tensor:
    """Before opset 13, softmax and its like take all dims from `axis` on as one."""
    if semantics.normalize_dim(axis, x.ndim) == x.ndim - 1:
        return function(x, -1)
    return function(flatten(x, axis=axis), 1).reshape(x.shape)


@onnx_op("Softmax", since=13)
def softmax(x: Tensor, *, axis: int = -1) -> Tensor:
    return attention.softmax(x, axis)


@onnx_op("LogSoftmax", since=13)
def log_softmax(x: Tensor, *, axis: int = -1) -> Tensor:
    return attention.log_softmax(x, axis)


@onnx_op("Hardmax", since=13)
def hardmax(x: Tensor, *, axis: int = -1) -> Tensor:
    return _hardmax(x, axis)


@onnx_op("NegativeLogLikelihoodLoss")
def negative_log_likelihood(
    x: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
) -> Tensor:
    require(x.ndim >= 2, f"expected a batch of scores, got rank {x.ndim}")
    ignored = -(2**62) if ignore_index is None else ignore_index
    how = one_of("reduction", reduction, "none", "mean", "sum")
    return losses.nll_loss(x, target.to(DType.int64), weight, how, ignored)


@onnx_op("SoftmaxCrossEntropyLoss")
def softmax_cross_entropy(
    x: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
) -> tuple[Tensor, Tensor]:
    logs = attention.log_softmax(x, 1)
    loss = negative_log_likelihood(
        logs, target, weight, ignore_index=ignore_index, reduction=reduction
    )
    return loss, logs


OPS: dict[str, Definition] = {
    **{f"Reduce{name}": partial(_reduce, reducer) for name, reducer in _REDUCERS.items()},
    "ArgMax": partial(_arg_extreme, "maximum"),
    "ArgMin": partial(_arg_extreme, "minimum"),
    "CumSum": partial(_running, "add"),
    "CumProd": partial(_running, "mul"),
    "LogCumSumExp": lambda x, *, axis=0: scans.logcumsumexp(x, axis),
    "Softmax": lambda x, *, axis=1: _over_trailing_dims(attention.softmax, x, axis),
    "LogSoftmax": lambda x, *, axis=1: _over_trailing_dims(attention.log_softmax, x, axis),
    "Hardmax": lambda x, *, axis=1: _over_trailing_dims(_hardmax, x, axis),
}
