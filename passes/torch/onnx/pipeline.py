"""Converting ONNX nodes to torch ops, under torch-mlir's names for the pass and the pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.passes import ModulePass

from torchsmelt.passes.general.cse import CsePass
from torchsmelt.passes.general.inline import InlinePass
from torchsmelt.passes.manager.execution import Pipeline
from torchsmelt.passes.pipelines import FunctionToBackendPipeline, LowerToBackendContract
from torchsmelt.passes.torch.onnx.choose_branches import ChooseBranchesPass
from torchsmelt.passes.torch.onnx.prepare import PrepareOnnxPass
from torchsmelt.passes.torch.onnx.stack_sequences import StackSequencesPass
from torchsmelt.passes.torch.refinement.dimension_bounds import BoundDimensionsPass


def structure_passes() -> list[ModulePass]:
    """After these, the nodes that are left are composite ops like any other."""
    # A branch may need the rank of what a loop collects, and the other way round.
    ranking = StackSequencesPass(), ChooseBranchesPass(), StackSequencesPass()
    return [PrepareOnnxPass(), InlinePass(), *ranking]


@dataclass(frozen=True)
class OnnxToBackendPipeline(FunctionToBackendPipeline):
    """Take functions of ONNX nodes to the backend contract, and then clean up within it."""

    name = "torch-onnx-to-torch-backend-pipeline"

    def passes(self) -> Sequence[ModulePass]:
        return [*structure_passes(), CsePass(), BoundDimensionsPass(), *super().passes()]


@dataclass(frozen=True)
class ConvertOnnxToTorch(Pipeline):
    """Replace each ONNX node with the torch primitives that define it.

    Types are refined on the way, since a node's definition depends on them.
    """

    name = "convert-torch-onnx-to-torch"

    def passes(self) -> Sequence[ModulePass]:
        return [*structure_passes(), LowerToBackendContract()]
