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
from torchsmelt.dialects.text.file_kinds import FileKind, kind_of
from torchsmelt.dialects.text.source import map_file

if TYPE_CHECKING:
    from torch.export import ExportedProgram


def import_model(source: ExportedProgram | str | os.PathLike[str]) -> ModuleOp:
    """The module that smelt-import writes. Its weights are views of the model's own.

    Args:
        source: A `torch.export` program, or the path of a .pt2 archive of one. PyTorch may
            unpickle parts of an archive, so import only files that you trust.

    Raises:
        CompileError: The model cannot be written in the dialect.
        OSError: The file cannot be read.
    """
    exported = read_archive(Path(source)) if isinstance(source, str | os.PathLike) else source
    export = sys.modules.get("torch.export")
    if not (export and isinstance(exported, export.ExportedProgram)):
        hint = "; capture it with torch.export.export first" if callable(source) else ""
        raise TypeError(f"expected an ExportedProgram or a path, got {type(source).__name__}{hint}")
    from torchsmelt.frontend.pytorch.exported import import_program

    with collector_paused():
        return import_program(exported, keep_undefined=True)


def read_archive(archive: Path) -> ExportedProgram:
    try:
        import torch
    except ImportError:
        message = f"reading {archive} needs PyTorch"
        raise CompileError(Diagnostic(message, notes=["install torchsmelt[torch]"])) from None

    advice = "write one with torch.export.save(torch.export.export(model, inputs), path)"
    if kind_of(map_file(archive)) is not FileKind.EXPORT:
        raise CompileError(Diagnostic(f"{archive} is not a torch.export archive", notes=[advice]))
    logging.getLogger("torch.export").setLevel(logging.ERROR)  # It logs a failure's traceback.
    try:
        with archive.open("rb") as file:
            return torch.export.load(file)
    except Exception as error:
        cause = str(error.__context__ or error).strip().partition("\n")[0]
        raise CompileError(Diagnostic(f"PyTorch cannot read {archive}", notes=[cause])) from error
