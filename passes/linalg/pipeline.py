"""The pipeline from the backend contract to linalg on tensors, under torch-mlir's names."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from torchsmelt.dialects.diagnostics import error_at
from torchsmelt.passes.general.builder import ops_in
from torchsmelt.passes.general.cse import CsePass
from torchsmelt.passes.general.inline import InlinePass
from torchsmelt.passes.general.symbol_dce import SymbolDcePass
from torchsmelt.passes.linalg.from_torch import LinalgOptions, TorchToLinalgPass, uses_torch
from torchsmelt.passes.manager.execution import Pipeline


@dataclass(frozen=True)
class VerifyLinalgContractPass(ModulePass):
    """Refuse a module that still holds an op or a type of torch's dialect, or of one of ours."""

    name = "torch-verify-linalg-on-tensors-backend-contract"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for inner in ops_in(op):
            if uses_torch(inner) or inner.dialect_name() in ("kernel", "loop", "memory"):
                raise error_at(
                    inner,
                    "is not in MLIR's own dialects",
                    "only what torch-function-to-torch-backend-pipeline gives is lowered to linalg",
                )


@dataclass(frozen=True)
class LinalgPipeline(Pipeline, LinalgOptions):
    """Lower the backend contract to MLIR's own dialects, for IREE or another back end."""

    name = "torch-backend-to-linalg-on-tensors-backend-pipeline"

    def passes(self) -> Sequence[ModulePass]:
        lowering = TorchToLinalgPass(**vars(self))
        return InlinePass(), SymbolDcePass(), lowering, CsePass(), VerifyLinalgContractPass()
