"""Making immutable objects cheap to use: lazy fields, and pausing the garbage collector."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

from torchsmelt.dialects.core.forks import at_fork

T = TypeVar("T")

_pauses: set[object] = set()
"""A token for each block that has turned the collector off, and will turn it on again."""


class lazy(Generic[T]):
    """`functools.cached_property` without Python 3.11's lock, which a fork can leave held."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute

    def __get__(self, instance: object, owner: type | None = None) -> T:
        if instance is None:
            raise AttributeError(self._compute.__name__)
        value = instance.__dict__[self._compute.__name__] = self._compute(instance)
        return value


@contextmanager
def collector_paused() -> Iterator[None]:
    """For work that makes many objects and little garbage. Each search walks the whole heap."""
    if not gc.isenabled():
        yield
        return
    _pauses.add(token := object())
    try:
        gc.disable()
        yield
    finally:
        gc.enable()
        _pauses.discard(token)


def _resume_collector() -> None:
    """The thread that paused it may not be among a forked child's."""
    if _pauses:
        _pauses.clear()
        gc.enable()


at_fork(after_in_child=_resume_collector)
