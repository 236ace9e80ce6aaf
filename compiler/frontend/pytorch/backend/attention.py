"""Training attention with dropout in memory that is linear in the length.

PyTorch's CPU kernel has no dropout, so autograd would keep every weight and its mask. Here each
row draws one key, of which its mask is a hash, and the backward pass computes both again.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule
from torch.fx.experimental.symbolic_shapes import guard_or_false, statically_known_true
from torch.nn import functional
from torch.overrides import TorchFunctionMode, redispatch_function

_ATTENDING = (functional.scaled_dot_product_attention, functional.multi_head_attention_forward)
_MOST_KEYS_KEPT = 32
# As signed numbers: the golden ratio, and the rounds of Wellons's lowbias32 hash.
_STEP, _ROUNDS = -0x61C88647, ((16, 0x7FEB352D), (15, -0x7B935975))


def recompute_dropped_weights(module: GraphModule) -> None:
    """Edit a graph of Dynamo's, and its subgraphs."""
    for each in module.modules():
        if isinstance(each, GraphModule):
            for node in each.graph.nodes:
                if node.op == "call_function" and any(node.target is f for f in _ATTENDING):
                    node.target = _intercepted(node.target)
            each.recompile()


def _intercepted(function: Callable[..., Any]) -> Callable[..., Any]:
    def attend(*args: Any, **kwargs: Any) -> Any:
        with _Interception():
            return function(*args, **kwargs)

    return attend


class _Interception(TorchFunctionMode):
    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is functional.multi_head_attention_forward:
            with self:
                return redispatch_function(func, types, args, kwargs)  # type: ignore[no-untyped-call]
        is_attention = func is functional.scaled_dot_product_attention and torch.is_grad_enabled()
        ours = _with_dropout(*args, **kwargs) if is_attention else None
        return func(*args, **kwargs) if ours is None else ours


def _with_dropout(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor | None:
    """None where PyTorch's own decomposition is to serve."""
    if not 0 < (dropout_p := float(dropout_p)) < 1:
        return None
    if not any(x.requires_grad for x in (query, key, value)):
        return None
    if statically_known_true(key.size(-2) <= _MOST_KEYS_KEPT) or torch.is_autocast_enabled("cpu"):
        return None
    if not all(x.is_cpu and x.ndim == 4 and not x.is_nested for x in (query, key, value)):
        return None
    is_transformed = torch._C._are_functorch_transforms_active()
    if is_transformed or (attn_mask is not None and attn_mask.requires_grad):
        return None
    if enable_gqa:
        key, value = (x.repeat_interleave(query.size(1) // x.size(1), 1) for x in (key, value))
    if not all(guard_or_false(x.size(d) == query.size(d)) for x in (key, value) for d in (0, 1)):
        return None
    wide = torch.promote_types(query.dtype, torch.float32)
    scaled = query.to(wide) * (1 / math.sqrt(query.size(-1)) if scale is None else scale)
    operands = scaled, key.to(wide), value.to(wide), attn_mask, dropout_p, is_causal
    result: Tensor = _DroppedAttention.apply(*operands)  # type: ignore[no-untyped-call]
    return result.to(query.dtype)


class _DroppedAttention(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        mask: Tensor | None,
        dropout: float,
        is_causal: bool,
    ) -> Tensor:
        scores = _scores(query, key, mask, is_causal)
        peak = scores.amax(-1, keepdim=True)
        is_masked = peak == -math.inf
        peak = torch.where(is_masked, 0, peak)
        weights = (scores - peak).exp()
        share = torch.where(is_masked, 0, 1 / weights.sum(-1, keepdim=True))
        seeds = (torch.rand_like(peak, dtype=torch.float64) * 2**32 - 2**31).floor().int()
        result = _kept(weights, seeds, dropout) @ value * (share / (1 - dropout))
        ctx.save_for_backward(query, key, value, mask, result, peak, share, seeds)
        ctx.options = dropout, is_causal
        return result

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        query, key, value, mask, result, peak, share, seeds = ctx.saved_tensors
        (grad,), (dropout, is_causal) = grads, ctx.options
        weights = (_scores(query, key, mask, is_causal) - peak).exp()
        kept, scaled = _kept(weights, seeds, dropout), grad * (share / (1 - dropout))
        mean = (grad * result).sum(-1, keepdim=True) * share
        grad_scores = kept * (scaled @ value.mT) - weights * mean
        return grad_scores @ key, grad_scores.mT @ query, kept.mT @ scaled, None, None, None


def _scores(query: Tensor, key: Tensor, mask: Tensor | None, is_causal: bool) -> Tensor:
    scores = query @ key.mT
    if mask is not None:
        bias = torch.where(mask, 0, -math.inf) if mask.dtype is torch.bool else mask
        scores = scores + bias.to(scores.dtype)
    if is_causal:
        rows, columns = (torch.arange(count) for count in scores.shape[-2:])
        scores = torch.where(columns <= rows[:, None], scores, -math.inf)
    return scores


def _kept(weights: Tensor, seeds: Tensor, dropout: float) -> Tensor:
    bits = seeds + torch.arange(weights.size(-1), dtype=torch.int32) * _STEP
    for shift, multiplier in _ROUNDS:
        bits = (bits ^ ((bits >> shift) & ((1 << 32 - shift) - 1))) * multiplier
    return torch.where(bits >= int(dropout * 2**32) - 2**31, weights, 0)
