"""What persists between a program's calls: its state, replaceable weights and random generator."""

import copy
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from difflib import get_close_matches
from typing import Any, Self

import numpy as np

from torchsmelt.dialects.core.arrays import Array, aligned_copy, have_equal_bytes
from torchsmelt.runtime.arguments import as_array
from torchsmelt.runtime.errors import ArgumentError, RunError
from torchsmelt.runtime.signature import Parameter, describe

Piece = tuple[Parameter, Array]
"""A buffer's description, and the value that it was compiled with."""


class Turns:
    """Call it for the lock under which an instance's buffers are read and written."""

    def __init__(self) -> None:
        self._locks: dict[int, threading.RLock] = {}
        self.word = np.zeros(1, np.int64)
        """The lock for `@njit` code. Once there is any, `native` takes it for Python too."""
        self.native: Callable[[threading.RLock], AbstractContextManager[Any]] | None = None

    def __call__(self) -> AbstractContextManager[Any]:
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
        return self.native(own) if self.native else own


class State(Mapping[str, Array]):
    """Buffers that a program holds and that may be set, by name. Reading one gives a copy."""

    def __init__(self, kind: str, pieces: Iterable[Piece], turn: Turns) -> None:
        self._kind, self._turn = kind, turn
        self._pieces = {str(parameter.name): (parameter, first) for parameter, first in pieces}
        self._arrays = {name: aligned_copy(first) for name, (_, first) in self._pieces.items()}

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
        self.update({name: value})

    def __repr__(self) -> str:
        return f"State({', '.join(f'{n!r}: {p}' for n, (p, _) in self._pieces.items())})"

    def update(self, values: Mapping[str, Any]) -> None:
        """Set several at once: no call sees only some, and if one does not fit, none is set."""
        self._write({name: self._checked(name, value) for name, value in values.items()})

    def reset(self, *names: str) -> None:
        """Give the named buffers, or all of them, the values that they were compiled with."""
        self._write({name: self._piece(name)[1] for name in names or self})

    def _piece(self, name: str) -> Piece:
        if name not in self._pieces:
            close = "".join(f"; did you mean {x!r}?" for x in get_close_matches(str(name), self, 1))
            raise KeyError(f"no {self._kind} that can be set is named {name!r}{close}")
        return self._pieces[name]

    def _checked(self, name: str, value: Any) -> Array:
        parameter, _ = self._piece(name)
        try:
            array = as_array(value, parameter)
        except ArgumentError as error:
            raise ArgumentError(f"{self._kind} {name!r}: {error}") from None
        if array.shape != parameter.shape:
            found = describe(array.dtype.name, array.shape)
            raise ArgumentError(f"{self._kind} {name!r}: expected {parameter}, got {found}")
        return array

    def _write(self, arrays: Mapping[str, Array]) -> None:
        with self._turn():
            for name, array in arrays.items():
                self._arrays[name][...] = array


class Instance:
    """The state, the replaceable weights, and the random generator's seed and counter."""

    def __init__(self, pieces: Sequence[Piece]) -> None:
        self.turn = Turns()
        self.state = State("state", (p for p in pieces if not p[0].is_replaceable), self.turn)
        self.weights = State("weight", (p for p in pieces if p[0].is_replaceable), self.turn)
        self.generator = np.array([int.from_bytes(os.urandom(8)), 0], np.uint64)
        self._all = self._own = self.state._arrays | self.weights._arrays
        self.arrays: list[Array] = []
        """What one entry point takes after its caller's arguments."""

    def for_entry_point(self, parameters: Sequence[Parameter]) -> Self:
        """The same buffers and generator, for a function that takes these of them."""
        view = copy.copy(self)
        view._own = {str(each.name): self._all[str(each.name)] for each in parameters}
        view.arrays = list(view._own.values())
        return view

    def snapshot(self, whole: bool = False) -> dict[str, Array]:
        """Copies of the entry point's buffers, or of the whole program's, that have changed."""
        pieces = self.state._pieces | self.weights._pieces
        with self.turn():
            held = (self._all if whole else self._own).items()
            return {name: x.copy() for name, x in held if not have_equal_bytes(x, pieces[name][1])}

    def restore(self, snapshot: Mapping[str, Array]) -> None:
        for name, array in snapshot.items():
            (self.weights if name in self.weights else self.state)[name] = array
