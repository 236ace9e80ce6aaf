"""PyTorch's rules for the dtype in which operands of different dtypes meet."""

import math
from functools import cache

from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Expr
from torchsmelt.dialects.semantics.facts import KnownElement

DEFAULT_FLOAT = DType.float32
"""The default float of a function that states none. Definitions ask `default_float()`."""

_CATEGORY = {"bool": 0, "unsigned": 1, "signed": 1, "float": 2}


def category(dtype: DType) -> int:
    """Bools are below integers, which are below floats. PyTorch never casts down implicitly."""
    return _CATEGORY.get(dtype.kind, len(_CATEGORY))


@cache
def promote_types(left: DType, right: DType) -> DType:
    """The smallest dtype that holds both, except that any float is taken to hold any integer."""
    if left is right or category(left) != category(right):
        return max(left, right, key=category)
    if left.bits != right.bits:
        return max(left, right, key=lambda dtype: dtype.bits)
    return DType.float32 if left.is_floating_point else DType.int16


def promote_ranks(*ranks: DType | None) -> DType:
    """Join the dtypes of tensors, 0-d tensors and numbers. Later ones count only by category."""
    return max((dtype for dtype in ranks if dtype is not None), key=category)


def as_element(value: KnownElement, dtype: DType) -> KnownElement:
    """A number as `dtype` holds it, short of the rounding of floats. Integers wrap."""
    if isinstance(value, Expr):
        return value
    if dtype.is_floating_point:
        return float(value)
    if dtype is DType.bool:
        return bool(value)
    lowest = -(1 << dtype.bits - 1) if dtype.kind == "signed" else 0
    whole = int(value) if math.isfinite(value) else -(2**63)
    return (whole - lowest) % (1 << dtype.bits) + lowest
