"""Models that are narrow already give eager's results, and keep their weights as they came."""

import pytest
import torch
import torch.ao.quantization.fx._decomposed
import torch.nn.functional as F
from compiling import judge

import torchsmelt
from torchsmelt.dialects.text import to_text
from torchsmelt.options import Options
from torchsmelt.pipeline import Level, Lowering

PT2E = torch.ops.quantized_decomposed
INT8 = (-128, 127, torch.int8)


class WithWeights(torch.nn.Module):
    def __init__(self, function, *weights):
        super().__init__()
        self.function = function
        for number, weight in enumerate(weights):
            self.register_buffer(f"weight{number}", weight)

    def forward(self, x):
        return self.function(x, *self.buffers())


def codes(high, *shape, dtype=torch.int32):
    return torch.randint(0, high, shape).to(dtype)


def assert_runs(model, x, most_bytes):
    exported = torch.export.export(model, (x,))
    program = torchsmelt.compile(exported, cache_dir=False)
    torch.testing.assert_close(program(x), model(x), atol=1e-4, rtol=1e-4)
    assert program.memory.weight_bytes <= most_bytes
    return exported


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("is_dynamic", [False, True])
def test_a_pt2e_layer_is_a_dot_product_of_bytes(is_dynamic):
    def layer(x, weight, scales, zeros):
        if is_dynamic:
            found = PT2E.choose_qparams.tensor(x, -128, 127, 1e-7, torch.int8)
        parameters = (*found, *INT8) if is_dynamic else (0.03, -5, *INT8)
        x = PT2E.dequantize_per_tensor(PT2E.quantize_per_tensor(x, *parameters), *parameters)
        return F.linear(x, PT2E.dequantize_per_channel(weight, scales, zeros, 0, *INT8))

    scales, zeros = (torch.rand(96) / 100).double(), torch.zeros(96, dtype=torch.int64)
    model = WithWeights(layer, codes(256, 96, 64, dtype=torch.int8), scales, zeros)
    module = torchsmelt.import_model(assert_runs(model, torch.randn(4, 64), 96 * 72))
    Lowering(Options(), "avx2-vnni", 1).run(module, Level.KERNEL)
    assert "dot_" in to_text(module)


def four_bit_layer(rows):
    packed = torch._convert_weight_to_int4pack_for_cpu(codes(16, rows, 128), 1)
    return WithWeights(
        lambda x, packed, groups: torch._weight_int4pack_mm_for_cpu(x, packed, 64, groups),
        packed,
        torch.rand(2, rows, 2),
    )


def test_four_bit_weights_stay_two_to_a_byte():
    # On any CPU, 144 rows end in a block that is not whole.
    assert_runs(four_bit_layer(144), torch.randn(3, 128), 144 * 100)


def test_four_bit_weights_as_arguments():
    assert judge(four_bit_layer(80), (torch.randn(3, 128),), gradients=False) == "compiled"


def test_packing_gives_eagers_bytes():
    assert_runs(
        WithWeights(lambda w: torch._convert_weight_to_int4pack_for_cpu(w, 1)), codes(16, 80, 32), 0
    )


@pytest.mark.skipif(torch.backends.kleidiai.is_available(), reason="it packs in its own way")
@pytest.mark.parametrize(("group", "has_bias"), [(64, True), (32, False)])
def test_four_bit_weights_and_dynamic_activations(group, has_bias):
    def layer(x, pairs, scales, bias=None):
        packed = torch._dyn_quant_pack_4bit_weight(pairs, scales, bias, group, 64, 96)
        return torch._dyn_quant_matmul_4bit(x, packed, group, 64, 96)

    weights = codes(256, 96, 32, dtype=torch.uint8), torch.rand(96, 64 // group)
    x = torch.randn(3, 64)
    x[0], x[1] = 0, torch.arange(64) * 3.5 - 100
    x[1, -1] = 155  # The row's scale is one, so half of it is ties.
    assert_runs(WithWeights(layer, *weights, *[torch.rand(96)] * has_bias), x, 96 * 48)


def tensor(shape, dtype):
    return f"!torch.vtensor<[{shape}],{dtype}>"


@pytest.mark.filterwarnings("ignore:torch.quantize_per_tensor")
@pytest.mark.parametrize(
    ("dtype", "code", "stored"),
    [(torch.qint8, 12, "si8"), (torch.quint8, 13, "ui8"), (torch.qint32, 14, "si32")],
)
def test_quantised_tensor_types(dtype, code, stored):
    name = f"!{dtype}"
    real, quantised, whole = (tensor("4,32", each) for each in ("f32", name, stored))
    scales, zeros = tensor(4, "f64"), tensor(4, "si64")
    turned, turned_real = tensor("32,4", name), tensor("32,4", "f32")
    for_tensor, for_rows = "!torch.float, !torch.int", f"{scales}, {zeros}, !torch.int"
    results = f"{whole}, {whole}, {turned_real}, {real}"
    text = f"""func.func @main(%x: {real}, %s: {scales}, %z: {zeros}) -> ({results}) {{
      %half = torch.constant.float 0.5
      %0 = torch.constant.int 0
      %3 = torch.constant.int 3
      %code = torch.constant.int {code}
      %a = torch.aten.quantize_per_tensor %x, %half, %3, %code
        : {real}, {for_tensor}, !torch.int -> {quantised}
      %b = torch.aten.quantize_per_channel %x, %s, %z, %0, %code
        : {real}, {for_rows}, !torch.int -> {quantised}
      %i = torch.aten.int_repr %a : {quantised} -> {whole}
      %j = torch.aten.int_repr %b : {quantised} -> {whole}
      %c = torch.aten._make_per_tensor_quantized_tensor %j, %half, %3
        : {whole}, {for_tensor} -> {quantised}
      %d = torch.aten._make_per_channel_quantized_tensor %i, %s, %z, %0
        : {whole}, {for_rows} -> {quantised}
      %t = torch.aten.t %c : {quantised} -> {turned}
      %u = torch.aten.dequantize.self %t : {turned} -> {turned_real}
      %v = torch.aten.dequantize.tensor %d : {quantised} -> {real}
      return %i, %j, %u, %v : {results}
    }}"""
    x = torch.randint(-400, 400, (4, 32)) / 4
    s, z = torch.tensor([0.5, 0.25, 2, 0.37]).double(), torch.tensor([3, 0, 7, 100])
    i = torch.quantize_per_tensor(x, 0.5, 3, dtype).int_repr()
    j = torch.quantize_per_channel(x, s, z, 0, dtype).int_repr()
    u = torch._make_per_tensor_quantized_tensor(j, 0.5, 3).t().dequantize()
    v = torch._make_per_channel_quantized_tensor(i, s, z, 0).dequantize()
    program = torchsmelt.compile(torchsmelt.parse(text), cache_dir=False)
    torch.testing.assert_close(program(x, s, z), (i, j, u, v))


@pytest.mark.filterwarnings("ignore:torch.quantize_per_tensor")
def test_an_exported_quantised_tensor_is_pooled_but_not_returned():
    def quantised(x):
        return torch.quantize_per_tensor(x, 0.1, 3, torch.qint8)

    x = torch.randn(1, 2, 4, 4)
    assert_runs(WithWeights(lambda x: torch.max_pool2d(quantised(x), 2).dequantize()), x, 0)
    with pytest.raises(torchsmelt.CompileError, match="quantize_per_tensor: this op is not"):
        torchsmelt.compile(torch.export.export(WithWeights(quantised), (x,)), cache_dir=False)


def test_a_product_with_groups_of_codes():
    types = [tensor("1,2,16", "f32"), tensor("8,8", "ui8"), *[tensor("8,2,1", "f32")] * 2]
    arguments = ", ".join(f"%x{number}: {kind}" for number, kind in enumerate(types))
    result = tensor("1,2,8", "f32")
    text = f"""func.func @main({arguments}) -> {result} {{
      %bits = torch.constant.int 4
      %size = torch.constant.int 8
      %y = torch.operator "quant.matmul_rhs_group_quant"(%x0, %x1, %x2, %x3, %bits, %size)
        : ({", ".join(types)}, !torch.int, !torch.int) -> {result}
      return %y : {result}
    }}"""
    x, weight = torch.randn(1, 2, 16), codes(16, 8, 16, dtype=torch.uint8)
    scales, zeros = torch.rand(8, 2, 1), torch.rand(8, 2, 1) * 15
    program = torchsmelt.compile(torchsmelt.parse(text), cache_dir=False)
    found = program(x, weight[:, ::2] | weight[:, 1::2] << 4, scales, zeros)
    expected = F.linear(x, ((weight.view(8, 2, 8) - zeros) * scales).view(8, 16))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
