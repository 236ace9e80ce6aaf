"""Converting an op's operands and attributes by the type hints of its definition."""

import inspect
import sys
import typing
from collections import ChainMap, abc
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from inspect import Parameter
from types import SimpleNamespace, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from torchsmelt.dialects.core.dtypes import DTYPE_BY_CODE, DType
from torchsmelt.dialects.core.sizes import Condition, Expr, Undecided
from torchsmelt.dialects.semantics.facts import RUN_TIME_FLOAT, UNKNOWN
from torchsmelt.dialects.semantics.functions import literal
from torchsmelt.dialects.semantics.scalar import Scalar
from torchsmelt.dialects.semantics.tensor import Tensor
from torchsmelt.dialects.semantics.tracing import Rejected, Variable, require, unsupported

_BY_POSITION = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_BY_KEYWORD = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)


def arguments_for(
    definition: Callable[..., Any], operands: Sequence[Any], attributes: Mapping[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    parameters = _parameters(definition)
    positional = [p for p in parameters if p.kind in _BY_POSITION]
    positional += [p for p in parameters if p.kind is Parameter.VAR_POSITIONAL] * len(operands)
    message = f"expected at most {len(positional)} operands, got {len(operands)}"
    require(len(operands) <= len(positional), message)
    keywords = {}
    for attribute, value in attributes.items():
        # A dialect's prefix, as in `torch.onnx.axis`, is no part of the keyword.
        name = attribute.rpartition(".")[2]
        takers = [p for p in parameters if p.takes_keyword(name)]
        require(bool(takers), f"its definition has no parameter for the attribute `{attribute}`")
        is_given = name in keywords or takers[0] in positional[: len(operands)]
        require(not is_given, f"the attribute `{attribute}` gives `{name}` a second value")
        keywords[name] = takers[0].convert(value)
    return list(map(HintedParameter.convert, positional, operands)), keywords


def require_fit(
    definition: Callable[..., Any], positional: Sequence[Any], keywords: Mapping[str, Any]
) -> None:
    """Refuse arguments that are missing, or that are not what the hints say."""
    try:
        given = inspect.signature(definition).bind(*positional, **keywords).arguments
    except TypeError as error:
        raise Rejected(f"the operands do not suit its definition: {error}") from None
    for each in _parameters(definition):
        if each.name in given and each.kind in (*_BY_POSITION, *_BY_KEYWORD):
            found = "None" if given[each.name] is None else type(given[each.name]).__name__
            expected = inspect.formatannotation(each.written).strip("'")
            fits = _fits(given[each.name], each.hint)
            require(fits, f"`{each.name}` must be {expected}, got {found}")


def globals_of(definition: Callable[..., Any]) -> dict[str, Any]:
    return getattr(inspect.unwrap(getattr(definition, "func", definition)), "__globals__", {})


class HintedParameter:
    """A parameter of a definition. Without a hint, it takes anything."""

    def __init__(self, parameter: Parameter, names: Mapping[str, Any]) -> None:
        self.name, self.kind, self.written = parameter.name, parameter.kind, parameter.annotation
        try:
            holder = SimpleNamespace(__annotations__={"hint": self.written})
            self.hint = get_type_hints(holder, {}, names)["hint"]
        except (NameError, AttributeError, SyntaxError, TypeError):
            # It names nothing of ours, so it asks for no conversion.
            self.hint = ...
        self.types = _types_in(self.hint)
        self.takes_anything = not self.types.isdisjoint((Parameter.empty, object, Any))

    def takes_keyword(self, name: str) -> bool:
        is_named = self.name == name and self.kind in _BY_KEYWORD
        return is_named or self.kind is Parameter.VAR_KEYWORD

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
        if type(operand) is int and DType in self.types:
            if operand not in DTYPE_BY_CODE:
                unsupported(f"the dtype with the code {operand} cannot be compiled")
            return DTYPE_BY_CODE[operand]
        if isinstance(operand, Variable | Expr | Condition):
            if self.takes_anything or Scalar in self.types:
                return Scalar(operand)
            if isinstance(operand, Variable) or self.types.isdisjoint((Expr, Condition)):
                raise Undecided(f"the operand `{self.name}` is not a constant")
        if operand is UNKNOWN and not self.takes_anything:
            raise Undecided(f"the operand `{self.name}` is not known")
        return operand


@lru_cache(maxsize=4096)
def _parameters(definition: Callable[..., Any]) -> list[HintedParameter]:
    # A plug-in may import what its hints name only for a type checker, or inside a function.
    ours = sys.modules[__name__.rpartition(".")[0]]
    names = ChainMap(
        globals_of(definition), vars(ours), {"semantics": ours}, vars(abc), vars(typing)
    )
    return [HintedParameter(p, names) for p in inspect.signature(definition).parameters.values()]


def _types_in(hint: Any) -> set[Any]:
    parts = get_args(hint)
    if parts:
        return set().union(*map(_types_in, parts))
    return {hint} if isinstance(hint, type) else set()


def _fits(value: Any, hint: Any) -> bool:
    origin, parts = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return any(_fits(value, part) for part in parts)
    if origin is Literal:
        return value in parts
    if parts:
        return isinstance(value, list) and all(any(_fits(x, part) for part in parts) for x in value)
    if hint in (Parameter.empty, Any) or not isinstance(hint, type):
        return True
    return isinstance(value, int | float if hint is float else int if hint is bool else hint)
