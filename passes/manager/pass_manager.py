"""The pass manager."""

import time
from collections.abc import Iterable, Sequence
from typing import Self

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from torchsmelt.passes.manager.execution import Execution, Hooks, Statistics, verify_after
from torchsmelt.passes.manager.pipeline_text import parse_pipeline, pass_text
from torchsmelt.passes.manager.plugin import Plugin, PluginContext


class PassManager:
    """A sequence of passes, ready to run on any number of modules.

    Args:
        pipeline: MLIR's pipeline text, or a sequence of such texts and of xDSL pass objects.
        plugins: Dialects, passes, rewrites and ops to add to the built-in ones.
        hooks: Observers to call around each pass and after each fixpoint round.
        verify_each: Verify the module after every pass.
        track_changes: Hash the module after every pass, so that the statistics say which
            passes changed it.

    Raises:
        PipelineError: The text is malformed, or names an unknown pass or option.
    """

    def __init__(
        self,
        pipeline: str | Iterable[str | ModulePass] = (),
        *,
        plugins: Iterable[Plugin] = (),
        hooks: Iterable[Hooks] = (),
        verify_each: bool = False,
        track_changes: bool = False,
    ) -> None:
        self._plugin = Plugin.merged(*plugins)
        self._hooks = tuple(hooks)
        self._verify_each = verify_each
        self._track_changes = track_changes
        passes: list[ModulePass] = []
        for item in [pipeline] if isinstance(pipeline, str) else pipeline:
            if isinstance(item, str):
                passes += parse_pipeline(item, self._plugin)
            elif isinstance(item, ModulePass):
                passes.append(item)
            else:
                raise TypeError(f"expected pipeline text or a ModulePass instance, got {item!r}")
        self.passes: Sequence[ModulePass] = tuple(passes)

    @classmethod
    def parse(
        cls,
        text: str,
        *,
        plugins: Iterable[Plugin] = (),
        hooks: Iterable[Hooks] = (),
        verify_each: bool = False,
        track_changes: bool = False,
    ) -> Self:
        """Build a manager from text such as `builtin.module(func.func(canonicalize))`."""
        return cls(
            text, plugins=plugins, hooks=hooks, verify_each=verify_each, track_changes=track_changes
        )

    def run(self, module: ModuleOp, *, verify: bool = True) -> Statistics:
        """Transform the module in place and, unless `verify` is off, verify the result.

        Raises:
            CompileError: A pass refused the program. `FixpointError` is one kind.
            InternalError: A pass crashed, or left invalid IR.
        """
        context = PluginContext.of(self._plugin)
        execution = Execution(
            context, self._hooks, verify_each=self._verify_each, track_changes=self._track_changes
        )
        start = time.perf_counter()
        execution.run(self.passes, module)
        if verify and self.passes and not self._verify_each:
            verify_after(self.passes[0].name if len(self.passes) == 1 else "the pipeline", module)
        execution.record.seconds = time.perf_counter() - start
        return execution.record

    def __str__(self) -> str:
        return f"builtin.module({','.join(map(pass_text, self.passes))})"
