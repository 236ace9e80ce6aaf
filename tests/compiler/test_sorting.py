"""Sorting and selection are stable, take NaN as the largest key, and are shared out by rows."""

import pytest
import torch

import torchsmelt


class Sort(torch.nn.Module):
    def forward(self, x):
        return x.argsort(dim=1, stable=True), x.argsort(dim=0, descending=True, stable=True)


def keys(shape, dtype):
    choices = torch.tensor([0.0, -0.0, 1, 2, -3, 7, torch.nan, torch.inf, -torch.inf])
    usable = choices if dtype.is_floating_point else choices[:6]
    return usable[torch.randint(len(usable), shape)].to(dtype)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.bool])
def test_ties_and_nans_in_rows_of_any_length(dtype):
    torch.manual_seed(0)
    free = ({0: torch.export.Dim("rows", min=0), 1: torch.export.Dim("columns", min=0)},)
    exported = torch.export.export(Sort(), (keys((3, 4), dtype),), dynamic_shapes=free)
    program = torchsmelt.compile(exported, threads=3)
    for shape in [(0, 5), (1, 1), (2, 16), (17, 33), (200, 67), (3, 5000)]:
        x = keys(shape, dtype)
        torch.testing.assert_close(program(x), Sort()(x))


class Order(torch.nn.Module):
    def forward(self, x, few):
        k = few.shape[0]
        selected = x.topk(k)[1], x.topk(k, largest=False)[1], x.nanmedian(1)[1]
        return x.argsort(stable=True), *selected, *x.unique(return_inverse=True, return_counts=True)


def spread_in_every_way(shape, dtype):
    """Keys that need one digit or all, that tie, that cluster far from a few others, or rise."""
    if dtype.is_floating_point:
        wide, huge = torch.randn(shape, dtype=dtype), torch.finfo(dtype).max
        close = 1 + torch.randint(999, shape).to(dtype) * torch.finfo(dtype).eps
        yield wide * 10 ** torch.randint(-40, 38, shape).to(dtype)
    else:
        least, huge = torch.iinfo(dtype).min, torch.iinfo(dtype).max
        wide, close = (torch.randint(a, b, shape, dtype=dtype) for a, b in [(least, huge), (0, 99)])
        yield torch.where(close < 50, least, huge).to(dtype)
    outlying = torch.where(torch.rand(shape) < 0.01, huge, close)
    yield from (wide, close, outlying, wide.sort().values, wide[:, :1].expand(shape).clone())
    yield keys(shape, dtype) if dtype.is_signed else close // 20


RARER = torch.int64, torch.float64, torch.float16, torch.int32, torch.int8, torch.uint8


@pytest.mark.parametrize(
    "dtype",
    [torch.float32, *(pytest.param(x, marks=pytest.mark.whole) for x in RARER)],
)
def test_selection_agrees_with_a_stable_sort(dtype):
    torch.manual_seed(0)
    free = {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}, {0: torch.export.Dim.DYNAMIC}
    example = torch.ones(3, 9, dtype=dtype), torch.ones(4)
    program = torchsmelt.compile(torch.export.export(Order(), example, dynamic_shapes=free))
    sizes = [(130, 7, 2), (3, 48, 48), (9, 49, 8), (5, 300, 3), (4, 1000, 400), (2, 20_011, 70)]
    for *shape, k in sizes:
        for x in spread_in_every_way(shape, dtype):
            order, largest, least, middle, values, inverse, counts = program(x, torch.ones(k))
            assert torch.equal(order, x.argsort(stable=True))
            assert torch.equal(largest, x.argsort(stable=True, descending=True)[:, :k])
            assert torch.equal(least, order[:, :k])
            rank = ((x == x).sum(1, keepdim=True) - 1).clamp(min=0) // 2
            assert torch.equal(middle, order.gather(1, rank)[:, 0])
            numbers, repeats = x[x == x].unique(return_counts=True)
            assert torch.equal(values[: len(numbers)], numbers)
            assert counts.tolist() == repeats.tolist() + [1] * int((x != x).sum())
            torch.testing.assert_close(values[inverse], x, rtol=0, atol=0, equal_nan=True)


def test_every_permutation_is_as_likely():
    class Shuffle(torch.nn.Module):
        def forward(self, x):
            return x[torch.randperm(4)]

    program = torchsmelt.compile(torch.export.export(Shuffle(), (x := torch.arange(4),)))
    program.seed(0)
    orders, counts = torch.stack([program(x) for _ in range(4800)]).unique(False, False, True, 0)
    assert (orders.sort().values == x).all()
    assert len(counts) == 24
    assert (counts - 200).abs().max() < 60


def test_the_older_spelling_sorts_half_floats():
    program = torchsmelt.compile(
        torchsmelt.parse("""
        func.func @main(%x: !memory.buffer<[2, 3, 40], f16>) -> !memory.buffer<[2, 3, 40], si64> {
          %y = kernel.argsort %x descending 1 : i64
              : !memory.buffer<[2, 3, 40], f16> -> !memory.buffer<[2, 3, 40], si64>
          return %y : !memory.buffer<[2, 3, 40], si64>
        }""")
    )
    x = keys((2, 3, 40), torch.float16)
    assert torch.equal(program(x), x.argsort(descending=True, stable=True))


def test_a_search_in_a_table_of_any_length():
    class Search(torch.nn.Module):
        def forward(self, table, x):
            return torch.searchsorted(table, x), torch.bucketize(x, table, right=True)

    x, free = keys((50,), torch.float32), ({0: torch.export.Dim("length", min=0)}, None)
    program = torchsmelt.compile(
        torch.export.export(Search(), (torch.ones(3), x), dynamic_shapes=free)
    )
    for length in (0, 1, 2, 7, 8, 100_000):
        table = keys((length,), torch.float32).sort().values
        torch.testing.assert_close(program(table, x), Search()(table, x))
