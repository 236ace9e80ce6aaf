"""Allocating numpy arrays that are aligned to cache lines, and use huge pages if large."""

import contextlib
import ctypes
import math
import mmap
from collections.abc import Hashable, Sequence
from functools import cache
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

Array: TypeAlias = npt.NDArray[Any]

CACHE_LINE = 64
HUGE_PAGE = 2 << 20

_SAMPLED = 256
_OBJECT_HEADER = object.__basicsize__
_word_at = ctypes.c_size_t.from_address


def aligned_empty(shape: Sequence[int], dtype: npt.DTypeLike) -> Array:
    """A dense array that starts on a cache line, and lies on huge pages if it is large."""
    nbytes = math.prod(shape) * np.dtype(dtype).itemsize
    if nbytes >= HUGE_PAGE // 2 and hasattr(mmap, "MADV_HUGEPAGE"):
        block = _on_huge_pages(nbytes)
    else:
        block = np.empty(nbytes + CACHE_LINE, np.uint8)
        block = block[-address_of(block) % CACHE_LINE :]
    return block[:nbytes].view(dtype).reshape(shape)


def aligned(array: Array) -> Array:
    """`array` itself if it is dense, in native byte order and on a cache line; else such a copy."""
    if array.flags.c_contiguous and array.dtype.isnative and address_of(array) % CACHE_LINE == 0:
        return array
    return aligned_copy(array)


def aligned_copy(array: Array, order: Sequence[int] | None = None) -> Array:
    """`order` lists the dims from the outermost in memory."""
    if order and len(order) == array.ndim:
        return aligned_copy(array.transpose(order)).transpose(np.argsort(order))
    copy = aligned_empty(array.shape, array.dtype.newbyteorder("="))
    copy[...] = array
    return copy


def address_of(array: Array) -> int:
    # `array.ctypes.data` costs a microsecond. numpy's ABI puts the pointer after the object header.
    return _word_at(id(array) + _OBJECT_HEADER).value


def bytes_of(array: Array) -> Array:
    """The elements' bytes in row-major order, which share the memory of a dense array."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def sample_of(array: Array) -> Hashable:
    """Quick to find, and equal for equal arrays."""
    return array.shape, array.dtype, array.flat[:: array.size // _SAMPLED | 1].tobytes()


def have_equal_bytes(first: Array, second: Array) -> bool:
    """For two arrays of one shape and dtype."""
    if (address_of(first), first.strides) == (address_of(second), second.strides):
        return True
    left, right = bytes_of(first), bytes_of(second)
    pieces = (slice(start, start + HUGE_PAGE) for start in range(0, left.size, HUGE_PAGE))
    return all(np.array_equal(left[piece], right[piece]) for piece in pieces)


class DistinctArrays:
    """Call it with an array, for the first that it was given with the same contents."""

    def __init__(self) -> None:
        self._by_sample: dict[Hashable, list[Array]] = {}

    def __call__(self, array: Array) -> Array:
        rivals = self._by_sample.setdefault(sample_of(array), [])
        for rival in rivals:
            if have_equal_bytes(rival, array):
                return rival
        rivals.append(array)
        return array


def advise_huge_pages(address: int, nbytes: int) -> None:
    """Ask for huge pages under memory that another library has allocated, as numpy does."""
    start, end = -(-address // HUGE_PAGE) * HUGE_PAGE, (address + nbytes) // HUGE_PAGE * HUGE_PAGE
    if start < end and hasattr(mmap, "MADV_HUGEPAGE"):
        span = ctypes.c_void_p(start), ctypes.c_size_t(end - start)
        _c_library().madvise(*span, mmap.MADV_HUGEPAGE)


@cache
def _c_library() -> ctypes.CDLL:
    return ctypes.CDLL(None)


def _on_huge_pages(nbytes: int) -> Array:
    # A short tail stays on small pages, so that rounding up wastes at most half a huge one.
    huge_bytes = (nbytes + HUGE_PAGE // 2) // HUGE_PAGE * HUGE_PAGE
    try:
        pages = mmap.mmap(-1, max(nbytes, huge_bytes) + HUGE_PAGE, flags=mmap.MAP_PRIVATE)
    except (OSError, OverflowError) as error:
        raise MemoryError(f"cannot allocate {nbytes} bytes") from error
    block = np.frombuffer(pages, np.uint8)
    start = -address_of(block) % HUGE_PAGE
    with contextlib.suppress(OSError):  # The kernel may be built without huge pages.
        pages.madvise(mmap.MADV_HUGEPAGE, start, huge_bytes)
    return block[start:]
