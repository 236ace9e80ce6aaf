"""Messages about a user's program, and the error that carries them."""

from __future__ import annotations

import linecache
import re
import sys
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Operation

_EXCERPT_WIDTH = 160
_LIBRARIES = {"torchsmelt", "xdsl", "numpy", "torch", *sys.stdlib_module_names}
_WORD = re.compile(r"[%@!#^\"]?[\w$.]+\"?")
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


class Position(NamedTuple):
    filename: str
    line: int
    column: int

    def __str__(self) -> str:
        """Line 0 stands for a file that has no lines."""
        return f"{self.filename}:{self.line}:{self.column}" if self.line else self.filename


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
    location: builtin.LocationAttr = builtin.UNKNOWN_LOC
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


def users_frame(error: BaseException) -> traceback.FrameSummary | None:
    """The innermost call that led to the error and is not in the compiler or its libraries."""
    modules = (f.f_globals.get("__name__", "") for f, _ in traceback.walk_tb(error.__traceback__))
    frames = zip(modules, traceback.extract_tb(error.__traceback__), strict=False)
    own = [frame for module, frame in frames if module.partition(".")[0] not in _LIBRARIES]
    return own[-1] if own else None


def fault_place(error: BaseException) -> str:
    """The file and line of a Python error: in a plug-in's code, if it came through any."""
    frame = users_frame(error) or traceback.extract_tb(error.__traceback__)[-1]
    return f"{frame.filename}:{frame.lineno}"


def describe_fault(error: BaseException) -> str:
    summary = f"{type(error).__name__}: {error} (at {fault_place(error)})"
    return "\n".join([summary, *getattr(error, "__notes__", ())])


def file_location(
    filename: str | builtin.StringAttr, line: int, column: int
) -> builtin.FileLineColLoc:
    """A `FileLineColLoc`, made without xDSL's checks, which cost more than parsing an op."""
    location = object.__new__(builtin.FileLineColLoc)
    line_attr, column_attr = object.__new__(builtin.IntAttr), object.__new__(builtin.IntAttr)
    line_attr.__dict__["data"], column_attr.__dict__["data"] = line, column
    name = builtin.StringAttr(filename) if isinstance(filename, str) else filename
    location.__dict__.update(filename=name, line=line_attr, column=column_attr)
    return location


def derived_location(op: Operation) -> builtin.LocationAttr:
    """The location for ops that replace `op`: its place, named for the op that the user wrote."""
    if _recorded_name(op.location):
        return op.location
    return builtin.NameLoc(builtin.StringAttr(source_name(op)), op.location)


def source_name(op: Operation) -> str:
    """The name of the op that the user wrote, and from which `op` came."""
    if recorded := _recorded_name(op.location):
        return recorded
    name = op.properties.get("name")
    if op.name == "torch.operator" and isinstance(name, builtin.StringAttr):
        return "torch." + name.data.removeprefix("torch.")
    return op.op_name.data if isinstance(op, builtin.UnregisteredOp) else op.name


def _recorded_name(location: builtin.LocationAttr) -> str | None:
    if isinstance(location, builtin.NameLoc) and location.desc.data.startswith("torch."):
        return location.desc.data
    return None


def inner_locations(location: Attribute) -> tuple[Attribute, ...]:
    match location:
        case builtin.NameLoc(location=inner):
            return () if isinstance(inner, builtin.NoneAttr) else (inner,)
        case builtin.CallSiteLoc(callee=callee, caller=caller):
            return callee, caller
        case builtin.FusedLoc(locations=builtin.ArrayAttr(data=parts)):
            return tuple(parts)
    return ()


def _file_location(location: Attribute) -> builtin.FileLineColLoc | None:
    pending = [location]
    while pending:
        if isinstance(place := pending.pop(), builtin.FileLineColLoc):
            return place
        pending += reversed(inner_locations(place))
    return None


def _excerpt(place: builtin.FileLineColLoc) -> list[str]:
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
