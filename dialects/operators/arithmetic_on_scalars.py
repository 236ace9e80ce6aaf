"""TorchScript's ops on ints, floats and bools, and those that read one from a tensor.

Integer arithmetic stays in the algebra of sizes. What that cannot express goes through 0-d tensors.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.operators import arithmetic
from torchsmelt.dialects.operators.creation import number_to_tensor
from torchsmelt.dialects.semantics import (
    DType,
    Number,
    Size,
    Tensor,
    Truth,
    as_size,
    as_tensor,
    as_truth,
    composite,
    elementwise,
    number,
    require,
    result_type,
)
from torchsmelt.dialects.semantics.facts import has_large_cancellation
from torchsmelt.dialects.semantics.scalar import computed_at_run_time
from torchsmelt.dialects.semantics.tracing import fail_at_run_time


def _is_float(*values: Number) -> bool:
    return any(result_type(value).is_floating_point for value in values)


@composite("aten.Int.Scalar", "aten.Int.float", "aten.Int.bool")
@composite("aten.Int.Tensor", "aten.IntImplicit")
def to_int(value: Number | Tensor) -> Size:
    if isinstance(value, Tensor):
        return as_size(value.to(DType.int64).item())
    return to_int(number_to_tensor(value)) if _is_float(value) else as_size(value)


@composite("aten.Float.Scalar", "aten.Float.int", "aten.Float.bool")
@composite("aten.Float.Tensor", "aten.FloatImplicit")
def to_float(value: Number | Tensor) -> Number:
    return as_tensor(value, DType.float64).item()


@composite("aten.Bool.int", "aten.Bool.float", "aten.Bool.Tensor", "aten.is_nonzero")
def to_bool(value: Number | Tensor) -> Truth:
    return as_truth(value.to(DType.bool).item() if isinstance(value, Tensor) else value)


@composite("aten.item", "aten.ScalarImplicit", "aten._local_scalar_dense")
def item(x: Tensor) -> Number:
    return x.item()


def _on_floats(function: Callable[..., Tensor], *values: Number) -> Number:
    return function(*(as_tensor(value, DType.float64) for value in values)).item()


def _on_ints(function: str, *values: Number) -> Number:
    return elementwise(function, *(as_tensor(value, DType.int64) for value in values)).item()


def _dividing(
    on_sizes: Callable[[Size, Size], Size], on_floats: Callable[..., Tensor], a: Number, b: Number
) -> Number:
    if _is_float(a, b):
        return _on_floats(on_floats, a, b)
    if as_truth(b) is False:
        fail_at_run_time("an integer is divided by zero")
        return 0
    require(as_truth(b), "an integer is divided by zero")
    dividend, divisor = as_size(a), as_size(b)
    if has_large_cancellation(dividend) and sizes.exact_quotient(dividend, divisor) is None:
        dividend = computed_at_run_time(dividend)
    return number(on_sizes(dividend, divisor))


def _extreme(function: str, *values: Number) -> Number:
    require(len(values) > 0, f"an empty list has no {function}")
    if _is_float(*values):
        return _on_floats(partial(elementwise, function), *values)
    return number(getattr(sizes, function)(*map(as_size, values)))


def _rounded(function: str, value: Number) -> Size:
    return to_int(_on_floats(partial(elementwise, function), value) if _is_float(value) else value)


@composite("prim.abs.Scalar")
def absolute(value: Number) -> Number:
    return _on_floats(Tensor.abs, value) if _is_float(value) else _extreme("maximum", value, -value)


@composite("aten.__range_length")
def range_length(start: Size, end: Size, step: Size) -> Size:
    return sizes.maximum(-as_size(_floordiv(number(start - end), number(step))), 0)


def _any(*values: Number) -> Truth:
    return sizes.any_of(*map(as_truth, values))


def _all(*values: Number) -> Truth:
    return sizes.all_of(*map(as_truth, values))


_floordiv = partial(_dividing, operator.floordiv, arithmetic.floor_divide)

_BINARY: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul")},
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    "floordiv": _floordiv,
    "remainder": partial(_dividing, operator.mod, arithmetic.remainder),
    "fmod": partial(_on_floats, arithmetic.fmod),
    "pow": partial(_on_floats, operator.pow),
}
_FLOAT_FUNCTIONS = ("sqrt", "exp", "log", "sin", "cos", "tan", "asin", "acos", "atan", "tanh")

COMPOSITES: dict[str, Callable[..., Any]] = {
    **{
        f"aten.{name}{overload}": function
        for name, function in _BINARY.items()
        for overload in ("", ".int", ".float", ".int_float", ".float_int")
    },
    **{f"aten.div{kind}": partial(_on_floats, operator.truediv) for kind in ("", ".int", ".float")},
    **{f"aten.neg.{kind}": operator.neg for kind in ("int", "float", "Scalar")},
    **{
        f"aten.{name}.{kind}": partial(_on_floats, partial(elementwise, name))
        for name in _FLOAT_FUNCTIONS
        for kind in ("int", "float", "Scalar")
    },
    **{
        f"aten.{name}.{kind}": partial(_rounded, name)
        for name in ("floor", "ceil")
        for kind in ("int", "float", "Scalar")
    },
    "aten.round.float": partial(_on_floats, Tensor.round),
    "aten.round.int": to_float,
    "prim.max.int": partial(_extreme, "maximum"),
    "prim.min.int": partial(_extreme, "minimum"),
    "prim.max.self_int": lambda values: _extreme("maximum", *values),
    "prim.min.self_int": lambda values: _extreme("minimum", *values),
    **{f"aten.__{name}__.int": partial(_on_ints, name) for name in ("and", "or", "xor")},
    "aten.__lshift__.int": partial(_on_ints, "shift_left"),
    "aten.__rshift__.int": partial(_on_ints, "shift_right"),
    "aten.__and__.bool": _all,
    "aten.__or__.bool": _any,
    "aten.__xor__.bool": operator.ne,
    "aten.eq.bool": operator.eq,
    "aten.ne.bool": operator.ne,
    "aten.__not__": lambda value: sizes.negation(as_truth(value)),
    "aten.any.bool": lambda values: _any(*values),
    "aten.all.bool": lambda values: _all(*values),
    "aten.__derive_index": lambda index, start, step: start + index * step,
}
