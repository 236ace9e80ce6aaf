"""Batch, layer, group, instance, RMS and weight normalization, and their gradients."""

from __future__ import annotations

from collections.abc import Iterable

from torchsmelt.dialects import semantics
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.dtypes import SIGNIFICANT_BITS
from torchsmelt.dialects.core.sizes import format_sizes
from torchsmelt.dialects.operators.resampling import widened
from torchsmelt.dialects.operators.statistics import centre, other_dims
from torchsmelt.dialects.semantics import DType, Number, Size, Tensor, composite, require, where
from torchsmelt.dialects.semantics.tracing import Rejected

Triple = tuple[Tensor, Tensor, Tensor]

_SHORTEST_RUN = 24


def _wide(x: Tensor) -> Tensor:
    """Parameters may be f32 beside a 16-bit input, so these ops name their dtypes themselves."""
    return widened(semantics.require_float(x))


def _statistics_dtype(x: Tensor, *parameters: Tensor | None) -> DType:
    return next((p.dtype for p in parameters if p is not None), x.dtype)


def moments(x: Tensor, dims: Iterable[int]) -> tuple[Tensor, Tensor]:
    dims = list(dims)
    mean = centre(x, dims)
    return mean, ((x - mean) * (x - mean)).mean(dims, keepdim=True)


def _channel_moments(x: Tensor) -> tuple[Tensor, Tensor]:
    """Those of each short run of pixels come first, so that one pass over memory gives both."""
    dims = _all_but_channels(x)
    runs = (dims[start:] for start in reversed(range(1, len(dims))))
    lengths = ((run, sizes.product(x.shape[dim] for dim in run)) for run in runs)
    run = next((run for run, n in lengths if isinstance(n, int) and n >= _SHORTEST_RUN), None)
    if run is None:
        return moments(x, dims)
    origin = x
    for dim in run:
        origin = origin.narrow(dim, 0, 1)
    means = origin + (x - origin).mean(run, keepdim=True)
    within = ((x - means) * (x - means)).mean(run, keepdim=True)
    mean = centre(means, dims)
    return mean, (within + (means - mean) * (means - mean)).mean(dims, keepdim=True)


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None = None) -> Tensor:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


def _input_gradient(grad: Tensor, normalized: Tensor, rstd: Tensor, dims: Iterable[int]) -> Tensor:
    """From the gradient of `normalized`, that of the tensor which was normalized over `dims`."""
    dims = list(dims)
    along = normalized * (grad * normalized).mean(dims, keepdim=True)
    return (grad - grad.mean(dims, keepdim=True) - along) * rstd


def _per_channel(parameter: Tensor, x: Tensor) -> Tensor:
    message = f"expected one value for each of {x.size(1)} channels, got {parameter.numel()}"
    channels = semantics.same_size(x.size(1), parameter.numel(), message)
    return parameter.to(x.dtype).reshape((channels, *[1] * (x.ndim - 2)))


def _optional_per_channel(parameter: Tensor | None, x: Tensor) -> Tensor | None:
    return None if parameter is None else _per_channel(parameter, x)


def _all_but_channels(x: Tensor) -> list[int]:
    require(x.ndim >= 2, f"expected a batch of channels, got rank {x.ndim}")
    return [0, *range(2, x.ndim)]


def _rescaled(
    x: Tensor, mean: Tensor, rstd: Tensor, weight: Tensor | None, bias: Tensor | None
) -> Tensor:
    """One multiplication and one addition for each element; both fold into a weight before it."""
    scale = _affine(rstd, _optional_per_channel(weight, x))
    shift = -(mean * scale) if bias is None else _per_channel(bias, x) - mean * scale
    return x * scale + shift


@composite("aten._native_batch_norm_legit_functional")
def batch_norm_functional(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    training: bool,
    momentum: Number,
    eps: Number,
) -> tuple[Tensor, Tensor, Tensor, Tensor | None, Tensor | None]:
    wide, dtype = _wide(x), _statistics_dtype(x, weight, running_mean)
    if not training:
        if running_mean is None or running_var is None:
            raise Rejected("expected running statistics")
        rstd = 1 / (_per_channel(running_var, wide) + eps).sqrt()
        result = _rescaled(wide, _per_channel(running_mean, wide), rstd, weight, bias)
        nothing = semantics.full([0], 0, dtype)
        return result.to(x.dtype), nothing, nothing, running_mean, running_var

    def updated(running: Tensor | None, seen: Tensor) -> Tensor | None:
        if running is None:
            return None
        return (_wide(running) * (1 - momentum) + seen.flatten() * momentum).to(running.dtype)

    mean, variance = _channel_moments(wide)
    rstd = 1 / (variance + eps).sqrt()
    scale = _affine(rstd, _optional_per_channel(weight, wide))
    result = _affine(wide - mean, scale, _optional_per_channel(bias, wide))
    count = sizes.product(x.shape[dim] for dim in _all_but_channels(x))
    running = updated(running_mean, mean), updated(running_var, variance * count / (count - 1))
    return result.to(x.dtype), mean.flatten().to(dtype), rstd.flatten().to(dtype), *running


@composite("aten.native_batch_norm", "aten._native_batch_norm_legit")
def native_batch_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor | None,
    variance: Tensor | None,
    training: bool,
    momentum: Number,
    eps: Number,
) -> Triple:
    return batch_norm_functional(x, weight, bias, mean, variance, training, momentum, eps)[:3]


@composite("aten.batch_norm")
def batch_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor | None,
    variance: Tensor | None,
    training: bool,
    momentum: Number,
    eps: Number,
    *_: object,
) -> Tensor:
    return batch_norm_functional(x, weight, bias, mean, variance, training, momentum, eps)[0]


@composite("aten._native_batch_norm_legit_no_training")
def batch_norm_no_training(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    momentum: Number,
    eps: Number,
) -> Triple:
    return native_batch_norm(x, weight, bias, mean, variance, False, momentum, eps)


@composite("aten._native_batch_norm_legit.no_stats")
def batch_norm_no_stats(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
    momentum: Number,
    eps: Number,
) -> Triple:
    return native_batch_norm(x, weight, bias, None, None, training, momentum, eps)


@composite("aten.native_batch_norm_backward")
def batch_norm_backward(
    grad: Tensor,
    x: Tensor,
    weight: Tensor | None,
    running_mean: Tensor,
    running_var: Tensor,
    saved_mean: Tensor,
    saved_rstd: Tensor,
    training: bool,
    eps: Number,
    *_: object,
) -> Triple:
    wide, grad, dims = _wide(x), _wide(grad), _all_but_channels(x)
    mean = _per_channel(saved_mean if training else running_mean, wide)
    rstd = _per_channel(saved_rstd if training else 1 / (running_var + eps).sqrt(), wide)
    normalized, scale = (wide - mean) * rstd, _affine(rstd, _optional_per_channel(weight, wide))
    grad_x = _input_gradient(grad, normalized, scale, dims) if training else grad * scale
    dtype = _statistics_dtype(x, weight)
    return grad_x.to(x.dtype), (grad * normalized).sum(dims).to(dtype), grad.sum(dims).to(dtype)


@composite("aten.instance_norm")
def instance_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor | None,
    variance: Tensor | None,
    uses_input: bool,
    momentum: Number,
    eps: Number,
    *_: object,
) -> Tensor:
    if uses_input:
        return group_norm(x, x.size(1), weight, bias, eps)
    return batch_norm(x, weight, bias, mean, variance, False, momentum, eps)


def _trailing_dims(x: Tensor, shape: list[Size], *parameters: Tensor | None) -> range:
    for found in [x.shape[-len(shape) :], *(p.shape for p in parameters if p is not None)]:
        fits = len(found) == len(shape) and sizes.all_of(*map(sizes.equal, found, shape))
        require(fits, f"shape {format_sizes(found)} is not the normalized {format_sizes(shape)}")
    return range(x.ndim - len(shape), x.ndim)


@composite("aten.native_layer_norm")
def native_layer_norm(
    x: Tensor, shape: list[Size], weight: Tensor | None, bias: Tensor | None, eps: Number
) -> Triple:
    wide, dtype = _wide(x), _statistics_dtype(x, weight, bias)
    mean, variance = moments(wide, _trailing_dims(x, shape, weight, bias))
    rstd = 1 / (variance + eps).sqrt()
    return _affine((wide - mean) * rstd, weight, bias).to(x.dtype), mean.to(dtype), rstd.to(dtype)


@composite("aten.layer_norm")
def layer_norm(
    x: Tensor,
    shape: list[Size],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: Number = 1e-5,
    *_: object,
) -> Tensor:
    return native_layer_norm(x, shape, weight, bias, eps)[0]


@composite("aten.native_layer_norm_backward")
def layer_norm_backward(
    grad: Tensor,
    x: Tensor,
    shape: list[Size],
    mean: Tensor,
    rstd: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    *_: object,
) -> Triple:
    dims, grad = _trailing_dims(x, shape, weight, bias), _wide(grad)
    kept = x.shape[: dims.start] + (1,) * len(dims)
    mean, rstd = mean.reshape(kept), rstd.reshape(kept)
    normalized = (_wide(x) - mean) * rstd
    grad_x = _input_gradient(_affine(grad, weight), normalized, rstd, dims)
    rows, dtype = range(dims.start), _statistics_dtype(x, weight, bias)
    return grad_x.to(x.dtype), (grad * normalized).sum(rows).to(dtype), grad.sum(rows).to(dtype)


@composite("aten.rms_norm")
def rms_norm(
    x: Tensor, shape: list[Size], weight: Tensor | None = None, eps: Number | None = None
) -> Tensor:
    return fused_rms_norm(x, shape, weight, eps)[0]


@composite("aten._fused_rms_norm")
def fused_rms_norm(
    x: Tensor, shape: list[Size], weight: Tensor | None, eps: Number | None
) -> tuple[Tensor, Tensor]:
    wide = x if x.dtype.is_complex else _wide(x)
    power = (wide * wide).mean(_trailing_dims(x, shape, weight), keepdim=True)
    eps = 2.0 ** (1 - SIGNIFICANT_BITS[wide.dtype.real]) if eps is None else eps
    rstd = 1 / (power + eps).sqrt()
    return _affine(wide * rstd, weight).to(x.dtype), rstd


def _in_groups(x: Tensor, groups: Size) -> Tensor:
    require(groups >= 1, f"expected at least one group, got {groups}")
    channels = x.size(1)
    require(sizes.equal(channels % groups, 0), f"{channels} channels are not {groups} equal groups")
    return x.reshape((x.size(0), groups, channels // groups * sizes.product(x.shape[2:])))


@composite("aten.native_group_norm")
def native_group_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    batch: object,
    channels: object,
    area: object,
    groups: Size,
    eps: Number,
) -> Triple:
    grouped, dtype = _in_groups(_wide(x), groups), _statistics_dtype(x, weight, bias)
    mean, variance = moments(grouped, [2])
    rstd = 1 / (variance + eps).sqrt()
    normalized = ((grouped - mean) * rstd).reshape(x.shape)
    result = _affine(normalized, *(_optional_per_channel(p, normalized) for p in (weight, bias)))
    return result.to(x.dtype), mean.squeeze(2).to(dtype), rstd.squeeze(2).to(dtype)


@composite("aten.group_norm")
def group_norm(
    x: Tensor,
    groups: Size,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: Number = 1e-5,
    *_: object,
) -> Tensor:
    return native_group_norm(x, weight, bias, None, None, None, groups, eps)[0]


@composite("aten.native_group_norm_backward")
def group_norm_backward(
    grad: Tensor,
    x: Tensor,
    mean: Tensor,
    rstd: Tensor,
    weight: Tensor | None,
    batch: object,
    channels: object,
    area: object,
    groups: Size,
    *_: object,
) -> Triple:
    grad, dtype = _wide(grad), _statistics_dtype(x, weight)
    count, dims = _in_groups(x, groups).shape[2], range(2, x.ndim)
    each = sizes.maximum(x.size(1) // groups, 1)
    belongs = semantics.iota(x.size(1)) // each == semantics.iota(groups, 0, 2)

    def by_channel(values: Tensor) -> Tensor:
        """A sum and not a view, so that the pixels' kernels see all the channels as one axis."""
        spread = where(belongs, _wide(values).unsqueeze(2), 0).sum(1)
        return spread.reshape((*spread.shape, *[1] * len(dims)))

    def group_mean(sums: Tensor) -> Tensor:
        return by_channel(_in_groups(_affine(sums, gain), groups).sum(2) / count)

    gain, scale = _optional_per_channel(weight, grad), by_channel(rstd)
    normalized = (_wide(x) - by_channel(mean)) * scale
    totals, along = (terms.sum(dims, keepdim=True) for terms in (grad, grad * normalized))
    grad_x = (_affine(grad, gain) - group_mean(totals) - normalized * group_mean(along)) * scale
    return grad_x.to(x.dtype), along.sum(0).flatten().to(dtype), totals.sum(0).flatten().to(dtype)


@composite("aten._weight_norm_interface")
def weight_norm_interface(direction: Tensor, length: Tensor, dim: int = 0) -> tuple[Tensor, Tensor]:
    norm = (_wide(direction) * direction).sum(other_dims(direction, dim), keepdim=True).sqrt()
    return (direction * (length / norm)).to(direction.dtype), norm


@composite("aten._weight_norm_interface_backward")
def weight_norm_backward(
    grad: Tensor, direction: Tensor, length: Tensor, norm: Tensor, dim: int
) -> tuple[Tensor, Tensor]:
    along = (_wide(grad) * direction).sum(other_dims(direction, dim), keepdim=True) / norm
    across = length / norm * (grad - direction * (along / norm))
    return across.to(direction.dtype), along.to(length.dtype)


@composite("aten._weight_norm")
def weight_norm(direction: Tensor, length: Tensor, dim: int = 0) -> Tensor:
    if dim == -1:
        return direction * (length / (direction * direction).sum().sqrt())
    return weight_norm_interface(direction, length, dim)[0]
