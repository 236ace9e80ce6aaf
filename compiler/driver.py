"""The compiler driver: looks in the cache, or else runs the pass pipeline and the back end."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from itertools import islice
from pathlib import Path

import numpy as np

from torchsmelt import dialects, passes
from torchsmelt.backend.selection import Backend, select_backend
from torchsmelt.dialects.core.arrays import Array, DistinctArrays, aligned, aligned_copy, bytes_of
from torchsmelt.dialects.core.threads import TaskThreads
from torchsmelt.dialects.diagnostics import CompileError, Diagnostic
from torchsmelt.dialects.kernel.algorithms import Algorithm
from torchsmelt.dialects.text import to_text
from torchsmelt.dialects.text.extensions import reading_dialects
from torchsmelt.dialects.torch import op_name
from torchsmelt.options import Options
from torchsmelt.passes.manager.execution import Hooks
from torchsmelt.passes.manager.plugin import Plugin
from torchsmelt.pipeline import Level, Lowering
from torchsmelt.runtime.executable import Code, Executable, Linkage
from torchsmelt.runtime.processors import thread_count
from torchsmelt.storage.cache import Cache, default_folder
from torchsmelt.storage.sources import ModuleSource, Source, taking_weights

_LARGEST_EMITTED_LITERAL = 1 << 16
_FORM_OWNERS = {"llvm": "vector", "asm": "vector", "numba": "numba"}


@dataclass(frozen=True)
class Recipe:
    """All that it takes to compile a program again, here or in another process."""

    source: Source
    options: Options
    threads: int | None = None

    cache_dir: Path | bool = True
    """True stands for the default folder of whoever compiles."""

    backend: str | None = None
    """None stands for the best that can run wherever the program is compiled."""

    kernels: tuple[tuple[str, Algorithm], ...] = ()
    """The plug-ins' bodies that the program calls, by name. A pickle carries their code."""

    shares_weights: bool = False
    """Whether another entry point has some of its weights, and must pack them in the same way."""

    def lowering(self, plugins: Sequence[Plugin] = (), hooks: Sequence[Hooks] = ()) -> Lowering:
        target = select_backend(self.backend).target
        threads = thread_count(self.threads)
        return Lowering(self.options, target, threads, plugins, hooks, self.shares_weights)

    def with_plugins_applied(
        self, plugins: Sequence[Plugin], hooks: Sequence[Hooks], stop: Level = Level.LOOP
    ) -> Recipe:
        """Plug-ins are code, which can be neither saved nor digested, so they run first.

        Only the bodies of their kernels are left, to be linked by name when the code is loaded.
        """
        if not plugins:
            return self
        with reading_dialects(plugins):
            recipe, plugin, module = self, Plugin.merged(*plugins), self.source.module()
        is_torch = Level.of(module) is Level.TORCH
        if is_torch or plugin.placed:
            self.lowering(plugins, hooks).apply_plugins(module, stop)
            options = replace(self.options, dimensions=()) if is_torch else self.options
            source = ModuleSource(module, borrows_weights=True)
            source.meets_contract = is_torch
            recipe = replace(self, source=source, options=options)
        named = {getattr(op, "callee", None) or op_name(op) for op in module.walk()}
        called = ((name, body) for name, body in plugin.kernels.items() if name in named)
        return replace(recipe, kernels=tuple((name, _portable(body)) for name, body in called))


def _portable(body: Algorithm) -> Algorithm:
    """A pickle has the code of an `@njit` function, but only the name of a plain one."""
    from numba import njit

    return body if hasattr(body, "py_func") else njit(body)


def build(recipes: Sequence[Recipe], hooks: Sequence[Hooks] = ()) -> list[Executable]:
    """The machine code and weights. No pass runs, and no hook is called, if the cache has them.

    The recipes are the entry points of one program, which hold equal weights once.

    The key takes only a sample of the weights, so that a miss is known at once. Digesting them all
    then goes on beside the passes, and aligning and storing the packed ones beside LLVM.
    """
    first, sources = recipes[0], [recipe.source for recipe in recipes]
    folder = default_folder() if first.cache_dir is True else first.cache_dir
    backend, lowerings = select_backend(first.backend), [r.lowering(hooks=hooks) for r in recipes]

    def executables(record: Sequence[tuple[Code, int]], data: Sequence[Array]) -> list[Executable]:
        arrays = iter(data)
        linkages = (Linkage(dict(r.kernels), folder or None, _compiler_digest) for r in recipes)
        return [Executable(code, list(islice(arrays, n)), next(linkages)) for code, n in record]

    with taking_weights(sources), TaskThreads(2) as workers:
        if folder:
            key = _key(sources, lowerings, backend)
            digest = workers.submit(lambda: " ".join(source.digest() for source in sources))
            if found := Cache(folder).fetch(key, digest.result):
                return executables(*found)
        pending, data, distinct = [], list[Array](), DistinctArrays()
        for source, lowering in zip(sources, lowerings, strict=True):
            _, finish, arrays = translated(source, lowering, backend)
            pending.append((workers.submit(finish), len(arrays)))
            arrays = _own_bytes(arrays, source)
            data += map(distinct, arrays) if recipes[1:] else arrays

        def record() -> list[tuple[Code, int]]:
            return [(code.result(), count) for code, count in pending]

        if folder:
            Cache(folder).store(key, data, lambda: (digest.result(), record()))
        return executables(record(), data)


def emit(
    recipe: Recipe,
    form: str,
    plugins: Sequence[Plugin],
    hooks: Sequence[Hooks],
    state: Mapping[str, Array],
    output: Path | None,
) -> str:
    """The program as text, where `build` would have it in this form.

    Args:
        form: A level, "llvm", "asm", or "numba" for a Python module that stands alone.
        state: What a saved program holds, and a Python module starts with.
        output: Where the text will be written. A Python module's weights go beside it.
    """
    if (owner := _FORM_OWNERS.get(form)) and recipe.backend not in (None, owner):
        raise CompileError(Diagnostic(f"only the {owner} back end can emit {form}"))
    recipe = replace(recipe, backend=owner or recipe.backend)
    stop = Level.LOOP if owner else Level[form.upper()]
    recipe = recipe.with_plugins_applied(plugins, hooks, stop)
    lowering = recipe.lowering(hooks=hooks)
    if owner == "vector":
        from torchsmelt.backend.vector.machine import assembly

        llvm, *_ = translated(recipe.source, lowering, select_backend(owner))
        return llvm if form == "llvm" else assembly(llvm)
    if owner == "numba":
        from torchsmelt.backend.numba.standalone import emit_module

        # The module may go to a machine that has more CPUs than this one.
        lowering = replace(lowering, threads=recipe.threads or max(lowering.threads, 2))
        read = recipe.source.module()
        return emit_module(read, lowering.run, dict(recipe.kernels), state, output)
    lowering.run(module := recipe.source.module(), stop)
    return to_text(module, elide_elements=_LARGEST_EMITTED_LITERAL)


def translated(
    source: Source, lowering: Lowering, backend: Backend
) -> tuple[str, Callable[[], Code], list[Array]]:
    """The back end's text, a function that compiles it, and the state and constants."""
    from torchsmelt.backend.description import initial_state, launches_of, signature_of

    module = source.module()
    function = lowering.run(module, meets_contract=source.meets_contract)
    described = signature_of(function), launches_of(function), lowering.options.pre_alloc
    text, constants, finish = backend.generate(module, function)
    return text, lambda: Code(*described, finish()), [*initial_state(function), *constants]


def _key(sources: Sequence[Source], lowerings: Sequence[Lowering], backend: Backend) -> str:
    pairs = zip(sources, lowerings, strict=True)
    program = [(s.sample(), how.options, how.threads, how.shares_weights) for s, how in pairs]
    compiler = backend, _compiler_digest()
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
