"""The pass pipeline of `compile`: lowers a module at any level to one function's planned loops."""

from abc import ABC
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from enum import IntEnum
from typing import Self

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.passes import ModulePass

from torchsmelt.dialects.diagnostics import CompileError, Diagnostic, error_at
from torchsmelt.dialects.loop.verifier import verify_program
from torchsmelt.dialects.memory import BufferType
from torchsmelt.dialects.onnx.nodes import node_name
from torchsmelt.dialects.torch import op_name
from torchsmelt.naming import by_position
from torchsmelt.options import Options
from torchsmelt.passes.general.builder import ops_in
from torchsmelt.passes.manager.execution import Hooks
from torchsmelt.passes.manager.pass_manager import PassManager
from torchsmelt.passes.manager.plugin import Plugin
from torchsmelt.passes.memory.host import host_functions, is_public
from torchsmelt.passes.memory.pipeline import MemoryPipeline


class Level(IntEnum):
    TORCH = 0
    KERNEL = 1
    LOOP = 2

    @classmethod
    def of(cls, module: ModuleOp) -> Self:
        dialects = set()
        for op in module.walk():
            dialects.add(op.dialect_name())
            if isinstance(op, FuncOp) and any(
                isinstance(type, BufferType) for type in op.function_type.inputs
            ):
                dialects.add("memory")
        if "torch" in dialects or dialects.isdisjoint(("kernel", "loop", "memory")):
            return cls.TORCH
        return cls.KERNEL if "kernel" in dialects else cls.LOOP


class WithinContract(ModulePass, ABC):
    """A placed pass after which the module still meets the backend contract."""


@dataclass(frozen=True)
class Lowering:
    options: Options
    target: str
    threads: int
    plugins: Sequence[Plugin] = ()
    hooks: Sequence[Hooks] = ()
    shares_weights: bool = False

    def run(
        self, module: ModuleOp, stop: Level = Level.LOOP, meets_contract: bool = False
    ) -> FuncOp:
        """Lower the module in place, and give the function to call."""
        start = Level.of(module)
        if start > stop:
            message = f"the input is at the {start.name.lower()} level, below {stop.name.lower()}"
            raise CompileError(Diagnostic(message, module.location))
        if start is Level.TORCH and not meets_contract:
            self._to_backend_contract(module)
        else:
            function = keep_one_public(module, self.options.function)
            if self.options.dimensions:
                raise error_at(function, "dimensions can be marked only in the torch dialect")
            if start is Level.LOOP:
                verify_program(module, function)
        self._descend(module, start, stop)
        if stop is Level.LOOP:
            self._plan_memory(module)
        return keep_one_public(module, self.options.function)

    def apply_plugins(self, module: ModuleOp, stop: Level) -> None:
        """Lower the module just as far as the plug-ins have work to do, and not below `stop`."""
        plugin = Plugin.merged(*self.plugins)
        self._apply_placed(module, plugin, "input")
        start = Level.of(module)
        if start is Level.TORCH:
            self._to_backend_contract(module)
            self._apply_placed(module, plugin, "torch")
            if not all(isinstance(each, WithinContract) for each in plugin.placed.get("torch", ())):
                self.apply(module, "torch-function-to-torch-backend-pipeline")
        if stop is Level.TORCH:
            return
        calls_kernels = any(op_name(op) in plugin.kernels for op in module.walk())
        if start is Level.TORCH and (calls_kernels or plugin.placed.keys() & {"kernel", "loop"}):
            self.apply(module, f"convert-torch-to-kernels{{fuse={self.options.fuse}}}".lower())
        if start < Level.LOOP:
            self._apply_placed(module, plugin, "kernel")
        if stop is Level.LOOP and "loop" in plugin.placed:
            self._descend(module, start, stop)
            self._apply_placed(module, plugin, "loop")

    def _apply_placed(self, module: ModuleOp, plugin: Plugin, point: str) -> None:
        if passes := plugin.placed.get(point):
            PassManager(passes, plugins=[plugin], hooks=self.hooks, verify_each=True).run(module)

    def _descend(self, module: ModuleOp, start: Level, stop: Level) -> None:
        fuse, winograd = self.options.fuse, self.options.winograd
        shared = f"target={self.target} fuse={fuse} winograd={winograd}".lower()
        shared += " shared-weights=true" * self.shares_weights
        if start < stop is Level.KERNEL:
            self.apply(module, f"torch-backend-to-kernels-pipeline{{{shared}}}")
        elif start < stop:
            options = f"{shared} threads={self.threads}"
            self.apply(module, f"torch-backend-to-loops-pipeline{{{options}}}")

    def _to_backend_contract(self, module: ModuleOp) -> None:
        # An object graph's methods become public functions, so the choice among them comes after.
        self.apply(module, "torch-globalize-object-graph")
        function = keep_one_public(module, self.options.function)
        passes = ["symbol-dce"]
        if marks := list(by_position(function, self.options.dimensions)):
            sizes = (f"{a}:{dim}={'?' if size is None else size}" for a, dim, size in marks)
            passes.append(f"torch-set-argument-sizes{{sizes={','.join(sizes)}}}")
        source = "onnx" if any(map(node_name, ops_in(module))) else "function"
        self.apply(module, *passes, f"torch-{source}-to-torch-backend-pipeline")

    def _plan_memory(self, module: ModuleOp) -> None:
        function = keep_one_public(module, self.options.function)
        if function not in host_functions(module):
            raise error_at(function, "expected one block, whose arguments and results are buffers")
        donate = tuple(f"{result}:{argument}" for result, argument in self.options.donate)
        self.apply(module, MemoryPipeline(self.options.pre_alloc, donate))

    def apply(self, module: ModuleOp, *passes: str | ModulePass) -> None:
        PassManager(passes, plugins=self.plugins, hooks=self.hooks).run(module, verify=False)


def keep_one_public(module: ModuleOp, name: str | None) -> FuncOp:
    """The function of this name, or else the only public one. The others become private."""
    defined = (op for op in module.ops if isinstance(op, FuncOp) and op.body.blocks)
    functions = {op.sym_name.data: op for op in defined}
    public = [key for key, function in functions.items() if is_public(function)]
    notes = [f"its public functions are {', '.join(public[:20])}"] if public else []
    if name is None and len(public) != 1:
        problem = "several public functions, so name one" if public else "no public function"
        raise CompileError(Diagnostic(f"the module has {problem}", module.location, notes))
    if name is not None and name not in functions:
        notes += [f"did you mean {close}?" for close in get_close_matches(name, functions, 1)]
        raise CompileError(Diagnostic(f"no function is named {name!r}", module.location, notes))
    chosen = functions[public[0] if name is None else name]
    for function in functions.values():
        function.sym_visibility = None if function is chosen else StringAttr("private")
    return chosen
