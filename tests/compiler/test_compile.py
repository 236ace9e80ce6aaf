"""The sources and keywords of `compile`."""

import pickle

import numpy as np
import pytest
import torch
from buffer_programs import ADD_TWICE, compiled

import torchsmelt
from torchsmelt import ArgumentError, CompileError

TWO_FUNCTIONS = """
!matrix = !torch.vtensor<[2,3],f32>

func.func @negate(%x: !matrix) -> !matrix {
  %y = torch.aten.neg %x : !matrix -> !matrix
  return %y : !matrix
}

func.func @flatten(%x: !matrix) -> !torch.vtensor<[6],f32> {
  %six = torch.constant.int 6
  %shape = torch.prim.ListConstruct %six : (!torch.int) -> !torch.list<int>
  %y = torch.aten.view %x, %shape : !matrix, !torch.list<int> -> !torch.vtensor<[6],f32>
  return %y : !torch.vtensor<[6],f32>
}
"""

X = np.arange(6, dtype=np.float32).reshape(2, 3)


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *arguments):
        return self.function(*arguments)


class Planned(torchsmelt.Hooks):
    """Keeps the planned host function's text."""

    def after_pass(self, module_pass, module, record):
        if module_pass.name == "memory-plan":
            self.text = torchsmelt.to_text(next(op for op in module.ops if not op.sym_visibility))


def planned(function, *arguments, **options):
    exported = torch.export.export(Function(function), arguments)
    hooks = Planned()
    return torchsmelt.compile(exported, hooks=[hooks], **options), hooks.text


def test_every_public_name_resolves():
    assert all(getattr(torchsmelt, name).__name__ == name for name in torchsmelt.__all__)


def test_a_module_is_left_unchanged():
    module = torchsmelt.parse(TWO_FUNCTIONS)
    before = torchsmelt.to_text(module)
    np.testing.assert_array_equal(torchsmelt.compile(module, function="negate")(X), -X)
    np.testing.assert_array_equal(torchsmelt.compile(module, function="flatten")(X), X.ravel())
    assert torchsmelt.to_text(module) == before


def test_the_function_must_be_clear():
    with pytest.raises(CompileError, match=r"(?s)several public functions.*negate, flatten"):
        compiled(TWO_FUNCTIONS)
    with pytest.raises(CompileError, match="did you mean negate"):
        compiled(TWO_FUNCTIONS, function="negat")
    with pytest.raises(CompileError, match="no public function"):
        compiled("")


@pytest.mark.parametrize(
    ("source", "options", "error", "message"),
    [
        (torch.nn.ReLU(), {}, TypeError, "capture it with torch.export"),
        (TWO_FUNCTIONS, {}, TypeError, "pass it to parse first"),
        ("missing.mlir", {}, FileNotFoundError, "missing.mlir"),
        (None, {"threads": 0}, ValueError, "threads must be between 1 and"),
        (None, {"dimensions": {0: 1}}, ValueError, r"must map \(argument, dimension\)"),
        (None, {"donate": {0: -1}}, ValueError, "donate must map"),
        (None, {"donate": {0: 2}}, CompileError, "the function has no argument 2"),
        (None, {"dimensions": {(0, 0): 1}}, CompileError, "only in the torch dialect"),
    ],
)
def test_bad_sources_and_keywords(source, options, error, message):
    with pytest.raises(error, match=message):
        torchsmelt.compile(source or torchsmelt.parse(ADD_TWICE), **options)


def test_a_dimension_is_made_dynamic_or_fixed():
    dynamic = compiled(TWO_FUNCTIONS, function="negate", dimensions={(0, 0): None})
    tall = np.ones((50, 3), np.float32)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(dynamic))(tall), -tall)
    fixed = compiled(TWO_FUNCTIONS, function="negate", dimensions={(0, 0): 50})
    np.testing.assert_array_equal(fixed(tall), -tall)
    with pytest.raises(ArgumentError, match="dimension 0 must be 50"):
        fixed(X)


def test_a_constant_that_pins_a_dimension_is_pointed_at():
    with pytest.raises(CompileError, match=r"program\.mlir:10:"):
        compiled(TWO_FUNCTIONS, function="flatten", dimensions={(0, 0): None})


def test_results_take_over_arguments():
    a, b = torch.randn(8, 8), torch.randn(8, 8)
    expected = (a - 0.1 * b, a @ b)
    program, _ = planned(lambda a, b: (a - 0.1 * b, a @ b), a, b, donate={0: 0, 1: 1})
    results = program(a, b)
    assert program.aliases == {0: 0, 1: 1}
    assert results[0] is a and results[1] is b
    torch.testing.assert_close(results, expected)


def test_nested_arguments_and_results():
    argument = {"x": torch.ones(2), "more": [torch.zeros(2)]}
    program, _ = planned(lambda d: {"sum": d["x"] + d["more"][0], "rest": [-d["x"]]}, argument)
    torch.testing.assert_close(program(argument), {"sum": torch.ones(2), "rest": [-torch.ones(2)]})
    with pytest.raises(ArgumentError, match="must be a container"):
        program(torch.ones(2))


def test_a_static_program_neither_allocates_nor_frees():
    x = torch.randn(8, 8)
    program, text = planned(lambda x: x @ x @ x, x)
    assert "memory.alloc" not in text and "memory.free" not in text
    assert program.memory.arena_bytes >= x.nbytes
    program, text = planned(lambda x: x @ x @ x, x, pre_alloc=False)
    assert text.count("memory.alloc") == text.count("memory.free") > 0
    torch.testing.assert_close(program(x), x @ x @ x)


def test_without_fusion_each_op_is_a_kernel():
    x = torch.randn(40)
    for fuse, launches in [(True, 1), (False, 3)]:
        program, text = planned(lambda x: x.exp().sin().abs(), x, fuse=fuse)
        assert text.count("loop.launch") == launches
        assert program.memory.arena_bytes == 0
        torch.testing.assert_close(program(x), x.exp().sin().abs())


def test_a_row_of_a_cache_is_written_without_copying_the_rest():
    def append(cache, position, row):
        return cache.index_copy_(0, position, row.tanh()).sum(0)

    cache, position, row = torch.zeros(64, 8), torch.tensor([5]), torch.randn(1, 8)
    program, text = planned(append, cache, position, row)
    assert "memory.copy" not in text
    assert program.memory.arena_bytes < cache.nbytes / 2
    torch.testing.assert_close(program(cache, position, row), row.tanh()[0])
    torch.testing.assert_close(cache[5], row.tanh()[0])


def test_a_concatenation_is_written_by_its_producers():
    def join(a, b):
        return torch.cat([a @ b, (b @ a).softmax(1)])

    a, b = torch.randn(32, 32), torch.randn(32, 32)
    program, text = planned(join, a, b)
    assert "memory.copy" not in text
    torch.testing.assert_close(program(a, b), join(a, b), rtol=1e-4, atol=1e-4)


def test_a_malformed_nesting_is_refused():
    with pytest.raises(CompileError, match=r"smelt\.nesting is malformed"):
        compiled(ADD_TWICE.replace("-> !rows {", '-> !rows attributes {smelt.nesting = "{"} {'))


def test_detach_keeps_the_link_to_an_argument_updated_or_not():
    def step(weight, gradient):
        return weight.sub_(gradient).detach(), gradient * 1, gradient.detach()

    weight, gradient = torch.ones(4), torch.ones(4)
    program, text = planned(step, weight, gradient)
    assert program.aliases == {0: 0, 2: 1}
    assert program(weight, gradient)[0] is weight
    assert weight.tolist() == [0] * 4
    assert text.count("memory.copy") + text.count("loop.launch") == 2


def test_training_the_model_afterwards_leaves_the_program_as_it_was():
    import torch

    model, x = torch.nn.Linear(64, 64), torch.randn(8, 64)
    program = torchsmelt.compile(torch.export.export(model, (x,)), cache_dir=False)
    before = program(x)
    with torch.no_grad():
        model.weight += 1
        model.bias += 1
    assert torch.equal(program(x), before)


def test_a_float_is_not_truncated_into_an_integer_tensor_whose_type_was_erased():
    text = """
func.func @main(%x: !torch.vtensor<[2],si64>) -> !torch.tensor {
  %half = torch.constant.float 0.5
  %erased = torch.aten.neg %x : !torch.vtensor<[2],si64> -> !torch.vtensor
  %y = torch.copy.to_tensor %erased : !torch.tensor
  %same = torch.aten.mul_.Scalar %y, %half : !torch.tensor, !torch.float -> !torch.tensor
  return %same : !torch.tensor
}"""
    with pytest.raises(torchsmelt.ArgumentError, match=r"mul_\.Scalar.*higher kind"):
        torchsmelt.compile(torchsmelt.parse(text))(np.ones(2, np.int64))
