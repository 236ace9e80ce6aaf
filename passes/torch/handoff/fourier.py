"""The Fourier transform as matrix products, for back ends that cannot call a library."""

from __future__ import annotations

import math

from torchsmelt.dialects import semantics
from torchsmelt.dialects.semantics import DType, Size, Tensor, iota

_LONGEST_UNSPLIT = 32
_LONGEST_MATRIX = 2**13


def fourier_by_products(x: Tensor, transform: str, length: Size) -> Tensor:
    """What the primitive `fourier` gives. Each factor of a static length takes one product."""
    outer, count, inner = x.shape
    z = x if transform == "rfft" else semantics.from_pairs(x.reshape((outer, count, inner // 2, 2)))
    z, sign = z.movedim(1, -1), 1 if transform.startswith("i") else -1
    if transform == "irfft":
        has_mirror = (iota(count) > 0) & (iota(count) * 2 < length)
        z = (z * (has_mirror.to(x.dtype) + 1)).pad([0], [length - count])
        return _transformed(z, sign).real.movedim(-1, 1)
    z = _transformed(z, sign).narrow(-1, 0, length // 2 + 1 if transform == "rfft" else length)
    return semantics.as_pairs(z.movedim(-1, 1)).flatten(2)


def _transformed(z: Tensor, sign: int) -> Tensor:
    """Cooley and Tukey's steps, along the last dim: columns, twiddle factors, and then rows."""
    *lead, length = z.shape
    if (rows := _middle_factor(length)) > 1:
        columns = _transformed(z.reshape((*lead, rows, length // rows)).transpose(-1, -2), sign)
        twiddles = _roots(rows, length // rows, sign, length, z.dtype.real)
        grid = _transformed(columns.transpose(-1, -2) * twiddles, sign)
        return grid.transpose(-1, -2).reshape(z.shape)
    message = f"without a library, an FFT's length needs static factors of up to {_LONGEST_MATRIX}"
    if (length <= _LONGEST_MATRIX) is False:
        semantics.unsupported(message)
    semantics.require(length <= _LONGEST_MATRIX, message)
    roots, flat = _roots(length, length, sign, length, z.dtype.real), z.flatten(0, -2)
    if z.dtype.is_complex:
        return (flat @ roots).reshape(z.shape)
    return semantics.complex_of(flat @ roots.real, flat @ roots.imag).reshape(z.shape)


def _middle_factor(length: Size) -> int:
    if not isinstance(length, int) or length <= _LONGEST_UNSPLIT:
        return 1
    return next(n for n in range(math.isqrt(length), 0, -1) if length % n == 0)


def _roots(rows: Size, columns: Size, sign: int, length: Size, dtype: DType) -> Tensor:
    """Powers of a root of unity. Whole turns are taken off in integers, where that is exact."""
    steps = semantics.elementwise("fmod", iota(rows, 0, 2) * iota(columns, 1, 2), length)
    angles = steps.to(dtype) / semantics.as_tensor(length, dtype) * (sign * 2 * math.pi)
    return semantics.complex_of(angles.cos(), angles.sin())
