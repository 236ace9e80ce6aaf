"""The static memory plan, read from a planned module and drawn as offset against time."""

from collections.abc import Sequence
from html import escape
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from torchsmelt.dialects.diagnostics import source_name
from torchsmelt.dialects.memory import buffer_type
from torchsmelt.dialects.memory.placement import ArenaBlock, arena_bytes, peak_live_bytes
from torchsmelt.passes.memory.host import host_functions
from torchsmelt.passes.memory.plan import static_blocks

_WIDTH, _HEIGHT, _LEFT, _TOP, _BOTTOM = 1000, 340, 76, 10, 40
_TICKS = 4


class PlannedBuffer(NamedTuple):
    label: str
    block: ArenaBlock


def planned_buffers(module: ModuleOp) -> list[PlannedBuffer]:
    buffers = []
    for function in host_functions(module):
        for view, block in static_blocks(function).items():
            kind = buffer_type(view.result)
            label = f"{source_name(view)}: {kind.dtype}{list(kind.shape)}"
            buffers.append(PlannedBuffer(label, block))
    return buffers


def plan_picture(buffers: Sequence[PlannedBuffer]) -> str:
    """A caption and an SVG picture, with a rectangle for each buffer."""
    blocks = [buffer.block for buffer in buffers]
    arena, peak = arena_bytes(blocks), peak_live_bytes(blocks)
    steps = max(block.last for block in blocks) + 1
    per_step, per_byte = (_WIDTH - _LEFT - 16) / steps, _HEIGHT / (arena or 1)
    floor = _TOP + _HEIGHT

    shapes = []
    for tick in range(_TICKS + 1):
        y = floor - _HEIGHT * tick / _TICKS
        shapes.append(f'<path class="grid" d="M{_LEFT} {y:.1f}H{_WIDTH - 16}"/>')
        shapes.append(_text(_LEFT - 8, y + 4, "end", _bytes(arena * tick / _TICKS)))
    for step in range(0, steps, -(-steps // 16)):
        shapes.append(_text(_LEFT + (step + 0.5) * per_step, floor + 16, "middle", str(step)))
    shapes.append(_text((_LEFT + _WIDTH) / 2, floor + 34, "middle", "step"))
    for number, (label, (first, last, nbytes, offset)) in enumerate(buffers):
        top = floor - ((offset or 0) + nbytes) * per_byte
        details = f"{label}\n{_bytes(nbytes)} at offset {offset}, steps {first} to {last}"
        shapes.append(
            f'<rect class="buffer shade{number % 3}" x="{_LEFT + first * per_step:.1f}" '
            f'y="{top:.1f}" width="{(last - first + 1) * per_step:.1f}" '
            f'height="{max(nbytes * per_byte, 1):.1f}"><title>{escape(details)}</title></rect>'
        )
    shapes.append(f'<path class="peak" d="M{_LEFT} {floor - peak * per_byte:.1f}H{_WIDTH - 16}"/>')
    return (
        f"<p>Buffers: {len(buffers)}. Arena: {_bytes(arena)}. Most bytes live at once (the dashed "
        f"line): {_bytes(peak)}. Point at a buffer to see what it holds.</p>"
        f'<svg viewBox="0 0 {_WIDTH} {floor + _BOTTOM}" role="img" '
        f'aria-label="Arena offset against time">{"".join(shapes)}</svg>'
    )


def _text(x: float, y: float, anchor: str, text: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{text}</text>'


def _bytes(count: float) -> str:
    for unit in ("B", "KiB", "MiB"):
        if count < 1024:
            return f"{count:.4g} {unit}"
        count /= 1024
    return f"{count:.4g} GiB"
