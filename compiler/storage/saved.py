"""Saved programs: a safetensors file with the IR, weights and state, and no machine code."""

import json
import os
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from torchsmelt.dialects.core.arrays import Array
from torchsmelt.dialects.diagnostics import CompileError, Diagnostic
from torchsmelt.dialects.text.file_kinds import MANIFEST, FileKind, kind_of
from torchsmelt.dialects.text.source import map_file
from torchsmelt.dialects.text.weights import as_arrays, read_weights, write_weights
from torchsmelt.dialects.torch.literals import TensorLiteral
from torchsmelt.dialects.torch.literals.parsing import Blob
from torchsmelt.options import Options
from torchsmelt.storage.private_copies import copy_of_file
from torchsmelt.storage.sources import (
    EntryText,
    ModuleSource,
    Source,
    entry_texts,
    parsed_entries,
    text_and_weights,
)

VERSIONS = 1, 2
"""The first holds one function, and the second a program with named entry points."""

_IR = "torchsmelt/ir"
_STATE = "state/"
_WEIGHT = "weight/"


class SavedProgram(NamedTuple):
    entries: dict[str, tuple[ModuleSource, Options]]
    has_names: bool
    state: dict[str, Array]


def save(
    path: str | os.PathLike[str], source: Source, options: Options, state: Mapping[str, Array]
) -> None:
    text, weights = text_and_weights(source.module())
    _write(path, {"version": 1, "options": asdict(options)}, {_IR: text}, weights, state)


def save_entries(
    path: str | os.PathLike[str],
    entries: Mapping[str, tuple[Source, Options]],
    state: Mapping[str, Array],
) -> None:
    texts, weights = entry_texts({name: source for name, (source, _) in entries.items()})
    described = {
        name: {"options": asdict(options), "weights": texts[name].stored_as}
        for name, (_, options) in entries.items()
    }
    named = {f"{_IR}/{name}": each.text for name, each in texts.items()}
    _write(path, {"version": 2, "entries": described}, named, weights, state)


def _write(
    path: str | os.PathLike[str],
    manifest: Mapping[str, Any],
    texts: Mapping[str, str],
    weights: Mapping[str, TensorLiteral],
    state: Mapping[str, Array],
) -> None:
    tensors = {
        **{name: _bytes_literal(text) for name, text in texts.items()},
        **{_WEIGHT + key: weight for key, weight in weights.items()},
        **{_STATE + name: TensorLiteral.of(array) for name, array in state.items()},
    }
    checksums = {name: _checksum(tensor.chunks()) for name, tensor in tensors.items()}
    whole = _bytes_literal(json.dumps({**manifest, "crc32": checksums}))
    write_weights({MANIFEST: whole, **tensors}, Path(path))


def is_saved(path: object) -> bool:
    """Whether it begins as a saved program does. It may still be damaged."""
    # Path.is_file raises if the name is too long.
    if not (isinstance(path, str | os.PathLike) and os.path.isfile(path)):  # noqa: PTH113
        return False
    return kind_of(map_file(Path(path))) is FileKind.SAVED


def read(path: str | os.PathLike[str]) -> SavedProgram:
    blobs = read_weights(copy_of_file(Path(path)), path)
    weights = _under(_WEIGHT, blobs)
    try:
        manifest = json.loads(bytes(blobs.pop(MANIFEST).data))
        if (version := manifest["version"]) not in VERSIONS:
            versions = f"version {version}, and this torchsmelt reads up to version {VERSIONS[-1]}"
            raise CompileError(Diagnostic(f"{path} is saved in {versions}"))
        if manifest["crc32"] != {name: _checksum([blob.data]) for name, blob in blobs.items()}:
            raise CompileError(Diagnostic(f"{path} is damaged: a checksum does not match"))
        only = {"": {**manifest, "weights": {key: key for key in weights}}}
        entries = only if version == 1 else manifest["entries"]
        options = {name: _options(path, each["options"]) for name, each in entries.items()}
        texts = {
            name: EntryText(
                bytes(blobs[_IR if version == 1 else f"{_IR}/{name}"].data).decode(),
                each["weights"],
            )
            for name, each in entries.items()
        }
        if not texts or any({*each.stored_as.values()} - weights.keys() for each in texts.values()):
            raise LookupError
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise CompileError(Diagnostic(f"{path} is damaged: its manifest is malformed")) from None
    sources = parsed_entries(texts, weights, str(path))
    paired = {name: (source, options[name]) for name, source in sources.items()}
    return SavedProgram(paired, version == 2, as_arrays(_under(_STATE, blobs)))


def _options(path: str | os.PathLike[str], values: Mapping[str, Any]) -> Options:
    if unknown := set(values) - {option.name for option in fields(Options)}:
        names = ", ".join(sorted(unknown))
        raise CompileError(Diagnostic(f"{path} has options of a later torchsmelt: {names}"))
    return Options.from_rows(values)


def _bytes_literal(text: str) -> TensorLiteral:
    return TensorLiteral.of(np.frombuffer(text.encode(), np.uint8))


def _checksum(chunks: Iterable[memoryview]) -> int:
    checksum = 0
    for chunk in chunks:
        checksum = zlib.crc32(chunk, checksum)
    return checksum


def _under(prefix: str, blobs: Mapping[str, Blob]) -> dict[str, Blob]:
    return {key.removeprefix(prefix): blob for key, blob in blobs.items() if key.startswith(prefix)}
