"""Ops that are a type rule and an `@njit` body, and the primitive that calls such a body."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import wraps
from pathlib import PurePath
from typing import Any, NoReturn, cast

import numpy as np

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.dtypes import DType, computation_dtype
from torchsmelt.dialects.core.sizes import Condition, Expr, Size, Symbol, Undecided
from torchsmelt.dialects.kernel.algorithms import (
    Algorithm,
    arranged,
    fills_results,
    message_of,
    python_function,
)
from torchsmelt.dialects.semantics import primitives
from torchsmelt.dialects.semantics.facts import Shape, TensorFact
from torchsmelt.dialects.semantics.primitive_record import primitive
from torchsmelt.dialects.semantics.scalar import Scalar
from torchsmelt.dialects.semantics.tensor import Tensor
from torchsmelt.dialects.semantics.tracing import (
    Rejected,
    Step,
    Variable,
    active_tracer,
    check,
    require,
)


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
        code = getattr(python_function(self.body), "__code__", None)
        return PurePath(code.co_filename).name if code else ""


def unknown_size() -> Size:
    """In a kernel's type rule: a size of a result that only running the body will tell."""
    return active_tracer().symbols.fresh()


def kernel_definition(name: str, like: Callable[..., Any], body: Algorithm) -> Callable[..., Any]:
    """The definition of an op whose results have the types of `like`'s, and `body`'s values."""

    @wraps(like)
    def definition(*given: Any, **keywords: Any) -> Any:
        tracer = active_tracer()
        earlier = len(tracer.symbols.made)
        with tracer.nested():
            models, steps = like(*given, **keywords), tracer.steps
            tensors = list(models) if isinstance(models, tuple | list) else [models]
            is_valid = bool(tensors) and all(isinstance(tensor, Tensor) for tensor in tensors)
            require(is_valid, f"its type rule must give one or more tensors, but gave {models!r}")
        bound = inspect.signature(like).bind(*given, **keywords)
        bound.apply_defaults()
        arguments = (*bound.args, *bound.kwargs.values())
        results = _traced(name, body, arguments, tensors, steps, tracer.symbols.made[earlier:])
        return type(models)(results) if type(models) in (tuple, list) else results[0]

    return definition


def _traced(
    name: str,
    body: Algorithm,
    arguments: tuple[Any, ...],
    models: Sequence[Tensor],
    steps: Sequence[Step],
    new: Collection[Symbol],
) -> list[Tensor]:
    """Record the call. The type rule took `steps`, and made the `new` symbols."""
    try:
        fills = fills_results(body, len(arguments), len(models))
    except TypeError as error:
        raise Rejected(str(error)) from None
    tracer = active_tracer()
    read = (step.result.fact for step in steps if isinstance(step.result.fact, Expr))
    unknown = set(new) - sizes.symbols(*read)
    from_data = sizes.symbols(*(size for model in models for size in model.shape)) & set(new)
    require(
        not fills or unknown.isdisjoint(from_data),
        "its body must return the results, whose sizes depend on the data",
    )
    binds = bool(from_data) and not fills
    # The rule's tensors are not computed, but what it requires of the operands is checked.
    postponed = []
    for step in steps:
        if step.primitive is not check:
            tracer.steps.append(step)
        for each in step.checks:
            if _symbols_in(each.condition).isdisjoint(unknown):
                check(each)
            else:
                postponed.append(each)

    unbound, operands = set(unknown), list[Any]()

    def found(size: Size) -> Size:
        if (symbol := sizes.as_symbol(size)) in unbound:
            unbound.discard(symbol)
            return size
        return tracer.symbols.fresh()

    shapes = tuple(tuple(map(found, model.shape)) if binds else model.shape for model in models)
    dtypes = tuple(computation_dtype(model.dtype) for model in models)
    pattern = repr(_pattern(arguments, operands))
    is_plain = pattern == repr((_Hole(),) * len(operands))
    ranks = tuple(map(len, shapes))
    described = BodyCall(name, body, "" if is_plain else pattern, fills, binds, dtypes, ranks)
    results = []
    for number, part in enumerate(call(described, tuple(operands), shapes)):
        model, shape = models[number], list(shapes[number])
        for dim, (size, wanted) in enumerate(zip(shapes[number], model.shape, strict=True)):
            if binds and sizes.symbols(wanted).isdisjoint(set(new) - (unknown - unbound)):
                message = f"dim {dim} of result {number} should have the size {wanted}"
                require(sizes.equal(size, wanted), message)
                shape[dim] = wanted
        if 0 in shape:
            part = primitives.zeros(tuple(shape), model.dtype, ())
        part = primitives.reshape(part, tuple(shape))
        results.append(Tensor(primitives.convert(part, model.dtype)))
    for each in postponed:
        if _symbols_in(each.condition).isdisjoint(unbound):
            check(each)
    return results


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
        returned = described.body(*arranged(described.pattern, copies), *outputs * described.fills)
    except Exception as error:  # A body may raise anything.
        raise Rejected(message_of(error)) from error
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
    parts = active_tracer().record_several(call, (described, operands, known), facts)
    for part in parts if described.binds else ():
        for dim in range(len(primitives.shape_of(part))):
            found_size(part, dim)
    return parts


@primitive(lambda x, dim: x.shape[dim], _unspelled)
def found_size(x: Variable, dim: int) -> Size:
    """Give its value to the symbol that is a size of a body's result."""
    return cast(
        Size, active_tracer().record(found_size, (x, dim), primitives.shape_of(x)[dim]).fact
    )
