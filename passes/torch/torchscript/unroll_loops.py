"""Unrolling of the loops that could not be compiled as loops."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from torchsmelt.dialects.core.limits import MAX_UNROLLED_OPS
from torchsmelt.dialects.torch import constant_value, op_name, schema_of
from torchsmelt.dialects.torch.types import ContainerType, TensorType
from torchsmelt.passes.general.builder import Builder, replace, terminator
from torchsmelt.passes.general.inline import copy_block
from torchsmelt.passes.torch.mutation.aliasing import known_type

_AXIS_NAMES = ("dim", "axis", "source", "destination")


@dataclass(frozen=True)
class UnrollLoopsPass(ModulePass):
    """Unroll each loop of a constant trip count if its lists or shapes require that.

    That is one that changes or carries a list, uses its index to pick a list's element or a
    tensor's dim, or changes the rank or dtype of a tensor that it carries. A loop stays if it would
    take the module past the limit on growth.
    """

    name = "torch-unroll-loops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        budget, pending = MAX_UNROLLED_OPS, _outermost_loops(op)
        while pending:
            loop = pending.pop()
            trips = _trip_count(loop)
            growth = trips * sum(1 for _ in loop.walk())
            if 0 < growth <= budget and _needs_unrolling(loop):
                budget -= growth
                pending += [inner for op in _unroll(loop, trips) for inner in _outermost_loops(op)]
            else:
                pending += [inner for op in loop.regions[0].ops for inner in _outermost_loops(op)]


def _outermost_loops(op: Operation) -> list[Operation]:
    if op.name == "torch.prim.Loop":
        return [op]
    blocks = [block for region in op.regions for block in region.blocks]
    return [loop for block in blocks for inner in block.ops for loop in _outermost_loops(inner)]


def _trip_count(loop: Operation) -> int:
    """The loop's trip count if it is a constant, and otherwise zero."""
    trips = constant_value(loop.operands[0])
    conditions = loop.operands[1], terminator(loop).operands[0]
    is_counted = all(constant_value(condition) is True for condition in conditions)
    return trips if is_counted and isinstance(trips, int) else 0


def _needs_unrolling(loop: Operation) -> bool:
    index, *carried = loop.regions[0].block.args
    if any(map(_is_unsteady, loop.operands[2:], carried)):
        return True
    varying: set[SSAValue] = {index, *(v for v in carried if not isinstance(v.type, TensorType))}
    for op in loop.regions[0].walk():
        schema = schema_of(op)
        for argument, operand in zip(schema.arguments if schema else (), op.operands, strict=False):
            if argument.is_written and isinstance(operand.type, ContainerType):
                return True
            is_axis = argument.base == "int" and any(n in argument.name for n in _AXIS_NAMES)
            if operand in varying and (is_axis or "__getitem__" in op_name(op)):
                return True
        if not varying.isdisjoint(op.operands):
            varying.update(r for r in op.results if not isinstance(r.type, TensorType))
    return False


def _is_unsteady(first: SSAValue, carried: SSAValue) -> bool:
    """Whether refinement knows less about a carried value than compiling it takes."""
    if isinstance(carried.type, TensorType):
        start = known_type(first)
        is_typed = start.shape is not None and start.dtype is not None
        return is_typed and (carried.type.shape is None or carried.type.dtype is None)
    return isinstance(carried.type, ContainerType)


def _unroll(loop: Operation, trips: int) -> list[Operation]:
    builder, body = Builder(loop), loop.regions[0].block
    values, made = list(loop.operands[2:]), []
    for index in range(trips):
        arguments = map(builder.value, [builder.value(index), *values], body.arg_types)
        copies, (_, *values) = copy_block(body, loop, list(arguments))
        made += copies
    replace(loop, list(map(builder.value, values, loop.result_types)))
    return made
