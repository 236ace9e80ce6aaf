"""Views in their final form: complete, and one step from their storage."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from torchsmelt.dialects.core.sizes import Size
from torchsmelt.dialects.memory import (
    AllocOp,
    BufferType,
    ConstantOp,
    EnsureZeroOffsetOp,
    SharingOp,
    ViewOp,
    buffer_type,
)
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
        if isinstance(op, SharingOp):
            _lower(op)
    for op in reversed(list(function.walk())):
        if isinstance(op, SharingOp | AllocOp | ConstantOp) and op.result.first_use is None:
            erase(op)


def view_as(source: SSAValue, type: BufferType, offset: Size = 0) -> ViewOp:
    return ViewOp.of(source, type.shape, type.dtype, None if offset == 0 else offset)


def _lower(op: SharingOp) -> None:
    source, offset, type = op.source, op.byte_offset, buffer_type(op.result)
    if isinstance(inner := source.owner, ViewOp):
        source, offset = inner.source, offset + inner.byte_offset
    if isinstance(op, EnsureZeroOffsetOp) and offset == 0:
        replace(op, [op.source])
    elif offset == 0 and type == buffer_type(source):
        replace(op, [source])
    else:
        is_view = isinstance(op, ViewOp)
        lowered = view_as(source, type, offset) if is_view else EnsureZeroOffsetOp.of(op.source)
        lowered.attributes.update(op.attributes)
        replace(op, insert(lowered, op))
