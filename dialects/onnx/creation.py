"""Filled tensors, ranges and random numbers."""

import math

from torchsmelt.dialects import semantics
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.dtypes import computation_dtype
from torchsmelt.dialects.onnx.operands import element_type, known_contents
from torchsmelt.dialects.onnx.registry import onnx_op
from torchsmelt.dialects.operators import random
from torchsmelt.dialects.operators.joining import diagonal_offsets
from torchsmelt.dialects.semantics import DType, Number, Size, Tensor, as_size, require, where


@onnx_op("ConstantOfShape")
def constant_of_shape(shape: list[Size], *, value: Tensor | None = None) -> Tensor:
    if value is None:
        return semantics.full(shape, 0, DType.float32)
    return value.reshape(()).expand(shape)


@onnx_op("Range")
def range_(start: Tensor, limit: Tensor, delta: Tensor, *, stash_type: int = 1) -> Tensor:
    dtype = start.dtype
    first, end, step = start.item(), limit.item(), delta.item()
    require(semantics.as_truth(step), "the step must not be zero")
    if dtype.is_integer and isinstance(step, int):
        span = as_size(end - first) * int(math.copysign(1, step))
        count = sizes.ceildiv(span, abs(step))
    elif dtype.is_integer:
        count = as_size((-((start - limit) // delta)).item())
    else:
        count = as_size(((limit - start).to(DType.float64) / step).ceil().to(DType.int64).item())
    steps = semantics.iota(sizes.maximum(count, 0)).to(computation_dtype(dtype)) * step
    return (steps if semantics.is_constant(first, 0) else steps + first).to(dtype)


@onnx_op("EyeLike")
def eye_like(x: Tensor, *, dtype: int | None = None, k: int = 0) -> Tensor:
    require(x.ndim == 2, f"expected a matrix, got rank {x.ndim}")
    return (diagonal_offsets(*x.shape) == k).to(_chosen(dtype, x))


def _chosen(code: int | None, like: Tensor) -> DType:
    return like.dtype if code is None else element_type(code)


# A `seed` only asks for values that repeat, which `Program.seed` gives.


@onnx_op("RandomUniform")
def uniform(
    *, shape: list[Size], dtype: int = 1, low: float = 0.0, high: float = 1.0, seed: float = 0.0
) -> Tensor:
    return random.uniform_like(semantics.full(shape, 0, element_type(dtype)), low, high)


@onnx_op("RandomUniformLike")
def uniform_like(
    x: Tensor, *, dtype: int | None = None, low: float = 0.0, high: float = 1.0, seed: float = 0.0
) -> Tensor:
    return random.uniform_like(x.to(_chosen(dtype, x)), low, high)


@onnx_op("RandomNormal")
def normal(
    *, shape: list[Size], dtype: int = 1, mean: float = 0.0, scale: float = 1.0, seed: float = 0.0
) -> Tensor:
    return random.normal_like(semantics.full(shape, 0, element_type(dtype)), mean, scale)


@onnx_op("RandomNormalLike")
def normal_like(
    x: Tensor, *, dtype: int | None = None, mean: float = 0.0, scale: float = 1.0, seed: float = 0.0
) -> Tensor:
    return random.normal_like(x.to(_chosen(dtype, x)), mean, scale)


@onnx_op("Bernoulli")
def bernoulli(chances: Tensor, *, dtype: int | None = None, seed: float = 0.0) -> Tensor:
    return random.bernoulli(chances).to(_chosen(dtype, chances))


@onnx_op("Multinomial")
def multinomial(x: Tensor, *, dtype: int = 6, sample_size: int = 1, seed: float = 0.0) -> Tensor:
    weights = (x - x.amax(-1, keepdim=True)).exp()
    return random.multinomial(weights, sample_size, True).to(element_type(dtype))


@onnx_op("Dropout", since=10)
def dropout(
    x: Tensor, ratio: Number = 0.5, training_mode: Tensor | None = None, *, seed: int = 0
) -> tuple[Tensor, Tensor]:
    if training_mode is None or known_contents(training_mode) == (False,):
        return x, semantics.full(x.shape, True)
    chance = where(training_mode.reshape(()), ratio, 0.0)
    is_kept = semantics.uniform(x.shape, x.dtype) >= chance
    return where(is_kept, x / (1 - chance), 0).to(x.dtype), is_kept


@onnx_op("Dropout")
def dropout_with_float_mask(x: Tensor, *, ratio: float = 0.5) -> tuple[Tensor, Tensor]:
    return x, semantics.full(x.shape, 1, x.dtype)
