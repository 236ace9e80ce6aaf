"""The two back ends share no code generator, so each is the other's oracle."""

from itertools import islice

import numba
import pytest
import torch
from exporting import Function, assert_same, copies
from test_opinfo import TOLERANCES, samples
from test_random_programs import random_program

import torchsmelt

ENTRIES = {torch.float32: 8, torch.int64: 4, torch.bool: 2, torch.bfloat16: 3, torch.float16: 3}
MOST_INTERPRETED_ELEMENTS = 2000


def outcomes(exported, inputs, jit):
    """For each back end, the results and the arguments after the call."""
    for backend in ("vector", "numba"):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(numba.config, "DISABLE_JIT", backend == "numba" and not jit)
            program = torchsmelt.compile(exported, backend=backend, cache_dir=False)
        arguments = copies(inputs)
        yield program(*arguments), arguments


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dtype", ENTRIES, ids=str)
def test_on_the_operator_database(dtype):
    compared = 0
    for number, (name, exported, inputs, _) in enumerate(islice(samples(dtype), ENTRIES[dtype])):
        jit = number % 7 == 1 or sum(x.numel() for x in inputs) > MOST_INTERPRETED_ELEMENTS
        both = outcomes(exported, inputs, jit)
        try:
            expected, _ = next(both)
        except torchsmelt.CompileError:
            continue
        for result, wanted in zip(next(both)[0], expected, strict=True):
            tolerance = dict.fromkeys(("rtol", "atol"), TOLERANCES.get(wanted.dtype, 0))
            message = f"{name}: {{}}".format
            torch.testing.assert_close(result, wanted, **tolerance, equal_nan=True, msg=message)
        compared += 1
    assert compared >= ENTRIES[dtype] // 2


@pytest.mark.parametrize("seed", range(5))
def test_on_random_programs(seed):
    function, inputs = random_program(seed)
    exported = torch.export.export(Function(function), copies(inputs))
    expected, results = outcomes(exported, inputs, jit=seed == 0)
    assert_same(results, expected)
