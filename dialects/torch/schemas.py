"""The signatures of PyTorch's operators, read from a generated table as they are asked for."""

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from torchsmelt.dialects.core.caching import lazy

_ALIAS = re.compile(r"\(([a-z*][a-z|*]*)(!?)( -> [^)]*)?\)")
_LENGTH = re.compile(r"\[(\d+)\]")
_ITEM = re.compile(r'"(?:\\.|[^"\\])*"|[][(),]|[^][(),"]+')
_NAME = re.compile(r"(.*[^,]) (\w+)")
_SYMBOLIC = re.compile(r"Sym(Int|Bool|Float)")


@dataclass(frozen=True)
class Argument:
    """An argument or a result. A result's name may be empty."""

    name: str
    type: str
    """As in PyTorch, less lengths, aliases and `Sym`: "Tensor?[]", "int[]?", "ScalarType"."""
    length: int | None = None
    """The N of `int[N]`: a single number stands for N copies."""
    has_default: bool = False
    default: Any = None
    """A list's default is a tuple, and a dtype's is its number."""
    keyword_only: bool = False
    alias: str | None = None
    """Arguments and results with the same letter here may share memory."""
    is_written: bool = False

    @property
    def is_list(self) -> bool:
        return self.type.rstrip("?").endswith("[]")

    @property
    def base(self) -> str:
        """The type without its `?` and `[]`."""
        return self.type.rstrip("?[]")

    @property
    def is_out(self) -> bool:
        return self.keyword_only and self.is_written


@dataclass(frozen=True, eq=False)
class Schema:
    name: str
    """Such as "aten.add.Tensor", or "aten.relu" for a default overload."""
    arguments: tuple[Argument, ...]
    results: tuple[Argument, ...]
    tags: frozenset[str]
    more_arguments: bool
    """Whether any number of further operands may follow."""
    more_results: bool
    signature: str

    def __str__(self) -> str:
        return self.name + self.signature

    @property
    def in_torch_mlir(self) -> bool:
        return "torch_mlir" in self.tags

    @property
    def is_random(self) -> bool:
        return "nondeterministic_seeded" in self.tags

    @lazy
    def is_mutating(self) -> bool:
        return any(argument.is_written for argument in self.arguments)

    @lazy
    def is_view(self) -> bool:
        """Whether a result may share memory with an argument, and nothing is written."""
        return not self.is_mutating and any(result.alias for result in self.results)


def schema_names() -> tuple[str, ...]:
    return tuple(_table())


def find_schema(name: str) -> Schema | None:
    """The schema of an op named as in "aten.add.Tensor"."""
    return _schema(name) if name in _table() else None


def overloads(name: str) -> tuple[str, ...]:
    """The names of all overloads of an op such as "aten.add"."""
    return _families().get(name, ())


def parse_schema(name: str, signature: str, tags: frozenset[str] = frozenset()) -> Schema:
    """Read a signature such as "(Tensor self, int dim=0) -> Tensor"."""
    arguments, _, results = signature.rpartition(") -> ")
    inputs = _split(arguments[1:])
    outputs = _split(results[1:-1]) if results[0] == "(" and results[-1] == ")" else [results]
    first_keyword = inputs.index("*") if "*" in inputs else len(inputs)
    listed = [(text, i > first_keyword) for i, text in enumerate(inputs)]
    taken = tuple(_argument(*each) for each in listed if each[0] not in ("*", "..."))
    given = tuple(_argument(text, False) for text in outputs if text != "...")
    return Schema(name, taken, given, tags, "..." in inputs, "..." in outputs, signature)


@cache
def _table() -> Mapping[str, str]:
    lines = Path(__file__).with_name("schemas.tsv").read_text(encoding="utf-8").splitlines()
    return {line[: line.index("\t")]: line for line in lines}


@cache
def _families() -> Mapping[str, tuple[str, ...]]:
    families: dict[str, tuple[str, ...]] = {}
    for name in _table():
        family = ".".join(name.split(".")[:2])
        families[family] = (*families.get(family, ()), name)
    return families


@cache
def _schema(name: str) -> Schema:
    _, tags, signature = _table()[name].split("\t")
    return parse_schema(name, signature, frozenset(tags.split()))


def _split(text: str) -> list[str]:
    """Split at the commas that are outside brackets and strings."""
    items, depth = [""], 0
    for piece in _ITEM.findall(text):
        depth += (piece in "([") - (piece in ")]")
        if piece == "," and not depth:
            items.append("")
        else:
            items[-1] += piece
    return [item.strip() for item in items if item]


@cache
def _argument(text: str, keyword_only: bool) -> Argument:
    declaration, has_default, written_default = text.partition("=")
    named = _NAME.fullmatch(declaration)
    kind, name = named.groups() if named else (declaration, "")
    alias, length = _ALIAS.search(kind), _LENGTH.search(kind)
    kind = _SYMBOLIC.sub(lambda m: m[1].lower(), _LENGTH.sub("[]", _ALIAS.sub("", kind)))
    default = ast.literal_eval(written_default) if has_default else None
    if isinstance(default, list):
        default = tuple(default)
    elif length and default is not None:
        default = (default,) * int(length[1])
    elif kind.rstrip("?") == "float" and default is not None:
        default = float(default)
    count = int(length[1]) if length else None
    letter, is_written = (alias[1], bool(alias[2])) if alias else (None, False)
    return Argument(name, kind, count, bool(has_default), default, keyword_only, letter, is_written)
