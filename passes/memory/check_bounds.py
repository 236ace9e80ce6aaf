"""Checks that views and copies keep within their buffers."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from torchsmelt.dialects.core.limits import MAX_BUFFER_BYTES
from torchsmelt.dialects.core.sizes import all_of, equal, format_sizes, interval
from torchsmelt.dialects.diagnostics import error_at
from torchsmelt.dialects.memory import AllocOp, ConstantOp, CopyOp, ViewOp, buffer_type
from torchsmelt.passes.memory.accesses import Extent
from torchsmelt.passes.memory.host import Requirements, host_functions


@dataclass(frozen=True)
class CheckBoundsPass(ModulePass):
    """Refuse a view that overruns or misaligns its operand, and a copy between unequal lengths.

    Where the sizes leave it open, add a `loop.check`: at the top of the function if it depends
    only on the arguments. A buffer that is past the memory limit is refused too.
    """

    name = "memory-check-bounds"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in host_functions(op):
            requirements = Requirements(function)
            for inner in list(function.walk()):
                if isinstance(inner, AllocOp | ConstantOp | ViewOp):
                    _check_size(inner)
                if isinstance(inner, ViewOp):
                    _check_view(inner, requirements)
                elif isinstance(inner, CopyOp):
                    given, room = (buffer_type(buffer).nbytes for buffer in inner.operands)
                    complaint = f"cannot copy {given} bytes to a buffer of {room} bytes"
                    requirements.require(inner, equal(given, room), complaint)


def _check_size(op: AllocOp | ConstantOp | ViewOp) -> None:
    type = buffer_type(op.result)
    if any(interval(size)[1] < 0 for size in type.shape):
        raise error_at(op, f"the shape {format_sizes(type.shape)} has a negative size")
    if isinstance(type.nbytes, int) and type.nbytes > MAX_BUFFER_BYTES:
        message = f"a buffer of shape {format_sizes(type.shape)} needs {type.nbytes} bytes"
        raise error_at(op, message, f"the limit is {MAX_BUFFER_BYTES} bytes")


def _check_view(view: ViewOp, requirements: Requirements) -> None:
    type, start = buffer_type(view.result), view.byte_offset
    end, room = start + type.nbytes, buffer_type(view.source).nbytes
    if start != 0 or end != room:
        complaint = f"bytes {start} to {end} overrun a buffer of {room} bytes"
        requirements.require(view, all_of(start >= 0, start <= end, end <= room), complaint)
    offset, alignment = Extent.of(view.result).offset, type.dtype.itemsize
    complaint = (
        f"byte offset {offset} misaligns {type.dtype}, which needs a multiple of {alignment}"
    )
    requirements.require(view, equal(offset % alignment, 0), complaint)
