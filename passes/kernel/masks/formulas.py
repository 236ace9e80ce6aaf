"""Tensors that cheap arithmetic on their indices gives, whether kernels or constants hold them."""

from functools import partial, reduce

import numpy as np
from xdsl.ir import SSAValue

from torchsmelt.dialects import memory
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.arrays import Array
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Size, Symbol, index_below
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.expressions import Expression, apply
from torchsmelt.dialects.kernel.ops import ComputeOp
from torchsmelt.dialects.kernel.stages import Stage, Store, extent, indices_of
from torchsmelt.passes.kernel.building.pointwise import cost_of
from torchsmelt.passes.kernel.editing import plain_stage

_MOST_NODES = 48


class Formulas:
    """Finds for a tensor a stage that computes it from positions and smaller tensors."""

    def __init__(self) -> None:
        self._stages: dict[ex.TensorRef, Stage | None] = {}

    def of(self, tensor: ex.TensorRef) -> Stage | None:
        owner = tensor.owner if isinstance(tensor, SSAValue) else None
        if tensor not in self._stages and isinstance(owner, memory.ConstantOp):
            self._stages[tensor] = _of_constant(tensor, owner.array)
        return self._stages.get(tensor)

    def note(self, op: ComputeOp) -> None:
        """Look at a kernel, after those that make its operands."""
        own = op.body.stages[0]
        if not _is_cheap(own) or not (_is_formula(own) or any(map(self.of, op.inputs))):
            return
        stage = plain_stage(op)
        if not stage or not set(indices_of(stage.axes)) <= set(stage.targets[0].indices):
            return
        stage, axes = stage.rewritten(self.at), set(stage.axes)
        has_data = any(x.dtype.is_floating_point and x.symbols >= axes for x in stage.loads)
        if _is_cheap(stage) and _is_formula(stage) and not has_data:
            self._stages[op.results[0]] = stage

    def at(self, node: Expression) -> Expression:
        """A load as arithmetic on its indices, if it can be."""
        if not isinstance(node, ex.Element) or node.guard or not (stage := self.of(node.tensor)):
            return node
        ((target, value),) = stage.stores
        at = dict(zip(target.indices, node.indices, strict=True))
        places = {axis: at[axis.size] for axis in stage.axes}
        if node.displacement is None:
            return ex.substitute(value, places)
        return _at_row(stage, places, node.displacement) or node


def _is_cheap(stage: Stage) -> bool:
    if stage.reduced or len(stage.nodes) > _MOST_NODES:
        return False
    checks = (node for node in stage.nodes if isinstance(node, ex.Bounded | ex.Assertion))
    costs = (cost_of(node.function) for node in stage.nodes if isinstance(node, ex.Apply))
    return max(costs, default=1) == 1 and all(x.symbols.isdisjoint(stage.axes[-1:]) for x in checks)


def _is_formula(stage: Stage) -> bool:
    """Whether it uses its indices, or makes a matrix from vectors of integers and bools."""
    numbers = (node.size for node in stage.nodes if isinstance(node, ex.Index))
    if not sizes.symbols(*numbers).isdisjoint(stage.axes):
        return True
    are_small = (not (x.dtype.is_floating_point or x.symbols >= {*stage.axes}) for x in stage.loads)
    return len(stage.axes) > 1 and all(are_small)


def _at_row(
    stage: Stage, places: dict[Symbol, Size], displacement: Expression
) -> Expression | None:
    """The stage's value some whole rows further on, as when a row of a mask is looked up."""
    ((target, value),), first = stage.stores, stage.axes[0]
    if not isinstance(displacement, ex.Apply) or displacement.function != "mul":
        return None
    rows, width = displacement.arguments
    if ex.size_in(width) != sizes.stride(target.offset, first):
        return None
    further = index_below("further", extent(first))

    def moved(node: Expression) -> Expression:
        if isinstance(node, ex.Index) and (step := sizes.stride(node.size, further)) in (1, -1):
            rest = ex.index_value(sizes.substitute(node.size, {further: 0}))
            return apply("add" if step == 1 else "sub", rest, rows)
        return node

    (value,) = ex.rewrite([value], moved, places | {first: places[first] + further.size})
    return None if further in value.symbols else value


def _of_constant(tensor: ex.TensorRef, array: Array) -> Stage | None:
    dims = [index_below(f"i{dim}", size) for dim, size in enumerate(array.shape)]
    axes, dtype = tuple(axis for axis in dims if axis.extent != 1), ex.type_of(tensor).dtype
    if not array.size or len(axes) not in (1, 2):
        return None
    find = _as_count if len(axes) == 1 else _as_band
    if (value := find(array.squeeze(), dtype, *indices_of(axes))) is None:
        return None
    target = ex.element(tensor, (axis.size if axis in axes else 0 for axis in dims))
    return Stage(axes, (Store(target, value),))


def _as_count(vector: Array, dtype: DType, *index: Size) -> Expression | None:
    if dtype is not DType.int64 or not np.array_equal(vector, np.arange(len(vector))):
        return None
    return ex.index_value(*index)


def _as_band(matrix: Array, dtype: DType, *index: Size) -> Expression | None:
    """A matrix with one value on a run of its diagonals, and another on the rest."""
    bits, (row, column) = matrix.view(f"u{matrix.itemsize}"), index
    diagonals = np.concatenate([bits[:0:-1, 0], bits[0]])
    changes = np.flatnonzero(diagonals[1:] != diagonals[:-1]) + 1
    if len(changes) not in (1, 2) or len(np.unique(diagonals)) != 2:
        return None
    if not np.array_equal(bits[1:, 1:], bits[:-1, :-1]):
        return None
    number = float if dtype.is_floating_point else int
    values = diagonals[[changes[0], 0]].view(matrix.dtype)
    offset = ex.index_value(column - row + len(matrix) - 1)
    edges = zip(("ge", "lt"), changes.tolist(), strict=False)
    inside = reduce(partial(apply, "and"), (apply(f, offset, ex.index_value(n)) for f, n in edges))
    return apply("where", inside, *(ex.constant(number(value), dtype) for value in values))
