"""The functions that the source of `Program.jitted` calls, compiled once for all programs.

None raises, for numba would leak the caller's arrays. They put an error's code in `status`.
"""

from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import overload, register_jitable

from torchsmelt.runtime.library import copy_bytes, pointer_to
from torchsmelt.runtime.signals import INTERRUPTED

OUT_OF_MEMORY, BAD_SHAPES, BAD_NUMBER, BAD_LAYOUT, OVERLAP = range(INTERRUPTED - 5, INTERRUPTED)


@register_jitable
def empty(shape: Any, dtype: Any, status: Any) -> Any:
    """After an error, a stand-in that has no memory."""
    try:
        if not status[0]:
            return np.empty(shape, dtype)
    except Exception:
        status[0] = OUT_OF_MEMORY
    return numba.carray(pointer_to(0), shape, dtype)


@register_jitable
def copy_at(address: int, shape: Any, dtype: Any, status: Any) -> Any:
    copy = empty(shape, dtype, status)
    if not status[0]:
        copy_bytes(copy.ctypes.data, address, copy.nbytes)
    return copy


@register_jitable
def dense(array: Any, alignment: int, status: Any) -> Any:
    """The address of the elements in row-major order, and the copy that it may point to."""
    address = np.int64(array.ctypes.data)
    is_usable = array.flags.c_contiguous and address % alignment == 0
    copy = empty(0 if is_usable else array.size, array.dtype, status)
    if is_usable or status[0]:
        return address, copy
    for position, element in enumerate(array.flat):
        copy[position] = element
    return np.int64(copy.ctypes.data), copy


@register_jitable
def write_back(array: Any, copy: Any) -> None:
    if copy.size:
        for position, index in enumerate(np.ndindex(array.shape)):
            array[index] = copy[position]


@register_jitable
def shelve(slots: Any, shelves: Any, places: Any) -> None:
    """Give each intermediate its address. `places` has the start and the room of each size."""
    for row in range(len(shelves)):
        start, room = places[shelves[row, 1]]
        slots[shelves[row, 0]] = start + shelves[row, 2] * room


@register_jitable
def refuse_if(is_wrong: bool, code: int, argument: int, status: Any) -> None:
    if is_wrong and not status[0]:
        status[0], status[1] = code, argument


@register_jitable
def has_layout(array: Any, order: Any, strides: Any, is_dense: bool) -> bool:
    """Whether it meets a `RequiredLayout`, in whose `strides` -1 stands for any."""
    inner, unbroken = 0, array.itemsize
    for dim in order[::-1]:
        if array.shape[dim] > 1 and array.size:
            step = array.strides[dim]
            if strides[dim] >= 0:
                fits = step == strides[dim] * array.itemsize
            else:
                fits = step == unbroken if is_dense else step > inner
            if not fits:
                return False
            inner, unbroken = step, step * array.shape[dim]
    return True


def span(value: Any) -> tuple[int, int, bool]:
    """The bounds of an array's bytes, and whether they are too close for all its elements."""
    raise NotImplementedError("only @njit code calls this")


@overload(span)
def _span_by_type(value: Any) -> Any:
    def of_array(value: Any) -> tuple[int, int, bool]:
        low = high = int(np.int64(value.ctypes.data))
        shape, strides = (*value.shape, 1), (*value.strides, 0)  # numba cannot index ().
        for axis in range(value.ndim):
            reach = (shape[axis] - 1) * strides[axis]
            low, high = low + min(reach, 0), high + max(reach, 0)
        high += value.itemsize
        return (low, high, high - low < value.nbytes) if value.size else (0, 0, False)

    def of_number(value: Any) -> tuple[int, int, bool]:
        return 0, 0, False

    return of_array if isinstance(value, types.Array) else of_number


@register_jitable
def refuse_overlap(spans: Any, is_written: Any, status: Any) -> None:
    for n, (low, high, is_crowded) in enumerate(spans):
        for other, (start, end, _) in enumerate(spans):
            overlaps = is_crowded if other == n else low < end and start < high
            refuse_if(is_written[n] and overlaps, OVERLAP, n, status)
