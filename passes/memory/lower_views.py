"""Lowering of views: fill in each shape and dtype, and collapse chains of views."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from torchsmelt.dialects import memory
from torchsmelt.dialects.core.sizes import Size
from torchsmelt.passes.general.builder import erase, insert, replace
from torchsmelt.passes.memory.host import host_functions


@dataclass(frozen=True)
class LowerViewsPass(ModulePass):
    """Give every view its shape and dtype, and make it a view of its storage itself.

    A view that changes nothing folds away, and so does `memory.ensure_zero_offset` where the
    offset is known to be zero. Buffers that nothing uses are removed.
    """

    name = "memory-lower-views"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in host_functions(op):
            lower_views(function)


def lower_views(function: FuncOp) -> None:
    for op in list(function.walk()):
        if isinstance(op, memory.SharingOp):
            _lower(op)
    for op in reversed(list(function.walk())):
        if (
            isinstance(op, memory.SharingOp | memory.AllocOp | memory.ConstantOp)
            and op.result.first_use is None
        ):
            erase(op)


def view_as(source: SSAValue, type: memory.BufferType, offset: Size = 0) -> memory.ViewOp:
    return memory.ViewOp.of(source, type.shape, type.dtype, None if offset == 0 else offset)


def _lower(op: memory.SharingOp) -> None:
    source, offset, type = op.source, op.byte_offset, memory.buffer_type(op.result)
    if isinstance(inner := source.owner, memory.ViewOp):
        source, offset = inner.source, offset + inner.byte_offset
    if isinstance(op, memory.EnsureZeroOffsetOp) and offset == 0:
        replace(op, [op.source])
    elif offset == 0 and type == memory.buffer_type(source):
        replace(op, [source])
    else:
        is_view = isinstance(op, memory.ViewOp)
        lowered = (
            view_as(source, type, offset) if is_view else memory.EnsureZeroOffsetOp.of(op.source)
        )
        lowered.attributes.update(op.attributes)
        replace(op, insert(lowered, op))
