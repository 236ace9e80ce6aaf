"""Calling the vector back end's machine code from Python."""

import ctypes
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from torchsmelt.backend.bodies import exception_message
from torchsmelt.backend.calls import CallSite
from torchsmelt.backend.vector import machine
from torchsmelt.backend.vector.running.frame import (
    FrameSlot,
    Interface,
    SpareBlocks,
    returned_buffers,
    take_results,
)
from torchsmelt.backend.vector.running.linking import link
from torchsmelt.backend.vector.running.pool import pool_address
from torchsmelt.backend.vector.running.result_tensors import ResultTensors
from torchsmelt.dialects.core.arrays import Array, address_of, aligned_empty
from torchsmelt.runtime.errors import RunError
from torchsmelt.runtime.executable import Executable, Failure
from torchsmelt.runtime.layout import ConcreteShape, Layout
from torchsmelt.runtime.library import Pinned
from torchsmelt.runtime.recycling import Recycler
from torchsmelt.runtime.runner import Runner
from torchsmelt.runtime.signals import INTERRUPTED, forget_interruption, raise_interruption
from torchsmelt.runtime.state import Instance

# Looking up a member of an enum would be a tenth of a small call's time.
_ARGUMENTS, _ERROR, _HEAP = int(FrameSlot.ARGUMENTS), int(FrameSlot.ERROR), int(FrameSlot.HEAP)


_OVERSIZE, _LEAST_EXCESS_BYTES, _PATIENCE = 4, 4 << 20, 16
"""Memory is given back after this many calls in a row have each needed much less of it."""
_NO_ARENA: Array = np.empty(0, np.uint8)


class _Workspace:
    """The frame and the arena of one call at a time, left set up for the last shapes they saw."""

    def __init__(self, slots: int) -> None:
        self.frame = np.zeros(slots, np.int64)
        self.words = self.frame.data
        self.address = address_of(self.frame)
        self.arena = _NO_ARENA
        self._borrowed = 0, 0
        """The address and the size of the shared arena that the frame is set up for."""
        self.spares = SpareBlocks()
        self.tensors = ResultTensors()
        self.shapes: list[ConcreteShape] | None = None
        self.wants_tensors = False
        self.peak_bytes: int | None = None
        """The runner's, when this was set up. None has the next call set it up, and be counted."""
        self.layout: Layout
        self.outputs: list[tuple[int, int, Callable[[], Any]]] = []
        """For each result in a slot: its number, its word of the frame, and what allocates it."""
        self.generator: Array | None = None

    def borrow(self, shared: list[Array]) -> None:
        with suppress(IndexError):
            self.arena = shared.pop()
        if self._borrowed != (address_of(self.arena), self.arena.nbytes):
            self.shapes = None

    def give_back(self, shared: list[Array]) -> None:
        self._borrowed = address_of(self.arena), self.arena.nbytes
        shared.append(self.arena)
        self.arena = _NO_ARENA

    def grow(self, nbytes: int) -> None:
        # With room to spare, sizes that grow call by call do not fault in an arena each.
        roomy, self.arena = max(nbytes, self.arena.nbytes * 5 // 4), _NO_ARENA
        try:
            self.arena = aligned_empty([roomy], np.uint8)
        except MemoryError:
            self.arena = aligned_empty([nbytes], np.uint8)


class MachineCode(NamedTuple):
    object_code: bytes
    interface: Interface
    failures: tuple[Failure, ...]

    calls: tuple[CallSite, ...]
    """The addresses of their entries follow those of the constants."""

    def load(self, executable: Executable) -> Runner:
        return FrameRunner(executable, self)


class FrameRunner(Runner):
    takes_tensors = True

    def __init__(self, executable: Executable, body: MachineCode) -> None:
        super().__init__(executable)
        self.failures = body.failures
        self._body = body
        self._entry = machine.load(body.object_code)
        entries = [link(site, executable.linkage) for site in body.calls]
        self._constants = np.array([*map(address_of, executable.constants), *entries], np.int64)
        self._blank: list[Any] = [None] * len(self.signature.results)
        self._recyclers = self._new_recyclers()
        self._peak_bytes = self._small_calls = 0
        # Taking from a list and giving back are atomic, so there is no lock for a fork to strand.
        self._idle = [self._new_workspace()]

    def run(
        self,
        arrays: Sequence[Any],
        instance: Instance,
        timers: Array | None = None,
        wants_tensors: bool = False,
    ) -> list[Any]:
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = self._new_workspace()
        words, shared = workspace.words, self.shared_arenas
        try:
            if shared is not None:
                workspace.borrow(shared)
            shapes = []
            word = _ARGUMENTS
            for array in arrays:
                shapes.append(array.shape)
                words[word] = address_of(array) if type(array) is np.ndarray else array.data_ptr()
                word += 1
            if (
                shapes != workspace.shapes
                or wants_tensors is not workspace.wants_tensors
                or workspace.peak_bytes != self._peak_bytes
            ):
                self._lay_out(workspace, shapes, wants_tensors)
            if instance.generator is not workspace.generator:
                self._attach(workspace, instance)
            results = self._blank.copy()
            for result, word, allocate in workspace.outputs:
                results[result] = array = allocate()
                words[word] = array.data_ptr() if wants_tensors else address_of(array)
            if timers is not None:
                words[FrameSlot.TIMERS] = address_of(timers)
            self._entry(workspace.address)
            if words[_HEAP] or words[_ERROR] or workspace.tensors.storages:
                self._finish(workspace, results)
            return results
        finally:
            if words[_ERROR] == INTERRUPTED:
                forget_interruption()
            words[_ERROR] = 0
            if timers is not None:
                words[FrameSlot.TIMERS] = 0
            if words[_HEAP]:  # Ctrl-C is noticed just as the machine code returns.
                take_results(workspace.frame, self._body.interface)
            workspace.tensors.storages.clear()
            if workspace.spares.recent or workspace.spares.older:
                workspace.spares.age()
            if shared is not None:
                workspace.give_back(shared)
            self._idle.append(workspace)

    def error(self, failure: Failure, value: int, layout: Layout) -> RunError:
        if failure.is_raised:
            return RunError(f"{failure.message}: {exception_message(value)}")
        return super().error(failure, value, layout)

    def native(self, instance: Instance) -> Any:
        from torchsmelt.backend.vector.running.native import native_call

        self._attach(workspace := self._new_workspace(), instance)
        workspace.words[FrameSlot.SPARES] = 0  # Threads would share the lists.
        header = Pinned(workspace.frame, self, instance)
        return native_call(self._entry, header, self._body.interface, self.signature)

    def _new_workspace(self) -> _Workspace:
        workspace = _Workspace(self._body.interface.slots)
        workers = self._body.interface.workers
        workspace.words[FrameSlot.POOL] = pool_address(workers) if workers > 1 else 0
        workspace.words[FrameSlot.CONSTANTS] = address_of(self._constants)
        if self.executable.code.pre_alloc:
            workspace.words[FrameSlot.SPARES] = ctypes.addressof(workspace.spares)
        return workspace

    def _lay_out(
        self, workspace: _Workspace, shapes: list[ConcreteShape], wants_tensors: bool
    ) -> None:
        signature, interface, words = self.signature, self._body.interface, workspace.words
        workspace.shapes = None
        layout = workspace.layout = self.layout([tuple(shape) for shape in shapes])
        self._give_back_excess(workspace, layout.arena_bytes + layout.result_bytes)
        if layout.arena_bytes > workspace.arena.nbytes:
            workspace.grow(layout.arena_bytes)
        arena = address_of(workspace.arena)
        if signature.arena_slot is not None:
            words[_ARGUMENTS + signature.arena_slot] = arena
        for intermediate, block in zip(signature.dynamic, layout.blocks, strict=False):
            words[_ARGUMENTS + intermediate.slot] = arena + (block.offset or 0)
        values = {symbol.name: value for symbol, value in layout.values.items()}
        for word, name in enumerate(interface.symbols, _ARGUMENTS + interface.argument_count):
            words[word] = values[name]
        workspace.outputs = [
            (number, _ARGUMENTS + slot, recycler.maker(layout.result_shapes[slot], wants_tensors))
            for number, recycler in enumerate(self._recyclers)
            if (slot := signature.results[number].slot) is not None
        ]
        words[FrameSlot.RESULT_ALLOCATOR] = workspace.tensors.address if wants_tensors else 0
        workspace.shapes, workspace.wants_tensors = shapes, wants_tensors

    def _give_back_excess(self, workspace: _Workspace, nbytes: int) -> None:
        """Threads may miscount one another's calls, which only changes when this happens."""
        self._peak_bytes = max(self._peak_bytes, nbytes)
        is_small = self._peak_bytes > _OVERSIZE * nbytes + _LEAST_EXCESS_BYTES
        self._small_calls = self._small_calls + 1 if is_small else 0
        workspace.peak_bytes = None if is_small else self._peak_bytes
        if self._small_calls >= _PATIENCE:
            self._peak_bytes, self._small_calls = nbytes, 0
            self._idle.clear()
            workspace.arena, self._recyclers = _NO_ARENA, self._new_recyclers()

    def _new_recyclers(self) -> list[Recycler]:
        is_on = self.executable.code.pre_alloc
        return [Recycler(result.dtype, is_on) for result in self.signature.results]

    def _attach(self, workspace: _Workspace, instance: Instance) -> None:
        workspace.generator = None
        for word, array in enumerate(instance.arrays, _ARGUMENTS + len(self.signature.parameters)):
            workspace.words[word] = address_of(array)
        workspace.words[FrameSlot.RANDOM] = address_of(instance.generator)
        workspace.generator = instance.generator

    def _finish(self, workspace: _Workspace, results: list[Any]) -> None:
        if workspace.words[_HEAP]:
            for number, array in enumerate(take_results(workspace.frame, self._body.interface)):
                if array is not None:
                    results[number] = self.signature.results[number].of_buffer(array)
        if workspace.tensors.errors:
            raise workspace.tensors.errors.pop()
        if (error := workspace.words[_ERROR]) == INTERRUPTED:
            raise_interruption()
        if error:
            failure = self.failures[error - 1]
            raise self.error(failure, workspace.words[FrameSlot.VALUE], workspace.layout)
        buffers = enumerate(returned_buffers(workspace.frame, self._body.interface))
        for number, (address, shape, _) in buffers if workspace.tensors.storages else ():
            if results[number] is None and (result := self.signature.results[number]).is_on_heap:
                results[number] = workspace.tensors.take(address, shape, result.dtype)
