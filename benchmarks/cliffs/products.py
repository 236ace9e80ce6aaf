"""Products of odd shapes and dtypes, with no constant operand."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import randn

from .inputs import Workload, integers

WORKLOADS: dict[str, Workload] = {
    "rotations": lambda: (torch.bmm, randn(50_000, 3, 3), randn(50_000, 3, 1)),
    "small_batches": lambda: (torch.bmm, randn(2000, 12, 8), randn(2000, 8, 12)),
    "points": lambda: (torch.mm, randn(200_000, 3), randn(3, 3)),
    "gram": lambda: (lambda x: x.T @ x, randn(20_000, 24)),
    "vector_matrix": lambda: (torch.matmul, randn(1500), randn(1500, 3000)),
    "few_rows": lambda: (torch.mm, randn(4, 2048), randn(2048, 2048)),
    "pairs": lambda: (F.pdist, randn(400, 64)),
    "dot": lambda: (torch.dot, randn(1_000_000), randn(1_000_000)),
    "square": lambda: (torch.mm, randn(500, 500), randn(500, 500)),
    "transposed": lambda: (lambda x, y: x @ y.T, randn(300, 700), randn(400, 700)),
    "float64": lambda: (torch.bmm, randn(8, 150, 200).double(), randn(8, 200, 100).double()),
    "float16": lambda: (torch.mm, randn(128, 256).half(), randn(256, 192).half()),
    "int32": lambda: (torch.mm, *(integers(99, 200, 200, dtype=torch.int32) for _ in "xy")),
    "int8": lambda: (torch._int_mm, *(integers(99, 400, 400, dtype=torch.int8) for _ in "xy")),
    "kron": lambda: (torch.kron, randn(40, 40), randn(30, 30)),
    "chain": lambda: (partial(torch.einsum, "ij,jk,kl->il"), *(randn(256, 256) for _ in "xyz")),
    "bilinear": lambda: (F.bilinear, randn(128, 48), randn(128, 80), randn(32, 48, 80)),
    "manhattan": lambda: (partial(torch.cdist, p=1.0), randn(300, 64), randn(400, 64)),
    "distances": lambda: (torch.cdist, randn(4, 600, 3), randn(4, 700, 3)),
    "cosine": lambda: (F.cosine_similarity, randn(4000, 256), randn(4000, 256)),
}
