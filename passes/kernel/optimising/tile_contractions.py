"""The `kernel-tile-contractions` pass."""

from dataclasses import dataclass, replace
from itertools import pairwise

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, SSAValue

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.sizes import Size, Symbol, index_below
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.expressions import Expression
from torchsmelt.dialects.kernel.ops import ComputeOp
from torchsmelt.dialects.kernel.stages import Axes, Stage, extent, indices_of, volume
from torchsmelt.passes.kernel.axes import are_contiguous, at_most, estimate, fewest, merge
from torchsmelt.passes.kernel.contractions import (
    Contraction,
    choose_tile,
    is_contiguous,
    tile_of_dot_products,
)
from torchsmelt.passes.kernel.editing import (
    TargetedPass,
    insert_stage,
    is_weight_only,
    precompute,
    reductions,
    replace_stage,
)

_FEWEST_COLUMNS = 4
_ROWS_THAT_REPAY_A_TRANSPOSITION = 4
_ROWS_THAT_REPAY_A_COPY = 32


@dataclass(frozen=True)
class TileContractionsPass(TargetedPass):
    """Give each matrix product and convolution a register tile, and operands that suit it.

    The right operand is packed into panels as wide as the tile, and a padded left operand is
    stored with its padding. A product of few rows that would have to transpose its right operand
    at run time stays a plain reduction. For the scalar target every product does, and its
    weights are laid out in the order in which it reads them.

    Where the right operand is a slice that is chosen at run time, as an expert's weights are, a
    constant is packed whole. Anything else is read where it lies, unless the rows are surely many.
    """

    name = "kernel-tile-contractions"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel, stage in reductions(op):
            found = Contraction.of(stage)
            if found and self.cpu.is_scalar:
                _as_dot_products(kernel, found)
            elif found and (found := Contraction.of(_with_one_column_axis(found))):
                self._tile(kernel, found)
            elif pair := ex.factors(stage.reduction):
                _align_weights(kernel, stage, *pair)

    def _tile(self, op: ComputeOp, product: Contraction) -> None:
        rows, columns = volume(product.rows), extent(product.column)
        if at_most(columns, _FEWEST_COLUMNS - 1):
            _align_weights(op, product.stage, product.left, product.right)
            return
        tile = choose_tile(rows, columns, product.sum.dtype, self.cpu)
        right = product.right
        in_rows = is_contiguous(right, product.column)
        repays = _ROWS_THAT_REPAY_A_COPY if in_rows else _ROWS_THAT_REPAY_A_TRANSPOSITION
        whole, choices = _with_choices(right)
        # The rows are shared out among the choices, and each may get very few.
        may_have_few_rows = bool(choices) or _is_updated_in_place(right)
        expected_rows = fewest([rows]) if may_have_few_rows else estimate(rows)
        if is_weight_only(whole):
            right = _packed(op, replace(product, right=whole), tile.columns, choices)
        elif expected_rows >= repays:
            right = _packed(op, product, tile.columns, {})
        elif choices and product.lies_along_depth and not isinstance(rows, int):
            tile = tile_of_dot_products(self.cpu)
        elif not in_rows:
            _align_weights(op, product.stage, product.right, product.left)
            return
        left = _unguarded(op, product.left)
        if not at_most(columns, tile.columns) and _is_divided(left, product.stage.reduced[-1]):
            axes = (*product.stage.axes, *product.stage.reduced)
            left = precompute(op, tuple(a for a in axes if a in left.symbols), left, "gathering")
        replace_stage(op, replace(product.with_factors(left, right), tile=tile))


def _as_dot_products(op: ComputeOp, product: Contraction) -> None:
    stage, right = product.stage, product.right
    whole, choices = _with_choices(right)
    if is_weight_only(whole):
        axes = tuple(axis for axis in (*stage.axes, *stage.reduced) if axis in right.symbols)
        right = _repacked(op, axes, whole, choices)
    replace_stage(op, product.with_factors(_unguarded(op, product.left), right))


def _align_weights(op: ComputeOp, stage: Stage, data: Expression, weights: Expression) -> None:
    """Make the weights of a product with no tile contiguous along the same axis as its data."""
    if not stage.axes or not is_weight_only(weights) or is_weight_only(data):
        return
    for *outer, inner in ((*stage.reduced, *stage.axes), (*stage.axes, *stage.reduced)):
        if is_contiguous(data, inner) and inner in weights.symbols:
            if not isinstance(weights, ex.Element) or not is_contiguous(weights, inner):
                axes = tuple(axis for axis in (*outer, inner) if axis in weights.symbols)
                packed = precompute(op, axes, weights, "packing")
                replace_stage(op, stage.replacing(weights, packed))
            return


def _is_updated_in_place(value: Expression) -> bool:
    """Such an operand, a key-value cache for one, is large and mostly read for a single row."""
    owners = (load.tensor.owner for load in ex.elements(value) if isinstance(load.tensor, SSAValue))
    return any(isinstance(owner, ComputeOp) and _updates_an_argument(owner) for owner in owners)


def _updates_an_argument(op: ComputeOp) -> bool:
    return any(isinstance(value, BlockArgument) for value in op.initial.values())


def _with_choices(value: Expression) -> tuple[Expression, dict[Symbol, Size]]:
    """Of a slice that is chosen at run time, such as an expert's weights, all that it may be.

    The value gets a new axis for each dim in which there is a choice. With it comes that choice.
    """
    load, choices = ex.without_conversion(value), dict[Symbol, Size]()
    if not isinstance(load, ex.Element) or load.guard or load.displacement:
        return value, choices
    indices = list(load.indices)
    for dim, size in enumerate(ex.type_of(load.tensor).shape):
        start, end = _span(indices[dim]) or (0, size)
        if not isinstance(start, int) and isinstance(length := end - start, int) and length > 0:
            choice, count = (sizes.exact_quotient(x, length) for x in (start, size))
            if choice is not None and count is not None:
                choices[axis := index_below(f"choice{dim}", count)] = choice
                indices[dim] += axis.size * length - start
    return (
        ex.convert(ex.element(load.tensor, indices), value.dtype) if choices else value
    ), choices


def _repacked(
    op: ComputeOp, axes: Axes, value: Expression, choices: dict[Symbol, Size]
) -> Expression:
    return ex.substitute(precompute(op, (*choices, *axes), value, "packing"), choices)


def _is_divided(value: Expression, axis: Symbol) -> bool:
    """Whether each step along the axis would take a division to find an element or its guard."""
    arithmetic = (size for load in ex.elements(value) for size in (load.offset, *load.guard))
    return any(sizes.stride(size, axis) is None for size in arithmetic)


def _with_one_column_axis(product: Contraction) -> Stage:
    stage = product.stage
    epilogue = stage.replacing(product.sum, product.left).index_arithmetic
    run = stage.axes[-1:]
    for inner, outer in pairwise(reversed(stage.axes)):
        if outer not in product.batch or not are_contiguous(outer, inner, epilogue):
            break
        run = (outer, *run)
    return merge(stage, run)


def _packed(
    op: ComputeOp, product: Contraction, width: int, choices: dict[Symbol, Size]
) -> Expression:
    """The right operand, read from `[batch, panel, depth, lane]`. Narrow floats stay narrow."""
    stored, column = ex.without_conversion(product.right), product.column
    if stored.dtype.bits > product.right.dtype.bits:
        stored = product.right
    panel = index_below("panel", sizes.ceildiv(extent(column), width))
    lane = index_below("lane", width)
    position = panel.size * width + lane.size
    inside, zero = [extent(column) - 1 - position], ex.constant(0, stored.dtype)
    value = ex.choose(inside, ex.substitute(stored, {column: position}), zero)
    load = _repacked(op, (*product.batch, panel, *product.stage.reduced, lane), value, choices)
    place = ex.unflatten(column.size, [extent(panel), width])
    packed = ex.substitute(load, dict(zip((panel, lane), place, strict=True)))
    return ex.convert(packed, product.right.dtype)


def _unguarded(op: ComputeOp, left: Expression) -> Expression:
    """The left operand as a plain load, from a widened or padded copy if need be."""
    load = ex.without_conversion(left)
    if not isinstance(load, ex.Element) or load.displacement or (load is left and not load.guard):
        return left
    axes, starts, inside = [], [], list[Size]()
    remaining = set(load.guard)
    shape = ex.type_of(load.tensor).shape
    for dim, (index, size) in enumerate(zip(load.indices, shape, strict=True)):
        edges = {margin for margin in remaining if _is_edge(margin, index)}
        span = _span(index) if edges else (0, size)
        if span is None:
            return left
        remaining -= edges
        starts.append(span[0])
        axes.append(index_below(f"p{dim}", span[1] - span[0]))
        shift = axes[-1].size + span[0] - index
        own = (margin for margin in load.guard if margin in edges)
        inside += [m + shift if _is_fixed(m - index) else m - shift for m in own]
    if remaining:
        return left
    source = [index + start for index, start in zip(indices_of(axes), starts, strict=True)]
    value = ex.convert(ex.element(load.tensor, source, None, inside), left.dtype)
    padded = insert_stage(op, Stage.defining(tuple(axes), value), "padding")
    return ex.element(padded, (i - start for i, start in zip(load.indices, starts, strict=True)))


def _is_fixed(size: Size) -> bool:
    return all(symbol.extent is None for symbol in sizes.symbols(size))


def _is_edge(margin: Size, index: Size) -> bool:
    return _is_fixed(margin - index) or _is_fixed(margin + index)


def _span(index: Size) -> tuple[Size, Size] | None:
    """The first value of an index that grows with each of its axes, and one past its last."""
    axes = [symbol for symbol in sizes.symbols(index) if symbol.extent is not None]
    steps = [sizes.stride(index, axis) for axis in axes]
    if not all(isinstance(step, int) and step > 0 for step in steps):
        return None
    first = sizes.substitute(index, dict.fromkeys(axes, 0))
    return first, sizes.substitute(index, {axis: extent(axis) - 1 for axis in axes}) + 1
