"""`func.func(...)` and `builtin.module(...)`: passes that run on each op of one kind."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.passes import ModulePass

from torchsmelt.passes.manager.execution import Execution, Pipeline
from torchsmelt.passes.manager.registry import load_pass

FUNCTION_PASSES = """
canonicalize cse strip-debuginfo print-op-stats view-op-graph torch-reduce-op-variants
torch-maximize-value-semantics torch-refine-types torch-unroll-loops torch-decompose-complex-ops
torch-recompose-complex-ops torch-scalarize-shapes torch-restructure-non-constant-axes
torch-simplify-shape-calculations torch-simplify-dtype-calculations
torch-drop-abstract-interp-calculations torch-match-quantized-custom-ops torch-fuse-quantized-ops
torch-unpack-quant-tensor torch-convert-custom-quant-op
""".split()  # noqa: SIM905
"""The passes whose `apply` also takes a single function in place of the module."""


@dataclass(frozen=True)
class NestedPipeline(Pipeline):
    """Its name is that of the op."""

    pipeline: tuple[ModulePass, ...]

    def passes(self) -> Sequence[ModulePass]:
        return self.pipeline


@dataclass(frozen=True)
class InNestedModules(NestedPipeline):
    """Run passes on each module that the module directly holds."""

    name = "builtin.module"

    def execute(self, execution: Execution, module: ModuleOp) -> None:
        for op in module.ops:
            if isinstance(op, ModuleOp):
                execution.run(self.pipeline, op)


@dataclass(frozen=True)
class InFunctions(NestedPipeline):
    """Run passes on one function after another. A pass that needs the whole module gets it."""

    name = "func.func"

    def execute(self, execution: Execution, module: ModuleOp) -> None:
        for takes_functions, group in groupby(self.pipeline, _takes_functions):
            passes = list(group)
            if not takes_functions:
                execution.run(passes, module)
                continue
            for function in [op for op in module.ops if isinstance(op, FuncOp)]:
                with execution.narrowed_to(function):
                    execution.run(passes, module)


def _takes_functions(module_pass: ModulePass) -> bool:
    name = module_pass.name
    return name in FUNCTION_PASSES and type(module_pass) is load_pass(name)
