"""Every scalar function and cast in the numba back end, against dialects/core/scalars.py."""

import itertools

import numpy as np
import pytest
from numba_harness import compile_with_numba
from test_native_functions import DTYPES, EXACT, assert_same, edge_values

from torchsmelt.dialects.core import scalars
from torchsmelt.dialects.core.dtypes import DType, computation_dtype

MODES = pytest.mark.parametrize("jit", [False, True], ids=["interpreted", "compiled"])


def evaluate(operands, cases, jit):
    """Apply each (function, names of operands, result dtype) to the arrays, all in one loop."""
    (length,) = {array.size for array in operands.values()}
    inputs = {name: DType[array.dtype.name] for name, array in operands.items()}
    outputs = {f"out{number}": result for number, (_, _, result) in enumerate(cases)}
    types = {name: f"!memory.buffer<[{length}], {d}>" for name, d in (inputs | outputs).items()}

    def listed(names, form="%{0}"):
        return ", ".join(form.format(name, types[name]) for name in names)

    lines = [
        f"func.func @main({listed(inputs, '%{0}: {1}')}) -> ({listed(outputs, '{1}')}) {{",
        *(f"%{name} = memory.alloc : {types[name]}" for name in outputs),
        f"loop.launch @all({listed(inputs)}) into ({listed(outputs)})",
        f"return {listed(outputs)} : {listed(outputs, '{1}')} }}",
        f"func.func private @all({listed(types, '%{0}: {1}')}) {{ loop.for i < {length} {{",
        *(f"%v{name} = loop.load %{name}[i]" for name in inputs),
    ]
    for out, (function, names, result) in zip(outputs, cases, strict=True):
        lines.append(f"%v{out} = loop.apply {function}({listed(names, '%v{0}')}) : {result}")
        lines.append(f"loop.store %v{out} to %{out}[i]")
    program = compile_with_numba("\n".join([*lines, "loop.yield } return }"]), jit)
    results = program(*operands.values())
    return results if len(cases) > 1 else [results]


@MODES
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_functions_agree_on_edge_values(dtype, jit):
    x, y = (grid.ravel() for grid in np.meshgrid(edge_values(dtype), edge_values(dtype)))
    operands = {"x": x, "y": y, "c": np.arange(x.size) % 3 == 0}
    cases = [
        (name, "cxy" if name == "where" else "xyx"[: function.arity], function.result_dtype(dtype))
        for name, function in scalars.SCALAR_FUNCTIONS.items()
        if dtype.kind in function.kinds and (computation_dtype(dtype) is dtype or name == "where")
    ]
    for (name, names, _), actual in zip(cases, evaluate(operands, cases, jit), strict=True):
        expected = scalars.evaluate(name, *(operands[each] for each in names))
        if name in EXACT or expected.dtype.kind in "biu":
            assert_same(actual, expected, name)
            continue
        limits = np.finfo(dtype.numpy)
        # Python's lgamma and the C library's differ by dozens of ulp near its zeros.
        least = 5 * limits.eps if name == "lgamma" else 2 * limits.smallest_subnormal
        np.testing.assert_allclose(actual, expected, rtol=5 * limits.eps, atol=least, err_msg=name)


@MODES
def test_casts_agree_on_edge_values(jit):
    operands = {dtype.name: np.resize(edge_values(dtype), 64) for dtype in DTYPES}
    pairs = list(itertools.product(DTYPES, DTYPES))
    cases = [("convert", [source.name], target) for source, target in pairs]
    cases += [
        ("bitcast", [source.name], target)
        for source, target in pairs
        if source.bits == target.bits and target is not DType.bool
    ]
    for (cast, (name,), target), actual in zip(cases, evaluate(operands, cases, jit), strict=True):
        values = operands[name]
        expected = (
            scalars.convert(values, target) if cast == "convert" else values.view(target.numpy)
        )
        assert_same(actual, expected, f"{cast} {name} to {target}")


@pytest.mark.parametrize("dtype", [DType.float16, DType.bfloat16], ids=str)
def test_every_narrow_float_widens_and_every_tie_rounds_to_even(dtype):
    narrow = np.arange(1 << 16, dtype=np.uint16).view(dtype.numpy)
    wide = scalars.convert(narrow, DType.float32)
    with np.errstate(all="ignore"):
        ties = wide / 2 + np.roll(wide, 1) / 2
        near = {"tie": ties, "below": np.nextafter(ties, 0), "above": np.nextafter(ties, np.inf)}
    cases = [("convert", ["narrow"], DType.float32), *(("convert", [k], dtype) for k in near)]
    widened, *narrowed = evaluate({"narrow": narrow, **near}, cases, jit=True)
    assert_same(widened, wide, "widening")
    for (name, values), actual in zip(near.items(), narrowed, strict=True):
        assert_same(actual, scalars.convert(values, dtype), name)
