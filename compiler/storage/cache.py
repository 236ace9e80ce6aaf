"""A folder of compiled programs. No fault of the folder or of a file in it reaches the caller.

An entry holds its arrays, each on a cache line, then a pickled record, then a trailer that finds
and checks the record. It is written under another name and renamed, so nobody sees half of it.
"""

import hashlib
import os
import pickle
import re
import struct
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from platformdirs import user_cache_path

from torchsmelt.dialects.core.arrays import CACHE_LINE, Array, aligned_empty
from torchsmelt.dialects.core.limits import MAX_CACHE_BYTES

_TRAILER = struct.Struct("<Q32s")
_OUR_FILE = re.compile(r"[0-9a-f]{64}\.(entry|[0-9a-f]{16}\.draft)")
_ABANDONED_SECONDS = 600

_UNITS = 16384
"""Sizes are counted in this many parts of the capacity, which also bounds the count of entries."""

_SLACK_UNITS = _UNITS // 16
"""How much is written between two scans of the folder."""


def default_folder() -> Path | None:
    """Where the platform keeps a user's caches. None if the user has no home."""
    with suppress(RuntimeError):
        return user_cache_path("torchsmelt", appauthor=False)
    return None


@dataclass(frozen=True)
class Cache:
    folder: Path
    capacity: int = MAX_CACHE_BYTES

    def fetch(self, key: str, digest: Callable[[], str]) -> tuple[Any, list[Array]] | None:
        """The record and arrays under `key`, if they were stored with this digest."""
        path = self.folder / f"{key}.entry"
        try:
            contents = _read(path)
        except OSError:
            return None
        if len(contents) < _TRAILER.size:
            return None
        start, seal = _TRAILER.unpack(contents[-_TRAILER.size :].tobytes())
        pickled = contents[start : -_TRAILER.size].data
        if _seal(key, pickled) != seal:
            return None
        stored_digest, spans, checksum, record = pickle.loads(pickled)
        if start % CACHE_LINE or checksum != _checksum(contents[:start]):
            return None
        if stored_digest != digest():
            return None
        with suppress(OSError):
            os.utime(path)
        return record, [contents[begin:end] for begin, end in spans]

    def store(
        self, key: str, arrays: Sequence[Array], finish: Callable[[], tuple[str, Any]]
    ) -> None:
        """Write the arrays of bytes at once, and the digest and record when `finish` gives them."""
        nbytes = sum({id(array): array.nbytes for array in arrays}.values())
        if self._units(nbytes) > _UNITS - _SLACK_UNITS:
            return
        draft = self.folder / f"{key}.{os.urandom(8).hex()}.draft"
        try:
            with suppress(OSError):
                self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._reserve(nbytes)
                with open(draft, "xb", opener=_open_private) as file:
                    spans, checksum = _write_arrays(file, arrays)
                    digest, record = finish()
                    pickled = pickle.dumps((digest, spans, checksum, record))
                    file.write(pickled + _TRAILER.pack(file.tell(), _seal(key, pickled)))
                    extra = self._units(file.tell()) - self._units(nbytes)
                draft.replace(self.folder / f"{key}.entry")
                if extra:
                    self._reserve(extra * self.capacity // _UNITS)
        finally:
            with suppress(OSError):
                draft.unlink()

    def _units(self, nbytes: int) -> int:
        return max(-(-nbytes * _UNITS // self.capacity), 1)

    def _reserve(self, nbytes: int) -> None:
        """The ledger's length is the count of units written since the folder was last scanned."""
        with (self.folder / "torchsmelt.ledger").open("ab", buffering=0) as ledger:
            ledger.write(bytes(units := self._units(nbytes)))
            if ledger.tell() > _SLACK_UNITS:
                self._evict(_UNITS - _SLACK_UNITS - units)
                ledger.truncate(0)

    def _evict(self, room: int) -> None:
        """Keep the most recently used entries that fit, and the drafts that may be in progress."""
        files = []
        with os.scandir(self.folder) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    if _OUR_FILE.fullmatch(entry.name):
                        files.append((entry.stat().st_mtime, entry.stat().st_size, entry.path))
        for used, nbytes, path in sorted(files, reverse=True):
            is_abandoned = path.endswith(".draft") and used < time.time() - _ABANDONED_SECONDS
            room -= 0 if is_abandoned else self._units(nbytes)
            if room < 0 or is_abandoned:
                with suppress(OSError):
                    Path(path).unlink()


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _read(path: Path) -> Array:
    """A map would change with the file, and kill the process if the file were cut short."""
    with path.open("rb") as file:
        status = os.fstat(file.fileno())
        if hasattr(os, "geteuid") and status.st_uid not in (0, os.geteuid()):
            raise PermissionError("an entry holds code, and this one is another user's")
        contents = aligned_empty([status.st_size], np.uint8)
        return contents[: file.readinto(contents.data)]


def _write_arrays(file: BinaryIO, arrays: Sequence[Array]) -> tuple[list[tuple[int, int]], int]:
    spans: dict[int, tuple[int, int]] = {}
    checksum = 0
    for array in arrays:
        if id(array) not in spans:
            spans[id(array)] = file.tell(), file.tell() + array.nbytes
            whole = array.nbytes - array.nbytes % CACHE_LINE
            tail = np.pad(array[whole:], (0, -array.nbytes % CACHE_LINE))
            for part in (array[:whole], tail):
                file.write(part.data)
                checksum += _checksum(part)
    return [spans[id(array)] for array in arrays], checksum % 2**64


def _checksum(contents: Array) -> int:
    """A sum runs at the speed of memory, and finds the holes that a power cut leaves."""
    return int(contents.view(np.uint64).sum())


def _seal(key: str, pickled: bytes | memoryview) -> bytes:
    seal = hashlib.sha256(key.encode())
    seal.update(pickled)
    return seal.digest()
