"""Products with a constant sparse matrix under `torch.export`."""

import pytest
import torch
from torch.nn import functional

import torchsmelt

MATRIX = torch.tensor([[0.0, 2, 0], [0, 0, 0], [-1, 0, 3], [0, 4, 5]])
X = torch.arange(6.0).reshape(3, 2)


class WithMatrix(torch.nn.Module):
    def __init__(self, matrix, function):
        super().__init__()
        self.register_buffer("matrix", matrix)
        self.function = function

    def forward(self, x):
        return self.function(self.matrix, x)


def products(matrix, x):
    y = torch.sparse.mm(matrix, x)
    return (
        (matrix.t() * 2) @ y,
        torch.addmm(y, matrix, x, beta=2, alpha=3),
        functional.linear(x.T, matrix),
        matrix @ x[:, 0] + matrix.to_dense()[:, 0],
    )


@pytest.mark.parametrize(
    "matrix",
    [MATRIX.to_sparse(), torch.sparse_coo_tensor([[1, 0, 1], [2, 0, 2]], [1.0, 2, 3], (4, 3))],
    ids=["coalesced", "repeated entries"],
)
def test_products(matrix):
    model = WithMatrix(matrix, products)
    program = torchsmelt.compile(torch.export.export(model, (X,)))
    torch.testing.assert_close(program(X), products(matrix.to_dense(), X))


def test_a_sparse_result_is_refused():
    model = WithMatrix(MATRIX.to_sparse(), lambda matrix, x: matrix * x.sum())
    with pytest.raises(torchsmelt.CompileError, match=r"aten.mul.*must be a constant matrix"):
        torchsmelt.compile(torch.export.export(model, (X,)))
