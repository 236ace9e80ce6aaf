"""Telling the kinds of input file apart by their contents, whatever they are named."""

import mmap
import re
from enum import Enum
from typing import TypeAlias

Contents: TypeAlias = bytes | mmap.mmap

MANIFEST = "torchsmelt/manifest"
"""The tensor that makes a safetensors file a saved program."""

_PROBE = 4096
_ZIP = rb"PK(?:\x03\x04|\x05\x06)"
_EXPORT = "export the model with torch.export, and pass the saved archive to smelt-import"


class FileKind(Enum):
    """A pattern for the bytes, and a description for a user who gave the file as MLIR text."""

    BYTECODE = rb"ML\xefR", "MLIR bytecode; give it to smelt-opt, smelt-run or parse_file"
    NPZ = _ZIP + rb".*\.npy", "an .npz archive of arrays; pass it to smelt-run as --input"
    EXPORT = (
        _ZIP + rb".*(archive_format|\.pt2|/models/|serialized_exported_program)",
        "a torch.export archive; turn it into text with `smelt-import FILE -o FILE.mlir`",
    )
    CHECKPOINT = _ZIP + rb".*\.pkl", f"a PyTorch .pt file; {_EXPORT}"
    ZIP = _ZIP, f"a zip archive; if it holds a PyTorch model, {_EXPORT}"
    # It begins with the length of its header, which may look like one of the signatures below.
    SAFETENSORS = rb".{4}\0{4}\{", "a safetensors file; pass it as --weights, beside the .mlir file"
    SAVED = SAFETENSORS[0], "a saved program; give it to smelt-run or torchsmelt.load"
    PICKLE = rb"\x80[\x02-\x05]", f"a PyTorch .pt file or another pickle; {_EXPORT}"
    ONNX = (
        rb"\x08[\x01-\x20][\x12\x1a\x22\x28\x32\x3a\x42]",
        "an ONNX model; turn it into text with `smelt-import FILE -o FILE.mlir`",
    )
    ORT = rb".{4}ORTM", "in ONNX Runtime's own format; use the .onnx file that it was made from"
    NPY = rb"\x93NUMPY", "a numpy array; pass it to smelt-run as --input"
    GZIP = rb"\x1f\x8b", "compressed with gzip; unpack it first"
    LFS = rb"version https://git-lfs", "a Git LFS pointer; fetch the real file with `git lfs pull`"

    def __init__(self, pattern: bytes, description: str) -> None:
        self.pattern, self.description = pattern, description


def kind_of(contents: Contents) -> FileKind | None:
    """None stands for text, or for a format that is not known."""
    # A zip archive lists its members at its end.
    ends = contents[:_PROBE] + contents[max(_PROBE, len(contents) - _PROBE) :]
    kind = next((kind for kind in FileKind if re.match(kind.pattern, ends, re.DOTALL)), None)
    header_end = 8 + int.from_bytes(ends[:4], "little")
    if kind is FileKind.SAFETENSORS and contents.find(f'"{MANIFEST}"'.encode(), 0, header_end) > 0:
        return FileKind.SAVED
    return kind
