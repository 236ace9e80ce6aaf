"""Atomic file output: write a draft, and rename it once it is complete."""

import os
import platform
import shutil
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

try:
    import fcntl
except ImportError:
    fcntl = None  # type: ignore[assignment]

_CHARACTERS_AT_A_TIME = 1 << 22

_DRAFT = ".smelt-"
_ABANDONED_SECONDS = 3600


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
    _remove_abandoned_drafts(target.parent)
    draft = target.with_name(f"{_DRAFT}{_host()}{os.urandom(4).hex()}")
    try:
        with _locked(draft):
            with draft.open("wb") as file:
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


def _remove_abandoned_drafts(folder: Path) -> None:
    """Remove what killed writers left. Another host's lock may not show, so its age decides."""
    with suppress(OSError):  # A folder that cannot be listed may still be written to.
        for draft in folder.glob(_DRAFT + "[0-9a-f]" * 16):
            with suppress(OSError):
                is_old = draft.stat().st_mtime < time.time() - _ABANDONED_SECONDS
                if is_old or (fcntl and draft.name.startswith(_DRAFT + _host())):
                    _remove_unless_locked(draft)


def _remove_unless_locked(draft: Path) -> None:
    if not fcntl:
        draft.unlink()  # Windows refuses while the writer has it open.
        return
    with draft.open("r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        draft.unlink()


@contextmanager
def _locked(draft: Path) -> Iterator[None]:
    """Hold a lock on a new draft, which the system drops if this process is killed."""
    while fcntl:
        with draft.open("xb") as file:
            with suppress(OSError):  # Where locks fail, nobody can take one to remove the draft.
                fcntl.flock(file, fcntl.LOCK_EX)
            if draft.exists():  # Until it was locked, it looked abandoned.
                yield
                return
    yield


def _host() -> str:
    return f"{zlib.crc32(os.fsencode(platform.node())):08x}"


def _is_stream(path: Path) -> bool:
    """Whether it must be written to rather than replaced: a device, a pipe or an open file."""
    return str(path).startswith(("/dev/std", "/dev/fd/")) or (path.exists() and not path.is_file())
