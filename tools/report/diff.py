"""The difference between two printings of a module, ignoring how values were renumbered."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

_VALUE_NAME = re.compile(r"%[\w$.-]+")
_WINDOW = 250


class Line(NamedTuple):
    kind: Literal["same", "removed", "added"]
    text: str


def diff_lines(old: Sequence[str], new: Sequence[str]) -> Iterator[Line]:
    """Every line of both texts, once if it is the same op on the same values."""
    new_name: dict[str, str] = {}
    old_end = new_end = 0
    nameless = [[_VALUE_NAME.sub("%", line) for line in text] for text in (old, new)]
    for i, j in _alike_lines(*nameless):
        defined = _defined_names(old[i])
        renaming = list(zip(_VALUE_NAME.findall(old[i]), _VALUE_NAME.findall(new[j]), strict=True))
        new_name.update(pair for pair in renaming if pair[0] in defined)
        # The uses of a value whose own line changed cannot be compared, so they pass.
        if all(new_name.get(before, after) == after for before, after in renaming):
            yield from (Line("removed", line) for line in old[old_end:i])
            yield from (Line("added", line) for line in new[new_end:j])
            yield Line("same", new[j])
            old_end, new_end = i + 1, j + 1
        if "func.func" in old[i]:
            new_name = dict(renaming)
    yield from (Line("removed", line) for line in old[old_end:])
    yield from (Line("added", line) for line in new[new_end:])


def _defined_names(line: str) -> list[str]:
    """The results of an op, or the arguments of a function or a block."""
    is_header = line.lstrip().startswith(("^", "func.func"))
    results = line.partition(" = ")[0] if line.lstrip().startswith("%") else ""
    return _VALUE_NAME.findall(line if is_header else results)


def _alike_lines(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Ascending pairs of equal lines. difflib is quadratic, so it sees a window at a time."""
    i = j = 0
    while i < len(old) and j < len(new):
        matcher = SequenceMatcher(None, old[i : i + _WINDOW], new[j : j + _WINDOW], autojunk=False)
        blocks = matcher.get_matching_blocks()[:-1]
        for a, b, size in blocks:
            yield from ((i + a + k, j + b + k) for k in range(size))
        if blocks:
            i, j = i + blocks[-1].a + blocks[-1].size, j + blocks[-1].b + blocks[-1].size
        elif len(old) - i > len(new) - j:
            i += _WINDOW
        else:
            j += _WINDOW
