"""Factorisations, solvers and spectra, against eager PyTorch."""

import pytest
import torch
from oracle import Case, against_eager, assert_matches, complexes, floats, without_compiling
from torch import linalg

import torchsmelt
from torchsmelt.runtime.tensors import as_tensor

pytestmark = pytest.mark.filterwarnings("error::torchsmelt.frontend.dynamo.EagerFallbackWarning")

EYE = torch.eye(3)
A, Z = floats(2, 3, 3) / 3 + 2 * EYE.flip(0), complexes(2, 3, 3) / 3 + 2 * EYE.flip(0)
B, TALL, WIDE = floats(3, 2), floats(2, 4, 3), complexes(2, 4)
GRAM, HERMITIAN = A @ A.mT, Z @ Z.mH
SINGULAR = torch.stack([EYE, torch.ones(3, 3)])
NAN = EYE.clone().fill_diagonal_(torch.nan)
LU, PIVOTS = linalg.lu_factor(A)

test_compiled = against_eager(
    Case("linalg_cholesky_ex", torch.stack([GRAM[0], -EYE]), results=[1]),
    Case("linalg_solve", A, B[:, 0]),
    Case("linalg_inv", Z),
    Case("cholesky_solve", B, linalg.cholesky(GRAM)),
    Case("linalg_lu", TALL),
    Case("linalg_qr", TALL, "complete"),
    Case("linalg_pinv.atol_rtol_float", TALL),
    Case("linalg_slogdet", A),
    Case("linalg_eigvalsh", HERMITIAN),
    Case("linalg_matrix_exp", floats(20, 5, 5) * 3, static=True),
)

test_factorizations = without_compiling(
    *(Case("linalg_lu_factor_ex", a) for a in (TALL, WIDE, SINGULAR, floats(0, 2))),
    *(Case("linalg_lu", a) for a in (WIDE, floats(3, 0))),
    Case("lu_unpack", LU, PIVOTS, False),
    *(Case(name, a) for name in ("_linalg_det", "_linalg_slogdet", "logdet") for a in (A, Z)),
    *(Case("linalg_det", a) for a in (SINGULAR, floats(2, 0, 0))),
    *(Case("linalg_cholesky", HERMITIAN, upper=upper) for upper in (False, True)),
    Case("linalg_cholesky_ex", NAN, results=[1]),
    Case("linalg_ldl_factor_ex", GRAM),
    Case("linalg_ldl_factor", HERMITIAN, hermitian=True),
    *(Case("linalg_qr", a, mode) for a in (TALL, WIDE) for mode in ("reduced", "complete", "r")),
    Case("linalg_qr", floats(3, 0), "complete"),
    Case("geqrf", WIDE),
    Case("linalg_householder_product", TALL, floats(2, 2)),
    *(Case("ormqr", Z / 2, complexes(2, 3) / 3, Z, left, True) for left in (False, True)),
    Case("linalg_cholesky", -EYE, error="not positive-definite"),
    Case("linalg_lu_factor", SINGULAR, error="singular"),
    Case("linalg_det", TALL, error="expected square matrices, got 4 by 3"),
    Case("linalg_det", A.half(), error="f32 or f64, got f16"),
    Case("linalg_qr", B[0], error="got rank 1"),
    Case("lu_unpack", LU, PIVOTS + 9, error="the pivots are not those"),
)

test_solvers = without_compiling(
    *(Case("_linalg_solve_ex", A, b) for b in (B, floats(2, 3), floats(4, 1, 3, 1))),
    Case("linalg_solve", Z, complexes(2, 1, 3), left=False),
    Case("linalg_solve", A[0], floats(2, 4, 3, 2)),
    Case("linalg_inv_ex", SINGULAR, results=[1]),
    Case("linalg_lu_solve", *linalg.lu_factor(Z), Z, left=False, adjoint=True),
    Case("lu_solve", B, LU, PIVOTS),
    Case("linalg_ldl_solve", *linalg.ldl_factor(A + A.mT), B),
    Case("linalg_solve_triangular", HERMITIAN, Z, upper=True, left=False),
    Case("linalg_solve_triangular", A, B, upper=False, unitriangular=True),
    Case("triangular_solve", Z, HERMITIAN[0], True, True),
    Case("cholesky_inverse", linalg.cholesky(HERMITIAN, upper=True), True),
    *(Case("linalg_matrix_power", Z / 2, n) for n in (-3, 0, 6)),
    *(Case("linalg_matrix_exp", a) for a in (Z, torch.stack([NAN, A[0], EYE * 0]), floats(1, 1))),
    Case("linalg_tensorinv", A[0].reshape(1, 3, 3)),
    Case("linalg_tensorsolve", A[0].reshape(3, 1, 3), B.T[:1], [0]),
    Case("linalg_inv", SINGULAR, error="singular"),
    Case("linalg_solve", A, TALL, error=r"expected the sizes \[3, 3\], got \[4, 3\]"),
    Case("linalg_solve", A, B.double(), error="expected one dtype"),
)

test_spectra = without_compiling(
    *(Case("linalg_svdvals", a) for a in (TALL, WIDE, NAN.nan_to_num(torch.inf))),
    Case("linalg_svd", floats(0, 2)),
    Case("svd", TALL, True, False),
    Case("linalg_eigvalsh", Z.triu() + NAN.roll(1, 0).tril(-1) - 1j * Z.imag * EYE, "U"),
    *(Case("linalg_matrix_rank.atol_rtol_float", SINGULAR, hermitian=h) for h in (False, True)),
    Case("linalg_matrix_rank.tol_tensor", A, torch.tensor([2.0, 0.1])),
    Case("linalg_pinv.atol_rtol_float", SINGULAR, hermitian=True),
    Case("linalg_pinv", WIDE, 0.9),
    *(Case("linalg_matrix_norm", TALL, p, [2, 0], True) for p in (1, -2, torch.inf)),
    Case("linalg_norm.ord_str", WIDE, "nuc"),
    *(Case("linalg_cond", A, p) for p in (None, -2, 1)),
    Case("linalg_cond.p_str", SINGULAR, "fro"),
    *(
        Case("linalg_lstsq", a, b, driver=driver)
        for a, b in ((TALL, floats(2, 4)), (WIDE, complexes(2, 3)))
        for driver in ("gels", "gelsy", "gelsd")
    ),
    Case("linalg_svdvals", NAN, error="not finite"),
    Case("linalg_eig", NAN, error="not finite"),
    Case("linalg_matrix_norm", A, 3, error="no matrix norm of order 3"),
)


def results_of(name, *args):
    case = Case(name, *args)
    return [as_tensor(array.copy()) for array in case.evaluate(*case.arguments)]


@pytest.mark.parametrize("a", [A, Z, torch.tensor([[0.0, -1, 0], [1, 0, 0], [0, 0, 2]])])
def test_vectors_that_are_not_unique_rebuild_the_matrix(a):
    u, values, vh = results_of("linalg_svd", a[..., :2])
    assert_matches([u[..., :2] * values[..., None, :] @ vh, u @ u.mH], [a[..., :2], EYE + 0 * a])
    values, vectors = results_of("linalg_eig", a)
    assert_matches(vectors * values[..., None, :] @ vectors.inverse(), a.to(vectors.dtype))
    for triangle in "LU":
        values, vectors = results_of("linalg_eigh", a + a.mH, triangle)
        assert_matches(vectors * values[..., None, :] @ vectors.mH, a + a.mH)


@pytest.mark.parametrize("transposed", [False, True])
def test_gradients_of_determinants_in_either_layout(transposed):
    def loss(a):
        return (linalg.det(a) + linalg.slogdet(a)[1]).sum()

    a = (A.mT if transposed else A).clone().requires_grad_()
    found = torch.autograd.grad(torch.compile(loss, backend="smelt")(a), a)
    assert_matches(found, torch.autograd.grad(loss(a), a))


def test_a_failed_factorization_is_an_error_of_the_call():
    class Factor(torch.nn.Module):
        def forward(self, a):
            return linalg.cholesky(a)

    exported = torch.export.export(Factor(), (GRAM,))
    for source in (exported, exported.run_decompositions()):
        with pytest.raises(torchsmelt.RunError, match="not positive-definite"):
            torchsmelt.compile(source)(-GRAM)
    with pytest.raises(linalg.LinAlgError, match="leading minor of order 1"):
        torch.compile(Factor(), backend="smelt")(-GRAM)
