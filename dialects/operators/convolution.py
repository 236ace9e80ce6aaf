"""Convolutions, plain and transposed, and their gradients."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce

from torchsmelt.dialects import semantics
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.semantics import Size, Tensor, composite, require

PerDim = Sequence[int]

_MOST_PHASES = 9
_FEWEST_CHANNELS_AS_COLUMNS = 16


@composite("aten.convolution", "aten._convolution", "aten._convolution.deprecated")
def convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
    *_: object,
) -> Tensor:
    semantics.require_same_dtype(x, weight, bias)
    stride, padding, dilation = _for_each_dim(weight, stride, padding, dilation)
    if transposed:
        extra = semantics.per_dim(output_padding, len(stride), "output_padding")
        result = _transposed(x, weight, stride, padding, dilation, extra, groups)
    else:
        result = semantics.convolve(x, weight, stride, padding, dilation, groups)
    if bias is None:
        return result
    message = f"expected a bias of {result.shape[1]} elements, got {bias.numel()}"
    channels = semantics.same_size(result.shape[1], bias.numel(), message)
    return result + bias.reshape((channels, *[1] * len(stride)))


def _for_each_dim(weight: Tensor, *parameters: PerDim) -> list[PerDim]:
    require(3 <= weight.ndim <= 5, f"expected a weight of rank 3, 4 or 5, got {weight.ndim}")
    require(min(parameters[0], default=1) > 0, f"strides must be positive, got {parameters[0]}")
    names = ("stride", "padding", "dilation")
    named = zip(parameters, names, strict=True)
    return [semantics.per_dim(values, weight.ndim - 2, name) for values, name in named]


def _transposed(
    x: Tensor,
    weight: Tensor,
    stride: PerDim,
    padding: PerDim,
    dilation: PerDim,
    extra: Sequence[Size],
    groups: int,
) -> Tensor:
    """Convolve with the mirrored weight.

    Where the stride divides the window, each phase of the output has taps of its own, and is made
    as a channel. Other windows take a convolution for each phase. If they are dilated, or the
    phases are many, the input is spread out with zeros.
    """
    require(x.ndim == weight.ndim, f"expected an input of rank {weight.ndim}, got {x.ndim}")
    weight = weight.unflatten(0, [groups, -1]).transpose(1, 2).flatten(0, 1)
    sides = zip(x.shape[2:], weight.shape[2:], stride, padding, dilation, extra, strict=True)
    lengths = [(n - 1) * s + d * (taps - 1) + 1 - 2 * p + more for n, taps, s, p, d, more in sides]
    is_even = all(taps % step == 0 for taps, step in zip(weight.shape[2:], stride, strict=True))
    is_plain = set(dilation) == {1} and all(isinstance(taps, int) for taps in weight.shape[2:])
    if is_plain and 1 < math.prod(stride) <= _MOST_PHASES and (groups > 1 or not is_even):
        every = itertools.product(*map(range, stride))
        parts = (_phase(x, weight, stride, padding, lengths, groups, phase) for phase in every)
        return reduce(operator.add, (part for part in parts if part is not None))
    crops = []
    spatial = zip(range(2, x.ndim), stride, padding, dilation, lengths, strict=True)
    for dim, step, margin, gap, length in spatial:
        taps, after = weight.shape[dim], [0] * (x.ndim - dim - 1)
        phases = step if gap == 1 and taps % step == 0 else 1
        spread = x.unsqueeze(dim + 1).pad([0, *after], [step // phases - 1, *after])
        x = spread.flatten(dim, dim + 1)
        reach = gap * (taps // phases - 1)
        low = reach - margin // phases
        high = sizes.ceildiv(margin % phases + length, phases) + reach - low - x.shape[dim]
        x = x.pad([low, *after], [high, *after])
        weight = weight.unflatten(dim, [taps // phases, phases]).movedim(dim + 1, 1).flatten(0, 1)
        crops.append((dim, phases, margin % phases, length))
    mirrored = weight.flip(range(2, weight.ndim))
    result = semantics.convolve(x, mirrored, [1] * len(crops), [0] * len(crops), dilation, groups)
    for dim, phases, start, length in reversed(crops):
        interleaved = result.unflatten(1, [-1, phases]).movedim(2, dim + 1).flatten(dim, dim + 1)
        result = interleaved.narrow(dim, start, length)
    return result


def _phase(
    x: Tensor,
    weight: Tensor,
    stride: PerDim,
    padding: PerDim,
    lengths: Sequence[Size],
    groups: int,
    phase: PerDim,
) -> Tensor | None:
    """The outputs whose places leave these remainders, with zeros between them, if any tap does."""
    rank, lows, highs = len(phase), [], []
    for dim, step, margin, length, rest in zip(itertools.count(2), stride, padding, lengths, phase):
        shift, first = divmod(rest + margin, step)
        if (taps := sizes.ceildiv(weight.shape[dim] - first, step)) == 0:
            return None
        weight = weight.narrow(dim, first, taps, step).flip(dim)
        lows.append(taps - 1 - shift)
        highs.append(sizes.ceildiv(length, step) + shift - x.shape[dim])
    result = semantics.convolve(
        x.pad(lows, highs), weight, [1] * rank, [0] * rank, [1] * rank, groups
    )
    for dim, step, length, rest in zip(itertools.count(2), stride, lengths, phase):
        after = [0] * (rank + 1 - dim)
        spread = result.unsqueeze(dim + 1).pad([rest, *after], [step - 1 - rest, *after])
        result = spread.flatten(dim, dim + 1).narrow(dim, 0, length)
    return result


def _maybe_unbatched(count: int, x: Tensor, batched: Callable[[Tensor], Tensor]) -> Tensor:
    message = f"expected a rank of {count + 1} or {count + 2}, got {x.ndim}"
    require(x.ndim - count in (1, 2), message)
    return batched(x) if x.ndim == count + 2 else batched(x.unsqueeze(0)).squeeze(0)


def _conv(
    count: int,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sequence[int] = (1,),
    padding: Sequence[int] | str = (0,),
    dilation: Sequence[int] = (1,),
    groups: int = 1,
) -> Tensor:
    require(weight.ndim == count + 2, f"expected a weight of rank {count + 2}, got {weight.ndim}")
    margins = [0] * count if isinstance(padding, str) else padding
    if padding == "same":
        require(set(stride) == {1}, 'the padding "same" needs a stride of 1')
        gaps = semantics.per_dim(dilation, count, "dilation")
        totals = [gap * (taps - 1) for gap, taps in zip(gaps, weight.shape[2:], strict=True)]
        margins = [total // 2 if isinstance(total, int) else 0 for total in totals]
        rest = [total - 2 * margin for total, margin in zip(totals, margins, strict=True)]
        x = x.pad([total // 2 for total in rest], [total - total // 2 for total in rest])
    elif isinstance(padding, str):
        require(padding == "valid", f'expected the padding "same" or "valid", got "{padding}"')
    parameters = (stride, margins, dilation, False, (0,), groups)
    return _maybe_unbatched(count, x, lambda x: convolution(x, weight, bias, *parameters))


def _conv_transpose(
    count: int,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sequence[int] = (1,),
    padding: Sequence[int] = (0,),
    output_padding: Sequence[int] = (0,),
    groups: int = 1,
    dilation: Sequence[int] = (1,),
) -> Tensor:
    parameters = (stride, padding, dilation, True, output_padding, groups)
    return _maybe_unbatched(count, x, lambda x: convolution(x, weight, bias, *parameters))


@composite("aten.conv_tbc")
def conv_tbc(x: Tensor, weight: Tensor, bias: Tensor, padding: int = 0) -> Tensor:
    result = _conv(1, x.permute((1, 2, 0)), weight.permute((2, 1, 0)), bias, padding=(padding,))
    return result.permute((2, 0, 1))


@composite("aten.conv_tbc_backward")
def conv_tbc_backward(
    grad: Tensor, x: Tensor, weight: Tensor, bias: Tensor, padding: int
) -> tuple[Tensor, Tensor, Tensor]:
    operands = grad.permute((1, 2, 0)), x.permute((1, 2, 0)), weight.permute((2, 1, 0))
    grads = convolution_backward(*operands, None, [1], [padding], [1], False, None, 1)
    return grads[0].permute((2, 0, 1)), grads[1].permute((2, 1, 0)), grads[2]


@composite("aten.convolution_backward")
def convolution_backward(
    grad: Tensor,
    x: Tensor,
    weight: Tensor,
    bias_shape: object,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: object,
    groups: int,
    *_: object,
) -> tuple[Tensor, Tensor, Tensor]:
    stride, padding, dilation = _for_each_dim(weight, stride, padding, dilation)
    require(grad.ndim == x.ndim == weight.ndim, "expected tensors of one rank")
    if transposed:
        grad_x = _cropped(semantics.convolve(grad, weight, stride, padding, dilation, groups), x)
    else:
        sides = zip(x.shape[2:], weight.shape[2:], stride, padding, dilation, strict=True)
        unread = [(n + 2 * p - d * (taps - 1) - 1) % s for n, taps, s, p, d in sides]
        spread = _transposed(grad, weight, stride, padding, dilation, unread, groups)
        grad_x = spread.reshape(x.shape)
    wide, narrow = (grad, x) if transposed else (x, grad)
    grad_weight = _weight_gradient(wide, narrow, weight, stride, padding, dilation, groups)
    return grad_x, grad_weight, grad.sum([0, *range(2, grad.ndim)])


def _weight_gradient(
    x: Tensor,
    grad: Tensor,
    weight: Tensor,
    stride: PerDim,
    padding: PerDim,
    dilation: PerDim,
    groups: int,
) -> Tensor:
    """A convolution that sums over the batch in place of the channels."""
    ones, zeros = [1] * len(stride), [0] * len(stride)
    sides = zip(grad.shape[2:], weight.shape[2:], stride, dilation, strict=True)
    reaches = [(n - 1) * step + (taps - 1) * gap + 1 for n, taps, step, gap in sides]
    x = x.pad(padding, [r - n - p for r, n, p in zip(reaches, x.shape[2:], padding, strict=True)])
    is_pointwise = set(weight.shape[2:]) == {1} and groups == 1 and not any(padding)
    if is_pointwise and (x.shape[1] >= _FEWEST_CHANNELS_AS_COLUMNS) is True:
        # With the roles changed, the result comes in the weight's own order.
        for dim, step in enumerate(stride, 2):
            x = x.narrow(dim, 0, grad.shape[dim], step)
        return semantics.convolve(grad.transpose(0, 1), x.transpose(0, 1), ones, zeros, ones, 1)
    by_channel = x.unflatten(1, [groups, -1]).transpose(0, 2).flatten(1, 2)
    taps = semantics.convolve(by_channel, grad.transpose(0, 1), dilation, zeros, stride, groups)
    return taps.transpose(0, 1)


def _cropped(x: Tensor, like: Tensor) -> Tensor:
    for dim in range(2, x.ndim):
        x = x.narrow(dim, 0, like.shape[dim])
    return x


COMPOSITES: dict[str, Callable[..., Tensor]] = {
    **{f"aten.conv{n}d{named}": partial(_conv, n) for n in (1, 2, 3) for named in ("", ".padding")},
    "aten.conv_transpose1d": partial(_conv_transpose, 1),
    "aten.conv_transpose2d.input": partial(_conv_transpose, 2),
    "aten.conv_transpose3d.input": partial(_conv_transpose, 3),
}
