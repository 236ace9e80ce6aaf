"""Recognising a quantised operand of a product: bytes, less a zero point, times scales."""

from collections.abc import Container
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from xdsl.ir import SSAValue

from torchsmelt.dialects import memory
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Size, Symbol
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.expressions import Apply, Constant, Expression

ZERO = ex.constant(0, DType.int32)


@dataclass(frozen=True)
class Quantised:
    """`(load - zero) * scale`, and zero where the guard of the load fails."""

    load: ex.Element

    zero: Expression = ZERO
    """An int32 within the range of the load's dtype."""

    scales: tuple[Expression, ...] = ()

    has_raw_padding: bool = False
    """While a value is being read: where the guard fails, it is not zero but minus `zero`."""

    @classmethod
    def of(cls, value: Expression, depth: Container[Symbol]) -> Self | None:
        """Only the load may vary along the axes in `depth`."""
        found = cls._read(value, depth)
        return None if found is None or found.has_raw_padding else found

    @classmethod
    def _read(cls, value: Expression, depth: Container[Symbol]) -> Self | None:
        match value:
            case ex.Element(displacement=None) if is_byte(value):
                return cls(value)
            case Apply(function="convert", arguments=(inner,)) if _holds_differences(value.dtype):
                found = cls._read(inner, depth)
                return found if found and not found.scales else None
            case Apply(function="where", arguments=(test, inner, Constant(number=0))):
                found = cls._read(inner, depth)
                if found and test is ex.holds(found.load.guard):
                    return replace(found, has_raw_padding=False)
            case Apply(function="sub", arguments=(inner, zero)) if _holds_differences(value.dtype):
                found = cls._read(inner, depth)
                is_bare = found and found.zero is ZERO and not found.scales
                return found._less(_constant_along(zero, depth)) if found and is_bare else None
            case Apply(function="mul", arguments=pair) if value.dtype is DType.float32:
                for inner, factor in (pair, pair[::-1]):
                    if (x := cls._read(inner, depth)) and (scale := _constant_along(factor, depth)):
                        return replace(x, scales=(*x.scales, scale))
        return None

    def _less(self, zero: Expression | None) -> Self | None:
        limits, span = np.iinfo(self.load.dtype.numpy), zero and _whole_range(zero)
        if not zero or not span or span[0] < limits.min or span[1] > limits.max:
            return None
        zero = ex.constant(span[0], DType.int32) if span[0] == span[1] else zero
        is_raw = bool(self.load.guard) and zero is not ZERO
        return replace(self, zero=ex.convert(zero, DType.int32), has_raw_padding=is_raw)

    def centred(self, dtype: DType) -> Expression:
        """The value without its scales."""
        wide = ex.convert(self.load, dtype)
        if self.zero is ZERO:
            return wide
        difference = ex.apply("sub", wide, ex.convert(self.zero, dtype))
        return ex.choose(self.load.guard, difference, ex.constant(0, dtype))


def is_byte(value: Expression) -> bool:
    return value.dtype.is_integer and value.dtype.bits == 8


def _holds_differences(dtype: DType) -> bool:
    return dtype.bits > 8


def _constant_along(value: Expression, depth: Container[Symbol]) -> Expression | None:
    """The value, if it does not vary along `depth` once its loads lose the guards that do."""

    def varies(size: Size) -> bool:
        return any(symbol in depth for symbol in sizes.symbols(size))

    def unguarded(node: Expression) -> Expression:
        if not isinstance(node, ex.Element):
            return node
        guard = (margin for margin in node.guard if not varies(margin))
        return ex.element(node.tensor, node.indices, node.displacement, guard)

    (plain,) = ex.rewrite([value], unguarded)
    return None if any(symbol in depth for symbol in plain.symbols) else plain


def _whole_range(value: Expression) -> tuple[int, int] | None:
    """The least and the greatest that it can be, if it is sure to be a whole number."""
    match value:
        case Constant(number=number) if float(number).is_integer():
            return int(number), int(number)
        case ex.Element(tensor=SSAValue(owner=memory.ConstantOp(array=array)), guard=()):
            if array.size and (value.dtype.is_integer or np.all(array % 1 == 0)):
                return int(array.min()), int(array.max())
        case Apply(function="convert", arguments=(inner,)) if value.dtype.bits > 8:
            span = _whole_range(inner)
            return span if span and max(map(abs, span)) < 256 else None
    if value.dtype.is_integer:
        limits = np.iinfo(value.dtype.numpy)
        return int(limits.min), int(limits.max)
    return None
