"""smelt-run: one run, from compiling the file to printing or saving the results."""

import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from torchsmelt.dialects.diagnostics import CompileError, Diagnostic
from torchsmelt.dialects.text.output_files import write_text
from torchsmelt.jobs import BuildSettings, CompileJob, EntryRequest, JointJob, saved_job
from torchsmelt.options import Options
from torchsmelt.passes.manager.execution import Hooks
from torchsmelt.passes.manager.plugin import Plugin
from torchsmelt.precision import Narrowing
from torchsmelt.program import Program
from torchsmelt.runtime.errors import ArgumentError, RunError
from torchsmelt.runtime.profile import Profile
from torchsmelt.storage import saved
from torchsmelt.tools.plugins import load_plugins, plugin_flags
from torchsmelt.tools.progress import Progress
from torchsmelt.tools.report import reporting
from torchsmelt.tools.reproducer import reproducing
from torchsmelt.tools.run.array_files import read_arguments, write_results
from torchsmelt.tools.run.samples import listing, random_arguments, summary

_BENCHMARK_SECONDS = 1.0
_LEAST_CALLS, _MOST_CALLS = 3, 10_000


@dataclass(frozen=True)
class RunRequest:
    options: Options
    file: Path
    functions: Sequence[str]
    replaceable: Sequence[str]
    inputs: Sequence[Path]
    output: Path | None
    seed: int
    shapes: Sequence[Sequence[Any]]
    lists: bool
    check_numerics: bool
    benchmark: bool
    profile: bool
    report: Path | None
    emit: str | None
    save: Path | None
    weights: Path | None
    plugin_names: Sequence[str]
    placements: Sequence[str]
    precision: str | None
    weight_bits: int | None
    calibration: Sequence[Path]
    keep_wide: Sequence[str]
    backend: str | None
    threads: int | None
    cache_dir: Path | None
    no_cache: bool

    def carry_out(self) -> None:
        if self.emit and (self.inputs or self.benchmark or self.profile or self.save or self.lists):
            raise click.UsageError("--emit only prints: it cannot also run or save the program")
        if self.inputs and self.shapes:
            raise click.UsageError("--shape is for random inputs, so it does not go with --input")
        if self.report is None:
            self._compile_and_run([])
            return
        with reporting(self.report, f"smelt-run {self.file}") as recorder:
            recorder.profile = self._compile_and_run([recorder])

    def _compile_and_run(self, hooks: Sequence[Hooks]) -> Profile | None:
        start = time.perf_counter()
        with Progress(f"reading {self.file}") as progress:
            plugins = [self._plugin()] if self.plugin_names or self.placements else []
            # No pass runs if the cache has the program.
            watches_passes = self.report or self.check_numerics
            folder = False if self.no_cache or watches_passes else self.cache_dir
            job = self._job(BuildSettings(self.threads, folder, plugins, self.backend))
            output = None if str(self.output) == "-" else self.output
            compile_with: Callable[..., Any] = job.build
            if isinstance(job, JointJob):
                self._require_no_run(list(job.jobs))
            elif self.emit:
                compile_with = partial(job.emit, self.emit, output=output)
            progress.activity = "compiling"
            flags = plugin_flags(self.plugin_names)
            with reproducing(compile_with, flags=flags), self._checking(plugins, progress) as check:
                compiled = compile_with(progress, check, *hooks)
        if isinstance(compiled, str):
            write_text(self.output or "-", compiled)
            return None
        compile_seconds = time.perf_counter() - start
        if isinstance(compiled, Program) and compiled.accuracy:
            click.echo(compiled.accuracy, err=str(self.output) == "-")
        if self.save:
            compiled.save(self.save)
        if self.lists:
            click.echo(listing(compiled))
        if not self._runs:
            return None
        try:
            return self._run(compiled, compile_seconds)
        except (ArgumentError, RunError) as error:
            raise click.ClickException(str(error)) from error

    @property
    def _runs(self) -> bool:
        needs_run = self.inputs or self.output or self.benchmark or self.profile or self.report
        return bool(needs_run or not (self.save or self.lists))

    def _require_no_run(self, entries: Sequence[str]) -> None:
        if self._runs or self.calibration:
            choice = f"choose one of {', '.join(entries)} with --function"
            raise click.UsageError(f"several entry points can only be saved or listed: {choice}")

    def _job(self, settings: BuildSettings) -> CompileJob | JointJob:
        if saved.is_saved(self.file):
            if self.weights or self._narrowing() or self.replaceable or self.options != Options():
                message = f"{self.file} is a saved program, which has its own weights and options"
                raise CompileError(Diagnostic(message))
            return saved_job(self.file, settings, self.functions)
        if self.functions[1:]:
            request = partial(EntryRequest, self.file, self.options, is_named=True)
            requests = {name: request(self._narrowing()) for name in self.functions}
            return JointJob.read(requests, settings, self.weights, self.replaceable, True)
        options = replace(self.options, function=next(iter(self.functions), None))
        given = self.weights, self._narrowing(), self.replaceable
        return CompileJob.read(self.file, options, settings, *given)

    def _narrowing(self) -> Narrowing | None:
        given = {
            "--precision": self.precision in ("bf16", "int8"),
            "--weight-bits": self.weight_bits,
        }
        flags = [flag for flag, value in given.items() if value]
        if len(flags) > 1:
            raise click.UsageError("choose --precision or --weight-bits, not both")
        if not flags and (self.calibration or self.keep_wide):
            needs = "--precision bf16 or int8, or --weight-bits"
            raise click.UsageError(f"--calibration and --keep-wide need {needs}")
        if self.check_numerics and flags:
            raise click.UsageError(f"{flags[0]} changes results: to check them, use --calibration")
        samples = [partial(read_arguments, [path]) for path in self.calibration] or None
        return Narrowing.of(
            self.precision, samples, self.keep_wide, self.options.winograd, self.weight_bits
        )

    def _plugin(self) -> Plugin:
        if self.placements and saved.is_saved(self.file):
            raise click.UsageError("--place does not go with a saved program")
        plugin = load_plugins(self.plugin_names)
        for placement in self.placements:
            point, _, pipeline = placement.partition("=")
            try:
                plugin.place(point, pipeline)
            except ValueError as error:
                raise click.BadParameter(str(error), param_hint="--place") from None
        return plugin

    def _checking(
        self, plugins: Sequence[Plugin], progress: Progress
    ) -> AbstractContextManager[Hooks]:
        if not self.check_numerics:
            return nullcontext(Hooks())
        from torchsmelt.tools.numerics.check import checking_numerics

        plugin, shapes = Plugin.merged(*plugins), self._shapes
        return checking_numerics(plugin, progress.echo, self.inputs, shapes, self.backend)

    @property
    def _shapes(self) -> dict[int | str, tuple[int, ...]]:
        return {argument: tuple(shape) for argument, *shape in self.shapes}

    def _run(self, program: Program, compile_seconds: float) -> Profile | None:
        if self.inputs:
            arguments = read_arguments(self.inputs, [p.name for p in program._signature.parameters])
        else:
            arguments = random_arguments(program._signature, self._shapes, self.seed)
        program.seed(self.seed)
        results = program._call_flat(arguments)
        names = [result.name for result in program._signature.results]
        if self.output:
            write_results(self.output, results, names)
        # With the results on standard output, the words for people go beside them.
        aside = str(self.output) == "-"
        for number, result in enumerate(results):
            click.echo(f"result {names[number] or number}: {summary(result)}", err=aside)
        for number, argument in program.aliases.items():
            click.echo(f"Output: {number} -> Input param: {argument}", err=aside)
        is_profiled = self.profile or self.report
        if not (self.benchmark or is_profiled):
            return None
        times = _call_times(program, arguments)
        profile = program._profile_flat(arguments, len(times)) if is_profiled else None
        if self.benchmark:
            click.echo(f"compile: {compile_seconds:.2f} s", err=aside)
            median, best = statistics.median(times) * 1e3, min(times) * 1e3
            spread = f"median {median:.4f} ms, best {best:.4f} ms"
            click.echo(f"call: {spread}, over {len(times)} calls", err=aside)
        if self.profile:
            click.echo(profile, err=aside)
        return profile


def _call_times(program: Program, arguments: Sequence[Any]) -> list[float]:
    call = (lambda *flat: program._call_flat(flat)) if program._signature.nesting else program
    times: list[float] = []
    end = time.perf_counter() + _BENCHMARK_SECONDS
    while len(times) < _LEAST_CALLS or (len(times) < _MOST_CALLS and time.perf_counter() < end):
        start = time.perf_counter()
        call(*arguments)
        times.append(time.perf_counter() - start)
    return times
