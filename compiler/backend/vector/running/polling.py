"""Polling for Ctrl-C: generated loops check for a signal after a fixed amount of work.

Work is counted in scalar operations. A loop that is known to do little has no poll, and one that
turns out to do little never reaches its own, so an enclosing loop polls for it.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from xdsl.ir import Block, Operation

from torchsmelt.backend.vector.builder import Value
from torchsmelt.backend.vector.indices import IndexScope
from torchsmelt.backend.vector.running.frame import FrameSlot
from torchsmelt.dialects import loop
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.sizes import Size
from torchsmelt.dialects.loop.verifier import LaunchedKernel
from torchsmelt.dialects.memory import CopyOp, buffer_type
from torchsmelt.runtime.signals import INTERRUPTED, INTERRUPTED_ROUTINE

WORK_BETWEEN_POLLS = 1 << 23
"""A fifth of a second of the slowest operations, and 30 microseconds of the fastest."""

_ROUTINE = f"""{INTERRUPTED_ROUTINE}
define internal preserve_mostcc i1 @poll(ptr %frame) #0 optnone {{
  %error = getelementptr i64, ptr %frame, i64 {FrameSlot.ERROR}
  %is_interrupted = call i1 @smelt_interrupted()
  br i1 %is_interrupted, label %record, label %read
record:
  store atomic i64 {INTERRUPTED}, ptr %error seq_cst, align 8
  br label %read
read:
  %code = load atomic i64, ptr %error seq_cst, align 8
  %must_stop = icmp eq i64 %code, {INTERRUPTED}
  ret i1 %must_stop
}}
"""


def is_interrupted(frame: Value) -> Value:
    """On the caller's thread this lets handlers run; the pool's threads learn the outcome."""
    frame.builder.definitions["poll"] = _ROUTINE
    return frame.builder.here(f"call preserve_mostcc i1 @poll({frame}) cold", "i1")


def poll(frame: Value) -> None:
    frame.builder.branch(is_interrupted(frame), frame.builder.leave)


@contextmanager
def following(frame: Value) -> Iterator[None]:
    """Around a call of `@njit` code, whose `interrupted()` then works on the pool's threads too."""
    builder = frame.builder
    builder.definitions["poll"] = _ROUTINE
    before = builder.here(f"call ptr @smelt_follow({frame.offset('i64', FrameSlot.ERROR)})", "ptr")
    yield
    builder.here(f"call ptr @smelt_follow({before})", "ptr")


def poll_in_loop(frame: Value, position: Value, trips: Size, work: Value | int) -> bool:
    """Poll on every 2^n-th trip of a loop whose every trip does `work`, unless all do little."""
    builder = frame.builder
    if isinstance(work, Value):
        zeros = builder.pure(f"call i64 @llvm.ctlz({work}, i1 false)", "i64", 0, work)
        mask = work.like(WORK_BETWEEN_POLLS - 1) >> (~zeros & 63)
    elif work and work * sizes.interval(trips)[1] > WORK_BETWEEN_POLLS:
        mask = builder.constant((WORK_BETWEEN_POLLS - 1) >> (work.bit_length() - 1))
    else:
        return False
    builder.branch(((position + 1) & mask).compare("eq", 0), lambda: poll(frame))
    return True


def work_of(block: Block, indices: IndexScope) -> Value | int:
    """An estimate for one run of a kernel's block: a number, unless it depends on sizes."""
    known, unknown = 0, []
    for op in block.ops:
        known += 1
        for region in op.regions:
            work = work_of(region.block, indices)
            if isinstance(op, loop.ForOp):
                trips = _trips(indices.refine(op.extent), indices)
                work = trips * work if isinstance(trips, Value) else work * trips
            if isinstance(work, Value):
                unknown.append(work)
            else:
                known = min(known + work, WORK_BETWEEN_POLLS)
    return sum(unknown[1:], unknown[0] + known) if unknown else known


def most_work_of(ops: Iterable[Operation], kernels: Mapping[str, LaunchedKernel]) -> int:
    """A bound on the work for any sizes, or `WORK_BETWEEN_POLLS` if that is less."""
    total = 0
    for op in ops:
        inner, trips = [region.block for region in op.regions], 1.0
        if isinstance(op, loop.LaunchOp):
            inner = [kernels[op.callee].function.body.block]
        elif isinstance(op, loop.ForOp):
            trips = sizes.interval(op.extent)[1]
        elif isinstance(op, loop.LoopCallOp):
            trips = math.inf
        elif isinstance(op, CopyOp):
            trips = sizes.interval(buffer_type(op.source).nbytes)[1]
        each = 1 + sum(most_work_of(block.ops, kernels) for block in inner)
        total = int(min(total + max(trips, 1) * each, WORK_BETWEEN_POLLS))
    return total


def _trips(extent: Size, indices: IndexScope) -> Value | int:
    if math.isfinite(most := sizes.interval(extent)[1]):
        return max(int(most), 0)
    if all(symbol.name in indices.bindings for symbol in sizes.symbols(extent)):
        return indices.value(extent).intrinsic("smax", 0)
    return WORK_BETWEEN_POLLS  # It depends on an inner loop's index, or on data.
