"""The `kernel-share-tables` pass."""

from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Self

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from torchsmelt.dialects import memory
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.sizes import Size, Symbol, index_below
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.expressions import Apply, Element, Expression
from torchsmelt.dialects.kernel.ops import ComputeOp
from torchsmelt.dialects.kernel.stages import Axes, Stage, extent, indices_of, shape_of
from torchsmelt.passes.general.builder import insert
from torchsmelt.passes.kernel.editing import replace_stage


@dataclass(frozen=True)
class ShareTablesPass(ModulePass):
    """Look rows up in the packed copy of a constant, so that tied weights are held once.

    A constant that anything else reads is left as it is.
    """

    name = "kernel-share-tables"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for constant in [x for x in op.walk() if isinstance(x, memory.ConstantOp)]:
            (table,) = constant.results
            readers = dict.fromkeys(use.operation for use in table.uses)
            lookups = {x: stage for x in readers if (stage := _lookup(x, table))}
            others = [reader for reader in readers if reader not in lookups]
            if lookups and len(others) == 1 and (copy := _Copy.of(others[0])):
                insert(copy.op, InsertPoint.after(constant))
                for lookup, stage in lookups.items():
                    assert isinstance(lookup, ComputeOp)
                    replace_stage(lookup, stage.rewritten(copy.redirected))


def _lookup(op: Operation, table: SSAValue) -> Stage | None:
    if not isinstance(op, ComputeOp) or table in op.initial.values() or not (stage := op.stage):
        return None
    return stage if all(_row(load) for load in stage.loads if load.tensor is table) else None


def _row(load: Element) -> Expression | None:
    """The row that a load reads, if that is a value."""
    if load.guard or load.indices[:1] != (0,):
        return None
    length = ex.index_value(sizes.product(ex.type_of(load.tensor).shape[1:]))
    match load.displacement:
        case Apply(function="mul", arguments=(first, second)) if length in (first, second):
            return first if second is length else second
    return None


@dataclass(frozen=True)
class _Copy:
    """A kernel that only rearranges all the elements of a tensor, and pads them."""

    op: ComputeOp
    source: Element

    axes: Axes
    """Those of the result, and then one for the members of a group, if it packs groups."""

    digits: list[dict[Symbol, int]]
    """For each dim of the source, the axes that make up its index, with falling strides."""

    @classmethod
    def of(cls, op: Operation) -> Self | None:
        if not isinstance(op, ComputeOp) or len(op.inputs) != 1 or not (stage := op.stage):
            return None
        (target, value), *others = stage.stores
        members = ex.members_of(value)
        loads = [x for x in members if isinstance(x, Element) and _is_only_padded(x)]
        is_dense = (target.indices, ex.type_of(target.tensor).shape) == (
            indices_of(stage.axes),
            shape_of(stage.axes),
        )
        if others or target.guard or not is_dense or len(loads) < len(members):
            return None
        source, axes = loads[0], stage.axes
        if len(loads) > 1:
            member = index_below("member", len(loads))
            pairs = zip(source.indices, loads[1].indices, strict=True)
            source = ex.element(source.tensor, (a + member.size * (b - a) for a, b in pairs))
            each = (source.rebuilt([], partial(_at, member, n)) for n in range(len(loads)))
            if [x.indices for x in each] != [x.indices for x in loads]:
                return None
            axes += (member,)
        dims = zip(source.indices, ex.type_of(source.tensor).shape, strict=True)
        digits = [found for index, size in dims if (found := _digits(index, size)) is not None]
        used = [axis for found in digits for axis in found]
        is_whole = len(digits) == len(source.indices) and len(used) == len(set(used))
        return cls(op, source, axes, digits) if is_whole else None

    @cached_property
    def buffer(self) -> SSAValue:
        view = memory.ViewOp.of(self.op.results[0], shape_of(self.axes), self.source.dtype)
        return insert(view, InsertPoint.after(self.op))[0]

    def redirected(self, load: Expression) -> Expression:
        if not isinstance(load, Element) or load.tensor is not self.source.tensor:
            return load
        place: dict[Symbol, Size] = dict.fromkeys(self.axes, 0)
        for index, digits in zip(load.indices[1:], self.digits[1:], strict=True):
            for axis, stride in digits.items():
                place[axis], index = index // stride, index % stride
        row, shares = _row(load), list[Expression]()
        assert row is not None
        offset = ex.flat_offset(indices_of(self.axes), shape_of(self.axes))
        for axis, stride in self.digits[0].items():
            step, distance = ex.index_value(stride), sizes.stride(offset, axis) or 0
            digit = ex.apply("floordiv", row, step)
            row = ex.apply("sub", row, ex.apply("mul", digit, step))
            shares.append(ex.apply("mul", digit, ex.index_value(distance)))
        displacement = reduce(partial(ex.apply, "add"), shares or [row])
        return ex.element(self.buffer, place.values(), displacement)


def _at(axis: Symbol, number: int, size: Size) -> Size:
    return sizes.substitute(size, {axis: number})


def _is_only_padded(load: Element) -> bool:
    ends = zip(load.indices, ex.type_of(load.tensor).shape, strict=True)
    return not load.displacement and set(load.guard) <= {size - 1 - index for index, size in ends}


def _digits(index: Size, size: Size) -> dict[Symbol, int] | None:
    """The axes of an index that counts through a whole dim, as the digits of a number do."""
    strides = {axis: sizes.stride(index, axis) for axis in sizes.symbols(index)}
    found, reach = dict[Symbol, int](), 1
    while axis := next((a for a in strides if strides[a] == reach and a not in found), None):
        if not isinstance(axis.extent, int):
            return None
        found[axis], reach = reach, reach * int(extent(axis))
    is_exact = index == sizes.total(axis.size * stride for axis, stride in found.items())
    return dict(reversed(found.items())) if is_exact and reach >= int(size) else None
