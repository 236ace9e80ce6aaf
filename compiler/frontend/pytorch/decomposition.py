"""PyTorch's own decompositions, applied node by node to the ops that have no definition here."""

import operator
from collections.abc import Callable, Iterator
from functools import partial
from itertools import repeat
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch._higher_order_ops.flex_attention import math_attention
from torch._higher_order_ops.out_dtype import out_dtype_fallback
from torch.fx import Graph, Node

from torchsmelt.dialects.semantics.definitions import is_defined
from torchsmelt.frontend.pytorch import graphs, mutation, strides
from torchsmelt.frontend.pytorch.calls import schema_name
from torchsmelt.frontend.pytorch.graphs import aten, example_tensors, overload
from torchsmelt.frontend.pytorch.packed_weights import PACKED_OPS
from torchsmelt.frontend.pytorch.structure import STACKING, STACKS, is_structural
from torchsmelt.frontend.pytorch.values import dtype_of

_PASSING_ON = (operator.getitem, mutation.to_tensor, mutation.to_vtensor, mutation.overwrite)
_HIGHER_ORDER: dict[Any, Callable[..., Any]] = {
    torch.ops.higher_order.wrap_with_autocast: torch.ops.higher_order.wrap_with_autocast,
    torch.ops.higher_order.flex_attention: math_attention,
    torch.ops.higher_order.out_dtype: out_dtype_fallback,
}
"""Higher-order ops, and the functions by which eager runs them."""


def decompose(graph: Graph, in_progress: frozenset[Any] = frozenset()) -> None:
    """Expand each undefined op whose expansion can be compiled. The rest stay as they were."""
    for body in graphs.subgraphs(graph):
        decompose(body.meta["graph"], in_progress)
    for node in list(graph.nodes):
        # An expansion addresses its operands from where they start, wherever that is.
        strides.address_storage(node, knows_offsets=bool(in_progress))
        strides.factor_as_eager_does(node)
    for node in list(graph.nodes):
        if node.target in STACKING and STACKS not in node.kwargs:
            _allocate_stacks(node)
        elif node.target not in in_progress and not _is_known(node) and not _data_objection(node):
            _expand(node, in_progress | {node.target})
    graphs.drop_unused(graph)


def objections(node: Node, keep_undefined: bool = False) -> Iterator[tuple[Node, str]]:
    """Why the node, or one in its subgraphs, cannot be compiled."""
    if reason := _data_objection(node, keep_undefined):
        yield node, reason
    elif not (_is_known(node) or (keep_undefined and overload(node))):
        yield node, "this op is not supported"
    else:
        for operand in node.all_input_nodes:
            for inner in operand.meta["graph"].nodes if "graph" in operand.meta else ():
                yield from objections(inner, keep_undefined)


def _is_known(node: Node) -> bool:
    return is_structural(node) or bool(overload(node) and is_defined(schema_name(node)))


def _data_objection(node: Node, keep_undefined: bool = False) -> str | None:
    if node.op == "output" or node.target in _PASSING_ON:
        return None
    if strides.needs_strides(node):
        return "the op depends on strides that a compiled tensor does not have"
    if overload(node) and graphs.named_arguments(node).get("generator") is not None:
        return "an explicit generator is not supported"
    if any(operand.meta.get("writes_operands") for operand in node.all_input_nodes):
        return "writing to an operand of a branch, a loop or autocast is not supported"
    for tensor in (t for source in (node, *node.all_input_nodes) for t in example_tensors(source)):
        dtype = dtype_of(tensor.dtype)
        if dtype is None or not (dtype.is_compilable or keep_undefined):
            return f"tensors of dtype {tensor.dtype} are not supported"
        if tensor.is_nested:
            return "nested tensors are not supported"
        if tensor.layout != torch.strided:
            return "a sparse tensor must be a constant matrix in a product with a dense tensor"
        if tensor.device.type != "cpu":
            return f"tensors on the device {tensor.device} are not supported"
    return None


def _definitions(node: Node) -> Iterator[Callable[..., Any]]:
    """The functions by which PyTorch can express the node's op in others."""
    op = overload(node)
    if op is None:
        if node.target in _HIGHER_ORDER:
            yield _HIGHER_ORDER[node.target]
        return
    if op in PACKED_OPS:
        yield PACKED_OPS[op]
    if op._can_decompose():
        yield op.decompose
    if op in decomposition_table:
        yield decomposition_table[op]
    if op.namespace == "prims":
        yield op.impl_aten
    if op._opname.startswith("_foreach_"):
        yield partial(_for_each, op)


def _for_each(op: Any, *args: Any, **kwargs: Any) -> list[Any]:
    """The ops that optimisers apply to lists of tensors, one tensor at a time."""
    single = getattr(aten, op._opname.removeprefix("_foreach_"))
    rows = zip(*(a if isinstance(a, list) else repeat(a) for a in args), strict=False)
    if single in (aten.addcmul, aten.addcdiv) and len(args) > 3:
        return [single(*row[:3], value=row[3]) for row in rows]
    return [single(*row, **kwargs) for row in rows]


def _allocate_stacks(node: Node) -> None:
    """Give a `scan` or a `map` the tensors in which it stacks the results of its turns."""
    carried = len(graphs.example(node.args[1])) if node.target is torch.ops.higher_order.scan else 0
    stacks = graphs.example(node)[carried:]
    operands = [operand for operand in node.all_input_nodes if "graph" not in operand.meta]

    def allocate(_: object) -> list[torch.Tensor]:
        return [torch.zeros(x.shape, dtype=x.dtype) for x in stacks if x is not None]

    made = graphs.inline(graphs.trace(allocate, operands), operands, before=node)
    node.update_kwarg(STACKS, made)


def _expand(node: Node, in_progress: frozenset[Any]) -> None:
    operands = [operand for operand in node.all_input_nodes if "graph" not in operand.meta]
    for definition in _definitions(node):
        try:
            expansion = graphs.trace(partial(_apply, definition, node), operands)
        except Exception:  # A decomposition may decline its arguments in any way.
            continue
        decompose(expansion, in_progress)
        if not any(any(objections(step)) for step in expansion.nodes):
            graphs.replace(node, graphs.inline(expansion, operands, before=node))
            return


def _apply(definition: Callable[..., Any], node: Node, values: dict[Node, Any]) -> Any:
    def value_of(operand: Node) -> Any:
        return values[operand] if operand in values else operand.meta["attribute"]

    args, kwargs = torch.fx.map_arg((node.args, node.kwargs), value_of)
    result = definition(*args, **kwargs)
    if result is NotImplemented:
        raise NotImplementedError
    return result
