"""smelt-import: write a `torch.export` archive in the torch dialect."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import TYPE_CHECKING

import click

from torchsmelt.dialects.diagnostics import CompileError, Diagnostic
from torchsmelt.dialects.text.file_kinds import FileKind, kind_of
from torchsmelt.dialects.text.output_files import atomic_output
from torchsmelt.dialects.text.source import map_file
from torchsmelt.tools.command import Command
from torchsmelt.tools.progress import Progress

if TYPE_CHECKING:
    from torch.export import ExportedProgram

# Not a docstring, which python -OO would discard.
_HELP = """Write ARCHIVE, a .pt2 file from torch.export.save, in the torch dialect.

PyTorch reads the archive, and may unpickle parts of it: import only files that you trust.
"""


@click.command(
    "smelt-import",
    help=_HELP,
    cls=Command,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.argument("archive", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, allow_dash=True),
    default="-",
    help="Write the IR here, instead of to standard output.",
)
@click.option(
    "--weights",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Keep the weights in this .safetensors file, and only their names in the IR.",
)
@click.option(
    "--mlir-print-debuginfo", is_flag=True, help="Give each op's place in the Python source."
)
@click.version_option(package_name="torchsmelt")
def main(archive: Path, output: str, weights: Path | None, mlir_print_debuginfo: bool) -> None:
    from torchsmelt.dialects.text import save_weights, write_text

    with Progress(f"reading {archive}") as progress:
        exported = _load(archive)
        from torchsmelt.frontend.pytorch.exported import import_program

        progress.activity = "importing"
        module = import_program(exported, keep_undefined=True)
    with atomic_output(output) as file:
        write_text(module, file, resources=weights is None, debuginfo=mlir_print_debuginfo)
        if weights:
            save_weights(module, weights)


def _load(archive: Path) -> ExportedProgram:
    try:
        import torch
    except ImportError:
        message = "smelt-import needs PyTorch"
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
