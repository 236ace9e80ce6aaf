"""Calling the numba back end's Python module for a `Program`."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from types import FunctionType
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.extending import is_jitted

from torchsmelt.backend.bodies import exception_message
from torchsmelt.backend.calls import CallSite
from torchsmelt.backend.numba.running.linking import linked
from torchsmelt.backend.numba.running.loading import PythonModule
from torchsmelt.dialects.core.arrays import Array, aligned_empty
from torchsmelt.dialects.core.caching import lazy
from torchsmelt.dialects.core.sizes import Size, total
from torchsmelt.runtime.errors import RunError
from torchsmelt.runtime.executable import Executable, Failure
from torchsmelt.runtime.layout import Layout, evaluate
from torchsmelt.runtime.recycling import Recycler
from torchsmelt.runtime.runner import Runner
from torchsmelt.runtime.signals import INTERRUPTED, forget_interruption, raise_interruption
from torchsmelt.runtime.state import Instance
from torchsmelt.runtime.tensors import array_of

_OVERSIZE = 4
"""An arena that is this many times too large for a call is given back."""

_LEAST_SHARED_FLOPS = 1 << 16
"""A call that does less does not repay waking the threads."""

_threads_in_use = threading.Lock()
"""numba's fallback threading layer ends the process if two callers use it at once."""

_has_forked = threading.Event()
"""GNU OpenMP kills or hangs a child process that uses it after its parent has."""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_has_forked.set)


class PythonCode(NamedTuple):
    module: PythonModule

    parallel: tuple[str, ...]
    """The kernels that have a `prange`."""

    workers: int

    calls: tuple[tuple[str, CallSite], ...]
    """The global names that the host function calls, and that only loading gives a meaning."""

    slots: tuple[tuple[str, Size], ...]
    """The dtype in numpy and the length of each buffer that the host function takes."""

    symbols: tuple[str, ...]
    weight_dtypes: tuple[str, ...]
    failures: tuple[Failure, ...]

    def load(self, executable: Executable) -> Runner:
        return PythonRunner(executable, self)


class PythonRunner(Runner):
    def __init__(self, executable: Executable, body: PythonCode) -> None:
        super().__init__(executable)
        self.failures, self._body = body.failures, body
        self._globals = vars(body.module.imported()) | {
            name: linked(site, executable.linkage, body.failures) for name, site in body.calls
        }
        self._parallel = [name for name in body.parallel if is_jitted(self._globals[name])]
        self._flops = total(launch.flops for launch in executable.code.launches)
        self._weights = tuple(map(np.ndarray.view, executable.constants, body.weight_dtypes))
        self._recyclers = [
            Recycler(result.dtype, executable.code.pre_alloc) for result in self.signature.results
        ]
        # Taking from a list and giving back are atomic, so there is no lock for a fork to strand.
        self._arenas: list[Array] = []

    def run(
        self,
        arrays: Sequence[Array],
        instance: Instance,
        timers: Array | None = None,
        wants_tensors: bool = False,
    ) -> list[Any]:
        layout = self.layout([array.shape for array in arrays])
        results: list[Any] = [
            None if r.slot is None else memory.maker(layout.result_shapes[r.slot], wants_tensors)()
            for r, memory in zip(self.signature.results, self._recyclers, strict=True)
        ]
        values = {symbol.name: value for symbol, value in layout.values.items()}
        symbols, status = [values[name] for name in self._body.symbols], np.zeros(2, np.int64)
        try:
            with self._arena(layout) as arena, self._kernels(layout) as kernels:
                buffers = self._buffers([*arrays, *instance.arrays], results, arena, layout)
                with np.errstate(all="ignore"):
                    host = _host_in(kernels, timers)
                    allocated = host(*buffers, *symbols, self._weights, instance.generator, status)
            if status[0] == INTERRUPTED:
                raise_interruption()
        finally:
            if status[0] == INTERRUPTED:
                forget_interruption()
        if status[0]:
            raise self.error(self.failures[status[0] - 1], int(status[1]), layout)
        remaining = iter(allocated)
        for number, result in enumerate(self.signature.results):
            if result.is_on_heap:
                results[number] = next(remaining).view(result.dtype.numpy)
        return results

    def error(self, failure: Failure, value: int, layout: Layout) -> RunError:
        if failure.is_raised:
            return RunError(f"{failure.message}: {exception_message(value)}")
        return super().error(failure, value, layout)

    def native(self, instance: Instance) -> Any:
        """The host function for @njit code, which has only the addresses of the buffers."""
        from torchsmelt.backend.numba.running.native import host_on_addresses

        body, host = self._body, _host_in(self._globals, None)
        return host_on_addresses(
            host, self.signature, body.slots, body.symbols, self._weights, instance.generator
        )

    def _buffers(
        self, given: Sequence[Array], results: Sequence[Any], arena: Array, layout: Layout
    ) -> list[Array]:
        signature, slots = self.signature, dict(enumerate(given))
        for result, array in zip(signature.results, results, strict=True):
            if result.slot is not None:
                storage = array if isinstance(array, np.ndarray) else array_of(array)
                assert storage is not None
                slots[result.slot] = storage
        if signature.arena_slot is not None:
            slots[signature.arena_slot] = arena
        for intermediate, block in zip(signature.dynamic, layout.blocks, strict=False):
            start = block.offset or 0
            slots[intermediate.slot] = arena[start : start + block.nbytes]
        return [slots[n].ravel("K").view(dtype) for n, (dtype, _) in enumerate(self._body.slots)]

    @contextmanager
    def _arena(self, layout: Layout) -> Iterator[Array]:
        try:
            arena = self._arenas.pop()
        except IndexError:
            arena = np.empty(0, np.uint8)
        if not layout.arena_bytes <= arena.nbytes <= _OVERSIZE * layout.arena_bytes:
            del arena
            arena = aligned_empty([layout.arena_bytes], np.uint8)
        yield arena
        self._arenas.append(arena)

    @contextmanager
    def _kernels(self, layout: Layout) -> Iterator[dict[str, Any]]:
        """The globals for the host function. A caller that cannot have threads runs alone."""
        if not self._parallel:
            yield self._globals
            return
        with ExitStack() as stack:
            can_share = not _has_forked.is_set()
            if can_share:
                before = numba.get_num_threads()  # This also starts the threading layer.
                is_exclusive = numba.threading_layer() == "workqueue"
                if is_exclusive and (can_share := _threads_in_use.acquire(blocking=False)):
                    stack.callback(_threads_in_use.release)
            if can_share:
                is_small = 0 < (evaluate(self._flops, layout.values) or 0) < _LEAST_SHARED_FLOPS
                most = 1 if is_small else self._body.workers
                stack.callback(numba.set_num_threads, before)
                numba.set_num_threads(min(most, numba.config.NUMBA_NUM_THREADS))
            yield self._globals if can_share else self._serial_globals

    @lazy
    def _serial_globals(self) -> dict[str, Any]:
        return self._globals | {name: self._body.module.serial(name) for name in self._parallel}


def _host_in(namespace: dict[str, Any], timers: Array | None) -> Callable[..., Any]:
    if timers is None:
        return FunctionType(namespace["run_kernels"].__code__, namespace)

    def timed(launch: int, kernel: Callable[..., Any], *arguments: Any) -> Any:
        start = time.perf_counter_ns()
        made = kernel(*arguments)
        timers[launch] += time.perf_counter_ns() - start, 1
        return made

    return FunctionType(namespace["run_kernels_timed"].__code__, namespace | {"timed": timed})
