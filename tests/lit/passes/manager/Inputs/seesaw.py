"""A pass that undoes itself, so that a fixpoint of it never settles."""

from xdsl.passes import ModulePass

from torchsmelt import Plugin

plugin = Plugin()


@plugin.add_pass
class SwapOperands(ModulePass):
    name = "swap-operands"

    def apply(self, ctx, op):
        for inner in op.walk():
            if inner.name == "torch.aten.mul.int":
                inner.operands = inner.operands[::-1]
