"""What the compiler knows about a value.

An `int` is known as a `Size` and a `bool` as a `Truth`. A constant float or complex, a string and
None stand for themselves, a list or tuple is a tuple of facts, and a tensor is a `TensorFact`.
"""

import math
from collections.abc import Hashable
from enum import Enum
from typing import TypeAlias

import numpy as np

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.limits import MAX_SIZE_LENGTH
from torchsmelt.dialects.core.sizes import Call, Condition, Expr, Size, format_sizes

Shape: TypeAlias = tuple[Size, ...]
KnownElement: TypeAlias = bool | int | float | Expr
Fact: TypeAlias = (
    "TensorFact | KnownElement | complex | Condition | str | tuple[Fact, ...] | UnknownFact | None"
)

MAX_CONTENTS = 16
"""Tensors of up to this many elements have their contents tracked: enough for any shape."""


class UnknownFact(Enum):
    UNKNOWN = "a value about which nothing is known"
    RUN_TIME_FLOAT = "a float that is known only at run time"


UNKNOWN = UnknownFact.UNKNOWN
RUN_TIME_FLOAT = UnknownFact.RUN_TIME_FLOAT


class TensorFact:
    """A tensor's shape, dtype and flattened contents, each None if it is unknown."""

    __slots__ = ("_hash", "_key", "contents", "dtype", "shape")

    def __init__(
        self,
        shape: Shape | None,
        dtype: DType | None,
        contents: tuple[KnownElement, ...] | None = None,
    ) -> None:
        self.shape = shape
        self.dtype = dtype
        self.contents = contents
        self._key = (shape, dtype and dtype.code, contents and exact_key(contents))
        self._hash = hash(self._key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, TensorFact) and self._key == other._key)

    def __repr__(self) -> str:
        shape = "*" if self.shape is None else format_sizes(self.shape)
        return f"tensor<{shape},{self.dtype or 'unk'}>"

    @property
    def is_tiny(self) -> bool:
        static = [size for size in self.shape or () if isinstance(size, int)]
        return tuple(static) == self.shape and 0 < math.prod(static) <= MAX_CONTENTS


def exact_key(value: object) -> Hashable:
    """A key that tells 1 from 1.0 and True, and 0.0 from -0.0, and under which NaN is NaN."""
    if type(value) is tuple:
        return tuple([exact_key(element) for element in value])
    if type(value) is np.ndarray:
        return "array", id(value)
    return repr(value) if type(value) in (bool, float, complex, str) else value


def is_unwieldy(value: object) -> bool:
    """Whether a size's expression is so long that a few more ops on it could take forever."""
    if not isinstance(value, Expr):
        return False
    return sum(len(atom.text) for atoms, _ in value.terms for atom in atoms) > MAX_SIZE_LENGTH


def has_large_cancellation(size: Size) -> bool:
    """Whether a small value may be the difference of terms that overflow, as `(n % m) ** 2` is.

    Such a sum is still right in 64 bits, but not once a division has taken its terms apart.
    """
    terms = [(atoms, coefficient) for atoms, coefficient in sizes.terms(size) if atoms]
    is_large = any(len(atoms) > 1 or abs(coefficient) > 2**20 for atoms, coefficient in terms)
    is_remainder = any(isinstance(atom, Call) for atom in sizes.atoms(size))
    is_signed = any(symbol.low < 0 for symbol in sizes.symbols(size))
    return is_large and (is_remainder or is_signed) and any(c < 0 for _, c in terms)
