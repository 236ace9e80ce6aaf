"""The memory dialect: dense row-major buffers, and the ops that make and share their storage.

A buffer's sizes are expressions over named symbols. Where a function's argument, a block's argument
or a result of `loop.if` or `loop.for` has for a size a bare symbol that is not in scope yet, it
binds that symbol; every other size states a relation.
"""

from xdsl.ir import Dialect

from torchsmelt.dialects.core.size_syntax import SizesAttr
from torchsmelt.dialects.memory.ops import (
    AllocOp,
    ConstantOp,
    CopyOp,
    EnsureZeroOffsetOp,
    FreeOp,
    SharingOp,
    ViewOp,
    buffer_type,
    literal_array,
)
from torchsmelt.dialects.memory.types import BufferType

Memory = Dialect(
    "memory",
    [AllocOp, FreeOp, ConstantOp, CopyOp, ViewOp, EnsureZeroOffsetOp],
    [BufferType, SizesAttr],
)
