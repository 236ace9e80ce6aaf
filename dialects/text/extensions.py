"""Out-of-tree dialects and passes: those that are installed, and those of the plug-ins in use."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, Any, Protocol

from xdsl.ir import Dialect
from xdsl.passes import ModulePass

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

PLUGIN_GROUP = "torchsmelt.plugins"
"""The entry points that name a `Plugin`."""

_UNIVERSE_GROUP = "xdsl.universe"

_PLUGIN_DIALECTS: ContextVar[tuple[Dialect, ...]] = ContextVar("dialects", default=())


class HasDialects(Protocol):
    """A `Plugin`, as far as the parser needs to know it."""

    dialects: dict[str, Dialect]


@contextmanager
def reading_dialects(plugins: Iterable[HasDialects]) -> Iterator[None]:
    """Let all that is parsed inside the block use the dialects of these plug-ins."""
    added = (dialect for plugin in plugins for dialect in plugin.dialects.values())
    token = _PLUGIN_DIALECTS.set((*_PLUGIN_DIALECTS.get(), *added))
    try:
        yield
    finally:
        _PLUGIN_DIALECTS.reset(token)


def plugin_dialects() -> Mapping[str, Dialect]:
    return {dialect.name: dialect for dialect in _PLUGIN_DIALECTS.get()}


@cache
def entry_points_in(group: str) -> tuple["EntryPoint", ...]:
    """Other projects' entry points. Listing them is slow, so it waits for an unknown name."""
    from importlib.metadata import entry_points

    found = entry_points(group=group)
    return tuple(each for each in found if each.module.split(".")[0] not in ("torchsmelt", "xdsl"))


def installed_dialects() -> Mapping[str, Callable[[], Dialect]]:
    return {name: load for dialects, _ in _installed() for name, load in dialects.items()}


def installed_passes() -> Mapping[str, Callable[[], type[ModulePass]]]:
    return {name: load for _, passes in _installed() for name, load in passes.items()}


def _installed() -> Iterator[tuple[Mapping[str, Any], Mapping[str, Any]]]:
    for group in (PLUGIN_GROUP, _UNIVERSE_GROUP):
        yield from map(_loaders, entry_points_in(group))


@cache
def _loaders(entry_point: "EntryPoint") -> tuple[Mapping[str, Any], Mapping[str, Any]]:
    """A project's dialects and passes by name, each behind a function as in an xDSL `Universe`."""
    try:
        found = entry_point.load()
        if entry_point.group == _UNIVERSE_GROUP:
            return found.all_dialects, found.all_passes
        return _deferred(found.dialects), _deferred(found.passes)
    except Exception as error:
        # The name that is being looked for may well belong to another project.
        cause = f"{type(error).__name__}: {error}"
        warnings.warn(f"cannot load the installed {entry_point.value}: {cause}", stacklevel=1)
        return {}, {}


def _deferred(values: Mapping[str, Any]) -> Mapping[str, Any]:
    return {name: lambda value=value: value for name, value in values.items()}
