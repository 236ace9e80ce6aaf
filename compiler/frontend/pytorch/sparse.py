"""Products with a constant sparse matrix, as dense ops on its indices and values."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch.fx import Graph, Node

from torchsmelt.frontend.pytorch import graphs
from torchsmelt.frontend.pytorch.graphs import aten, example, overload


class SparseEntries(NamedTuple):
    rows: torch.Tensor
    columns: torch.Tensor
    values: torch.Tensor
    shape: tuple[int, ...]

    def t(self) -> "SparseEntries":
        return SparseEntries(self.columns, self.rows, self.values, self.shape[::-1])


def _product(a: Any, b: Any) -> torch.Tensor:
    """Each stored entry adds a multiple of one row of the dense side to one row of the result."""
    matrix, dense, dim = (a, b, -min(b.ndim, 2)) if isinstance(a, SparseEntries) else (b.t(), a, -1)
    dense = dense.movedim(dim, 0)
    shares = dense.index_select(0, matrix.columns) * matrix.values.view(-1, *[1] * (dense.ndim - 1))
    zeros = dense.new_zeros((matrix.shape[0], *dense.shape[1:]))
    result: torch.Tensor = zeros.index_add(0, matrix.rows, shares).movedim(0, dim)
    return result


def _added_product(x: torch.Tensor, a: Any, b: Any, beta: Any = 1, alpha: Any = 1) -> Any:
    return _product(a, b) * alpha + (x * beta if beta != 0 else 0)


def _linear(x: Any, weight: Any, bias: torch.Tensor | None = None) -> torch.Tensor:
    return _product(x, weight.t()) + (0 if bias is None else bias)


_PRODUCTS: dict[Any, Callable[..., torch.Tensor]] = {
    **{op.default: _product for op in (aten.mm, aten.mv, aten.matmul, aten._sparse_mm)},
    **{op.default: _added_product for op in (aten.addmm, aten.addmv, aten._sparse_addmm)},
    aten.linear.default: _linear,
}


def expand_sparse_constants(graph: Graph, constants: Mapping[Node, torch.Tensor]) -> None:
    """Evaluate each op on sparse constants alone, and rewrite each product with one."""
    known = {node: tensor for node, tensor in constants.items() if _is_sparse(tensor)}
    for node in list(graph.nodes):
        sparse = [operand for operand in node.all_input_nodes if operand in known]
        if not (sparse and overload(node) and torch.is_tensor(example(node))):
            continue
        is_random = torch.Tag.nondeterministic_seeded in overload(node).tags
        if sparse == node.all_input_nodes and not is_random:
            with torch.no_grad():
                known[node] = graphs.evaluate(node, known.__getitem__)
            if not _is_sparse(known[node]):
                graphs.replace(node, _constant(known.pop(node), node))
        elif node.target in _PRODUCTS and len(sparse) == 1 and known[sparse[0]].ndim == 2:
            _expand_product(node, sparse[0], known[sparse[0]])
    graphs.drop_unused(graph)


def _is_sparse(tensor: torch.Tensor) -> bool:
    return tensor.layout != torch.strided and tensor.is_cpu and not tensor.is_nested


def _constant(tensor: torch.Tensor, user: Node) -> Node:
    with user.graph.inserting_before(user):
        constant = user.graph.create_node("get_attr", f"{user.name}_constant")
    with graphs.on_examples([user]):
        constant.meta["val"] = torch.empty(tensor.shape, dtype=tensor.dtype)
    constant.meta["attribute"] = tensor.clone()
    return constant


def _expand_product(node: Node, operand: Node, matrix: torch.Tensor) -> None:
    others = [each for each in node.all_input_nodes if each is not operand]
    examples = (tensor for each in others for tensor in graphs.example_tensors(each))
    is_summand = _PRODUCTS[node.target] is _added_product and node.args[0] is operand
    if is_summand or matrix.dense_dim() or any(map(_is_sparse, examples)):
        return
    matrix = matrix.detach().to_sparse(layout=torch.sparse_coo).coalesce()
    parts = [_constant(part, node) for part in (*matrix.indices(), matrix.values())]

    def apply(values: dict[Node, Any]) -> torch.Tensor:
        rows, columns, entries = map(values.__getitem__, parts)
        values[operand] = SparseEntries(rows, columns, entries, tuple(matrix.shape))
        args, kwargs = torch.fx.map_arg((node.args, node.kwargs), values.__getitem__)
        return _PRODUCTS[node.target](*args, **kwargs)

    steps = graphs.trace(apply, [*parts, *others])
    graphs.replace(node, graphs.inline(steps, [*parts, *others], before=node))
