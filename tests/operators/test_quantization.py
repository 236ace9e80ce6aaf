import pytest
import torch
import torch.ao.quantization.fx._decomposed
from oracle import Case, against_eager, assert_matches, floats, ints

I8, U8, BF16 = torch.int8, torch.uint8, torch.bfloat16
REAL = (torch.float32, BF16)
# Multiples of a quarter, so that with a scale of a half every other one is a tie.
TIES = ints(4, 16, low=-300, high=300).float() / 4
X, BYTES = floats(4, 16), ints(4, 16, low=-128, high=128).to(I8)
SCALE, ZERO = torch.tensor([0.5], dtype=torch.float64), torch.tensor([3])
SCALES, ZEROS = torch.tensor([0.5, 0.3, 0.02, 2.0]), torch.tensor([3, -5, 0, 1])
GROUPS, GROUP_ZEROS = floats(4, 2, low=0.01, high=0.5), ints(4, 2, low=-3, high=4)
LIMITS, TENSOR_LIMITS = (-128, 127, I8), (torch.tensor(-8), torch.tensor(7), I8)


def pt2e(name, *args, **kwargs):
    return Case(f"quantized_decomposed::{name}", *args, **kwargs)


test_pt2e = against_eager(
    pt2e("quantize_per_tensor", TIES, 0.5, 3, *LIMITS, dtypes=REAL),
    pt2e("quantize_per_tensor", TIES, 0.1, 128, 0, 255, U8),
    pt2e("quantize_per_tensor.tensor", TIES, SCALE, ZERO, *LIMITS),
    pt2e("quantize_per_tensor.tensor2", X, SCALE, ZERO, *TENSOR_LIMITS),
    pt2e("dequantize_per_tensor", BYTES, 0.1, 3, *LIMITS),
    pt2e("dequantize_per_tensor", BYTES, 0.1, 3, *LIMITS, out_dtype=BF16),
    pt2e("dequantize_per_tensor.tensor", BYTES, SCALE, ZERO, *LIMITS),
    pt2e("dequantize_per_tensor.tensor2", BYTES, SCALE, ZERO, *TENSOR_LIMITS),
    pt2e("quantize_per_channel", TIES, SCALES, ZEROS, 0, *LIMITS, dtypes=REAL),
    pt2e("quantize_per_channel", TIES.t(), SCALES.double(), ZEROS, 1, *LIMITS),
    pt2e("dequantize_per_channel", BYTES, SCALES.double(), ZEROS, 0, *LIMITS),
    pt2e("dequantize_per_channel", BYTES, SCALES, ZEROS.to(I8) * 20, 0, *LIMITS),
    pt2e("dequantize_per_channel", BYTES.t(), SCALES, None, 1, *LIMITS, out_dtype=torch.half),
    pt2e("fake_quant_per_channel", TIES, SCALES, ZEROS, 0, -128, 127),
    pt2e("quantize_per_token", TIES, SCALES[:, None], ZEROS[:, None], *LIMITS, dtypes=REAL),
    pt2e("dequantize_per_token", BYTES, SCALES[:, None], ZEROS[:, None], *LIMITS, torch.float32),
    pt2e("quantize_per_channel_group", X, GROUPS, GROUP_ZEROS, -8, 7, I8, 8, dtypes=REAL),
    pt2e("quantize_per_channel_group", TIES, SCALES[:, None], ZEROS[:, None], *LIMITS, 32),
    pt2e("dequantize_per_channel_group", BYTES, GROUPS, GROUP_ZEROS, *LIMITS, 8, torch.float32),
    pt2e("dequantize_per_channel_group", BYTES, GROUPS, None, *LIMITS, 8, BF16),
    pt2e("choose_qparams.tensor", X, -128, 127, 1e-7, I8, dtypes=REAL),
    pt2e("choose_qparams.tensor", X * 0, 0, 255, 1e-3, U8),
    pt2e("choose_qparams_symmetric.tensor", X, 0, 255, 1e-7, U8, dtypes=REAL),
    pt2e("choose_qparams_per_token_asymmetric", X, I8, dtypes=REAL),
    pt2e("_choose_qparams_per_token_asymmetric_impl", X.abs(), I8),
    pt2e("convert_element_type.no_fuse", X, torch.half),
    Case("_weight_int8pack_mm", floats(3, 16), BYTES, SCALES / 100, dtypes=REAL),
    Case("_weight_int8pack_mm", X, BYTES.int(), SCALES, error="expected weights of si8"),
)


@pytest.mark.parametrize("dtype", REAL)
def test_symmetric_token_parameters_have_the_dtypes_that_export_records(dtype):
    case = pt2e("choose_qparams_per_token", X, I8)
    arguments, _ = case.arguments_in(dtype)
    scales, zeros = case.op(*arguments)
    assert_matches(case.evaluate(arguments, {}), (scales.double(), zeros.long()))


@pytest.mark.parametrize("block", [[1, 8], [1, 16], [4, 16], [2, 1]])
def test_torchao(block):
    pytest.importorskip("torchao.quantization")
    for mapping in ("ASYMMETRIC", "SYMMETRIC", "SYMMETRIC_NO_CLIPPING_ERR"):
        for limits in ((I8, -8, 7), (I8, None, None)):
            choice = Case("torchao::choose_qparams_affine", X, mapping, block, *limits, dtypes=REAL)
            parameters = choice.op(X, mapping, block, *limits)
            choice.check()
            Case("torchao::quantize_affine", X, block, *parameters, *limits, dtypes=REAL).check()
            Case("torchao::dequantize_affine", BYTES, block, *parameters, *limits).check()
    options = (U8, None, None, 1e-3, torch.float64, torch.int64, True)
    Case("torchao::choose_qparams_affine", X, "ASYMMETRIC", block, *options).check()
