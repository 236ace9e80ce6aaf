"""The primitives that order elements, as calls of bodies on rows of integer keys."""

import numpy as np

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.dtypes import DType, computation_dtype
from torchsmelt.dialects.core.sizes import Size
from torchsmelt.dialects.kernel.ordering import FEW_KEYS
from torchsmelt.dialects.memory import BufferType
from torchsmelt.dialects.semantics import primitives
from torchsmelt.passes.kernel.axes import at_most
from torchsmelt.passes.kernel.building import pointwise
from torchsmelt.passes.kernel.building.calls import add_call
from torchsmelt.passes.kernel.building.graph import Graph, Node, kernel_of
from torchsmelt.passes.kernel.building.indexing import bitcast


@kernel_of(primitives.argsort)
def argsort(graph: Graph, x: Node, dim: int, descending: bool) -> Node:
    body = "sort_short_rows" if at_most(x.shape[dim], FEW_KEYS) else "sort_rows"
    return _by_rows(graph, body, dim, _keys(graph, x, descending))


@kernel_of(primitives.ranked)
def ranked(graph: Graph, x: Node, ranks: Node, dim: int, descending: bool) -> Node:
    body = "select_short_ranks" if at_most(x.shape[dim], FEW_KEYS) else "select_ranks"
    return _by_rows(graph, body, dim, _keys(graph, x, descending), ranks)


@kernel_of(primitives.count_lesser)
def count_lesser(graph: Graph, x: Node) -> Node:
    numbers = BufferType.of(x.shape, DType.int64)
    return add_call(graph, "number_distinct", [_keys(graph, x, False)], [numbers])[0]


@kernel_of(primitives.true_positions)
def true_positions(graph: Graph, mask: Node, count: Size) -> Node:
    return add_call(graph, "find_true", [mask], [BufferType.of((count,), DType.int64)])[0]


def _by_rows(graph: Graph, body: str, dim: int, *operands: Node) -> Node:
    """Call the body with `dim` as the rows. The result has the shape of the last operand."""
    swapped = list(range(len(operands[0].shape)))
    swapped[dim], swapped[-1] = swapped[-1], swapped[dim]
    moved = [pointwise.permute(graph, x, tuple(swapped)) for x in operands]
    rows = [pointwise.reshape(graph, x, (sizes.product(x.shape[:-1]), x.shape[-1])) for x in moved]
    (found,) = add_call(graph, body, rows, [BufferType.of(rows[-1].shape, DType.int64)], "by_rows")
    unflattened = pointwise.reshape(graph, found, moved[-1].shape)
    return pointwise.permute(graph, unflattened, tuple(swapped))


def _keys(graph: Graph, x: Node, descending: bool) -> Node:
    """Integers in the wanted order, and equal where the elements are, or are both NaN."""
    x = pointwise.convert(graph, x, computation_dtype(x.dtype))
    dtype = DType.int64 if x.dtype.bits == 64 or x.dtype is DType.uint32 else DType.int32
    limits = np.iinfo(dtype.numpy)

    def apply(function: str, *operands: Node | int) -> Node:
        nodes = (
            pointwise.number(graph, each, dtype) if type(each) is int else each for each in operands
        )
        return pointwise.elementwise(graph, function, x.shape, *nodes)  # type: ignore[arg-type]

    if x.dtype.is_floating_point:
        bits = bitcast(graph, x.shape, x, dtype)
        signed = apply("where", apply("lt", bits, 0), apply("sub", limits.min, bits), bits)
        nan = int(np.array(np.nan, x.dtype.numpy).view(dtype.numpy)) & limits.max
        keys = apply("where", apply("ne", x, x), nan, signed)
    elif x.dtype is DType.uint64:
        keys = apply("xor", bitcast(graph, x.shape, x, dtype), limits.min)
    else:
        keys = pointwise.convert(graph, x, dtype)
    return apply("not", keys) if descending else keys
