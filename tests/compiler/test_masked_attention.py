"""Attention under masks that follow from positions: eager's results, without the masked work."""

import functools
import math
import random
import re

import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F
from onnx import helper
from onnx.reference import ReferenceEvaluator
from test_schedules import TARGETS, Function, beside_unreadable_page
from test_schedules import lowered as planned_for
from torch.export import Dim
from torch.utils.checkpoint import checkpoint

import torchsmelt

LOWEST = torch.finfo(torch.float32).min
TRIANGLE = torch.ones(320, 320).tril()[None, None]
sdpa = F.scaled_dot_product_attention
whole = pytest.mark.whole


def distance(q, k, start=0):
    """How far each key lies before each query."""
    return (torch.arange(q.size(-2)) + start)[:, None] - torch.arange(k.size(-2))


def by_hand(q, k, v, masked):
    k, v = (x.repeat_interleave(q.size(1) // k.size(1), 1) for x in (k, v))
    return masked(q @ k.mT / math.sqrt(q.size(-1))).softmax(-1) @ v


def filled(excluded, value):
    return lambda scores: scores.masked_fill(excluded, value)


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


def operands(rows, keys, heads=(4, 2), dtype=torch.float32):
    lengths = zip((heads[0], heads[1], heads[1]), (rows, keys, keys), strict=True)
    return [torch.randn(2, count, length, 24, dtype=dtype) for count, length in lengths]


def export(function, *inputs, dynamic=None):
    return torch.export.export(Function(function), inputs, dynamic_shapes=dynamic and (dynamic,))


def lowered(exported):
    module = torchsmelt.import_model(exported)
    passes = ["torch-function-to-torch-backend-pipeline", "torch-backend-to-kernels-pipeline"]
    torchsmelt.PassManager(passes).run(module)
    return module


def kernels(exported):
    return torchsmelt.to_text(lowered(exported), resources=False)


def assert_agrees(program, function, *inputs, tolerance=2e-5):
    torch.testing.assert_close(
        program(*inputs), function(*inputs), rtol=tolerance, atol=tolerance, equal_nan=True
    )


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


@pytest.mark.parametrize("part", [-1, pytest.param(slice(2, 4), marks=whole)])
def test_only_the_rows_that_are_read_are_computed(part):
    first, second = torch.randn(2, 16, 16) / 4

    def function(x):
        hidden = F.rms_norm(x + (x @ first).relu(), [16])
        return (hidden @ second + hidden).log_softmax(-1)[:, part]

    exported = export(function, torch.randn(2, 9, 16), dynamic=({1: Dim("rows", min=5)},))
    program = torchsmelt.compile(exported, threads=1)
    assert_agrees(program, function, torch.randn(2, 5000, 16))
    assert program.memory.arena_bytes < 5000


LOOKUPS = {
    "a row of each": lambda y, at: y[torch.arange(y.size(0)), at],
    "the same rows of all": lambda y, at: y[:, at].softmax(-1),
    "gathered": lambda y, at: y.gather(1, at.abs()[:, None, None].expand(-1, 1, y.size(2))),
}


@pytest.mark.parametrize(
    "name",
    [name if name == "a row of each" else pytest.param(name, marks=whole) for name in LOOKUPS],
)
def test_only_the_rows_that_are_looked_up_are_computed(name):
    weight, at = torch.randn(16, 300), torch.tensor([7, -2])

    def function(x, at):
        return LOOKUPS[name]((x.exp() @ weight).tanh() + torch.arange(x.size(1))[:, None], at)

    exported = export(function, torch.randn(2, 9, 16), at, dynamic=({1: Dim("rows")}, None))
    program = torchsmelt.compile(exported, threads=1)
    assert_agrees(program, function, torch.randn(2, 500, 16), at, tolerance=1e-4)
    assert program.memory.arena_bytes < 60_000
    with pytest.raises(torchsmelt.RunError, match="out of range"):
        program(torch.randn(2, 7, 16), at)


FORWARD = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
BACKWARD = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward


def gradients(is_causal, is_padded, scale=None):
    def function(grad, q, k, v):
        q = q.transpose(1, 2)  # As it comes from a projection.
        mask = torch.where(k[:, :1, None, :, 0] > 0.5, LOWEST, 0.0) if is_padded else None
        options = {"attn_mask": mask, "scale": scale}
        saved = FORWARD(q, k, v, 0.0, is_causal, **options)
        return BACKWARD(grad, q, k, v, *saved, 0.0, is_causal, **options)

    return function


@pytest.mark.parametrize(
    ("is_causal", "is_padded", "heads", "scale"),
    [
        (True, False, (2, 2), None),
        pytest.param(False, False, (2, 2), 1.0, marks=whole),
        pytest.param(False, True, (4, 2), None, marks=whole),
        pytest.param(True, True, (3, 1), 0.3, marks=whole),
    ],
)
def test_gradients_take_memory_that_is_linear_in_the_length(is_causal, is_padded, heads, scale):
    function, rows, keys = gradients(is_causal, is_padded, scale), {2: Dim("i")}, {2: Dim("j")}

    def inputs(*lengths):
        q, k, v = operands(*lengths, heads)
        return torch.randn_like(q), q.transpose(1, 2).contiguous(), k, v

    exported = export(function, *inputs(5, 7), dynamic=(rows, {1: rows[2]}, keys, keys))
    program = torchsmelt.compile(exported, threads=2)
    for lengths in ((1, 1), (3, 70), (130, 97), (1500, 1500)):
        assert_agrees(program, function, *inputs(*lengths), tolerance=5e-4)
    assert program.memory.arena_bytes < 1500 * 1500 * 4


@whole
@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize("by", ["eager's op", "hand"])
def test_training_through_joined_projections_follows_eager(by, is_causal):
    layer, x = torch.nn.Linear(32, 96), torch.randn(3, 100, 32, requires_grad=True)
    excluded = (distance(x, x) < 0) & is_causal

    def loss(x):
        q, k, v = (y.unflatten(-1, (2, 16)).transpose(1, 2) for y in layer(x).chunk(3, -1))
        if by == "hand":
            return by_hand(q, k, v, filled(excluded, -math.inf)).square().sum()
        return sdpa(q, k, v, is_causal=is_causal).square().sum()

    torch._dynamo.reset()
    ours, eagers = (
        torch.autograd.grad(function(x), (x, *layer.parameters()))
        for function in (torch.compile(loss, backend="smelt"), loss)
    )
    torch.testing.assert_close(ours, eagers, rtol=1e-4, atol=1e-4)


def saved_bytes(function, *inputs):
    """The function's result, and the size of the largest tensor that it keeps for its gradients."""
    sizes = [0]
    with torch.autograd.graph.saved_tensors_hooks(
        lambda x: sizes.append(x.nbytes) or x, lambda x: x
    ):
        return function(*inputs), max(sizes)


@pytest.mark.parametrize("is_causal", [True, pytest.param(False, marks=whole)])
def test_dropout_keeps_no_weights_and_has_the_gradients_of_the_mask_that_it_drew(is_causal):
    q, k = (torch.randn(2, 2, 96, 8, requires_grad=True) for _ in range(2))
    v = torch.eye(96).repeat(2, 2, 1, 1).requires_grad_()
    is_open = distance(q, k) >= 0 if is_causal else torch.rand(2, 1, 1, 96) < 0.9
    torch._dynamo.reset()
    compiled = torch.compile(
        lambda q, k, v: sdpa(q, k, v, None if is_causal else is_open, 0.25, is_causal),
        backend="smelt",
    )
    # Since the values are the identity, the result shows which weights were kept.
    result = compiled(q, k, v)
    is_kept = result.detach() != 0
    weights = (q @ k.mT / 8**0.5).masked_fill(~is_open, -math.inf).softmax(-1)
    expected, grad = (weights * is_kept / 0.75) @ v, torch.randn_like(result)
    torch.testing.assert_close(result, expected)
    ours, eagers = (torch.autograd.grad(y, (q, k, v), grad) for y in (result, expected))
    torch.testing.assert_close(ours, eagers, rtol=1e-4, atol=1e-4)
    is_open = is_open.expand_as(is_kept)
    for dim, step in ((2, 0), (2, 1), (3, 1), (0, 1)):
        share = (
            (is_kept & is_kept.roll(step, dim))[is_open & is_open.roll(step, dim)].float().mean()
        )
        assert share == pytest.approx(0.75**2 if step else 0.75, abs=0.015)
    assert not torch.equal(compiled(q, k, v) != 0, is_kept)


@whole
def test_a_stock_layer_with_dropout_saves_nothing_quadratic():
    layer, x = torch.nn.TransformerEncoderLayer(16, 2, 16), torch.randn(400, 1, 16)
    torch._dynamo.reset()
    result, largest = saved_bytes(torch.compile(layer, backend="smelt"), x)
    result.square().sum().backward()
    assert largest < 400 * 400 and layer.self_attn.in_proj_weight.grad.abs().max() > 0


@whole
def test_training_at_dynamic_sizes_takes_linear_memory_too(monkeypatch):
    programs, original = [], torchsmelt.compile

    @functools.wraps(original)
    def recorded(*arguments, **options):
        programs.append(original(*arguments, **options))
        return programs[-1]

    def attend(x):
        q, k, v = (y.reshape(*x.shape[:2], 4, -1).transpose(1, 2) for y in x.chunk(3, -1))
        return sdpa(q, k[:, :2], v[:, :2], dropout_p=0.1, is_causal=True, enable_gqa=True)

    monkeypatch.setattr(torchsmelt, "compile", recorded)
    torch._dynamo.reset()
    x = torch.randn(2, 1000, 96, requires_grad=True)
    torch.compile(attend, backend="smelt", dynamic=True)(x).sum().backward()
    assert len(programs) == 2
    assert all(0 < program.memory.arena_bytes < 8_000_000 for program in programs)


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


@whole
def test_the_numba_back_end_runs_a_kernel_with_a_span_and_running_totals():
    q, k, v = operands(70, 70, (2, 2))
    function = gradients(is_causal=True, is_padded=False)
    inputs = (torch.randn_like(q), q.transpose(1, 2).contiguous(), k, v)
    module = lowered(export(function, *inputs))
    assert_agrees(torchsmelt.compile(module, backend="numba"), function, *inputs, tolerance=2e-4)


@whole
def test_under_checkpointing_only_the_draw_of_a_rows_key_runs_in_eager():
    q, k = (torch.randn(1, 4, 64, 8) for _ in range(2))
    v = torch.eye(64).repeat(1, 4, 1, 1).requires_grad_()

    def attend(v):
        return checkpoint(lambda v: sdpa(q, k, v, dropout_p=0.3), v, use_reentrant=False)

    torch._dynamo.reset()
    with pytest.warns(UserWarning, match="rng_state") as reports:
        result = torch.compile(attend, backend="smelt")(v)
        result.backward(grad := torch.randn_like(result))
    fallbacks = [text for report in reports if "runs in eager" in (text := str(report.message))]
    assert all("rng_state" in text for text in fallbacks)
    torch.testing.assert_close(v.grad, result.detach().mT @ grad)
