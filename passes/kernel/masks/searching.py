"""Masks that are data: one pass over such a mask finds each row's first and last open column."""

from collections.abc import Iterator

from xdsl.ir import SSAValue

from torchsmelt.dialects import memory
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Size, Symbol
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.expressions import Expression, apply
from torchsmelt.dialects.kernel.ops import ComputeOp
from torchsmelt.dialects.kernel.stages import Stage, extent
from torchsmelt.passes.kernel.axes import at_most
from torchsmelt.passes.kernel.editing import is_weight, precompute
from torchsmelt.passes.kernel.masks.conditions import SWAMPING, Exclusion, Known

_MOST_COLUMNS_UNSEARCHED = 256
"""In shorter rows, too little could be saved to repay two more kernels."""


def may_apply_mask(op: ComputeOp) -> bool:
    """Whether it is a product of data, with long rows to which something else is applied."""
    stage, values = op.body.stages[0], op.values
    if not (pair := ex.factors(stage.reduction) or ex.dot_factors(stage.reduction)):
        return False
    factors = ex.elements(*pair[-2:])
    if not stage.axes or at_most(extent(stage.axes[-1]), _MOST_COLUMNS_UNSEARCHED):
        return False
    has_weights = any(is_weight(values.get(load.tensor, load.tensor)) for load in factors)
    return len(stage.loads) > len(factors) and not has_weights


def searched_exclusions(stage: Stage) -> list[Exclusion]:
    """Exclusions on both sides, whose limits are reductions along the stage's last axis."""
    value, column = stage.stores[0].value, stage.axes[-1]
    for node, masking, is_closed in _candidates(stage):
        if (known := Known(value, column, {node: masking})).is_masked:
            width, place = extent(column), column.size
            dtype = DType.int32 if at_most(width, (1 << 31) - 1) else DType.int64
            first = _extreme("minimum", is_closed, width, place, dtype)
            end = _extreme("maximum", is_closed, 0, place + 1, dtype)
            return [Exclusion(-1, first, known), Exclusion(1, end, known)]
    return []


def _extreme(
    combiner: str, is_closed: Expression, closed: Size, opened: Size, dtype: DType
) -> Expression:
    places = (ex.convert(ex.index_value(place), dtype) for place in (closed, opened))
    return ex.Reduce(dtype, combiner, apply("where", is_closed, *places))


def stored_limit(op: ComputeOp, stage: Stage, limit: Expression) -> Expression:
    """A limit that needs a search, from a kernel that all readers of the same mask share."""
    if not isinstance(limit, ex.Reduce):
        return limit
    *rows, column = stage.axes
    axes = tuple(axis for axis in rows if axis in limit.symbols)
    return ex.convert(precompute(op, axes, limit, "mask limits", (column,)), DType.int64)


def _candidates(stage: Stage) -> Iterator[tuple[Expression, float, Expression]]:
    """Each node that may be the mask, a value that may mask, and the test for that value."""
    for node in reversed(stage.nodes):
        if not _is_searchable(node, stage.axes[-1]) or node in stage.targets:
            continue
        if node.dtype is DType.bool:
            yield node, 0, apply("not", node)
            yield node, 1, node
        load, is_wide = ex.without_conversion(node), node.dtype in (DType.float32, DType.float64)
        if is_wide and isinstance(load, ex.Element) and _may_be_low(load.tensor):
            yield node, SWAMPING, apply("le", node, ex.constant(SWAMPING, node.dtype))


def _is_searchable(node: Expression, column: Symbol) -> bool:
    return column in node.symbols and not any(isinstance(x, ex.Reduce) for x in ex.walk(node))


def _may_be_low(tensor: ex.TensorRef) -> bool:
    """A bias that the program holds or computes, and that has no mask in it, is not searched."""
    owner = tensor.owner if isinstance(tensor, SSAValue) else None
    if isinstance(owner, memory.ConstantOp):
        return bool(owner.array.min(initial=0) <= SWAMPING)
    if not isinstance(owner, ComputeOp):
        return True
    nodes = (node for stage in owner.body.stages for node in stage.nodes)
    return any(isinstance(node, ex.Constant) and node.number <= SWAMPING for node in nodes)
