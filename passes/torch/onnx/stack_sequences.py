"""The `torch-onnx-stack-sequences` pass: what a loop collects is written straight to a tensor."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Undecided
from torchsmelt.dialects.onnx.nodes import node_attributes, node_name
from torchsmelt.dialects.semantics.facts import TensorFact
from torchsmelt.dialects.torch import build, op_name
from torchsmelt.dialects.torch.types import BOOL, INT, NONE, ListType
from torchsmelt.passes.general.builder import (
    Builder,
    add_result,
    ops_in,
    replace,
    terminator,
)
from torchsmelt.passes.general.functions import functions_in
from torchsmelt.passes.manager.plugin import plugin_of
from torchsmelt.passes.torch.decomposition.size_builder import SizeBuilder
from torchsmelt.passes.torch.onnx.subgraphs import TENSOR, open_block
from torchsmelt.passes.torch.refinement.analysis import Analysis
from torchsmelt.passes.torch.refinement.attributes import python_value


@dataclass(frozen=True)
class StackSequencesPass(ModulePass):
    """Replace a sequence that a loop only appends to, and that is then joined, with a tensor.

    The tensor is made before the loop if its size is known there. Otherwise it doubles when it is
    full. A sequence stays while the rank or the dtype of its elements is unknown.
    """

    name = "torch-onnx-stack-sequences"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions_in(op):
            # What one loop collects may tell the types in the next.
            while any(map(_collections, ops_in(function))):
                entry, analysis = function.body.block, Analysis(function, plugin_of(ctx).operators)
                if not _visit(entry, analysis, SizeBuilder(cast(Operation, entry.first_op))):
                    break


@dataclass(frozen=True)
class Collection:
    """A sequence that a loop carries, with the node that extends it and one that joins it."""

    loop: Operation
    append: Operation
    join: Operation


def _only_user(value: SSAValue, name: str) -> Operation | None:
    users = [use.operation for use in value.uses]
    return users[0] if len(users) == 1 and op_name(users[0]) == name else None


def _collections(loop: Operation) -> list[Collection]:
    found = []
    for position, result in enumerate(loop.results if loop.name == "torch.prim.Loop" else ()):
        first, last = loop.operands[2 + position].owner, terminator(loop).operands[1 + position]
        append = _only_user(loop.regions[0].block.args[1 + position], "onnx.SequenceInsert")
        joins = [use.operation for use in result.uses]
        is_joined = all(node_name(join) == "ConcatFromSequence" for join in joins)
        if (
            append
            and is_joined
            and isinstance(first, Operation)
            and node_name(first) == "SequenceEmpty"
        ):
            is_at_end = append.operand_types[2:] in ((), (NONE,)) and len(append.operands) > 1
            if is_at_end and last.owner is append and _only_user(last, "prim.Loop.condition"):
                found += [Collection(loop, append, join) for join in joins]
    return found


def _visit(block: Block, analysis: Analysis, builder: SizeBuilder) -> bool:
    """Whether anything was replaced."""
    has_changed = False
    for argument in block.args:
        builder.remember(argument, analysis.facts.get(argument))
    for op in list(block.ops):
        for region in op.regions if op_name(op) in ("prim.If", "prim.Loop") else ():
            with builder.nested():
                has_changed |= _visit(region.block, analysis, builder)
        for collection in _collections(op):
            has_changed |= _replace(collection, analysis, builder)
        for result in op.results if op.parent else ():
            builder.remember(result, analysis.facts.get(result))
    return has_changed


def _replace(collection: Collection, analysis: Analysis, before: SizeBuilder) -> bool:
    loop, append, join = collection.loop, collection.append, collection.join
    element, end, body = append.operands[1], terminator(loop), loop.regions[0].block
    options = {key: python_value(join, key, x) for key, x in node_attributes(join).items()}
    fact, axis, is_stack = analysis.facts.get(element), options.get("axis"), options.get("new_axis")
    if not isinstance(fact, TensorFact) or fact.shape is None or fact.dtype is None:
        return False
    shape = list(fact.shape)
    if type(axis) is not int or not -len(shape) - bool(is_stack) <= axis < len(shape) + bool(
        is_stack
    ):
        return False
    shape.insert(0, 1 if is_stack else shape.pop(axis))

    before.move_to(loop)
    inner, after = Builder(append), Builder(join)
    row_count, *row_shape = known = [_outside(before, size) for size in shape]
    is_counted = all(analysis.facts.get(x) is True for x in (loop.operands[1], end.operands[0]))
    is_sized = is_counted and None not in known
    trips = before.emit("prim.max.int", loop.operands[0], 0, to=INT)
    capacity = before.emit("aten.mul.int", trips, row_count, to=INT) if is_sized else 0
    sizes = [capacity, *(size or 0 for size in row_shape)]
    first = before.emit("aten.zeros", sizes, fact.dtype.code, None, None, None, to=TENSOR)

    buffer, used = (body.insert_arg(kind, len(body.args)) for kind in (TENSOR, INT))
    moving = ("aten.unsqueeze", element, 0) if is_stack else ("aten.movedim.int", element, axis, 0)
    rows = inner.emit(*moving, to=TENSOR)
    count = inner.emit("aten.size.int", rows, 0, to=INT)
    needed = inner.emit("aten.add.int", used, count, to=INT)
    roomy = buffer if is_sized else _with_room(inner, buffer, rows, needed, len(shape))
    places = inner.emit("aten.arange", count, DType.int64.code, None, None, None, to=TENSOR)
    places = inner.emit("aten.add.Scalar", places, used, 1, to=TENSOR)
    indices = inner.value([places], ListType(TENSOR))
    written = inner.emit("aten.index_put.hacked_twin", roomy, indices, rows, False, to=TENSOR)

    loop.operands = [*loop.operands, first, before.value(0)]
    end.operands = [*end.operands, written, needed]
    result, total = add_result(loop, TENSOR), add_result(loop, INT)
    filled = result if is_sized else after.emit("aten.narrow", result, 0, 0, total, to=TENSOR)
    sequence, kind = join.operands[0], join.results[0].type
    replace(join, [after.emit("aten.movedim.int", filled, 0, axis, to=kind)])
    if sequence.first_use is None:
        replace(append, append.operands[:1])
    return True


def _outside(builder: SizeBuilder, size: Any) -> SSAValue | None:
    """A size as a value before the loop, unless only the loop's body knows it."""
    with suppress(Undecided):
        return builder.value(size)
    return None


def _with_room(
    builder: Builder, buffer: SSAValue, rows: SSAValue, needed: SSAValue, rank: int
) -> SSAValue:
    """The buffer, with the shape of the rows, and longer by `needed` if it is full.

    It grows in a loop of one turn or none, for a branch would copy a buffer that it only passes on.
    """
    capacity = builder.emit("aten.size.int", buffer, 0, to=INT)
    is_full = builder.emit("aten.ge.int", needed, capacity, to=BOOL)
    region, inner = open_block(builder.anchor, "prim.Loop.condition", INT, TENSOR)
    row_shape = [inner.emit("aten.size.int", rows, dim, to=INT) for dim in range(1, rank)]
    kept = inner.emit("aten.reshape", region.block.args[1], [capacity, *row_shape], to=TENSOR)
    longer = inner.emit("aten.constant_pad_nd", kept, [*[0] * (2 * rank - 1), needed], 0, to=TENSOR)
    inner.anchor.operands = [inner.value(False), longer]
    operands = [builder.value(1), is_full, buffer]
    return builder.insert(build("prim.Loop", operands, [TENSOR], regions=[region]))[0]
