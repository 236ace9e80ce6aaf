"""State, random numbers, threads, forks and pickles."""

import copy
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from buffer_programs import ACCUMULATE, ADD_TWICE, compiled

from torchsmelt import ArgumentError, RunError

ONES = np.ones((1, 4), np.float32)

DRAW = """
func.func @main() -> (!memory.buffer<[], si64> {smelt.scalar}) {
  %key = loop.draw : si64
  %result = memory.alloc : !memory.buffer<[], si64>
  loop.store %key to %result[0]
  return %result : !memory.buffer<[], si64>
}
"""


def in_a_fork(work):
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    child = context.Process(target=lambda: writer.send(work()))
    child.start()
    try:
        assert reader.poll(60), "the child hangs or has died"
        return reader.recv()
    finally:
        child.kill()
        child.join()


def test_state_is_read_set_and_reset_by_name():
    program = compiled(ACCUMULATE)
    assert program(ONES).tolist() == [[11, 12, 13, 14]]
    seen = program.state["total"]
    assert program(ONES).tolist() == [[12, 14, 16, 18]]
    assert seen.tolist() == [[11, 12, 13, 14]]
    program.state["total"] = 0 * ONES
    assert program(ONES).tolist() == [[1, 2, 3, 4]]
    program.state.reset("total")
    assert {name: value.tolist() for name, value in program.state.items()} == {"total": [[10] * 4]}
    assert (program.memory.state_bytes, program.memory.weight_bytes) == (16, 16)


def test_state_refuses_what_does_not_fit():
    state = compiled(ACCUMULATE).state
    for wrong in (ONES[0], ONES.astype(np.int32), 1.0):
        with pytest.raises(ArgumentError, match=r"state 'total': expected float32\[1, 4\]"):
            state["total"] = wrong
    with pytest.raises(KeyError):
        state.reset("sum")


def test_instances_have_their_own_state():
    first = compiled(ACCUMULATE)
    first(ONES)
    second = first.new_instance()
    assert [program(ONES)[0, 0] for program in (second, first, second, first)] == [11, 12, 12, 13]


def test_a_seed_repeats_the_draws():
    program = compiled(DRAW)
    assert program() != program.new_instance()()
    runs = []
    for seed in (1, -1, 1):
        program.seed(seed)
        runs.append([program(), program()])
    assert runs[0] == runs[2]
    assert len({*runs[0], *runs[1]}) == 4
    assert pickle.loads(pickle.dumps(program))() == program()


def test_concurrent_callers_share_no_arena():
    program = compiled(ADD_TWICE)

    def call(number):
        x = np.full((20_000 + number % 3, 4), number, np.float32)
        return bool((program(x, x) == 3 * number).all())

    with ThreadPoolExecutor(6) as threads:
        assert all(threads.map(call, range(200)))


def test_calls_on_one_state_take_turns():
    program = compiled(ACCUMULATE)
    with ThreadPoolExecutor(6) as threads:
        totals = list(threads.map(lambda _: program(ONES)[0, 0], range(2000)))
    assert sorted(totals) == list(range(11, 2011))


def test_a_forked_child_can_call_and_compile():
    program, x = compiled(ADD_TWICE), np.ones((10_000, 4), np.float32)
    program(x, x)
    assert in_a_fork(lambda: program(x, x).sum()) == 120_000
    assert in_a_fork(lambda: compiled(ACCUMULATE, cache_dir=False)(ONES)[0, 0]) == 11


def test_a_fork_in_the_middle_of_an_update_raises():
    program = compiled(ACCUMULATE)

    def call():
        with pytest.raises(RunError, match="forked while"):
            program(ONES)
        return program.new_instance()(ONES)[0, 0]

    with program.state._turn():
        assert in_a_fork(call) == 11


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda p: pickle.loads(pickle.dumps(p))])
def test_a_pickle_has_the_weights_and_both_the_present_and_first_state(duplicate):
    program = compiled(ACCUMULATE)
    program(ONES)
    twin = duplicate(program)
    assert twin(ONES).tolist() == program(ONES).tolist() == [[12, 14, 16, 18]]
    twin.state.reset()
    assert twin(ONES).tolist() == [[11, 12, 13, 14]]


def test_state_that_is_not_a_splat_is_reset_too():
    program = compiled(ACCUMULATE.replace("dense<10.0>", "dense<[[4.0, 3.0, 2.0, 1.0]]>"))
    assert program(ONES).tolist() == [[5] * 4]
    program.state.reset()
    assert program.state["total"].tolist() == [[4, 3, 2, 1]]
