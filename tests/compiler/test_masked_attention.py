"""Attention under masks that follow from positions: eager's results, without the masked work."""

import math
import random
import re

import numpy as np
import onnx
import pytest
import torch
from attention_harness import (
    LOWEST,
    assert_agrees,
    by_hand,
    distance,
    export,
    filled,
    kernels,
    operands,
    sdpa,
)
from onnx import helper
from onnx.reference import ReferenceEvaluator
from test_schedules import TARGETS, beside_unreadable_page
from test_schedules import lowered as planned_for
from torch.export import Dim

import torchsmelt

TRIANGLE = torch.ones(320, 320).tril()[None, None]
whole = pytest.mark.whole


def added(excluded, value):
    return lambda scores: scores + torch.where(excluded, value, 0.0)


def within(gap, width):
    return (gap >= 0) & (gap < width)


def spelled_with_a_product(q, k, v, at):
    mask = torch.full((q.size(-2), k.size(-2)), LOWEST).triu(1)
    return sdpa(q, k, v, mask * (distance(q, k, at) < 0), enable_gqa=True)


def padded(q, k, v, at):
    """With a negative position the first rows see no key, and spread their weight over all."""
    is_padding = k[:, :1, None, :, 0] > 1
    return by_hand(q, k, v, added((distance(q, k, at) < 0) | is_padding, LOWEST))


def masked_twice(q, k, v, at):
    """A row whose own keys are all padding attends to later ones."""
    first, second = filled(distance(q, k) < 0, LOWEST), added(torch.arange(k.size(-2)) < 50, LOWEST)
    return by_hand(q, k, v, lambda scores: second(first(scores)))


def with_mask(make):
    return lambda q, k, v, at: sdpa(q, k, v, make(q, k, at), enable_gqa=True)


def with_scores(make):
    return lambda q, k, v, at: by_hand(q, k, v, make(q, k, at))


SPELLINGS = {
    "is_causal": lambda q, k, v, at: sdpa(q, k, v, is_causal=True, enable_gqa=True),
    "position": with_mask(lambda q, k, at: distance(q, k, at) >= 0),
    "window": with_mask(lambda q, k, at: within(distance(q, k, at), 40)),
    "both ways": with_mask(lambda q, k, at: distance(q, k).abs() <= 20),
    "prefix": with_mask(lambda q, k, at: (distance(q, k) >= 0) | (torch.arange(k.size(-2)) < at)),
    "length": with_mask(lambda q, k, at: torch.arange(k.size(-2))[None].int() < at.int()),
    "tril": with_mask(lambda q, k, at: torch.ones(q.size(-2), k.size(-2)).tril(3).bool()),
    "rows of a buffer": with_mask(
        lambda q, k, at: TRIANGLE.bool()[0, 0, torch.arange(q.size(-2)) + at.abs(), : k.size(-2)]
    ),
    "buffer": with_scores(
        lambda q, k, at: filled(TRIANGLE[..., : q.size(-2), : k.size(-2)] == 0, -math.inf)
    ),
    "infinity": with_scores(lambda q, k, at: filled(distance(q, k, at) < 0, -math.inf)),
    "ten thousand": with_scores(lambda q, k, at: filled(distance(q, k, at) < 0, -1e4)),
    "a billion": with_scores(lambda q, k, at: filled(distance(q, k, at) <= 0, -1e9)),
    "lowest": with_scores(lambda q, k, at: added(distance(q, k, at) < 0, LOWEST)),
    "product": spelled_with_a_product,
    "padded": padded,
    "masked twice": masked_twice,
}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_mask_is_not_stored_and_bounds_the_work(name):
    text = kernels(export(SPELLINGS[name], *operands(70, 200), torch.tensor(5)))
    assert "span tmp" in text
    assert not re.search(r"\bin\d+: \w+\[[\d, ]*(70, 200|320, 320)\]", text)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name == "padded" else whole) for name in SPELLINGS]
)
def test_every_position_gives_eagers_result(name):
    function, inputs = SPELLINGS[name], operands(70, 203)
    program = torchsmelt.compile(export(function, *inputs, torch.tensor(5)), threads=2)
    for position in (-100, -30, -1, 0, 15, 16, 130, 250):
        assert_agrees(program, function, *inputs, torch.tensor(position))


@pytest.mark.parametrize(
    ("name", "heads"),
    [
        ("position", (4, 2)),
        *(pytest.param(n, (2, 2), marks=whole) for n in ("is_causal", "window", "lowest")),
        pytest.param("position", (5, 1), marks=whole),
    ],
)
def test_one_program_serves_every_length_and_reads_nothing_beyond(name, heads):
    function, rows, keys = SPELLINGS[name], {2: Dim("rows")}, {2: Dim("keys")}
    example = (*operands(5, 7, heads), torch.tensor(5))
    program = torchsmelt.compile(export(function, *example, dynamic=(rows, keys, keys, None)))
    for lengths in ((1, 1), (1, 100), (2, 17), (61, 61), (130, 97), (7, 2500)):
        inputs = operands(*lengths, heads)
        fenced = list(map(beside_unreadable_page, inputs))
        for position in map(torch.tensor, (-3, 0, 40, 2490)):
            result = torch.as_tensor(program(*fenced, position.numpy()))
            torch.testing.assert_close(result, function(*inputs, position), rtol=2e-5, atol=2e-5)


@pytest.mark.parametrize("heads", [(1, 1), pytest.param((8, 1), marks=whole)])
def test_a_step_does_not_read_the_empty_part_of_a_cache(heads):
    function, (q, k, v), position = SPELLINGS["window"], operands(1, 1024, heads), torch.tensor(600)
    program = torchsmelt.compile(export(function, q, k, v, position))
    expected = function(q, k, v, position)
    for cache in (k, v):
        cache[:, :, :450] = cache[:, :, 720:] = math.nan
    torch.testing.assert_close(program(q, k, v, position), expected)


@whole
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_other_floats_skip_too(dtype):
    function, inputs = SPELLINGS["position"], (*operands(20, 200, dtype=dtype), torch.tensor(9))
    exported = export(function, *inputs)
    assert "span tmp" in kernels(exported)
    tolerance = 8 * torch.finfo(dtype).eps
    assert_agrees(torchsmelt.compile(exported), function, *inputs, tolerance=tolerance)


@whole
def test_results_have_the_same_bits_on_any_number_of_threads():
    inputs = (*operands(150, 300), torch.tensor(100))
    exported = export(SPELLINGS["window"], *inputs)
    one, three = (torchsmelt.compile(exported, threads=n)(*inputs) for n in (1, 3))
    assert torch.equal(one, three)


@whole
@pytest.mark.parametrize("seed", range(36))
def test_awkward_shapes_give_eagers_results_on_every_target(seed):
    rng = random.Random(seed)
    batch, shared, group = rng.choice([1, 2]), rng.choice([1, 3]), rng.choice([1, 2, 7])
    rows, keys = rng.choice([1, 2, 5, 50]), rng.choice([33, 96, 257, 300])
    depth, width = (rng.choice([1, 3, 16, 40, 80]) for _ in range(2))
    is_by_token, attend = rng.random() < 0.5, SPELLINGS[rng.choice(list(SPELLINGS))]

    def function(q, k, v, at):
        q, k, v = (x.transpose(1, 2) if is_by_token else x for x in (q, k, v))
        result = attend(q, k, v, at).transpose(1, 2).flatten(2)
        return torch.cat([result, *[result[..., :1] * 2] * (seed % 5)], -1)

    shapes = (shared * group, rows, depth), (shared, keys, depth), (shared, keys, width)
    inputs = [torch.randn(batch, *shape) for shape in shapes]
    inputs = [x.transpose(1, 2).contiguous() if is_by_token else x for x in inputs]
    exported = export(function, *inputs, torch.tensor(5))
    program = planned_for(exported, TARGETS[seed % 3], threads=1 + seed % 2)
    for position in (-2, 0, 31, 200):
        assert_agrees(program, function, *inputs, torch.tensor(position), tolerance=1e-4)


LEFT_ALONE = {
    "a short mask that is data": lambda q, k, v, at: sdpa(q, k, v, k[:, :1, None, :, 0] > 0),
    "a mild penalty": with_scores(lambda q, k, at: added(distance(q, k, at) < 0, -5.0)),
    "a penalty that a score may outweigh": with_scores(
        lambda q, k, at: added(distance(q, k, at) < 0, -1e4)
    ),
    "weights that are returned": lambda q, k, v, at: (
        (q @ k.mT).masked_fill(distance(q, k, at) < 0, -math.inf).softmax(-1)
    ),
    "weights that are shifted": lambda q, k, v, at: (
        ((q @ k.mT).masked_fill(distance(q, k, at) < 0, -math.inf).softmax(-1) + 1) @ v
    ),
    "a triangular product": lambda q, k, v, at: (q @ k.mT).tril() @ v,
}


@pytest.mark.parametrize("name", LEFT_ALONE)
def test_columns_that_may_matter_are_kept(name):
    inputs = (*operands(40, 100, (2, 2)), torch.tensor(5))
    assert "span tmp" not in kernels(export(LEFT_ALONE[name], *inputs))


def as_numbers(low, dtype=torch.float32):
    return lambda is_open: torch.where(is_open, torch.randn(is_open.shape), low).to(dtype)


GIVEN = {
    "bool": (lambda is_open: is_open, lambda q, k, v, m: sdpa(q, k, v, m, enable_gqa=True)),
    "infinity": (as_numbers(-math.inf), lambda q, k, v, m: sdpa(q, k, v, m, enable_gqa=True)),
    "lowest": (as_numbers(LOWEST), lambda q, k, v, m: by_hand(q, k, v, lambda s: s + m)),
    "integers": (torch.Tensor.long, lambda q, k, v, m: by_hand(q, k, v, filled(m == 0, -1e9))),
}


@pytest.mark.parametrize(
    ("name", "rows"),
    [("lowest", 1), *(pytest.param(name, 60, marks=whole) for name in GIVEN)],
)
def test_a_long_mask_that_is_an_argument_is_searched(name, rows):
    (spell, function), (q, k, v) = GIVEN[name], operands(rows, 600)
    gap = distance(q, k, torch.tensor(300)).expand(2, 1, -1, -1)
    band = within(gap, 70) & (torch.rand(gap.shape) < 0.7)
    program = torchsmelt.compile(export(function, q, k, v, spell(band)))
    for is_open in (band, gap < 1000, gap > 1000, gap == 301, gap == -299, gap % 250 == 0):
        assert_agrees(program, function, q, k, v, spell(is_open.contiguous()))
    expected = function(q, k, v, mask := spell(band))
    for cache in (k, v):
        cache[:, :, :150] = cache[:, :, 450:] = math.nan
    torch.testing.assert_close(program(q, k, v, mask), expected)


@whole
def test_a_long_mask_made_from_vectors_is_searched_and_not_stored():
    def function(q, k, v, documents):
        is_open = (documents[:, None] == documents) & (documents >= 0)
        return sdpa(sdpa(q, k, v, is_open, enable_gqa=True), k, v, is_open, enable_gqa=True)

    inputs = (*operands(300, 300), torch.arange(300) // 70 - 1)
    exported = export(function, *inputs)
    text = kernels(exported)
    assert text.count("span tmp") == 2 and not re.search(r"in\d+: \w+\[300, 300\]", text)
    assert_agrees(torchsmelt.compile(exported), function, *inputs)


def test_a_bias_with_no_mask_in_it_is_not_searched():
    bias, inputs = torch.randn(40, 600), operands(40, 600, (2, 2))
    assert "span tmp" not in kernels(export(lambda *x: sdpa(*x, bias), *inputs))


@pytest.mark.parametrize("window", [-1, pytest.param(30, marks=whole)])
def test_onnx_attention_does_not_read_past_the_lengths(window, tmp_path):
    q, k, v = (x.numpy() for x in operands(3, 400))
    inputs = {"q": q, "k": k, "v": v, "lengths": np.array([90, 41])}
    names = ["q", "k", "v", "", "", "", "lengths"]
    node = helper.make_node("Attention", names, ["y"], is_causal=1, left_window_size=window)
    types = {name: helper.np_dtype_to_tensor_dtype(x.dtype) for name, x in inputs.items()}
    arguments = [helper.make_tensor_value_info(n, types[n], x.shape) for n, x in inputs.items()]
    result = helper.make_tensor_value_info("y", types["q"], q.shape)
    model = helper.make_model(helper.make_graph([node], "main", arguments, [result]))
    onnx.save(model, tmp_path / "model.onnx")
    (expected,) = ReferenceEvaluator(model).run(None, inputs)
    k[:, :, 200:] = v[:, :, 200:] = math.nan
    program = torchsmelt.compile(tmp_path / "model.onnx")
    np.testing.assert_allclose(program(**inputs), expected, rtol=1e-4, atol=1e-5)
