"""Splitting a graph of `torch.compile` into parts that are compiled and parts that run in eager.

A program's results are dense and own their memory. So parts pass each other only such tensors, and
each part takes for itself the views that it reads, with the strides and offsets that eager gives.
"""

import operator
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field
from itertools import groupby

import torch
from torch._functorch._aot_autograd.descriptors import InputMutationAOTOutput
from torch.fx import Graph, Node

from torchsmelt.frontend.pytorch import decomposition, graphs, mutation
from torchsmelt.frontend.pytorch.backend.layouts import is_dense
from torchsmelt.frontend.pytorch.backend.writes import partly_written_inputs
from torchsmelt.frontend.pytorch.calls import op_name, schema_name
from torchsmelt.frontend.pytorch.graphs import aten, example, example_tensors

Report = Callable[[str], None]
"""Tells the user why something runs in eager."""


@dataclass
class Part:
    """Nodes that run together. `graph` computes `outputs` from `inputs`, if they are compiled."""

    nodes: list[Node]
    inputs: list[Node]
    outputs: list[Node]
    graph: Graph | None = None
    overwritten: dict[Node, Node] = field(default_factory=dict)
    """For some outputs, the input that is updated in place."""


def partition(graph: Graph, plugin_ops: Container[str], report: Report) -> list[Part]:
    """The parts in order. Each op that cannot be compiled is reported."""
    graphs.drop_unused(graph)
    for node in _calls(graph.nodes):
        if _is_item(node) and node.all_input_nodes[0].op == "call_function":
            # A sequence cannot pass between a program and eager, so its items are taken at once.
            node.all_input_nodes[0].append(node)
    eager: set[Node] = set()
    while True:
        parts = _split(graph, _closed(graph, eager))
        refused = {n for part in parts for n in _decompose(part, plugin_ops, report)}
        if not refused:
            return parts
        eager |= refused


def _calls(nodes: Iterable[Node]) -> list[Node]:
    return [node for node in nodes if node.op == "call_function"]


def _closed(graph: Graph, refused: set[Node]) -> set[Node]:
    """Add the ops that make a tensor with gaps or an offset which eager code can see."""
    eager, output = set(refused), graph.output_node()
    described = zip(graphs.results(graph), output.meta.get("desc") or (), strict=False)
    # AOTAutograd only copies the new contents of an input.
    copied = {node for node, kind in described if isinstance(kind, InputMutationAOTOutput)}
    seen = set(output.all_input_nodes) - copied
    for node in reversed(_calls(graph.nodes)):
        is_view = node in seen and bool(mutation.viewed(node))
        if node in seen and not is_view and not all(map(is_dense, example_tensors(node))):
            eager.update([node, *node.all_input_nodes[:1]] if _is_item(node) else [node])
        if node in eager or is_view:
            seen.update(node.all_input_nodes)
    for item in filter(_is_item, _calls(graph.nodes)):
        if item.args[0] in eager:
            eager.add(item)
    return eager


def _is_item(node: Node) -> bool:
    return node.target is operator.getitem


def _split(graph: Graph, eager: set[Node]) -> list[Part]:
    calls = _calls(graph.nodes)
    written = partly_written_inputs(graph)
    views = {node for node in calls if node not in eager and mutation.viewed(node)} - written.keys()
    placed = (node for node in calls if node not in views)
    runs = [(in_eager, list(run)) for in_eager, run in groupby(placed, eager.__contains__)]
    runs.append((True, [node for node in graph.output_node().all_input_nodes if node in views]))
    needed, parts = set(graph.output_node().all_input_nodes), []
    for in_eager, run in reversed(runs):
        outputs = [node for node in run if node in needed]
        nodes = _with_views(run, views)
        reads = dict.fromkeys(read for node in nodes for read in node.all_input_nodes)
        inside = set(nodes)
        part = Part(nodes, [read for read in reads if read not in inside], outputs)
        # Arithmetic on sizes alone is quicker done than compiled.
        if not in_eager and any(map(example_tensors, run)):
            part.overwritten = _overwritten(part, written, needed)
            part.graph = _extracted(part)
        needed.update(part.inputs)
        parts.append(part)
    return parts[::-1]


def _overwritten(part: Part, written: dict[Node, Node], needed: set[Node]) -> dict[Node, Node]:
    """Those of `written` whose old contents nothing reads after the part."""
    own = {new: written[new] for new in part.outputs if written.get(new) in part.inputs}
    read = set(map(mutation.root_of, needed)) if own else ()
    return {new: old for new, old in own.items() if old not in read}


def _with_views(nodes: Iterable[Node], views: set[Node]) -> list[Node]:
    """The nodes in order, with the views and the constants that they read."""
    found, pending = set(), list(nodes)
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += [read for read in node.all_input_nodes if read in views or _is_fixed(read)]
    return sorted(found)


def _is_fixed(node: Node) -> bool:
    """A tensor that the code spells out cannot change between calls, and one that it names can."""
    is_literal = all(user.target is aten.lift_fresh_copy.default for user in node.users)
    return node.op == "get_attr" and (is_literal or "graph" in node.meta)


def _extracted(part: Part) -> Graph:
    graph = Graph()
    copies = {read: graph.placeholder(read.name) for read in part.inputs}
    for read, copy in copies.items():
        copy.meta["val"] = example(read)
    # A view back to an input's shape must be seen to have that shape, to be made in its place.
    numbers = {str(example(x)): x for x in part.inputs if isinstance(example(x), torch.SymInt)}
    for old in part.overwritten.values():
        for dim, size in enumerate(example(old).shape):
            if number := numbers.pop(str(size), None):
                copies[number] = graphs.call(graph, aten.sym_size.int, [copies[old], dim], size)
    for node in part.nodes:
        copies[node] = graph.node_copy(node, copies.__getitem__)
    graph.output([copies[node] for node in part.outputs])
    return graph


def _decompose(part: Part, plugin_ops: Container[str], report: Report) -> set[Node]:
    """Decompose the part's graph, and return the nodes that cannot be compiled even so."""
    if part.graph is None:
        return set()
    originals = dict(zip(_calls(part.graph.nodes)[::-1], _calls(part.nodes)[::-1], strict=False))
    decomposition.decompose(part.graph)
    refused: set[Node] = set()
    for node in _calls(part.graph.nodes):
        for culprit, reason in decomposition.objections(node, schema_name(node) in plugin_ops):
            report(f"{op_name(culprit)}: {reason}")
            refused.update([originals[node]] if node in originals else originals.values())
    return refused
