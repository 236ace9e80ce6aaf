"""The two ways to a `Program`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from xdsl.dialects.builtin import ModuleOp

from torchsmelt.building import Recipe
from torchsmelt.dialects.core.caching import collector_paused
from torchsmelt.dialects.diagnostics import CompileError, Diagnostic
from torchsmelt.lowering import Level
from torchsmelt.options import Options
from torchsmelt.passes.manager.execution import Hooks
from torchsmelt.passes.manager.plugin import Plugin
from torchsmelt.program import Program, instantiate
from torchsmelt.storage import saved
from torchsmelt.storage.sources import ModuleSource, source_of

if TYPE_CHECKING:
    from torch.export import ExportedProgram


@collector_paused()
def compile(
    source: str | os.PathLike[str] | ModuleOp | ExportedProgram,
    *,
    function: str | None = None,
    weights: str | os.PathLike[str] | None = None,
    dimensions: Mapping[tuple[int, int], int | None] | None = None,
    donate: Mapping[int, int] | None = None,
    pre_alloc: bool = True,
    fuse: bool = True,
    threads: int | None = None,
    cache_dir: str | os.PathLike[str] | bool | None = None,
    plugins: Iterable[Plugin] = (),
    hooks: Iterable[Hooks] = (),
) -> Program:
    """Compile one function to machine code for this CPU.

    Args:
        source: The path of a file of IR at any level, a module, which is left unchanged, or a
            `torch.export` program. Its weights are taken as they are now.
        function: The function's name, if the module has more than one that is public.
        weights: A safetensors file with the resources that the file of IR leaves out.
        dimensions: For (argument, dimension), a size to fix it to, or None to make it dynamic.
        donate: For a result, the argument whose memory it takes over.
        pre_alloc: Keep an arena for intermediates, instead of allocating them in each call.
        fuse: Join ops into kernels. Turning it off helps to find the op that is at fault.
        threads: The most threads that a call uses. By default, one for each available CPU.
        cache_dir: The cache's folder: by default the user's own, and none if it is False.
        plugins: Extra ops and rewrites.
        hooks: Observers of the passes. With any, the cache is not used, so that all passes run.

    Raises:
        CompileError: The program is refused. Each diagnostic gives a place and a cause.
        OSError: A file cannot be read.
    """
    options = Options.checked(function, fuse, pre_alloc, dimensions or {}, donate or {})
    if isinstance(source, str | os.PathLike) and saved.is_saved(source):
        raise CompileError(Diagnostic(f"{source} is a saved program; read it with torchsmelt.load"))
    observers, plugins = tuple(hooks), tuple(plugins)
    folder = False if observers else cache_folder(cache_dir)
    recipe = Recipe(source_of(source, weights, bool(plugins)), options, threads, folder)
    return instantiate(without_plugins(recipe, plugins, observers), hooks=observers)


def load(
    path: str | os.PathLike[str],
    *,
    threads: int | None = None,
    cache_dir: str | os.PathLike[str] | bool | None = None,
) -> Program:
    """Compile a file that `Program.save` wrote. The keywords are those of `compile`.

    Raises:
        CompileError: The file is not a saved program, is damaged, or is of a later version.
        OSError: The file cannot be read.
    """
    source, options, state = saved.read(path)
    return instantiate(Recipe(source, options, threads, cache_folder(cache_dir)), state)


def cache_folder(cache_dir: str | os.PathLike[str] | bool | None) -> Path | bool:
    if cache_dir is None or isinstance(cache_dir, bool):
        return cache_dir is not False
    return Path(cache_dir).absolute()


def without_plugins(recipe: Recipe, plugins: Sequence[Plugin], hooks: Sequence[Hooks]) -> Recipe:
    """Plug-ins are code, which can be neither saved nor digested, so they do their work first."""
    if not plugins or Level.of(module := recipe.source.module()) is not Level.TORCH:
        return recipe
    recipe.lowering(plugins, hooks).run(module, Level.TORCH)
    options = replace(recipe.options, dimensions=())
    return replace(recipe, source=ModuleSource(module), options=options)
