import torch
from oracle import FLOATS, Case, against_eager, bools, extremes, floats

IMAGE, FILTERS, BIAS = floats(2, 4, 6, 5), floats(6, 4, 3, 2) / 4, floats(6)
SCALE, SHIFT, MEAN = (floats(4, seed=seed) for seed in range(3))
VARIANCE = floats(4, low=0.5)
GRAD = floats(2, 4, 6, 5, seed=1)
ALL_GRADIENTS = [True, True, True]
WIDE = FLOATS[:2]
aten = torch.ops.aten

test_convolution = against_eager(
    Case("conv2d", IMAGE, FILTERS, BIAS, dtypes=(*FLOATS, torch.int64)),
    Case("conv2d", IMAGE, FILTERS[:, :2], None, [2, 1], [1, 2], [1, 2], 2),
    Case("conv2d", IMAGE[0], FILTERS),
    Case("conv2d", IMAGE[:0], FILTERS, BIAS),
    Case("conv2d.padding", IMAGE, FILTERS, None, [1], "same", [2, 1]),
    Case("conv1d", IMAGE[0], floats(6, 1, 2), BIAS, [3], [1], [1], 6),
    Case("conv3d", IMAGE[None], floats(3, 2, 2, 2, 2), None, [1, 2, 1], [1]),
    Case("conv_tbc", IMAGE[0], floats(3, 5, 6), BIAS, 1),
    Case("conv2d", IMAGE, FILTERS[:, :3], error="expects 3 input channels, but the input has 4"),
    Case("conv2d", IMAGE, floats(1, 4, 7, 1), error="window of size 7 does not fit"),
    Case("conv2d", IMAGE, FILTERS, None, [0], error="strides must be positive"),
)

test_transposed_convolution = against_eager(
    Case("conv_transpose2d.input", IMAGE, floats(4, 6, 2, 2), BIAS, [2], dtypes=WIDE),
    Case("conv_transpose2d.input", IMAGE, floats(4, 3, 4, 4), BIAS, [2], [1], [1, 0], 2),
    Case("conv_transpose2d.input", IMAGE, floats(4, 3, 3, 2), BIAS, [2, 3], [3, 0], [1], 2, [2, 1]),
    Case("conv_transpose2d.input", IMAGE, floats(4, 3, 6, 3), BIAS, [3, 2], [4, 1], [2, 1], 2),
    Case("conv_transpose1d", IMAGE[0, 0], floats(6, 2, 3), None, [2], [1], [1]),
    Case("conv_transpose3d.input", IMAGE[None], floats(2, 1, 2, 1, 3), None, [1, 2, 2]),
    Case("conv_transpose1d", IMAGE[0], floats(5, 2, 3), error="channels"),
)


def convolution_backward(weight, *parameters):
    result = aten.convolution(IMAGE, weight, None, *parameters)
    grad, bias_shape = floats(*result.shape) / 4, [result.shape[1]]
    return Case("convolution_backward", grad, IMAGE, weight, bias_shape, *parameters, ALL_GRADIENTS)


test_convolution_gradients = against_eager(
    Case("conv_tbc_backward", floats(4, 6, 2), IMAGE[0], floats(3, 5, 2), floats(2), 1),
    convolution_backward(FILTERS, [1, 1], [0, 0], [1, 1], False, [0, 0], 1),
    convolution_backward(FILTERS[:, :2], [2, 3], [1, 2], [2, 1], False, [0, 0], 2),
    convolution_backward(FILTERS[:, :2], [2, 2], [1, 0], [1, 1], False, [0, 0], 2),
    convolution_backward(floats(4, 3, 3, 2), [2, 1], [1, 0], [1, 2], True, [1, 1], 2),
)

SAVED = aten.native_batch_norm(IMAGE, SCALE, SHIFT, None, None, True, 0.1, 1e-5)[1:]
PARAMETERS = (SCALE, SHIFT, MEAN, VARIANCE)

test_batch_norm = against_eager(
    Case("batch_norm", IMAGE, *PARAMETERS, False, 0.1, 1e-5, False, dtypes=FLOATS),
    Case("batch_norm", IMAGE.bfloat16(), None, None, MEAN, VARIANCE, False, 0.1, 1e-5, False),
    Case("native_batch_norm", IMAGE[:, :, 0, 0], SCALE, None, None, None, True, 0.1, 1e-2),
    Case("_native_batch_norm_legit_no_training", IMAGE, *PARAMETERS, 0.1, 1e-5),
    Case("_native_batch_norm_legit.no_stats", IMAGE, SCALE, SHIFT, True, 0.1, 1e-5),
    Case("_native_batch_norm_legit_functional", IMAGE, *PARAMETERS, True, 0.2, 1e-5, dtypes=FLOATS),
    *(
        Case(
            "native_batch_norm_backward",
            *(GRAD, IMAGE, SCALE, MEAN, VARIANCE, *SAVED, training, 1e-5, ALL_GRADIENTS),
        )
        for training in (True, False)
    ),
    Case("instance_norm", IMAGE, SCALE, SHIFT, None, None, True, 0.1, 1e-5, False),
    Case("instance_norm", IMAGE, *PARAMETERS, False, 0.1, 1e-5, False),
    Case(
        "batch_norm", IMAGE, BIAS, None, MEAN, VARIANCE, False, 0.1, 0.1, False, error="4 channels"
    ),
)

GAIN = floats(6, 5)
LAYER = aten.native_layer_norm(IMAGE, [6, 5], GAIN, GAIN, 1e-5)[1:]
GROUP = aten.native_group_norm(IMAGE, SCALE, SHIFT, 2, 4, 30, 2, 1e-5)[1:]

test_other_norms = against_eager(
    Case("layer_norm", IMAGE + 20, [5]),
    Case("native_layer_norm", IMAGE, [6, 5], GAIN, -GAIN, 1e-5, dtypes=FLOATS),
    Case("native_layer_norm_backward", GRAD, IMAGE, [6, 5], *LAYER, GAIN, GAIN, ALL_GRADIENTS),
    Case("rms_norm", IMAGE, [6, 5], GAIN, dtypes=FLOATS),
    Case("group_norm", IMAGE, 4),
    Case("native_group_norm", IMAGE, SCALE, SHIFT, 2, 4, 30, 2, 1e-5, dtypes=FLOATS),
    Case("native_group_norm_backward", GRAD, IMAGE, *GROUP, SCALE, 2, 4, 30, 2, ALL_GRADIENTS),
    Case("_weight_norm_interface", FILTERS, floats(6, 1, 1, 1), 0),
    Case("_weight_norm", FILTERS, floats(), -1),
    Case("layer_norm", IMAGE, [6], error=r"\[5\] is not the normalized \[6\]"),
    Case("group_norm", IMAGE, 3, error="4 channels are not 3 equal groups"),
)

PAIRS = torch.cartesian_prod(extremes(), extremes())

test_softmax = against_eager(
    *(Case(name, PAIRS, 1) for name in ("softmax.int", "log_softmax.int", "_safe_softmax")),
    *(Case(name, IMAGE, 1, False, dtypes=FLOATS) for name in ("_softmax", "_log_softmax")),
    Case("softmax.int", IMAGE.long(), -1, torch.float64),
    Case("softmax.int", floats(), 0),
    Case("softmax.int", floats(3, 0), 1),
    Case("_softmax_backward_data", GRAD, IMAGE.softmax(1), 1, torch.float32),
    Case("_log_softmax_backward_data", GRAD, IMAGE.log_softmax(1), 1, torch.float32),
    Case("softmax.int", IMAGE, 4, error="dim 4 is out of range for a tensor of rank 4"),
)

QUERY, KEY, VALUE = floats(2, 4, 3, 8) / 2, floats(2, 4, 5, 8), floats(2, 4, 5, 8, seed=1)
SHARED = (QUERY, KEY[:, :2], VALUE[:, :2])
MASK = bools(3, 5) & torch.tensor([[True], [False], [True]])
FLASH = "_scaled_dot_product_flash_attention_for_cpu"
FORWARD = getattr(aten, FLASH)(*SHARED, 0.0, True)

test_attention = against_eager(
    Case("scaled_dot_product_attention", QUERY, KEY, VALUE, dtypes=FLOATS),
    Case("scaled_dot_product_attention", QUERY, KEY, VALUE, MASK, scale=0.3),
    Case("scaled_dot_product_attention", QUERY[0], KEY[0, :1], VALUE[0, :1], floats(4, 1, 5)),
    Case("scaled_dot_product_attention", *SHARED, None, 0.0, True, enable_gqa=True),
    Case(FLASH, QUERY, KEY, VALUE, attn_mask=torch.where(MASK, 0, -torch.inf)),
    Case(f"{FLASH}_backward", floats(2, 4, 3, 8, seed=1), *SHARED, *FORWARD, 0.0, True),
)
