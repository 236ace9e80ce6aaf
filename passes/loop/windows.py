"""Handing a kernel only the part of a tensor that it touches.

Kernels that differ only in where their slices start, as the steps of an unrolled recurrence do,
then become equal, and are compiled once.
"""

from dataclasses import replace

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.kernel.expressions import Element, Expression, Slot, TensorRef, element
from torchsmelt.dialects.kernel.stages import Body
from torchsmelt.dialects.memory import BufferType


def through_windows(body: Body) -> tuple[Body, dict[str, int]]:
    """The body on flat windows, and the element at which each starts, by the name of its slot."""
    accesses = [node for stage in body.stages for node in stage.nodes if isinstance(node, Element)]
    windows: dict[TensorRef, tuple[Slot, int]] = {}
    for slot in (*body.inputs, *body.outputs):
        own = [access for access in accesses if access.tensor == slot]
        length = sizes.product(slot.type.shape)
        if not own or not isinstance(length, int) or any(x.displacement or x.guard for x in own):
            continue
        lows, highs = zip(*(sizes.interval(access.offset) for access in own), strict=True)
        first, last = min(lows), max(highs)
        # A whole tensor may be overwritten by a result, but not in an update, which has its own.
        if first >= 0 and last < length and last - first < length // (1 if body.initial else 2):
            type = BufferType.of([int(last - first) + 1], slot.type.dtype)
            windows[slot] = Slot(slot.name, type), int(first)

    def moved(node: Expression) -> Expression:
        if not isinstance(node, Element) or node.tensor not in windows:
            return node
        window, start = windows[node.tensor]
        return element(window, [node.offset - start])

    inputs, outputs = (
        tuple(windows[slot][0] if slot in windows else slot for slot in slots)
        for slots in (body.inputs, body.outputs)
    )
    stages = tuple(stage.rewritten(moved) for stage in body.stages) if windows else body.stages
    narrowed = replace(body, inputs=inputs, outputs=outputs, stages=stages, initial=())
    return narrowed, {window.name: start for window, start in windows.values()}
