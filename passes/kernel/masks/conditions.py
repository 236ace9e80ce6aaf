"""Which columns of a stage's result a mask excludes, and what values are known there."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from torchsmelt.dialects.core import scalars, sizes
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Symbol
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.expressions import Expression, apply

_LOW = -1e4
"""A score this low is masked: `exp` of a quarter of it is zero in every dtype."""
SWAMPING = -1e9
"""A score to which this much is added is masked, whatever it was."""
_POSITIONS = (DType.int64, DType.int32)
_ORDERINGS = {"ge": (1, 0), "gt": (1, -1), "le": (-1, 0), "lt": (-1, -1)}
"""Each holds where `sign * (left - right) + offset` is not negative."""


class Known:
    """The nodes of an expression whose values, in the excluded columns, follow from `given`.

    What is computed there from data is taken to be finite, and far smaller than a mask.
    """

    def __init__(self, root: Expression, column: Symbol, given: Mapping[Expression, float]) -> None:
        self.column, self.values = column, dict(given)
        self.provisos: list[Expression] = []
        """What each row must meet for the values to hold."""
        for node in ex.walk(root):
            if node not in self.values and (value := self._value(node)) is not None:
                self.values[node] = value
        self.result = self.values.get(root)

    @property
    def is_masked(self) -> bool:
        """Whether the result is a masked score, or the weight of one."""
        return is_low(self.result) or (self.result == 0 and bool(self.provisos))

    def _value(self, node: Expression) -> float | None:
        match node:
            case ex.Constant():
                return node.number
            case ex.After():
                return self.values.get(node.value)
            case ex.Apply(function="exp", arguments=(ex.Apply(function="sub") as power,)):
                score, peak = power.arguments
                if is_low(self.values.get(score)) and self.column not in peak.symbols:
                    self.provisos.append(stands_out(peak, self.values[score]))
                    return 0
        return self._applied(node) if isinstance(node, ex.Apply) else None

    def _applied(self, node: ex.Apply) -> float | None:
        operands = [self.values.get(argument) for argument in node.arguments]
        known = [value for value in operands if value is not None]
        if node.function == "where":
            truth, *choices = operands
            if truth is not None:
                return choices[0] if truth else choices[1]
            are_alike = len(known) == 2 and (known[0] == known[1] or all(map(is_low, known)))
            return max(known) if are_alike else None
        if len(known) == len(operands):
            return _folded(node, known)
        match node.function, *operands:
            case ("mul" | "and" | "div", 0, _) | ("mul" | "and", _, 0):
                return 0
            case "minimum", _, _ if node.dtype is DType.bool and known == [0]:
                return 0
            case "or" | "maximum", _, _ if node.dtype is DType.bool and known == [1]:
                return 1
            case "add", _, _ if known and node.dtype.is_floating_point and known[0] <= SWAMPING:
                return known[0]
            case "sub", _, float() as amount if amount >= -SWAMPING:
                return -amount
        return None


def _folded(node: ex.Apply, operands: Sequence[float]) -> float | None:
    if node.function not in (*scalars.SCALAR_FUNCTIONS, "convert"):
        return None
    pairs = zip(operands, node.arguments, strict=True)
    arrays = [np.array(value).astype(argument.dtype.numpy) for value, argument in pairs]
    if node.function == "convert":
        result = scalars.convert(arrays[0], node.dtype)
    else:
        result = scalars.evaluate(node.function, *arrays)
    number = float(result) if node.dtype.is_floating_point else int(result)
    # A low value may stand for any that is about as low, so little else can be made of it.
    is_rough = any(is_low(x) and math.isfinite(x) for x in operands)
    is_sure = not is_rough or is_low(number) or (node.function == "mul" and 0 in operands)
    return number if is_sure else None


def is_low(value: float | None) -> bool:
    return isinstance(value, float) and value <= _LOW


def stands_out(peak: Expression, low: float) -> Expression:
    """Whether a row's largest score leaves no weight to those that are masked."""
    return apply("gt", peak, ex.constant(low / 2, peak.dtype))


class Exclusion(NamedTuple):
    """The columns on one side of a limit, where a masked value is known."""

    side: int
    """1 for the columns from `limit` on, and -1 for those before it."""
    limit: Expression
    known: Known


def exclusions(value: Expression, column: Symbol) -> list[Exclusion]:
    """The ranges of columns in which `value` is a masked score, or the weight of one."""
    found = []
    for side in (1, -1):
        settled = {node: end for node in ex.walk(value) if (end := _settled(node, column, side))}

        def given(*nodes: Expression, ends: Mapping[Expression, _Settled] = settled) -> Known:
            return Known(value, column, {node: ends[node].truth for node in nodes})

        alone: list[tuple[Expression, ...]] = [(node,) for node in settled if given(node).is_masked]
        for nodes in alone or ([tuple(settled)] if settled and given(*settled).is_masked else []):
            furthest = partial(apply, "maximum" if side > 0 else "minimum")
            limit = reduce(furthest, (settled[node].limit for node in nodes))
            found.append(Exclusion(side, limit, given(*nodes)))
    return found


class _Settled(NamedTuple):
    truth: int
    limit: Expression


def _settled(node: Expression, column: Symbol, side: int) -> _Settled | None:
    """The truth of a comparison of positions, for all columns on one side of some limit."""
    if not isinstance(node, ex.Apply) or node.function not in _ORDERINGS:
        return None
    (sign, offset), (left, right) = _ORDERINGS[node.function], node.arguments
    if isinstance(left, ex.Apply) and left.function == "abs" and column not in right.symbols:
        # A distance is at least the difference that grows towards this side.
        distance = _linear(left.arguments[0], column)
        parts = distance and distance.times(side * distance.step), _linear(right, column)
    else:
        parts = _linear(left, column), _linear(right, column)
    if parts[0] is None or parts[1] is None:
        return None
    slope = parts[0].step - parts[1].step
    if abs(slope) != 1:
        return None
    step, meeting = slope * sign, parts[1].times(slope).plus(parts[0].times(-slope))
    shift = ex.index_value(-step * offset + (step < 0))
    return _Settled(int(step == side), _sum(meeting.rest, shift))


class _Linear(NamedTuple):
    """`step * column + rest`."""

    step: int
    rest: Expression

    def plus(self, other: "_Linear") -> "_Linear":
        return _Linear(self.step + other.step, _sum(self.rest, other.rest))

    def times(self, factor: int) -> "_Linear":
        if (size := ex.size_in(self.rest)) is not None:
            return _Linear(self.step * factor, ex.index_value(size * factor))
        scaled = self.rest if factor == 1 else apply("mul", self.rest, ex.index_value(factor))
        return _Linear(self.step * factor, scaled)


def _sum(left: Expression, right: Expression) -> Expression:
    first, second = ex.size_in(left), ex.size_in(right)
    if first is not None and second is not None:
        return ex.index_value(first + second)
    return left if second == 0 else right if first == 0 else apply("add", left, right)


_COMBINATIONS: dict[str, Callable[..., _Linear]] = {
    "add": _Linear.plus,
    "sub": lambda left, right: left.plus(right.times(-1)),
    "neg": lambda operand: operand.times(-1),
    "convert": lambda operand: operand,
}


def _linear(node: Expression, column: Symbol) -> _Linear | None:
    if node.dtype not in _POSITIONS:
        return None
    if column not in node.symbols:
        is_simple = not any(isinstance(part, ex.Reduce) for part in ex.walk(node))
        return _Linear(0, ex.convert(node, DType.int64)) if is_simple else None
    if isinstance(node, ex.After):
        return _linear(node.value, column)
    if isinstance(node, ex.Index) and isinstance(step := sizes.stride(node.size, column), int):
        return _Linear(step, ex.index_value(node.size - column.size * step))
    if isinstance(node, ex.Apply) and node.function in _COMBINATIONS:
        parts = [_linear(argument, column) for argument in node.arguments]
        return _COMBINATIONS[node.function](*parts) if all(parts) else None
    return None
