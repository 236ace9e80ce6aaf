"""Messages about a user's program, and the error that carries them."""

from __future__ import annotations

import linecache
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.dialects.builtin import (
    UNKNOWN_LOC,
    ArrayAttr,
    CallSiteLoc,
    FileLineColLoc,
    FusedLoc,
    IntAttr,
    LocationAttr,
    NameLoc,
    NoneAttr,
    StringAttr,
    UnregisteredOp,
)
from xdsl.ir import Attribute, Operation

_EXCERPT_WIDTH = 160
_WORD = re.compile(r"[%@!#^\"]?[\w$.]+\"?")
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


class Position(NamedTuple):
    filename: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.filename}:{self.line}:{self.column}"


class SourceName(str):
    """A file name that remembers the text, so that a diagnostic can quote standard input too."""

    text = ""
    first_line = 1

    def quote(self, line: int) -> str:
        offset = line - self.first_line
        lines = self.text.split("\n", offset + 1)
        return lines[offset] if 0 <= offset < len(lines) else ""


@dataclass(frozen=True)
class Diagnostic:
    """One complaint. A note is a sentence, or a diagnostic if it has a place of its own."""

    message: str
    location: LocationAttr = UNKNOWN_LOC
    notes: Sequence[str | Diagnostic] = ()
    severity: str = "error"

    @property
    def position(self) -> Position | None:
        if (place := _file_location(self.location)) is None:
            return None
        return Position(place.filename.data, place.line.data, place.column.data)

    def __str__(self) -> str:
        lines = [f"{self.severity}: {self.message}"]
        if place := _file_location(self.location):
            lines = [f"{self.position}: {lines[0]}", *_excerpt(place)]
        for note in self.notes:
            if isinstance(note, str):
                note = Diagnostic(note)
            lines.append(str(Diagnostic(note.message, note.location, note.notes, "note")))
        return _UNPRINTABLE.sub("\ufffd", "\n".join(lines))


class CompileError(Exception):
    """A program is refused. Each of `diagnostics` gives a place and a cause."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = diagnostics

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


def diagnostic_at(op: Operation, message: str, *notes: str | Diagnostic) -> Diagnostic:
    return Diagnostic(f"{source_name(op)}: {message}", op.location, notes)


def error_at(op: Operation, message: str, *notes: str | Diagnostic) -> CompileError:
    return CompileError(diagnostic_at(op, message, *notes))


def file_location(filename: str | StringAttr, line: int, column: int) -> FileLineColLoc:
    """A `FileLineColLoc`, made without xDSL's checks, which cost more than parsing an op."""
    location = object.__new__(FileLineColLoc)
    line_attr, column_attr = object.__new__(IntAttr), object.__new__(IntAttr)
    line_attr.__dict__["data"], column_attr.__dict__["data"] = line, column
    name = StringAttr(filename) if isinstance(filename, str) else filename
    location.__dict__.update(filename=name, line=line_attr, column=column_attr)
    return location


def derived_location(op: Operation) -> LocationAttr:
    """The location for ops that replace `op`: its place, named for the op that the user wrote."""
    if _recorded_name(op.location):
        return op.location
    return NameLoc(StringAttr(source_name(op)), op.location)


def source_name(op: Operation) -> str:
    """The name of the op that the user wrote, and from which `op` came."""
    if recorded := _recorded_name(op.location):
        return recorded
    if op.name == "torch.operator" and isinstance(name := op.properties.get("name"), StringAttr):
        return "torch." + name.data.removeprefix("torch.")
    return op.op_name.data if isinstance(op, UnregisteredOp) else op.name


def _recorded_name(location: LocationAttr) -> str | None:
    if isinstance(location, NameLoc) and location.desc.data.startswith("torch."):
        return location.desc.data
    return None


def inner_locations(location: Attribute) -> tuple[Attribute, ...]:
    match location:
        case NameLoc(location=inner):
            return () if isinstance(inner, NoneAttr) else (inner,)
        case CallSiteLoc(callee=callee, caller=caller):
            return callee, caller
        case FusedLoc(locations=ArrayAttr(data=parts)):
            return tuple(parts)
    return ()


def _file_location(location: Attribute) -> FileLineColLoc | None:
    pending = [location]
    while pending:
        if isinstance(place := pending.pop(), FileLineColLoc):
            return place
        pending += reversed(inner_locations(place))
    return None


def _excerpt(place: FileLineColLoc) -> list[str]:
    """The source line, cut down if it is long, and a mark under the word at `place`."""
    filename, start = place.filename.data, max(place.column.data - 1, 0)
    if isinstance(filename, SourceName):
        line = filename.quote(place.line.data)
    elif filename.endswith(".py") and filename.isprintable():
        line = linecache.getline(filename, place.line.data)
    else:
        return []
    line = line.rstrip().replace("\t", " ")
    if not line or start > len(line):
        return []
    if start > _EXCERPT_WIDTH // 2 and len(line) > _EXCERPT_WIDTH:
        line, start = "..." + line[start - 40 :], 43
    if len(line) > _EXCERPT_WIDTH:
        line = line[:_EXCERPT_WIDTH] + "..."
    word = _WORD.match(line, start)
    return [line, " " * start + "^".ljust(len(word[0]) if word else 1, "~")]
