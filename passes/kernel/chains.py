"""The kernels that make and read a matrix between them, so that only some rows need ever exist."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self, cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint

from torchsmelt.dialects import memory
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.sizes import Size, Symbol, index_below
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.ops import ComputeOp, set_sources, sources_of
from torchsmelt.dialects.kernel.stages import Axes, Span, Stage, Store, indices_of, shape_of, volume
from torchsmelt.passes.general.builder import erase, insert
from torchsmelt.passes.kernel.axes import at_most, estimate
from torchsmelt.passes.kernel.contractions import THIN, Contraction
from torchsmelt.passes.kernel.editing import (
    insert_stage,
    is_plain,
    plain_stage,
    precompute,
    replace_stage,
)

_MOST_STAGES = 32
_FEWEST_MATRICES = 4
"""Each matrix whose rows are summed goes to one thread, so there must be some to share out."""
_SHORT_SIDE, _LONG_SIDE = 32, 512


@dataclass
class Chain:
    """Every kernel that touches one of `matrices`, and all that lie between them, in order.

    The last dim of each matrix holds the columns, and the others, in some order, the rows.
    """

    seed: ComputeOp
    shape: Sequence[Size]
    matrices: set[ex.TensorRef] = field(default_factory=set)
    stages: dict[ComputeOp, Stage] = field(default_factory=dict)
    rows: dict[ComputeOp, Axes] = field(default_factory=dict)
    columns: dict[ComputeOp, Symbol] = field(default_factory=dict)
    """For each kernel that touches a matrix, the axis that runs along its rows."""
    row_dims: dict[ex.TensorRef, list[int]] = field(default_factory=dict)
    """For each result that has all the rows, the dims in which it has them."""
    sums: list[ComputeOp] = field(default_factory=list)
    """The products that sum over rows, as the gradients of keys and values do."""
    entangled: list[ComputeOp] = field(default_factory=list)
    """The kernels of which only the reduction belongs here. Their `stages` hold just that."""
    bystanders: list[Operation] = field(default_factory=list)
    """The other ops that read a result before the last kernel, and must move after it."""

    @classmethod
    def around(cls, op: ComputeOp) -> Self | None:
        """The chain of a kernel's result, if a row of each stage needs only that row of others."""
        chain = cls(op, ex.type_of(op.results[0]).shape)
        is_found = chain._gather() and chain._put_summed_rows_last() and chain._put_in_order()
        return chain if is_found and chain._align() else None

    @property
    def shared(self) -> int:
        return len(self.shape) - 1

    def _gather(self) -> bool:
        pending: list[Operation] = []

        def include(access: ex.Element, axes: Axes) -> None:
            if isinstance(matrix := access.tensor, SSAValue) and matrix not in self.matrices:
                self.matrices.add(matrix)
                self.row_dims[matrix] = [access.indices.index(row.size) for row in axes[:-1]]
                users = (use.operation for use in matrix.uses)
                pending.extend((cast(Operation, matrix.owner), *users))

        if not (first := plain_stage(self.seed)) or not _is_over(first.targets[0], first.axes):
            return False
        include(first.targets[0], cast(Axes, _axes_at(first.targets[0].indices, self.shape)))
        while pending:
            if (op := pending.pop()) in self.stages:
                continue
            if not isinstance(op, ComputeOp) or op.parent is not self.seed.parent:
                return False
            if (stage := op.stage) is None or len(self.stages) > _MOST_STAGES:
                return False
            found = (x for x in (*stage.targets, *stage.loads) if x.tensor in self.matrices)
            access = next(found, None)
            if not access or not (axes := _axes_at(self._place(access), self.shape)):
                return False
            self.stages[op], self.rows[op], self.columns[op] = stage, axes[:-1], axes[-1]
            if set(axes) <= set(stage.axes) and is_plain(op):
                if not _is_over(stage.targets[0], axes):
                    return False
                include(stage.targets[0], axes)
            elif not self._add_reduction(op, stage):
                return False
            for load in stage.loads:
                is_new = load.tensor not in self.matrices and _is_over(load, axes)
                if is_new and _is_made_for_its_readers(load.tensor):
                    include(load, axes)
        return True

    def _place(self, access: ex.Element) -> tuple[Size, ...]:
        """The row and column of an element of a matrix, whatever order of dims that has."""
        return tuple(access.indices[dim] for dim in (*self.row_dims[access.tensor], -1))

    def _add_reduction(self, op: ComputeOp, stage: Stage) -> bool:
        rows, total = self.rows[op], stage.reduction
        if total is None or stage.ordered or not self.matrices.isdisjoint(op.initial.values()):
            return False
        is_whole = is_plain(op)
        if not set(rows) <= set(stage.axes):
            product = Contraction.of(stage)
            if not product or product.dot or not set(stage.reduced) <= set(rows):
                return False
            self.sums.append(op)
            is_whole &= stage.stores[0].value is total
        if not is_whole:
            self.entangled.append(op)
            self.stages[op] = Stage.defining(stage.axes, total, stage.reduced)
        rest = stage.replacing(total, ex.constant(0, total.dtype))
        return self.matrices.isdisjoint(node.tensor for node in (*rest.loads, *rest.targets))

    def _put_summed_rows_last(self) -> bool:
        summed = {
            tuple(row in self.stages[op].reduced for row in self.rows[op]) for op in self.sums
        }
        is_summed, *others = summed or [[False] * self.shared]
        order = sorted(range(self.shared), key=is_summed.__getitem__)
        self.shape = (*(self.shape[dim] for dim in order), self.shape[-1])
        self.rows = {op: tuple(rows[dim] for dim in order) for op, rows in self.rows.items()}
        self.row_dims = {x: [dims[dim] for dim in order] for x, dims in self.row_dims.items()}
        return not others

    def _put_in_order(self) -> bool:
        op: Operation | None = self.seed
        for other in self.stages:
            op = other if op and other.is_before_in_block(op) else op
        unseen, made, following = set[Operation](self.stages), set[SSAValue](), list[Operation]()
        while unseen and op:
            if op in unseen or not made.isdisjoint(_operands_within(op)):
                following.append(op)
                made.update(op.results)
                unseen -= {op}
            op = op.next_op
        needed: set[ex.TensorRef] = set()
        stages = []
        for op in reversed(following):
            if op not in self.stages and needed.isdisjoint(op.results):
                self.bystanders.insert(0, op)
            elif isinstance(op, ComputeOp) and (stage := self.stages.get(op) or plain_stage(op)):
                stages.append((op, stage))
                needed.update(load.tensor for load in stage.loads)
            else:
                return False
        self.stages = dict(reversed(stages))
        can_move = all(isinstance(op, ComputeOp | memory.ViewOp) for op in self.bystanders)
        return can_move and len(stages) <= _MOST_STAGES

    def _align(self) -> bool:
        """Find the rows of each stage, and put their axes first."""
        row_dims, made = self.row_dims, {result for op in self.stages for result in op.results}
        for op, stage in self.stages.items():
            for load in (load for load in stage.loads if load.tensor in made):
                if load.tensor not in row_dims or load.displacement:
                    return False
                read = [load.indices[dim] for dim in row_dims[load.tensor]]
                axes = _axes_at(read, self.shape[:-1])
                if axes is None or self.rows.setdefault(op, axes) != axes:
                    return False
            (target,), rows = stage.targets, self.rows[op]
            at = indices_of((*rows, self.columns[op])) if op in self.columns else ()
            accesses = (x for x in (target, *stage.loads) if x.tensor in self.matrices)
            if any(self._place(x) != at or x.guard or x.displacement for x in accesses):
                return False
            if op in self.sums:
                continue
            if not set(rows) <= set(stage.axes) or (stage.tile and stage.axes[-1] in rows):
                return False
            if all(row.size in target.indices for row in rows):
                row_dims[target.tensor] = [target.indices.index(row.size) for row in rows]
            others = (axis for axis in stage.axes if axis not in rows)
            self.stages[op] = replace(stage, axes=(*rows, *others))
        return True

    def disentangled(self) -> "Chain":
        """Give the reduction of each entangled kernel a kernel of its own."""
        for op in self.entangled:
            stage = cast(Stage, op.stage)
            total = cast(ex.Reduce, stage.reduction)
            stored = precompute(op, stage.axes, total, "apart", stage.reduced)
            replace_stage(op, replace(stage.replacing(total, stored), reduced=(), tile=None))
        found = Chain.around(self.seed) if self.entangled else self
        return found or Chain(self.seed, self.shape)

    @property
    def repays_summing(self) -> bool:
        """Whether the matrices are large beside all else, and the threads will have work."""
        products = filter(None, map(Contraction.of, self.stages.values()))
        sides = ((volume(p.stage.reduced), volume(p.stage.axes[-1:])) for p in products)
        if any(min(map(estimate, pair)) > THIN for pair in sides):
            return False
        summed = max(len(self.stages[op].reduced) for op in self.sums)
        count, (height, width) = sizes.product(self.shape[: -1 - summed]), self.shape[-2:]
        if height == width and not at_most(width, _LONG_SIDE):
            return True
        is_small = at_most(height, _SHORT_SIDE) or at_most(width, _SHORT_SIDE)
        return estimate(count) >= _FEWEST_MATRICES and not is_small

    def fused_stages(self) -> dict[ComputeOp, Stage]:
        """A sum over rows becomes a running total, to which each row adds in its turn."""
        stages = dict(self.stages)
        for op in self.sums:
            stage, rows = stages[op], self.rows[op]
            (target,), total = stage.targets, cast(ex.Reduce, stage.reduction)
            axes = (*rows, *(axis for axis in stage.axes if axis not in rows))
            running = Store(target, ex.apply("add", target, total.body))
            stages[op] = Stage(axes, (running,), (), frozenset(stage.reduced), stage.tile)
        return stages

    def fuse(self, stages: Sequence[Stage], span: Span | None = None) -> None:
        """Put one kernel of `stages` in the place of the chain's."""
        # Scratch exists for a block of rows, so its first dims must be those.
        turned: dict[ex.TensorRef, tuple[ex.Slot, list[int]]] = {}
        for op in self.stages:
            (tensor,), type = op.results, ex.type_of(op.results[0])
            if tensor in self.row_dims and all(use.operation in self.stages for use in tensor.uses):
                order = list(dict.fromkeys([*self.row_dims[tensor], *range(len(type.shape))]))
                own = memory.BufferType.of((type.shape[dim] for dim in order), type.dtype)
                turned[tensor] = ex.Slot(f"scratch{len(turned)}", own), order

        def moved(node: ex.Expression) -> ex.Expression:
            if not isinstance(node, ex.Element) or node.tensor not in turned:
                return node
            slot, order = turned[node.tensor]
            return ex.element(slot, (node.indices[dim] for dim in order), None, node.guard)

        ops = list(self.stages)
        zeros: dict[ex.TensorRef, SSAValue] = {op.results[0]: _zeros(op) for op in self.sums}
        fused = fuse(ops, [stage.rewritten(moved) for stage in stages], self.shared, span, zeros)
        for bystander in reversed(self.bystanders):
            insert(bystander, InsertPoint.after(fused))


def summing_chains(module: ModuleOp) -> Iterator[Chain]:
    """The chains with a sum over rows that repay fusing. The module may change between them."""
    for op in [op for op in module.walk() if isinstance(op, ComputeOp)]:
        if op.parent and len(op.results) == 1 and _is_summed_over_rows(op.results[0]):
            chain = Chain.around(op)
            if chain and chain.sums and chain.repays_summing:
                yield chain


def _is_over(access: ex.Element, axes: Axes) -> bool:
    """Whether the tensor's dims are just these axes, the last of them last."""
    found = _axes_at(access.indices, ex.type_of(access.tensor).shape)
    if not found:
        return False
    return set(found) == set(axes) and access.indices[-1] == axes[-1].size


def _is_made_for_its_readers(matrix: ex.TensorRef) -> bool:
    """A product is. A map that has several readers may be a bias, which every layer shares."""
    if not isinstance(matrix, SSAValue) or not is_plain(maker := matrix.owner):
        return False
    return matrix.has_one_use() or bool(ex.factors(maker.body.stages[0].reduction))


def _is_summed_over_rows(matrix: SSAValue) -> bool:
    for use in matrix.uses:
        if isinstance(reader := use.operation, ComputeOp) and len(reader.body.stages) == 1:
            stage, slot = reader.body.stages[0], reader.body.inputs[use.index]
            product, depth = Contraction.of(stage), set(indices_of(stage.reduced))
            loads = ex.elements(product.left) if product else []
            if any(load.tensor == slot and depth <= set(load.indices[:-1]) for load in loads):
                return True
    return False


def _zeros(op: ComputeOp) -> SSAValue:
    """Each sum has zeros of its own, so that it can start in their memory."""
    type = ex.type_of(op.results[0])
    axes = tuple(index_below(f"i{dim}", size) for dim, size in enumerate(type.shape))
    return insert_stage(op, Stage.defining(axes, ex.constant(0, type.dtype)), "zeros")


def fuse(
    ops: Sequence[ComputeOp],
    stages: Sequence[Stage],
    shared: int,
    span: Span | None = None,
    initial: Mapping[ex.TensorRef, SSAValue] | None = None,
) -> ComputeOp:
    """Replace kernels with one, where the last is. What only they read becomes scratch."""
    made = (result for op in ops for result in op.results)
    outputs = [x for x in made if any(use.operation not in ops for use in x.uses)]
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
