"""A seeded slice of OpInfo, the operator test database, through export and torch.compile."""

import random
from itertools import islice

import pytest
import torch
from compiling import SEED, judge_all, seeded_slice
from exporting import Function, copies
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

import torchsmelt

ENTRIES = {torch.float32: 30, torch.int64: 8, torch.bool: 4, torch.bfloat16: 8, torch.float64: 4}
TOLERANCES = {torch.bfloat16: 5e-2, torch.float16: 1e-2, torch.float32: 1e-4, torch.float64: 1e-7}
ENTRIES_WITH_GRADIENTS = 20
LEAST_SHARE_COMPILED = 0.7


def as_function(info, sample):
    """The sample as a function of its tensors, and those tensors."""
    leaves, layout = pytree.tree_flatten(((sample.input, *sample.args), sample.kwargs))
    inputs = tuple(leaf.detach() for leaf in leaves if torch.is_tensor(leaf))

    def function(*tensors):
        remaining = iter(tensors)
        filled = [next(remaining) if torch.is_tensor(leaf) else leaf for leaf in leaves]
        args, kwargs = layout.unflatten(filled)
        return [x for x in pytree.tree_leaves(info.op(*args, **kwargs)) if torch.is_tensor(x)]

    return function, inputs


def captured(info, sample):
    """The exported sample, its inputs and eager's results; None if it has no one fixed answer."""
    function, inputs = as_function(info, sample)
    try:
        expected = function(*copies(inputs))
        exported = torch.export.export(Function(function), copies(inputs))
    except Exception:
        return None
    tags = (tag for node in exported.graph.nodes for tag in getattr(node.target, "tags", ()))
    is_judged = inputs and expected and torch.Tag.nondeterministic_seeded not in tags
    return (exported, inputs, expected) if is_judged else None


def entries(dtype):
    fixed = (i for i in op_db if not i.has_nondeterministic_output and "empty" not in i.name)
    return [info for info in fixed if dtype in info.supported_dtypes("cpu")]


def one_sample_each(infos, dtype, choose):
    for info in infos:
        torch.manual_seed(SEED)
        if candidates := list(info.sample_inputs("cpu", dtype)):
            yield info, choose.choice(candidates)


def samples(dtype):
    choose = random.Random(f"{SEED} {dtype}")
    infos = entries(dtype)
    for info, sample in one_sample_each(choose.sample(infos, len(infos)), dtype, choose):
        if found := captured(info, sample):
            yield info.full_name, *found


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dtype", ENTRIES, ids=str)
def test_a_sample_is_right_or_refused(pytestconfig, dtype):
    judged, refused = 0, []
    count = None if pytestconfig.getoption("--whole") else ENTRIES[dtype]
    for name, exported, inputs, expected in islice(samples(dtype), count):
        judged += 1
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
    assert judged >= ENTRIES[dtype]
    assert len(refused) <= (1 - LEAST_SHARE_COMPILED) * judged, refused


@pytest.mark.filterwarnings("ignore")
def test_a_sample_and_its_gradients_are_right_through_torch_compile(pytestconfig):
    choose = random.Random(SEED)
    infos = seeded_slice(pytestconfig, entries(torch.float32), ENTRIES_WITH_GRADIENTS, choose)

    def cases():
        for info, sample in one_sample_each(infos, torch.float32, choose):
            function, inputs = as_function(info, sample)
            yield info.full_name, Function(function), inputs

    judge_all(cases(), LEAST_SHARE_COMPILED)
