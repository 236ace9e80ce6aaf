"""Attention, and the other layers that mix the tokens of a sequence."""

import math
import operator

from torchsmelt.dialects import semantics
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.onnx.operands import element_type, one_of
from torchsmelt.dialects.onnx.registry import onnx_op
from torchsmelt.dialects.onnx.windows import conv
from torchsmelt.dialects.operators import activations, joining
from torchsmelt.dialects.operators.attention import attention_scores, for_each_head, safe_softmax
from torchsmelt.dialects.operators.resampling import widened
from torchsmelt.dialects.semantics import DType, Size, Tensor, concatenate, iota, require, where


def split_heads(x: Tensor, count: Size) -> Tensor:
    """From [batch, tokens, heads * width] to [batch, heads, tokens, width], unless it is so."""
    require(x.ndim in (3, 4), f"expected a tensor of rank 3 or 4, got rank {x.ndim}")
    if x.ndim == 4:
        return x
    require(count >= 1, "a tensor of rank 3 needs its number of heads")
    return x.unflatten(2, [count, -1]).transpose(1, 2)


def join_heads(x: Tensor) -> Tensor:
    return x.transpose(1, 2).flatten(2)


@onnx_op("Attention", since=23)
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    lengths: Tensor | None = None,
    *,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    scale: float | None = None,
    softcap: float = 0.0,
    is_causal: int = 0,
    left_window_size: int = -1,
    right_window_size: int = -1,
    qk_matmul_output_mode: int = 0,
    softmax_precision: int = 1,
) -> tuple[Tensor, ...]:
    require((past_key is None) == (past_value is None), "expected past keys and values, or neither")
    require(0 <= qk_matmul_output_mode <= 3, "`qk_matmul_output_mode` must be from 0 to 3")
    queries = split_heads(query, q_num_heads)
    key, value = split_heads(key, kv_num_heads), split_heads(value, kv_num_heads)
    offset: Tensor | Size = 0
    if past_key is not None and past_value is not None:
        key, value = concatenate([past_key, key], 2), concatenate([past_value, value], 2)
        offset = past_key.shape[2]
    raw = attention_scores(queries, for_each_head(key, queries), None, False, scale)
    capped = scores = (raw / softcap).tanh() * softcap if softcap else raw
    if mask is not None:
        bias = where(mask, 0.0, -math.inf) if mask.dtype is DType.bool else mask
        scores += bias.to(raw.dtype).pad([0], [key.shape[2] - mask.size(-1)], -math.inf)
    if lengths is not None:
        lengths = lengths.reshape((lengths.numel(), 1, 1, 1))
        scores = where(iota(key.shape[2]) < lengths, scores, -math.inf)
        offset = lengths - queries.shape[2] if past_key is None else offset
    ahead = joining.diagonal_offsets(queries.shape[2], key.shape[2]) - offset
    if is_causal or right_window_size >= 0:
        scores = where(ahead <= (0 if is_causal else right_window_size), scores, -math.inf)
    if left_window_size >= 0:
        scores = where(ahead >= -left_window_size, scores, -math.inf)
    is_precise = element_type(softmax_precision) is DType.float64
    weights = safe_softmax(scores, -1, DType.float64 if is_precise else None).to(raw.dtype)
    result = (weights @ for_each_head(value, queries).to(raw.dtype)).to(query.dtype)
    shown = (raw, capped, scores, weights)[qk_matmul_output_mode].to(query.dtype)
    return join_heads(result) if query.ndim == 3 else result, key, value, shown


@onnx_op("RotaryEmbedding", since=23)
def rotary_embedding(
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    positions: Tensor | None = None,
    *,
    interleaved: int = 0,
    rotary_embedding_dim: Size = 0,
    num_heads: Size = 0,
) -> Tensor:
    heads = split_heads(x, num_heads)
    width = heads.shape[3] if rotary_embedding_dim == 0 else rotary_embedding_dim
    semantics.same_size(2 * cos.size(-1), width, f"expected an angle for each pair of {width}")
    cos, sin = ((t if positions is None else t.index([positions])).unsqueeze(1) for t in (cos, sin))
    pairs = heads.narrow(3, 0, width).unflatten(3, [-1, 2] if interleaved else [2, -1])
    dim = 4 if interleaved else 3
    real, imaginary = joining.unbind(pairs, dim)
    turned = joining.stack([cos * real - sin * imaginary, sin * real + cos * imaginary], dim)
    result = concatenate([turned.flatten(3), heads.narrow(3, width, heads.shape[3] - width)], 3)
    return join_heads(result) if x.ndim == 3 else result


@onnx_op("LinearAttention", since=27)
def linear_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    past: Tensor | None = None,
    decay: Tensor | None = None,
    beta: Tensor | None = None,
    *,
    q_num_heads: int,
    kv_num_heads: int,
    v_num_heads: int = 0,
    scale: float = 0.0,
    update_rule: str = "gated_delta",
    chunk_size: int = 64,
    result_count: int,
) -> tuple[Tensor, ...]:
    rule = one_of("update_rule", update_rule, "linear", "gated", "delta", "gated_delta")
    given = (decay is not None) + 2 * (beta is not None)
    require(rule == given, f"the inputs `decay` and `beta` do not suit the rule {update_rule}")
    values = split_heads(widened(value), v_num_heads or kv_num_heads)
    keys = for_each_head(split_heads(widened(key), kv_num_heads), values)
    queries = split_heads(widened(query), q_num_heads)
    queries = for_each_head(queries, values) if v_num_heads else queries
    batch, heads, length, depth = keys.shape
    queries = queries.unflatten(1, [heads, -1]) * (scale or semantics.number(depth) ** -0.5)
    shape, dtype = (batch, heads, depth, values.shape[3]), (query if past is None else past).dtype

    def step(time: Size, state: Tensor, outputs: Tensor, *states: Tensor) -> list[Tensor]:
        k, update, place = keys.narrow(2, time, 1), values.narrow(2, time, 1), iota(1) + time
        if decay is not None:
            state *= split_heads(widened(decay), heads).narrow(2, time, 1).transpose(2, 3).exp()
        if beta is not None:
            update = split_heads(beta, beta.size(2)).narrow(2, time, 1) * (update - k @ state)
        state += k.transpose(2, 3) * update
        outputs = outputs.scatter([place], queries.select(3, time) @ state)
        return [state, outputs, *(each.scatter([place], state) for each in states)]

    first = semantics.full(shape, 0 if past is None else past, keys.dtype)
    empty = semantics.full((length, *queries.shape[:3], shape[3]), 0, keys.dtype)
    history = [semantics.full((length, *shape), 0, dtype)] * (result_count > 2)
    state, outputs, *history = semantics.loop(length, step, first, empty, *history)
    result = outputs.transpose(0, 1).flatten(2).to(query.dtype)
    return result, state.to(dtype), *(each.transpose(0, 1) for each in history)


@onnx_op("CausalConvWithState", since=27)
def causal_conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    past: Tensor | None = None,
    *,
    dilation: int = 1,
    activation: str = "none",
) -> tuple[Tensor, Tensor]:
    channels, length = operator.index(weight.size(0)), x.size(2)
    kept = (weight.size(2) - 1) * dilation
    whole = x.pad([kept], [0]) if past is None else concatenate([past, x], 2)
    # A convolution needs one whole window, also where the input is empty.
    padded = whole.pad([0], [1 - sizes.minimum(length, 1)])
    result = conv(padded, weight, bias, group=channels, dilations=[dilation])
    if one_of("activation", activation, "none", "silu", "swish"):
        result = activations.silu(result)
    return result.narrow(2, 0, length), whole.narrow(2, length, kept)
