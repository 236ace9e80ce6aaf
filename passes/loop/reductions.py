"""The loops of a stage's reduction."""

from collections.abc import Sequence
from functools import reduce
from itertools import product

from xdsl.ir import SSAValue

from torchsmelt.dialects import loop
from torchsmelt.dialects.core import scalars, sizes
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Size
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.expressions import Expression
from torchsmelt.dialects.kernel.stages import Axes, Stage, extent, shape_of, volume
from torchsmelt.passes.kernel.axes import at_most, estimate
from torchsmelt.passes.loop.builder import SERIAL, LoopBuilder

_MOST_COPIES = 4
_MOST_UNROLLED = 9
_LONGEST_CHAIN = 64
"""How many f32 terms one accumulator takes before it is emptied into an f64 total."""


def written_out(stage: Stage) -> Stage:
    """The stage with its short reduction as one expression, so that each term has a fixed guard."""
    node = stage.reduction
    assert node is not None
    points = product(*(range(int(size)) for size in shape_of(stage.reduced)))
    terms = [ex.substitute(node, dict(zip(stage.reduced, at, strict=True))) for at in points]

    def combine(total: Expression, term: Expression) -> Expression:
        function, operands = _step(term)
        return ex.Apply(total.dtype, function, (*operands, total))

    return stage.replacing(node, reduce(combine, terms, _identity(node))).reindexed({}, reduced=())


def accumulate(builder: LoopBuilder, node: Expression, total: SSAValue) -> SSAValue:
    """Combine one term of the reduction `node` with the running total."""
    function, operands = _step(node)
    return builder.apply(function, *map(builder.value, operands), total)


def emit_reduction(builder: LoopBuilder, node: ex.Reduce, axes: Axes, lanes: int) -> SSAValue:
    """Reduce over `axes`, with `lanes` lanes along the last of them."""
    *outer, last = axes
    copies = min(_MOST_COPIES, max(estimate(extent(last)) // lanes, 1)) if lanes > 1 else 1
    run = _LONGEST_CHAIN * lanes * copies
    is_f32_sum = node.combiner == "add" and node.dtype is DType.float32
    is_long = is_f32_sum and not at_most(volume(axes), run)
    runs = sizes.ceildiv(extent(last), run) if is_long else 1
    wide = DType.float64 if is_long else node.dtype
    # One accumulator takes the last axes, or a run of the very last. Lanes take only that.
    fitting = (n for n in range(len(outer)) if not is_long or at_most(volume(axes[n:]), run))
    cut = next(fitting, len(outer)) if lanes == 1 else len(outer)

    is_unrolled = not builder.target.is_scalar and len(list(ex.walk(node))) <= _MOST_UNROLLED

    def mark(position: int) -> loop.Mark:
        if lanes > 1:
            return loop.Vector(lanes, copies, node.combiner)
        # In a row of a window that is written out, each term has a mask of its own.
        is_short = volume(axes[position:]) in range(_MOST_UNROLLED + 1)
        return loop.Unrolled() if is_short and is_unrolled else SERIAL

    def chain(indices: list[Size], start: Size, total: SSAValue) -> Sequence[SSAValue]:
        if len(indices) == len(axes):
            at = dict(zip(axes, (*indices[:-1], start + indices[-1]), strict=True))
            return [accumulate(builder, ex.substitute(node, at), total)]
        length = extent(axes[len(indices)])
        if is_long and len(indices) == len(outer):
            length = sizes.minimum(run, length - start)
        return builder.fold(
            length, [total], lambda i, t: chain([*indices, i], start, t), mark(len(indices))
        )

    def innermost(indices: Sequence[Size]) -> SSAValue:
        return chain(list(indices[:-1]), indices[-1] * run, builder.value(_identity(node)))[0]

    extents = [*shape_of(outer[:cut]), runs]
    if all(size == 1 for size in extents):
        return innermost([0] * len(extents))

    def nest(indices: list[Size], total: SSAValue) -> Sequence[SSAValue]:
        if len(indices) < len(extents):
            return builder.fold(extents[len(indices)], [total], lambda i, t: nest([*indices, i], t))
        part = innermost(indices)
        part = builder.apply("convert", part, dtype=wide) if is_long else part
        return [builder.apply(node.combiner, part, total)]

    (total,) = nest([], builder.value(ex.constant(scalars.identity(node.combiner, wide), wide)))
    return builder.apply("convert", total, dtype=node.dtype) if is_long else total


def _identity(node: ex.Reduce) -> Expression:
    return ex.constant(scalars.identity(node.combiner, node.dtype), node.dtype)


def _step(node: Expression) -> tuple[str, Sequence[Expression]]:
    assert isinstance(node, ex.Reduce)
    if dot := ex.dot_factors(node):
        return dot[0], dot[1:]
    pair = ex.factors(node)
    return ("muladd", pair) if pair else (node.combiner, [node.body])
