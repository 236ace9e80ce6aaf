"""Reading and writing at positions that other tensors give."""

import torch
from torch import nn, rand, randn

from .inputs import Workload, integers


def put(x: torch.Tensor, where: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    y = x.clone()
    y[where] = values
    return y


def masked_put(share: float, *shape: int, row: tuple[int, ...] = ()) -> tuple:
    mask = rand(shape) < share
    return put, randn(*shape, *row), mask, randn(int(mask.sum()), *row)


def bags(mode: str, width: int, length: int) -> tuple:
    table = nn.EmbeddingBag(30_000, width, mode=mode)
    return table, integers(30_000, 30_000), torch.arange(0, 30_000, length)


def weighted_bags() -> tuple:
    offsets = integers(30_000, 2000).sort().values * (torch.arange(2000) > 0)
    return nn.EmbeddingBag(30_000, 48, mode="sum"), integers(30_000, 30_000), offsets, rand(30_000)


WORKLOADS: dict[str, Workload] = {
    "gather_rows": lambda: (
        lambda x, i: x.gather(1, i),
        randn(512, 1000),
        integers(1000, 512, 600),
    ),
    "gather_columns": lambda: (
        lambda x, i: x.gather(0, i),
        randn(1000, 128),
        integers(1000, 2000, 128),
    ),
    "index_select_rows": lambda: (
        lambda x, i: x.index_select(0, i),
        randn(20_000, 96),
        integers(20_000, 10_000),
    ),
    "index_select_columns": lambda: (
        lambda x, i: x.index_select(1, i),
        randn(512, 1000),
        integers(1000, 600),
    ),
    "index_select_points": lambda: (lambda x, i: x[i], randn(50_000, 3), integers(50_000, 200_000)),
    "take_bytes": lambda: (
        lambda table, x: table[x.long()],
        integers(256, 256, dtype=torch.uint8),
        integers(256, 600_000, dtype=torch.uint8),
    ),
    "scatter_add_columns": lambda: (
        lambda x, i, v: x.scatter_add(0, i, v),
        randn(700, 48),
        integers(700, 9000, 48),
        randn(9000, 48),
    ),
    "scatter_add_rows": lambda: (
        lambda x, i, v: x.scatter_add(1, i, v),
        randn(256, 500),
        integers(500, 256, 2000),
        randn(256, 2000),
    ),
    "scatter_add_messages": lambda: (
        lambda x, i, v: x.scatter_add(0, i[:, None].expand_as(v), v),
        randn(5000, 32),
        integers(5000, 30_000),
        randn(30_000, 32),
    ),
    "scatter_amax": lambda: (
        lambda x, i, v: x.scatter_reduce(0, i, v, "amax"),
        randn(5000),
        integers(5000, 400_000),
        randn(400_000),
    ),
    "index_add": lambda: (
        lambda x, i, v: x.index_add(0, i, v),
        randn(3000, 64),
        integers(3000, 20_000),
        randn(20_000, 64),
    ),
    "index_add_bfloat16_in_place": lambda: (
        lambda x, i, v: x.index_add_(0, i, v)[0, 0] * 0,
        randn(20_000, 128).bfloat16(),
        torch.randperm(20_000)[:500],
        randn(500, 128).bfloat16(),
    ),
    "put_columns": lambda: (
        lambda x, i, v: x.index_copy(1, i, v),
        randn(512, 1000),
        torch.randperm(1000)[:600],
        randn(512, 600),
    ),
    "put_by_mask": lambda: masked_put(0.4, 600, 700),
    "put_by_sparse_mask": lambda: masked_put(0.01, 600, 700),
    "put_rows_by_mask": lambda: masked_put(0.3, 8, 1000, row=(64,)),
    "masked_scatter": lambda: (
        torch.masked_scatter,
        randn(600, 700),
        rand(600, 700) < 0.3,
        randn(600, 700),
    ),
    "masked_scatter_rows": lambda: (
        torch.masked_scatter,
        randn(2000, 256),
        rand(2000, 1) < 0.3,
        randn(2000, 256),
    ),
    "select_by_mask": lambda: (lambda x: x[x > 0], randn(600, 700)),
    "select_rows_by_mask": lambda: (lambda x, m: x[m], randn(15_000, 96), rand(15_000) < 0.6),
    "masked_select": lambda: (torch.masked_select, randn(600, 700), rand(600, 700) < 0.1),
    "nonzero_sparse": lambda: (torch.nonzero, rand(1500, 1100) < 0.005),
    "nonzero_dense": lambda: (torch.nonzero, randn(40, 100, 100).relu()),
    "bincount": lambda: (torch.bincount, integers(500, 700_000)),
    "bincount_of_bytes": lambda: (torch.bincount, integers(256, 700_000, dtype=torch.uint8)),
    "bincount_weighted": lambda: (torch.bincount, integers(5000, 500_000), rand(500_000)),
    "bags_sum": lambda: bags("sum", 96, 15),
    "bags_mean": lambda: bags("mean", 32, 40),
    "bags_max": lambda: bags("max", 64, 10),
    "bags_weighted": weighted_bags,
    "bags_of_equal_length": lambda: (nn.EmbeddingBag(30_000, 64), integers(30_000, 2000, 16)),
    "repeat_rows": lambda: (
        lambda x, n: x.repeat_interleave(n, 0),
        randn(4000, 80),
        integers(9, 4000),
    ),
    "repeat_elements": lambda: (torch.repeat_interleave, randn(100_000), integers(6, 100_000)),
    "repeat_long_runs": lambda: (torch.repeat_interleave, randn(2000), integers(400, 2000)),
    "stack_many": lambda: (lambda *xs: torch.stack(xs), *(randn(48, 600) for _ in range(50))),
    "stack_last": lambda: (lambda *xs: torch.stack(xs, -1), *(randn(100, 600) for _ in range(8))),
}
