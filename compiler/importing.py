"""`import_model`: a model as a module in the torch dialect."""

from __future__ import annotations

import logging
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from xdsl.dialects.builtin import ModuleOp

from torchsmelt.dialects.core.caching import collector_paused
from torchsmelt.dialects.diagnostics import CompileError, Diagnostic
from torchsmelt.dialects.text.file_kinds import Contents, FileKind, kind_of
from torchsmelt.dialects.text.source import map_file

if TYPE_CHECKING:
    from torch.export import ExportedProgram


def import_model(source: ExportedProgram | str | os.PathLike[str]) -> ModuleOp:
    """The module that smelt-import writes. Its weights are views of the model's own.

    Args:
        source: A `torch.export` program, or the path of a .pt2 archive of one or of an ONNX model.
            PyTorch may unpickle parts of an archive, so import only those that you trust.

    Raises:
        CompileError: The model cannot be written in the dialect.
        OSError: The file cannot be read.
    """
    if not isinstance(source, str | os.PathLike):
        exported = source
    elif is_onnx(contents := map_file(Path(source)), name := os.fspath(source)):
        return import_onnx(contents, name, infer_types=True)
    else:
        exported = _read_archive(Path(source), contents)
    export = sys.modules.get("torch.export")
    if not (export and isinstance(exported, export.ExportedProgram)):
        hint = "; capture it with torch.export.export first" if callable(source) else ""
        raise TypeError(f"expected an ExportedProgram or a path, got {type(source).__name__}{hint}")
    from torchsmelt.frontend.pytorch.exported import import_program

    with collector_paused():
        return import_program(exported, keep_undefined=True)


def is_onnx(contents: Contents, name: str) -> bool:
    """Protobuf has no signature, so a file of no known kind goes by its name."""
    kind = kind_of(contents)
    return kind is FileKind.ONNX or (kind is None and name.lower().endswith(".onnx"))


@collector_paused()
def import_onnx(
    contents: Contents, name: str, infer_types: bool, for_linking: bool = False
) -> ModuleOp:
    try:
        import onnx  # noqa: F401
    except ImportError:
        message = f"reading {name} needs the onnx package"
        raise CompileError(Diagnostic(message, notes=["install torchsmelt[onnx]"])) from None
    from torchsmelt.frontend.onnx.model import import_file

    return import_file(contents, Path(name), infer_types, for_linking)


def _read_archive(archive: Path, contents: Contents) -> ExportedProgram:
    if (kind := kind_of(contents)) is not FileKind.EXPORT:
        notes = [f"it is {kind.description}"] if kind else []
        notes += ["write one with torch.export.save(torch.export.export(model, inputs), path)"]
        message = f"{archive} is not a torch.export archive or an ONNX model"
        raise CompileError(Diagnostic(message, notes=notes))
    try:
        import torch
    except ImportError:
        message = f"reading {archive} needs PyTorch"
        raise CompileError(Diagnostic(message, notes=["install torchsmelt[torch]"])) from None
    logging.getLogger("torch.export").setLevel(logging.ERROR)  # It logs a failure's traceback.
    try:
        with archive.open("rb") as file:
            return torch.export.load(file)
    except Exception as error:
        cause = str(error.__context__ or error).strip().partition("\n")[0]
        raise CompileError(Diagnostic(f"PyTorch cannot read {archive}", notes=[cause])) from error
