"""smelt-opt: one run, from reading the input to writing the result."""

import gc
import os
import re
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import click
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from torchsmelt.dialects.diagnostics import CompileError, Diagnostic, SourceName
from torchsmelt.dialects.text import (
    blobs_of,
    output_files,
    parse,
    parse_contents,
    to_text,
    write_bytecode,
    write_text,
)
from torchsmelt.dialects.text.file_kinds import FileKind, kind_of
from torchsmelt.dialects.text.source import map_file, reported_name, text_of
from torchsmelt.passes.general.watching import watching_rewrites
from torchsmelt.passes.manager.execution import Hooks, Statistics, verify_after
from torchsmelt.passes.manager.pass_manager import PassManager
from torchsmelt.passes.manager.pipeline_text import parse_pipeline, require_pass
from torchsmelt.tools.command import REFUSED
from torchsmelt.tools.opt.checks import lit_test, run_line
from torchsmelt.tools.opt.expectations import check_expectations
from torchsmelt.tools.opt.llvm_flags import PIPELINE_FLAG, build_passes
from torchsmelt.tools.opt.round_trip import verify_round_trip
from torchsmelt.tools.opt.tracing import Dumps, OpCounts, RewriteTrace, RoundTrace, timing_report
from torchsmelt.tools.plugins import load_plugins, plugin_flags
from torchsmelt.tools.progress import Progress
from torchsmelt.tools.reproducer import STORED_PIPELINE, reproducer_text, reproducing


@dataclass
class Session:
    """The fields are the flags of `torchsmelt.tools.opt`."""

    command: click.Command
    source: str
    output: str
    pipelines: Sequence[str]
    run_reproducer: bool
    plugin_names: Sequence[str]
    emit_bytecode: bool
    elide_bytecode: bool
    weights: Path | None
    split_marker: str | None
    output_split_marker: str
    verify_diagnostics: str | None
    generate_checks: bool
    allow_unregistered_dialect: bool
    verify_each: bool | None
    verify_roundtrip: bool
    check_numerics: bool
    inputs: Sequence[Path]
    trace_rewrites: bool
    trace_fixpoint: bool
    report: Path | None
    dump_pass_pipeline: bool
    dump_before: Sequence[str]
    dump_after: Sequence[str]
    dump_before_all: bool
    dump_after_all: bool
    dump_changes: bool
    dump_failures: bool
    dump_modules: bool
    dump_folder: Path | None
    generic: bool
    debuginfo: bool
    local_scope: bool
    elide_elements: int | None
    elide_resources: int | None
    timing: bool
    statistics: bool
    wanted_reproducer: Path | None
    reproducer: Path | None

    def __post_init__(self) -> None:
        if self.inputs and not self.check_numerics:
            raise click.UsageError("--input gives the arguments for --check-numerics")
        if self.emit_bytecode and self.generate_checks:
            raise click.UsageError("--generate-checks prints text, so it cannot emit bytecode")
        self._plugin = load_plugins(self.plugin_names)
        self._passes = build_passes(self.command, self.pipelines, self._plugin)
        self._progress = Progress("reading")
        self._print_options: dict[str, Any] = {
            "generic": self.generic,
            "debuginfo": self.debuginfo,
            "local_scope": self.local_scope,
            "elide_elements": self.elide_elements,
            "elide_resources": self.elide_resources,
        }
        self._op_counts = OpCounts()
        self._hooks = self._make_hooks()
        self._timings: list[Statistics] = []

    def run(self) -> None:
        """Process each part of the input, and fail at the end if any of them failed."""
        if self.dump_pass_pipeline and not self.run_reproducer:
            self._progress.echo(str(PassManager(self._passes)))
        parts = self._parts()
        with self._progress, output_files.atomic_output(self.output) as stream, self._reporting():
            succeeded = True
            if self.generate_checks:
                stream.write(run_line(self._test_flags()).encode())
            for number, part in enumerate(parts):
                if number:
                    stream.write(os.fsencode(f"{self.output_split_marker}\n"))
                    gc.collect(0)  # The collector is paused, and the last part is now garbage.
                try:
                    self._process(part, stream)
                except CompileError as error:
                    self._progress.echo(str(error))
                    succeeded = False
            if self.statistics:
                self._progress.echo(self._op_counts.report())
            if self.timing:
                self._progress.echo(timing_report(self._timings))
            if not succeeded:
                # As in MLIR, the good parts have reached standard output. A file gets nothing.
                stream.flush()
                raise click.exceptions.Exit(REFUSED)

    def _make_hooks(self) -> list[Hooks]:
        before, after = map(self._pass_names, (self.dump_before, self.dump_after))
        dumps = Dumps(
            self._progress.echo,
            partial(to_text, **self._print_options),
            before,
            after,
            before_all=self.dump_before_all,
            after_all=self.dump_after_all or (self.dump_changes and not after),
            only_after_change=self.dump_changes,
            after_failures=self.dump_failures,
            whole_modules=self.dump_modules,
            folder=self.dump_folder,
        )
        hooks: list[Hooks] = [self._progress, dumps, *[self._op_counts] * self.statistics]
        if self.trace_fixpoint:
            hooks.append(RoundTrace(self._progress.echo))
        return hooks

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        if self.report is None:
            yield
            return
        from torchsmelt.tools.report import reporting

        with reporting(self.report, f"smelt-opt {self.source}") as recorder:
            self._hooks.append(recorder)
            yield

    def _pass_names(self, lists: Sequence[str]) -> set[str]:
        names = (name.strip() for names in lists for name in names.split(","))
        return {require_pass(name, self._plugin).name for name in names}

    def _parts(self) -> Sequence[SourceName | None]:
        """None stands for a whole file, whose text, with its weights, need never be in memory."""
        self._contents, name = map_file(self.source), reported_name(self.source)
        is_file = self.source != "-" and Path(self.source).is_file()
        is_whole = is_file and not (self.split_marker or self.verify_diagnostics)
        if not self.generate_checks and (is_whole or kind_of(self._contents) is FileKind.BYTECODE):
            return [None]
        text = text_of(self._contents, name)
        texts = re.split(f"{re.escape(self.split_marker)}-*", text) if self.split_marker else [text]
        parts, line = [SourceName(name) for _ in texts], 1
        for part, text in zip(parts, texts, strict=True):
            part.text, part.first_line = text, line
            line += text.count("\n")
        return parts

    def _process(self, part: SourceName | None, stream: BinaryIO) -> None:
        if part is None or not self.verify_diagnostics:
            self._optimize(part, stream)
            return
        diagnostics: Sequence[Diagnostic] = ()
        try:
            self._optimize(part, stream)
        except CompileError as error:
            diagnostics = error.diagnostics
        check_expectations(part, diagnostics, only_expected=self.verify_diagnostics != "all")

    def _optimize(self, part: SourceName | None, stream: BinaryIO) -> None:
        with self._phase("Parser"):
            module, passes = self._parse(part)
        if self.dump_pass_pipeline and self.run_reproducer:
            self._progress.echo(str(PassManager(passes)))
        if self.wanted_reproducer:
            text = reproducer_text(module, str(PassManager(passes)))
            output_files.write_text(self.wanted_reproducer, text)
        self._check_round_trip(module)
        with reproducing(partial(self._replay, part), self.reproducer, self._reading_flags()):
            with self._debugging() as hooks:
                manager = PassManager(
                    passes,
                    plugins=[self._plugin],
                    hooks=[*self._hooks, *hooks],
                    verify_each=self.verify_each or self.check_numerics,
                    track_changes=self.dump_changes or self.trace_fixpoint,
                )
                self._timings += manager.run(module, verify=False).children
            if passes and self.verify_each is None:
                with self._phase("Verifier"):
                    verify_after("the pipeline", module)
        if passes:
            self._check_round_trip(module)
        with self._phase("Output"), self._progress.hidden() if stream.isatty() else nullcontext():
            sys.stdout.flush()  # What a pass has printed comes first.
            if part and self.generate_checks:
                stream.write(lit_test(part.text, to_text(module, **self._print_options)).encode())
            elif self.emit_bytecode:
                write_bytecode(module, stream, resources=not self.elide_bytecode)
            else:
                write_text(module, stream, **self._print_options)
            stream.flush()

    @contextmanager
    def _debugging(self) -> Iterator[list[Hooks]]:
        """The hooks of `--trace-rewrites` and `--check-numerics`, for one module."""
        hooks: list[Hooks] = []
        with ExitStack() as stack:
            if self.trace_rewrites:
                hooks.append(trace := RewriteTrace(self._progress.echo))
                stack.enter_context(watching_rewrites(trace.watch))
            if self.check_numerics:
                from torchsmelt.tools.numerics.check import checking_numerics

                check = checking_numerics(self._plugin, self._progress.echo, self.inputs)
                hooks.append(stack.enter_context(check))
            yield hooks

    def _check_round_trip(self, module: ModuleOp) -> None:
        if self.verify_roundtrip:
            with self._phase("Round trip"):
                verify_round_trip(module, self.allow_unregistered_dialect)

    def _reading_flags(self) -> list[str]:
        flags = plugin_flags(self.plugin_names)
        return flags + ["--allow-unregistered-dialect"] * self.allow_unregistered_dialect

    def _test_flags(self) -> list[str]:
        """The flags of this run that decide what it prints."""
        flags = [p if p.startswith("--") else f"{PIPELINE_FLAG}={p}" for p in self.pipelines]
        for option in self.command.params:
            if option.name in (*self._print_options, "split_marker", "weights", "run_reproducer"):
                value = getattr(self, option.name)
                if value is not None and value is not False:
                    is_bare = value == getattr(option, "flag_value", None) or value is True
                    flags.append(option.opts[0] if is_bare else f"{option.opts[0]}={value}")
        return self._reading_flags() + flags

    def _replay(self, part: SourceName | None, hooks: Hooks) -> None:
        module, passes = self._parse(part)
        PassManager(passes, plugins=[self._plugin], hooks=[hooks]).run(module)

    def _parse(self, part: SourceName | None) -> tuple[ModuleOp, list[ModulePass]]:
        """The module, and the passes to run on it."""
        options: dict[str, Any] = {
            "allow_unregistered": self.allow_unregistered_dialect,
            "weights": (blobs := blobs_of(self.weights)),
        }
        if part is None:
            module = parse_contents(self._contents, reported_name(self.source), **options)
        else:
            module = parse(part.text, str(part), first_line=part.first_line, **options)
        stored = blobs.external.get(STORED_PIPELINE) if self.run_reproducer else ""
        if stored is None:
            message = "--run-reproducer: the input stores no mlir_reproducer pipeline"
            raise CompileError(Diagnostic(message, module.location))
        return module, parse_pipeline(stored, self._plugin) + self._passes

    @contextmanager
    def _phase(self, name: str) -> Iterator[None]:
        self._progress.activity = name.lower()
        start = time.perf_counter()
        yield
        self._timings.append(Statistics(name, time.perf_counter() - start))
