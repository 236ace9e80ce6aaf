"""The contents of tiny tensors, through which programs often pass their sizes."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.scalars import Array
from torchsmelt.dialects.core.sizes import Expr, Size, Undecided
from torchsmelt.dialects.semantics.facts import Element, TensorFact, has_large_cancellation
from torchsmelt.dialects.semantics.numerics import evaluate_primitive
from torchsmelt.dialects.semantics.promotion import as_element
from torchsmelt.dialects.semantics.shapes import indicator
from torchsmelt.dialects.semantics.tracing import Rejected, Variable, variables_in

_MOVEMENTS = ("reshape", "permute", "broadcast", "slice", "flip", "concatenate", "index")


def _quotient(dividend: Size, divisor: Size) -> Size:
    if not divisor > 0 or has_large_cancellation(dividend):
        raise Undecided
    return dividend // divisor


_ON_SIZES: dict[str, Callable[..., Size]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "maximum": sizes.maximum,
    "minimum": sizes.minimum,
    "floordiv": _quotient,
    "truncdiv": lambda x, y: _quotient(x, y) if x >= 0 else -_quotient(-x, y),
    "fmod": lambda x, y: x - y * _ON_SIZES["truncdiv"](x, y),
    "eq": lambda x, y: int(bool(sizes.equal(x, y))),
    "ne": lambda x, y: int(not sizes.equal(x, y)),
    "lt": lambda x, y: indicator(x < y),
    "le": lambda x, y: indicator(x <= y),
    "gt": lambda x, y: indicator(x > y),
    "ge": lambda x, y: indicator(x >= y),
    "where": lambda chosen, x, y: x if chosen else y,
}


def contents_of(
    primitive: str, arguments: tuple[Any, ...], dtype: DType
) -> tuple[Element, ...] | None:
    """The elements of a step's result, if those of its arguments tell them."""
    facts = [variable.fact for variable in variables_in(arguments)]
    known = [fact for fact in facts if isinstance(fact, TensorFact) and fact.contents]
    if primitive in ("uniform", "convolution") or len(known) < len(facts):
        return None
    symbolic = _is_symbolic((arguments, *(fact.contents for fact in known)))
    try:
        if not symbolic:
            result = evaluate_primitive(primitive, *_as_arrays(arguments, False))
        elif dtype in (DType.int64, DType.bool):
            result = _on_sizes(primitive, _as_arrays(arguments, True), dtype)
        else:
            return None
    except (Undecided, Rejected):
        return None
    return tuple(as_element(x, dtype) for x in np.ravel(result).tolist())


def _on_sizes(primitive: str, arguments: tuple[Any, ...], dtype: DType) -> Any:
    """Evaluate on arrays of `Size` objects."""
    match primitive, arguments:
        case ("full", (_, value, _)) | ("convert", (value, _)) if dtype is DType.int64:
            return value
        case "elementwise", (function, *operands) if function in _ON_SIZES:
            return np.frompyfunc(_ON_SIZES[function], len(operands), 1)(*operands)
        case "reduce", ("add" | "mul", _, _):
            return evaluate_primitive(primitive, *arguments)
        case _ if primitive in _MOVEMENTS and not _is_symbolic(arguments):
            return evaluate_primitive(primitive, *arguments)
    raise Undecided


def _is_symbolic(value: Any) -> bool:
    return any(map(_is_symbolic, value)) if type(value) is tuple else isinstance(value, Expr)


def _as_arrays(value: Any, symbolic: bool) -> Any:
    if type(value) is tuple:
        return tuple(_as_arrays(element, symbolic) for element in value)
    return _as_array(cast(TensorFact, value.fact), symbolic) if type(value) is Variable else value


def _as_array(fact: TensorFact, symbolic: bool) -> Array:
    dtype, shape = cast(DType, fact.dtype), cast("tuple[int, ...]", fact.shape)
    if symbolic and dtype not in (DType.int64, DType.bool):
        raise Undecided
    return np.array(fact.contents, object if symbolic else dtype.numpy).reshape(shape)
