import pytest
import torch
from oracle import FLOATS, Case, against_eager, floats, ints
from scipy import special

BOTH = FLOATS[:2]
EDGES = torch.tensor([0.0, 1, -1, -2, torch.nan])
WIDE = torch.cat([floats(40, low=-30, high=30), floats(20), EDGES])
UNIT = torch.cat([floats(40, low=-1.1, high=1.1), EDGES, torch.tensor([1e-20, 1e-4, 0.999999])])

test_logarithms = against_eager(
    Case("xlogy.Tensor", EDGES[:, None], EDGES, dtypes=FLOATS),
    Case("xlogy.Scalar_Self", 2, ints(4)),
    Case("logit", UNIT, dtypes=BOTH),
    Case("logit", UNIT, 0.1),
    # For a NaN, eager's vector loop gives 0 and its scalar tail NaN.
    Case("logit_backward", UNIT.flip(0), UNIT.nan_to_num(0.5), 0.1),
)

test_gamma_family = against_eager(
    Case("digamma", WIDE, dtypes=BOTH),
    Case("polygamma", 1, floats(20, low=0.1, high=30), dtypes=BOTH[:1]),
    Case("polygamma", 2, WIDE, dtypes=BOTH[1:]),
    Case("special_zeta", torch.tensor([[0.5], [1], [1.5], [4], [40]]), WIDE[35:], dtypes=BOTH),
)

test_error_function_family = against_eager(
    Case("erfinv", UNIT, dtypes=FLOATS),
    Case("special_ndtri", UNIT, dtypes=BOTH),
    Case("special_erfcx", torch.cat([WIDE, WIDE.abs() * 1e4]), dtypes=BOTH),
)

test_bessel_functions = against_eager(
    Case("i0", WIDE, dtypes=BOTH, static=True),
    Case("special_i1e", WIDE * 10, dtypes=BOTH, static=True),
    *(Case(f"special_bessel_{kind}", WIDE, static=True) for kind in ("j0", "j1", "y0", "y1")),
    Case("special_modified_bessel_k0", WIDE, dtypes=BOTH, static=True),
    Case("special_scaled_modified_bessel_k1", WIDE, dtypes=BOTH, static=True),
)

DEGREES = torch.tensor([[-1], [0], [1], [2.5], [7], [12]])
KINDS = [f"{prefix}chebyshev_polynomial_{kind}" for prefix in ("", "shifted_") for kind in "tuvw"]
KINDS += ["hermite_polynomial_h", "hermite_polynomial_he", "laguerre_polynomial_l"]

test_functions_with_loops = against_eager(
    Case("special_legendre_polynomial_p", UNIT.nan_to_num(), DEGREES, dtypes=BOTH[1:]),
    Case("special_hermite_polynomial_h.n_scalar", EDGES[1:4], 129, static=True),
    Case("special_chebyshev_polynomial_t.x_scalar", 2, ints(4), static=True),
    Case("igamma", WIDE[30:, None], WIDE[30:], dtypes=BOTH[:1]),
    Case("igammac", *torch.cartesian_prod(*[torch.tensor([0, 2, -1, torch.inf])] * 2).T),
)


@pytest.mark.parametrize("kind", KINDS)
def test_orthogonal_polynomials(kind):
    x = torch.cat([UNIT * 2, EDGES]).nan_to_num()
    Case(f"special_{kind}", x, DEGREES, dtypes=BOTH[1:]).check()


@pytest.mark.parametrize("name", ["special_airy_ai", "special_spherical_bessel_j0"])
def test_relatives_of_bessel_functions(name):
    Case(name, torch.cat([WIDE, WIDE / 3, 1 / EDGES])).check()


@pytest.mark.parametrize("name", ["igamma", "igammac"])
def test_incomplete_gamma_around_its_peak(name):
    a = torch.tensor([[1e-3], [0.9], [30], [9999], [10_001], [1e7]], dtype=torch.float64)
    x = (a + a.sqrt() * torch.linspace(-5, 5, 21)).abs()
    (found,) = Case(name, a, x).evaluate((a, x), {})
    expected = (special.gammainc if name == "igamma" else special.gammaincc)(a.numpy(), x.numpy())
    assert found == pytest.approx(expected, rel=1e-8, abs=1e-8 * (name == "igamma"))


test_number_theory = against_eager(
    Case("gcd", ints(30, low=-99, high=99), ints(30, low=-9, high=9)),
    Case(
        "gcd", torch.tensor([46, 89], dtype=torch.int8), torch.tensor([-127, 55], dtype=torch.int8)
    ),
    Case("gcd", torch.tensor([7540113804746346429]), torch.tensor([4660046610375530309])),
    Case("lcm", ints(9, low=-9).int(), ints(9).int()),
    Case("frexp.Tensor", torch.cat([WIDE, torch.tensor([1e-42, 3e38, torch.inf])]), dtypes=FLOATS),
)
