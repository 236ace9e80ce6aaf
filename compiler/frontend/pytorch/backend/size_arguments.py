"""Reading sizes from the tensors that have them.

Dynamo passes each dynamic size a second time, as a number. Left so, a view by those numbers would
have sizes unrelated to its operand's, and every index would take a division.
"""

import operator
from functools import reduce
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.utils._sympy.functions import FloorDiv

from torchsmelt.frontend.pytorch import graphs
from torchsmelt.frontend.pytorch.graphs import aten, example


def measure_size_arguments(graph: Graph) -> None:
    """Compute from the tensors' shapes each number among the arguments that they determine."""
    inputs = graphs.placeholders(graph)
    dims = {
        size.node.expr: (node, dim)
        for node in reversed(inputs)
        if isinstance(example(node), torch.Tensor)
        for dim, size in enumerate(example(node).shape)
        if isinstance(size, torch.SymInt) and not size.node.expr.is_Integer
    }

    def can_measure(size: Any) -> bool:
        is_arithmetic = size.is_Add or size.is_Mul or isinstance(size, FloorDiv)
        return (
            size in dims or size.is_Integer or (is_arithmetic and all(map(can_measure, size.args)))
        )

    def call(function: Any, *operands: Node | int) -> Node:
        values = (example(x) if isinstance(x, Node) else x for x in operands)
        return graphs.call(graph, function, operands, function(*values))

    def measured(size: Any) -> Node | int:
        if size in dims:
            node, dim = dims[size]
            return graphs.call(graph, aten.sym_size.int, (node, dim), example(node).size(dim))
        if size.is_Integer:
            return int(size)
        function = (
            operator.add if size.is_Add else operator.mul if size.is_Mul else operator.floordiv
        )
        return reduce(lambda left, right: call(function, left, right), map(measured, size.args))

    first = next(node for node in graph.nodes if node.op != "placeholder")
    for node in inputs:
        size = example(node).node.expr if isinstance(example(node), torch.SymInt) else None
        if size is not None and not size.is_Integer and can_measure(size):
            with graph.inserting_before(first):
                found = measured(size)
            assert isinstance(found, Node)
            node.replace_all_uses_with(found)
