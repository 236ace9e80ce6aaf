"""The options of `compile` that decide what a source compiles to."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self, TypeAlias

SizeRequest: TypeAlias = tuple[int | str, int | None, int | None]
"""An argument and one of its dimensions, or the name of a dimension and None; and then a size."""


def _option(default: Any, convert: Callable[[Any], Any], expected: str = "", **flag: Any) -> Any:
    """`convert` checks a keyword's value. With a `help`, smelt-run makes the flag for it."""
    return field(default=default, metadata={"convert": convert, "expected": expected, **flag})


def switch(help: str) -> Any:
    """An option that is on by default. `help` is for its flag, `--no-NAME`."""
    return _option(True, bool, help=help)


def choice(*choices: Any, help: str) -> Any:
    """An option that is one of the choices, or by default None. Its flag is `--NAME CHOICE`."""
    expected = f"be one of {', '.join(map(repr, choices))}"
    return _option(None, lambda v: choices[choices.index(v)], expected, choices=choices, help=help)


def _name(name: Any) -> str:
    if not isinstance(name, str):
        raise TypeError(f"function must be a name, got {name!r}")
    return name


def _natural(number: Any) -> int:
    if not 0 <= operator.index(number) < 2**63:
        raise ValueError(number)
    return operator.index(number)


def _place(key: Any) -> tuple[int | str, int | None]:
    if isinstance(key, str):
        return key, None
    argument, dim = key
    return argument if isinstance(argument, str) else _natural(argument), operator.index(dim)


def _sizes(sizes: Any) -> tuple[SizeRequest, ...]:
    return tuple(
        (*_place(key), None if size is None else _natural(size))
        for key, size in (sizes or {}).items()
    )


def _pairs(pairs: Any) -> tuple[tuple[int, int], ...]:
    return tuple((_natural(result), _natural(taken)) for result, taken in (pairs or {}).items())


@dataclass(frozen=True)
class Options:
    """Each field is a keyword of `compile`, a flag of smelt-run and a part of the cache's key.

    Saved programs and pickles keep them all. An older one gets the default of a field it lacks.
    """

    function: str | None = _option(None, _name)
    fuse: bool = switch("Do not join ops into kernels.")
    pre_alloc: bool = switch("Allocate intermediates in each call.")

    dimensions: tuple[SizeRequest, ...] = _option(
        (), _sizes, "map (argument, dimension), or the name of a dimension, to a size or None"
    )
    """None for the size makes the dimension dynamic."""

    donate: tuple[tuple[int, int], ...] = _option(
        (), _pairs, "map the number of a result to that of an argument"
    )
    """A result, and the argument whose memory it takes over."""

    winograd: bool = switch("Compute 3x3 convolutions directly, never by Winograd's method.")

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """Check those of the keywords that are options."""
        values = {}
        for option in fields(cls):
            if (value := keywords.get(option.name, option.default)) is option.default:
                continue
            try:
                values[option.name] = option.metadata["convert"](value)
            except (AttributeError, TypeError, ValueError):
                if not (expected := option.metadata["expected"]):
                    raise
                raise ValueError(f"{option.name} must {expected}, got {value!r}") from None
        return cls(**values)

    @classmethod
    def from_rows(cls, values: Mapping[str, Any]) -> Self:
        """As `from_keywords`, with the mappings as rows, which is how JSON and flags have them."""
        rows = values["dimensions"]
        sizes = {key if dim is None else (key, dim): size for key, dim, size in rows}
        return cls.from_keywords({**values, "dimensions": sizes, "donate": dict(values["donate"])})
