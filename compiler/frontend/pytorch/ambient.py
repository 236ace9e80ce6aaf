"""PyTorch's ambient state: settings of the thread or the process that change what an op does.

A program follows the settings under which its graph was traced, and none of those that are in force
while it is compiled. An exported graph does not record them, so they are read off its examples.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch._dispatch.python import no_python_dispatcher
from torch.fx import Graph, Node
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import _disable_current_modes

from torchsmelt.frontend.pytorch import graphs
from torchsmelt.frontend.pytorch.graphs import example, overload

_AUTOCAST_DTYPES = (torch.bfloat16, torch.float16)


@contextmanager
def kept_out() -> Iterator[None]:
    """Turn off autocast, inference mode, autograd, and all modes, such as the default device."""
    with (
        _disable_current_modes(),
        torch._C.DisableTorchFunction(),
        no_python_dispatcher(),
        torch._C._DisableAutocast(),
        torch.inference_mode(False),
        torch.no_grad(),
    ):
        yield


@contextmanager
def default_dtype(dtype: torch.dtype) -> Iterator[None]:
    """All threads share this setting, so it is touched only if it differs."""
    if (before := torch.get_default_dtype()) is dtype:
        yield
        return
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


def traced_default_dtype(graph: Graph) -> torch.dtype:
    """The default dtype when the graph was traced, as ops that make floats of no floats show it.

    Without such an op, only a comparison of integers with a float can depend on it. It is then
    float32, or the present default if the graph has floats of that dtype or no floats at all.
    """
    present, nodes = torch.get_default_dtype(), list(graphs.all_nodes(graph))
    makers = [node for node in nodes if _makes_floats(node)]
    for node in makers:
        if (made := _floats(example(node))) != [present] and _floats_now(node) == [present]:
            return made[0]
    used = _floats(example(nodes))
    return present if present in used or not used else torch.float32


def spell_out_autocast(graph: Graph) -> None:
    """Insert the casts that an autocast block around `torch.export.export` made unrecorded."""
    mixed = [n for n in graphs.all_nodes(graph) if overload(n) and _mixes_precisions(n)]
    changed = [node for node in mixed if _floats_now(node) != _floats(example(node))]
    for dtype in _AUTOCAST_DTYPES if changed else ():
        with torch.autocast("cpu", dtype, cache_enabled=False):
            explained = [node for node in changed if _floats_now(node) == _floats(example(node))]
            if explained:
                # PyTorch's type rules accept some operands of mixed dtypes that its kernels do not.
                unchecked = [n for n in mixed if n not in changed and _autocasts(n, dtype)]
                for node in (*explained, *unchecked):
                    graphs.retrace(node)
                return


def _floats(examples: Any) -> list[torch.dtype]:
    tensors = (leaf for leaf in pytree.tree_leaves(examples) if isinstance(leaf, torch.Tensor))
    return [tensor.dtype for tensor in tensors if tensor.is_floating_point()]


def _floats_now(node: Node) -> list[torch.dtype] | None:
    """The float dtypes of the op's results under the present settings, or None if it fails."""
    try:
        with graphs.on_examples(node.all_input_nodes):
            return _floats(graphs.evaluate(node, example))
    except (RuntimeError, AssertionError):
        return None


def _makes_floats(node: Node) -> bool:
    names_dtype = any(isinstance(a, torch.dtype) for a in (*node.args, *node.kwargs.values()))
    if names_dtype or not overload(node) or _floats(example(node.all_input_nodes)):
        return False
    return len(_floats(example(node))) == 1


def _mixes_precisions(node: Node) -> bool:
    dtypes = set(_floats(example([node, *node.all_input_nodes])))
    return len(dtypes) > 1 and not dtypes.isdisjoint(_AUTOCAST_DTYPES)


def _autocasts(node: Node, dtype: torch.dtype) -> bool:
    has_rule = overload(node).has_kernel_for_dispatch_key(torch.DispatchKey.AutocastCPU)
    return has_rule and _floats(example(node)) == [dtype] == _floats_now(node)
