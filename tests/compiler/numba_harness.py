"""Running programs on the numba back end, compiled or interpreted, and as emitted modules."""

import importlib.util
from itertools import count

import numba
import pytest

import torchsmelt
from torchsmelt.jobs import BuildSettings, CompileJob, saved_job
from torchsmelt.options import Options
from torchsmelt.storage import saved

_NUMBERS = count()


def compile_with_numba(source, jit=False, **options):
    """numba takes a second for a kernel, so most tests have Python interpret the same text."""
    if isinstance(source, str):
        source = torchsmelt.parse(source, filename="loops.mlir")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(numba.config, "DISABLE_JIT", not jit)
        return torchsmelt.compile(source, backend="numba", **{"cache_dir": False, **options})


def emit(source, folder, **options):
    if isinstance(source, str):
        source = torchsmelt.parse(source, filename="loops.mlir")
    path = folder / f"emitted{next(_NUMBERS)}.py"
    plugins = options.pop("plugins", ())
    settings = BuildSettings(2, False, plugins)
    if saved.is_saved(source):
        job = saved_job(source, settings)
    else:
        job = CompileJob.read(source, Options.from_keywords(options), settings)
    path.write_text(job.emit("numba", output=path), encoding="utf-8")
    return path


def imported(path, jit=False):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(numba.config, "DISABLE_JIT", not jit)
        spec.loader.exec_module(module)
    return module
