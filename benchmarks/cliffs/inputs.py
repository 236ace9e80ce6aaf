"""What a workload is, and ways to make its arguments."""

from collections.abc import Callable

import torch

Workload = Callable[[], tuple]
"""Makes a function or a module, followed by its arguments."""


def integers(high: int, *shape: int, dtype: torch.dtype = torch.int64) -> torch.Tensor:
    return torch.randint(high, shape, dtype=dtype)


def channels_last(*shape: int) -> torch.Tensor:
    return torch.randn(shape[0], *shape[2:], shape[1]).movedim(-1, 1)
