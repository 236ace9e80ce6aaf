"""Saved programs: a safetensors file with the IR, weights and state, and no machine code."""

import json
import os
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import asdict, fields
from pathlib import Path

import numpy as np

from torchsmelt.dialects.core.arrays import Array
from torchsmelt.dialects.diagnostics import CompileError, Diagnostic
from torchsmelt.dialects.text import parse
from torchsmelt.dialects.text.file_kinds import MANIFEST, FileKind, kind_of
from torchsmelt.dialects.text.source import map_file
from torchsmelt.dialects.text.weights import as_arrays, read_weights, write_weights
from torchsmelt.dialects.torch.literals import TensorLiteral
from torchsmelt.dialects.torch.literals.parsing import Blob
from torchsmelt.options import Options
from torchsmelt.storage.private_copies import copy_of_file
from torchsmelt.storage.sources import ModuleSource, Source, text_and_weights

VERSION = 1

_IR = "torchsmelt/ir"
_STATE = "state/"
_WEIGHT = "weight/"


def save(
    path: str | os.PathLike[str], source: Source, options: Options, state: Mapping[str, Array]
) -> None:
    text, weights = text_and_weights(source.module())
    tensors = {
        _IR: _bytes_literal(text),
        **{_WEIGHT + key: weight for key, weight in weights.items()},
        **{_STATE + name: TensorLiteral.of(array) for name, array in state.items()},
    }
    checksums = {name: _checksum(tensor.chunks()) for name, tensor in tensors.items()}
    manifest = {"version": VERSION, "options": asdict(options), "crc32": checksums}
    write_weights({MANIFEST: _bytes_literal(json.dumps(manifest)), **tensors}, Path(path))


def is_saved(path: object) -> bool:
    """Whether it begins as a saved program does. It may still be damaged."""
    # Path.is_file raises if the name is too long.
    if not (isinstance(path, str | os.PathLike) and os.path.isfile(path)):  # noqa: PTH113
        return False
    return kind_of(map_file(Path(path))) is FileKind.SAVED


def read(path: str | os.PathLike[str]) -> tuple[ModuleSource, Options, dict[str, Array]]:
    blobs = read_weights(copy_of_file(Path(path)), path)
    try:
        manifest = json.loads(bytes(blobs.pop(MANIFEST).data))
        if manifest["version"] != VERSION:
            versions = f"version {manifest['version']}, and this torchsmelt reads version {VERSION}"
            raise CompileError(Diagnostic(f"{path} is saved in {versions}"))
        if manifest["crc32"] != {name: _checksum([blob.data]) for name, blob in blobs.items()}:
            raise CompileError(Diagnostic(f"{path} is damaged: a checksum does not match"))
        if unknown := set(manifest["options"]) - {option.name for option in fields(Options)}:
            names = ", ".join(sorted(unknown))
            raise CompileError(Diagnostic(f"{path} has options of a later torchsmelt: {names}"))
        options, text = Options.from_rows(manifest["options"]), bytes(blobs[_IR].data).decode()
    except (ValueError, LookupError, TypeError, RecursionError):
        raise CompileError(Diagnostic(f"{path} is damaged: its manifest is malformed")) from None
    module = parse(text, str(path), weights=_under(_WEIGHT, blobs))
    state = as_arrays(_under(_STATE, blobs))
    return ModuleSource(module), options, state


def _bytes_literal(text: str) -> TensorLiteral:
    return TensorLiteral.of(np.frombuffer(text.encode(), np.uint8))


def _checksum(chunks: Iterable[memoryview]) -> int:
    checksum = 0
    for chunk in chunks:
        checksum = zlib.crc32(chunk, checksum)
    return checksum


def _under(prefix: str, blobs: Mapping[str, Blob]) -> dict[str, Blob]:
    return {key.removeprefix(prefix): blob for key, blob in blobs.items() if key.startswith(prefix)}
