"""The bodies of `loop.call` on the numba back end, and copied into emitted modules."""

import math
import statistics
from math import sqrt

import numba
import numpy as np
import pytest
import torch
from numba import njit
from numba.extending import register_jitable
from numba_harness import compile_with_numba, emit, imported
from test_numba_backend import MODES, exported
from test_plugin_kernels import X, like_above, module_of, plugin_of

import torchsmelt

TABLE = np.array([[1, 2], [3, np.inf]], np.float32)
OPTIONS = ("a name that the module has too", 0.5, None)
DISTRIBUTION = statistics.NormalDist()


@register_jitable
def flat(x: float, scale: float = 2.0) -> float:
    return sqrt(abs(x)) * scale


def body_with(offset):
    @njit(fastmath=False, locals={"flat_2": numba.float64})
    def body(
        x: np.ndarray,
    ) -> np.ndarray:
        # The sum is in double precision.
        flat_2 = 0
        for value in x:
            flat_2 += flat(value) * TABLE[1, 0] * OPTIONS[1] + math.pi + offset
        if math.isnan(flat_2):
            raise ArithmeticError("the sum is NaN")
        return x + np.float32(flat_2)

    return body


def positives(x, limit):
    if limit < 0:
        raise ValueError("the limit is", limit)
    return np.stack((x[x > limit], x[x > limit]), 1), 7


@MODES
def test_an_emitted_body_has_all_that_it_uses(jit, tmp_path):
    body = body_with(np.int8(3))
    path = emit(module_of(), tmp_path, plugins=[plugin_of(body)])
    assert "# The sum is in double precision." in path.read_text()
    function = imported(path, jit).main
    np.testing.assert_allclose(function(X), body.py_func(X), rtol=1e-6)
    with pytest.raises(ArithmeticError, match="the sum is NaN"):
        function(X * np.nan)


def uses_an_object(x):
    return x + DISTRIBUTION.mean


@pytest.mark.parametrize(
    ("body", "message"),
    [(lambda x: x, "<lambda> must be a `def`"), (uses_an_object, "DISTRIBUTION is a NormalDist")],
)
def test_a_body_that_cannot_be_copied_is_refused(body, message, tmp_path):
    with pytest.raises(torchsmelt.CompileError, match=f"mylib.op: .*{message}"):
        emit(module_of(), tmp_path, plugins=[plugin_of(body)])


@MODES
def test_a_body_may_size_its_results_or_raise(jit):
    types = ("!torch.vtensor<[?],f32>", "!torch.float")
    module = module_of(types, ("!torch.vtensor<[?,2],f32>", "!torch.vtensor<[],si64>"))
    program = compile_with_numba(module, jit, plugins=[plugin_of(positives, like_above)], threads=1)
    for function in [program, program.jitted] if jit else [program]:
        with pytest.raises(torchsmelt.RunError, match=r"op.mlir:2.*mylib.op: the limit is -1.0"):
            function(X, -1.0)
        assert function(X, 0.5)[0].tolist() == [[1, 1], [3, 3]]
    assert "mylib.op" in [kernel.kernel for kernel in program.profile(X, 0.5, calls=1).kernels]


def test_an_emitted_module_carries_the_sort(tmp_path):
    x = torch.tensor([[2, float("nan"), 1, 2]] * 2)
    path = emit(exported(lambda x: x.sort(descending=True, stable=True), x), tmp_path)
    assert "import torchsmelt" not in path.read_text()
    assert imported(path).main(x.numpy()).indices.tolist() == [[1, 0, 3, 2]] * 2
