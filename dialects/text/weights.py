"""Reading and writing .safetensors files: weights beside a text, saved programs and arguments."""

# The safetensors package copies each tensor out of its map: a file of 128 MiB took 256 MiB to read
# with version 0.8. Here a tensor is a view, which takes no memory until it is touched.

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.diagnostics import CompileError, Diagnostic
from torchsmelt.dialects.text.file_kinds import Contents
from torchsmelt.dialects.text.output_files import atomic_output
from torchsmelt.dialects.torch.literals import TensorLiteral
from torchsmelt.dialects.torch.literals.dense import view_bytes
from torchsmelt.dialects.torch.literals.parsing import Blob

if TYPE_CHECKING:
    from torchsmelt.dialects.core.arrays import Array

_LENGTH_BYTES = 8
_ALIGNMENT = 64
_METADATA = "__metadata__"
_DTYPES = {
    "BOOL": DType.bool,
    **{f"U{bits}": DType[f"uint{bits}"] for bits in (8, 16, 32, 64)},
    **{f"I{bits}": DType[f"int{bits}"] for bits in (8, 16, 32, 64)},
    **{f"F{bits}": DType[f"float{bits}"] for bits in (16, 32, 64)},
    "BF16": DType.bfloat16,
    "C64": DType.complex64,
    "F8_E4M3": DType.float8_e4m3fn,
    "F8_E5M2": DType.float8_e5m2,
    "F8_E8M0": DType.float8_e8m0fnu,
}
_DTYPE_NAMES = {dtype: name for name, dtype in _DTYPES.items()}


def read_weights(contents: Contents, name: object) -> dict[str, Blob]:
    """The tensors of the safetensors file `name`, as views of its contents."""
    data = memoryview(contents)
    try:
        start = _LENGTH_BYTES + int.from_bytes(data[:_LENGTH_BYTES], "little")
        if start > len(data):
            raise ValueError("its header is longer than the file")
        header = json.loads(bytes(data[_LENGTH_BYTES:start]))
        entries = {key: entry for key, entry in header.items() if key != _METADATA}
        return {key: _blob(key, entry, data[start:]) for key, entry in entries.items()}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        cause = error if type(error) is ValueError else "its header is malformed"
        raise CompileError(Diagnostic(f"{name} is not a safetensors file: {cause}")) from None


def as_arrays(blobs: Mapping[str, Blob]) -> dict[str, Array]:
    """What `read_weights` gave, as read-only arrays."""
    return {
        name: view_bytes(blob.data, blob.shape or (), cast(DType, blob.dtype), splat=False)
        for name, blob in blobs.items()
    }


def write_weights(weights: Mapping[str, TensorLiteral], path: str | Path) -> None:
    """Replace the file in one step, since the weights may be mapped from it."""
    # With the widest elements first, every tensor is aligned although the format allows no gaps.
    ordered = sorted(weights.items(), key=lambda item: -item[1].dtype.itemsize)
    header, offset = {}, 0
    for key, weight in ordered:
        if weight.dtype not in _DTYPE_NAMES or key == _METADATA:
            raise CompileError(Diagnostic(f"safetensors cannot hold {key}, a {weight.type_text}"))
        span = [offset, offset := offset + weight.size * weight.dtype.itemsize]
        dtype = _DTYPE_NAMES[weight.dtype]
        header[key] = {"dtype": dtype, "shape": weight.shape, "data_offsets": span}
    encoded = json.dumps(header).encode()
    encoded += b" " * (-(_LENGTH_BYTES + len(encoded)) % _ALIGNMENT)
    with atomic_output(path) as file:
        file.write(len(encoded).to_bytes(_LENGTH_BYTES, "little") + encoded)
        for _, weight in ordered:
            file.writelines(weight.chunks())


def _blob(key: str, entry: Any, data: memoryview) -> Blob:
    if entry["dtype"] not in _DTYPES:
        raise ValueError(f"{key} has the unknown dtype {entry['dtype']}")
    dtype, shape, (start, end) = _DTYPES[entry["dtype"]], entry["shape"], entry["data_offsets"]
    if not all(type(number) is int and number >= 0 for number in (*shape, start, end)):
        raise ValueError(f"{key} has a bad shape or offset")
    if end > len(data) or end - start != math.prod(shape) * dtype.itemsize:
        raise ValueError(f"the data of {key} is cut short, or does not fit its shape")
    return Blob(data[start:end], None, tuple(shape), dtype)
