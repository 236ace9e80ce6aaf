"""A function's `smelt.default_dtype` does what `torch.set_default_dtype` does in eager."""

import pytest
import torch
from oracle import Case, assert_matches, floats, ints, program_of

import torchsmelt
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.scalar_types import scalar_type
from torchsmelt.frontend.pytorch.values import array_of
from torchsmelt.passes.torch.interpreter import interpret
from torchsmelt.passes.torch.refinement.attributes import DEFAULT_DTYPE


@pytest.mark.parametrize("dtype", [DType.float64, DType.bfloat16])
def test_promotion_comparisons_and_factories_follow_the_function(dtype):
    near_limits = torch.tensor([257, 2**24 + 1, 3])
    cases = [
        Case("div.Tensor", ints(5), ints(5, low=1)),
        Case("mul.Scalar", ints(5), 0.5),
        Case("add.Scalar", floats(5), 0.1),
        Case("gt.Scalar", near_limits, 2.0**24),
        Case("eq.Scalar", near_limits, 256.0),
        Case("sqrt", ints(5)),
        Case("sigmoid", ints(5)),
        Case("ones", [3]),
        Case("full", [2], 0.1),
        Case("eye", 2),
        Case("scalar_tensor", 3),
        Case("linspace", 0, 1, 4),
        Case("arange.start_step", 0, 1, 0.25),
        Case("where.Scalar", ints(5) > 4, 0.1, 2.0),
        Case("var.correction", floats(2, 300), [1], correction=0.5),
    ]
    torch.set_default_dtype(getattr(torch, dtype.name))
    try:
        module, inputs, expected = program_of(cases, dynamic=True)
    finally:
        torch.set_default_dtype(torch.float32)
    module.body.block.first_op.attributes[DEFAULT_DTYPE] = scalar_type(dtype)
    module = torchsmelt.parse(torchsmelt.to_text(module))
    assert_matches(interpret(module, *map(array_of, inputs)), expected)
    assert_matches(torchsmelt.compile(module, cache_dir=False)(*inputs), expected)


def test_a_default_that_is_no_float_is_refused():
    module = torchsmelt.parse("func.func @f() attributes {smelt.default_dtype = si32} { return }")
    with pytest.raises(torchsmelt.CompileError, match="must be f16, bf16, f32 or f64"):
        torchsmelt.PassManager("torch-refine-types").run(module)


def test_a_callee_with_another_default_is_not_inlined():
    module = torchsmelt.parse("""
      func.func private @inner() attributes {smelt.default_dtype = f64} { return }
      func.func @outer() {
        func.call @inner() : () -> ()
        return
      }""")
    with pytest.raises(torchsmelt.CompileError, match="the callee has another"):
        torchsmelt.PassManager("inline").run(module)
