"""`Program`: the callable object that `compile` and `load` return."""

from __future__ import annotations

import operator
import os
import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from torchsmelt.dialects.core.arrays import Array, address_of
from torchsmelt.dialects.core.size_syntax import with_names
from torchsmelt.dialects.core.sizes import Size, symbols
from torchsmelt.dialects.diagnostics import CompileError, Diagnostic
from torchsmelt.dialects.memory.placement import arena_bytes, peak_live_bytes
from torchsmelt.driver import Recipe, build
from torchsmelt.passes.manager.execution import Hooks
from torchsmelt.runtime.arguments import Borrowed
from torchsmelt.runtime.errors import ArgumentError, RunError
from torchsmelt.runtime.library import compiler_lock, is_jit_disabled
from torchsmelt.runtime.profile import Profile
from torchsmelt.runtime.runner import Runner
from torchsmelt.runtime.signature import Parameter, Result
from torchsmelt.runtime.state import Instance, Piece, State
from torchsmelt.runtime.tensors import DenseTensors, as_tensor, permuted

_LAYERS_SHOWN = 5


@dataclass(frozen=True)
class MemoryUse:
    """With dynamic sizes, the first two figures are for the shapes of the latest call."""

    arena_bytes: int
    """The arena of intermediates. Each concurrent caller has one."""

    peak_live_bytes: int
    """The most bytes of the arena that are in use at once: no plan could do with less."""

    weight_bytes: int
    state_bytes: int


@dataclass(frozen=True)
class ArrayInfo:
    """An argument or a result, as `Program.arguments` and `Program.results` list them."""

    name: str
    dtype: np.dtype[Any]

    shape: tuple[int | str | None, ...]
    """A size is a number, a formula in the names of dimensions, or None if it depends on data."""


@dataclass(frozen=True)
class Accuracy:
    """What a lower precision costs on the calibration data.

    An error is the root mean square of the differences from f32, over that of the f32 values.
    """

    results: dict[str, float]

    layers: dict[str, float]
    """The error that each layer adds to its own result, the largest first."""

    kept_wide: tuple[str, ...]
    """Those of the layers that were left in f32, because their error was too large."""

    def __str__(self) -> str:
        lines = [f"result {name}: error {error:.1e}" for name, error in self.results.items()]
        for name, error in islice(self.layers.items(), _LAYERS_SHOWN):
            fate = ", so it stays in f32" if name in self.kept_wide else ""
            lines.append(f"layer {name}: error {error:.1e}{fate}")
        return "\n".join(lines)


class Program:
    """Call it with numpy arrays or torch tensors. `compile` and `load` make one."""

    accuracy: Accuracy | None = None
    """What its precision costs, if it has just been compiled with calibration data."""

    def __init__(self, recipe: Recipe, runner: Runner, instance: Instance) -> None:
        self._recipe = recipe
        self._runner = runner
        self._signature = signature = runner.executable.code.signature
        self._instance = instance.for_entry_point(signature.state)
        self._jitted: Any = None
        self._dtypes = [parameter.dtype.numpy for parameter in signature.parameters]
        is_demanding = any(
            p.is_mutated or p.alignment > p.dtype.itemsize or p.required_layout or p.order
            for p in signature.parameters
        )
        self._takes_tensors = runner.takes_tensors and not is_demanding
        self._dense_tensors = DenseTensors([parameter.dtype for parameter in signature.parameters])
        self._is_plain = not (
            is_demanding
            or signature.state
            or signature.nesting
            or any(result.order for result in signature.results)
            or any(result.is_scalar or result.alias is not None for result in signature.results)
        )

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        """One result, or a tuple of them: torch tensors if any argument is one, else numpy arrays.

        Raises:
            ArgumentError: The arguments do not fit, and nothing has been written.
            RunError: The program failed on these values, or ran out of memory.
        """
        if keywords and self._is_plain:
            arguments, keywords = tuple(self._flatten(arguments, keywords)), {}
        if self._is_plain and len(arguments) == len(self._dtypes):
            for position, dtype in enumerate(self._dtypes):
                array = arguments[position]
                if type(array) is not np.ndarray or array.dtype is not dtype:
                    break
                if not array.flags.carray:
                    break
            else:
                try:
                    results = self._runner.run(arguments, self._instance)
                except MemoryError as error:
                    raise _out_of_memory(error) from None
                return results[0] if len(results) == 1 else tuple(results)
        results = self._call_flat(self._flatten(arguments, keywords))
        if self._signature.nesting:
            return self._signature.nesting.unflatten(results)
        return _one_or_all(results)

    @property
    def arguments(self) -> tuple[ArrayInfo, ...]:
        """The name, dtype and shape of each argument. One in a container is named by its path."""
        return tuple(map(self._listed, self._signature.argument_names, self._signature.parameters))

    @property
    def results(self) -> tuple[ArrayInfo, ...]:
        """The same for each result."""
        return tuple(map(self._listed, self._signature.result_names, self._signature.results))

    @property
    def dimensions(self) -> tuple[str, ...]:
        """The names of the sizes that each call's arguments decide."""
        names = self._signature.dimension_names
        return tuple(with_names(each.symbol.name, names) for each in self._signature.bindings)

    @property
    def aliases(self) -> dict[int, int]:
        """For each result that is one of the arguments, that argument's number."""
        aliases = enumerate(result.alias for result in self._signature.results)
        return {n: alias for n, alias in aliases if alias is not None and alias < len(self._dtypes)}

    @property
    def state(self) -> State:
        """The buffers that calls mutate: `state[name]`, `state[name] = value`, `state.reset()`."""
        return self._instance.state

    @property
    def weights(self) -> State:
        """The weights that were declared replaceable: `weights[name] = value`, `weights.update`."""
        return self._instance.weights

    @property
    def jitted(self) -> Any:
        """The program as an `@njit` function, for other such functions to call without Python.

        It takes and gives numpy arrays and numbers, flat and by position, and shares this state.
        """
        if is_jit_disabled():
            return lambda *arguments: _one_or_all(self._call_flat(arguments))
        if self._jitted is None:
            from torchsmelt.runtime.jitted.call import jitted

            with compiler_lock:  # Two threads must not give the state a lock each.
                self._jitted = self._jitted or jitted(self._runner, self._instance)
        return self._jitted

    @property
    def memory(self) -> MemoryUse:
        return memory_use([self])

    def new_instance(self) -> Program:
        """A program with the same code and weights, and with fresh state of its own."""
        return with_new_instance([self])[0]

    def seed(self, seed: int) -> None:
        """Restart the random ops, so that the calls which follow can be repeated."""
        self._instance.generator[:] = np.array([operator.index(seed) % 2**64, 0], np.uint64)

    def profile(self, /, *arguments: Any, calls: int = 10, **keywords: Any) -> Profile:
        """Time each kernel over some calls, after one to warm up. The calls have their effects."""
        if calls < 1:
            raise ValueError(f"calls must be at least 1, got {calls}")
        return self._profile_flat(self._flatten(arguments, keywords), calls)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the program and its present state to a file that `load` reads on any CPU."""
        from torchsmelt.storage.saved import save

        save(path, self._recipe.source, self._recipe.options, self._instance.snapshot())

    def __repr__(self) -> str:
        return f"<torchsmelt.Program({self._signature.listing()})>"

    def __reduce__(self) -> tuple[Any, ...]:
        instance = self._instance
        return _unpickle, (self._recipe, instance.snapshot(), instance.generator.tolist())

    def _listed(self, name: str, value: Parameter | Result) -> ArrayInfo:
        known = {binding.symbol for binding in self._signature.bindings}

        def listed(size: Size) -> int | str | None:
            if not symbols(size) <= known:
                return None
            names = self._signature.dimension_names
            return size if isinstance(size, int) else with_names(size, names)

        shape = value.callers_shape if isinstance(value, Result) else value.shape
        return ArrayInfo(name, value.dtype.numpy, tuple(map(listed, shape)))

    def _flatten(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Sequence[Any]:
        if self._signature.nesting:
            try:
                return self._signature.nesting.flatten(arguments, keywords)
            except (TypeError, ValueError) as error:
                raise ArgumentError(*error.args) from None
        if not keywords:
            return arguments
        names = self._signature.argument_names
        rest = names[len(arguments) :]
        if len(rest) == len(keywords) and all(name in keywords for name in rest):
            return [*arguments, *(keywords[name] for name in rest)]
        faults = [f"there is no argument {name}" for name in keywords if name not in names]
        faults += [f"{name} is given twice" for name in names[: len(arguments)] if name in keywords]
        faults += [f"{name} is missing" for name in rest if name not in keywords]
        raise ArgumentError(f"expected ({self._signature.listing()}), but {', and '.join(faults)}")

    def _call_flat(self, arguments: Sequence[Any], timers: Array | None = None) -> list[Any]:
        try:
            return self._call_borrowing(arguments, timers)
        except MemoryError as error:
            raise _out_of_memory(error) from None

    def _call_borrowing(self, arguments: Sequence[Any], timers: Array | None) -> list[Any]:
        signature, instance, count = self._signature, self._instance, len(self._dtypes)
        if len(arguments) != count:
            expected = f"{count} argument{'s' * (count != 1)} ({signature.listing()})"
            raise ArgumentError(f"expected {expected}, got {len(arguments)}")
        are_ready = self._takes_tensors and self._dense_tensors.match(arguments)
        borrowed = Borrowed(signature, arguments, are_ready)
        with instance.turn() if signature.state else _NO_TURNS:
            results = self._runner.run(borrowed.arrays, instance, timers, borrowed.has_tensors)
            for number, result in enumerate(signature.results):
                if result.alias is not None and result.alias >= count:
                    results[number] = instance.arrays[result.alias - count].copy()
        borrowed.write_back()
        for number, result in enumerate(signature.results):
            if results[number] is None and result.alias is not None:
                results[number] = arguments[result.alias]
            elif result.is_scalar:
                results[number] = results[number].item()
            elif borrowed.has_tensors and type(results[number]) is np.ndarray:
                results[number] = as_tensor(results[number])
            if result.order and result.alias is None:
                results[number] = permuted(results[number], result.callers_dims)
        return results

    def _profile_flat(self, arguments: Sequence[Any], calls: int) -> Profile:
        launches = self._runner.executable.code.launches
        timers = np.zeros((len(launches), 2), np.int64)
        self._call_flat(arguments)
        start = time.perf_counter()
        for _ in range(calls):
            self._call_flat(arguments, timers)
        seconds = time.perf_counter() - start
        layout = self._runner.layout([tuple(np.shape(argument)) for argument in arguments])
        return Profile.of(launches, layout, timers, calls, seconds)


_NO_TURNS = nullcontext()


def _one_or_all(results: Sequence[Any]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


def _out_of_memory(error: MemoryError) -> RunError:
    return RunError(f"out of memory: {error}")


def memory_use(programs: Sequence[Program]) -> MemoryUse:
    """Of the entry points of one program. Replaceable weights count as weights."""
    arenas, weights, state = [], dict[int, int](), dict[int, int]()
    for program in programs:
        runner, signature = program._runner, program._signature
        arenas.append(runner.latest_layout.blocks if runner.latest_layout else signature.static)
        weights |= {address_of(array): array.nbytes for array in runner.executable.constants}
        for piece, array in zip(signature.state, program._instance.arrays, strict=True):
            (weights if piece.is_replaceable else state)[address_of(array)] = array.nbytes
    held = sum(weights.values()), sum(state.values())
    return MemoryUse(sum(map(arena_bytes, arenas)), sum(map(peak_live_bytes, arenas)), *held)


def with_new_instance(programs: Sequence[Program]) -> list[Program]:
    """The same entry points with fresh state, and with a copy of their replaceable weights."""
    fresh = _on_one_instance([(program._recipe, program._runner) for program in programs])
    if weights := fresh[0].weights:
        with programs[0]._instance.turn():
            weights.update({name: programs[0].weights[name] for name in weights})
    return fresh


def _on_one_instance(entries: Sequence[tuple[Recipe, Runner]]) -> list[Program]:
    pieces: dict[str | None, Piece] = {}
    for _, runner in entries:
        for piece in zip(runner.signature.state, runner.executable.initial_state, strict=True):
            first, _ = pieces.setdefault(piece[0].name, piece)
            if (first.shape, first.dtype) != (piece[0].shape, piece[0].dtype):
                message = f"the state {first.name!r} is both {first} and {piece[0]}"
                raise CompileError(Diagnostic(message))
    instance = Instance(list(pieces.values()))
    return [Program(recipe, runner, instance) for recipe, runner in entries]


def instantiate(
    recipe: Recipe, state: Mapping[str, Array] | None = None, hooks: Sequence[Hooks] = ()
) -> Program:
    return instantiate_all([recipe], state or {}, hooks)[0]


def instantiate_all(
    recipes: Sequence[Recipe], state: Mapping[str, Array], hooks: Sequence[Hooks]
) -> list[Program]:
    """The entry points of one program."""
    try:
        runners = [each.code.body.load(each) for each in build(recipes, hooks)]
        programs = _on_one_instance(list(zip(recipes, runners, strict=True)))
    except MemoryError as error:
        raise CompileError(Diagnostic(f"out of memory: {error}")) from None
    try:
        programs[0]._instance.restore(state)
    except (KeyError, ArgumentError) as error:
        raise CompileError(Diagnostic(f"the saved state does not fit: {error}")) from None
    return programs


def _unpickle(recipe: Recipe, state: Mapping[str, Array], generator: list[int]) -> Program:
    program = instantiate(recipe, state)
    program._instance.generator[:] = np.array(generator, np.uint64)
    return program
