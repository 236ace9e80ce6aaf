"""What the tests of attention share: operands, a reference, and ways to compile and compare."""

import math

import torch
import torch.nn.functional as F
from test_schedules import Function

import torchsmelt

LOWEST = torch.finfo(torch.float32).min
sdpa = F.scaled_dot_product_attention


def distance(q, k, start=0):
    """How far each key lies before each query."""
    return (torch.arange(q.size(-2)) + start)[:, None] - torch.arange(k.size(-2))


def by_hand(q, k, v, masked):
    k, v = (x.repeat_interleave(q.size(1) // k.size(1), 1) for x in (k, v))
    return masked(q @ k.mT / math.sqrt(q.size(-1))).softmax(-1) @ v


def filled(excluded, value):
    return lambda scores: scores.masked_fill(excluded, value)


def operands(rows, keys, heads=(4, 2), dtype=torch.float32):
    lengths = zip((heads[0], heads[1], heads[1]), (rows, keys, keys), strict=True)
    return [torch.randn(2, count, length, 24, dtype=dtype) for count, length in lengths]


def export(function, *inputs, dynamic=None):
    return torch.export.export(Function(function), inputs, dynamic_shapes=dynamic and (dynamic,))


def lowered(exported):
    module = torchsmelt.import_model(exported)
    passes = ["torch-function-to-torch-backend-pipeline", "torch-backend-to-kernels-pipeline"]
    torchsmelt.PassManager(passes).run(module)
    return module


def kernels(exported):
    return torchsmelt.to_text(lowered(exported), resources=False)


def assert_agrees(program, function, *inputs, tolerance=2e-5):
    torch.testing.assert_close(
        program(*inputs), function(*inputs), rtol=tolerance, atol=tolerance, equal_nan=True
    )
