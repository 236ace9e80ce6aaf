"""The `kernel-fuse-rows` pass."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import takewhile

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.target import Target
from torchsmelt.dialects.kernel.expressions import Element, elements, type_of
from torchsmelt.dialects.kernel.ops import ComputeOp
from torchsmelt.dialects.kernel.stages import Stage, extent, shape_of, volume
from torchsmelt.passes.kernel.axes import at_most, coalesce, estimate, fewest, reduces_along_columns
from torchsmelt.passes.kernel.chains import fuse, summing_chains
from torchsmelt.passes.kernel.contractions import THIN, Contraction
from torchsmelt.passes.kernel.editing import TargetedPass, is_weight

_FEWEST_ROWS = 8
"""With fewer, the threads are better served by dividing each stage's own work."""
_MOST_STAGES = 16
_MOST_ROWS_IN_ONE = 16
"""How many rows of its own a stage may have under one shared index, whatever their length."""


@dataclass(frozen=True)
class FuseRowsPass(TargetedPass):
    """Join kernels that pass rows to each other, so that the rows stay in cache.

    Softmax, layer norm and attention each become one kernel, whose intermediates exist only for
    a block of rows. So does attention's backward pass, in which each block adds to running totals.
    """

    name = "kernel-fuse-rows"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for chain in summing_chains(op):
            if not chain.entangled:
                chain.fuse(list(chain.fused_stages().values()))
        for block in list(op.walk_blocks()):
            for group in _groups(block, self.cpu):
                if len(group.stages) > 1:
                    group.fuse()


@dataclass(eq=False)
class _Group:
    """Kernels that can all run at the place of the last, sharing their first `shared` axes."""

    stages: dict[ComputeOp, Stage]
    shared: int
    is_open: bool = True

    def depth_with(self, stage: Stage) -> int:
        """How many axes the group would share with `stage`: none, if that reads other rows."""
        made = {result for op in self.stages for result in op.results}
        first = next(iter(self.stages.values()))
        shared = min(self.shared, _own_depth(stage))
        depth = min((_depth(stage, x) for x in stage.loads if x.tensor in made), default=shared)
        if depth < shared and _reduces_columns(stage):
            shared = depth
        return shared if depth >= shared and stage.axes[:shared] == first.axes[:shared] else 0

    def gains(self, stage: Stage, shared: int, target: Target) -> bool:
        stages = [*self.stages.values(), stage]
        if len(stages) > _MOST_STAGES or estimate(volume(stage.axes[:shared])) < _FEWEST_ROWS:
            return False
        # A lone row, as in decoding, needs a tile of its own and all threads to fetch the weights.
        may_be_alone = fewest(shape_of(stage.axes[:shared])) == 1 and any(map(_has_weights, stages))
        room = target.l1_bytes if may_be_alone else target.l2_bytes // 4
        if sum(_reread_bytes(s) for s in stages if s.tile) > room:
            return False
        # A block has few rows then, which costs a large product more than it saves.
        if (
            shared < self.shared
            and _reduces_columns(stage)
            and any(_right_bytes(s) > target.l1_bytes for s in stages)
        ):
            return False
        if all(at_most(volume(s.axes[shared:-1]), _MOST_ROWS_IN_ONE) for s in stages):
            return True
        slab = sum(volume(s.axes[shared:]) * s.targets[0].dtype.itemsize for s in stages)
        enough = fewest(shape_of(stage.axes[:shared])) >= _FEWEST_ROWS
        return enough and at_most(slab, target.l2_bytes // 4)

    def fuse(self) -> None:
        # Fusing an earlier group may have replaced operands since `self.stages` was read.
        stages = [op.body.stages[0].with_tensors(op.values) for op in self.stages]
        fuse(list(self.stages), stages, self.shared)


def _groups(block: Block, target: Target) -> list[_Group]:
    group_of: dict[Operation | Block, _Group] = {}
    for op in block.ops:
        operands = (operand for inner in op.walk() for operand in inner.operands)
        producers = list(dict.fromkeys(group_of[x.owner] for x in operands if x.owner in group_of))
        stage = op.stage if isinstance(op, ComputeOp) and not op.body.initial else None
        if isinstance(op, ComputeOp) and stage:
            for group in (*producers, *_siblings(op, stage, group_of)):
                shared = group.depth_with(stage) if group.is_open else 0
                if shared and group.gains(stage, shared, target):
                    group.stages[op], group.shared, group_of[op] = stage, shared, group
                    break
            else:
                group_of[op] = _Group({op: stage}, _own_depth(stage))
        for group in producers:
            group.is_open &= group is group_of.get(op)
    return list(dict.fromkeys(group_of.values()))


def _siblings(
    op: ComputeOp, stage: Stage, groups: Mapping[Operation | Block, _Group]
) -> list[_Group]:
    """The group of the kernel before, if both reduce the columns of one tensor."""
    before = op.prev_op
    if not isinstance(before, ComputeOp) or before not in groups or not _reduces_columns(stage):
        return []
    is_alike = _reduces_columns(groups[before].stages[before])
    return [groups[before]] if is_alike and set(op.inputs) & set(before.inputs) else []


def _reduces_columns(stage: Stage) -> bool:
    """Whether its results lie side by side in what it reads, and each has terms of its own."""
    if stage.tile or not reduces_along_columns(stage):
        return False
    counts = (sizes.product(type_of(load.tensor).shape) for load in stage.loads)
    return estimate(stage.points) <= max(map(estimate, counts))


def _depth(stage: Stage, access: Element) -> int:
    """How many of the stage's first axes are exactly the first dimensions of an access."""
    if access.displacement:
        return 0
    dims = zip(stage.axes, access.indices, type_of(access.tensor).shape, strict=False)
    return len(list(takewhile(lambda d: d[0].size == d[1] and extent(d[0]) == d[2], dims)))


def _own_depth(stage: Stage) -> int:
    if stage.ordered or not sizes.symbols(volume(stage.reduced)).isdisjoint(stage.axes):
        return 0
    most = len(stage.axes) - bool(stage.tile or _reduces_columns(stage))
    if most == len(stage.axes) and len(coalesce(stage, stage.axes).axes) > 1:
        most -= 1  # The lanes of a block that ran on past the end of a row would be gathered.
    if stage.tile and (product := Contraction.of(stage)) and product.rows:
        # Under a shared axis along which the right operand varies, a tile would have one row.
        most = stage.axes.index(product.rows[-1]) + 1
    return min(most, *(_depth(stage, target) for target in stage.targets))


def _has_weights(stage: Stage) -> bool:
    product = Contraction.of(stage) if stage.tile else None
    return product is not None and any(is_weight(load.tensor) for load in elements(product.right))


def _right_bytes(stage: Stage) -> int:
    sides = (*stage.reduced, *stage.axes[-1:]) if stage.tile else ()
    return estimate(volume(sides)) * stage.targets[0].dtype.itemsize


def _reread_bytes(stage: Stage) -> int:
    """How much of a product's right operand each block of rows would have to find in cache."""
    product = Contraction.of(stage)
    if product is None:
        return 0
    tensors = [load.tensor for load in elements(product.right)]
    sides = estimate(volume(stage.reduced)), estimate(extent(product.column))
    if any(map(is_weight, tensors)):
        return sum(estimate(type_of(tensor).nbytes) for tensor in tensors)
    return 0 if min(sides) <= THIN else sides[0] * sides[1] * product.sum.dtype.itemsize
