"""Parsing, verifying and printing modules as torch-mlir's text or as MLIR bytecode."""

from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from torchsmelt.dialects.core.caching import collector_paused
from torchsmelt.dialects.text.context import new_context
from torchsmelt.dialects.text.extensions import HasDialects, reading_dialects
from torchsmelt.dialects.text.file_kinds import Contents, FileKind, kind_of
from torchsmelt.dialects.text.parsing.modules import ModuleParser
from torchsmelt.dialects.text.printing.printer import ModulePrinter, PrintOptions
from torchsmelt.dialects.text.source import as_utf8, map_file, read_text, reported_name, split_hex
from torchsmelt.dialects.text.verifier import verify
from torchsmelt.dialects.text.weights import read_weights, write_weights
from torchsmelt.dialects.torch.literals.parsing import Blob, Blobs

__all__ = [
    "new_context",
    "parse",
    "parse_file",
    "read_text",
    "save_weights",
    "to_text",
    "verify",
    "write_bytecode",
    "write_text",
]


def parse(
    text: str,
    filename: str = "<text>",
    *,
    allow_unregistered: bool = False,
    first_line: int = 1,
    weights: str | Path | dict[str, Blob] | Blobs | None = None,
    plugins: Iterable[HasDialects] = (),
) -> ModuleOp:
    """Read and verify a module, or raise a CompileError.

    `weights` holds the resources that the text leaves out, or names a .safetensors file of them.
    The text may use the dialects of `plugins`.
    """
    contents = text.encode(errors="surrogateescape")
    with reading_dialects(plugins):
        return _parse_utf8(contents, filename, blobs_of(weights), allow_unregistered, first_line)


def parse_file(
    path: str | Path,
    *,
    allow_unregistered: bool = False,
    weights: str | Path | None = None,
    plugins: Iterable[HasDialects] = (),
) -> ModuleOp:
    """As `parse`, for a file of text or bytecode. "-" is standard input.

    The text of the weights is never held. Those in bytecode are views of the mapped file.
    """
    with reading_dialects(plugins):
        return parse_contents(map_file(path), reported_name(path), weights, allow_unregistered)


def to_text(
    module: Operation,
    *,
    generic: bool = False,
    debuginfo: bool = False,
    elide_elements: int | None = None,
    elide_resources: int | None = None,
    resources: bool = True,
    local_scope: bool = False,
) -> str:
    """Print a module, or any other op, as torch-mlir does.

    A dense literal of over `elide_elements` elements is left out, and so is a resource of over
    `elide_resources` characters. Without `resources`, all keep their names but not their data.
    With `local_scope`, nothing is printed outside the op: no aliases and no resources.
    """
    options = PrintOptions(
        generic, debuginfo, elide_elements, elide_resources, resources, local_scope
    )
    return "".join(ModulePrinter(module, options).render())


def write_text(module: Operation, stream: IO[bytes], **options: Any) -> None:
    """As `to_text`, but a few megabytes at a time."""
    stream.writelines(
        piece.encode() for piece in ModulePrinter(module, PrintOptions(**options)).render()
    )


def write_bytecode(module: Operation, stream: IO[bytes], *, resources: bool = True) -> None:
    """Write MLIR bytecode. Without `resources`, they keep their names but not their data."""
    from torchsmelt.dialects.text.bytecode.writer import BytecodeWriter

    with collector_paused():
        stream.writelines(BytecodeWriter().file(module, resources))


def save_weights(module: Operation, path: str | Path) -> None:
    """Write the module's resources to a .safetensors file, under the names that its text uses."""
    printer = ModulePrinter(module, PrintOptions(elide_elements=0))
    printer.print_op(module)
    write_weights(printer.resources, path)


def blobs_of(weights: str | Path | dict[str, Blob] | Blobs | None) -> Blobs:
    if isinstance(weights, Blobs):
        return weights
    if weights is None or isinstance(weights, dict):
        return Blobs(dict(weights or {}))
    return Blobs(read_weights(map_file(Path(weights)), weights), weights_file=str(weights))


def parse_contents(
    contents: Contents,
    name: str,
    weights: str | Path | Blobs | None = None,
    allow_unregistered: bool = False,
) -> ModuleOp:
    """As `parse_file`, for the bytes of the file."""
    if kind_of(contents) is not FileKind.BYTECODE:
        return _parse_utf8(as_utf8(contents, name), name, blobs_of(weights), allow_unregistered)
    from torchsmelt.dialects.text.bytecode.reader import read_bytecode

    with collector_paused():
        module = read_bytecode(new_context(allow_unregistered), contents, name, blobs_of(weights))
        verify(module)
    return module


def _parse_utf8(
    contents: Contents,
    filename: str,
    blobs: Blobs,
    allow_unregistered: bool = False,
    first_line: int = 1,
) -> ModuleOp:
    text, blobs.strings = split_hex(contents)
    parser = ModuleParser(new_context(allow_unregistered), text, blobs, filename, first_line)
    with collector_paused():
        module = parser.read_module()
        verify(module)
    return module
