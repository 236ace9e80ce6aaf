"""Calling the vector back end's machine code from Python."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from torchsmelt.backend.vector import machine
from torchsmelt.backend.vector.frame import Interface, Slot, take_results
from torchsmelt.backend.vector.pool import pool_address
from torchsmelt.dialects.core.arrays import Array, address_of, aligned_empty
from torchsmelt.dialects.memory.placement import arena_bytes
from torchsmelt.runtime.errors import RunError
from torchsmelt.runtime.executable import Executable, Failure
from torchsmelt.runtime.layout import Layout, Shape
from torchsmelt.runtime.recycling import LEAST_RECYCLED_BYTES, Recycler
from torchsmelt.runtime.runner import Runner
from torchsmelt.runtime.state import Instance

# Looking up a member of an enum would be a tenth of a small call's time.
_ARGUMENTS, _ERROR, _HEAP = int(Slot.ARGUMENTS), int(Slot.ERROR), int(Slot.HEAP)


class _Output(NamedTuple):
    result: int
    word: int
    empty: Callable[[Shape, np.dtype[Any]], Array]
    shape: Shape
    dtype: np.dtype[Any]


class _Workspace:
    """The frame and the arena of one call at a time, left set up for the last shapes they saw."""

    def __init__(self, slots: int) -> None:
        self.frame = np.zeros(slots, np.int64)
        self.words = self.frame.data
        self.address = address_of(self.frame)
        self.arena: Array = np.empty(0, np.uint8)
        self.shapes: list[Shape] | None = None
        self.layout: Layout
        self.outputs: list[_Output] = []
        self.generator: Array | None = None


class MachineCode(NamedTuple):
    object_code: bytes
    interface: Interface
    failures: tuple[Failure, ...]

    def load(self, executable: Executable) -> Runner:
        return FrameRunner(executable, self)


class FrameRunner(Runner):
    def __init__(self, executable: Executable, body: MachineCode) -> None:
        super().__init__(executable)
        self._body = body
        self._entry = machine.load(body.object_code)
        self._constants = np.array(list(map(address_of, executable.constants)), np.int64)
        self._blank: list[Any] = [None] * len(self.signature.results)
        self._recyclers = [Recycler() for _ in self.signature.results]
        # Taking from a list and giving back are atomic, so there is no lock for a fork to strand.
        self._idle = [self._new_workspace()]

    def run(
        self,
        arrays: Sequence[Array],
        instance: Instance,
        timers: Array | None = None,
        wants_tensors: bool = False,
    ) -> list[Any]:
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = self._new_workspace()
        words = workspace.words
        try:
            shapes = []
            word = _ARGUMENTS
            for array in arrays:
                shapes.append(array.shape)
                words[word] = address_of(array)
                word += 1
            if shapes != workspace.shapes:
                self._lay_out(workspace, shapes)
            if instance.generator is not workspace.generator:
                self._attach(workspace, instance)
            results = self._blank.copy()
            for result, word, empty, shape, dtype in workspace.outputs:
                results[result] = array = empty(shape, dtype)
                words[word] = address_of(array)
            if timers is not None:
                words[Slot.TIMERS] = address_of(timers)
            self._entry(workspace.address)
            if words[_HEAP] or words[_ERROR]:
                self._finish(workspace, results)
            return results
        except MemoryError as error:
            raise RunError(f"out of memory: {error}") from None
        finally:
            words[_ERROR] = 0
            if timers is not None:
                words[Slot.TIMERS] = 0
            if words[_HEAP]:  # Ctrl-C is noticed just as the machine code returns.
                take_results(workspace.frame, self._body.interface)
            self._idle.append(workspace)

    def _new_workspace(self) -> _Workspace:
        workspace = _Workspace(self._body.interface.slots)
        workers = self._body.interface.workers
        workspace.words[Slot.POOL] = pool_address(workers) if workers > 1 else 0
        workspace.words[Slot.CONSTANTS] = address_of(self._constants)
        workspace.arena = aligned_empty([arena_bytes(self.signature.static)], np.uint8)
        return workspace

    def _lay_out(self, workspace: _Workspace, shapes: list[Shape]) -> None:
        signature, interface, words = self.signature, self._body.interface, workspace.words
        workspace.shapes = None
        layout = workspace.layout = self.layout(shapes)
        if layout.arena_bytes > workspace.arena.nbytes:
            # With room to spare, sizes that grow call by call do not fault in an arena each.
            nbytes = max(layout.arena_bytes, workspace.arena.nbytes * 5 // 4)
            workspace.arena = aligned_empty([nbytes], np.uint8)
        arena = address_of(workspace.arena)
        if signature.arena_slot is not None:
            words[_ARGUMENTS + signature.arena_slot] = arena
        for intermediate, block in zip(signature.dynamic, layout.blocks, strict=False):
            words[_ARGUMENTS + intermediate.slot] = arena + (block.offset or 0)
        values = {symbol.name: value for symbol, value in layout.values.items()}
        for word, name in enumerate(interface.symbols, _ARGUMENTS + interface.argument_count):
            words[word] = values[name]
        workspace.outputs = [
            self._output(number, result.slot, layout.result_shapes[result.slot])
            for number, result in enumerate(signature.results)
            if result.slot is not None
        ]
        workspace.shapes = shapes

    def _output(self, result: int, slot: int, shape: Shape) -> _Output:
        dtype = self.signature.results[result].dtype.numpy
        empty: Callable[[Shape, np.dtype[Any]], Array] = np.empty
        if math.prod(shape) * dtype.itemsize >= LEAST_RECYCLED_BYTES:
            empty = (
                self._recyclers[result].empty if self.executable.code.pre_alloc else aligned_empty
            )
        return _Output(result, _ARGUMENTS + slot, empty, shape, dtype)

    def _attach(self, workspace: _Workspace, instance: Instance) -> None:
        workspace.generator = None
        for word, array in enumerate(instance.arrays, _ARGUMENTS + len(self.signature.parameters)):
            workspace.words[word] = address_of(array)
        workspace.words[Slot.RANDOM] = address_of(instance.generator)
        workspace.generator = instance.generator

    def _finish(self, workspace: _Workspace, results: list[Any]) -> None:
        if workspace.words[_HEAP]:
            for number, array in enumerate(take_results(workspace.frame, self._body.interface)):
                if array is not None:
                    results[number] = array
        if error := workspace.words[_ERROR]:
            raise self.error(
                self._body.failures[error - 1], workspace.words[Slot.VALUE], workspace.layout
            )
