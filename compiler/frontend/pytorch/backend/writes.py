"""The writes in a graph of Dynamo's that AOTAutograd would remove wrongly, or at too high a price.

It takes a dropout that does nothing for a copy, zeroes what a write through `unfold` does not
cover, and may give a written tensor other strides than an `as_strided` of it counts on. And it
copies all of an input to change a part, unless the new contents that it gets are that very input.
"""

import inspect
import operator
from collections import Counter
from typing import Any

import torch
from torch._functorch._aot_autograd.descriptors import InputMutationAOTOutput, PlainAOTOutput
from torch.fx import Graph, GraphModule, Node
from torch.nn import functional

from torchsmelt.frontend.pytorch import graphs, mutation
from torchsmelt.frontend.pytorch.strides import is_row_major

_DROPOUTS = (
    *(functional.dropout, functional.dropout1d, functional.dropout2d, functional.dropout3d),
    *(functional.alpha_dropout, functional.feature_alpha_dropout),
)
_PARTIAL_WRITES = {
    *("slice_scatter", "select_scatter", "diagonal_scatter", "as_strided_scatter"),
    *("index_put", "_index_put_impl", "_unsafe_index_put", "index_copy", "index_add"),
    *("index_fill", "index_reduce", "scatter", "scatter_add", "scatter_reduce", "put"),
}


def prepare_writes(module: GraphModule) -> str | None:
    """Respell what AOTAutograd traces badly. Tell why the graph must run in eager, if it must."""
    tensors = filter(_is_tensor, module.graph.nodes)
    storages = {node: _example(node).untyped_storage()._cdata for node in tensors}
    for node in [node for node in storages if _is_idle_dropout(node)]:
        operand, copy = node.all_input_nodes[0], storages[node]
        storages = {n: storages[operand] if s == copy else s for n, s in storages.items()}
        node.replace_all_uses_with(operand)
        module.graph.erase_node(node)
    for node in module.graph.find_nodes(op="call_method", target="fill_diagonal_"):
        _fill_through_a_view(node)
    module.recompile()
    written = [target for node in module.graph.nodes for target in _written(node)]
    for node in module.graph.nodes:
        name = node.target if node.op == "call_method" else getattr(node.target, "__name__", "")
        if name == "unfold" and any(_is_view_of(t, node, storages) for t in written):
            return "AOTAutograd cannot express a write through unfold"
        if name.startswith("as_strided"):
            storage = storages.get(node.all_input_nodes[0])
            targets = [_example(t) for t in written if storages[t] == storage]
            given = (n for n in storages if n.op == "placeholder")
            inputs = [_example(n) for n in given if storages[n] == storage]
            if targets and not all(map(is_row_major, targets + inputs)):
                return "AOTAutograd does not keep the strides of a written tensor for as_strided"
    return None


def partly_written_inputs(graph: Graph) -> dict[Node, Node]:
    """The results of AOTAutograd's graph that may take an input's memory, each with that input.

    Neither may be kept for the backward pass. A plain result that shows one is the input in eager.
    """
    described = zip(graphs.results(graph), graph.output_node().meta.get("desc") or (), strict=False)
    results = [(result, kind) for result, kind in described if isinstance(result, Node)]
    hidden = (result for result, kind in results if not isinstance(kind, PlainAOTOutput))
    shown = Counter(map(mutation.root_of, hidden))
    found = {}
    for new, kind in results:
        if isinstance(kind, InputMutationAOTOutput):
            old = mutation.root_of(new)
            while (op := graphs.overload(old)) and op._opname in _PARTIAL_WRITES:
                old = mutation.root_of(old.all_input_nodes[0])
            is_input = old.op == "placeholder" and old.meta.get("desc") == kind.mutated_input
            if is_input and not shown[old] and shown[mutation.root_of(new)] == 1:
                found[new] = old
    return found


def _fill_through_a_view(fill: Node) -> None:
    """PyTorch addresses a diagonal by the storage's offset, which for an input nothing guards."""
    matrix, *values = fill.args
    never_wraps = len(values) == 1 and not fill.kwargs
    if isinstance(matrix, Node) and _example(matrix).ndim == 2 and never_wraps:
        with fill.graph.inserting_before(fill):
            diagonal = fill.graph.call_method("diagonal", (matrix,))
        fill.replace_all_uses_with(matrix)
        fill.target, fill.args = "fill_", (diagonal, *values)


def _example(node: Node) -> Any:
    return node.meta.get("example_value")


def _is_tensor(node: Node) -> bool:
    value = _example(node)
    return isinstance(value, torch._subclasses.FakeTensor) and value.layout == torch.strided


def _is_idle_dropout(node: Node) -> bool:
    if node.target not in _DROPOUTS or not _is_tensor(node.all_input_nodes[0]):
        return False
    call = inspect.signature(node.target).bind(*node.args, **node.kwargs)
    call.apply_defaults()
    return call.arguments["training"] is False or call.arguments["p"] == 0


def _written(node: Node) -> list[Node]:
    """An in-place or `out` op returns the very example that it was given, with a new version."""
    operands = list(filter(_is_tensor, node.all_input_nodes))
    if node.target is operator.setitem:
        return operands[:1]
    result = _example(node)
    return [each for each in operands if _example(each) is result and result._version]


def _is_view_of(node: Node, base: Node, storages: dict[Node, int]) -> bool:
    pending, seen = [node], {node}
    while pending:
        # A sequence of views has no storage of its own.
        operands = set(pending.pop().all_input_nodes) - seen
        pending += [each for each in operands if storages.get(each) in (None, storages[node])]
        seen |= operands
    return base in seen and storages.get(base) == storages[node]
