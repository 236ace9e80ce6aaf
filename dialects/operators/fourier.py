"""Discrete Fourier transforms of any length."""

from __future__ import annotations

from torchsmelt.dialects import semantics
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.operators.bare_primitives import bare_fourier
from torchsmelt.dialects.operators.resampling import widened
from torchsmelt.dialects.semantics import Size, Tensor, with_size


def with_length(x: Tensor, dim: int, length: Size) -> Tensor:
    """Cut `dim` to a length, or pad it with zeros."""
    after = [0] * (x.ndim - dim - 1)
    return x.pad([0, *after], [length - x.shape[dim], *after])


def transform(x: Tensor, dim: int, kind: str, length: Size) -> Tensor:
    """The unscaled "fft", "ifft", "rfft" or "irfft" of a signal cut or padded to `length`.

    Complex numbers are pairs in an extra last dim, and `dim` counts from the front.
    """
    semantics.require(length >= 1, f"a transform needs at least one point, got {length}")
    half = length // 2 + 1
    x = with_length(widened(x), dim, half if kind == "irfft" else length)
    rows = sizes.product(x.shape[:dim]), x.shape[dim], sizes.product(x.shape[dim + 1 :])
    shape = with_size(x.shape, dim, half if kind == "rfft" else length)
    shape = {"rfft": (*shape, 2), "irfft": shape[:-1]}.get(kind, shape)
    return bare_fourier(x.reshape(rows), kind, length).reshape(shape)
