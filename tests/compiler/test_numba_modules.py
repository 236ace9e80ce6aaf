"""`--emit numba`: a readable module that needs only numpy and numba."""

import ast
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from numba_harness import emit, imported
from test_cases import CASES, arrays, assert_same
from test_numba_backend import DOUBLE, MARKED, MLP, NoisyCounter, exported

import torchsmelt
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.text import parse, to_text
from torchsmelt.frontend.pytorch.exported import import_program
from torchsmelt.tools.run import main


def public_function(path):
    last = [node for node in ast.parse(path.read_text()).body if isinstance(node, ast.FunctionDef)]
    return getattr(imported(path), last[-1].name)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_small_programs_give_what_eager_gave(case, tmp_path):
    arguments = arrays(case / "inputs.npz")
    returned = public_function(emit(case / "input.mlir", tmp_path))(*arguments)
    results = map(np.asarray, returned if isinstance(returned, tuple) else [returned])
    assert_same(results, arrays(case / "expected.npz"))
    after = case / "after.npz"
    assert_same(arguments, arrays(after if after.exists() else case / "inputs.npz"))


def test_the_text_reads_as_the_program_and_has_only_the_helpers_that_it_uses(tmp_path):
    text = emit(MLP, tmp_path).read_text()
    assert "mlp.mlir:9:8: aten.linear, aten.relu\n" in text
    assert "@njit(parallel=True, **OPTIONS)\ndef linear_relu_kernel(x, weight, " in text
    assert " in prange(s0 * 3):" in text
    assert "out[j * 3 + k] = np.maximum(total + weight_2[k], np.float32(0.0))" in text
    assert "\ndef main(x):\n" in text
    tree = ast.parse(text)
    defined = {node.name for node in tree.body if isinstance(node, ast.FunctionDef)}
    assert defined - {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} == {"main"}


def test_the_module_runs_without_the_compiler_with_or_without_the_jit(tmp_path):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(40, 30), torch.nn.GELU())
    x, batch = torch.randn(3, 40), ({0: torch.export.Dim("batch")},)
    source = tmp_path / "model.mlir"
    source.write_text(to_text(import_program(exported(model, x, dynamic=batch))))
    refused = CliRunner().invoke(main, [str(source), "--emit=numba"])
    assert refused.exit_code == 1 and "so give --output FILE" in refused.output
    (folder := tmp_path / "written").mkdir()
    done = CliRunner().invoke(main, [str(source), "--emit=numba", f"--output={folder}/model.py"])
    assert done.exit_code == 0, done.output
    assert sorted(path.name for path in folder.iterdir()) == ["model.py", "model.weights.npz"]
    folder = folder.rename(tmp_path / "moved")
    np.savez(folder / "sample.npz", x=x.numpy(), y=model(x).detach().numpy())
    script = """
import sys
sys.modules.update(dict.fromkeys(["torchsmelt", "torch", "xdsl", "ml_dtypes"]))
import model, numpy as np, pdb
sample = np.load("sample.npz")
y = pdb.runcall(model.main, sample["x"])
np.testing.assert_allclose(y, sample["y"], rtol=1e-4, atol=1e-6)
"""
    for is_off, commands in (("0", "c\n"), ("1", "tbreak linear_gelu_step\nc\np x.shape\nc\n")):
        done = subprocess.run(
            [sys.executable, "-c", script],
            input=commands,
            cwd=folder,
            capture_output=True,
            text=True,
            env=os.environ | {"NUMBA_DISABLE_JIT": is_off},
        )
        assert done.returncode == 0, done.stderr
    assert "(Pdb) (120,)" in done.stdout


def test_arguments_are_checked_and_failures_raised(tmp_path):
    function = imported(emit(MARKED, tmp_path)).main
    x, at = np.ones((2, 20), np.int32), np.zeros(2, np.int64)
    assert_same([function(x[:, ::-1], at)], [torchsmelt.compile(parse(MARKED))(x, at)])
    for arguments, kind, message in [
        ((x.astype(np.int64), at), TypeError, "x: expected an array of int32, got one of int64"),
        (([1], at), TypeError, "x: expected an array of int32, got list"),
        ((x[0], at), ValueError, "x: expected an array of rank 2"),
        ((x, at[:1]), ValueError, r"at: expected the shape \(2,\), got \(1,\)"),
        ((x, at + 20), IndexError, r"no such column \(the index is 20\)"),
        ((-x, at), RuntimeError, "a count must be positive"),
    ]:
        with pytest.raises(kind, match=message):
            function(*arguments)


def test_containers_constants_and_updates(tmp_path):
    class Step(torch.nn.Module):
        def forward(self, batch, weight, scale, *, state):
            weight.add_(batch["x"].flip(0) * scale)
            return {"sum": batch["y"][0] + state, "rest": [weight, None]}

    x, y, weight, bias = torch.randn(4, 3)
    sample = ({"x": x, "y": [y]}, weight.clone(), 2)
    source = torch.export.export(Step(), sample, {"state": bias})
    function = imported(emit(source, tmp_path)).main
    spaced = np.repeat(weight.numpy(), 2)[::2]
    expected = spaced + spaced[::-1] * 2
    results = function({"x": spaced, "y": [y.numpy()]}, spaced, 2, state=bias.numpy())
    assert_same([results["sum"], spaced], [(y + bias).numpy(), expected])
    assert results["rest"][0] is spaced and results["rest"][1] is None
    with pytest.raises(ValueError, match="scale was exported as the constant 2"):
        function({"x": x, "y": [y]}, spaced, 3, bias)
    with pytest.raises(TypeError, match="batch must be a dict with the keys"):
        function({"x": x}, spaced, 2, bias)


def test_overlaps_and_layouts_that_would_change_the_answer_are_refused(tmp_path):
    class Late(torch.nn.Module):
        def forward(self, x, y):
            x.reshape(-1).add_(1)
            return x + y

    function = imported(
        emit(torch.export.export(Late(), (torch.ones(2, 2), torch.ones(2, 2))), tmp_path)
    ).main
    x = np.ones((2, 2), np.float32)
    assert function(x, x * 2).tolist() == [[4, 4], [4, 4]]
    with pytest.raises(ValueError, match="y overlaps x, which is updated first"):
        function(x, x)
    with pytest.raises(ValueError, match=r"x: expected .* got the strides \(1, 2\)"):
        function(x.T, x * 2)


def test_state_and_seeds_are_those_of_a_program(tmp_path):
    x = np.arange(3, dtype=np.float32)
    source = exported(NoisyCounter(), torch.ones(3))
    module, program = imported(emit(source, tmp_path)), torchsmelt.compile(source)
    module.seed(-5), program.seed(-5)
    for _ in range(2):
        assert_same(module.main(x), program(x))
    assert module.state["total"].tolist() == [0, 2, 4]
    program.save(tmp_path / "counter.smelt")
    assert imported(emit(tmp_path / "counter.smelt", tmp_path)).main(x)[0].tolist() == [0, 6, 12]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_narrow_floats_go_in_and_come_out_as_they_are(dtype, tmp_path):
    model, x = torch.nn.Linear(4, 3).to(dtype), torch.randn(2, 4).to(dtype)
    array = x.view(torch.int16).numpy().view(DType[str(dtype).removeprefix("torch.")].numpy)
    result = imported(emit(exported(model, x), tmp_path)).main(array)
    assert result.dtype == array.dtype
    torch.testing.assert_close(torch.from_numpy(result.view(np.int16)).view(dtype), model(x))


NAMES = "np njit prange range len flat OPTIONS run_kernels double_kernel status public_function x"


@pytest.mark.parametrize(
    "name", [*NAMES.split(), "lambda", "my.model$1", "größe", 'a"\n(b', "1st", "__debug__"]
)
def test_any_function_name_works(name, tmp_path):
    spelt = "".join(f"\\{byte:02X}" for byte in name.encode())
    function = getattr(imported(emit(DOUBLE.replace("@main", f'@"{spelt}"'), tmp_path)), name)
    assert function(np.ones(2, np.float32)).tolist() == [2, 2]


def test_users_text_stays_text(tmp_path):
    text = '\'"""\\0A\\0Draise SystemExit # \\\\ {0} \\E2\\80\\A8 \\00'.replace('"', "\\22")
    source = (
        MARKED.replace("no such column", text)
        .replace("@marks", f'@"{text}"')
        .replace("into (%out, %own)", f'into (%out, %own) {{sources = "{text}"}}')
        .replace("si32>, %at", f'si32> {{smelt.name = "{text}"}}, %at', 1)
        .replace("%at", "%np")
        .replace("%x", "%range")
        .replace("worker", "status")
        .replace("s0", "class")
    )
    function = imported(emit(source, tmp_path)).main
    x, at = np.ones((2, 20), np.int32), np.zeros(2, np.int64)
    assert_same([function(x, at)], [torchsmelt.compile(parse(MARKED))(x, at)])
    with pytest.raises(IndexError) as caught:
        function(x, at - 1)
    assert '\'"""\n\rraise SystemExit # \\ {0} \u2028 \0' in str(caught.value)
