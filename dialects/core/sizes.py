"""A small algebra of integers that are known only at run time: sizes, indices and offsets.

A `Size` is an `int` or an `Expr`, a sum of products of atoms kept in one canonical form. So `==`
asks whether two sizes are *written* alike, and never raises. To ask about their values use `equal`
or an ordering operator: these give a `bool` if the bounds decide, and otherwise a `Condition`.

It is one module because its parts call each other: division is simplified by proofs, proofs do
arithmetic, and the operators of `Expr` need both.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from typing import TypeAlias, TypeVar

from torchsmelt.dialects.core.caching import lazy

Atom: TypeAlias = "Symbol | Call"
Monomial: TypeAlias = "tuple[Atom, ...]"
Interval: TypeAlias = tuple[float, float]

_T = TypeVar("_T")

_PROOF_DEPTH = 3

_remembered = lru_cache(maxsize=1 << 14, typed=True)
"""The layers of a model ask the same few questions over and over."""


# Symbols, expressions and conditions


class Undecided(Exception):
    """Python code branched on something that is not known yet."""


@dataclass(frozen=True)
class Symbol:
    """A named integer between two bounds. If it has an `extent`, it is an index below that."""

    name: str
    low: float = 0
    high: float = math.inf
    extent: Size | None = None
    _hash: int = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        # Every kernel has axes of the same names, which would all collide in the caches.
        object.__setattr__(self, "_hash", hash((self.name, self.high, self.extent)))

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[type[Symbol], tuple[object, ...]]:
        return Symbol, (self.name, self.low, self.high, self.extent)  # `size` would be a cycle.

    @property
    def text(self) -> str:
        return self.name

    @property
    def interval(self) -> Interval:
        return self.low, self.high

    @lazy
    def size(self) -> Expr:
        return _shared_expr((((self,), 1),))


@dataclass(frozen=True)
class Call:
    """One of `FUNCTIONS`, on arguments for which it does not simplify."""

    function: str
    arguments: tuple[Size, ...]
    text: str = field(init=False, compare=False)
    _hash: int = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "text", f"{self.function}({', '.join(map(str, self.arguments))})")
        object.__setattr__(self, "_hash", hash((self.function, self.arguments)))

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[type[Call], tuple[object, ...]]:
        return Call, (self.function, self.arguments)

    @lazy
    def interval(self) -> Interval:
        lows, highs = zip(*map(interval, self.arguments), strict=True)
        if self.function == "floordiv":
            if isinstance(self.arguments[1], int):
                low, high = (b if math.isinf(b) else b // lows[1] for b in (lows[0], highs[0]))
                return low, high
            if lows[1] >= 0:
                return min(lows[0], 0), max(highs[0], 0)
            return -math.inf, math.inf
        if self.function == "broadcast":
            return (max(lows) if min(lows) > 0 else 0), max(highs)
        pick = min if self.function == "min" else max
        return pick(lows), pick(highs)

    @lazy
    def size(self) -> Expr:
        return _shared_expr((((self,), 1),))


class Expr:
    """A polynomial over atoms that is not a constant. Build one with operators, from `symbol`."""

    def __init__(self, terms: tuple[tuple[Monomial, int], ...]) -> None:
        self.terms = terms
        self._hash = hash(terms)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Expr) and self.terms == other.terms)

    def __reduce__(self) -> tuple[type[Expr], tuple[object, ...]]:
        return Expr, (self.terms,)  # The stored hash holds for this process only.

    def __repr__(self) -> str:
        text = ""
        for monomial, coefficient in self.terms:
            factors = [atom.text for atom in monomial]
            if abs(coefficient) != 1 or not factors:
                factors.append(str(abs(coefficient)))
            text += (" - " if coefficient < 0 else " + ") + " * ".join(factors)
        return text[3:] if text[1] == "+" else "-" + text[3:]

    def __bool__(self) -> bool:
        return not equal(self, 0)

    def __index__(self) -> int:
        raise Undecided(f"the size {self} is not a constant")

    def __add__(self, other: Size) -> Size:
        return _sum(self, other) if isinstance(other, int | Expr) else NotImplemented

    def __mul__(self, other: Size) -> Size:
        return _product(self, other) if isinstance(other, int | Expr) else NotImplemented

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + -other if isinstance(other, int | Expr) else NotImplemented

    def __rsub__(self, other: int) -> Size:
        return -self + other

    def __floordiv__(self, other: Size) -> Size:
        return floordiv(self, other)

    def __rfloordiv__(self, other: int) -> Size:
        return floordiv(other, self)

    def __mod__(self, other: Size) -> Size:
        return self - other * floordiv(self, other)

    def __rmod__(self, other: int) -> Size:
        return other - self * floordiv(other, self)

    def __ge__(self, other: Size) -> Truth:
        return nonnegative(self - other) if isinstance(other, int | Expr) else NotImplemented

    def __le__(self, other: Size) -> Truth:
        return nonnegative(other - self) if isinstance(other, int | Expr) else NotImplemented

    def __gt__(self, other: Size) -> Truth:
        return self - 1 >= other

    def __lt__(self, other: Size) -> Truth:
        return self + 1 <= other

    @lazy
    def symbols(self) -> frozenset[Symbol]:
        return frozenset(atom for atom in atoms(self) if isinstance(atom, Symbol))

    @lazy
    def interval(self) -> Interval:
        products = [
            reduce(multiply_intervals, (atom.interval for atom in monomial), (float(c), float(c)))
            if abs(c) < 2**53
            else (-math.inf, math.inf)
            for monomial, c in self.terms
        ]
        return sum(low for low, _ in products), sum(high for _, high in products)


@dataclass(frozen=True)
class Condition:
    """The claim that `margin >= 0`, which the bounds do not decide. Branching on it raises."""

    margin: Expr

    def __bool__(self) -> bool:
        raise Undecided(f"cannot tell whether {self}")

    def __str__(self) -> str:
        return f"{self.margin} >= 0"


# Equal sizes are mostly one object, which compares at once and knows its bounds already.
_shared_expr, _shared_call = _remembered(Expr), _remembered(Call)

Size: TypeAlias = int | Expr
Truth: TypeAlias = bool | Condition


def symbol(name: str, low: float = 0, high: float = math.inf) -> Expr:
    return Symbol(name, low, high).size


@_remembered
def index_below(name: str, extent: Size) -> Symbol:
    return Symbol(name, 0, max(interval(extent)[1] - 1, 0), extent)


# Looking inside a size


def terms(size: Size) -> tuple[tuple[Monomial, int], ...]:
    if isinstance(size, Expr):
        return size.terms
    return (((), size),) if size else ()


def atoms(size: Size) -> Iterator[Atom]:
    """Every atom in `size`, the arguments of a call before the call."""
    for monomial, _ in terms(size):
        for atom in monomial:
            if isinstance(atom, Call):
                for argument in atom.arguments:
                    yield from atoms(argument)
            yield atom


def as_atom(size: Size) -> Atom | None:
    match terms(size):
        case (((atom,), 1),):
            return atom
    return None


def as_symbol(size: Size) -> Symbol | None:
    return atom if isinstance(atom := as_atom(size), Symbol) else None


def symbols(*sizes: Size) -> frozenset[Symbol]:
    return frozenset().union(*(size.symbols for size in sizes if isinstance(size, Expr)))


def interval(size: Size) -> Interval:
    return size.interval if isinstance(size, Expr) else (size, size)


def multiply_intervals(left: Interval, right: Interval) -> Interval:
    corners = [a * b if a and b else 0 for a in left for b in right]
    return min(corners), max(corners)


def format_sizes(sizes: Iterable[Size]) -> str:
    return f"[{', '.join(map(str, sizes))}]"


@_remembered
def stride(size: Size, index: Symbol) -> Size | None:
    """How much `size` grows when `index` grows by one, or None if it is not linear in `index`."""
    found = []
    for monomial, coefficient in terms(size):
        rest = _without(monomial, (index,))
        if any(index in atom.size.symbols for atom in (monomial if rest is None else rest)):
            return None
        if rest is not None:
            found.append((rest, coefficient))
    return _polynomial(found)


# Sums and products


def total(sizes: Iterable[Size]) -> Size:
    return _polynomial(term for size in sizes for term in terms(size))


def product(sizes: Iterable[Size]) -> Size:
    result: Size = 1
    for size in sizes:
        result = result * size
    return result


@_remembered
def _sum(left: Expr, right: Size) -> Size:
    return _polynomial((*left.terms, *terms(right)))


@_remembered
def _product(left: Expr, right: Size) -> Size:
    if isinstance(right, int):
        return _shared_expr(tuple((m, c * right) for m, c in left.terms)) if right else 0
    return _polynomial(
        (tuple(sorted(first + second, key=lambda atom: atom.text)), a * b)
        for first, a in left.terms
        for second, b in right.terms
    )


def _polynomial(unmerged: Iterable[tuple[Monomial, int]]) -> Size:
    merged: dict[Monomial, int] = {}
    for monomial, coefficient in unmerged:
        merged[monomial] = merged.get(monomial, 0) + coefficient
    constant = merged.pop((), 0)
    ordered = [term for term in merged.items() if term[1]]
    if not ordered:
        return constant
    if len(ordered) > 1:
        ordered.sort(key=lambda term: (-len(term[0]), [atom.text for atom in term[0]]))
    return _shared_expr((*ordered, *terms(constant)))


# Division


def exact_quotient(dividend: Size, divisor: Size) -> Size | None:
    """The polynomial that gives `dividend` when multiplied by `divisor`, if there is one."""
    if divisor == 0:
        return None
    quotient, remainder = _divide(dividend, divisor)
    return quotient if remainder == 0 else None


@_remembered
def floordiv(dividend: Size, divisor: Size) -> Size:
    if divisor == 0:
        raise ZeroDivisionError("a size is divided by zero")
    if isinstance(divisor, int):
        if isinstance(dividend, int):
            return dividend // divisor
        if divisor < 0:
            return floordiv(-dividend, -divisor)
    quotient, rest = _divide(dividend, divisor)
    if isinstance(divisor, int):
        # Bring each coefficient that exceeds the divisor as near to zero as it can be.
        large = ((m, c) for m, c in terms(rest) if m and abs(c) > divisor)
        nearest = _polynomial((m, (c + divisor // 2) // divisor) for m, c in large)
        quotient, rest = quotient + nearest, rest - nearest * divisor
    if rest == 0 or _is_below(rest, divisor):
        return quotient
    # With 0 <= j < f, (f * i + j) // (f * d) is i // d.
    for factor in _common_factors(rest, divisor):
        coarse, fine = _divide(rest, factor)
        if _is_below(fine, factor):
            return quotient + floordiv(coarse, _divide(divisor, factor)[0])
    constant = dict(terms(rest)).get((), 0)
    inner = as_atom(rest - constant)
    if isinstance(inner, Call) and inner.function == "floordiv" and interval(divisor)[0] >= 0:
        numerator, step = inner.arguments
        return quotient + floordiv(numerator + constant * step, step * divisor)
    atom = _shared_call("floordiv", (rest, divisor))
    low, high = atom.interval
    return quotient + (int(low) if low == high else atom.size)


def ceildiv(dividend: Size, divisor: Size) -> Size:
    """Round up. The divisor must be positive."""
    return floordiv(dividend + divisor - 1, divisor)


def _divide(dividend: Size, divisor: Size) -> tuple[Size, Size]:
    """Long division: take out of `dividend` the terms that are multiples of `divisor`."""
    (leading, scale), *others = terms(divisor)
    quotient: Size = 0
    while True:
        multiples = [
            (rest, coefficient // scale)
            for monomial, coefficient in terms(dividend)
            if (rest := _without(monomial, leading)) is not None
            and (coefficient % scale == 0 or not monomial)
        ]
        step = _polynomial(multiples)
        quotient, dividend = quotient + step, dividend - step * divisor
        if step == 0 or not others:
            return quotient, dividend


def _without(monomial: Monomial, factors: Monomial) -> Monomial | None:
    rest = list(monomial)
    for factor in factors:
        if factor not in rest:
            return None
        rest.remove(factor)
    return tuple(rest)


def _common_factors(dividend: Size, divisor: Size) -> list[Size]:
    """Proper factors of a one-term `divisor` that also divide a term of `dividend`."""
    (leading, scale), *others = terms(divisor)
    shared = (
        _polynomial([(tuple(a for a in leading if a in monomial), math.gcd(scale, coefficient))])
        for monomial, coefficient in terms(dividend)
    )
    factors = [f for f in dict.fromkeys(shared) if f not in (1, divisor)]
    return [] if others else [f for f in factors if exact_quotient(divisor, f) is not None]


# Minimum, maximum and broadcast


def minimum(*sizes: Size) -> Size:
    return _select("min", sizes, lambda kept, other: _proves_nonnegative(other - kept))


def maximum(*sizes: Size) -> Size:
    return _select("max", sizes, lambda kept, other: _proves_nonnegative(kept - other))


def broadcast(*sizes: Size) -> Size:
    """The size that is not 1, of sizes that are all equal or 1."""
    return _select("broadcast", sizes, lambda kept, other: other == 1 or equal(kept, 1) is False)


def _select(function: str, sizes: Iterable[Size], beats: Callable[[Size, Size], bool]) -> Size:
    """Apply a function that returns one of its arguments, without those that cannot matter."""
    kept: list[Size] = []
    for size in sizes:
        atom = as_atom(size)
        nested = isinstance(atom, Call) and atom.function == function
        for candidate in atom.arguments if nested and isinstance(atom, Call) else (size,):
            if not any(other == candidate or beats(other, candidate) for other in kept):
                kept = [other for other in kept if not beats(candidate, other)] + [candidate]
    if not kept:
        raise ValueError(f"{function} needs at least one size")
    return kept[0] if len(kept) == 1 else _shared_call(function, tuple(sorted(kept, key=str))).size


FUNCTIONS: dict[str, Callable[..., Size]] = {
    "floordiv": floordiv,
    "min": minimum,
    "max": maximum,
    "broadcast": broadcast,
}


# Comparisons, and proving them from bounds


@_remembered
def nonnegative(size: Size) -> Truth:
    if isinstance(size, int):
        return size >= 0
    if _proves_nonnegative(size):
        return True
    return False if _proves_nonnegative(-size - 1) else Condition(size)


def margin(truth: Truth) -> Size:
    """A size that is non-negative exactly when `truth` holds."""
    return truth.margin if isinstance(truth, Condition) else int(truth) - 1


def equal(left: Size, right: Size) -> Truth:
    difference = dict(terms(left - right))
    constant = difference.pop((), 0)
    if difference and constant % math.gcd(*difference.values()):
        return False  # An even size, for one, is never 1.
    return all_of(nonnegative(left - right), nonnegative(right - left))


def negation(truth: Truth) -> Truth:
    return nonnegative(-margin(truth) - 1)


def all_of(*truths: Truth) -> Truth:
    if any(truth is False for truth in truths):
        return False
    margins = [truth.margin for truth in truths if isinstance(truth, Condition)]
    return nonnegative(minimum(*margins)) if margins else True


def any_of(*truths: Truth) -> Truth:
    if any(truth is True for truth in truths):
        return True
    margins = [truth.margin for truth in truths if isinstance(truth, Condition)]
    return nonnegative(maximum(*margins)) if margins else False


def _is_below(size: Size, bound: Size) -> bool:
    return _proves_nonnegative(size) and _proves_nonnegative(bound - 1 - size)


@_remembered
def _proves_nonnegative(size: Size, depth: int = _PROOF_DEPTH) -> bool:
    """Try the bounds; then put for one atom something that can only make `size` smaller."""
    low, high = interval(size)
    if low >= 0 or high < 0:
        return low >= 0
    choices: list[Size] = []
    for monomial, coefficient in terms(size):
        for position, atom in enumerate(monomial):
            rest = monomial[:position] + monomial[position + 1 :]
            if any(factor.interval[0] < 0 for factor in rest):
                continue
            if isinstance(atom, Symbol):
                if atom.extent is not None and coefficient < 0:
                    gain = _polynomial([(rest, coefficient)]) * (atom.extent - 1 - atom.size)
                    return _proves_nonnegative(size + gain, depth)
            elif depth and not choices and atom.function == ("min" if coefficient < 0 else "max"):
                weight = _polynomial([(rest, coefficient)])
                choices = [size + weight * (bound - atom.size) for bound in atom.arguments]
    return any(_proves_nonnegative(choice, depth - 1) for choice in choices)


# Substitution and evaluation


def substitute(size: Size, values: Mapping[Symbol, Size]) -> Size:
    """Replace symbols, and simplify. With an `int` for every symbol, this evaluates `size`."""
    if isinstance(size, int) or size.symbols.isdisjoint(values):
        return size

    return _substitute(size, frozenset([(s, values[s]) for s in size.symbols if s in values]))


@_remembered
def _substitute(size: Expr, pairs: frozenset[tuple[Symbol, Size]]) -> Size:
    values = dict(pairs)

    def replaced(atom: Atom) -> Size:
        if isinstance(atom, Symbol):
            return values.get(atom, atom.size)
        return FUNCTIONS[atom.function](*(substitute(a, values) for a in atom.arguments))

    return total(product(map(replaced, monomial)) * c for monomial, c in size.terms)


def outermost(size: Size) -> tuple[str, Sequence[Size]]:
    """The last operation that computes `size` ("add", "mul" or a function), and its operands."""
    match terms(size):
        case (((Call() as call,), 1),):
            return call.function, call.arguments
        case ((monomial, coefficient),):
            return "mul", [*(atom.size for atom in monomial), *[coefficient] * (coefficient != 1)]
    return "add", [_polynomial([term]) for term in terms(size)]


def interpret(
    size: Size,
    leaf: Callable[[Size], _T | None],
    operations: Mapping[str, Callable[[_T, _T], _T]],
) -> _T:
    """Compute `size` in another domain, such as arrays, IR values or text.

    `leaf` gives the value of a constant or a symbol. For a larger part it may give None, and the
    part's operands are then combined, left to right, by the operation that `outermost` names.
    """
    if (value := leaf(size)) is not None:
        return value
    name, operands = outermost(size)
    return reduce(operations[name], (interpret(each, leaf, operations) for each in operands))
