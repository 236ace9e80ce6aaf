"""Matrix products and normalization."""

from torchsmelt.dialects import semantics
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.onnx.operands import element_type
from torchsmelt.dialects.onnx.registry import onnx_op
from torchsmelt.dialects.operators import (
    factorizations,
    grouped_products,
    matrix_products,
    normalization,
)
from torchsmelt.dialects.operators.resampling import widened
from torchsmelt.dialects.operators.statistics import p_norm
from torchsmelt.dialects.semantics import Tensor, require, where


@onnx_op("MatMul")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    return matrix_products.matmul(a, b)


@onnx_op("Gemm")
def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    require(b.ndim == 2, f"expected a matrix as the second input, got rank {b.ndim}")
    left = a.transpose(-2, -1) if transA and a.ndim > 1 else a
    product = matrix_products.matmul(left, b.transpose(0, 1) if transB else b)
    result = product if alpha == 1 else product * alpha
    if c is not None and beta != 0:
        result = result + (c if beta == 1 else c * beta)
    return result.reshape(product.shape).to(a.dtype)


@onnx_op("GroupedMatMul", since=29)
def grouped_matmul(
    x: Tensor, weights: Tensor, groups: Tensor, bias: Tensor | None = None, *, transB: int = 0
) -> Tensor:
    """The rows are sorted by their group, so that each group is one matrix product."""
    chosen, matrices = groups.flatten(), weights.transpose(1, 2) if transB else weights
    order = chosen.argsort(0)
    counts = semantics.full((weights.size(0),), 0).scatter([chosen], 1, "add", wrap=False)
    rows = x.index([order // sizes.maximum(groups.size(1), 1)])
    products = grouped_products.grouped_mm(rows, matrices, counts.scan("add", 0))
    result = products.index([order.argsort(0)]).unflatten(0, groups.shape)
    return result if bias is None else result + bias.index([groups])


@onnx_op("Det")
def det(x: Tensor) -> Tensor:
    return factorizations.det(widened(x))[0].to(x.dtype)


@onnx_op("Einsum")
def einsum(*inputs: Tensor, equation: str) -> Tensor:
    return matrix_products.einsum(equation, list(inputs)).to(inputs[0].dtype)


@onnx_op("BatchNormalization")
def batch_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
    spatial: int = 1,
    result_count: int,
) -> tuple[Tensor, ...]:
    """Before opset 14, an op is in training if it has more than one result."""
    rows = x.unsqueeze(1) if x.ndim == 1 else x if spatial else x.flatten(1)
    statistics = []
    if training_mode or result_count > 1:
        seen = normalization.moments(widened(rows), [0, *range(2, rows.ndim)])
        for running, batch in zip((mean, variance), seen, strict=True):
            updated = running * momentum + batch.reshape(running.shape) * (1 - momentum)
            statistics.append(updated.to(running.dtype))
        mean, variance = seen
    result = normalization.batch_norm(rows, scale, bias, mean, variance, False, 0.0, epsilon)
    return result.reshape(x.shape), *statistics


@onnx_op("InstanceNormalization")
def instance_norm(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5) -> Tensor:
    return normalization.group_norm(x, x.size(1), scale, bias, epsilon)


@onnx_op("GroupNormalization")
def group_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor:
    """Before opset 21, there is a scale and a bias for each group."""
    copies = x.size(1) // sizes.maximum(scale.numel(), 1)
    scale, bias = (p.unsqueeze(1).expand((p.numel(), copies)) for p in (scale, bias))
    return normalization.group_norm(x, num_groups, scale, bias, epsilon)


def _trailing_shape(x: Tensor, axis: int) -> list[semantics.Size]:
    return list(x.shape[semantics.normalize_dim(axis, x.ndim) :])


@onnx_op("LayerNormalization")
def layer_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> tuple[Tensor, ...]:
    shape = _trailing_shape(x, axis)
    result, *statistics = normalization.native_layer_norm(widened(x), shape, None, None, epsilon)
    result = result * scale if bias is None else result * scale + bias
    return result.to(x.dtype), *(each.to(element_type(stash_type)) for each in statistics)


@onnx_op("RMSNormalization")
def rms_norm(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    normalized = normalization.rms_norm(widened(x), _trailing_shape(x, axis), None, epsilon)
    return (normalized * scale).to(scale.dtype)


@onnx_op("MeanVarianceNormalization")
def mean_variance_norm(
    x: Tensor, *, axes: list[int] | None = None, epsilon: float = 1e-9
) -> Tensor:
    dims = semantics.normalize_dims([0, 2, 3] if axes is None else axes, x.ndim)
    mean, variance = normalization.moments(x, dims)
    return (x - mean) / (variance.sqrt() + epsilon)


@onnx_op("LpNormalization")
def lp_norm(x: Tensor, *, axis: int = -1, p: int = 2) -> Tensor:
    norm = p_norm(x, p, axis, keepdim=True)
    return where(norm == 0, 0, x / norm)


@onnx_op("LRN")
def local_response_norm(
    x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Tensor:
    require(x.ndim >= 2, f"expected a batch of channels, got rank {x.ndim}")
    squares = (x * x).movedim(1, -1).pad([(size - 1) // 2], [size // 2])
    sums = semantics.pool("add", squares, [size], [1], [0], [1]).movedim(-1, 1)
    return x / (sums * (alpha / size) + bias) ** beta
