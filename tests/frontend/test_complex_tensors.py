"""Complex tensors as arguments, results, weights and views, and their gradients."""

import pickle

import pytest
import torch

import torchsmelt

pytestmark = pytest.mark.filterwarnings("error::torchsmelt.frontend.dynamo.EagerFallbackWarning")

Z = torch.randn(3, 4, dtype=torch.complex64, generator=torch.Generator().manual_seed(0))


class Rotation(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.turns = torch.nn.Parameter(Z.flip(0))

    def forward(self, z):
        return (z * self.turns.conj() + 2j).mH, z.imag


class WritesThroughViews(torch.nn.Module):
    def forward(self, z):
        y = z * 2
        y.real.mul_(2)
        torch.view_as_real(y)[1].add_(1)
        y.conj().mul_(1j)
        y.conj().imag[0] = 1
        z.imag.neg_()
        return y


@pytest.mark.parametrize("backend", ["vector", "numba"])
def test_arguments_results_and_weights(backend):
    model = Rotation().requires_grad_(False)
    program = torchsmelt.compile(torch.export.export(model, (Z,)), backend=backend)
    for z in (Z, Z.conj(), Z.T.contiguous().T):
        torch.testing.assert_close(program(z), model(z))
    torch.testing.assert_close(pickle.loads(pickle.dumps(program))(Z), model(Z))
    with pytest.raises(torchsmelt.ArgumentError, match="complex64"):
        program(torch.view_as_real(Z))


def test_writes_reach_the_tensor_through_its_parts_and_its_conjugate():
    model, ours, theirs = WritesThroughViews(), Z.clone(), Z.clone()
    program = torchsmelt.compile(torch.export.export(model, (Z.clone(),)))
    torch.testing.assert_close((program(ours), ours), (model(theirs), theirs))


def test_gradients_through_a_spectral_layer():
    def loss(x, weight):
        return torch.fft.irfft((torch.fft.rfft(x) * weight.conj()).tanh()).square().sum()

    leaves = (
        torch.arange(18.0).cos().reshape(3, 6).div(9).requires_grad_(),
        Z.clone().requires_grad_(),
    )
    found = torch.autograd.grad(torch.compile(loss, backend="smelt")(*leaves), leaves)
    torch.testing.assert_close(found, torch.autograd.grad(loss(*leaves), leaves))
