"""FX nodes that are not simply ops: control flow, assertions and the marks of mutation."""

import operator
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import torch
from torch.fx import Node
from xdsl.dialects import builtin
from xdsl.ir import Block, Region, SSAValue

from torchsmelt.dialects.torch import build, types
from torchsmelt.frontend.pytorch import mutation
from torchsmelt.frontend.pytorch.arithmetic import NUMBER_OPS
from torchsmelt.frontend.pytorch.block_writer import BlockWriter, mutable
from torchsmelt.frontend.pytorch.graphs import aten, example
from torchsmelt.frontend.pytorch.values import ANY_TENSOR, type_of

STACKING = (torch.ops.higher_order.scan, torch.ops.higher_order.map_impl)
STACKS = "stacks"
"""These ops stack the results of their turns, in tensors that they must get by this keyword."""

_INT64_MAX = 2**63 - 1


def is_structural(node: Node) -> bool:
    """Whether the node can be translated without the definition of an op."""
    return node.op != "call_function" or node.target in SPECIAL or node.target in NUMBER_OPS


def _truth(writer: BlockWriter, value: SSAValue) -> SSAValue:
    if value.type == types.BOOL:
        return value
    name = "aten.Bool.int" if value.type == types.INT else "aten.Bool.Tensor"
    return writer.emit(name, [value], [types.BOOL])[0]


def _getitem(writer: BlockWriter, node: Node, sequence: Node, index: int) -> Any:
    return writer.values[sequence][index]


def _to_tensor(writer: BlockWriter, node: Node, value: Node) -> SSAValue:
    kind = type_of(example(node))
    contents = writer.cast(writer.value(value), kind)
    return writer.emit("copy.to_tensor", [contents], [mutable(kind)])[0]


def _to_vtensor(writer: BlockWriter, node: Node, tensor: Node) -> SSAValue:
    return writer.emit("copy.to_vtensor", [writer.value(tensor)], [type_of(example(node))])[0]


def _overwrite(writer: BlockWriter, node: Node, tensor: Node, value: Node) -> None:
    contents = writer.cast(writer.value(value), type_of(example(tensor)))
    writer.emit("overwrite.tensor.contents", [contents, writer.value(tensor)], [])


def _assertion(
    writer: BlockWriter, node: Node, holds: Any, message: str = "an assertion failed"
) -> None:
    properties = {"message": builtin.StringAttr(message)}
    writer.emit("runtime.assert", [_truth(writer, writer.value(holds))], [], properties=properties)


def _total(writer: BlockWriter, node: Node, *terms: Any) -> SSAValue:
    values = [writer.value(term) for term in torch.utils._pytree.tree_leaves(terms)]
    return reduce(lambda a, b: writer.arithmetic(operator.add, [a, b], example(node)), values)


def _choice(writer: BlockWriter, node: Node, condition: Any, *choices: Any) -> SSAValue:
    regions = [Region(Block([build("prim.If.yield", [writer.value(c)])])) for c in choices]
    kinds = [type_of(example(node))]
    return writer.emit("prim.If", [writer.value(condition)], kinds, regions=regions)[0]


def _cond(writer: BlockWriter, node: Node, condition: Any, *rest: Any) -> Sequence[SSAValue]:
    *branches, operands = rest
    arguments = [writer.value(operand) for operand in operands]
    test = _truth(writer, writer.value(condition))
    kinds = [type_of(result) for result in example(node)]
    regions = []
    for branch in branches:
        body = writer.nested()
        results = body.run(branch.meta["graph"], arguments)
        body.emit("prim.If.yield", list(map(body.cast, results, kinds)), [])
        regions.append(Region(body.block))
    return writer.emit("prim.If", [test], kinds, regions=regions)


def _while_loop(
    writer: BlockWriter,
    node: Node,
    test: Node,
    step: Node,
    initial: Sequence[Any],
    others: Sequence[Any],
) -> Sequence[SSAValue]:
    kinds = [type_of(result) for result in example(node)]
    carried = list(map(writer.cast, map(writer.value, initial), kinds))
    captured = [writer.value(operand) for operand in others]
    (starts,) = writer.run(test.meta["graph"], carried + captured)
    body = writer.nested([types.INT, *kinds])
    results = body.run(step.meta["graph"], [*body.block.args[1:], *captured])
    results = list(map(body.cast, results, kinds))
    (continues,) = body.run(test.meta["graph"], results + captured)
    body.emit("prim.Loop.condition", [_truth(body, continues), *results], [])
    operands = [writer.value(_INT64_MAX), _truth(writer, starts), *carried]
    return writer.emit("prim.Loop", operands, kinds, regions=[Region(body.block)])


def _scan(
    writer: BlockWriter,
    node: Node,
    step: Node,
    initial: Sequence[Any],
    rows: Sequence[Any],
    others: Any,
) -> list[SSAValue | None]:
    examples = example(node)
    kinds = [type_of(result) for result in examples if result is not None]
    empty_stacks: Any = node.kwargs[STACKS]
    first = list(map(writer.cast, map(writer.value, [*initial, *empty_stacks]), kinds))
    sequences, captured = list(map(writer.value, rows)), list(map(writer.value, others))
    zero, always, split = writer.value(0), writer.value(True), len(initial)
    (length,) = writer.emit("aten.size.int", [sequences[0], zero], [types.INT])
    body = writer.nested([types.INT, *kinds])
    turn, *carried = body.block.args
    slices = [body.emit("aten.select.int", [x, zero, turn], [ANY_TENSOR])[0] for x in sequences]
    results = body.run(step.meta["graph"], [*carried[:split], *slices, *captured])
    results = [x for x, kept in zip(results, examples, strict=True) if kept is not None]
    stacks = map(partial(_with_row, body, turn), carried[split:], results[split:])
    following = map(body.cast, [*results[:split], *stacks], kinds)
    body.emit("prim.Loop.condition", [always, *following], [])
    operands = [length, always, *first]
    last = iter(writer.emit("prim.Loop", operands, kinds, regions=[Region(body.block)]))
    return [None if result is None else next(last) for result in examples]


def _map_rows(
    writer: BlockWriter, node: Node, step: Node, rows: Any, others: Any
) -> list[SSAValue | None]:
    return _scan(writer, node, step, [], rows, others)


def _with_row(writer: BlockWriter, position: SSAValue, stack: SSAValue, row: SSAValue) -> SSAValue:
    index = writer.as_tensor(position, torch.int64)
    indices = writer.emit("prim.ListConstruct", [index], [types.ListType(ANY_TENSOR)])
    operands = [stack, *indices, row, writer.value(False)]
    return writer.emit("aten.index_put.hacked_twin", operands, [stack.type])[0]


SPECIAL: dict[Any, Any] = {
    operator.getitem: _getitem,
    mutation.to_tensor: _to_tensor,
    mutation.to_vtensor: _to_vtensor,
    mutation.overwrite: _overwrite,
    aten._assert_scalar.default: _assertion,
    aten._assert_async.default: _assertion,
    aten._assert_async.msg: _assertion,
    torch.sym_sum: _total,
    torch.sym_ite: _choice,
    torch.ops.higher_order.cond: _cond,
    torch.ops.higher_order.while_loop: _while_loop,
    torch.ops.higher_order.scan: _scan,
    torch.ops.higher_order.map_impl: _map_rows,
}
