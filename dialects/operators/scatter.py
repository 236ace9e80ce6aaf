"""Writing elements at the positions that other tensors give."""

from __future__ import annotations

from collections.abc import Sequence

from torchsmelt.dialects import semantics
from torchsmelt.dialects.core import scalars, sizes
from torchsmelt.dialects.operators import indexing
from torchsmelt.dialects.operators.indexing import Subscript
from torchsmelt.dialects.semantics import DType, Number, Operand, Size, Tensor, composite, require

_COMBINERS = {
    "add": "add",
    "sum": "add",
    "mean": "add",
    "multiply": "mul",
    "prod": "mul",
    "amax": "maximum",
    "amin": "minimum",
}


def undo_permute(x: Tensor, order: Sequence[int]) -> Tensor:
    return x.permute(sorted(range(len(order)), key=order.__getitem__))


def _scattered(
    x: Tensor, indices: Sequence[Tensor], values: Operand, combiner: str | None, wrap: bool
) -> Tensor:
    """A 16-bit float is combined in f32. If few of its rows are, only those are widened."""
    places, *others = indices
    has_rows = x.ndim > 1 and not others and (places.numel() * 4 >= x.shape[0]) is not True
    if not (combiner and has_rows and x.dtype.is_floating_point and x.dtype.bits == 16):
        return x.scatter(indices, values, combiner, wrap)
    flat = places.flatten()
    # Of equal indices, one stands for all.
    numbers = semantics.full(x.shape[:1], 0).scatter(
        [flat], semantics.iota(flat.numel()), None, wrap
    )
    slots = numbers.index([places], wrap)
    rows = x.index([flat], wrap).scatter([slots], values, combiner, wrap=False)
    return x.scatter(indices, rows.index([slots], wrap=False), None, wrap)


@composite(
    "aten.index_put",
    "aten.index_put.hacked_twin",
    "aten._index_put_impl",
    "aten._unsafe_index_put",
    "aten._unsafe_index_put.hacked_twin",
)
def index_put(
    x: Tensor, indices: list[Tensor | None], values: Tensor, accumulate: bool, *_: object
) -> Tensor:
    given = [(dim, index) for dim, index in enumerate(indices) if index is not None]
    if len(given) == 1 and indexing.is_mask(given[0][1]) and values.numel() == 1:
        dim, mask = given[0]
        mask = mask.to(DType.bool).reshape((*mask.shape, *[1] * (x.ndim - dim - mask.ndim)))
        value = values.reshape(()).to(x.dtype)
        return semantics.where(mask.expand(x.shape), x + value if accumulate else value, x)
    subscript = Subscript.of(x, indices)
    extra = values.ndim - len(subscript.result_order)
    values = values.squeeze(range(extra)).reshape((*[1] * -extra, *values.shape[max(extra, 0) :]))
    leading = subscript.x.permute(subscript.order)
    values = undo_permute(values, subscript.result_order)
    written = _scattered(leading, subscript.indices, values, "add" if accumulate else None, True)
    return undo_permute(written, subscript.order).reshape(x.shape)


@composite("aten._unsafe_masked_index_put_accumulate")
def masked_index_add(
    x: Tensor, mask: Tensor, indices: list[Tensor | None], values: Tensor
) -> Tensor:
    if 0 in x.shape:
        return x
    places = indexing.clamped(x, indices)
    kept = semantics.where(mask, values, semantics.as_tensor(0, x.dtype))
    return index_put(x, places, kept, True)


@composite("aten.put")
def put(x: Tensor, index: Tensor, source: Tensor, accumulate: bool) -> Tensor:
    combiner = "add" if accumulate else None
    return x.flatten().scatter([index.flatten()], source.flatten(), combiner).reshape(x.shape)


def _combine(
    x: Tensor, indices: Sequence[Tensor], values: Operand, reduce: str | None, include_self: bool
) -> Tensor:
    if reduce is None:
        return x.scatter(indices, values, wrap=False)
    require(reduce in _COMBINERS, f"expected one of {', '.join(_COMBINERS)}, got {reduce!r}")
    combiner = _COMBINERS[reduce]
    if not include_self:
        x = x.scatter(indices, scalars.identity(combiner, x.dtype), wrap=False)
    combined = _scattered(x, indices, values, combiner, False)
    if reduce != "mean":
        return combined
    own = semantics.full(x.shape, int(include_self))
    counts = own.scatter(indices, 1, "add", wrap=False).maximum(1)
    return combined / counts if x.dtype.is_inexact else (combined // counts).to(x.dtype)


@composite(
    "aten.scatter.src",
    "aten.scatter.value",
    "aten.scatter.reduce",
    "aten.scatter.value_reduce",
    "aten.scatter_reduce.two",
)
def scatter(
    x: Tensor,
    dim: int,
    index: Tensor,
    source: Operand,
    reduce: str | None = None,
    include_self: bool = True,
) -> Tensor:
    if 0 in index.shape:
        return x
    target, index = indexing.at_least_1d(x), indexing.at_least_1d(index)
    if isinstance(source, Tensor):
        semantics.require_same_dtype(x, source)
        source = indexing.at_least_1d(source)
        require(source.ndim == index.ndim, f"expected a source of rank {index.ndim}")
        for position, size in enumerate(index.shape):
            source = source.narrow(position, 0, size)
    places = indexing.coordinates(target, dim, index)
    return _combine(target, places, source, reduce, include_self).reshape(x.shape)


@composite("aten.scatter_add")
def scatter_add(x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    return scatter(x, dim, index, source, "add")


@composite("aten.index_reduce", "aten.index_copy")
def index_reduce(
    x: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    reduce: str | None = None,
    include_self: bool = True,
) -> Tensor:
    require(index.ndim <= 1, f"expected a vector of indices, got rank {index.ndim}")
    semantics.require_same_dtype(x, source)
    target, source = (indexing.at_least_1d(t).movedim(dim, 0) for t in (x, source))
    written = _combine(target, [indexing.at_least_1d(index)], source, reduce, include_self)
    return written.movedim(0, dim).reshape(x.shape)


@composite("aten.index_add")
def index_add(x: Tensor, dim: int, index: Tensor, source: Tensor, alpha: Number = 1) -> Tensor:
    scale = alpha if x.dtype.is_inexact else semantics.as_tensor(alpha, x.dtype)
    return index_reduce(x, dim, index, source * scale, "add")


@composite("aten.index_fill.int_Scalar", "aten.index_fill.int_Tensor")
def index_fill(x: Tensor, dim: int, index: Tensor, value: Operand) -> Tensor:
    target = indexing.at_least_1d(x).movedim(dim, 0)
    return target.scatter([index.flatten()], value).movedim(0, dim).reshape(x.shape)


@composite("aten.index_select_backward")
def index_select_backward(grad: Tensor, shape: list[Size], dim: int, index: Tensor) -> Tensor:
    return index_add(semantics.full(shape, 0, grad.dtype), dim, index, grad)


def require_dense(is_sparse: bool) -> None:
    if is_sparse:
        semantics.unsupported("a sparse gradient cannot be compiled")


@composite("aten.gather_backward")
def gather_backward(grad: Tensor, x: Tensor, dim: int, index: Tensor, sparse: bool) -> Tensor:
    require_dense(sparse)
    return scatter_add(semantics.full(x.shape, 0, grad.dtype), dim, index, grad)


@composite("aten.masked_scatter")
def masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    semantics.require_same_dtype(x, source)
    shape = semantics.broadcast_shapes(x.shape, mask.shape)
    # Along the last dims, if the mask is broadcast over them, whole rows are taken.
    own = (1,) * (len(shape) - mask.ndim) + mask.shape
    cut = max((dim + 1 for dim, size in enumerate(own) if size != 1), default=0)
    cut = cut if (sizes.product(shape[cut:]) >= 1) is True else len(shape)
    mask, width = mask.reshape(own[:cut]).expand(shape[:cut]).flatten(), sizes.product(shape[cut:])
    count = source.numel() // width
    rows = source.flatten().narrow(0, 0, count * width).reshape((count, width))
    taken = mask.to(DType.int64).scan("add", 0)
    if (count >= 1) is True:
        picked = rows.index([(taken - 1).maximum(0)], wrap=False)
    else:
        picked = rows.pad([1, 0], [0, 0]).index([taken], wrap=False)
    kept = x.expand(shape).reshape(picked.shape)
    return semantics.where(mask.unsqueeze(1), picked, kept).reshape(shape)


@composite("aten.masked_scatter_backward")
def masked_scatter_backward(grad: Tensor, mask: Tensor, shape: list[Size]) -> Tensor:
    mask = mask.expand(grad.shape).flatten()
    places = semantics.where(mask, mask.to(DType.int64).scan("add", 0), 0)
    zeros = semantics.full([sizes.product(shape) + 1], 0, grad.dtype)
    return zeros.scatter([places], grad.flatten(), wrap=False).pad([-1], [0]).reshape(shape)
