"""`Signature`: a compiled function's parameters, state, results and size checks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from torchsmelt.dialects.core.arrays import Array
from torchsmelt.dialects.core.caching import lazy
from torchsmelt.dialects.core.convention import RequiredLayout, in_callers_order
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.size_syntax import with_names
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

    dimension_names: Mapping[str, str] = {}
    """As the signature's, for messages."""

    order: tuple[int, ...] | None = None
    """The dims from the outermost in the function's buffer, if that is not row-major."""

    is_replaceable: bool = False

    def __str__(self) -> str:
        if self.is_scalar:
            return scalar_name(self.dtype)
        return with_names(describe(self.dtype.name, self.shape), self.dimension_names)


class Result(NamedTuple):
    """A result is an argument, lies in a slot that the caller fills, or comes from the heap."""

    shape: tuple[Size, ...]
    dtype: DType
    is_scalar: bool
    alias: int | None
    slot: int | None
    name: str | None = None

    order: tuple[int, ...] | None = None
    """If there is one, `shape` is the buffer's, and this tells which dim each is for the caller."""

    @property
    def callers_dims(self) -> tuple[int, ...]:
        return in_callers_order(range(len(self.shape)), self.order)

    @property
    def callers_shape(self) -> tuple[Size, ...]:
        return in_callers_order(self.shape, self.order)

    @property
    def is_on_heap(self) -> bool:
        return self.alias is None and self.slot is None

    def of_buffer(self, array: Array) -> Array:
        """What the caller sees in the function's buffer, which has a complex number as a pair."""
        return array.view(self.dtype.numpy)[..., 0] if self.dtype.is_complex else array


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

    dimension_names: Mapping[str, str]
    """By symbol: the source's name for it, or else such as `x.shape[0]` if `x` has a name."""

    @lazy
    def argument_names(self) -> tuple[str, ...]:
        return tuple(each.name or f"arg{n}" for n, each in enumerate(self.parameters))

    @lazy
    def result_names(self) -> tuple[str, ...]:
        paths = dict(enumerate(self.nesting.result_names if self.nesting else ()))
        return tuple(r.name or paths.get(n) or f"result{n}" for n, r in enumerate(self.results))

    @property
    def slot_count(self) -> int:
        planned = len(self.dynamic) + sum(result.slot is not None for result in self.results)
        return len(self.parameters) + len(self.state) + planned + (self.arena_slot is not None)

    def label(self, argument: int) -> str:
        return f"argument {self.parameters[argument].name or argument}"

    def listing(self) -> str:
        """The arguments, as in `x: float32[rows, 4], scale: float`."""
        pairs = zip(self.argument_names, self.parameters, strict=True)
        return ", ".join(f"{name}: {parameter}" for name, parameter in pairs)


def describe(dtype: object, shape: Sequence[Size]) -> str:
    return f"{dtype}{format_sizes(shape)}"


def scalar_name(dtype: DType) -> str:
    return "float" if dtype.is_floating_point else "int" if dtype.is_integer else "bool"
