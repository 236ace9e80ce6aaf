"""Sampling images at points and in regions, and choosing among boxes."""

from typing import Any

from torchsmelt.dialects import semantics
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.onnx.operands import one_of
from torchsmelt.dialects.onnx.registry import onnx_op
from torchsmelt.dialects.onnx.windows import conv, slides
from torchsmelt.dialects.operators import grid_sampling, joining, selection
from torchsmelt.dialects.operators.indexing import take_from
from torchsmelt.dialects.operators.resampling import widened
from torchsmelt.dialects.operators.upsampling import triangle
from torchsmelt.dialects.semantics import DType, Size, Tensor, as_size, iota, require, where


@onnx_op("GridSample", since=16)
def grid_sample(
    x: Tensor,
    grid: Tensor,
    *,
    mode: str = "linear",
    padding_mode: str = "zeros",
    align_corners: int = 0,
) -> Tensor:
    order = one_of("mode", mode.removeprefix("bi"), "linear", "nearest", "cubic")
    padding = one_of("padding_mode", padding_mode, "zeros", "border", "reflection")
    wide = widened(x.to_float())
    sampled = grid_sampling.grid_sampler(
        wide, grid.to(wide.dtype), order, padding, align_corners > 0
    )
    return sampled.to(x.dtype)


@onnx_op("AffineGrid", since=20)
def affine_grid(theta: Tensor, shape: list[Size], *, align_corners: int = 0) -> Tensor:
    return grid_sampling.affine_grid(theta, shape, bool(align_corners))


@onnx_op("DeformConv", since=19)
def deform_conv(
    x: Tensor,
    weight: Tensor,
    offsets: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    group: int = 1,
    offset_group: int = 1,
    kernel_shape: object = None,
    **sliding: Any,
) -> Tensor:
    """Each tap of each channel is sampled, and becomes a channel of a pointwise convolution."""
    dims, taps = slides(x.shape[2:], weight.shape[2:], **sliding), sizes.product(weight.shape[2:])
    rank, images, counts = len(dims), x.shape[0] * offset_group, [d.count for d in dims]
    moves, grid = offsets.reshape((images, *weight.shape[2:], rank, *counts)), list[Tensor]()
    for dim, d in enumerate(dims):
        at = widened(moves.select(1 + rank, dim)) + d.laid_out(dim, rank)
        grid.insert(0, ((at * 2 + 1) / d.size - 1).reshape((images, taps * counts[0], *counts[1:])))
    planes = x.unflatten(1, [offset_group, -1]).flatten(0, 1)
    sampled = grid_sample(planes, joining.stack(grid, -1)).unflatten(2, [taps, counts[0]])
    if mask is not None:
        sampled *= mask.reshape((images, 1, taps, *counts))
    columns = sampled.reshape((x.shape[0], x.shape[1] * taps, *counts))
    pointwise = weight.reshape((weight.shape[0], weight.shape[1] * taps, *[1] * rank))
    return conv(columns, pointwise, bias, group=group)


def _for_each_region(count: Size, shape: tuple[Size, ...], dtype: DType, pooled: Any) -> Tensor:
    def write(number: Size, result: Tensor) -> list[Tensor]:
        return [result.scatter([semantics.as_tensor(number)], pooled(number))]

    return semantics.loop(count, write, semantics.full((count, *shape), 0, dtype))[0]


@onnx_op("RoiAlign", since=16)
def roi_align(
    x: Tensor,
    rois: Tensor,
    images: Tensor,
    *,
    coordinate_transformation_mode: str = "half_pixel",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Tensor:
    require(x.ndim == 4, f"expected images of rank 4, got rank {x.ndim}")
    modes = "output_half_pixel", "half_pixel"
    is_shifted = one_of("coordinate_transformation_mode", coordinate_transformation_mode, *modes)
    corners = widened(rois) * spatial_scale - is_shifted / 2

    def samples(start: Tensor, end: Tensor, bins: int, size: Size) -> tuple[Tensor, Tensor]:
        """The neighbours along one dim and their weights, as [bins, samples, 2]."""
        span = (end - start if is_shifted else (end - start).maximum(1)) / bins
        count = sampling_ratio or as_size(span.ceil().to(DType.int64).maximum(0).item())
        at = start + iota(bins, 0, 3) * span + (iota(count, 1, 3) + 0.5) * span / count
        inside = at.clamp(0, size - 1)
        positions = inside.floor() + iota(2)
        weights = where((at >= -1) & (at <= size), triangle(positions - inside), 0)
        return positions.to(DType.int64).clamp(0, size - 1), weights

    def pooled(number: Size) -> Tensor:
        left, top, right, bottom = joining.unbind(corners.select(0, number).reshape((4,)))
        rows, row_weights = samples(top, bottom, output_height, x.shape[2])
        columns, column_weights = samples(left, right, output_width, x.shape[3])
        image = x.select(0, as_size(images.select(0, number).item()))
        shares = take_from(take_from(image, 2, columns), 1, rows) * column_weights
        shares *= row_weights.reshape((*rows.shape, 1, 1, 1))
        if one_of("mode", mode, "avg", "max"):
            return where(semantics.as_tensor(shares.numel() > 0), shares.amax([2, 3, 5, 6]), 0)
        return shares.sum([2, 3, 5, 6]) / sizes.maximum(rows.shape[1] * columns.shape[1], 1)

    shape = x.shape[1], output_height, output_width
    return _for_each_region(rois.size(0), shape, x.dtype, pooled)


@onnx_op("RoiAlign", since=10)
def roi_align_unshifted(x: Tensor, rois: Tensor, images: Tensor, **options: Any) -> Tensor:
    unshifted: dict[str, Any] = {"coordinate_transformation_mode": "output_half_pixel"}
    return roi_align(x, rois, images, **unshifted | options)


@onnx_op("MaxRoiPool")
def max_roi_pool(
    x: Tensor, rois: Tensor, *, pooled_shape: list[int], spatial_scale: float = 1.0
) -> Tensor:
    require(x.ndim == 4 and len(pooled_shape) == 2, "expected images of rank 4, and two sizes")

    def pooled(number: Size) -> Tensor:
        roi = rois.select(0, number)
        scaled = roi.narrow(0, 1, 4) * spatial_scale
        corners = where(scaled < 0, scaled - 0.5, scaled + 0.5).trunc()
        result, is_filled = x.select(0, as_size(roi.select(0, 0).to(DType.int64).item())), []
        for dim, bins in enumerate(pooled_shape, 1):
            start, end, size = (
                corners.select(0, 2 - dim),
                corners.select(0, 4 - dim),
                x.size(dim + 1),
            )
            span = (end - start + 1).maximum(1) / bins
            firsts = ((iota(bins, 0, 2) * span).floor() + start).clamp(0, size)
            ends = (((iota(bins, 0, 2) + 1) * span).ceil() + start).clamp(0, size)
            taps = as_size((ends - firsts).amax().maximum(1).to(DType.int64).item())
            places = (firsts + iota(taps)).minimum(ends - 1).maximum(0).to(DType.int64)
            result = take_from(result, dim, places).amax(dim + 1)
            is_filled.append(ends > firsts)
        return where(is_filled[0] & is_filled[1].flatten(), result, 0)

    return _for_each_region(rois.size(0), (x.shape[1], *pooled_shape), x.dtype, pooled)


def _survivors(lows: Tensor, highs: Tensor, limit: Size, threshold: semantics.Number) -> Tensor:
    """The places of the boxes that are kept, from corners as [2, boxes] with the best first."""
    count, areas = lows.shape[1], (highs - lows).prod(0)

    def suppress(best: Size, is_kept: Tensor, room: Tensor) -> list[Tensor]:
        is_taken = is_kept.select(0, best) & (room > 0)
        # A box that is not taken meets no others, so the cost follows the boxes that are.
        rest = as_size(where(is_taken, count - 1 - best, 0).item())
        own, others = (
            [part.narrow(-1, start, length) for part in (lows, highs, areas)]
            for start, length in ((best, 1), (best + 1, rest))
        )
        shared = (own[1].minimum(others[1]) - own[0].maximum(others[0])).maximum(0).prod(0)
        overlaps = shared / (own[2] + others[2] - shared) > threshold
        is_kept = is_kept.scatter([iota(rest) + best + 1], ~overlaps, "minimum", wrap=False)
        return [is_kept, room - is_taken.to(DType.int64)]

    first = semantics.full((count,), True), semantics.as_tensor(limit, DType.int64)
    (places,) = selection.nonzero_columns(semantics.loop(count, suppress, *first)[0])
    return places.narrow(0, 0, sizes.minimum(places.numel(), limit))


@onnx_op("NonMaxSuppression", since=10)
def non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    limit: Size = 0,
    iou_threshold: semantics.Number = 0.0,
    score_threshold: semantics.Number | None = None,
    *,
    center_point_box: int = 0,
) -> Tensor:
    require(boxes.ndim == scores.ndim == 3, "expected boxes and scores of rank 3")
    batch, classes, count = scores.shape
    fits = sizes.all_of(*map(sizes.equal, boxes.shape, (batch, count, 4)))
    require(fits, "expected a box of four numbers for each score of a class")
    a, b = joining.unbind(boxes.reshape((batch, count, 2, 2)).permute([2, 0, 3, 1]))
    corners = (a - b / 2, a + b / 2) if center_point_box else (a.minimum(b), a.maximum(b))

    def choose(row: Size, chosen: Tensor) -> list[Tensor]:
        own, places = scores.flatten(0, 1).select(0, row), iota(count)
        if score_threshold is not None:
            places = selection.nonzero_columns(own > score_threshold)[0]
        order = places.index([own.index([places]).argsort(0, descending=True)])
        image = row // sizes.maximum(classes, 1)
        lows, highs = (take_from(part.select(0, image), 1, order) for part in corners)
        kept = order.index([_survivors(lows, highs, most, iou_threshold)])
        return [chosen.scatter([semantics.as_tensor(row), iota(kept.numel())], kept, wrap=False)]

    most = sizes.maximum(sizes.minimum(limit, count), 0)
    (chosen,) = semantics.loop(batch * classes, choose, semantics.full((batch * classes, most), -1))
    chosen = chosen.reshape((batch, classes, most))
    places = selection.nonzero_columns(chosen >= 0)
    return joining.stack([*places[:2], chosen.index(places)], 1)
