"""The `com.microsoft` ops have no specification but ONNX Runtime, so that is their oracle."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

import torchsmelt
from torchsmelt.passes.torch.interpreter import interpret

RANDOM = np.random.default_rng(0)


def f(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def u8(*shape):
    return RANDOM.integers(256, size=shape).astype(np.uint8)


def i8(*shape):
    return RANDOM.integers(-60, 60, size=shape).astype(np.int8)


def i32(values):
    return np.array(values, np.int32)


def steps(*shape):
    return RANDOM.uniform(0.02, 0.05, shape).astype(np.float32)


def four_bits(code, *shape):
    return (
        (u8(*shape) % 16 - 8 * (code == TensorProto.INT4))
        .astype(np.int8)
        .astype(helper.tensor_dtype_to_np_dtype(code))
    )


def quantised(*shape):
    return u8(*shape), steps(), u8()


def case(op, *inputs, outputs="y", **attributes):
    """`outputs` has a letter for each result, or a dash for one that is left out."""
    return pytest.param(op, inputs, outputs, attributes, id=op)


def grouped(count, past, last, *more, packed=False, **attributes):
    parts = [f(2, count, 128), None, None] if packed else [f(2, count, n) for n in (64, 32, 32)]
    cache = [None, None] if past is None else [f(2, 2, past, 16), f(2, 2, past, 16)]
    inputs = *parts, *cache, i32(last), i32(max(count, max(last) + 1)), *more
    return case(
        "GroupQueryAttention", *inputs, outputs="ykv", num_heads=4, kv_num_heads=2, **attributes
    )


def in_blocks(bits, depth, *more, **attributes):
    blocks = -(-depth // 16)
    inputs = f(2, 3, depth), u8(5, blocks, 2 * bits), steps(5, blocks), *more
    return case("MatMulNBits", *inputs, K=depth, N=5, bits=bits, block_size=16, **attributes)


MASK, ROWS = i32([[1, 1, 1], [1, 1, 0]]), np.array([[3, -1], [0, 2]])
PROJECTED = f(2, 3, 8), f(8, 24), f(24)
HEADS, TABLES = (f(2, 3, 8), f(2, 3, 8), f(2, 3, 8)), (f(12, 8), f(12, 8))
RESULT = np.float32(0.1), np.uint8(100)

CASES = [
    case("Gelu", f(3, 4)),
    case("BiasGelu", f(3, 4), f(4)),
    case("FastGelu", f(3, 4), f(4)),
    case("QuickGelu", f(3, 4)),
    case("SkipLayerNormalization", f(2, 3, 8), f(2, 3, 8), f(8), f(8), f(8), outputs="y--s"),
    case("SkipLayerNormalization", f(2, 3, 8), f(3, 8), f(8), epsilon=0.5),
    case("SkipSimplifiedLayerNormalization", f(2, 3, 8), f(2, 3, 8), f(8), f(8), outputs="y--s"),
    case("SimplifiedLayerNormalization", f(2, 3, 8), f(8), outputs="yr", domain=""),
    case(
        "EmbedLayerNormalization",
        MASK * 4,
        MASK,
        f(5, 8),
        f(6, 8),
        f(2, 8),
        f(8),
        f(8),
        MASK,
        outputs="yms",
    ),
    case(
        "EmbedLayerNormalization",
        MASK,
        None,
        f(5, 8),
        f(6, 8),
        None,
        f(8),
        f(8),
        None,
        MASK * 5,
        outputs="ym",
    ),
    case("FusedMatMul", f(3, 2, 4), f(2, 5, 4), alpha=0.5, transBatchA=1, transB=1),
    case(
        "FusedConv",
        f(1, 2, 5, 5),
        f(3, 2, 3, 3),
        f(3),
        f(1, 3, 3, 3),
        activation="Clip",
        activation_params=[0.0, 2.0],
    ),
    case(
        "FusedGemm", f(3, 4), f(5, 4), f(5), transB=1, activation="LeakyRelu", activation_alpha=0.3
    ),
    case("Attention", *PROJECTED, MASK, num_heads=2),
    case("Attention", *PROJECTED, i32([3, 2]), None, f(1, 2, 3, 3), num_heads=2, scale=0.3),
    case("Attention", *PROJECTED, i32([3, 2, 1, 0]), num_heads=2),
    case(
        "Attention", *PROJECTED, None, f(2, 2, 2, 4, 4), outputs="yp", num_heads=2, unidirectional=1
    ),
    case("Attention", f(2, 3, 8), f(8, 12), f(12), num_heads=2, qkv_hidden_sizes=[2, 2, 8]),
    case("MultiHeadAttention", *HEADS, f(24), MASK, f(2, 1, 3, 3), num_heads=2),
    case("MultiHeadAttention", f(2, 3, 8), f(2, 2, 5, 4), f(2, 2, 5, 4), f(24), num_heads=2),
    case(
        "MultiHeadAttention",
        *HEADS,
        None,
        None,
        None,
        f(2, 2, 4, 4),
        f(2, 2, 4, 4),
        outputs="ykv",
        num_heads=2,
        unidirectional=1,
    ),
    case("RotaryEmbedding", f(2, 3, 32), np.array([4]), *TABLES),
    case(
        "RotaryEmbedding",
        f(2, 2, 2, 32),
        ROWS % 4,
        *TABLES,
        interleaved=1,
        rotary_embedding_dim=16,
        num_heads=2,
    ),
    grouped(3, None, [2, 2]),
    grouped(3, 0, [2, 2], *TABLES, packed=True, do_rotary=1),
    grouped(1, 5, [5, 3], *TABLES, do_rotary=1, rotary_interleaved=1, softcap=2.0),
    grouped(1, 5, [5, 5], local_window_size=3, smooth_softmax=1, scale=0.3),
    grouped(1, 5, [5, 5], *TABLES, np.array([[7], [2]]), f(2, 1, 1, 6), f(4), do_rotary=1),
    in_blocks(4, 48),
    in_blocks(4, 40, u8(5, 2), None, f(5)),
    in_blocks(4, 32, f(5, 2), i32(np.arange(32) % 2)),
    in_blocks(4, 48, u8(5, 2), accuracy_level=4),
    in_blocks(8, 32, u8(5, 2)),
    in_blocks(2, 32),
    case("GatherBlockQuantized", u8(4, 16), ROWS, steps(4, 2), block_size=16),
    case("GatherBlockQuantized", u8(4, 24), ROWS, steps(4, 3), u8(4, 2), block_size=16),
    case(
        "GatherBlockQuantized", four_bits(TensorProto.INT4, 4, 32), ROWS, steps(4, 2), block_size=16
    ),
    case(
        "DequantizeLinear",
        four_bits(TensorProto.UINT4, 4, 32),
        steps(4, 2),
        four_bits(TensorProto.UINT4, 4, 2),
        block_size=16,
        domain="",
    ),
    case("MatMulIntegerToFloat", u8(3, 8), i8(8, 5), steps(), steps(5), u8(), i8(5), f(5)),
    case("DynamicQuantizeMatMul", f(3, 8), i8(8, 5), steps(5), i8(5), f(5)),
    case(
        "QAttention",
        u8(2, 3, 8),
        i8(8, 24),
        f(24),
        steps() / 4,
        steps(24),
        MASK,
        u8(),
        i8(24),
        num_heads=2,
    ),
    case(
        "DynamicQuantizeLSTM",
        f(3, 2, 4),
        i8(1, 4, 8),
        i8(1, 2, 8),
        f(1, 16),
        *[None] * 4,
        steps(1, 8) / 4,
        i8(1, 8) * 0,
        steps(1) / 4,
        i8(1) * 0,
        hidden_size=2,
        tolerance=0.01,
    ),
    case("QGemm", *quantised(3, 8), i8(5, 8), steps(5), i8(5) * 0, i32(i8(5)), *RESULT, transB=1),
    case("QLinearAdd", *quantised(3, 4), *quantised(4), *RESULT),
    case("QLinearMul", *quantised(3, 4), *quantised(4), *RESULT),
    case("QLinearSigmoid", *quantised(3, 4), np.float32(1 / 256), np.uint8(0)),
    case("QLinearLeakyRelu", *quantised(3, 4), *RESULT, alpha=0.3),
    case("QLinearSoftmax", *quantised(3, 4), np.float32(1 / 256), np.uint8(0), opset=13),
    case("QLinearConcat", *RESULT, *quantised(3, 4), *quantised(2, 4), axis=0),
    case("QLinearAveragePool", *quantised(1, 2, 4, 4), *RESULT, kernel_shape=[2, 2]),
    case("QLinearGlobalAveragePool", *quantised(1, 4, 4, 2), *RESULT, channels_last=1),
    case("QuantizeLinear", f(3, 4), *RESULT),
    case("DequantizeLinear", *quantised(3, 4)),
]


def write_model(path, op, inputs, outputs, attributes):
    """The inputs are constants, of which ONNX Runtime requires some."""
    names = ["" if x is None else f"x{n}" for n, x in enumerate(inputs)]
    results = [name.strip("-") for name in outputs]
    node = helper.make_node(op, names, results, **{"domain": "com.microsoft", **attributes})
    constants = [
        numpy_helper.from_array(np.asarray(x), n) for n, x in zip(names, inputs, strict=True) if n
    ]
    returned = [onnx.ValueInfoProto(name=name) for name in results if name]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph([node], "main", [], returned, constants)
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)
    return path


def lowered(path):
    module = torchsmelt.import_model(path)
    torchsmelt.PassManager("torch-onnx-to-torch-backend-pipeline").run(module)
    return module.body.block.first_op


@pytest.mark.parametrize(("op", "inputs", "outputs", "attributes"), CASES)
def test_an_op_agrees_with_onnx_runtime(tmp_path, op, inputs, outputs, attributes):
    attributes = dict(attributes)
    tolerance = attributes.pop("tolerance", 2e-5)
    path = write_model(tmp_path / "op.onnx", op, inputs, outputs, attributes)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    expected = onnxruntime.InferenceSession(path, options).run(None, {})
    for found, wanted in zip(interpret(lowered(path)), expected, strict=True):
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
        # A tie may round to either of two quantised values.
        margin = 1 if wanted.dtype == np.uint8 else tolerance
        np.testing.assert_allclose(found.astype("f8"), wanted, rtol=tolerance, atol=margin)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("Attention", PROJECTED, {"num_heads": 2, "do_rotary": 1}, "`do_rotary` is not supported"),
        ("Gelu", [f(3)], {"novel": 1}, "no parameter for the attribute `.*novel`"),
        ("BeamSearch", [f(3)], {}, "BeamSearch"),
    ],
)
def test_what_is_not_understood_is_refused(tmp_path, op, inputs, attributes, message):
    with pytest.raises(torchsmelt.CompileError, match=message):
        lowered(write_model(tmp_path / "op.onnx", op, inputs, "y", attributes))
