"""torch-mlir's passes that each do a part of what decomposition and refinement do here."""

from contextlib import suppress
from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass

from torchsmelt.dialects.core.sizes import Expr, Undecided
from torchsmelt.dialects.torch import op_name
from torchsmelt.dialects.torch.types import INT, TensorType
from torchsmelt.passes.general.builder import ops_in
from torchsmelt.passes.general.canonicalize import CanonicalizePass
from torchsmelt.passes.general.functions import functions_in
from torchsmelt.passes.manager.plugin import plugin_of
from torchsmelt.passes.torch.decomposition.decompose import decompose_chosen
from torchsmelt.passes.torch.decomposition.size_builder import SizeBuilder
from torchsmelt.passes.torch.refinement.analysis import Analysis
from torchsmelt.passes.torch.refinement.refine import RefineTypesPass

_LIST_MAKERS = ("aten.chunk", "aten.meshgrid", "aten.split", "aten.tensor_split", "aten.unbind")


@dataclass(frozen=True)
class RecomposePass(ModulePass):
    """Decompose only `split`, `chunk`, `unbind` and `meshgrid`, so that no list of tensors is left.

    Mutable tensors, and writes to slices, wait for `torch-maximize-value-semantics`.
    """

    name = "torch-recompose-complex-ops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if any(map(_makes_list, ops_in(op))):
            decompose_chosen(op, plugin_of(ctx).operators, _makes_list)
            CanonicalizePass().apply(ctx, op)


def _makes_list(op: Operation) -> bool:
    return op_name(op).startswith(_LIST_MAKERS)


@dataclass(frozen=True)
class ScalarizeShapesPass(ModulePass):
    """Compute on integers the sizes that the program passes through tiny tensors, and refine."""

    name = "torch-scalarize-shapes"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions_in(op):
            entry, analysis = function.body.block, Analysis(function, plugin_of(ctx).operators)
            _scalarize(entry, analysis, SizeBuilder(cast(Operation, entry.first_op)))
        RefineTypesPass().apply(ctx, op)
        CanonicalizePass().apply(ctx, op)


def _scalarize(block: Block, analysis: Analysis, builder: SizeBuilder) -> None:
    for argument in block.args:
        builder.remember(argument, analysis.facts.get(argument))
    for op in list(block.ops):
        for region in op.regions if op_name(op) in ("prim.If", "prim.Loop") else ():
            with builder.nested():
                _scalarize(region.block, analysis, builder)
        reads_tensor = any(isinstance(kind, TensorType) for kind in op.operand_types)
        for result in op.results:
            fact = analysis.facts.get(result)
            is_size = isinstance(fact, Expr) and result.type == INT
            if is_size and reads_tensor and op_name(op) != "aten.size.int":
                builder.move_to(op)
                with suppress(Undecided):
                    result.replace_all_uses_with(made := builder.value(fact))
                    builder.remember(made, fact)
            builder.remember(result, fact)
