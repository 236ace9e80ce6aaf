"""The `kernel-winograd` pass.

F(m, 3) computes m outputs of a 3-tap filter g from m + 2 inputs d as A((G g) * (B d)). Applied
along both dimensions, an m x m tile takes (m + 2)^2 products in place of 9 m^2.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import chain
from itertools import product as pairs

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from torchsmelt.dialects import memory
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.arrays import CACHE_LINE
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Symbol, index_below, symbol
from torchsmelt.dialects.core.target import Target
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.expressions import Expression
from torchsmelt.dialects.kernel.ops import ComputeOp
from torchsmelt.dialects.kernel.stages import (
    Axes,
    Stage,
    Store,
    Tile,
    extent,
    indices_of,
    shape_of,
    volume,
)
from torchsmelt.passes.general.builder import insert
from torchsmelt.passes.kernel import editing
from torchsmelt.passes.kernel.axes import estimate
from torchsmelt.passes.kernel.contractions import Contraction, choose_tile, sum_of_products
from torchsmelt.passes.kernel.editing import TargetedPass
from torchsmelt.passes.kernel.products.exactness import Need, is_learnt, needs_of_reductions

_TAPS = 3
_LINE = CACHE_LINE // DType.float32.itemsize
_POINTS = {2: (0, 1, -1), 4: (0, 1, -1, 2, -2)}
"""For each tile size, the finite points at which the filter is evaluated; infinity is the last."""

_TILES = {Need.CLOSE: (1, 2, 4), Need.ZEROS: (1, 2), Need.EXACT: (1,)}
"""In a 2x2 tile each result depends on its own window alone. A tile of one is the direct form."""

_TYPICAL_PIXELS = 1024
_CYCLES_PER_WEIGHT_BYTE = 0.2
_CYCLES_PER_TRANSFORMED_ELEMENT = 0.45
_CYCLES_PER_TRANSFORMED_WEIGHT = 1.5
"""For filters that are made at run time, and for their gradients: they go to memory and back."""
_CYCLES_PER_STREAMED_ELEMENT = 1.0
"""In training, batches are large, and so the transformed images do not stay in cache either."""
_LEAST_ROOM = 64 << 20

Grid = list[list[Expression]]


@dataclass(frozen=True)
class WinogradPass(TargetedPass):
    """Compute 3x3 convolutions of stride one by Winograd's method, where that is faster.

    It applies to f32 with constant weights, and in a function marked `smelt.training` to any
    weights and to their gradients. The method trades products for larger weights and two
    transforms, so a cost model picks 4x4 tiles, 2x2 tiles or the direct form.

    It rounds where eager may be exact, so it leaves alone hand-made filters and results that are
    compared, rounded or sorted. Without a bias, tiles are 2x2, which keep a window of zeros zero.
    """

    name = "kernel-winograd"

    shared_weights: bool = False
    """Choose as for a typical image, so that the weights' form does not depend on its size."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        lanes, needs = self.cpu.lanes(DType.float32), None
        for kernel, stage in editing.reductions(op):
            found, trains = Contraction.of(stage), editing.is_training(kernel)
            if found and (convolution := _Convolution.of(found, trains)):
                needs = needs or needs_of_reductions(op)
                need, rewrite = needs[kernel], convolution.to_pixels
                if convolution.is_gradient:
                    # Its zeros come from whole channels of zeros, and stay zeros.
                    need, rewrite = need if need is Need.EXACT else Need.CLOSE, convolution.to_taps
                cycles = partial(convolution.cycles, lanes=lanes, is_typical=self.shared_weights)
                room = _room_for_planes(kernel) if trains else math.inf
                tile = min(
                    (n for n in _TILES[need] if convolution.planes(n) * 4 <= room), key=cycles
                )
                if tile > 1 and is_learnt(found, trains):
                    rewrite(kernel, tile, self.cpu)


@dataclass(frozen=True)
class _Convolution:
    """A product whose left operand is read at the sums of two pixel axes and two tap axes."""

    product: Contraction
    pixels: Axes
    taps: Axes
    images: Axes
    channels: Axes

    @classmethod
    def of(cls, product: Contraction, trains: bool) -> "_Convolution | None":
        stage, image, right = product.stage, product.left, product.right
        if product.batch or product.sum.dtype is not DType.float32 or len(stage.stores) > 1:
            return None
        is_constant = editing.is_weight_only(right)
        if not isinstance(image, ex.Element) or not (is_constant or trains):
            return None
        if is_constant and any(load.dtype.bits < 32 for load in ex.elements(right)):
            return None  # Narrow weights stay narrow.
        roles = [(product.rows, stage.reduced), (stage.reduced, product.rows)]
        for places, weights in roles[: 1 if is_constant else 2]:
            sliding = [
                (pixel, tap)
                for pixel, tap in pairs(places, weights)
                if extent(tap) == _TAPS and _sees_only_the_sum(image, pixel, tap)
            ]
            if len(sliding) == 2 < len(weights) and len({*sliding[0], *sliding[1]}) == 4:
                pixels, taps = zip(*sliding, strict=True)
                images = tuple(axis for axis in places if axis not in pixels)
                channels = tuple(axis for axis in weights if axis not in taps)
                return cls(product, pixels, taps, images, channels)
        return None

    @property
    def is_gradient(self) -> bool:
        """Whether it sums over the pixels, to give the gradient of a filter."""
        return self.pixels[0] in self.product.stage.reduced

    def tiles(self, size: int) -> Axes:
        return tuple(index_below(f"{p.name}t", sizes.ceildiv(extent(p), size)) for p in self.pixels)

    def planes(self, size: int) -> int:
        """How many elements the transformed input and the products have, with tiles of `size`."""
        count = volume((*self.images, *self.tiles(size))) * (size + _TAPS - 1) ** 2
        return estimate(count * (volume(self.channels) + extent(self.product.column))) * (size > 1)

    def cycles(self, size: int, lanes: int, is_typical: bool) -> float:
        """The time with tiles of `size`; a size of one is the direct form."""
        count = estimate(volume((*self.images, *self.tiles(size))))
        count = _TYPICAL_PIXELS // size**2 if is_typical else count
        channels, filters = estimate(volume(self.channels)), estimate(extent(self.product.column))
        products = (size + _TAPS - 1) ** 2
        weights = products * channels * filters
        multiplying = max(count * weights / (2 * lanes), weights * 4 * _CYCLES_PER_WEIGHT_BYTE)
        if not editing.is_weight_only(self.product.right):
            multiplying += weights * _CYCLES_PER_TRANSFORMED_WEIGHT
            multiplying += self.planes(size) * _CYCLES_PER_STREAMED_ELEMENT
        transformed = count * products * (max(channels, lanes) + max(filters, lanes))
        return multiplying + (size > 1) * transformed * _CYCLES_PER_TRANSFORMED_ELEMENT

    def to_pixels(self, op: ComputeOp, size: int, target: Target) -> None:
        gather, spread, mix = _matrices(_POINTS[size])
        point = index_below("point", len(mix) ** 2)
        outer, column = (*self.images, *self.tiles(size)), self.product.column
        right, tile = self.product.right, None

        if editing.is_weight_only(right):
            kron = np.kron(spread, spread).astype(np.float32).reshape(-1, 3, 3)
            (table,) = insert(memory.ConstantOp.of(kron), op)
            factor = ex.element(table, indices_of((point, *self.taps)))
            axes = (point, column, *self.channels)
            weights = editing.precompute(
                op, axes, sum_of_products(factor, right), "Winograd", self.taps
            )
        else:
            tile = self._tile(outer, target)
            filters = _transform(spread, _grid(right, self.taps, _TAPS))
            weights = _in_panels(op, filters, point, (), self.channels, column, tile.columns)

        mixed = _transform(mix, self._patch(self._image(op), size, len(mix)))
        total = sum_of_products(_by_point(op, mixed, point, (*outer, *self.channels)), weights)
        sums = _summed(op, total, point, (*outer, column), self.channels, tile)
        editing.replace_stage(op, self._output_transform(size, _transform(gather, sums)))

    def to_taps(self, op: ComputeOp, size: int, target: Target) -> None:
        """The transpose of `to_pixels` in the filter: the tiles are summed before the last step."""
        gather, spread, mix = _matrices(_POINTS[size])
        point, column = index_below("point", len(mix) ** 2), self.product.column
        *rows, last = outer = (*self.images, *self.tiles(size))
        *groups, channel = self.channels
        tile = self._tile(self.channels, target)

        mixed = _transform(mix, self._patch(self._image(op), size, len(mix)))
        left = _in_panels(op, mixed, point, (*groups, *rows), (last,), channel, _LINE)
        gradients = _transform(gather.T, self._patch(self.product.right, size, size))
        right = _in_panels(op, gradients, point, tuple(rows), (last,), column, tile.columns)
        total = sum_of_products(left, right)
        sums = _summed(op, total, point, (*self.channels, column), outer, tile)
        taps = _transform(spread.T, sums)

        stores: list[Store] = []
        for y, x in pairs(range(_TAPS), repeat=2):
            at = self.product.stage.rewritten(values=dict(zip(self.taps, (y, x), strict=True)))
            assert at.reduction is not None
            stores += at.replacing(at.reduction, taps[y][x]).stores
        editing.replace_stage(op, Stage((*self.channels, column), tuple(stores)))

    def _tile(self, rows: Axes, target: Target) -> Tile:
        """The register tile for the products at each point, if they have these rows."""
        stage = replace(self.product.stage, axes=(*rows, self.product.column))
        return choose_tile(replace(self.product, stage=stage), target)

    def _image(self, op: ComputeOp) -> Expression:
        """The left operand, from a copy with the channels last if it does not have them so."""
        image, channel = self.product.left, self.channels[-1]
        assert isinstance(image, ex.Element)
        if image.displacement or sizes.stride(image.offset, channel) == 1:
            return image
        axes = [index_below(f"d{d}", size) for d, size in enumerate(ex.type_of(image.tensor).shape)]
        dims = sorted(range(len(axes)), key=lambda d: channel in sizes.symbols(image.indices[d]))
        whole = ex.element(image.tensor, indices_of(axes))
        copy = editing.precompute(op, tuple(axes[d] for d in dims), whole, "layout")
        return ex.element(copy.tensor, (image.indices[d] for d in dims), None, image.guard)

    def _patch(self, value: Expression, size: int, width: int) -> Grid:
        """The square of `width` pixels at a tile's corner, with zeros where no result needs one."""
        tiles = self.tiles(size)

        def pixel(*offsets: int) -> Expression:
            places = [t.size * size + offset for t, offset in zip(tiles, offsets, strict=True)]
            values = dict.fromkeys(self.taps, 0) | dict(zip(self.pixels, places, strict=True))
            ends = (extent(p) + width - size - 1 for p in self.pixels)
            inside = [end - at for end, at in zip(ends, places, strict=True)]
            return ex.choose(inside, ex.substitute(value, values), ex.constant(0, DType.float32))

        return [[pixel(y, x) for x in range(width)] for y in range(width)]

    def _output_transform(self, size: int, sums: Grid) -> Stage:
        tiles, stage = self.tiles(size), self.product.stage
        stores: list[Store] = []
        for offsets in pairs(range(size), repeat=2):
            places = [t.size * size + offset for t, offset in zip(tiles, offsets, strict=True)]
            inside = [extent(p) - 1 - at for p, at in zip(self.pixels, places, strict=True)]
            point = stage.rewritten(values=dict(zip(self.pixels, places, strict=True)))
            point = point.guarded(inside)
            assert point.reduction is not None
            stores += point.replacing(point.reduction, sums[offsets[0]][offsets[1]]).stores
        return Stage((*self.images, *tiles, self.product.column), tuple(stores))


def _room_for_planes(kernel: ComputeOp) -> float:
    """The bytes that a pass of training may spend: half of what it takes and gives, or a little."""
    function = kernel.parent_op()
    while not isinstance(function, FuncOp):
        assert function is not None
        function = function.parent_op()
    types = (*function.function_type.inputs, *function.function_type.outputs)
    total = sum(estimate(type.nbytes) for type in types if isinstance(type, memory.BufferType))
    return max(total / 2, _LEAST_ROOM)


def _grid(value: Expression, axes: Axes, width: int) -> Grid:
    first, second = axes
    return [
        [ex.substitute(value, {first: y, second: x}) for x in range(width)] for y in range(width)
    ]


def _place(point: Symbol, axes: Axes) -> ex.Element:
    """An element of a result that has a plane of `axes` for each point.

    A plane takes an odd number of cache lines, or all would fall in the same few sets of the cache.
    """
    length = (sizes.ceildiv(volume(axes), _LINE) // 2 * 2 + 1) * _LINE
    result = ex.Slot("result", memory.BufferType.of((extent(point), length), DType.float32))
    return ex.element(result, (point.size, ex.flat_offset(indices_of(axes), shape_of(axes))))


def _by_point(op: ComputeOp, grid: Grid, point: Symbol, axes: Axes) -> ex.Element:
    """Store the grid, and give its load at a point."""
    place = _place(point, axes)
    stores = (
        Store(ex.element(place.tensor, (at, place.indices[1])), value)
        for at, value in enumerate(chain(*grid))
    )
    tensor = editing.insert_stage(op, Stage(axes, tuple(stores)), "Winograd input")
    return ex.element(tensor, place.indices)


def _summed(
    op: ComputeOp, total: Expression, point: Symbol, axes: Axes, reduced: Axes, tile: Tile | None
) -> Grid:
    """Store the products at all points, and give their loads."""
    place, width = _place(point, axes), math.isqrt(int(extent(point)))
    stage = Stage((point, *axes), (Store(place, total),), reduced, tile=tile)
    tensor, at = editing.insert_stage(op, stage, "Winograd"), place.indices[1]
    return [[ex.element(tensor, (y * width + x, at)) for x in range(width)] for y in range(width)]


def _in_panels(
    op: ComputeOp, grid: Grid, point: Symbol, outer: Axes, inner: Axes, column: Symbol, width: int
) -> ex.Element:
    """Store the grid as a product reads it, `[point, panel, depth, lane]`, and give the load."""
    panel = index_below("panel", sizes.ceildiv(extent(column), width))
    lane, depth = index_below("lane", width), (*outer, *inner)
    position = panel.size * width + lane.size
    length = volume((panel, *depth)) // 2 * 2 + 1  # Odd, for the reason that `_place` gives.
    result = ex.Slot("result", memory.BufferType.of((extent(point), length, width), DType.float32))
    row = ex.flat_offset(indices_of((panel, *depth)), shape_of((panel, *depth)))
    values = ex.rewrite(list(chain(*grid)), values={column: position})
    values = ex.rewrite(values, ex.protection([extent(column) - 1 - position]))
    stores = (Store(ex.element(result, (at, row, lane.size)), x) for at, x in enumerate(values))
    tensor = editing.insert_stage(
        op, Stage((*outer, panel, *inner, lane), tuple(stores)), "Winograd input"
    )
    place = dict(zip((panel, lane), ex.unflatten(column.size, [extent(panel), width]), strict=True))
    return ex.element(tensor, (point.size, sizes.substitute(row, place), place[lane]))


def _sees_only_the_sum(image: ex.Element, pixel: Symbol, tap: Symbol) -> bool:
    free = symbol("free")
    by_pixel = ex.substitute(image, {pixel: free, tap: 0})
    return pixel in image.symbols and by_pixel is ex.substitute(image, {pixel: 0, tap: free})


def _matrices(points: Sequence[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A, G and B of the Toom-Cook construction. G takes the fractions, so B holds integers."""

    def powers(count: int) -> np.ndarray:
        return np.vstack([np.vander(points, count, increasing=True), np.eye(count)[-1]])

    others = [[other for other in points if other != point] for point in points]
    basis = [np.append(np.poly(roots)[::-1], 0) for roots in others]
    scales = [np.polyval(np.poly(roots), at) for roots, at in zip(others, points, strict=True)]
    spread = powers(_TAPS) / np.array([*scales, 1])[:, None]
    return powers(len(points) - 1).T, spread, np.vstack([*basis, np.poly(points)[::-1]])


def _transform(matrix: np.ndarray, grid: Grid) -> Grid:
    """`matrix @ grid @ matrix.T`."""
    for _ in range(2):
        grid = [[_combination(weights, row) for row in grid] for weights in matrix]
    return grid


def _combination(weights: np.ndarray, values: Sequence[Expression]) -> Expression:
    def add(total: Expression, term: tuple[float, Expression]) -> Expression:
        weight, value = term
        if abs(weight) == 1:
            return ex.apply("add" if weight > 0 else "sub", total, value)
        return ex.apply("muladd", ex.constant(weight, value.dtype), value, total)

    terms = [(float(w), value) for w, value in zip(weights, values, strict=True) if w]
    (weight, first), *rest = sorted(terms, key=lambda term: term[0] != 1)
    start = first if weight == 1 else ex.apply("mul", ex.constant(weight, first.dtype), first)
    return reduce(add, rest, start)
