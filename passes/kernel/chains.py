"""The kernels that make and read a matrix between them, so that only some rows need ever exist."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self, cast

from xdsl.ir import Operation, SSAValue

from torchsmelt.dialects import memory
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.sizes import Size, Symbol
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.ops import ComputeOp, set_sources, sources_of
from torchsmelt.dialects.kernel.stages import Axes, Span, Stage, indices_of, shape_of
from torchsmelt.passes.general.builder import erase, insert
from torchsmelt.passes.kernel.editing import plain_stage

_MOST_STAGES = 32


@dataclass
class Chain:
    """Every kernel that touches one of `matrices`, and all that lie between them, in order.

    The matrices have one shape. Its last dim holds the columns, and the others the rows.
    """

    shape: Sequence[Size]
    matrices: set[ex.TensorRef] = field(default_factory=set)
    stages: dict[ComputeOp, Stage] = field(default_factory=dict)
    rows: dict[ComputeOp, Axes] = field(default_factory=dict)
    columns: dict[ComputeOp, Symbol] = field(default_factory=dict)
    """For each kernel that touches a matrix, the axis that runs along its rows."""
    bystanders: list[Operation] = field(default_factory=list)
    """The other ops that read a result before the last kernel, and must move after it."""

    @classmethod
    def around(cls, op: ComputeOp) -> Self | None:
        """The chain of a kernel's result, if a row of each stage needs only that row of others."""
        chain = cls(ex.type_of(op.results[0]).shape)
        return chain if chain._gather(op) and chain._put_in_order(op) and chain._align() else None

    @property
    def shared(self) -> int:
        return len(self.shape) - 1

    def _gather(self, first: ComputeOp) -> bool:
        self.matrices.add(first.results[0])
        pending: list[Operation] = [first]
        while pending:
            if (op := pending.pop()) in self.stages:
                continue
            stage = plain_stage(op) if op.parent is first.parent else None
            if not stage or not isinstance(op, ComputeOp) or len(self.stages) > _MOST_STAGES:
                return False
            (target,) = stage.targets
            access = next(x for x in (target, *stage.loads) if x.tensor in self.matrices)
            if (axes := _axes_at(access.indices, self.shape)) is None:
                return False
            self.stages[op], self.rows[op], self.columns[op] = stage, axes[:-1], axes[-1]
            if set(axes) <= set(stage.axes):
                self.matrices.add(target.tensor)
                pending += (use.operation for use in op.results[0].uses)
            for tensor in (x.tensor for x in stage.loads if x.indices == access.indices):
                if (
                    isinstance(tensor, SSAValue)
                    and tensor.has_one_use()
                    and plain_stage(tensor.owner)
                ):
                    self.matrices.add(tensor)
                    pending.append(cast(ComputeOp, tensor.owner))
        return True

    def _put_in_order(self, first: ComputeOp) -> bool:
        following: list[Operation] = [first]
        earlier = [op for op in self.stages if op.is_before_in_block(first)]
        unseen, made = {*self.stages} - {first, *earlier}, set[SSAValue](first.results)
        op: Operation | None = first
        while unseen and op and (op := op.next_op):
            if op in unseen or not made.isdisjoint(_operands_within(op)):
                following.append(op)
                made.update(op.results)
                unseen -= {op}
        needed: set[SSAValue] = set()
        stages = []
        for op in reversed([*reversed(earlier), *following]):
            if op in self.stages or not needed.isdisjoint(op.results):
                if not isinstance(op, ComputeOp):
                    return False
                if (stage := self.stages.get(op) or plain_stage(op)) is None:
                    return False
                stages.append((op, stage))
                needed.update(op.operands)
            else:
                self.bystanders.insert(0, op)
        self.stages = dict(reversed(stages))
        can_move = all(isinstance(op, ComputeOp | memory.ViewOp) for op in self.bystanders)
        return can_move and len(stages) <= _MOST_STAGES

    def _align(self) -> bool:
        """Find the rows of each stage, and put their axes first."""
        row_dims: dict[ex.TensorRef, list[int]] = {}
        for op, stage in self.stages.items():
            (target,) = stage.targets
            for load in (load for load in stage.loads if load.tensor in op.inputs):
                if isinstance(load.tensor, SSAValue) and load.tensor.owner in self.stages:
                    if load.tensor not in row_dims or load.displacement:
                        return False
                    read = [load.indices[dim] for dim in row_dims[load.tensor]]
                    axes = _axes_at(read, self.shape[:-1])
                    if axes is None or self.rows.setdefault(op, axes) != axes:
                        return False
            rows = self.rows[op]
            at = indices_of((*rows, self.columns[op])) if op in self.columns else ()
            accesses = (x for x in (target, *stage.loads) if x.tensor in self.matrices)
            if any(x.indices != at or x.guard or x.displacement for x in accesses):
                return False
            if not set(rows) <= set(stage.axes) or (stage.tile and stage.axes[-1] in rows):
                return False
            if all(row.size in target.indices for row in rows):
                row_dims[target.tensor] = [target.indices.index(row.size) for row in rows]
            others = (axis for axis in stage.axes if axis not in rows)
            self.stages[op] = replace(stage, axes=(*rows, *others))
        return True

    def fuse(self, stages: Sequence[Stage], span: Span | None = None) -> None:
        """Put one kernel of `stages` in the place of the chain's."""
        # Scratch exists for a block of rows, so its first dims must be those.
        misfits = [
            target.tensor
            for op, stage in self.stages.items()
            for target in stage.targets
            if target.indices[: self.shared] != indices_of(self.rows[op])
        ]
        fused = fuse(list(self.stages), stages, self.shared, misfits, span)
        for op in reversed(self.bystanders):
            assert fused.parent is not None
            op.detach()
            fused.parent.insert_op_after(op, fused)


def fuse(
    ops: Sequence[ComputeOp],
    stages: Sequence[Stage],
    shared: int,
    kept: Collection[ex.TensorRef] = (),
    span: Span | None = None,
    initial: Mapping[ex.TensorRef, SSAValue] | None = None,
) -> ComputeOp:
    """Replace kernels with one, where the last is. What only they read becomes scratch."""
    made = (result for op in ops for result in op.results)
    outputs = [x for x in made if x in kept or any(use.operation not in ops for use in x.uses)]
    fused = ComputeOp.of(stages, outputs, initial, shared, span)
    set_sources(fused, [name for op in ops for name in sources_of(op)])
    for old, new in zip(outputs, insert(fused, ops[-1]), strict=True):
        old.replace_all_uses_with(new)
    for op in reversed(ops):
        erase(op)
    return fused


def _axes_at(indices: Sequence[Size], shape: Sequence[Size]) -> Axes | None:
    """The axes that the indices are, if each runs over the whole of its own dim."""
    found = (sizes.as_symbol(index) for index in indices)
    axes = tuple(dict.fromkeys(axis for axis in found if axis and axis.extent is not None))
    return axes if len(axes) == len(indices) and shape_of(axes) == tuple(shape) else None


def _operands_within(op: Operation) -> Iterator[SSAValue]:
    return (operand for inner in op.walk() for operand in inner.operands)
