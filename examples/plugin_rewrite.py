"""Teach `canonicalize` a rewrite. Run this file, or pass it to --load-plugin."""

import torchsmelt
from torchsmelt.passes.general.builder import producer

plugin = torchsmelt.Plugin()


@plugin.rewrite("aten.relu")
def drop_relu_of_sigmoid(op, rewriter):
    """A sigmoid is never negative."""
    (operand,) = op.operands
    return [operand] if producer(operand, "aten.sigmoid") else None


PROGRAM = """
func.func @main(%x: !torch.vtensor) -> !torch.vtensor {
  %0 = torch.aten.sigmoid %x : !torch.vtensor -> !torch.vtensor
  %1 = torch.aten.relu %0 : !torch.vtensor -> !torch.vtensor
  return %1 : !torch.vtensor
}
"""

if __name__ == "__main__":
    module = torchsmelt.parse(PROGRAM)
    torchsmelt.PassManager("canonicalize", plugins=[plugin]).run(module)
    print(text := torchsmelt.to_text(module))
    assert "relu" not in text
