"""Every ONNX op against an oracle: its trace in numpy, and for a slice also as machine code."""

import inspect

import numpy as np
import onnx
import pytest
from onnx_cases import (
    Node,
    assert_same,
    bools,
    by_onnxruntime,
    compiled,
    floats,
    integers,
    positive,
)

from torchsmelt.dialects.onnx.registry import OLDEST_OPSET, defined_ops, find_onnx_definition
from torchsmelt.dialects.semantics.tracing import Rejected, Unsupported

ORT = {"oracle": by_onnxruntime}
LAST = 2**63 - 1
X, IMAGE = floats(2, 3, 4), floats(2, 4, 7, 6)


def at_run_time(*values, dtype=np.int64):
    return np.array(values, dtype)


def bytes_(*shape):
    return integers(*shape, low=0, high=256, dtype=np.uint8)


def each(ops, *inputs, **attributes):
    return [Node(op, *inputs, **attributes) for op in ops.split()]


ELEMENTWISE = [
    *each("Abs Atan Asinh Ceil Cos Cosh Erf Exp Expm1 Floor Neg Round Sign Sin Sinh Tanh", X),
    *each("Celu Elu Gelu HardSigmoid HardSwish LeakyRelu Mish Relu Selu Shrink Sigmoid", X),
    *each("Softplus Softsign Swish ThresholdedRelu Identity", X),
    *each("Celu Elu HardSigmoid LeakyRelu Selu Swish ThresholdedRelu", X, alpha=0.75),
    *each("Acos Asin Atanh Log Log1p Reciprocal Sqrt Tan", positive(5, high=0.9)),
    *each("IsInf IsNaN", at_run_time(np.inf, -np.inf, np.nan, 1, dtype=np.float32)),
    *each("Add Sub Mul Div PRelu Max Min Sum Mean", X, floats(3, 1)),
    *each("SwiGLU GeGLU", X, floats(2, 3, 4)),
    *each("Equal Less LessOrEqual Greater GreaterOrEqual", integers(4, 9), integers(9)),
    *each("Div Mod BitwiseAnd BitwiseOr BitwiseXor", integers(4, 4), [3, -3, 2, -5]),
    *each("And Or Xor", bools(3, 4), bools(4)),
    Node("Acosh", positive(4, low=1)),
    Node("Not", bools(4)),
    Node("BitwiseNot", integers(4)),
    Node("BitShift", bytes_(6), np.uint8(3), direction="LEFT"),
    Node("Mod", X, [0.7], fmod=1),
    Node("Pow", positive(3), floats(2, 3)),
    Node("Pow", X, 3),
    Node("Pow", integers(5, low=1), 0.5),
    Node("Gelu", X, approximate="tanh"),
    Node("Clip", X, min=-0.5, max=1.0, opset=7),
    Node("Clip", X, None, floats()),
    Node("Clip", X),
    Node("Where", bools(3, 1), X, 0.5),
    Node("Cast", X * 9, to=onnx.TensorProto.INT8),
    Node("CastLike", integers(3), floats(1, dtype=np.float16)),
    Node("BitCast", X, to=onnx.TensorProto.INT32),
    Node("Dropout", X, 0.5, results=2),
    Node("Dropout", X, opset=7),
]

SHAPES = [
    Node("Shape", X, start=-2),
    Node("Size", X),
    Node("Reshape", X, [0, -1, 2]),
    Node("Reshape", X, at_run_time(0, -1, 2)),
    Node("Reshape", floats(0, 3), [3, 0], allowzero=1),
    Node("Flatten", X, axis=-1),
    Node("Squeeze", floats(2, 1, 3, 1), at_run_time(-1)),
    Node("Squeeze", floats(2, 1, 3), axes=[1], opset=11),
    Node("Unsqueeze", X, [4, 0]),
    Node("Unsqueeze", X, at_run_time(-1, 1)),
    Node("Transpose", X),
    Node("Expand", floats(3, 1), [2, 1, 4]),
    Node("Tile", X, [2, 1, 3]),
    Node("Concat", X, floats(2, 0, 4), floats(2, 2, 4), axis=-2),
    Node("Split", floats(2, 7), axis=1, num_outputs=3, results=3),
    Node("Split", X, split=[1, 3], axis=2, results=2, opset=11),
    Node("Slice", X, [1, -1], [LAST, -LAST], [1, 2], [1, -2]),
    Node("Slice", X, at_run_time(9), at_run_time(-LAST), at_run_time(-1), at_run_time(-2)),
    Node("Slice", X, starts=[1], ends=[-1], axes=[2], opset=9),
    *(Node("Pad", X, [0, 1, 6, 0, 2, 1], mode=mode) for mode in ("edge", "wrap")),
    Node("Pad", X, [0, 1, 3, 0, 2, -1], mode="edge"),
    Node("Pad", X, [0, 1, 3, 0, 2, 1], mode="reflect"),
    Node("Pad", X, [1, -1], 0.5, [-1], **ORT),
    Node("Pad", X, pads=[0, 1, 0, 0, 0, 2], value=1.5, opset=7),
    Node("CenterCropPad", X, [6, 1], axes=[1, 2]),
    *(Node("DepthToSpace", floats(1, 8, 2, 3), blocksize=2, mode=m) for m in ("DCR", "CRD")),
    Node("SpaceToDepth", floats(1, 2, 4, 6), blocksize=2),
    Node("Trilu", X, integers(low=-1, high=2), upper=0),
    Node("ConstantOfShape", at_run_time(2, 3), value=at_run_time(7)),
    Node("Range", 9, integers(high=0), -2),
    Node("Range", 0.5, 2.0, 0.4),
    Node("EyeLike", floats(3, 4), k=1),
]

INDEXING = [
    Node("Gather", X, integers(2, 2, low=-3, high=3), axis=1),
    Node("Gather", X, -1, axis=2),
    Node("GatherElements", X, integers(2, 5, 4, low=-3, high=3), axis=1),
    Node("GatherND", X, integers(2, 5, 1, low=0, high=3), batch_dims=1),
    Node("Scatter", floats(3), [2, 0], floats(2), opset=9, **ORT),
    *(
        Node("ScatterElements", X, integers(2, 3, 4, low=-4, high=4), X + 1, axis=2, reduction=how)
        for how in ("add", "mul", "max", "min", "mean")
    ),
    Node("ScatterND", X, [[1, 2], [0, -1]], floats(2, 4)),
    Node("TensorScatter", floats(2, 5, 3), floats(2, 2, 3), [4, 1], mode="circular"),
    Node("OneHot", integers(2, 3, low=-4, high=4), 4, [0.5, 2.0], axis=1),
    Node("ReverseSequence", X, [2, 3], batch_axis=0, time_axis=1),
    Node("NonZero", bools(3, 4)),
    Node("Compress", X, [True, False, True], axis=1),
    Node("TopK", X, [2], largest=0, results=2),
    Node("TopK", integers(2, 333, low=0, high=150), [5], results=2),
    Node("TopK", X, k=2, axis=1, results=2, opset=9, **ORT),
    Node("Unique", integers(12, low=0, high=5), sorted=0, results=4),
]

REDUCERS = ["Sum", "Prod", "Max", "Min", "Mean", "SumSquare", "L1", "L2", "LogSumExp"]
REDUCTIONS = [
    *(Node(f"Reduce{name}", X, [0, -1], keepdims=0) for name in REDUCERS),
    *each("ReduceSum ReduceMax", X, at_run_time(1), keepdims=0),
    *each("ReduceSum ReduceMax", floats(2, 0), [1]),
    Node("ReduceLogSum", positive(2, 3)),
    Node("ReduceMean", X, axes=[1], opset=13),
    Node("ReduceL1", X, noop_with_empty_axes=1),
    *each("ArgMax ArgMin", integers(3, 9, low=0, high=3), axis=1, select_last_index=1),
    *each("CumSum CumProd", X, 1, exclusive=1, reverse=1),
    Node("CumSum", X, np.array(-2)),
    Node("LogCumSumExp", X, axis=1),
    *each("Softmax LogSoftmax Hardmax", X, axis=1),
    *each("Softmax LogSoftmax Hardmax", X, axis=1, opset=11, **ORT),
    *each(
        "NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss",
        *(X, integers(2, 4, low=0, high=3), positive(3)),
        ignore_index=1,
    ),
]

LAYERS = [
    Node("MatMul", X, floats(4)),
    Node("Gemm", floats(4, 3), floats(5, 4), floats(5), transA=1, transB=1, alpha=0.5, beta=2.0),
    Node(
        "GroupedMatMul", floats(5, 3), floats(4, 3, 2), integers(5, 2, low=0, high=4), floats(4, 2)
    ),
    Node("Einsum", X, floats(4, 2), equation="...ij,jk->...ki"),
    Node("Det", floats(2, 3, 3)),
    Node("BatchNormalization", X, floats(3), floats(3), floats(3), positive(3)),
    Node("BatchNormalization", X, *positive(4, 3), training_mode=1, results=3),
    Node("InstanceNormalization", X, floats(3), floats(3)),
    Node("GroupNormalization", IMAGE, floats(4), floats(4), num_groups=2, opset=21),
    Node("LayerNormalization", X, floats(3, 4), floats(4), axis=1, results=3),
    Node("RMSNormalization", X, floats(4)),
    Node("MeanVarianceNormalization", IMAGE, opset=13, **ORT),
    Node("LpNormalization", X, p=1, axis=1, **ORT),
    Node("LRN", IMAGE, size=3, alpha=0.5, **ORT),
]

POOL = {"kernel_shape": [3, 2], "strides": [2, 2]}
WINDOWS = [
    Node(
        "Conv", IMAGE, floats(6, 2, 3, 2), floats(6), group=2, pads=[0, 1, 2, 0], dilations=[2, 1]
    ),
    Node("Conv", IMAGE, floats(3, 4, 2, 3), auto_pad="SAME_LOWER", strides=[2, 2]),
    Node("ConvTranspose", X, floats(3, 2, 3), strides=[2], pads=[1, 0], output_padding=[1]),
    Node(
        "ConvTranspose",
        IMAGE,
        floats(4, 1, 3, 3),
        group=2,
        auto_pad="SAME_UPPER",
        strides=[2, 2],
        **ORT,
    ),
    *each("MaxPool AveragePool LpPool", IMAGE, pads=[1, 0, 0, 1], ceil_mode=1, **POOL, **ORT),
    Node("MaxPool", IMAGE, auto_pad="SAME_UPPER", storage_order=1, results=2, **POOL, **ORT),
    Node("AveragePool", IMAGE, pads=[1, 1, 1, 1], count_include_pad=1, **POOL),
    *each("GlobalAveragePool GlobalMaxPool GlobalLpPool", IMAGE, opset=21, **ORT),
    Node("MaxUnpool", floats(1, 1, 2), [[[1, 2]]], kernel_shape=[2], strides=[2]),
    Node("Col2Im", floats(1, 8, 12), [3, 4], [2, 2], pads=[1, 0, 0, 1]),
]

SOURCES = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
]
RESIZING = [
    *(
        Node("Resize", IMAGE, None, [1, 1, 0.6, 2.0], mode=mode, coordinate_transformation_mode=at)
        for mode in ("nearest", "linear", "cubic")
        for at in SOURCES
    ),
    *(
        Node("Resize", IMAGE, None, None, [2, 4, 14, 3], nearest_mode=mode)
        for mode in ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
    ),
    Node("Resize", IMAGE, None, None, [3, 1], axes=[3, 2], mode="cubic", antialias=1),
    Node("Resize", IMAGE, None, None, [4, 9], axes=[2, 3], keep_aspect_ratio_policy="not_larger"),
    Node("Resize", X, None, at_run_time(1, 1, 1.7, dtype="f4"), mode="cubic", exclude_outside=1),
    Node("Resize", bytes_(1, 1, 3, 3), None, [1, 1, 2.0, 2.0], mode="linear"),
    Node(
        *("Resize", X, [0.25, 1.5], None, [5]),
        **{"mode": "linear", "axes": [2], "extrapolation_value": 7.0},
        coordinate_transformation_mode="tf_crop_and_resize",
    ),
    Node("Resize", IMAGE, [1, 1, 0.6, 1.5], opset=10, **ORT),
    Node("Upsample", IMAGE, scales=[1.0, 1.0, 2.0, 1.5], mode="linear", opset=7, **ORT),
]

REGIONS = floats(3, 4, low=0, high=4) + np.float32([-1, -1, 4, 4])
BOXES, SCORES = floats(2, 40, 4, low=0.1, high=4), floats(2, 3, 40)
DETECTION = [
    Node("GridSample", IMAGE, floats(2, 3, 3, 2), mode="cubic", padding_mode="reflection"),
    Node("GridSample", IMAGE, floats(2, 3, 3, 2), mode="bilinear", opset=16, **ORT),
    Node("AffineGrid", floats(2, 2, 3), [2, 1, 3, 4], align_corners=1),
    Node(
        *("DeformConv", IMAGE, floats(2, 2, 2, 2), floats(2, 16, 6, 6), floats(2)),
        positive(2, 8, 6, 6),
        **{"group": 2, "offset_group": 2, "pads": [0, 1, 0, 0]},
    ),
    Node("RoiAlign", IMAGE, REGIONS, [1, 0, 1], output_height=2, output_width=3),
    Node("RoiAlign", IMAGE, REGIONS, [1, 0, 1], mode="max", sampling_ratio=2, opset=10, **ORT),
    Node(
        "MaxRoiPool",
        IMAGE,
        np.c_[np.float32([1, 0, 1]), REGIONS],
        pooled_shape=[2, 3],
        opset=21,
        **ORT,
    ),
    Node("NonMaxSuppression", BOXES, SCORES, [LAST], [0.3], [-1.0], **ORT),
    Node("NonMaxSuppression", BOXES, SCORES, [4], [0.2], center_point_box=1, **ORT),
    Node("NonMaxSuppression", BOXES, SCORES, **ORT),
]


def recurrent(op, gate_count, states, *more, sides=2, **attributes):
    """A sequence of five steps, for a batch of three, with four hidden units."""
    weights = [floats(sides, 4 * gate_count, n, low=-1, high=1) for n in (2, 4)]
    inputs = floats(5, 3, 2), *weights, floats(sides, 8 * gate_count), np.int32([5, 2, 3])
    attributes |= {"direction": "bidirectional" if sides == 2 else "reverse", "hidden_size": 4}
    firsts = floats(states, sides, 3, 4)
    return Node(op, *inputs, *firsts, *more, results=1 + states, **attributes, **ORT)


HEADS, PAST = floats(2, 4, 3, 6), floats(2, 2, 5, 6)
SEQUENCES = [
    recurrent("RNN", 1, 1, activations=["LeakyRelu", "Softsign"], activation_alpha=[0.3]),
    recurrent("GRU", 3, 1),
    recurrent("GRU", 3, 1, sides=1, linear_before_reset=1, clip=0.5),
    recurrent("LSTM", 4, 2, floats(2, 12)),
    recurrent("LSTM", 4, 2, sides=1, input_forget=1, clip=0.5),
    Node("LSTM", X, floats(1, 8, 4), floats(1, 8, 2), hidden_size=2, layout=1, results=2),
    Node("Attention", HEADS, PAST, PAST + 1, bools(3, 4), softcap=2.0),
    Node("Attention", HEADS, *floats(2, 2, 2, 3, 6), None, PAST, PAST, is_causal=1, results=4),
    Node("Attention", HEADS, PAST, PAST, *[None] * 3, [2, 5], is_causal=1, left_window_size=1),
    Node("Attention", X, X + 1, X - 1, floats(3, 3), q_num_heads=2, kv_num_heads=2, scale=0.5),
    Node("RotaryEmbedding", HEADS, *floats(2, 9, 2), [[8, 0, 1]] * 2, rotary_embedding_dim=4),
    Node("RotaryEmbedding", X, *floats(2, 2, 3, 1), num_heads=2, interleaved=1),
    Node(
        *("LinearAttention", floats(2, 3, 8), X / 4, X, floats(2, 2, 2, 2), -positive(2, 3, 2)),
        positive(2, 3, 1),
        **{"q_num_heads": 4, "kv_num_heads": 2, "results": 3},
    ),
    Node("CausalConvWithState", X, floats(3, 1, 3), floats(3), X, dilation=2, results=2),
]

ZERO, SIGNED = np.uint8(120), integers(4, 3, low=-128, high=128, dtype=np.int8)
QUANTIZATION = [
    Node("QuantizeLinear", np.arange(-400, 400, dtype="f4") / 4, 0.5, np.uint8(3)),
    Node("QuantizeLinear", X, positive(3) / 99, integers(3, dtype=np.int8)),
    Node("QuantizeLinear", X, positive(2, 2, 4) / 9, block_size=2, output_dtype=3),
    Node("DequantizeLinear", SIGNED, positive(4), integers(4, dtype=np.int8), axis=0),
    Node("DequantizeLinear", bytes_(2, 6), positive(2, 2), bytes_(2, 2), block_size=3),
    Node("DynamicQuantizeLinear", X, results=3),
    Node("MatMulInteger", bytes_(2, 5, 4), SIGNED, ZERO, integers(3, dtype=np.int8)),
    Node("ConvInteger", bytes_(1, 2, 4, 4), bytes_(3, 2, 2, 2), ZERO, ZERO, pads=[1, 1, 0, 0]),
    Node("QLinearMatMul", bytes_(5, 4), 0.1, ZERO, SIGNED, positive(3), np.int8(0), 9.0, ZERO),
    Node(
        *("QLinearConv", bytes_(1, 2, 4, 4), 0.1, ZERO, bytes_(3, 2, 2, 2), positive(3), ZERO),
        *(19.0, ZERO, integers(3, dtype=np.int32) * 99),
        **ORT,
    ),
    Node("Pack", bytes_(5, 2) % 8, bits=3, axis=0),
    Node("Unpack", bytes_(2, 2) % 243, 8, radix=3, group_size=5),
]

SIGNALS = [
    Node("DFT", floats(2, 5, 3, 2), 7, 1, inverse=1),
    Node("DFT", floats(2, 5, 3, 1), None, np.array(-3), onesided=1),
    Node("DFT", floats(2, 5, 2), inverse=1, onesided=1),
    Node("DFT", floats(2, 5, 3, 1), opset=17),
    Node("STFT", floats(2, 20, 1), 3, positive(8)),
    Node("STFT", floats(2, 20, 2), 5, None, 6, onesided=0, **ORT),
    *each("HannWindow HammingWindow BlackmanWindow", np.array(9), periodic=0),
    Node("HammingWindow", 8, opset=17, **ORT),
    Node("MelWeightMatrix", 10, 64, 16000, 50.0, 7000.0),
]

NODES = [
    *(*ELEMENTWISE, *SHAPES, *INDEXING, *REDUCTIONS, *LAYERS, *WINDOWS, *RESIZING, *DETECTION),
    *(*SEQUENCES, *QUANTIZATION, *SIGNALS),
]
ALWAYS_COMPILED = ("NonMaxSuppression", "RoiAlign", "LSTM", "STFT", "MatMulInteger")


@pytest.mark.parametrize("node", NODES, ids=repr)
def test_a_trace_gives_the_oracles_values(node):
    assert_same(node.traced(), node.expected())


def pytest_generate_tests(metafunc):
    if "sampled" in metafunc.fixturenames:
        sample = [*NODES[::25], *{n.op: n for n in NODES[::-1] if n.op in ALWAYS_COMPILED}.values()]
        metafunc.parametrize("sampled", NODES if metafunc.config.option.whole else sample, ids=repr)


def test_a_node_compiles_with_dynamic_sizes(sampled, tmp_path):
    # The last dim of a signal tells if it is complex, and the length of a shape is a rank.
    open_dims = {"DFT": 2, "STFT": 2, "ConstantOfShape": 0}.get(sampled.op, 5)
    program = compiled(sampled.model(open_dims), tmp_path)
    assert_same(program(*sampled.feeds.values()), sampled.expected())


@pytest.mark.parametrize(
    ("node", "mean", "deviation"),
    [
        (Node("RandomUniform", shape=[4000], low=1.0, high=3.0), 2, 3**-0.5),
        (Node("RandomUniformLike", floats(4000)), 0.5, 12**-0.5),
        (Node("RandomNormal", shape=[4000], mean=1.0, scale=0.5), 1, 0.5),
        (Node("RandomNormalLike", floats(4000)), 0, 1),
        (Node("Bernoulli", np.full(4000, 0.2)), 0.2, 0.4),
        (Node("Multinomial", np.log([[1.0, 4.0]]), sample_size=4000), 0.8, 0.4),
        (Node("Dropout", np.ones(4000), 0.2, True), 1, 0.5),
    ],
    ids=repr,
)
def test_a_random_op_has_its_distribution(node, mean, deviation):
    (values,) = node.traced()
    assert (values.mean(), values.std()) == pytest.approx((mean, deviation), abs=0.06)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (Node("Resize", X, None, [1.0, 2.0]), "expected 3 scales or sizes"),
        (Node("Resize", X, None, [1, 1, 0.0]), "a scale must be positive"),
        (Node("Resize", X, None, [1, 1, 2.0], mode="area"), "one of nearest, linear, cubic"),
        (Node("Add", X, None), "input 1 is left out"),
        (Node("MaxPool", X, kernel_shape=[2], stride=[2]), "unknown or of a wrong type: stride ="),
        (Node("Attention", X, X, X), "needs its number of heads"),
        (Node("GRU", X, floats(1, 6, 4), floats(1, 6, 2), hidden_size=3), "`hidden_size`"),
        (Node("DFT", floats(4, 2), onesided=1), "needs real input"),
        (Node("STFT", floats(1, 4, 1), 1, positive(8)), "shorter than a frame"),
        (Node("Cast", X, to=onnx.TensorProto.STRING), "cannot be compiled"),
        (Node("Slice", X, [0], [1], [0], at_run_time(0)), "must not be zero"),
    ],
    ids=repr,
)
def test_an_invalid_node_is_refused_with_its_cause(node, message):
    with pytest.raises((Rejected, Unsupported), match=message):
        node.traced()


def test_every_op_has_a_case():
    elsewhere = ("Random", "Bernoulli", "Multinomial", "Sequence", "Optional")
    names = {op.name for op in defined_ops() if not op.domain and onnx.defs.has(op.name)} - {
        node.op for node in NODES
    }
    assert [name for name in names if not any(word in name for word in elsewhere)] == []


def test_each_definition_takes_every_attribute_of_its_schemas():
    missing = []
    for schema in onnx.defs.get_all_schemas_with_history():
        opset = max(schema.since_version, OLDEST_OPSET)
        definition = find_onnx_definition(schema.name, {"": opset})
        if (
            definition
            and onnx.defs.get_schema(schema.name, opset).since_version == schema.since_version
        ):
            taken = inspect.signature(definition).parameters
            if not any(each.kind is each.VAR_KEYWORD for each in taken.values()):
                missing += [(schema.name, opset, a) for a in schema.attributes if a not in taken]
    assert missing == []
