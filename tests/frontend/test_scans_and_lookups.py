"""Scans, masks and index tensors follow eager under each of their schedules."""

import pytest
import torch
from exporting import assert_same, compiled, copies
from torch.export import Dim
from torch.nn import functional

from torchsmelt.backend.vector.running import result_tensors

WAYS = [
    pytest.param({"threads": 2}, id="vector"),
    pytest.param({"threads": 1, "fuse": False}, id="apart", marks=pytest.mark.whole),
    pytest.param({"threads": 2, "backend": "numba"}, id="numba", marks=pytest.mark.whole),
]
SHAPES = [(7, 1100), (2, 5), (4, 2), (130, 33)]


def scans(x, mask):
    along_rows = (x.cumsum(1) > 0) & mask, (x / 1024 + 1).cumprod(1), *x.cummax(1), mask.cumsum(1)
    others = x.cumsum(0), x.flatten().cumsum(0).view(x.shape), torch.ones_like(x).cumsum(-1)
    return *along_rows, *others, x.t().cumsum(1).t()


def masks(x, mask):
    put = x.clone()
    put[mask] = x[mask].flip(0)
    rows = mask[:, :1]
    filled = x.masked_scatter(mask, x * 2), x.masked_scatter(rows, x + 1)
    return put, *filled, x[rows[:, 0]], x.t()[mask.t()], mask.nonzero()


def scatters(x, mask):
    rows, columns = (x.abs().long() % size for size in x.shape)
    down, along = x.scatter_add(0, rows, x), x.scatter_reduce(1, columns, x, "amin")
    by_row = x.scatter_add(0, rows[:, :1].expand_as(x), x)
    return down, along, by_row, x.index_add(1, columns[0], x), x[rows[:, 0]]


@pytest.mark.parametrize("options", WAYS)
@pytest.mark.parametrize("function", [scans, masks, scatters])
def test_one_program_serves_every_shape(function, options):
    torch.manual_seed(0)
    dynamic = ({0: Dim.DYNAMIC, 1: Dim.DYNAMIC},) * 2
    program = compiled(function, torch.ones(3, 4), torch.ones(3, 4) > 0, dynamic=dynamic, **options)
    for shape in SHAPES:
        x, mask = torch.randint(-9, 10, shape) * 1.0, torch.rand(shape) < 0.4
        assert_same(program(x, mask), function(x, mask))


@pytest.mark.parametrize("length", [37, pytest.param(None, marks=pytest.mark.whole)])
def test_logcumsumexp_keeps_small_prefixes_and_infinities(length):
    torch.manual_seed(0)
    dynamic = None if length else ({1: Dim("length", max=200)},)
    program = compiled(lambda x: x.logcumsumexp(1), torch.ones(4, 37), dynamic=dynamic)
    for size in [length] if length else [1, 2, 9, 64, 199]:
        x = torch.randn(4, size) + torch.arange(size) * 60
        x[1, :5], x[2, size // 2], x[3, size // 3] = -torch.inf, torch.inf, torch.nan
        assert_same(program(x), x.logcumsumexp(1))


def test_a_few_rows_of_a_narrow_float_are_summed_in_f32_and_in_place():
    def add(table, places, rows):
        table.index_add_(0, places, rows)

    table, places = torch.full((512, 64), 256.0).bfloat16(), torch.tensor([7, 9, 7, 7, 7])
    rows = torch.ones(5, 64).bfloat16()
    expected = table.float().index_add(0, places, rows.float()).bfloat16()
    program = compiled(add, table, places, rows)
    program(table, places, rows)
    assert table[7, 0] == 260
    assert torch.equal(table, expected)
    assert program.memory.arena_bytes < table.nbytes // 4


def test_bags_from_a_large_table_check_each_index():
    def bags(table, places, offsets):
        return functional.embedding_bag(places, table, offsets, mode="mean")

    torch.manual_seed(0)
    given = torch.randn(40_000, 40), torch.randint(40_000, (50,)), torch.tensor([0, 0, 7, 8, 50])
    program = compiled(bags, *given)
    assert_same(program(*given), bags(*given))
    table, places, offsets = copies(given)
    places[-1] = 1 << 40
    with pytest.raises(IndexError, match=str(1 << 40)):
        program(table, places, offsets)


@pytest.mark.parametrize("width", [3, 40])
def test_rows_that_are_picked_many_times_in_turn(width):
    def combined(x, places, rows):
        wide = places[:, None].expand_as(rows)
        largest = x.scatter_reduce(0, wide, rows, "amax")
        batched = torch.stack([x, -x]).index_add(1, places, torch.stack([rows, rows]))
        return x.index_add(0, places, rows), largest, batched

    torch.manual_seed(0)
    x, rows = torch.randn(5, width), torch.randn(30, width)
    dynamic = (None, {0: Dim.DYNAMIC}, {0: Dim.DYNAMIC})
    program = compiled(combined, x, torch.zeros(30, dtype=torch.int64), rows, dynamic=dynamic)
    for places in ([0, 0, 0, 4, 4, 0, 1, 1, 3, 0], [2, 2], [4, 3, 2, 1, 0]):
        given = x, torch.tensor(places), rows[: len(places)]
        assert_same(program(*given), combined(*given))


def test_true_positions_at_every_length_and_density():
    def positions(mask):
        return mask.nonzero(), torch.nonzero_static(mask, size=9)

    torch.manual_seed(0)
    program = compiled(positions, torch.ones(5, dtype=torch.bool), dynamic=({0: Dim("n")},))
    for length in (0, 1, 7, 8, 9, 24, 203):
        for share in (0, 0.05, 0.5, 1):
            mask = (torch.rand(length + 3) < share)[3:]
            assert_same(program(mask), positions(mask))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.complex64])
def test_a_large_result_whose_size_depends_on_data_is_an_ordinary_tensor(dtype):
    x, mask = torch.randn(600, 256).to(dtype), torch.arange(600) % 3 > 0
    program = compiled(lambda x, mask: x[mask], x, mask)
    first, second = program(x, mask), program(-x, mask)
    assert_same((first, second), (x[mask], -x[mask]))
    assert first.untyped_storage().nbytes() == first.nbytes
    assert torch.equal(first.resize_(999, 256)[:400], x[mask])
    assert_same(program(x, ~mask & (torch.arange(600) < 4)), x[[0, 3]])


def test_an_interruption_while_a_result_is_allocated_reaches_the_caller(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    x = torch.ones(1 << 16)
    program = compiled(lambda x: x[x > 0], x)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(result_tensors, "tensor_maker", interrupt)
        program(x)
    assert_same(program(x), x)
