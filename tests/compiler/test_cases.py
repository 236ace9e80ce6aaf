"""Small programs, beside what eager PyTorch gave for them.

A case has input.mlir, inputs.npz and expected.npz. after.npz holds the arguments after the call,
if they change, and aliases.json the map from results to arguments.
"""

import json
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

import torchsmelt

CASES = sorted(path.parent for path in Path(__file__).parent.glob("cases/*/*/input.mlir"))


def arrays(path):
    with np.load(path) as stored:
        return [stored[f"arr_{number}"] for number in range(len(stored))]


def assert_same(found, expected):
    for got, want in zip(found, expected, strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if want.dtype.kind == "f":
            np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5)
            zeros = (got == 0) & (want == 0)
            np.testing.assert_array_equal(np.signbit(got)[zeros], np.signbit(want)[zeros])
        else:
            np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("pre_alloc", [True, False], ids=["arena", "heap"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case, pre_alloc):
    program = torchsmelt.compile(case / "input.mlir", pre_alloc=pre_alloc)
    arguments = arrays(case / "inputs.npz")
    others = [np.asarray(a + 1) if a.dtype.kind == "f" else a.copy() for a in arguments]
    program(*others)
    returned = program(*arguments)
    program(*others)

    results = list(map(np.asarray, returned if isinstance(returned, tuple) else [returned]))
    assert_same(results, arrays(case / "expected.npz"))
    after = case / "after.npz"
    assert_same(arguments, arrays(after if after.exists() else case / "inputs.npz"))
    if (recorded := case / "aliases.json").exists():
        assert program.aliases == {int(k): v for k, v in json.loads(recorded.read_text()).items()}
    assert not any(np.shares_memory(*pair) for pair in combinations(results, 2))
    for number, result in enumerate(results):
        shared = [i for i, argument in enumerate(arguments) if np.shares_memory(result, argument)]
        assert shared == ([program.aliases[number]] if number in program.aliases else [])
