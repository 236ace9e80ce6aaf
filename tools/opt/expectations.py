"""`--verify-diagnostics`: holding diagnostics against a file's `expected-error` comments."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from xdsl.dialects.builtin import LocationAttr

from torchsmelt.dialects.diagnostics import CompileError, Diagnostic, SourceName, file_location

_EXPECTATION = re.compile(
    r"expected-(?P<severity>error|warning|remark|note)(?P<is_pattern>-re)? *"
    r"(?:@(?P<where>[+-][0-9]{1,9}|above|below|unknown))? *\{\{(?P<text>.*)\}\}\s*$"
)


@dataclass
class _Expectation:
    severity: str
    text: str
    pattern: re.Pattern[str]
    line: int | None
    comment: LocationAttr
    is_met: bool = False


def check_expectations(
    source: SourceName, diagnostics: Iterable[Diagnostic], *, only_expected: bool = False
) -> None:
    """Raise `CompileError` for each diagnostic not expected, and each one expected in vain."""
    expectations = list(_expectations(source))
    complaints = []
    for diagnostic, must_be_expected in _flattened(diagnostics):
        position = diagnostic.position
        line = position.line if position and position.filename == source else None
        matches = [
            expectation
            for expectation in expectations
            if (expectation.line, expectation.severity) == (line, diagnostic.severity)
            and expectation.pattern.search(diagnostic.message)
        ]
        if matches:
            min(matches, key=lambda expectation: expectation.is_met).is_met = True
        elif must_be_expected and not only_expected:
            message = f"unexpected {diagnostic.severity}: {diagnostic.message}"
            complaints.append(Diagnostic(message, diagnostic.location))
    complaints += [
        Diagnostic(f'expected {unmet.severity} "{unmet.text}" was not produced', unmet.comment)
        for unmet in expectations
        if not unmet.is_met
    ]
    if complaints:
        raise CompileError(*complaints)


def _flattened(diagnostics: Iterable[Diagnostic]) -> Iterator[tuple[Diagnostic, bool]]:
    """Each diagnostic and note, and whether a file has to expect it.

    A note with no place of its own only elaborates, so a test written for MLIR passes without it.
    """
    for diagnostic in diagnostics:
        yield diagnostic, True
        for note in diagnostic.notes:
            if isinstance(note, str):
                yield Diagnostic(note, diagnostic.location, severity="note"), False
            else:
                yield from _flattened([Diagnostic(note.message, note.location, note.notes, "note")])


def _expectations(source: SourceName) -> Iterator[_Expectation]:
    matches = {
        number: match
        for number, line in enumerate(source.text.split("\n"), source.first_line)
        if "expected-" in line and (match := _EXPECTATION.search(line))
    }
    for number, match in matches.items():
        comment = file_location(source, number, match.start() + 1)
        line: int | None = number
        match match["where"]:
            case "unknown":
                line = None
            case "above" | "below" as direction:
                while number in matches:
                    number += 1 if direction == "below" else -1
                line = number
            case offset:
                line = number + int(offset or 0)
        try:
            pattern = _pattern(match["text"], has_patterns=bool(match["is_pattern"]))
        except re.error as error:
            raise CompileError(Diagnostic(f"invalid regex: {error}", comment)) from None
        yield _Expectation(match["severity"], match["text"], pattern, line, comment)


def _pattern(text: str, *, has_patterns: bool) -> re.Pattern[str]:
    """Literal text, in which `{{...}}` holds a regular expression if `has_patterns`."""
    parts = re.split(r"\{\{(.*?)\}\}", text) if has_patterns else [text]
    pieces = (f"(?:{part})" if i % 2 else re.escape(part) for i, part in enumerate(parts))
    return re.compile("".join(pieces))
