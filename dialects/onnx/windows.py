"""Convolution and pooling."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torchsmelt.dialects import semantics
from torchsmelt.dialects.core import scalars, sizes
from torchsmelt.dialects.onnx.operands import one_of
from torchsmelt.dialects.onnx.registry import onnx_op
from torchsmelt.dialects.operators import convolution, pooling
from torchsmelt.dialects.operators.arithmetic import power
from torchsmelt.dialects.operators.resampling import Taps
from torchsmelt.dialects.operators.statistics import p_norm
from torchsmelt.dialects.semantics import Size, Tensor, iota, require, where
from torchsmelt.dialects.semantics.definitions import Definition


@dataclass(frozen=True)
class Slide:
    """How windows slide along one dim. Unlike in PyTorch, the two ends may differ in padding."""

    size: Size
    taps: Size
    stride: int
    dilation: int
    low: Size
    high: Size
    ceil_mode: bool

    @property
    def reach(self) -> Size:
        return self.dilation * (self.taps - 1) + 1

    @property
    def count(self) -> Size:
        slack = self.size + self.low + self.high - self.reach
        if not self.ceil_mode:
            return slack // self.stride + 1
        starts = sizes.ceildiv(self.size + self.low, self.stride)
        return sizes.minimum(sizes.ceildiv(slack, self.stride) + 1, starts)

    @property
    def shared(self) -> int:
        """The padding that both ends have, which a primitive adds without a copy."""
        ends = self.low, self.high, self.reach // 2
        return max(min(end if isinstance(end, int) else 0 for end in ends), 0)

    @property
    def end(self) -> Size:
        """The padding at the far end, with what the last window needs beyond it."""
        needed = (self.count - 1) * self.stride + self.reach - self.size - self.low
        return sizes.maximum(needed, self.high) if self.ceil_mode else self.high

    def positions(self) -> Tensor:
        """Where each tap of each window lies in the input, as [taps, windows]."""
        return iota(self.taps, 0, 2) * self.dilation + iota(self.count) * self.stride - self.low

    def laid_out(self, dim: int, rank: int) -> Tensor:
        """The positions, among `rank` dims of taps that are followed by as many of windows."""
        shape = {dim: self.taps, rank + dim: self.count}
        return self.positions().reshape(shape.get(i, 1) for i in range(2 * rank))


def slides(
    spatial: Sequence[Size],
    window: Sequence[Size],
    *,
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
) -> list[Slide]:
    """A `Slide` for each spatial dim, from the attributes that these ops share."""
    rank = len(spatial)
    strides, dilations = strides or [1] * rank, dilations or [1] * rank
    one_of("auto_pad", auto_pad or "NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    is_explicit = auto_pad in ("", "NOTSET")
    pads = pads if pads and is_explicit else [0] * 2 * rank
    fits = len(window) == len(strides) == len(dilations) == len(pads) / 2 == rank > 0
    require(fits, f"expected a window, a stride, a dilation and two pads for each of {rank} dims")
    require(min(*strides, *dilations) > 0, "strides and dilations must be positive")
    found = []
    for dim, (size, taps, stride, gap) in enumerate(
        zip(spatial, window, strides, dilations, strict=True)
    ):
        ends: tuple[Size, Size] = pads[dim], pads[rank + dim]
        if auto_pad.startswith("SAME"):
            covered = (sizes.ceildiv(size, stride) - 1) * stride + gap * (taps - 1) + 1
            ends = _halves(sizes.maximum(covered - size, 0), auto_pad)
        found.append(Slide(size, taps, stride, gap, *ends, bool(ceil_mode) and is_explicit))
    return found


def _halves(total: Size, auto_pad: str) -> tuple[Size, Size]:
    less, more = total // 2, total - total // 2
    return (less, more) if auto_pad == "SAME_UPPER" else (more, less)


def _padded(x: Tensor, dims: Sequence[Slide], value: float = 0) -> tuple[Any, ...]:
    """The input, and the strides, padding and dilations with which a primitive finishes."""
    x = x.pad([d.low - d.shared for d in dims], [d.end - d.shared for d in dims], value)
    return x, *zip(*((d.stride, d.shared, d.dilation) for d in dims), strict=True)


@onnx_op("Conv")
def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    group: int = 1,
    kernel_shape: object = None,
    **sliding: Any,
) -> Tensor:
    x, *window = _padded(x, slides(x.shape[2:], weight.shape[2:], **sliding))
    return convolution.convolution(x, weight, bias, *window, False, [0], group)


@onnx_op("ConvTranspose")
def conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    group: int = 1,
    kernel_shape: object = None,
    output_padding: Sequence[int] = (),
    output_shape: Sequence[int] = (),
    auto_pad: str = "NOTSET",
    **sliding: Any,
) -> Tensor:
    dims = slides(x.shape[2:], weight.shape[2:], auto_pad=auto_pad, **sliding)
    extras = semantics.per_dim(output_padding or [0], len(dims), "output_padding")
    lows, tails = [], []
    for dim, (d, extra) in enumerate(zip(dims, extras, strict=True), -len(dims)):
        low, high = d.low, d.high
        if output_shape or auto_pad.startswith("SAME"):
            wanted = output_shape[dim] if output_shape else d.size * d.stride
            surplus = (d.size - 1) * d.stride + d.reach + extra - wanted
            low = sizes.maximum(_halves(surplus, auto_pad)[0], 0)
            high = surplus - low
        lows.append(operator.index(low))
        tails.append(operator.index(extra + low - high))
    strides, dilations = [d.stride for d in dims], [d.dilation for d in dims]
    return convolution.convolution(x, weight, bias, strides, lows, dilations, True, tails, group)


def _pool(combiner: str, x: Tensor, dims: Sequence[Slide]) -> Tensor:
    x, *window = _padded(x, dims, scalars.identity(combiner, x.dtype))
    result = semantics.pool(combiner, x, [operator.index(d.taps) for d in dims], *window)
    for dim, each in enumerate(dims, 2):
        result = result.narrow(dim, 0, each.count)
    return result


@onnx_op("MaxPool")
def max_pool(
    x: Tensor, *, kernel_shape: list[int], storage_order: int = 0, result_count: int, **sliding: Any
) -> tuple[Tensor, ...]:
    dims = slides(x.shape[2:], kernel_shape, **sliding)
    if result_count == 1:
        return (_pool("maximum", x, dims),)
    values, places = pooling.maxima(x, [Taps(_inside(d)) for d in dims])
    area = sizes.product(x.shape[2:])
    if storage_order:
        columns_first = iota(area).reshape(x.shape[:1:-1]).permute(reversed(range(len(dims))))
        places = columns_first.flatten().index([places])
    planes = iota(sizes.product(x.shape[:2])).reshape((*x.shape[:2], *[1] * len(dims)))
    return values, places + planes * area


def _inside(d: Slide) -> Tensor:
    """The positions of the taps, with each that is in the padding moved to one that is not."""
    positions = d.positions()
    is_inside = (positions >= 0) & (positions < d.size)
    first = where(is_inside, positions, d.size - 1).amin(0, keepdim=True)
    return where(is_inside, positions, first)


@onnx_op("AveragePool")
def average_pool(
    x: Tensor, *, kernel_shape: list[int], count_include_pad: int = 0, **sliding: Any
) -> Tensor:
    """The specification does not say if what `ceil_mode` adds beyond the pads counts as padding.

    It does not in PyTorch, from which such nodes come. For dilated windows, which PyTorch lacks,
    it does in ONNX's conformance cases.
    """
    dims = slides(x.shape[2:], kernel_shape, **sliding)
    divisor: Tensor | Size = 1
    for trailing, d in enumerate(reversed(dims)):
        low, high = (d.low, d.end if d.dilation > 1 else d.high) if count_include_pad else (0, 0)
        if (low, high) == (d.low, d.end):
            divisor = divisor * d.taps
        else:
            counts = ((d.positions() >= -low) & (d.positions() < d.size + high)).sum(0)
            divisor = counts.reshape((d.count, *[1] * trailing)) * divisor
    return _pool("add", x, dims) / divisor


@onnx_op("LpPool")
def lp_pool(x: Tensor, *, kernel_shape: list[int], p: int = 2, **sliding: Any) -> Tensor:
    require(p > 0, f"p must be positive, got {p}")
    return power(
        _pool("add", power(x.abs(), p), slides(x.shape[2:], kernel_shape, **sliding)), 1 / p
    )


@onnx_op("GlobalLpPool")
def global_lp_pool(x: Tensor, *, p: float = 2) -> Tensor:
    return p_norm(x, p, range(2, x.ndim), keepdim=True)


@onnx_op("MaxUnpool")
def max_unpool(
    x: Tensor,
    indices: Tensor,
    output_shape: list[Size] | None = None,
    *,
    kernel_shape: list[int],
    **sliding: Any,
) -> Tensor:
    dims = slides(x.shape[2:], kernel_shape, **sliding)
    shape = [*x.shape[:2], *((d.size - 1) * d.stride + d.reach - d.low - d.high for d in dims)]
    return pooling.max_unpool(x.ndim, x, indices, output_shape or shape)


@onnx_op("Col2Im")
def col2im(x: Tensor, image_shape: list[Size], block_shape: list[Size], **sliding: Any) -> Tensor:
    dims = slides(image_shape, block_shape, **sliding)
    places = [d.laid_out(dim, len(dims)) + d.low for dim, d in enumerate(dims)]
    blocks = x.unflatten(2, [d.count for d in dims]).unflatten(1, [-1, *block_shape])
    blocks = blocks.permute([*range(2, blocks.ndim), 0, 1])
    padded = [d.size + d.low + d.high for d in dims]
    image = semantics.full((*padded, *blocks.shape[-2:]), 0, x.dtype).scatter(places, blocks, "add")
    image = image.permute([-2, -1, *range(len(dims))])
    return image.pad([-d.low for d in dims], [-d.high for d in dims])


OPS: dict[str, Definition] = {
    "GlobalAveragePool": lambda x: x.mean(range(2, x.ndim), keepdim=True),
    "GlobalMaxPool": lambda x: x.amax(range(2, x.ndim), keepdim=True),
}
