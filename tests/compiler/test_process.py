"""What a call takes from its process: memory, processors and the floating-point mode."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from buffer_programs import ADD_TWICE, compiled

import torchsmelt

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def mapped_mib():
    return int(Path("/proc/self/statm").read_text().split()[0]) * os.sysconf("SC_PAGESIZE") >> 20


def run_script(body, **environment):
    script = f"from buffer_programs import *\nimport numpy as np, os, pytest, resource\n{body}"
    ended = subprocess.run(
        [sys.executable, "-c", script],
        cwd=Path(__file__).parent,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert ended.returncode == 0, ended.stderr


@on_linux
@pytest.mark.parametrize("ones", [lambda *shape: np.ones(shape, np.float32), torch.ones])
def test_the_memory_of_one_huge_call_is_given_back(ones):
    program, small, huge = compiled(ADD_TWICE), ones(2, 4), ones(1 << 22, 4)
    program(small, small)
    before = mapped_mib()
    program(huge, huge)
    assert mapped_mib() - before >= 64
    for _ in range(20):
        program(small, small)
    assert mapped_mib() - before < 16


def test_sizes_that_take_turns_keep_their_memory():
    program = compiled(ADD_TWICE)
    small, large = (np.ones((rows, 4), np.float32) for rows in (2, 1 << 20))
    result = program(large, large)
    block = result.base.base.obj
    del result
    for _ in range(20):
        program(small, small)
        assert program(large, large).base.base.obj is block


@on_linux
def test_running_out_of_memory_is_a_run_error_and_growing_needs_one_arena():
    run_script("""
body = ADD_TWICE.replace("return %twice : !rows", "memory.copy %twice to %a\\nreturn")
updating = compiled(body.replace(" -> !rows {", " {"), threads=1)
returning = compiled(copying("[s0, 4]", "f32"), threads=1)
a, b = np.ones((2, 1 << 22, 4), np.float32)
import torch
tensor = torch.from_numpy(a)
updating(a[:1], b[:1])
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
updating(a[:-99999], b[:-99999])
limit = used + updating.memory.arena_bytes * 9 // 8
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
updating(a, b)
assert a[-1, -1] == 3
for argument in (a, np.broadcast_to(a[0], a.shape)):
    with pytest.raises(torchsmelt.RunError, match="out of memory"):
        returning(argument)
with pytest.raises(torchsmelt.RunError, match="out of memory"):
    returning(tensor)
assert returning(b[:1]).tolist() == [[1] * 4]
""")


@on_linux
def test_the_pool_is_not_confined_to_the_core_that_openmp_pins_the_caller_to():
    run_script(
        """
cpus = os.sched_getaffinity(0)
import time, torch
torch.ones(1 << 20).sum()
before, x = set(os.listdir("/proc/self/task")), np.ones((64, 4), np.float32)
program = compiled(ADD_TWICE, threads=2)
before |= set(os.listdir("/proc/self/task"))
program(x, x)
(worker,) = set(os.listdir("/proc/self/task")) - before
deadline = time.time() + 30
while os.sched_getaffinity(int(worker)) != cpus:
    assert time.time() < deadline
""",
        OMP_PROC_BIND="true",
    )


def test_every_thread_flushes_denormals_as_the_caller_does():
    program, tiny = compiled(ADD_TWICE, threads=2), np.ones((1 << 20, 4), np.int32).view("f4")
    try:
        for is_flushed in (False, True, False, True):
            torch.set_flush_denormal(is_flushed)
            for _ in range(5):
                assert (program(tiny, tiny).view("i4") == (0 if is_flushed else 3)).all()
    finally:
        torch.set_flush_denormal(False)


def test_numpys_error_state_stays_out():
    class Extremes(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("weight", torch.tensor([0, 1e-30, 1e30]))

        def forward(self, x, scale):
            folded = self.weight * self.weight + 1 / self.weight
            return (x / folded).half() * scale + x * 1e-60, self.weight.bfloat16().log() * x

    x, scale = torch.tensor([0.0, 1.0, 1e38]), torch.tensor(0.0)
    exported = torch.export.export(Extremes(), (x, scale))
    with np.errstate(all="raise"):
        results = torchsmelt.compile(exported, cache_dir=False)(x, 1e-60)
    torch.testing.assert_close(results, Extremes()(x, scale), equal_nan=True)
