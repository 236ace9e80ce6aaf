"""The export pipeline keeps eager's values, and suits torch-mlir's back ends and IREE."""

import math
import platform

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from exporting import Function, assert_same, copies
from iree import compiler, runtime

import torchsmelt
from torchsmelt.passes.torch.interpreter import interpret

EDGES = torch.tensor([0.0, -0.0, 0.3, -0.3, 2.5, -7.0, 1e9, math.inf, -math.inf])
NOISE = torch.randn(2, 3, 4, 5, 6, generator=torch.Generator().manual_seed(0))
TOSA, STABLEHLO, LINALG = "tosa", "stablehlo", "linalg-on-tensors"


def handed_off(function, *inputs):
    module = torchsmelt.import_model(torch.export.export(Function(function), copies(inputs)))
    pipeline = "torchdynamo-export-to-torch-backend-pipeline"
    torchsmelt.PassManager(pipeline, verify_each=True).run(module)
    return module


RESPELLED = {
    "trunc": (torch.trunc, EDGES),
    "exp2": (torch.exp2, EDGES),
    "copysign": (lambda x: x.copysign(x[:, None]), EDGES),
    "fmod": (lambda x: x.fmod(x[:, None]), EDGES),
    "integer fmod": (lambda x: x.fmod(x[:, None]), torch.tensor([7, -7, 2, -3])),
    "fft": (lambda x: torch.fft.fft2(x.reshape(2, 360)).real / 20, NOISE),
    "odd irfft": (lambda x: torch.fft.irfft(torch.fft.rfft(x, dim=3) * 1j, 5, 3), NOISE),
    "pad": (lambda x: F.pad(x, [2, -3, -1, 0, 1, 2], value=7), NOISE),
    "scan": (lambda x: x.cummax(3).values, NOISE),
    "pool of one dim": (lambda x: F.adaptive_max_pool1d(x[0, 0], 3), NOISE),
    "pool of three dims": (lambda x: F.lp_pool3d(x, 2, 2), NOISE),
}


@pytest.mark.parametrize("name", RESPELLED)
def test_respelled_ops_keep_their_values(name):
    function, x = RESPELLED[name]
    module = handed_off(function, x)
    assert "torch.smelt." not in torchsmelt.to_text(module)
    result, expected = torch.from_numpy(interpret(module, x.numpy())[0].copy()), function(x)
    assert_same(result, expected)
    assert torch.equal(result.signbit()[expected == 0], expected.signbit()[expected == 0])


LOWERED = {
    "average pool": (lambda x: F.avg_pool2d(x[0], 2), [TOSA, STABLEHLO, LINALG]),
    "sort": (lambda x: (*x.sort(1), x.topk(2)[0], x.argsort(stable=True)), [LINALG]),
    "select": (lambda x: (x.median(1)[0], x.quantile(0.3, 1)), [LINALG]),
    "remainder": (lambda x: x.long() % 3, [TOSA, STABLEHLO, LINALG]),
    "trunc": (torch.trunc, [TOSA, STABLEHLO, LINALG]),
    "determinant": (lambda x: torch.ops.aten._linalg_det(x[0, 0, :, :, :5])[0], [LINALG]),
    "a check on a size": (lambda x: x[0, 0, 0, 0].nonzero(), [LINALG]),
    "fft": (lambda x: torch.fft.rfft(x).real, [TOSA, STABLEHLO, LINALG]),
    "a cut and a norm": (lambda x: F.pad(x, [2, -2]).norm(math.inf), [TOSA, STABLEHLO, LINALG]),
    "layers": (lambda x: F.gelu(F.layer_norm(x, [6])).softmax(1), [TOSA, STABLEHLO, LINALG]),
}


@pytest.mark.skipif(
    (platform.system(), platform.machine()) != ("Linux", "x86_64"), reason="needs torch-mlir"
)
@pytest.mark.parametrize("name", LOWERED)
def test_torch_mlir_lowers_the_result(name):
    from torch_mlir import ir, passmanager
    from torch_mlir.dialects import torch as torch_dialect

    function, back_ends = LOWERED[name]
    text, context = torchsmelt.to_text(handed_off(function, NOISE)), ir.Context()
    torch_dialect.register_dialect(context)
    for back_end in back_ends:
        module = ir.Module.parse(text, context)
        pipeline = f"builtin.module(torch-backend-to-{back_end}-backend-pipeline)"
        passmanager.PassManager.parse(pipeline, context).run(module.operation)
        assert "!torch." not in str(module)


def mutating(x, y):
    x[1:] += y[1:]
    return x * y


def test_iree_writes_to_a_mutated_argument():
    x, y = torch.tensor([1.0, 2, 3]), torch.tensor([4.0, 5, 6])
    text = torchsmelt.to_text(handed_off(mutating, x, y))
    binary = compiler.compile_str(text, target_backends=["vmvx"], input_type="torch")
    config = runtime.Config("local-sync")
    main = runtime.load_vm_module(runtime.VmModule.copy_buffer(config.vm_instance, binary), config)
    on_device = runtime.asdevicearray(config.device, x.numpy().copy())
    np.testing.assert_array_equal(main.main(on_device, y.numpy()), mutating(x, y))
    np.testing.assert_array_equal(on_device.to_host(), x)


def test_our_own_back_end_takes_the_result():
    def function(x, y):
        return mutating(x, y), x, y.sort(descending=True).values

    ours = torch.tensor([1.0, 2, 3]), torch.tensor([4.0, 6, 5])
    theirs, module = copies(ours), handed_off(function, *ours)
    torchsmelt.PassManager("torch-backend-to-kernels-pipeline").run(module)
    results = torchsmelt.compile(module, cache_dir=False)(*ours)
    assert_same((results, ours), (function(*theirs), theirs))
    assert results[1] is ours[0]


def test_an_op_may_give_a_tensor_and_a_list():
    def edges(x):
        return torch.histogramdd(x[0, 0, 0, :, :2], [2, 3])[1][1]

    result = interpret(handed_off(edges, NOISE), NOISE.numpy())[0]
    assert_same(torch.from_numpy(result.copy()), edges(NOISE))
