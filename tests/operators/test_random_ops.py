"""Random ops draw from another generator than eager's, so only their distributions can match."""

import numpy as np
import pytest
import torch
from oracle import Case, against_eager, bools, floats, program_of

import torchsmelt

COUNT = 20_000
ONES, CHANCES = torch.ones(COUNT), torch.tensor([0.1, 0.0, 0.6, 0.3]).repeat(COUNT // 4, 1)

DRAWS = [
    Case("rand", [COUNT]),
    Case("rand_like", ONES, dtype=torch.bfloat16),
    Case("uniform", ONES, -2.0, 5.0),
    Case("randn", [COUNT], dtype=torch.float64),
    Case("normal.Tensor_float", ONES, 3.0),
    Case("normal.float_float", 1.0, 0.5, [COUNT]),
    Case("normal_functional", ONES, -1.0, 2.0),
    Case("exponential", ONES, 4.0),
    Case("randint.low", -3, 4, [COUNT]),
    Case("randint_like", ONES, 3),
    Case("random", ONES.to(torch.int8)),
    Case("random.from", ONES.long(), 2**62, None),
    Case("random.from", ONES.long(), -(2**63), None),
    Case("randperm", COUNT),
    Case("bernoulli", CHANCES),
    Case("bernoulli.p", ONES, 0.2),
    Case("multinomial", CHANCES, 1),
    Case("multinomial", CHANCES, 2),
    Case("multinomial", CHANCES[0], COUNT, True),
    Case("dropout", ONES, 0.3, True),
    Case("feature_dropout", ONES.view(100, 100, 2), 0.6, True),
    Case("native_dropout", ONES, 0.75, True, results=[0]),
    Case("alpha_dropout", ONES, 0.3, True),
    Case("feature_alpha_dropout", ONES.view(100, 100, 2), 0.2, True),
    Case("rrelu", -ONES, 0.1, 0.5, True),
]


@pytest.fixture(scope="module")
def drawn():
    torch.manual_seed(0)
    module, inputs, expected = program_of(DRAWS, dynamic=False)
    program = torchsmelt.compile(module, cache_dir=False)
    program.seed(1)
    return program, inputs, program(*inputs), expected


@pytest.mark.parametrize("position", range(len(DRAWS)), ids=[case.name for case in DRAWS])
def test_the_distribution_is_eagers(drawn, position):
    result, expected = drawn[2][position], drawn[3][position]
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    ours, theirs = (np.sort(x.double().flatten()) for x in (result, expected))
    points = np.quantile(theirs, np.linspace(0, 1, 50), method="nearest") + 1e-5
    shares = [np.searchsorted(x, points, side="right") / len(x) for x in (ours, theirs)]
    assert np.abs(shares[0] - shares[1]).max() < 0.03


def test_a_seed_repeats_the_draws_and_a_call_does_not(drawn):
    program, inputs, first, _ = drawn
    assert not torch.equal(program(*inputs)[0], first[0])
    program.seed(1)
    assert torch.equal(program(*inputs)[0], first[0])


def test_equal_random_ops_are_not_merged():
    module, _, _ = program_of([Case("rand", [8]), Case("rand", [8])], dynamic=False)
    first, second = torchsmelt.compile(module, cache_dir=False)()
    assert not np.array_equal(first, second)


test_without_chance = against_eager(
    Case("dropout", floats(9), 0.5, False),
    Case("dropout", floats(9), 1.0, True),
    Case("dropout", floats(9), 1.5, True, error="probability"),
    Case("native_dropout", floats(9), 0.5, False),
    Case("native_dropout_backward", floats(9), bools(9), 2.0),
    Case("rrelu", floats(9)),
    Case(
        "rrelu_with_noise_backward", floats(9), floats(9, seed=1), floats(9), 0.1, 0.3, False, False
    ),
)


@pytest.mark.parametrize("backend", ["vector", pytest.param("numba", marks=pytest.mark.whole)])
def test_neighbouring_normal_values_are_independent_in_any_shape(backend):
    class Noise(torch.nn.Module):
        def forward(self, x):
            return torch.randn_like(x)

    free = [{0: torch.export.Dim("rows", min=0)}]
    exported = torch.export.export(Noise(), (torch.ones(4, 3),), dynamic_shapes=free)
    (program := torchsmelt.compile(exported, backend=backend)).seed(0)
    assert [program(torch.ones(n, 3)).unique().numel() for n in (0, 1, 2)] == [0, 3, 6]
    pairs = program(torch.ones(COUNT + 1, 3)).flatten()[:-1].view(-1, 2).T
    assert (torch.cat([pairs, pairs**2]).corrcoef() - torch.eye(4)).abs().max() < 0.03
    assert (pairs.std(1) - 1).abs().max() < 0.02
