"""The schedule of `kernel.argsort`: a bottom-up merge sort of each row's positions."""

from collections.abc import Sequence
from itertools import count

from xdsl.ir import SSAValue

from torchsmelt.dialects import loop
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.dtypes import DType, computation_dtype
from torchsmelt.dialects.core.sizes import Size
from torchsmelt.dialects.kernel.expressions import (
    Element,
    Expression,
    Slot,
    apply,
    convert,
    element,
    index_value,
)
from torchsmelt.dialects.memory import BufferType
from torchsmelt.passes.loop.builder import LoopBuilder

_CYCLES_PER_KEY = 200
_MOST_PASSES = 63


def schedule_argsort(builder: LoopBuilder, keys: Slot, positions: Slot, descending: bool) -> None:
    *outer, length = keys.type.shape
    with builder.share_out(outer, sizes.product(keys.type.shape) * _CYCLES_PER_KEY) as row:
        _RowSort(builder, element(keys, (*row, 0)), length, descending).emit(positions, row)


class _RowSort:
    """Runs of `width` sorted positions are merged from one half of the scratch into the other."""

    def __init__(self, builder: LoopBuilder, keys: Element, length: Size, descending: bool) -> None:
        self.builder, self.keys, self.length, self.descending = builder, keys, length, descending
        self.order = builder.scratch((2 * length,), DType.int64)
        self.names = (f"carried{number}" for number in count())

    def emit(self, positions: Slot, row: Sequence[Size]) -> None:
        builder, length = self.builder, index_value(self.length)
        with builder.over(self.length) as i:
            builder.store(self.order(i), builder.value(index_value(i)))

        def one_pass(_: Size, *carried: SSAValue) -> list[SSAValue]:
            _unsorted, width, half = map(self._named, carried)
            self._merge_runs(width, half)
            doubled = apply("add", width, width)
            return self._values(apply("lt", doubled, length), doubled, apply("sub", length, half))

        one, zero = index_value(1), index_value(0)
        start = self._values(apply("lt", one, length), one, zero)
        half = self._named(builder.fold(_MOST_PASSES, start, one_pass, loop.While())[2])
        with builder.over(self.length) as i:
            builder.store(element(positions, (*row, i)), builder.value(_moved(self.order(i), half)))

    def _merge_runs(self, width: Expression, half: Expression) -> None:
        length, one = index_value(self.length), index_value(1)

        def place_one(i: Size, *carried: SSAValue) -> list[SSAValue]:
            here = index_value(i)
            *cursors, end = map(self._named, carried)
            next_middle = apply("minimum", apply("add", here, width), length)
            next_end = apply("minimum", apply("add", next_middle, width), length)
            left, middle, right, end = (
                apply("where", apply("eq", here, end), fresh, current)
                for fresh, current in zip(
                    (here, next_middle, next_middle, next_end), (*cursors, end), strict=True
                )
            )
            last = apply("sub", length, one)
            first, second = (
                _moved(self.order(0), apply("add", half, apply("minimum", cursor, last)))
                for cursor in (left, right)
            )
            takes_right = apply(
                "or",
                apply("ge", left, middle),
                apply("and", apply("lt", right, end), self._precedes(second, first)),
            )
            self.builder.store(
                _moved(self.order(i), apply("sub", length, half)),
                self.builder.value(apply("where", takes_right, second, first)),
            )
            step = convert(takes_right, DType.int64)
            left = apply("add", left, apply("sub", one, step))
            return self._values(left, middle, apply("add", right, step), end)

        self.builder.fold(self.length, self._values(*[index_value(0)] * 4), place_one)

    def _precedes(self, first: Expression, second: Expression) -> Expression:
        """Whether the key at one position must come strictly before that at another."""
        dtype = computation_dtype(self.keys.dtype)
        low, high = (convert(_moved(self.keys, position), dtype) for position in (first, second))
        if self.descending:
            low, high = high, low
        only_high_is_nan = apply("and", apply("ne", high, high), apply("eq", low, low))
        return apply("or", apply("lt", low, high), only_high_is_nan)

    def _named(self, value: SSAValue) -> Expression:
        """An expression that stands for a carried value."""
        node = element(Slot(next(self.names), BufferType.of((), DType.int64)), ())
        self.builder.define(node, value)
        return node

    def _values(self, *nodes: Expression) -> list[SSAValue]:
        return [self.builder.value(node) for node in nodes]


def _moved(start: Element, displacement: Expression) -> Element:
    return element(start.tensor, start.indices, displacement)
