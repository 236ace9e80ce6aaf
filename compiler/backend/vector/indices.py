"""Index arithmetic: sizes as LLVM values, summed from the outermost loop inwards."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache, reduce
from typing import NamedTuple

from torchsmelt.backend.vector.arithmetic.integers import floor_divide
from torchsmelt.backend.vector.builder import LlvmBuilder, Value
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.size_syntax import named
from torchsmelt.dialects.core.sizes import Atom, Call, Interval, Size, Symbol

_NARROW = 1 << 30
"""Lanes are computed in 32 bits if they, and all that they are made of, stay below this."""


class IndexTerm(NamedTuple):
    value: Value
    coefficient: int
    low: float
    high: float
    """The bounds are those of the product."""


class Lanes(NamedTuple):
    """The symbol that counts the lanes of a vector."""

    symbol: Symbol
    width: int


class Split(NamedTuple):
    """A size as the sum of what all lanes share and what they do not."""

    uniform: Size
    varying: Size
    stride: Size | None
    element: str
    """The integer type in which `varying` can be computed."""


@lru_cache(maxsize=1024)
def split(size: Size, lanes: Lanes | None) -> Split:
    if lanes is None or lanes.symbol not in sizes.symbols(size):
        return Split(size, 0, 0, "i32")
    varying = sizes.Expr(
        tuple(
            (monomial, coefficient)
            for monomial, coefficient in sizes.terms(size)
            if any(lanes.symbol in atom.size.symbols for atom in monomial)
        )
    )
    calls = [atom for atom in sizes.atoms(varying) if isinstance(atom, Call)]
    parts = [varying, *(argument for call in calls for argument in call.arguments)]
    narrow = all(abs(bound) < _NARROW for part in parts for bound in sizes.interval(part))
    stride = sizes.stride(varying, lanes.symbol)
    return Split(size - varying, varying, stride, "i32" if narrow else "i64")


def bounds(terms: Iterable[IndexTerm], constant: int = 0) -> Interval:
    low = high = float(constant)
    for term in terms:
        low, high = low + term.low, high + term.high
    return low, high


def conjunction(conditions: Iterable[Value]) -> Value | None:
    ordered = sorted(conditions, key=lambda condition: condition.depth)
    return reduce(Value.__and__, ordered) if ordered else None


class IndexScope:
    """The symbols in scope. `refine` puts what the loops know into a size; the rest take that."""

    def __init__(self, builder: LlvmBuilder) -> None:
        self.builder = builder
        self.bindings: dict[str, Value | int] = {}
        self._meanings: dict[Symbol, Size] = {}
        self._refined: dict[Size, Size] = {}
        self._calls: dict[tuple[object, ...], Value | int] = {}

    @contextmanager
    def keeping_meanings(self, added: Mapping[Symbol, Size] | None = None) -> Iterator[None]:
        """Forget at the end what is added here, or learnt inside."""
        outer = self._meanings, self._refined
        self._meanings, self._refined = {**self._meanings, **(added or {})}, {}
        yield
        self._meanings, self._refined = outer

    def meaning(self, name: str, size: Size) -> AbstractContextManager[None]:
        return self.keeping_meanings({named(name): size})

    def learn(self, symbol: Symbol) -> None:
        """Give a name bounds, until the end of the innermost `meaning`."""
        self._meanings = {**self._meanings, named(symbol.name): symbol.size}

    @contextmanager
    def scope(self, bindings: dict[str, Value | int]) -> Iterator[None]:
        outer = self.bindings
        self.bindings = {**outer, **bindings}
        yield
        self.bindings = outer

    def refine(self, size: Size) -> Size:
        refined = self._refined.get(size)
        if refined is None:
            try:
                refined = sizes.substitute(size, self._meanings)
            except ZeroDivisionError:
                refined = 0
            self._refined[size] = refined
        return refined

    def value(self, size: Size, lanes: Lanes | None = None, element: str = "i64") -> Value:
        return self.builder.integer(self._evaluate(size, lanes, element), element)

    def terms(
        self, size: Size, lanes: Lanes | None = None, element: str = "i64"
    ) -> tuple[list[IndexTerm], int]:
        """The terms that are not constant, outermost first, and the constant."""
        terms, constant = [], 0
        for monomial, coefficient in sizes.terms(size):
            factors, low, high = [], 1.0, 1.0
            for atom in monomial:
                factor = self._atom(atom, lanes, element)
                if isinstance(factor, int):
                    coefficient *= factor
                else:
                    factors.append(factor)
                    low, high = sizes.multiply_intervals((low, high), atom.interval)
            if not factors:
                constant += coefficient
            elif coefficient:
                factors.sort(key=lambda factor: factor.depth)
                product = reduce(Value.__mul__, factors)
                scale = coefficient if abs(coefficient) < 2**63 else math.inf
                reach = sizes.multiply_intervals((low, high), (scale, scale))
                terms.append(IndexTerm(product, coefficient, *reach))
        terms.sort(key=lambda term: term.value.depth)
        return terms, constant

    def total(self, terms: Iterable[IndexTerm], constant: int = 0) -> Value | int:
        parts = [t.value if t.coefficient == 1 else t.value * t.coefficient for t in terms]
        if not parts:
            return constant
        return reduce(Value.__add__, parts[1:], parts[0] + constant if constant else parts[0])

    def holds(self, margin: Size, lanes: Lanes | None = None) -> Value | bool:
        """Whether `margin` is not negative."""
        uniform, varying, stride, element = split(margin, lanes)
        terms, constant = self.terms(uniform)
        (low, high), (least, most) = bounds(terms, constant), sizes.interval(varying)
        if low + least >= 0 or high + most < 0:
            return low + least >= 0
        if lanes is None or varying == 0:
            return self.builder.integer(self.total(terms)).compare("sge", -constant)
        if not terms and isinstance(stride, int):
            truths = [constant + stride * lane >= 0 for lane in range(lanes.width)]
            return self.builder.vector(truths, "i1")
        shared = self.builder.integer(self.total(terms, constant))
        if element == "i32" and not -_NARROW <= low <= high <= _NARROW:
            shared = shared.intrinsic("smin", _NARROW).intrinsic("smax", -_NARROW)
        return self.value(-varying, lanes, element).compare("sle", shared.resize(element))

    def _evaluate(self, size: Size, lanes: Lanes | None, element: str) -> Value | int:
        return size if isinstance(size, int) else self.total(*self.terms(size, lanes, element))

    def _atom(self, atom: Atom, lanes: Lanes | None, element: str) -> Value | int:
        if isinstance(atom, Symbol):
            if lanes and atom.name == lanes.symbol.name:
                return self.builder.vector(range(lanes.width), element)
            bound = self.bindings[atom.name]
            return bound if isinstance(bound, int) else bound.resize(element)
        if lanes:
            return self._call(atom, lanes, element)
        # Most copies of an access share their calls. A scalar is in scope wherever its inputs are.
        key = atom, element, *(self.bindings[symbol.name] for symbol in _symbols(atom))
        if key not in self._calls:
            self._calls[key] = self._call(atom, None, element)
        return self._calls[key]

    def _call(self, atom: Call, lanes: Lanes | None, element: str) -> Value | int:
        arguments = [self._evaluate(argument, lanes, element) for argument in atom.arguments]
        if all(isinstance(argument, int) for argument in arguments):
            if atom.function == "floordiv" and arguments[1] == 0:
                return 0
            return int(sizes.FUNCTIONS[atom.function](*arguments))
        values = [self.builder.integer(argument, element) for argument in arguments]
        if atom.function == "floordiv":
            return _quotient(values[0], values[1], atom)
        values.sort(key=lambda value: value.depth)
        if atom.function == "broadcast":
            return reduce(lambda x, y: x.compare("eq", 1).select(y, x), values)
        return reduce(lambda x, y: x.intrinsic("s" + atom.function, y), values)


@lru_cache(maxsize=1024)
def _symbols(call: Call) -> tuple[Symbol, ...]:
    return tuple(call.size.symbols)


def _quotient(dividend: Value, divisor: Value, call: Call) -> Value:
    dividend_low, divisor_low = (sizes.interval(size)[0] for size in call.arguments)
    if divisor_low < 0:
        return floor_divide(dividend, divisor, signed=True)
    known = int(divisor.number or 0)
    if known > 0 and known.bit_count() == 1:
        return dividend.binary("ashr", known.bit_length() - 1)
    if not known:
        # A division may be hoisted above the check that keeps its divisor from being zero.
        divisor = divisor.intrinsic("umax", 1)
    if dividend_low >= 0:
        return dividend.binary("udiv", divisor)
    sign = dividend.binary("ashr", dividend.bits - 1)
    return (dividend ^ sign).binary("udiv", divisor) ^ sign
