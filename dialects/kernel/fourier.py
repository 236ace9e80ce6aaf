"""The body of the FFT. Python runs numpy's, and rocket-fft gives numba the same functions."""

import numpy as np

from torchsmelt.dialects.core.arrays import Array
from torchsmelt.dialects.kernel.algorithms import Algorithm

TRANSFORMS = ("fft", "ifft", "rfft", "irfft")


def _body_for(element: np.dtype[np.complexfloating]) -> Algorithm:
    def fourier(transform: int, x: Array, out: Array) -> None:
        """One of `TRANSFORMS` along the middle of three dims, with no scale factor.

        A complex number is two neighbours in the last dim.
        """
        if out.size == 0:
            return
        if transform == 0:
            np.fft.fft(x.view(element), None, 1, "backward", out.view(element))
        elif transform == 1:
            np.fft.ifft(x.view(element), None, 1, "forward", out.view(element))
        elif transform == 2:
            np.fft.rfft(x, None, 1, "backward", out.view(element))
        else:
            np.fft.irfft(x.view(element), out.shape[1], 1, "forward", out)

    return fourier


FOURIER_BODIES = {
    "fourier_float32": _body_for(np.dtype(np.complex64)),
    "fourier_float64": _body_for(np.dtype(np.complex128)),
}
