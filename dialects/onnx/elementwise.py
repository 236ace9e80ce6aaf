"""Arithmetic, comparisons, activations and casts."""

import math
from functools import partial, reduce

from torchsmelt.dialects import semantics
from torchsmelt.dialects.onnx.operands import element_type, known_contents, one_of
from torchsmelt.dialects.onnx.registry import onnx_op
from torchsmelt.dialects.operators import activations, arithmetic, comparison
from torchsmelt.dialects.semantics import DType, Operand, Tensor, elementwise, require, where
from torchsmelt.dialects.semantics.definitions import Definition

_ATEN = arithmetic.COMPOSITES | comparison.COMPOSITES | activations.COMPOSITES


@onnx_op("Div")
def div(x: Tensor, y: Tensor) -> Tensor:
    return arithmetic.div(x, y, "trunc" if x.dtype.is_integer else None)


@onnx_op("Mod")
def mod(x: Tensor, y: Tensor, *, fmod: int = 0) -> Tensor:
    # On sizes, which are never negative, only `fmod` is followed symbolically.
    contents = (*(known_contents(x) or [-1]), *(known_contents(y) or [-1]))
    is_unsigned = x.dtype.is_integer and all((element >= 0) is True for element in contents)
    return arithmetic.fmod(x, y) if fmod or is_unsigned else x % y


@onnx_op("Pow")
def power(x: Tensor, y: Tensor) -> Tensor:
    match known_contents(y):
        case (int() | float() as exponent,) if x.dtype.is_floating_point and y.ndim <= x.ndim:
            return arithmetic.power(x, exponent)
    if x.dtype.is_integer and y.dtype.is_floating_point:
        return (x.to(DType.float64) ** y.to(DType.float64)).to(x.dtype)
    return (x ** (y.to(x.dtype) if y.dtype.is_integer else y)).to(x.dtype)


def _fold(function: str, *inputs: Tensor) -> Tensor:
    return reduce(partial(elementwise, function), inputs)


@onnx_op("Mean")
def mean(*inputs: Tensor) -> Tensor:
    return _fold("add", *inputs) / len(inputs)


@onnx_op("Clip")
def clip(x: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    low, high = (b.reshape(()) if isinstance(b, Tensor) else b for b in (min, max))
    return x.clamp(low, high)


@onnx_op("BitShift")
def bit_shift(x: Tensor, y: Tensor, *, direction: str) -> Tensor:
    return x >> y if one_of("direction", direction, "LEFT", "RIGHT") else x << y


@onnx_op("IsInf")
def is_inf(x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    asked = {-math.inf: detect_negative, math.inf: detect_positive}
    found = [x == infinity for infinity, is_asked in asked.items() if is_asked]
    return _fold("or", *found) if found else semantics.full(x.shape, False)


@onnx_op("Cast")
def cast(x: Tensor, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    """The last two attributes concern only 8-bit floats."""
    return x.to(element_type(to))


@onnx_op("CastLike")
def cast_like(x: Tensor, like: Tensor, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return x.to(like.dtype)


@onnx_op("BitCast")
def bit_cast(x: Tensor, *, to: int) -> Tensor:
    dtype = element_type(to)
    require(dtype.bits == x.dtype.bits, f"{x.dtype} and {dtype} differ in width")
    return x.bitcast(dtype)


@onnx_op("PRelu", since=7)
def prelu(x: Tensor, slope: Tensor) -> Tensor:
    return activations.prelu_kernel(x, slope)


@onnx_op("Selu")
def selu(
    x: Tensor, *, alpha: float = 1.67326319217681884765625, gamma: float = 1.05070102214813232421875
) -> Tensor:
    return activations.elu(x, alpha, gamma)


@onnx_op("HardSigmoid")
def hard_sigmoid(x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return (x * alpha + beta).clamp(0, 1)


@onnx_op("Shrink")
def shrink(x: Tensor, *, bias: float = 0.0, lambd: float = 0.5) -> Tensor:
    return where(x < -lambd, x + bias, where(x > lambd, x - bias, 0)).to(x.dtype)


@onnx_op("Swish")
def swish(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return activations.silu(x) if alpha == 1 else x * activations.sigmoid(x * alpha)


@onnx_op("Gelu", since=20)
def gelu(x: Tensor, *, approximate: str = "none") -> Tensor:
    return activations.gelu(x, approximate)


_SAME_NAME = (
    *("Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cos", "Cosh", "Sin", "Sinh", "Tan"),
    *("Tanh", "Exp", "Expm1", "Log", "Log1p", "Sqrt", "Reciprocal", "Neg", "Ceil", "Floor"),
    *("Round", "IsNaN", "HardSwish"),
)
_SCALAR_FUNCTION_OF = {
    **{name: name.lower() for name in ("Add", "Sub", "Mul")},
    **{p + name: name.lower() for name in ("And", "Or", "Xor", "Not") for p in ("", "Bitwise")},
    "Equal": "eq",
    "Less": "lt",
    "LessOrEqual": "le",
    "Greater": "gt",
    "GreaterOrEqual": "ge",
}

OPS: dict[str, Definition] = {
    **{name: _ATEN[f"aten.{name.lower()}"] for name in _SAME_NAME},
    **{name: partial(elementwise, function) for name, function in _SCALAR_FUNCTION_OF.items()},
    "Max": partial(_fold, "maximum"),
    "Min": partial(_fold, "minimum"),
    "Sum": partial(_fold, "add"),
    "Abs": arithmetic.absolute,
    "Sign": lambda x: where(x != x, x, arithmetic.sign(x)),
    "Erf": lambda x: elementwise("erf", x).to(x.dtype),
    "Where": where,
    "Relu": activations.relu,
    "Sigmoid": activations.sigmoid,
    "Mish": activations.mish,
    "Softplus": lambda x: activations.softplus(x, 1, 40),
    "Softsign": lambda x: x / (1 + x.abs()),
    "Elu": lambda x, *, alpha=1.0: activations.elu(x, alpha),
    "Celu": lambda x, *, alpha=1.0: activations.celu(x, alpha),
    "LeakyRelu": lambda x, *, alpha=0.01: activations.leaky_relu(x, alpha),
    "ThresholdedRelu": lambda x, *, alpha=1.0: where(x > alpha, x, 0),
    "SwiGLU": lambda gate, x, *, alpha=1.0: swish(gate, alpha=alpha) * x,
    "GeGLU": lambda gate, x, *, approximate="none": activations.gelu(gate, approximate) * x,
}
