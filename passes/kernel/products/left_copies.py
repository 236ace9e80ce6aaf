"""Copies of a product's left operand, padded and converted, which its inner loop reads plainly."""

from dataclasses import dataclass, replace
from typing import Self

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.arrays import CACHE_LINE
from torchsmelt.dialects.core.sizes import Size, Symbol, index_below
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.expressions import Expression
from torchsmelt.dialects.kernel.ops import ComputeOp
from torchsmelt.dialects.kernel.stages import Stage, Tile, extent, volume
from torchsmelt.passes.kernel.axes import estimate, in_memory_order, widest
from torchsmelt.passes.kernel.contractions import Contraction, is_contiguous
from torchsmelt.passes.kernel.editing import insert_stage
from torchsmelt.passes.kernel.narrow.quantised import Quantised, is_byte

_LONG_LOOP = 16
_FEWEST_PASSES = 8
"""A copy that is not needed for padding must be read this many times to repay itself."""


@dataclass(frozen=True)
class LeftCopy:
    """A tensor with a place for all that a load reads, its padding included."""

    source: ex.Element
    """The load, in terms of the copy's axes."""

    places: dict[Symbol, Size]
    """For each axis of the copy, where the product reads it. Its own axes stand for themselves."""

    @classmethod
    def of(cls, load: ex.Element) -> Self | None:
        if load.displacement:
            return None
        places, indices, inside = dict[Symbol, Size](), list[Size](), list[Size]()
        remaining = set(load.guard)
        shape = ex.type_of(load.tensor).shape
        for dim, (index, size) in enumerate(zip(load.indices, shape, strict=True)):
            edges = [margin for margin in load.guard if margin in remaining]
            edges = [margin for margin in edges if _is_edge(margin, index)]
            own = in_memory_order(tuple(_axes_in(index)), load)
            if not edges and estimate(volume(own)) <= estimate(size):
                places |= {axis: axis.size for axis in own}
                indices.append(index)
                continue
            if (bounds := span(index) if edges else (0, size)) is None:
                return None
            start, end = bounds
            places[axis := index_below(f"p{dim}", end - start)] = index - start
            indices.append(axis.size + start)
            shift = indices[-1] - index
            inside += [m + shift if not _axes_in(m - index) else m - shift for m in edges]
            remaining -= set(edges)
        return None if remaining else cls(ex.element(load.tensor, indices, None, inside), places)

    def stored(self, op: ComputeOp, value: Expression) -> ex.Element | None:
        """Store a function of `source`, unless it depends on an axis that the copy lacks."""
        if any(s.extent is not None and s not in self.places for s in value.symbols):
            return None
        tensor = insert_stage(op, Stage.defining(tuple(self.places), value), "padding")
        return ex.element(tensor, self.places.values())


def along_depth(op: ComputeOp, product: Contraction, tile: Tile) -> Expression | None:
    """The left operand from a transposed copy, if it lies along its rows and is read often.

    So does the gradient in that of a weight. Read in place, it would take a cache line for each
    step of the depth, and those lines would all compete for a few sets.
    """
    load, depth = product.left, product.stage.reduced[-1]
    if not isinstance(load, ex.Element) or not product.rows or product.dot:
        return None
    *others, row = product.rows
    step = sizes.stride(load.offset, depth)
    is_strided = step is not None and estimate(step) * load.dtype.itemsize >= CACHE_LINE
    passes = estimate(volume((*others, product.column))) // tile.columns
    if not (is_strided and is_contiguous(load, row)) or passes < _FEWEST_PASSES:
        return None
    if (copy := LeftCopy.of(load)) is None or row not in copy.places:
        return None
    rows = {axis: axis.size for axis in product.rows if axis in copy.places}
    return replace(copy, places=rows | copy.places).stored(op, copy.source)


def with_long_axis_last(op: ComputeOp, product: Contraction) -> Contraction:
    """If the left operand is to be copied for its padding, the copy may as well be transposed.

    The innermost loop of a convolution on planes then runs over channels, not over a few taps.
    """
    load, (first, *others) = product.left, product.stage.reduced
    if not isinstance(load, ex.Element) or not load.guard or not others or product.dot:
        return product
    if estimate(extent(first)) < _LONG_LOOP or estimate(extent(others[-1])) >= _LONG_LOOP:
        return product
    if (copy := LeftCopy.of(load)) is None or first not in copy.places:
        return product
    places = {axis: place for axis, place in copy.places.items() if axis != first}
    left = replace(copy, places=places | {first: first.size}).stored(op, copy.source)
    stage = left and replace(product.with_factors(left, product.right), reduced=(*others, first))
    return (stage and Contraction.of(stage)) or product


def as_plain_load(op: ComputeOp, product: Contraction) -> Expression:
    """The left operand, from a widened or padded copy if it is more than a load."""
    left, stage = product.left, product.stage
    load = widest(ex.elements(left), (*stage.axes, *stage.reduced))
    if load is None or product.dot or (load is left and not load.guard):
        return left
    if (copy := LeftCopy.of(load)) is None:
        return left
    if (quantised := Quantised.of(left, stage.reduced)) and not quantised.scales:
        value = replace(quantised, load=copy.source).centred(left.dtype)
    elif load is ex.without_conversion(left) or (is_byte(load) and not load.guard):
        (value,) = ex.rewrite([left], lambda node: copy.source if node is load else node)
    else:
        return left
    return copy.stored(op, value) or left


def span(index: Size) -> tuple[Size, Size] | None:
    """The first value of an index that grows with each of its axes, and one past its last."""
    axes = _axes_in(index)
    steps = [sizes.stride(index, axis) for axis in axes]
    if not all(isinstance(step, int) and step > 0 for step in steps):
        return None
    first = sizes.substitute(index, dict.fromkeys(axes, 0))
    return first, sizes.substitute(index, {axis: extent(axis) - 1 for axis in axes}) + 1


def _axes_in(size: Size) -> list[Symbol]:
    axes = (symbol for symbol in sizes.symbols(size) if symbol.extent is not None)
    return sorted(axes, key=lambda axis: axis.name)


def _is_edge(margin: Size, index: Size) -> bool:
    return not _axes_in(margin - index) or not _axes_in(margin + index)
