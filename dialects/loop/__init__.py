"""The loop dialect: scalar code in loops that are marked parallel, vector or unrolled.

Indices and sizes are named symbols, not SSA values, so an offset is one expression in which every
stride shows. No name is bound twice on the way to an op, and a kernel sees its caller's symbols.
A list of sizes after `if` is a guard: it holds when none of them is negative.
"""

from xdsl.ir import Dialect

from .access import AccessOp, Address, LoadOp, PrefetchOp, StoreOp
from .calls import InvokingOp, LaunchOp, LoopCallOp
from .control import AssertOp, CheckOp, ForOp, IfOp, YieldOp
from .marks import Mark, MarkAttr, Parallel, Serial, Unrolled, Vector, While
from .values import ApplyOp, BoundedOp, DrawOp, IndexOp, LetOp, ScalarConstantOp

Loop = Dialect(
    "loop",
    [
        *(ForOp, IfOp, YieldOp, LaunchOp, LoopCallOp),
        *(ScalarConstantOp, ApplyOp, IndexOp, LetOp, CheckOp, AssertOp, BoundedOp, DrawOp),
        *(LoadOp, StoreOp, PrefetchOp),
    ],
    [MarkAttr],
)
