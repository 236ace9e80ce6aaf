"""Running a block of rows on only the columns that they need."""

import math
from collections.abc import Callable, Sequence

from xdsl.ir import SSAValue

from torchsmelt.dialects import loop
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Size, Symbol, index_below
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.stages import LENGTH, START, Span, Stage, extent
from torchsmelt.passes.loop.builder import LoopBuilder

Scratch = Callable[..., ex.Element]


def run_in_span(
    builder: LoopBuilder,
    span: Span,
    stages: Sequence[Stage],
    rows: Size,
    scratch: Callable[[ex.TensorRef], Scratch],
    run: Callable[[Stage], None],
) -> None:
    """The stages up to the span's verdict run a second time, on all columns, if that is no."""
    opening, *stages = stages
    tried = next(n for n, stage in enumerate(stages) if span.suffices in stage.written) + 1
    unit, columns = _unit(stages, builder), span.columns
    starts_at_zero = any(
        target.tensor == span.first and value is ex.index_value(0)
        for target, value in opening.stores
    )

    def over_rows(function: str, tensor: ex.TensorRef, initial: ex.Expression) -> SSAValue:
        def step(row: Size, so_far: SSAValue) -> list[SSAValue]:
            return [builder.apply(function, builder.value(scratch(tensor)(row)), so_far)]

        with builder.own_values():
            return builder.fold(rows, [builder.value(initial)], step)[0]

    def run_all(some: Sequence[Stage], first: SSAValue, end: SSAValue) -> None:
        first, end = builder.apply("maximum", first, zero), builder.apply("minimum", end, whole)
        low = 0 if starts_at_zero else builder.named_value(first, columns) // unit
        start = builder.named(low) * unit
        units = sizes.maximum(sizes.ceildiv(builder.named_value(end, columns) - start, unit), 0)
        length = builder.named(units) * unit
        if sizes.exact_quotient(columns, unit) is None:
            length = builder.named(sizes.minimum(length, columns - start))
        for stage in some:
            run(_spanning(stage, start, length))

    def attempt(_: Size, again: SSAValue, first: SSAValue, end: SSAValue) -> list[SSAValue]:
        run_all(stages[:tried], first, end)
        suffices = over_rows("and", span.suffices, ex.constant(1, DType.bool))
        first, end = (builder.apply("where", suffices, *x) for x in ((first, zero), (end, whole)))
        return [builder.apply("not", suffices), first, end]

    run(opening)
    zero, whole = (builder.value(ex.index_value(size)) for size in (0, columns))
    first = over_rows("minimum", span.first, ex.index_value(columns))
    end = over_rows("maximum", span.end, ex.index_value(0))
    begin = builder.value(ex.constant(1, DType.bool))
    _, first, end = builder.fold(2, [begin, first, end], attempt, loop.While())
    run_all(stages[tried:], first, end)


def _unit(stages: Sequence[Stage], builder: LoopBuilder) -> int:
    """A span is made of whole vectors, and of whole panels of the products that run along it."""
    widths = (s.tile.columns for s in stages if s.tile and extent(s.axes[-1]) == LENGTH.size)
    return math.lcm(builder.target.lanes(DType.float32), *widths)


def _spanning(stage: Stage, start: Size, length: Size) -> Stage:
    values: dict[Symbol, Size] = {START: start, LENGTH: length}

    def resized(axis: Symbol) -> Symbol:
        new = index_below(axis.name, sizes.substitute(extent(axis), values))
        values.update({axis: new.size} if new != axis else {})
        return new

    axes, reduced = tuple(map(resized, stage.axes)), tuple(map(resized, stage.reduced))
    return stage.reindexed(values, axes, reduced)
