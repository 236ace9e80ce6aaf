"""The `torch-overwrite-mutated-arguments` pass, and its inverse for our own back ends."""

from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from torchsmelt.dialects.torch import op_name
from torchsmelt.dialects.torch.types import NonValueTensorType, TensorType
from torchsmelt.passes.general import functions
from torchsmelt.passes.general.builder import Builder, retype
from torchsmelt.passes.torch.mutation.aliasing import read_tensor
from torchsmelt.passes.torch.mutation.value_semantics import MaximizeValueSemanticsPass


@dataclass(frozen=True)
class OverwriteMutatedArgumentsPass(ModulePass):
    """Give each mutated argument torch-mlir's form, in place of a result marked `smelt.update`.

    It is a mutable tensor that is read once, at the start, and overwritten once, at the end.
    """

    name = "torch-overwrite-mutated-arguments"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions.entry_points(op):
            end, results = functions.return_of(function), functions.result_attributes(function)
            updates = functions.mutated_arguments(function)
            for position, number in updates.items():
                argument = function.args[number]
                contents = _make_mutable(function, argument)
                builder = Builder(end)
                new = builder.value(end.operands[position], contents.type)
                builder.build("overwrite.tensor.contents", [new, argument])
            kept = [position for position in range(len(results)) if position not in updates]
            end.operands = [end.operands[position] for position in kept]
            functions.update_signature(function, results=[results[position] for position in kept])


def _make_mutable(function: FuncOp, argument: SSAValue) -> SSAValue:
    """Gives the argument's first contents, which take its place."""
    kind, uses = cast(TensorType, argument.type), list(argument.uses)
    retype(argument, NonValueTensorType(kind.shape, kind.dtype, kind.encoding))
    contents = read_tensor(Builder(cast(Operation, function.body.block.first_op)), argument)
    for use in uses:
        use.operation.operands[use.index] = contents
    return contents


def pass_mutated_arguments_by_value(ctx: Context, module: ModuleOp) -> None:
    """Undo the pass, so that our back ends take what any pipeline gives."""
    ends = (functions.return_of(function).prev_op for function in functions.functions_in(module))
    if any(end and op_name(end) == "overwrite.tensor.contents" for end in ends):
        MaximizeValueSemanticsPass().apply(ctx, module)
