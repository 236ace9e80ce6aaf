"""Every scalar function and cast in machine code, against dialects/core/scalars.py."""

import ctypes
import itertools

import numpy as np
import pytest
from loop_harness import CPUS, compile_kernel
from ulps import FLOATS, LANES, assert_same, largest_errors, run_all

from torchsmelt.backend.vector.arithmetic.elementary import INLINE
from torchsmelt.dialects.core import scalars
from torchsmelt.dialects.core.dtypes import DType, computation_dtype

DTYPES = [dtype for dtype in DType if dtype.fits_buffer]
FORMS = [("host", "serial"), *((cpu, f"vector {LANES[cpu]}") for cpu in CPUS)]
EXACT = {"add", "sub", "mul", "div", "fmod", "neg", "abs", "floor", "ceil", "trunc", "round"}
EXACT |= {"sqrt", "copysign", "nextafter", "where"}
LGAMMA = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(("lgamma", ctypes.CDLL(None)))


def edge_values(dtype):
    if dtype is DType.bool:
        return np.array([False, True])
    if dtype.is_integer:
        limits = np.iinfo(dtype.numpy)
        small = [0, 1, -1, 2, -2, 3, -7, 11, dtype.bits - 1, dtype.bits, 100]
        values = [*small, limits.min, limits.min + 1, limits.max, limits.max - 1, limits.max // 3]
        return np.array(values, np.int64).astype(dtype.numpy)
    sizes = [0, 1e-310, 1e-42, 3e-8, 1e-5, 0.3, 0.5, 1, 1.5, 2.5, 3, 20, 88.5, 100, 300.7, 65519]
    sizes += [65520, 2.0**31, 3e9, 2.0**63, 1e30, 3.4e38, 1e300, np.inf]
    return scalars.convert(np.array([*sizes, *-np.array(sizes), np.nan]), dtype)


def whole_vectors(array):
    return np.resize(array, -(-array.size // 16) * 16)


@pytest.mark.parametrize(("cpu", "mark"), FORMS)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_functions_agree_on_edge_values(dtype, cpu, mark):
    edges, cases = edge_values(dtype), []
    for name, function in scalars.SCALAR_FUNCTIONS.items():
        if dtype.kind in function.kinds and (computation_dtype(dtype) is dtype or name == "where"):
            choices = [edges] * function.arity
            if name == "where":
                choices[0] = edge_values(DType.bool)
            elif name == "muladd" and dtype.is_floating_point:
                choices = [np.array([0, -1, 2.5, np.inf, np.nan], dtype.numpy)] * 3
            operands = [whole_vectors(grid.ravel()) for grid in np.meshgrid(*choices)]
            cases.append((name, operands, function.result_dtype(dtype)))
    for (name, operands, _), actual in zip(cases, run_all(cpu, mark, cases), strict=True):
        expected = scalars.evaluate(name, *operands)
        if name == "lgamma":
            # Python's own lgamma is off by dozens of ulp near its zeros; the C library's is not.
            near_zero = np.abs(expected) < 1
            expected[near_zero] = [LGAMMA(number) for number in operands[0][near_zero]]
        if name in EXACT or expected.dtype.kind in "biu":
            assert_same(actual, expected, name)
            continue
        limits = np.finfo(dtype.numpy)
        tolerance = {"rtol": 5 * limits.eps, "atol": 2 * limits.smallest_subnormal}
        np.testing.assert_allclose(actual, expected, **tolerance, err_msg=name)
        if name not in ("maximum", "minimum"):
            zero = (expected == 0) & (actual == 0)
            assert_same(actual[zero], expected[zero], name)


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("dtype", [DType.int16, DType.int32, DType.int64], ids=str)
def test_a_quotient_is_exact_next_to_a_large_multiple(dtype, cpu):
    random, most = np.random.default_rng(0), (1 << min(dtype.bits - 1, 31)) - 2
    divisors = np.geomspace(1, most, 1024).astype(np.int64) * random.choice([-1, 1], 1024)
    dividends = most // abs(divisors) * divisors * random.choice([-1, 1], 1024)
    operands = [(dividends + random.integers(-1, 2, 1024)), divisors]
    operands = [each.astype(dtype.numpy) for each in operands]
    cases = [(name, operands, dtype) for name in ("floordiv", "truncdiv", "fmod")]
    for (name, *_), actual in zip(cases, run_all(cpu, f"vector {LANES[cpu]}", cases), strict=True):
        assert_same(actual, scalars.evaluate(name, *operands), name)


@pytest.mark.parametrize(("cpu", "mark"), FORMS)
def test_casts_agree_on_edge_values(cpu, mark):
    cases = []
    for source, target in itertools.product(DTYPES, DTYPES):
        values = whole_vectors(edge_values(source))
        cases.append(("convert", [values], target))
        if source.bits == target.bits and target is not DType.bool:
            cases.append(("bitcast", [values], target))
    for (cast, (values,), target), actual in zip(cases, run_all(cpu, mark, cases), strict=True):
        expected = (
            scalars.convert(values, target) if cast == "convert" else values.view(actual.dtype)
        )
        assert_same(actual, expected, f"{cast} {values.dtype} to {target}")


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("dtype", [DType.float16, DType.bfloat16], ids=str)
def test_every_narrow_float_widens_and_every_tie_rounds_to_even(dtype, cpu):
    narrow = np.arange(1 << 16, dtype=np.uint16).view(dtype.numpy)
    wide = scalars.convert(narrow, DType.float32)
    with np.errstate(all="ignore"):
        ties = wide / 2 + np.roll(wide, 1) / 2
        near = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    cases = [("convert", [narrow], DType.float32), ("convert", [near], dtype)]
    widened, narrowed = run_all(cpu, f"vector {LANES[cpu]}", cases)
    assert_same(widened, wide, "widening")
    assert_same(narrowed, scalars.convert(near, dtype), "narrowing")


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_inline_functions_are_within_a_few_ulp(dtype, cpu):
    limits = {"fmod": 0, "pow": 1, "tan": 4, "tanh": 7, "erf": 7, "erfc": 7, "lgamma": 7}
    for name, error in largest_errors(dtype, cpu, 1 << 11).items():
        assert error <= limits.get(name, 3.5), name


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_results_that_a_float_can_hold_are_exact(dtype):
    limits = np.finfo(dtype.numpy)
    pairs = itertools.product(range(-60, 61), range(54))
    powers = [(x, y, x**y) for x, y in pairs if abs(x**y) < 2**limits.nmant]
    twos = range(limits.minexp - limits.nmant, limits.maxexp)
    tables = {
        "pow": [*powers, *((2, n, 2.0**n) for n in twos), *((n * n, 0.5, n) for n in range(999))],
        "exp2": [(n, 2.0**n) for n in twos],
        "log2": [(2.0**n, n) for n in twos],
        "log10": [(float(f"1e{n}"), n) for n in range(-30, 31)],
        **{name: [(0, 1)] for name in ("exp", "cos", "cosh", "erfc")},
        **{name: [(1, 0)] for name in ("log", "acos", "acosh")},
        "lgamma": [(1, 0), (2, 0)],
    }
    columns = {name: list(np.array(rows, dtype.numpy).T.copy()) for name, rows in tables.items()}
    cases = [(name, operands[:-1], dtype) for name, operands in columns.items()]
    for name, actual in zip(columns, run_all("host", "vector 8", cases), strict=True):
        assert_same(actual, columns[name][-1], name)


@pytest.mark.parametrize("cpu", CPUS)
def test_saturating_functions_reach_their_limits_exactly(cpu):
    x = np.geomspace(9.1, 3e38, 4096, dtype=np.float32)
    cases = [(name, [np.concatenate([x, -x])], DType.float32) for name in ("tanh", "erf")]
    for actual in run_all(cpu, f"vector {LANES[cpu]}", cases):
        np.testing.assert_array_equal(actual, np.repeat([1, -1], x.size))


@pytest.mark.parametrize(
    ("dtype", "names", "constants"),
    [
        (DType.float32, ["maximum", "minimum"], ["0.0", "6.0", "0x7FC00000"]),
        (DType.float64, ["pow", "fmod", "atan2"], ["0.0", "-1.0", "2.0", "0x7FF0000000000000"]),
        (DType.float32, ["pow"], ["5.0", "-4.0", "-7.0", "64.0"]),
        (DType.int32, ["floordiv", "truncdiv", "fmod", "pow"], ["0", "-1", "3", "-4"]),
        (DType.uint8, ["floordiv", "fmod", "shift_left", "shift_right"], ["0", "3", "8", "255"]),
    ],
)
def test_constant_operands_change_nothing(dtype, names, constants):
    x, cases = edge_values(dtype), list(itertools.product(names, constants, (False, True)))
    out = np.zeros((len(cases), 2, x.size), dtype.numpy)
    body = "".join(
        f"""loop.for i < {x.size} vector 8 {{
          %v = loop.load %x[i]
          %c = loop.constant {constant} : {dtype}
          %y = loop.apply {name}({"%c, %v" if swapped else "%v, %c"}) : {dtype}
          loop.store %c to %out[{2 * row * x.size} + i]
          loop.store %y to %out[{(2 * row + 1) * x.size} + i]
          loop.yield }}\n"""
        for row, (name, constant, swapped) in enumerate(cases)
    )
    compile_kernel(body, x=x, out=out)()
    for (name, _, swapped), (constant, actual) in zip(cases, out, strict=True):
        operands = (constant, x) if swapped else (x, constant)
        tolerance = (
            4 * np.finfo(dtype.numpy).eps if name in INLINE and dtype.is_floating_point else 0
        )
        np.testing.assert_allclose(
            actual, scalars.evaluate(name, *operands), tolerance, err_msg=name
        )
