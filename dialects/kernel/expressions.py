"""Expression trees for the element of a tensor at an index.

Expressions are immutable and interned: equal ones are one object, so a common subexpression is
shared without a pass to find it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

import numpy as np
from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import SSAValue

from torchsmelt.dialects.core import scalars, sizes
from torchsmelt.dialects.core.caching import lazy
from torchsmelt.dialects.core.dots import DOTS
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Expr, Size, Symbol
from torchsmelt.dialects.memory import BufferType


@dataclass(frozen=True)
class Slot:
    """A tensor as a kernel names it."""

    name: str
    type: BufferType


TensorRef: TypeAlias = Slot | SSAValue
Guard: TypeAlias = tuple[Size, ...]
"""Holds when none of its sizes is negative."""


def type_of(tensor: TensorRef) -> BufferType:
    assert isinstance(tensor.type, BufferType)
    return tensor.type


def flat_offset(indices: Sequence[Size], shape: Sequence[Size]) -> Size:
    offset: Size = 0
    for index, extent in zip(indices, shape, strict=True):
        offset = offset * extent + index
    return offset


def unflatten(offset: Size, shape: Sequence[Size]) -> tuple[Size, ...]:
    """The indices of a row-major offset. `flat_offset` of them gives back exactly `offset`."""
    indices: list[Size] = [0] * len(shape)
    dims = [dim for dim, extent in enumerate(shape) if extent not in (0, 1)]
    for dim in reversed(dims):
        outer = 0 if dim == dims[0] else sizes.floordiv(offset, shape[dim])
        indices[dim], offset = offset - outer * shape[dim], outer
    return tuple(indices)


def undecided(margins: Iterable[Size]) -> Guard:
    """The guard, less what always holds."""
    return tuple(dict.fromkeys(m for m in margins if sizes.nonnegative(m) is not True))


_INSTANCES: WeakValueDictionary[tuple[object, ...], object] = WeakValueDictionary()


class _Interned(type):
    def __call__(cls, *fields: object) -> Any:
        key = (cls, *fields)
        if (instance := _INSTANCES.get(key)) is None:
            instance = _INSTANCES[key] = super().__call__(*fields)
        return instance


@dataclass(frozen=True, eq=False)
class Expression(metaclass=_Interned):
    """A node. Its fields that are expressions are its `operands`, and likewise for its `sizes`."""

    dtype: DType

    @lazy
    def operands(self) -> tuple[Expression, ...]:
        return tuple([field for field in self._fields() if isinstance(field, Expression)])

    @lazy
    def sizes(self) -> tuple[Size, ...]:
        return tuple([field for field in self._fields() if isinstance(field, int | Expr)])

    def rebuilt(self, operands: Sequence[Expression], size: Callable[[Size], Size]) -> Expression:
        """The same node over other operands, with `size` applied to each of its sizes."""
        new = iter(operands)
        fields = (next(new) if isinstance(f, Expression) else f for f in self._fields())
        changed: list[Any] = [size(f) if isinstance(f, int | Expr) else f for f in fields]
        return type(self)(*changed)

    def _fields(self) -> list[Any]:
        return [getattr(self, name) for name in self.__match_args__]

    @lazy
    def symbols(self) -> frozenset[Symbol]:
        return sizes.symbols(*self.sizes).union(*(operand.symbols for operand in self.operands))


@dataclass(frozen=True, eq=False)
class Constant(Expression):
    text: str
    """The number as Python writes it, which tells 0.0 from -0.0 where `==` would not."""

    @property
    def number(self) -> float:
        return float(self.text) if self.dtype.is_floating_point else int(self.text)


@dataclass(frozen=True, eq=False)
class Index(Expression):
    size: Size

    def rebuilt(self, operands: Sequence[Expression], size: Callable[[Size], Size]) -> Expression:
        return index_value(size(self.size))


@dataclass(frozen=True, eq=False)
class Apply(Expression):
    """A scalar function, a cast or a dot product."""

    function: str
    arguments: tuple[Expression, ...]

    @lazy
    def operands(self) -> tuple[Expression, ...]:
        return self.arguments

    def rebuilt(self, operands: Sequence[Expression], size: Callable[[Size], Size]) -> Expression:
        if self.function == "convert" and isinstance(operands[0], Constant):
            return convert(operands[0], self.dtype)
        return Apply(self.dtype, self.function, tuple(operands))


@dataclass(frozen=True, eq=False)
class Element(Expression):
    """An element of a tensor, `displacement` places past `indices`; zero if the guard fails."""

    tensor: TensorRef
    indices: tuple[Size, ...]
    displacement: Expression | None
    guard: Guard

    @lazy
    def sizes(self) -> tuple[Size, ...]:
        return (*self.indices, *self.guard)

    @lazy
    def offset(self) -> Size:
        return flat_offset(self.indices, type_of(self.tensor).shape)

    def rebuilt(self, operands: Sequence[Expression], size: Callable[[Size], Size]) -> Element:
        displacement = operands[0] if operands else None
        return element(self.tensor, map(size, self.indices), displacement, map(size, self.guard))


@dataclass(frozen=True, eq=False)
class Reduce(Expression):
    """`body`, combined over the reduced axes of its stage."""

    combiner: str
    body: Expression


@dataclass(frozen=True, eq=False)
class Scan(Expression):
    """`body`, combined over the ordered axes of its stage, up to and with the current point."""

    combiner: str
    body: Expression


@dataclass(frozen=True, eq=False)
class Bounded(Expression):
    """An int64 that must lie in [0, bound), or the call fails with the message."""

    value: Expression
    bound: Size
    message: str
    location: LocationAttr


@dataclass(frozen=True, eq=False)
class Assertion(Expression):
    """A bool that must be true, or the call fails with the message."""

    condition: Expression
    message: str
    location: LocationAttr


@dataclass(frozen=True, eq=False)
class Prefetch(Expression):
    """A request for a cache line, with no value. Only scheduling adds one, so it has no text."""

    tensor: TensorRef
    offset: Size


@dataclass(frozen=True, eq=False)
class After(Expression):
    """`value`. Wherever it is computed, so is `effect`: a check or a prefetch."""

    effect: Expression
    value: Expression


def with_effects(value: Expression, *effects: Expression) -> Expression:
    for effect in reversed(effects):
        value = After(value.dtype, effect, value)
    return value


def constant(number: float, dtype: DType) -> Expression:
    stored = scalars.convert(np.asarray(number), dtype)
    return Constant(dtype, repr(float(stored) if dtype.is_floating_point else int(stored)))


def index_value(size: Size) -> Expression:
    return constant(size, DType.int64) if isinstance(size, int) else Index(DType.int64, size)


def size_in(value: Expression) -> Size | None:
    """The inverse of `index_value`, or None for a value that is not a size."""
    if isinstance(value, Constant) and value.dtype is DType.int64:
        return int(value.text)
    return value.size if isinstance(value, Index) else None


def apply(function: str, *operands: Expression) -> Expression:
    dtype = scalars.SCALAR_FUNCTIONS[function].result_dtype(operands[-1].dtype)
    return Apply(dtype, function, operands)


def convert(value: Expression, dtype: DType) -> Expression:
    if value.dtype is dtype:
        return value
    if isinstance(value, Constant):
        return constant(value.number, dtype)
    return Apply(dtype, "convert", (value,))


def element(
    tensor: TensorRef,
    indices: Iterable[Size],
    displacement: Expression | None = None,
    guard: Iterable[Size] = (),
) -> Element:
    return Element(type_of(tensor).dtype, tensor, tuple(indices), displacement, undecided(guard))


def holds(guard: Guard) -> Expression:
    return apply("ge", index_value(sizes.minimum(*guard) if guard else 0), index_value(0))


def walk(*roots: Expression) -> Iterator[Expression]:
    """Each distinct node once, operands first."""
    seen: set[Expression] = set()
    stack = [(root, False) for root in reversed(roots)]
    while stack:
        node, expanded = stack.pop()
        if expanded:
            yield node
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            stack.extend((operand, False) for operand in reversed(node.operands))


def elements(*roots: Expression) -> list[Element]:
    return [node for node in walk(*roots) if isinstance(node, Element)]


def rewrite(
    roots: Sequence[Expression],
    replace: Callable[[Expression], Expression] = lambda node: node,
    values: Mapping[Symbol, Size] | None = None,
) -> list[Expression]:
    """Rebuild from the leaves up: put `values` for symbols, then offer each node to `replace`."""
    values = values or {}
    done: dict[Expression, Expression] = {}
    for node in walk(*roots):
        operands = tuple(done[operand] for operand in node.operands)
        same = operands == node.operands and (not values or node.symbols.isdisjoint(values))
        rebuilt = node if same else node.rebuilt(operands, lambda s: sizes.substitute(s, values))
        done[node] = replace(rebuilt)
    return [done[root] for root in roots]


def substitute(root: Expression, values: Mapping[Symbol, Size]) -> Expression:
    return rewrite([root], values=values)[0]


def protection(guard: Iterable[Size]) -> Callable[[Expression], Expression]:
    """The rewrite that keeps a node from touching memory, or failing, where the guard fails."""
    guard = undecided(guard)

    def protect(node: Expression) -> Expression:
        if guard and isinstance(node, Element):
            return element(node.tensor, node.indices, node.displacement, (*node.guard, *guard))
        if guard and isinstance(node, Bounded | Assertion):
            harmless = constant(isinstance(node, Assertion), node.dtype)
            value = apply("where", holds(guard), node.operands[0], harmless)
            return node.rebuilt([value], lambda size: size)
        return node

    return protect


def guarded(root: Expression, guard: Iterable[Size]) -> Expression:
    """`root`, made safe to evaluate where the guard fails. Its value there means nothing."""
    return rewrite([root], protection(guard))[0]


def choose(guard: Iterable[Size], inside: Expression, outside: Expression) -> Expression:
    """`inside` where the guard holds, without evaluating it elsewhere."""
    if not (guard := undecided(guard)):
        return inside
    inside = guarded(inside, guard)
    is_loaded = all(isinstance(x, Element) for x in members_of(without_conversion(inside)))
    if is_loaded and outside is constant(0, outside.dtype):
        return inside
    return apply("where", holds(guard), inside, outside)


def without_conversion(value: Expression) -> Expression:
    return value.arguments[0] if isinstance(value, Apply) and value.function == "convert" else value


def members_of(value: Expression) -> tuple[Expression, ...]:
    """The numbers that a group packs. Any other value is its own only member."""
    return value.arguments if isinstance(value, Apply) and value.function == "pack" else (value,)


def factors(value: Expression | None) -> tuple[Expression, Expression] | None:
    """The two factors of a sum of products."""
    match value:
        case Reduce(combiner="add", body=Apply(function="mul", arguments=(left, right))):
            return left, right
    return None


def dot_factors(value: Expression | None) -> tuple[str, Expression, Expression] | None:
    """The function and the two groups of a sum of dot products."""
    match value:
        case Reduce(combiner="add", body=Apply(arguments=(left, right, Constant(number=0))) as dot):
            return (dot.function, left, right) if dot.function in DOTS else None
    return None
