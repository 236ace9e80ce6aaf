"""A signal's handler runs during a call. These calls would otherwise take days."""

import signal
import threading
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from buffer_programs import compiled

import torchsmelt
from torchsmelt.dialects.kernel.algorithms import interrupted
from torchsmelt.dialects.kernel.ordering import BUILT_IN

NEVER = 10**15
CELLS = "!memory.buffer<[2], si64>"


class Stop(Exception):
    pass


def stop(*_):
    raise Stop


@contextmanager
def alarm(handler, interval=0.0):
    previous = signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, 0.02, interval)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def counting(host_loops, kernel_loops):
    """A program that adds one to its state in a nest of loops, whose extents may use `s0`."""

    def nest(loops, body):
        for each in reversed(loops):
            body = f"loop.for {each} {{\n{body}\nloop.yield }}"
        return body

    cell = "worker" if "worker" in "".join(kernel_loops) else "0"
    step = f"""
        %old = loop.load %count[{cell}]
        %one = loop.constant 1 : si64
        %new = loop.apply add(%old, %one) : si64
        loop.store %new to %count[{cell}]"""
    state = '{smelt.name = "count", smelt.state = dense<0> : tensor<2xsi64>}'
    text = f"""
    func.func @main(%sizes: !memory.buffer<[s0, 0], f32>, %count: {CELLS} {state}) {{
      {nest(host_loops, "loop.launch @count() into (%count)")}
      return
    }}
    func.func private @count(%count: {CELLS}) {{
      {nest(kernel_loops, step)}
      return
    }}"""
    program = compiled(text, threads=2)
    return program, lambda size: program(np.empty((size, 0), np.float32))


@pytest.mark.parametrize(
    ("host_loops", "kernel_loops"),
    [
        ([], ["i < s0"]),
        ([], ["i < s0", "j < 3"]),
        ([], ["i < 3", "j < s0"]),
        ([], ["i < s0", "j < min(s0, 1000)", "k < floordiv(s0, 1000000000000) + 1"]),
        ([], ["i < s0", "j < i + 1"]),
        ([], ["i < s0 parallel 2 as worker"]),
        ([], ["i < 2 parallel 2 as worker", "j < i * s0"]),
        (["step < s0"], []),
        (["step < s0"], ["i < 2 parallel 2 as worker"]),
        (["step < s0", "part < 3"], ["i < 100000"]),
    ],
    ids=str,
)
def test_a_handler_that_raises_ends_any_call(host_loops, kernel_loops):
    program, call = counting(host_loops, kernel_loops)
    call(5)
    expected = program.state["count"].sum()
    with pytest.raises(Stop), alarm(stop):
        call(NEVER)
    program.state.reset()
    call(5)
    assert program.state["count"].sum() == expected > 0


def test_a_static_kernel_is_stopped_too():
    _, call = counting([], [f"i < {10**5}", f"j < {10**5}", f"k < {10**5}"])
    with pytest.raises(KeyboardInterrupt), alarm(signal.default_int_handler):
        call(1)


def test_a_second_signal_leaves_nothing_for_the_next_call():
    program, call = counting([], ["i < s0"])
    entry = program._runner._entry
    program._runner._entry = lambda frame: (entry(frame), signal.raise_signal(signal.SIGALRM))
    with pytest.raises(Stop), alarm(stop):
        call(NEVER)
    program._runner._entry = entry
    call(10**7)


def test_a_handler_that_returns_lets_the_call_go_on_and_may_read_the_state():
    program, call = counting([], ["i < s0"])
    seen = []

    def look(*_):
        seen.append(program.state["count"].sum())
        if len(seen) == 3:
            raise Stop

    with pytest.raises(Stop), alarm(look, interval=0.02):
        call(NEVER)
    assert seen[0] < seen[1] < seen[2]


def test_a_call_on_another_thread_is_left_alone():
    (other, call_other), (_, call) = (counting([], ["i < s0"]) for _ in range(2))
    thread = threading.Thread(target=call_other, args=[2 * 10**8])
    thread.start()
    with pytest.raises(Stop), alarm(stop):
        call(NEVER)
    thread.join()
    assert other.state["count"].sum() == 2 * 10**8


def test_an_njit_body_is_told_on_every_thread(monkeypatch):
    def endless(keys, order):
        while not interrupted():
            pass

    class Sort(torch.nn.Module):
        def forward(self, x):
            return x.argsort()

    monkeypatch.setitem(BUILT_IN, "sort_rows", endless)
    x = torch.ones(2, 1 << 18)
    program = torchsmelt.compile(torch.export.export(Sort(), (x,)), threads=2, cache_dir=False)
    with pytest.raises(Stop), alarm(stop):
        program(x)


def test_a_fused_reduction_is_stopped():
    class Triples(torch.nn.Module):
        def forward(self, x):
            return (x[:, None, None] * x[:, None] + x).sin().sum()

    x, sizes = torch.linspace(0, 1, 9), [{0: torch.export.Dim("n")}]
    program = torchsmelt.compile(torch.export.export(Triples(), (x,), dynamic_shapes=sizes))
    with pytest.raises(Stop), alarm(stop):
        program(torch.ones(10**5))
    torch.testing.assert_close(program(x), Triples()(x))
