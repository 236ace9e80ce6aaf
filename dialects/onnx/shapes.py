"""Reading shapes, and reshaping, joining, cutting and padding."""

from functools import partial
from itertools import compress
from typing import Any

from torchsmelt.dialects import semantics
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.onnx.operands import (
    axis_mask,
    constants,
    known_contents,
    one_of,
    read_sizes,
    size_vector,
    spread_over_dims,
)
from torchsmelt.dialects.onnx.registry import onnx_op
from torchsmelt.dialects.operators import joining, views
from torchsmelt.dialects.operators.indexing import take_from
from torchsmelt.dialects.semantics import DType, Number, Size, Tensor, iota, require, where
from torchsmelt.dialects.semantics.facts import TensorFact


@onnx_op("Identity")
def identity(x: Any) -> Any:
    return x


@onnx_op("Shape")
def shape_of(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return size_vector(x.shape[start:end])


@onnx_op("Size")
def size_of(x: Tensor) -> Tensor:
    return semantics.as_tensor(x.numel(), DType.int64)


def _is_from_data(size: Size) -> bool:
    """Whether a number may be any integer, such as -1 or the smallest, and not only a size."""
    return (size >= 0) is not True and any(symbol.low < 0 for symbol in sizes.symbols(size))


@onnx_op("Reshape")
def reshape(x: Tensor, shape: list[Size], *, allowzero: int = 0) -> Tensor:
    """A size of -1 takes what is left. Unless `allowzero`, one of 0 is that of `x`."""
    copied = [] if allowzero else list(x.shape[: len(shape)])
    shape = [copied[d] if size == 0 and d < len(copied) else size for d, size in enumerate(shape)]
    is_open = [_is_from_data(size) for size in shape]
    if sizes.symbols(*compress(shape, is_open)) <= sizes.symbols(*x.shape):
        for size, old in zip(shape, copied, strict=False):
            if size not in (-1, old):
                message = "a computed size is 0, which would stand for the size of the input"
                require(sizes.any_of(size >= 1, old <= 0), message)
        return x.reshape(shape)
    wanted = size_vector(shape)
    wanted = where(wanted == 0, size_vector([*copied, *[0] * (len(shape) - len(copied))]), wanted)
    rest = semantics.as_tensor(x.numel(), DType.int64) // wanted.abs().prod().maximum(1)
    found = zip(shape, is_open, read_sizes(where(wanted == -1, rest, wanted)), strict=True)
    return x.reshape(read if is_read or size == -1 else size for size, is_read, read in found)


@onnx_op("Flatten")
def flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    require(abs(axis) <= x.ndim, f"axis {axis} is out of range for a tensor of rank {x.ndim}")
    return x.reshape((sizes.product(x.shape[:axis]), sizes.product(x.shape[axis:])))


@onnx_op("Squeeze")
def squeeze(x: Tensor, axes: list[Size] | None = None) -> Tensor:
    if axes is None:
        return views.squeeze(x)
    if (known := constants(axes)) is not None:
        return x.squeeze(known)
    kept = axis_mask(axes, x.ndim).to(DType.int64).argsort(0).narrow(0, 0, x.ndim - len(axes))
    return x.reshape(read_sizes(size_vector(x.shape).index([kept])))


@onnx_op("Unsqueeze")
def unsqueeze(x: Tensor, axes: list[Size]) -> Tensor:
    rank = x.ndim + len(axes)
    if (known := constants(axes)) is not None:
        new, old = semantics.normalize_dims(known, rank), iter(x.shape)
        return x.reshape(1 if dim in new else next(old) for dim in range(rank))
    is_old = ~axis_mask(axes, rank)
    places = where(is_old, is_old.to(DType.int64).scan("add", 0), 0)
    return x.reshape(read_sizes(size_vector([1, *x.shape]).index([places])))


@onnx_op("Transpose")
def transpose(x: Tensor, *, perm: list[int] | None = None) -> Tensor:
    return x.permute(reversed(range(x.ndim)) if perm is None else perm)


@onnx_op("Expand")
def expand(x: Tensor, shape: list[Size]) -> Tensor:
    return x.expand(semantics.broadcast_shapes(x.shape, shape))


@onnx_op("Tile")
def tile(x: Tensor, repeats: list[Size]) -> Tensor:
    require(len(repeats) == x.ndim, f"expected {x.ndim} counts, got {len(repeats)}")
    return joining.repeat(x, repeats)


@onnx_op("Concat")
def concat(*inputs: Tensor, axis: int) -> Tensor:
    joined = joining.cat(list(inputs), axis)
    is_shape = joined.dtype is DType.int64 and joined.ndim == 1
    is_tiny = TensorFact(joined.shape, joined.dtype).is_tiny
    if is_shape and is_tiny and not known_contents(joined) and any(map(known_contents, inputs)):
        # With a symbol for each size that comes from data, the known ones stay known.
        return size_vector([size for part in inputs for size in read_sizes(part)])
    return joined


@onnx_op("Split")
def split(
    x: Tensor,
    split: list[Size] | None = None,
    *,
    axis: int = 0,
    num_outputs: int | None = None,
    result_count: int,
) -> tuple[Tensor, ...]:
    if not split:
        size = sizes.ceildiv(x.size(axis), result_count)
        split = [*[size] * (result_count - 1), x.size(axis) - size * (result_count - 1)]
    count = num_outputs or len(split)
    require(count == result_count, f"expected {count} results, got {result_count}")
    return tuple(joining.split_with_sizes(x, split, axis))


@onnx_op("Slice")
def slice_(
    x: Tensor,
    starts: list[Size],
    ends: list[Size],
    axes: list[Size] | None = None,
    steps: list[Size] | None = None,
) -> Tensor:
    spread = partial(spread_over_dims, axes=list(range(len(starts))) if axes is None else axes)
    firsts, lasts = spread(starts, others=[0] * x.ndim), spread(ends, others=x.shape)
    strides = spread(steps, others=[1] * x.ndim) if steps else [1] * x.ndim
    for dim, (start, end, step) in enumerate(zip(firsts, lasts, strides, strict=True)):
        if (start, end, step) == (0, x.shape[dim], 1):
            continue
        if isinstance(step, int) and step > 0 and not any(map(_is_from_data, (start, end))):
            x = views.slice_(x, dim, start, end, step)
        elif isinstance(step, int) and step < 0 and isinstance(start, int) and isinstance(end, int):
            # A start before the front is clamped to the first element, unlike in Python.
            first = views.slice_range(x.shape[dim], -1 - start, None, 1)[0]
            first = sizes.minimum(first, sizes.maximum(x.shape[dim] - 1, 0))
            x = views.slice_(x.flip(dim), dim, first, -1 - end, -step)
        else:
            x = _slice_at_run_time(x, dim, start, end, step)
    return x


def _slice_at_run_time(x: Tensor, dim: int, start: Size, end: Size, step: Size) -> Tensor:
    require(semantics.as_truth(step), "a step must not be zero")
    size, stride = x.shape[dim], semantics.as_tensor(step, DType.int64)
    shift = (stride < 0).to(DType.int64)
    first, last = (semantics.as_tensor(bound, DType.int64) for bound in (start, end))
    first, last = (where(bound < 0, bound + size, bound) for bound in (first, last))
    first, last = first.clamp(0, size - shift), last.clamp(-shift, size - shift)
    count = semantics.as_size((-((first - last) // stride)).maximum(0).item())
    if isinstance(step, int) and step > 0:
        return x.narrow(dim, semantics.as_size(first.item()), count, step)
    return take_from(x, dim, iota(count) * stride + first)


@onnx_op("Pad")
def pad(
    x: Tensor,
    pads: list[Size],
    value: Tensor | Number = 0,
    axes: list[Size] | None = None,
    *,
    mode: str = "constant",
) -> Tensor:
    halves = pads[: len(pads) // 2], pads[len(pads) // 2 :]
    lows, highs = (spread_over_dims(half, axes, [0] * x.ndim) for half in halves)
    if not one_of("mode", mode, "constant", "edge", "reflect", "wrap"):
        if isinstance(value, Tensor):
            value = 0 if value.numel() == 0 else value.item()
        return x.pad(lows, highs, value)
    for dim, (low, high) in enumerate(zip(lows, highs, strict=True)):
        if low != 0 or high != 0:
            x = _extended(x, dim, low, high, mode)
    return x


def _extended(x: Tensor, dim: int, low: Size, high: Size, mode: str) -> Tensor:
    """Pad what is left after cutting with its own elements, which may repeat many times."""
    size = x.shape[dim] + sizes.minimum(low, 0) + sizes.minimum(high, 0)
    places = iota(x.shape[dim] + low + high) - sizes.maximum(low, 0)
    if mode == "edge":
        places = places.clamp(0, size - 1)
    elif mode == "wrap":
        places = places % sizes.maximum(size, 1)
    else:
        places = size - 1 - (places % sizes.maximum(2 * size - 2, 1) - (size - 1)).abs()
    return take_from(x, dim, places + sizes.maximum(-low, 0))


@onnx_op("CenterCropPad")
def center_crop_pad(x: Tensor, shape: list[Size], *, axes: list[int] | None = None) -> Tensor:
    wanted = spread_over_dims(shape, axes, x.shape)
    growths = [new - old for new, old in zip(wanted, x.shape, strict=True)]
    lows = [sizes.maximum(n, 0) // 2 - sizes.maximum(-n, 0) // 2 for n in growths]
    return x.pad(lows, [growth - low for growth, low in zip(growths, lows, strict=True)])


@onnx_op("DepthToSpace")
def depth_to_space(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    is_channel_first = one_of("mode", mode, "DCR", "CRD")
    x = x if is_channel_first else views.channel_shuffle(x, blocksize**2)
    return views.pixel_shuffle(x, blocksize)


@onnx_op("SpaceToDepth")
def space_to_depth(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    blocks = views.pixel_unshuffle(x, blocksize)
    if one_of("mode", mode, "DCR", "CRD"):
        return blocks
    return blocks.unflatten(1, [x.shape[1], blocksize**2]).transpose(1, 2).flatten(1, 2)


@onnx_op("Trilu")
def trilu(x: Tensor, k: Size = 0, *, upper: int = 1) -> Tensor:
    return joining.triu(x, k) if upper else joining.tril(x, k)
