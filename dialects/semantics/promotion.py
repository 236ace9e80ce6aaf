"""PyTorch's rules for the dtype in which operands of different dtypes meet."""

import math
from functools import cache

from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Expr
from torchsmelt.dialects.semantics.facts import KnownElement

DEFAULT_FLOAT = DType.float32
"""The default float of a function that states none. Definitions ask `default_float()`."""

_CATEGORY = {"bool": 0, "unsigned": 1, "signed": 1, "float": 2, "complex": 3}


def category(dtype: DType) -> int:
    """Bools are below integers, then floats, then complex. PyTorch never casts down implicitly."""
    return _CATEGORY.get(dtype.kind, len(_CATEGORY))


@cache
def promote_types(left: DType, right: DType) -> DType:
    """The smallest dtype that holds both, except that any float is taken to hold any integer."""
    if left.is_complex or right.is_complex:
        return promote_types(left.real, right.real).complex
    if left is right or category(left) != category(right):
        return max(left, right, key=category)
    if left.bits != right.bits:
        return max(left, right, key=lambda dtype: dtype.bits)
    return DType.float32 if left.is_floating_point else DType.int16


def promote_ranks(*ranks: DType | None) -> DType:
    """Join the dtypes of tensors, 0-d tensors and numbers. Later ones count only by category."""
    dtypes = [dtype for dtype in ranks if dtype is not None]
    highest = max(dtypes, key=category)
    if highest.is_complex:  # A float that comes earlier still decides the width.
        return next(dtype for dtype in dtypes if dtype.is_inexact).complex
    return highest


def as_element(value: KnownElement, dtype: DType) -> KnownElement:
    """A number as `dtype` holds it, short of the rounding of floats. Integers wrap."""
    if isinstance(value, Expr):
        return value
    if dtype.is_inexact:
        return float(value)
    if dtype is DType.bool:
        return bool(value)
    lowest = -(1 << dtype.bits - 1) if dtype.kind == "signed" else 0
    whole = int(value) if math.isfinite(value) else -(2**63)
    return (whole - lowest) % (1 << dtype.bits) + lowest
