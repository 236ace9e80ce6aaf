"""Constant tensors. A weight lives in its attribute, as a numpy array that is never copied."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from xdsl.ir import BuiltinAttribute

from torchsmelt.dialects.core.caching import lazy
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.torch.literals.dense import spell_elements
from torchsmelt.dialects.torch.strings import identifier_or_quoted
from torchsmelt.dialects.torch.types import PlainAttribute, ValueTensorType

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from xdsl.printer import Printer

ELIDED = "__elided__"
_SAMPLE = 16
_CHUNK = 1 << 20


@dataclass(frozen=True, eq=False, repr=False)
class TensorLiteral(PlainAttribute, BuiltinAttribute):
    """`dense<...>`, or `dense_resource<key>` if it has a `key`. Make one with `of`."""

    name = "torch.literal"

    shape: tuple[int, ...]
    dtype: DType
    array: NDArray[Any] | None
    """Read-only, and of any layout: a splat has zero strides. None if the data is not at hand."""
    key: str | None = None
    alignment: int | None = None
    """What a resource's header asked for, if it was read from text."""
    is_signless: bool = False
    """Whether the text spelled a signed dtype without its sign, as `i64`."""

    @staticmethod
    def of(array: NDArray[Any], key: str | None = None) -> TensorLiteral:
        """Wrap an array, which must not change afterwards. For a splat, pass a broadcast."""
        view = array.astype(array.dtype.newbyteorder("=")) if not array.dtype.isnative else array
        view = view[...]
        view.flags.writeable = False
        return TensorLiteral(view.shape, DType[view.dtype.name], view, key)

    @property
    def type(self) -> ValueTensorType:
        return ValueTensorType(self.shape, self.dtype)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @lazy
    def is_splat(self) -> bool:
        """Whether there are elements, and all have the same bits."""
        if self.array is None or not self.size:
            return False
        stored = self.array[(*(slice(None if step else 1) for step in self.array.strides), ...)]
        first = stored.flat[:1].tobytes()
        if self._sample != first * min(self.size, _SAMPLE):
            return False
        return all(bytes(chunk) == first * (len(chunk) // len(first)) for chunk in _chunks(stored))

    @lazy
    def digest(self) -> bytes:
        """A digest of the type and contents. Missing contents count as their key."""
        digest = hashlib.sha256(f"{self.shape}{self.dtype}{self.is_splat}".encode())
        if self.array is None:
            digest.update(b"missing " + str(self.key).encode(errors="surrogateescape"))
        for chunk in [self._sample] if self.is_splat else self.chunks():
            digest.update(chunk)
        return digest.digest()

    @lazy
    def text(self) -> str:
        return self.digest.hex()

    @property
    def element_text(self) -> str:
        return self.dtype.spelling.removeprefix("s" * self.is_signless)

    @property
    def type_text(self) -> str:
        return f"tensor<{''.join(f'{size}x' for size in self.shape)}{self.element_text}>"

    @property
    def elements_text(self) -> str:
        return "" if self.array is None else spell_elements(self.array, self.dtype, self.is_splat)

    def chunks(self) -> Iterator[memoryview]:
        """The bytes of the elements in row-major order, a few megabytes at a time."""
        return iter(()) if self.array is None else _chunks(self.array)

    def print_builtin(self, printer: Printer) -> None:
        if self.key is None and self.array is not None:
            printer.print_string(f"dense<{self.elements_text}")
        else:
            printer.print_string("dense_resource<")
            printer.print_resource_handle("builtin", identifier_or_quoted(self.key or ELIDED))
        printer.print_string(f"> : {self.type_text}")

    def __eq__(self, other: object) -> bool:
        """Two elided literals are never equal, as they may stand for different weights."""
        return self is other or (
            isinstance(other, TensorLiteral)
            and self._summary == other._summary
            and (self.array is not None or self.key != ELIDED)
            and self.digest == other.digest
        )

    def __hash__(self) -> int:
        return hash(self._summary)

    def __repr__(self) -> str:
        return f"TensorLiteral({self.type_text}, key={self.key!r})"

    @lazy
    def _sample(self) -> bytes:
        return b"" if self.array is None else self.array.flat[:_SAMPLE].tobytes()

    @property
    def _summary(self) -> tuple[object, ...]:
        return self.shape, self.dtype, self.key, self._sample


def _chunks(array: NDArray[Any]) -> Iterator[memoryview]:
    if array.size > _CHUNK and not array.flags.c_contiguous:
        rows = _CHUNK * len(array) // array.size
        for start in range(0, len(array), rows or 1):
            yield from _chunks(array[start : start + rows] if rows else array[start])
        return
    flat = array.ravel()
    for start in range(0, flat.size, _CHUNK):
        yield flat[start : start + _CHUNK].view("u1").data
