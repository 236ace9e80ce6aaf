"""The `kernel-tile-contractions` pass."""

from collections.abc import Callable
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
from torchsmelt.dialects.kernel.stages import Axes, Stage, extent, volume
from torchsmelt.passes.kernel.axes import are_contiguous, at_most, estimate, fewest, merge
from torchsmelt.passes.kernel.contractions import (
    FEWEST_COLUMNS,
    Contraction,
    choose_tile,
    is_contiguous,
    tile_of_dot_products,
)
from torchsmelt.passes.kernel.editing import (
    TargetedPass,
    is_weight_only,
    precompute,
    reads_only_weights,
    reductions,
    replace_stage,
)
from torchsmelt.passes.kernel.narrow.quantised import is_byte
from torchsmelt.passes.kernel.products.bands import split_in_bands
from torchsmelt.passes.kernel.products.left_copies import (
    along_depth,
    as_plain_load,
    span,
    with_long_axis_last,
)

_ROWS_THAT_REPAY_A_TRANSPOSITION = 4
_ROWS_THAT_REPAY_A_COPY = 32
_MOST_WEIGHTS_WIDENED = 1 << 14
"""So few, as a depthwise filter has, are better widened once than for each pixel."""


@dataclass(frozen=True)
class TileContractionsPass(TargetedPass):
    """Give each matrix product and convolution a register tile, and operands that suit it.

    The right operand is packed into panels as wide as the tile, and a padded left operand is
    stored with its padding. A product of few rows that would have to transpose its right operand
    at run time stays a plain reduction. For the scalar target every product does, and its
    weights are laid out in the order in which it reads them.

    A large right operand that few rows read in place is taken in bands, each with partial results.

    Where the right operand is a slice that is chosen at run time, as an expert's weights are, a
    constant is packed whole. Anything else is read where it lies, unless the rows are surely many.
    """

    name = "kernel-tile-contractions"

    shared_weights: bool = False
    """Make the panels of weights as wide as suits many rows, however many there are."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel, stage in reductions(op):
            found = Contraction.of(stage)
            if found and self.cpu.is_scalar:
                _as_dot_products(kernel, found)
            elif found and _is_one_filter(found):
                _align_weights(kernel, stage, found.right, found.left)
            elif found and (found := Contraction.of(_with_one_column_axis(found))):
                self._tile(kernel, found)
            elif pair := ex.factors(stage.reduction):
                _align_weights(kernel, stage, *pair)

    def _tile(self, op: ComputeOp, product: Contraction) -> None:
        rows, columns = volume(product.rows), extent(product.column)
        if at_most(columns, FEWEST_COLUMNS - 1):
            _align_weights(op, product.stage, product.left, product.right)
            return
        if is_weight_only(product.right):
            product = with_long_axis_last(op, product)
        whole, choices = _with_choices(product.right)
        tile = choose_tile(product, self.cpu, self.shared_weights and is_weight_only(whole))
        right = product.right
        in_rows = is_contiguous(right, product.column)
        repays = _ROWS_THAT_REPAY_A_COPY if in_rows else _ROWS_THAT_REPAY_A_TRANSPOSITION
        # The rows are shared out among the choices, and each may get very few.
        may_have_few_rows = bool(choices) or _is_updated_in_place(right)
        expected_rows = fewest([rows]) if may_have_few_rows else estimate(rows)
        if is_weight_only(whole):
            right = _packed(op, replace(product, right=whole), tile.columns, choices)
        elif product.is_packed_in_passing(self.cpu):
            right = product.right
        elif expected_rows >= repays or product.dot:
            right = _packed(op, product, tile.columns, {})
        elif choices and product.lies_along_depth and not isinstance(rows, int):
            tile = tile_of_dot_products(self.cpu)
        elif not in_rows:
            _align_weights(op, product.stage, product.right, product.left)
            return
        elif not may_have_few_rows and split_in_bands(op, product, tile, self.cpu):
            return
        product = _with_scales_packed(op, product, tile.columns)
        left = along_depth(op, product, tile) or as_plain_load(op, product)
        if not at_most(columns, tile.columns) and _is_divided(left, product.stage.reduced[-1]):
            axes = (*product.stage.axes, *product.stage.reduced)
            left = precompute(op, tuple(a for a in axes if a in left.symbols), left, "gathering")
        replace_stage(op, replace(product.with_factors(left, right), tile=tile))


def _is_one_filter(product: Contraction) -> bool:
    """Whether a window slides along the columns with no rows to share it: that is a map."""
    indices = (index for load in ex.elements(product.right) for index in load.indices)
    along = (sizes.symbols(index) for index in indices if product.column in sizes.symbols(index))
    return not product.rows and any(not used.isdisjoint(product.stage.reduced) for used in along)


def _as_dot_products(op: ComputeOp, product: Contraction) -> None:
    stage, right = product.stage, product.right
    whole, choices = _with_choices(right)
    if is_weight_only(whole):

        def in_order(part: Expression) -> Expression:
            axes = tuple(axis for axis in (*stage.axes, *stage.reduced) if axis in part.symbols)
            return _repacked(op, axes, part, choices)

        right = ex.substitute(_with_parts_stored(whole, product.column, in_order), choices)
    replace_stage(op, product.with_factors(as_plain_load(op, product), right))


def _align_weights(op: ComputeOp, stage: Stage, data: Expression, weights: Expression) -> None:
    """Make the weights of a product with no tile contiguous along the same axis as its data."""
    reuse = estimate(volume([axis for axis in stage.axes if axis not in weights.symbols]))
    is_filter = isinstance(weights, ex.Element) and reuse >= _ROWS_THAT_REPAY_A_COPY
    if not stage.axes or not (is_weight_only(weights) or is_filter) or is_weight_only(data):
        return
    orders = (*stage.reduced, *stage.axes), (*stage.axes, *stage.reduced)
    fits = (
        axes for axes in orders if is_contiguous(data, axes[-1]) and axes[-1] in weights.symbols
    )
    if not (order := next(fits, ())):
        return

    def in_order(part: Expression) -> Expression:
        if isinstance(part, ex.Element) and is_contiguous(part, order[-1]):
            return part
        return precompute(op, tuple(a for a in order if a in part.symbols), part, "packing")

    is_small = at_most(volume([a for a in order if a in weights.symbols]), _MOST_WEIGHTS_WIDENED)
    aligned = in_order(weights) if is_small else _with_parts_stored(weights, order[-1], in_order)
    if aligned is not weights:
        replace_stage(op, stage.replacing(weights, aligned))


def _is_updated_in_place(value: Expression) -> bool:
    """Such an operand, a key-value cache for one, is large and mostly read for a single row."""
    owners = (load.tensor.owner for load in ex.elements(value) if isinstance(load.tensor, SSAValue))
    return any(isinstance(owner, ComputeOp) and _updates_an_argument(owner) for owner in owners)


def _updates_an_argument(op: ComputeOp) -> bool:
    first = next(iter(op.initial.values()), None)
    while first and isinstance(first.owner, ComputeOp):
        first = first.owner.initial.get(first)
    return isinstance(first, BlockArgument)


def _with_choices(value: Expression) -> tuple[Expression, dict[Symbol, Size]]:
    """Of a slice that is chosen at run time, such as an expert's weights, all that it may be.

    The value gets a new axis for each dim in which there is a choice. With it comes that choice.
    """
    choices, is_load = dict[Symbol, Size](), isinstance(ex.without_conversion(value), ex.Element)

    def widened(load: Expression) -> Expression:
        if not isinstance(load, ex.Element) or load.guard or load.displacement:
            return load
        indices = list(load.indices)
        for dim, size in enumerate(ex.type_of(load.tensor).shape):
            start, end = span(indices[dim]) or (0, size)
            if not isinstance(start, int) and isinstance(length := end - start, int) and length > 0:
                choice, count = (sizes.exact_quotient(x, length) for x in (start, size))
                if choice is not None and count is not None:
                    axis = index_below(f"choice{dim}", count)
                    if choices.setdefault(axis, choice) == choice:
                        indices[dim] += axis.size * length - start
        return ex.element(load.tensor, indices)

    is_quantised = reads_only_weights(value) and any(map(is_byte, ex.elements(value)))
    return (ex.rewrite([value], widened)[0] if is_load or is_quantised else value), choices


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
    """The right operand, read from `[batch, panel, depth, lane]`."""
    column = product.column
    panel = index_below("panel", sizes.ceildiv(extent(column), width))
    lane = index_below("lane", width)
    position = panel.size * width + lane.size
    place = ex.unflatten(column.size, [extent(panel), width])

    def in_panels(part: Expression) -> Expression:
        inside, zero = [extent(column) - 1 - position], ex.constant(0, part.dtype)
        value = ex.choose(inside, ex.substitute(part, {column: position}), zero)
        axes = (*product.batch, panel, *product.stage.reduced, lane)
        used = tuple(axis for axis in axes if axis in (panel, lane, *part.symbols))
        load = _repacked(op, used, value, choices)
        return ex.substitute(load, dict(zip((panel, lane), place, strict=True)))

    return ex.substitute(_with_parts_stored(product.right, column, in_panels), choices)


def _with_scales_packed(op: ComputeOp, product: Contraction, width: int) -> Contraction:
    def packed(node: Expression) -> Expression:
        if not isinstance(node, ex.Element) or product.column not in node.symbols:
            return node
        whole, choices = _with_choices(node)
        return _packed(op, replace(product, right=whole), width, choices)

    scale, offset = (x and ex.rewrite([x], packed)[0] for x in (product.scale, product.offset))
    return replace(product, scale=scale, offset=offset)


def _with_parts_stored(
    right: Expression, column: Symbol, store: Callable[[Expression], Expression]
) -> Expression:
    """Narrow weights stay narrow, and are widened or dequantised in registers."""
    loads = [load for load in ex.elements(right) if column in load.symbols]
    groups = [x for x in ex.walk(right) if len(ex.members_of(x)) > 1]
    if is_weight_only(right) and any(map(is_byte, loads)):
        parts = groups or loads
        return ex.rewrite([right], lambda node: store(node) if node in parts else node)[0]
    narrow = ex.without_conversion(right)
    return ex.convert(store(narrow if narrow.dtype.bits < right.dtype.bits else right), right.dtype)
