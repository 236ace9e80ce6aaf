"""`compile` and `load`, the public entry points, and the steps that they share with smelt-run."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xdsl.dialects.builtin import ModuleOp

from torchsmelt.dialects.core.arrays import Array
from torchsmelt.dialects.core.caching import collector_paused
from torchsmelt.dialects.diagnostics import CompileError, Diagnostic
from torchsmelt.dialects.text.extensions import reading_dialects
from torchsmelt.driver import Recipe, emit
from torchsmelt.options import Options
from torchsmelt.passes.manager.execution import Hooks
from torchsmelt.passes.manager.plugin import Plugin
from torchsmelt.precision import Narrowing
from torchsmelt.program import Program, instantiate
from torchsmelt.storage import saved
from torchsmelt.storage.sources import Source, source_of

if TYPE_CHECKING:
    from torch.export import ExportedProgram


@collector_paused()
def compile(
    source: str | os.PathLike[str] | ModuleOp | ExportedProgram,
    *,
    function: str | None = None,
    weights: str | os.PathLike[str] | None = None,
    dimensions: Mapping[Any, int | None] | None = None,
    donate: Mapping[int, int] | None = None,
    pre_alloc: bool = True,
    fuse: bool = True,
    winograd: bool = True,
    precision: str | None = None,
    calibration: Iterable[Any] | None = None,
    keep_wide: Iterable[str] = (),
    backend: str | None = None,
    threads: int | None = None,
    cache_dir: str | os.PathLike[str] | bool | None = None,
    plugins: Iterable[Plugin] = (),
    hooks: Iterable[Hooks] = (),
) -> Program:
    """Compile one function to machine code for this CPU.

    Args:
        source: The path of an ONNX model or of IR at any level, a module, which is left unchanged,
            or a `torch.export` program. Its weights are taken as they are now.
        function: The function's name, if the module has more than one that is public.
        weights: A safetensors file with the resources that the file of IR leaves out.
        dimensions: For the name of a dimension, or for (argument, dimension), a size to fix it to,
            or None to make it dynamic. An argument is a name or a number.
        donate: For a result, the argument whose memory it takes over.
        pre_alloc: Keep an arena for intermediates, instead of allocating them in each call.
        fuse: Join ops into kernels. Turning it off helps to find the op that is at fault.
        winograd: Allow Winograd's method for 3x3 convolutions, which rounds differently from eager.
        precision: "bf16" or "int8" for the operands of products. By default they stay in f32.
        calibration: With a precision, typical arguments: a tuple or a dict for each call. They
            make int8 more accurate, and `Program.accuracy` tells the error on them.
        keep_wide: With a precision, the layers or modules to leave in f32. `*` is a wildcard.
        backend: "vector", which is fast, or "numba", which runs a readable Python module of @njit
            functions. By default the first, wherever it can run.
        threads: The most threads that a call uses. By default, one for each usable CPU.
        cache_dir: The cache's folder: by default the user's own, and none if it is False.
        plugins: Extra dialects, ops, kernels, rewrites and passes.
        hooks: Observers of the passes. With any, the cache is not used, so that all passes run.

    Raises:
        CompileError: The program is refused. Each diagnostic gives a place and a cause.
        OSError: A file cannot be read.
    """
    options = Options.from_keywords(locals())
    if saved.is_saved(source):
        raise CompileError(Diagnostic(f"{source} is a saved program; read it with torchsmelt.load"))
    observers = tuple(hooks)
    folder = False if observers else cache_dir
    narrowing = Narrowing.of(precision, calibration, keep_wide, winograd)
    job = CompileJob.read(source, options, weights, threads, folder, plugins, backend, narrowing)
    return job.build(*observers)


def load(
    path: str | os.PathLike[str],
    *,
    backend: str | None = None,
    threads: int | None = None,
    cache_dir: str | os.PathLike[str] | bool | None = None,
    plugins: Iterable[Plugin] = (),
) -> Program:
    """Compile a file that `Program.save` wrote. The keywords are those of `compile`.

    Raises:
        CompileError: The file is not a saved program, is damaged, or is of a later version.
        OSError: The file cannot be read.
    """
    Path(path).stat()
    if not saved.is_saved(path):
        raise CompileError(Diagnostic(f"{path} is not a saved program, or is cut short"))
    return CompileJob.read(path, Options(), None, threads, cache_dir, plugins, backend).build()


@dataclass(frozen=True)
class CompileJob:
    """A source that has been read, and can be built or printed any number of times."""

    recipe: Recipe
    state: Mapping[str, Array]
    plugins: Sequence[Plugin]
    narrowing: Narrowing | None = None

    @classmethod
    def read(
        cls,
        given: Any,
        options: Options,
        weights: str | os.PathLike[str] | None,
        threads: int | None,
        cache_dir: str | os.PathLike[str] | bool | None,
        plugins: Iterable[Plugin],
        backend: str | None = None,
        narrowing: Narrowing | None = None,
    ) -> CompileJob:
        """`given` is anything that `compile` or `load` takes, and so are the other arguments."""
        given_plugins = tuple(plugins)
        plugins = [Plugin.merged(*given_plugins)] if given_plugins else []
        source: Source
        if not saved.is_saved(given):
            with reading_dialects(plugins):
                source, state = source_of(given, weights, bool(plugins)), dict[str, Array]()
        elif weights or narrowing or options != Options():
            message = f"{given} is a saved program, which has its own weights and options"
            raise CompileError(Diagnostic(message))
        else:
            source, options, state = saved.read(given)
            # Their passes ran before the program was saved.
            plugins = [replace(plugin, placed={}) for plugin in plugins]
        folder: Path | bool = cache_dir is not False
        if not (cache_dir is None or isinstance(cache_dir, bool)):
            folder = Path(cache_dir).absolute()
        plugins = [Plugin.merged(*plugins, narrowing.plugin())] if narrowing else plugins
        return cls(Recipe(source, options, threads, folder, backend), state, plugins, narrowing)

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
