"""Comparisons, logic, bits, and choosing by a mask."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from torchsmelt.dialects import semantics
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.operators.arithmetic import copysign, overloads
from torchsmelt.dialects.semantics import DType, Number, Operand, Tensor, composite, require, where


def _logical(function: str, *operands: Tensor) -> Tensor:
    return semantics.elementwise(function, *(x.to(DType.bool) for x in operands))


def _float_test(test: Callable[[Tensor], Tensor], otherwise: bool, x: Tensor) -> Tensor:
    """`otherwise` is the answer for an ordinary number. One odd part makes a complex one odd."""
    if x.dtype.is_complex:
        return test(x.real) & test(x.imag) if otherwise else test(x.real) | test(x.imag)
    return test(x) if x.dtype.is_floating_point else semantics.full(x.shape, otherwise)


def _is_signed_infinity(infinity: float, x: Tensor) -> Tensor:
    require(not x.dtype.is_complex, "a complex infinity has no sign")
    return _float_test(lambda x: x == infinity, False, x)


def _is_finite(x: Tensor) -> Tensor:
    return x.abs() < math.inf


@composite("aten.signbit")
def signbit(x: Tensor) -> Tensor:
    return (copysign(1.0, x) if x.dtype.is_floating_point else x) < 0


@composite("aten.where.self", "aten.where.Scalar", "aten.where.ScalarSelf")
@composite("aten.where.ScalarOther")
def choose(condition: Tensor, x: Operand, y: Operand) -> Tensor:
    return where(condition != 0 if condition.dtype is DType.uint8 else condition, x, y)


@composite(*overloads("masked_fill"))
def masked_fill(x: Tensor, mask: Tensor, value: Operand) -> Tensor:
    value = semantics.as_tensor(value, x.dtype)
    require(value.ndim == 0, f"expected a 0-d value, got one of rank {value.ndim}")
    return where(mask, value, x)


@composite("aten.isclose")
def isclose(
    x: Tensor, y: Tensor, rtol: Number = 1e-5, atol: Number = 1e-8, equal_nan: bool = False
) -> Tensor:
    semantics.require_same_dtype(x, y)
    same = (x == y) | ((x != x) & (y != y)) if equal_nan else x == y
    gap = (x.to_float() - y.to_float()).rounded().abs()
    allowed = ((y.to_float() * rtol).rounded().abs() + atol).rounded()
    return same | (_is_finite(gap) & (gap <= allowed))


@composite("aten.allclose")
def allclose(
    x: Tensor, y: Tensor, rtol: Number = 1e-5, atol: Number = 1e-8, equal_nan: bool = False
) -> Number:
    return isclose(x, y, rtol, atol, equal_nan).all().item()


@composite("aten.equal")
def equal(x: Tensor, y: Tensor) -> Number:
    if x.ndim != y.ndim:
        return False
    differ = sizes.negation(sizes.all_of(*map(sizes.equal, x.shape, y.shape)))
    return not semantics.guess(differ, "the shapes differ") and (x == y).all().item()


_COMPARISONS = {
    "eq": ("eq",),
    "ne": ("ne", "not_equal"),
    "lt": ("lt", "less"),
    "le": ("le", "less_equal"),
    "gt": ("gt", "greater"),
    "ge": ("ge", "greater_equal"),
}
_BITWISE = {
    "and": ("bitwise_and", "__and__"),
    "or": ("bitwise_or", "__or__"),
    "xor": ("bitwise_xor", "__xor__"),
}
_SHIFTS = {"shift_left": ("left", "__lshift__"), "shift_right": ("right", "__rshift__")}
_SHIFT_OVERLOADS = ("Tensor", "Tensor_Scalar", "Scalar_Tensor")

COMPOSITES: dict[str, Callable[..., Tensor]] = {
    **{
        name: partial(semantics.elementwise, function)
        for function, aliases in (_COMPARISONS | _BITWISE).items()
        for name in overloads(*aliases)
    },
    **{
        name: partial(semantics.elementwise, function)
        for function, (side, alias) in _SHIFTS.items()
        for name in overloads(alias) + overloads(f"bitwise_{side}_shift", suffixes=_SHIFT_OVERLOADS)
    },
    **{
        f"aten.bitwise_{name}.Scalar_Tensor": partial(semantics.elementwise, name)
        for name in _BITWISE
    },
    **{f"aten.logical_{name}": partial(_logical, name) for name in (*_BITWISE, "not")},
    "aten.bitwise_not": partial(semantics.elementwise, "not"),
    "aten.isnan": partial(_float_test, lambda x: x != x, False),
    "aten.isinf": partial(_float_test, lambda x: x.abs() == math.inf, False),
    "aten.isposinf": partial(_is_signed_infinity, math.inf),
    "aten.isneginf": partial(_is_signed_infinity, -math.inf),
    "aten.isfinite": partial(_float_test, _is_finite, True),
    "aten.isreal": lambda x: x.imag == 0,
}
