"""A call that would take another Python branch than the export did raises."""

import collections
import io
import math

import pytest
import torch
from exporting import Function, assert_same, compiled
from torch.export import Dim

import torchsmelt

REFUSAL = "exported on the condition"
ROWS = {0: Dim.AUTO}


def reloaded(exported):
    torch.export.save(exported, archive := io.BytesIO())
    return torch.export.load(archive)


@pytest.mark.parametrize(
    ("condition", "exported", "alike", "other"),
    [
        (lambda n: n % 5 != 1, 4, 7, 6),
        (lambda n: n // 6 != 1, 4, 12, 7),
        (lambda n: n & (n - 1) == 0, 8, 16, 12),
        (lambda n: (n | 3) ^ 5 == 2, 4, 6, 9),
        (lambda n: abs(n - 10) < 5, 7, 14, 15),
        (lambda n: round(n / 4) % 2 == 0, 7, 10, 11),
        (lambda n: (n >> 2) + (n << 1) < 20, 4, 8, 9),
        (lambda n: math.floor(torch._sym_log2(n)) + torch._sym_sqrt(n) < 6, 4, 8, 9),
        (lambda n: torch._sym_cos(n) > 0, 5, 7, 8),
        (lambda n: torch.sym_ite(n > 9, n - 9, n * 2) < 9, 3, 12, 5),
    ],
)
def test_every_kind_of_arithmetic_in_a_condition(condition, exported, alike, other):
    def function(x):
        return x + 1 if condition(x.shape[0]) else x - 1

    program = compiled(function, torch.ones(exported), dynamic=(ROWS,))
    assert_same(program(torch.ones(alike)), torch.full((alike,), 2.0))
    with pytest.raises((torchsmelt.ArgumentError, torchsmelt.RunError), match=REFUSAL):
        program(torch.ones(other))


def test_a_branch_on_whether_the_size_of_a_tensor_is_one():
    def function(x):
        return x + 1 if x[::2].shape[0] != 1 else x - 1

    program = compiled(function, torch.ones(8, 2), dynamic=(ROWS,))
    assert_same(program(torch.ones(3, 2)), torch.full((3, 2), 2.0))
    with pytest.raises(torchsmelt.ArgumentError, match=REFUSAL):
        program(torch.ones(2, 2))


Pair = collections.namedtuple("Pair", "low high")


class Nested(torch.nn.Module):
    def forward(self, batch, pair, *, Mask):
        tensors = batch["A b"][1], batch["a_b"][1], pair.high, Mask
        return Mask + 1 if all(len_ % 2 == 0 for len_ in (x.shape[0] for x in tensors)) else Mask


def nested_arguments(*sizes):
    first, second, high, mask = map(torch.ones, sizes)
    batch = {"A b": [torch.ones(3), first], "a_b": [torch.ones(3), second]}
    return (batch, Pair(torch.ones(3), high)), {"Mask": mask}


@pytest.mark.parametrize("strict", [False, True])
def test_conditions_on_nested_and_keyword_arguments(strict):
    shapes = {"A b": [None, ROWS], "a_b": [None, ROWS]}, Pair(None, ROWS), ROWS
    examples = nested_arguments(4, 6, 8, 10)
    exported = torch.export.export(Nested(), *examples, dynamic_shapes=shapes, strict=strict)
    program = torchsmelt.compile(exported, cache_dir=False)
    arguments, keywords = nested_arguments(2, 2, 2, 2)
    assert_same(program(*arguments, **keywords), torch.full((2,), 2.0))
    for odd in range(4):
        arguments, keywords = nested_arguments(*(2 + (n == odd) for n in range(4)))
        with pytest.raises(torchsmelt.ArgumentError, match=REFUSAL):
            program(*arguments, **keywords)


@pytest.mark.parametrize("prepare", [lambda exported: exported, reloaded])
def test_conditions_on_a_size_and_on_an_int_argument(prepare):
    def function(x, n):
        return x * n if x.shape[0] % 2 == 0 and n % 3 == 2 else x

    shapes = ((ROWS, Dim.DYNAMIC),)
    exported = torch.export.export(Function(function), (torch.ones(4), 5), dynamic_shapes=shapes)
    program = torchsmelt.compile(prepare(exported), cache_dir=False)
    assert_same(program(torch.ones(10), 8), torch.full((10,), 8.0))
    for size, n in ((5, 8), (10, 7)):
        with pytest.raises((torchsmelt.ArgumentError, torchsmelt.RunError), match=REFUSAL):
            program(torch.ones(size), n)


@pytest.mark.parametrize(
    ("condition", "part"),
    [
        (lambda x: x.stride(0) % 4 == 0, "_base"),
        (lambda x: x.stride(0) > x.shape[0], "_base"),
        (lambda x: round(x.shape[0] / 3, 1) > 2, "round"),
    ],
)
def test_a_condition_that_cannot_be_checked_is_refused(condition, part):
    def function(x):
        return x + 1 if condition(x) else x

    shapes = (({0: Dim.AUTO, 1: Dim.AUTO},),)
    example = torch.ones(8, 16)[:, :6]
    exported = torch.export.export(Function(function), (example,), dynamic_shapes=shapes)
    with pytest.raises(torchsmelt.CompileError, match=f"cannot evaluate .*{part}"):
        torchsmelt.compile(exported, cache_dir=False)


def test_an_example_that_is_a_slice_puts_no_condition_on_the_layout():
    shapes = (({0: Dim.AUTO, 1: Dim.AUTO},),)
    function = Function(lambda x: x.reshape(-1) * 2)
    exported = torch.export.export(function, (torch.ones(8, 16)[:, :6],), dynamic_shapes=shapes)
    program = torchsmelt.compile(exported, cache_dir=False)
    assert_same(program(torch.ones(3, 4)), torch.full((12,), 2.0))
