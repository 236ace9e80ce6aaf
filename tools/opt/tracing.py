"""What smelt-opt can tell about a run as it goes: IR dumps, rewrites, rounds and timing."""

import re
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from torchsmelt.dialects.diagnostics import Diagnostic
from torchsmelt.dialects.text.output_files import write_text
from torchsmelt.dialects.torch import op_name
from torchsmelt.passes.general.builder import ops_in
from torchsmelt.passes.general.functions import symbol_name
from torchsmelt.passes.general.watching import RewriteAttempt
from torchsmelt.passes.manager.execution import Hooks, Pipeline, Round, Statistics
from torchsmelt.passes.manager.pipeline_text import pass_text

_HASH_DIGITS = 12
_LONGEST_FILE_NAME = 200


@dataclass
class Dumps(Hooks):
    """The `--mlir-print-ir-*` flags. A pipeline gets a dump of its own only if it is named."""

    echo: Callable[[str], None]
    print_op: Callable[[Operation], str]
    before: Container[str]
    after: Container[str]
    before_all: bool
    after_all: bool
    only_after_change: bool
    after_failures: bool
    whole_modules: bool
    folder: Path | None
    _dumped_errors: set[Exception] = field(default_factory=set, init=False)
    _function: FuncOp | None = field(default=None, init=False)
    _numbers: dict[Path, int] = field(default_factory=dict, init=False)

    def narrowed_to(self, function: FuncOp | None) -> None:
        self._function = function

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
        shown = module if self.whole_modules else self._function or module
        if self._function and self.whole_modules:
            title += f" ('func.func' operation: @{self._function.sym_name.data})"
        text = f"// -----// IR Dump {title} //----- //\n{self.print_op(shown).rstrip()}\n"
        if self.folder is None:
            self.echo(text)
        else:
            write_text(self._next_file(self.folder, module_pass, module), text)

    def _next_file(self, folder: Path, module_pass: ModulePass, module: ModuleOp) -> Path:
        """As in MLIR: a folder for each op, and a number for each level that counts its dumps."""
        ops: list[Operation] = [self._function or module]
        while parent := ops[0].parent_op():
            ops.insert(0, parent)
        numbers = []
        for op in ops:
            name = symbol_name(op) or "no-symbol-name"
            folder /= _file_name(f"{op.name.replace('.', '_')}_{name}")
            last = self._numbers.get(folder)
            self._numbers[folder] = 0 if last is None else last + (op is ops[-1])
            numbers.append(self._numbers[folder])
        folder.mkdir(parents=True, exist_ok=True)
        return folder / _file_name(f"{'_'.join(map(str, numbers))}_{module_pass.name}.mlir")


def _file_name(text: str) -> str:
    return re.sub(r"[^\w.$-]", "_", text, flags=re.ASCII)[:_LONGEST_FILE_NAME]


@dataclass
class OpCounts(Hooks):
    """For `--mlir-pass-statistics`: how often each pass ran, and the ops it made and removed."""

    _counts: dict[str, Counter[str]] = field(default_factory=dict)
    _before: set[Operation] = field(default_factory=set)
    _function: FuncOp | None = None

    def narrowed_to(self, function: FuncOp | None) -> None:
        self._function = function

    def before_pass(self, module_pass: ModulePass, module: ModuleOp) -> None:
        self._before = set(ops_in(self._function or module))

    def after_pass(self, module_pass: ModulePass, module: ModuleOp, record: Statistics) -> None:
        after = set(ops_in(self._function or module))
        made, removed = len(after - self._before), len(self._before - after)
        counts = self._counts.setdefault(module_pass.name, Counter())
        counts.update({"runs": 1, "ops-made": made, "ops-removed": removed})

    def report(self) -> str:
        lines = _banner("Pass statistics report")
        for name, counts in self._counts.items():
            lines += [name, *(f"  (S) {count} {label}" for label, count in counts.items())]
        return "\n".join(lines)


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
    rows = [*_timing_rows(records, ""), (total, "Total")]
    return "\n".join(
        [
            *_banner("Execution time report"),
            f"  Total Execution Time: {total:.4f} seconds\n",
            "  ----Wall Time----  ----Name----",
            *(f"{time:10.4f} ({time / (total or 1):6.1%})  {name}" for time, name in rows),
        ]
    )


def _banner(title: str) -> list[str]:
    rule = f"==={'-' * 73}==="
    return [rule, f"... {title} ...".center(len(rule)).rstrip(), rule]


def _timing_rows(records: Iterable[Statistics], indent: str) -> Iterator[tuple[float, str]]:
    by_name: dict[str, list[Statistics]] = {}
    for record in records:
        by_name.setdefault(record.name, []).append(record)
    for name, runs in by_name.items():
        rounds = sum(len(run.rounds) for run in runs)
        remark = f" (rounds: {rounds})" if rounds else f" (runs: {len(runs)})" * (len(runs) > 1)
        yield sum(run.seconds for run in runs), indent + name + remark
        yield from _timing_rows((child for run in runs for child in run.children), indent + "  ")
