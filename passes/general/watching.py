"""Watching rewrites as they are tried, for `--trace-rewrites` and `--check-numerics`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from xdsl.ir import Operation


class RewriteAttempt(NamedTuple):
    """A rewrite has just been tried on an op, which it may have erased."""

    name: str
    op: Operation
    has_fired: bool
    made: Sequence[Operation]


RewriteWatcher = Callable[[RewriteAttempt], None]

rewrite_watcher: ContextVar[RewriteWatcher | None] = ContextVar("rewrite_watcher", default=None)


@contextmanager
def watching_rewrites(watcher: RewriteWatcher | None) -> Iterator[None]:
    token = rewrite_watcher.set(watcher)
    try:
        yield
    finally:
        rewrite_watcher.reset(token)
