"""Attention in its three fused forms, and the rotary embedding."""

import math
from collections.abc import Sequence
from typing import Any

from torchsmelt.dialects import semantics
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.onnx import attention as standard
from torchsmelt.dialects.onnx.attention import join_heads, split_heads
from torchsmelt.dialects.onnx.microsoft import microsoft_op
from torchsmelt.dialects.onnx.microsoft.fusions import plus, rms_norm
from torchsmelt.dialects.operators import joining
from torchsmelt.dialects.operators.attention import attention_scores, for_each_head, softmax
from torchsmelt.dialects.operators.matrix_products import matmul
from torchsmelt.dialects.semantics import DType, Size, Tensor, concatenate, iota, require, where
from torchsmelt.dialects.semantics.tracing import Rejected


def _refuse(**features: object) -> None:
    for name, value in features.items():
        if isinstance(value, Tensor) or value:
            semantics.unsupported(f"`{name}` is not supported")


def _kept_keys(mask: Tensor, batch: Size, keys: Size) -> Tensor:
    """A mask for the scores. A vector has where each row of keys ends, then where it starts."""
    if mask.ndim > 1:
        require(mask.ndim <= 3, f"expected a mask of rank 1, 2 or 3, got rank {mask.ndim}")
        return (mask.unsqueeze(1) if mask.ndim == 2 else mask).unsqueeze(1) > 0
    has_starts = sizes.equal(mask.numel(), 2 * batch)
    require(sizes.any_of(sizes.equal(mask.numel(), batch), has_starts), "the mask has a wrong size")
    bounds = mask.pad([0], [2 * batch - mask.numel()]).reshape((2, batch, 1, 1, 1))
    return (iota(keys) < bounds.select(0, 0)) & (iota(keys) >= bounds.select(0, 1))


@microsoft_op("MultiHeadAttention")
def multi_head_attention(
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    score_bias: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    past_sequence_length: Tensor | None = None,
    cache_indirection: Tensor | None = None,
    *,
    num_heads: int,
    scale: float = 0.0,
    mask_filter_value: float = -10000.0,
    unidirectional: int = 0,
) -> tuple[Tensor, ...]:
    _refuse(past_sequence_length=past_sequence_length, cache_indirection=cache_indirection)
    if key is None:
        query, key, value = (x.flatten(2) for x in joining.unbind(query, 3))
    elif value is None:
        key, value = (x.flatten(2) for x in joining.unbind(key, 3))
    if bias is not None:
        width = query.size(2)
        query += bias.narrow(0, 0, width)
        if key.ndim == 3:  # Keys and values that are split into heads have had their bias.
            key += bias.narrow(0, width, width)
            value += bias.narrow(0, 2 * width, value.size(2))
    queries, key, value = (split_heads(x, num_heads) for x in (query, key, value))
    earlier: Size = 0
    if past_key is not None and past_value is not None:
        key, value = concatenate([past_key, key], 2), concatenate([past_value, value], 2)
        earlier = past_key.size(2)
    scores = attention_scores(queries, key, score_bias, False, scale or None)
    if mask is not None:
        scores += where(_kept_keys(mask, query.size(0), key.size(2)), 0.0, mask_filter_value)
    if unidirectional:
        ahead = joining.diagonal_offsets(query.size(1), key.size(2)) - earlier
        scores = where((ahead <= 0) | (semantics.number(query.size(1)) <= 1), scores, -math.inf)
    result = softmax(scores, -1) @ value.to(scores.dtype)
    return join_heads(result).to(query.dtype), key, value, scores.to(query.dtype)


def attend_to_projections(
    projected: Tensor,
    mask: Tensor | None,
    past: Tensor | None,
    score_bias: Tensor | None = None,
    *,
    qkv_hidden_sizes: list[int] | None = None,
    do_rotary: int = 0,
    past_present_share_buffer: int = 0,
    **options: Any,
) -> tuple[Tensor, Tensor]:
    """Self-attention, with the queries, keys and values side by side in the last dim."""
    _refuse(do_rotary=do_rotary, past_present_share_buffer=past_present_share_buffer)
    widths: Sequence[Size] = qkv_hidden_sizes or [projected.size(2) // 3] * 3
    query, key, value = joining.split_with_sizes(projected, list(widths), 2)
    cached = [] if past is None else joining.unbind(past, 0)
    result, key, value, _ = multi_head_attention(
        query, key, value, None, mask, score_bias, *cached, **options
    )
    return result, joining.stack([key, value if key.shape == value.shape else key], 0)


@microsoft_op("Attention")
def self_attention(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    past: Tensor | None = None,
    score_bias: Tensor | None = None,
    past_sequence_length: Tensor | None = None,
    *,
    result_count: int,
    **options: Any,
) -> tuple[Tensor, Tensor]:
    widths = options.get("qkv_hidden_sizes") or [0]
    require(result_count < 2 or len(set(widths)) == 1, "a cache needs keys and values of one size")
    return attend_to_projections(plus(matmul(x, weight), bias), mask, past, score_bias, **options)


@microsoft_op("RotaryEmbedding")
def rotary_embedding(
    x: Tensor,
    positions: Tensor,
    cos: Tensor,
    sin: Tensor,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
    is_packed_batching: int = 0,
) -> Tensor:
    """Positions of rank 0 or 1 are one number: that of the first token."""
    _refuse(scale=scale != 1, is_packed_batching=is_packed_batching)
    if positions.ndim < 2:
        positions = iota(x.size(-2), 1, 2) + positions.reshape(())
    return standard.rotary_embedding(
        x,
        cos,
        sin,
        positions,
        interleaved=interleaved,
        rotary_embedding_dim=rotary_embedding_dim,
        num_heads=num_heads or x.size(-1) // (2 * cos.size(1)),
    )


def _appended(past: Tensor | None, new: Tensor, places: Tensor, length: Size) -> Tensor:
    """A cache of `length` tokens: the past, then the new ones at their `places`, then zeros."""
    batch, heads, _, width = new.shape
    cache = semantics.full((batch, heads, length, width), 0, new.dtype)
    if past is not None:
        is_past = iota(length, 2, 4) < places.narrow(1, 0, 1).reshape((batch, 1, 1, 1))
        cache = where(is_past, past.pad([0, 0], [length - past.size(2), 0]), cache)
    indices = [iota(batch, 0, 3), iota(heads, 1, 3), places.unsqueeze(1)]
    return cache.scatter(indices, new, wrap=False)


@microsoft_op("GroupQueryAttention")
def group_query_attention(
    query: Tensor,
    key: Tensor | None,
    value: Tensor | None,
    past_key: Tensor | None,
    past_value: Tensor | None,
    last_places: Tensor,
    total_length: Size,
    cos: Tensor | None = None,
    sin: Tensor | None = None,
    positions: Tensor | None = None,
    score_bias: Tensor | None = None,
    sinks: Tensor | None = None,
    k_scale: Tensor | None = None,
    v_scale: Tensor | None = None,
    query_norm: Tensor | None = None,
    key_norm: Tensor | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0.0,
    softcap: float = 0.0,
    local_window_size: int = -1,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    smooth_softmax: int = -1,
    qk_norm_epsilon: float = 1e-6,
) -> tuple[Tensor, ...]:
    """Each row of the batch has a past of its own length, which `last_places` tells."""
    _refuse(k_scale=k_scale, v_scale=v_scale)
    if key is None or value is None:
        width = query.size(2) // (num_heads + 2 * kv_num_heads)
        widths = [count * width for count in (num_heads, kv_num_heads, kv_num_heads)]
        query, key, value = joining.split_with_sizes(query, widths, 2)
    queries = split_heads(query, num_heads)
    key, value = split_heads(key, kv_num_heads), split_heads(value, kv_num_heads)
    if query_norm is not None and key_norm is not None:
        queries = rms_norm(queries, query_norm, epsilon=qk_norm_epsilon)[0]
        key = rms_norm(key, key_norm, epsilon=qk_norm_epsilon)[0]
    batch, count = query.shape[:2]
    last = last_places.to(DType.int64).reshape((batch, 1))
    places = (last + 1 - count).maximum(0) + iota(count)
    if do_rotary:
        if cos is None or sin is None:
            raise Rejected("`do_rotary` needs the tables of cosines and sines")
        turned: dict[str, Any] = {
            "interleaved": rotary_interleaved,
            "rotary_embedding_dim": 2 * cos.size(1),
        }
        at = places if positions is None else positions
        queries, key = (
            standard.rotary_embedding(x, cos, sin, at, **turned) for x in (queries, key)
        )
    length = sizes.maximum(total_length, 0 if past_key is None else past_key.size(2))
    key, value = (
        _appended(past_key, key, places, length),
        _appended(past_value, value, places, length),
    )

    scores = attention_scores(queries, for_each_head(key, queries), None, False, scale or None)
    scores = (scores / softcap).tanh() * softcap if softcap else scores
    if score_bias is not None:
        scores += score_bias.pad([0], [length - score_bias.size(3)])
    behind = places.reshape((batch, 1, count, 1)) - iota(length)
    is_seen = (behind >= 0) & (behind < local_window_size) if local_window_size > 0 else behind >= 0
    scores = where(is_seen, scores, -math.inf)
    if sinks is None and smooth_softmax != 1:
        weights = softmax(scores, -1)
    else:
        sink = 0.0 if sinks is None else sinks.reshape((num_heads, 1, 1))
        peak = scores.amax(-1, keepdim=True).maximum(sink)
        weights = (scores - peak).exp()
        weights /= weights.sum(-1, keepdim=True) + (sink - peak).exp()
    result = weights @ for_each_head(value, queries).to(weights.dtype)
    return join_heads(result).to(query.dtype), key, value
