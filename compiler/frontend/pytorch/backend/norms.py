"""Decompositions for AOTAutograd, for norms of 16-bit inputs with float32 parameters.

Autocast makes these. PyTorch's CPU kernels keep their statistics in float32, while its type rules
say that they have 16 bits. With the input widened first, both agree.
"""

from functools import partial
from typing import Any

import torch

from torchsmelt.frontend.pytorch.graphs import aten


def _in_float32(op: Any, x: torch.Tensor, *others: Any) -> Any:
    dtypes = {each.dtype for each in (x, *others) if isinstance(each, torch.Tensor)}
    if x.dtype not in (torch.bfloat16, torch.float16) or torch.float32 not in dtypes:
        return NotImplemented
    first, *rest = op(*(a.float() if isinstance(a, torch.Tensor) else a for a in (x, *others)))
    return None if first is None else first.to(x.dtype), *rest


MIXED_PRECISION_NORMS = {
    op: partial(_in_float32, op)
    for op in (
        aten._native_batch_norm_legit.no_stats,
        aten._native_batch_norm_legit_functional.default,
        aten._native_batch_norm_legit_no_training.default,
        aten.native_batch_norm_backward.default,
        aten.native_group_norm.default,
        aten.native_group_norm_backward.default,
        aten.native_layer_norm.default,
        aten.native_layer_norm_backward.default,
    )
}
