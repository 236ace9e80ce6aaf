"""Sources that have been read and are ready to build: the steps that smelt-run shares."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from torchsmelt import linking
from torchsmelt.dialects.core.arrays import Array
from torchsmelt.dialects.diagnostics import CompileError, Diagnostic
from torchsmelt.dialects.text.extensions import reading_dialects
from torchsmelt.driver import Recipe, emit
from torchsmelt.naming import by_position
from torchsmelt.options import Options, SizeRequest
from torchsmelt.passes.manager.execution import Hooks
from torchsmelt.passes.manager.plugin import Plugin
from torchsmelt.pipeline import keep_one_public
from torchsmelt.precision import Narrowing
from torchsmelt.program import Program, instantiate
from torchsmelt.programs import Programs, instantiate_entries
from torchsmelt.storage import saved
from torchsmelt.storage.sources import ModuleSource, Source, source_of


class BuildSettings(NamedTuple):
    """The keywords of `compile` that `load` takes too."""

    threads: int | None = None
    cache_dir: str | os.PathLike[str] | bool | None = None
    plugins: Sequence[Plugin] = ()
    backend: str | None = None

    def read(self, given: Any, weights: str | os.PathLike[str] | None, for_linking: bool) -> Source:
        with reading_dialects(self.plugins):
            return source_of(given, weights, bool(self.plugins), for_linking)

    def flattened(self, given: Any, weights: str | os.PathLike[str] | None) -> ModuleOp:
        with reading_dialects(self.plugins):
            module = self.read(given, weights, for_linking=True).module()
        linking.flatten(module, self.plugins)
        return module

    def job(
        self, source: Source, options: Options, narrowing: Narrowing | None = None
    ) -> CompileJob:
        folder: Path | bool = self.cache_dir is not False
        if not (self.cache_dir is None or isinstance(self.cache_dir, bool)):
            folder = Path(self.cache_dir).absolute()
        plugins = [*self.plugins, *([narrowing.plugin()] if narrowing else [])]
        recipe = Recipe(source, options, self.threads, folder, self.backend)
        return CompileJob(recipe, [Plugin.merged(*plugins)] if plugins else [], narrowing)


@dataclass(frozen=True)
class CompileJob:
    """One function, which can be built or printed any number of times."""

    recipe: Recipe
    plugins: Sequence[Plugin]
    narrowing: Narrowing | None = None
    state: Mapping[str, Array] = field(default_factory=dict)

    @staticmethod
    def read(
        given: Any,
        options: Options,
        settings: BuildSettings,
        weights: str | os.PathLike[str] | None = None,
        narrowing: Narrowing | None = None,
        replaceable: Sequence[str] = (),
    ) -> CompileJob:
        """`given` is a source that `compile` takes, and the rest are its keywords."""
        if not replaceable:
            source = settings.read(given, weights, for_linking=False)
        else:
            module = settings.flattened(given, weights)
            linking.link({"": keep_one_public(module, options.function)}, replaceable)
            source = ModuleSource(module, borrows_weights=True)
        return settings.job(source, options, narrowing)

    def build(self, *hooks: Hooks) -> Program:
        recipe = self.recipe.with_plugins_applied(self.plugins, hooks)
        program = instantiate(recipe, self.state, hooks)
        program.accuracy = self.narrowing.accuracy(program) if self.narrowing else None
        return program

    def emit(self, form: str, *hooks: Hooks, output: Path | None = None) -> str:
        text = emit(self.recipe, form, self.plugins, hooks, self.state, output)
        if self.narrowing:
            self.narrowing.check()
        return text


class EntryRequest(NamedTuple):
    given: Any
    options: Options
    narrowing: Narrowing | None

    is_named: bool
    """Whether the source must have a function of the entry point's name."""


@dataclass(frozen=True)
class JointJob:
    """The entry points of one program."""

    jobs: Mapping[str, CompileJob]
    state: Mapping[str, Array] = field(default_factory=dict)

    @classmethod
    def of(cls, jobs: Mapping[str, CompileJob], state: Mapping[str, Array]) -> JointJob:
        modules = {name: job.recipe.source.module() for name, job in jobs.items()}
        sharing = linking.sharing_weights(modules)
        recipes = {n: replace(job.recipe, shares_weights=n in sharing) for n, job in jobs.items()}
        return cls({name: replace(job, recipe=recipes[name]) for name, job in jobs.items()}, state)

    @classmethod
    def read(
        cls,
        requests: Mapping[str, EntryRequest],
        settings: BuildSettings,
        weights: str | os.PathLike[str] | None,
        replaceable: Sequence[str],
        are_dimensions_common: bool,
    ) -> JointJob:
        """Of dimensions that are given in common, each entry point takes those that it has."""
        distinct = {id(request.given): request.given for request in requests.values()}
        wholes = {key: settings.flattened(given, weights) for key, given in distinct.items()}
        modules = {name: wholes[id(request.given)].clone() for name, request in requests.items()}
        functions = {
            n: linking.entry_function(modules[n], n, requests[n].is_named) for n in modules
        }
        linking.link(functions, replaceable)
        jobs = {}
        for name, (_, options, narrowing, _) in requests.items():
            if are_dimensions_common:
                sizes = (size for size in options.dimensions if _concerns(size, name, functions))
                options = replace(options, dimensions=tuple(sizes))
            source = ModuleSource(modules[name], borrows_weights=True)
            jobs[name] = settings.job(source, options, narrowing)
        Narrowing.join([request.narrowing for request in requests.values() if request.narrowing])
        return cls.of(jobs, {})

    def build(self, *hooks: Hooks) -> Programs:
        # What calibration decides for one entry point then holds for those that have none.
        order = sorted(
            self.jobs, key=lambda n: not getattr(self.jobs[n].narrowing, "calibration", 0)
        )
        recipes = {name: job.recipe for name, job in self.jobs.items()}
        for name in order:
            recipes[name] = recipes[name].with_plugins_applied(self.jobs[name].plugins, hooks)
        programs = instantiate_entries(recipes, self.state, hooks)
        for name, job in self.jobs.items():
            if job.narrowing:
                programs[name].accuracy = job.narrowing.accuracy(programs[name])
        return programs


def _concerns(size: SizeRequest, entry: str, functions: Mapping[str, FuncOp]) -> bool:
    """A name that none has concerns them all, so that it is refused."""
    having = set()
    for name, function in functions.items():
        with suppress(CompileError):
            list(by_position(function, [size]))
            having.add(name)
    return entry in having or not having


def saved_job(
    path: str | os.PathLike[str], settings: BuildSettings, names: Sequence[str] = ()
) -> CompileJob | JointJob:
    """With `names`, only those entry points, and a single one as a function by itself."""
    entries, has_names, state = saved.read(path)
    if unknown := [name for name in names if name not in entries or not has_names]:
        note = f"it has {', '.join(entries) if has_names else 'one function, which needs no name'}"
        raise CompileError(Diagnostic(f"{path} has no entry point {unknown[0]!r}", notes=[note]))
    # Their passes ran before the program was saved.
    settings = settings._replace(plugins=[replace(each, placed={}) for each in settings.plugins])
    jobs = {name: settings.job(*entries[name]) for name in names or entries}
    if names:
        held = {piece for name in names for piece in linking.state_names(entries[name][0].original)}
        state = {name: array for name, array in state.items() if name in held}
    if has_names and len(names) != 1:
        return JointJob.of(jobs, state)
    return replace(*jobs.values(), state=state)
