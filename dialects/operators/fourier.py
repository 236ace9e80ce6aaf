"""Discrete Fourier transforms of any length, and the short-time transform."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from operator import index
from typing import Any

from torchsmelt.dialects import semantics
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.sizes import format_sizes
from torchsmelt.dialects.kernel.fourier import TRANSFORMS
from torchsmelt.dialects.operators.bare_primitives import bare_fourier
from torchsmelt.dialects.operators.checks import assert_async
from torchsmelt.dialects.operators.padding import pad
from torchsmelt.dialects.operators.resampling import widened
from torchsmelt.dialects.operators.strided import unfold, unfold_backward
from torchsmelt.dialects.semantics import (
    DType,
    Number,
    Size,
    Tensor,
    as_pairs,
    composite,
    from_pairs,
    require,
    with_size,
)

_NORMS = ("backward", "ortho", "forward")
"""A forward transform of n points is divided by n to the power of half its norm's position."""

_HERMITIAN = {"hfft": "irfft", "ihfft": "rfft"}
"""These run in the other direction, which is the same as conjugating the complex side."""


def with_length(x: Tensor, dim: int, length: Size) -> Tensor:
    """Cut `dim` to a length, or pad it with zeros."""
    after = [0] * (x.ndim - dim - 1)
    return x.pad([0, *after], [length - x.shape[dim], *after])


def transform(x: Tensor, dim: int, kind: str, length: Size) -> Tensor:
    """The unscaled "fft", "ifft", "rfft" or "irfft" of a signal cut or padded to `length`.

    Complex numbers are pairs in an extra last dim, and `dim` counts from the front.
    """
    require(length >= 1, f"a transform needs at least one point, got {length}")
    half = length // 2 + 1
    x = with_length(widened(x), dim, half if kind == "irfft" else length)
    rows = sizes.product(x.shape[:dim]), x.shape[dim], sizes.product(x.shape[dim + 1 :])
    shape = with_size(x.shape, dim, half if kind == "rfft" else length)
    shape = {"rfft": (*shape, 2), "irfft": shape[:-1]}.get(kind, shape)
    return bare_fourier(x.reshape(rows), kind, length).reshape(shape)


def _prepared(x: Tensor) -> Tensor:
    x = x.to_float()
    require(x.dtype.bits > 16, f"a tensor of {x.dtype} has no Fourier transform on the CPU")
    return x


def _transform_all(
    x: Tensor, dims: Sequence[int], lengths: Sequence[Size], kind: str, scaling: int
) -> Tensor:
    """`kind` is the transform of the last of `dims`. `scaling` is a position in `_NORMS`."""
    is_distinct = len(set(dims)) == len(dims)
    require(x.ndim > 0 and is_distinct, f"expected distinct dims of a rank of {x.ndim}, got {dims}")
    require(scaling in range(len(_NORMS)), f"the normalization must be 0, 1 or 2, got {scaling}")
    x, steps = _prepared(x), list(zip(dims, lengths, strict=True))
    require(bool(steps) or (x.dtype.is_complex and kind != "irfft"), "expected at least one dim")
    real_step = steps.pop() if kind in ("rfft", "irfft") else None
    if real_step and kind == "rfft":
        pairs = transform(semantics.require_float(x), real_step[0], kind, real_step[1])
    else:
        pairs = as_pairs(x)
    for dim, length in reversed(steps):
        pairs = transform(pairs, dim, kind.replace("r", ""), length)
    if real_step and kind == "irfft":
        pairs = transform(pairs, real_step[0], kind, real_step[1])
    if scaling:
        count = semantics.as_tensor(sizes.product(lengths), DType.float64)
        pairs = pairs * (1 / (count.sqrt() if scaling == 1 else count)).to(pairs.dtype)
    return pairs if kind == "irfft" else from_pairs(pairs)


def _from_front(x: Tensor, dims: Iterable[int]) -> list[int]:
    return [semantics.normalize_dim(dim, x.ndim) for dim in dims]


@composite("aten._fft_c2c")
def complex_to_complex(x: Tensor, dims: list[int], scaling: int, is_forward: bool) -> Tensor:
    kind = "fft" if is_forward else "ifft"
    return _transform_all(x, _from_front(x, dims), [*map(x.size, dims)], kind, scaling)


@composite("aten._fft_r2c")
def real_to_complex(x: Tensor, dims: list[int], scaling: int, onesided: bool) -> Tensor:
    kind = "rfft" if onesided else "fft"
    return _transform_all(x, _from_front(x, dims), [*map(x.size, dims)], kind, scaling)


@composite("aten._fft_c2r")
def complex_to_real(x: Tensor, dims: list[int], scaling: int, length: Size) -> Tensor:
    lengths = [*map(x.size, dims[:-1]), length][: len(dims)]
    return _transform_all(x, _from_front(x, dims), lengths, "irfft", scaling)


def _along_several(
    name: str, x: Tensor, lengths: list[Size] | None, dims: list[int] | None, norm: str | None
) -> Tensor:
    """A function of `torch.fft`. A length of -1 leaves its dim as long as it is."""
    require(norm in (None, *_NORMS), f"the norm must be one of {', '.join(_NORMS)}, got {norm!r}")
    if dims is None:
        dims = list(range(-(x.ndim if lengths is None else len(lengths)), 0))
    lengths = [-1] * len(dims) if lengths is None else lengths
    require(len(lengths) == len(dims), f"{len(lengths)} lengths do not suit {len(dims)} dims")
    kind, own = _HERMITIAN.get(name, name), [*map(x.size, dims)]
    if kind == "irfft" and dims:
        own[-1] = 2 * (own[-1] - 1)
    lengths = [old if new == -1 else new for old, new in zip(own, lengths, strict=True)]
    scaling = _NORMS.index(norm or "backward")
    scaling = 2 - scaling if name.startswith("i") else scaling
    x = x.conj() if name == "hfft" else x
    result = _transform_all(x, _from_front(x, dims), lengths, kind, scaling)
    return result.conj() if name == "ihfft" else result


def _along_one(name: str, x: Tensor, length: Size | None, dim: int, norm: str | None) -> Tensor:
    require(length != -1, "a transform needs at least one point, got -1")
    return _along_several(name, x, None if length is None else [length], [dim], norm)


def _frequencies(
    onesided: bool, count: Size, spacing: Number, dtype: DType | None = None, *_: object
) -> Tensor:
    steps = semantics.iota(count // 2 + 1 if onesided else count)
    steps = steps if onesided else semantics.where(steps < (count + 1) // 2, steps, steps - count)
    dtype = dtype or semantics.default_float()
    return steps.to(dtype) * (1 / (semantics.as_tensor(count, DType.float64) * spacing))


def _framing(
    length: Size, hop: int | None, width: Size | None, window: Tensor | None, dtype: DType
) -> tuple[int, Tensor]:
    """The hop from frame to frame, and the window in the middle of a frame of this length."""
    hop, width = index(length // 4) if hop is None else hop, length if width is None else width
    require(hop > 0, f"expected a positive hop_length, got {hop}")
    fits = sizes.all_of(width > 0, width <= length)
    require(fits, f"expected a win_length from 1 to n_fft, {length}, got {width}")
    window = semantics.full([width], 1, dtype.real) if window is None else window
    fits = window.ndim == 1 and sizes.equal(window.shape[0], width)
    require(fits, f"expected a window of the shape [{width}], got {format_sizes(window.shape)}")
    before = (length - width) // 2
    return hop, window.pad([before], [length - width - before])


@composite("aten.stft.center")
def centred_stft(
    x: Tensor,
    length: Size,
    hop: int | None,
    width: Size | None,
    window: Tensor | None,
    center: bool,
    mode: str,
    normalized: bool,
    onesided: bool | None,
    return_complex: bool | None,
    align_to_window: bool | None = None,
) -> Tensor:
    require(x.ndim in (1, 2), f"expected a signal or a batch of them, got rank {x.ndim}")
    hop, weights = _framing(length, hop, width, window, semantics.require_inexact(x).dtype)
    is_complex = x.dtype.is_complex or weights.dtype.is_complex
    require(is_complex or return_complex is not None, "a real signal needs return_complex")
    require(not (is_complex and onesided), "a complex signal or window has no one-sided spectrum")
    require(not center or align_to_window is None, "align_to_window needs center=False")
    if center or align_to_window:
        margin = length // 2 if center else (length - (width or length)) // 2
        x = pad(x.unsqueeze(0), [margin, margin], mode, None).squeeze(0)
    frames = unfold(x, -1, length, hop) * weights
    name = "fft" if is_complex or onesided is False else "rfft"
    spectra = _along_one(name, frames, None, -1, "ortho" if normalized else None).transpose(-2, -1)
    return as_pairs(spectra) if return_complex is False else spectra


@composite("aten.stft")
def stft(
    x: Tensor, length: Size, hop: int | None, width: Size | None, window: Tensor | None, *flags: Any
) -> Tensor:
    return centred_stft(x, length, hop, width, window, False, "constant", *flags)


@composite("aten.istft")
def istft(
    spectra: Tensor,
    length: Size,
    hop: int | None,
    width: Size | None,
    window: Tensor | None,
    center: bool,
    normalized: bool,
    onesided: bool | None,
    kept: Size | None,
    return_complex: bool,
) -> Tensor:
    is_valid = spectra.dtype.is_complex and spectra.ndim in (2, 3)
    require(is_valid, "expected a complex spectrogram, or a batch of them")
    hop, weights = _framing(length, hop, width, window, spectra.dtype)
    require(hop <= (width or length), f"a hop_length of {hop} is longer than the window")
    bins, count = spectra.shape[-2:]
    if onesided is None:
        onesided = not return_complex and bins != length
    wanted = length // 2 + 1 if onesided else length
    require(sizes.equal(bins, wanted), f"expected {wanted} frequencies, got {bins}")
    require(count >= 1, "expected at least one frame")
    require(not (return_complex and onesided), "a one-sided spectrum has no complex signal")
    require(return_complex or not weights.dtype.is_complex, "a complex window needs return_complex")
    name, norm = "ifft" if return_complex else "irfft", "ortho" if normalized else None
    frames = _along_one(name, spectra.transpose(-2, -1), length, -1, norm) * weights
    total, start = length + hop * (count - 1), length // 2 if center else 0
    kept = total - 2 * start if kept is None else kept
    found = sizes.minimum(kept, total - start)

    def overlapped(frames: Tensor) -> Tensor:
        summed = unfold_backward(frames, [*frames.shape[:-2], total], -1, length, hop)
        return summed.narrow(-1, start, found)

    envelope = overlapped((weights * weights).expand((count, length)))
    assert_async(~(envelope.abs() < 1e-11).any(), "the windows leave a gap when they are added up")
    return (overlapped(frames) / envelope).pad([0], [kept - found])


COMPOSITES: dict[str, Callable[..., Tensor]] = {
    **{
        f"aten.fft_{name}{suffix}": partial(_along_several if suffix else _along_one, name)
        for name in (*TRANSFORMS, *_HERMITIAN)
        for suffix in ("", "2", "n")
    },
    "aten.fft_fftfreq": partial(_frequencies, False),
    "aten.fft_rfftfreq": partial(_frequencies, True),
}
