"""The sort is stable, takes NaN as the largest key, and is shared among threads by rows."""

import pytest
import torch

import torchsmelt


class Sort(torch.nn.Module):
    def forward(self, x):
        return x.argsort(dim=1, stable=True), x.argsort(dim=0, descending=True, stable=True)


def keys(shape, dtype):
    choices = torch.tensor([0.0, -0.0, 1, 2, -3, 7, torch.nan, torch.inf, -torch.inf])
    usable = choices if dtype.is_floating_point else choices[:6]
    return usable[torch.randint(len(usable), shape)].to(dtype)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.bool])
def test_ties_and_nans_in_rows_of_any_length(dtype):
    torch.manual_seed(0)
    free = ({0: torch.export.Dim("rows", min=0), 1: torch.export.Dim("columns", min=0)},)
    exported = torch.export.export(Sort(), (keys((3, 4), dtype),), dynamic_shapes=free)
    program = torchsmelt.compile(exported, threads=3)
    for shape in [(0, 5), (1, 1), (2, 16), (17, 33), (200, 67), (3, 5000)]:
        x = keys(shape, dtype)
        torch.testing.assert_close(program(x), Sort()(x))


def test_the_older_spelling_sorts_half_floats():
    program = torchsmelt.compile(
        torchsmelt.parse("""
        func.func @main(%x: !memory.buffer<[2, 3, 40], f16>) -> !memory.buffer<[2, 3, 40], si64> {
          %y = kernel.argsort %x descending 1 : i64
              : !memory.buffer<[2, 3, 40], f16> -> !memory.buffer<[2, 3, 40], si64>
          return %y : !memory.buffer<[2, 3, 40], si64>
        }""")
    )
    x = keys((2, 3, 40), torch.float16)
    assert torch.equal(program(x), x.argsort(descending=True, stable=True))
