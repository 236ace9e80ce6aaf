"""Packing a product's right operand a piece at a time, in the task that uses the piece."""

from collections.abc import Mapping

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.arrays import CACHE_LINE
from torchsmelt.dialects.core.sizes import Size, Symbol, index_below
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.stages import Stage, Store, extent
from torchsmelt.passes.kernel.contractions import Contraction, is_contiguous
from torchsmelt.passes.loop.builder import LoopBuilder
from torchsmelt.passes.loop.maps import schedule_map


class PackedPiece:
    """`steps` of the depth by `width` columns, from a corner on, in the worker's scratch."""

    def __init__(
        self,
        builder: LoopBuilder,
        product: Contraction,
        shape: tuple[Size, int],
        corner: tuple[Size, Size],
    ) -> None:
        assert isinstance(product.right, ex.Element)
        self.builder, self.source, self.shape, self.corner = builder, product.right, shape, corner
        self.axes = product.stage.reduced[0], product.column
        self.memory = builder.scratch(shape, self.source.dtype)

    def pack(self) -> None:
        (depth, column), (start, left), (steps, width) = self.axes, self.corner, self.shape
        step = index_below("step", sizes.minimum(steps, extent(depth) - start))
        lane = index_below("lane", width)
        value = ex.substitute(self.source, {depth: start + step.size, column: left + lane.size})
        value = ex.guarded(value, [extent(column) - 1 - left - lane.size])
        copy = Stage((step, lane), (Store(self.memory(step.size, lane.size), value),))
        with self.builder.on_one_thread(), self.builder.own_values():
            schedule_map(self.builder, copy)

    def at(self, point: Mapping[Symbol, Size]) -> ex.Element:
        return self.memory(
            *(point[axis] - x for axis, x in zip(self.axes, self.corner, strict=True))
        )

    def prefetch_next(self, turn: Size, turns: Size) -> None:
        """Ask for one of `turns` shares of the piece that is packed after this one."""
        (depth, column), (start, left), (steps, width) = self.axes, self.corner, self.shape
        if not is_contiguous(self.source, depth):
            return  # Each line lies in a page of its own, and a prefetch would wait for the TLB.
        panels, piece = ex.unflatten(start // steps + 1, [2, sizes.ceildiv(extent(depth), steps)])
        line = CACHE_LINE // self.source.dtype.itemsize
        lines = sizes.ceildiv(steps, line)
        share = self.builder.named(sizes.ceildiv(width * lines, turns))
        with self.builder.over(share) as number:
            lane, step = ex.unflatten(turn * share + number, [width, lines])
            at = {depth: piece * steps + step * line, column: left + panels * width + lane}
            self.builder.prefetch(self.source.tensor, sizes.substitute(self.source.offset, at))
