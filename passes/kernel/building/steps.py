"""Turning each step of a trace into nodes of the graph."""

from collections.abc import Callable
from typing import Any

from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.size_syntax import without_bounds
from torchsmelt.dialects.core.sizes import Expr
from torchsmelt.dialects.semantics.facts import TensorFact
from torchsmelt.dialects.semantics.tracing import Step, Variable
from torchsmelt.passes.kernel.building import indexing, pointwise, reducing
from torchsmelt.passes.kernel.building.graph import Graph, Node

_FROM_ARGUMENTS: dict[str, Callable[..., Node]] = {
    "literal": pointwise.literal,
    "full": pointwise.full,
    "iota": pointwise.iota,
    "uniform": pointwise.uniform,
    "convert": pointwise.convert,
    "reshape": pointwise.reshape,
    "permute": pointwise.permute,
    "broadcast": pointwise.broadcast,
    "slice": pointwise.slice_,
    "flip": pointwise.flip,
    "pad": pointwise.pad,
}

_FROM_SHAPE_AND_ARGUMENTS: dict[str, Callable[..., Node]] = {
    "bitcast": indexing.bitcast,
    "concatenate": indexing.concatenate,
    "index": indexing.index,
    "scatter": indexing.scatter,
    "scan": indexing.scan,
    "argsort": indexing.argsort,
    "reduce": reducing.reduce,
    "arg_reduce": reducing.arg_reduce,
    "matmul": reducing.matmul,
    "convolution": reducing.convolution,
    "pool": reducing.pool,
}


def plain(value: Any) -> Any:
    """`value`, with sizes as the kernel dialect writes them."""
    if type(value) is tuple:
        return tuple(map(plain, value))
    return without_bounds(value) if isinstance(value, Expr) else value


def tensor_step(graph: Graph, step: Step, arguments: tuple[Any, ...]) -> Node:
    """The node of a step that gives a tensor, where `arguments` has nodes for its variables."""
    fact = step.result.fact
    assert isinstance(fact, TensorFact)
    if step.primitive in _FROM_ARGUMENTS:
        return _FROM_ARGUMENTS[step.primitive](graph, *arguments)
    if step.primitive in _FROM_SHAPE_AND_ARGUMENTS:
        return _FROM_SHAPE_AND_ARGUMENTS[step.primitive](graph, plain(fact.shape), *arguments)
    function, *operands = arguments
    held = step.arguments[1:]
    dtype = next(dtype for dtype in map(_tensor_dtype, reversed(held)) if dtype)
    nodes = (
        operand if _tensor_dtype(variable) else pointwise.number(graph, operand, dtype)
        for operand, variable in zip(operands, held, strict=True)
    )
    return pointwise.elementwise(graph, function, plain(fact.shape), *nodes)


def _tensor_dtype(held: object) -> DType | None:
    fact = held.fact if isinstance(held, Variable) else None
    return fact.dtype if isinstance(fact, TensorFact) else None
