"""Running scalar functions as machine code, and measuring their errors."""

import ctypes

import numpy as np
from loop_harness import CPUS, compile_kernel

from torchsmelt.backend.vector.arithmetic.elementary import INLINE
from torchsmelt.dialects.core import scalars
from torchsmelt.dialects.core.dtypes import DType

FLOATS = (DType.float32, DType.float64)
LANES = {"host": 16, "avx2": 8, "sse2": 4}


class LongDouble(ctypes.c_longdouble):
    """ctypes would round a result of its own class to a Python float."""


def run_all(cpu, mark, cases):
    """Evaluate each (function, operands, result dtype) in a loop of its own, in one program."""
    inputs, outputs, loops = {}, {}, []
    for number, (function, operands, result) in enumerate(cases):
        names = [f"x{number}_{position}" for position in range(len(operands))]
        inputs.update(zip(names, operands, strict=True))
        outputs[f"out{number}"] = np.zeros(operands[0].size, result.numpy)
        loops += [
            f"loop.for i < {operands[0].size} {mark} {{",
            *(f"%v{name} = loop.load %{name}[i]" for name in names),
            f"%y = loop.apply {function}({', '.join(f'%v{name}' for name in names)}) : {result}",
            f"loop.store %y to %out{number}[i]\n loop.yield }}",
        ]
    compile_kernel("\n".join(loops), CPUS[cpu], **inputs, **outputs)()
    return list(outputs.values())


def assert_same(actual, expected, label):
    if DType[expected.dtype.name].is_floating_point:
        actual, expected = (
            np.where(np.isnan(wide), np.nan, wide).view(np.int64)
            for wide in (scalars.convert(array, DType.float64) for array in (actual, expected))
        )
    np.testing.assert_array_equal(actual, expected, err_msg=label)


def samples(dtype, count, random):
    """Any bits at all, ranges of every scale, and the places where functions have their zeros."""
    patterns = np.frombuffer(random.bytes(count * dtype.itemsize), dtype.numpy)
    ranges = [random.uniform(-reach, reach, count) for reach in (1, 4, 10, 30, 110, 750, 1e6)]
    near = [c + random.normal(size=count) * 2 ** random.uniform(-40, 0, count) for c in (0, 1, 2)]
    parts = [patterns[np.isfinite(patterns)], *ranges, *near, np.arange(count) * np.pi / 2]
    return np.concatenate(parts, dtype=dtype.numpy)


def reference(name, *operands):
    wide = [x.astype(np.longdouble) for x in operands]
    if name not in ("erf", "erfc", "lgamma"):
        return scalars.evaluate(name, *wide)
    function = ctypes.CFUNCTYPE(LongDouble, ctypes.c_longdouble)((f"{name}l", ctypes.CDLL(None)))
    return np.frombuffer(b"".join(map(bytes, map(function, operands[0].tolist()))), np.longdouble)


@np.errstate(all="ignore")
def largest_errors(dtype, cpu, count):
    """By function, in units of the last place. Where the result is not finite it must be equal."""
    random = np.random.default_rng(0)
    x = samples(dtype, count, random)
    # Half the exponents take their base anywhere in the range of floats.
    reach = np.log(np.finfo(dtype.numpy).max) * random.uniform(-1, 1, x.size) / np.log(np.abs(x))
    y = random.permutation(x)
    exponents = np.where(random.random(x.size) < 0.5, reach, y).astype(x.dtype)
    operands = {"atan2": [x, y], "fmod": [x, y], "pow": [x, exponents]}
    cases = [(name, operands.get(name, [x]), dtype) for name in INLINE if name != "nextafter"]
    errors = {}
    for (name, given, _), actual in zip(
        cases, run_all(cpu, f"vector {LANES[cpu]}", cases), strict=True
    ):
        exact = reference(name, *given)
        rounded = exact.astype(x.dtype)
        finite = np.isfinite(rounded)
        assert_same(actual[~finite], rounded[~finite], name)
        errors[name] = float((np.abs(actual - exact) / np.abs(np.spacing(rounded)))[finite].max())
    return errors
