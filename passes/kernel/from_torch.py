"""The `convert-torch-to-kernels` pass."""

from dataclasses import dataclass

from xdsl.passes import ModulePass


@dataclass(frozen=True)
class TorchToKernelsPass(ModulePass):
    name = "convert-torch-to-kernels"
    fuse: bool = True

    def apply(self, ctx, op):
        pass
