"""Python numbers inside a trace, which may be known only at run time.

Integers and bools live in the algebra of sizes. Floats are computed with as 0-d tensors.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias, cast

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Condition, Expr, Size, Truth, Undecided
from torchsmelt.dialects.semantics import primitives, tracing
from torchsmelt.dialects.semantics.facts import KnownElement, TensorFact
from torchsmelt.dialects.semantics.promotion import as_element
from torchsmelt.dialects.semantics.shapes import indicator
from torchsmelt.dialects.semantics.tracing import Rejected, Variable, require


def _operator(
    function: str, on_sizes: Callable[[Size, Size], Any] | None = None, reflected: bool = False
) -> Callable[[Scalar, Any], Any]:
    def apply(scalar: Scalar, other: Any) -> Any:
        if not isinstance(other, int | float | Scalar | Expr | Condition):
            return NotImplemented
        left, right = (other, scalar) if reflected else (scalar, other)
        if on_sizes and not any(number_dtype(x).is_floating_point for x in (left, right)):
            return number(on_sizes(as_size(left), as_size(right)))
        first = primitives.full((), scalar_argument(left, DType.float64), DType.float64)
        return read(primitives.elementwise(function, first, scalar_argument(right, DType.float64)))

    return apply


class Scalar:
    """A Python number that is known only at run time. Branching on one raises `Undecided`."""

    def __init__(self, value: Variable | Expr | Condition) -> None:
        self.value = value

    def __str__(self) -> str:
        return "a run-time float" if isinstance(self.value, Variable) else str(self.value)

    def __bool__(self) -> bool:
        return bool(as_truth(self))

    def __float__(self) -> float:
        raise Undecided(f"{self} is not a constant")

    def __neg__(self) -> Any:
        return self * -1

    __add__ = __radd__ = _operator("add", operator.add)
    __mul__ = __rmul__ = _operator("mul", operator.mul)
    __sub__, __rsub__ = _operator("sub", operator.sub), _operator("sub", operator.sub, True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", reflected=True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", reflected=True)
    __lt__, __le__ = _operator("lt", operator.lt), _operator("le", operator.le)
    __gt__, __ge__ = _operator("gt", operator.gt), _operator("ge", operator.ge)
    __eq__ = _operator("eq", sizes.equal)
    __ne__ = _operator("ne", lambda a, b: sizes.negation(sizes.equal(a, b)))


Number: TypeAlias = bool | int | float | Scalar


def number(value: Number | Variable | Size | Truth) -> Number:
    """Give a size or a truth the arithmetic of a Python number, such as true division."""
    return Scalar(value) if isinstance(value, Variable | Expr | Condition) else value


def read(x: Variable) -> Number:
    """The value of a 0-d tensor."""
    dtype = primitives.dtype_of(x)
    if dtype.is_complex:
        tracing.unsupported("a complex tensor cannot be read as a Python number")
    wide = primitives.convert(x, DType.float64 if dtype.is_floating_point else DType.int64)
    if dtype is DType.bool:
        return number(cast(Size, primitives.item(wide, 0, 1)) >= 1)
    return number(primitives.item(wide, -math.inf, math.inf))


def computed_at_run_time(size: Size) -> Size:
    """A new symbol for the value of `size`, which hides its expression."""
    arguments, fact = (size, DType.int64), TensorFact((), DType.int64)
    return as_size(read(tracing.active_tracer().record(primitives.full, arguments, fact)))


def is_constant(value: object, constant: float) -> bool:
    """Whether an operand is known to be this number. Unlike `==`, it never raises."""
    return isinstance(value, int | float) and value == constant


def as_size(value: object) -> Size:
    """An integer or a bool as a `Size`."""
    held = _held(value)
    if not isinstance(held, int | Expr | Condition):
        raise Rejected(f"expected an integer, got {value}")
    return indicator(held) if isinstance(held, Condition | bool) else held


def as_truth(value: Number | Size | Truth) -> Truth:
    """Whether a number is other than zero, in the form that `require` takes."""
    held = _held(value)
    if isinstance(held, Variable):
        return as_truth(value != 0)
    if isinstance(held, Expr):
        return sizes.negation(sizes.equal(held, 0))
    return held if isinstance(held, Condition) else bool(held)


def scalar_argument(value: object, dtype: DType) -> Variable | KnownElement:
    """A number as an argument of a primitive that works in `dtype`."""
    held = _held(value)
    if isinstance(held, complex):
        if dtype.is_complex:
            return cast(KnownElement, held)  # Only the rules for complex tensors will see it.
        require(dtype is DType.bool or held.imag == 0, f"{held} cannot be converted to {dtype}")
        held = bool(held) if dtype is DType.bool else held.real
    if isinstance(held, int | float):
        return as_element(held, dtype)
    return held if isinstance(held, Variable) else as_size(value)


def number_dtype(value: object) -> DType:
    """The dtype that a number has in promotion."""
    held = _held(value)
    if isinstance(held, bool | Condition):
        return DType.bool
    if isinstance(held, int | Expr):
        return DType.int64
    if isinstance(held, complex):
        return tracing.default_float().complex
    require(isinstance(held, float | Variable), f"expected a tensor or a number, got {value!r}")
    return tracing.default_float()


def _held(value: object) -> object:
    return value.value if isinstance(value, Scalar) else value
