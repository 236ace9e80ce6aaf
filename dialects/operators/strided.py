"""Views given by strides or by sliding windows, and writing back through a view.

A tensor's elements count as lying in row-major order from offset zero. `torch-resolve-strides` and
the front ends give these ops operands for which that is so in eager PyTorch.
"""

from __future__ import annotations

from collections.abc import Sequence

from torchsmelt.dialects import semantics
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.operators.indexing import at_least_1d, take_from
from torchsmelt.dialects.operators.views import slice_range
from torchsmelt.dialects.semantics import Size, Tensor, composite, primitives, require


def _addresses(shape: Sequence[Size], strides: Sequence[Size], offset: Size | None) -> Tensor:
    require(len(shape) == len(strides), f"{len(strides)} strides do not suit rank {len(shape)}")
    addresses = semantics.full((), offset if offset is not None else 0)
    for dim, (size, stride) in enumerate(zip(shape, strides, strict=True)):
        addresses = addresses + semantics.iota(size, dim, len(shape)) * stride
    return addresses


@composite("aten.as_strided")
def as_strided(x: Tensor, shape: list[Size], strides: list[Size], offset: Size | None) -> Tensor:
    return x.flatten().index([_addresses(shape, strides, offset)], wrap=False)


@composite("aten.as_strided_scatter")
def as_strided_scatter(
    x: Tensor, source: Tensor, shape: list[Size], strides: list[Size], offset: Size | None
) -> Tensor:
    addresses = _addresses(shape, strides, offset)
    return x.flatten().scatter([addresses], source, wrap=False).reshape(x.shape)


@composite("aten.sym_stride.int")
def stride(x: Tensor, dim: int) -> Size:
    inner = x.shape[semantics.normalize_dim(dim, x.ndim) + 1 :]
    return sizes.product(sizes.maximum(size, 1) for size in inner)


@composite("aten.sym_storage_offset")
def storage_offset(x: Tensor) -> int:
    return 0


@composite("aten.sym_is_contiguous")
def is_contiguous(x: Tensor, memory_format: int) -> bool:
    return memory_format == 0


@composite("aten.resize")
def resize(x: Tensor, shape: list[Size], memory_format: int | None = None) -> Tensor:
    if memory_format not in (None, 0):
        semantics.unsupported("only a contiguous tensor can be made by resizing")
    return x.flatten().pad([0], [sizes.product(shape) - x.numel()]).reshape(shape)


@composite("aten.resize_as")
def resize_as(x: Tensor, template: Tensor, memory_format: int | None = None) -> Tensor:
    return resize(x, list(template.shape), memory_format)


def with_run(x: Tensor, source: Tensor, dim: int, first: Size, count: Size, step: int) -> Tensor:
    """`x` with `source` where `narrow` would read."""
    dim = semantics.normalize_dim(dim, x.ndim)
    source = source.to(x.dtype).rounded().expand(semantics.with_size(x.shape, dim, count))
    return Tensor(primitives.slice_scatter(x.stored(), source.variable, dim, first, step))


@composite("aten.slice_scatter")
def slice_scatter(
    x: Tensor, source: Tensor, dim: int, start: Size | None, end: Size | None, step: int
) -> Tensor:
    require(x.ndim > 0, "a 0-d tensor cannot be sliced")
    return with_run(x, source, dim, *slice_range(x.size(dim), start, end, step), step)


@composite("aten.select_scatter")
def select_scatter(x: Tensor, source: Tensor, dim: int, index: Size) -> Tensor:
    source = source.expand(x.select(dim, index).shape).unsqueeze(dim)
    return with_run(x, source, dim, semantics.from_front(index, x.size(dim)), 1, 1)


@composite("aten.slice_backward")
def slice_backward(
    grad: Tensor, shape: list[Size], dim: int, start: Size, end: Size, step: int
) -> Tensor:
    zeros = semantics.full(shape, 0, grad.dtype)
    if step != 1:
        return slice_scatter(zeros, grad, dim, start, end, step)
    return _between_zeros(zeros, grad, dim, *slice_range(zeros.size(dim), start, end, 1))


@composite("aten.select_backward")
def select_backward(grad: Tensor, shape: list[Size], dim: int, index: Size) -> Tensor:
    zeros = semantics.full(shape, 0, grad.dtype)
    grad = grad.expand(zeros.select(dim, index).shape).unsqueeze(dim)
    return _between_zeros(zeros, grad, dim, semantics.from_front(index, zeros.size(dim)), 1)


def _between_zeros(zeros: Tensor, grad: Tensor, dim: int, first: Size, count: Size) -> Tensor:
    """Such gradients are mostly added up, and a concatenation needs no memory for that."""
    grad = grad.expand(zeros.narrow(dim, first, count).shape)
    before, after = (zeros.narrow(dim, 0, n) for n in (first, zeros.size(dim) - first - count))
    return semantics.concatenate([before, grad, after], dim).reshape(zeros.shape)


def _sliding(size: Size, taps: Size, step: int, dilation: int = 1) -> Tensor:
    """The positions that each window covers, as [windows, taps]."""
    slack = size - dilation * (taps - 1) - 1
    require(step > 0 and dilation > 0, "expected a positive step and dilation")
    require(slack >= 0, f"a window of {taps} does not fit a dim of size {size}")
    return _addresses((slack // step + 1, taps), (step, dilation), 0)


@composite("aten.unfold")
def unfold(x: Tensor, dim: int, taps: Size, step: int) -> Tensor:
    dim = semantics.normalize_dim(dim, x.ndim)
    windows = take_from(at_least_1d(x), dim, _sliding(x.size(dim), taps, step)).movedim(dim + 1, -1)
    return windows if x.ndim else windows.select(0, 0)


@composite("aten.unfold_backward")
def unfold_backward(grad: Tensor, shape: list[Size], dim: int, taps: Size, step: int) -> Tensor:
    if not shape:
        return grad.reduce("add")
    zeros = semantics.full(shape, 0, grad.dtype).movedim(dim, 0)
    shares = grad.movedim(semantics.normalize_dim(dim, len(shape)), 0).movedim(-1, 1)
    return zeros.scatter([_sliding(shape[dim], taps, step)], shares, "add").movedim(0, dim)


def _patches(
    padded: Sequence[Size], window: Sequence[int], dilation: Sequence[int], step: Sequence[int]
) -> Tensor:
    """The place in a flattened image of each tap of each patch, as [taps, patches]."""
    named = {"kernel_size": window, "stride": step, "dilation": dilation}
    options = [semantics.per_dim(values, 2, name) for name, values in named.items()]
    rows, columns = (_sliding(*row).transpose(0, 1) for row in zip(padded, *options, strict=True))
    places = rows.unsqueeze(1).unsqueeze(3) * padded[1] + columns.unsqueeze(1)
    return places.flatten(2, 3).flatten(0, 1)


@composite("aten.im2col")
def im2col(
    x: Tensor, window: list[int], dilation: list[int], padding: list[int], step: list[int]
) -> Tensor:
    require(x.ndim in (3, 4), f"expected rank 3 or 4, got {x.ndim}")
    margins = semantics.per_dim(padding, 2, "padding")
    x = x.pad(margins, margins)
    patches = _patches(x.shape[-2:], window, dilation, step)
    return take_from(x.flatten(-2), -1, patches).flatten(-3, -2)


@composite("aten.col2im")
def col2im(
    x: Tensor,
    shape: list[Size],
    window: list[int],
    dilation: list[int],
    padding: list[int],
    step: list[int],
) -> Tensor:
    require(x.ndim in (2, 3), f"expected rank 2 or 3, got {x.ndim}")
    require(len(shape) == 2, f"expected 2 output sizes, got {len(shape)}")
    cuts = [-margin for margin in semantics.per_dim(padding, 2, "padding")]
    padded = [size - 2 * cut for size, cut in zip(shape, cuts, strict=True)]
    patches = _patches(padded, window, dilation, step)
    shares = x.unflatten(-2, (-1, patches.shape[0])).movedim(-1, 0).movedim(-1, 0)
    zeros = semantics.full((sizes.product(padded), *shares.shape[2:]), 0, x.dtype)
    images = zeros.scatter([patches], shares, "add", wrap=False).movedim(0, -1)
    return images.unflatten(-1, padded).pad(cuts, cuts)
