"""torch-mlir's passes on quantised ops, which its pipelines run on every program."""

from dataclasses import dataclass
from typing import ClassVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from torchsmelt.dialects.diagnostics import error_at
from torchsmelt.dialects.torch import build, op_name, schema_of
from torchsmelt.passes.general.builder import insert, ops_in, replace


@dataclass(frozen=True)
class MatchQuantizedOpsPass(ModulePass):
    """Turn a `torch.operator` that names an op of `quantized_decomposed` into that op itself."""

    name = "torch-match-quantized-custom-ops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for inner in ops_in(op):
            schema = schema_of(inner) if inner.name == "torch.operator" else None
            if schema and schema.name.startswith("quantized_decomposed."):
                matched = build(schema.name, inner.operands, inner.result_types)
                replace(inner, insert(matched, inner))


@dataclass(frozen=True)
class _NothingToLower(ModulePass):
    """Stands for a pass that we lack, so that a pipeline runs on programs that do not need it."""

    subjects: ClassVar[tuple[str, ...]]

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for inner in ops_in(op):
            if op_name(inner).startswith(self.subjects):
                advice = f"run torch-mlir-opt --{self.name} on the output of smelt-opt"
                raise error_at(inner, f"{self.name} cannot handle this op here", advice)


@dataclass(frozen=True)
class FuseQuantizedOpsPass(_NothingToLower):
    """Refuse a program that dequantises a quantised tensor, and leave any other as it is."""

    name = "torch-fuse-quantized-ops"
    subjects = ("aten.dequantize.",)


@dataclass(frozen=True)
class UnpackQuantTensorPass(_NothingToLower):
    """Refuse a program with a `quant.matmul_rhs_group_quant`, and leave any other as it is."""

    name = "torch-unpack-quant-tensor"
    subjects = ("quant.matmul_rhs_group_quant",)


@dataclass(frozen=True)
class ConvertCustomQuantOpPass(UnpackQuantTensorPass):
    """The same as `torch-unpack-quant-tensor`."""

    name = "torch-convert-custom-quant-op"
