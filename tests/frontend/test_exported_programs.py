"""Programs from torch.export give eager's results, and have eager's effects."""

import collections
import copy

import numpy as np
import pytest
import torch
from exporting import Function, assert_same, check, compiled
from torch import nn
from torch._decomp import decomposition_table
from torch.export import Dim

import torchsmelt
from torchsmelt.dialects.torch import literal_of, op_name
from torchsmelt.frontend.pytorch.exported import import_program

X, Y = torch.linspace(-2, 2, 24).reshape(4, 6), torch.linspace(3, 1, 6)


def ops_of(function, *inputs):
    module = import_program(torch.export.export(Function(function), inputs))
    return [op_name(op) for op in module.walk()]


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.project = nn.Embedding(10, 4), nn.Linear(4, 10, bias=False)
        self.project.weight = self.embed.weight
        self.unused = nn.Linear(9, 9)
        self.register_buffer("scale", torch.linspace(1, 2, 4), persistent=False)
        self.shift = torch.linspace(0, 1, 10)

    def forward(self, tokens):
        return self.project(self.embed(tokens) * self.scale) + self.shift * torch.tensor(2.0)


def test_buffers_constants_and_tied_weights():
    check(Tied(), torch.tensor([[1, 7, 3]]))


def test_a_tied_weight_is_held_once_and_not_copied():
    model = Tied()
    module = import_program(torch.export.export(model, (torch.tensor([1]),)))
    literals = [literal_of(op.results[0]) for op in module.walk() if "literal" in op.name]
    (weight,) = [literal for literal in literals if literal.size > 16]
    assert np.shares_memory(weight.array, model.embed.weight.detach().numpy())


def test_only_ops_without_a_definition_are_decomposed():
    def function(x):
        return torch.special.entr(nn.functional.scaled_dot_product_attention(x, x, x))

    ops = ops_of(function, X[None, None])
    assert "aten.scaled_dot_product_attention" in ops
    assert "aten.special_entr" not in ops
    check(function, X[None, None])


Pair = collections.namedtuple("Pair", "low high")


def test_nested_arguments_and_results():
    def function(batch, factor, *, extra):
        x, (y, nothing) = batch["x"], batch["rest"]
        return {"pair": Pair(x * factor, y + extra), "list": [x.sum(), nothing, 3]}

    arguments, keywords = ({"x": X, "rest": (Y, None)}, 2), {"extra": Y * 2}
    program = compiled(function, *arguments, keywords=keywords)
    results = program({"rest": (Y, None), "x": X}, 2, **keywords)
    assert_same(results, function(*arguments, **keywords))
    assert_same(results["pair"].high, Y * 3)
    with pytest.raises(ValueError, match="exported as the constant 2"):
        program(arguments[0], 3, **keywords)
    with pytest.raises(TypeError, match=r"with the keys \['x', 'rest'\]"):
        program({"x": X}, 2, **keywords)
    with pytest.raises(TypeError, match="expected the arguments"):
        program(*arguments)


def test_a_tuple_of_one_stays_a_tuple():
    assert isinstance(compiled(lambda x: (x + 1,), X)(X), tuple)


def test_numbers_passed_for_tensors_promote_as_numbers():
    def function(x, n):
        return torch.ops.aten.sub.Tensor(1, x), torch.ops.aten.div.Tensor(3, n), n * 2.5, x + True

    check(function, X.half(), torch.arange(1, 4, dtype=torch.int8))


def test_blocks_without_gradients_and_with_autocast():
    def function(x):
        with torch.no_grad():
            y = x + 1
            y.mul_(2)
        with torch.autocast("cpu", enabled=False):
            z = y.float() @ y.T
        with torch.autocast("cpu", dtype=torch.bfloat16):
            return z, x @ x.T

    check(function, X)


def write_through_views(x):
    y = x * 2
    row, before = y[1], y.sum()
    y.t()[2:4].add_(10)
    y.view(-1)[::5] = -1
    row.neg_()
    return y, row, before


def write_to_a_copy(x):
    y = x + 1
    y.t().reshape(-1).zero_()
    y.to(torch.float64).zero_()
    y.reshape(-1)[:3].zero_()
    return y


def write_to_parts(x):
    first, second = x.clone().chunk(2)
    first += second
    second.unsqueeze_(0).clamp_(min=1)
    return first, second


def write_to_arguments(x):
    x[:, 1] = x[:, 0] * 2
    return x.relu_()


def write_with_another_dtype(x):
    counts = x.int().gt_(0)
    return counts.add_(x > 1), x.half().mul_(x), torch.add(x, 1, out=torch.empty(4, 6))


def write_where_the_data_says(x):
    y = x.clone()
    y[y > 0] += 1
    y[: (x[:, 0] > -1).sum().item()] *= 2
    return y


def write_to_lists_and_resized_outputs(x):
    parts = [x + 1, x * 2]
    torch._foreach_addcmul_(parts, [x, x], [x, -x], 0.5)
    return torch._foreach_add(parts, parts, alpha=2), torch.neg(x, out=torch.empty(0))


def read_by_strides(x):
    return x.t()[1:].as_strided((2, 2), (1, 6)), (x.t() * 2).as_strided((3,), (2,), 1)


@pytest.mark.parametrize(
    "function",
    [
        write_through_views,
        write_to_a_copy,
        write_to_parts,
        write_to_arguments,
        write_with_another_dtype,
        write_where_the_data_says,
        write_to_lists_and_resized_outputs,
        read_by_strides,
    ],
)
def test_memory_is_shared_as_in_eager(function):
    check(function, X)


@pytest.mark.parametrize("functional", [False, True])
def test_an_updated_argument_is_returned_itself(functional):
    exported = torch.export.export(Function(write_to_arguments), (X.clone(),))
    program = torchsmelt.compile(exported.run_decompositions() if functional else exported)
    x = X.clone()
    assert program.aliases == {0: 0}
    assert program(x).data_ptr() == x.data_ptr()
    assert_same(x, write_to_arguments(X.clone()))


@pytest.mark.parametrize("functional", [False, True])
def test_mutated_buffers_are_the_programs_own_state(functional):
    model = nn.BatchNorm1d(6).train()
    reference = copy.deepcopy(model)
    exported = torch.export.export(model, (X,))
    program = torchsmelt.compile(exported.run_decompositions() if functional else exported)
    for x in (X, X * 3):
        assert_same(program(x), reference(x))
    for name, buffer in reference.named_buffers():
        np.testing.assert_allclose(program.state[name], buffer, rtol=1e-5, atol=1e-6)
    assert model.num_batches_tracked == 0


def test_cond():
    def function(x, y):
        return torch.cond(x.sum() > 0, lambda x: (x * y, y + 1), lambda x: (x.cos(), y * 2), (x,))

    program = compiled(function, X, Y)
    for x in (X + 1, X - 1):
        assert_same(program(x, Y), function(x, Y))


def test_while_loop():
    def function(x, limit):
        def step(count, x):
            return count + 1, torch.cond(x.max() > 8, lambda x: x + 3, lambda x: x * 2, (x,))

        return torch.while_loop(lambda _, x: x.max() < limit, step, (torch.tensor(0), x))

    program = compiled(function, X, torch.tensor(9.0))
    for limit in (torch.tensor(20.0), torch.tensor(0.0)):
        assert_same(program(X, limit), function(X, limit))


def test_sizes_and_numbers_that_depend_on_data():
    def function(x):
        positive = x[x > 0]
        return positive * x.max().item(), torch.ones(positive.shape[0] + 1), x.nonzero()

    program = compiled(function, X)
    for x in (X, -X.abs(), X.relu()):
        assert_same(program(x), function(x))


def test_one_program_serves_every_size():
    def function(x, y):
        rows = x.shape[0]
        scale = torch.sym_max(rows / 4, 1.5) + rows**2 + (rows * 3) ** 0.5
        return torch.cat([x, x]).view(rows * 2, 2, -1) * scale + y.sum(), y[: rows + 1]

    rows = Dim("rows", min=1, max=50)
    program = compiled(function, X, torch.ones(8), dynamic=({0: rows}, {0: 2 * rows}))
    for count in (1, 7):
        x, y = torch.linspace(0, 1, count * 6).view(-1, 6), torch.arange(count * 2.0)
        assert_same(program(x, y), function(x, y))
    with pytest.raises(ValueError, match=r"expected float32\[.*rows.*\], got float32\[9\]"):
        program(X, torch.ones(9))
    with pytest.raises(ValueError, match="50"):
        program(torch.ones(51, 6), torch.ones(102))


@pytest.mark.parametrize("depth", [200, 2500])
def test_a_row_gives_the_same_bits_alone_as_in_a_batch(depth):
    torch.manual_seed(0)
    layer, x = nn.Linear(depth, 150), torch.randn(7, depth)
    exported = torch.export.export(layer, (x,), dynamic_shapes=({0: Dim("rows", min=0)},))
    program = torchsmelt.compile(exported)
    assert_same(whole := program(x), layer(x))
    for rows in (0, 1, 2):
        assert torch.equal(program(x[:rows]), whole[:rows])


class Unsupported(nn.Module):
    def forward(self, x):
        narrow = x.to(torch.complex32).real
        digest = torch.hash_tensor(x)
        return narrow, digest, torch.cond(x.sum() > 0, torch._standard_gamma, torch.sin, (x,))


def test_one_error_lists_everything_unsupported_with_its_place():
    with pytest.raises(torchsmelt.CompileError) as refusal:
        compiled(Unsupported(), X)
    diagnostics, first_line = refusal.value.diagnostics, Unsupported.forward.__code__.co_firstlineno
    assert [diagnostic.message.split(":")[0] for diagnostic in diagnostics] == [
        "torch.aten.to.dtype",
        "torch.aten.real",
        "torch.aten.hash_tensor",
        "torch.aten._standard_gamma",
    ]
    assert diagnostics[2].position == (__file__, first_line + 2, 9)
    assert "digest = torch.hash_tensor(x)" in str(refusal.value)


class Lookup(nn.Module):
    def forward(self, x, index):
        return x[index]


def test_a_failure_at_run_time_names_the_python_line():
    program = compiled(Lookup(), X, torch.tensor([0]))
    with pytest.raises(IndexError, match=r"test_exported_programs\.py:\d+"):
        program(X, torch.tensor([4]))


def test_importing_leaves_the_exported_program_as_it_was():
    exported = torch.export.export(Function(write_through_views), (X,))
    before = str(exported)
    import_program(exported)
    assert str(exported) == before


@torch.library.custom_op("frontend_test::doubled", mutates_args=())
def doubled(x: torch.Tensor) -> torch.Tensor:
    return x * 2


doubled.register_fake(torch.empty_like)


def test_what_a_decomposition_assumes_about_sizes_is_checked_at_the_call(monkeypatch):
    exported = torch.export.export(Function(doubled), (X,), dynamic_shapes=(({0: Dim("rows")},),))
    op = torch.ops.frontend_test.doubled.default
    monkeypatch.setitem(decomposition_table, op, lambda x: x + x if x.shape[0] < 9 else x * 2)
    program = torchsmelt.compile(exported)
    assert_same(program(X[:3]), X[:3] * 2)
    with pytest.raises(ValueError, match="< 9"):
        program(X.repeat(3, 1))


class OverlappingBuffers(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("whole", torch.zeros(6))
        self.register_buffer("part", self.whole[:3])

    def forward(self, x):
        self.whole.add_(x)
        return self.part * 2


def test_what_depends_on_memory_that_we_do_not_have_is_refused():
    with pytest.raises(torchsmelt.CompileError, match="shares part of its memory with part"):
        compiled(OverlappingBuffers(), Y)
    exported = torch.export.export(Function(lambda x: x.as_strided((2,), (1,))), (X[:, ::2],))
    with pytest.raises(torchsmelt.CompileError, match="depends on strides"):
        torchsmelt.compile(exported)
