"""A program's arguments and results as .npz, .npy and .safetensors files."""

import io
import warnings
import zipfile
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from tokenize import TokenError
from typing import Any

import click
import numpy as np

from torchsmelt.dialects.core.arrays import Array
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.text.file_kinds import FileKind, kind_of
from torchsmelt.dialects.text.output_files import atomic_output
from torchsmelt.dialects.text.source import map_file
from torchsmelt.dialects.text.weights import as_arrays, read_weights, write_weights
from torchsmelt.dialects.torch.literals import TensorLiteral

_DAMAGE = (ValueError, EOFError, RuntimeError, SyntaxError, TypeError, OverflowError, TokenError)


def read_arguments(paths: Sequence[Path], names: Sequence[str | None]) -> list[Array]:
    """The files' arrays, by name or else in order. Each is a copy that the program may write to."""
    files = [(path, _read(path)) for path in paths]
    named: dict[str | None, Array] = {key: a for _, held in files for key, a in held.items()}
    arrays: list[Array] = []
    if Counter(key for _, held in files for key in held) == Counter(names):
        arrays = [named[name] for name in names]
    else:
        for path, held in files:
            arrays += _in_order(path, held, names[len(arrays) :])
    # numpy has no name for bfloat16, and stores it as two raw bytes.
    return [x.view(DType.bfloat16.numpy) if x.dtype == np.dtype("V2") else x for x in arrays]


def write_results(path: Path, results: Sequence[Any], names: Sequence[str | None]) -> None:
    """The suffix chooses the format, which is otherwise .npz."""
    keys = [name or f"arr_{number}" for number, name in enumerate(names)]
    arrays = {key: np.asarray(result) for key, result in zip(keys, results, strict=True)}
    if path.suffix == ".safetensors":
        write_weights({name: TensorLiteral.of(array) for name, array in arrays.items()}, path)
        return
    if path.suffix == ".npy" and len(arrays) != 1:
        raise click.ClickException(f"{path} can hold one array, not {len(arrays)}; use .npz")
    with atomic_output(path) as file:
        if path.suffix == ".npy":
            np.save(file, arrays[keys[0]])
            return
        # `np.savez` takes names as keywords, so it cannot write a result that is called `file`.
        with zipfile.ZipFile(file, "w") as archive:
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array)


def _read(path: Path) -> dict[str, Array]:
    contents = map_file(path)
    kind = kind_of(contents)
    if kind is FileKind.SAFETENSORS:
        return {name: a.copy() for name, a in as_arrays(read_weights(contents, path)).items()}
    if kind not in (FileKind.NPY, FileKind.NPZ, FileKind.ZIP):
        message = f"{path} is not an .npz, .npy or .safetensors file"
        if kind in (FileKind.PICKLE, FileKind.CHECKPOINT):
            message += "; pickles are refused, as they can run code: use numpy.savez or safetensors"
        raise click.ClickException(message)
    file = io.BytesIO(contents) if isinstance(contents, bytes) else path.open("rb")
    try:
        with file, warnings.catch_warnings(action="ignore"):
            stored = np.load(file, allow_pickle=False)
            arrays = {"arr_0": stored} if isinstance(stored, np.ndarray) else dict(stored)
    except (*_DAMAGE, zipfile.BadZipFile, zlib.error) as error:
        if "pickle" in str(error):
            message = "holds pickled objects, which are refused, as they can run code"
            raise click.ClickException(f"{path} {message}; save plain arrays") from None
        raise click.ClickException(f"{path} is damaged or cut short: {error}") from None
    if not all(isinstance(array, np.ndarray) for array in arrays.values()):
        raise click.ClickException(f"{path} is a zip archive, but not one of arrays")
    return arrays


def _in_order(path: Path, arrays: Mapping[str, Array], names: Sequence[str | None]) -> list[Array]:
    for order in ([f"arr_{number}" for number in range(len(arrays))], names[: len(arrays)]):
        if set(order) == set(arrays):
            return [arrays[str(name)] for name in order]
    if len(arrays) == 1:
        return list(arrays.values())
    known = f", or {', '.join(map(str, names))}" if names and all(names) else ""
    raise click.ClickException(
        f"{path} holds {', '.join(map(repr, arrays))}, whose order is not known;"
        f" name them arr_0, arr_1, ...{known}"
    )
