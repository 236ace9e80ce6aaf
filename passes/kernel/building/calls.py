"""Ops whose body is an `@njit` function, as nodes of the graph."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import SSAValue

from torchsmelt.dialects import loop
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.scalar_types import scalar_type
from torchsmelt.dialects.core.sizes import Condition, Expr, Size, Truth
from torchsmelt.dialects.diagnostics import source_name
from torchsmelt.dialects.kernel.fourier import TRANSFORMS
from torchsmelt.dialects.kernel.lapack import ROUTINES
from torchsmelt.dialects.kernel.ops import KernelCallOp, set_sources
from torchsmelt.dialects.memory import BufferType
from torchsmelt.dialects.semantics import kernels, primitives
from torchsmelt.dialects.semantics.facts import Shape
from torchsmelt.dialects.semantics.kernels import BodyCall
from torchsmelt.dialects.semantics.primitives import dtype_of, is_tensor, shape_of
from torchsmelt.dialects.semantics.tracing import Step, Variable
from torchsmelt.passes.kernel.building.graph import (
    Edge,
    Graph,
    Node,
    Place,
    ReadPattern,
    Role,
    kernel_of,
    plain,
)

_NUMBER_DTYPES = {bool: DType.bool, int: DType.int64, float: DType.float64}

_THREADED_MATRIX = 128
"""From about this size LAPACK starts threads of its own, with which ours would compete."""


def truth_value(place: Place, truth: Truth) -> SSAValue:
    sides = [place.make(loop.IndexOp.of(size)) for size in (sizes.margin(truth), 0)]
    return place.make(loop.ApplyOp.of("ge", sides, scalar_type(DType.bool)))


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
        if isinstance(operand, Condition):
            return truth_value(place, operand)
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
    call.is_weight = False
    after = [Edge(call, ReadPattern.FROM_MEMORY)]
    results = [graph.add(Role.STORED, *type.data, after, store=lambda _: None) for type in types]
    return results


def _call(lowering: Any, step: Step, described: BodyCall, operands: Any, _: object) -> Any:
    numbers = (isinstance(x, Variable) and not is_tensor(x) for x in step.arguments[1])
    given = [
        RunTimeNumber(x) if is_number else x for x, is_number in zip(operands, numbers, strict=True)
    ]
    types = [BufferType.of(shape_of(part), dtype_of(part)) for part in step.parts]
    way = "binding" if described.binds else None
    attributes = {"arguments": described.pattern, "plugin": described.file}
    return add_call(lowering.graph, described.name, given, types, way, **attributes)


def _found_size(lowering: Any, step: Step, *_: object) -> None:
    lowering.boundaries.note_bound(step.result.fact)


@kernel_of(primitives.fourier, with_shape=True)
def fourier(graph: Graph, shape: Shape, x: Node, transform: str, length: Size) -> Node:
    operands, types = [TRANSFORMS.index(transform), x], [BufferType.of(shape, x.dtype)]
    return add_call(graph, f"fourier_{x.dtype.name}", operands, types, "by_rows")[0]


def _lapack(
    lowering: Any,
    step: Step,
    floats: Node,
    integers: Node,
    job: str,
    is_complex: bool,
    *dimensions: Size,
) -> Any:
    operands = [ROUTINES[job, is_complex].number, *dimensions, floats, integers]
    types = [BufferType.of(plain(shape_of(part)), dtype_of(part)) for part in step.parts]
    is_large = sizes.interval(sizes.maximum(*dimensions[:2]))[0] >= _THREADED_MATRIX
    return add_call(lowering.graph, "lapack", operands, types, None if is_large else "by_rows")


primitives.lapack.kernel = _lapack
kernels.call.kernel, kernels.found_size.kernel = _call, _found_size
