"""Programs with views and mutation give eager's results once they have value semantics."""

import itertools
import re

import numpy as np
import pytest
import torch
from mutating_programs import FLAGS, SHAPES, Program

from torchsmelt import CompileError, PassManager, parse, to_text
from torchsmelt.passes.torch.interpreter import interpret

PIPELINE = "torch-function-to-torch-backend-pipeline"


def agrees_with_eager(program):
    """False if the program is refused because a write is in doubt."""
    module = parse(str(program))
    try:
        PassManager(PIPELINE).run(module)
    except CompileError as refusal:
        assert re.search("may or may not reach|strides", str(refusal)), f"{refusal}\n{program}"
        return False
    assert "!torch.tensor" not in to_text(module)
    settings = itertools.product((False, True), repeat=FLAGS)
    for flags in settings if program.control_flow else [next(settings)]:
        theirs = [torch.randperm(np.prod(shape)).float().view(shape) for shape in SHAPES]
        ours = [tensor.numpy().copy() for tensor in theirs]
        expected = [*program.run(*theirs, *flags), *theirs]
        for got, wanted in zip([*interpret(module, *ours, *flags), *ours], expected, strict=True):
            np.testing.assert_array_equal(got, wanted.numpy(), str(program), strict=True)
    return True


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("seed", range(40))
def test_writes_through_sure_views_are_never_refused(seed):
    assert agrees_with_eager(Program(seed, control_flow=False, may_copy=False))


@pytest.mark.parametrize(
    ("control_flow", "may_copy", "share"),
    [(False, True, 0.9), (True, False, 0.7), (True, True, 0.6)],
)
def test_a_write_in_doubt_is_refused_and_any_other_is_right(control_flow, may_copy, share):
    programs = [Program(seed, control_flow=control_flow, may_copy=may_copy) for seed in range(40)]
    assert np.mean([agrees_with_eager(program) for program in programs]) >= share
