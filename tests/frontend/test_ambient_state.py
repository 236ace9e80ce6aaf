"""A program follows the settings under which it was traced, and none of those at `compile`."""

from contextlib import contextmanager
from functools import partial

import pytest
import torch
from exporting import Function, assert_same, compiled
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

import torchsmelt

STEPS = torch.tensor([1, 301, 2**24 + 1])


@pytest.fixture(autouse=True)
def fresh():
    torch.compiler.reset()
    torch.manual_seed(0)


@contextmanager
def default_dtype(dtype):
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


class NoFunctions(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, *_):
        pytest.fail(f"the caller's mode saw {function}")


class NoOps(TorchDispatchMode):
    def __torch_dispatch__(self, op, *_):
        pytest.fail(f"the caller's mode saw {op}")


SETTINGS = {
    "autocast": partial(torch.autocast, "cpu"),
    "default device": partial(torch.device, "meta"),
    "float64": partial(default_dtype, torch.float64),
    "bfloat16": partial(default_dtype, torch.bfloat16),
    "inference mode": torch.inference_mode,
    "function mode": NoFunctions,
    "dispatch mode": NoOps,
}


def needs_tracing(x, steps):
    """Has a write, a constant, and ops that only PyTorch's decompositions define."""
    y = torch.linalg.matrix_power(x, 2)
    y[0] = steps / 3
    return y * torch.tensor([1.0, 2, 3]), torch.vander(x[0]), steps > 300.5


@pytest.mark.parametrize("setting", SETTINGS)
def test_a_setting_at_compile_is_kept_out(setting):
    arguments = torch.randn(3, 3), STEPS
    exported = torch.export.export(Function(needs_tracing), arguments)
    with SETTINGS[setting]():
        program = torchsmelt.compile(exported, cache_dir=False)
    assert_same(program(*arguments), needs_tracing(*arguments))


def follows_default_dtype(steps):
    return steps / 4, steps * 0.5, steps > 300.5, steps > 2**24 + 0.5, torch.full((2,), 0.1)


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_the_default_dtype_is_that_of_the_trace(dtype):
    with default_dtype(dtype):
        expected = follows_default_dtype(STEPS)
        exported = torch.export.export(Function(follows_default_dtype), (STEPS,))
        through_dynamo = torch.compile(follows_default_dtype, backend="smelt")(STEPS)
    results = torchsmelt.compile(exported)(STEPS), through_dynamo
    torch.testing.assert_close(results, (expected, expected), rtol=0, atol=0)
    assert torch.get_default_dtype() is torch.float32


def test_an_op_that_always_gives_float64_does_not_tell_the_default_dtype():
    def function(steps):
        return torch.float_power(steps, 2), steps / 2

    assert_same(compiled(function, STEPS)(STEPS), function(STEPS))


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    ("dtype", "decomposed"),
    [(torch.float16, False), (torch.bfloat16, False), (torch.bfloat16, True)],
)
def test_autocast_around_the_export_is_followed(dtype, decomposed):
    convolutions = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.Conv2d(4, 4, 1)
    model = nn.Sequential(*convolutions, nn.LayerNorm(4), nn.Linear(4, 2)).eval()
    x = torch.randn(2, 3, 6, 6)
    with torch.autocast("cpu", dtype), torch.no_grad():
        expected, exported = model(x), torch.export.export(model, (x,))
        exported = exported.run_decompositions() if decomposed else exported
    torch.testing.assert_close(torchsmelt.compile(exported)(x), expected, rtol=0.03, atol=0.03)


@pytest.mark.filterwarnings("error::torchsmelt.frontend.dynamo.EagerFallbackWarning")
@pytest.mark.parametrize("setting", ["default device", "inference mode"])
def test_torch_compile_gives_the_tensors_that_eager_does(setting):
    def function(x):
        return torch.linalg.matrix_power(x, 2), x.t() * 2

    x = torch.randn(3, 3)
    with SETTINGS[setting]():
        results, expected = torch.compile(function, backend="smelt")(x), function(x)
    assert_same(results, expected)
    assert [each.is_inference() for each in results] == [each.is_inference() for each in expected]


def test_a_tensor_of_dynamic_sizes():
    def function(image):
        return torch.tensor([image.shape[1], image.shape[0], 0.5])

    sizes = {0: torch.export.Dim("height"), 1: torch.export.Dim("width")}
    program = compiled(function, torch.ones(6, 8), dynamic=(sizes,))
    assert_same(program(torch.ones(9, 7)), torch.tensor([7, 9, 0.5]))


def test_an_explicit_generator_is_refused():
    generator = torch.Generator()
    with pytest.raises(torchsmelt.CompileError, match="bernoulli: an explicit generator"):
        compiled(lambda x: torch.bernoulli(x, generator=generator), torch.rand(3))
