"""Products and layers on quantised weights."""

from collections.abc import Callable
from typing import Any

from torchsmelt.dialects import semantics
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.onnx import quantization, recurrent, windows
from torchsmelt.dialects.onnx.microsoft import microsoft_op
from torchsmelt.dialects.onnx.microsoft.attention import attend_to_projections
from torchsmelt.dialects.onnx.microsoft.fusions import plus
from torchsmelt.dialects.onnx.quantization import dequantize, integer_matmul, quantize
from torchsmelt.dialects.operators import activations, attention, joining
from torchsmelt.dialects.operators.indexing import take_from
from torchsmelt.dialects.operators.matrix_products import matmul
from torchsmelt.dialects.operators.quantized_products import unpacked
from torchsmelt.dialects.operators.resampling import widened
from torchsmelt.dialects.semantics import DType, Tensor, require, where


@microsoft_op("MatMulNBits")
def matmul_in_blocks(
    x: Tensor,
    packed: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    block_of_row: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
) -> Tensor:
    """An `accuracy_level` of 4 permits `x` to be rounded to int8. The others change nothing."""
    require(min(K, N, block_size) > 0, "`K`, `N` and `block_size` must be positive")
    blocks, scales = sizes.ceildiv(K, block_size), widened(scales)

    def spread(values: Tensor) -> Tensor:
        if block_of_row is None:
            return joining.repeat_each(values.reshape((N, blocks)), block_size, 1).narrow(1, 0, K)
        return take_from(values.reshape((N, blocks)), 1, block_of_row.narrow(0, 0, K))

    if zeros is not None and zeros.dtype is DType.uint8:
        zeros = unpacked(zeros.reshape((N, -1)), bits, blocks)
    codes = unpacked(packed.reshape((N, -1)), bits, K).to(scales.dtype)
    centred = codes - (2 ** (bits - 1) if zeros is None else spread(zeros).to(scales.dtype))
    weight = (centred * spread(scales)).to(x.dtype)
    is_plain = block_of_row is None and x.dtype is DType.float32 and K % block_size == 0
    x = _in_blocks_of_bytes(x, block_size) if accuracy_level == 4 and is_plain else x
    return plus(matmul(x, weight.transpose(0, 1)), bias)


def _in_blocks_of_bytes(x: Tensor, size: int) -> Tensor:
    blocks = x.reshape((*x.shape[:-1], x.size(-1) // size, size))
    step = (blocks.abs().amax(-1, keepdim=True) / 127).maximum(2.0**-126)
    return ((blocks / step).round().to(DType.int8).to(x.dtype) * step).reshape(x.shape)


@microsoft_op("GatherBlockQuantized")
def gather_in_blocks(
    table: Tensor,
    indices: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Tensor:
    """Only the rows that are looked up are dequantised. An index out of range gives zeros."""
    dim, axis = (semantics.normalize_dim(each, table.ndim) for each in (gather_axis, quantize_axis))
    if dim == axis:
        semantics.unsupported("a lookup along the quantised axis is not supported")
    is_valid = (indices >= -table.size(dim)) & (indices < table.size(dim))
    rows = where(is_valid, indices, 0).flatten()
    codes, scales = (take_from(x, dim, rows, wrap=True) for x in (table, scales))
    zeros = None if zeros is None else take_from(zeros, dim, rows, wrap=True)
    if table.dtype is DType.uint8:
        codes = unpacked(codes, bits, codes.size(-1) * 8 // bits)
        middle = semantics.full(scales.shape, 2 ** (bits - 1), DType.uint8)
        zeros = middle if zeros is None else unpacked(zeros, bits, scales.size(-1))
    values = dequantize(codes, scales, zeros, axis=axis, block_size=block_size)
    values = where(is_valid.reshape((rows.numel(), *[1] * (table.ndim - dim - 1))), values, 0)
    return values.reshape((*values.shape[:dim], *indices.shape, *values.shape[dim + 1 :]))


@microsoft_op("MatMulIntegerToFloat")
def scaled_matmul(
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    a_zero: Tensor | None = None,
    b_zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    return plus(integer_matmul(a, b, a_zero, b_zero).to(a_scale.dtype) * (a_scale * b_scale), bias)


@microsoft_op("DynamicQuantizeMatMul")
def dynamic_matmul(
    x: Tensor, b: Tensor, b_scale: Tensor, b_zero: Tensor | None = None, bias: Tensor | None = None
) -> Tensor:
    a, a_scale, a_zero = quantization.quantize_dynamically(x)
    return scaled_matmul(a, b, a_scale, b_scale, a_zero, b_zero, bias)


@microsoft_op("QAttention")
def quantized_attention(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    mask: Tensor | None = None,
    x_zero: Tensor | None = None,
    weight_zero: Tensor | None = None,
    past: Tensor | None = None,
    **options: Any,
) -> tuple[Tensor, Tensor]:
    projected = scaled_matmul(x, weight, x_scale, weight_scale, x_zero, weight_zero, bias)
    return attend_to_projections(projected, mask, past, **options)


@microsoft_op("DynamicQuantizeLSTM")
def quantized_lstm(*given: Any, **options: Any) -> tuple[Tensor, ...]:
    """Only the weights are quantised here: the inputs and the state keep their precision."""
    require(len(given) == 12, f"expected 12 inputs, got {len(given)}")

    def weight(codes: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
        scale, zero = (each.reshape((codes.size(0), -1, 1)) for each in (scale, zero))
        return dequantize(codes.transpose(1, 2), scale, zero)

    weights = weight(given[1], *given[8:10]), weight(given[2], *given[10:])
    return recurrent.lstm(given[0], *weights, *given[3:8], **options)


@microsoft_op("QGemm")
def quantized_gemm(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    bias: Tensor | None = None,
    scale: Tensor | None = None,
    zero: Tensor | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    a, b = a.transpose(0, 1) if transA else a, b.transpose(0, 1) if transB else b
    sums = plus(integer_matmul(a, b, a_zero, b_zero), bias)
    result = sums.to(a_scale.dtype) * (a_scale * b_scale * alpha)
    return result if scale is None else quantize(result, scale, zero)


def _on_real_values(function: Callable[..., Tensor], *given: Any) -> Tensor:
    """`given` has each input with its scale and zero point, and then those two of the result."""
    count = len(given) // 3
    require(count > 0 and len(given) % 3 > 0, "expected a scale for each input and for the result")
    result = function(*(dequantize(*given[3 * n : 3 * n + 3]) for n in range(count)))
    scale, zero, *_ = (*given[3 * count :], None)
    return quantize(result, scale, semantics.full((), 0, given[0].dtype) if zero is None else zero)


@microsoft_op("QLinearAdd")
def quantized_add(*given: Any) -> Tensor:
    return _on_real_values(Tensor.__add__, *given)


@microsoft_op("QLinearMul")
def quantized_mul(*given: Any) -> Tensor:
    return _on_real_values(Tensor.__mul__, *given)


@microsoft_op("QLinearSigmoid")
def quantized_sigmoid(*given: Any) -> Tensor:
    return _on_real_values(activations.sigmoid, *given)


@microsoft_op("QLinearLeakyRelu")
def quantized_leaky_relu(*given: Any, alpha: float = 0.01) -> Tensor:
    return _on_real_values(lambda x: activations.leaky_relu(x, alpha), *given)


@microsoft_op("QLinearSoftmax")
def quantized_softmax(*given: Any, opset: int, axis: int = -1) -> Tensor:
    def softmax(x: Tensor) -> Tensor:
        if opset >= 13:
            return attention.softmax(x, axis)
        return attention.softmax(x.flatten(axis), -1).reshape(x.shape)

    return _on_real_values(softmax, *given)


@microsoft_op("QLinearConcat")
def quantized_concat(scale: Tensor, zero: Tensor, *given: Any, axis: int) -> Tensor:
    return _on_real_values(lambda *parts: joining.cat(list(parts), axis), *given, scale, zero)


@microsoft_op("QLinearAveragePool", "QLinearGlobalAveragePool")
def quantized_average_pool(*given: Any, channels_last: int = 0, **window: Any) -> Tensor:
    def pooled(x: Tensor) -> Tensor:
        x = x.movedim(-1, 1) if channels_last else x
        x = windows.average_pool(x, **window) if window else x.mean(range(2, x.ndim), keepdim=True)
        return x.movedim(1, -1) if channels_last else x

    return _on_real_values(pooled, *given)


@microsoft_op("QuantizeLinear")
def quantize_linear(
    x: Tensor, scale: Tensor, zero: Tensor | None = None, *, axis: int = 1
) -> Tensor:
    return quantize(x, scale, zero, axis=axis)


@microsoft_op("DequantizeLinear")
def dequantize_linear(
    x: Tensor, scale: Tensor, zero: Tensor | None = None, *, axis: int = 1
) -> Tensor:
    return dequantize(x, scale, zero, axis=axis)
