"""Running sums, products and extremes."""

from torch import rand, randn

from .inputs import Workload, integers

WORKLOADS: dict[str, Workload] = {
    "cumsum_rows": lambda: (lambda x: x.cumsum(-1), randn(700, 900)),
    "cumsum_short_rows": lambda: (lambda x: x.cumsum(-1), randn(60_000, 12)),
    "cumsum_columns": lambda: (lambda x: x.cumsum(0), randn(1000, 600)),
    "cumsum_vector": lambda: (lambda x: x.cumsum(0), randn(800_000)),
    "cumsum_float64": lambda: (lambda x: x.cumsum(-1), randn(500, 1000).double()),
    "cumsum_bfloat16": lambda: (lambda x: x.cumsum(-1), rand(4000, 100).bfloat16()),
    "cumsum_of_a_mask": lambda: (lambda m: m.cumsum(-1), rand(256, 2048) < 0.5),
    "cumsum_integers": lambda: (lambda x: x.cumsum(0), integers(100, 600_000)),
    "cumsum_of_a_softmax": lambda: (lambda x: x.softmax(-1).cumsum(-1) > 0.9, randn(4, 50_000)),
    "cumprod": lambda: (lambda x: x.cumprod(-1), rand(4096, 128) * 0.1 + 0.95),
    "cummax": lambda: (lambda x: x.cummax(-1), randn(300, 1000)),
    "cummin_columns": lambda: (lambda x: x.cummin(0), randn(1000, 300)),
    "logcumsumexp_rows": lambda: (lambda x: x.logcumsumexp(-1), randn(200, 700)),
    "logcumsumexp_columns": lambda: (lambda x: x.logcumsumexp(0), randn(700, 200)),
    "logcumsumexp_vector": lambda: (lambda x: x.logcumsumexp(0), randn(200_000)),
}
