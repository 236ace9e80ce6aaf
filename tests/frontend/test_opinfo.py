"""A seeded slice of PyTorch's own operator test database, compiled through torch.export."""

import random

import pytest
import torch
from exporting import Function, copies
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

import torchsmelt

SEED = 0
ENTRIES = {torch.float32: 30, torch.int64: 8, torch.bool: 4, torch.bfloat16: 8, torch.float64: 4}
TOLERANCES = {torch.bfloat16: 5e-2, torch.float16: 1e-2, torch.float32: 1e-4, torch.float64: 1e-7}
LEAST_SHARE_COMPILED = 0.7


def captured(info, sample):
    """The exported sample, its inputs and eager's results; None if it has no one fixed answer."""
    leaves, layout = pytree.tree_flatten(((sample.input, *sample.args), sample.kwargs))
    inputs = tuple(leaf.detach() for leaf in leaves if torch.is_tensor(leaf))

    def function(*tensors):
        remaining = iter(tensors)
        filled = [next(remaining) if torch.is_tensor(leaf) else leaf for leaf in leaves]
        args, kwargs = layout.unflatten(filled)
        return [x for x in pytree.tree_leaves(info.op(*args, **kwargs)) if torch.is_tensor(x)]

    try:
        expected = function(*copies(inputs))
        exported = torch.export.export(Function(function), copies(inputs))
    except Exception:
        return None
    tags = (tag for node in exported.graph.nodes for tag in getattr(node.target, "tags", ()))
    is_judged = inputs and expected and torch.Tag.nondeterministic_seeded not in tags
    return (exported, inputs, expected) if is_judged else None


def samples(dtype):
    choose = random.Random(f"{SEED} {dtype}")
    for info in choose.sample(op_db, len(op_db)):
        is_fixed = not info.has_nondeterministic_output and "empty" not in info.name
        if is_fixed and dtype in info.supported_dtypes("cpu"):
            torch.manual_seed(SEED)
            candidates = list(info.sample_inputs("cpu", dtype))
            if candidates and (sample := captured(info, choose.choice(candidates))):
                yield info.full_name, *sample


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dtype", ENTRIES, ids=str)
def test_a_sample_is_right_or_refused(dtype):
    refused = []
    for _, (name, exported, inputs, expected) in zip(
        range(ENTRIES[dtype]), samples(dtype), strict=False
    ):
        try:
            program = torchsmelt.compile(exported, cache_dir=False)
        except torchsmelt.CompileError:
            refused.append(name)
            continue
        for result, wanted in zip(program(*copies(inputs)), expected, strict=True):
            tolerance = TOLERANCES.get(wanted.dtype, 0)
            torch.testing.assert_close(
                result,
                wanted,
                rtol=tolerance,
                atol=tolerance,
                equal_nan=True,
                msg=f"{name}: {{}}".format,
            )
    assert len(refused) <= (1 - LEAST_SHARE_COMPILED) * ENTRIES[dtype], refused
