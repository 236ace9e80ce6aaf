"""`backend="numba"`: the whole loop IR, and a `Program` that works as on the vector back end."""

import gc
import os
import pickle
import platform
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from numba_harness import compile_with_numba
from test_cases import CASES, arrays, assert_same
from test_random_buffer_programs import UNIT, Writer
from test_signals import NEVER, Stop, alarm, stop

import torchsmelt
from torchsmelt.backend.numba.running.runner import PythonRunner
from torchsmelt.backend.selection import select_backend
from torchsmelt.dialects.text import parse
from torchsmelt.jobs import BuildSettings, CompileJob
from torchsmelt.options import Options

MLP = Path(__file__).parents[2] / "examples" / "mlp.mlir"
MODES = pytest.mark.parametrize("jit", [False, True], ids=["interpreted", "compiled"])

DOUBLE = """
func.func @main(%x: !memory.buffer<[s0], f32>) -> !memory.buffer<[s0], f32> {
  %y = memory.alloc : !memory.buffer<[s0], f32>
  loop.launch @double(%x) into (%y) {sources = "aten.add"}
  return %y : !memory.buffer<[s0], f32>
}
func.func private @double(%x: !memory.buffer<[s0], f32>, %y: !memory.buffer<[s0], f32>) {
  loop.for i < s0 parallel 2 as worker {
    %v = loop.load %x[i]
    %twice = loop.apply add(%v, %v) : f32
    loop.store %twice to %y[i]
    loop.yield
  }
  return
}"""

MARKED = """
func.func @main(%x: !memory.buffer<[s0, 20], si32>, %at: !memory.buffer<[s0], si64>)
    -> !memory.buffer<[s0, 4], si32> {
  %out = memory.alloc : !memory.buffer<[s0, 4], si32>
  %own = memory.alloc : !memory.buffer<[3], si32>
  loop.launch @marks(%x, %at) into (%out, %own)
  return %out : !memory.buffer<[s0, 4], si32>
}
func.func private @marks(%x: !memory.buffer<[s0, 20], si32>, %at: !memory.buffer<[s0], si64>,
                         %out: !memory.buffer<[s0, 4], si32>, %own: !memory.buffer<[3], si32>) {
  %one = loop.constant 1 : si32
  %corner = loop.load %x[0] if [s0 - 1]
  loop.for i < s0 parallel 3 as worker {
    %lanes = loop.for j < 20 vector 4 by 2 combine add (%part: si32 = %one) -> (si32) {
      loop.prefetch %x[j + 1000]
      %v = loop.load %x[i * 20 + j - 1] if [j - 1]
      %next = loop.apply add(%part, %v) : si32
      loop.yield %next
    }
    loop.store %lanes to %own[worker]
    %true = loop.constant 1 : i1
    %go, %halved = loop.for k < 64 while (%on: i1 = %true, %n: si32 = %lanes) -> (i1, si32) {
      %half = loop.apply shift_right(%n, %one) : si32
      %more = loop.apply gt(%half, %corner) : i1
      loop.yield %more, %half
    }
    %wanted = loop.load %at[i]
    %column = loop.bounded %wanted < [20], "no such column"
    %picked = loop.load %x[i * 20] + %column
    %is_small = loop.apply lt(%picked, %corner) : i1
    %chosen = loop.if %is_small -> (si32) { loop.yield %halved } else { loop.yield %picked }
    %is_sane = loop.apply ge(%picked, %one) : i1
    loop.assert %is_sane, "a count must be positive"
    loop.for u < 2 unrolled {
      %kept = loop.load %own[worker]
      loop.store %kept to %out[i * 4 + u * 2]
      loop.store streaming %chosen to %out[i * 4 + u * 2 + 1]
      loop.yield
    }
    loop.yield
  }
  return
}"""


def exported(function, *inputs, dynamic=None):
    module = function if isinstance(function, torch.nn.Module) else Lambda(function)
    return torch.export.export(module, inputs, dynamic_shapes=dynamic)


class Lambda(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class NoisyCounter(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(3))

    def forward(self, x):
        self.total.add_(x)
        return self.total * 2, torch.rand(3)


def run_python(script, **environment):
    command = [sys.executable, "-c", script]
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | environment, timeout=600
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_small_programs_give_what_eager_gave(case):
    program = compile_with_numba(case / "input.mlir", pre_alloc=len(case.name) % 2 == 0)
    arguments = arrays(case / "inputs.npz")
    returned = program(*arguments)
    results = map(np.asarray, returned if isinstance(returned, tuple) else [returned])
    assert_same(results, arrays(case / "expected.npz"))
    after = case / "after.npz"
    assert_same(arguments, arrays(after if after.exists() else case / "inputs.npz"))


def test_buffers_pass_through_views_branches_and_loops():
    for seed in range(16):
        text, reference = Writer(seed).program()
        program = compile_with_numba(text, pre_alloc=seed % 4 > 0)
        for flag in (True, False):
            ours = [np.arange(units * UNIT, dtype=np.int32) * 7 - seed for units in (1, 2, 2)]
            theirs = [array.copy() for array in ours]
            assert_same([*program(*ours, flag), *ours], [*reference(*theirs, flag), *theirs])


@MODES
def test_every_mark_and_check_means_what_it_does_in_the_vector_back_end(jit):
    program, vector = compile_with_numba(MARKED, jit), torchsmelt.compile(parse(MARKED))
    x = np.random.default_rng(0).integers(1, 50, (7, 20), np.int32)
    at = np.arange(7) * 3
    for rows in (7, 1, 0):
        assert_same([program(x[:rows], at[:rows])], [vector(x[:rows], at[:rows])])
    with pytest.raises(IndexError, match=r"loops.mlir:\d+:\d+: no such column \(the index is -1\)"):
        program(x, at - 1)
    with pytest.raises(torchsmelt.RunError, match="a count must be positive"):
        program(-x, at)


def test_loops_that_were_scheduled_for_vectors_run():
    torch.manual_seed(0)
    layers = torch.nn.Linear(5, 19), torch.nn.LayerNorm(19), torch.nn.Softmax(-1)
    model, x = torch.nn.Sequential(*layers), torch.randn(3, 5)
    job = CompileJob.read(exported(model, x), Options(), BuildSettings(2, False, (), "vector"))
    text = job.emit("loop")
    assert "unrolled" in text and " vector " in text
    torch.testing.assert_close(compile_with_numba(text)(x), model(x).detach())


def test_loops_may_nest_deeper_than_python_allows():
    x = torch.arange(3.0**3).reshape(3, 3, 3)
    opened = "".join(
        f"%s{n} = loop.for i{n} < {1 + (n % 9 == 0)} (%t{n + 1}: f32 = %t{n}) -> (f32) {{\n"
        for n in range(24)
    )
    closed = "".join(f"loop.yield %s{n + 1} }}\n" for n in reversed(range(24)))
    text = f"""
func.func @main(%x: !memory.buffer<[3, 3, 3], f32>, %y: !memory.buffer<[], f32>) {{
  loop.launch @deep(%x) into (%y)
  return
}}
func.func private @deep(%x: !memory.buffer<[3, 3, 3], f32>, %y: !memory.buffer<[], f32>) {{
  %t0 = loop.constant 0.0 : f32
  {opened} %v = loop.load %x[i0 * 9 + i9 * 3 + i18]
  %s24 = loop.apply add(%t24, %v) : f32
  {closed} loop.store %s0 to %y[0]
  return
}}"""
    compile_with_numba(text)(x, total := torch.zeros(()))
    assert total == x[:2, :2, :2].sum()


@MODES
def test_sizes_may_depend_on_data(jit):
    program = compile_with_numba(exported(lambda x: x[x > 0].half(), torch.ones(6)), jit, threads=1)
    for x in (torch.randn(6), -torch.ones(6)):
        torch.testing.assert_close(program(x), x[x > 0].half())


def test_without_an_arena_each_intermediate_is_dropped_after_its_last_use():
    def chain(x):
        for _ in range(8):
            x = x.cumsum(0).flip(0)
        return x

    x = torch.zeros(2000, dtype=torch.float64)
    program = compile_with_numba(exported(chain, x), pre_alloc=False)
    program(x.numpy())
    gc.collect()
    tracemalloc.start()
    program(x.numpy())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert program.memory.arena_bytes == 0
    assert peak < 5 * x.nbytes


def test_state_seeds_saving_and_pickling_work_as_on_the_vector_back_end(tmp_path):
    x = torch.arange(3.0)
    source = exported(NoisyCounter(), x)
    ours, theirs = compile_with_numba(source, jit=True), torchsmelt.compile(source)
    for program in (ours, theirs):
        program.seed(5)
    for _ in range(2):
        torch.testing.assert_close(ours(x), theirs(x), rtol=0, atol=0)
    ours.save(tmp_path / "counter.smelt")
    copy = pickle.loads(pickle.dumps(ours))
    loaded = torchsmelt.load(tmp_path / "counter.smelt", backend="numba")
    assert all(isinstance(each._runner, PythonRunner) for each in (copy, loaded))
    assert not isinstance(torchsmelt.load(tmp_path / "counter.smelt")._runner, PythonRunner)
    torch.testing.assert_close(copy(x), theirs(x), rtol=0, atol=0)
    assert loaded(x)[0].tolist() == [0, 6, 12]


def test_a_profile_has_each_kernel():
    profile = compile_with_numba(MLP).profile(np.ones((2, 4), np.float32), calls=2)
    assert {kernel.launches for kernel in profile.kernels} == {1}
    assert "aten.linear, aten.relu" in [kernel.sources for kernel in profile.kernels]


@pytest.mark.parametrize(
    ("host_loops", "kernel_loops"),
    [
        ([], ["i < s0", "j < min(s0, 1000)"]),
        ([], ["i < s0 parallel 2 as thread"]),
        ([], ["i < 2 parallel 2 as worker", "j < s0"]),
    ],
    ids=str,
)
def test_a_signal_ends_a_long_call(host_loops, kernel_loops):
    """LLVM would fold a loop that only counts, so this one takes cosines."""
    opened = "".join(f"loop.for {each} {{" for each in host_loops)
    program = compile_with_numba(
        f"""
func.func @main(%sizes: !memory.buffer<[s0, 0], f32>, %x: !memory.buffer<[1], f32>) {{
  {opened} loop.launch @spin() into (%x) {"loop.yield }" * len(host_loops)}
  return
}}
func.func private @spin(%x: !memory.buffer<[1], f32>) {{
  {"".join(f"loop.for {each} {{" for each in kernel_loops)}
  %old = loop.load %x[0]
  %new = loop.apply cos(%old) : f32
  loop.store %new to %x[0]
  {"loop.yield }" * len(kernel_loops)}
  return
}}""",
        jit=True,
    )
    x = np.zeros(1, np.float32)
    with pytest.raises(Stop), alarm(stop):
        program(np.empty((NEVER, 0), np.float32), x)
    program(np.empty((200, 0), np.float32), x)
    assert x[0] == pytest.approx(0.739085)


def test_torch_compile_takes_the_back_end_as_an_option(monkeypatch):
    calls, run = [], PythonRunner.run
    monkeypatch.setattr(PythonRunner, "run", lambda *given: calls.append(1) or run(*given))
    function = torch.compile(lambda x: x.sin() + 1, backend="smelt", options={"backend": "numba"})
    torch.testing.assert_close(function(x := torch.randn(5)), x.sin() + 1)
    assert calls


def test_an_unknown_back_end_is_refused():
    with pytest.raises(ValueError, match="backend must be one of 'vector', 'numba', got 'llvm'"):
        torchsmelt.compile(MLP, backend="llvm")


def test_another_processor_gets_the_numba_back_end(monkeypatch):
    assert select_backend(None).name == "vector"
    monkeypatch.setattr(platform, "machine", lambda: "ppc64le")
    assert select_backend(None).name == "numba"
    with pytest.raises(torchsmelt.CompileError, match=r"cannot run on this processor \(ppc64le\)"):
        torchsmelt.compile(MLP, backend="vector")


def test_concurrent_callers_forks_and_the_cache(tmp_path):
    """In other processes, on the threading layer that allows one caller and then on the default."""
    program = compile_with_numba(DOUBLE, jit=True, cache_dir=tmp_path)
    rows = [np.full(70_000, n, np.float32) for n in range(8)]
    with ThreadPoolExecutor(4) as callers:
        assert_same(callers.map(program, rows), [row * 2 for row in rows])
    script = f"""
import os, numba, numpy as np, torchsmelt
from concurrent.futures import ThreadPoolExecutor
with numba.core.event.install_recorder("numba:compile") as compiles:
    module = torchsmelt.parse({DOUBLE!r}, filename="loops.mlir")
    program = torchsmelt.compile(module, backend="numba", cache_dir={str(tmp_path)!r})
    x = np.ones(70_000, np.float32)
    assert (program(x) == 2).all()
assert not compiles.buffer
with ThreadPoolExecutor(4) as callers:
    assert all((y == 2).all() for y in callers.map(program, [x] * 40))
if os.fork() == 0:
    os._exit(int(program(x).sum() != 140_000))
assert os.wait()[1] == 0
"""
    for layer in ("workqueue", "default"):
        run_python(script, NUMBA_THREADING_LAYER=layer)


def test_windows_gets_the_numba_back_end_and_nothing_of_posix(tmp_path):
    script = f"""
import ctypes, mmap, os, signal, sys, time
import click, ml_dtypes, numba, numpy as np, platformdirs, safetensors, xdsl.dialects.builtin
numba.core.registry.cpu_target.target_context  # numba would look for Windows's libraries.
for module, names in {{
    os: "fork register_at_fork sched_getaffinity sched_setaffinity geteuid getuid uname sysconf"
    " pread pwrite posix_fadvise posix_fallocate O_TMPFILE O_NOFOLLOW O_CLOEXEC",
    mmap: "MADV_HUGEPAGE MADV_DONTNEED MAP_PRIVATE MAP_SHARED PROT_READ",
    time: "CLOCK_MONOTONIC clock_gettime",
    signal: "SIGPIPE SIGALRM SIGHUP SIGKILL pthread_sigmask",
}}.items():
    for name in names.split():
        vars(module).pop(name, None)
sys.modules.update(fcntl=None, resource=None, pwd=None)
sys.platform, ctypes.CDLL = "win32", None

import torchsmelt
from torchsmelt.tools.run import main
for _ in range(2):
    program = torchsmelt.compile({str(MLP)!r}, threads=1, cache_dir={str(tmp_path)!r})
program.save({str(tmp_path / "mlp.smelt")!r})
print(program(np.zeros((1, 4), np.float32)).sum().round(3))
assert not [name for name in sys.modules if "backend.vector" in name]
main([{str(tmp_path / "mlp.smelt")!r}, "--threads=1", "--no-cache", "--profile"])
"""
    output = run_python(script, NUMBA_DISABLE_JIT="1")
    assert output.startswith("1.0\nresult 0: float32[")
