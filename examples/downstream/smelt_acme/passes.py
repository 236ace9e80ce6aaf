"""From the torch dialect to `acme`, and back."""

from dataclasses import dataclass

from xdsl.passes import ModulePass

from torchsmelt.dialects.torch.types import ValueTensorType
from torchsmelt.passes.general.builder import producer
from torchsmelt.passes.general.checked_rewriter import apply_rewrites


@dataclass(frozen=True)
class FuseGates(ModulePass):
    """Turn the product of a `silu` and a tensor of the same type into `acme.gate`."""

    name = "acme-fuse-gates"

    def apply(self, ctx, module):
        apply_rewrites(ctx, module, {"aten.mul.Tensor": fuse_gate})


def fuse_gate(product, rewriter):
    kind = product.results[0].type
    for activated, value in (product.operands, product.operands[::-1]):
        silu = producer(activated, "aten.silu")
        if (
            silu
            and isinstance(kind, ValueTensorType)
            and silu.operands[0].type == value.type == kind
        ):
            return [rewriter.emit("acme.gate", silu.operands[0], value, to=kind)]
    return None


@dataclass(frozen=True)
class LowerGates(ModulePass):
    """Spell `acme.gate` in aten ops, so that the program can be compiled for the CPU."""

    name = "acme-lower-gates"

    def apply(self, ctx, module):
        apply_rewrites(ctx, module, {"acme.gate": lower_gate})


def lower_gate(op, rewriter):
    return [rewriter.emit("aten.mul.Tensor", rewriter.emit("aten.silu", op.gate), op.value)]
