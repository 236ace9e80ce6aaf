"""Finding the function that defines an op, and calling it on traced operands."""

from __future__ import annotations

import importlib
import inspect
import pkgutil
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from types import MappingProxyType
from typing import Any, TypeAlias, TypeVar

import numpy as np

from torchsmelt.dialects import operators
from torchsmelt.dialects.core.dtypes import DTYPE_BY_CODE, DType
from torchsmelt.dialects.core.sizes import Condition, Expr, Undecided
from torchsmelt.dialects.semantics.facts import RUN_TIME_FLOAT, UNKNOWN, is_unwieldy
from torchsmelt.dialects.semantics.functions import literal
from torchsmelt.dialects.semantics.promotion import as_element
from torchsmelt.dialects.semantics.scalar import Scalar, computed_at_run_time
from torchsmelt.dialects.semantics.tensor import Tensor
from torchsmelt.dialects.semantics.tracing import Rejected, Variable, require, unsupported

Definition: TypeAlias = Callable[..., Any]
Function = TypeVar("Function", bound=Definition)

NO_OPERATORS: Mapping[str, Definition] = MappingProxyType({})


@dataclass(frozen=True, eq=False)
class WithAttributes:
    """A definition, and the attributes of one op. `call` passes them as keywords."""

    definition: Definition
    attributes: Mapping[str, Any]

    def __call__(self, *operands: Any, **keywords: Any) -> Any:
        return self.definition(*operands, **keywords)


def composite(*names: str) -> Callable[[Function], Function]:
    """Mark a function in `dialects.operators` as the definition of the ops with these names.

    It gets an op's operands in order, converted by its annotations. A `DType` arrives as one. A
    `Size`, `Truth` or `Number` may be known only at run time; for a plain `int`, `bool` or `float`
    the op waits until it is a constant. `*_: object` ignores the remaining operands. A tuple
    that it returns holds several results, and a list is one result.

    For cases that differ only in data, a module has a dict `COMPOSITES` from names to functions.
    """

    def mark(function: Function) -> Function:
        vars(function).setdefault("op_names", []).extend(names)
        return function

    return mark


@cache
def builtin_definitions() -> Mapping[str, Definition]:
    found: dict[str, Definition] = {}
    for module in pkgutil.iter_modules(operators.__path__):
        members = vars(importlib.import_module(f"{operators.__name__}.{module.name}"))
        marked = [(name, f) for f in members.values() for name in _op_names(f)]
        for name, function in (*marked, *members.get("COMPOSITES", {}).items()):
            if found.setdefault(name, function) is not function:
                raise ImportError(f"{name} is defined twice")
    return MappingProxyType(found)


def _op_names(member: object) -> Sequence[str]:
    return vars(member).get("op_names", ()) if inspect.isfunction(member) else ()


def find_definition(name: str, extra: Mapping[str, Definition] = NO_OPERATORS) -> Definition | None:
    """The definition of an op such as "aten.add.Tensor". A view's also serves its `_copy`."""
    known = builtin_definitions()
    return extra.get(name) or known.get(name) or known.get(re.sub(r"_copy(?=\.|$)", "", name))


def is_defined(name: str) -> bool:
    return find_definition(name) is not None


def call(definition: Definition, operands: Sequence[Any], result_count: int) -> tuple[Any, ...]:
    """Run a definition under the active tracer, from a trace's operands to its results."""
    attributes: Mapping[str, Any] = {}
    if isinstance(definition, WithAttributes):
        attributes, definition = definition.attributes, definition.definition
    named, rest, by_keyword = _parameters(definition)
    require(
        len(operands) <= len(named) or rest is not None,
        f"expected at most {len(named)} operands, got {len(operands)}",
    )
    parameters = [*named, *([rest] * len(operands) if rest else ())]
    keywords = {}
    for attribute, value in attributes.items():
        # A dialect's prefix, as in `torch.onnx.axis`, is no part of the keyword.
        name = attribute.rpartition(".")[2]
        parameter = by_keyword.get(name) or by_keyword.get("**")
        if parameter is None:
            raise Rejected(f"its definition has no parameter for the attribute `{attribute}`")
        is_given = name in keywords or parameter in named[: len(operands)]
        require(not is_given, f"the attribute `{attribute}` gives `{name}` a second value")
        keywords[name] = parameter.convert(value)
    try:
        returned = definition(*map(_OperatorParameter.convert, parameters, operands), **keywords)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise Rejected(f"the operands do not suit this op ({error})") from error
    results = returned if isinstance(returned, tuple) else (returned,)
    if returned is None and not result_count:
        return ()
    if isinstance(returned, list) and result_count > 1:
        results = tuple(returned)
    require(len(results) == result_count, f"expected {result_count} results, got {len(results)}")
    return tuple(map(_held, results))


@dataclass(frozen=True)
class _OperatorParameter:
    name: str
    types: frozenset[str]
    """The words of its annotation. With none, it takes anything."""

    def accepts(self, *types: str) -> bool:
        return not self.types or not self.types.isdisjoint(types)

    def convert(self, operand: Any) -> Any:
        if type(operand) is tuple:
            return [self.convert(element) for element in operand]
        if type(operand) is np.ndarray:
            return literal(operand, DType[operand.dtype.name])
        if type(operand) is Variable and operand.fact is not RUN_TIME_FLOAT:
            dtype = operand.fact.dtype  # type: ignore[union-attr]
            if dtype and not dtype.is_compilable:
                unsupported(f"tensors of {dtype} cannot be compiled")
            return Tensor(operand)
        if type(operand) is int and "DType" in self.types:
            if operand not in DTYPE_BY_CODE:
                unsupported(f"the dtype with the code {operand} cannot be compiled")
            return DTYPE_BY_CODE[operand]
        if isinstance(operand, Variable | Expr | Condition):
            if self.accepts("Number", "Scalar", "Operand"):
                return Scalar(operand)
            if isinstance(operand, Variable) or not self.accepts("Size", "Expr", "Truth"):
                raise Undecided(f"the operand `{self.name}` is not a constant")
        if operand is UNKNOWN and self.types:
            raise Undecided(f"the operand `{self.name}` is not known")
        return operand


@lru_cache(maxsize=4096)
def _parameters(
    definition: Definition,
) -> tuple[list[_OperatorParameter], _OperatorParameter | None, dict[str, _OperatorParameter]]:
    """The positional parameters, the one that takes the rest, and those that take keywords."""
    named, rest, by_keyword = [], None, {}
    for parameter in inspect.signature(definition).parameters.values():
        words = frozenset(re.findall(r"\w+", str(parameter.annotation)))
        is_untyped = parameter.annotation is parameter.empty or words & {"object", "Any"}
        converted = _OperatorParameter(parameter.name, frozenset() if is_untyped else words)
        if parameter.kind is parameter.VAR_POSITIONAL:
            rest = converted
        elif parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            named.append(converted)
        if parameter.kind not in (parameter.POSITIONAL_ONLY, parameter.VAR_POSITIONAL):
            by_keyword["**" if parameter.kind is parameter.VAR_KEYWORD else parameter.name] = (
                converted
            )
    return named, rest, by_keyword


def _held(result: Any) -> Any:
    match result:
        case Tensor():
            return result.stored()
        case Scalar():
            return _held(result.value)
        case Expr() if is_unwieldy(result):
            return computed_at_run_time(result)
        case DType():
            return result.code
        case list() | tuple():
            return tuple(map(_held, result))
    return as_element(result, DType.int64) if type(result) is int else result
