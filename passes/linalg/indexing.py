"""Gathering, sorting and scattering, each as generics that are parallel throughout."""

from collections.abc import Sequence
from typing import Any

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.dtypes import DType, computation_dtype
from torchsmelt.dialects.core.sizes import Size
from torchsmelt.dialects.semantics import primitives
from torchsmelt.dialects.semantics.facts import Shape
from torchsmelt.dialects.semantics.shapes import with_size
from torchsmelt.passes.linalg.emitter import ScalarValue
from torchsmelt.passes.linalg.movement import broadcast, inserted, part, positions, reshape
from torchsmelt.passes.linalg.reducing import check_each
from torchsmelt.passes.linalg.scalar_functions import as_index, as_integer, converted
from torchsmelt.passes.linalg.tensors import TensorEmitter, TensorValue, linalg_of


def _checked(
    out: TensorEmitter, x: TensorValue, indices: Sequence[TensorValue], shape: Shape, wrap: bool
) -> list[TensorValue]:
    """The indices, broadcast to the leading dims of `shape`, after a check of their range."""
    leading = shape[: len(shape) - len(x.shape) + len(indices)]
    is_safe = sizes.any_of(sizes.product(x.shape[: len(indices)]) >= 1, sizes.product(shape) <= 0)
    out.check(is_safe, "an indexed dim is empty")
    for index, size in zip(indices, x.shape, strict=False):

        def is_inside(value: ScalarValue, size: Size = size) -> ScalarValue:
            position = as_index(value)
            return (position >= out.size(-size if wrap else 0)) & (position < out.size(size))

        if (
            index.number is None
            or sizes.all_of(index.number >= 0, size > int(index.number)) is not True
        ):
            complaint = f"an index is out of range for a dim of size {size}"
            check_each(out, index.unbroadcast or index, is_inside, complaint)
    return [broadcast(out, leading, index) for index in indices]


def _position(out: TensorEmitter, value: ScalarValue, size: Size, wrap: bool) -> ScalarValue:
    """It is clamped, so that a back end that strips assertions still reads within the tensor."""
    position = as_index(value)
    if wrap:
        position = (position < 0).select(position + out.size(size), position)
    return position.minimum(out.size(size - 1)).maximum(0)


@linalg_of(primitives.index)
def index(
    out: TensorEmitter, shape: Shape, x: TensorValue, indices: Sequence[TensorValue], wrap: bool
) -> TensorValue:
    indices = _checked(out, x, indices, shape, wrap)
    lead = len(indices[0].shape)
    trailing = (1,) * (len(shape) - lead)
    smallest = [each.unbroadcast or each for each in indices]
    columns = [
        broadcast(out, shape, reshape(out, each.shape + trailing, each)) for each in smallest
    ]

    def element(at: list[ScalarValue], *values: ScalarValue) -> ScalarValue:
        chosen = [_position(out, v, size, wrap) for v, size in zip(values, x.shape, strict=False)]
        return out.extract(x, [*chosen, *at[lead:]])

    return out.tabulated(shape, x.dtype, element, *columns)


@linalg_of(primitives.argsort)
def argsort(
    out: TensorEmitter, shape: Shape, x: TensorValue, dim: int, descending: bool = False
) -> TensorValue:
    """A bitonic sort of the positions, which is stable because they break ties.

    The first step of each merge compares mirrored places, so that all steps sort upwards. Then a
    row of any length sorts as if it were padded, at its end, with keys that never move.
    """
    order, length = positions(out, shape, dim), out.size(shape[dim])
    if shape[dim] == 1:
        return order

    def is_less(first: ScalarValue, second: ScalarValue) -> ScalarValue:
        if not x.dtype.is_floating_point:
            return first < second
        return (first < second) | (first.equals(first) & second.differs(second))

    def exchange(order: TensorValue, mask: ScalarValue) -> TensorValue:
        def element(at: list[ScalarValue], own: ScalarValue) -> ScalarValue:
            def along(tensor: TensorValue, place: ScalarValue) -> ScalarValue:
                return out.extract(tensor, [*at[:dim], place, *at[dim + 1 :]])

            partner = at[dim] ^ mask
            other = along(order, (partner < length).select(partner, at[dim]))
            keys = [
                converted(along(x, as_index(i)), computation_dtype(x.dtype)) for i in (own, other)
            ]
            mine, theirs = keys[::-1] if descending else keys
            goes_first = is_less(mine, theirs) | (~is_less(theirs, mine) & (own < other))
            return (goes_first ^ (at[dim] < partner)).select(other, own)

        return out.tabulated(shape, DType.int64, element, order)

    def step(half: ScalarValue, distance: ScalarValue, order: TensorValue) -> list[Any]:
        order = exchange(order, distance.equals(half).select(half * 2 - 1, distance))
        is_merged = distance.equals(1)
        half = is_merged.select(half * 2, half)
        return [half, is_merged.select(half, distance >> 1), order]

    # IREE fails on a loop whose first value needs no input and has other users: peel a step.
    first = [out.size(2), out.size(2), exchange(order, out.size(1))]
    return out.while_loop(lambda half, *_: half < length, step, first)[-1]  # type: ignore[no-any-return]


@linalg_of(primitives.scatter)
def scatter(
    out: TensorEmitter,
    shape: Shape,
    x: TensorValue,
    indices: Sequence[TensorValue],
    values: TensorValue,
    combiner: str | None,
    wrap: bool,
) -> TensorValue:
    """A generic cannot write where data says, so each row of the result gathers its own updates.

    They lie side by side, and in their first order, once they are sorted by the row they go to.
    """
    indices = _checked(out, x, indices, values.shape, wrap)
    indexed, rest = shape[: len(indices)], shape[len(indices) :]
    rows, count = sizes.product(indexed), sizes.product(indices[0].shape)

    def target(*given: ScalarValue) -> ScalarValue:
        row, *others = (_position(out, *pair, wrap) for pair in zip(given, indexed, strict=True))
        for position, size in zip(others, indexed[1:], strict=True):
            row = row * out.size(size) + position
        return as_integer(row)

    targets = reshape(out, (count,), out.mapped(indices[0].shape, DType.int64, target, *indices))
    flat, updates = reshape(out, (rows, *rest), x), reshape(out, (count, *rest), values)
    if count == 1:
        row = as_index(out.extract(targets, [out.size(0)]))
        return reshape(out, shape, _update_one_row(out, flat, row, updates, combiner))
    order = argsort(out, (count,), targets, 0)

    def updates_before(at: list[ScalarValue]) -> ScalarValue:
        def halve(low: ScalarValue, high: ScalarValue) -> list[ScalarValue]:
            middle = (low + high) >> 1
            update = as_index(out.extract(order, [middle]))
            is_before = as_index(out.extract(targets, [update])) < at[0]
            return [is_before.select(middle + 1, low), is_before.select(high, middle)]

        bounds = [out.size(0), out.size(count)]
        return as_integer(out.while_loop(lambda low, high: low < high, halve, bounds)[0])

    starts = out.tabulated((rows + 1,), DType.int64, updates_before)

    def element(at: list[ScalarValue], old: ScalarValue, *run: ScalarValue) -> ScalarValue:
        def combine(place: ScalarValue, total: ScalarValue) -> list[ScalarValue]:
            new = out.extract(updates, [as_index(out.extract(order, [place])), *at[1:]])
            return [total.binary(combiner, new) if combiner else new]

        start, stop = map(as_index, run)
        start = start if combiner else start.maximum(stop - 1)
        return out.for_loop(start, stop, combine, [old])[0]  # type: ignore[no-any-return]

    column = (rows, *[1] * len(rest))
    ends = (reshape(out, column, part(out, starts, (n,), (rows,), (1,))) for n in (0, 1))
    run = [broadcast(out, flat.shape, end) for end in ends]
    return reshape(out, shape, out.tabulated(flat.shape, x.dtype, element, flat, *run))


def _update_one_row(
    out: TensorEmitter, x: TensorValue, row: ScalarValue, new: TensorValue, combiner: str | None
) -> TensorValue:
    """A back end can do this in place, which suits a loop's outputs and a cache of keys."""
    start = out.named_size(row)
    starts, steps = with_size((0,) * len(x.shape), 0, start), (1,) * len(x.shape)
    if combiner:
        old = part(out, x, starts, new.shape, steps)
        new = out.mapped(new.shape, x.dtype, lambda a, b: a.binary(combiner, b), old, new)
    return inserted(out, new, x, starts)
