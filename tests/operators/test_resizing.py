import pytest
import torch
from oracle import FLOATS, NUMBERS, Case, against_eager, floats, ints

aten = torch.ops.aten
LINE, IMAGE, VOLUME = floats(2, 3, 9), floats(2, 3, 7, 8), floats(1, 2, 4, 5, 6)
TIES = ints(1, 2, 6, 6, high=3).float()
HOLES = torch.where(TIES == 0, torch.nan, TIES)
HUGE = 2**30


def backward(name, x, *options):
    """The gradient op that takes the forward op's input and options."""
    grad = floats(*getattr(aten, name)(x, *options).shape)
    return Case(f"{name}_backward", grad, x, *options)


def max_pool_backward(name, x, *options, passed=slice(None)):
    values, indices = getattr(aten, name)(x, *options)
    return Case(f"{name}_backward", floats(*values.shape), x, *options[passed], indices)


test_max_pooling = against_eager(
    Case("max_pool1d", LINE, [3], [2], [1], [2], True),
    Case("max_pool2d", IMAGE, [3], [2], [1], dtypes=NUMBERS),
    Case("max_pool2d", IMAGE[0], [2, 3], [], [0], [1], True),
    Case("max_pool3d", VOLUME, [2], [1, 2, 3], [1], [1], True),
    Case("max_pool2d_with_indices", TIES, [3], [2], [1], [2]),
    Case("max_pool2d_with_indices", HOLES, [2], [2]),
    Case("max_pool2d_with_indices", torch.full((1, 3, 3), -torch.inf), [2], [1], [1]),
    Case("max_pool3d_with_indices", VOLUME, [3], [2], [0], [1], True),
    Case("max_pool2d", IMAGE, [2], [2], [2], error="at most half"),
    Case("max_pool2d", IMAGE, [9], [1], error="does not fit"),
    max_pool_backward("max_pool2d_with_indices", IMAGE, [3], [1], [1], [1], False),
    Case("max_unpool2d", *aten.max_pool2d_with_indices(IMAGE, [2]), [7, 8]),
)

test_average_pooling = against_eager(
    Case("avg_pool1d", LINE, [4], [3], [1], True, False),
    Case("avg_pool2d", IMAGE, [2], dtypes=(*FLOATS, torch.int64)),
    Case("avg_pool2d", IMAGE, [3], [2], [1], True, True),
    Case("avg_pool2d", IMAGE, [3], [3], [1], True, False),
    Case("avg_pool3d", VOLUME, [2], [2], [1], False, True, 5),
    backward("avg_pool2d", IMAGE, [3, 2], [2, 1], [1, 0], True, False, None),
    backward("avg_pool3d", VOLUME, [2], [1], [1], False, True, 3),
)

test_windows_far_larger_than_the_input = against_eager(
    Case("max_pool2d_with_indices", IMAGE, [HUGE], [HUGE], [HUGE // 2]),
    Case("max_pool2d", IMAGE, [HUGE], [HUGE], [0], [1], True, static=True),
    Case("avg_pool2d", IMAGE, [HUGE, 2], [HUGE, 2], [HUGE // 2, 0], False, False),
)

test_adaptive_pooling = against_eager(
    Case("adaptive_avg_pool1d", LINE, [3]),
    Case("adaptive_avg_pool2d", IMAGE, [1, 1], dtypes=FLOATS),
    Case("_adaptive_avg_pool2d", IMAGE, [3, 11], dtypes=FLOATS),
    Case("_adaptive_avg_pool2d", torch.where(IMAGE > 2.8, torch.inf, IMAGE), [4, 3]),
    Case("_adaptive_avg_pool3d", VOLUME, [4, 2, 4]),
    Case("_adaptive_avg_pool2d_backward", floats(2, 3, 3, 5), IMAGE),
    Case("adaptive_max_pool1d", LINE, [4]),
    Case("adaptive_max_pool2d", HOLES, [4, 5]),
    max_pool_backward("adaptive_max_pool3d", VOLUME, [3, 2, 2], passed=slice(0)),
)

test_padding = against_eager(
    Case("pad", IMAGE, [1, -2, 0, 3], "constant", 2.0, dtypes=NUMBERS),
    Case("pad", IMAGE, [2, 3, -1, 4], "reflect"),
    Case("pad", LINE, [-2, 11], "replicate"),
    Case("pad", IMAGE, [2, -1, 7, 1], "circular"),
    Case("reflection_pad3d", VOLUME, [1, 2, 3, 0, 1, 1]),
    Case("replication_pad2d", IMAGE, [1, 0, 2, 3]),
    Case("reflection_pad1d", LINE, [9, 0], error="shorter than its dim"),
    backward("reflection_pad2d", IMAGE, [3, 1, -1, 2]),
    backward("replication_pad1d", LINE, [2, 4]),
)


def upsample_backward(name, x, size, *options):
    return Case(f"{name}_backward", floats(*x.shape[:2], *size), size, list(x.shape), *options)


test_upsampling = against_eager(
    Case("upsample_nearest2d.vec", IMAGE, None, [2.0, 3.0], dtypes=(*FLOATS, torch.uint8)),
    Case("upsample_nearest1d.vec", LINE, None, [1.7]),
    Case("upsample_nearest3d", VOLUME, [3, 7, 6]),
    Case("_upsample_nearest_exact2d", IMAGE, [10, 3]),
    Case("upsample_linear1d", LINE, [1], True),
    Case("upsample_bilinear2d.vec", IMAGE, [11, 5], False, None, dtypes=FLOATS),
    Case("upsample_bilinear2d.vec", IMAGE, None, True, [1.5, 0.5]),
    Case("upsample_trilinear3d", VOLUME, [4, 9, 2], False),
    Case("upsample_bicubic2d", IMAGE, [12, 5], False),
    Case("_upsample_bilinear2d_aa", IMAGE, [3, 13], False),
    Case("_upsample_bicubic2d_aa", IMAGE, [2, 5], True),
    Case("__interpolate.size_list_scale_list", IMAGE, None, [2.0, 2.0], "bilinear", False),
    upsample_backward("upsample_nearest2d", IMAGE, [10, 16]),
    upsample_backward("upsample_bilinear2d", IMAGE, [10, 3], True),
    upsample_backward("upsample_bicubic2d", IMAGE, [4, 9], False),
    upsample_backward("_upsample_bilinear2d_aa", IMAGE, [3, 4], False),
)


def by_factors(name, x, factors, *options):
    """Both directions of an op whose scale factors are not the ratios of its sizes."""
    size = [int(length * factor) for length, factor in zip(x.shape[2:], factors, strict=True)]
    return Case(name, x, size, *options, *factors), upsample_backward(
        name, x, size, *options, *factors
    )


test_sides_that_keep_or_double_their_length = against_eager(
    *by_factors("upsample_nearest1d", LINE, [2.1]),
    *by_factors("upsample_nearest2d", IMAGE, [1.1, 2.1]),
    *by_factors("upsample_nearest2d", floats(1, 1, 9, 70), [1.1, 2.01]),
    *by_factors("_upsample_nearest_exact2d", IMAGE, [1.1, 2.1]),
    *by_factors("upsample_bilinear2d", IMAGE, [1.1, 2.1], False),
    *by_factors("upsample_bicubic2d", IMAGE, [1.1, 1.1], False),
    *by_factors("upsample_bicubic2d", IMAGE, [1.1, 2.1], False),
    *by_factors("_upsample_bilinear2d_aa", IMAGE, [1.1, 0.6], False),
    Case("upsample_nearest1d", floats(1, 1, 2), [82]),
)

POINTS, POINTS_3D = (
    floats(2, 4, 3, 2, low=-1.9, high=1.9),
    floats(1, 2, 3, 2, 3, low=-1.4, high=1.4),
)
SAMPLINGS = [(0, 0, False), (0, 2, True), (1, 1, False), (1, 2, False), (2, 0, True), (2, 2, False)]

test_grid_sampling = against_eager(
    *(Case("grid_sampler_2d", IMAGE, POINTS, *options) for options in SAMPLINGS[:5]),
    Case("grid_sampler_3d", VOLUME, POINTS_3D, 0, 1, True, dtypes=FLOATS),
    Case("grid_sampler_2d_backward", floats(2, 3, 4, 3), IMAGE, POINTS, 0, 2, False, [True, True]),
    Case("affine_grid_generator", floats(2, 2, 3), [2, 3, 4, 1], True),
    Case("affine_grid_generator", floats(1, 3, 4), [1, 1, 2, 3, 4], False),
    Case("affine_grid_generator_backward", POINTS, [2, 1, 4, 3], False),
)


@pytest.mark.parametrize("options", SAMPLINGS)
def test_grid_sampling_gradients(options):
    arguments = floats(2, 3, 4, 3), IMAGE, POINTS, *options, [True, True]
    Case("grid_sampler_2d_backward", *arguments, dtypes=[torch.float64]).check()


BYTES = ints(1, 3, 13, 20, high=256).to(torch.uint8)

test_images_of_bytes = against_eager(
    Case("_upsample_bilinear2d_aa", BYTES, [5, 7], False),
    Case("upsample_bicubic2d", BYTES, [30, 9], False),
    Case("upsample_linear1d", BYTES[0], [5], False, error="expected a floating-point tensor"),
)


@pytest.mark.parametrize("size", [[4, 31], [13, 7], [40, 20], [2, 2]])
@pytest.mark.parametrize("align_corners", [False, True])
def test_bytes_are_rounded_exactly_as_in_eager(size, align_corners):
    for mode in ("bilinear", "bicubic"):
        Case(f"upsample_{mode}2d", BYTES, size, align_corners).check()
    for mode in ("bilinear", "bicubic", "lanczos"):
        Case(f"_upsample_{mode}2d_aa", BYTES, size, align_corners).check()
    Case("_upsample_lanczos2d_aa", IMAGE, size, align_corners).check()
