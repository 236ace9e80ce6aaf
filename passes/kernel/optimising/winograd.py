"""The `kernel-winograd` pass.

F(m, 3) computes m outputs of a 3-tap filter g from m + 2 inputs d as A((G g) * (B d)). Applied
along both dimensions, an m x m tile takes (m + 2)^2 products in place of 9 m^2.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import product as pairs

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from torchsmelt.dialects import memory
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Symbol, index_below, symbol
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.expressions import Expression
from torchsmelt.dialects.kernel.ops import ComputeOp
from torchsmelt.dialects.kernel.stages import (
    Axes,
    Stage,
    Store,
    extent,
    indices_of,
    shape_of,
    volume,
)
from torchsmelt.passes.general.builder import insert
from torchsmelt.passes.kernel import editing
from torchsmelt.passes.kernel.axes import estimate
from torchsmelt.passes.kernel.contractions import Contraction
from torchsmelt.passes.kernel.editing import TargetedPass
from torchsmelt.passes.kernel.optimising.exactness import Need, is_hand_made, needs_of_reductions

_TAPS = 3
_POINTS = {2: (0, 1, -1), 4: (0, 1, -1, 2, -2)}
"""For each tile size, the finite points at which the filter is evaluated; infinity is the last."""

_TILES = {Need.CLOSE: (1, 2, 4), Need.ZEROS: (1, 2), Need.EXACT: (1,)}
"""In a 2x2 tile each result depends on its own window alone. A tile of one is the direct form."""

_TYPICAL_PIXELS = 1024
_CYCLES_PER_WEIGHT_BYTE = 0.2
_CYCLES_PER_TRANSFORMED_ELEMENT = 0.45


@dataclass(frozen=True)
class WinogradPass(TargetedPass):
    """Compute 3x3 convolutions of stride one by Winograd's method, where that is faster.

    It applies to f32 with constant weights. The method trades products for larger weights and two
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
            found = Contraction.of(stage)
            if found and (convolution := _Convolution.of(found)):
                needs = needs or needs_of_reductions(op)
                cycles = partial(convolution.cycles, lanes=lanes, is_typical=self.shared_weights)
                tile = min(_TILES[needs[kernel]], key=cycles)
                if tile > 1 and not is_hand_made(found):
                    convolution.rewrite(kernel, tile)


@dataclass(frozen=True)
class _Convolution:
    product: Contraction
    pixels: Axes
    taps: Axes

    @classmethod
    def of(cls, product: Contraction) -> "_Convolution | None":
        stage, image = product.stage, product.left
        if product.batch or product.sum.dtype is not DType.float32:
            return None
        if not isinstance(image, ex.Element) or not editing.is_weight_only(product.right):
            return None
        if any(load.dtype.bits < 32 for load in ex.elements(product.right)):
            return None  # Narrow weights stay narrow.
        sliding = [
            (pixel, tap)
            for pixel, tap in pairs(product.rows, stage.reduced)
            if extent(tap) == _TAPS and _sees_only_the_sum(image, pixel, tap)
        ]
        if len(sliding) != 2 or len(stage.reduced) == 2 or len(stage.stores) > 1:
            return None
        pixels, taps = zip(*sliding, strict=True)
        return cls(product, pixels, taps) if len({*pixels, *taps}) == 4 else None

    @property
    def images(self) -> Axes:
        return tuple(axis for axis in self.product.rows if axis not in self.pixels)

    @property
    def channels(self) -> Axes:
        return tuple(axis for axis in self.product.stage.reduced if axis not in self.taps)

    def tiles(self, size: int) -> Axes:
        return tuple(index_below(f"{p.name}t", sizes.ceildiv(extent(p), size)) for p in self.pixels)

    def cycles(self, size: int, lanes: int, is_typical: bool) -> float:
        """The time with tiles of `size`; a size of one is the direct form."""
        count = estimate(volume((*self.images, *self.tiles(size))))
        count = _TYPICAL_PIXELS // size**2 if is_typical else count
        channels, filters = estimate(volume(self.channels)), estimate(extent(self.product.column))
        products = (size + _TAPS - 1) ** 2
        weights = products * channels * filters
        multiplying = max(count * weights / (2 * lanes), weights * 4 * _CYCLES_PER_WEIGHT_BYTE)
        transformed = count * products * (max(channels, lanes) + max(filters, lanes))
        return multiplying + (size > 1) * transformed * _CYCLES_PER_TRANSFORMED_ELEMENT

    def rewrite(self, op: ComputeOp, size: int) -> None:
        gather, spread, mix = _matrices(_POINTS[size])
        point = index_below("point", len(mix) ** 2)
        outer, column = (*self.images, *self.tiles(size)), self.product.column

        table = memory.ConstantOp.of(np.kron(spread, spread).astype(np.float32).reshape(-1, 3, 3))
        insert(table, op)
        factor = ex.element(table.result, indices_of((point, *self.taps)))
        weighted = ex.apply("mul", factor, self.product.right)
        filters = ex.Reduce(DType.float32, "add", weighted)
        axes = (point, column, *self.channels)
        weights = editing.precompute(op, axes, filters, "Winograd", self.taps)

        mixing = self._input_transform(self._image(op), size, mix)
        inputs = editing.insert_stage(op, mixing, "Winograd input")
        transformed = ex.element(inputs, indices_of((*outer, point, *self.channels)))
        total = ex.Reduce(DType.float32, "add", ex.apply("mul", transformed, weights))
        products = editing.precompute(op, (*outer, point, column), total, "Winograd", self.channels)

        width = range(len(mix))
        grid = [[ex.substitute(products, {point: y * len(mix) + x}) for x in width] for y in width]
        editing.replace_stage(op, self._output_transform(size, _transform(gather, grid)))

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

    def _input_transform(self, image: Expression, size: int, mix: np.ndarray) -> Stage:
        tiles, width = self.tiles(size), range(len(mix))

        def pixel(*offsets: int) -> Expression:
            places = [t.size * size + offset for t, offset in zip(tiles, offsets, strict=True)]
            values = dict.fromkeys(self.taps, 0) | dict(zip(self.pixels, places, strict=True))
            inside = [extent(p) + _TAPS - 2 - at for p, at in zip(self.pixels, places, strict=True)]
            return ex.choose(inside, ex.substitute(image, values), ex.constant(0, DType.float32))

        grid = _transform(mix, [[pixel(y, x) for x in width] for y in width])
        outer = (*self.images, *tiles)
        shape = (*shape_of(outer), len(mix) ** 2, *shape_of(self.channels))
        result = ex.Slot("result", memory.BufferType.of(shape, DType.float32))
        stores = (
            Store(ex.element(result, (*indices_of(outer), at, *indices_of(self.channels))), value)
            for at, value in enumerate(value for row in grid for value in row)
        )
        return Stage((*outer, *self.channels), tuple(stores))

    def _output_transform(self, size: int, sums: list[list[Expression]]) -> Stage:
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


def _transform(matrix: np.ndarray, grid: list[list[Expression]]) -> list[list[Expression]]:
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
