"""Fourier transforms, windows and mel filters. A complex number is a pair in the last dim."""

import math
import operator
from functools import partial

from torchsmelt.dialects import semantics
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.onnx.operands import around_axis, element_type, spread_over_dims
from torchsmelt.dialects.onnx.registry import onnx_op
from torchsmelt.dialects.operators.fourier import transform, with_length
from torchsmelt.dialects.operators.indexing import take_from
from torchsmelt.dialects.semantics import DType, Size, Tensor, from_front, iota, require, where
from torchsmelt.dialects.semantics.definitions import Definition


@onnx_op("DFT", since=20)
def dft(
    x: Tensor, length: Size | None = None, axis: Size = -2, *, inverse: int = 0, onesided: int = 0
) -> Tensor:
    parts, axis = operator.index(x.size(-1)), from_front(axis, x.ndim)
    require(parts in (1, 2), f"expected a last dim of 1 or 2, got {parts}")
    wanted = "complex" if inverse else "real"
    require(not onesided or parts == 1 + inverse, f"this one-sided transform needs {wanted} input")
    rows = x.reshape((*around_axis(x.shape[:-1], axis), parts))
    if length is None:
        length = 2 * (rows.shape[1] - 1) if onesided and inverse else rows.shape[1]
    if not onesided:
        result = transform(with_length(rows, 3, 2), 1, "ifft" if inverse else "fft", length)
    elif inverse:
        result = transform(rows, 1, "irfft", length).unsqueeze(3)
    else:
        result = transform(rows.squeeze(3), 1, "rfft", length)
    shape = (*spread_over_dims([result.shape[1]], [axis], x.shape[:-1]), result.shape[3])
    return (result / length if inverse else result).reshape(shape).to(x.dtype)


@onnx_op("DFT", since=17)
def dft_of_dim_one(x: Tensor, length: Size | None = None, *, axis: int = 1, **kind: int) -> Tensor:
    return dft(x, length, axis, **kind)


@onnx_op("STFT", since=17)
def stft(
    x: Tensor,
    step: Size,
    window: Tensor | None = None,
    length: Size | None = None,
    *,
    onesided: int = 1,
) -> Tensor:
    """PyTorch's exporter leaves out the last dim of a real signal."""
    x = x.unsqueeze(2) if x.ndim == 2 else x
    require(x.ndim == 3, f"expected a signal of rank 3, got rank {x.ndim}")
    if window is not None:
        stated = window.numel() if length is None else length
        length = semantics.same_size(window.numel(), stated, "expected a window as long as a frame")
    length = x.shape[1] if length is None else length
    require(step >= 1, "the step between frames must be positive")
    require(length <= x.shape[1], "the signal is shorter than a frame")
    count = (x.shape[1] - length) // sizes.maximum(step, 1) + 1
    frames = take_from(x, 1, iota(count, 0, 2) * step + iota(length))
    # In f32, the faint bins of a steady signal cancel to exactly zero. A model that takes their
    # phase as `atan(imaginary / real)`, as exported vocoders do, would then give only NaNs.
    frames = frames.to(DType.float64)
    frames = frames if window is None else frames * window.reshape((length, 1))
    return dft(frames, onesided=onesided).to(x.dtype)


def _cosine_window(
    terms: list[float], size: Size, *, periodic: int = 1, output_datatype: int = 1
) -> Tensor:
    angles = iota(size).to(DType.float64) * (2 * math.pi) / (size if periodic else size - 1)
    waves = [(angles * k).cos() * term for k, term in enumerate(terms)]
    return sum(waves[1:], waves[0]).to(element_type(output_datatype))


@onnx_op("HammingWindow", since=29)
def hamming_window(size: Size, *, alpha: float = 0.54, beta: float = 0.46, **form: int) -> Tensor:
    return _cosine_window([alpha, -beta], size, **form)


@onnx_op("MelWeightMatrix", since=17)
def mel_weights(
    count: Size, length: Size, rate: Size, low: Tensor, high: Tensor, *, output_datatype: int = 1
) -> Tensor:
    first, last = ((edge.to(DType.float64) / 700).log1p() for edge in (low, high))
    hertz = (iota(count + 2) * ((last - first) / (count + 2)) + first).expm1() * 700
    left, peak, right = (
        (hertz * (length + 1) / rate).floor().narrow(0, k, count) for k in range(3)
    )
    bins = iota(length // 2 + 1, 0, 2)
    sides = where(bins < peak, (bins - left) / (peak - left), (right - bins) / (right - peak))
    return where(bins == peak, 1, sides.maximum(0)).to(element_type(output_datatype))


OPS: dict[str, Definition] = {
    "HannWindow": partial(_cosine_window, [0.5, -0.5]),
    "HammingWindow": partial(_cosine_window, [25 / 46, -21 / 46]),
    "BlackmanWindow": partial(_cosine_window, [0.42, -0.5, 0.08]),
}
