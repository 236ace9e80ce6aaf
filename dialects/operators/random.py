"""Random tensors, all made from uniform values, and dropout."""

from __future__ import annotations

import math
from collections.abc import Sequence

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.dtypes import SIGNIFICANT_BITS
from torchsmelt.dialects.operators.checks import assert_async, require_probabilities
from torchsmelt.dialects.operators.sorting import first_positions, searchsorted
from torchsmelt.dialects.operators.special import erfinv
from torchsmelt.dialects.semantics import (
    DType,
    Number,
    Operand,
    Size,
    Tensor,
    as_tensor,
    broadcast_shapes,
    complex_of,
    composite,
    default_float,
    full,
    primitives,
    require,
    result_type,
    uniform,
    where,
)

_SELU_FLOOR = -1.7580993408473766


def _unit(shape: Sequence[Size], dtype: DType) -> Tensor:
    """Uniform values that stay below 1 when they are rounded to `dtype`."""
    if dtype.is_complex:
        return uniform(shape, dtype)
    require(dtype.is_floating_point, f"expected a floating-point dtype, got {dtype}")
    values, steps = uniform(shape, dtype), 2 ** SIGNIFICANT_BITS[dtype]
    return values if values.dtype is dtype else ((values * steps).floor() / steps).to(dtype)


def _gaussian(shape: Sequence[Size], dtype: DType) -> Tensor:
    """The parts of a complex number share its variance."""
    if dtype.is_complex:
        return complex_of(*(_gaussian(shape, dtype.real) * math.sqrt(0.5) for _ in range(2)))
    require(dtype.is_floating_point, f"expected a floating-point dtype, got {dtype}")
    is_wide = dtype is DType.float64
    return (
        normal_by_inversion(shape, dtype)
        if is_wide
        else Tensor(primitives.normal(tuple(shape))).to(dtype)
    )


def normal_by_inversion(shape: Sequence[Size], dtype: DType = DType.float32) -> Tensor:
    """The inverse of the distribution function, at uniform values."""
    draws = uniform(shape, dtype)
    # Half a step makes the values symmetrical, and keeps them from -1.
    centred = draws * 2 - (1 - 2.0 ** -SIGNIFICANT_BITS[draws.dtype])
    return (erfinv(centred) * math.sqrt(2)).to(dtype)


def _integers(shape: Sequence[Size], low: Size, high: Size, dtype: DType) -> Tensor:
    require(low < high, f"the range from {low} up to {high} is empty")
    if sizes.interval(high - low)[1] < 2**31:
        return (
            (uniform(shape, DType.float64) * (high - low)).to(DType.int32).to(DType.int64) + low
        ).to(dtype)
    # Two draws make 64 bits: one of f64 has too few for the widest ranges.
    halves = ((uniform(shape, DType.float64) * 2.0**32).floor() - 2.0**31 for _ in range(2))
    upper, lower = (half.to(DType.int32).to(DType.int64) for half in halves)
    bits = (upper << 32) + lower
    if isinstance(high - low, int) and high - low >= 2**63:
        return where((bits >= low) & (bits <= high - 1), bits, bits ^ -(2**63)).to(dtype)
    return (bits % (high - low) + low).to(dtype)


def _coin(shape: Sequence[Size], chance: Operand) -> Tensor:
    if isinstance(chance, float):
        require(0 <= chance <= 1, f"a probability must be from 0 to 1, got {chance}")
    elif isinstance(chance, Tensor):
        require_probabilities(chance)
    return uniform(shape, DType.float32) < chance


@composite("aten.rand")
def rand(shape: list[Size], dtype: DType | None, *_: object) -> Tensor:
    return _unit(shape, dtype or default_float())


@composite("aten.rand_like")
def rand_like(x: Tensor, dtype: DType | None, *_: object) -> Tensor:
    return _unit(x.shape, dtype or x.dtype)


@composite("aten.uniform")
def uniform_like(x: Tensor, low: Number, high: Number, *_: object) -> Tensor:
    if x.dtype.is_complex:
        return complex_of(*(uniform_like(x.real, low, high) for _ in range(2)))
    return _unit(x.shape, x.dtype) * (high - low) + low


@composite("aten.randn")
def randn(shape: list[Size], dtype: DType | None, *_: object) -> Tensor:
    return _gaussian(shape, dtype or default_float())


@composite("aten.randn.generator")
def randn_from(shape: list[Size], generator: None, dtype: DType | None, *_: object) -> Tensor:
    return randn(shape, dtype)


@composite("aten.randn_like")
def randn_like(x: Tensor, dtype: DType | None, *_: object) -> Tensor:
    return _gaussian(x.shape, dtype or x.dtype)


@composite("aten.normal.Tensor_Tensor", "aten.normal.Tensor_float", "aten.normal.float_Tensor")
def normal(mean: Operand, deviation: Operand, *_: object) -> Tensor:
    if isinstance(deviation, Tensor):
        assert_async((deviation >= 0).all(), "a standard deviation must not be negative")
    shape = broadcast_shapes(*(x.shape for x in (mean, deviation) if isinstance(x, Tensor)))
    return _gaussian(shape, result_type(mean, deviation)) * deviation + mean


@composite("aten.normal.float_float")
def normal_of_shape(
    mean: Number,
    deviation: Number,
    shape: list[Size],
    generator: None,
    dtype: DType | None,
    *_: object,
) -> Tensor:
    return randn(shape, dtype) * deviation + mean


@composite("aten.normal_functional")
def normal_like(x: Tensor, mean: Number, deviation: Number, *_: object) -> Tensor:
    offset = complex_of(*[as_tensor(mean, x.dtype.real)] * 2) if x.dtype.is_complex else mean
    return _gaussian(x.shape, x.dtype) * deviation + offset


@composite("aten.exponential")
def exponential(x: Tensor, rate: Number, *_: object) -> Tensor:
    return (-(-uniform(x.shape, x.dtype)).log1p() / rate).to(x.dtype)


@composite("aten.randint.low")
def randint_between(
    low: Size, high: Size, shape: list[Size], dtype: DType | None, *_: object
) -> Tensor:
    return _integers(shape, low, high, dtype or DType.int64)


@composite("aten.randint")
def randint(high: Size, shape: list[Size], dtype: DType | None, *_: object) -> Tensor:
    return randint_between(0, high, shape, dtype)


@composite("aten.randint_like.low_dtype")
def randint_like_between(
    x: Tensor, low: Size, high: Size, dtype: DType | None, *_: object
) -> Tensor:
    return _integers(x.shape, low, high, dtype or x.dtype)


@composite("aten.randint_like")
def randint_like(x: Tensor, high: Size, dtype: DType | None, *_: object) -> Tensor:
    return randint_like_between(x, 0, high, dtype)


@composite("aten.random", "aten.random.to")
def random(x: Tensor, *bounds: Size | None) -> Tensor:
    """The last operand is the generator."""
    return random_from(x, 0, bounds[0])


@composite("aten.random.from")
def random_from(x: Tensor, low: Size, high: Size | None, *_: object) -> Tensor:
    if high is None and x.dtype.is_floating_point:
        high = 2 ** SIGNIFICANT_BITS[x.dtype] + 1
    elif high is None:
        high = 2 if x.dtype is DType.bool else 2 ** (x.dtype.bits - (x.dtype.kind == "signed"))
    return _integers(x.shape, low, high, x.dtype)


@composite("aten.randperm")
def randperm(count: Size, dtype: DType | None, *_: object) -> Tensor:
    return Tensor(primitives.permutation(count)).to(dtype)


@composite("aten.bernoulli")
def bernoulli(chances: Tensor, *_: object) -> Tensor:
    return _coin(chances.shape, chances).to(chances.dtype)


@composite("aten.bernoulli.p", "aten.bernoulli.Tensor", "valsem.aten.bernoulli.float")
def bernoulli_like(x: Tensor, chance: Operand, *_: object) -> Tensor:
    return _coin(x.shape, chance).to(x.dtype)


@composite("aten.multinomial")
def multinomial(weights: Tensor, count: Size, replacement: bool, *_: object) -> Tensor:
    require(weights.ndim in (1, 2), f"expected a vector or a matrix, got rank {weights.ndim}")
    weights = weights.to(DType.float64)
    is_valid = ((weights >= 0) & (weights < math.inf)).all() & (weights.sum([-1]) > 0).all()
    assert_async(is_valid, "the weights must be finite, not negative, and in no row all zero")
    if replacement or count == 1:
        edges = weights.scan("add", -1)
        total = edges.narrow(-1, weights.shape[-1] - 1, 1)
        draws = uniform((*weights.shape[:-1], count), DType.float64) * total
        return searchsorted(edges, draws, False, True).minimum(weights.shape[-1] - 1)
    require(count <= weights.shape[-1], f"{count} cannot be drawn from {weights.shape[-1]}")
    # The first to finish of races that take exponential times at these rates.
    speeds = weights / exponential(weights, 1.0)
    return first_positions(speeds, count, -1, descending=True)


def _dropped(x: Tensor, shape: Sequence[Size], chance: float) -> tuple[Tensor, Tensor]:
    kept = _coin(shape, 1 - chance)
    return x * kept * (1 / (1 - chance) if chance < 1 else 0.0), kept


def _per_channel(x: Tensor) -> tuple[Size, ...]:
    require(x.ndim >= 2, f"expected rank 2 or more, got {x.ndim}")
    return (*x.shape[:2], *[1] * (x.ndim - 2))


@composite("aten.dropout")
def dropout(x: Tensor, chance: float, training: bool) -> Tensor:
    return _dropped(x, x.shape, chance)[0] if training and chance else x


@composite("aten.feature_dropout")
def feature_dropout(x: Tensor, chance: float, training: bool) -> Tensor:
    return _dropped(x, _per_channel(x), chance)[0] if training and chance else x


def _alpha_dropped(x: Tensor, shape: Sequence[Size], chance: float) -> Tensor:
    """Dropped values sink to SELU's floor; then the mean and the variance are restored."""
    scale = 0.0 if chance == 1 else ((_SELU_FLOOR**2 * chance + 1) * (1 - chance)) ** -0.5
    return (where(_coin(shape, 1 - chance), x, _SELU_FLOOR) - _SELU_FLOOR * chance) * scale


@composite("aten.alpha_dropout")
def alpha_dropout(x: Tensor, chance: float, training: bool) -> Tensor:
    return _alpha_dropped(x, x.shape, chance) if training and chance else x


@composite("aten.feature_alpha_dropout")
def feature_alpha_dropout(x: Tensor, chance: float, training: bool) -> Tensor:
    return _alpha_dropped(x, _per_channel(x), chance) if training and chance else x


@composite("aten.native_dropout")
def native_dropout(x: Tensor, chance: float, training: bool | None) -> tuple[Tensor, Tensor]:
    return (x, full(x.shape, True)) if training is False else _dropped(x, x.shape, chance)


@composite("aten.native_dropout_backward")
def native_dropout_backward(grad: Tensor, kept: Tensor, scale: Number) -> Tensor:
    return grad * kept * scale


@composite("aten.rrelu_with_noise_functional")
def rrelu_with_noise(
    x: Tensor, noise: Tensor, low: Number, high: Number, training: bool, *_: object
) -> tuple[Tensor, Tensor]:
    slopes = where(x > 0, 1, uniform_like(x, low, high))
    return (x * slopes, slopes) if training else (where(x > 0, x, x * ((low + high) / 2)), noise)


@composite("aten.rrelu")
def rrelu(x: Tensor, low: Number, high: Number, training: bool, *_: object) -> Tensor:
    return rrelu_with_noise(x, x, low, high, training)[0]


@composite("aten.rrelu_with_noise_backward")
def rrelu_backward(
    grad: Tensor, x: Tensor, noise: Tensor, low: Number, high: Number, training: bool, *_: object
) -> Tensor:
    return grad * noise if training else where(x > 0, grad, grad * ((low + high) / 2))
