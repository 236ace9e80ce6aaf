from pathlib import Path

import pytest
from click.testing import CliRunner

from torchsmelt.tools import opt

PLUGIN = f"--load-plugin={Path(__file__).with_name('faulty_plugin.py')}"
PIPELINE = "--torch-function-to-torch-backend-pipeline"
SUBTRACTION = """
func.func @f(%x: {0}, %y: {0}) -> !torch.vtensor {{
  %one = torch.constant.int 1
  %square = torch.aten.square %x : {0} -> !torch.vtensor
  %z = torch.aten.sub.Tensor %square, %y, %one : !torch.vtensor, {0}, !torch.int -> !torch.vtensor
  return %z : !torch.vtensor
}}
"""
MUTATION = """
func.func @f(
    %x: !torch.tensor<[?,3],f32>,
    %by_value: !torch.tensor {torch.type_bound = !torch.vtensor<[2],f32>}) -> !torch.none {
  %none = torch.constant.none
  %0 = torch.aten.exp_ %x : !torch.tensor<[?,3],f32> -> !torch.tensor
  %1 = torch.aten.exp_ %by_value : !torch.tensor -> !torch.tensor
  return %none : !torch.none
}
"""
BOUNDED_AND_RANDOM = """
func.func @f(%x: !torch.vtensor<[?],f32>, %p: !torch.tuple<int, float>) -> !torch.vtensor {
  %n = torch.symbolic_int "n" {min_val = 100, max_val = 200} : !torch.int
  torch.bind_symbolic_shape %x, [%n], affine_map<()[s0] -> (s0 * 3)> : !torch.vtensor<[?],f32>
  %three = torch.constant.int 3
  %shape = torch.prim.ListConstruct %n, %three : (!torch.int, !torch.int) -> !torch.list<int>
  %rows = torch.aten.view %x, %shape : !torch.vtensor<[?],f32>, !torch.list<int> -> !torch.vtensor
  %half = torch.constant.float 0.5
  %true = torch.constant.bool true
  %y = torch.aten.dropout %rows, %half, %true
      : !torch.vtensor, !torch.float, !torch.bool -> !torch.vtensor
  return %y : !torch.vtensor
}
"""


def check(text, *passes):
    arguments = [PLUGIN, "--check-numerics", *passes]
    return CliRunner().invoke(opt.main, arguments, input=text, catch_exceptions=False)


@pytest.mark.parametrize("kind", ["<[?,3],f32>", "<[5],bf16>", "<[?],si64>", "<[],f64>", ""])
def test_it_names_the_first_pass_that_changes_a_result(kind):
    text = SUBTRACTION.format(f"!torch.vtensor{kind}")
    result = check(text, "--torch-simplification-pipeline", "--swap-subtraction", "--crash")
    assert result.exit_code == 1
    assert "<stdin>:2:1: error: swap-subtraction changed the results of @f" in result.stderr
    assert "note: result 0 " in result.stderr


def test_it_sees_a_lost_write_to_an_argument():
    result = check(MUTATION, "--torch-reduce-op-variants", "--drop-copy")
    assert "drop-copy changed the results" in result.stderr
    assert "note: argument 0, after the call, differs in 12 of 12 elements" in result.stderr


@pytest.mark.parametrize(
    "text",
    [SUBTRACTION.format("!torch.vtensor<[?,3],f16>"), MUTATION, BOUNDED_AND_RANDOM],
    ids=["half", "mutation", "bounded and random"],
)
def test_our_own_passes_change_nothing(text):
    result = check(text, PIPELINE)
    assert (result.exit_code, result.stderr) == (0, "")


def test_it_stops_where_the_torch_level_ends():
    text = SUBTRACTION.format("!torch.vtensor<[2],f32>")
    result = check(text, PIPELINE, "--torch-backend-to-loops-pipeline")
    assert (result.exit_code, result.stderr) == (0, "")


def test_it_says_so_when_it_cannot_check():
    text = SUBTRACTION.format("!torch.vtensor<[2],complex<f32>>")
    result = check(text, "--swap-subtraction", "--cse")
    assert result.exit_code == 0
    assert result.stderr.count("warning: cannot check the numerics of @f") == 1
