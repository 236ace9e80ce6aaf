"""Adjusting signatures: apply type bounds, unpack tuples and drop None."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.passes import ModulePass

from torchsmelt.dialects.diagnostics import error_at
from torchsmelt.dialects.torch.types import NONE, TensorType, TupleType, are_compatible
from torchsmelt.passes.general import functions
from torchsmelt.passes.general.builder import Builder, insert, replace, retype

TYPE_BOUND = "torch.type_bound"


@dataclass(frozen=True)
class AdjustCallingConventionsPass(ModulePass):
    """Give each argument the type of its `torch.type_bound`, unpack returned tuples, and drop None.

    An argument that is bound to a value tensor is passed by value: writes to it stay inside.
    """

    name = "torch-adjust-calling-conventions"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        adjusted = {f.sym_name.data: f for f in functions.functions_in(op) if _needs_adjusting(f)}
        for function in adjusted.values():
            _adjust_function(function)
        for call in [call for call in op.walk() if isinstance(call, CallOp)] if adjusted else ():
            if callee := adjusted.get(call.callee.root_reference.data):
                _adjust_call(call, callee)


def _needs_adjusting(function: FuncOp) -> bool:
    signature = function.function_type
    return (
        any(TYPE_BOUND in attributes for attributes in functions.argument_attributes(function))
        or NONE in (*signature.inputs, *signature.outputs)
        or any(isinstance(kind, TupleType) for kind in signature.outputs)
    )


def _adjust_function(function: FuncOp) -> None:
    block, kept = function.body.block, []
    marks = functions.argument_attributes(function)
    for argument, attributes in zip(block.args, marks, strict=True):
        builder = Builder(cast(Operation, block.first_op), function)
        declared, bound = argument.type, attributes.pop(TYPE_BOUND, argument.type)
        if declared == NONE:
            argument.replace_all_uses_with(builder.value(None))
            block.erase_arg(argument)
            continue
        kept.append(attributes)
        if bound != declared:
            check_bound(function, declared, bound)
            uses = list(argument.uses)
            retype(argument, bound)
            converted = convert_tensor(builder, argument, declared)
            for use in uses:
                use.operation.operands[use.index] = converted

    end, values, results = functions.return_of(function), list[SSAValue](), []
    for value, attributes in zip(end.operands, functions.result_attributes(function), strict=True):
        for part in _unpacked(Builder(end), value):
            values.append(part)
            results.append(attributes if part is value else {})
    end.operands = values
    functions.update_signature(function, kept, results)


def _adjust_call(call: CallOp, callee: FuncOp) -> None:
    builder, operands = Builder(call), []
    given = [operand for operand in call.operands if operand.type != NONE]
    for operand, kind in zip(given, callee.function_type.inputs, strict=True):
        operands.append(operand if operand.type == kind else convert_tensor(builder, operand, kind))
    parts = iter(insert(CallOp(call.callee, operands, callee.function_type.outputs.data), call))
    replace(call, [_packed(builder, parts, result.type) for result in call.results])


def convert_tensor(builder: Builder, value: SSAValue, target: Attribute) -> SSAValue:
    """Cast a tensor to `target`, and copy it if that is the other kind of tensor."""
    assert isinstance(value.type, TensorType) and isinstance(target, TensorType)
    value = builder.value(value, type(value.type)(target.shape, target.dtype, target.encoding))
    if value.type == target:
        return value
    return builder.emit(f"copy.to_{target.name.removeprefix('torch.')}", value, to=target)


def check_bound(function: FuncOp, declared: Attribute, bound: Attribute) -> None:
    if not (
        isinstance(declared, TensorType)
        and isinstance(bound, TensorType)
        and are_compatible(declared, bound)
    ):
        raise error_at(function, f"the type bound {bound} does not suit an argument of {declared}")


def _unpacked(builder: Builder, value: SSAValue) -> Sequence[SSAValue]:
    if not isinstance(value.type, TupleType):
        return [] if value.type == NONE else [value]
    return [
        part
        for index, kind in enumerate(value.type.elements)
        for part in _unpacked(builder, builder.emit("prim.TupleIndex", value, index, to=kind))
    ]


def _packed(builder: Builder, parts: Iterator[SSAValue], kind: Attribute) -> SSAValue:
    if not isinstance(kind, TupleType):
        return builder.value(None) if kind == NONE else next(parts)
    elements = [_packed(builder, parts, element) for element in kind.elements]
    return builder.emit("prim.TupleConstruct", *elements, to=kind)
