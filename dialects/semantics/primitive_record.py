"""`Primitive`: the record that holds all that the compiler knows about one primitive."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import partial
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.semantics.facts import Fact

Parameters = ParamSpec("Parameters")
Returned = TypeVar("Returned", covariant=True)

PRIMITIVES: list[Primitive[..., Any]] = []


class Nature(Enum):
    """What constant folding may assume of a primitive."""

    VIEW = "each element of the result is one of its first argument's"
    GATHER = "each element of the result is one of some argument's"
    POINTWISE = "each element of the result depends only on those at the same index"
    RANDOM = "no two uses are equal, and its `value` takes a numpy generator last"
    COSTLY = "it may be slow even where its result is tiny, so tracing never evaluates it"
    OTHER = "nothing"


class TorchCall:
    """A torch op, on a step's arguments, constants, dtypes, numpy arrays and other calls.

    `bare` marks it `smelt.primitive`. If its results are not just the step's, `to` gives their
    facts, and `pick` says which is meant.
    """

    def __init__(
        self, name: str, *operands: Any, bare: bool = False, to: Sequence[Fact] = (), pick: int = 0
    ) -> None:
        self.name, self.operands, self.bare, self.to, self.pick = name, operands, bare, to, pick


@dataclass(eq=False)
class Primitive(Generic[Parameters, Returned]):
    """Calling one runs its type rule. The other parts take the arguments of a recorded step."""

    rule: Callable[Parameters, Returned]
    """Checks the arguments and records a step, or none if that would change nothing."""
    value: Callable[..., Any]
    """The reference value, on numpy arrays and constants."""
    spelling: Callable[..., Any]
    """The step as a `TorchCall`, or as a numpy array."""
    ops: Container[str] | Callable[..., Container[str]]
    """The torch ops that may stay in the IR for the sake of such a step."""
    nature: Nature
    on_sizes: Callable[..., Any] | None
    """The value on tiny arrays of symbolic sizes, if it can compute with them."""
    kernel: Callable[..., Any] | None = None
    """Set by `passes.kernel.building`, which fails to load if a primitive is left without one."""
    on_complex: Callable[..., Returned] | None = None
    """Set by `semantics.pairs`: runs in place of `rule` if a tensor or a dtype is complex."""

    def __call__(self, *arguments: Parameters.args, **keywords: Parameters.kwargs) -> Returned:
        if self.on_complex and _has_complex(arguments):
            return self.on_complex(*arguments, **keywords)
        return self.rule(*arguments, **keywords)

    def __repr__(self) -> str:
        return self.rule.__name__

    def evaluate(self, *arguments: Any) -> Any:
        with np.errstate(all="ignore"):
            return self.value(*arguments)

    def is_spelled(self, name: str, arguments: Sequence[Any]) -> bool:
        return name in (self.ops(*arguments) if callable(self.ops) else self.ops)


def _has_complex(arguments: tuple[Any, ...]) -> bool:
    for argument in arguments:
        kind = type(argument)
        if kind is tuple:
            is_complex = _has_complex(argument)
        elif kind is np.ndarray:
            is_complex = argument.dtype.kind == "c"
        elif kind is int:
            continue
        else:
            dtype = getattr(getattr(argument, "fact", None), "dtype", argument)
            is_complex = type(dtype) is DType and dtype.is_complex
        if is_complex:
            return True
    return False


def primitive(
    value: Callable[..., Any],
    spelling: str | Callable[..., Any],
    ops: Any = (),
    nature: Nature = Nature.OTHER,
    on_sizes: Callable[..., Any] | None = None,
) -> Callable[[Callable[Parameters, Returned]], Primitive[Parameters, Returned]]:
    """Make a `Primitive` of a type rule. `spelling` may name an op on a step's arguments."""
    if isinstance(spelling, str):
        spelling, ops = partial(TorchCall, spelling), (spelling, *ops)

    def register(rule: Callable[Parameters, Returned]) -> Primitive[Parameters, Returned]:
        PRIMITIVES.append(made := Primitive(rule, value, spelling, ops, nature, on_sizes))
        return made

    return register
