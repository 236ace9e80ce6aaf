"""Gathering, scattering, selecting and sorting."""

from torchsmelt.dialects import semantics
from torchsmelt.dialects.onnx.operands import known_contents, one_of
from torchsmelt.dialects.onnx.registry import onnx_op
from torchsmelt.dialects.operators import selection, sorting
from torchsmelt.dialects.operators.indexing import coordinates, take_from
from torchsmelt.dialects.operators.joining import unbind
from torchsmelt.dialects.semantics import DType, Size, Tensor, iota, require, where

_COMBINERS = {"none": None, "add": "add", "mul": "mul", "max": "maximum", "min": "minimum"}


@onnx_op("Gather")
def gather_slices(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    match known_contents(indices):
        case (index,) if indices.dtype.is_integer:
            dim, picked = semantics.normalize_dim(axis, x.ndim), semantics.as_size(index)
            shape = (*x.shape[:dim], *indices.shape, *x.shape[dim + 1 :])
            return x.select(dim, picked).reshape(shape)
    return take_from(x, axis, indices, wrap=True)


@onnx_op("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return x.index(coordinates(x, axis, indices))


@onnx_op("GatherND")
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    batches = [iota(indices.size(dim), dim, indices.ndim - 1) for dim in range(batch_dims)]
    return x.index([*batches, *unbind(indices, -1)])


def _scatter(x: Tensor, places: list[Tensor], updates: Tensor, reduction: str) -> Tensor:
    one_of("reduction", reduction, *_COMBINERS, "mean")
    if reduction != "mean":
        return x.scatter(places, updates, _COMBINERS[reduction])
    counts = semantics.full(x.shape, 1).scatter(places, 1, "add")
    sums = x.to(DType.int64 if x.dtype.is_integer else DType.float64).scatter(
        places, updates, "add"
    )
    return (sums // counts if x.dtype.is_integer else sums / counts).to(x.dtype)


@onnx_op("ScatterElements", "Scatter")
def scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none"
) -> Tensor:
    return _scatter(x, coordinates(x, axis, indices), updates, reduction)


@onnx_op("ScatterND")
def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    return _scatter(x, unbind(indices, -1), updates, reduction)


@onnx_op("TensorScatter")
def tensor_scatter(
    cache: Tensor,
    update: Tensor,
    starts: Tensor | None = None,
    *,
    mode: str = "linear",
    axis: int = -2,
) -> Tensor:
    places = iota(update.size(axis), 1, 2)
    places = places if starts is None else places + starts.unsqueeze(1)
    places = places % cache.size(axis) if one_of("mode", mode, "linear", "circular") else places
    indices, rows = [iota(cache.size(0), 0, 2), places], update.movedim(axis, 1)
    return cache.movedim(axis, 1).scatter(indices, rows, wrap=False).movedim(1, axis)


@onnx_op("OneHot")
def one_hot(indices: Tensor, depth: Tensor, values: Tensor, *, axis: int = -1) -> Tensor:
    count = semantics.as_size(depth.to(DType.int64).item())
    indices = indices.to(DType.int64).unsqueeze(axis)
    is_hot = where(indices < 0, indices + count, indices) == iota(count, axis, indices.ndim)
    return where(is_hot, values.select(0, 1), values.select(0, 0))


@onnx_op("ReverseSequence")
def reverse_sequence(
    x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0
) -> Tensor:
    require({batch_axis, time_axis} == {0, 1}, "the batch and the time must be the axes 0 and 1")
    times, lengths = iota(x.size(time_axis), time_axis, 2), lengths.unsqueeze(time_axis)
    places = {time_axis: where(times < lengths, lengths - 1 - times, times)}
    places[batch_axis] = iota(x.size(batch_axis), batch_axis, 2)
    return x.index([places[0], places[1]], wrap=False)


@onnx_op("NonZero")
def non_zero(x: Tensor) -> Tensor:
    return selection.nonzero(x).transpose(0, 1)


@onnx_op("Compress")
def compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    places = selection.nonzero_columns(condition)[0]
    return take_from(x.flatten(), 0, places) if axis is None else take_from(x, axis, places)


@onnx_op("TopK")
def top_k(
    x: Tensor, k: Size, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> tuple[Tensor, Tensor]:
    return sorting.topk(x, k, axis, bool(largest))


@onnx_op("Unique")
def unique(x: Tensor, *, axis: int | None = None, sorted: int = 1) -> tuple[Tensor, ...]:
    if axis is None:
        values, inverse, counts = selection.unique(x.flatten(), True, True, True)
    else:
        values, inverse, counts = selection.unique_dim(x, axis)
    length = inverse.numel()
    firsts = semantics.full(counts.shape, length).scatter([inverse], iota(length), "minimum")
    if sorted:
        return values, firsts, inverse, counts
    order = firsts.argsort(0)
    values, inverse = take_from(values, axis or 0, order), order.argsort(0).index([inverse])
    return values, firsts.index([order]), inverse, counts.index([order])
