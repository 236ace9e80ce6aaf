"""Activation functions and their gradients."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import wraps
from typing import Any

from torchsmelt.dialects import semantics
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.semantics import Number, Tensor, composite, require, where

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805
_GELU_SLOPE, _GELU_CUBIC = math.sqrt(2 / math.pi), 0.044715
_SIXTH = 0.1666666716337204  # Eager rounds it to f32, whatever the dtype.


def _promoting(gradient: Callable[..., Any]) -> Callable[..., Any]:
    """Bring the tensors that a gradient takes to one dtype, before it compares or chooses."""

    @wraps(gradient)
    def promote(*operands: Any) -> Any:
        dtype = semantics.result_type(*(x for x in operands if isinstance(x, Tensor)))
        return gradient(*(x.to(dtype) if isinstance(x, Tensor) else x for x in operands))

    return promote


@composite("aten.relu")
def relu(x: Tensor) -> Tensor:
    return x.maximum(0)


@composite("aten.threshold")
def threshold(x: Tensor, limit: Number, value: Number) -> Tensor:
    return where(x <= semantics.as_tensor(limit, x.dtype), semantics.as_tensor(value, x.dtype), x)


@composite("aten.threshold_backward")
@_promoting
def threshold_backward(grad: Tensor, x: Tensor, limit: Number) -> Tensor:
    return where(x <= limit, 0, grad)


@composite("aten.hardtanh")
def hardtanh(x: Tensor, low: Number = -1, high: Number = 1) -> Tensor:
    if x.dtype.is_floating_point:
        return x.clamp(low, high)
    return x.clamp(semantics.as_tensor(low, x.dtype), semantics.as_tensor(high, x.dtype))


@composite("aten.hardtanh_backward")
@_promoting
def hardtanh_backward(grad: Tensor, x: Tensor, low: Number, high: Number) -> Tensor:
    return where((x <= low) | (x >= high), 0, grad)


@composite("aten.leaky_relu")
def leaky_relu(x: Tensor, slope: Number = 0.01) -> Tensor:
    return where(semantics.require_float(x) > 0, x, x * slope)


@composite("aten.leaky_relu_backward")
@_promoting
def leaky_relu_backward(grad: Tensor, x: Tensor, slope: Number, *_: object) -> Tensor:
    return where(x > 0, grad, grad * slope)


@composite("aten.prelu")
def prelu(x: Tensor, weight: Tensor) -> Tensor:
    per_channel = semantics.with_size((1,) * x.ndim, 1, weight.numel()) if x.ndim > 1 else ()
    return prelu_kernel(x, weight.reshape(per_channel))


@composite("aten._prelu_kernel")
def prelu_kernel(x: Tensor, weight: Tensor) -> Tensor:
    return where(x > 0, x, x * weight)


@composite("aten._prelu_kernel_backward")
@_promoting
def prelu_kernel_backward(grad: Tensor, x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    return where(x > 0, grad, grad * weight), where(x > 0, 0, grad * x)


@composite("aten.elu")
def elu(x: Tensor, alpha: Number = 1, scale: Number = 1, input_scale: Number = 1) -> Tensor:
    semantics.require_float(x)
    return where(x > 0, x * scale, (x * input_scale).expm1() * (alpha * scale))


@composite("aten.elu_backward")
@_promoting
def elu_backward(
    grad: Tensor, alpha: Number, scale: Number, input_scale: Number, is_result: bool, x: Tensor
) -> Tensor:
    below = x + alpha * scale if is_result else (x * input_scale).exp() * (alpha * scale)
    return where(x <= 0, grad * input_scale * below, grad * scale)


@composite("aten.celu")
def celu(x: Tensor, alpha: Number = 1.0) -> Tensor:
    require(semantics.as_truth(alpha), "alpha must not be zero")
    return elu(x, alpha, 1, 1 / alpha)


@composite("aten.sigmoid", "aten.special_expit")
def sigmoid(x: Tensor) -> Tensor:
    return 1 / (1 + (-x.to_float()).exp())


@composite("aten.silu")
def silu(x: Tensor) -> Tensor:
    return x / (1 + (-semantics.require_inexact(x)).exp())


@composite("aten.silu_backward")
@_promoting
def silu_backward(grad: Tensor, x: Tensor) -> Tensor:
    x = x.conj()
    return grad * sigmoid(x) * (1 + x * (1 - sigmoid(x)))


def _twice_normal_cdf(x: Tensor, approximate: str) -> Tensor:
    require(approximate in ("none", "tanh"), f'expected "none" or "tanh", got "{approximate}"')
    if approximate == "tanh":
        return 1 + (x * (x * x * (_GELU_SLOPE * _GELU_CUBIC) + _GELU_SLOPE)).tanh()
    return 1 + semantics.elementwise("erf", x * math.sqrt(0.5))


@composite("aten.gelu")
def gelu(x: Tensor, approximate: str = "none") -> Tensor:
    return semantics.require_float(x) * 0.5 * _twice_normal_cdf(x, approximate)


@composite("aten.gelu_backward")
@_promoting
def gelu_backward(grad: Tensor, x: Tensor, approximate: str = "none") -> Tensor:
    twice = _twice_normal_cdf(x, approximate)
    if approximate == "tanh":
        density = twice * (2 - twice) * (x * x * (3 * _GELU_CUBIC) + 1) * (_GELU_SLOPE / 2)
    else:
        density = (x * x * -0.5).exp() * (_GELU_SLOPE / 2)
    return grad * (twice * 0.5 + x * density)


@composite("aten.softplus")
def softplus(x: Tensor, beta: Number = 1, limit: Number = 20) -> Tensor:
    return where(semantics.require_float(x) * beta > limit, x, (x * beta).exp().log1p() / beta)


@composite("aten.softplus_backward")
@_promoting
def softplus_backward(grad: Tensor, x: Tensor, beta: Number, limit: Number) -> Tensor:
    return where(x * beta > limit, grad, grad * sigmoid(x * beta))


@composite("aten.mish")
def mish(x: Tensor) -> Tensor:
    return semantics.require_float(x) * x.exp().log1p().tanh()


@composite("aten.mish_backward")
@_promoting
def mish_backward(grad: Tensor, x: Tensor) -> Tensor:
    gate = x.exp().log1p().tanh()
    return grad * (gate + x * sigmoid(x) * (1 - gate * gate))


@composite("aten.log_sigmoid")
def log_sigmoid(x: Tensor) -> Tensor:
    return log_sigmoid_forward(x)[0]


@composite("aten.log_sigmoid_forward")
def log_sigmoid_forward(x: Tensor) -> tuple[Tensor, Tensor]:
    tail = (-semantics.require_float(x).abs()).exp()
    return x.minimum(0) - tail.log1p(), tail


@composite("aten.hardsigmoid")
def hardsigmoid(x: Tensor) -> Tensor:
    return (semantics.require_float(x) + 3).clamp(0, 6) / 6


@composite("aten.hardswish_backward")
@_promoting
def hardswish_backward(grad: Tensor, x: Tensor) -> Tensor:
    return where(x <= -3, 0, where(x < 3, grad * (x / 3 + 0.5), grad))


@composite("aten.hardshrink")
def hardshrink(x: Tensor, limit: Number = 0.5) -> Tensor:
    return where(semantics.require_float(x).abs() <= limit, 0, x)


@composite("aten.softshrink")
def softshrink(x: Tensor, limit: Number = 0.5) -> Tensor:
    return semantics.require_float(x) - x.clamp(-limit, limit)


@composite("aten.hardshrink_backward", "aten.softshrink_backward")
@_promoting
def shrink_backward(grad: Tensor, x: Tensor, limit: Number) -> Tensor:
    return where(x.abs() <= limit, 0, grad)


def _halves(x: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    size = x.size(dim)
    require(sizes.equal(size % 2, 0), f"dim {dim} has the odd size {size}")
    return x.narrow(dim, 0, size // 2), x.narrow(dim, size // 2, size // 2)


@composite("aten.glu")
def glu(x: Tensor, dim: int = -1) -> Tensor:
    value, gate = _halves(x, dim)
    return value * sigmoid(gate)


@composite("aten.glu_backward")
@_promoting
def glu_backward(grad: Tensor, x: Tensor, dim: int) -> Tensor:
    value, gate = _halves(x, dim)
    opened = sigmoid(gate)
    return semantics.concatenate([grad * opened, grad * value * opened * (1 - opened)], dim)


COMPOSITES: dict[str, Callable[..., Tensor]] = {
    "aten.relu6": lambda x: hardtanh(x, 0, 6),
    "aten.selu": lambda x: elu(x, _SELU_ALPHA, _SELU_SCALE),
    "aten.hardswish": lambda x: x * hardsigmoid(x),
    "aten.hardsigmoid_backward": _promoting(
        lambda grad, x: where((x > -3) & (x < 3), grad * _SIXTH, 0)
    ),
    "aten.log_sigmoid_backward": _promoting(lambda grad, x, _: grad * sigmoid(-x)),
    "aten.sigmoid_backward": _promoting(lambda grad, y: grad * (1 - y).conj() * y.conj()),
    "aten.tanh_backward": _promoting(lambda grad, y: grad * (1 - y * y).conj()),
}
