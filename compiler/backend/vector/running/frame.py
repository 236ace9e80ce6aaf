"""The calling convention: a program takes the address of a frame, an array of int64 slots.

After the header come the arguments' addresses, then the symbols' values, and then for each
returned value its address and its sizes.
"""

import ctypes
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from torchsmelt.dialects.core.dtypes import DType

ENTRY = "smelt_entry"
HEAP_HEADER = 64
"""A heap block starts with the next block's address and its own size; its data follows."""

SPARE_SIZES = range(128 << 10, 1 << 30)
"""A block of such a size is worth keeping for reuse, since each fresh page costs a fault."""


class FrameSlot(IntEnum):
    ERROR = 0
    """Zero going in. Coming out, one more than the failure's position, or `INTERRUPTED`."""
    VALUE = 1
    """The index, margin or byte count that failed."""
    POOL = 2
    """The thread pool's address, or zero to run on the caller's thread alone."""
    RANDOM = 3
    """The address of two integers: a seed, and the count of keys drawn."""
    CONSTANTS = 4
    """The address of the constants' addresses."""
    TIMERS = 5
    """In a profile, the address of two integers for each launch: nanoseconds and calls."""
    HEAP = 6
    """The first live heap block. Unless it is zero after a call, call `take_results`."""
    SPARES = 7
    """The address of a `SpareBlocks`, or zero to give each freed block back to the system."""
    RESULT_ALLOCATOR = 8
    """The address of a `ResultTensors` function, or zero to keep results on the heap."""
    ARGUMENTS = 9


@dataclass(frozen=True)
class Interface:
    argument_count: int
    symbols: tuple[str, ...]
    results: tuple[tuple[str, int], ...]
    """The dtype's name and the rank of each returned value."""
    workers: int

    @property
    def first_result(self) -> int:
        return FrameSlot.ARGUMENTS + self.argument_count + len(self.symbols)

    @property
    def slots(self) -> int:
        return self.first_result + sum(1 + rank for _, rank in self.results)


@cache
def libc() -> ctypes.CDLL:
    library = ctypes.CDLL(None)
    library.free.argtypes, library.free.restype = [ctypes.c_void_p], None
    library.calloc.argtypes, library.calloc.restype = [ctypes.c_size_t] * 2, ctypes.c_void_p
    return library


class _HeapBlock:
    """Owns a block, and shows its data to numpy."""

    def __init__(self, address: int) -> None:
        self.address, self.free = address, libc().free
        self.next, self.size = (ctypes.c_int64 * 2).from_address(address)
        self.start = address + HEAP_HEADER
        data = (self.start, False)
        self.__array_interface__ = {"data": data, "shape": (self.size,), "typestr": "|u1"}

    def __del__(self) -> None:
        self.free(self.address)


class SpareBlocks(ctypes.Structure):
    """Two lists of freed heap blocks: those that this call has used, and the last call's."""

    _fields_ = (("recent", ctypes.c_int64), ("older", ctypes.c_int64))
    recent: int
    older: int

    def age(self) -> None:
        """After a call, free the blocks that it has not needed."""
        address, self.older, self.recent = self.older, self.recent, 0
        while address:
            address = _HeapBlock(address).next

    def __del__(self) -> None:
        self.age()
        self.age()


def returned_buffers(frame: Any, interface: Interface) -> Iterator[tuple[int, list[int], DType]]:
    """The address, shape and dtype of each."""
    slot = interface.first_result
    for name, rank in interface.results:
        address, *shape = map(int, frame[slot : slot + 1 + rank])
        slot += 1 + rank
        yield address, shape, DType[name]


def take_results(frame: Any, interface: Interface) -> list[NDArray[Any] | None]:
    """The returned values that are on the heap, as arrays that own it. The rest of it is freed."""
    blocks, address = [], int(frame[FrameSlot.HEAP])
    frame[FrameSlot.HEAP] = 0
    while address:
        blocks.append(_HeapBlock(address))
        address = blocks[-1].next
    results: list[NDArray[Any] | None] = []
    for address, shape, dtype in returned_buffers(frame, interface):
        owner = next((block for block in blocks if 0 <= address - block.start <= block.size), None)
        if owner is None or frame[FrameSlot.ERROR]:
            results.append(None)
        else:
            data = np.asarray(owner)[address - owner.start :][: prod(shape) * dtype.itemsize]
            results.append(data.view(dtype.numpy).reshape(shape))
    return results
