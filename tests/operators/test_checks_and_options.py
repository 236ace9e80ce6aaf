"""Conditions and options that an op must not drop."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from oracle import Case, against_eager, bools, floats

import torchsmelt
from torchsmelt.dialects.semantics import DType, Tensor
from torchsmelt.passes.torch.interpreter import interpret

T = "!torch.vtensor<[2],f32>"
X = np.float32([1, 2])

test_checks_on_values = against_eager(
    Case("_is_all_true", bools(2, 3)),
    Case("_is_all_true", bools(0)),
    Case("_is_any_true", bools(2, 3)),
    Case("_is_any_true", bools(0)),
    Case("_assert_async.msg", torch.tensor(0.0), "too low", error="too low"),
    Case("_functional_assert_async.msg", torch.tensor(True), "too low", floats()),
    Case("repeat_interleave.Tensor", torch.tensor([1, 2]), output_size=4, error="output_size"),
    Case("repeat_interleave.Tensor", torch.tensor([3, -1]), error="negative"),
    Case("repeat_interleave.self_int", floats(2), 2, output_size=5, error="output_size"),
)

test_norms_of_equal_values_are_zero = against_eager(
    Case("native_layer_norm", torch.full((2, 768), 1234.567), [768], None, None, 1e-5),
    Case("var_mean.correction", torch.full((3, 2, 333), -3e37), [0, 2], correction=0),
    Case("std.correction", torch.full((2, 1000), 1000000.1), [1]),
    Case("var_mean.correction", torch.tensor([1e6, *[0.001] * 9999])),
    Case("var.correction", floats(2, 0), [1]),
)


@pytest.mark.parametrize(
    "norm",
    [torch.nn.GroupNorm(2, 4), torch.nn.InstanceNorm2d(4), torch.nn.BatchNorm2d(4)],
    ids=["group", "instance", "batch"],
)
def test_a_norm_of_a_flat_image_is_exactly_zero(norm):
    x = torch.full((2, 4, 9, 11), 1000000.1)
    assert not torchsmelt.compile(torch.export.export(norm, (x,)), cache_dir=False)(x).any()


@pytest.mark.parametrize(
    "check",
    [torch._check_tensor_all, lambda mask: torch._assert_async(mask.all(), "negative")],
    ids=["check_tensor_all", "assert_async"],
)
def test_a_failed_check_on_values_is_a_run_error(check):
    class Root(torch.nn.Module):
        def forward(self, x):
            check(x >= 0)
            return x.sqrt()

    x = floats(4, low=0.0)
    program = torchsmelt.compile(torch.export.export(Root(), (x,)), cache_dir=False)
    with pytest.raises(torchsmelt.RunError):
        program(-x)
    torch.testing.assert_close(program(x), x.sqrt())


plugin = torchsmelt.Plugin()


@plugin.operator("acme.affine")
def affine(
    x: Tensor, factor: float = 1.0, *, shift: Tensor | None = None, via: DType | None = None
):
    y = (x * factor).to(via).to(x.dtype)
    return y if shift is None else y + shift


@plugin.operator("acme.pick")
def pick(x: Tensor, **options):
    assert options == {"dims": [0], "mode": "back", "is_on": True, "sides": [1, 2]}
    return x.flip(options["dims"])


def calling(name, attributes):
    return torchsmelt.parse(f"""func.func @main(%x: {T}) -> {T} {{
      %y = torch.operator "{name}"(%x) {{{attributes}}} : ({T}) -> {T}
      return %y : {T}
    }}""")


@pytest.mark.parametrize(
    ("name", "attributes", "expected"),
    [
        ("acme.affine", "factor = 3.0 : f64", [3, 6]),
        ("acme.affine", "torch.onnx.factor = 1.75 : f32, via = si32", [1, 3]),
        ("acme.affine", "shift = dense<[10.0, 20.0]> : tensor<2xf32>", [11, 22]),
        ("acme.pick", 'dims = [0], mode = "back", is_on, sides = array<i64: 1, 2>', [2, 1]),
    ],
)
def test_attributes_of_an_operator_are_keywords(name, attributes, expected):
    module = calling(name, attributes)
    assert interpret(module, X, operators=plugin.operators)[0].tolist() == expected
    assert torchsmelt.compile(module, plugins=[plugin], cache_dir=False)(X).tolist() == expected


@pytest.mark.parametrize(
    ("name", "attributes", "cause"),
    [
        ("acme.affine", "scale = 3.0", "no parameter for the attribute `scale`"),
        ("torch.aten.detach", "twice", "no parameter for the attribute `twice`"),
        ("acme.affine", "x = 3.0", "gives `x` a second value"),
        ("acme.affine", "factor = @main", "`factor` cannot be passed"),
    ],
)
def test_an_attribute_that_nothing_takes_is_refused(name, attributes, cause):
    with pytest.raises(torchsmelt.CompileError, match=cause):
        torchsmelt.compile(calling(name, attributes), plugins=[plugin], cache_dir=False)


def test_a_sparse_layout_is_refused():
    module = torchsmelt.parse("""func.func @main() -> !torch.vtensor {
      %one = torch.constant.int 1
      %none = torch.constant.none
      %y = torch.aten.eye %one, %none, %one, %none, %none
          : !torch.int, !torch.none, !torch.int, !torch.none, !torch.none -> !torch.vtensor
      return %y : !torch.vtensor
    }""")
    with pytest.raises(torchsmelt.CompileError, match="sparse tensors"):
        torchsmelt.compile(module, cache_dir=False)


@pytest.mark.parametrize("flags", [["--help"], ["--torch-function-to-torch-backend-pipeline"]])
def test_smelt_opt_needs_neither_asserts_nor_docstrings(flags):
    def output(*options):
        script = "from torchsmelt.tools.opt import main; main()"
        source = torchsmelt.to_text(calling("torch.aten.silu", ""))
        command = [sys.executable, *options, "-c", script, *flags]
        return subprocess.run(
            command, input=source, capture_output=True, text=True, check=True
        ).stdout

    assert output("-OO") == output()
