"""Recognising a stage as a matrix product, and choosing its register tile."""

import math
from dataclasses import dataclass
from itertools import takewhile
from typing import Self

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.dots import DOTS, SMALL_PAIRS, WORDS_BY_BYTES, Dot
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Size, Symbol
from torchsmelt.dialects.core.target import Target
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.expressions import Expression, Reduce
from torchsmelt.dialects.kernel.stages import Axes, Stage, Tile, extent, shape_of, volume
from torchsmelt.passes.kernel.axes import estimate

FEWEST_COLUMNS = 4
"""A product with fewer is not tiled."""

THIN = 256
"""A product this thin moves less by reading its right operand again than by storing its rows."""

_ROWS_PACKED_IN_PASSING = range(4, 513)
_MOST_ROWS = 8
"""Each row of a tile may need its own pointer, and x86 has few registers for them."""
_MANY_ROWS = math.lcm(*range(1, _MOST_ROWS + 1))
_MOST_VECTORS = 6
_MOST_ROWS_IN_PLACE, _WIDEST_TURNED = 6, 32
_FMAS_IN_FLIGHT = 8
"""Two units with a latency of four cycles."""
_ROW_COST, _VECTOR_COST, _STEP_COST = 0.1, 0.3, 0.5
"""In FMAs: a broadcast from the first-level cache, a load from the second, and the loop itself."""


@dataclass(frozen=True)
class Contraction:
    """A sum of `left * right`, in which only `right` varies along the stage's last axis."""

    stage: Stage
    sum: Reduce
    left: Expression
    right: Expression

    dot: Dot | None = None
    """If there is one, the factors are groups of narrow numbers, and this multiplies them."""

    scale: Expression | None = None
    offset: Expression | None = None
    """For operands in blocks, a term is `scale * (dot + offset)`, and these are a block's."""

    @classmethod
    def of(cls, stage: Stage) -> Self | None:
        if not stage.reduction or not stage.axes or stage.ordered:
            return None
        if (blocks := _scaled_dot(stage.reduction)) and stage.axes[-1] not in blocks[0].symbols:
            return cls(stage, stage.reduction, *blocks)
        pair, dot = ex.factors(stage.reduction), ex.dot_factors(stage.reduction)
        for left, right in (pair, pair[::-1]) if pair else [dot[1:]] if dot else ():
            if stage.axes[-1] in right.symbols - left.symbols:
                return cls(stage, stage.reduction, left, right, DOTS[dot[0]] if dot else None)
        return None

    @property
    def column(self) -> Symbol:
        return self.stage.axes[-1]

    @property
    def rows(self) -> Axes:
        return tuple(axis for axis in self.stage.axes if axis not in self.right.symbols)

    @property
    def batch(self) -> Axes:
        return tuple(axis for axis in self.stage.axes[:-1] if axis in self.right.symbols)

    @property
    def lies_along_depth(self) -> bool:
        """Whether both operands are contiguous along the one reduced axis, and not the columns."""
        depth, *others = self.stage.reduced
        is_along = is_contiguous(self.left, depth) and is_contiguous(self.right, depth)
        return is_along and not (others or self.dot) and not is_contiguous(self.right, self.column)

    @property
    def block_terms(self) -> list[Expression]:
        return [term for term in (self.scale, self.offset) if term]

    @property
    def block(self) -> Axes:
        """The last reduced axes, along which the scale and the offset stay the same."""
        varying = frozenset[Symbol]().union(*(term.symbols for term in self.block_terms))
        same = takewhile(lambda axis: axis not in varying, reversed(self.stage.reduced))
        return tuple(same)[::-1] if self.scale else ()

    def is_packed_in_passing(self, target: Target) -> bool:
        """Whether each task packs the piece of the right operand that it is about to use.

        That suits a large matrix which few rows pass, as a weight in training: a whole copy would
        go to memory and come back.
        """
        right, rows, (depth, *others) = self.right, volume(self.rows), self.stage.reduced
        sides = [side for side in shape_of((depth, self.column)) if isinstance(side, int)]
        if others or self.batch or self.dot or len(sides) < 2 or not isinstance(rows, int):
            return False
        if not isinstance(right, ex.Element) or right.guard or right.displacement:
            return False
        steps = [sizes.stride(right.offset, axis) for axis in (depth, self.column)]
        is_plain = 1 in steps and None not in steps
        is_large = (
            min(sides) > THIN and math.prod(sides) * right.dtype.itemsize > 2 * target.l2_bytes
        )
        return is_plain and is_large and rows in _ROWS_PACKED_IN_PASSING

    def with_factors(self, left: Expression, right: Expression) -> Stage:
        new = sum_of_products(left, right, self.dot)
        if self.scale:
            new = sum_of_products(self.scale, plus_offset(new.body, self.offset))
        return self.stage.replacing(self.sum, new)


def plus_offset(dot: Expression, offset: Expression | None) -> Expression:
    value = ex.convert(dot, DType.float32)
    return ex.apply("add", value, offset) if offset else value


def _scaled_dot(
    total: Reduce,
) -> tuple[Expression, Expression, Dot, Expression, Expression | None] | None:
    if total.dtype is not DType.float32 or not (pair := ex.factors(total)):
        return None
    (scale, term), offset = pair, None
    if isinstance(term, ex.Apply) and term.function == "add":
        term, offset = term.arguments
    dot = ex.without_conversion(term)
    found = ex.dot_factors(Reduce(dot.dtype, "add", dot))
    return (*found[1:], DOTS[found[0]], scale, offset) if found and dot is not term else None


def sum_of_products(left: Expression, right: Expression, dot: Dot | None = None) -> Reduce:
    if dot is None:
        return Reduce(left.dtype, "add", ex.apply("mul", left, right))
    operands = left, right, ex.constant(0, dot.total)
    return Reduce(dot.total, "add", ex.Apply(dot.total, dot.name, operands))


def is_contiguous(value: Expression, axis: Symbol) -> bool:
    return all(sizes.stride(load.offset, axis) == 1 for load in ex.elements(value))


def tile_of_dot_products(target: Target) -> Tile:
    """Each result takes a register, and so does each row and one column."""
    rows = 4 if target.registers >= 32 else 3
    return Tile(rows, (target.registers - 1) // rows - 1)


def tile_in_place(product: Contraction, target: Target) -> Tile:
    """For a right operand that is not packed, where a partial panel would need masked loads."""
    rows, lanes = max(estimate(volume(product.rows)), 1), target.lanes(product.sum.dtype)
    height = math.ceil(rows / math.ceil(rows / _MOST_ROWS_IN_PLACE))
    widest = _WIDEST_TURNED if product.lies_along_depth else estimate(extent(product.column))
    fitting = (n for n in (2, 4, 8) if height * n + min(height, n) < target.registers)
    return Tile(height, max((n * lanes for n in fitting if n * lanes <= widest), default=lanes))


def choose_tile(product: Contraction, target: Target, for_any_rows: bool = False) -> Tile:
    """The tile that fits the registers and covers the result in the fewest cycles.

    With `for_any_rows`, its width is that for many rows, and only its height suits these.
    """
    rows, columns = volume(product.rows), extent(product.column)
    lanes = target.lanes(product.sum.dtype)
    # Integers are multiplied into a register of their own, unless one instruction also adds them.
    is_two_steps = product.sum.dtype.is_integer and product.dot in (None, WORDS_BY_BYTES)
    # Pairs of bytes also take a register of ones, by which they are multiplied to be added.
    spare = 2 if product.dot is SMALL_PAIRS else is_two_steps

    def count(size: Size, step: int) -> float:
        return math.ceil(size / step) if isinstance(size, int) else estimate(size) / step + 0.25

    def cycles(shape: tuple[int, int], rows: Size = rows) -> float:
        height, vectors = shape
        step = max(height * vectors, height + vectors, _FMAS_IN_FLIGHT)
        overhead = _ROW_COST * height + _VECTOR_COST * vectors + _STEP_COST
        return count(rows, height) * count(columns, vectors * lanes) * (step + overhead)

    # A size that is not known is most often a multiple of a power of two.
    widths = range(1, _MOST_VECTORS + 1) if isinstance(columns, int) else (1, 2, 4)
    shapes = [
        (height, vectors)
        for height in range(1, _MOST_ROWS + 1)
        for vectors in widths
        if (height + 1) * vectors + 1 + spare <= target.registers
        # The sums of a block leave room for unpacking. The totals may wait in memory.
        and not (product.scale and 2 * height * vectors > target.registers)
    ]
    if for_any_rows:
        _, width = min(shapes, key=lambda shape: cycles(shape, _MANY_ROWS))
        shapes = [shape for shape in shapes if shape[1] == width]
    height, vectors = min(shapes, key=cycles)
    return Tile(height, vectors * lanes)
