"""The verifier of a kernel's body, whether it was parsed or made by a pass."""

from collections.abc import Container

from xdsl.utils.exceptions import VerifyException

from torchsmelt.dialects.core import scalars, sizes
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Symbol
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.expressions import Expression
from torchsmelt.dialects.kernel.stages import LENGTH, START, Body, Span, Stage, shape_of
from torchsmelt.dialects.memory import BufferType


def verify_body(body: Body) -> None:
    written = {tensor for stage in body.stages for tensor in stage.written}
    _require(body.stages, "a body needs a stage")
    _require(written == {*body.outputs, *body.scratch}, "stages must write every out and tmp, only")
    fits = 0 <= body.shared <= min(len(stage.axes) for stage in body.stages)
    agree = len({stage.axes[: body.shared] for stage in body.stages}) == 1
    _require(fits and agree, f"the stages do not share their first {body.shared} axes")
    _require(not (body.shared and any(s.scan for s in body.stages)), "a scan cannot share axes")
    for output, source in body.initial:
        fits = output in body.outputs and source in body.inputs and source.type == output.type
        _require(fits, f"{output.name} cannot be {source.name}")
    for stage in body.stages:
        _verify_stage(stage, {*body.inputs, *written})
        if ordered := stage.ordered.intersection(stage.axes[: body.shared]):
            _require(_keeps_totals(stage, ordered), "only a running total orders a shared axis")
    if body.span:
        _verify_span(body, body.span)


def _keeps_totals(stage: Stage, along: frozenset[Symbol]) -> bool:
    match stage.stores:
        case ((target, ex.Apply(function="add", arguments=(so_far, _))),) if so_far is target:
            return not stage.reduced and along == stage.ordered - target.symbols
    return False


def _verify_span(body: Body, span: Span) -> None:
    opening = body.stages[0]
    rows = shape_of(opening.axes[: body.shared])
    for tensor, dtype in zip(span[:3], (DType.int64, DType.int64, DType.bool), strict=True):
        fits = tensor in body.scratch and tensor.type == BufferType.of(rows, dtype)
        _require(fits, "a span takes tmp tensors of si64, si64 and i1 over the shared axes")
    _require(set(opening.written) == {span.first, span.end}, "the first stage must write the span")
    shapes = (size for slot in body.scratch for size in slot.type.shape)
    early = sizes.symbols(span.columns, *shapes, *shape_of(opening.axes), *opening.index_arithmetic)
    _require(early.isdisjoint((START, LENGTH)), "the span is used before it is known")


def _verify_stage(stage: Stage, declared: Container[ex.TensorRef]) -> None:
    reductions = sum(isinstance(node, ex.Reduce) for node in stage.nodes)
    _require(stage.stores, "a stage must store something")
    _require(reductions == bool(stage.reduced), "a stage has one reduce if it has axes `over`")
    if scans := sum(isinstance(node, ex.Scan) for node in stage.nodes):
        is_alone = scans == 1 and not (stage.reduced or stage.tile)
        _require(is_alone and stage.ordered, "a scan needs an ordered axis, and a stage to itself")
    _require(not stage.tile or min(stage.tile) > 0, "a tile cannot be empty")
    for node in stage.nodes:
        _verify_node(node, declared)
    _verify_reach(stage)
    for target, value in stage.stores:
        message = f"a tensor of {target.dtype} cannot hold {value.dtype}"
        _require(target.dtype is value.dtype, message)
    outside = [part for store in stage.stores for part in store]
    seen = {stage.reduction, *outside}
    while stage.reduced and outside:
        if (node := outside.pop()) is not stage.reduction:
            is_clear = sizes.symbols(*node.sizes).isdisjoint(stage.reduced)
            _require(is_clear, "an axis `over` is used outside the reduce")
            outside += set(node.operands) - seen
            seen.update(node.operands)


def _verify_reach(stage: Stage) -> None:
    """Refuse an offset that is sure to leave its tensor."""
    axes = (*stage.axes, *stage.reduced)
    if not all(isinstance(axis.extent, int) and axis.extent > 0 for axis in axes):
        return
    for node in stage.nodes:
        if not isinstance(node, ex.Element) or node.guard or node.displacement:
            continue
        # The bounds of an offset are reached only if it is linear in the axes.
        is_linear = all(isinstance(sizes.stride(node.offset, axis), int) for axis in axes)
        if is_linear and sizes.symbols(node.offset) <= set(axes):
            length = sizes.product(ex.type_of(node.tensor).shape)
            for end in map(int, sizes.interval(node.offset)):
                fits = end >= 0 and (end < length) is not False
                _require(fits, f"an offset reaches element {end} of a tensor of {length}")


def _verify_node(node: Expression, declared: Container[ex.TensorRef]) -> None:
    dtypes = [operand.dtype for operand in node.operands]
    match node:
        case ex.Apply():
            if fault := scalars.misuse(node.function, dtypes, node.dtype):
                raise VerifyException(fault)
        case ex.Bounded():
            _require(dtypes == [DType.int64], "a bounded value must be si64")
        case ex.Assertion():
            _require(dtypes == [DType.bool], "an asserted value must be i1")
        case ex.Element(tensor=ex.Slot(name=name, type=type)) if node.tensor in declared:
            rank = len(type.shape)
            _require(len(node.indices) == rank, f"{name} needs {rank} indices")
            _require(dtypes in ([], [DType.int64]), "a displacement must be si64")
        case ex.Element():
            raise VerifyException("the body uses a tensor that it does not declare")


def _require(holds: object, message: str) -> None:
    if not holds:
        raise VerifyException(message)
