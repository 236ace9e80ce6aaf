"""torch.compile(model, backend="smelt")."""

import copy
import warnings

import pytest
import torch
from exporting import assert_same
from torch import nn

from torchsmelt.frontend.dynamo import EagerFallbackWarning

X = torch.linspace(-2, 2, 24).reshape(4, 6)


@pytest.fixture(autouse=True)
def nothing_falls_back():
    torch.compiler.reset()
    torch.manual_seed(0)
    with warnings.catch_warnings():
        warnings.simplefilter("error", EagerFallbackWarning)
        yield


def smelted(model, **options):
    return torch.compile(model, backend="smelt", **options)


def test_inference():
    model = nn.Sequential(nn.Linear(6, 8), nn.GELU(), nn.LayerNorm(8)).eval()
    with torch.no_grad():
        assert_same(smelted(model, options={"threads": 1})(X), model(X))


def test_training_follows_eager():
    layers = nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()
    reference = nn.Sequential(*layers, nn.Linear(16, 3))
    model = copy.deepcopy(reference)
    images, labels = torch.randn(5, 2, 6, 6), torch.tensor([0, 2, 1, 1, 0])

    def train(model, wrap):
        loss_of = wrap(lambda: nn.functional.cross_entropy(model(images), labels))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(3):
            optimizer.zero_grad()
            loss_of().backward()
            optimizer.step()
        return model.state_dict()

    assert_same(train(model, smelted), train(reference, lambda function: function))


def test_attention_has_eagers_gradients():
    reference = nn.TransformerEncoderLayer(6, 2, 8, dropout=0.0, batch_first=True)
    model = copy.deepcopy(reference)
    for each in (smelted(model), reference):
        (each(X[None]) * X).sum().backward()
    assert_same(*([weight.grad for weight in each.parameters()] for each in (model, reference)))


def test_a_dim_marked_dynamic_is_compiled_once():
    def function(x):
        return (x.softmax(0) * x.shape[0]).flatten()[1:]

    model, x = smelted(function), X.clone()
    torch._dynamo.mark_dynamic(x, 0)
    assert_same(model(x), function(x))
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_same(model(X.repeat(5, 1)), function(X.repeat(5, 1)))


def test_an_unsupported_op_runs_in_eager_with_one_warning():
    def function(x):
        first = torch.matrix_exp(x @ x.T / 9)
        return torch.matrix_exp(first / 9).relu()

    with pytest.warns(EagerFallbackWarning, match="matrix_exp") as caught:
        assert_same(smelted(function)(X), function(X))
    assert sum("matrix_exp" in str(warning.message) for warning in caught) == 1


def test_views_strides_and_writes_are_as_in_eager():
    def function(x):
        x.mul_(2)
        y = x.t() + 1
        return x[1:], y, y[2], torch.arange(3)

    ours, theirs = X.clone(), X.clone()
    results, expected = smelted(function)(ours), function(theirs)
    assert [result.stride() for result in results] == [result.stride() for result in expected]
    for each in (results, expected):
        each[0].zero_()
        each[2].fill_(7)
    assert_same((results, ours), (expected, theirs))
