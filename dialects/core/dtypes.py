"""Element types: what PyTorch, MLIR and numpy each call them."""

from __future__ import annotations

import builtins
from enum import Enum
from typing import TYPE_CHECKING, Any

from torchsmelt.dialects.core.caching import lazy

if TYPE_CHECKING:
    import numpy as np


class DType(Enum):
    """A PyTorch dtype. A member's name is PyTorch's, and `code` is its `ScalarType` number."""

    uint8 = (0, "ui8", "unsigned", 8)
    int8 = (1, "si8", "signed", 8)
    int16 = (2, "si16", "signed", 16)
    int32 = (3, "si32", "signed", 32)
    int64 = (4, "si64", "signed", 64)
    float16 = (5, "f16", "float", 16)
    float32 = (6, "f32", "float", 32)
    float64 = (7, "f64", "float", 64)
    complex32 = (8, "complex<f16>", "complex", 32)
    complex64 = (9, "complex<f32>", "complex", 64)
    complex128 = (10, "complex<f64>", "complex", 128)
    bool = (11, "i1", "bool", 8)
    qint8 = (12, "!torch.qint8", "quantized", 8)
    quint8 = (13, "!torch.quint8", "quantized", 8)
    qint32 = (14, "!torch.qint32", "quantized", 32)
    bfloat16 = (15, "bf16", "float", 16)
    float8_e5m2 = (23, "f8E5M2", "float", 8)
    float8_e4m3fn = (24, "f8E4M3FN", "float", 8)
    float8_e5m2fnuz = (25, "f8E5M2FNUZ", "float", 8)
    float8_e4m3fnuz = (26, "f8E4M3FNUZ", "float", 8)
    uint16 = (27, "ui16", "unsigned", 16)
    uint32 = (28, "ui32", "unsigned", 32)
    uint64 = (29, "ui64", "unsigned", 64)
    uint4 = (33, "ui4", "unsigned", 4)
    int4 = (40, "si4", "signed", 4)
    float8_e8m0fnu = (44, "f8E8M0FNU", "float", 8)
    # torch-mlir spells these, but PyTorch has no number for them.
    float4_e2m1fn = (-1, "f4E2M1FN", "float", 4)
    float8_e4m3b11fnuz = (-2, "f8E4M3B11FNUZ", "float", 8)
    bcomplex32 = (-3, "complex<bf16>", "complex", 32)
    qint16 = (-4, "!torch.qint16", "quantized", 16)

    __hash__ = object.__hash__  # Enum's own is written in Python, and types are hashed often.

    def __init__(self, code: int, spelling: str, kind: str, bits: int) -> None:
        self.code = code
        self.spelling = spelling
        self.kind = kind
        self.bits = bits
        self.itemsize = (bits + 7) // 8
        self.is_floating_point = kind == "float"
        self.is_integer = kind in ("signed", "unsigned")
        self.is_complex = kind == "complex"
        self.is_inexact = self.is_floating_point or self.is_complex
        self.fits_buffer = 0 <= code <= 15 and kind not in ("complex", "quantized")
        """Whether the levels below the torch dialect know it."""
        self.is_compilable = self.fits_buffer or (self.is_complex and bits >= 64)

    def __eq__(self, other: object) -> builtins.bool:
        """It equals PyTorch's dtype too, which a plug-in's definition may compare it with."""
        if type(other) is DType:
            return self is other
        return type(other).__name__ == "dtype" and str(other) == f"torch.{self.name}"

    def __str__(self) -> str:
        return self.spelling

    @property
    def real(self) -> DType:
        """The dtype of a complex number's parts. Any other is its own."""
        return DTYPE_BY_SPELLING[self.spelling[len("complex<") : -1]] if self.is_complex else self

    @property
    def complex(self) -> DType:
        """The complex dtype whose parts have this one, or else complex64."""
        return DTYPE_BY_SPELLING.get(f"complex<{self.real.spelling}>", DType.complex64)

    @lazy
    def numpy(self) -> np.dtype[Any]:
        """The numpy dtype that stores this one."""
        import numpy as np

        if not hasattr(np, self.name):
            import ml_dtypes  # noqa: F401  (Importing it teaches numpy the other names.)
        return np.dtype(self.name)


DTYPE_BY_CODE = {dtype.code: dtype for dtype in DType if dtype.code >= 0}
DTYPE_BY_SPELLING = {dtype.spelling: dtype for dtype in DType}
SIGNIFICANT_BITS = {DType.bfloat16: 8, DType.float16: 11, DType.float32: 24, DType.float64: 53}


def computation_dtype(dtype: DType) -> DType:
    """The dtype in which arithmetic on `dtype` is done: 16-bit floats only store values."""
    return DType.float32 if dtype in (DType.float16, DType.bfloat16) else dtype
