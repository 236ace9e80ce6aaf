"""Running passes, with hooks and statistics; and `Pipeline`, a pass made of other passes."""

from __future__ import annotations

import time
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import DiagnosticException, PassFailedException

from torchsmelt.dialects.diagnostics import CompileError, Diagnostic, describe_fault
from torchsmelt.dialects.text import verify
from torchsmelt.passes.manager.errors import InternalError
from torchsmelt.passes.manager.module_hash import ModuleHasher


@dataclass(frozen=True)
class Round:
    """One round of a fixpoint pass."""

    number: int
    """Counted from 1."""

    module_hash: str
    changed: bool

    changed_by: tuple[str, ...] | None
    """The passes that changed the module, if changes were tracked."""


@dataclass
class Statistics:
    """The time and the effect of one run of a pass, and of the passes that it ran."""

    name: str
    seconds: float = 0.0

    changed: bool | None = None
    """Whether the module hash changed, if changes were tracked."""

    children: list[Statistics] = field(default_factory=list)
    """The passes that this one ran, in order."""

    rounds: list[Round] = field(default_factory=list)
    """The rounds of a fixpoint pass."""

    def walk(self) -> Iterator[Statistics]:
        """This record and all those beneath it, in the order that the passes began."""
        yield self
        for child in self.children:
            yield from child.walk()


class Hooks:
    """Watches a pipeline run. Override what you need; an exception stops the run.

    The hooks for passes see through a pipeline to each of the passes that it runs.
    """

    def before_pass(self, module_pass: ModulePass, module: ModuleOp) -> None:
        """The pass is about to run."""

    def after_pass(self, module_pass: ModulePass, module: ModuleOp, record: Statistics) -> None:
        """The pass has succeeded."""

    def after_failure(self, module_pass: ModulePass, module: ModuleOp, error: Exception) -> None:
        """A pass has raised, and may have left the module half rewritten.

        This is called for the pass, and then for each pipeline around it.
        """

    def before_pipeline(self, pipeline: Pipeline, module: ModuleOp) -> None:
        """A named pipeline or a fixpoint pass is about to run."""

    def after_pipeline(self, pipeline: Pipeline, module: ModuleOp, record: Statistics) -> None:
        """The pipeline has succeeded."""

    def after_round(self, fixpoint_name: str, module: ModuleOp, round_: Round) -> None:
        """A fixpoint pass has finished a round."""

    def narrowed_to(self, function: FuncOp | None) -> None:
        """The passes from here on are given only this function; with None, the module again."""


class Execution:
    """The state of one run of a pipeline."""

    def __init__(
        self,
        context: Context,
        hooks: Sequence[Hooks] = (),
        *,
        verify_each: bool = False,
        track_changes: bool = False,
    ) -> None:
        self.context = context
        self.hooks = hooks
        self.verify_each = verify_each
        self.track_changes = track_changes
        self.record = Statistics("total")
        """The record of the innermost pass that is running."""
        self._hasher = ModuleHasher(sample_weights=True)
        self._known_hash: tuple[Operation, str] | None = None
        self._function: FuncOp | None = None

    def run(self, passes: Sequence[ModulePass], module: ModuleOp) -> None:
        """Run the passes in order."""
        for module_pass in passes:
            if isinstance(module_pass, Pipeline):
                self._run_pipeline(module_pass, module)
            else:
                self._run_pass(module_pass, module)

    @contextmanager
    def narrowed_to(self, function: FuncOp) -> Iterator[None]:
        """Give the passes that run in the block this function in place of its module."""
        self._narrow(function)
        try:
            yield
        finally:
            self._narrow(None)

    def _narrow(self, function: FuncOp | None) -> None:
        self._function = function
        for hooks in self.hooks:
            hooks.narrowed_to(function)

    def _run_pipeline(self, pipeline: Pipeline, module: ModuleOp) -> None:
        for hooks in self.hooks:
            hooks.before_pipeline(pipeline, module)
        with self._recording(pipeline, module) as record:
            pipeline.execute(self, module)
        for hooks in self.hooks:
            hooks.after_pipeline(pipeline, module, record)

    def _run_pass(self, module_pass: ModulePass, module: ModuleOp) -> None:
        for hooks in self.hooks:
            hooks.before_pass(module_pass, module)
        with self._recording(module_pass, module) as record:
            self._apply(module_pass, module)
        for hooks in self.hooks:
            hooks.after_pass(module_pass, module, record)

    @contextmanager
    def _recording(self, module_pass: ModulePass, module: ModuleOp) -> Iterator[Statistics]:
        before = self._hash(module) if self.track_changes else None
        parent, record = self.record, Statistics(module_pass.name)
        parent.children.append(record)
        self.record = record
        start = time.perf_counter()
        try:
            yield record
        except (CompileError, InternalError) as error:
            for hooks in self.hooks:
                hooks.after_failure(module_pass, module, error)
            raise
        finally:
            record.seconds = time.perf_counter() - start
            self.record = parent
        if before is not None:
            record.changed = self._hash(module) != before

    def _hash(self, module: ModuleOp) -> str:
        """The module's hash, which is computed anew only after a pass has run."""
        root = self._function or module
        if self._known_hash is None or self._known_hash[0] is not root:
            self._known_hash = (root, self._hasher.hash(root))
        return self._known_hash[1]

    def _apply(self, module_pass: ModulePass, module: ModuleOp) -> None:
        self._known_hash = None
        name = module_pass.name
        try:
            module_pass.apply(self.context, cast(ModuleOp, self._function or module))
        except (CompileError, InternalError):
            raise
        except (DiagnosticException, PassFailedException) as error:
            raise CompileError(Diagnostic(f"{name}: {error}", module.location)) from error
        except MemoryError as error:
            raise CompileError(Diagnostic(f"{name}: out of memory", module.location)) from error
        except Exception as error:
            raise InternalError(f"{name} crashed: {describe_fault(error)}") from error
        if self.verify_each:
            verify_after(name, module)


def verify_after(pass_name: str, module: ModuleOp) -> None:
    """Blame the pass if the module is not valid."""
    try:
        verify(module)
    except CompileError as error:
        raise InternalError(f"{pass_name} left invalid IR:\n{error}") from error


@dataclass(frozen=True)
class Pipeline(ModulePass):
    """A pass that runs other passes. Its fields are its options, as for any pass."""

    @abstractmethod
    def passes(self) -> Sequence[ModulePass]:
        """The passes to run, in order."""

    def execute(self, execution: Execution, module: ModuleOp) -> None:
        execution.run(self.passes(), module)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        Execution(ctx).run([self], op)
