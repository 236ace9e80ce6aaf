"""Quantised tensors, which are integers with a scale and a zero point, and packed codes."""

from typing import Any

import numpy as np

from torchsmelt.dialects import semantics
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.onnx.operands import element_type
from torchsmelt.dialects.onnx.registry import onnx_op
from torchsmelt.dialects.onnx.windows import conv
from torchsmelt.dialects.operators.fourier import with_length
from torchsmelt.dialects.operators.joining import repeat_each
from torchsmelt.dialects.operators.matrix_products import matmul
from torchsmelt.dialects.operators.resampling import widened
from torchsmelt.dialects.semantics import DType, Size, Tensor, require, where


def _spread(values: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """Scales or zero points, for all of `x` or along an axis, in a shape that broadcasts to it."""
    if values.numel() == 1:
        return values.reshape(())
    if block_size:
        return repeat_each(values, block_size, axis).narrow(axis, 0, x.size(axis))
    if values.ndim > 1:
        return values
    dim = semantics.normalize_dim(axis, x.ndim)
    return values.reshape((values.numel(), *[1] * (x.ndim - dim - 1)))


def _centred(x: Tensor, zero: Tensor | None, axis: int, block_size: int = 0) -> Tensor:
    require(x.dtype.is_integer, f"expected a tensor of integers, got {x.dtype}")
    wide = x.to(DType.int32)
    return wide if zero is None else wide - _spread(zero, x, axis, block_size).to(DType.int32)


def saturated(x: Tensor, dtype: DType) -> Tensor:
    """Whole floats as the nearest values that an integer dtype has."""
    require(dtype.is_integer, f"expected a dtype of integers, got {dtype}")
    limits = np.iinfo(dtype.numpy)
    return x.clamp(float(limits.min), float(limits.max)).to(dtype)


@onnx_op("QuantizeLinear")
def quantize(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Tensor:
    dtype = element_type(precision) if precision else scale.dtype
    steps = x.to(dtype) / _spread(scale, x, axis, block_size).to(dtype)
    steps = widened(steps.rounded()).round()
    if zero is None:
        return saturated(steps, element_type(output_dtype or 2))
    return saturated(steps + _spread(zero, x, axis, block_size), zero.dtype)


@onnx_op("DequantizeLinear")
def dequantize(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    factors = widened(_spread(scale, x, axis, block_size))
    result = _centred(x, zero, axis, block_size).to(factors.dtype) * factors
    return result.to(element_type(output_dtype) if output_dtype else scale.dtype)


@onnx_op("DynamicQuantizeLinear")
def quantize_dynamically(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    low, high = x.amin().minimum(0), x.amax().maximum(0)
    scale = where(high == low, 1, (high - low) / 255)
    zero = saturated((-low / scale).round(), DType.uint8)
    return quantize(x, scale, zero), scale, zero


@onnx_op("MatMulInteger")
def integer_matmul(
    a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    return matmul(_centred(a, a_zero, -2), _centred(b, b_zero, -1))


@onnx_op("ConvInteger")
def integer_conv(
    x: Tensor, w: Tensor, x_zero: Tensor | None = None, w_zero: Tensor | None = None, **sliding: Any
) -> Tensor:
    return conv(_centred(x, x_zero, 1), _centred(w, w_zero, 0), **sliding)


def _requantized(sums: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
    return saturated((sums.to(scale.dtype) * scale).round() + zero, zero.dtype)


@onnx_op("QLinearMatMul")
def quantized_matmul(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
) -> Tensor:
    sums = integer_matmul(a, b, a_zero, b_zero)
    ratio = widened(_spread(a_scale, a, -2) * _spread(b_scale, b, -1) / _spread(scale, sums, -2))
    return _requantized(sums, ratio, _spread(zero, sums, -2))


@onnx_op("QLinearConv")
def quantized_conv(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    w: Tensor,
    w_scale: Tensor,
    w_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
    bias: Tensor | None = None,
    **sliding: Any,
) -> Tensor:
    sums = integer_conv(x, w, x_zero, w_zero, bias=bias, **sliding)
    ratio = x_scale.reshape(()) * _spread(w_scale, sums, 1) / scale.reshape(())
    return _requantized(sums, ratio, zero.reshape(()))


def _grouping(bits: int = 0, radix: int = 0, group_size: int = 0) -> tuple[int, int, int]:
    """The radix of packed codes, how many form a group, and the bits that a group takes."""
    radix, count = (2 ** min(bits, 9), 1) if bits > 0 else (radix, group_size)
    is_valid = 2 <= radix <= 256 and 0 < count < 64 and radix**count < 2**63
    require(is_valid, "expected up to 8 `bits`, or a `radix` and a `group_size` that fit 63 bits")
    return radix, count, (radix**count - 1).bit_length()


def _powers(radix: int, count: int) -> Tensor:
    return semantics.literal([radix**place for place in range(count)], DType.int64)


def _numbers(digits: Tensor, radix: int, count: int) -> Tensor:
    """Join each `count` digits of the last dim, of which the first is the least significant."""
    groups = sizes.ceildiv(digits.size(-1), count)
    whole = with_length(digits, digits.ndim - 1, groups * count).unflatten(-1, [groups, count])
    return (whole * _powers(radix, count)).sum(-1)


def _digits(numbers: Tensor, radix: int, count: int) -> Tensor:
    return (numbers.unsqueeze(-1) // _powers(radix, count) % radix).flatten(-2)


@onnx_op("Pack", since=29)
def pack(x: Tensor, *, axis: int = -1, output_type: int = 2, **grouping: int) -> Tensor:
    (radix, count, width), dtype = _grouping(**grouping), element_type(output_type)
    bits = _digits(_numbers(x.movedim(axis, -1), radix, count), 2, width)
    return _numbers(bits, 2, dtype.bits).movedim(-1, axis).to(dtype)


@onnx_op("Unpack", since=29)
def unpack(x: Tensor, length: Size, *, axis: int = -1, **grouping: int) -> Tensor:
    radix, count, width = _grouping(**grouping)
    groups = _numbers(_digits(x.movedim(axis, -1), 2, x.dtype.bits), 2, width)
    return _digits(groups, radix, count).narrow(-1, 0, length).movedim(-1, axis).to(DType.uint8)
