"""The primitives whose addresses depend on data: gathering and scattering."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from torchsmelt.dialects.core import scalars, sizes
from torchsmelt.dialects.core.arrays import Array
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Size
from torchsmelt.dialects.semantics.facts import Shape
from torchsmelt.dialects.semantics.primitive_record import Nature, TorchCall, primitive
from torchsmelt.dialects.semantics.primitives.basic import add_step, broadcast, dtype_of, shape_of
from torchsmelt.dialects.semantics.shapes import broadcast_rule, valid_shape
from torchsmelt.dialects.semantics.tracing import Check, Rejected, Variable, checks_for, require


def _indexed_shape(x: Variable, indices: tuple[Variable, ...]) -> tuple[Shape, list[Check]]:
    rank = len(shape_of(x))
    require(0 < len(indices) <= rank, f"a tensor of rank {rank} cannot take {len(indices)} indices")
    leading, checks = broadcast_rule([shape_of(index) for index in indices])
    if 0 in shape_of(x)[: len(indices)]:
        checks += checks_for(sizes.equal(sizes.product(leading), 0), "an indexed dim is empty")
    return leading + shape_of(x)[len(indices) :], checks


def _checked(x: Array, indices: Sequence[Array], wrap: bool) -> tuple[Array, ...]:
    indices = np.broadcast_arrays(*(index.astype(np.int64, copy=False) for index in indices))
    for index, size in zip(indices, x.shape, strict=False):
        outside = index[(index >= size) | (index < (-size if wrap else 0))]
        if outside.size:
            raise Rejected(f"index {outside.flat[0]} is out of range for a dim of size {size}")
    return tuple(indices)


def _spell_index(x: Variable, indices: tuple[Variable, ...], wrap: bool) -> TorchCall:
    return TorchCall("aten.index.Tensor_hacked_twin", x, indices, bare=not wrap)


@primitive(
    lambda x, indices, wrap: np.asarray(x[_checked(x, indices, wrap)], x.dtype),
    _spell_index,
    ["aten.index.Tensor_hacked_twin", "aten.embedding"],
    nature=Nature.GATHER,
)
def index(x: Variable, indices: tuple[Variable, ...], wrap: bool) -> Variable:
    shape, checks = _indexed_shape(x, indices)
    return add_step(index, (x, indices, wrap), shape, dtype_of(x), checks)


def _true_positions_value(mask: Array, count: int) -> Array:
    found = np.flatnonzero(mask)[:count].astype(np.int64)
    return np.pad(found, (0, count - len(found)), constant_values=-1)


@primitive(_true_positions_value, "smelt.true_positions")
def true_positions(mask: Variable, count: Size) -> Variable:
    """Where a vector of bools is true: `count` of those places, and then -1."""
    require(len(shape_of(mask)) == 1 and dtype_of(mask) is DType.bool, "expected a vector of bools")
    return add_step(true_positions, (mask, count), (count,), DType.int64, valid_shape((count,)))


def _scatter_value(
    x: Array, indices: Sequence[Array], values: Array, combiner: str | None, wrap: bool
) -> Array:
    result = x.copy()
    if combiner is None:
        result[_checked(x, indices, wrap)] = values
    else:
        scalars.COMBINERS[combiner].at(result, _checked(x, indices, wrap), values)
    return result


def _spell_scatter(*arguments: Any) -> TorchCall:
    *operands, combiner, wrap = arguments
    if combiner not in (None, "add"):
        return TorchCall("smelt.scatter", *arguments)
    return TorchCall("aten.index_put.hacked_twin", *operands, combiner == "add", bare=not wrap)


@primitive(_scatter_value, _spell_scatter, ["aten.index_put.hacked_twin", "smelt.scatter"])
def scatter(
    x: Variable, indices: tuple[Variable, ...], values: Variable, combiner: str | None, wrap: bool
) -> Variable:
    """The step's `values` have the very shape that `index` would give."""
    shape, checks = _indexed_shape(x, indices)
    values = broadcast(values, shape)
    if 0 in shape:
        return x
    return add_step(scatter, (x, indices, values, combiner, wrap), shape_of(x), dtype_of(x), checks)
