"""A write to a part of a tensor is done in place, and gives what eager gives."""

import random
import warnings

import pytest
import torch
from exporting import assert_same, compiled, copies

import torchsmelt
from torchsmelt.frontend.dynamo import EagerFallbackWarning

SIDE = 6
PARTS = [
    lambda x, n: x[n % SIDE],
    lambda x, n: x[:, n % SIDE],
    lambda x, n: x[-1 - n % SIDE],
    lambda x, n: x.diagonal(),
    lambda x, n: x.t()[n % SIDE],
    lambda x, n: x.view(-1)[n % 7 : n % 7 + SIDE],
    lambda x, n: x.view(-1)[n % 5 :: 5][:SIDE],
    lambda x, n: x[1:].t()[1:][n % 5, 1:],
    lambda x, n: x.view(2, 3, SIDE)[n % 2].transpose(0, 1)[:, n % 3],
    lambda x, n: x.view(4, 9).narrow(1, n % 3, SIDE)[n % 4],
    lambda x, n: x.chunk(2)[n % 2].unbind(0)[n % 3],
]
"""Vectors in a square matrix, any two of which may overlap."""

WRITES = [
    lambda part, value, rows: part.copy_(value),
    lambda part, value, rows: part.add_(value),
    lambda part, value, rows: part.copy_(part.flip(0) - value),
    lambda part, value, rows: part[1:].copy_(part[:-1] + value[1:]),
    lambda part, value, rows: part.index_copy_(0, rows[:2], value[:2]),
    lambda part, value, rows: part.index_add_(0, rows, value[:3]),
    lambda part, value, rows: part.index_fill_(0, rows[:1], 7),
    lambda part, value, rows: part.index_put_((rows[:2] - 4,), part[rows[1:]] + value[0]),
    lambda part, value, rows: part.scatter_reduce_(0, rows, value, "amax", include_self=False),
]


class RandomWrites(torch.nn.Module):
    """Writes to an argument, state and an intermediate, from parts of them as they are or were."""

    def __init__(self, seed, length=12):
        super().__init__()
        self.register_buffer("state", torch.arange(SIDE**2).view(SIDE, SIDE) % 5.0)
        choose = random.Random(seed)
        self.steps = [[choose.randrange(1000) for _ in range(7)] for _ in range(length)]

    def forward(self, x, other, rows):
        tensors, saved = [x, self.state, other * 2], [other[0]]
        for written, read, target, source, write, n, age in self.steps:
            part = PARTS[target % len(PARTS)](tensors[written % 3], n)
            fresh = PARTS[source % len(PARTS)](tensors[read % 3], age)
            saved.append([fresh.clone(), fresh + 1, fresh.sum() - fresh][n % 3])
            value = saved[-1 if age % 2 else age % len(saved)].repeat(2)[: len(part)]
            WRITES[write % len(WRITES)](part, value, rows)
        return tensors[2], self.state + 0, *saved[1::3]


def arguments():
    x = torch.arange(SIDE**2).view(SIDE, SIDE) % 7.0
    return x, x.flip(0) - 3, torch.tensor([3, 0, 3])


def through_export(model, *inputs):
    return compiled(model, *inputs, threads=1)


def through_torch_compile(model, *inputs):
    torch.compiler.reset()
    return torch.compile(model, backend="smelt", fullgraph=True, options={"threads": 1})


@pytest.fixture(autouse=True)
def nothing_falls_back():
    with warnings.catch_warnings(action="error", category=EagerFallbackWarning), torch.no_grad():
        yield


@pytest.mark.parametrize(
    ("way", "seed"),
    [
        pytest.param(way, seed, marks=[pytest.mark.whole] * (seed >= quick))
        for way, quick, count in [(through_export, 2, 40), (through_torch_compile, 0, 12)]
        for seed in range(count)
    ],
)
def test_random_writes_follow_eager(way, seed):
    ours, theirs = arguments(), arguments()
    program, model = way(RandomWrites(seed), *arguments()), RandomWrites(seed)
    for _ in range(2):
        assert_same((program(*ours), ours), (model(*theirs), theirs))


def swap_rows(x, row, places):
    first = x[0, 0].clone()
    x[0, 0] = x[1, 1]
    x[1, 1] = first
    return first


def read_between_writes(x, row, places):
    for layer in range(3):
        x[layer].index_copy_(0, places, row.expand(2, -1))
        row = row + x[layer, 0]
    return row


def write_every_kind_of_part(x, row, places):
    x[1, 2:4] = row
    x[2, :, 3] += 1
    x[0].diagonal().mul_(2)
    x[1].t()[5, ::2] = 3
    x[:, places] += row
    x.view(-1, 64)[1:][places] = row
    x[0, 1:3] = x[0, :2] * 2
    x[2, 1:].index_add_(1, places, x[0, 1:, :2].clone())
    return x[1, 3] + 1


@pytest.mark.parametrize("function", [swap_rows, read_between_writes, write_every_kind_of_part])
def test_an_argument_is_never_copied(function):
    ours = torch.randn(3, 64, 64), torch.randn(64), torch.tensor([5, 0])
    theirs = copies(ours)
    program = compiled(function, *ours)
    assert_same((program(*ours), ours), (function(*theirs), theirs))
    assert program.memory.arena_bytes < ours[0][0].nbytes // 4


def test_a_result_is_filled_where_it_lies():
    def fill(x):
        y = torch.zeros_like(x)
        for i in range(1, 5):
            y[i] = y[i - 1] + x[i]
        return y

    x = torch.randn(64, 64)
    program = compiled(fill, x)
    assert_same(program(x), fill(x))
    assert program.memory.arena_bytes <= x[0].nbytes


def test_a_position_that_is_known_only_at_run_time():
    def append(cache, rows, position):
        start = position.item()
        cache[1].narrow(0, start, rows.shape[0]).copy_(rows)

    cache, position = torch.zeros(2, 40, 8), torch.tensor(3)
    rows = {0: torch.export.Dim("rows", max=10)}
    program = compiled(append, cache, torch.ones(3, 8), position, dynamic=({}, rows, {}))
    for count, start in [(2, 38), (5, 0), (3, -4)]:
        ours = cache, torch.randn(count, 8), torch.tensor(start)
        theirs = copies(ours)
        assert_same((program(*ours), ours), (append(*theirs), theirs))
    assert program.memory.arena_bytes < cache[0].nbytes // 4
    with pytest.raises(torchsmelt.RunError):
        program(cache, torch.ones(3, 8), torch.tensor(38))


def put_rows(cache, places, rows):
    cache.view(-1, 4)[places] = rows
    return cache


def test_torch_compile_fills_the_diagonal_of_an_input_at_any_offset():
    fill = through_torch_compile(lambda x: x.fill_diagonal_(7))
    ours, theirs = torch.zeros(3, 4, 3), torch.zeros(3, 4, 3)
    for matrix in (0, 2):
        assert_same(fill(ours[matrix]), theirs[matrix].fill_diagonal_(7))
    assert_same(ours, theirs)


def test_torch_compile_copies_no_input_of_dynamic_shape(monkeypatch):
    programs, build = [], torchsmelt.compile
    monkeypatch.setattr(
        torchsmelt, "compile", lambda *a, **k: programs.append(build(*a, **k)) or programs[0]
    )
    torch.compiler.reset()
    put = torch.compile(put_rows, backend="smelt", dynamic=True)
    cache = put(torch.zeros(5, 30, 8), torch.tensor([4, 7]), torch.ones(2, 4))
    assert cache.sum() == cache[0, 2:4].sum() == 8
    assert programs[0].memory.arena_bytes < cache[0].nbytes


def test_torch_compile_writes_into_the_input_itself(monkeypatch):
    returned, call = [], torchsmelt.Program.__call__
    monkeypatch.setattr(
        torchsmelt.Program, "__call__", lambda *given: returned.append(call(*given)) or returned[-1]
    )
    cache, put = torch.zeros(2, 3, 4), through_torch_compile(put_rows)
    assert put(cache, torch.tensor([4]), torch.ones(1, 4)) is returned[0] is cache
    assert cache._version > 0
    assert cache.sum() == cache[1, 1].sum() == 4
    with pytest.raises(IndexError, match="out of bounds"):
        put(cache, torch.tensor([6]), torch.ones(1, 4))
    assert cache.sum() == 4


@pytest.mark.parametrize("way", [through_export, through_torch_compile])
def test_a_source_in_the_written_argument_is_read_first(way):
    cache, places = torch.arange(24.0).view(2, 3, 4), torch.tensor([1, 2])
    put = way(put_rows, cache, places, torch.ones(2, 4))
    put(cache.clone(), places, torch.ones(2, 4))
    expected = cache.clone()
    put_rows(expected, places, cache[0, :2].clone())
    put(cache, places, cache[0, :2])
    assert_same(cache, expected)


def test_a_bad_index_changes_no_other_row():
    cache, rows = torch.zeros(2, 3, 4), torch.ones(3, 4)
    program = compiled(put_rows, cache, torch.tensor([0, 1, 2]), rows)
    with pytest.raises(IndexError):
        program(cache, torch.tensor([2, 6, 3]), rows)
    assert not cache.view(-1, 4)[[0, 1, 4, 5]].any()


def test_training_keeps_what_the_backward_pass_needs_of_a_cache():
    with torch.enable_grad():
        weight, cache, place = (
            torch.ones(4, requires_grad=True),
            torch.ones(3, 4),
            torch.tensor([1]),
        )
        expected = (cache.index_fill(0, place, 5) * weight).sin().sum()
        loss = through_torch_compile(lambda w, c, p: (c.index_fill_(0, p, 5) * w).sin().sum())
        found = loss(weight, cache, place)
        assert cache[1].sum() == 20
        assert_same(*(torch.autograd.grad(each, weight) for each in (found, expected)))


@pytest.mark.parametrize("dim", [0, pytest.param(1, marks=pytest.mark.whole)])
def test_many_dynamic_pieces_are_joined_in_the_result(dim):
    def pieces(*lengths):
        return [torch.randn(n, 3).movedim(0, dim).contiguous() for n in lengths]

    def join(*xs):
        return torch.cat([x + 1 for x in xs], dim)

    dynamic = tuple({dim: torch.export.Dim(f"n{i}")} for i in range(7))
    program = compiled(join, *pieces(*range(2, 9)), dynamic=dynamic)
    for xs in (pieces(1, 0, 9, 2, 0, 5, 3), pieces(*[0] * 7)):
        assert_same(program(*xs), join(*xs))
        assert program.memory.arena_bytes == 0
