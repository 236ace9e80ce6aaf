import numpy as np
import pytest
import torch
from oracle import ALL, FLOATS, NUMBERS, Case, against_eager, bools, extremes, floats, ints

X, Y, ROW = floats(3, 4), floats(3, 4, seed=1), floats(4, low=1, high=4)
EDGES = extremes()
COLUMN = EDGES[:, None]
INTEGERS = (torch.int64, torch.int32, torch.uint8)
WIDE = FLOATS[:2]

test_sums_and_products = against_eager(
    *(Case(f"{name}.Tensor", X, ROW, dtypes=NUMBERS) for name in ("sub", "subtract", "rsub")),
    *(Case(f"{name}.Tensor", X, ROW, dtypes=ALL) for name in ("add", "mul", "multiply")),
    Case("add.Tensor", X, Y, alpha=2, dtypes=ALL),
    Case("add.Scalar", X, 2.5, 2, dtypes=ALL),
    Case("rsub.Scalar", X, 3, 2, dtypes=NUMBERS),
    Case("mul.Scalar", X, 300, dtypes=ALL),
    Case("mul.Tensor", floats(0, 4), ROW),
    Case("addcmul", X, Y, ROW, value=2, dtypes=NUMBERS),
    Case("addcdiv", X, Y, ROW, value=0.5, dtypes=FLOATS),
    Case("lerp.Scalar", X, Y, 0.75, dtypes=FLOATS),
    Case("lerp.Tensor", X, Y, ROW / 4, dtypes=FLOATS),
    Case("add.Tensor", X, floats(3), error=r"\[3, 4\] and \[3\] do not broadcast"),
    Case("add.Tensor", ints(3), ints(3), alpha=0.5, error="a float cannot scale"),
    Case("sub.Tensor", bools(3), bools(3), error="not defined for i1"),
)

test_division = against_eager(
    *(Case(f"{name}.Tensor", X, ROW, dtypes=ALL) for name in ("div", "divide", "true_divide")),
    Case("div.Tensor_mode", X * 5, ROW, rounding_mode="trunc", dtypes=NUMBERS),
    Case("div.Scalar_mode", X * 5, 2, rounding_mode="floor", dtypes=NUMBERS),
    Case("floor_divide", COLUMN, EDGES, dtypes=WIDE),
    Case("floor_divide", torch.tensor([1.0, 0.3, -7.0]), torch.tensor(0.1), dtypes=WIDE),
    Case("remainder.Tensor", X * 5, ROW * torch.tensor([1, -1, 1, -1]), dtypes=NUMBERS),
    Case("remainder.Scalar_Tensor", -7, ROW, dtypes=NUMBERS),
    Case("fmod.Scalar", X * 5, 2, dtypes=NUMBERS),
    Case("reciprocal", EDGES),
    Case("div.Tensor_mode", X, Y, rounding_mode="up", error='"trunc" or "floor"'),
)

test_powers = against_eager(
    *(Case("pow.Tensor_Scalar", X, n, dtypes=NUMBERS) for n in (0, 1, 2, 3, 5)),
    *(Case("pow.Tensor_Scalar", EDGES, n, dtypes=WIDE) for n in (0.5, -0.5, -1, -2, 1.5)),
    Case("pow.Tensor_Tensor", ROW, X, dtypes=NUMBERS),
    Case("pow.Scalar", 2, X, dtypes=NUMBERS),
    Case("float_power.Tensor_Tensor", ROW, X, dtypes=NUMBERS),
    Case("square", X, dtypes=ALL),
    Case("rsqrt", ROW, dtypes=ALL),
    Case("ldexp.Tensor", X, ints(4, low=-5), dtypes=FLOATS),
    Case("hypot", COLUMN, EDGES, dtypes=WIDE),
    *(Case(name, COLUMN, EDGES, dtypes=WIDE) for name in ("logaddexp", "logaddexp2", "atan2")),
    Case("pow.Tensor_Scalar", ints(3), -1, error="no negative power"),
)

test_elementary_functions = against_eager(
    *(
        Case(name, torch.cat([X.flatten(), EDGES[:5], EDGES[-3:]]), dtypes=FLOATS)
        for name in (
            *("sqrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "erf", "erfc"),
            *("sin", "cos", "tan", "sinh", "cosh", "tanh", "asin", "acos", "atan", "asinh"),
            *("acosh", "atanh", "arcsin", "special_expm1", "lgamma", "deg2rad", "rad2deg"),
        )
    ),
    Case("sin", ints(5)),
    Case("exp", bools(5)),
)

test_signs_and_rounding = against_eager(
    *(
        Case(name, X * 2, dtypes=NUMBERS)
        for name in ("floor", "ceil", "trunc", "fix", "neg", "abs")
    ),
    *(Case(name, EDGES, dtypes=FLOATS) for name in ("sign", "sgn", "signbit", "angle", "frac")),
    Case("sign", X, dtypes=ALL),
    Case("round", torch.arange(-3, 3, 0.5), dtypes=NUMBERS),
    *(Case("round.decimals", X * 100, decimals=n, dtypes=WIDE) for n in (1, -1)),
    Case("copysign.Tensor", COLUMN, EDGES[:-1]),
    Case("nextafter", X, Y, dtypes=WIDE),
    Case("heaviside", X.round(), Y, dtypes=ALL),
    Case("nan_to_num", EDGES, dtypes=FLOATS),
    Case("nan_to_num", EDGES, 1.0, 2.0, 3.0),
)

test_bounds = against_eager(
    *(Case(name, COLUMN, EDGES, dtypes=FLOATS) for name in ("maximum", "minimum", "fmax", "fmin")),
    Case("max.other", X, Y, dtypes=ALL),
    Case("clamp", EDGES, -0.5, 2),
    Case("clamp", X, 2, 1, dtypes=NUMBERS),
    Case("clamp", ints(5), None, 2.5),
    Case("clamp.Tensor", X, Y, ROW, dtypes=NUMBERS),
    Case("clamp_min", X, 1, dtypes=NUMBERS),
    Case("clamp_max.Tensor", X, ROW, dtypes=NUMBERS),
    Case("clamp", X, error="a lower or an upper bound"),
)

test_comparisons = against_eager(
    *(Case(f"{name}.Tensor", COLUMN, EDGES) for name in ("eq", "ne", "lt", "le", "gt", "ge")),
    Case("greater.Scalar", X, 0.5, dtypes=ALL),
    Case("eq.Scalar", torch.tensor([0.1, 0.2]), 0.1, dtypes=FLOATS[::2]),
    *(Case(name, EDGES) for name in ("isnan", "isinf", "isposinf", "isneginf", "isreal")),
    Case("isfinite", EDGES, dtypes=(*FLOATS, torch.bool)),
    Case("isclose", COLUMN, EDGES, 0.1, 0.1, True),
    Case("isclose", X, Y, 0.5, 1.0, dtypes=ALL),
    Case("allclose", X, X + 1e-7),
    Case("equal", X, X.clone()),
    Case("equal", X, X[:2], static=True),
    Case("where.self", bools(3, 1), X, ints(4), dtypes=ALL),
    Case("where.Scalar", bools(3), 1, 2.5),
    Case("where.ScalarOther", bools(4), X, 1, dtypes=ALL),
    Case("masked_fill.Scalar", X, bools(4), 2.5, dtypes=ALL),
    Case("masked_fill.Tensor", X, bools(3, 1), floats()),
    Case("where.self", X, X, Y, error="a mask of bools"),
)

test_logic_and_bits = against_eager(
    *(Case(f"logical_{name}", X.round(), ints(4, high=2)) for name in ("and", "or", "xor")),
    Case("logical_not", X.round(), dtypes=ALL),
    *(
        Case(f"bitwise_{name}.Tensor", X * 9, Y * 9, dtypes=(*INTEGERS, torch.bool))
        for name in ("and", "or", "xor")
    ),
    Case("__and__.Scalar", X * 9, 6, dtypes=(*INTEGERS, torch.bool)),
    Case("bitwise_not", X * 9, dtypes=(*INTEGERS, torch.bool)),
    Case("bitwise_left_shift.Tensor", X * 9, ROW, dtypes=INTEGERS),
    Case("__rshift__.Scalar", X * 9, 2, dtypes=INTEGERS),
    Case("bitwise_not", X, error="not defined for f32"),
)

test_activations = against_eager(
    *(
        Case(name, torch.cat([X.flatten() * 2, EDGES[:7]]), dtypes=FLOATS)
        for name in (
            *("relu", "relu6", "leaky_relu", "elu", "selu", "celu", "sigmoid", "silu", "gelu"),
            *("softplus", "mish", "log_sigmoid", "hardsigmoid", "hardswish", "hardtanh"),
            *("hardshrink", "softshrink"),
        )
    ),
    *(Case(name, EDGES) for name in ("relu", "hardtanh", "sigmoid", "softplus", "softshrink")),
    Case("gelu", X, approximate="tanh", dtypes=FLOATS),
    Case("elu", X, 0.5, 2, 3),
    Case("softplus", X, -2, 3),
    Case("hardtanh", ints(6, low=-5), -2.5, 2.5),
    Case("threshold", X, 0.5, 7, dtypes=NUMBERS),
    Case("prelu", floats(2, 3, 4), floats(3)),
    Case("prelu", floats(4), floats(1)),
    Case("glu", X, -1, dtypes=FLOATS),
    Case("glu", X, 0, error="odd size 3"),
    Case("gelu", ints(3), error="floating-point"),
)

test_activation_gradients = against_eager(
    *(
        Case(f"{name}_backward", Y, X * 2, dtypes=FLOATS)
        for name in ("sigmoid", "tanh", "silu", "gelu", "mish", "hardsigmoid", "hardswish")
    ),
    *(Case(f"{name}_backward", Y, X, 0.5) for name in ("threshold", "hardshrink", "softshrink")),
    *(Case("elu_backward", Y, 0.5, 2, 3, is_result, X) for is_result in (False, True)),
    Case("gelu_backward", Y, X, approximate="tanh"),
    Case("hardtanh_backward", Y, X, -1, 2),
    Case("leaky_relu_backward", Y, X, 0.1, False),
    Case("softplus_backward", Y, X, 2, 3),
    Case("log_sigmoid_backward", Y, X, (-X.abs()).exp()),
    Case("_prelu_kernel_backward", Y, X, ROW),
    Case("threshold_backward", ints(4), X, 0),
    Case("glu_backward", Y[:, :2], X, 1),
)

DTYPES = (*ALL, torch.int8, torch.int16)


@pytest.mark.parametrize("left", DTYPES, ids=str)
def test_promotion_ranks_tensors_above_0d_tensors_above_numbers(left):
    for first in (torch.ones(2, dtype=left), torch.ones((), dtype=left)):
        tensors = [torch.ones(shape, dtype=right) for shape in ((2,), ()) for right in DTYPES]
        for second in tensors:
            Case("mul.Tensor", first, second).check()
        for number in (True, 2, 2.5):
            Case("mul.Scalar", first, number).check()


@pytest.mark.parametrize("dtype", FLOATS[2:], ids=str)
def test_nextafter_takes_one_16_bit_step(dtype):
    operands = (COLUMN.to(dtype), EDGES.to(dtype))
    (result,) = Case("nextafter").evaluate(operands, {})
    np.testing.assert_array_equal(result.astype("f4"), torch.nextafter(*operands).float())


@pytest.mark.parametrize("dtype", FLOATS[2:], ids=str)
def test_a_16_bit_op_rounds_once(dtype):
    x = floats(4096).to(dtype)
    (result,) = Case("silu", x).evaluate((x,), {})
    differing = torch.from_numpy(result.astype("f4")) != torch.nn.functional.silu(x)
    assert differing.sum() <= 4
