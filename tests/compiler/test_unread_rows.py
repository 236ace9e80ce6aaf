"""Rows of a product that no result reads are not computed."""

import pytest
import torch
import torch.nn.functional as F
from attention_harness import assert_agrees, export
from torch.export import Dim

import torchsmelt

whole = pytest.mark.whole


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("part", [-1, pytest.param(slice(2, 4), marks=whole)])
def test_only_the_rows_that_are_read_are_computed(part):
    first, second = torch.randn(2, 16, 16) / 4

    def function(x):
        hidden = F.rms_norm(x + (x @ first).relu(), [16])
        return (hidden @ second + hidden).log_softmax(-1)[:, part]

    exported = export(function, torch.randn(2, 9, 16), dynamic=({1: Dim("rows", min=5)},))
    program = torchsmelt.compile(exported, threads=1)
    assert_agrees(program, function, torch.randn(2, 5000, 16))
    assert program.memory.arena_bytes < 5000


LOOKUPS = {
    "a row of each": lambda y, at: y[torch.arange(y.size(0)), at],
    "the same rows of all": lambda y, at: y[:, at].softmax(-1),
    "gathered": lambda y, at: y.gather(1, at.abs()[:, None, None].expand(-1, 1, y.size(2))),
}


@pytest.mark.parametrize(
    "name",
    [name if name == "a row of each" else pytest.param(name, marks=whole) for name in LOOKUPS],
)
def test_only_the_rows_that_are_looked_up_are_computed(name):
    weight, at = torch.randn(16, 300), torch.tensor([7, -2])

    def function(x, at):
        return LOOKUPS[name]((x.exp() @ weight).tanh() + torch.arange(x.size(1))[:, None], at)

    exported = export(function, torch.randn(2, 9, 16), at, dynamic=({1: Dim("rows")}, None))
    program = torchsmelt.compile(exported, threads=1)
    assert_agrees(program, function, torch.randn(2, 500, 16), at, tolerance=1e-4)
    assert program.memory.arena_bytes < 60_000
    with pytest.raises(torchsmelt.RunError, match="out of range"):
        program(torch.randn(2, 7, 16), at)
