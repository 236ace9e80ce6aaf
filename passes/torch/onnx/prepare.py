"""The `torch-onnx-prepare` pass: constants, branches, and the types that ONNX leaves open."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.passes import ModulePass

from torchsmelt.dialects.diagnostics import error_at
from torchsmelt.dialects.onnx.nodes import OPSET, OPSETS, node_attributes, node_name, stated
from torchsmelt.dialects.torch import TensorLiteral, build, op_name
from torchsmelt.dialects.torch.types import BOOL, NONE, ListType, OptionalType, ValueTensorType
from torchsmelt.passes.general.builder import Builder, can_cast, erase, ops_in, replace, retype
from torchsmelt.passes.general.functions import functions_in, is_private, update_signature
from torchsmelt.passes.torch.refinement.attributes import python_value

SEQUENCE = ListType(ValueTensorType())

_CONSTANT_DTYPES = {
    **dict.fromkeys(["value_float", "value_floats"], np.float32),
    **dict.fromkeys(["value_int", "value_ints"], np.int64),
}
_GIVE_SEQUENCES = (
    *("SequenceEmpty", "SequenceConstruct", "SequenceInsert", "SequenceErase", "SequenceMap"),
    "SplitToSequence",
)


@dataclass(frozen=True)
class PrepareOnnxPass(ModulePass):
    """Make `onnx.Constant` a literal and `onnx.If` a `prim.If`, and open the importer's guesses.

    torch-mlir's importer writes a tensor of unknown rank as 0-d, and one of unknown type as none.
    Such results get open types, which refinement fills in. The nodes of a private function are
    given its opsets, so that they can be inlined.
    """

    name = "torch-onnx-prepare"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        functions = {function.sym_name.data: function for function in functions_in(op)}
        if not any(map(node_name, ops_in(op))):
            return
        for function in functions.values():
            for argument in function.body.block.args if is_private(function) else ():
                retype(argument, argument.type if argument.type == NONE else opened(argument.type))
            _prepare_block(function.body.block, function)
            update_signature(function)
        for call in ops_in(op):
            if isinstance(call, CallOp) and (callee := functions.get(call.callee.string_value())):
                _fit_call(call, callee)


def opened(kind: Attribute) -> Attribute:
    """A declared type, less what the importer may have made up."""
    if isinstance(kind, ValueTensorType) and kind.shape == ():
        return ValueTensorType(None, kind.dtype)
    if isinstance(kind, OptionalType):
        return OptionalType(SEQUENCE if isinstance(kind.element, ListType) else ValueTensorType())
    return SEQUENCE if isinstance(kind, ListType) else ValueTensorType() if kind == NONE else kind


def converted(builder: Builder, value: SSAValue, kind: Attribute, node: Operation) -> SSAValue:
    if not can_cast(value.type, kind):
        raise error_at(node, f"expected a value of type {kind}, got {value.type}")
    return builder.value(value, kind)


def graph_of(node: Operation, region: int = 0) -> tuple[Block, Operation]:
    """A node's subgraph, and the op that ends it."""
    blocks = node.regions[region].blocks if region < len(node.regions) else ()
    end = blocks[0].last_op if len(blocks) == 1 else None
    if end is None or op_name(end) != "operator_terminator":
        raise error_at(node, "a subgraph is missing, or is not one block with a terminator")
    return blocks[0], end


def _prepare_block(block: Block, function: FuncOp) -> None:
    for op in list(block.ops):
        name = node_name(op)
        for inner in (inner for region in op.regions for inner in region.blocks):
            # The first arguments of a loop's body are its index and condition.
            for argument, first in zip(inner.args, op.operands, strict=False) if name else ():
                if argument.type == NONE and isinstance(first.type, ListType) and name == "Loop":
                    retype(argument, SEQUENCE)
            for argument in inner.args if name else ():
                retype(argument, opened(argument.type))
            _prepare_block(inner, function)
        if name == "Constant":
            replace(op, [Builder(op).value(_literal(op))])
        elif name or isinstance(op, CallOp):
            for result, kind in zip(op.results, _result_types(op, name), strict=True):
                retype(result, kind)
            for key in (OPSET, OPSETS) if name and is_private(function) else ():
                if version := stated(op, key):
                    op.attributes[key] = version
            if name == "If":
                _convert_if(op)


def _result_types(node: Operation, name: str | None) -> list[Attribute]:
    """The open types of a node's results. One that may be a sequence follows its source."""
    sources: Sequence[Attribute] = ()
    if name in _GIVE_SEQUENCES:
        sources = [SEQUENCE] * len(node.results)
    elif name in ("Identity", "Optional", "OptionalGetElement", "Loop"):
        sources = node.operand_types[2 if name == "Loop" else 0 :]
    elif name == "If":
        sources = graph_of(node, 1)[1].operand_types
    kinds = list(map(opened, node.result_types))
    for position, source in enumerate(sources[: len(kinds)]):
        if isinstance(source, OptionalType) and name == "OptionalGetElement":
            source = source.element
        if kinds[position] == ValueTensorType() and isinstance(source, ListType | OptionalType):
            kinds[position] = opened(source)
    return kinds


def _literal(node: Operation) -> TensorLiteral:
    match list(node_attributes(node).items()):
        case [("value", TensorLiteral() as literal)] if len(node.results) == 1:
            return literal
        case [(key, value)] if key in _CONSTANT_DTYPES and len(node.results) == 1:
            return TensorLiteral.of(np.array(python_value(node, key, value), _CONSTANT_DTYPES[key]))
    raise error_at(node, "expected one result, and one dense tensor, number or list of numbers")


def _convert_if(node: Operation) -> None:
    """The importer orders a node's regions by name, so the else branch is the first."""
    branches = [graph_of(node, region) for region in (1, 0)]
    fits = all(not block.args and len(end.operands) == len(node.results) for block, end in branches)
    if (
        not fits
        or len(node.operands) != 1
        or not isinstance(node.operands[0].type, ValueTensorType)
    ):
        raise error_at(node, "expected a condition, and two branches that give each result")
    builder = Builder(node)
    condition = builder.emit("aten.Bool.Tensor", node.operands[0], to=BOOL)
    # A branch that is never taken may declare other shapes than the one that is.
    kinds = [
        ValueTensorType(None, kind.dtype) if isinstance(kind, ValueTensorType) else kind
        for kind in node.result_types
    ]
    for _, end in branches:
        inner = Builder(end, node)
        values = [converted(inner, *pair, node) for pair in zip(end.operands, kinds, strict=True)]
        inner.build("prim.If.yield", values)
        erase(end)
    regions = [node.detach_region(1), node.detach_region(0)]
    results = builder.insert(
        build("prim.If", [condition], kinds, builder.location, regions=regions)
    )
    replace(node, list(map(builder.value, results, node.result_types)))


def _fit_call(call: CallOp, callee: FuncOp) -> None:
    """Make a call agree with the new signature of its callee."""
    inputs, outputs = callee.function_type.inputs.data, callee.function_type.outputs.data
    before, after = Builder(call), Builder(cast(Operation, call.next_op), call)
    call.operands = [
        converted(before, *pair, call) for pair in zip(call.operands, inputs, strict=True)
    ]
    for result, kind in zip(call.results, outputs, strict=True):
        declared, uses = result.type, list(result.uses)
        retype(result, kind)
        value = converted(after, result, declared, call)
        for use in uses:
            use.operation.operands[use.index] = value
