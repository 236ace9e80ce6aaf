"""Softmax, and attention."""

from __future__ import annotations

import math

from torchsmelt.dialects import semantics
from torchsmelt.dialects.core.dtypes import computation_dtype
from torchsmelt.dialects.operators.joining import diagonal_offsets, repeat_each
from torchsmelt.dialects.operators.matrix_products import matmul
from torchsmelt.dialects.semantics import DType, Number, Tensor, composite, require, where


@composite("aten.softmax.int", "aten.special_softmax")
def softmax(x: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    x = semantics.require_float(x.cast(dtype))
    # With the largest logit at zero, exp cannot overflow, and the shift cancels in the ratio.
    weights = (x - x.amax(dim, keepdim=True)).exp()
    return weights * (1 / weights.sum(dim, keepdim=True))


@composite("aten._safe_softmax")
def safe_softmax(x: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    """A row that is all minus infinity gives zeros. The guard costs nothing for each element."""
    weights, share, _ = _softmax_parts(semantics.require_float(x.cast(dtype)), dim)
    return weights * share


def _softmax_parts(x: Tensor, dim: int) -> tuple[Tensor, Tensor, Tensor]:
    """Weights of at most one, what normalises them, and the logarithm of the sum of `exp(x)`."""
    peak = x.amax(dim, keepdim=True)
    is_masked = peak == -math.inf
    weights = (x - where(is_masked, 0, peak)).exp()
    total = weights.sum(dim, keepdim=True)
    return weights, where(is_masked, 0, 1 / total), where(is_masked, 0, total.log() + peak)


@composite("aten.log_softmax.int", "aten.special_log_softmax")
def log_softmax(x: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    x = semantics.require_float(x.cast(dtype))
    shifted = x - x.amax(dim, keepdim=True)
    return shifted - shifted.exp().sum(dim, keepdim=True).log()


@composite("aten._softmax")
def softmax_of_half(x: Tensor, dim: int, to_float: bool) -> Tensor:
    return softmax(x, dim, DType.float32 if to_float else None)


@composite("aten._log_softmax")
def log_softmax_of_half(x: Tensor, dim: int, to_float: bool) -> Tensor:
    return log_softmax(x, dim, DType.float32 if to_float else None)


@composite("aten._softmax_backward_data")
def softmax_backward(grad: Tensor, y: Tensor, dim: int, dtype: DType) -> Tensor:
    return (y * (grad - (grad * y).sum(dim, keepdim=True))).to(dtype)


@composite("aten._log_softmax_backward_data")
def log_softmax_backward(grad: Tensor, y: Tensor, dim: int, dtype: DType) -> Tensor:
    return (grad - y.exp() * grad.sum(dim, keepdim=True)).to(dtype)


def _scale(query: Tensor, scale: Number | None) -> Number:
    depth = semantics.number(query.size(-1))
    return scale if scale is not None else 1.0 if semantics.is_constant(depth, 0) else depth**-0.5


def for_each_head(shared: Tensor, query: Tensor) -> Tensor:
    if shared.size(-3) == query.size(-3):
        return shared
    require(shared.size(-3) >= 1, "expected at least one head of keys and values")
    return repeat_each(shared, query.size(-3) // shared.size(-3), -3)


def attention_scores(
    query: Tensor, key: Tensor, mask: Tensor | None, is_causal: bool, scale: Number | None
) -> Tensor:
    scores = matmul(semantics.require_float(query), key.transpose(-2, -1)) * _scale(query, scale)
    return _masked(scores, mask, is_causal)


def _masked(scores: Tensor, mask: Tensor | None, is_causal: bool) -> Tensor:
    if mask is not None and mask.dtype is DType.bool:
        # Eager adds the mask, so a NaN that is masked out can still spoil its row.
        mask = where(mask, 0.0, -math.inf)
    if mask is not None:
        scores += mask.to(computation_dtype(scores.dtype))
    if is_causal:
        scores = where(diagonal_offsets(scores.size(-2), scores.size(-1)) <= 0, scores, -math.inf)
    return scores.to(computation_dtype(scores.dtype))


@composite("aten.scaled_dot_product_attention")
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    dropout: Number = 0.0,
    is_causal: bool = False,
    scale: Number | None = None,
    shares_heads: bool = False,
) -> Tensor:
    return _attend(query, key, value, mask, dropout, is_causal, scale, shares_heads)[0]


def _attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    dropout: Number,
    is_causal: bool,
    scale: Number | None,
    shares_heads: bool,
) -> tuple[Tensor, Tensor]:
    """The result, and the logarithm of each row's total weight."""
    semantics.require_same_dtype(query, key, value)
    if shares_heads:
        key, value = for_each_head(key, query), for_each_head(value, query)
    scores = attention_scores(query, key, mask, is_causal, scale)
    weights, share, log_total = _softmax_parts(scores, -1)
    if not semantics.is_constant(dropout, 0):
        is_kept = semantics.uniform(weights.shape, weights.dtype) >= dropout
        weights = where(is_kept, weights / (1 - dropout), 0)
    # A row of the result is shorter than a row of weights, so it is what is normalised.
    return (matmul(weights, value.to(weights.dtype)) * share).to(query.dtype), log_total


@composite("aten._scaled_dot_product_flash_attention_for_cpu")
def flash_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout: Number = 0.0,
    is_causal: bool = False,
    mask: Tensor | None = None,
    scale: Number | None = None,
) -> tuple[Tensor, Tensor]:
    result, log_total = _attend(query, key, value, mask, dropout, is_causal, scale, True)
    return result, log_total.squeeze(-1)


@composite("aten._scaled_dot_product_flash_attention_for_cpu_backward")
def flash_attention_backward(
    grad: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    result: Tensor,
    log_total: Tensor,
    dropout: float,
    is_causal: bool,
    mask: Tensor | None = None,
    scale: Number | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    require(dropout == 0, "this attention has no gradient with dropout")
    dtype, wide, heads = query.dtype, computation_dtype(query.dtype), key.size(-3)
    grad, query = grad.to(wide), query.to(wide)
    key, value = (for_each_head(x.to(wide), query) for x in (key, value))
    # Scaled here, the scores are not the forward pass's, which would have to be kept for them.
    scale = _scale(query, scale)
    query = query * scale
    scores = _masked(matmul(query, key.transpose(-2, -1)), mask, is_causal)
    weights = (scores - log_total.unsqueeze(-1)).exp()
    centred = matmul(grad, value.transpose(-2, -1)) - (grad * result).sum(-1, keepdim=True)
    grad_scores = weights * centred

    def summed(left: Tensor, right: Tensor) -> Tensor:
        each = matmul(left.transpose(-2, -1), right)
        return each if each.size(-3) == heads else each.unflatten(-3, [heads, -1]).sum(-3)

    grad_query = matmul(grad_scores, key) * scale
    grad_key, grad_value = summed(grad_scores, query), summed(weights, grad)
    return grad_query.to(dtype), grad_key.to(dtype), grad_value.to(dtype)
