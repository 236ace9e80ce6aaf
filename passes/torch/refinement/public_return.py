"""The `torch-refine-public-return` pass: public functions return their most refined types."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from torchsmelt.dialects.torch import op_name
from torchsmelt.dialects.torch.types import NONE, NonValueTensorType, is_subtype
from torchsmelt.dialects.torch.views import CASTS
from torchsmelt.passes.general.builder import Builder, producer
from torchsmelt.passes.general.functions import entry_points, return_of, update_signature
from torchsmelt.passes.torch.mutation.aliasing import read_tensor


@dataclass(frozen=True)
class RefinePublicReturnPass(ModulePass):
    """Make each public function that nothing calls return value tensors, of their best types."""

    name = "torch-refine-public-return"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in entry_points(op):
            end = return_of(function)
            end.operands = [_refined(Builder(end), value) for value in end.operands]
            update_signature(function)


def _refined(builder: Builder, value: SSAValue) -> SSAValue:
    value = without_widening(value)
    if not isinstance(value.type, NonValueTensorType):
        return value
    if (copy := producer(value, "copy.to_tensor")) and _is_only_read(value):
        return without_widening(copy.operands[0])
    return read_tensor(builder, value)


def without_widening(value: SSAValue) -> SSAValue:
    while cast := producer(value, *CASTS):
        source = cast.operands[0]
        if source.type == NONE or not is_subtype(source.type, value.type):
            break
        value = source
    return value


def _is_only_read(tensor: SSAValue) -> bool:
    pending = [tensor]
    while pending:
        for use in pending.pop().uses:
            if op_name(use.operation) in CASTS:
                pending += use.operation.results
            elif op_name(use.operation) not in ("func.return", "copy.to_vtensor"):
                return False
    return True
