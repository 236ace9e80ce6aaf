"""`aten`, through which a definition calls PyTorch's ops by name: `aten.softmax(x, dim=-1)`."""

from __future__ import annotations

import sys
from collections import namedtuple
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Condition, Expr
from torchsmelt.dialects.semantics.definitions import call, find_definition, held
from torchsmelt.dialects.semantics.facts import TensorFact
from torchsmelt.dialects.semantics.functions import literal
from torchsmelt.dialects.semantics.scalar import Scalar, number_dtype
from torchsmelt.dialects.semantics.tensor import Tensor
from torchsmelt.dialects.semantics.tracing import Rejected, Variable, active_tracer, unsupported
from torchsmelt.dialects.torch.names import misspelling
from torchsmelt.dialects.torch.schemas import Argument, Schema, find_schema, overloads

_NUMBERS = (int, float, Scalar, Expr, Condition)
_NUMBER_KINDS = {
    "bool": ("bool",),
    "int": ("int",),
    "float": ("int", "float"),
    "Scalar": ("bool", "int", "float"),
}
_CLASSES: Mapping[str, type] = {"Tensor": Tensor, "ScalarType": DType, "str": str, "Device": str}


@dataclass(frozen=True)
class AtenOp:
    """The namespace `aten`, an op in it such as `aten.add`, or an overload, `aten.add.Tensor`."""

    _name: str

    def __getattr__(self, part: str) -> AtenOp:
        name = f"{self._name}.{part}".removesuffix(".default")
        if overloads(name) or find_schema(name):
            return AtenOp(name)
        raise AttributeError(misspelling(name))

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return call_aten(self._name, arguments, keywords)


aten = AtenOp("aten")


def call_aten(
    name: str, arguments: Sequence[Any], keywords: Mapping[str, Any], receiver: Tensor | None = None
) -> Any:
    """Trace the overload that takes these arguments. `receiver` is the tensor of a method call."""
    arguments, keywords = from_pytorch(arguments), from_pytorch(keywords)
    family = ".".join(name.split(".")[:2])
    # As in PyTorch, an overload for two tensors also takes a number, which is another's job here.
    names = dict.fromkeys((name, *overloads(family)))
    schemas = [schema for schema in map(find_schema, names) if schema]
    pure = [schema for schema in schemas if not schema.is_mutating]
    if not pure:
        raise TypeError(f"{name} changes its operand, which a definition may not do")
    suited = list(_bindings(pure, arguments, keywords, receiver))
    if not suited:
        given = [
            *map(_described, arguments),
            *(f"{k}={_described(x)}" for k, x in keywords.items()),
        ]
        options = "".join(f"\n  {schema}" for schema in pure if "Tensor" in schema.signature)
        raise TypeError(f"{name} does not take ({', '.join(given)}); it has{options}")
    for schema, operands in suited:
        if find_definition(schema.name):
            return _traced(schema, operands)
    unsupported(f"its definition calls {suited[0][0].name}, which has none")


def from_pytorch(value: Any) -> Any:
    """The value with PyTorch's dtypes, and its constant tensors, turned into ours."""
    if isinstance(value, list | tuple):
        return list(map(from_pytorch, value))
    if isinstance(value, Mapping):
        return {key: from_pytorch(each) for key, each in value.items()}
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.dtype):
        return DType[str(value).removeprefix("torch.")]
    if torch and isinstance(value, torch.Tensor):
        return literal(value.tolist(), from_pytorch(value.dtype)).reshape(value.shape)
    return value


def _bindings(
    schemas: Sequence[Schema],
    arguments: Sequence[Any],
    keywords: Mapping[str, Any],
    receiver: Tensor | None,
) -> Iterator[tuple[Schema, list[Any]]]:
    spellings = [arguments]
    if receiver is not None:
        # A method takes a list spread out too, as in `x.view(2, 3)`.
        spellings.append([arguments])
    for positional in spellings:
        for schema in schemas:
            if (operands := _bound(schema, positional, keywords, receiver)) is not None:
                yield schema, operands


def _bound(
    schema: Schema, positional: Sequence[Any], keywords: Mapping[str, Any], receiver: Tensor | None
) -> list[Any] | None:
    """An operand for each of the schema's arguments, or None if the call does not suit it."""
    names = [argument.name for argument in schema.arguments]
    given = dict(keywords)
    if receiver is not None and names:
        given["self" if "self" in names else names[0]] = receiver
    free = [a.name for a in schema.arguments if not a.keyword_only and a.name not in keywords]
    free = [name for name in free if name not in given]
    if len(positional) > len(free) or not given.keys() <= {*names}:
        return None
    given.update(zip(free, positional, strict=False))
    operands = []
    for argument in schema.arguments:
        if not (argument.name in given or argument.has_default or argument.type.endswith("?")):
            return None
        value = given.get(argument.name, argument.default)
        if argument.length and isinstance(value, _NUMBERS):
            value = (value,) * argument.length
        if argument.name in given and not _suits(value, argument.type):
            return None
        operands.append(_as_declared(value, argument))
    return operands


def _suits(value: Any, kind: str) -> bool:
    if kind.endswith("?"):
        return value is None or _suits(value, kind.removesuffix("?"))
    if kind.endswith("[]"):
        return isinstance(value, list | tuple) and all(_suits(x, kind[:-2]) for x in value)
    if isinstance(value, _NUMBERS):
        dtype = number_dtype(value)
        sort = "bool" if dtype is DType.bool else "int" if dtype.is_integer else "float"
        return sort in _NUMBER_KINDS.get(kind, ())
    return isinstance(value, _CLASSES.get(kind, ()))


def _as_declared(value: Any, argument: Argument) -> Any:
    return float(value) if argument.base == "float" and type(value) is int else held(value)


def _traced(schema: Schema, operands: Sequence[Any]) -> Any:
    tracer, definition = active_tracer(), find_definition(schema.name)
    assert definition is not None
    outer = tracer.assumptions
    # That length is of the list that the calling op gives.
    tracer.assumptions = outer._replace(list_length=None)
    try:
        results = [_opened(x) for x in call(definition, operands, len(schema.results))]
    except Rejected as error:
        raise Rejected(f"in {schema.name}: {error}", *error.notes) from None
    finally:
        tracer.assumptions = outer
    if len(results) == 1:
        return results[0]
    fields = [result.name for result in schema.results]
    return namedtuple("Results", fields, rename=True)(*results)


def _opened(result: Any) -> Any:
    """A trace's result as a definition holds it."""
    if type(result) is tuple:
        return list(map(_opened, result))
    if type(result) is Variable:
        return Tensor(result) if isinstance(result.fact, TensorFact) else Scalar(result)
    return result


def _described(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_described, value))}]"
    return "None" if value is None else type(value).__name__
