"""The numbers, strings and sections of which a bytecode file is made."""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum
from typing import TypeVar

T = TypeVar("T")

MAGIC = b"ML\xefR"
PADDING = b"\xcb"
IS_ALIGNED = 0x80
"""In the first byte of a section."""

BLOB = 0
"""The kind of resource that holds a tensor's data."""


class FormatVersion(IntEnum):
    """The version of the format that brought each feature."""

    DIALECT_VERSIONS = 1
    REGION_SECTIONS = 2
    USE_LISTS = 3
    OPTIONAL_LOCATIONS = 4
    PROPERTIES = 5
    PACKED_SEGMENTS = 6


class SectionId(IntEnum):
    STRINGS = 0
    DIALECTS = 1
    ATTRIBUTES = 2
    ATTRIBUTE_SIZES = 3
    IR = 4
    RESOURCES = 5
    RESOURCE_SIZES = 6
    DIALECT_VERSION = 7
    PROPERTIES = 8


class OpPart:
    """The bits of the byte that says which parts an op has."""

    ATTRIBUTES = 0x01
    RESULTS = 0x02
    OPERANDS = 0x04
    SUCCESSORS = 0x08
    REGIONS = 0x10
    USE_LISTS = 0x20
    PROPERTIES = 0x40


class AttributeCode(IntEnum):
    """The first number of a builtin attribute."""

    ARRAY = 0
    DICTIONARY = 1
    STRING = 2
    TYPED_STRING = 3
    SYMBOL = 4
    NESTED_SYMBOL = 5
    TYPE = 6
    UNIT = 7
    INTEGER = 8
    FLOAT = 9
    CALL_SITE = 10
    FILE_LOCATION = 11
    FUSED_LOCATION = 12
    FUSED_WITH_METADATA = 13
    NAME_LOCATION = 14
    UNKNOWN_LOCATION = 15
    DENSE_RESOURCE = 16
    DENSE_ARRAY = 17
    DENSE_ELEMENTS = 18
    DENSE_STRINGS = 19
    SPARSE_ELEMENTS = 20
    DISTINCT = 21
    FILE_RANGE = 22
    AFFINE_MAP = 23
    AFFINE_SET = 24
    STRIDED_LAYOUT = 25


class DamageError(Exception):
    """The bytes do not follow the format."""


class UnreadableError(Exception):
    """The bytes may be sound, but hold something that we do not read."""


def varints(*numbers: int) -> bytes:
    """Seven bits a byte. The zeros at the low end of the first byte count those that follow it."""
    encoded = bytearray()
    for number in numbers:
        if number < 0x80:
            encoded.append(number << 1 | 1)
        elif (length := (number.bit_length() + 6) // 7) <= 8:
            encoded += ((number << 1 | 1) << length - 1).to_bytes(length, "little")
        else:
            encoded += b"\0" + number.to_bytes(8, "little")
    return bytes(encoded)


def counted(numbers: list[int]) -> bytes:
    return varints(len(numbers), *numbers)


class ByteCursor:
    """Reads one stretch of a file. Positions count from the file's start, as alignments do."""

    def __init__(self, data: memoryview, position: int, end: int) -> None:
        self.data, self.position, self.end = data, position, end

    @property
    def remaining(self) -> int:
        return self.end - self.position

    def damage(self, what: str) -> DamageError:
        return DamageError(f"at byte {self.position}, {what}")

    def take(self, length: int) -> memoryview:
        if length > self.remaining:
            raise self.damage(f"expected {length} more bytes, but there are {self.remaining}")
        self.position += length
        return self.data[self.position - length : self.position]

    def part(self, length: int) -> ByteCursor:
        self.take(length)
        return ByteCursor(self.data, self.position - length, self.position)

    def byte(self) -> int:
        if self.position >= self.end:
            raise self.damage("expected another byte")
        self.position += 1
        return self.data[self.position - 1]

    def number(self) -> int:
        if (first := self.byte()) & 1:
            return first >> 1
        if not first:
            return int.from_bytes(self.take(8), "little")
        length = (first & -first).bit_length()
        return (int.from_bytes(self.take(length - 1), "little") << 8 | first) >> length

    def signed(self) -> int:
        number = self.number()
        return number >> 1 ^ -(number & 1)

    def flagged(self) -> tuple[int, int]:
        """A number, and the flag in its lowest bit."""
        return divmod(self.number(), 2)

    def repeat(self, read: Callable[[], T], count: int | None = None) -> list[T]:
        """A list of items of a byte or more each. Without `count`, its length comes first."""
        count = self.number() if count is None else count
        if count > self.remaining:
            raise self.damage(f"a list of {count} items has only {self.remaining} bytes")
        return [read() for _ in range(count)]

    def pick(self, table: list[T], what: str, index: int | None = None) -> T:
        """The entry of a table at `index`, or at the next number."""
        index = self.number() if index is None else index
        if index >= len(table):
            raise self.damage(f"there is no {what} {index}")
        return table[index]

    def align(self, alignment: int) -> None:
        if alignment.bit_count() != 1:
            raise self.damage(f"an alignment of {alignment} is not a power of two")
        if bytes(self.take(-self.position % alignment)).strip(PADDING):
            raise self.damage("expected padding")

    def section(self) -> tuple[int, ByteCursor]:
        first, length = self.byte(), self.number()
        if first & IS_ALIGNED:
            self.align(self.number())
        return first & ~IS_ALIGNED, self.part(length)

    def finish(self, what: str) -> None:
        if self.remaining:
            raise self.damage(f"{self.remaining} bytes are left over after {what}")
