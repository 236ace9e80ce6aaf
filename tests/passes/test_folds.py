"""What `canonicalize` folds is what eager gives, down to the sign of a zero."""

import itertools
import math

import numpy as np
import pytest
import torch
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp

from torchsmelt import PassManager
from torchsmelt.dialects.torch import TensorLiteral, literal_of
from torchsmelt.passes.general.builder import Builder
from torchsmelt.passes.general.functions import update_signature
from torchsmelt.passes.torch.interpreter import interpret

SAMPLES = {
    np.float32: [-0.0, 0.0, math.nan, -math.inf, -11.0, 0.1],
    np.float16: [-0.0, 60000.0, 0.1],
    np.int64: [-11, 2**62],
    np.uint8: [0, 200],
    np.bool_: [False, True],
}
CALLS = [
    ("neg",),
    ("sqrt",),
    ("floor",),
    ("add.Scalar", 0, 1),
    ("add.Scalar", -0.0, 1),
    ("sub.Scalar", 0, 1),
    ("mul.Scalar", 0),
    ("mul.Scalar", 1),
    ("mul.Scalar", 1.0),
    ("mul.Scalar", 3),
    ("div.Scalar", 1),
    ("div.Scalar", 0),
    ("pow.Tensor_Scalar", 0),
    ("pow.Tensor_Scalar", 1),
    ("remainder.Scalar", 8),
    ("ge.Scalar", 0),
    ("eq.Tensor", ...),
    ("sub.Tensor", ..., 1),
]
"""An op and the operands after its first, for which an ellipsis stands."""


def eager(call, array):
    family, _, overload = call[0].partition(".")
    function = getattr(getattr(torch.ops.aten, family), overload or "default")
    x = torch.from_numpy(array.copy())
    names = [argument.name for argument in function._schema.arguments]
    operands = [x, *(x if operand is ... else operand for operand in call[1:])]
    try:
        return function(**dict(zip(names, operands, strict=True))).numpy()
    except RuntimeError:
        return None


def canonicalized(call, array, expected, is_literal):
    held = TensorLiteral.of(array)
    function = FuncOp("main", ([held.type], []))
    function.body.block.add_op(end := ReturnOp())
    builder = Builder(end)
    x = builder.value(held) if is_literal else function.args[0]
    operands = [x if operand is ... else operand for operand in call[1:]]
    end.operands = [
        builder.emit(f"aten.{call[0]}", x, *operands, to=TensorLiteral.of(expected).type)
    ]
    update_signature(function)
    PassManager("canonicalize").run(ModuleOp([function]))
    return function


def assert_same(got, expected):
    np.testing.assert_array_equal(got, expected, strict=True)
    assert np.array_equal(np.signbit(got[expected == 0]), np.signbit(expected[expected == 0]))


@pytest.mark.parametrize("call", CALLS, ids=str)
def test_tiny_and_uniform_tensors_fold_to_eagers_value(call):
    for dtype, values in SAMPLES.items():
        splats = [np.broadcast_to(np.array(value, dtype), (9, 9)) for value in values]
        for array in [np.array(values, dtype), *splats]:
            if (expected := eager(call, array)) is not None:
                function = canonicalized(call, array, expected, is_literal=True)
                assert_same(literal_of(function.get_return_op().operands[0]).array, expected)


def test_an_identity_holds_for_every_value():
    for call, (dtype, values) in itertools.product(CALLS, SAMPLES.items()):
        array = np.array(values, dtype)
        if (expected := eager(call, array)) is not None:
            function = canonicalized(call, array, expected, is_literal=False)
            assert_same(interpret(function, array)[0], expected)
