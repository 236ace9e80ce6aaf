"""Ops on complex tensors, against eager PyTorch."""

import numpy as np
import pytest
import torch
from oracle import FLOATS, Case, against_eager, bools, complexes, floats, ints, without_compiling

from torchsmelt.dialects.semantics.definitions import find_definition
from torchsmelt.dialects.semantics.evaluation import evaluate

BOTH = FLOATS[:2]
Z, W, X = complexes(3, 4), complexes(3, 4, seed=1), floats(3, 4)
CIRCULAR = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
ELEMENTARY = ("sqrt", "exp", "log", "log1p", *CIRCULAR, *(f"a{name}" for name in CIRCULAR))

test_arithmetic = against_eager(
    Case("complex", X, floats(4), dtypes=BOTH),
    Case("polar", X, floats(3, 1), dtypes=BOTH),
    Case("view_as_complex", floats(3, 2)),
    *(Case(name, Z) for name in ("view_as_real", "real", "imag", "conj_physical", "mH")),
    *(Case(name, Z, dtypes=BOTH) for name in ("abs", "angle", "sgn", "reciprocal", "isreal")),
    Case("add.Tensor", Z, W, alpha=2 - 1j),
    Case("mul.Tensor", Z, floats(4).double()),
    Case("mul.Tensor", X.double(), complexes()),
    Case("mul.Scalar", ints(3), 2j),
    Case("div.Tensor", Z, W, dtypes=BOTH),
    Case("pow.Tensor_Tensor", Z, W / 4, dtypes=BOTH),
    Case("pow.Tensor_Scalar", Z, 2),
    Case("eq.Tensor", Z, Z.real + 1j * W.imag.where(bools(3, 4), Z.imag)),
    Case("where.self", bools(3, 4), Z, X),
    Case("to.dtype", Z, torch.bool),
    Case("view.dtype", Z, torch.float64),
    Case("view.dtype", X, torch.complex64, static=True),
    Case("full", [2], 1 - 2j),
    Case("linspace", 1j, 2, 5),
    Case("lt.Tensor", Z, W, error="lt is not defined for complex numbers"),
    Case("floor", Z, error="floor is not defined for complex numbers"),
    Case("amax", Z, error="complex numbers have no order"),
    Case("digamma", Z, error="expected a real tensor"),
    Case("imag", X, error="expected a complex tensor"),
    Case("add.Tensor", X, X, alpha=1j, error="a complex cannot scale"),
    Case("fill.Scalar", X, 1j, error="1j cannot be converted to f32"),
    Case("view_as_complex", X, error="expected a last dim of size 2"),
)

test_layers = without_compiling(
    Case("rms_norm", Z, [4], W[0]),
    Case("softmax.int", Z, 1, torch.float64),
    Case("tanh_backward", Z, W),
    Case("sigmoid_backward", Z, W),
)

test_moving_and_combining = against_eager(
    Case("cat", [Z, X, complexes(0, 4)]),
    Case("constant_pad_nd", Z, [1, 2], 1 + 2j),
    Case("index_put", Z, [ints(5, high=3)], complexes(5, 4), True),
    Case("scatter.reduce", Z, 0, ints(2, 4, high=3), W, reduce="multiply"),
    Case("mean.dim", Z, [1]),
    Case("prod.dim_int", Z, 0, dtypes=BOTH),
    Case("cumsum", Z, 1),
    Case("cumprod", Z, 1),
    Case("logcumsumexp", Z * 3, 1),
    Case("var.correction", Z, [1]),
    Case("linalg_vector_norm", Z),
    Case("logsumexp", Z, [0]),
    Case("addmm", complexes(3), Z, W.T, beta=1j),
    Case("vdot", Z[0], W[0]),
    Case("conv1d", complexes(1, 2, 5), complexes(3, 2, 2), complexes(3)),
)


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128], ids=str)
@pytest.mark.parametrize("name", [*ELEMENTARY, "exp2", "log2", "log10", "abs", "angle"])
def test_branch_cuts_and_extreme_magnitudes(name, dtype):
    sizes = [0.0, 1e-30, 1e-4, 0.5, 1.0, 2.5, 60.0, 501.0, 1e30]
    sizes += [np.inf] * (name not in ("exp2", "log1p", "sin", "cos", "sinh", "cosh"))
    parts = torch.tensor([sign * size for size in sizes for sign in (1, -1)], dtype=dtype.to_real())
    grid = torch.cartesian_prod(parts, parts)
    if name == "exp2":  # The product of a large angle and log(2) has no digits left.
        grid = grid[grid[:, 1].abs() < 100]
    if name == "acos":  # Eager subtracts from pi / 2, and so loses an angle of 1e-15.
        grid = grid[(grid[:, 0] != 1) | (grid[:, 1].abs() != 1e-30)]
    z = torch.view_as_complex(grid)
    # One element at a time, eager calls the C library, and has no vector code of its own.
    expected = torch.stack([getattr(torch, name)(each) for each in z]).numpy()
    (found,) = evaluate(find_definition(f"aten.{name}"), [z.numpy()])
    tolerance = 100 * torch.finfo(dtype).eps
    for part in (np.real, np.imag):
        close = np.isclose(part(found), part(expected), tolerance, 1e-37, equal_nan=True)
        with np.errstate(all="ignore"):
            close |= abs(found - expected) <= tolerance * np.nan_to_num(abs(expected), posinf=0)
        assert close.all(), list(
            zip(z[~close].tolist(), found[~close], expected[~close], strict=True)
        )
