"""Converting IR types to the analysis's facts and back, and merging facts where paths join."""

import math
from typing import Any

from xdsl.ir import Attribute

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.sizes import Condition, Expr, Size
from torchsmelt.dialects.semantics import facts
from torchsmelt.dialects.semantics.facts import Fact, TensorFact
from torchsmelt.dialects.semantics.scalar import as_size, as_truth
from torchsmelt.dialects.semantics.tracing import Check, Rejected, Symbols, checks_for
from torchsmelt.dialects.torch import TensorLiteral
from torchsmelt.dialects.torch.types import BOOL, FLOAT, INT, NONE, TensorType, ValueTensorType

VARYING = sizes.symbol("?")
"""Stands for a size that differs from one path or iteration to the next."""


def type_of(fact: TensorFact) -> ValueTensorType:
    static = [size if isinstance(size, int) else None for size in fact.shape or ()]
    return ValueTensorType(None if fact.shape is None else tuple(static), fact.dtype)


def fact_of_type(kind: Attribute, supply: Symbols) -> Fact:
    """What a type says. Whatever integers it leaves open get fresh symbols."""
    if isinstance(kind, TensorType):
        shape = [supply.fresh() if size is None else size for size in kind.shape or ()]
        return TensorFact(None if kind.shape is None else tuple(shape), kind.dtype)
    if kind == INT:
        return supply.fresh(-math.inf)
    if kind == BOOL:
        return supply.fresh(0, 1) >= 1
    return facts.RUN_TIME_FLOAT if kind == FLOAT else None if kind == NONE else facts.UNKNOWN


def fact_of_literal(literal: TensorLiteral) -> TensorFact:
    is_tiny = 0 < literal.size <= facts.MAX_CONTENTS and literal.dtype.fits_buffer
    if literal.array is None or not is_tiny:
        return TensorFact(literal.shape, literal.dtype)
    return TensorFact(literal.shape, literal.dtype, tuple(literal.array.ravel().tolist()))


def reconciled(fact: Any, kind: Attribute, supply: Symbols) -> tuple[Fact, list[Check]]:
    """Add what a declared type says to a fact. The checks hold the program to its word."""
    if fact is facts.UNKNOWN:
        return fact_of_type(kind, supply), []
    if isinstance(kind, TensorType):
        if not isinstance(fact, TensorFact):
            raise Rejected(f"the result is not a tensor, but its type is {kind}")
        return _reconciled_tensor(fact, kind, supply)
    if kind not in (INT, BOOL, FLOAT):
        return fact, []
    if kind == FLOAT and (isinstance(fact, int | float) or fact is facts.RUN_TIME_FLOAT):
        return float(fact) if isinstance(fact, int) else fact, []
    if kind != FLOAT and isinstance(fact, int | Expr | Condition):
        return as_size(fact) if kind == INT else as_truth(fact), []
    raise Rejected(f"the result is not of its declared type, {kind}")


def _reconciled_tensor(
    fact: TensorFact, kind: TensorType, supply: Symbols
) -> tuple[TensorFact, list[Check]]:
    if kind.shape is None and kind.dtype is None and VARYING not in (fact.shape or ()):
        return fact, []
    known = (VARYING,) * len(kind.shape or ()) if fact.shape is None else fact.shape
    declared = (None,) * len(known) if kind.shape is None else kind.shape
    message = f"the result is a {type_of(fact)}, but its type is {kind}"
    if len(known) != len(declared) or len({fact.dtype, kind.dtype} - {None}) > 1:
        raise Rejected(message)
    shape: list[Size] = []
    checks = []
    for size, static in zip(known, declared, strict=True):
        if static is not None and size != VARYING:
            checks += checks_for(sizes.equal(size, static), message)
        shape.append(static if static is not None else supply.fresh() if size == VARYING else size)
    ranked = None if fact.shape is None and kind.shape is None else tuple(shape)
    return TensorFact(ranked, fact.dtype or kind.dtype, fact.contents), checks


def generalized(left: Fact, right: Fact) -> Fact:
    """What holds of a value that is one of two."""
    if facts.exact_key(left) == facts.exact_key(right):
        return left
    if not (isinstance(left, TensorFact) and isinstance(right, TensorFact)):
        return facts.UNKNOWN
    dtype = left.dtype if left.dtype is right.dtype else None
    if left.shape is None or right.shape is None or len(left.shape) != len(right.shape):
        return TensorFact(None, dtype)
    pairs = zip(left.shape, right.shape, strict=True)
    return TensorFact(tuple(a if a == b else VARYING for a, b in pairs), dtype)


def without_contents(fact: Fact) -> Fact:
    if isinstance(fact, tuple):
        return tuple(map(without_contents, fact))
    return TensorFact(fact.shape, fact.dtype) if isinstance(fact, TensorFact) else fact


def without_symbols(fact: Fact) -> Fact:
    """What may be said of a value outside the region in which its symbols were made."""
    if isinstance(fact, TensorFact):
        shape = fact.shape and tuple(n if isinstance(n, int) else VARYING for n in fact.shape)
        return TensorFact(shape, fact.dtype)
    return facts.UNKNOWN
