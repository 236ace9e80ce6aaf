"""Reductions, scans, products, convolutions and pools."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, VectorType, i64
from xdsl.ir.affine import AffineExpr

from torchsmelt.dialects.core import scalars, sizes
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.semantics import primitives
from torchsmelt.dialects.semantics.facts import Shape
from torchsmelt.dialects.semantics.primitives import Ints
from torchsmelt.passes.linalg.emitter import ScalarValue
from torchsmelt.passes.linalg.movement import broadcast, pad, reshape
from torchsmelt.passes.linalg.scalar_functions import as_integer
from torchsmelt.passes.linalg.tensors import TensorEmitter, TensorValue, linalg_of, loops

_CONVOLUTIONS = {1: "conv_1d_ncw_fcw", 2: "conv_2d_nchw_fchw", 3: "conv_3d_ncdhw_fcdhw"}
_DEPTHWISE = {1: "conv_1d_ncw_cw", 2: "conv_2d_nchw_chw", 3: "conv_3d_ncdhw_cdhw"}
_POOLED_LAYOUTS = {1: "ncw", 2: "nchw"}
_POOL_COMBINERS = {"add": "sum", "maximum": "max"}


@linalg_of(primitives.reduce)
def reduce(
    out: TensorEmitter, shape: Shape, combiner: str, x: TensorValue, dims: Sequence[int]
) -> TensorValue:
    index = loops(len(x.shape))
    kept = [dim for dim in range(len(x.shape)) if dim not in dims]
    start = out.filled(tuple(x.shape[d] for d in kept), _identity(out, combiner, x.dtype), x.dtype)
    result = out.generic(
        len(index),
        [(x, index)],
        (start, [index[dim] for dim in kept]),
        lambda element, total: element.binary(combiner, total),
    )
    return reshape(out, shape, result)


def check_each(
    out: TensorEmitter, x: TensorValue, holds: Callable[[ScalarValue], ScalarValue], complaint: str
) -> None:
    """The assertion stands outside the generic, since a back end may drop one that is inside."""
    # IREE miscounts a reduction of bools.
    faults = out.mapped(x.shape, DType.int32, lambda e: (~holds(e)).cast("extui", DType.int32), x)
    worst = reduce(out, (), "maximum", faults, range(len(x.shape)))
    out.check(out.extract(worst) <= 0, complaint)


@linalg_of(primitives.arg_reduce)
def arg_reduce(
    out: TensorEmitter, shape: Shape, combiner: str, x: TensorValue, dim: int
) -> TensorValue:
    """The least position that holds the extreme, or a NaN. Loops may run in any order."""

    def candidate(element: ScalarValue, extreme: ScalarValue) -> ScalarValue:
        is_hit = element.equals(extreme)
        if x.dtype.is_floating_point:
            is_hit |= element.differs(element)
        return as_integer(is_hit.select(out.position(dim), out.size(x.shape[dim])))

    extremes = broadcast(out, x.shape, reduce(out, shape, combiner, x, [dim]))
    return reduce(
        out, shape, "minimum", out.mapped(x.shape, DType.int64, candidate, x, extremes), [dim]
    )


@linalg_of(primitives.scan)
def scan(out: TensorEmitter, shape: Shape, combiner: str, x: TensorValue, dim: int) -> TensorValue:
    """Hillis and Steele's scan: each round doubles the reach of every element, all in parallel."""

    def double(reach: ScalarValue, totals: TensorValue) -> list[Any]:
        def element(index: list[ScalarValue], own: ScalarValue) -> ScalarValue:
            before = index[dim] - reach
            index[dim] = before.maximum(0)
            return (before >= 0).select(out.extract(totals, index).binary(combiner, own), own)

        return [reach * 2, out.tabulated(shape, x.dtype, element, totals)]

    length = out.size(shape[dim])
    _, result = out.while_loop(lambda reach, *_: reach < length, double, [out.size(1), x])
    return result  # type: ignore[no-any-return]


@linalg_of(primitives.matmul)
def matmul(out: TensorEmitter, shape: Shape, a: TensorValue, b: TensorValue) -> TensorValue:
    batch = (sizes.product(shape[:-2]),) if len(shape) > 2 else ()
    rows, depth, columns = shape[-2], a.shape[-1], shape[-1]
    factors = [reshape(out, (*batch, rows, depth), a), reshape(out, (*batch, depth, columns), b)]
    zeros = out.filled((*batch, rows, columns), 0, a.dtype)
    product = out.named("batch_matmul" if batch else "matmul", [x.value for x in factors], zeros)
    return reshape(out, shape, product)


@linalg_of(primitives.convolution)
def convolution(
    out: TensorEmitter,
    shape: Shape,
    x: TensorValue,
    weight: TensorValue,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    groups: int,
) -> TensorValue:
    (batch, filters, *places), (_, depth, *window) = shape, weight.shape
    x, rank, steps = _padded(out, x, padding, 0), len(window), _steps(stride, dilation)
    if groups == 1:
        zeros = out.filled(shape, 0, x.dtype)
        return out.named(_CONVOLUTIONS[rank], [x.value, weight.value], zeros, **steps)
    if depth == 1 and filters == groups:
        inputs = [x.value, reshape(out, (filters, *window), weight).value]
        zeros = out.filled(shape, 0, x.dtype)
        return out.named(f"depthwise_{_DEPTHWISE[rank]}", inputs, zeros, **steps)
    x = reshape(out, (batch, groups, depth, *x.shape[2:]), x)
    weight = reshape(out, (groups, filters // groups, depth, *window), weight)
    zeros = out.filled((batch, groups, filters // groups, *places), 0, x.dtype)
    if rank == 2:
        result = out.named("conv_2d_ngchw_gfchw", [x.value, weight.value], zeros, **steps)
        return reshape(out, shape, result)
    index = loops(4 + 2 * rank)
    (image, group, filter_, *place), (channel, *tap) = index[: 3 + rank], index[3 + rank :]
    pixel = [image, group, channel, *_in_window(place, tap, stride, dilation)]
    result = out.generic(
        len(index),
        [(x, pixel), (weight, [group, filter_, channel, *tap])],
        (zeros, index[: 3 + rank]),
        lambda left, right, total: total + left * right,
    )
    return reshape(out, shape, result)


@linalg_of(primitives.pool)
def pool(
    out: TensorEmitter,
    shape: Shape,
    combiner: str,
    x: TensorValue,
    window: Ints,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
) -> TensorValue:
    identity, lead = _identity(out, combiner, x.dtype), len(shape) - len(window)
    x, taps = _padded(out, x, padding, identity), out.empty(window, x.dtype)
    start = out.filled(shape, identity, x.dtype)
    layout, verb = _POOLED_LAYOUTS.get(len(window)), _POOL_COMBINERS.get(combiner)
    if layout and verb and lead == 2 and x.dtype.is_floating_point:
        steps = _steps(stride, dilation)
        return out.named(f"pooling_{layout}_{verb}", [x.value, taps.value], start, **steps)
    index = loops(len(shape) + len(window))
    place, tap = index[lead : len(shape)], index[len(shape) :]
    return out.generic(
        len(index),
        [(x, [*index[:lead], *_in_window(place, tap, stride, dilation)]), (taps, tap)],
        (start, index[: len(shape)]),
        lambda element, _, total: total.binary(combiner, element),
    )


def _identity(out: TensorEmitter, combiner: str, dtype: DType) -> float:
    identity = scalars.identity(combiner, dtype)
    if out.has_infinities or math.isfinite(identity):
        return identity
    return float(np.nextafter(dtype.numpy.type(identity), dtype.numpy.type(0)))


def _padded(out: TensorEmitter, x: TensorValue, padding: Ints, value: float) -> TensorValue:
    margins = (0,) * (len(x.shape) - len(padding)) + padding
    shape = tuple(size + 2 * margin for size, margin in zip(x.shape, margins, strict=True))
    return pad(out, shape, x, margins, margins, value)


def _steps(stride: Ints, dilation: Ints) -> dict[str, Any]:
    kind = VectorType(i64, [len(stride)])
    lists = {"strides": stride, "dilations": dilation}
    return {name: DenseIntOrFPElementsAttr.from_list(kind, each) for name, each in lists.items()}


def _in_window(
    place: Sequence[AffineExpr], tap: Sequence[AffineExpr], stride: Ints, dilation: Ints
) -> list[AffineExpr]:
    def scaled(loop: AffineExpr, factor: int) -> AffineExpr:
        return loop if factor == 1 else loop * factor

    dims = zip(place, stride, tap, dilation, strict=True)
    return [scaled(start, step) + scaled(offset, gap) for start, step, offset, gap in dims]
