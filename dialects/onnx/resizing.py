"""Resizing by interpolation, which acts on one dim at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce

from torchsmelt.dialects import semantics
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.onnx.operands import one_of
from torchsmelt.dialects.onnx.quantization import saturated
from torchsmelt.dialects.onnx.registry import onnx_op
from torchsmelt.dialects.operators.indexing import take_from
from torchsmelt.dialects.operators.joining import repeat_each
from torchsmelt.dialects.operators.resampling import Taps, resample, widened
from torchsmelt.dialects.operators.upsampling import cubic, scaled_size, triangle
from torchsmelt.dialects.semantics import DType, Number, Size, Tensor, iota, require, where


def _exact(value: semantics.Operand) -> Tensor:
    return semantics.as_tensor(value, DType.float64)


def _whole(x: Tensor) -> Size:
    return semantics.as_size(x.to(DType.int64).item())


@dataclass(frozen=True)
class Stretch:
    """How one dim is resized. Without a `factor`, the ratio of the sizes is the scale."""

    size: Size
    count: Size
    factor: Number | None
    crop: Sequence[Number]

    def unscaled(self, places: Tensor) -> Tensor:
        return places * self.size / self.count if self.factor is None else places / self.factor

    def between(self, start: Number, end: Number, places: Tensor) -> Tensor:
        """Evenly from one fraction of the input to another."""
        steps = places * (end - start) * (self.size - 1) / sizes.maximum(self.count - 1, 1)
        return steps + _exact(start) * (self.size - 1)

    def if_several(self, places: Tensor, otherwise: semantics.Operand) -> Tensor:
        return where(semantics.as_tensor(self.count > 1), places, otherwise)

    def copies(self) -> int | None:
        """The scale, if it is a whole number."""
        ratio = sizes.exact_quotient(self.count, self.size) if self.size != 0 else None
        fits = self.factor is None or (isinstance(self.factor, float) and self.factor == ratio)
        return ratio if fits and isinstance(ratio, int) and ratio > 0 else None


_SOURCES: dict[str, Callable[[Stretch, Tensor], Tensor]] = {
    "half_pixel": lambda s, i: s.unscaled(i + 0.5) - 0.5,
    "pytorch_half_pixel": lambda s, i: s.if_several(s.unscaled(i + 0.5) - 0.5, 0),
    "half_pixel_symmetric": lambda s, i: (
        s.unscaled(i + 0.5 - _exact(s.count) / 2) + _exact(s.size - 1) / 2
    ),
    "asymmetric": Stretch.unscaled,
    "tf_half_pixel_for_nn": lambda s, i: s.unscaled(i + 0.5),
    "align_corners": lambda s, i: s.between(0, 1, i),
    "tf_crop_and_resize": lambda s, i: s.between(s.crop[0], s.crop[1], s.if_several(i, 0.5)),
}
"""Where in the input each output lies."""

_ROUNDINGS: dict[str, Callable[[Tensor], Tensor]] = {
    "round_prefer_floor": lambda at: (at - 0.5).ceil(),
    "round_prefer_ceil": lambda at: (at + 0.5).floor(),
    "floor": Tensor.floor,
    "ceil": Tensor.ceil,
}


def _stretches(
    old: Sequence[Size], roi: list[Number], scales: list[Number], new: list[Size], policy: str
) -> list[Stretch]:
    require(bool(scales) != bool(new), "expected either scales or sizes")
    require(len(scales or new) == len(old), f"expected {len(old)} scales or sizes")
    factors: Sequence[Number | None] = scales or [None] * len(old)
    policies = "stretch", "not_larger", "not_smaller"
    if (keeps := one_of("keep_aspect_ratio_policy", policy, *policies)) and new:
        ratios = (_exact(after) / before for after, before in zip(new, old, strict=True))
        ratio = reduce(Tensor.minimum if keeps == 1 else Tensor.maximum, ratios)
        new, factors = [_whole(ratio * size + 0.5) for size in old], [ratio.item()] * len(old)
    for scale in scales:
        require(semantics.as_truth(scale > 0), "a scale must be positive")
    counts = new or [
        scaled_size(size, scale) if isinstance(scale, float) else _whole(_exact(scale) * size)
        for size, scale in zip(old, scales, strict=True)
    ]
    crops = [
        roi[dim :: len(old)] if len(roi) == 2 * len(old) else [0, 1] for dim in range(len(old))
    ]
    return list(map(Stretch, old, counts, factors, crops))


def _taps(
    stretch: Stretch, at: Tensor, dtype: DType, slope: float | None, antialias: int, excludes: int
) -> Taps:
    """Those of cubic interpolation with this slope, or else of linear interpolation."""
    kernel, radius = (triangle, 1) if slope is None else (partial(cubic, slope=slope), 2)
    width = stretch.unscaled(_exact(1)).maximum(1) if antialias else _exact(1)
    reach = _whole((width * radius).ceil())
    positions = at.floor() + (iota(2 * reach, 0, 2) + 1 - reach)
    weights = kernel(((positions - at) / width).to(dtype))
    if excludes:
        weights = where((positions >= 0) & (positions < stretch.size), weights, 0)
    if excludes or antialias:
        weights = weights / weights.sum(0, keepdim=True)
    # A dim of a size that data gives may be the batch, whose entries must not share a NaN.
    counts = weights != 0 if any(s.low < 0 for s in sizes.symbols(stretch.count)) else None
    return Taps(positions.to(DType.int64).clamp(0, stretch.size - 1), weights, counts)


@onnx_op("Resize", since=11)
def resize(
    x: Tensor,
    roi: list[Number] | None = None,
    scales: list[Number] | None = None,
    counts: list[Size] | None = None,
    *,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    keep_aspect_ratio_policy: str = "stretch",
    axes: list[int] | None = None,
    antialias: int = 0,
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
) -> Tensor:
    order, source = (
        one_of("mode", mode, "nearest", "linear", "cubic"),
        coordinate_transformation_mode,
    )
    one_of("coordinate_transformation_mode", source, *_SOURCES)
    one_of("nearest_mode", nearest_mode, *_ROUNDINGS)
    dims = [semantics.normalize_dim(axis, x.ndim) for axis in axes or range(x.ndim)]
    old = [x.shape[dim] for dim in dims]
    stretches = _stretches(old, roi or [], scales or [], counts or [], keep_aspect_ratio_policy)
    is_centred = source.endswith(("half_pixel", "symmetric")) and nearest_mode.startswith("round")
    repeats = not order and (is_centred or (source, nearest_mode) == ("asymmetric", "floor"))
    result, outside = widened(x.to_float()) if order else x, []
    for dim, stretch in reversed(list(zip(dims, stretches, strict=True))):
        at, trailing = _SOURCES[source](stretch, _exact(iota(stretch.count))), x.ndim - 1 - dim
        if source == "tf_crop_and_resize":
            outside.append(((at < 0) | (at > stretch.size - 1)).reshape((-1, *[1] * trailing)))
        elif (copies := stretch.copies()) and (repeats or copies == 1):
            result = repeat_each(result, copies, dim)
            continue
        if order:
            slope = cubic_coeff_a if order == 2 else None
            taps = _taps(stretch, at, result.dtype, slope, antialias, exclude_outside)
            result = resample(result, [taps, *[None] * trailing])
        else:
            nearest = _ROUNDINGS[nearest_mode](at).to(DType.int64)
            result = take_from(result, dim, nearest.clamp(0, stretch.size - 1))
    if outside:
        result = where(reduce(Tensor.maximum, outside), extrapolation_value, result)
    return (
        saturated(result.round(), x.dtype) if order and x.dtype.is_integer else result.to(x.dtype)
    )


@onnx_op("Upsample")
@onnx_op("Resize")
def upsample(x: Tensor, scales: list[Number], *, mode: str = "nearest") -> Tensor:
    """Before opset 11, the nearest input is the one before when growing, and else the one after."""
    stretch = partial(resize, coordinate_transformation_mode="asymmetric")
    if mode != "nearest":
        return stretch(x, None, scales, mode=mode.removeprefix("bi"))
    for part, rounding in ((Tensor.minimum, "ceil"), (Tensor.maximum, "floor")):
        factors = [part(_exact(scale), 1).item() for scale in scales]
        x = stretch(x, None, factors, nearest_mode=rounding)
    return x
