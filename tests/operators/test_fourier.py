"""The FFT and the short-time transform, against eager PyTorch."""

import sys

import pytest
import torch
from oracle import Case, against_eager, complexes, floats, ints, without_compiling

import torchsmelt
from torchsmelt.backend import libraries

X, Z = floats(3, 6, 7), complexes(3, 6, 7)
WAVE, WINDOW = floats(2, 50), floats(12, low=0.5, high=1)

test_compiled = against_eager(
    Case("fft_ifft2", Z, [-1, 9], [2, 0], "ortho"),
    Case("stft.center", WAVE, 12, None, None, WINDOW, True, "reflect", False, None, True),
    Case("istft", complexes(7, 6), 12, 3, None, WINDOW, False, True, True, 40),
)

test_transforms = without_compiling(
    Case("fft_fft", Z),
    Case("fft_fft", ints(5), 11, norm="ortho"),
    Case("fft_ifft", X, 4, 1),
    Case("fft_rfft", X, norm="forward"),
    Case("fft_irfft", Z),
    Case("fft_irfft", X, 5, 0),
    Case("fft_hfft", Z, 9),
    Case("fft_ihfft", X),
    Case("fft_fftn", Z),
    Case("fft_rfftn", X, [4, 8]),
    Case("fft_irfft2", Z, [5, 5]),
    Case("fft_hfftn", Z, None, [2, 0], "forward"),
    Case("fft_ihfft2", X),
    Case("_fft_c2c", Z, [0, 2], 2, False),
    Case("_fft_r2c", X, [1], 1, False),
    Case("_fft_c2r", Z, [0, 1], 0, 11),
    Case("fft_fftfreq", 6, 0.5),
    Case("fft_rfftfreq", 7),
    Case("fft_fft", X, 0, error="at least one point"),
    Case("fft_fft", X, norm="none", error="the norm must be one of"),
    Case("fft_fft", X.half(), error="no Fourier transform"),
    Case("fft_rfft", Z, error="expected a floating-point tensor"),
    Case("fft_fft2", X, None, [1, -2], error="expected distinct dims"),
)

test_short_time = without_compiling(
    Case("stft", WAVE, 16, 5, 12, WINDOW, True, None, True),
    Case("stft", WAVE[0], 15, 4, 12, WINDOW, False, False, False, True),
    Case("stft", complexes(30), 12, 3, 12, WINDOW),
    Case("istft", complexes(2, 9, 6), 16, 4, 12, WINDOW),
    Case("istft", complexes(12, 6), 12, 3, None, WINDOW, True, False, False, 9, True),
    Case("stft", WAVE, 64, 5, 12, WINDOW, False, None, True, error="does not fit"),
    Case("istft", complexes(7, 6), 12, 3, None, WINDOW * 0, error="leave a gap"),
)


@pytest.mark.parametrize(
    "case",
    [
        *(Case(f"{name}_window", 8) for name in ("hamming", "blackman", "bartlett", "kaiser")),
        Case("hamming_window.periodic_alpha", 7, False, 0.6, dtype=torch.float64),
        Case("kaiser_window.beta", 5, False, 3.0),
        Case("bartlett_window.periodic", 1, False),
    ],
    ids=lambda case: case.name,
)
def test_windows(case):
    case.check()


class Spectrum(torch.nn.Module):
    def forward(self, x):
        return torch.fft.rfft(x)


def test_one_program_serves_every_length():
    shapes = [{0: torch.export.Dim.DYNAMIC}]
    program = torchsmelt.compile(torch.export.export(Spectrum(), (WAVE[0],), dynamic_shapes=shapes))
    for length in (4, 97, 100_003):
        x = floats(length) / length**0.5
        torch.testing.assert_close(program(x), torch.fft.rfft(x), atol=1e-4, rtol=1e-4)


def test_a_missing_extra_is_named(monkeypatch):
    exported = torch.export.export(Spectrum(), (WAVE,))
    libraries.linked_body.cache_clear()
    monkeypatch.setitem(sys.modules, "rocket_fft", None)
    with pytest.raises(torchsmelt.CompileError, match=r"fft_rfft.*\[scientific\]") as error:
        torchsmelt.compile(exported, cache_dir=False)
    assert error.value.diagnostics[0].position[0] == __file__
