"""Ops whose body is an `@njit` function, as nodes of the graph."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import SSAValue

from torchsmelt.dialects import loop
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Expr
from torchsmelt.dialects.diagnostics import source_name
from torchsmelt.dialects.kernel.ops import KernelCallOp, set_sources
from torchsmelt.dialects.memory import BufferType
from torchsmelt.passes.kernel.building.graph import Edge, Graph, Node, Place, ReadPattern, Role

_NUMBER_DTYPES = {bool: DType.bool, int: DType.int64, float: DType.float64}


class RunTimeNumber(NamedTuple):
    """An operand that the body takes as a number, though it is a 0-d node here."""

    node: Node


def add_call(
    graph: Graph,
    function: str,
    operands: Sequence[Any],
    types: Sequence[BufferType],
    way: str | None = None,
    **attributes: str,
) -> list[Node]:
    """The results of a `kernel.call` on nodes, numbers and sizes."""
    held = [x.node if isinstance(x, RunTimeNumber) else x for x in operands]
    dense = {x: graph.dense(x) for x in held if isinstance(x, Node)}

    def value(place: Place, operand: Any) -> SSAValue:
        if isinstance(operand, Node):
            return dense[operand].value
        if isinstance(operand, RunTimeNumber):
            return place.make(loop.LoadOp.of(loop.Address(dense[operand.node].value, 0)))
        if isinstance(operand, Expr):
            return place.make(loop.IndexOp.of(operand))
        return place.make(loop.ScalarConstantOp.of(operand, _NUMBER_DTYPES[type(operand)]))

    def store(node: Node) -> None:
        op = KernelCallOp.of(function, [value(node.place, x) for x in operands], types, way)
        op.attributes.update({name: StringAttr(text) for name, text in attributes.items() if text})
        set_sources(op, [source_name(node.place.op).removeprefix("torch.")])
        for result, buffer in zip(results, node.place.add(op).results, strict=True):
            result.lives_in(buffer)

    # The symbols that it binds may be all that is used of it.
    role = Role.EFFECT if way == "binding" else Role.STORED
    edges = [Edge(node, ReadPattern.FROM_MEMORY) for node in dense.values()]
    call = graph.add(role, (), DType.bool, edges, store=store)
    results = [graph.given(type) for type in types]
    for result in results:
        result.edges = [Edge(call, ReadPattern.FROM_MEMORY)]
    return results
