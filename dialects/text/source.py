"""Reading an MLIR file: its encoding, line ends and colour codes, and its long hex strings."""

import codecs
import mmap
import re
import sys
from pathlib import Path

from torchsmelt.dialects.diagnostics import CompileError, Diagnostic
from torchsmelt.dialects.text.file_kinds import Contents, kind_of

STANDARD_INPUT = "<stdin>"
RESOURCE_HEADER_DIGITS = 8

_LONG_HEX = 256
_HEX_PIECE = 1 << 15
_PROBE = 4096
_BEFORE_HEX = re.compile(rb"(?:dense\s*<|(:))\s*\Z")
_COLOUR_CODE = re.compile(rb"\x1b\[[0-9;]*[mK]")
_DUMP_HEADER = re.compile(
    r"^[ \t]*(?:// -----// |(?:// )?\*\*\* )IR Dump (?:After|Before)\b.*", re.M
)
_WIDE_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def map_file(path: str | Path) -> Contents:
    """The bytes of a file, which are read as they are touched, or of standard input for "-"."""
    if path == "-":
        return sys.stdin.buffer.read()
    with Path(path).open("rb") as file:
        try:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        except (OSError, ValueError):  # A pipe, or an empty file.
            return file.read()


def reported_name(path: str | Path) -> str:
    return STANDARD_INPUT if path == "-" else str(path)


def read_text(path: str | Path) -> str:
    """The text of a file, or of standard input for "-", whatever its encoding and line ends."""
    return text_of(map_file(path), reported_name(path))


def text_of(contents: Contents, name: str) -> str:
    return _decode(as_utf8(contents, name)[:]).removeprefix("\ufeff")


def split_hex(contents: Contents) -> tuple[str, dict[int, memoryview]]:
    """The text without its long hex strings, and their bytes by where each string begins.

    A resource's header stays in the text, so that the bytes after it are aligned.
    """
    pieces: list[str] = []
    strings: dict[int, memoryview] = {}
    taken = length = 0
    end = contents.find(b'"')
    while end >= 0:
        start, end = end, contents.find(b'"', end + 1)
        if end - start < _LONG_HEX or contents[start : start + 3] != b'"0x':
            continue
        if not (before := _BEFORE_HEX.search(contents[max(start - 32, 0) : start])):
            continue
        digits = start + 3 + RESOURCE_HEADER_DIGITS * bool(before[1])
        if (data := _from_hex(memoryview(contents)[digits:end])) is None:
            continue  # The parser reports it, with its place.
        pieces += [_decode(contents[taken:start]), _decode(contents[start:digits])]
        strings[length + len(pieces[-2])] = data
        length += len(pieces[-2]) + len(pieces[-1])
        release_pages(contents, taken, end)
        taken = end
    pieces.append(_decode(contents[taken:]))
    return "".join(pieces), strings


def _from_hex(digits: memoryview) -> memoryview | None:
    """Four times as fast as `binascii`, by vector operations on pieces that fit in cache."""
    import numpy as np

    from torchsmelt.dialects.core.arrays import aligned_empty

    if len(digits) % 2:
        return None
    characters, data = np.frombuffer(digits, np.uint8), aligned_empty([len(digits) // 2], np.uint8)
    for start in range(0, len(data), _HEX_PIECE):
        piece = characters[2 * start : 2 * (start + _HEX_PIECE)]
        number, letter = piece - ord("0"), (piece | 0x20) - ord("a")
        if not ((number < 10) | (letter < 6)).all():
            return None
        pairs = np.minimum(number, letter + 10).view("<u2")
        # The product holds the first digit in bits 12-15 and the second in bits 8-11.
        data[start : start + _HEX_PIECE] = (pairs * 0x1001) >> 8
    return data.data


def start_of_last_dump(text: str) -> int:
    """Where to begin reading: in a listing of IR dumps, only the last is the program."""
    headers = list(_DUMP_HEADER.finditer(text)) if "IR Dump " in text else []
    return headers[-1].end() if headers else 0


def _decode(data: bytes) -> str:
    text = _COLOUR_CODE.sub(b"", data).decode(errors="surrogateescape")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def release_pages(contents: Contents, start: int, end: int) -> None:
    """Keep the pages that have been read from counting towards the process's memory."""
    if isinstance(contents, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        start -= start % mmap.PAGESIZE
        contents.madvise(mmap.MADV_DONTNEED, start, end - start)


def as_utf8(contents: Contents, name: str) -> Contents:
    """The text of a file as UTF-8. A file that is not text is refused by its kind."""
    head = contents[:_PROBE]
    if kind := kind_of(contents):
        raise CompileError(Diagnostic(f"{name} is not MLIR text: it is {kind.description}"))
    encoding = next((wide for mark, wide in _WIDE_MARKS.items() if head.startswith(mark)), None)
    if encoding is None and b"\0" in head:
        if re.match(rb"([\t-~]\0){4}", head):
            encoding = "utf-16-le"
        elif re.match(rb"(\0[\t-~]){4}", head):
            encoding = "utf-16-be"
        else:
            raise CompileError(Diagnostic(f"{name} is not MLIR text: it is a binary file"))
    if encoding:
        return str(contents, encoding, "replace").encode()
    return contents[len(codecs.BOM_UTF8) :] if head.startswith(codecs.BOM_UTF8) else contents
