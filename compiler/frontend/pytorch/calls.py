"""The torch op name and the source location of an FX node."""

import linecache
import re
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import torch
from torch.fx import Node
from xdsl.dialects.builtin import UNKNOWN_LOC, LocationAttr

from torchsmelt.dialects.diagnostics import file_location
from torchsmelt.frontend.pytorch.graphs import example, overload

_FRAME = re.compile(r'File "([^"<]+)", line (\d+)')
_TORCH_FOLDER = Path(torch.__file__).parent
_RENAMED = {"aten.sym_size.int": "aten.size.int", "aten.sym_numel": "aten.numel"}


def op_name(node: Node) -> str:
    if node.op != "call_function":
        return f"input {node.name}"
    if node.target is torch.ops.higher_order.with_effects:
        return f"torch.{node.args[1]}".removesuffix(".default")
    return f"torch.{schema_name(node)}"


def schema_name(node: Node) -> str:
    """Such as "aten.add.Scalar": FX passes a number for a tensor, and the dialect does not."""
    if not overload(node):
        owner = getattr(node.target, "namespace", "python")
        return f"{owner}.{getattr(node.target, '__name__', node.target)}"
    name = str(scalar_overload(node) or node.target).removesuffix(".default")
    return _RENAMED.get(name, name)


def location(node: Node) -> LocationAttr:
    return _location(node.meta.get("stack_trace") or "")


def is_number(argument: Any) -> bool:
    return isinstance(example(argument), (int, float, complex, *torch.types.py_sym_types))


def scalar_overload(node: Node) -> Any:
    """The overload that takes numbers just where the node passes them for tensors."""
    op = overload(node)
    given = zip(op._schema.arguments, node.args, strict=False)
    numbers = [p.name for p, value in given if is_number(value) and str(p.type) == "Tensor"]
    return _overload_with_scalars(op, tuple(numbers)) if numbers else None


@cache
def _overload_with_scalars(op: Any, names: tuple[str, ...]) -> Any:
    wanted = ["number" if p.name in names else str(p.type) for p in op._schema.arguments]
    for name in op.overloadpacket.overloads():
        candidate = getattr(op.overloadpacket, name)
        if [str(p.type) for p in candidate._schema.arguments] == wanted:
            return candidate
    return None


@lru_cache(maxsize=1024)
def _location(stack_trace: str) -> LocationAttr:
    """The innermost frame of the user's own code, or else of PyTorch's."""
    frames = _FRAME.findall(stack_trace)
    own = [frame for frame in frames if not Path(frame[0]).is_relative_to(_TORCH_FOLDER)]
    frames = own or frames
    if not frames:
        return UNKNOWN_LOC
    filename, line = frames[-1][0], int(frames[-1][1])
    text = linecache.getline(filename, line) if filename.endswith(".py") else ""
    return file_location(filename, line, len(text) - len(text.lstrip()) + 1)
