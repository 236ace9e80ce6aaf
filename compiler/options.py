"""The choices that decide what a source compiles to."""

from __future__ import annotations

import operator
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torchsmelt.dialects.core.limits import MAX_THREADS


@dataclass(frozen=True)
class Options:
    """None of these depends on the machine, so a saved program keeps them."""

    function: str | None = None
    fuse: bool = True
    pre_alloc: bool = True

    dimensions: tuple[tuple[int, int, int | None], ...] = ()
    """An argument, one of its dimensions, and its size or None for a dynamic one."""

    donate: tuple[tuple[int, int], ...] = ()
    """A result, and the argument whose memory it takes over."""

    @classmethod
    def checked(
        cls,
        function: str | None,
        fuse: bool,
        pre_alloc: bool,
        dimensions: Mapping[tuple[int, int], int | None],
        donate: Mapping[int, int],
    ) -> Options:
        if not isinstance(function, str | None):
            raise TypeError(f"function must be a name, got {function!r}")
        try:
            sizes = tuple(
                (_natural(argument), operator.index(dim), None if size is None else _natural(size))
                for (argument, dim), size in dimensions.items()
            )
        except (AttributeError, TypeError, ValueError):
            expected = "must map (argument, dimension) to a size or None"
            raise ValueError(f"dimensions {expected}, got {dimensions!r}") from None
        try:
            pairs = tuple((_natural(result), _natural(taken)) for result, taken in donate.items())
        except (AttributeError, TypeError, ValueError):
            expected = "must map the number of a result to that of an argument"
            raise ValueError(f"donate {expected}, got {donate!r}") from None
        return cls(function, bool(fuse), bool(pre_alloc), sizes, pairs)


def thread_count(threads: int | None) -> int:
    """By default, the CPUs that this process may use, within its container's quota."""
    if threads is not None:
        if not 1 <= operator.index(threads) <= MAX_THREADS:
            raise ValueError(f"threads must be between 1 and {MAX_THREADS}, got {threads}")
        return operator.index(threads)
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        count = min(count or 1, quota // period)
    return min(count or 1, MAX_THREADS)


def _natural(number: Any) -> int:
    if not 0 <= operator.index(number) < 2**63:
        raise ValueError(number)
    return operator.index(number)
