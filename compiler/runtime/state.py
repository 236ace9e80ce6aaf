"""A program's mutable state and random generator, which persist between calls."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from torchsmelt.dialects.core.arrays import Array, aligned_copy
from torchsmelt.runtime.arguments import as_array
from torchsmelt.runtime.errors import ArgumentError, RunError
from torchsmelt.runtime.signature import Parameter, describe


class State(Mapping[str, Array]):
    """The buffers that a program mutates, by name. Reading one gives a copy."""

    def __init__(self, parameters: Sequence[Parameter], initial: Sequence[Array]) -> None:
        names = [str(parameter.name) for parameter in parameters]
        self._parameters = dict(zip(names, parameters, strict=True))
        self._initial = dict(zip(names, initial, strict=True))
        self._arrays = {name: aligned_copy(array) for name, array in self._initial.items()}
        self._locks: dict[int, threading.RLock] = {}
        self._native_turn: Callable[[threading.RLock], AbstractContextManager[Any]] | None = None

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __contains__(self, name: object) -> bool:
        return name in self._arrays

    def __getitem__(self, name: str) -> Array:
        with self._turn():
            return self._arrays[name].copy()

    def __setitem__(self, name: str, value: Any) -> None:
        parameter = self._parameters[name]
        try:
            array = as_array(value, parameter)
        except ArgumentError as error:
            raise ArgumentError(f"state {name!r}: {error}") from None
        if array.shape != parameter.shape:
            found = describe(array.dtype.name, array.shape)
            raise ArgumentError(f"state {name!r}: expected {parameter}, got {found}")
        with self._turn():
            self._arrays[name][...] = array

    def __repr__(self) -> str:
        return f"State({', '.join(f'{n!r}: {p}' for n, p in self._parameters.items())})"

    def reset(self, *names: str) -> None:
        """Give the named buffers, or all of them, the values that they were compiled with."""
        chosen = {name: self._initial[name] for name in names} or self._initial
        with self._turn():
            for name, array in chosen.items():
                self._arrays[name][...] = array

    def _turn(self) -> AbstractContextManager[Any]:
        """This process's lock: one that is inherited through a fork may never be released.

        It is re-entrant, because a signal's handler may use the state in the middle of a call.
        """
        process = os.getpid()
        if process not in self._locks:
            inherited = [lock for owner, lock in self._locks.copy().items() if owner != process]
            if any(repr(lock).startswith("<locked") for lock in inherited):  # `locked` is in 3.14.
                raise RunError("this process forked while a thread was changing the state")
            self._locks.setdefault(process, threading.RLock())
        own = self._locks[process]
        return self._native_turn(own) if self._native_turn else own


class Instance:
    """The state, and the random generator's seed and counter."""

    def __init__(self, state: State) -> None:
        self.state = state
        self.arrays = list(state._arrays.values())
        self.turn = state._turn
        self.generator = np.array([int.from_bytes(os.urandom(8)), 0], np.uint64)
