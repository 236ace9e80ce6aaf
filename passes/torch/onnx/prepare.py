"""The `torch-onnx-prepare` pass: constants, subgraphs, and the types that ONNX leaves open."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.passes import ModulePass

from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.diagnostics import error_at
from torchsmelt.dialects.onnx.nodes import OPSET, OPSETS, node_attributes, node_name, stated
from torchsmelt.dialects.torch import TensorLiteral, literal_of
from torchsmelt.dialects.torch.types import NONE, ListType, OptionalType, ValueTensorType
from torchsmelt.passes.general.builder import Builder, ops_in, replace, retype
from torchsmelt.passes.general.functions import functions_in, is_private, update_signature
from torchsmelt.passes.torch.onnx.subgraphs import CONVERSIONS, SEQUENCE, converted, graph_of
from torchsmelt.passes.torch.refinement.attributes import python_value

_READ_FOUR_BITS = ("DequantizeLinear", "GatherBlockQuantized")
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
    """Make ONNX's constants literals, and its subgraphs branches and loops.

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
            for argument in () if is_private(function) else function.body.block.args:
                _refuse_container(argument)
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


def _refuse_container(argument: SSAValue) -> None:
    for use in argument.uses if isinstance(argument.type, ListType | OptionalType) else ():
        if node_name(use.operation):
            sort = "a sequence" if isinstance(argument.type, ListType) else "an optional"
            raise error_at(use.operation, f"an argument that is {sort} cannot be compiled")


def _prepare_block(block: Block, function: FuncOp) -> None:
    for op in list(block.ops):
        name = node_name(op)
        for inner in (inner for region in op.regions for inner in region.blocks):
            for argument in inner.args if name else ():
                first = op.operand_types[argument.index :][:1] if name == "Loop" else ()
                is_sequence = any(isinstance(kind, ListType) for kind in first)
                retype(argument, SEQUENCE if is_sequence else opened(argument.type))
            _prepare_block(inner, function)
        if name == "Constant":
            replace(op, [Builder(op).value(_literal(op))])
        elif name or isinstance(op, CallOp):
            if name in _READ_FOUR_BITS:
                op.operands = [_in_whole_bytes(operand, op) for operand in op.operands]
            for result, kind in zip(op.results, _result_types(op, name), strict=True):
                retype(result, kind)
            for key in (OPSET, OPSETS) if name and is_private(function) else ():
                if version := stated(op, key):
                    op.attributes[key] = version
            if name in CONVERSIONS:
                CONVERSIONS[name](op)
            elif name == "Identity" and op.operand_types == op.result_types == (SEQUENCE,):
                replace(op, op.operands)


def _in_whole_bytes(value: SSAValue, user: Operation) -> SSAValue:
    """Constants of 4-bit integers, which cannot be compiled, have the same values in int8."""
    literal = literal_of(value)
    if literal and literal.array is not None and literal.dtype in (DType.int4, DType.uint4):
        return Builder(user).value(TensorLiteral.of(literal.array.astype(np.int8)))
    return value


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
