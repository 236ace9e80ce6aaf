"""The backward pass of attention: eager's gradients, in memory that is linear in the length."""

import functools
import math

import pytest
import torch
from attention_harness import (
    LOWEST,
    assert_agrees,
    by_hand,
    distance,
    export,
    filled,
    lowered,
    operands,
    sdpa,
)
from torch.export import Dim
from torch.utils.checkpoint import checkpoint

import torchsmelt

whole = pytest.mark.whole


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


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
