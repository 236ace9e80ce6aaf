"""Copies of files and weights that nothing else can change, kept out of memory if they are large.

A large copy is mapped from a temporary file with no name, which ends with the process.
"""

import io
import mmap
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

import numpy as np

from torchsmelt.dialects.core.arrays import CACHE_LINE, Array
from torchsmelt.dialects.text.file_kinds import Contents
from torchsmelt.dialects.text.source import map_file
from torchsmelt.dialects.torch.literals import TensorLiteral

_LEAST_MAPPED_BYTES = 4 << 20
"""A map holds a file descriptor, and a process may have thousands of small programs."""

_CHUNK_BYTES = 1 << 20


def copy_of_file(path: str | os.PathLike[str]) -> Contents:
    """A map of the file itself would change with it, and kill the process if it were cut short."""
    if path == "-" or not Path(path).is_file():
        return map_file(os.fspath(path))

    def chunks() -> Iterator[bytes]:
        with Path(path).open("rb") as file:
            yield from iter(lambda: file.read(_CHUNK_BYTES), b"")

    return _copy(chunks, Path(path).stat().st_size)


def copies_of_arrays(arrays: Sequence[Array]) -> list[Array]:
    """Read-only arrays of equal value. A broadcast stays one, and a uniform array becomes one."""
    arrays = [
        np.broadcast_to(x.flat[:1].reshape(()), x.shape) if TensorLiteral.of(x).is_splat else x
        for x in arrays
    ]
    parts = [array[(*(slice(None if s else 1) for s in array.strides), ...)] for array in arrays]
    starts = [0, *accumulate(part.nbytes + -part.nbytes % CACHE_LINE for part in parts)]

    def chunks() -> Iterator[bytes | memoryview]:
        for part in parts:
            yield from TensorLiteral.of(part).chunks()
            yield bytes(-part.nbytes % CACHE_LINE)

    data = np.frombuffer(_copy(chunks, starts[-1]), np.uint8)
    return [
        np.broadcast_to(data[at : at + part.nbytes].view(part.dtype).reshape(part.shape), a.shape)
        for a, part, at in zip(arrays, parts, starts, strict=False)
    ]


def _copy(chunks: Callable[[], Iterable[bytes | memoryview]], nbytes: int) -> Contents:
    if nbytes >= _LEAST_MAPPED_BYTES:
        # With no room for a temporary file, the copy goes in memory.
        with suppress(OSError, ValueError), tempfile.TemporaryFile() as file:
            file.writelines(chunks())
            file.flush()
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    memory = io.BytesIO()
    memory.writelines(chunks())
    return memory.getvalue()
