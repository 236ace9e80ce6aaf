"""Every built-in pass and pipeline by name. A pass's module is imported on first use."""

from importlib import import_module

from xdsl.passes import ModulePass

PASSES: dict[str, str] = {
    # Any level
    "fixpoint": "manager.fixpoint:Fixpoint",
    "canonicalize": "general.canonicalize:CanonicalizePass",
    "cse": "general.cse:CsePass",
    "inline": "general.inline:InlinePass",
    "symbol-dce": "general.symbol_dce:SymbolDcePass",
    "strip-debuginfo": "general.inspection:StripDebugInfoPass",
    "print-op-stats": "general.inspection:PrintOpStatsPass",
    "view-op-graph": "general.inspection:ViewOpGraphPass",
    # Torch level
    "torch-globalize-object-graph": "torch.torchscript.object_graph:GlobalizeObjectGraphPass",
    "torch-inline-global-slots": "torch.torchscript.global_slots:InlineGlobalSlotsPass",
    "torch-adjust-calling-conventions": (
        "torch.torchscript.calling_conventions:AdjustCallingConventionsPass"
    ),
    "torch-record-aliases": "torch.mutation.alias_record:RecordAliasesPass",
    "torch-resolve-strides": "torch.mutation.addressing:ResolveStridesPass",
    "torch-reduce-op-variants": "torch.mutation.op_variants:ReduceOpVariantsPass",
    "torch-maximize-value-semantics": "torch.mutation.value_semantics:MaximizeValueSemanticsPass",
    "torch-make-weights-replaceable": "torch.mutation.held_tensors:MakeReplaceablePass",
    "torch-refine-public-return": "torch.refinement.public_return:RefinePublicReturnPass",
    "torch-refine-types": "torch.refinement.refine:RefineTypesPass",
    "torch-decompose-complex-ops": "torch.decomposition.decompose:DecomposePass",
    "torch-verify-backend-contract-no-decompositions": (
        "torch.backend_contract:VerifyBackendContractPass"
    ),
    "torch-set-argument-sizes": "torch.refinement.argument_sizes:SetArgumentSizesPass",
    "torch-bound-dimensions": "torch.refinement.dimension_bounds:BoundDimensionsPass",
    "torch-unroll-loops": "torch.torchscript.unroll_loops:UnrollLoopsPass",
    "torch-drop-symbolic-shapes": "torch.handoff.symbolic_shapes:DropSymbolicShapesPass",
    "torch-respell-for-hand-off": "torch.handoff.respell:RespellPass",
    "torch-overwrite-mutated-arguments": (
        "torch.handoff.mutated_arguments:OverwriteMutatedArgumentsPass"
    ),
    "torch-narrow-to-bf16": "torch.narrowing.to_bf16:NarrowToBfloatPass",
    "torch-narrow-to-int8": "torch.narrowing.to_int8:NarrowToInt8Pass",
    "torch-narrow-weights": "torch.narrowing.to_blocks:NarrowWeightsPass",
    # ONNX nodes
    "torch-onnx-prepare": "torch.onnx.prepare:PrepareOnnxPass",
    "torch-onnx-choose-branches": "torch.onnx.choose_branches:ChooseBranchesPass",
    "torch-onnx-stack-sequences": "torch.onnx.stack_sequences:StackSequencesPass",
    "convert-torch-onnx-to-torch": "torch.onnx.pipeline:ConvertOnnxToTorch",
    # Steps of torch-mlir's pipelines that ours do without
    "torch-prepare-for-globalize-object-graph": (
        "torch.torchscript.object_graph:PrepareObjectGraphPass"
    ),
    "torch-erase-module-initializer": "torch.torchscript.global_slots:EraseInitializerPass",
    "torch-reify-shape-calculations": "torch.refinement.calculations:ReifyShapesPass",
    "torch-reify-dtype-calculations": "torch.refinement.calculations:ReifyDtypesPass",
    "torch-simplify-shape-calculations": "torch.refinement.calculations:SimplifyShapesPass",
    "torch-simplify-dtype-calculations": "torch.refinement.calculations:SimplifyDtypesPass",
    "torch-drop-abstract-interp-calculations": "torch.refinement.calculations:DropCalculationsPass",
    "torch-recompose-complex-ops": "torch.decomposition.partial:RecomposePass",
    "torch-scalarize-shapes": "torch.decomposition.partial:ScalarizeShapesPass",
    "torch-restructure-non-constant-axes": "torch.decomposition.constant_axes:RestructureAxesPass",
    "torch-match-quantized-custom-ops": "torch.quantized_ops:MatchQuantizedOpsPass",
    "torch-fuse-quantized-ops": "torch.quantized_ops:FuseQuantizedOpsPass",
    "torch-unpack-quant-tensor": "torch.quantized_ops:UnpackQuantTensorPass",
    "torch-convert-custom-quant-op": "torch.quantized_ops:ConvertCustomQuantOpPass",
    # Kernel level
    "convert-torch-to-kernels": "kernel.building.from_torch:TorchToKernelsPass",
    "kernel-drop-rows": "kernel.optimising.drop_rows:DropRowsPass",
    "kernel-inline-masks": "kernel.masks.inline_masks:InlineMasksPass",
    "kernel-evaluate-weights": "kernel.optimising.evaluate_weights:EvaluateWeightsPass",
    "kernel-factor-scales": "kernel.narrow.factor_scales:FactorScalesPass",
    "kernel-fold-scales": "kernel.products.fold_scales:FoldScalesPass",
    "kernel-winograd": "kernel.products.winograd:WinogradPass",
    "kernel-pin-operands": "kernel.products.pin_operands:PinOperandsPass",
    "kernel-use-dots": "kernel.narrow.use_dots:UseDotsPass",
    "kernel-tile-contractions": "kernel.products.tile_contractions:TileContractionsPass",
    "kernel-skip-masked": "kernel.masks.skip_masked:SkipMaskedPass",
    "kernel-hoist-invariants": "kernel.optimising.hoist_invariants:HoistInvariantsPass",
    "kernel-share-tables": "kernel.products.share_tables:ShareTablesPass",
    "kernel-split-columns": "kernel.optimising.split_columns:SplitColumnsPass",
    "kernel-fuse-copies": "kernel.optimising.fuse_copies:FuseCopiesPass",
    "kernel-split-reductions": "kernel.optimising.split_reductions:SplitReductionsPass",
    "kernel-fuse-rows": "kernel.optimising.fuse_rows:FuseRowsPass",
    "convert-kernels-to-loops": "loop.from_kernels:KernelsToLoopsPass",
    # Loop and memory level
    "memory-check-bounds": "memory.check_bounds:CheckBoundsPass",
    "memory-lower-views": "memory.lower_views:LowerViewsPass",
    "memory-ownership": "memory.ownership:OwnershipPass",
    "memory-donate": "memory.donate:DonatePass",
    "memory-reuse": "memory.reuse:ReusePass",
    "memory-plan": "memory.plan:PlanPass",
    # MLIR's own dialects
    "convert-torch-to-linalg": "linalg.from_torch:TorchToLinalgPass",
    "torch-verify-linalg-on-tensors-backend-contract": "linalg.pipeline:VerifyLinalgContractPass",
    # Pipelines
    "torch-function-to-torch-backend-pipeline": "pipelines:FunctionToBackendPipeline",
    "torchscript-module-to-torch-backend-pipeline": "pipelines:TorchScriptToBackendPipeline",
    "torchdynamo-export-to-torch-backend-pipeline": "pipelines:DynamoExportToBackendPipeline",
    "torch-onnx-to-torch-backend-pipeline": "torch.onnx.pipeline:OnnxToBackendPipeline",
    "torch-lower-to-backend-contract": "pipelines:LowerToBackendContract",
    "torch-backend-cleanup-pipeline": "pipelines:BackendCleanupPipeline",
    "torch-simplification-pipeline": "pipelines:SimplificationPipeline",
    "torch-shape-refinement-pipeline": "pipelines:ShapeRefinementPipeline",
    "torch-backend-to-kernels-pipeline": "kernel.pipeline:KernelsPipeline",
    "torch-backend-to-loops-pipeline": "kernel.pipeline:LoopsPipeline",
    "torch-backend-to-linalg-on-tensors-backend-pipeline": "linalg.pipeline:LinalgPipeline",
    "memory-planning-pipeline": "memory.pipeline:MemoryPipeline",
}
"""Where each pass is defined, as "module:Class" relative to `torchsmelt.passes`."""


def load_pass(name: str) -> type[ModulePass]:
    """Import the built-in pass of this name."""
    module, _, class_name = PASSES[name].partition(":")
    pass_class: type[ModulePass] = getattr(import_module(f"torchsmelt.passes.{module}"), class_name)
    return pass_class
