"""Ops that are a type rule and an `@njit` body, and the primitive that calls such a body."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, wraps
from pathlib import PurePath
from typing import Any, NoReturn, cast

import numpy as np

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.dtypes import DType, computation_dtype
from torchsmelt.dialects.core.sizes import Condition, Expr, Size, Symbol, Undecided
from torchsmelt.dialects.kernel import algorithms
from torchsmelt.dialects.kernel.algorithms import Algorithm
from torchsmelt.dialects.semantics import primitives, tracing
from torchsmelt.dialects.semantics.facts import Shape, TensorFact
from torchsmelt.dialects.semantics.primitive_record import primitive
from torchsmelt.dialects.semantics.scalar import Scalar
from torchsmelt.dialects.semantics.tensor import Tensor
from torchsmelt.dialects.semantics.tracing import Check, Rejected, Variable, require


@dataclass(frozen=True)
class BodyCall:
    """What a `call` step runs. `pattern` puts the step's operands in the order of parameters."""

    name: str
    body: Algorithm
    pattern: str
    fills: bool
    binds: bool
    dtypes: tuple[DType, ...]
    ranks: tuple[int, ...]

    @property
    def file(self) -> str:
        code = getattr(algorithms.python_function(self.body), "__code__", None)
        return PurePath(code.co_filename).name if code else ""


def unknown_size() -> Size:
    """In a kernel's type rule: a size of a result that only running the body will tell."""
    return tracing.active_tracer().symbols.fresh()


def kernel_definition(name: str, like: Callable[..., Any], body: Algorithm) -> Callable[..., Any]:
    """The definition of an op whose results have the types of `like`'s, and `body`'s values."""

    @wraps(like)
    def definition(*given: Any, **keywords: Any) -> Any:
        rule = _TracedRule(partial(like, *given, **keywords))
        bound = inspect.signature(like).bind(*given, **keywords)
        bound.apply_defaults()
        results = rule.call(name, body, (*bound.args, *bound.kwargs.values()))
        return rule.container(results) if rule.container else results[0]

    return definition


class _TracedRule:
    """A type rule that has run. Its tensors are never computed, but its checks are all made."""

    def __init__(self, run: Callable[[], Any]) -> None:
        tracer = tracing.active_tracer()
        earlier = len(tracer.symbols.made)
        with tracer.nested():
            given, steps = run(), tracer.steps
        self.container = type(given) if type(given) in (tuple, list) else None
        self.models: list[Tensor] = list(given) if self.container else [given]
        is_valid = bool(self.models) and all(isinstance(model, Tensor) for model in self.models)
        require(is_valid, f"its type rule must give one or more tensors, but gave {given!r}")

        self.new = set(tracer.symbols.made[earlier:])
        read = (step.result.fact for step in steps if isinstance(step.result.fact, Expr))
        self.unknown = self.new - sizes.symbols(*read)
        """The symbols that `unknown_size` made, less those that a result has bound."""
        self.postponed: list[Check] = []
        for step in steps:
            if step.primitive is not tracing.check:
                tracer.steps.append(step)
            self.postponed += step.checks
            self._make_checks()

    def call(self, name: str, body: Algorithm, arguments: tuple[Any, ...]) -> list[Tensor]:
        try:
            fills = algorithms.fills_results(body, len(arguments), len(self.models))
        except TypeError as error:
            raise Rejected(str(error)) from None
        shapes = tuple(_require_real(model).shape for model in self.models)
        from_data = self.new & sizes.symbols(*(size for shape in shapes for size in shape))
        require(
            not fills or self.unknown.isdisjoint(from_data),
            "its body must return the results, whose sizes depend on the data",
        )
        if binds := bool(from_data) and not fills:
            shapes = tuple(tuple(map(self._symbol_for, shape)) for shape in shapes)
        operands: list[Any] = []
        pattern = _pattern(arguments, operands)
        text = "" if all(isinstance(part, _Hole) for part in pattern) else repr(pattern)
        dtypes = tuple(computation_dtype(model.dtype) for model in self.models)
        described = BodyCall(name, body, text, fills, binds, dtypes, tuple(map(len, shapes)))
        parts = call(described, tuple(operands), shapes)
        self._make_checks()
        return [self._result(number, part) for number, part in enumerate(parts)]

    def _make_checks(self) -> None:
        """Make those whose symbols all have a value by now."""
        waiting, self.postponed = self.postponed, []
        for each in waiting:
            if _symbols_in(each.condition).isdisjoint(self.unknown):
                tracing.check(each)
            else:
                self.postponed.append(each)

    def _symbol_for(self, size: Size) -> Size:
        """A symbol for the call to bind: the size itself, if that is an unknown one."""
        if (symbol := sizes.as_symbol(size)) and symbol in self.unknown:
            self.unknown.remove(symbol)
            self.new.remove(symbol)
            return size
        return tracing.active_tracer().symbols.fresh()

    def _result(self, number: int, part: Variable) -> Tensor:
        """A result of the call, with its dtype and with every size that the rule knows."""
        model, shape = self.models[number], list(primitives.shape_of(part))
        for dim, wanted in enumerate(model.shape):
            if sizes.symbols(wanted).isdisjoint(self.new):
                message = f"dim {dim} of result {number} should have the size {wanted}"
                require(sizes.equal(shape[dim], wanted), message)
                shape[dim] = wanted
        if 0 in shape:
            return Tensor(primitives.zeros(tuple(shape), model.dtype, ()))
        return Tensor(primitives.convert(primitives.reshape(part, tuple(shape)), model.dtype))


def _require_real(x: Tensor) -> Tensor:
    if x.dtype.is_complex:
        tracing.unsupported("a kernel takes and gives real tensors, such as `view_as_real` makes")
    return x


def _symbols_in(condition: object) -> frozenset[Symbol]:
    return sizes.symbols(condition.margin) if isinstance(condition, Condition) else frozenset()


class _Hole:
    def __repr__(self) -> str:
        return "..."


def _pattern(argument: Any, operands: list[Any]) -> Any:
    """`argument` with a hole for each tensor and number, which go to `operands`."""
    match argument:
        case list() | tuple():
            return tuple(_pattern(element, operands) for element in argument)
        case DType():
            return argument.name
        case str() | None:
            return argument and str(argument)
        case Tensor():
            _require_real(argument)
            primitives.shape_of(stored := argument.stored())
            operands.append(primitives.convert(stored, computation_dtype(argument.dtype)))
        case Scalar():
            operands.append(argument.value)
        case int() | float() | Expr() | Condition():
            operands.append(argument)
        case _:
            raise Undecided("an operand is not a tensor, a number, a string or a list of them")
    return _Hole()


def _run(described: BodyCall, operands: Sequence[Any], shapes: Sequence[Any]) -> tuple[Any, ...]:
    """Run the body from Python, on copies of the operands."""
    copies = (np.array(x, order="C") if isinstance(x, np.ndarray) else x for x in operands)
    outputs = tuple(map(np.empty, shapes, (dtype.numpy for dtype in described.dtypes)))
    try:
        returned = described.body(
            *algorithms.arranged(described.pattern, copies), *outputs * described.fills
        )
    except Exception as error:  # A body may raise anything.
        raise Rejected(algorithms.message_of(error)) from error
    if described.fills:
        return outputs
    count = len(described.ranks)
    given = returned if count > 1 and isinstance(returned, tuple) else (returned,)
    require(len(given) == count, f"its body returns {len(given)} results, but the op has {count}")
    results = []
    for number, array in enumerate(map(np.asarray, given)):
        dtype = described.dtypes[number]
        is_alike = np.can_cast(
            array.dtype, np.int64 if dtype.is_integer else dtype.numpy, "same_kind"
        )
        require(
            (is_alike or not array.size)
            and array.ndim == described.ranks[number]
            and (described.binds or array.shape == shapes[number]),
            f"its body returns {array.dtype}{list(array.shape)} as result {number},"
            " which does not fit its type rule",
        )
        results.append(array.astype(dtype.numpy))
    return tuple(results)


def _unspelled(*_: object) -> NoReturn:
    raise Undecided("only the op itself can spell a call of its body")


@primitive(_run, _unspelled)
def call(
    described: BodyCall, operands: tuple[Any, ...], shapes: tuple[Shape, ...]
) -> tuple[Variable, ...]:
    """The results of a body. If it `binds`, each of their sizes is a symbol without a value yet."""
    facts = tuple(map(TensorFact, shapes, described.dtypes))
    known = () if described.binds else shapes
    parts = tracing.active_tracer().record_several(call, (described, operands, known), facts)
    for part in parts if described.binds else ():
        for dim in range(len(primitives.shape_of(part))):
            found_size(part, dim)
    return parts


@primitive(lambda x, dim: x.shape[dim], _unspelled)
def found_size(x: Variable, dim: int) -> Size:
    """Give its value to the symbol that is a size of a body's result."""
    return cast(
        Size, tracing.active_tracer().record(found_size, (x, dim), primitives.shape_of(x)[dim]).fact
    )
