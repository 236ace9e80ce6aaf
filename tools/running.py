"""What smelt-run does with its flags."""

from __future__ import annotations

import signal
import statistics
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import current_thread, main_thread
from typing import Any

import click

from torchsmelt import saved
from torchsmelt.building import Recipe, translated
from torchsmelt.compilation import cache_folder
from torchsmelt.dialects.storage import Array
from torchsmelt.dialects.text import to_text
from torchsmelt.lowering import Level
from torchsmelt.native import machine
from torchsmelt.options import Options
from torchsmelt.passes.execution import Hooks
from torchsmelt.program import Program, instantiate
from torchsmelt.runtime.errors import ArgumentError, RunError
from torchsmelt.sources import source_of
from torchsmelt.tools.array_files import read_arguments, write_results
from torchsmelt.tools.output import write_text
from torchsmelt.tools.progress import Progress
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
    emit: str | None
    save: Path | None
    function: str | None
    weights: Path | None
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
        start = time.perf_counter()
        with Progress(f"reading {self.file}") as progress:
            recipe, state = self._recipe()
            progress.activity = "compiling"
            if self.emit:
                text = _emitted(recipe, self.emit, [progress])
            else:
                program = instantiate(recipe, state, [progress])
        if self.emit:
            write_text(self.output or "-", text)
            return
        compile_seconds = time.perf_counter() - start
        if self.save:
            program.save(self.save)
        if not self.save or self.inputs or self.output or self.benchmark or self.profile:
            try:
                self._run(program, compile_seconds)
            except (ArgumentError, RunError) as error:
                raise click.ClickException(str(error)) from error

    def _recipe(self) -> tuple[Recipe, Mapping[str, Array]]:
        options = Options.checked(
            self.function,
            not self.no_fuse,
            not self.no_pre_alloc,
            {(argument, dim): size for argument, dim, size in self.dimensions},
            dict(self.donate),
        )
        folder = not self.no_cache and cache_folder(self.cache_dir)
        if not saved.is_saved(self.file):
            return Recipe(source_of(self.file, self.weights), options, self.threads, folder), {}
        if self.weights or options != Options():
            raise click.UsageError(f"{self.file} is a saved program, with its weights and options")
        source, options, state = saved.read(self.file)
        return Recipe(source, options, self.threads, folder), state

    def _run(self, program: Program, compile_seconds: float) -> None:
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
        if not (self.benchmark or self.profile):
            return
        with _interruptible():
            times = _call_times(program, arguments)
            profile = program._profile_flat(arguments, len(times)) if self.profile else None
        if self.benchmark:
            click.echo(f"compile: {compile_seconds:.2f} s", err=aside)
            spread = (
                f"median {statistics.median(times) * 1e3:.4f} ms, best {min(times) * 1e3:.4f} ms"
            )
            click.echo(f"call: {spread}, over {len(times)} calls", err=aside)
        if profile:
            click.echo(profile, err=aside)


def _emitted(recipe: Recipe, form: str, hooks: Sequence[Hooks]) -> str:
    lowering = recipe.lowering(hooks=hooks)
    if form in ("llvm", "asm"):
        llvm, _ = translated(recipe.source, lowering)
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
