"""The CPU parameters that schedules are chosen by: vector width, registers and caches."""

from dataclasses import dataclass

from torchsmelt.dialects.core.dtypes import DType


@dataclass(frozen=True)
class Target:
    vector_bytes: int
    registers: int
    l1_bytes: int
    l2_bytes: int

    is_scalar: bool = False
    """Schedule plain loop nests, for a person to read and another compiler to vectorise."""

    def lanes(self, dtype: DType) -> int:
        return self.vector_bytes // max(dtype.itemsize, 4)


TARGETS = {
    "avx512": Target(vector_bytes=64, registers=32, l1_bytes=32 << 10, l2_bytes=1 << 20),
    "avx2": Target(vector_bytes=32, registers=16, l1_bytes=32 << 10, l2_bytes=512 << 10),
    "neon": Target(vector_bytes=16, registers=32, l1_bytes=64 << 10, l2_bytes=1 << 20),
    "scalar": Target(32, registers=16, l1_bytes=32 << 10, l2_bytes=512 << 10, is_scalar=True),
}
DEFAULT_TARGET = "avx512"
