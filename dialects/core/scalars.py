"""The scalar functions from which every elementwise op is built, at every level of the IR.

All operands of a function have one dtype, except for the condition of `where`. Only `where`
takes 16-bit floats. Integers wrap, and no function traps: an integer division by zero gives zero.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from torchsmelt.dialects.core.arrays import Array
from torchsmelt.dialects.core.dots import DOTS, LOW_NIBBLES, Dot
from torchsmelt.dialects.core.dtypes import DType, computation_dtype

FLOATS = frozenset({"float"})
INTEGERS = frozenset({"signed", "unsigned"})
NUMBERS = FLOATS | INTEGERS
BITS = INTEGERS | {"bool"}
ANY = NUMBERS | {"bool"}


@dataclass(frozen=True)
class ScalarFunction:
    arity: int
    kinds: frozenset[str]
    """The values of `DType.kind` that it takes."""
    evaluate: Callable[..., Any]
    is_predicate: bool = False

    def result_dtype(self, last_operand: DType) -> DType:
        return DType.bool if self.is_predicate else last_operand


def _from_math(function: Callable[[float], float]) -> Callable[[Array], Array]:
    return lambda x: np.vectorize(function, otypes=[np.float64])(x).astype(x.dtype)


def _lgamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):
        return math.inf


def _truncdiv(x: Array, y: Array) -> Any:
    return (x - np.fmod(x, y)) // y


def _pow(base: Array, exponent: Array) -> Any:
    if base.dtype.kind == "f":
        return np.power(base, exponent)
    # Only 1 and -1 have an integer reciprocal; the others round to zero.
    power = np.power(base, np.where(exponent < 0, exponent & 1, exponent))
    return np.where((exponent < 0) & (np.abs(base) != 1), np.zeros_like(power), power)


_CIRCULAR = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
_EXPONENTIAL = ("sqrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p")
_UNARY_FLOAT: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("floor", "ceil", "trunc", *_EXPONENTIAL, *_CIRCULAR)},
    **{f"a{name}": getattr(np, f"arc{name}") for name in _CIRCULAR},
    "round": np.rint,
    "erf": _from_math(math.erf),
    "erfc": _from_math(math.erfc),
    "lgamma": _from_math(_lgamma),
}

_COMPARISONS: dict[str, Callable[..., Any]] = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}

SCALAR_FUNCTIONS: dict[str, ScalarFunction] = {
    "add": ScalarFunction(2, NUMBERS, np.add),
    "sub": ScalarFunction(2, NUMBERS, np.subtract),
    "mul": ScalarFunction(2, NUMBERS, np.multiply),
    "div": ScalarFunction(2, FLOATS, np.divide),
    "floordiv": ScalarFunction(2, INTEGERS, np.floor_divide),
    "truncdiv": ScalarFunction(2, INTEGERS, _truncdiv),
    "fmod": ScalarFunction(2, NUMBERS, np.fmod),
    "pow": ScalarFunction(2, NUMBERS, _pow),
    "neg": ScalarFunction(1, NUMBERS, np.negative),
    "abs": ScalarFunction(1, NUMBERS, np.abs),
    "maximum": ScalarFunction(2, ANY, np.maximum),
    "minimum": ScalarFunction(2, ANY, np.minimum),
    "atan2": ScalarFunction(2, FLOATS, np.arctan2),
    "copysign": ScalarFunction(2, FLOATS, np.copysign),
    "nextafter": ScalarFunction(2, FLOATS, np.nextafter),
    # Whether the product is rounded before the sum is the target's choice.
    "muladd": ScalarFunction(3, NUMBERS, lambda x, y, z: x * y + z),
    "and": ScalarFunction(2, BITS, np.bitwise_and),
    "or": ScalarFunction(2, BITS, np.bitwise_or),
    "xor": ScalarFunction(2, BITS, np.bitwise_xor),
    "not": ScalarFunction(1, BITS, np.invert),
    "shift_left": ScalarFunction(2, INTEGERS, np.left_shift),
    "shift_right": ScalarFunction(2, INTEGERS, np.right_shift),
    "where": ScalarFunction(3, ANY, np.where),
    **{name: ScalarFunction(1, FLOATS, function) for name, function in _UNARY_FLOAT.items()},
    **{
        name: ScalarFunction(2, ANY, test, is_predicate=True) for name, test in _COMPARISONS.items()
    },
}

COMBINERS: dict[str, np.ufunc] = {
    "add": np.add,
    "mul": np.multiply,
    "maximum": np.maximum,
    "minimum": np.minimum,
}
"""The scalar functions by which a reduction, a scan or a scatter may combine values."""


CASTS = ("convert", "bitcast", "pack")
"""These are applied as scalar functions are, and the result's dtype is their target."""


def misuse(name: str, operands: Sequence[DType], result: DType) -> str | None:
    """What is wrong with applying a scalar function, cast or dot with these dtypes, if anything."""
    given = ", ".join(map(str, operands))
    if dot := DOTS.get(name):
        fits = [*operands, result] == [*dot.operands, dot.total]
        return None if fits else f"{name} takes {', '.join(map(str, dot.operands))}, got {given}"
    if name == "pack":
        fits = len(set(operands)) == 1 and operands[0].bits * len(operands) == result.bits
        fits = fits and result.is_integer and operands[0].bits <= 16 and operands[0].kind != "bool"
        return None if fits else f"cannot pack {given} into {result}"
    function = SCALAR_FUNCTIONS.get(name)
    if function is None and name not in CASTS:
        return f"there is no scalar function {name}"
    if len(operands) != (arity := function.arity if function else 1):
        return f"{name} takes {arity} operands, got {len(operands)}"
    dtype, is_choice = operands[-1], name == "where"
    if function is None:
        fits = name == "convert" or dtype.bits == result.bits
        return None if fits else f"cannot bitcast {dtype} to {result}, whose width differs"
    expected = [DType.bool if is_choice else dtype, *[dtype] * (arity - 1)]
    is_computable = is_choice or computation_dtype(dtype) is dtype
    if dtype.kind not in function.kinds or not is_computable or list(operands) != expected:
        return f"{name} cannot take {given}"
    gives = function.result_dtype(dtype)
    return None if gives is result else f"{name} gives {gives}, not {result}"


def evaluate(function: str, *operands: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.asarray(SCALAR_FUNCTIONS[function].evaluate(*operands))


def pack(dtype: DType, *parts: Array) -> Array:
    return np.stack(np.broadcast_arrays(*parts), -1).view(dtype.numpy)[..., 0]


def evaluate_dot(dot: Dot, lefts: Array, rights: Array, total: Array) -> Array:
    wide, rights = dot.total.numpy, rights & LOW_NIBBLES if dot.takes_nibbles else rights
    left = np.ascontiguousarray(lefts[..., None]).view(dot.left.numpy).astype(wide)
    right = np.ascontiguousarray(rights[..., None]).view(dot.right.numpy).astype(wide)
    with np.errstate(all="ignore"):
        products = left * right
        if dot.in_halves:
            halves = total + products[..., :2].sum(-1), (total >> 16) + products[..., 2:].sum(-1)
            return pack(dot.total, *(np.asarray(half).astype(np.int16) for half in halves))
        return np.asarray(total + products.sum(-1, wide))


def truncation_dtype(dtype: DType) -> DType:
    """The integer through which PyTorch takes a float to `dtype`."""
    return DType.int64 if dtype in (DType.int64, DType.uint8) else DType.int32


def convert(values: Array, dtype: DType) -> Array:
    """Convert as PyTorch does on x86: a float too large for `truncation_dtype` gives its lowest."""
    with np.errstate(all="ignore"):
        if dtype.is_integer and DType[values.dtype.name].is_floating_point:
            through, exact = truncation_dtype(dtype), values.astype(np.float64)
            limit = 2.0 ** (through.bits - 1)
            values = np.where(np.abs(exact) < limit, exact, -limit).astype(through.numpy)
        elif dtype.is_floating_point and dtype.bits == 16:
            values = values.astype(np.float32, copy=False)
        return values.astype(dtype.numpy, copy=False)


def identity(combiner: str, dtype: DType) -> bool | int | float:
    """The result of combining no values."""
    if combiner in ("add", "mul"):
        return int(combiner == "mul")
    if dtype is DType.bool:
        return combiner == "minimum"
    if dtype.is_floating_point:
        return math.inf if combiner == "minimum" else -math.inf
    limits = np.iinfo(dtype.numpy)
    return int(limits.max if combiner == "minimum" else limits.min)
