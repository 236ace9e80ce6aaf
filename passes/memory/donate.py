"""Results that take over an argument's memory."""

import re
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, UnitAttr, i64
from xdsl.dialects.func import FuncOp
from xdsl.passes import ModulePass

from torchsmelt.dialects.core import convention, sizes
from torchsmelt.dialects.diagnostics import error_at
from torchsmelt.dialects.memory import CopyOp, buffer_type
from torchsmelt.passes.general.builder import insert
from torchsmelt.passes.general.functions import (
    Attributes,
    argument_attributes,
    result_attributes,
    return_of,
    update_signature,
)
from torchsmelt.passes.memory import host


@dataclass(frozen=True)
class DonatePass(ModulePass):
    """Let results take over the memory of arguments, which the function then overwrites.

    The argument must have the result's dtype and shape, and must not be mutated or returned
    already. This runs after `memory-ownership`.
    """

    name = "memory-donate"

    pairs: tuple[str, ...] = ()
    """Each is RESULT:ARGUMENT, such as "0:2"."""

    def __post_init__(self) -> None:
        for pair in self.pairs:
            if not re.fullmatch(r"[0-9]{1,9}:[0-9]{1,9}", pair):
                raise ValueError(f"expected RESULT:ARGUMENT, such as 0:2, got {pair!r}")

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in host.host_functions(op):
            for pair in self.pairs:
                _donate(function, *map(int, pair.split(":")))


def _donate(function: FuncOp, result: int, argument: int) -> None:
    end = return_of(function)
    arguments, results = argument_attributes(function), result_attributes(function)
    refusal = f"result {result} cannot take over argument {argument}"
    if obstacle := _obstacle(arguments, results, result, argument):
        raise error_at(end, f"{refusal}: {obstacle}")
    source, target = end.operands[result], function.args[argument]
    given, room = buffer_type(source), buffer_type(target)
    alike = given.dtype is room.dtype and len(given.shape) == len(room.shape)
    host.Requirements(function).require(
        end,
        alike and sizes.all_of(*map(sizes.equal, given.shape, room.shape)),
        f"{refusal}: the result is {given.dtype}{sizes.format_sizes(given.shape)}"
        f" and the argument {room.dtype}{sizes.format_sizes(room.shape)}",
    )
    insert(CopyOp.of(source, target), end)
    end.operands[result] = target
    arguments[argument][convention.MUTATED] = UnitAttr()
    results[result][convention.ALIAS] = IntegerAttr(argument, i64)
    update_signature(function, arguments, results)


def _obstacle(
    arguments: list[Attributes], results: list[Attributes], result: int, argument: int
) -> str | None:
    aliases = [host.integer(attributes, convention.ALIAS) for attributes in results]
    if result >= len(results):
        return f"the function has no result {result}"
    if argument >= len(arguments) or convention.STATE in arguments[argument]:
        return f"the function has no argument {argument}"
    if convention.SCALAR in arguments[argument] or convention.SCALAR in results[result]:
        return "a Python scalar has no memory to share"
    if (convention.COMPLEX in arguments[argument]) != (convention.COMPLEX in results[result]):
        return "only one of them is complex"
    if convention.order_of(arguments[argument]) != convention.order_of(results[result]):
        return "their dims lie in memory in different orders"
    if aliases[result] == argument:
        return None
    if aliases[result] is not None:
        return f"the result is argument {aliases[result]} already"
    if argument in aliases:
        return f"result {aliases.index(argument)} is that argument already"
    is_updated = convention.MUTATED in arguments[argument]
    return "the function updates that argument" if is_updated else None
