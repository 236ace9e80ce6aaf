"""The CPU parameters that schedules are chosen by: vectors, registers, caches and dot products."""

from dataclasses import dataclass, replace

from torchsmelt.dialects.core.dots import (
    BFLOAT_PAIRS,
    BYTES_BY_NIBBLES,
    BYTES_BY_UNSIGNED,
    MIXED_BYTES,
    NIBBLES_IN_HALVES,
    SIGNED_BYTES,
    SMALL_PAIRS,
    WORDS_BY_BYTES,
    Dot,
)
from torchsmelt.dialects.core.dtypes import DType


@dataclass(frozen=True)
class Target:
    vector_bytes: int
    registers: int
    l1_bytes: int
    l2_bytes: int

    is_scalar: bool = False
    """Schedule plain loop nests, for a person to read and another compiler to vectorise."""

    dots: tuple[Dot, ...] = ()
    """The dot products that it has instructions for, the preferred ones first."""

    def lanes(self, dtype: DType) -> int:
        return self.vector_bytes // max(dtype.itemsize, 4)

    def dot(self, total: DType) -> Dot | None:
        return next((dot for dot in self.dots if dot.total is total), None)


_AVX512 = Target(vector_bytes=64, registers=32, l1_bytes=32 << 10, l2_bytes=1 << 20)
_AVX2 = Target(vector_bytes=32, registers=16, l1_bytes=32 << 10, l2_bytes=512 << 10)
_NEON = Target(vector_bytes=16, registers=32, l1_bytes=64 << 10, l2_bytes=1 << 20)

_WITHOUT_VNNI = (WORDS_BY_BYTES, SMALL_PAIRS, BYTES_BY_NIBBLES, NIBBLES_IN_HALVES)
_VNNI = (MIXED_BYTES, BYTES_BY_UNSIGNED, BYTES_BY_NIBBLES)
_SDOT = (SIGNED_BYTES, BYTES_BY_NIBBLES)

TARGETS = {
    "avx512": replace(_AVX512, dots=_WITHOUT_VNNI),
    "avx512-vnni": replace(_AVX512, dots=_VNNI),
    "avx512-bf16": replace(_AVX512, dots=(*_VNNI, BFLOAT_PAIRS)),
    "avx2": replace(_AVX2, dots=_WITHOUT_VNNI),
    "avx2-vnni": replace(_AVX2, dots=_VNNI),
    "neon": _NEON,
    "neon-sdot": replace(_NEON, dots=_SDOT),
    "neon-bf16": replace(_NEON, dots=(*_SDOT, BFLOAT_PAIRS)),
    "scalar": replace(_AVX2, is_scalar=True),
}
DEFAULT_TARGET = "avx512"
