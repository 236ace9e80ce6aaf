"""The `torch-narrow-to-int8` pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
from xdsl.ir import SSAValue

from torchsmelt.dialects.core.arrays import Array
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.passes.torch.narrowing.block_codes import LEAST_STEP
from torchsmelt.passes.torch.narrowing.calibration import Seen
from torchsmelt.passes.torch.narrowing.layers import Layer
from torchsmelt.passes.torch.narrowing.narrow import NarrowingPass, NarrowOperands
from torchsmelt.passes.torch.narrowing.writing import TensorWriter

_LEVELS, _WEIGHT_LEVELS = 255, 127
_BALANCES = ((0, 0), (0.25, 0.25), (0.5, 0), (0.5, 0.5), (0.75, 0.25))
"""A channel is divided by its range to the first power, over its weights' to the second."""
_LEAST_SHARE = 1 / 16
"""No channel's range is taken to be further below the median, as samples may not have woken it."""


@dataclass(frozen=True)
class NarrowToInt8Pass(NarrowingPass):
    """Quantise the operands of each f32 layer: weights to int8, and activations to uint8.

    It works within the backend contract. A layer is a matrix product or a convolution with constant
    weights, which get a scale for each filter. Activations get one for each row or image, found at
    run time. With calibration those of a convolution are fixed, and channels with outlying values
    pass part of their range on to their weights. A depthwise convolution only has its input
    rounded to bf16, if that is large.
    """

    name = "torch-narrow-to-int8"

    def takes(self, layer: Layer) -> bool:
        return layer.is_f32 and layer.weights is not None and bool(np.isfinite(layer.weights).all())

    def operands(
        self, out: TensorWriter, layers: Sequence[Layer], seen: Seen | None
    ) -> NarrowOperands:
        x, is_fixed = layers[0].data, layers[0].is_convolution
        weights = [cast(Array, layer.weights) for layer in layers]
        divisors = _balance(seen, weights, is_fixed) if seen else np.ones(1, np.float32)
        if seen and is_fixed:
            low, high = (seen.low / divisors).min(), (seen.high / divisors).max()
            step = max((high - low) / _LEVELS, LEAST_STEP)
            divisors = divisors * step
            point = np.array(np.rint(-low / step), np.float32)
            zero = out.constant(point) if point else None
            data = _in_bytes(out, out.times_channels(x, 1 / divisors), zero)
            shared = out.times_channels(data, divisors)
        else:
            data, shared = _scaled_at_run_time(out, out.times_channels(x, 1 / divisors)), None
        means = seen.rows.mean(0) / divisors if seen else np.ones(1, np.float32)
        narrow, errors = zip(*(_weights(out, x, divisors, means) for x in layers), strict=True)
        corrections = dict(zip(layers, errors, strict=True)) if seen else {}
        return NarrowOperands(data, narrow, shared, corrections)


def _in_bytes(out: TensorWriter, steps: SSAValue, zero: SSAValue | None) -> SSAValue:
    """Whole numbers of steps, which pass through a tensor of uint8 with this zero point."""
    shifted = out.like("aten.add.Tensor", steps, zero, 1) if zero else steps
    whole = out.like("aten.round", out.like("aten.clamp", shifted, 0, _LEVELS))
    wide = out.converted(whole, DType.uint8, DType.float32)
    return out.like("aten.sub.Tensor", wide, zero, 1) if zero else wide


def _scaled_at_run_time(out: TensorWriter, x: SSAValue) -> SSAValue:
    low = out.like("aten.clamp_max", out.extreme("aten.amin", x), 0)
    high = out.like("aten.clamp_min", out.extreme("aten.amax", x), 0)
    span = out.like("aten.sub.Tensor", high, low, 1)
    step = out.like("aten.clamp_min", out.like("aten.div.Scalar", span, _LEVELS), LEAST_STEP)
    inverse = out.like("aten.reciprocal", step)
    zero = out.like("aten.round", out.like("aten.mul.Tensor", out.like("aten.neg", low), inverse))
    zero = out.converted(zero, DType.uint8, DType.float32)
    steps = _in_bytes(out, out.like("aten.mul.Tensor", x, inverse), zero)
    return out.like("aten.mul.Tensor", steps, step)


def _weights(
    out: TensorWriter, layer: Layer, divisors: Array, means: Array
) -> tuple[SSAValue, Array]:
    """The operand, and what its rounding takes from each filter's result at these inputs."""
    scaled = _times_channels(cast(Array, layer.weights), divisors)
    # If neighbours also sum to no more than one weight may be, x86 without VNNI is a third faster.
    pairs = scaled[:, :, :-1:2] + scaled[:, :, 1::2]
    reaches = np.maximum(_largest(scaled, (2, 3)), _largest(pairs, (2, 3)))
    steps = np.maximum(reaches / _WEIGHT_LEVELS, LEAST_STEP)[..., None, None]
    quotients = scaled / steps
    rounded = np.rint(quotients)
    quotients -= rounded
    lost = _times_channels(quotients, means).sum((2, 3), keepdims=True) * steps
    whole = layer.as_operand(rounded).astype(np.int8, order="C")
    wide = out.converted(out.constant(whole, f"{layer.name}.int8"), DType.float32)
    scales = out.constant(layer.as_operand(steps).astype(np.float32), f"{layer.name}.scale")
    return out.like("aten.mul.Tensor", wide, scales), lost.ravel()


def _balance(seen: Seen, weights: Sequence[Array], is_fixed: bool) -> Array:
    """What to divide each channel by, and multiply its weights by, for the least rounding error."""
    ranges = _floored(np.maximum(seen.high, -seen.low))
    reaches = _floored(np.max([_largest(w, (1, 3)).ravel() for w in weights], 0))
    energies = sum(np.einsum("gfct,gfct->gc", w, w).ravel() for w in weights)

    def variance(divisors: Array) -> float:
        rows = seen.rows / divisors
        if is_fixed:
            spans = (seen.high / divisors).max() - (seen.low / divisors).min()
        else:
            spans = rows.max(1, initial=0) - rows.min(1, initial=0)
        total = np.mean(np.square(spans / _LEVELS)) * np.sum(energies * np.square(divisors))
        for w in weights:
            steps = _largest(_times_channels(w, divisors), (2, 3)) / _WEIGHT_LEVELS
            total += np.sum(np.square(steps)) * np.mean(np.square(rows)) * w[0, 0].size
        return float(total)

    return min((ranges**first / reaches**second for first, second in _BALANCES), key=variance)


def _times_channels(weights: Array, factors: Array) -> Array:
    if np.all(factors == 1):
        return weights
    scaled: Array = weights * factors.reshape(len(weights), 1, -1, 1)
    return scaled


def _largest(x: Array, axes: tuple[int, ...]) -> Array:
    largest: Array = np.maximum(x.max(axes, initial=0), -x.min(axes, initial=0))
    return largest


def _floored(magnitudes: Array) -> Array:
    """As shares of the largest."""
    typical = np.median(magnitudes[magnitudes > 0]) if magnitudes.any() else 1
    floored: Array = np.maximum(magnitudes, typical * _LEAST_SHARE)
    return floored / np.float32(floored.max())
