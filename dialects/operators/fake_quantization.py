"""Rounding floats to the values that a quantised tensor could hold."""

from __future__ import annotations

from torchsmelt.dialects import semantics
from torchsmelt.dialects.semantics import DType, Operand, Tensor, composite


@composite("aten.fake_quantize_per_tensor_affine_cachemask")
def per_tensor_with_mask(
    x: Tensor, scale: Operand, zero: Operand, low: int, high: int
) -> tuple[Tensor, Tensor]:
    """The second result tells which elements were in range."""
    scale, zero = (semantics.as_tensor(value, DType.float32) for value in (scale, zero))
    levels = (semantics.require_float(x).to(DType.float32) * (1 / scale)).round() + zero
    rounded = (levels.clamp(low, high) - zero) * scale
    return rounded.to(x.dtype), (levels >= low) & (levels <= high)


@composite("aten.fake_quantize_per_tensor_affine")
@composite("aten.fake_quantize_per_tensor_affine.tensor_qparams")
def per_tensor(x: Tensor, scale: Operand, zero: Operand, low: int, high: int) -> Tensor:
    return per_tensor_with_mask(x, scale, zero, low, high)[0].reshape(x.shape)


@composite("aten.fake_quantize_per_channel_affine_cachemask")
def per_channel_with_mask(
    x: Tensor, scale: Tensor, zero: Tensor, dim: int, low: int, high: int
) -> tuple[Tensor, Tensor]:
    shape = semantics.with_size((1,) * x.ndim, semantics.normalize_dim(dim, x.ndim), x.size(dim))
    return per_tensor_with_mask(x, scale.reshape(shape), zero.reshape(shape), low, high)


@composite("aten.fake_quantize_per_channel_affine")
def per_channel(x: Tensor, scale: Tensor, zero: Tensor, dim: int, low: int, high: int) -> Tensor:
    return per_channel_with_mask(x, scale, zero, dim, low, high)[0]
