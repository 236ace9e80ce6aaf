"""Quoting and escaping of strings and symbol names in MLIR text."""

import re

_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_$.]*")
_NEEDS_ESCAPE = re.compile(rb'[^ -~]|["\\]')
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|.)")
_NAMED_ESCAPES = {b"n": b"\n", b"t": b"\t", b'"': b'"', b"\\": b"\\"}


def quoted(string: str) -> str:
    def escape(found: re.Match[bytes]) -> bytes:
        return b"\\\\" if found[0] == b"\\" else b"\\%02X" % ord(found[0])

    return f'"{_NEEDS_ESCAPE.sub(escape, string.encode(errors="surrogateescape")).decode()}"'


def unquoted(literal: str) -> str:
    """The contents of a well-formed literal. Bytes that are not UTF-8 become lone surrogates."""
    if "\\" not in literal:
        return literal[1:-1]

    def unescape(found: re.Match[bytes]) -> bytes:
        return _NAMED_ESCAPES.get(found[1]) or bytes([int(found[1], 16)])

    raw = literal[1:-1].encode(errors="surrogateescape")
    return _ESCAPE.sub(unescape, raw).decode(errors="surrogateescape")


def identifier_or_quoted(name: str) -> str:
    return name if _IDENTIFIER.fullmatch(name) else quoted(name)
