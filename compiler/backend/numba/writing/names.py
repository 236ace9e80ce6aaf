"""Python identifiers and comments made from users' text, which must never become code."""

from __future__ import annotations

import keyword
import re
from collections.abc import Iterable

_LONGEST_NAME = 48


class Names:
    """Hands out the identifiers of one Python scope, each of them once."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.taken = {*keyword.kwlist, *taken}
        self._counts: dict[str, int] = {}

    def fresh(self, hint: str) -> str:
        name = base = identifier(hint)
        while name in self.taken:
            self._counts[base] = self._counts.get(base, 1) + 1
            name = f"{base}_{self._counts[base]}"
        self.taken.add(name)
        return name

    def exact(self, name: str) -> str:
        """For a name that users will type: itself if Python allows, and else as near as can be."""
        if not (name.isascii() and name.isidentifier()) or name == "__debug__":
            name = identifier(name)
        while name in self.taken:
            name += "_"
        self.taken.add(name)
        return name


def identifier(text: str) -> str:
    name = "_".join(re.findall("[A-Za-z0-9]+", text))[:_LONGEST_NAME] or "value"
    return f"v{name}" if name[0].isdigit() else name


def comment(text: str) -> str:
    """One line. Python would take `coding:` for a declaration only in a file's first two."""
    return "# " + "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def quoted(text: str) -> str:
    """A string literal, in double quotes where that needs no more escapes."""
    literal = ascii(text)
    return literal if '"' in literal else f'"{literal[1:-1]}"'
