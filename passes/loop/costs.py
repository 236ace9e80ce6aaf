"""Rough costs of a stage, from which the schedules choose."""

from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Size
from torchsmelt.dialects.core.target import Target
from torchsmelt.dialects.kernel.expressions import Apply, Constant, Expression, Prefetch, walk
from torchsmelt.dialects.kernel.stages import Stage
from torchsmelt.passes.kernel.building.pointwise import COSTLY, cost_of


def lanes_of(stage: Stage, target: Target) -> int:
    """As many lanes as the widest float fills; indices and masks may take more registers."""
    has_doubles = any(node.dtype is DType.float64 for node in stage.nodes)
    return target.lanes(DType.float64 if has_doubles else DType.float32)


def instructions(stage: Stage, innermost: bool = False) -> int:
    """About how many instructions one point takes; `innermost` omits what follows a reduction."""
    nodes = walk(stage.reduction) if innermost and stage.reduction else stage.nodes
    return sum(_cost(node) for node in nodes if not isinstance(node, Constant))


def _cost(node: Expression) -> int:
    if isinstance(node, Prefetch):
        return COSTLY + 1  # A loop that waits for memory gains nothing from more copies.
    return cost_of(node.function) if isinstance(node, Apply) else 1


def cycles(stage: Stage, target: Target) -> Size:
    per_point = 1 if stage.tile else instructions(stage)
    return stage.points * per_point // (lanes_of(stage, target) * (2 if stage.tile else 1))
