"""What a planned function takes and gives, as plain data that outlives the IR."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.dialects.builtin import StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, Operation, SSAValue

from torchsmelt.dialects.core.arrays import Array
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Size, Symbol, as_symbol, format_sizes, stride, symbols
from torchsmelt.dialects.diagnostics import Diagnostic, error_at
from torchsmelt.dialects.memory import SharingOp, buffer_type, literal_array
from torchsmelt.dialects.torch.literals import TensorLiteral
from torchsmelt.passes.general.functions import (
    argument_attributes,
    result_attributes,
    return_of,
)
from torchsmelt.passes.memory import host
from torchsmelt.passes.memory.accesses import root_of
from torchsmelt.passes.memory.placement import Block
from torchsmelt.passes.memory.plan import live_steps, static_blocks
from torchsmelt.runtime import nesting
from torchsmelt.runtime.nesting import Nesting


class Parameter(NamedTuple):
    """An argument of the caller's, or a piece of state."""

    shape: tuple[Size, ...]
    dtype: DType
    name: str | None
    is_scalar: bool
    is_mutated: bool

    alignment: int
    """More than the dtype's own if the function views the bytes as a wider dtype."""

    def __str__(self) -> str:
        return scalar_name(self.dtype) if self.is_scalar else describe(self.dtype.name, self.shape)


class Result(NamedTuple):
    """A result is an argument, lies in a slot that the caller fills, or comes from the heap."""

    shape: tuple[Size, ...]
    dtype: DType
    is_scalar: bool
    alias: int | None
    slot: int | None


class Intermediate(NamedTuple):
    """A buffer that is placed in the arena when its size is known."""

    slot: int
    nbytes: Size
    first: int
    last: int


class Binding(NamedTuple):
    """A dimension of an argument from whose size a symbol follows."""

    symbol: Symbol
    argument: int
    dimension: int


class Check(NamedTuple):
    margins: tuple[Size, ...]
    message: str


@dataclass(frozen=True)
class Signature:
    """The function's arguments are numbered slots: parameters, then state, then planned storage."""

    parameters: tuple[Parameter, ...]
    state: tuple[Parameter, ...]
    results: tuple[Result, ...]
    bindings: tuple[Binding, ...]
    checks: tuple[Check, ...]
    arena_slot: int | None
    static: tuple[Block, ...]
    dynamic: tuple[Intermediate, ...]
    nesting: Nesting | None

    @classmethod
    def of(cls, function: FuncOp) -> Signature:
        attributes = argument_attributes(function)
        parameters, state = _parameters(function)
        return cls(
            parameters,
            state,
            tuple(_results(function)),
            tuple(_bindings(function, parameters)),
            tuple(
                Check(check.margins.data, located(check, check.message.data))
                for check in host.leading_checks(function)
            ),
            next((slot for slot, marks in enumerate(attributes) if host.ARENA in marks), None),
            tuple(static_blocks(function).values()),
            tuple(
                Intermediate(slot, buffer_type(function.args[slot]).nbytes, *steps)
                for slot, marks in enumerate(attributes)
                if (steps := live_steps(marks))
            ),
            _nesting(function),
        )

    def label(self, argument: int) -> str:
        name = self.parameters[argument].name
        return f"argument {argument}" + (f" ({name})" if name else "")


def initial_state(function: FuncOp) -> Iterator[Array]:
    """A splat gives one element, so that a large empty cache is not kept a second time."""
    for argument, marks in zip(function.args, argument_attributes(function), strict=True):
        if (literal := marks.get(host.STATE)) is not None:
            array = literal_array(function, literal, buffer_type(argument))
            yield (
                array.flat[:1] if isinstance(literal, TensorLiteral) and literal.is_splat else array
            )


def describe(dtype: object, shape: Sequence[Size]) -> str:
    return f"{dtype}{format_sizes(shape)}"


def scalar_name(dtype: DType) -> str:
    return "float" if dtype.is_floating_point else "int" if dtype.is_integer else "bool"


def located(op: Operation, message: str) -> str:
    position = Diagnostic(message, op.location).position
    return f"{position}: {message}" if position else message


def _nesting(function: FuncOp) -> Nesting | None:
    try:
        return Nesting.of(function)
    except (ValueError, LookupError, TypeError, RecursionError):
        raise error_at(function, f"the attribute {nesting.ATTRIBUTE} is malformed") from None


def _parameters(function: FuncOp) -> tuple[tuple[Parameter, ...], tuple[Parameter, ...]]:
    parameters: list[Parameter] = []
    state: list[Parameter] = []
    for argument, marks in zip(function.args, argument_attributes(function), strict=True):
        if not marks.keys().isdisjoint(host.PLANNED):
            continue
        type, given = buffer_type(argument), marks.get(host.NAME)
        name = given.data if isinstance(given, StringAttr) else None
        if host.STATE in marks:
            name = name or str(len(state))
            if any(other.name == name for other in state):
                raise error_at(function, f"two pieces of state are named {name!r}")
        elif state:
            raise error_at(function, "state must come after every other argument")
        is_scalar, is_mutated = host.SCALAR in marks and not type.shape, host.MUTATED in marks
        parameter = Parameter(*type.data, name, is_scalar, is_mutated, _alignment(argument))
        (state if host.STATE in marks else parameters).append(parameter)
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
    returned = return_of(function).operands
    for value, marks in zip(returned, result_attributes(function), strict=True):
        type, root, alias = buffer_type(value), root_of(value), host.integer(marks, host.ALIAS)
        slot = root.index if isinstance(root, BlockArgument) and alias is None else None
        yield Result(*type.data, host.SCALAR in marks and not type.shape, alias, slot)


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
