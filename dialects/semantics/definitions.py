"""Finding the function that defines an op, and calling it on traced operands."""

import importlib
import inspect
import pkgutil
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from types import MappingProxyType
from typing import Any, TypeAlias, TypeVar

from torchsmelt.dialects import operators
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Expr, Undecided
from torchsmelt.dialects.diagnostics import CompileError, fault_place
from torchsmelt.dialects.semantics.facts import is_unwieldy
from torchsmelt.dialects.semantics.parameters import arguments_for, require_fit
from torchsmelt.dialects.semantics.promotion import as_element
from torchsmelt.dialects.semantics.scalar import Scalar, computed_at_run_time
from torchsmelt.dialects.semantics.tensor import Tensor
from torchsmelt.dialects.semantics.tracing import Rejected, require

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

    It gets an op's operands in order, converted by its type hints. A `DType` arrives as one. A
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


class DefinitionError(Exception):
    """A definition raised a Python error on operands that fit it. That is a bug in it."""


def call(definition: Definition, operands: Sequence[Any], result_count: int) -> tuple[Any, ...]:
    """Run a definition under the active tracer, from a trace's operands to its results."""
    attributes: Mapping[str, Any] = {}
    if isinstance(definition, WithAttributes):
        attributes, definition = definition.attributes, definition.definition
    positional, keywords = arguments_for(definition, operands, attributes)
    try:
        returned = definition(*positional, **keywords)
    except (Rejected, Undecided, CompileError, MemoryError):
        raise
    except Exception as error:
        require_fit(definition, positional, keywords)
        place, cause = fault_place(error), f"{type(error).__name__}: {error}"
        raise DefinitionError(f"its definition has a bug at {place}: {cause}") from error
    results = returned if isinstance(returned, tuple) else (returned,)
    if returned is None and not result_count:
        return ()
    if isinstance(returned, list) and result_count > 1:
        results = tuple(returned)
    require(len(results) == result_count, f"expected {result_count} results, got {len(results)}")
    return tuple(map(held, results))


def held(result: Any) -> Any:
    """A value of a definition in the form that a trace holds it."""
    match result:
        case Tensor():
            return result.stored()
        case Scalar():
            return held(result.value)
        case Expr() if is_unwieldy(result):
            return computed_at_run_time(result)
        case DType():
            return result.code
        case list() | tuple():
            return tuple(map(held, result))
    return as_element(result, DType.int64) if type(result) is int else result
