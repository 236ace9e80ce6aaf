"""`Signature`: a compiled function's parameters, state, results and size checks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from torchsmelt.dialects.core.convention import RequiredLayout
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Size, Symbol, format_sizes
from torchsmelt.dialects.memory.placement import ArenaBlock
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

    is_unshared: bool = False
    required_layout: RequiredLayout | None = None

    def __str__(self) -> str:
        return scalar_name(self.dtype) if self.is_scalar else describe(self.dtype.name, self.shape)


class Result(NamedTuple):
    """A result is an argument, lies in a slot that the caller fills, or comes from the heap."""

    shape: tuple[Size, ...]
    dtype: DType
    is_scalar: bool
    alias: int | None
    slot: int | None

    @property
    def is_on_heap(self) -> bool:
        return self.alias is None and self.slot is None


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


class ArgumentCheck(NamedTuple):
    margins: tuple[Size, ...]
    message: str


@dataclass(frozen=True)
class Signature:
    """A slot is the position of an argument of the planned function: see `core.convention`."""

    parameters: tuple[Parameter, ...]
    state: tuple[Parameter, ...]
    results: tuple[Result, ...]
    bindings: tuple[Binding, ...]
    checks: tuple[ArgumentCheck, ...]
    arena_slot: int | None
    static: tuple[ArenaBlock, ...]
    dynamic: tuple[Intermediate, ...]
    nesting: Nesting | None

    @property
    def slot_count(self) -> int:
        planned = len(self.dynamic) + sum(result.slot is not None for result in self.results)
        return len(self.parameters) + len(self.state) + planned + (self.arena_slot is not None)

    def label(self, argument: int) -> str:
        name = self.parameters[argument].name
        return f"argument {argument}" + (f" ({name})" if name else "")


def describe(dtype: object, shape: Sequence[Size]) -> str:
    return f"{dtype}{format_sizes(shape)}"


def scalar_name(dtype: DType) -> str:
    return "float" if dtype.is_floating_point else "int" if dtype.is_integer else "bool"
