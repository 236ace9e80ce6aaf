"""Traces: the primitive steps that an op's definition takes on operands with given facts."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn, cast

from torchsmelt.dialects.core import limits, sizes
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Expr, Truth, Undecided
from torchsmelt.dialects.semantics.facts import RUN_TIME_FLOAT, Fact, TensorFact, exact_key
from torchsmelt.dialects.semantics.primitive_record import Nature, Primitive, primitive
from torchsmelt.dialects.semantics.promotion import DEFAULT_FLOAT


class Rejected(Exception):
    """Eager PyTorch would raise for these operands."""

    def __init__(self, message: str, *notes: str) -> None:
        super().__init__(message)
        self.notes = notes


class Unsupported(Undecided):
    """The operands are valid, but no amount of refinement would let us compile the op."""


@dataclass(frozen=True)
class Check:
    """A condition on sizes that must hold at run time. False means that reaching it fails."""

    condition: Truth
    message: str


@dataclass(eq=False)
class Variable:
    """A tensor or a run-time scalar inside a trace: an operand, or the result of `source`."""

    fact: Fact
    source: Step | None = field(default=None, repr=False)


@dataclass(eq=False)
class Step:
    """One use of a primitive, after its checks."""

    primitive: Primitive[..., Any]
    arguments: tuple[Any, ...]
    result: Variable
    checks: tuple[Check, ...] = ()
    parts: tuple[Variable, ...] = ()
    """The elements of `result`, where that is a tuple of several tensors."""


@dataclass(frozen=True, eq=False)
class Trace:
    """What an op computes. Operands and results are variables, plain facts or tuples of them."""

    operands: tuple[Any, ...]
    steps: tuple[Step, ...]
    results: tuple[Any, ...]

    def replay(self, operands: Sequence[Any], apply: Callable[..., Any]) -> tuple[Any, ...]:
        """Give the results, where `apply(step, *arguments)` gives each step's.

        `operands` holds the caller's own stand-in for each tensor and run-time float, and a
        sequence for each list of them. An unused result, whose steps are left out, is None.
        In place of a loop's body, `apply` gets a function from its operands to its results.
        """
        values: dict[Variable, Any] = {}

        def filled(held: Any) -> Any:
            if type(held) is tuple:
                return tuple([filled(element) for element in held])
            if type(held) is Trace:
                return lambda *given: run(held, given)
            return values.get(held) if type(held) is Variable else held

        def run(trace: Trace, given: Sequence[Any]) -> Any:
            bind(trace.operands, given, values)
            for step in trace.steps:
                values[step.result] = result = apply(step, *filled(step.arguments))
                if step.parts and result is not None:
                    bind(step.parts, result, values)
            return filled(trace.results)

        results: tuple[Any, ...] = run(self, operands)
        values.clear()  # The two functions hold it in a cycle, and the collector may be paused.
        return results


class Symbols:
    """A supply of symbols with distinct names: `s<N>` is never negative, and `u<N>` may be."""

    def __init__(self) -> None:
        self.made: list[sizes.Symbol] = []
        self._names: set[str] = set()
        self._next = {"s": 0, "u": 0}

    def fresh(self, low: float = 0, high: float = float("inf"), name: str = "") -> Expr:
        """Make a symbol, and call it `name` if that is free and of the right form."""
        prefix = "s" if low >= 0 else "u"
        while name in self._names or not (name[:1] == prefix and _is_decimal(name[1:])):
            name = f"{prefix}{self._next[prefix]}"
            self._next[prefix] += 1
        self._names.add(name)
        self.made.append(sizes.Symbol(name, low, high))
        return self.made[-1].size


class Assumptions(NamedTuple):
    """What a definition may take for granted, beyond the facts of its operands."""

    default_float: DType = DEFAULT_FLOAT

    strict_broadcast: bool = False
    """A size that is not the constant 1 never broadcasts."""

    guess: bool = False
    """The answer that `guess` gives."""

    list_length: int | None = None
    """The length of the list that the op gives, if the program goes on to unpack it."""


@dataclass
class Tracer:
    """Collects the steps of the definition that is running."""

    symbols: Symbols
    assumptions: Assumptions
    steps: list[Step] = field(default_factory=list)
    has_guessed: bool = False
    _results: dict[Hashable, Variable] = field(default_factory=dict)

    @contextmanager
    def activated(self) -> Iterator[None]:
        token = _ACTIVE.set(self)
        try:
            yield
        finally:
            _ACTIVE.reset(token)

    @contextmanager
    def nested(self) -> Iterator[None]:
        """Collect the steps of a loop's body apart. They may use the results of earlier steps."""
        outer = self.steps, self._results
        self.steps, self._results = [], dict(self._results)
        yield
        self.steps, self._results = outer

    def record(
        self,
        primitive: Primitive[..., Any],
        arguments: tuple[Any, ...],
        fact: Fact,
        checks: Sequence[Check] = (),
    ) -> Variable:
        """Add a step, unless an equal one has been taken."""
        is_random = primitive.nature is Nature.RANDOM
        key = object() if is_random else exact_key((primitive, arguments, *checks))
        if key not in self._results:
            if len(self.steps) >= limits.MAX_TRACE_STEPS:
                unsupported(f"it takes more than the limit of {limits.MAX_TRACE_STEPS} primitives")
            result = self._results[key] = Variable(fact)
            result.source = Step(primitive, arguments, result, tuple(checks))
            self.steps.append(result.source)
        return self._results[key]

    def record_several(
        self, primitive: Primitive[..., Any], arguments: tuple[Any, ...], facts: tuple[Fact, ...]
    ) -> tuple[Variable, ...]:
        """Add a step that has several results."""
        step = cast(Step, self.record(primitive, arguments, facts).source)
        step.parts = step.parts or tuple(map(Variable, facts))
        return step.parts

    def steps_for(self, results: tuple[Any, ...]) -> tuple[Step, ...]:
        """The steps that `results` need, and those that check something or define a symbol."""
        needed = set(variables_in(results))
        kept = []
        for step in reversed(self.steps):
            if step.result in needed or not _is_data(step.result.fact):
                needed.update(variables_in(step.arguments))
                kept.append(step)
        return tuple(reversed(kept))


_ACTIVE: ContextVar[Tracer] = ContextVar("tracer")


def active_tracer() -> Tracer:
    return _ACTIVE.get()


def default_float() -> DType:
    """The dtype of a Python float, a new tensor and a quotient of integers in this program."""
    return active_tracer().assumptions.default_float


def checks_for(condition: Truth, message: str) -> list[Check]:
    """Raise if `condition` is false, and give the check to make at run time if it may be."""
    if isinstance(condition, sizes.Condition):
        return [Check(condition, message)]
    if not condition:
        raise Rejected(message)
    return []


@primitive(lambda: None, lambda: None)
def check(*checks: Check) -> None:
    """A step that does nothing but make its checks."""
    active_tracer().record(check, (), None, checks)


def require(condition: Truth, message: str) -> None:
    """State what an op needs. If the sizes do not decide it, it is checked at run time."""
    if checks := checks_for(condition, message):
        check(*checks)


def fail_at_run_time(message: str) -> None:
    """Fail only if the op is reached, for it may stand in a branch that never runs."""
    check(Check(False, message))


def unsupported(message: str) -> NoReturn:
    raise Unsupported(message)


def guess(condition: Truth, subject: str) -> bool:
    """Branch on `condition`. If it is undecided, take the side that fits the declared types."""
    if not isinstance(condition, sizes.Condition):
        return condition
    tracer = active_tracer()
    tracer.has_guessed = True
    if tracer.assumptions.guess:
        require(condition, f"the program was compiled for the case that {subject}")
    else:
        require(sizes.negation(condition), f"the program was not compiled for when {subject}")
    return tracer.assumptions.guess


def variables_in(value: Any) -> Iterator[Variable]:
    if type(value) is Variable:
        yield value
    elif type(value) is tuple:
        for element in value:
            yield from variables_in(element)
    elif type(value) is Trace:
        yield from variables_in((value.results, *(step.arguments for step in value.steps)))


def variable_for(fact: Fact) -> Any:
    """An operand as a trace holds it."""
    if isinstance(fact, tuple):
        return tuple(map(variable_for, fact))
    return Variable(fact) if _is_data(fact) else fact


def fact_of(value: Any) -> Any:
    """The inverse of `variable_for`."""
    if type(value) is tuple:
        return tuple(map(fact_of, value))
    return value.fact if type(value) is Variable else value


def _is_data(fact: Fact) -> bool:
    return isinstance(fact, TensorFact) or fact is RUN_TIME_FLOAT


def _is_decimal(text: str) -> bool:
    return text.isascii() and text.isdigit()


def bind(held: tuple[Any, ...], given: Sequence[Any], values: dict[Variable, Any]) -> None:
    """Note in `values` what `given` has in the place of each variable of `held`."""
    for operand, value in zip(held, given, strict=False):
        if type(operand) is Variable:
            values[operand] = value
        elif type(operand) is tuple and any(variables_in(operand)):
            bind(operand, value, values)
