"""What smelt-run does with its flags."""

from __future__ import annotations

import signal
import statistics
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import current_thread, main_thread
from typing import Any

import click

from torchsmelt.backend.vector import machine
from torchsmelt.building import Recipe, translated
from torchsmelt.compilation import cache_folder, without_plugins
from torchsmelt.dialects.core.arrays import Array
from torchsmelt.dialects.text import to_text
from torchsmelt.dialects.text.output_files import write_text
from torchsmelt.lowering import Level
from torchsmelt.options import Options
from torchsmelt.passes.manager.execution import Hooks
from torchsmelt.passes.manager.plugin import Plugin
from torchsmelt.program import Program, instantiate
from torchsmelt.runtime.errors import ArgumentError, RunError
from torchsmelt.runtime.profile import Profile
from torchsmelt.storage import saved
from torchsmelt.storage.sources import source_of
from torchsmelt.tools.array_files import read_arguments, write_results
from torchsmelt.tools.plugins import load_plugins, plugin_flags
from torchsmelt.tools.progress import Progress
from torchsmelt.tools.report import reporting
from torchsmelt.tools.reproducer import reproducing
from torchsmelt.tools.samples import random_arguments, summary

_LARGEST_EMITTED_LITERAL = 1 << 16
_BENCHMARK_SECONDS = 1.0
_LEAST_CALLS, _MOST_CALLS = 3, 10_000


@dataclass(frozen=True)
class Request:
    file: Path
    inputs: Sequence[Path]
    output: Path | None
    seed: int
    shapes: Sequence[Sequence[int]]
    benchmark: bool
    profile: bool
    report: Path | None
    emit: str | None
    save: Path | None
    function: str | None
    weights: Path | None
    plugin_files: Sequence[Path]
    dimensions: Sequence[Sequence[Any]]
    donate: Sequence[tuple[int, int]]
    no_pre_alloc: bool
    no_fuse: bool
    threads: int | None
    cache_dir: Path | None
    no_cache: bool

    def carry_out(self) -> None:
        if self.emit and (self.inputs or self.benchmark or self.profile or self.save):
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
            plugins = [load_plugins(self.plugin_files)] if self.plugin_files else []
            compile_with = partial(self._compile, *self._recipe(), plugins)
            progress.activity = "compiling"
            with reproducing(compile_with, flags=plugin_flags(self.plugin_files)):
                compiled = compile_with(progress, *hooks)
        if isinstance(compiled, str):
            write_text(self.output or "-", compiled)
            return None
        compile_seconds = time.perf_counter() - start
        if self.save:
            compiled.save(self.save)
            if not (self.inputs or self.output or self.benchmark or self.profile or self.report):
                return None
        try:
            return self._run(compiled, compile_seconds)
        except (ArgumentError, RunError) as error:
            raise click.ClickException(str(error)) from error

    def _compile(
        self, recipe: Recipe, state: Mapping[str, Array], plugins: Sequence[Plugin], *hooks: Hooks
    ) -> Program | str:
        recipe = without_plugins(recipe, plugins, hooks)
        if self.emit:
            return _emitted(recipe, self.emit, hooks)
        return instantiate(recipe, state, hooks)

    def _recipe(self) -> tuple[Recipe, Mapping[str, Array]]:
        options = Options.checked(
            self.function,
            not self.no_fuse,
            not self.no_pre_alloc,
            {(argument, dim): size for argument, dim, size in self.dimensions},
            dict(self.donate),
        )
        # A report is about the passes, and none runs if the cache has the program.
        folder = not (self.no_cache or self.report) and cache_folder(self.cache_dir)
        if not saved.is_saved(self.file):
            return Recipe(source_of(self.file, self.weights), options, self.threads, folder), {}
        if self.weights or options != Options():
            raise click.UsageError(f"{self.file} is a saved program, with its weights and options")
        source, options, state = saved.read(self.file)
        return Recipe(source, options, self.threads, folder), state

    def _run(self, program: Program, compile_seconds: float) -> Profile | None:
        if self.inputs:
            arguments = read_arguments(self.inputs, program._signature.parameters)
        else:
            shapes = {argument: tuple(shape) for argument, *shape in self.shapes}
            arguments = random_arguments(program._signature, shapes, self.seed)
        program.seed(self.seed)
        with _interruptible():
            results = program._call_flat(arguments)
        if self.output:
            write_results(self.output, results)
        # With the results on standard output, the words for people go beside them.
        aside = str(self.output) == "-"
        for number, result in enumerate(results):
            click.echo(f"result {number}: {summary(result)}", err=aside)
        for number, argument in program.aliases.items():
            click.echo(f"Output: {number} -> Input param: {argument}", err=aside)
        is_profiled = self.profile or self.report
        if not (self.benchmark or is_profiled):
            return None
        with _interruptible():
            times = _call_times(program, arguments)
            profile = program._profile_flat(arguments, len(times)) if is_profiled else None
        if self.benchmark:
            click.echo(f"compile: {compile_seconds:.2f} s", err=aside)
            spread = (
                f"median {statistics.median(times) * 1e3:.4f} ms, best {min(times) * 1e3:.4f} ms"
            )
            click.echo(f"call: {spread}, over {len(times)} calls", err=aside)
        if self.profile:
            click.echo(profile, err=aside)
        return profile


def _emitted(recipe: Recipe, form: str, hooks: Sequence[Hooks]) -> str:
    lowering = recipe.lowering(hooks=hooks)
    if form in ("llvm", "asm"):
        llvm, *_ = translated(recipe.source, lowering)
        return llvm if form == "llvm" else machine.assembly(llvm)
    lowering.run(module := recipe.source.module(), Level[form.upper()])
    return to_text(module, elide_elements=_LARGEST_EMITTED_LITERAL)


def _call_times(program: Program, arguments: Sequence[Any]) -> list[float]:
    call = (lambda *flat: program._call_flat(flat)) if program._signature.nesting else program
    times: list[float] = []
    end = time.perf_counter() + _BENCHMARK_SECONDS
    while len(times) < _LEAST_CALLS or (len(times) < _MOST_CALLS and time.perf_counter() < end):
        start = time.perf_counter()
        call(*arguments)
        times.append(time.perf_counter() - start)
    return times


@contextmanager
def _interruptible() -> Iterator[None]:
    """Python would notice Ctrl-C only when the machine code returns, which a loop may never do."""
    previous = signal.getsignal(signal.SIGINT)
    is_ours = previous is signal.default_int_handler and current_thread() is main_thread()
    if is_ours:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    finally:
        if is_ours:
            signal.signal(signal.SIGINT, previous)
