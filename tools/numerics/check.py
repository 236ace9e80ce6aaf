"""The hooks that run each public function after every pass, and compare with the run before."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from torchsmelt.dialects.diagnostics import CompileError, Diagnostic
from torchsmelt.passes.general.functions import entry_points
from torchsmelt.passes.manager.execution import Hooks, Statistics
from torchsmelt.passes.manager.module_hash import ModuleHasher
from torchsmelt.passes.manager.plugin import Plugin
from torchsmelt.passes.torch.interpreter import CannotInterpret, InterpretedError
from torchsmelt.pipeline import Level
from torchsmelt.tools.numerics.arguments import WantedArguments, within_every_domain
from torchsmelt.tools.numerics.blame import faulty_rewrite, first_differing_op
from torchsmelt.tools.numerics.comparing import difference, proves_nothing
from torchsmelt.tools.numerics.running import Interpreted, Outcome, Runnable

Notes = list[str | Diagnostic]


@dataclass(frozen=True)
class _Run:
    runnable: Runnable
    arguments: list[Any]
    outcome: Outcome

    unchecked: list[str] = field(default_factory=list)
    """The passes since this run after which the function could not be run."""


@contextmanager
def checking_numerics(
    plugin: Plugin,
    echo: Callable[[str], None],
    inputs: Sequence[Path] = (),
    shapes: Mapping[int | str, tuple[int, ...]] | None = None,
    backend: str | None = None,
) -> Iterator[Hooks]:
    """Hooks that fail at the first pass that changes a result, and warn if they prove nothing."""
    yield (check := _NumericsCheck(plugin, echo, WantedArguments(inputs, shapes or {}), backend))
    check.finish()


class _NumericsCheck(Hooks):
    def __init__(
        self,
        plugin: Plugin,
        echo: Callable[[str], None],
        wanted: WantedArguments,
        backend: str | None,
    ) -> None:
        self._plugin, self._echo, self._wanted, self._backend = plugin, echo, wanted, backend
        self._hasher = ModuleHasher(sample_weights=True)
        self._hash: str | None = None
        self._runs: dict[str, _Run] = {}
        self._warned_of: set[tuple[str, str]] = set()
        self._has_compared = False

    def before_pass(self, module_pass: ModulePass, module: ModuleOp) -> None:
        if self._hash is None:
            self._check(module_pass, module)

    def after_pass(self, module_pass: ModulePass, module: ModuleOp, record: Statistics) -> None:
        self._check(module_pass, module)

    def finish(self) -> None:
        if not (self._has_compared or self._warned_of):
            cause = "no pass changed a public function and kept its arguments"
            self._echo(str(Diagnostic(f"no numerics were checked: {cause}", severity="warning")))

    def _check(self, module_pass: ModulePass, module: ModuleOp) -> None:
        known, self._hash = self._hash, self._hasher.hash(module)
        if known == self._hash:
            return
        copy = module.clone()
        for function in entry_points(copy):
            runnable = self._runnable(copy, name := function.sym_name.data)
            try:
                self._runs[name] = self._next_run(self._runs.get(name), runnable, module_pass)
            except (CannotInterpret, InterpretedError) as error:
                if name in self._runs:
                    self._runs[name].unchecked.append(module_pass.name)
                message = f"cannot check the numerics of @{name} at {module_pass.name}"
                self._warn(runnable, "running", message, error.diagnostics)

    def _runnable(self, module: ModuleOp, name: str, backend: str | None = None) -> Runnable:
        if Level.of(module) is Level.TORCH:
            return Interpreted(module, name, self._plugin)
        from torchsmelt.tools.numerics.compiled import Compiled

        return Compiled(module, name, self._plugin, backend or self._backend)

    def _next_run(self, last: _Run | None, runnable: Runnable, module_pass: ModulePass) -> _Run:
        arguments = runnable.accepted(last.arguments) if last else None
        if last is None or arguments is None:
            return self._first_run(runnable)
        outcome, changes = _compared(last, runnable, arguments)
        if not changes:
            self._has_compared = True
        elif outcome and type(runnable) is not type(last.runnable) and _is_random(last):
            message = f"cannot check the numerics of @{runnable.name} at {module_pass.name}"
            cause = "the interpreter and compiled code draw different random numbers"
            self._warn(runnable, "random", message, [cause])
        else:
            raise CompileError(self._blame(last, runnable, arguments, module_pass, changes))
        return _Run(runnable, arguments, outcome)

    def _first_run(self, runnable: Runnable) -> _Run:
        """Take the first candidate that the function accepts."""
        failures = []
        for arguments in runnable.candidates(self._wanted):
            try:
                return self._informative(_Run(runnable, arguments, runnable.call(arguments)))
            except InterpretedError as error:
                failures.append(error)
        raise failures[0]

    def _informative(self, run: _Run) -> _Run:
        """Try other floats if a result has no finite element, and warn if that does not help."""
        if _blank(run) and not self._wanted.files:
            arguments = within_every_domain(run.arguments)
            run = min(run, _Run(run.runnable, arguments, run.runnable.call(arguments)), key=_count)
        for label in _blank(run):
            subject = f"{label} of @{run.runnable.name}"
            message = f"{subject} is all NaN or infinite, so checking it proves nothing"
            self._warn(run.runnable, label, message, ["choose the arguments with --input"])
        return run

    def _blame(
        self, last: _Run, runnable: Runnable, arguments: list[Any], cause: ModulePass, notes: Notes
    ) -> Diagnostic:
        def is_wrong(module: ModuleOp) -> bool:
            return bool(_compared(last, self._runnable(module, runnable.name), arguments)[1])

        culprit, name = cause.name, runnable.name
        if last.unchecked:
            notes.append(f"or one of these unchecked passes did: {', '.join(last.unchecked)}")
        elif isinstance(runnable, Interpreted):
            notes += filter(None, [faulty_rewrite(cause, last.runnable, is_wrong)])
        elif self._backend != "numba":
            second_opinion = self._runnable(runnable.module, name, "numba")
            if not _compared(last, second_opinion, arguments)[1]:
                culprit = f"the vector back end, after {cause.name},"
                notes.append("the numba back end gives the right results for the same IR")
        first = first_differing_op(last.runnable, last.arguments, runnable, arguments)
        message = f"{culprit} changed the results of @{name}"
        return Diagnostic(message, runnable.function.location, [*notes, *filter(None, [first])])

    def _warn(
        self, runnable: Runnable, subject: str, message: str, notes: Sequence[str | Diagnostic]
    ) -> None:
        if (runnable.name, subject) not in self._warned_of:
            self._warned_of.add((runnable.name, subject))
            self._echo(str(Diagnostic(message, runnable.function.location, notes, "warning")))


def _compared(last: _Run, runnable: Runnable, arguments: Sequence[Any]) -> tuple[Outcome, Notes]:
    """The new outcome, and each way in which it differs from the last."""
    try:
        outcome = runnable.call(arguments)
    except InterpretedError as error:
        return {}, ["it now fails on arguments that it took before", *error.diagnostics]
    labels = last.outcome | outcome
    found = {label: difference(last.outcome.get(label), outcome.get(label)) for label in labels}
    return outcome, [f"{label} {change}" for label, change in found.items() if change]


def _is_random(run: _Run) -> bool:
    reseeded = run.runnable.call(run.arguments, seed=1)
    return any(difference(value, reseeded[label]) for label, value in run.outcome.items())


def _blank(run: _Run) -> list[str]:
    results = (label for label in run.outcome if label.startswith("result"))
    return [label for label in results if proves_nothing(run.outcome[label])]


def _count(run: _Run) -> int:
    return len(_blank(run))
