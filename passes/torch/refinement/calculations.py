"""torch-mlir's passes on `torch.shape.calculate` and `torch.dtype.calculate`.

We never write those ops, as a type rule here is the op's own definition. They come to us in
the files that torch-mlir writes midway through its pipeline.
"""

from dataclasses import dataclass, replace
from typing import Any, cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from torchsmelt.dialects.core.dtypes import DTYPE_BY_CODE
from torchsmelt.dialects.diagnostics import error_at
from torchsmelt.dialects.torch import constant_value, op_name
from torchsmelt.dialects.torch.types import TensorType, are_compatible
from torchsmelt.passes.general import builder
from torchsmelt.passes.general.builder import Builder, ops_in, producer, terminator
from torchsmelt.passes.general.canonicalize import CanonicalizePass
from torchsmelt.passes.general.effects import is_frozen
from torchsmelt.passes.manager.module_hash import ModuleHasher
from torchsmelt.passes.torch.refinement.refine import RefineTypesPass
from torchsmelt.passes.torch.torchscript.unroll_loops import UnrollLoopsPass

_CALCULATIONS = ("shape.calculate", "dtype.calculate")


@dataclass(frozen=True)
class ReifyShapesPass(ModulePass):
    """Run `torch-refine-types`, which writes types where torch-mlir writes their calculations."""

    name = "torch-reify-shape-calculations"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        RefineTypesPass().apply(ctx, op)


@dataclass(frozen=True)
class ReifyDtypesPass(ReifyShapesPass):
    """The same as `torch-reify-shape-calculations`: one analysis finds shapes and dtypes."""

    name = "torch-reify-dtype-calculations"


@dataclass(frozen=True)
class SimplifyShapesPass(ModulePass):
    """Fold the calculations that torch-mlir has written, and give their results the types found."""

    name = "torch-simplify-shape-calculations"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        hasher, seen = ModuleHasher(sample_weights=True), set()
        while (digest := hasher.hash(op)) not in seen:
            seen.add(digest)
            CanonicalizePass(fold_mutations=True).apply(ctx, op)
            UnrollLoopsPass().apply(ctx, op)
            for calculation in _calculations(op):
                _refine(calculation)


@dataclass(frozen=True)
class SimplifyDtypesPass(SimplifyShapesPass):
    """The same as `torch-simplify-shape-calculations`, which folds both kinds."""

    name = "torch-simplify-dtype-calculations"


@dataclass(frozen=True)
class DropCalculationsPass(ModulePass):
    """Replace each `torch.shape.calculate` and `torch.dtype.calculate` with the ops it wraps.

    If there were any, `torch-refine-types` then finds the types that they had yet to give.
    """

    name = "torch-drop-abstract-interp-calculations"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for calculation in reversed(calculations := _calculations(op)):
            *wrapped, end = calculation.regions[0].block.ops
            for inner in wrapped:
                builder.insert(inner, calculation)
            pairs = zip(end.operands, calculation.result_types, strict=True)
            builder.replace(calculation, [Builder(calculation).value(*pair) for pair in pairs])
        if calculations:
            RefineTypesPass().apply(ctx, op)


def _calculations(root: Operation) -> list[Operation]:
    return [op for op in ops_in(root) if op_name(op) in _CALCULATIONS]


def _refine(calculation: Operation) -> None:
    end, answers = terminator(calculation), terminator(calculation, 1).operands
    for result, answer in zip(calculation.results, answers, strict=True):
        old = result.type
        if not isinstance(old, TensorType) or (new := _calculated_type(old, answer)) == old:
            continue
        if not are_compatible(old, new):
            raise error_at(calculation, f"its result is declared a {old}, but calculated a {new}")
        uses = list(result.uses)
        builder.retype(result, new)
        end.operands[result.index] = Builder(end).value(end.operands[result.index], new)
        widened = Builder(cast(Operation, calculation.next_op), calculation).value(result, old)
        for use in uses:
            use.operation.operands[use.index] = widened


def _calculated_type(old: TensorType, answer: SSAValue) -> TensorType:
    """`answer` is a list of sizes, or the number of a dtype."""
    if type(code := constant_value(answer)) is int:
        return replace(old, dtype=DTYPE_BY_CODE.get(code, old.dtype))
    if not (sizes := producer(answer, "prim.ListConstruct")) or not is_frozen(answer):
        return old
    found: list[Any] = [constant_value(size) for size in sizes.operands]
    shape = [size if type(size) is int and size >= 0 else None for size in found]
    if old.shape is not None and len(old.shape) == len(shape):
        shape = [
            known if size is None else size for size, known in zip(shape, old.shape, strict=True)
        ]
    return replace(old, shape=tuple(shape))
