"""Python expressions for sizes, constants, casts and the scalar functions.

Each means the same compiled by numba as interpreted on numpy's scalars. So every number is given
its dtype, and narrow integers, which numba widens, are narrowed again after each op.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum, auto
from functools import partial
from typing import NamedTuple

import numpy as np

from torchsmelt.dialects.core import scalars, sizes
from torchsmelt.dialects.core.dtypes import DType, computation_dtype
from torchsmelt.dialects.core.sizes import Call, Size


class Precedence(IntEnum):
    CONDITIONAL = auto()
    CONJUNCTION = auto()
    NOT = auto()
    COMPARISON = auto()
    BITWISE = auto()
    SUM = auto()
    QUOTIENT = auto()
    """Python ranks it with a product, but `(i // 8) * 8` reads better with its parentheses."""
    PRODUCT = auto()
    SIGN = auto()
    ATOM = auto()


class Term(NamedTuple):
    """The text of a Python expression, and how tightly its outermost operator binds."""

    text: str
    precedence: Precedence = Precedence.ATOM

    def __str__(self) -> str:
        return self.text

    def within(self, precedence: int) -> str:
        return self.text if self.precedence >= precedence else f"({self.text})"


ZERO = Term("0")


def call(function: str, *arguments: object) -> Term:
    return Term(f"{function}({', '.join(map(str, arguments))})")


def infix(operator: str, precedence: Precedence, left: Term, right: Term) -> Term:
    chains = precedence not in (Precedence.COMPARISON, Precedence.BITWISE)
    first, second = left.within(precedence + (not chains)), right.within(precedence + 1)
    return Term(f"{first} {operator} {second}", precedence)


def conditional(condition: Term, then: Term, otherwise: Term) -> Term:
    parts = (part.within(Precedence.CONJUNCTION) for part in (then, condition, otherwise))
    return Term("{} if {} else {}".format(*parts), Precedence.CONDITIONAL)


def negation(condition: Term) -> Term:
    return Term(f"not {condition.within(Precedence.BITWISE + 1)}", Precedence.NOT)


def _prefix(operator: str, operand: Term) -> Term:
    return Term(operator + operand.within(Precedence.ATOM), Precedence.SIGN)


add = partial(infix, "+", Precedence.SUM)
_subtract = partial(infix, "-", Precedence.SUM)
_multiply = partial(infix, "*", Precedence.PRODUCT)
_and, _or, _xor = (partial(infix, operator, Precedence.BITWISE) for operator in "&|^")
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


def size_term(size: Size, names: Mapping[str, str]) -> Term:
    """`names` has the variable of each symbol."""

    def leaf(part: Size) -> Term | None:
        if isinstance(part, int):
            return _number((part + 2**63) % 2**64 - 2**63)
        if symbol := sizes.as_symbol(part):
            return Term(names[symbol.name])
        if len(terms := sizes.terms(part)) == 1 and terms[0][1] < 0:
            positive = size_term(-part, names).within(Precedence.PRODUCT)
            return Term(f"-{positive}", Precedence.PRODUCT)
        if remainder := _as_remainder(part):
            return _divided("%", *(size_term(each, names) for each in remainder))
        return None

    term: Term = sizes.interpret(size, leaf, _SIZE_OPERATIONS)
    return term


def guard_term(margins: Sequence[Size], names: Mapping[str, str]) -> Term:
    """That no margin is negative: `i < s0` for `s0 - i - 1`."""
    comparisons = []
    for margin in margins:
        negative = ((m, -c) for m, c in sizes.terms(margin) if c < 0)
        least = sizes.total(sizes.product(atom.size for atom in m) * c for m, c in negative)
        operator, left, right = ">=", margin + least, least
        if not isinstance(least, int):
            is_strict = sizes.terms(least)[-1][0] == ()
            operator, left, right = "<" if is_strict else "<=", least - is_strict, left
        comparisons.append(f"{size_term(left, names)} {operator} {size_term(right, names)}")
    precedence = Precedence.COMPARISON if len(margins) == 1 else Precedence.CONJUNCTION
    return Term(" and ".join(comparisons) or "True", precedence)


def _number(number: float) -> Term:
    text = repr(number) if math.isfinite(number) else repr(number).replace("inf", "np.inf")
    text = text.replace("nan", "np.nan")
    return Term(text, Precedence.SIGN if text.startswith("-") else Precedence.ATOM)


def _as_remainder(size: Size) -> tuple[Size, int] | None:
    for monomial, coefficient in sizes.terms(size):
        match monomial:
            case (Call(function="floordiv") as atom,) if coefficient < 0:
                dividend = size - atom.size * coefficient
                if dividend // -coefficient == atom.size:
                    return dividend, -coefficient
    return None


def _add_sizes(left: Term, right: Term) -> Term:
    if right.text.startswith("-") and right.precedence >= Precedence.PRODUCT:
        return _subtract(left, Term(right.text[1:], right.precedence))
    return add(left, right)


def _divided(operator: str, size: Term, divisor: Term) -> Term:
    if not divisor.text.isdigit():
        return call("quotient", size, divisor)
    return infix(operator, Precedence.QUOTIENT, size, divisor)


_Table = dict[str, Callable[..., Term]]

_SIZE_OPERATIONS: _Table = {
    "add": _add_sizes,
    "mul": _multiply,
    "floordiv": partial(_divided, "//"),
    **{name: partial(call, name) for name in ("min", "max", "broadcast")},
}


def held_as(dtype: DType) -> str:
    """The name in numpy of the dtype in which generated code holds values of `dtype`."""
    if dtype is DType.bool:
        return "bool_"
    return dtype.name if computation_dtype(dtype) is dtype else "uint16"


def _cast(dtype: DType, x: Term) -> Term:
    return call(f"np.{held_as(dtype)}", x)


def literal(number: np.generic) -> Term:
    """The shortest number that gives this one back when it is cast to its dtype."""
    if isinstance(number, np.floating):
        shortest = float(str(number))
        return _number(shortest if number.dtype.type(shortest) == number else float(number))
    if isinstance(number, np.complexfloating):
        return call("complex", literal(number.real), literal(number.imag))
    return Term(repr(number.item()))


def constant(number: float, dtype: DType) -> Term:
    if not dtype.is_floating_point:
        return Term(str(bool(number))) if dtype is DType.bool else _cast(dtype, _number(number))
    wide = computation_dtype(dtype)
    rounded = scalars.convert(np.array([number], np.float64), dtype).astype(wide.numpy)
    return convert(_cast(wide, literal(rounded[0])), wide, dtype)


def convert(x: Term, source: DType, target: DType) -> Term:
    if source is target:
        return x
    if computation_dtype(source) is not source:
        return convert(call(f"from_{source.name}", x), DType.float32, target)
    if computation_dtype(target) is not target:
        return call(f"to_{target.name}", convert(x, source, DType.float32))
    if target is DType.bool:
        return infix("!=", Precedence.COMPARISON, x, ZERO)
    if source.is_floating_point and target.is_integer:
        through = scalars.truncation_dtype(target)
        return convert(call(f"to_{through.name}", x), through, target)
    return _cast(target, x)


def bitcast(x: Term, source: DType, target: DType) -> Term:
    if held_as(source) == held_as(target):
        return x
    if target is DType.bool:
        return convert(x, source, target)
    if source.bits < 32:
        return _cast(target, x)
    return Term(f"{_cast(source, x)}.view(np.{held_as(target)})")


_ANY: _Table = {
    "where": conditional,
    **{name: partial(infix, sign, Precedence.COMPARISON) for name, sign in _COMPARISONS.items()},
}

_BOOLS: _Table = {
    **dict.fromkeys(("and", "minimum", "mul"), _and),
    **dict.fromkeys(("or", "maximum", "add"), _or),
    "xor": _xor,
    "not": negation,
}

_NUMBERS: _Table = {
    "add": add,
    "sub": _subtract,
    "mul": _multiply,
    "neg": partial(_prefix, "-"),
    "abs": partial(call, "abs"),
}

_INTEGERS: _Table = {
    **_NUMBERS,
    "and": _and,
    "or": _or,
    "xor": _xor,
    "not": partial(_prefix, "~"),
    "maximum": partial(call, "max"),
    "minimum": partial(call, "min"),
    "floordiv": partial(call, "floor_divide"),
    "truncdiv": partial(call, "truncated_divide"),
    "fmod": partial(call, "truncated_remainder"),
    "pow": partial(call, "integer_power"),
    "shift_left": partial(call, "shift_left"),
    "shift_right": partial(call, "shift_right"),
}

_INT64: _Table = {
    **_INTEGERS,
    **{name: partial(call, f"wrapping_{name}") for name in ("add", "sub", "mul")},
}

_FLOATS: _Table = {
    **_NUMBERS,
    "div": partial(infix, "/", Precedence.PRODUCT),
    # np.power would take a square root for 0.5, which differs at minus infinity.
    "pow": lambda x, y: infix("**", Precedence.SIGN, Term(x.within(Precedence.ATOM)), y),
}

_NUMPY_NAMES = {
    "round": "rint",
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
}
"""The other functions of floats have the same name in numpy, or are among the next."""

_NOT_IN_NUMPY = {"erf": "math.erf", "erfc": "math.erfc", "lgamma": "lgamma"}


def apply(function: str, dtype: DType, *operands: Term) -> Term:
    """A scalar function, whose last operand has this dtype."""
    if function in _ANY:
        return _ANY[function](*operands)
    if function == "muladd":
        return apply("add", dtype, operands[2], apply("mul", dtype, *operands[:2]))
    if dtype is DType.bool:
        return _BOOLS[function](*operands)
    if dtype is DType.int64:
        return _INT64[function](*operands)
    if dtype.is_integer:
        return _cast(dtype, _INTEGERS[function](*operands))
    if function in _FLOATS:
        return _FLOATS[function](*operands)
    if function in _NOT_IN_NUMPY:
        return _cast(dtype, call(_NOT_IN_NUMPY[function], *operands))
    return call(f"np.{_NUMPY_NAMES.get(function, function)}", *operands)
