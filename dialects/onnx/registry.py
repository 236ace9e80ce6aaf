"""Finding the function that defines an ONNX op in a domain and an opset, and calling it."""

import importlib
import inspect
import operator
import pkgutil
from collections.abc import Callable, Mapping
from functools import cache, wraps
from types import NoneType
from typing import Any, NamedTuple, get_args, get_type_hints

from torchsmelt.dialects import onnx
from torchsmelt.dialects.onnx.operands import read_numbers, read_sizes
from torchsmelt.dialects.semantics import Number, Scalar, Size, Tensor, as_size, require
from torchsmelt.dialects.semantics.definitions import Definition, Function
from torchsmelt.dialects.semantics.tracing import Rejected

OLDEST_OPSET, NEWEST_OPSET = 7, 29
"""The versions of the default domain against which the definitions are checked."""

_READERS: dict[object, Callable[[Tensor], Any]] = {
    list[Size]: read_sizes,
    list[int]: lambda x: list(map(operator.index, read_sizes(x))),
    list[Number]: read_numbers,
    Scalar: Tensor.item,
    Size: lambda x: as_size(x.item()),
    int: lambda x: operator.index(as_size(x.item())),
}


class OnnxOp(NamedTuple):
    domain: str
    name: str
    since: int


def onnx_op(*names: str, since: int = 1, domain: str = "") -> Callable[[Function], Function]:
    """Mark a function in this package as the definition of ops, from the opset `since` on.

    It gets the op's inputs in order, and its attributes as keywords. An input that is left out
    takes the parameter's default, and surplus results are dropped. A parameter `result_count` gets
    the number of the op's results.

    A tensor is read for a parameter that is hinted as a `Size`, a `Number` or a list of them, so
    one parameter serves an attribute and the input that replaced it. For `int` and `list[int]`, the
    op waits until the tensor is a constant.

    For cases that differ only in data, a module has a dict `OPS` from names to functions.
    """

    def mark(function: Function) -> Function:
        vars(function).setdefault("onnx_ops", []).extend(OnnxOp(domain, n, since) for n in names)
        return function

    return mark


def _ops_of(members: Mapping[str, Any]) -> dict[OnnxOp, Definition]:
    """The ops that a module's globals define."""
    own = [f for f in members.values() if inspect.isfunction(f)]
    own = [f for f in own if f.__module__ == members["__name__"]]
    marked = {op: function for function in own for op in vars(function).get("onnx_ops", ())}
    return marked | {OnnxOp("", name, 1): f for name, f in members.get("OPS", {}).items()}


@cache
def _versions() -> dict[tuple[str, str], dict[int, Definition]]:
    found: dict[tuple[str, str], dict[int, Definition]] = {}
    for module in pkgutil.walk_packages(onnx.__path__, f"{onnx.__name__}."):
        for op, function in _ops_of(vars(importlib.import_module(module.name))).items():
            versions = found.setdefault((op.domain, op.name), {})
            if versions.setdefault(op.since, function) is not function:
                raise ImportError(f"{op} is defined twice")
    return found


def defined_ops() -> list[OnnxOp]:
    """Those that a model may use. A name with an underscore in front is our own."""
    ops = (OnnxOp(*key, since) for key, versions in _versions().items() for since in versions)
    return [op for op in ops if not op.name.startswith("_")]


def find_onnx_definition(
    name: str, opsets: Mapping[str, int], result_count: int = 1
) -> Definition | None:
    """The definition of an op such as "Relu", in the first of the domains that has it."""
    for domain, opset in opsets.items():
        versions = _versions().get((domain, name), {})
        if since := max((version for version in versions if version <= opset), default=None):
            return _adapted(versions[since], result_count)
    return None


@cache
def _adapted(function: Definition, result_count: int) -> Definition:
    parameters = inspect.signature(function).parameters
    hints = get_type_hints(getattr(function, "func", function))
    positional = [p for p in parameters.values() if p.kind is p.POSITIONAL_OR_KEYWORD]
    variadic = [p for p in parameters.values() if p.kind is p.VAR_POSITIONAL]
    counted = {"result_count": result_count} if "result_count" in parameters else {}

    def converted(value: Any, parameter: inspect.Parameter) -> Any:
        if value is None and parameter.default is not parameter.empty:
            return parameter.default
        read = _reader(hints.get(parameter.name)) if isinstance(value, Tensor) else None
        return read(value) if read else value

    def is_needed(place: int) -> bool:
        taker = next(iter(positional[place : place + 1] + variadic), None)
        if taker is None or taker.default is not taker.empty:
            return False
        return _options(hints.get(taker.name)).isdisjoint((NoneType, Any))

    @wraps(function)
    def definition(*inputs: Any, **attributes: Any) -> Any:
        given = [*map(converted, inputs, positional), *inputs[len(positional) :]]
        for place, value in enumerate(given or [None]):
            require(value is not None or not is_needed(place), f"input {place} is left out")
        try:
            results = function(*given, **attributes, **counted)
        except (TypeError, AttributeError):
            # The caller checks the attributes that have a hint.
            if unchecked := sorted(attributes.keys() - hints.keys()):
                listed = ", ".join(f"{key} = {attributes[key]!r}" for key in unchecked)
                raise Rejected(f"an attribute is unknown or of a wrong type: {listed}") from None
            raise
        return results[:result_count] if isinstance(results, tuple) else results

    return definition


@cache
def _reader(hint: Any) -> Callable[[Tensor], Any] | None:
    """How a tensor becomes what a hint asks for. None if the hint takes it as it is."""
    options = _options(hint)
    if Tensor in options or list[Tensor] in options:
        return None
    return next((read for kind, read in _READERS.items() if _options(kind) <= options), None)


def _options(hint: Any) -> set[Any]:
    return {hint} if getattr(hint, "__origin__", None) is list else {*get_args(hint)} or {hint}
