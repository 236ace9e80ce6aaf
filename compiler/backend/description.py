"""Reading a planned function into the plain data that the runtime needs, for any back end."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import DictionaryAttr, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, Operation, SSAValue

from torchsmelt.dialects.core import convention
from torchsmelt.dialects.core.arrays import Array
from torchsmelt.dialects.core.sizes import as_symbol, stride, symbols, total
from torchsmelt.dialects.diagnostics import Diagnostic, error_at
from torchsmelt.dialects.loop import BoundedOp, CheckOp, InvokingOp, LoopCallOp
from torchsmelt.dialects.memory import BufferType, SharingOp, buffer_type, literal_array
from torchsmelt.dialects.torch.literals import TensorLiteral
from torchsmelt.passes.general import functions
from torchsmelt.passes.memory import host
from torchsmelt.passes.memory.accesses import root_of
from torchsmelt.passes.memory.plan import live_steps, static_blocks
from torchsmelt.runtime.executable import CompiledBody, Failure, Launch
from torchsmelt.runtime.nesting import Nesting
from torchsmelt.runtime.signature import (
    ArgumentCheck,
    Binding,
    Intermediate,
    Parameter,
    Result,
    Signature,
)


class Generated(NamedTuple):
    """What a back end makes of a planned function."""

    text: str
    constants: Sequence[Array]

    finish: Callable[[], CompiledBody]
    """Compiles the text. The driver calls it on another thread, while it stores the weights."""


def signature_of(function: FuncOp) -> Signature:
    attributes = functions.argument_attributes(function)
    described = function.attributes.get(convention.NESTING)
    nesting = Nesting(described.data) if isinstance(described, StringAttr) else None
    parameters, state = _parameters(function, nesting.argument_names if nesting else ())
    bindings = tuple(_bindings(function, parameters))
    names = _dimension_names(function, parameters, bindings)
    return Signature(
        tuple(parameter._replace(dimension_names=names) for parameter in parameters),
        state,
        tuple(_results(function)),
        bindings,
        tuple(
            ArgumentCheck(check.margins.data, located(check, check.message.data))
            for check in host.leading_checks(function)
        ),
        next((slot for slot, marks in enumerate(attributes) if convention.ARENA in marks), None),
        tuple(static_blocks(function).values()),
        tuple(
            Intermediate(slot, buffer_type(function.args[slot]).nbytes, *steps)
            for slot, marks in enumerate(attributes)
            if (steps := live_steps(marks))
        ),
        nesting,
        names,
    )


def launches_of(function: FuncOp) -> tuple[Launch, ...]:
    """In the order of the text, which is also that of a profile's timers."""
    return tuple(
        Launch(
            op.callee,
            op.sources,
            op.flops,
            total(buffer_type(x).nbytes for x in op.operands if isinstance(x.type, BufferType)),
        )
        for op in function.walk()
        if isinstance(op, InvokingOp)
    )


def failure_of(op: Operation, message: str) -> Failure:
    names = tuple(s.name for s in symbols(*op.margins.data)) if isinstance(op, CheckOp) else ()
    is_raised = isinstance(op, LoopCallOp) and message == op.callee
    return Failure(located(op, message), isinstance(op, BoundedOp), names, is_raised)


def initial_state(function: FuncOp) -> Iterator[Array]:
    """A splat gives one element, so that a large empty cache is not kept a second time."""
    for argument, marks in zip(function.args, functions.argument_attributes(function), strict=True):
        if (literal := marks.get(convention.STATE)) is not None:
            type = BufferType.of(*convention.callers_type(argument.type, marks))
            array = literal_array(function, literal, type)
            is_splat = isinstance(literal, TensorLiteral) and literal.is_splat
            yield array.flat[:1] if is_splat else array


def located(op: Operation, message: str) -> str:
    position = Diagnostic(message, op.location).position
    return f"{position}: {message}" if position else message


def _name(marks: functions.Attributes) -> str | None:
    return given.data if isinstance(given := marks.get(convention.NAME), StringAttr) else None


def _dimension_names(
    function: FuncOp, parameters: Sequence[Parameter], bindings: Sequence[Binding]
) -> dict[str, str]:
    names = {
        symbol.name: f"{parameters[argument].name}.shape[{dimension}]"
        for symbol, argument, dimension in bindings
        if parameters[argument].name and as_symbol(parameters[argument].shape[dimension])
    }
    if isinstance(given := function.attributes.get(convention.DIMENSIONS), DictionaryAttr):
        names |= {key: x.data for key, x in given.data.items() if isinstance(x, StringAttr)}
    return names


def _parameters(
    function: FuncOp, paths: Sequence[str]
) -> tuple[tuple[Parameter, ...], tuple[Parameter, ...]]:
    """`paths` has the names of nested arguments."""
    parameters: list[Parameter] = []
    state: list[Parameter] = []
    for argument, marks in zip(function.args, functions.argument_attributes(function), strict=True):
        if not marks.keys().isdisjoint(convention.PLANNED):
            continue
        type = buffer_type(argument)
        name = paths[argument.index] if argument.index < len(paths) else _name(marks)
        if convention.STATE in marks:
            name = name or str(len(state))
            if any(other.name == name for other in state):
                raise error_at(function, f"two pieces of state are named {name!r}")
        elif state:
            raise error_at(function, "state must come after every other argument")
        elif name and any(other.name == name for other in parameters):
            name = None  # No keyword could tell the two apart.
        is_scalar, is_mutated = convention.SCALAR in marks, convention.MUTATED in marks
        demands = convention.UNSHARED in marks, convention.RequiredLayout.of(marks)
        alignment = _alignment(argument)
        (shape, dtype), order = convention.callers_type(type, marks), convention.order_of(marks)
        shape = convention.in_callers_order(shape, order)
        parameter = Parameter(
            shape, dtype, name, is_scalar, is_mutated, alignment, *demands, order=order
        )
        parameter = parameter._replace(is_replaceable=convention.REPLACEABLE in marks)
        (state if convention.STATE in marks else parameters).append(parameter)
    return tuple(parameters), tuple(state)


def _alignment(argument: BlockArgument) -> int:
    sharing: list[SSAValue] = [argument]
    widest = 1
    while sharing:
        value = sharing.pop()
        widest = max(widest, buffer_type(value).dtype.itemsize)
        sharing += [u.operation.result for u in value.uses if isinstance(u.operation, SharingOp)]
    return widest


def _results(function: FuncOp) -> Iterator[Result]:
    returned = functions.return_of(function).operands
    for value, marks in zip(returned, functions.result_attributes(function), strict=True):
        type, root = buffer_type(value), root_of(value)
        alias = host.integer(marks, convention.ALIAS)
        slot = root.index if isinstance(root, BlockArgument) and alias is None else None
        held, order = convention.callers_type(type, marks), convention.order_of(marks)
        yield Result(*held, convention.SCALAR in marks, alias, slot, _name(marks), order)


def _bindings(function: FuncOp, parameters: Sequence[Parameter]) -> Iterator[Binding]:
    """Bare symbols first, then those in sizes such as `2 * s0 + s1`, where one is left unknown."""
    sizes = [
        (argument, dimension, size)
        for argument, parameter in enumerate(parameters)
        for dimension, size in enumerate(parameter.shape)
        if not isinstance(size, int)
    ]
    sizes.sort(key=lambda entry: as_symbol(entry[2]) is None)
    unbound = set(symbols(*(size for _, _, size in sizes)))
    while unbound:
        count = len(unbound)
        for argument, dimension, size in sizes:
            match list(symbols(size) & unbound):
                case [symbol] if isinstance(stride(size, symbol), int):
                    unbound.remove(symbol)
                    yield Binding(symbol, argument, dimension)
        if len(unbound) == count:
            names = ", ".join(sorted(symbol.name for symbol in unbound))
            raise error_at(function, f"the sizes of the arguments do not determine {names}")
