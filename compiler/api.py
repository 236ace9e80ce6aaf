"""`compile` and `load`, where the public API begins."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from xdsl.dialects.builtin import ModuleOp

from torchsmelt.dialects.core.caching import collector_paused
from torchsmelt.dialects.diagnostics import CompileError, Diagnostic
from torchsmelt.jobs import BuildSettings, CompileJob, EntryRequest, JointJob, saved_job
from torchsmelt.options import Options
from torchsmelt.passes.manager.execution import Hooks
from torchsmelt.passes.manager.plugin import Plugin
from torchsmelt.precision import Narrowing
from torchsmelt.storage import saved

if TYPE_CHECKING:
    from torch.export import ExportedProgram


_Source: TypeAlias = "str | os.PathLike[str] | ModuleOp | ExportedProgram"


@collector_paused()
def compile(
    source: _Source | Mapping[str, _Source],
    *,
    function: str | Sequence[str] | None = None,
    weights: str | os.PathLike[str] | None = None,
    dimensions: Mapping[Any, Any] | None = None,
    donate: Mapping[Any, Any] | None = None,
    replaceable: Iterable[str] = (),
    pre_alloc: bool = True,
    fuse: bool = True,
    winograd: bool = True,
    precision: str | None = None,
    weight_bits: int | None = None,
    calibration: Iterable[Any] | None = None,
    keep_wide: Iterable[str] = (),
    backend: str | None = None,
    threads: int | None = None,
    cache_dir: str | os.PathLike[str] | bool | None = None,
    plugins: Iterable[Plugin] = (),
    hooks: Iterable[Hooks] = (),
) -> Any:
    """Compile a function to a `Program` for this CPU, or several entry points to `Programs`.

    With several, `dimensions`, `donate` and `calibration` may be dicts by entry point.

    Args:
        source: The path of an ONNX model or of IR at any level, a module, which is left unchanged,
            or a `torch.export` program. Its weights are taken as they are now. A dict of these
            gives an entry point for each, with one copy of the weights and one state.
        function: The function's name, if the module has more than one that is public. A list of
            names gives an entry point for each.
        weights: A safetensors file with the resources that the file of IR leaves out.
        dimensions: For the name of a dimension, or for (argument, dimension), a size to fix it to,
            or None to make it dynamic. An argument is a name or a number.
        donate: For a result, the argument whose memory it takes over.
        replaceable: The weights or modules that `Program.weights` can set. `*` is a wildcard.
        pre_alloc: Keep an arena for intermediates, instead of allocating them in each call.
        fuse: Join ops into kernels. Turning it off helps to find the op that is at fault.
        winograd: Allow Winograd's method for 3x3 convolutions, which rounds differently from eager.
        precision: "bf16" or "int8" for the operands of products. By default they stay in f32.
        weight_bits: 4 or 8, to quantise matrices and tables in blocks, as suits a language model.
        calibration: With either, typical arguments: a tuple or a dict for each call. They make
            integers more accurate, and `Program.accuracy` tells the error on them.
        keep_wide: With either, the layers or modules to leave in f32. `*` is a wildcard.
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
    keywords, observers = dict(locals()), tuple(hooks)
    for given in source.values() if isinstance(source, Mapping) else [source]:
        if saved.is_saved(given):
            message = f"{given} is a saved program; read it with torchsmelt.load"
            raise CompileError(Diagnostic(message))
    folder, names = False if observers else cache_dir, _names(replaceable or ())
    settings, keep_wide = BuildSettings(threads, folder, tuple(plugins), backend), _names(keep_wide)

    def narrowing(samples: Iterable[Any] | None) -> Narrowing | None:
        return Narrowing.of(precision, samples, keep_wide, winograd, weight_bits)

    if (entries := _entry_points(source, function)) is None:
        options = Options.from_keywords(keywords)
        job = CompileJob.read(source, options, settings, weights, narrowing(calibration), names)
        return job.build(*observers)
    if not isinstance(calibration, Mapping | None):
        raise TypeError("calibration must be a dict, with a list of samples for an entry point")
    samples = _by_entry("calibration", calibration or {}, entries)
    requests = {
        name: EntryRequest(
            given,
            Options.from_keywords(keywords | _own_keywords(keywords, name, entries)),
            narrowing(samples.get(name)),
            is_named=function is not None,
        )
        for name, given in entries.items()
    }
    optional = not _is_by_entry(dimensions)
    return JointJob.read(requests, settings, weights, names, optional).build(*observers)


def _names(given: Iterable[str]) -> tuple[str, ...]:
    names = (given,) if isinstance(given, str) else tuple(given)
    if wrong := [name for name in names if not isinstance(name, str)]:
        raise TypeError(f"expected a name, got a {type(wrong[0]).__name__}")
    return names


def _entry_points(source: Any, function: Any) -> dict[str, Any] | None:
    """The source of each, or None if just a function is asked for."""
    if isinstance(source, Mapping):
        if function is not None:
            raise TypeError("function= does not go with a dict, whose keys name the entry points")
        entries = dict(zip(_names(source), source.values(), strict=True))
    elif isinstance(function, list | tuple):
        entries = dict.fromkeys(_names(function), source)
    else:
        return None
    if not entries or "" in entries:
        raise ValueError("expected at least one entry point, and a name for each")
    return entries


def _is_by_entry(value: Any) -> bool:
    return isinstance(value, Mapping) and any(isinstance(each, Mapping) for each in value.values())


def _by_entry(keyword: str, values: Mapping[str, Any], entries: Iterable[str]) -> Mapping[str, Any]:
    if unknown := [name for name in values if name not in entries]:
        known = ", ".join(entries)
        raise ValueError(f"{keyword}: no entry point is named {unknown[0]!r}; there are {known}")
    return values


def _own_keywords(keywords: Mapping[str, Any], name: str, entries: Iterable[str]) -> dict[str, Any]:
    split = (key for key in ("dimensions", "donate") if _is_by_entry(keywords[key]))
    return {"function": None} | {k: _by_entry(k, keywords[k], entries).get(name) for k in split}


def load(
    path: str | os.PathLike[str],
    *,
    backend: str | None = None,
    threads: int | None = None,
    cache_dir: str | os.PathLike[str] | bool | None = None,
    plugins: Iterable[Plugin] = (),
) -> Any:
    """Compile a file that `save` wrote, to a `Program` or `Programs`.

    The keywords are those of `compile`.

    Raises:
        CompileError: The file is not a saved program, is damaged, or is of a later version.
        OSError: The file cannot be read.
    """
    Path(path).stat()
    if not saved.is_saved(path):
        raise CompileError(Diagnostic(f"{path} is not a saved program, or is cut short"))
    return saved_job(path, BuildSettings(threads, cache_dir, tuple(plugins), backend)).build()
