"""The schedule of a tiled contraction.

A task multiplies a block of rows by one panel of the right operand. The depth is cut into blocks
that keep a piece of the panel in cache while every tile of rows passes over it, and meanwhile the
next piece is prefetched: weights come from main memory behind the arithmetic.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from xdsl.ir import SSAValue

from torchsmelt.dialects import loop
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.arrays import CACHE_LINE
from torchsmelt.dialects.core.sizes import Size, Symbol
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.expressions import Expression
from torchsmelt.dialects.kernel.stages import Axes, Tile, extent, shape_of, volume
from torchsmelt.passes.kernel.axes import at_most, coalesce, estimate, fewest, widest
from torchsmelt.passes.kernel.contractions import Contraction, is_contiguous, sum_of_products
from torchsmelt.passes.kernel.narrow.quantised import is_byte
from torchsmelt.passes.loop.builder import TASKS_PER_WORKER, LoopBuilder
from torchsmelt.passes.loop.costs import cycles, instructions
from torchsmelt.passes.loop.products.block_sums import BlockSums
from torchsmelt.passes.loop.products.pieces import PackedPiece
from torchsmelt.passes.loop.reductions import accumulate

_MOST_BLOCK_ROWS = 256
_FEWEST_BLOCK_ROWS = 24
_MOST_PARTS = 8
_SHORT_DEPTH = 64
_TILES_THAT_REPAY_WIDENING = 2
_BYTES_PER_CYCLE = 16
"""How fast a core fetches panels, which with few rows takes longer than the arithmetic."""
_LONGEST_EPILOGUE_IN_REGISTERS = 12
"""A longer one, repeated for each register of a tile, would cost more to compile than it saves."""


def schedule_contraction(builder: LoopBuilder, product: Contraction, tile: Tile) -> None:
    merged = Contraction.of(coalesce(product.stage, product.stage.reduced))
    assert merged is not None
    general = _Schedule(builder, merged, tile)
    rows = general.rows
    may_be_one = rows == sizes.product(symbol.size for symbol in sizes.symbols(rows))
    if general.fetched_bytes == 0 or tile.rows == 1 or not may_be_one:
        general.emit()
        return
    # Decoding passes one row to a program that takes any number, and a full tile would waste most.
    single = _Schedule(builder, merged, Tile(1, tile.columns))
    is_one_row = ex.apply("eq", ex.index_value(rows), ex.index_value(1))
    builder.branch(is_one_row, single.emit, general.emit)


@dataclass(frozen=True)
class _Task:
    batch: dict[Symbol, Size]
    first_row: Size
    rows: Size
    first_column: Size

    widened: Callable[[dict[Symbol, Size]], Expression] | None = None
    """The right operand at a point, if a block has been dequantised or packed into scratch."""

    piece: PackedPiece | None = None


class _Schedule:
    def __init__(self, builder: LoopBuilder, product: Contraction, tile: Tile) -> None:
        self.builder, self.product, self.tile = builder, product, tile
        self.stage = product.stage
        self.dtype = product.sum.dtype
        self.lanes = min(builder.target.lanes(self.dtype), tile.columns)
        self.registers = loop.Vector(self.lanes, max(tile.columns // self.lanes, 1))
        self.blocks = BlockSums(builder, product) if product.scale else None
        self.rows, self.columns = volume(product.rows), extent(product.column)
        self.panels = sizes.ceildiv(self.columns, tile.columns)

        outermost, *inner = self.walked = self._walked_axes()
        is_encoded = self._panels and not product.dot and is_byte(self._panels)
        self.widens = (
            is_encoded
            and tile.rows > 1
            and estimate(self.rows) > _TILES_THAT_REPAY_WIDENING * tile.rows
        )
        itemsize = (
            self._panels if self._panels and not self.widens else product.sum
        ).dtype.itemsize
        step_bytes = max(estimate(volume(inner)), 1) * tile.columns * itemsize
        most_steps = max(builder.target.l2_bytes // 4 // step_bytes, 1)
        self.depth_blocks = sizes.maximum(sizes.ceildiv(extent(outermost), most_steps), 1)
        is_static = isinstance(self.depth_blocks, int)
        depth = extent(outermost)
        self.steps = sizes.ceildiv(depth, self.depth_blocks) if is_static else most_steps

    def _walked_axes(self) -> Axes:
        """The reduced axes, less a last one that only picks a part of the element just loaded."""
        *outer, last = reduced = self.stage.reduced
        picks = outer and self._panels and last not in self._panels.symbols
        return reduced[:-1] if picks and extent(last) in range(_MOST_PARTS + 1) else reduced

    def emit(self) -> None:
        builder, product = self.builder, self.product
        fetching = self.fetched_bytes // _BYTES_PER_CYCLE
        work = sizes.maximum(cycles(self.stage, builder.target), fetching)
        tiles = sizes.ceildiv(self.rows, self.tile.rows)
        blocks = self._row_blocks(builder.threads if builder.is_worth_sharing(work) else 1)
        with builder.share_out([*shape_of(product.batch), blocks, self.panels], work) as indices:
            *batch, block, panel = indices
            start, rows = builder.part_of(self.rows, self.tile.rows, block, blocks)
            at = dict(zip(product.batch, batch, strict=True))
            task = _Task(at, start, rows, panel * self.tile.columns)
            count = builder.named(sizes.ceildiv(rows, self.tile.rows))
            if self.depth_blocks == 1:
                task = self._with_own_panel(task, 0)
                with builder.over(count) as number:
                    self._whole_tile(task, number, count)
            else:
                self._in_depth_blocks(task, count, sizes.ceildiv(tiles, blocks))

    def _row_blocks(self, threads: int) -> Size:
        """Blocks small enough for the cache, and numerous enough to keep the threads even."""
        blocks = sizes.maximum(sizes.ceildiv(self.rows, _MOST_BLOCK_ROWS), 1)
        others = fewest([*shape_of(self.product.batch), self.panels])
        if threads == 1 or others % threads == 0 or others >= threads * TASKS_PER_WORKER:
            return blocks
        wanted = sizes.ceildiv(blocks, threads) * threads
        return sizes.maximum(sizes.minimum(wanted, self.rows // _FEWEST_BLOCK_ROWS), 1)

    def _whole_tile(self, task: _Task, number: Size, count: Size) -> None:
        builder, first = self.builder, number * self.tile.rows
        epilogue = self.stage.replacing(self.product.sum, ex.constant(0, self.dtype))
        if instructions(epilogue) <= _LONGEST_EPILOGUE_IN_REGISTERS:

            def finish(row: Size, column: Size, total: SSAValue) -> None:
                self._finish(task, first + row, column, total, clipped=False)

            self._multiply(task, number, count, 0, finish)
            return
        sums = builder.scratch(self.tile, self.dtype)
        self._multiply(task, number, count, 0, lambda i, j, total: builder.store(sums(i, j), total))
        self._finish_rows(task, first, sizes.minimum(self.tile.rows, task.rows - first), sums)

    def _in_depth_blocks(self, task: _Task, count: Size, most_tiles: Size) -> None:
        builder = self.builder
        if not isinstance(most_tiles, int):
            most_tiles = sizes.ceildiv(_MOST_BLOCK_ROWS, self.tile.rows) + 1
        sums = builder.scratch((most_tiles * self.tile.rows, self.tile.columns), self.dtype)

        def add_to_sums(row: Size, column: Size, total: SSAValue) -> None:
            place = sums(number * self.tile.rows + row, column)
            earlier = builder.value(ex.guarded(place, [depth - 1]))
            builder.store(place, builder.apply("add", earlier, total))

        with builder.over(self.depth_blocks) as depth:
            block = self._with_own_panel(task, depth)
            with builder.over(count) as number:
                self._multiply(block, number, count, depth, add_to_sums)
        self._finish_rows(task, 0, task.rows, sums)

    def _with_own_panel(self, task: _Task, depth: Size) -> _Task:
        """The task, with this block of the right operand in scratch if that repays the copy."""
        if not self.product.is_packed_in_passing(self.builder.target):
            return self._with_panel_widened(task, depth)
        shape, corner = (self.steps, self.tile.columns), (depth * self.steps, task.first_column)
        piece = PackedPiece(self.builder, self.product, shape, corner)
        piece.pack()
        return replace(task, widened=piece.at, piece=piece)

    def _multiply(
        self,
        task: _Task,
        number: Size,
        count: Size,
        depth: Size,
        consume: Callable[[Size, Size, SSAValue], None],
    ) -> None:
        """Accumulate tile `number` of `count` over one block of the depth."""
        builder, tile, start = self.builder, self.tile, depth * self.steps
        parts, extents = self.stage.reduced[len(self.walked) :], self._extents(start)
        self._prefetch_epilogue(task, number)
        if task.piece:
            task.piece.prefetch_next(number, count)
        with (
            builder.over(tile.rows, loop.Unrolled()) as i,
            builder.over(tile.columns, self.registers) as j,
        ):
            row = task.first_row + number * tile.rows + i
            if sizes.exact_quotient(self.rows, tile.rows) is None:
                row = sizes.minimum(row, self.rows - 1)  # Rows past the end repeat the last.
            point = self._point(task, row, j)

            def step(indices: list[Size], total: SSAValue) -> SSAValue:
                self._prefetch(task, start, indices, number, count)
                for part in range(int(volume(parts))):
                    at = point | self._along(start, indices) | dict.fromkeys(parts, part)
                    total = accumulate(builder, self._term(task, at), total)
                return total

            def add_block(blocks: BlockSums, indices: list[Size], total: SSAValue) -> SSAValue:
                block = builder.fold_all(extents, indices, blocks.start(), step)
                at = point | self._along(start, indices)
                terms = [self._at(term, at) for term in self.product.block_terms]
                return blocks.added(block, terms, total)

            zero, blocks = builder.value(ex.constant(0, self.dtype)), self.blocks
            outer = extents[: blocks.outer_axes] if blocks else extents
            consume(
                i,
                j,
                builder.fold_all(outer, [], zero, partial(add_block, blocks) if blocks else step),
            )

    def _with_panel_widened(self, task: _Task, depth: Size) -> _Task:
        """Dequantise a block of the panel once, and not for each tile of rows."""
        if not self.widens:
            return task
        builder, reduced, start = self.builder, self.stage.reduced, depth * self.steps
        block = builder.scratch((self.steps, *shape_of(reduced[1:]), self.tile.columns), self.dtype)

        def widened(at: dict[Symbol, Size]) -> ex.Element:
            first, *others = (at[axis] for axis in reduced)
            return block(first - start, *others, at[self.product.column] - task.first_column)

        outer, parts = self._extents(start), reduced[len(self.walked) :]
        with (
            builder.over_all(outer) as indices,
            builder.over(self.tile.columns, self.registers) as j,
        ):
            at = self._point(task, 0, j) | self._along(start, indices)
            for part in range(int(volume(parts))):
                at |= dict.fromkeys(parts, part)
                builder.store(widened(at), builder.value(ex.substitute(self.product.right, at)))
        return replace(task, widened=widened)

    def _extents(self, start: Size) -> list[Size]:
        outermost, *inner = shape_of(self.walked)
        return [sizes.minimum(self.steps, outermost - start), *inner]

    def _along(self, start: Size, indices: Sequence[Size]) -> dict[Symbol, Size]:
        return dict(zip(self.walked, (start + indices[0], *indices[1:]), strict=False))

    def _point(self, task: _Task, row: Size, column: Size) -> dict[Symbol, Size]:
        rows = self.product.rows
        at = dict(zip(rows, ex.unflatten(row, shape_of(rows)), strict=True))
        return task.batch | at | {self.product.column: task.first_column + column}

    @cached_property
    def _panels(self) -> ex.Element | None:
        """The largest load of the right operand, if that is packed."""
        column, width = self.product.column, self.tile.columns
        loads = [load for load in ex.elements(self.product.right) if column in load.symbols]
        for load in loads:
            last = (ex.type_of(load.tensor).shape[-1], load.indices[-1])
            if load.guard or load.displacement or last != (width, column.size % width):
                return None
        return widest(loads, (*self.stage.axes, *self.stage.reduced))

    @property
    def fetched_bytes(self) -> Size:
        """The size of the packed panels, or zero if they can be expected to lie in cache."""
        # Stages are fused only if their right operands stay in cache.
        if self._panels is None or self.builder.is_fused:
            return 0
        # Of several matrices among which one is chosen at run time, only that one is fetched.
        dims = zip(ex.type_of(self._panels.tensor).shape, self._panels.indices, strict=True)
        axes = {*self.stage.axes, *self.stage.reduced}
        count = sizes.product(size for size, index in dims if sizes.symbols(index) & axes)
        nbytes = count * self._panels.dtype.itemsize
        return 0 if at_most(nbytes, self.builder.target.l1_bytes) else nbytes

    def _term(self, task: _Task, at: dict[Symbol, Size]) -> Expression:
        right = task.widened(at) if task.widened else self._at(self.product.right, at)
        left = ex.substitute(self.product.left, at)
        return sum_of_products(left, right, (self.blocks or self.product).dot)

    def _at(self, value: Expression, at: dict[Symbol, Size]) -> Expression:
        """Only panels are padded to a whole tile."""
        inside = [] if self._panels else self._inside_columns(at[self.product.column])
        return ex.guarded(ex.substitute(value, at), inside)

    def _prefetch(
        self, task: _Task, start: Size, steps: Sequence[Size], number: Size, count: Size
    ) -> None:
        """Each step of each tile asks for its share of the block that follows this one."""
        builder, panels, width = self.builder, self._panels, self.tile.columns
        if panels is None or self.fetched_bytes == 0:
            return
        outermost, *inner = self.walked
        corner = {outermost: start + self.steps, self.product.column: task.first_column}
        following = sizes.substitute(panels.offset, task.batch | dict.fromkeys(inner, 0) | corner)
        shape = (self.steps, *shape_of(inner))
        turn = ex.flat_offset((number, *steps), (count, *shape))
        tiles = sizes.ceildiv(sizes.minimum(self.rows, _MOST_BLOCK_ROWS), self.tile.rows)
        share = -(-width // max(tiles, 1)) if isinstance(tiles, int) else 1
        for skip in range(0, share, CACHE_LINE // panels.dtype.itemsize):
            builder.prefetch(panels.tensor, following + turn * sizes.ceildiv(width, count) + skip)

    def _prefetch_epilogue(self, task: _Task, number: Size) -> None:
        """Ask for a tile's part of each large tensor that it will touch once its sums are done."""
        builder, product = self.builder, self.product
        epilogue = self.stage.replacing(product.sum, ex.constant(0, self.dtype))
        if builder.is_fused or at_most(volume(self.stage.reduced), _SHORT_DEPTH):
            return
        for load in (*epilogue.loads, *epilogue.targets):
            is_large = estimate(ex.type_of(load.tensor).nbytes) > builder.target.l2_bytes
            if is_large and is_contiguous(load, product.column) and not load.displacement:
                with builder.over(self.tile.rows) as i:
                    at = self._point(task, task.first_row + number * self.tile.rows + i, 0)
                    for skip in range(0, self.tile.columns, CACHE_LINE // load.dtype.itemsize):
                        builder.prefetch(load.tensor, sizes.substitute(load.offset, at) + skip)

    def _inside_columns(self, column: Size) -> list[Size]:
        is_exact = sizes.exact_quotient(self.columns, self.tile.columns) is not None
        return [] if is_exact else [self.columns - 1 - column]

    def _finish_rows(
        self, task: _Task, first: Size, count: Size, sums: Callable[..., ex.Element]
    ) -> None:
        builder = self.builder
        width: Size = self.tile.columns
        if self._inside_columns(task.first_column):
            width = sizes.minimum(width, self.columns - task.first_column)
        with builder.over(count) as i, builder.over(width, loop.Vector(self.lanes)) as j:
            self._finish(task, first + i, j, builder.value(sums(i, j)), clipped=True)

    def _finish(self, task: _Task, row: Size, column: Size, total: SSAValue, clipped: bool) -> None:
        """Apply the epilogue to one sum, and store it."""
        row += task.first_row
        inside = self._inside_columns(task.first_column + column)
        if sizes.exact_quotient(self.rows, self.tile.rows) is None:
            inside.append(self.rows - 1 - row)
        point = self.stage.rewritten(values=self._point(task, row, column))
        point = point if clipped else point.guarded(inside)
        assert point.reduction is not None
        self.builder.define(point.reduction, total)
        self.builder.make_stores(point)
