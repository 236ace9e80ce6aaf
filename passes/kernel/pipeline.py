"""The pipelines from the backend contract down to kernels, and on to loops."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from xdsl.passes import ModulePass

from torchsmelt.passes.kernel.building.from_torch import TorchToKernelsPass
from torchsmelt.passes.kernel.editing import TargetedPass
from torchsmelt.passes.kernel.masks.inline_masks import InlineMasksPass
from torchsmelt.passes.kernel.masks.skip_masked import SkipMaskedPass
from torchsmelt.passes.kernel.narrow.factor_scales import FactorScalesPass
from torchsmelt.passes.kernel.narrow.use_dots import UseDotsPass
from torchsmelt.passes.kernel.optimising.drop_rows import DropRowsPass
from torchsmelt.passes.kernel.optimising.evaluate_weights import EvaluateWeightsPass
from torchsmelt.passes.kernel.optimising.fuse_copies import FuseCopiesPass
from torchsmelt.passes.kernel.optimising.fuse_rows import FuseRowsPass
from torchsmelt.passes.kernel.optimising.hoist_invariants import HoistInvariantsPass
from torchsmelt.passes.kernel.optimising.split_columns import SplitColumnsPass
from torchsmelt.passes.kernel.optimising.split_reductions import SplitReductionsPass
from torchsmelt.passes.kernel.products.fold_scales import FoldScalesPass
from torchsmelt.passes.kernel.products.pin_operands import PinOperandsPass
from torchsmelt.passes.kernel.products.share_tables import ShareTablesPass
from torchsmelt.passes.kernel.products.tile_contractions import TileContractionsPass
from torchsmelt.passes.kernel.products.winograd import WinogradPass
from torchsmelt.passes.loop.from_kernels import KernelsToLoopsPass
from torchsmelt.passes.manager.execution import Pipeline


@dataclass(frozen=True)
class KernelsPipeline(Pipeline, TargetedPass):
    """Lower the backend contract to fused kernels, with weights evaluated and packed."""

    name = "torch-backend-to-kernels-pipeline"

    fuse: bool = True
    """Join ops into larger kernels."""

    winograd: bool = field(default=True, kw_only=True)
    """With `fuse`, compute 3x3 convolutions by Winograd's method where that is faster and safe."""

    shared_weights: bool = field(default=False, kw_only=True)
    """Pack weights whatever the sizes of the data, so that other functions can share them."""

    def passes(self) -> Sequence[ModulePass]:
        fuse, target, shared = self.fuse, self.target, self.shared_weights
        in_blocks = fuse and not self.cpu.is_scalar
        steps = (
            TorchToKernelsPass(fuse),
            fuse and DropRowsPass(),
            in_blocks and InlineMasksPass(),
            EvaluateWeightsPass(),
            FactorScalesPass(),
            fuse and FoldScalesPass(),
            in_blocks and self.winograd and WinogradPass(target, shared),
            EvaluateWeightsPass(),
            in_blocks and PinOperandsPass(target),
            in_blocks and SplitColumnsPass(target),
            UseDotsPass(target),
            TileContractionsPass(target, shared),
            ShareTablesPass(),
            in_blocks and HoistInvariantsPass(),
            EvaluateWeightsPass(),
            fuse and FuseCopiesPass(),
            in_blocks and SkipMaskedPass(),
            SplitReductionsPass(),
            in_blocks and FuseRowsPass(target),
        )
        return [step for step in steps if isinstance(step, ModulePass)]


@dataclass(frozen=True)
class LoopsPipeline(KernelsPipeline):
    """Lower the backend contract, or kernels, to the loop IR."""

    name = "torch-backend-to-loops-pipeline"

    threads: int = 1
    """The most threads that a kernel may use."""

    def passes(self) -> Sequence[ModulePass]:
        return (*super().passes(), KernelsToLoopsPass(self.target, self.threads))
