"""Sorting, selecting and searching."""

import torch
from torch import rand, randn

from .inputs import Workload, integers

_STABLE = {"stable": True}

WORKLOADS: dict[str, Workload] = {
    "sort_tiny_rows": lambda: (lambda x: x.sort(-1).values, randn(30_000, 5)),
    "sort_short_rows": lambda: (lambda x: x.sort(**_STABLE, descending=True), randn(4000, 32)),
    "sort_rows": lambda: (lambda x: x.sort(**_STABLE), randn(600, 200)),
    "sort_vocabulary": lambda: (lambda x: x.sort(**_STABLE, descending=True), randn(4, 32_000)),
    "sort_long": lambda: (lambda x: x.sort(**_STABLE), randn(1_000_000)),
    "sort_columns": lambda: (lambda x: x.sort(dim=0, **_STABLE), randn(1000, 128)),
    "sort_float64": lambda: (lambda x: x.sort(**_STABLE), randn(40, 3000).double()),
    "sort_bfloat16": lambda: (lambda x: x.sort(**_STABLE), randn(64, 2048).bfloat16()),
    "sort_sorted": lambda: (lambda x: x.sort(**_STABLE), randn(16, 8000).sort().values),
    "sort_bytes": lambda: (lambda x: x.sort(**_STABLE), integers(256, 300_000, dtype=torch.uint8)),
    "sort_int32": lambda: (lambda x: x.sort(**_STABLE), integers(2**31, 300_000).int()),
    "sort_hashes": lambda: (lambda x: x.sort(**_STABLE), integers(2**62, 300_000)),
    "argsort_experts": lambda: (lambda x: x.argsort(**_STABLE), integers(64, 100_000)),
    "topk_experts": lambda: (lambda x: x.topk(2), randn(16_000, 8)),
    "topk_many_experts": lambda: (lambda x: x.topk(8), randn(4000, 128)),
    "topk_classes": lambda: (lambda x: x.topk(5), randn(512, 1000)),
    "topk_beams": lambda: (lambda x: x.topk(8), randn(1, 4 * 128_000)),
    "topk_boxes": lambda: (lambda x: x.topk(2000).values, rand(2, 120_000)),
    "topk_half": lambda: (lambda x: x.topk(2048).values, randn(32, 4096)),
    "topk_nearest": lambda: (lambda x: x.topk(20, largest=False), rand(1024, 1024)),
    "topk_columns": lambda: (lambda x: x.topk(10, 0), randn(5000, 100)),
    "topk_rising": lambda: (lambda x: x.topk(40), randn(8, 30_000).sort().values),
    "topk_int": lambda: (lambda x: x.topk(100).values, integers(10**9, 500_000)),
    "topk_float16": lambda: (lambda x: x.topk(40).values, randn(8, 50_000).half()),
    "median_all": lambda: (lambda x: x.median(), randn(700, 900)),
    "median_rows": lambda: (lambda x: x.median(-1), randn(500, 777)),
    "median_filter": lambda: (lambda x: x.median(-1), randn(200, 200, 9)),
    "median_frames": lambda: (lambda x: x.median(0).values, integers(256, 25, 120, 160).byte()),
    "nanmedian": lambda: (lambda x: x.nanmedian(-1).values, randn(100, 3000).log()),
    "kthvalue": lambda: (lambda x: x.kthvalue(9000), randn(30, 10_000).double()),
    "quantile": lambda: (lambda x: x.quantile(0.995, -1), randn(8, 49_152)),
    "quantiles": lambda: (torch.quantile, randn(200_000), torch.linspace(0, 1, 11)),
    "mode": lambda: (lambda x: x.mode(-1).values, integers(10, 5000, 25)),
    "unique_ids": lambda: (torch.unique, integers(50_000, 64, 2048)),
    "unique_labels": lambda: (torch.unique, integers(21, 512, 512).byte()),
    "unique_floats": lambda: (torch.unique, randn(200_000)),
    "unique_counts": lambda: (
        lambda x: x.unique(return_inverse=True, return_counts=True),
        integers(10**6, 150_000),
    ),
    "unique_rows": lambda: (lambda x: x.unique(dim=0), integers(20, 10_000, 3)),
    "unique_consecutive": lambda: (torch.unique_consecutive, integers(3, 1_000_000)),
    "isin": lambda: (torch.isin, integers(10**6, 100_000), integers(10**6, 5000)),
    "isin_few": lambda: (torch.isin, integers(1000, 300_000), integers(1000, 6)),
    "searchsorted": lambda: (torch.searchsorted, rand(1_000_000).cumsum(0), rand(50_000) * 5e5),
    "searchsorted_rows": lambda: (
        torch.searchsorted,
        rand(1024, 64).cumsum(1),
        rand(1024, 128) * 32,
    ),
    "searchsorted_mid": lambda: (torch.searchsorted, rand(3000).cumsum(0), rand(400_000) * 1500),
    "bucketize": lambda: (torch.bucketize, randn(500_000), torch.linspace(-2, 2, 15)),
    "argmax_all": lambda: (torch.argmax, randn(2_000_000)),
    "argmax_classes": lambda: (lambda x: x.argmax(-1), randn(50_000, 10)),
    "argmax_channels": lambda: (lambda x: x.argmax(1), randn(1, 21, 256, 256)),
    "argmin_codes": lambda: (lambda x: x.min(-1), randn(2048, 512)),
    "argmax_int": lambda: (lambda x: x.argmax(-1), integers(50_000, 4000, 77)),
}
