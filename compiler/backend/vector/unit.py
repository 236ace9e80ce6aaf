"""State shared while one LLVM module is written: its builder, and its table of run-time errors."""

from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.ir import Operation

from torchsmelt.backend.vector.builder import LlvmBuilder, Value
from torchsmelt.backend.vector.running.frame import FrameSlot
from torchsmelt.dialects import loop


class FailureSite(NamedTuple):
    """One way in which a call can fail."""

    message: str
    op: Operation


@dataclass
class Unit:
    builder: LlvmBuilder
    workers: int = 1
    polls: int = 0
    failures: dict[FailureSite, int] = field(default_factory=dict)
    _addresses: dict[Operation, loop.Address] = field(default_factory=dict)

    def failure_code(self, op: Operation, message: str) -> int:
        return self.failures.setdefault(FailureSite(message, op), len(self.failures) + 1)

    def report(self, frame: Value, op: Operation, message: str, value: Value) -> None:
        """Record a failure in the frame, unless one is recorded already."""
        error, code = frame.offset("i64", FrameSlot.ERROR), self.failure_code(op, message)
        self.builder.branch(
            self.builder.swap(error, value.like(0), value.like(code)),
            lambda: self.builder.store(value, frame.offset("i64", FrameSlot.VALUE)),
        )

    def address(self, op: loop.AccessOp) -> loop.Address:
        """`op.address`, which is slow to read and is needed for every copy."""
        if op not in self._addresses:
            self._addresses[op] = op.address
        return self._addresses[op]
