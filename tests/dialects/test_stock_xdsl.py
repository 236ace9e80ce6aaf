"""xDSL's own parser and printer, which know our dialects through their entry point."""

import numpy as np
import pytest
from xdsl.context import Context
from xdsl.parser import Parser
from xdsl.universe import Universe

import torchsmelt

SCALED = """
func.func @main(%x: !torch.vtensor<[2],f32>) -> !torch.vtensor<[2],f32> {
  %w = torch.vtensor.literal(dense_resource<KEY> : tensor<2xf32>) : !torch.vtensor<[2],f32>
  %y = torch.aten.mul.Tensor %x, %w : !torch.vtensor<[2],f32>, !torch.vtensor<[2],f32> -> !torch.vtensor<[2],f32>
  return %y : !torch.vtensor<[2],f32>
}
{-# dialect_resources: {builtin: {KEY: "0x04000000DATA"}} #-}
"""  # noqa: E501


def scaled(weights, key="w"):
    return SCALED.replace("KEY", key).replace("DATA", np.float32(weights).tobytes().hex().upper())


def stock_parse(text):
    context = Context()
    for name, load in Universe.get_multiverse().all_dialects.items():
        context.register_dialect(name, load)
    module = Parser(context, text).parse_module()
    module.verify()
    return module


@pytest.mark.parametrize("key", ["w", '"layer 1"'])
def test_modules_that_share_a_key_keep_their_own_weights(key):
    """xDSL holds the resources of all modules in one table."""
    weights = [[2, 3], [5, 7]]
    modules = [stock_parse(scaled(each, key)) for each in weights]
    for module, each in zip(modules, weights, strict=True):
        assert np.float32(each).tobytes().hex().upper() in torchsmelt.to_text(module)


def test_a_module_compiles_with_its_weights():
    program = torchsmelt.compile(stock_parse(scaled([4, -1])), cache_dir=False)
    assert program(np.float32([3, 2])).tolist() == [12, -2]
