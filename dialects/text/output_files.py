"""Output files that appear whole or not at all."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

_CHARACTERS_AT_A_TIME = 1 << 22


@contextmanager
def atomic_output(path: str | Path) -> Iterator[BinaryIO]:
    """Open a file that replaces `path` only if the block succeeds. "-" is standard output."""
    if str(path) == "-":
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    if _is_stream(Path(path)):
        with Path(path).open("ab") as device:
            yield device
        return
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".smelt-{os.urandom(8).hex()}")
    try:
        with draft.open("xb") as file:
            yield file
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        if error.errno is not None and error.filename in (None, str(draft)):
            error.filename = str(path)
        raise
    finally:
        if draft.exists():
            draft.unlink()


def write_text(path: str | Path, text: str) -> None:
    """Write UTF-8 atomically, without holding a second copy of a large text."""
    with atomic_output(path) as file:
        for start in range(0, len(text), _CHARACTERS_AT_A_TIME):
            file.write(text[start : start + _CHARACTERS_AT_A_TIME].encode(errors="surrogateescape"))


def _is_stream(path: Path) -> bool:
    """Whether it must be written to rather than replaced: a device, a pipe or an open file."""
    return str(path).startswith(("/dev/std", "/dev/fd/")) or (path.exists() and not path.is_file())
