"""torch.compile(model, backend="smelt")."""

import copy
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from exporting import assert_same
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

import torchsmelt
from torchsmelt.frontend.dynamo import EagerFallbackWarning
from torchsmelt.frontend.pytorch.backend import execution, partitioning

X = torch.linspace(-2, 2, 24).reshape(4, 6)


@pytest.fixture(autouse=True)
def nothing_falls_back():
    torch.compiler.reset()
    torch.manual_seed(0)
    with warnings.catch_warnings():
        warnings.simplefilter("error", EagerFallbackWarning)
        yield


def smelted(model, **options):
    return torch.compile(model, backend="smelt", **options)


def test_inference():
    model = nn.Sequential(nn.Linear(6, 8), nn.GELU(), nn.LayerNorm(8)).eval()
    with torch.no_grad():
        assert_same(smelted(model, options={"threads": 1})(X), model(X))


def test_training_follows_eager():
    layers = nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()
    reference = nn.Sequential(*layers, nn.Linear(16, 3))
    model = copy.deepcopy(reference)
    images, labels = torch.randn(5, 2, 6, 6), torch.tensor([0, 2, 1, 1, 0])

    def train(model, wrap):
        loss_of = wrap(lambda: nn.functional.cross_entropy(model(images), labels))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(3):
            optimizer.zero_grad()
            loss_of().backward()
            optimizer.step()
        return model.state_dict()

    assert_same(train(model, smelted), train(reference, lambda function: function))


def test_attention_has_eagers_gradients():
    reference = nn.TransformerEncoderLayer(6, 2, 8, dropout=0.0, batch_first=True)
    model = copy.deepcopy(reference)
    for each in (smelted(model), reference):
        (each(X[None]) * X).sum().backward()
    assert_same(*([weight.grad for weight in each.parameters()] for each in (model, reference)))


def test_a_dim_marked_dynamic_is_compiled_once():
    def function(x):
        return (x.softmax(0) * x.shape[0]).flatten()[1:]

    model, x = smelted(function), X.clone()
    torch._dynamo.mark_dynamic(x, 0)
    assert_same(model(x), function(x))
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_same(model(X.repeat(5, 1)), function(X.repeat(5, 1)))


def test_an_unsupported_op_runs_in_eager_with_one_warning():
    def function(x):
        first = torch._dirichlet_grad(x.sigmoid(), x.exp(), x.exp() + 1)
        return torch._dirichlet_grad(first.sigmoid(), x.exp(), x.exp() + 1).relu()

    with pytest.warns(EagerFallbackWarning, match="_dirichlet_grad") as caught:
        assert_same(smelted(function)(X), function(X))
    assert sum("_dirichlet_grad" in str(warning.message) for warning in caught) == 1


def test_views_strides_and_writes_are_as_in_eager():
    def function(x):
        x.mul_(2)
        y = x.t() + 1
        return x[1:], y, y[2], torch.arange(3)

    ours, theirs = X.clone(), X.clone()
    results, expected = smelted(function)(ours), function(theirs)
    assert [result.stride() for result in results] == [result.stride() for result in expected]
    for each in (results, expected):
        each[0].zero_()
        each[2].fill_(7)
    assert_same((results, ours), (expected, theirs))


def test_tensor_constants():
    def function(x):
        y = x[:, [2, 1, 0]] - torch.tensor([0.5, 0.25, 0.125])
        y[0] = 0
        return y, torch.tensor([1, 2])

    compiled = smelted(function)
    compiled(X)[1].zero_()
    assert_same(compiled(X), function(X))


def test_an_optimizer_step():
    def trained(wrap):
        weight = nn.Parameter(X.clone())
        step = wrap(torch.optim.AdamW([weight], lr=0.1).step)
        for _ in range(2):
            weight.grad = weight.detach().cos()
            step()
        return weight

    assert_same(trained(smelted), trained(lambda step: step))


def test_a_plugin_defines_a_custom_op():
    plugin = torchsmelt.Plugin()
    plugin.operator("smelt_tests.doubled")(lambda x: x * 2)
    assert_same(smelted(lambda x: doubled(x) + 1, options={"plugins": [plugin]})(X), X * 2 + 1)


@torch.library.custom_op("smelt_tests::doubled", mutates_args=())
def doubled(x: torch.Tensor) -> torch.Tensor:
    SEEN.append((x.stride(), x.storage_offset(), [earlier() is not None for earlier in OPERANDS]))
    OPERANDS.append(weakref.ref(x))
    return (x * 2).contiguous()


doubled.register_fake(lambda x: x.new_empty(x.shape))
SEEN, OPERANDS = [], []


def seen_by_doubled(function, *arguments):
    """For each call of the op: its operand's layout, and which earlier operands are still alive."""
    SEEN.clear()
    OPERANDS.clear()
    function(*arguments)
    return SEEN.copy()


@pytest.mark.parametrize("dynamic", [False, True])
def test_an_eager_op_sees_eagers_strides_and_offsets(dynamic):
    def function(x, gappy):
        y, scattered = x + 1, torch.select_scatter(gappy, gappy[0] + 1, 0, 1)
        operands = y[1:, ::2], y.sum(0).expand(3, -1), x.t() * 2, y.split(2)[1], x[1], scattered
        return [doubled(operand) for operand in operands]

    arguments = X, X.repeat(2, 2)[1:, ::2]
    with pytest.warns(EagerFallbackWarning, match="doubled"):
        seen = seen_by_doubled(smelted(function, dynamic=dynamic), *arguments)
    assert [each[:2] for each in seen] == [e[:2] for e in seen_by_doubled(function, *arguments)]


def test_a_custom_op_may_give_other_strides_than_it_was_traced_with():
    @torch.library.custom_op("smelt_tests::by_columns", mutates_args=())
    def by_columns(x: torch.Tensor) -> torch.Tensor:
        return x.t().contiguous().t()

    by_columns.register_fake(torch.empty_like)
    with pytest.warns(EagerFallbackWarning):
        assert_same(smelted(lambda x: by_columns(x).reshape(-1))(X), X.flatten())


def test_intermediates_are_freed_when_they_are_dead():
    def function(x):
        for _ in range(3):
            x = doubled(x.sin())
        return x

    with pytest.warns(EagerFallbackWarning, match="doubled"):
        seen = seen_by_doubled(smelted(function), X)
    assert [alive for *_, alive in seen] == [[], [False], [False, False]]


@pytest.mark.parametrize("dynamic", [False, True])
def test_results_are_ordinary_tensors(dynamic):
    def function(x):
        return x.relu(), x[:, :, :1, :1] * 2, x.new_ones(0, 2), torch.ones(2)

    x = torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last)
    results, expected = smelted(function, dynamic=dynamic)(x), function(x)
    assert_same(results, expected)
    assert [result.stride() for result in results] == [result.stride() for result in expected]
    for tensor in (x, *results):
        assert tensor._base is None
        assert tensor.resize_(1000).shape == (1000,)


def noisy(x):
    return F.dropout(x, 0.5) * x + torch.randn_like(x) * 0


def test_random_ops_follow_pytorchs_generator():
    compiled, x = smelted(noisy), torch.ones(200)
    state, first, second = torch.get_rng_state(), compiled(x), compiled(x)
    assert not torch.equal(first, second)
    torch.set_rng_state(state)
    assert torch.equal(compiled(x), first)
    assert torch.equal(ThreadPoolExecutor(1).submit(compiled, x).result(), second)


def test_random_ops_on_both_sides_of_a_fallback_are_independent():
    def function(x):
        y = doubled(torch.rand_like(x))
        return y, torch.rand_like(y) * 2

    with pytest.warns(EagerFallbackWarning):
        assert not torch.equal(*smelted(function)(X))


def test_a_graph_that_draws_nothing_leaves_the_generator_alone():
    def function(x):
        return F.scaled_dot_product_attention(x, x, x), F.dropout(x, 0.5, False), F.rrelu(x)

    state = torch.get_rng_state()
    smelted(function)(X[None, None])
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_repeats_the_mask(reentrant):
    x = torch.ones(200, requires_grad=True)
    y = checkpoint(smelted(noisy), x, use_reentrant=reentrant)
    y.sum().backward()
    assert_same(x.grad, 2 * y.detach())


def test_checkpointing_inside_the_graph_repeats_the_mask():
    x = torch.ones(200, requires_grad=True)
    with pytest.warns(EagerFallbackWarning, match="rng_state") as caught:
        y = smelted(lambda x: checkpoint(noisy, x, use_reentrant=False))(x)
        y.sum().backward()
    assert all("rng_state" in str(warning.message) for warning in caught)
    assert_same(x.grad, 2 * y.detach())


def test_every_norm_trains_under_autocast():
    norms = nn.BatchNorm2d(4), nn.BatchNorm2d(4).eval(), nn.InstanceNorm2d(4, affine=True)
    reference = nn.ModuleList([nn.Conv2d(3, 4, 3), *norms, nn.GroupNorm(2, 4), nn.LayerNorm(4)])
    x, target = torch.randn(4, 3, 6, 6), torch.randn(4, 4, 4, 4)

    def step(layers, wrap):
        with torch.autocast("cpu", torch.bfloat16):
            results = wrap(lambda: [norm(layers[0](x)) for norm in layers[1:]])()
        sum((y.float() - target).square().mean() for y in results).backward()
        return results, [weight.grad for weight in layers.parameters()], layers.state_dict()

    ours, eagers = step(copy.deepcopy(reference), smelted), step(reference, lambda f: f)
    torch.testing.assert_close(ours, eagers, rtol=0.05, atol=0.02)


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (partitioning.decomposition, "decompose"),
        (execution, "translate"),
        (execution.CompiledPart, "_program"),
    ],
)
def test_any_failure_to_compile_falls_back(monkeypatch, owner, name):
    def function(x):
        return (x.t()[1:] * torch.tensor(2.0)).sin()

    monkeypatch.setattr(owner, name, lambda *_: {}["broken"])
    ours, theirs = X.clone().requires_grad_(), X.clone().requires_grad_()
    with pytest.warns(EagerFallbackWarning, match="KeyError: 'broken'"):
        smelted(function)(ours).sum().backward()
    function(theirs).sum().backward()
    assert_same(ours.grad, theirs.grad)


@pytest.mark.parametrize("may_break", [True, False])
def test_a_graph_that_aotautograd_cannot_trace_falls_back(monkeypatch, may_break):
    def callee(x):
        return x.sin()

    def function(x, rows):
        return callee(x).index_fill(0, rows, x.sum())

    graphs, translate = [], execution.translate
    monkeypatch.setattr(execution, "translate", lambda *a: graphs.append(a) or translate(*a))
    arguments = X.clone().requires_grad_(), torch.tensor([1, 2])
    with (
        torch._dynamo.error_on_graph_break(not may_break),
        pytest.warns(EagerFallbackWarning, match="AOTAutograd"),
    ):
        assert_same(smelted(function)(*arguments), function(*arguments))
    assert len(graphs) == may_break


def test_an_op_may_read_its_sizes_from_tensors():
    def function(x, left, right):
        return torch.nn.functional.pad(x, (left, right), "reflect").sin()

    compiled = smelted(function)
    for widths in ((1, 2), (2, 0)):
        ours, theirs = (X.clone().requires_grad_() for _ in range(2))
        for run, x in ((compiled, ours), (function, theirs)):
            run(x, *map(torch.tensor, widths)).sum().backward()
        assert_same(ours.grad, theirs.grad)


def test_the_warning_can_be_made_an_error():
    with pytest.raises(Exception, match=r"EagerFallbackWarning.*doubled"):
        smelted(lambda x: doubled(x))(X)


@pytest.mark.parametrize("options", [{"treads": 1}, {"threads": 0}])
def test_a_wrong_option_is_an_error(options):
    with pytest.raises(Exception, match=r"(Type|Value)Error.*reads"):
        smelted(lambda x: x + 1, options=options)(X)


@pytest.mark.parametrize(
    "function",
    [
        lambda: F.embedding(torch.tensor([9]), X),
        lambda: F.cross_entropy(X, torch.tensor([0, 1, 2, 9])),
        lambda: 5 // X.long(),
        lambda: F.binary_cross_entropy(X, X.sigmoid()),
        lambda: F.binary_cross_entropy(X.sigmoid(), X),
        lambda: torch.multinomial(X, 1),
        lambda: torch.multinomial(X * 0, 2, replacement=True),
        lambda: torch.bernoulli(X),
        lambda: torch.normal(0.0, X),
    ],
)
def test_a_failure_at_run_time_is_eagers(function):
    with pytest.raises((IndexError, RuntimeError)) as eagers:
        function()
    with pytest.raises(eagers.type) as ours:
        smelted(function)()
    assert str(eagers.value) in str(ours.value)
    assert isinstance(ours.value, torchsmelt.RunError)


def test_each_pass_follows_set_num_threads(monkeypatch):
    counts, before = [], torch.get_num_threads()
    call = torchsmelt.Program.__call__

    def counted(program, *arguments):
        counts.append(program._recipe.threads)
        return call(program, *arguments)

    monkeypatch.setattr(torchsmelt.Program, "__call__", counted)
    monkeypatch.setattr(execution, "thread_count", lambda *_: 8)
    x = X.clone().requires_grad_()
    try:
        torch.set_num_threads(3)
        loss = smelted(lambda x: x.sin().sum())(x)
        for count in (1, 2):
            torch.set_num_threads(count)
            loss.backward(retain_graph=True)
    finally:
        torch.set_num_threads(before)
    assert counts == [3, 1, 2]


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("mode", "shape"),
    [
        ("nearest", (1, 2, 6, 7)),
        ("nearest-exact", (1, 2, 6, 7)),
        ("linear", (1, 2, 6)),
        ("bilinear", (1, 2, 6, 7)),
        ("bicubic", (1, 2, 6, 7)),
        ("trilinear", (1, 2, 4, 9, 3)),
    ],
)
def test_resizing_has_eagers_special_cases_and_gradients(mode, shape, dynamic):
    def resize(x):
        factors = (1.15, 2.1, 1.1)[: x.ndim - 2]
        return F.interpolate(x, scale_factor=factors, mode=mode)

    outcomes = []
    for function in (smelted(resize, dynamic=dynamic), resize):
        x = torch.randn(shape, generator=torch.Generator().manual_seed(0), requires_grad=True)
        y = function(x)
        outcomes.append((y, *torch.autograd.grad(y.square().sum(), x)))
    torch.testing.assert_close(*outcomes, rtol=1e-4, atol=1e-4)
