from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from torchsmelt.tools import opt, run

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
    arguments = [PLUGIN, "--check-numerics", *map(str, passes)]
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


TENSOR = "!torch.vtensor<[?,8],f32>"
CHAIN = """func.func @f(%x: {0}) -> ({0}, {0}) {{
  %one = torch.constant.int 1
  %a = torch.aten.{1} %x : {0} -> {0}
  %b = torch.aten.{2} %x : {0} -> {0}
  %c = torch.aten.sub.Tensor %a, %b, %one : {0}, {0}, !torch.int -> {0}
  %d = torch.aten.sin %c : {0} -> {0}
  return %d, %b : {0}, {0}
}}
"""
STATIC = CHAIN.format("!torch.vtensor<[4,8],f32>", "tanh", "cos")
UNKNOWN_OP = """func.func @f(%x: !torch.vtensor) -> (!torch.vtensor, !torch.vtensor) {
  %y = torch.operator "my.op"(%x) : (!torch.vtensor) -> !torch.vtensor
  return %x, %y : !torch.vtensor, !torch.vtensor
}
"""
SUM_OF_LOGARITHMS = """func.func @f(%x: !torch.vtensor<[64],f32>) -> !torch.vtensor {
  %one = torch.constant.int 1
  %none = torch.constant.none
  %log = torch.aten.log %x : !torch.vtensor<[64],f32> -> !torch.vtensor
  %less = torch.aten.sub.Tensor %log, %x, %one
      : !torch.vtensor, !torch.vtensor<[64],f32>, !torch.int -> !torch.vtensor
  %sum = torch.aten.sum %less, %none : !torch.vtensor, !torch.none -> !torch.vtensor
  return %sum : !torch.vtensor
}
"""
RANDOM = BOUNDED_AND_RANDOM.replace(", %p: !torch.tuple<int, float>", "")
TO_LOOPS = (PIPELINE, "--torch-backend-to-loops-pipeline=fuse=false")
PLAN = "--memory-planning-pipeline"


def test_our_own_passes_change_nothing_down_to_planned_loops():
    result = check(CHAIN.format(TENSOR, "tanh", "cos"), *TO_LOOPS, PLAN)
    assert (result.exit_code, result.stderr) == (0, "")


def test_it_names_the_rewrite_and_the_first_op_that_differs():
    result = check(CHAIN.format(TENSOR, "tanh", "expm1"), "--canonicalize")
    assert "error: canonicalize changed the results of @f" in result.stderr
    assert ":4:8: note: the fault is in the rewrite `forget_the_one`" in result.stderr
    assert ":4:8: note: the first value that differs" in result.stderr


@pytest.mark.parametrize(
    ("passes", "place"),
    [
        (["--swap-subtraction"], ":5:8: note: the first value"),
        ([PIPELINE, "--convert-torch-to-kernels", "--swap-results"], "note: result 0 differs"),
        (
            [
                PIPELINE,
                "--convert-torch-to-kernels=fuse=false",
                "--convert-kernels-to-loops",
                "--swap-launch-inputs",
            ],
            ":5:8: note: the first value",
        ),
        ([*TO_LOOPS, "--memory-plan", "--overlap-arena"], "note: result 0 differs"),
    ],
    ids=["torch", "kernel", "loop", "planned"],
)
def test_it_finds_a_fault_at_every_level(passes, place):
    result = check(STATIC.replace("%d, %b", "%d, %c"), *passes)
    assert result.exit_code == 1
    assert f"error: {passes[-1][2:]} changed the results of @f" in result.stderr
    assert place in result.stderr


def test_it_takes_the_users_arguments(tmp_path):
    np.save(equal := tmp_path / "equal.npy", np.ones(3, np.float32))
    np.save(other := tmp_path / "other.npy", np.full(3, 2, np.float32))
    text = SUBTRACTION.format("!torch.vtensor<[3],f32>")
    assert check(text, "--swap-subtraction", "--input", equal, "--input", equal).exit_code == 0
    result = check(text, "--swap-subtraction", "--input", other, "--input", equal)
    assert "at [0] it was 3, and is now -3" in result.stderr
    result = check(text, "--swap-subtraction", "--input", other)
    assert "@f does not take the arguments of --input: float32[3]" in result.stderr


def test_smelt_run_checks_too(tmp_path):
    (path := tmp_path / "chain.mlir").write_text(CHAIN.format(TENSOR, "tanh", "expm1"))
    np.save(given := tmp_path / "x.npy", np.ones((2, 8), np.float32))
    flags = [str(path), "--check-numerics", f"--input={given}"]
    right, wrong = (CliRunner().invoke(run.main, flags + more) for more in ([], [PLUGIN]))
    assert (right.exit_code, right.stderr) == (0, "")
    assert wrong.exit_code == 1
    assert "the fault is in the rewrite `forget_the_one`" in wrong.stderr


def test_it_looks_for_floats_that_give_finite_results():
    # Among 64 normal floats, some are negative, and so the sum of their logarithms is NaN.
    result = check(SUM_OF_LOGARITHMS, "--swap-subtraction")
    assert "changed the results" in result.stderr


@pytest.mark.parametrize(
    ("text", "passes", "warning"),
    [
        (UNKNOWN_OP, ["--swap-results"], "cannot check the"),
        (STATIC, ["--cse"], "no numerics were checked"),
        (
            STATIC.replace("aten.cos %x", "aten.acosh %a").replace("%d, %b", "%d, %a"),
            ["--swap-subtraction"],
            "result 0 of @f is all NaN or infinite",
        ),
        (RANDOM, [PIPELINE, "--convert-torch-to-kernels"], "cannot check the"),
    ],
    ids=["unknown op", "no change", "NaN", "random"],
)
def test_it_says_so_when_it_proves_nothing(text, passes, warning):
    result = check(text, *passes)
    assert result.exit_code == 0
    assert result.stderr.count(f"warning: {warning}") == 1
