"""Steps of training under torch.compile: what is saved, and the gradients of convolutional nets."""

import pytest
import torch
from compiling import observed
from torch import nn
from torch.utils.checkpoint import checkpoint

from torchsmelt import driver
from torchsmelt.jobs import CompileJob
from torchsmelt.pipeline import Level

pytestmark = pytest.mark.filterwarnings("error::torchsmelt.frontend.dynamo.EagerFallbackWarning")


def compiled(model, **keywords):
    return torch.compile(model, backend="smelt", **keywords)


def assert_same_step(model, x, **keywords):
    """Eager runs in f64: in f32, its own sums for a bias are the less accurate."""
    found = observed(model, ((x,), {}), lambda m: compiled(m, **keywords))
    for kind, tensors in observed(model.double(), ((x.double(),), {})).items():
        for got, wanted in zip(found[kind], tensors, strict=True):
            assert got.stride() == wanted.stride() or kind == "gradients"
            limit = 1e-4 * max(float(wanted.detach().abs().max()), 1)
            torch.testing.assert_close(got, wanted, rtol=0, atol=limit, check_dtype=False)


def unit(inputs, outputs, taps=3, stride=1, groups=1, activation=nn.SiLU):
    convolution = nn.Conv2d(inputs, outputs, taps, stride, taps // 2, groups=groups, bias=False)
    return convolution, nn.BatchNorm2d(outputs), activation()


def saved_by(model, x):
    """The large tensors that a forward pass keeps, apart from its argument."""
    saved = {}

    def keep(tensor):
        if tensor.numel() >= x.numel() and tensor.data_ptr() != x.data_ptr():
            saved[tensor.data_ptr()] = tensor
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        result = model(x)
    assert result.requires_grad
    return list(saved.values())


@pytest.fixture(autouse=True)
def fresh():
    torch.manual_seed(0)
    torch.compiler.reset()


@pytest.fixture
def kernels(monkeypatch):
    """The kernel IR of each program that is compiled."""
    texts, compile_ = [], driver.translated

    def translated(source, lowering, backend):
        lowering.run(module := source.module(), Level.KERNEL)
        texts.append(str(module))
        return compile_(source, lowering, backend)

    monkeypatch.setattr(driver, "translated", translated)
    return texts


def test_only_the_results_of_convolutions_are_saved_and_with_the_channels_last():
    model = nn.Sequential(*unit(4, 8, 1, activation=nn.ReLU6), *unit(8, 8, 1), nn.AvgPool2d(6))
    x = torch.randn(2, 4, 6, 7)
    assert len(saved_by(model, x)) == 6
    saved = saved_by(compiled(model), x)
    assert [tuple(tensor.shape) for tensor in saved] == [(2, 6, 7, 8)] * 2
    assert all(tensor.is_contiguous() for tensor in saved)


def test_what_eager_does_not_save_may_change_between_the_passes():
    def gradients(wrap):
        x, shift = torch.arange(-16.0, 16).reshape(8, 4).requires_grad_(), torch.ones(4)
        result = wrap(lambda x, shift: x.sin() + (x + shift).cos())(x, shift)
        shift.add_(1)
        return torch.autograd.grad(result.sum(), x)

    torch.testing.assert_close(gradients(compiled), gradients(lambda function: function))


def test_an_op_in_eager_finds_a_saved_tensor_as_it_was_traced():
    @torch.library.custom_op("training_test::ravel", mutates_args=())
    def ravel(x: torch.Tensor) -> torch.Tensor:
        return x.as_strided([x.numel()], [1]).clone()

    ravel.register_fake(lambda x: x.new_empty(x.numel()))

    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx, grad):
            return 2 * grad * ravel(*ctx.saved_tensors).view(grad.shape)

    class Model(nn.Conv2d):
        def forward(self, x):
            return Square.apply(super().forward(x))

    with pytest.warns(UserWarning, match="runs in eager"):
        assert_same_step(Model(3, 5, 1), torch.randn(2, 3, 4, 4))


def test_winograd_serves_the_pass_forward_and_both_gradients(kernels):
    layers = (*unit(120, 136), nn.Conv2d(136, 120, 3, padding=1, bias=False))
    assert_same_step(
        nn.Sequential(*layers), torch.randn(4, 120, 14, 15), options={"cache_dir": False}
    )
    forward, backward = (text.count("(Winograd)") for text in kernels)
    assert (forward, backward) == (2, 4)


def test_the_gradient_of_an_input_is_zero_outside_the_receptive_field():
    model = nn.Sequential(nn.Conv2d(64, 64, 3, padding=1), nn.Conv2d(64, 64, 3, padding=1))
    x = torch.randn(2, 64, 24, 24, requires_grad=True)
    model.requires_grad_(False)
    found, wanted = (
        torch.autograd.grad(f(x)[..., 9, 9].sum(), x)[0] for f in (compiled(model), model)
    )
    assert torch.equal(found != 0, wanted != 0)


NETWORKS = {
    "inverted": lambda: (*unit(16, 48, 1), *unit(48, 48, 3, 2, 48), *unit(48, 16, 1)),
    "stem": lambda: (*unit(16, 24, 5, 2), nn.MaxPool2d(3, 2, 1), *unit(24, 32, 1, 2)),
    "grouped": lambda: (*unit(16, 64, 3, 2, 4), nn.AvgPool2d(3, 2, 1), *unit(64, 64, 5, 1, 64)),
    "decoder": lambda: (
        nn.ConvTranspose2d(16, 16, 4, 2, 1),
        nn.GroupNorm(4, 16),
        nn.ConvTranspose2d(16, 16, 3, 2, 1, 1),
        nn.Upsample((80, 90), mode="bilinear"),
        nn.Upsample(scale_factor=2),
        nn.Conv2d(16, 3, 3),
    ),
}


@pytest.mark.parametrize("dynamic", [False, pytest.param(True, marks=pytest.mark.whole)])
@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.whole] * (name != "inverted")) for name in NETWORKS],
)
def test_a_step_agrees_with_eager(name, dynamic):
    assert_same_step(nn.Sequential(*NETWORKS[name]()), torch.randn(4, 16, 38, 50), dynamic=dynamic)


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(1001, 760, padding_idx=2)
        self.mix = nn.Linear(760, 760)  # Large enough to be packed in passing on any target.

    def forward(self, x):
        tokens = (x.detach().flatten().argsort() % 7).view(x.shape)
        return (self.mix(self.table(tokens)) * x[..., None] / 760) @ self.table.weight.T


def test_a_tied_table_is_not_copied_and_both_passes_have_one_arena(monkeypatch):
    programs, build = [], CompileJob.build

    def recorded(*arguments):
        programs.append(build(*arguments))
        return programs[-1]

    monkeypatch.setattr(CompileJob, "build", recorded)
    assert_same_step(model := Tied(), torch.randn(3, 13))
    needs = [program.memory.arena_bytes for program in programs]
    assert len(needs) == 2 and max(needs) < model.table.weight.numel() * 4 / 2
    forward, backward = (program._runner.shared_arenas for program in programs)
    assert forward is backward and len(forward) == 1


def test_a_batch_norm_may_be_checkpointed():
    class Checkpointed(nn.Sequential):
        def forward(self, x):
            return checkpoint(lambda x: self[1](self[0](x)).sin(), x, use_reentrant=False)

    model, x = Checkpointed(*unit(3, 4, 1)[:2]), torch.randn(2, 3, 4, 4)
    found, wanted = (observed(model, ((x,), {}), wrap) for wrap in (compiled, lambda m: m))
    torch.testing.assert_close(found["gradients"], wanted["gradients"], rtol=1e-3, atol=1e-4)
