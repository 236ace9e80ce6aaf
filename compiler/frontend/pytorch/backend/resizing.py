"""Keeping AOTAutograd from decomposing interpolation.

Its decompositions lack the special cases of eager's kernels, such as a side that keeps its length.
They are registered with the Python dispatcher, so without that the op reaches us whole.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch._dispatch.python import no_python_dispatcher
from torch.fx import GraphModule
from torch.nn import functional


def keep_resizing_whole(module: GraphModule) -> None:
    """Edit a graph of Dynamo's, and its subgraphs."""
    for each in module.modules():
        if isinstance(each, GraphModule):
            for node in each.graph.nodes:
                if node.op == "call_function" and _resizes(node.target):
                    node.target = _undecomposed(node.target)
            each.recompile()


def _resizes(target: Any) -> bool:
    name = getattr(target, "__name__", "")
    return target is functional.interpolate or name.startswith(("upsample", "_upsample"))


def _undecomposed(function: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    def resize(*args: Any, **kwargs: Any) -> torch.Tensor:
        with no_python_dispatcher():
            return function(*args, **kwargs)

    return resize
