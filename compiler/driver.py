"""The compiler driver: looks in the cache, or else runs the pass pipeline and the back end."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np

from torchsmelt import dialects, passes
from torchsmelt.backend.vector import machine
from torchsmelt.dialects.core.arrays import Array, aligned, aligned_copy, bytes_of
from torchsmelt.dialects.core.threads import TaskThreads
from torchsmelt.dialects.text import to_text
from torchsmelt.options import Options
from torchsmelt.passes.manager.execution import Hooks
from torchsmelt.passes.manager.plugin import Plugin
from torchsmelt.pipeline import Level, Lowering
from torchsmelt.runtime.executable import Code, Executable
from torchsmelt.runtime.processors import thread_count
from torchsmelt.storage.cache import Cache, default_folder
from torchsmelt.storage.sources import ModuleSource, Source

_LARGEST_EMITTED_LITERAL = 1 << 16


@dataclass(frozen=True)
class Recipe:
    """All that it takes to compile a program again, here or in another process."""

    source: Source
    options: Options
    threads: int | None = None

    cache_dir: Path | bool = True
    """True stands for the default folder of whoever compiles."""

    def lowering(self, plugins: Sequence[Plugin] = (), hooks: Sequence[Hooks] = ()) -> Lowering:
        threads = thread_count(self.threads)
        return Lowering(self.options, machine.host_target(), threads, plugins, hooks)

    def with_plugins_applied(self, plugins: Sequence[Plugin], hooks: Sequence[Hooks]) -> Recipe:
        """Plug-ins are code, which can be neither saved nor digested, so they run first."""
        if not plugins or Level.of(module := self.source.module()) is not Level.TORCH:
            return self
        self.lowering(plugins, hooks).run(module, Level.TORCH)
        options = replace(self.options, dimensions=())
        return replace(self, source=ModuleSource(module, borrows_weights=True), options=options)


def build(recipe: Recipe, hooks: Sequence[Hooks] = ()) -> Executable:
    """The machine code and weights. No pass runs, and no hook is called, if the cache has them.

    The key takes only a sample of the weights, so that a miss is known at once. Digesting them all
    then goes on beside the passes, and aligning and storing the packed ones beside LLVM.
    """
    folder = default_folder() if recipe.cache_dir is True else recipe.cache_dir
    lowering = recipe.lowering(hooks=hooks)
    with recipe.source.taking_weights(), TaskThreads(2) as workers:
        if folder:
            key, digest = _key(recipe.source, lowering), workers.submit(recipe.source.digest)
            if found := Cache(folder).fetch(key, digest.result):
                return Executable(*found)
        _, finish, arrays = translated(recipe.source, lowering)
        code = workers.submit(finish)
        data = _own_bytes(arrays, recipe.source)
        if folder:
            Cache(folder).store(key, data, lambda: (digest.result(), code.result()))
        return Executable(code.result(), data)


def emit(recipe: Recipe, form: str, hooks: Sequence[Hooks] = ()) -> str:
    """The program as text, where `build` would have it in this form: a level, "llvm" or "asm"."""
    lowering = recipe.lowering(hooks=hooks)
    if form in ("llvm", "asm"):
        llvm, *_ = translated(recipe.source, lowering)
        return llvm if form == "llvm" else machine.assembly(llvm)
    lowering.run(module := recipe.source.module(), Level[form.upper()])
    return to_text(module, elide_elements=_LARGEST_EMITTED_LITERAL)


def translated(source: Source, lowering: Lowering) -> tuple[str, Callable[[], Code], list[Array]]:
    """The back end's text, a function that compiles it, and the state and constants."""
    from torchsmelt.backend.description import initial_state, launches_of, signature_of
    from torchsmelt.backend.vector.translation import generate

    module = source.module()
    function = lowering.run(module)
    described = signature_of(function), launches_of(function), lowering.options.pre_alloc
    text, constants, finish = generate(module, function)
    return text, lambda: Code(*described, finish()), [*initial_state(function), *constants]


def _key(source: Source, lowering: Lowering) -> str:
    program = source.sample(), lowering.options, lowering.threads
    compiler = machine.fingerprint(), _compiler_digest()
    return hashlib.sha256(ascii((program, compiler)).encode()).hexdigest()


def _own_bytes(arrays: Sequence[Array], source: Source) -> list[Array]:
    """The bytes of each array, on a cache line and in memory that is the program's alone."""
    stored = {
        key: bytes_of(aligned_copy(array) if source.is_borrowed(array) else aligned(array))
        for key, array in {id(array): array for array in arrays}.items()
    }
    return [stored[id(array)] for array in arrays]


@cache
def _compiler_digest() -> str:
    """A version number would not tell two checkouts apart, so this reads our own source."""
    digest = hashlib.sha256(f"{sys.version} {np.__version__} {version('xdsl')}".encode())
    folders = [Path(__file__).parent, *map(Path, [*dialects.__path__, *passes.__path__])]
    patterns = ("*.py", "*.tsv")
    for path in sorted({path for folder in folders for p in patterns for path in folder.rglob(p)}):
        digest.update(path.read_bytes())
    return digest.hexdigest()
