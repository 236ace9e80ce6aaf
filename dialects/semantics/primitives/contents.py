"""Constant propagation through tiny tensors, in which programs often pass their sizes."""

from typing import Any, cast

import numpy as np

from torchsmelt.dialects.core.arrays import Array
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Expr, Undecided
from torchsmelt.dialects.semantics.facts import KnownElement, TensorFact
from torchsmelt.dialects.semantics.primitive_record import Nature, Primitive
from torchsmelt.dialects.semantics.promotion import as_element
from torchsmelt.dialects.semantics.tracing import Rejected, Variable, variables_in


def contents_of(
    primitive: Primitive[..., Any], arguments: tuple[Any, ...], dtype: DType
) -> tuple[KnownElement, ...] | None:
    """The elements of a step's result, if those of its arguments tell them."""
    facts = [variable.fact for variable in variables_in(arguments)]
    known = [fact for fact in facts if isinstance(fact, TensorFact) and fact.contents]
    if primitive.nature in (Nature.RANDOM, Nature.COSTLY) or len(known) < len(facts):
        return None
    symbolic = _is_symbolic((arguments, *(fact.contents for fact in known)))
    only_moves = primitive.nature in (Nature.VIEW, Nature.GATHER) and not _is_symbolic(arguments)
    compute = primitive.on_sizes if symbolic and not only_moves else primitive.evaluate
    if compute is None or (symbolic and dtype not in (DType.int64, DType.bool)):
        return None
    try:
        result = compute(*_as_arrays(arguments, symbolic))
    except (Undecided, Rejected):
        return None
    return tuple(as_element(x, dtype) for x in np.ravel(result).tolist())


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
