"""What smelt-opt can tell about a run as it goes: IR dumps, rewrites, rounds and timing."""

from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, field

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from torchsmelt.dialects.diagnostics import Diagnostic
from torchsmelt.dialects.torch import op_name
from torchsmelt.passes.general.watching import RewriteAttempt
from torchsmelt.passes.manager.execution import Hooks, Pipeline, Round, Statistics
from torchsmelt.passes.manager.pipeline_text import pass_text

_HASH_DIGITS = 12


@dataclass(frozen=True)
class Dumps(Hooks):
    """The `--mlir-print-ir-*` flags. A pipeline gets a dump of its own only if it is named."""

    echo: Callable[[str], None]
    print_module: Callable[[ModuleOp], str]
    before: Container[str]
    after: Container[str]
    before_all: bool
    after_all: bool
    only_after_change: bool
    after_failures: bool
    _dumped_errors: set[Exception] = field(default_factory=set, init=False)

    def before_pass(self, module_pass: ModulePass, module: ModuleOp) -> None:
        if self.before_all or module_pass.name in self.before:
            self._dump("Before", module_pass, module)

    def after_pass(self, module_pass: ModulePass, module: ModuleOp, record: Statistics) -> None:
        is_wanted = self.after_all or module_pass.name in self.after
        if is_wanted and (record.changed or not self.only_after_change):
            self._dump("After", module_pass, module)

    def before_pipeline(self, pipeline: Pipeline, module: ModuleOp) -> None:
        if pipeline.name in self.before:
            self.before_pass(pipeline, module)

    def after_pipeline(self, pipeline: Pipeline, module: ModuleOp, record: Statistics) -> None:
        if pipeline.name in self.after:
            self.after_pass(pipeline, module, record)

    def after_failure(self, module_pass: ModulePass, module: ModuleOp, error: Exception) -> None:
        is_among_all = self.after_all and not isinstance(module_pass, Pipeline)
        is_wanted = self.after_failures or is_among_all or module_pass.name in self.after
        if is_wanted and error not in self._dumped_errors:
            self._dumped_errors.add(error)
            try:
                self._dump("After", module_pass, module, " Failed")
            except Exception:
                # The pass's own error matters more than the printer's.
                self.echo(f"// {module_pass.name} left IR too broken to print")

    def _dump(self, when: str, module_pass: ModulePass, module: ModuleOp, end: str = "") -> None:
        title = f"{when} {type(module_pass).__name__}{end}: {pass_text(module_pass)}"
        self.echo(f"// -----// IR Dump {title} //----- //\n{self.print_module(module).rstrip()}\n")


@dataclass(frozen=True)
class RoundTrace(Hooks):
    """A line for each fixpoint round."""

    echo: Callable[[str], None]

    def after_round(self, fixpoint_name: str, module: ModuleOp, round_: Round) -> None:
        changers = ", ".join(round_.changed_by or ())
        outcome = f"changed by {changers}" if round_.changed else "no change"
        digest = round_.module_hash[:_HASH_DIGITS]
        self.echo(f"// {fixpoint_name}: round {round_.number}: hash {digest}: {outcome}")


@dataclass
class RewriteTrace(Hooks):
    """A line for each rewrite that fires: its pass, its name, the op, and the ops that it made."""

    echo: Callable[[str], None]
    _pass_name: str = ""

    def before_pass(self, module_pass: ModulePass, module: ModuleOp) -> None:
        self._pass_name = module_pass.name

    def watch(self, attempt: RewriteAttempt) -> None:
        if attempt.has_fired:
            position = Diagnostic("", attempt.op.location).position or "<unknown>"
            made = [op_name(op) for op in attempt.made if not op.name.startswith("torch.constant")]
            outcome = "removes it" if attempt.op.parent is None else "changes it"
            outcome = f"gives {', '.join(made)}" if made else outcome
            subject = f"{position}: {op_name(attempt.op)}"
            self.echo(f"// {self._pass_name}: {subject}: {attempt.name} {outcome}")


def timing_report(records: list[Statistics]) -> str:
    """The time of each pass as a tree, laid out like MLIR's. Repeated passes are added up."""
    total = sum(record.seconds for record in records)
    rule = f"==={'-' * 73}==="
    rows = [*_timing_rows(records, ""), (total, "Total")]
    return "\n".join(
        [
            rule,
            "... Execution time report ...".center(len(rule)).rstrip(),
            rule,
            f"  Total Execution Time: {total:.4f} seconds\n",
            "  ----Wall Time----  ----Name----",
            *(f"{time:10.4f} ({time / (total or 1):6.1%})  {name}" for time, name in rows),
        ]
    )


def _timing_rows(records: Iterable[Statistics], indent: str) -> Iterator[tuple[float, str]]:
    by_name: dict[str, list[Statistics]] = {}
    for record in records:
        by_name.setdefault(record.name, []).append(record)
    for name, runs in by_name.items():
        rounds = sum(len(run.rounds) for run in runs)
        remark = f" (rounds: {rounds})" if rounds else f" (runs: {len(runs)})" * (len(runs) > 1)
        yield sum(run.seconds for run in runs), indent + name + remark
        yield from _timing_rows((child for run in runs for child in run.children), indent + "  ")
