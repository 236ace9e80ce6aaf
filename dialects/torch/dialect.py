"""The whole dialect at once, for tools that cannot look ops up as they meet them."""

from __future__ import annotations

from xdsl.ir import Dialect, Operation

from torchsmelt.dialects.torch.ops import op_class, op_names
from torchsmelt.dialects.torch.types import TYPES


def torch_dialect() -> Dialect:
    operations: list[type[Operation]] = [kind for name in op_names() if (kind := op_class(name))]
    return Dialect("torch", operations, list(TYPES.values()))
