"""Activations, norms and products with their neighbours fused in."""

from collections.abc import Sequence
from typing import Any

from torchsmelt.dialects import semantics
from torchsmelt.dialects.onnx import layers, windows
from torchsmelt.dialects.onnx.elementwise import OPS as ELEMENTWISE
from torchsmelt.dialects.onnx.elementwise import clip, hard_sigmoid, swish
from torchsmelt.dialects.onnx.microsoft import microsoft_op
from torchsmelt.dialects.onnx.registry import onnx_op
from torchsmelt.dialects.operators import activations
from torchsmelt.dialects.operators.indexing import take_from
from torchsmelt.dialects.operators.resampling import widened
from torchsmelt.dialects.semantics import DType, Tensor


def plus(x: Tensor, *others: Tensor | None) -> Tensor:
    """The sum of the tensors that are given."""
    return sum((other for other in others if other is not None), x)


@microsoft_op("Gelu", "BiasGelu")
def gelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    return activations.gelu(plus(x, bias))


@microsoft_op("FastGelu")
def fast_gelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    return activations.gelu(plus(x, bias), "tanh")


@microsoft_op("QuickGelu")
def quick_gelu(x: Tensor, *, alpha: float = 1.702) -> Tensor:
    return swish(x, alpha=alpha)


@microsoft_op("SkipLayerNormalization")
def skip_layer_norm(
    x: Tensor,
    skip: Tensor,
    scale: Tensor,
    shift: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
) -> tuple[Tensor, ...]:
    total = plus(x, skip, bias)
    return *layers.layer_norm(total, scale, shift, epsilon=epsilon), total


# ONNX Runtime keeps this one in the default domain.
@onnx_op("SimplifiedLayerNormalization")
def rms_norm(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> tuple[Tensor, Tensor]:
    dims = range(semantics.normalize_dim(axis, x.ndim), x.ndim)
    inverse = 1 / ((widened(x) * widened(x)).mean(dims, keepdim=True) + epsilon).sqrt()
    return (widened(x) * inverse * scale).to(scale.dtype), inverse


@microsoft_op("SkipSimplifiedLayerNormalization")
def skip_rms_norm(
    x: Tensor, skip: Tensor, scale: Tensor, bias: Tensor | None = None, *, epsilon: float = 1e-12
) -> tuple[Tensor, ...]:
    result, inverse = rms_norm(total := plus(x, skip, bias), scale, epsilon=epsilon)
    return result, semantics.full(inverse.shape, 0, inverse.dtype), inverse, total


@microsoft_op("EmbedLayerNormalization")
def embed_and_norm(
    ids: Tensor,
    segments: Tensor | None,
    word_table: Tensor,
    position_table: Tensor,
    segment_table: Tensor | None,
    scale: Tensor,
    shift: Tensor,
    mask: Tensor | None = None,
    positions: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> tuple[Tensor, ...]:
    """The second result has the number of tokens that each row of the mask keeps."""
    total = take_from(word_table, 0, ids)
    if positions is None:
        total += position_table.narrow(0, 0, ids.size(1))
    else:
        total += take_from(position_table, 0, positions)
    if segments is not None and segment_table is not None:
        total += take_from(segment_table, 0, segments)
    lengths = semantics.full(ids.shape[:1], 0) if mask is None else (mask == 1).sum(1)
    return (
        layers.layer_norm(total, scale, shift, epsilon=epsilon)[0],
        lengths.to(DType.int32),
        total,
    )


@microsoft_op("FusedMatMul", "TransposeMatMul")
def fused_matmul(
    a: Tensor,
    b: Tensor,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Tensor:
    def arranged(x: Tensor, rows_are_first: int, is_transposed: int) -> Tensor:
        x = x.movedim(0, -2) if rows_are_first else x
        return x.transpose(-2, -1) if is_transposed and x.ndim > 1 else x

    return layers.matmul(arranged(a, transBatchA, transA), arranged(b, transBatchB, transB)) * alpha


def _activated(x: Tensor, name: str, parameters: Sequence[float]) -> Tensor:
    if name == "Clip":
        return clip(x, *parameters)
    function = {**ELEMENTWISE, "HardSigmoid": hard_sigmoid, "": lambda x: x}.get(name)
    if function is None:
        semantics.unsupported(f"the activation {name} is not supported")
    result: Tensor = function(x, **dict(zip(("alpha", "beta"), parameters, strict=False)))
    return result


@microsoft_op("FusedConv")
def fused_conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    **options: Any,
) -> Tensor:
    result = plus(windows.conv(x, weight, bias, **options), residual)
    return _activated(result, activation, activation_params)


@microsoft_op("FusedGemm")
def fused_gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    activation: str = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    **options: Any,
) -> Tensor:
    parameters = [each for each in (activation_alpha, activation_beta) if each is not None]
    return _activated(layers.gemm(a, b, c, **options), activation, parameters)
