"""Host functions: control flow, the heap, failures and the thread pool."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from loop_harness import CallFailed, Compiled, compile_kernel

FILL = """
func.func private @fill(%out: !memory.buffer<[u0], si64>) {
  loop.for i < u0 vector 4 {
    %v = loop.index [i + u0]
    loop.store %v to %out[i]
    loop.yield
  }
  func.return
}"""


def test_sizes_may_depend_on_data():
    program = Compiled(
        """func.func @main(%count: !memory.buffer<[], si64>) -> !memory.buffer<[u0], si64> {
          %n = loop.load %count[0]
          loop.let u0 = %n
          loop.check [u0 + 5, 1000000000000000000 - u0], "the count is off"
          %out = memory.alloc : !memory.buffer<[u0], si64>
          loop.launch @fill() into (%out)
          func.return %out : !memory.buffer<[u0], si64>
        }"""
        + FILL
    )
    for count in (0, 7):
        (out,) = program(np.array(count))
        np.testing.assert_array_equal(out, np.arange(count) + count)
        assert out.ctypes.data % 64 == 0
    assert program.timers[0, 0] > 0
    assert program.timers[0, 1] == 2
    for count, message in [(-7, "the count is off: -2"), (-1, "negative"), (1 << 50, "too large")]:
        with pytest.raises(CallFailed, match=message):
            program(np.array(count))


def test_a_size_cannot_wrap_into_a_small_allocation():
    program = Compiled("""func.func @main(%x: !memory.buffer<[s0, 0], f32>) {
      %square = memory.alloc : !memory.buffer<[s0 * s0], f32>
      func.return
    }""")
    with pytest.raises(CallFailed, match="too large"):
        program(np.empty(0), s0=1 << 32)


def test_branches_and_loops_hand_on_buffers_of_any_size():
    program = Compiled(
        """func.func @main(%flag: !memory.buffer<[], i1>, %x: !memory.buffer<[s0], si64>)
            -> !memory.buffer<[s4], si64> {
          %wanted = loop.load %flag[0]
          %first = loop.if %wanted -> (!memory.buffer<[s1], si64>) {
            %copy = memory.alloc : !memory.buffer<[s0], si64>
            memory.copy %x to %copy
            loop.yield %copy
          } else {
            %three = loop.constant 3 : si64
            loop.let u0 = %three
            %filled = memory.alloc : !memory.buffer<[u0], si64>
            loop.launch @fill() into (%filled)
            loop.yield %filled
          }
          %yes = loop.constant true
          %ended, %last = loop.for n < 100 while
              (%again: i1 = %yes, %old: !memory.buffer<[s2], si64> = %first)
              -> (i1, !memory.buffer<[s4], si64>) {
            %new = memory.alloc : !memory.buffer<[s2 * 2], si64>
            %front = memory.view %new shape [s2]
            %back = memory.view %new shape [s2] offset [s2 * 8]
            memory.copy %old to %front
            memory.copy %old to %back
            memory.free %old
            %size = loop.index [s2 * 2]
            %limit = loop.constant 10 : si64
            %more = loop.apply lt(%size, %limit) : i1
            loop.yield %more, %new
          }
          func.return %last : !memory.buffer<[s4], si64>
        }"""
        + FILL
    )
    x = np.array([8, 9])
    assert program(np.array(True), x, s0=2)[0].tolist() == [8, 9] * 8
    assert program(np.array(False), x, s0=2)[0].tolist() == [3, 4, 5] * 4


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_failed_call_leaks_nothing():
    program = Compiled("""func.func @main(%x: !memory.buffer<[s0], f32>) {
      %copy = memory.alloc : !memory.buffer<[s0], f32>
      memory.copy %x to %copy
      loop.check [-s0], "too long"
      memory.free %copy
      func.return
    }""")
    x = np.ones(1 << 20, np.float32)
    before = resident_bytes()
    for _ in range(40):
        with pytest.raises(CallFailed, match="too long"):
            program(x, s0=x.size)
    assert resident_bytes() - before < 10 * x.nbytes


def test_keys_follow_from_the_seed_and_the_count():
    program = Compiled("""func.func @main(%out: !memory.buffer<[50], si64>) {
      loop.for i < 50 serial {
        %key = loop.draw : si64
        loop.store %key to %out[i]
        loop.yield
      }
      func.return
    }""")
    keys = np.zeros((4, 50), np.int64)
    for row, state in zip(keys, [(0, 0), (0, 10), (1, 0), (0, 50)], strict=True):
        program.random[:] = state
        program(row)
    assert program.random.tolist() == [0, 100]
    np.testing.assert_array_equal(keys[0, 10:], keys[1, :40])
    assert np.unique(keys[[0, 2, 3]]).size == 150


def test_text_from_the_file_stays_out_of_the_code():
    program = Compiled("""func.func @"evil name"(%x: !memory.buffer<[evil], f32>) {
      loop.check [evil], "evil message"
      loop.launch @"evil kernel"() into ()
      func.return
    }
    func.func private @"evil kernel"() {
      loop.for evil_index < evil parallel 2 as evil_worker { loop.yield }
      func.return
    }""")
    assert "evil" not in program.translation.llvm


def counting_kernel(workers):
    """Each iteration counts its own runs, and each worker its iterations, without atomics."""
    body = f"""%one = loop.load %step[0]
    loop.for i < s0 parallel {workers} as w {{
      %runs = loop.load %out[i]
      %more = loop.apply add(%runs, %one) : si64
      loop.store %more to %out[i]
      %done = loop.load %out_workers[w]
      %next = loop.apply add(%done, %one) : si64
      loop.store %next to %out_workers[w]
      loop.yield
    }}"""
    room = np.zeros(100_000, np.int64)
    run = compile_kernel(body, symbols=["s0"], step=room, out=room, out_workers=room)

    def check(count):
        runs, by_worker = np.zeros(count + 1, np.int64), np.zeros(16, np.int64)
        run(np.ones(1, np.int64), runs, by_worker, s0=count)
        assert runs.tolist() == [1] * count + [0]
        assert by_worker[:workers].sum() == count
        return by_worker

    return check


def test_each_iteration_runs_once_whoever_else_calls():
    checks = [counting_kernel(workers) for workers in (5, 2, 3)]
    jobs = [(check, count) for count in (0, 1, 2, 3, 7, 64, 65, 5003) * 20 for check in checks]
    for check, count in jobs:
        check(count)
    with ThreadPoolExecutor(4) as callers:
        list(callers.map(lambda job: job[0](job[1]), jobs))


def test_the_pool_works_across_a_fork_and_lets_the_process_end():
    script = """
import os, time
from test_native_hosts import counting_kernel

def use_a_second_thread():
    while not check(100_000)[1]:
        time.sleep(0.01)

check = counting_kernel(2)
use_a_second_thread()
child = os.fork()
use_a_second_thread()
if child:
    assert os.waitpid(child, 0)[1] == 0
"""
    command = [sys.executable, "-W", "ignore", "-c", script]
    subprocess.run(command, cwd=Path(__file__).parent, check=True, timeout=300)


def test_numba_narrows_the_target():
    script = (
        "from torchsmelt.backend.vector import machine as m; print(m.host().name, m.host_target())"
    )
    narrowed = {**os.environ, "NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    printed = subprocess.check_output([sys.executable, "-c", script], env=narrowed, text=True)
    assert printed in ("generic avx2\n", "generic neon\n")
