"""How a `Program`'s long kernels notice Ctrl-C. An emitted module has no runtime, and does not."""

from __future__ import annotations

from typing import Any

from numba import types
from numba.extending import overload
from xdsl.ir import Block

from torchsmelt.dialects import loop
from torchsmelt.dialects.core import sizes
from torchsmelt.runtime.library import routine
from torchsmelt.runtime.signals import INTERRUPTED, interrupted

_LONG_WORK = 1 << 26
"""Scalar operations. A loop that is known to do fewer has no poll."""

_WORK_IN_A_STRIP = 1 << 16
_LEAST_PARALLEL_TRIPS = 1 << 14

# A plain load could be moved out of the loop, and the other threads would then never stop.
_load_afresh = routine(
    """
define weak_odr i64 @smelt_load_afresh(i64 %address) nounwind noinline {
  %place = inttoptr i64 %address to ptr
  %word = load atomic i64, ptr %place seq_cst, align 8
  ret i64 %word
}""",
    "smelt_load_afresh",
    types.int64(types.int64),
)


def must_stop(status: Any) -> bool:
    """On the caller's thread this lets handlers run. Interpreted code needs no such help."""
    return False


@overload(must_stop)
def _compiled_must_stop(status: Any) -> Any:
    def poll(status: Any) -> Any:
        if interrupted():
            status[0] = INTERRUPTED
        return _load_afresh(status.ctypes.data) == INTERRUPTED

    return poll


def is_long(op: loop.ForOp) -> bool:
    return _trips(op) * _work(op.body.block) >= _LONG_WORK


def strip_length(op: loop.ForOp) -> int:
    """How many trips of a long loop run between two polls. A poll in each would stop vectors."""
    work = _work(op.body.block)
    if isinstance(op.mark, loop.Parallel):
        return max(int(_LONG_WORK // work), _LEAST_PARALLEL_TRIPS)
    return max(int(_WORK_IN_A_STRIP // work), 16)


def _trips(op: loop.ForOp) -> float:
    return min(max(sizes.interval(op.extent)[1], 0), _LONG_WORK)


def _work(block: Block) -> float:
    """A bound for any sizes, or `_LONG_WORK` if that is less."""
    total = 0.0
    for op in block.ops:
        inner = sum(_work(region.block) for region in op.regions)
        total += 1 + inner * (_trips(op) if isinstance(op, loop.ForOp) else 1)
    return min(total, _LONG_WORK)
