"""Compile and check what `write_programs.py` saved, on an AArch64 processor and without PyTorch."""

import ctypes
import pickle
import platform
import signal
import sys
from pathlib import Path

import numpy as np

import torchsmelt
from torchsmelt.backend.vector.machine import host_target

FLUSH_TO_ZERO = 1 << 24


def check_results(program, arguments, expected):
    results = program(*arguments)
    results = results if isinstance(results, tuple | list) else [results]
    for found, wanted in zip(results, expected, strict=True):
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype in (np.float32, np.float64):
            tolerance = 100 * np.finfo(wanted.dtype).eps
            np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=tolerance)
        else:
            assert found.tobytes() == wanted.tobytes()


def check_that_every_thread_flushes_as_the_caller_does(program, tiny):
    libm, registers = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 2)()
    for control, bits in [(FLUSH_TO_ZERO, 0), (0, 2)] * 2:
        registers[0] = control
        assert libm.fesetenv(registers) == 0
        for _ in range(5):
            assert (program(tiny).view(np.int32) == bits).all()


def check_that_a_signal_ends_a_call(program):
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    try:
        program(np.full(4, np.inf, np.float32))
    except KeyboardInterrupt:
        return
    raise AssertionError("the loop has no end")


def main(folder, only=None):
    assert platform.machine() == "aarch64"
    programs = {}
    for path in sorted(folder.glob(f"{only or '*'}.smelt")):
        program = torchsmelt.load(path, threads=2, cache_dir=False, backend="vector")
        arguments, expected = pickle.loads(path.with_suffix(".pickle").read_bytes())
        check_results(program, arguments, expected)
        programs[path.stem] = program, *arguments
        print(f"aarch64: {path.stem} matches PyTorch on {host_target()}", flush=True)
    if only:
        assert programs and host_target() == "neon-bf16"
        return
    check_that_every_thread_flushes_as_the_caller_does(*programs["denormals"])
    check_that_a_signal_ends_a_call(programs["halving"][0])


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
