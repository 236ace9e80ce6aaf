"""Attention under masks, whose cost should follow the scores that are open."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from engines import OURS
from timing import in_turns
from torch.nn.functional import scaled_dot_product_attention

Attend = Callable[..., torch.Tensor]

_HEADS, _KEY_HEADS, _WIDTH = 9, 3, 64


def _at_position(window: int) -> Attend:
    def attend(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, at: torch.Tensor) -> torch.Tensor:
        behind = (torch.arange(q.size(2)) + at)[:, None] - torch.arange(k.size(2))
        is_open = (behind >= 0) & (behind < window)
        return scaled_dot_product_attention(q, k, v, is_open, enable_gqa=True)

    return attend


def _plain(**options: float) -> Attend:
    return lambda q, k, v, at: scaled_dot_product_attention(q, k, v, enable_gqa=True, **options)


# The function, the numbers of queries and keys, the first query's position, and whether it trains.
_CASES: dict[str, tuple[Attend, int, int, int, bool]] = {
    "A step at 127, in a cache of 128": (_at_position(1 << 20), 1, 128, 127, False),
    "A step at 127, in a cache of 32,768": (_at_position(1 << 20), 1, 32768, 127, False),
    "2,048 tokens, no mask": (_plain(), 2048, 2048, 0, False),
    "2,048 tokens, causal": (_plain(is_causal=True), 2048, 2048, 0, False),
    "2,048 tokens, a window of 256": (_at_position(256), 2048, 2048, 0, False),
    "Training, causal": (_plain(is_causal=True), 2048, 2048, 0, True),
    "Training, causal, dropout": (_plain(is_causal=True, dropout_p=0.1), 2048, 2048, 0, True),
}


def rows() -> Iterator[list[str]]:
    yield ["case", f"{OURS} ms", "eager ms"]
    for name, (attend, queries, keys, position, trains) in _CASES.items():
        shapes = (_HEADS, queries), (_KEY_HEADS, keys), (_KEY_HEADS, keys)
        qkv = [torch.randn(1, *shape, _WIDTH, requires_grad=trains) for shape in shapes]
        torch.compiler.reset()
        engines = {OURS: torch.compile(attend, backend="smelt"), "eager": attend}
        at = torch.tensor(position)
        runs = {engine: partial(_call, function, qkv, at) for engine, function in engines.items()}
        yield [name, *(f"{seconds * 1e3:.3g}" for seconds in in_turns(runs, rounds=2).values())]


def _call(attend: Attend, qkv: list[torch.Tensor], at: torch.Tensor) -> None:
    with torch.set_grad_enabled(qkv[0].requires_grad):
        result = attend(*qkv, at)
        if result.requires_grad:
            torch.autograd.grad(result, qkv, result.detach())
