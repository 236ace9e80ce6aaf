"""smelt-run, and the files that people give it."""

import os
import pickle
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

from torchsmelt.tools.run import main

SMELT_RUN = Path(sysconfig.get_path("scripts"), "smelt-run")

PROGRAM = """
!rows = !torch.vtensor<[?,3],f32>
!row = !torch.vtensor<[3],f32>

func.func @main(%x: !rows, %scale: !row) -> (!rows, !row) {
  %y = torch.aten.div.Tensor %x, %scale : !rows, !row -> !rows
  return %y, %scale : !rows, !row
}
"""

X = np.arange(12, dtype=np.float32).reshape(4, 3)
SCALE = np.array([1, 2, 4], np.float32)


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """Runs the command beside main.mlir and in.npz; gives its output, or its complaint."""
    monkeypatch.chdir(tmp_path)
    Path("main.mlir").write_text(PROGRAM)
    np.savez("in.npz", X, SCALE)

    def invoke(*arguments, status=0):
        with pytest.raises(SystemExit) as stop:
            main(arguments)
        out, err = capfd.readouterr()
        assert (stop.value.code, out if status else err) == (status, "")
        return err if status else out

    return invoke


def assert_divided(path):
    with np.load(path) as results:
        np.testing.assert_array_equal(results["arr_0"], X / SCALE)
        np.testing.assert_array_equal(results["arr_1"], SCALE)


def test_results_are_summarised_and_written(run):
    assert run("main.mlir", "--input", "in.npz", "--output", "résultat 1.npz").splitlines() == [
        "result 0: float32[4, 3] min 0, max 9, mean 2.95833",
        "result 1: float32[3] = [1, 2, 4]",
        "Output: 1 -> Input param: 1",
    ]
    assert_divided("résultat 1.npz")
    run("main.mlir", "--input", "in.npz", "--output", "out.safetensors")
    np.testing.assert_array_equal(
        safetensors.numpy.load_file("out.safetensors")["arr_0"], X / SCALE
    )


def test_a_summary_counts_what_is_not_finite(run):
    np.savez("in.npz", X, np.array([0, 1, 1], np.float32))
    assert "min 1, max 11, mean 6, 1 NaN, 3 infinite" in run("main.mlir", "--input", "in.npz")


def test_random_inputs_follow_the_seed_and_the_shape(run):
    assert run("main.mlir") == run("main.mlir", "--seed", "0") != run("main.mlir", "--seed", "1")
    assert "float32[70, 3]" in run("main.mlir", "--shape", "0=70x3")
    assert "dimension 1 must be 3" in run("main.mlir", "--shape", "0=70x4", status=1)
    assert "float32[9, 3]" in run("main.mlir", "--dimension", "0:0=9")


def test_benchmark_and_profile(run):
    printed = run("main.mlir", "--benchmark", "--profile")
    assert "call: median" in printed
    assert "GFLOP/s" in printed
    assert "aten.div" in printed


@pytest.mark.parametrize("level", ["torch", "kernel", "loop"])
def test_each_emitted_level_runs(run, level):
    Path("emitted.mlir").write_text(text := run("main.mlir", "--emit", level))
    assert f" {level}." in text
    assert "Output: 1 -> Input param: 1" in run(
        "emitted.mlir", "--input", "in.npz", "-o", "out.npz"
    )
    assert_divided("out.npz")


def test_llvm_and_assembly(run):
    assert "fdiv" in run("main.mlir", "--emit", "llvm")
    assert "smelt_entry:" in run("main.mlir", "--emit", "asm")


def test_a_saved_program_runs(run):
    assert run("main.mlir", "--save", "main.smelt") == ""
    Path("main.mlir").unlink()
    run("main.smelt", "--input", "in.npz", "--output", "out.npz")
    assert_divided("out.npz")
    assert "is a saved program" in run("main.smelt", "--no-fuse", status=1)


def test_weights_lie_beside_the_text(run):
    Path("main.mlir").write_text("""
        func.func @main() -> !torch.vtensor<[3],f32> {
          %w = torch.vtensor.literal(dense_resource<w> : tensor<3xf32>) : !torch.vtensor<[3],f32>
          return %w : !torch.vtensor<[3],f32>
        }""")
    for weight in ([1, 2, 4], [1, 2, 5]):
        safetensors.numpy.save_file({"w": np.float32(weight)}, "w.safetensors")
        assert str(weight) in run("main.mlir", "--weights", "w.safetensors")
    assert "main.mlir:3:" in run("main.mlir", status=1)


def test_inputs_in_every_format_and_order(run):
    np.save("x.npy", np.asfortranarray(X.astype(">f4")))
    np.savez_compressed("scale.npz", scale=SCALE)
    np.savez("shuffled.npz", arr_1=SCALE, arr_0=X)
    safetensors.numpy.save_file({"arr_0": X, "arr_1": SCALE}, "in.safetensors")
    for files in (["x.npy", "scale.npz"], ["shuffled.npz"], ["in.safetensors"]):
        run("main.mlir", *(f"--input={file}" for file in files), "--output", "out.npz")
        assert_divided("out.npz")


def test_bfloat16_goes_through_npz(run):
    Path("main.mlir").write_text(PROGRAM.replace("f32", "bf16"))
    np.savez("in.npz", X.astype(ml_dtypes.bfloat16), SCALE.astype(ml_dtypes.bfloat16))
    assert "bfloat16[4, 3] min 0, max 9" in run("main.mlir", "--input", "in.npz", "-o", "out.npz")
    np.testing.assert_array_equal(np.load("out.npz")["arr_0"].view(ml_dtypes.bfloat16), X / SCALE)


BAD_INPUTS = {
    "expected 2 arguments": lambda path: np.savez(path, X),
    "argument x: expected float32": lambda path: np.savez(path, X.astype("f8"), SCALE),
    "dimension 0 must be 3": lambda path: np.savez(path, X, SCALE[:2]),
    "whose order is not known": lambda path: np.savez(path, b=X, a=SCALE),
    "holds pickled objects": lambda path: np.savez(path, np.array([{}]), SCALE),
    "pickles are refused": lambda path: path.write_bytes(pickle.dumps(X)),
    "damaged or cut short": lambda path: path.write_bytes(path.read_bytes()[:-30]),
    "is not an .npz": lambda path: path.write_text("1,2,3"),
    "No such file": Path.unlink,
}


@pytest.mark.parametrize("message", BAD_INPUTS)
def test_a_bad_input_leaves_the_output_alone(run, message):
    BAD_INPUTS[message](Path("in.npz"))
    Path("out.npz").write_text("precious")
    assert message in run("main.mlir", "--input", "in.npz", "--output", "out.npz", status=1)
    assert Path("out.npz").read_text() == "precious"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--donate", "0"], "expected RESULT:ARGUMENT"),
        (["--donate", "0:1"], "result 0 cannot take over argument 1"),
        (["--shape", "5=1"], "has no argument 5"),
        (["--shape", "0=999999999999x3"], "the limit is"),
        (["--emit", "asm", "--benchmark"], "--emit only prints"),
        (["--output", "two.npy"], "can hold one array"),
        (["--save", "nowhere/main.smelt"], "nowhere/main.smelt: No such file"),
    ],
)
def test_bad_flags(run, flags, message):
    assert message in run("main.mlir", *flags, status=1)


def test_a_closed_pipe_ends_quietly(run):
    reader, writer = os.pipe()
    os.close(reader)
    ended = subprocess.run([SMELT_RUN, "main.mlir"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (ended.returncode, ended.stderr) == (141, b"")


def test_ctrl_c_stops_machine_code_that_never_returns(run):
    Path("main.mlir").write_text("""
        func.func @main() {
          %true = loop.constant 1 : i1
          %end = loop.for i < 9223372036854775807 while (%go: i1 = %true) -> (i1) {
            %key = loop.draw : si64
            loop.yield %go
          }
          return
        }""")
    script = (
        "import signal\n"
        "from torchsmelt import Program\n"
        "signal.signal(signal.SIGALRM, signal.default_int_handler)\n"
        "Program.seed = lambda *_: signal.setitimer(signal.ITIMER_REAL, 0.05)\n"
        "from torchsmelt.tools.run import main\n"
        "main(['main.mlir'])"
    )
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert (ended.returncode, ended.stderr) == (128 + signal.SIGINT, b"")
