"""Define `torch.operator "mylib.unit_length"` as one function. Run this file, or load it:

smelt-run examples/custom_op.mlir --load-plugin examples/plugin_op.py
"""

from pathlib import Path

import numpy as np

import torchsmelt
from torchsmelt.dialects.semantics import Tensor, require

plugin = torchsmelt.Plugin()


@plugin.operator("mylib.unit_length")
def unit_length(x: Tensor, dim: int) -> Tensor:
    """This one body gives the op's type rule, its decomposition and its reference values."""
    require(x.dtype.is_floating_point, f"expected a floating-point tensor, got {x.dtype}")
    return x / (x * x).sum(dim, keepdim=True).sqrt()


if __name__ == "__main__":
    program = torchsmelt.compile(Path(__file__).with_name("custom_op.mlir"), plugins=[plugin])
    print(result := program(np.array([[3, 4], [0, 2]], np.float32)))
    np.testing.assert_allclose(result, [[0.6, 0.8], [0, 1]])
