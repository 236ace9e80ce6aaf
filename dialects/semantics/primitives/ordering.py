"""The primitives that order elements. The order is stable, and NaN is the largest value."""

import numpy as np

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.arrays import Array
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Size
from torchsmelt.dialects.semantics.facts import TensorFact
from torchsmelt.dialects.semantics.primitive_record import Nature, TorchCall, primitive
from torchsmelt.dialects.semantics.primitives.basic import add_step, dtype_of, shape_of
from torchsmelt.dialects.semantics.shapes import valid_shape, with_size
from torchsmelt.dialects.semantics.tracing import Variable, checks_for, require


def _argsort_value(x: Array, dim: int, descending: bool) -> Array:
    if not descending:
        return np.argsort(x, dim, kind="stable").astype(np.int64)
    return np.asarray(x.shape[dim] - 1 - np.flip(_argsort_value(np.flip(x, dim), dim, False), dim))


def _spell_argsort(x: Variable, dim: int, descending: bool) -> TorchCall:
    to = [TensorFact(shape_of(x), dtype) for dtype in (dtype_of(x), DType.int64)]
    return TorchCall("aten.sort", x, dim, descending, to=to, pick=1)


@primitive(_argsort_value, _spell_argsort, ["aten.sort"])
def argsort(x: Variable, dim: int, descending: bool) -> Variable:
    return add_step(argsort, (x, dim, descending), shape_of(x), DType.int64)


def _ranked_value(x: Array, ranks: Array, dim: int, descending: bool) -> Array:
    order = _argsort_value(x, dim, descending)
    return np.take_along_axis(order, ranks.clip(0, x.shape[dim] - 1), dim)


@primitive(_ranked_value, "smelt.ranked")
def ranked(x: Variable, ranks: Variable, dim: int, descending: bool) -> Variable:
    """What `argsort` has at these places along `dim`, which are clamped to it."""
    shape, wanted = shape_of(x), shape_of(ranks)
    message = f"expected ranks of si64, in the shape of the keys but for dim {dim}"
    require(dtype_of(ranks) is DType.int64 and 0 <= dim < len(shape) == len(wanted), message)
    alike = sizes.all_of(*map(sizes.equal, with_size(shape, dim, wanted[dim]), wanted))
    has_keys = shape[dim] >= sizes.minimum(wanted[dim], 1)
    checks = [*checks_for(alike, message), *checks_for(has_keys, f"dim {dim} is empty")]
    return add_step(ranked, (x, ranks, dim, descending), wanted, DType.int64, checks)


@primitive(lambda x: np.unique(x, return_inverse=True)[1].astype(np.int64), "smelt.count_lesser")
def count_lesser(x: Variable) -> Variable:
    """For each element of a vector, how many distinct values are less. All NaNs count as equal."""
    require(len(shape_of(x)) == 1, f"expected a vector, got rank {len(shape_of(x))}")
    return add_step(count_lesser, (x,), shape_of(x), DType.int64)


@primitive(
    lambda count, random: random.permutation(count).astype(np.int64),
    lambda count: TorchCall("aten.randperm", count, DType.int64, None, None, None),
    ["aten.randperm"],
    nature=Nature.RANDOM,
)
def permutation(count: Size) -> Variable:
    return add_step(permutation, (count,), (count,), DType.int64, valid_shape((count,)))
