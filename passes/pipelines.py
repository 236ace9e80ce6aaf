"""The pipelines that take the torch dialect to the backend contract, under torch-mlir's names."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from torchsmelt.dialects.diagnostics import Diagnostic
from torchsmelt.passes.general.canonicalize import CanonicalizePass
from torchsmelt.passes.general.cse import CsePass
from torchsmelt.passes.general.inline import InlinePass
from torchsmelt.passes.general.symbol_dce import SymbolDcePass
from torchsmelt.passes.manager.execution import Pipeline
from torchsmelt.passes.manager.fixpoint import Fixpoint, Repetition
from torchsmelt.passes.torch.backend_contract import contract_violations
from torchsmelt.passes.torch.decomposition.decompose import DecomposePass
from torchsmelt.passes.torch.handoff.mutated_arguments import OverwriteMutatedArgumentsPass
from torchsmelt.passes.torch.handoff.respell import RespellPass
from torchsmelt.passes.torch.handoff.whole_ops import WHOLE_OPS
from torchsmelt.passes.torch.mutation.addressing import ResolveStridesPass
from torchsmelt.passes.torch.mutation.alias_record import RecordAliasesPass
from torchsmelt.passes.torch.mutation.op_variants import ReduceOpVariantsPass
from torchsmelt.passes.torch.mutation.value_semantics import MaximizeValueSemanticsPass
from torchsmelt.passes.torch.quantized_ops import FuseQuantizedOpsPass
from torchsmelt.passes.torch.refinement.public_return import RefinePublicReturnPass
from torchsmelt.passes.torch.refinement.refine import RefineTypesPass
from torchsmelt.passes.torch.torchscript.calling_conventions import AdjustCallingConventionsPass
from torchsmelt.passes.torch.torchscript.global_slots import InlineGlobalSlotsPass
from torchsmelt.passes.torch.torchscript.object_graph import GlobalizeObjectGraphPass
from torchsmelt.passes.torch.torchscript.unroll_loops import UnrollLoopsPass


@dataclass(frozen=True, kw_only=True)
class _TorchPipeline(Pipeline):
    """The options that all of torch-mlir's pipelines accept, whether or not they need them."""

    max_iterations: int = Repetition.max_iterations
    """The most rounds of each fixpoint."""

    backend_legal_ops: tuple[str, ...] = ()
    """Composites to leave whole, such as "aten.addmm"."""

    decompose_complex_ops: bool = True
    """Replace the other composites with primitives."""

    shape_dtype_refine: bool = True
    """Work out the shapes and dtypes that the program leaves open."""

    def __post_init__(self) -> None:
        self.passes()  # Each pass checks the options that it is given.


@dataclass(frozen=True)
class ShapeRefinementPipeline(_TorchPipeline):
    """Refine shapes and dtypes, and fold what that decides, until nothing changes."""

    name = "torch-shape-refinement-pipeline"

    def passes(self) -> Sequence[ModulePass]:
        passes = (RefineTypesPass(), CanonicalizePass())
        return [Fixpoint(passes, max_iterations=self.max_iterations)]


@dataclass(frozen=True)
class SimplificationPipeline(_TorchPipeline):
    """Run one round towards the backend contract: value semantics, refinement, decomposition."""

    name = "torch-simplification-pipeline"

    def passes(self) -> Sequence[ModulePass]:
        return [
            ReduceOpVariantsPass(),
            MaximizeValueSemanticsPass(),
            CanonicalizePass(fold_mutations=True),
            *[RefineTypesPass()] * self.shape_dtype_refine,
            UnrollLoopsPass(),
            RefinePublicReturnPass(),
            *[DecomposePass(self.backend_legal_ops)] * self.decompose_complex_ops,
            CanonicalizePass(),
            CsePass(),
        ]


@dataclass(frozen=True)
class LowerToBackendContract(Repetition):
    """Inline slots, and repeat `torch-simplification-pipeline` until the backend contract holds.

    Every tensor then has value semantics, a rank and a dtype, and no illegal op is left. If the
    rounds stall, the error lists each op that stands in the way, with its place and cause.
    """

    name = "torch-lower-to-backend-contract"

    backend_legal_ops: tuple[str, ...] = ()
    """Composites to leave whole, such as "aten.addmm"."""

    decompose: bool = True
    """Replace the other composites with primitives."""

    shape_dtype_refine: bool = True
    """Work out the shapes and dtypes that the program leaves open."""

    def passes(self) -> Sequence[ModulePass]:
        simplification = SimplificationPipeline(
            backend_legal_ops=self.backend_legal_ops,
            decompose_complex_ops=self.decompose,
            shape_dtype_refine=self.shape_dtype_refine,
        )
        fusion = [FuseQuantizedOpsPass()] * self.decompose
        return [InlineGlobalSlotsPass(), *fusion, *simplification.passes()]

    def obstacles(self, context: Context, module: ModuleOp) -> Sequence[Diagnostic]:
        return contract_violations(context, module, self.backend_legal_ops, self.decompose)


@dataclass(frozen=True)
class BackendCleanupPipeline(Repetition):
    """Repeat refinement and `canonicalize` until the module hash stops changing.

    Reaching the contract needs only ranks. This finds the sizes that can still be found.
    """

    name = "torch-backend-cleanup-pipeline"

    def passes(self) -> Sequence[ModulePass]:
        return [RefineTypesPass(), RefinePublicReturnPass(), CanonicalizePass()]


@dataclass(frozen=True, kw_only=True)
class _WholePipeline(_TorchPipeline):
    """A pipeline whose result goes to a back end."""

    hand_off: bool = False
    """Give the ops that torch-mlir's back ends lower, and its form of a mutated argument."""

    @property
    def legal_ops(self) -> tuple[str, ...]:
        return self.backend_legal_ops + WHOLE_OPS * self.hand_off

    def around(self, *folding: ModulePass) -> Sequence[ModulePass]:
        """Settle each function's signature, and which results are arguments, around `folding`."""
        respelling = RespellPass(), CanonicalizePass(), CsePass()
        return [
            InlinePass(),
            InlineGlobalSlotsPass(),
            AdjustCallingConventionsPass(),
            RecordAliasesPass(),
            ResolveStridesPass(),
            *folding,
            *respelling * (self.hand_off and self.decompose_complex_ops),
            RecordAliasesPass(folded=True),
            *[OverwriteMutatedArgumentsPass()] * self.hand_off,
        ]


@dataclass(frozen=True)
class FunctionToBackendPipeline(_WholePipeline):
    """Take functions to the backend contract, and then clean up within it.

    First it inlines calls, applies `torch.type_bound`, and records which results are arguments.
    """

    name = "torch-function-to-torch-backend-pipeline"

    def passes(self) -> Sequence[ModulePass]:
        options = self.legal_ops, self.decompose_complex_ops, self.shape_dtype_refine
        lowering = LowerToBackendContract(*options, max_iterations=self.max_iterations)
        cleanup = BackendCleanupPipeline(max_iterations=self.max_iterations)
        return self.around(lowering, *[cleanup] * self.shape_dtype_refine)


@dataclass(frozen=True)
class TorchScriptToBackendPipeline(FunctionToBackendPipeline):
    """Turn a TorchScript object graph into functions, and take those to the backend contract."""

    name = "torchscript-module-to-torch-backend-pipeline"

    def passes(self) -> Sequence[ModulePass]:
        return [GlobalizeObjectGraphPass(), SymbolDcePass(), *super().passes()]


@dataclass(frozen=True)
class DynamoExportToBackendPipeline(_WholePipeline):
    """Simplify a `torch.export` program until nothing changes.

    As in torch-mlir, the contract is not checked, so an op with no definition stays as it is.
    """

    name = "torchdynamo-export-to-torch-backend-pipeline"

    hand_off: bool = field(default=True, kw_only=True)
    """Give the ops that torch-mlir's back ends lower, and its form of a mutated argument."""

    def passes(self) -> Sequence[ModulePass]:
        simplification = SimplificationPipeline(
            backend_legal_ops=self.legal_ops,
            decompose_complex_ops=self.decompose_complex_ops,
            shape_dtype_refine=self.shape_dtype_refine,
        )
        return self.around(Fixpoint((simplification,), max_iterations=self.max_iterations))
