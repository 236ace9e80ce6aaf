"""`Programs`: several entry points with one copy of the weights and one state."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from torchsmelt.dialects.core.arrays import Array, bytes_of
from torchsmelt.dialects.torch.literals.parsing import Blob
from torchsmelt.driver import Recipe
from torchsmelt.passes.manager.execution import Hooks
from torchsmelt.program import MemoryUse, Program, instantiate_all, memory_use, with_new_instance
from torchsmelt.runtime.state import State
from torchsmelt.storage import saved
from torchsmelt.storage.sources import EntryText, entry_texts, parsed_entries


class Programs(Mapping[str, Program]):
    """The entry points of one program, by name. `compile` and `load` make one."""

    def __init__(self, entries: Mapping[str, Program]) -> None:
        self._entries = dict(entries)
        self._any = next(iter(entries.values()))

    def __getitem__(self, name: str) -> Program:
        if name not in self._entries:
            raise KeyError(f"no entry point is named {name!r}; there are {', '.join(self)}")
        return self._entries[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    @property
    def state(self) -> State:
        """The buffers that any of them mutates. Each has this as its own `state`."""
        return self._any.state

    @property
    def weights(self) -> State:
        """The replaceable weights, likewise."""
        return self._any.weights

    @property
    def memory(self) -> MemoryUse:
        """What they share is counted once. Each has an arena of its own."""
        return memory_use(list(self.values()))

    def new_instance(self) -> Programs:
        """The same code and weights, with fresh state."""
        return Programs(dict(zip(self, with_new_instance(list(self.values())), strict=True)))

    def seed(self, seed: int) -> None:
        """Restart the random ops, which all draw from one generator."""
        self._any.seed(seed)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write them all and the present state to one file, which `load` reads on any CPU."""
        entries = {name: (r.source, r.options) for name, r in self._recipes.items()}
        saved.save_entries(path, entries, self._any._instance.snapshot(whole=True))

    def __repr__(self) -> str:
        return f"<torchsmelt.Programs({', '.join(self)})>"

    def __reduce__(self) -> tuple[Any, ...]:
        texts, weights = entry_texts({name: r.source for name, r in self._recipes.items()})
        data = {key: bytes_of(w.array) for key, w in weights.items() if w.array is not None}
        recipes = {name: replace(r, source=None) for name, r in self._recipes.items()}  # type: ignore[arg-type]
        instance = self._any._instance
        state = instance.snapshot(whole=True)
        return _unpickle, (recipes, texts, data, state, instance.generator.tolist())

    @property
    def _recipes(self) -> dict[str, Recipe]:
        return {name: program._recipe for name, program in self.items()}


def instantiate_entries(
    recipes: Mapping[str, Recipe], state: Mapping[str, Array], hooks: Sequence[Hooks] = ()
) -> Programs:
    programs = instantiate_all(list(recipes.values()), state, hooks)
    return Programs(dict(zip(recipes, programs, strict=True)))


def _unpickle(
    recipes: Mapping[str, Recipe],
    texts: Mapping[str, EntryText],
    weights: Mapping[str, Array],
    state: Mapping[str, Array],
    generator: list[int],
) -> Programs:
    sources = parsed_entries(texts, {key: Blob(data) for key, data in weights.items()})
    whole = {name: replace(recipe, source=sources[name]) for name, recipe in recipes.items()}
    programs = instantiate_entries(whole, state)
    programs._any._instance.generator[:] = np.array(generator, np.uint64)
    return programs
