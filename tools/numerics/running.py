"""Running a function as it stands: interpreted in the torch dialect, and compiled below it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, OpResult

from torchsmelt.dialects.core import convention
from torchsmelt.dialects.core.arrays import Array
from torchsmelt.dialects.diagnostics import CompileError, Diagnostic, Position, source_name
from torchsmelt.dialects.torch import types
from torchsmelt.passes.general.functions import argument_attributes, functions_in
from torchsmelt.passes.manager.plugin import Plugin
from torchsmelt.passes.torch.interpreter import interpret
from torchsmelt.passes.torch.mutation.mutable_arrays import copied
from torchsmelt.passes.torch.torchscript.calling_conventions import TYPE_BOUND
from torchsmelt.tools.numerics.arguments import (
    WantedArguments,
    fits,
    guesses,
    leaves,
    parameters_of,
)
from torchsmelt.tools.run.array_files import read_arguments

Outcome = dict[str, Any]
"""All that the caller can see after a call, under the names by which messages know it."""


class ComputedTensor(NamedTuple):
    op: Operation
    array: Array


def origin_of(op: Operation) -> tuple[str, Position | None]:
    """The op that the user wrote, which stays known at every level."""
    return source_name(op), Diagnostic("", op.location).position


def outcome_of(results: Any, arguments: Any) -> Outcome:
    outcome = {f"result {i}": result for i, result in enumerate(leaves(results))}
    return outcome | {f"argument {i}, after the call,": x for i, x in enumerate(leaves(arguments))}


@dataclass
class Runnable(ABC):
    """A function in a copy of its module, which no later pass changes.

    A call raises `CannotInterpret` if there is no way to run the function, and `InterpretedError`
    if it fails on the arguments.
    """

    module: ModuleOp
    name: str
    plugin: Plugin

    @property
    def function(self) -> FuncOp:
        return next(f for f in functions_in(self.module) if f.sym_name.data == self.name)

    @abstractmethod
    def candidates(self, wanted: WantedArguments) -> Iterator[list[Any]]:
        """Lists of arguments to try, the likeliest first."""

    @abstractmethod
    def accepted(self, arguments: Sequence[Any]) -> list[Any] | None:
        """The arguments in the form that the function takes, if they fit its types."""

    @abstractmethod
    def call(self, arguments: Sequence[Any], seed: int = 0) -> Outcome: ...

    @abstractmethod
    def intermediates(self, arguments: Sequence[Any]) -> list[ComputedTensor]:
        """The tensors that a call computes, in order."""


class Interpreted(Runnable):
    def candidates(self, wanted: WantedArguments) -> Iterator[list[Any]]:
        if not wanted.files:
            return guesses(self.function, wanted.shapes)
        marks = (each.get(convention.NAME) for each in argument_attributes(self.function))
        arrays = read_arguments(wanted.files, [getattr(name, "data", None) for name in marks])
        are_tensors = (isinstance(k, types.TensorType) for _, k in parameters_of(self.function))
        given = [x if next(are_tensors, True) or x.ndim else x.item() for x in arrays]
        if self.accepted(given) is None:
            found = ", ".join(f"{x.dtype}{list(x.shape)}" for x in arrays)
            message = f"@{self.name} does not take the arguments of --input: {found}"
            raise CompileError(Diagnostic(message, self.function.location))
        return iter([given])

    def accepted(self, arguments: Sequence[Any]) -> list[Any] | None:
        kinds = [kind for _, kind in parameters_of(self.function)]
        forms = (list(arguments), list(leaves(arguments)))
        return next((form for form in forms if fits(form, kinds)), None)

    def call(self, arguments: Sequence[Any], seed: int = 0) -> Outcome:
        given = copied(list(arguments))
        results = interpret(self.function, *given, operators=self.plugin.operators, seed=seed)
        for i, attributes in enumerate(argument_attributes(self.function)):
            if isinstance(attributes.get(TYPE_BOUND), types.ValueTensorType):
                given[i] = arguments[i]  # It is passed by value, so the caller sees no write.
        return outcome_of(results, given)

    def intermediates(self, arguments: Sequence[Any]) -> list[ComputedTensor]:
        found: dict[OpResult, ComputedTensor] = {}

        def keep(result: OpResult, value: Any) -> None:
            users = {origin_of(use.operation) for use in result.uses}
            # What only the same op's decomposition uses has no counterpart before it.
            if isinstance(value, np.ndarray) and users != {origin_of(result.op)}:
                found.setdefault(result, ComputedTensor(result.op, value.copy()))

        given = copied(list(arguments))
        interpret(self.function, *given, operators=self.plugin.operators, watch=keep)
        return list(found.values())
