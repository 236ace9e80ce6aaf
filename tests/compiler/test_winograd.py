"""Winograd's method serves ordinary networks, and never spoils what eager gets exactly."""

import pytest
import torch
import torch.nn.functional as F

import torchsmelt

SHAPE = (64, 64, 3, 3)


class Convolution(torch.nn.Module):
    def __init__(self, weight, bias, then):
        super().__init__()
        self.weight, self.bias, self.then = weight, bias, then

    def forward(self, x):
        return self.then(F.conv2d(x, self.weight, self.bias, padding=1))


@pytest.fixture
def mask():
    torch.manual_seed(0)
    mask = torch.zeros(1, 64, 28, 28)
    mask[..., :13, :13] = torch.randn(64, 13, 13) > 1
    return mask


def learnt(then, bias=True):
    return Convolution(torch.randn(SHAPE) / 24, torch.randn(64) if bias else None, then)


def uses_winograd(model, x, **options):
    program = torchsmelt.compile(torch.export.export(model, (x,)), cache_dir=False, **options)
    torch.testing.assert_close(program(x), model(x), rtol=1e-4, atol=1e-4)
    return "Winograd" in str(program.profile(x, calls=1))


def one_integer_filter():
    weight = torch.randn(SHAPE)
    weight[0] = torch.randint(-3, 4, SHAPE[1:])
    return weight


FILTERS = {
    "ones": lambda: torch.ones(SHAPE),
    "integers": lambda: torch.randint(-100, 100, SHAPE).float(),
    "dyadic": lambda: torch.randint(-9, 10, SHAPE) / 16,
    "sparse": lambda: torch.eye(64)[..., None, None] * F.pad(torch.randn(64, 1, 1, 1), [1] * 4),
    "one among learnt": one_integer_filter,
}


@pytest.mark.parametrize("name", FILTERS)
def test_hand_made_filters_are_exact(name, mask):
    model = Convolution(FILTERS[name](), torch.ones(64), lambda y: y)
    program = torchsmelt.compile(torch.export.export(model, (mask,)))
    assert torch.equal(program(mask)[:, 0], model(mask)[:, 0])


STEPS = {
    "sign": torch.sign,
    "cast": lambda y: (y * 2).long(),
    "late rounding": lambda y: F.max_pool2d(y.tanh(), 2).flatten(2).mT.cumsum(1).round(),
    "threshold": lambda y: torch.where(y > 0, y + 1, y),
    "sort": lambda y: y.argsort(dim=1, stable=True)[..., 20:, 20:],
}


@pytest.mark.parametrize("name", STEPS)
def test_a_step_function_of_the_result_rules_it_out(name, mask):
    model = learnt(STEPS[name])
    program = torchsmelt.compile(torch.export.export(model, (mask,)))
    assert "Winograd" not in str(program.profile(mask, calls=1))


def test_without_a_bias_a_window_of_zeros_gives_zero(mask):
    model = learnt(torch.relu, bias=False)
    program = torchsmelt.compile(torch.export.export(model, (mask,)))
    assert not program(mask)[..., 14:, :].any() and not program(mask)[..., 14:].any()


@pytest.mark.parametrize("activation", [torch.relu, F.leaky_relu, F.elu])
def test_a_classifier_keeps_it(activation, mask):
    head = torch.randn(10, 64)
    model = learnt(lambda y: F.linear(activation(y).mean((2, 3)), head).argmax(1))
    assert uses_winograd(model, mask)


def test_it_has_a_switch(mask):
    assert not uses_winograd(learnt(torch.relu), mask, winograd=False)
