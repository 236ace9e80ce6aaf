"""Calling the vector back end's machine code from `@njit` code."""

from collections.abc import Callable
from typing import Any

from torchsmelt.backend.vector.running.frame import FrameSlot, Interface, libc
from torchsmelt.runtime import library
from torchsmelt.runtime.jitted import helpers
from torchsmelt.runtime.jitted.call import held_as
from torchsmelt.runtime.signature import Signature

_TEMPLATE = f"""
def native(slots, symbols, status):
    frame = np.zeros({{words}}, np.int64)
    arguments = frame[{FrameSlot.ARGUMENTS}:]
    copy_bytes(frame.ctypes.data, address_in(HEADER), {8 * FrameSlot.ARGUMENTS})
    copy_bytes(arguments.ctypes.data, slots.ctypes.data, slots.nbytes)
    copy_bytes(arguments[slots.size:].ctypes.data, symbols.ctypes.data, symbols.nbytes)
    entry(frame.ctypes.data)
    status[0], status[1] = frame[{FrameSlot.ERROR}], frame[{FrameSlot.VALUE}]
    results = ({{results}})
    block = frame[{FrameSlot.HEAP}]
    while block:
        following = numba.carray(pointer_to(block), 1, np.int64)[0]
        free(pointer_to(block))
        block = following
    return results
"""


def native_call(
    entry: Callable[[int], None], header: library.Pinned, interface: Interface, signature: Signature
) -> Any:
    """`Runner.native`. Every call has a frame of its own, which starts as a copy of `header`."""
    names = {**vars(helpers), "entry": entry, "free": libc().free, "HEADER": header}
    word, results = interface.first_result, ""
    for result in signature.results:
        if result.is_on_heap:
            shape = "".join(f"frame[{word + 1 + d}], " for d in range(len(result.shape)))
            dtype = held_as(result.dtype).__name__
            results += f"copy_at(frame[{word}], ({shape}), np.{dtype}, status), "
        word += 1 + len(result.shape) + result.dtype.is_complex
    source = _TEMPLATE.format(words=interface.slots, results=results)
    return library.njit_source("native", [source], names)
