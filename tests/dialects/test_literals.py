import ml_dtypes
import numpy as np
import pytest
from peer import needs_torch_mlir, printed_by_torch_mlir
from xdsl.dialects.builtin import ModuleOp

from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.diagnostics import CompileError
from torchsmelt.dialects.text import parse, to_text
from torchsmelt.dialects.torch import (
    NOT_CONSTANT,
    Device,
    TensorLiteral,
    constant,
    constant_value,
    literal,
    literal_of,
)
from torchsmelt.dialects.torch.literals.dense import can_store

STORED = [dtype for dtype in DType if can_store(dtype)]


def read(text, resources=""):
    tail = f"{{-# dialect_resources: {{ builtin: {{ {resources} }} }} #-}}"
    return parse(f"module attributes {{a.b = {text}}} {{}}\n{tail}").attributes["a.b"]


def literals_in(module):
    return [literal_of(op.results[0]) for op in module.ops]


def random_bits(dtype, count, seed=0):
    top = 2 if dtype is DType.bool else 1 << min(dtype.bits, 8)
    raw = np.random.default_rng(seed).integers(0, top, count * dtype.itemsize, np.uint8)
    return raw.view(dtype.numpy)


def samples(dtype):
    arrays = [random_bits(dtype, 100, seed).reshape(4, 5, 5) for seed in range(5)]
    arrays += [random_bits(dtype, 300), arrays[0].T, arrays[0][:0], arrays[0][0, 0, 0, ...]]
    return [*arrays, np.broadcast_to(arrays[-1], (500, 2))]


@pytest.mark.parametrize("dtype", STORED, ids=lambda dtype: dtype.name)
def test_every_bit_survives_printing(dtype):
    arrays = samples(dtype)
    module = parse(to_text(ModuleOp([literal(array) for array in arrays])))
    for array, held in zip(arrays, literals_in(module), strict=True):
        assert (held.shape, held.dtype) == (array.shape, dtype)
        assert held.array.tobytes() == array.tobytes()
        assert held.digest == TensorLiteral.of(array).digest


@needs_torch_mlir
def test_elements_are_spelled_as_torch_mlir_does():
    round_numbers = [m * 10.0**e for m in (1, 1.5, 123456, 1234567) for e in range(-12, 20)]
    ops = [literal(array) for dtype in STORED for array in samples(dtype)]
    ops += [constant(value) for value in round_numbers + random_bits(DType.float64, 500).tolist()]
    ops += [literal(np.array(round_numbers[i::2], np.float32)) for i in range(2)]
    text = to_text(ModuleOp(ops))
    assert text.splitlines() == printed_by_torch_mlir(text).splitlines()


@pytest.mark.parametrize(
    ("bits", "dtype"),
    [("FF800000", "f32"), ("FFF0000000000000", "f64"), ("FC00", "f16"), ("FF80", "bf16")],
)
def test_a_hex_element_is_the_bits_of_a_float(bits, dtype):
    assert read(f"dense<0x{bits}> : tensor<1x{dtype}>").array.tolist() == [-np.inf]


def test_hex_floats_in_a_complex_element():
    held = read("dense<(0x7F800000,1.0)> : tensor<complex<f32>>")
    assert held.array.item() == complex(np.inf, 1)


def test_zeros_of_both_signs_are_no_splat():
    assert not read("dense<[0.0, -0.0]> : tensor<2xf32>").is_splat
    assert read("dense<[0x7FC00000, 0x7FC00000]> : tensor<2xf32>").is_splat


def test_equality_is_bitwise():
    def of(*values):
        return TensorLiteral.of(np.array(values, np.float32))

    assert of(np.nan, 1) == of(np.nan, 1)
    assert of(0.0) != of(-0.0)
    assert of(*range(40), 1) != of(*range(40), 2)
    assert constant(-1).properties != constant(-2).properties
    assert constant(0.0).properties != constant(-0.0).properties


def test_two_elided_literals_differ():
    text = "dense_resource<__elided__> : tensor<2xf32>"
    first, second = read(f"[{text}, {text}]")
    assert first.array is None
    assert first != second


@pytest.mark.parametrize(
    "text", ["dense<true>", "dense<1>", 'dense<"0xFF">', 'dense<"0x01">', "dense_resource<b>"]
)
def test_true_is_stored_as_one(text):
    held = read(f"{text} : tensor<3xi1>", 'b: "0x01000000FF0102"')
    assert held.array.tobytes() == b"\1\1\1"


def test_older_files_pack_eight_bools_in_a_byte():
    assert np.flatnonzero(read('dense<"0x0502"> : tensor<10xi1>').array).tolist() == [0, 2, 9]


def test_a_huge_splat_is_never_materialised():
    held = read("dense<1.5> : tensor<1000000x1000000xf32>")
    assert held.array.strides == (0, 0)
    assert held == read('dense<"0x0000C03F"> : tensor<1000000x1000000xf32>')
    assert "dense<1.500000e+00>" in to_text(ModuleOp([literal(held)]))


def test_a_literal_shares_its_array_and_cannot_change_it():
    array = np.arange(6).reshape(2, 3).T
    held = literal_of(literal(array).results[0])
    assert np.shares_memory(held.array, array)
    assert array.flags.writeable
    assert not held.array.flags.writeable


def test_the_digest_ignores_layout_and_sees_the_last_byte():
    array = np.random.default_rng(0).integers(0, 99, (3, 1_200_000), np.uint8)
    digest = TensorLiteral.of(array.copy()).digest
    assert TensorLiteral.of(np.asfortranarray(array)).digest == digest
    array[-1, -1] += 1
    assert TensorLiteral.of(array).digest != digest


def test_resources_belong_to_their_module():
    first = read("dense_resource<w> : tensor<1xui8>", 'w: "0x0100000007"')
    second = read("dense_resource<w> : tensor<1xui8>", 'w: "0x0100000008"')
    assert (first.key, second.key) == ("w", "w")
    joined = to_text(ModuleOp([literal(first), literal(second), literal(first)]))
    assert [held.array.item() for held in literals_in(parse(joined))] == [7, 8, 7]
    assert joined.count('"0x') == 2


@pytest.mark.parametrize("key", [None, "w"])
def test_long_hex_strings_are_decoded_in_either_case_and_aligned(key):
    arrays = [random_bits(DType.float64, 10_001, seed) for seed in range(3)]
    text = to_text(ModuleOp([literal(TensorLiteral.of(array, key)) for array in arrays]))
    for variant in (text, text.lower(), text.replace("\n", " // é\r\n")):
        for held, array in zip(literals_in(parse(variant)), arrays, strict=True):
            assert held.array.tobytes() == array.tobytes()
            assert held.array.flags.aligned


def test_a_long_string_that_looks_like_hex_stays_a_string():
    assert read(f'"0x{"AB" * 500}"').data == "0x" + "AB" * 500


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("dense<[1, 2, 3]> : tensor<2xsi8>", r"do not form the shape \[2\]"),
        ("dense<[[1], [2, 3], []]> : tensor<3x1xsi8>", "do not form the shape"),
        ("dense<[1]> : tensor<1000000000000xsi8>", "do not form the shape"),
        ("dense<128> : tensor<2xsi8>", "128 does not fit in si8"),
        ("dense<-1> : tensor<2xui8>", "-1 does not fit in ui8"),
        ("dense<1.5> : tensor<2xsi8>", "expected an integer"),
        ("dense<0x1FFFF> : tensor<2xf16>", "bits of an f16"),
        ("dense<1.0> : tensor<?xf32>", "must be static"),
        ('dense<"0x0000"> : tensor<2xf32>', "needs 8 bytes, but there are 2"),
        *[(f'dense<"0x{"00" * 199}0{c}"> : tensor<200xui8>', "non-hexadecimal") for c in "/:@G`g"],
        ("dense_resource<w> : tensor<2xf32>", "needs 8 bytes, but there are 4"),
        (f"dense<0> : tensor<{2**32}x{2**32}xui8>", "elements at most"),
    ],
)
def test_bad_literals_are_refused(text, complaint):
    with pytest.raises(CompileError, match=complaint):
        read(text, 'w: "0x0400000000000000"')


@pytest.mark.parametrize("value", [None, True, False, 1, -(2**63), 2.5, "text", Device("cpu")])
def test_constants_keep_their_value_and_type(value):
    (op,) = parse(to_text(ModuleOp([constant(value)]))).ops
    found = constant_value(op.results[0])
    assert (found, type(found)) == (value, type(value))


def test_a_literal_is_no_scalar_constant():
    assert constant_value(literal(np.ones(1, ml_dtypes.bfloat16)).results[0]) is NOT_CONSTANT
