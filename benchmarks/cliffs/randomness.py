"""Drawing random numbers."""

import torch
import torch.nn.functional as F
from torch import rand, randn

from .inputs import Workload

WORKLOADS: dict[str, Workload] = {
    "rand": lambda: (torch.rand_like, rand(700, 900)),
    "rand_float64": lambda: (torch.rand_like, rand(400_000).double()),
    "randn": lambda: (lambda x: x + 0.1 * torch.randn_like(x), randn(4, 4, 128, 128)),
    "randn_float64": lambda: (torch.randn_like, randn(200_000).double()),
    "randn_bfloat16": lambda: (torch.randn_like, randn(300, 1000).bfloat16()),
    "randint": lambda: (lambda x: torch.randint(1000, x.shape), rand(300_000)),
    "bernoulli": lambda: (torch.bernoulli, rand(500, 1000)),
    "exponential": lambda: (lambda x: torch.empty_like(x).exponential_(), rand(200_000)),
    "dropout": lambda: (lambda x: F.dropout(x, 0.5), randn(8, 128, 768)),
    "dropout_channels": lambda: (lambda x: F.dropout2d(x, 0.2), randn(8, 64, 40, 40)),
    "randint_wide": lambda: (lambda x: torch.randint(2**40, x.shape), rand(300_000)),
    "dropout_bfloat16": lambda: (lambda x: F.dropout(x, 0.1), randn(500_000).bfloat16()),
    "multinomial_rows": lambda: (lambda x: x.multinomial(1), rand(20_000, 6)),
    "gumbel_softmax": lambda: (F.gumbel_softmax, randn(512, 320)),
    "randperm": lambda: (lambda x: torch.randperm(len(x)), rand(1_000_000)),
    "randperm_short": lambda: (lambda x: x[torch.randperm(len(x))], randn(5000, 4)),
    "multinomial_token": lambda: (lambda x: x.multinomial(1), rand(4, 50_000)),
    "multinomial_distinct": lambda: (lambda x: x.multinomial(64), rand(16, 10_000)),
    "multinomial_replaced": lambda: (lambda x: x.multinomial(50_000, True), rand(20_000)),
}
