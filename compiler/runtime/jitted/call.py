"""A call, with its checks, copies and allocations, as an `@njit` function.

The function is written as Python source for one signature. It only finds out that a call has
failed: the message is worked out in Python, once the exception gets there.
"""

from __future__ import annotations

import sys
import warnings
import weakref
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numba
import numpy as np
from numba import types

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.arrays import CACHE_LINE, Array, address_of
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.limits import MAX_BUFFER_BYTES
from torchsmelt.dialects.core.sizes import Size
from torchsmelt.dialects.memory.placement import arena_bytes
from torchsmelt.runtime import library
from torchsmelt.runtime.errors import ArgumentError, RunError
from torchsmelt.runtime.jitted import helpers, turns
from torchsmelt.runtime.runner import Runner
from torchsmelt.runtime.signals import INTERRUPTED, raise_interruption
from torchsmelt.runtime.signature import Intermediate, Parameter, Signature
from torchsmelt.runtime.state import Instance

_OPERATIONS = {
    "add": "({} + {})".format,
    "mul": "({} * {})".format,
    "floordiv": "({} // {})".format,
    "min": "min({}, {})".format,
    "max": "max({}, {})".format,
    "broadcast": "({1} if {0} == 1 else {0})".format,
}

_ARGUMENT_FAULTS = {
    helpers.BAD_NUMBER: "the number does not fit in {0.dtype.name}",
    helpers.BAD_LAYOUT: "the answer depends on its layout, and it must have {0.required_layout}",
    helpers.OVERLAP: "the program updates it, but its memory overlaps itself or another argument",
}

_RUNNERS: weakref.WeakValueDictionary[int, Runner] = weakref.WeakValueDictionary()


def held_as(dtype: DType) -> type[np.generic]:
    """numba has no 16-bit floats, so their bits stand for them."""
    return np.uint16 if dtype.is_floating_point and dtype.itemsize == 2 else dtype.numpy.type


def jitted(runner: Runner, instance: Instance) -> Any:
    signature = runner.signature
    # The address of each piece of state. One more word keeps the array from being empty.
    words = np.array([*map(address_of, instance.arrays), 0], np.int64)
    _RUNNERS[address_of(words)] = runner
    if signature.state:
        turns.share_with_native_code(instance.turn)
    writer = _CallWriter(signature)
    names = {
        **vars(helpers),
        **vars(turns),
        "native": runner.native(instance),
        "CallFailed": _CallFailed,
        "STATE": library.Pinned(words, runner, instance),
        "LOCK": library.Pinned(instance.turn.word),
        "SHELVES": writer.shelves,
        "IS_WRITTEN": np.array([parameter.is_mutated for parameter in signature.parameters], bool),
    }
    return library.njit_source("jitted", writer.lines(), names, partial(_check_types, signature))


class _CallFailed(Exception):
    """What `@njit` code raises. numba makes it on the way into Python, and gets the real error."""

    def __init__(self, token: int, code: int, value: int, *extents: int) -> None:
        if code == INTERRUPTED:
            raise_interruption()
        error = _error(_RUNNERS[token], code, value, iter(extents))
        if sys._getframe().f_back is None:  # No Python code called this thread: it is numba's.
            lost = f"numba drops an error in a prange loop, and skips iterations: {error}"
            warnings.warn(lost, RuntimeWarning, stacklevel=1)
        raise error


def _error(runner: Runner, code: int, value: int, extents: Iterator[int]) -> Exception:
    signature = runner.signature
    try:
        layout = runner.layout([tuple(islice(extents, len(p.shape))) for p in signature.parameters])
    except (ArgumentError, RunError) as error:
        return error
    if code > 0:
        return runner.error(runner.failures[code - 1], value, layout)
    if code in _ARGUMENT_FAULTS:
        fault = _ARGUMENT_FAULTS[code].format(signature.parameters[value])
        return ArgumentError(f"{signature.label(value)}: {fault}")
    return RunError("out of memory")


def _check_types(signature: Signature, given: Sequence[Any]) -> None:
    for index, (parameter, type) in enumerate(zip(signature.parameters, given, strict=False)):
        if not _accepts(parameter, type):
            held = np.dtype(held_as(parameter.dtype))
            wanted = f"{parameter}{f', as {held}' * (held != parameter.dtype.numpy)}"
            wanted += " that can be written" * parameter.is_mutated
            raise ArgumentError(f"{signature.label(index)}: expected {wanted}, got {type}")


def _accepts(parameter: Parameter, type: Any) -> bool:
    dtype, held = parameter.dtype, held_as(parameter.dtype)
    if isinstance(type, types.Array):
        is_usable = type.mutable or not parameter.is_mutated
        return is_usable and (type.dtype, type.ndim) == (
            numba.from_dtype(held),
            len(parameter.shape),
        )
    kinds = (
        types.Boolean,
        *[types.Integer] * (dtype is not DType.bool),
        *[types.Float] * dtype.is_inexact,
        *[types.Complex] * dtype.is_complex,
    )
    is_number = not (parameter.shape or parameter.is_mutated) and held is dtype.numpy.type
    return is_number and isinstance(type, kinds)


class _CallWriter:
    """Argument 0 is `a0`, with the copy `b0` if it needs one. Result 0 is `r0`.

    The source has next to no branches, as numba's time grows faster than their number.
    """

    def __init__(self, signature: Signature) -> None:
        self._signature = signature
        self._parameters = list(enumerate(signature.parameters))
        self._symbols = sorted(binding.symbol.name for binding in signature.bindings)
        self._rooms, self.shelves = _shelved(signature.dynamic)

    def lines(self) -> Iterator[str]:
        extents = (f"a{n}.shape[{d}]" for n, p in self._parameters for d in range(len(p.shape)))
        failing = [
            "if status[0]:",
            f"    raise CallFailed(address_in(STATE), status[0], status[1], {', '.join(extents)})",
        ]
        yield f"def jitted({', '.join(f'a{n}' for n, _ in self._parameters)}):"
        for part in (
            self._checks(),
            self._storage(),
            failing,
            self._call(),
            failing,
            self._results(),
        ):
            yield from (f"    {line}" for line in part)

    def _checks(self) -> Iterator[str]:
        """The function makes its own checks on the symbols, before it writes anything."""
        signature, faults = self._signature, []
        yield "status = np.zeros(2, np.int64)"
        yield f"symbols = np.empty({len(self._symbols)}, np.int64)"
        for symbol, argument, dimension in signature.bindings:
            size = signature.parameters[argument].shape[dimension]
            start, step = sizes.substitute(size, {symbol: 0}), sizes.stride(size, symbol)
            n = self._symbols.index(symbol.name)
            yield f"s{n} = (a{argument}.shape[{dimension}] - {self._text(start)}) // {step}"
            yield f"symbols[{n}], f{n} = s{n}, float(s{n})"
            faults.append(f"s{n} < {symbol.low}")
        for n, parameter in self._parameters:
            faults += (f"a{n}.shape[{d}] != {self._text(s)}" for d, s in enumerate(parameter.shape))
        # A product of integers may have wrapped, but the floating one cannot have.
        faults += (f"{self._text(size, 'f')} > {MAX_BUFFER_BYTES}" for size in self._rooms)
        extents = {size for r in signature.results if r.slot is not None for size in r.shape}
        faults += (f"{self._text(size, 'f')} > {2**62}" for size in extents if sizes.symbols(size))
        yield from (f"refuse_if({fault}, BAD_SHAPES, 0, status)" for fault in faults)
        for n, parameter in self._parameters:
            if not parameter.shape and parameter.dtype.is_integer:
                is_cut = f"{_type(parameter.dtype)}(a{n}.item()) != a{n}.item()"
                yield f"refuse_if({is_cut}, BAD_NUMBER, {n}, status)"
            if parameter.shape and (layout := parameter.required_layout):
                strides = tuple(layout.strides or [-1] * len(layout.order))
                fits = f"has_layout(a{n}, {tuple(layout.order)}, {strides}, {layout.is_dense})"
                yield f"refuse_if(not {fits}, BAD_LAYOUT, {n}, status)"
        if any(parameter.is_mutated for parameter in signature.parameters):
            spans = _tuple(f"span(a{n})" for n, _ in self._parameters)
            yield f"refuse_overlap({spans}, IS_WRITTEN, status)"

    def _storage(self) -> Iterator[str]:
        signature = self._signature
        yield f"slots = np.empty({signature.slot_count}, np.int64)"
        for n, parameter in self._parameters:
            if parameter.shape:
                held = _transposed(f"a{n}", parameter.order)
                yield f"slots[{n}], b{n} = dense({held}, {parameter.alignment}, status)"
            else:
                yield f"b{n} = np.empty(1, {_type(parameter.dtype)})"
                yield f"slots[{n}], b{n}[0] = b{n}.ctypes.data, a{n}.item()"
        pieces = f"slots[{len(self._parameters)}:].ctypes.data"
        yield f"copy_bytes({pieces}, address_in(STATE), {8 * len(signature.state)})"
        for n, result in enumerate(signature.results):
            if result.slot is not None:
                shape = _tuple(f"max({self._text(size)}, 0)" for size in result.shape)
                yield f"r{n} = empty({shape}, {_type(result.dtype)}, status)"
                yield f"slots[{result.slot}] = r{n}.ctypes.data"
        yield f"top = {arena_bytes(signature.static)}"
        for n, (size, shelves) in enumerate(self._rooms.items()):
            yield f"room{n} = (max({self._text(size)}, 0) + {CACHE_LINE - 1}) & -{CACHE_LINE}"
            yield f"start{n}, top = top, top + {shelves} * room{n}"
        yield f"arena = empty(top + {CACHE_LINE}, np.uint8, status)"
        yield f"base = (np.int64(arena.ctypes.data) + {CACHE_LINE - 1}) & -{CACHE_LINE}"
        if signature.arena_slot is not None:
            yield f"slots[{signature.arena_slot}] = base"
        if self._rooms:
            places = _tuple(f"(base + start{n}, room{n})" for n in range(len(self._rooms)))
            yield f"shelve(slots, SHELVES, {places})"

    def _call(self) -> Iterator[str]:
        results, state, count = (
            self._signature.results,
            self._signature.state,
            len(self._parameters),
        )
        if state:
            yield "is_taken = take_turn(address_in(LOCK))"
        yield "heap = native(slots, symbols, status)"
        on_heap = [n for n, result in enumerate(results) if result.is_on_heap]
        yield from (f"r{n} = heap[{position}]" for position, n in enumerate(on_heap))
        for n, result in enumerate(results):
            if result.alias is not None and result.alias >= count:
                shape, dtype = state[result.alias - count].shape, _type(result.dtype)
                yield f"r{n} = copy_at(slots[{result.alias}], {shape}, {dtype}, status)"
        if state:
            yield "end_turn(address_in(LOCK), is_taken)"
        yield from (f"keep_alive({name})" for name in ["arena", *(f"b{n}" for n in range(count))])

    def _results(self) -> Iterator[str]:
        for n, parameter in self._parameters:
            if parameter.is_mutated:
                yield f"write_back({_transposed(f'a{n}', parameter.order)}, b{n})"
        values = [
            f"a{result.alias}"
            if result.alias is not None and result.alias < len(self._parameters)
            else _transposed(f"r{n}", result.order and result.callers_dims)
            + ".item()" * result.is_scalar
            for n, result in enumerate(self._signature.results)
        ]
        yield f"return {values[0] if len(values) == 1 else _tuple(values)}"

    def _text(self, size: Size, stem: str = "s") -> str:
        def leaf(part: Size) -> str | None:
            if symbol := sizes.as_symbol(part):
                return f"{stem}{self._symbols.index(symbol.name)}"
            return str(part) if isinstance(part, int) else None

        return sizes.interpret(size, leaf, _OPERATIONS)


def _shelved(intermediates: Sequence[Intermediate]) -> tuple[dict[Size, int], Array]:
    """A plan that holds for all sizes: buffers share a shelf if they are equal and live apart.

    Gives the count of shelves for each size, and for each buffer its slot, size and shelf.
    """
    busy_until: dict[Size, list[int]] = {}
    rows = []
    for buffer in sorted(intermediates, key=lambda buffer: buffer.first):
        ends = busy_until.setdefault(buffer.nbytes, [])
        shelf = next((n for n, end in enumerate(ends) if end < buffer.first), len(ends))
        ends[shelf : shelf + 1] = [buffer.last]
        rows.append((buffer.slot, list(busy_until).index(buffer.nbytes), shelf))
    return {size: len(ends) for size, ends in busy_until.items()}, np.array(rows, np.int64)


def _transposed(array: str, dims: tuple[int, ...] | None) -> str:
    return f"{array}.transpose({dims})" if dims else array


def _tuple(items: Iterable[str]) -> str:
    return f"({''.join(f'{item}, ' for item in items)})"


def _type(dtype: DType) -> str:
    return f"np.{held_as(dtype).__name__}"
