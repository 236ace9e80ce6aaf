"""`Program.jitted`, called from `@njit` functions."""

import gc
import pickle
import resource
import signal
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
import torch
from buffer_programs import ACCUMULATE, ADD_IN_PLACE, ADD_TWICE, compiled, copying
from test_process import mapped_mib, on_linux
from test_signals import NEVER, Stop, alarm, counting, stop

import torchsmelt
from torchsmelt import ArgumentError, RunError

both_backends = pytest.mark.parametrize("backend", ["vector", "numba"])


def rows(count):
    return np.arange(count * 4, dtype=np.float32).reshape(count, 4)


def inside_njit(program):
    function = program.jitted
    return numba.njit(nogil=True)(lambda *arguments: function(*arguments))


@pytest.fixture(scope="module")
def program():
    return compiled(ADD_TWICE)


@pytest.fixture(scope="module")
def add_twice(program):
    return inside_njit(program)


def test_sizes_are_dynamic_and_no_python_runs(add_twice):
    add_twice(rows(1), rows(1))
    events = []
    for x in (rows(3), rows(5000)):
        sys.setprofile(lambda frame, event, _: events.append(frame.f_globals.get("__name__", "")))
        result = add_twice(x, x)
        sys.setprofile(None)
        assert events and not any("torchsmelt" in module for module in events)
        np.testing.assert_array_equal(result, 3 * x)


def test_arguments_may_have_any_layout(add_twice):
    a, b = rows(6)[::-2], np.asfortranarray(rows(3))
    b.flags.writeable = False
    np.testing.assert_array_equal(add_twice(a, b), a + 2 * b)


@pytest.mark.parametrize(
    "arguments", [(rows(2), rows(3)), (rows(0), rows(0)), (rows(2), rows(3).reshape(2, 6))]
)
def test_wrong_shapes_raise_as_in_python(program, add_twice, arguments):
    with pytest.raises(ArgumentError) as expected:
        program(*arguments)
    with pytest.raises(ArgumentError) as found:
        add_twice(*arguments)
    assert str(found.value) == str(expected.value)


@pytest.mark.parametrize("wrong", [rows(2).astype("f8"), rows(2).ravel(), 1.5])
def test_wrong_types_are_refused_when_the_caller_is_compiled(add_twice, wrong):
    with pytest.raises(ArgumentError, match=r"argument b: expected float32\[a.shape\[0\], 4\]"):
        add_twice(rows(2), wrong)


def test_njit_code_can_catch_a_failure(program):
    function = program.jitted

    @numba.njit
    def fits(a, b):
        try:
            function(a, b)
        except Exception:
            return False
        return True

    assert [fits(rows(2), rows(count)) for count in (3, 2)] == [False, True]


def test_prange_calls_it_on_many_threads(program):
    function = program.jitted

    @numba.njit(parallel=True)
    def totals(batches):
        sums = np.zeros(len(batches))
        for n in numba.prange(len(batches)):
            sums[n] = function(batches[n], batches[n])[-1, -1]
        return sums

    batches = rows(6400).reshape(100, 64, 4)
    np.testing.assert_array_equal(totals(batches), 3 * batches[:, -1, -1])


def test_an_argument_is_updated_in_any_layout_unless_it_overlaps():
    add, whole = inside_njit(compiled(ADD_IN_PLACE)), rows(4)
    assert np.shares_memory(add(whole[::2], rows(4)[::2]), whole)
    np.testing.assert_array_equal(whole, rows(4) * [[2], [1], [2], [1]])
    with pytest.raises(ArgumentError, match=r"argument a.*overlaps"):
        add(whole[::2], whole[::-2])


@both_backends
def test_state_is_shared_with_python_and_calls_take_turns(backend):
    program, ones = compiled(ACCUMULATE, backend=backend), np.ones((1, 4), np.float32)
    step = program.jitted

    @numba.njit(nogil=True)
    def steps(x, count):
        for _ in range(count):
            step(x)

    steps(ones, 0)
    with ThreadPoolExecutor(2) as threads:
        runs = [threads.submit(steps, ones, 20000) for _ in range(2)]
        for _ in range(2000):
            program(ones)
    assert [run.result() for run in runs] == [None, None]
    np.testing.assert_array_equal(program.state["total"], 10 + 42000 * (ones + rows(1)))


class Mixed(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(4, 8)
        self.register_buffer("calls", torch.zeros(2))

    def forward(self, x, picks, shift):
        hidden = self.linear(x).softmax(0)
        scores = (hidden @ hidden.T).softmax(-1) @ hidden
        self.calls.add_(1)
        return scores[picks] + shift, x[x > 5], x.shape[0] * 2, self.calls


@pytest.mark.parametrize("backend", ["vector", pytest.param("numba", marks=pytest.mark.whole)])
def test_several_results_with_scalars_sizes_from_data_and_errors(backend):
    model, picks, dynamic = Mixed(), np.array([1, 0]), torch.export.Dim.DYNAMIC
    example = torch.ones(3, 4), torch.tensor(picks), 2
    exported = torch.export.export(model, example, dynamic_shapes=({0: dynamic}, None, dynamic))
    call = inside_njit(torchsmelt.compile(exported, backend=backend))
    model.calls.zero_()
    for count in (2, 70):
        with torch.no_grad():
            expected = model(torch.tensor(rows(count)), example[1], count)
        for found, wanted in zip(call(rows(count), picks, count), expected, strict=True):
            np.testing.assert_allclose(found, wanted, rtol=1e-5)
    with pytest.raises(IndexError, match="the index is 9") as error:
        call(rows(2), np.array([9, 0]), 2)
    assert isinstance(error.value, RunError)


def test_a_number_beside_an_updated_argument_whose_layout_matters():
    class Corner(torch.nn.Module):
        def forward(self, x, step):
            return x.add_(step).as_strided((2,), (1,)) * 1

    example, sizes = (torch.ones(2, 4), 2), (None, torch.export.Dim.DYNAMIC)
    call = torchsmelt.compile(torch.export.export(Corner(), example, dynamic_shapes=sizes)).jitted
    assert call(rows(2), 10).tolist() == [10, 11]
    with pytest.raises(ArgumentError, match="depends on its layout"):
        call(np.asfortranarray(rows(2)), 10)


def test_narrow_floats_travel_as_their_bits():
    copy, bits = compiled(copying("[2]", "f16")).jitted, np.array([1, 2], np.uint16)
    assert copy(bits).tolist() == [1, 2]


def test_a_number_must_fit():
    copy = compiled(copying("[]", "si8")).jitted
    assert copy(-128) == -128
    with pytest.raises(ArgumentError, match="does not fit in int8"):
        copy(128)


@on_linux
def test_running_out_of_memory_is_a_run_error(add_twice):
    huge, past_limit = (np.broadcast_to(rows(1), (1 << bits, 4)) for bits in (27, 40))
    with pytest.raises(RunError, match="the limit is"):
        add_twice(past_limit, past_limit)
    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (mapped_mib() + 1024 << 20, limits[1]))
    try:
        with pytest.raises(RunError, match="out of memory"):
            add_twice(huge, huge)
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)


def test_ctrl_c_gets_through():
    function = inside_njit(counting([], ["i < s0"])[0])
    function(np.empty((1, 0), np.float32))
    for handler, kind in ((stop, Stop), (signal.default_int_handler, KeyboardInterrupt)):
        with pytest.raises(kind), alarm(handler):
            function(np.empty((NEVER, 0), np.float32))


def test_a_program_lives_as_long_as_its_callers_and_no_longer():
    program, ones = compiled(ACCUMULATE), np.ones((1, 4), np.float32)
    names = {"step": program.jitted}
    caller = numba.njit(eval("lambda x: step(x)", names))
    caller(ones)
    library = weakref.ref(program._runner._entry.library)
    del program, names["step"]
    gc.collect()
    assert library() is not None
    assert caller(ones).tolist() == [[12, 14, 16, 18]]
    del caller
    for _ in range(4):
        gc.collect()
    assert library() is None


def test_its_addresses_never_reach_another_process(program):
    with pytest.raises(Exception, match="pickle the program"):
        pickle.dumps(program.jitted)
    program.jitted(rows(1), rows(1))
    assert all(each.library.has_dynamic_globals for each in program.jitted.overloads.values())
