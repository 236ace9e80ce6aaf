"""Access analysis: the byte range of each view, and the reads, writes and moves in a block."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from xdsl.dialects.func import ReturnOp
from xdsl.ir import Block, Operation, SSAValue

from torchsmelt.dialects.core.sizes import Size, any_of
from torchsmelt.dialects.loop import ForOp, IfOp, InvokingOp, LoopCallOp, StoreOp, YieldOp
from torchsmelt.dialects.memory import AllocOp, BufferType, CopyOp, SharingOp, buffer_type


@dataclass(frozen=True)
class Extent:
    """A range of bytes in `root`, a buffer that is not a view."""

    root: SSAValue
    offset: Size
    nbytes: Size

    @classmethod
    def of(cls, buffer: SSAValue) -> Extent:
        nbytes = buffer_type(buffer).nbytes
        offset: Size = 0
        while isinstance(view := buffer.owner, SharingOp):
            buffer, offset = view.source, offset + view.byte_offset
        return cls(buffer, offset, nbytes)

    @property
    def is_whole(self) -> bool:
        return self.offset == 0 and self.nbytes == buffer_type(self.root).nbytes

    def may_overlap(self, other: Extent) -> bool:
        before = self.offset + self.nbytes <= other.offset
        after = other.offset + other.nbytes <= self.offset
        return self.root is other.root and any_of(before, after) is not True


def root_of(buffer: SSAValue) -> SSAValue:
    while isinstance(view := buffer.owner, SharingOp):
        buffer = view.source
    return buffer


class Effect(Enum):
    READ = auto()
    WRITE = auto()

    MOVE = auto()
    """The buffer is returned, yielded or carried into a loop, and its ownership goes with it."""


class Access(NamedTuple):
    position: int
    """That of `op` in the block, or of the branch or loop that holds it."""

    op: Operation
    operand: int
    effect: Effect

    @property
    def extent(self) -> Extent:
        return Extent.of(self.op.operands[self.operand])


class Accesses:
    """The accesses of one block, by root and in order. Making a view accesses nothing."""

    def __init__(self, block: Block) -> None:
        self.block = block
        self.ops = list(block.ops)
        self.positions = {op: position for position, op in enumerate(self.ops)}
        self.to: defaultdict[SSAValue, list[Access]] = defaultdict(list)
        for position, outer in enumerate(self.ops):
            for op in outer.walk() if outer.regions else (outer,):
                for operand, effect in effects(op):
                    access = Access(position, op, operand, effect)
                    self.to[root_of(op.operands[operand])].append(access)

    def owns(self, root: SSAValue) -> bool:
        """Whether this block must free the buffer or hand it on, and so may also reuse it."""
        if isinstance(root.owner, Block):
            return root.owner is self.block and isinstance(self.block.parent_op(), ForOp)
        makers = AllocOp | IfOp | ForOp | LoopCallOp
        return isinstance(root.owner, makers) and root.owner.parent is self.block

    def owned(self) -> list[SSAValue]:
        values = (*self.block.args, *(result for op in self.ops for result in op.results))
        return [v for v in values if isinstance(v.type, BufferType) and self.owns(v)]

    def is_moved(self, root: SSAValue) -> bool:
        return any(access.effect is Effect.MOVE for access in self.to[root])


def effects(op: Operation) -> Iterator[tuple[int, Effect]]:
    """What the op does to each of its operands that is a buffer."""
    if isinstance(op, SharingOp):
        return
    first_written = len(op.operands)
    if isinstance(op, InvokingOp):
        first_written = len(op.inputs)
    elif isinstance(op, CopyOp | StoreOp):
        first_written = 1
    moves = isinstance(op, ReturnOp | YieldOp | ForOp)
    for index, operand in enumerate(op.operands):
        if isinstance(operand.type, BufferType):
            touch = Effect.WRITE if index >= first_written else Effect.READ
            yield index, Effect.MOVE if moves else touch
