"""An op's body can be an `@njit` function."""

import pickle
import runpy
import subprocess
import sys
import threading

import numba
import numpy as np
import pytest
import torch
from numba import njit

import torchsmelt
from torchsmelt.dialects.semantics import DType, full, require, unknown_size
from torchsmelt.dialects.semantics.evaluation import evaluate
from torchsmelt.storage.function_digest import digest_of

X = np.array([1, -2, 3, -4], np.float32)
VECTOR = "!torch.vtensor<[?],f32>"


def module_of(arguments=(VECTOR,), results=(VECTOR,), prelude="", extra=()):
    """A function that gives the results of "mylib.op" on its arguments, and on `extra` values."""
    given = [(f"%x{n}", type) for n, type in enumerate(arguments)]
    names, types = (", ".join(column) for column in zip(*given, *extra, strict=True))
    made, made_types = ", ".join(f"%y{n}" for n in range(len(results))), ", ".join(results)
    text = f"""func.func @main({", ".join(map(": ".join, given))}) -> ({made_types}) {{ {prelude}
      {made} = torch.operator "mylib.op"({names}) : ({types}) -> ({made_types})
      return {made} : {made_types}
    }}"""
    return torchsmelt.parse(text, "op.mlir")


def plugin_of(body, like=lambda x: x):
    plugin = torchsmelt.Plugin()
    plugin.kernel("mylib.op", like=like)(body)
    return plugin


def compiled(body, like=lambda x: x, *, backend=None, **types):
    return torchsmelt.compile(module_of(**types), plugins=[plugin_of(body, like)], backend=backend)


def fills(x, out):
    for i in range(len(x)):
        out[i] = x[-1 - i]


@pytest.mark.parametrize(
    "body",
    [
        fills,
        njit("float32[:](float32[:])")(lambda x: x[::-1]),
        njit(lambda x: [np.float64(x[-1 - i]) for i in range(len(x))]),
    ],
    ids=["plain, filling", "typed, a view", "a list of wider floats"],
)
def test_ways_to_write_a_body(body):
    np.testing.assert_array_equal(compiled(body)(X), X[::-1])
    np.testing.assert_array_equal(evaluate(plugin_of(body).operators["mylib.op"], [X])[0], X[::-1])


@njit
def above(x, limit):
    places = np.nonzero(x > limit)[0]
    pairs = np.empty((len(places), 2), np.float32)
    for row, place in enumerate(places):
        pairs[row, 0], pairs[row, 1] = place, x[place]
    return pairs, len(places)


def like_above(x, limit):
    return full((unknown_size(), 2), 0, x.dtype), full((), 0, DType.int64)


@pytest.mark.parametrize("backend", ["vector", "numba"])
def test_the_data_may_decide_a_size(backend):
    results = ("!torch.vtensor<[?,2],f16>", "!torch.vtensor<[],si64>")
    arguments = ("!torch.vtensor<[?],f16>", "!torch.float")
    program = compiled(above, like_above, arguments=arguments, results=results, backend=backend)
    pairs, count = program(X.astype(np.float16), 0.5)
    assert (pairs.tolist(), pairs.dtype, count) == ([[0, 1], [2, 3]], np.float16, 2)
    assert program(X.astype(np.float16), 9.0)[0].shape == (0, 2)


def test_the_interpreter_finds_such_a_size_too():
    pairs, count = evaluate(plugin_of(above, like_above).operators["mylib.op"], [X, 0.5], 2)
    assert (pairs.tolist(), count) == ([[0, 1], [2, 3]], 2)


def test_operands_of_every_kind_reach_the_body():
    def body(x, count, flag, steps, bias, mode, out):
        for i in range(len(x)):
            out[i] = x[i] * count + flag + steps[0] * steps[1] + (bias is None) + len(mode)

    prelude = """%two = torch.constant.int 2  %none = torch.constant.none
      %mode = torch.constant.str "it's"
      %steps = torch.prim.ListConstruct %two, %x1 : (!torch.int, !torch.int) -> !torch.list<int>"""
    extra = [("%steps", "!torch.list<int>"), ("%none", "!torch.none"), ("%mode", "!torch.str")]
    arguments = (VECTOR, "!torch.int", "!torch.bool")
    program = compiled(body, lambda x, *_: x, arguments=arguments, prelude=prelude, extra=extra)
    np.testing.assert_array_equal(program(X, 3, True), X * 3 + 1 + 6 + 1 + 4)


def test_failures_are_run_errors_and_the_program_lives_on():
    def body(x, y):
        if x[0] < 0:
            raise ValueError("a negative value at", 0, "of", len(x))
        return x if x[0] else x[1:]

    program = compiled(body, lambda x, y: x + y, arguments=(VECTOR, VECTOR))
    with pytest.raises(
        torchsmelt.RunError, match=r"op.mlir:2.*mylib.op: a negative value at 0 of 4"
    ):
        program(-X, X)
    with pytest.raises(torchsmelt.RunError, match=r"shape \(3,\) but should have \(4,\)"):
        program(X * 0, X)
    with pytest.raises(torchsmelt.ArgumentError, match="do not broadcast"):
        program(X, X[:3])
    np.testing.assert_array_equal(program(X, X), X)


def writes_its_operand(x):
    x[0] = 0
    return x


def refuses(x):
    require(x.ndim == 2, "expected a matrix")


@pytest.mark.parametrize(
    ("body", "like", "message"),
    [
        (lambda x, y, z: x, lambda x: x, r"takes \(x, y, z\), but must take 1"),
        (lambda x: None, lambda x: x, "returns none as result 0"),
        (lambda x: x[0], lambda x: x, "type rule gives a 1-d tensor of f32"),
        (lambda x: open(x), lambda x: x, "numba cannot compile its body"),  # noqa: PTH123, SIM115
        (writes_its_operand, lambda x: x, "operands are read only"),
        (fills, lambda x: full((unknown_size(),), 0.0), "must return the results"),
        (fills, lambda x: x.shape, "must give one or more tensors"),
        (fills, refuses, "expected a matrix"),
    ],
)
def test_a_mistake_gets_a_located_message(body, like, message):
    with pytest.raises(torchsmelt.CompileError, match=rf"(?s)op.mlir:2.*{message}"):
        compiled(body, like)


def test_a_body_runs_without_the_gil():
    def waits(x, out):
        for _ in range(1 << 28):
            out[0] = np.ones(1)[0] + x[0]  # After an allocation, x must be read again.
            if out[0] == 1:
                return

    program, flag = compiled(waits), np.ones(1, np.float32)
    threading.Timer(0.05, flag.fill, [0]).start()
    assert program(flag) == [1]


def test_the_digest_sees_all_that_is_compiled():
    def make(scale, shift, table):
        helper = njit(lambda x: x + shift)
        return njit(lambda x: helper(x) * scale + table[0])

    variants = [(1, 0, X), (2, 0, X), (1.0, 0, X), (1, 1, X), (1, 0, X + 1)]
    assert len({digest_of(make(*variant)) for variant in variants * 2}) == len(variants)
    opaque = numba.vectorize(lambda x: x)
    assert digest_of(lambda x: opaque(x)) is None


PLUGIN = """
import numba, torchsmelt
plugin = torchsmelt.Plugin()
@plugin.kernel("mylib.op", like=lambda x: x)
def body(x, out):
    if len(x) > 4:
        raise ValueError("too long:", len(x))
    for i in range(len(x)):
        out[i] = x[i] * {scale}
"""
LATER = """
import pickle, runpy, numba, numpy as np, torchsmelt
from numba.core.event import install_recorder
plugins = lambda name: [runpy.run_path(name)["plugin"]]
x = np.ones(1, np.float32)
with install_recorder("numba:compile") as compilations:
    program = torchsmelt.load("op.smelt", plugins=plugins("mylib.py"), cache_dir="cache")
    print(program(x), len(compilations.buffer))
try:
    program(np.ones(5, np.float32))
except torchsmelt.RunError as error:
    print(str(error).partition("mylib.op: ")[2])
print(torchsmelt.load("op.smelt", plugins=plugins("changed.py"), cache_dir="cache")(x))
print(pickle.load(open("op.pickle", "rb"))(x))
"""


def test_saved_cached_and_pickled_for_another_process(tmp_path):
    (tmp_path / "mylib.py").write_text(PLUGIN.format(scale=2))
    (tmp_path / "changed.py").write_text(PLUGIN.format(scale=3))
    plugin = runpy.run_path(tmp_path / "mylib.py")["plugin"]
    program = torchsmelt.compile(module_of(), plugins=[plugin], cache_dir=tmp_path / "cache")
    program.save(tmp_path / "op.smelt")
    (tmp_path / "op.pickle").write_bytes(pickle.dumps(program))
    with pytest.raises(torchsmelt.CompileError, match=r"mylib.op: .*needs the plug-in.*mylib.py"):
        torchsmelt.load(tmp_path / "op.smelt")
    output = subprocess.check_output([sys.executable, "-c", LATER], cwd=tmp_path, text=True)
    assert output.splitlines() == ["[2.] 0", "too long: 5", "[3.]", "[2.]"]


@torch.library.custom_op("smelt_test::above", mutates_args=())
def torch_above(x: torch.Tensor, limit: float) -> tuple[torch.Tensor, torch.Tensor]:
    return tuple(map(torch.tensor, above.py_func(x.numpy(), limit)))


@torch_above.register_fake
def _(x, limit):
    return x.new_empty(torch.library.get_ctx().new_dynamic_size(), 2), x.new_empty((), dtype=int)


def test_a_custom_op_of_an_exported_program():
    class Model(torch.nn.Module):
        def forward(self, x):
            pairs, count = torch_above(x * 2, 0.5)
            return pairs.exp().sum(1) + count

    plugin, x = torchsmelt.Plugin(), torch.from_numpy(X)
    plugin.kernel("smelt_test.above", like=like_above)(above)
    program = torchsmelt.compile(torch.export.export(Model(), (x,)), plugins=[plugin])
    torch.testing.assert_close(program(-x), Model()(-x))
