"""Reductions and norms, along long, short and leading axes."""

import torch
import torch.nn.functional as F
from torch import nn, randn

from .inputs import Workload, channels_last, integers

WORKLOADS: dict[str, Workload] = {
    "mean_middle": lambda: (lambda x: x.mean(1), randn(32, 200, 384)),
    "sum_short": lambda: (lambda x: x.sum(-1), randn(250_000, 5)),
    "sum_columns": lambda: (lambda x: x.sum(0), randn(300_000, 3)),
    "sum_outer_axes": lambda: (lambda x: x.sum((0, 2, 3)), randn(16, 96, 28, 28)),
    "max_columns": lambda: (lambda x: x.max(0), randn(1500, 700)),
    "min_and_max": lambda: (torch.aminmax, randn(2_000_000)),
    "variance": lambda: (lambda x: torch.var_mean(x, 0), randn(3000, 600)),
    "count": lambda: (lambda x: (x > 0).sum(-1), randn(1000, 2000)),
    "any": lambda: (lambda x: x.any(-1), randn(2000, 2000) > 3),
    "logsumexp": lambda: (lambda x: x.logsumexp(1), randn(64, 100, 200)),
    "softmax_classes": lambda: (lambda x: x.softmax(1), randn(2, 21, 128, 128)),
    "softmax_short": lambda: (lambda x: x.softmax(-1), randn(100_000, 6)),
    "softmax_float64": lambda: (lambda x: x.log_softmax(-1), randn(500, 1000).double()),
    "normalize": lambda: (lambda x: F.normalize(x, dim=-1), randn(200_000, 4)),
    "instance_norm": lambda: (nn.InstanceNorm2d(48, affine=True), randn(2, 48, 100, 100)),
    "group_norm_last": lambda: (nn.GroupNorm(8, 64), channels_last(2, 64, 80, 80)),
    "rms_norm_bfloat16": lambda: (nn.RMSNorm(1024).bfloat16(), randn(1000, 1024).bfloat16()),
    "local_response": lambda: (nn.LocalResponseNorm(5), randn(2, 96, 55, 55)),
    "pixel_loss": lambda: (F.cross_entropy, randn(2, 19, 128, 128), integers(19, 2, 128, 128)),
}
