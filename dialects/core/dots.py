"""Dot products of a few narrow numbers, which CPUs compute in each 32-bit lane of a vector.

`pack` puts such a group into one integer, with the first number in its lowest bits.
"""

from dataclasses import dataclass, replace

from torchsmelt.dialects.core.dtypes import DType


@dataclass(frozen=True)
class Dot:
    """The function `name(lefts, rights, total)`, which adds the products of two groups to a total.

    Every product is exact, and a total of integers wraps.
    """

    left: DType
    right: DType

    takes_nibbles: bool = False
    """Whether only the low four bits of each right byte count."""

    in_halves: bool = False
    """Whether the total is two int16 sums: of the first two products, and of the last two."""

    has_small_pairs: bool = False
    """Whether it may assume that the first two rights, and the last two, sum to 128 at most."""

    @property
    def name(self) -> str:
        right = "ui4" if self.takes_nibbles else self.right
        return (
            f"dot_{self.left}_{right}{'_halves' * self.in_halves}{'_small' * self.has_small_pairs}"
        )

    @property
    def count(self) -> int:
        """How many numbers a group has."""
        return 32 // self.left.bits

    @property
    def total(self) -> DType:
        return DType.float32 if self.left.is_floating_point else DType.int32

    @property
    def operands(self) -> list[DType]:
        return [DType.int32, packed_dtype(self.right, self.count), self.total]


def packed_dtype(element: DType, count: int) -> DType:
    return DType[f"int{element.bits * count}"]


BFLOAT_PAIRS = Dot(DType.bfloat16, DType.bfloat16)
MIXED_BYTES = Dot(DType.uint8, DType.int8)
SIGNED_BYTES = Dot(DType.int8, DType.int8)
BYTES_BY_UNSIGNED = Dot(DType.int8, DType.uint8)
BYTES_BY_NIBBLES = Dot(DType.int8, DType.uint8, takes_nibbles=True)

# For x86 without VNNI, whose only instruction for bytes saturates unless the rights are small.
WORDS_BY_BYTES = Dot(DType.int16, DType.int8)
NIBBLES_IN_HALVES = replace(BYTES_BY_NIBBLES, in_halves=True)
SMALL_PAIRS = replace(MIXED_BYTES, has_small_pairs=True)

LARGEST_SMALL_PAIR = 2**15 // 255
LOW_NIBBLES = 0x0F0F0F0F
MOST_STEPS_IN_HALVES = 2**15 // (2 * 128 * 15)

DOTS = {dot.name: dot for dot in list(globals().values()) if isinstance(dot, Dot)}
