"""The `smelt` backend of `torch.compile`.

AOTAutograd hands over a graph without mutation for inference, or one each for the forward and the
backward pass. Every run of nodes that can be compiled becomes a program; the rest run in eager.
"""

import operator
import warnings
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch.fx import Graph, GraphModule, Node, map_arg

import torchsmelt
from torchsmelt.dialects.diagnostics import CompileError
from torchsmelt.frontend.pytorch import graphs, mutation
from torchsmelt.frontend.pytorch.calls import op_name
from torchsmelt.frontend.pytorch.decomposition import decompose, memory_order, objections
from torchsmelt.frontend.pytorch.graphs import example
from torchsmelt.frontend.pytorch.translation import translate
from torchsmelt.runtime.arguments import as_tensor

__all__ = ["EagerFallbackWarning", "backend"]

Step = Callable[[dict[Node, Any]], None]
"""Adds the values of some nodes, given those of the nodes before them."""


class EagerFallbackWarning(UserWarning):
    """An op runs in eager PyTorch, because it cannot be compiled."""


def backend(
    module: GraphModule,
    examples: Sequence[Any],
    options: dict[str, Any] | None = None,
    mode: str | None = None,
) -> Any:
    """`options` are keywords of `torchsmelt.compile`, such as `threads`. Modes are all alike."""
    reported: set[str] = set()

    def report(message: str) -> None:
        if message not in reported:
            reported.add(message)
            warnings.warn(f"{message}; it runs in eager PyTorch", EagerFallbackWarning, 2)

    def compiler(functional: GraphModule, _: Sequence[Any]) -> Callable[[list[Any]], Any]:
        return _runner(graphs.editable_copy(functional), options or {}, report)

    return aot_autograd(fw_compiler=compiler, keep_inference_input_mutations=False)(
        module, examples
    )


def _runner(
    graph: Graph, options: dict[str, Any], report: Callable[[str], None]
) -> Callable[[list[Any]], Any]:
    decompose(graph)
    eager = _move_returned_views_last(graph)
    graphs.drop_unused(graph)
    for node in _calls(graph):
        if node.target is operator.getitem:
            # A sequence cannot pass between a program and eager, so its items are taken at once.
            node.all_input_nodes[0].append(node)
            eager |= {node} if node.args[0] in eager else set()
        elif node not in eager:
            for culprit, reason in objections(node):
                report(f"{op_name(culprit)}: {reason}")
                eager.add(node)
    steps: list[Step] = []
    for in_eager, group in groupby(_calls(graph), eager.__contains__):
        run = list(group)
        try:
            steps.append(_in_eager(run) if in_eager else _compiled(run, options))
        except CompileError as error:
            report(error.diagnostics[0].message)
            steps.append(_in_eager(run))
    inputs, outputs = graphs.placeholders(graph), graphs.results(graph)
    attributes = {node: node.meta["attribute"] for node in graph.find_nodes(op="get_attr")}

    def call(arguments: list[Any]) -> Any:
        values = attributes | dict(zip(inputs, arguments, strict=True))
        arguments.clear()
        for step in steps:
            step(values)
        return list(map_arg(outputs, values.__getitem__))

    call._boxed_call = True  # type: ignore[attr-defined]
    return call


def _calls(graph: Graph) -> list[Node]:
    return [node for node in graph.nodes if node.op == "call_function"]


def _move_returned_views_last(graph: Graph) -> set[Node]:
    """A program's results own their memory, so the views that callers expect are taken in eager."""
    output = graph.output_node()
    moved: dict[Node, Node] = {}

    def move(node: Node) -> Node:
        if node not in moved and mutation.viewed(node):
            moved[node] = graph.node_copy(node, move)
        return moved.get(node, node)

    with graph.inserting_before(output):
        graphs.rewire(output, move)
    return set(moved.values())


def _in_eager(nodes: list[Node]) -> Step:
    def step(values: dict[Node, Any]) -> None:
        for node in nodes:
            values[node] = graphs.evaluate(node, values.__getitem__)

    return step


def _compiled(nodes: list[Node], options: dict[str, Any]) -> Step:
    inside = set(nodes)
    reads = dict.fromkeys(read for node in nodes for read in node.all_input_nodes)
    inputs = [read for read in reads if read not in inside and read.op != "get_attr"]
    outputs = [node for node in nodes if not inside.issuperset(node.users)]
    part = Graph()
    copies = {read: part.placeholder(read.name) for read in inputs}
    for read, copy in copies.items():
        copy.meta["val"] = example(read)
    for node in (*(read for read in reads if read.op == "get_attr"), *nodes):
        copies[node] = part.node_copy(node, copies.__getitem__)
    part.output([copies[node] for node in outputs])
    program = torchsmelt.compile(translate(part), **options)
    restorers = [_restorer(example(node)) for node in outputs]

    def step(values: dict[Node, Any]) -> None:
        returned = program(*(values[node] for node in inputs))
        results = [returned] if len(outputs) == 1 else returned or ()
        for node, restore, result in zip(outputs, restorers, results, strict=True):
            values[node] = restore(result)

    return step


def _restorer(expected: Any) -> Callable[[Any], Any]:
    """Later graphs were traced for the strides that eager gives this result."""
    if not isinstance(expected, torch.Tensor):
        return lambda number: number
    order = memory_order(expected)

    def restore(result: Any) -> torch.Tensor:
        # A program that takes no tensors answers in numpy.
        tensor = result if isinstance(result, torch.Tensor) else as_tensor(result)
        if order == sorted(order):
            return tensor
        return torch.empty_permuted(tensor.shape, order, dtype=tensor.dtype).copy_(tensor)

    return restore
