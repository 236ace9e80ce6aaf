"""Hooks that keep what each pass and each fixpoint round did to the module."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from torchsmelt.dialects.text import to_text
from torchsmelt.dialects.torch.types import TensorType
from torchsmelt.passes.manager.execution import Hooks, Pipeline, Round, Statistics
from torchsmelt.passes.manager.pipeline_text import pass_text
from torchsmelt.tools.report.diff import Line, diff_lines
from torchsmelt.tools.report.memory import PlannedBuffer, planned_buffers

if TYPE_CHECKING:
    from torchsmelt.runtime.profile import Profile

_LARGEST_SHOWN_LITERAL = 16


@dataclass
class RecordedPass:
    """A pass, a pipeline or a fixpoint round."""

    title: str
    seconds: float = 0.0
    diff: list[Line] = field(default_factory=list)
    """For a pass or a round; a pipeline has only those of its steps."""
    steps: list[RecordedPass] = field(default_factory=list)
    error: str = ""


class Unknowns(NamedTuple):
    """What the types of a module's tensors leave open."""

    when: str
    tensors: int
    sizes: int
    ranks: int
    dtypes: int

    @staticmethod
    def of(when: str, module: ModuleOp) -> Unknowns:
        types = [r.type for op in module.walk() for r in op.results]
        tensors = [tensor for tensor in types if isinstance(tensor, TensorType)]
        return Unknowns(
            when,
            tensors=len(tensors),
            sizes=sum((tensor.shape or ()).count(None) for tensor in tensors),
            ranks=sum(tensor.shape is None for tensor in tensors),
            dtypes=sum(tensor.dtype is None for tensor in tensors),
        )


class Recorder(Hooks):
    def __init__(self) -> None:
        self.steps: list[RecordedPass] = []
        self.unknowns: list[Unknowns] = []
        self.buffers: list[PlannedBuffer] = []
        """The static memory plan, once a pass has made one."""
        self.profile: Profile | None = None
        """For a command that runs the program to fill in."""
        self._error: Exception | None = None
        self._open: list[RecordedPass] = []
        self._module: ModuleOp | None = None
        self._lines: list[str] = []
        self._lines_before_round: list[list[str]] = []

    def before_pass(self, module_pass: ModulePass, module: ModuleOp) -> None:
        if module is not self._module:
            self._module, self._lines = module, _lines_of(module)
            self.unknowns.append(Unknowns.of("input", module))

    def after_pass(self, module_pass: ModulePass, module: ModuleOp, record: Statistics) -> None:
        before, self._lines = self._lines, _lines_of(module)
        self._add(RecordedPass(pass_text(module_pass), record.seconds, self._diff_from(before)))
        self.buffers = planned_buffers(module) or self.buffers

    def after_failure(self, module_pass: ModulePass, module: ModuleOp, error: Exception) -> None:
        if not isinstance(module_pass, Pipeline):
            self._add(RecordedPass(pass_text(module_pass), error=str(error)))
            self._error = error
            return
        step = self._close()
        step.error = "" if error is self._error else str(error)
        self._error = error

    def before_pipeline(self, pipeline: Pipeline, module: ModuleOp) -> None:
        self.before_pass(pipeline, module)
        self._lines_before_round.append(self._lines)
        step = RecordedPass(pass_text(pipeline))
        self._add(step)
        self._open.append(step)

    def after_pipeline(self, pipeline: Pipeline, module: ModuleOp, record: Statistics) -> None:
        self._close()

    def after_round(self, fixpoint_name: str, module: ModuleOp, round_: Round) -> None:
        steps, earlier = self._open[-1].steps, round_.number - 1
        passes = steps[earlier:]
        title = f"round {round_.number}"
        diff = self._diff_from(self._lines_before_round[-1])
        self._lines_before_round[-1] = self._lines
        steps[earlier:] = [RecordedPass(title, sum(step.seconds for step in passes), diff, passes)]
        self.unknowns.append(Unknowns.of(f"{fixpoint_name}, {title}", module))

    def _diff_from(self, before: list[str]) -> list[Line]:
        return [] if before == self._lines else list(diff_lines(before, self._lines))

    def _close(self) -> RecordedPass:
        self._lines_before_round.pop()
        step = self._open.pop()
        step.seconds = sum(inner.seconds for inner in step.steps)
        return step

    def _add(self, step: RecordedPass) -> None:
        (self._open[-1].steps if self._open else self.steps).append(step)


def _lines_of(module: ModuleOp) -> list[str]:
    text = to_text(module, elide_elements=_LARGEST_SHOWN_LITERAL, resources=False)
    return text.rstrip().split("\n")
