"""Text in our own dialects that a release wrote must run in every later one. Never rewrite it."""

from pathlib import Path

import pytest
import torch

import torchsmelt


class Sampler(torch.nn.Module):
    """The module behind the version-1 files, which `smelt-run --emit` wrote."""

    def forward(self, x, rows, total):
        weight = torch.arange(32.0).reshape(4, 8) / 16
        scores = (x @ weight).softmax(-1)
        total.index_add_(0, rows, x[rows].cumsum(1))
        chosen = torch.cond(x.sum() > 0, lambda x: x.neg(), lambda x: x.exp(), (x,))
        _, doubled = torch.while_loop(
            lambda count, x: count < 3, lambda count, x: (count + 1, x * 2), (rows[0] * 0, x)
        )
        noise_is_small = torch.rand(2) < 1
        return scores, x.argsort(0), chosen, doubled, x[x > 0], noise_is_small


@pytest.mark.parametrize("level", ["kernel", "loop"])
@pytest.mark.parametrize("sign", [1, -1])
def test_version_1_text_still_runs(level, sign):
    program = torchsmelt.compile(Path(__file__).with_name(f"version-1.{level}.mlir"))
    x, rows = torch.linspace(-1, 3, 36).reshape(9, 4) * sign, torch.tensor([2, 0, 2])
    total, expected_total = torch.ones(3, 4), torch.ones(3, 4)
    torch.testing.assert_close(program(x, rows, total), Sampler()(x, rows, expected_total))
    torch.testing.assert_close(total, expected_total)


@pytest.mark.parametrize("level", ["kernel", "loop"])
def test_version_1_checks_and_branches_still_work(level):
    """That text keeps checks alive by arithmetic, and branches by loops of up to one trip."""
    program = torchsmelt.compile(Path(__file__).with_name(f"version-1-checks.{level}.mlir"))
    weight, n, d = torch.randn(256, 64) / 16, torch.tensor([8, 0, 5, 7]), torch.arange(1, 5)
    for x in (torch.randn(1, 256), torch.randn(7, 256)):
        torch.testing.assert_close(program(x, weight, n, d), (x @ weight, n // d, d.expand(4, 4)))
    with pytest.raises(torchsmelt.RunError, match="division by zero"):
        program(x, weight, n, d - 2)
    with pytest.raises(torchsmelt.RunError, match="out of range"):
        program(x, weight, n + 1, d)
