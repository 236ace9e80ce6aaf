"""What a program was compiled from, kept so that it can be saved or pickled later."""

from __future__ import annotations

import hashlib
import os
import sys
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from xdsl.dialects.builtin import ModuleOp

from torchsmelt.dialects.core.arrays import Array, bytes_of
from torchsmelt.dialects.diagnostics import CompileError, Diagnostic
from torchsmelt.dialects.text import parse, parse_file, verify
from torchsmelt.dialects.text.printing.printer import ModulePrinter, PrintOptions
from torchsmelt.dialects.torch.literals import TensorLiteral
from torchsmelt.dialects.torch.literals.parsing import Blob
from torchsmelt.passes.manager.module_hash import ModuleHasher, module_hash

Source: TypeAlias = "ModuleSource | FileSource"

_LEAST_FILE_BYTES = 4 << 20
_SAMPLES, _SAMPLE_BYTES = 64, 1024
_CHUNK_BYTES = 8 << 20


@dataclass(frozen=True)
class ModuleSource:
    """A module that nothing changes. Its copies share its weights."""

    original: ModuleOp

    borrowed: Sequence[tuple[str, Any, int]] = ()
    """The torch tensors that its weights are views of, each with its name and its version then."""

    def module(self) -> ModuleOp:
        for name, tensor, version in self.borrowed:
            if tensor._version != version:
                message = f"the weight {name} has been written to since it was compiled"
                raise CompileError(Diagnostic(f"{message}; compile the model again"))
        return self.original.clone()

    def sample(self) -> str:
        """Quick to find, and equal for equal sources. Places count, since errors quote them."""
        places = [Diagnostic("", op.location).position for op in self.original.walk()]
        return f"{ModuleHasher(sample_weights=True).hash(self.original)} {places}"

    def digest(self) -> str:
        """With `sample`, this tells any two sources apart."""
        return module_hash(self.original)

    def __reduce__(self) -> tuple[Any, ...]:
        return _reduced(self.module())


class FileSource:
    """A large file. It is read again when needed, so only packed weights stay in memory."""

    def __init__(self, path: str) -> None:
        self._path = path
        # An open file outlives its name, which may be a temporary one.
        self._descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)
        self._status = os.fstat(self._descriptor)

    def module(self) -> ModuleOp:
        self._require_unchanged()
        try:
            has_its_name = os.path.samestat(Path(self._path).stat(), self._status)
        except OSError:
            has_its_name = False
        module = parse_file(self._path if has_its_name else f"/dev/fd/{self._descriptor}")
        self._require_unchanged()
        return module

    def sample(self) -> str:
        return f"{self._path} {self._digest(self._status.st_size // _SAMPLES, _SAMPLE_BYTES)}"

    def digest(self) -> str:
        return self._digest(_CHUNK_BYTES, _CHUNK_BYTES)

    def __reduce__(self) -> tuple[Any, ...]:
        return _reduced(self.module())

    def _digest(self, step: int, length: int) -> str:
        digest = hashlib.sha256()
        for start in range(0, self._status.st_size, step):
            digest.update(os.pread(self._descriptor, length, start))
        self._require_unchanged()
        return digest.hexdigest()

    def _require_unchanged(self) -> None:
        now, then = os.fstat(self._descriptor), self._status
        if (now.st_size, now.st_mtime_ns) != (then.st_size, then.st_mtime_ns):
            raise CompileError(Diagnostic(f"{self._path} has been overwritten since it was opened"))


def source_of(
    given: object, weights: str | os.PathLike[str] | None = None, has_plugins: bool = False
) -> Source:
    if isinstance(given, str | os.PathLike):
        return _file_source(os.fspath(given), None if weights is None else Path(weights))
    if weights is not None:
        raise TypeError("weights= goes with the path of a file")
    if isinstance(given, ModuleOp):
        verify(given)
        return ModuleSource(given.clone())
    export = sys.modules.get("torch.export")
    if export and isinstance(given, export.ExportedProgram):
        from torchsmelt.frontend.pytorch.exported import import_program

        module = import_program(given, keep_undefined=has_plugins)
        parameters = given.named_parameters()
        borrowed = [(name, w, w._version) for name, w in parameters if not w.is_inference()]
        return ModuleSource(module, borrowed)
    raise TypeError(
        f"expected a path, a ModuleOp or an ExportedProgram, got {type(given).__name__}"
        + ("; capture it with torch.export.export first" if callable(given) else "")
    )


def text_and_weights(module: ModuleOp) -> tuple[str, dict[str, TensorLiteral]]:
    """The module's text, with its places, and the resources that the text only names."""
    printer = ModulePrinter(module, PrintOptions(debuginfo=True, resources=False))
    return "".join(printer.render()), printer.resources


def _file_source(path: str, weights: str | Path | None) -> Source:
    if "\n" in path and "func.func" in path:
        raise TypeError("expected a path, got the text of a module; pass it to parse first")
    is_large = Path(path).is_file() and Path(path).stat().st_size >= _LEAST_FILE_BYTES
    if is_large and not weights:
        return FileSource(path)
    return ModuleSource(parse_file(path, weights=weights))


def _reduced(module: ModuleOp) -> tuple[Any, ...]:
    text, weights = text_and_weights(module)
    arrays = {key: weight.array for key, weight in weights.items() if weight.array is not None}
    return _restored, (text, {key: bytes_of(array) for key, array in arrays.items()})


def _restored(text: str, weights: Mapping[str, Array]) -> ModuleSource:
    return ModuleSource(parse(text, weights={key: Blob(data) for key, data in weights.items()}))
