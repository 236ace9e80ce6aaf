"""`--generate-checks`: the FileCheck lines that make a lit test of a run."""

import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import chain, count

_CHECK_LINE = re.compile(r"^[ \t]*// *(?:RUN|CHECK(?:-[A-Z]+)?):.*\n?", re.MULTILINE)
_TOKEN = re.compile(r'"(?:\\.|[^"\\])*"|%[\w$.-]+|.')
_PATTERN_OPENER = re.compile(r"\{(?=\{)|\[(?=\[)")
_LABEL = re.compile(r'\s*func\.func (?:\w+ )?@(?:"(?:\\.|[^"\\])*"|[\w$.-]+)\(')
_DEFINING_OP = re.compile(r'\s*%[^=(]* = "?([\w.]+)')
_FEW_VALUES = 8


def run_line(flags: Sequence[str]) -> str:
    """lit reads a percent sign as the start of a substitution."""
    quoted = shlex.join(flags).replace("%", "%%")
    return f"// RUN: {' '.join(filter(None, ['smelt-opt %s', quoted]))} | filecheck %s\n\n"


def lit_test(source: str, result: str) -> str:
    """The source, below checks for each line of the result in place of any that it had."""
    checks = "".join(f"// {line}\n" for line in _checks(result.partition("\n{-#")[0]))
    return f"{checks}{_CHECK_LINE.sub('', source).strip()}\n"


def _checks(result: str) -> Iterator[str]:
    captures = _Captures()
    for line in filter(str.strip, result.splitlines()):
        if label := _LABEL.match(line):
            captures = _Captures()
            yield f"CHECK-LABEL: {_literal(label[0].strip())}"
            yield f"CHECK-SAME:    {captures.pattern(line[label.end() :])}"
        elif line not in ("module {", "}"):
            yield f"CHECK:     {captures.pattern(line)}"


class _Captures:
    """The FileCheck variables of one function's values, named for the ops that define them."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}
        self._taken: set[str] = set()

    def pattern(self, line: str) -> str:
        defining = _DEFINING_OP.match(line)
        # With many values on a line, the usual wildcard would take exponential time to match.
        wildcard = ".*" if line.count("%") <= _FEW_VALUES else "[^ ]+"
        pattern, text = "", ""
        for token in _TOKEN.finditer(line):
            if token[0].startswith("%"):
                is_result = defining is not None and token.end() < defining.start(1)
                op = defining[1] if defining and is_result else None
                pattern += _literal(text) + self._variable(token[0], op, wildcard)
                text = ""
            else:
                text += token[0]
        return pattern + _literal(text)

    def _variable(self, value: str, op: str | None, wildcard: str) -> str:
        """Sibling regions use a name again, so a result is always captured anew."""
        if op is None and value in self._names:
            return f"%[[{self._names[value]}]]"
        stem = value[1:]
        if op and stem.isdigit():
            stem = op.removeprefix("torch.").split(".")[:2][-1]
        stem = re.sub(r"[\W_]+", "_", stem.replace("-", "_minus")).strip("_").upper()
        stem = stem if stem[:1].isalpha() else f"V{stem}"
        names = chain([stem], (f"{stem}_{number}" for number in count(1)))
        name = self._names[value] = next(name for name in names if name not in self._taken)
        self._taken.add(name)
        return f"%[[{name}:{wildcard}]]"


def _literal(text: str) -> str:
    """In a check, doubled braces and brackets would open a pattern."""
    return _PATTERN_OPENER.sub(lambda opener: "{{\\" + opener[0] + "}}", text)
