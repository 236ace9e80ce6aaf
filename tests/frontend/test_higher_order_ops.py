"""Ops that take a function, function transforms, mixtures of experts and tensor subclasses."""

import pytest
import torch
import transformers
from compiling import judge
from exporting import Function, assert_same, check, compiled
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan
from torch._higher_order_ops.associative_scan import associative_scan
from torch.export import Dim
from torch.func import grad, jvp, vmap
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.testing._internal.two_tensor import TwoTensor

import torchsmelt

pytestmark = pytest.mark.filterwarnings("ignore")
ROWS = torch.randn(5, 3, generator=torch.Generator().manual_seed(0))


def counting_scan(x):
    def step(carried, row):
        following = {"sum": carried["sum"] * 0.5 + row, "count": carried["count"] + 1}
        return following, (carried["sum"] * row, carried["count"] * 2)

    return scan(step, {"sum": torch.zeros(3), "count": torch.tensor(0)}, x, reverse=True)


def branching_map(x):
    return map_rows(lambda row: torch.cond(row.sum() > 0, torch.sin, torch.cos, (row,)), x)


def distances(x):
    return vmap(vmap(lambda a, b: (a - b).clone().mul_(2).norm(), (None, 0)), (0, None))(x, x + 1)


def linear_recurrence(x):
    def combine(first, second):
        return first[0] * second[0], first[1] * second[0] + second[1]

    return associative_scan(combine, (x.sigmoid(), x), 0, combine_mode="generic")


def causal_attention_with_a_bias(x):
    heads = x.repeat(1, 2, 1, 6)[..., :16]
    mask = create_block_mask(lambda b, h, i, j: i >= j, None, None, 5, 5, device="cpu")
    return flex_attention(heads, heads.sin(), heads.cos(), lambda s, b, h, i, j: s + h * j, mask)


def derivative(x):
    return jvp(lambda a: a.sin() * a, (x,), (x.cos(),))


@pytest.mark.parametrize("function", [counting_scan, branching_map, distances])
def test_one_program_serves_every_length(function):
    program = compiled(function, ROWS, dynamic=({0: Dim("length")},))
    for x in (ROWS, ROWS.repeat(3, 1).cos()):
        assert_same(program(x), function(x))


@pytest.mark.parametrize("function", [linear_recurrence, causal_attention_with_a_bias, derivative])
def test_an_exported_function_agrees_with_eager(function):
    check(function, ROWS)


def test_a_scan_is_not_unrolled():
    def module(length):
        exported = torch.export.export(Function(counting_scan), (torch.ones(length, 3),))
        return torchsmelt.import_model(exported)

    assert len([*module(5).walk()]) == len([*module(500).walk()])


def test_a_scan_trains_under_torch_compile():
    recurrence = Function(lambda x: scan(lambda h, r: ((h + r).tanh(), h * r), x[0].cos(), x))
    assert judge(recurrence, (ROWS,)) == "compiled"


def test_a_gradient_that_export_loses_is_refused():
    with pytest.raises(torchsmelt.CompileError, match="has not recorded"):
        compiled(grad(lambda x: (x.sin() * x).sum()), ROWS)


def test_a_weight_may_be_a_tensor_subclass():
    class Both(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(TwoTensor(ROWS, ROWS.cos()))

        def forward(self, x):
            both = x * self.weight
            return both.a + both.b.sin()

    check(Both(), ROWS.exp())


def test_an_argument_may_not_be_a_tensor_subclass():
    with pytest.raises(torchsmelt.CompileError, match="an argument cannot be a TwoTensor"):
        compiled(torch.sin, TwoTensor(ROWS, ROWS.cos()))


@pytest.fixture
def experts():
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 40, "num_local_experts": 6}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1}
    config = transformers.MixtralConfig(**sizes, **heads, initializer_range=0.2)
    config._experts_implementation = "grouped_mm"
    block = transformers.models.mixtral.modeling_mixtral.MixtralSparseMoeBlock(config)
    for parameter in block.parameters():
        torch.nn.init.normal_(parameter, std=0.2)
    return block.eval()


def test_a_mixture_of_experts_serves_every_length(experts):
    dynamic = ({1: Dim("tokens", min=1, max=99)},)
    program = compiled(experts, torch.randn(1, 6, 32), dynamic=dynamic)
    for tokens in (1, 7, 99):
        x = torch.randn(1, tokens, 32)
        assert_same(program(x), experts(x).detach())


def test_a_mixture_of_experts_trains_under_torch_compile(experts):
    assert judge(experts, (torch.randn(2, 9, 32),)) == "compiled"
