"""The `torch-drop-symbolic-shapes` pass."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from torchsmelt.passes.general.builder import erase, ops_in


@dataclass(frozen=True)
class DropSymbolicShapesPass(ModulePass):
    """Erase each `torch.bind_symbolic_shape`, and the symbols that only those use.

    torch-mlir's back ends cannot lower them. The bounds and equalities that they state are lost.
    """

    name = "torch-drop-symbolic-shapes"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        ops = list(ops_in(op))
        valued = {
            operand
            for each in ops
            if each.name != "torch.bind_symbolic_shape"
            for operand in each.operands
        }
        for each in reversed(ops):
            if each.name == "torch.bind_symbolic_shape":
                # A symbol that is used as a value gets that value from its bindings.
                if valued.isdisjoint(each.operands[1:]):
                    erase(each)
            elif each.name == "torch.symbolic_int" and each.results[0].first_use is None:
                erase(each)
