"""The primitive that repeats steps, so that a recurrence need not be unrolled."""

from collections.abc import Callable, Sequence
from typing import Any, cast

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.sizes import Size, Symbol
from torchsmelt.dialects.semantics.facts import TensorFact
from torchsmelt.dialects.semantics.primitive_record import TorchCall, primitive
from torchsmelt.dialects.semantics.primitives.basic import dtype_of, shape_of
from torchsmelt.dialects.semantics.tracing import Trace, Variable, active_tracer

Variables = tuple[Variable, ...]


def _loop_value(count: int, index: Symbol, body: Callable[..., Any], carried: Any) -> Any:
    for position in range(count):
        carried = body(position, *carried)
    return carried


def _spell_loop(count: Size, index: Symbol, body: Trace, first: Variables) -> TorchCall:
    return TorchCall("prim.Loop", count, True, *first)


@primitive(_loop_value, _spell_loop)
def loop(count: Size, body: Callable[..., Sequence[Variable]], first: Variables) -> Variables:
    """The step holds the trace of `body`, whose results have the facts of `first`."""
    tracer = active_tracer()
    facts = tuple(TensorFact(shape_of(x), dtype_of(x)) for x in first)
    index = tracer.symbols.fresh(0, max(sizes.interval(count)[1] - 1, 0))
    carried = tuple(map(Variable, facts))
    with tracer.nested():
        results = tuple(body(index, *carried))
        trace = Trace((index, *carried), tracer.steps_for(results), results)
    arguments = (count, cast(Symbol, sizes.as_symbol(index)), trace, first)
    return tracer.record_several(loop, arguments, facts)
