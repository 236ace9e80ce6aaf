"""Running a function below the torch dialect, with none of the passes that are being checked."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation
from xdsl.rewriter import InsertPoint

from torchsmelt.dialects import loop, memory
from torchsmelt.dialects.core import convention
from torchsmelt.dialects.diagnostics import CompileError, Diagnostic
from torchsmelt.driver import Recipe
from torchsmelt.options import Options
from torchsmelt.passes.general import functions
from torchsmelt.passes.general.builder import insert
from torchsmelt.passes.loop.from_kernels import KernelsToLoopsPass
from torchsmelt.passes.manager.execution import Hooks
from torchsmelt.passes.manager.plugin import Plugin
from torchsmelt.passes.memory.check_bounds import CheckBoundsPass
from torchsmelt.passes.memory.lower_views import LowerViewsPass
from torchsmelt.passes.memory.ownership import OwnershipPass
from torchsmelt.passes.memory.plan import PlanPass
from torchsmelt.passes.torch.interpreter import CannotInterpret, InterpretedError
from torchsmelt.passes.torch.mutation.mutable_arrays import copied
from torchsmelt.pipeline import Lowering, keep_one_public
from torchsmelt.program import Program, instantiate
from torchsmelt.runtime.errors import ArgumentError, RunError
from torchsmelt.runtime.processors import thread_count
from torchsmelt.storage.sources import ModuleSource
from torchsmelt.tools.numerics.arguments import WantedArguments, leaves
from torchsmelt.tools.numerics.running import ComputedTensor, Outcome, Runnable, outcome_of
from torchsmelt.tools.run.array_files import read_arguments
from torchsmelt.tools.run.samples import random_arguments


@dataclass
class Compiled(Runnable):
    """Kernels become plain scalar loops and get no arena. Loops, and a plan, run as they are."""

    backend: str | None = None

    def candidates(self, wanted: WantedArguments) -> Iterator[list[Any]]:
        signature = self._program._signature
        if wanted.files:
            yield read_arguments(wanted.files, [p.name for p in signature.parameters])
            return
        try:
            yield random_arguments(signature, wanted.shapes, seed=0)
        except ArgumentError as error:
            raise CannotInterpret(Diagnostic(str(error))) from error

    def accepted(self, arguments: Sequence[Any]) -> list[Any] | None:
        return list(leaves(arguments))

    def call(self, arguments: Sequence[Any], seed: int = 0) -> Outcome:
        given = copied(list(arguments))
        return outcome_of(_results(self._program, given, seed), given)

    def intermediates(self, arguments: Sequence[Any]) -> list[ComputedTensor]:
        module, function = self._planned()
        launches = _return_what_is_written(function)
        results = _results(self._compile(module), copied(list(arguments)), seed=0)
        return list(map(ComputedTensor, launches, results[len(results) - len(launches) :]))

    @cached_property
    def _program(self) -> Program:
        try:
            return self._compile(self._planned()[0])
        except CompileError as error:
            raise CannotInterpret(*error.diagnostics) from error

    def _planned(self) -> tuple[ModuleOp, FuncOp]:
        module = self.module.clone()
        function = keep_one_public(module, self.name)
        if not _is_planned(function):
            to_loops = KernelsToLoopsPass("scalar", thread_count(None))
            passes = to_loops, CheckBoundsPass(), LowerViewsPass(), OwnershipPass()
            _AsPlanned(self.plugin).apply(module, *passes, PlanPass(pre_alloc=False))
        return module, function

    def _compile(self, module: ModuleOp) -> Program:
        source, options = ModuleSource(module), Options(function=self.name)
        kernels = tuple(self.plugin.kernels.items())
        return instantiate(_PlannedRecipe(source, options, None, False, self.backend, kernels))


class _AsPlanned(Lowering):
    """Keeps the module's own memory plan, which `compile` would make anew."""

    def __init__(self, plugin: Plugin) -> None:
        super().__init__(Options(), "scalar", 1, [plugin])

    def run(self, module: ModuleOp, stop: object = None, meets_contract: bool = False) -> FuncOp:
        return keep_one_public(module, None)


class _PlannedRecipe(Recipe):
    def lowering(self, plugins: Sequence[Plugin] = (), hooks: Sequence[Hooks] = ()) -> Lowering:
        return _AsPlanned(Plugin())


def _is_planned(function: FuncOp) -> bool:
    marks = {mark for marks in functions.argument_attributes(function) for mark in marks}
    has_frees = any(isinstance(op, memory.FreeOp) for op in function.walk())
    return has_frees or not marks.isdisjoint(convention.PLANNED)


def _results(program: Program, arguments: Sequence[Any], seed: int) -> list[Any]:
    fresh = program.new_instance()
    fresh.seed(seed)
    try:
        return fresh._call_flat(arguments)
    except (ArgumentError, RunError) as error:
        raise InterpretedError(Diagnostic(str(error))) from error


def _return_what_is_written(function: FuncOp) -> list[Operation]:
    """Add a result for each launch outside loops and branches: a copy of its first output."""
    launches = [op for op in function.body.ops if isinstance(op, loop.InvokingOp) and op.outputs]
    marks, exit = functions.result_attributes(function), functions.return_of(function)
    for launch in launches:
        written = launch.outputs[0]
        (copy,) = insert(memory.AllocOp.of(memory.buffer_type(written)), launch)
        insert(memory.CopyOp.of(written, copy), InsertPoint.after(launch), launch)
        exit.operands = [*exit.operands, copy]
    functions.update_signature(function, results=[*marks, *({} for _ in launches)])
    return list(launches)
