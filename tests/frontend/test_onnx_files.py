"""Reading .onnx files as their users have them, through each way in."""

import pickle
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import torchsmelt
from torchsmelt import ArgumentError, CompileError
from torchsmelt.passes.torch.interpreter import interpret
from torchsmelt.tools.run import main as smelt_run

WEIGHT = np.arange(400, dtype=np.float32).reshape(4, 100)
X = np.arange(12, dtype=np.float32).reshape(3, 4)
LINEAR = """main (float[rows, 4] x, float[rows, 1] shift) => (float[7, 7] y) {
    product = MatMul(x, weight)
    y = Add(product, shift)
}"""


def model_of(text, **weights):
    header = '<ir_version: 10, opset_import: ["": 21, "local": 1]>'
    model = onnx.parser.parse_model(header + text)
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in weights.items())
    return model


def saved(folder, model, is_external=False):
    folder.mkdir(exist_ok=True)
    path = folder / "model.onnx"
    onnx.save(model, path, save_as_external_data=is_external, location="weights.bin")
    return path


def evaluated(path, *arguments):
    module = torchsmelt.import_model(path)
    torchsmelt.PassManager("torch-onnx-to-torch-backend-pipeline").run(module)
    return interpret(module.body.block.first_op, *arguments)[0]


@pytest.fixture
def linear(tmp_path):
    return saved(tmp_path / "model", model_of(LINEAR, weight=WEIGHT), is_external=True)


def test_names_outlive_saving_and_pickling(linear, tmp_path):
    program = torchsmelt.compile(linear)
    program.save(tmp_path / "model.smelt")
    copies = torchsmelt.load(tmp_path / "model.smelt"), pickle.loads(pickle.dumps(program))
    for each in (program, *copies):
        listed = [(x.name, x.shape) for x in (*each.arguments, *each.results)]
        assert listed == [("x", ("rows", 4)), ("shift", ("rows", 1)), ("y", ("rows", 100))]
        np.testing.assert_array_equal(each(shift=X[:, :1], x=X), X @ WEIGHT + X[:, :1])
    with pytest.raises(ArgumentError, match=r"shift: expected float32\[rows, 1\].*\n.*rows is 3"):
        program(X, X[:2, :1])
    with pytest.raises(ArgumentError, match="there is no argument bias, and shift is missing"):
        program(X, bias=X)


def test_a_dimension_is_fixed_by_its_name(linear):
    assert torchsmelt.compile(linear, dimensions={"rows": 3}).results[0].shape == (3, 100)
    with pytest.raises(CompileError, match=r"(?s)no dimension is named 'row'.*are named rows"):
        torchsmelt.compile(linear, dimensions={"row": 3})


def test_the_cache_and_a_program_each_see_their_own_external_data(linear, tmp_path):
    before = torchsmelt.compile(linear, cache_dir=tmp_path / "cache")
    changed = WEIGHT.copy()
    changed[2, 57] = -1
    with linear.with_name("weights.bin").open("r+b") as file:
        file.write(changed.tobytes())
    after = torchsmelt.compile(linear, cache_dir=tmp_path / "cache")
    for program, weight in ((before, WEIGHT), (after, changed)):
        np.testing.assert_array_equal(program(X, X[:, :1] * 0), X @ weight)


def test_a_model_and_its_data_may_be_links_into_one_folder(linear, tmp_path):
    (snapshot := tmp_path / "snapshot").mkdir()
    for name, blob in (("model.onnx", "1a"), ("weights.bin", "2b")):
        (snapshot / name).symlink_to(linear.with_name(name).rename(linear.with_name(blob)))
    np.testing.assert_array_equal(evaluated(snapshot / "model.onnx", X, X[:, :1] * 0), X @ WEIGHT)


@pytest.mark.parametrize(
    ("location", "message"),
    [
        ("../other.bin", "outside the model's folder"),
        ("{folder}/other.bin", "outside the model's folder"),
        ("link.bin", "outside the model's folder"),
        ("missing.bin", "is not a file in"),
        ("short.bin", "short.bin is cut short"),
        ("pointer.bin", "Git LFS pointer"),
    ],
)
def test_external_data_that_is_elsewhere_or_damaged_is_refused(linear, tmp_path, location, message):
    (tmp_path / "other.bin").write_bytes(WEIGHT.tobytes())
    linear.with_name("link.bin").symlink_to(tmp_path / "other.bin")
    linear.with_name("short.bin").write_bytes(WEIGHT.tobytes()[:-1])
    linear.with_name("pointer.bin").write_text("version https://git-lfs.github.com/spec/v1\n")
    model = onnx.load(linear, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = location.format(folder=tmp_path)
    linear.write_bytes(model.SerializeToString())
    with pytest.raises(CompileError, match=message):
        torchsmelt.compile(linear)


def test_functions_are_inlined_with_their_attributes_and_nodes_are_sorted(tmp_path):
    text = """main (float[n, 4] x) => (float[n, 4] y) {
        y = local.Twice<slope = 0.25>(once)
        once = local.Leak(x)
    }
    <domain: "local", opset_import: ["": 21]>
    Leak <slope: float = 0.5> (x) => (y) { y = LeakyRelu<alpha: float = @slope>(x) }
    <domain: "local", opset_import: ["local": 1]>
    Twice <slope> (x) => (y) {
        once = local.Leak<slope: float = @slope>(x)
        y = local.Leak<slope: float = @slope>(once)
    }"""
    np.testing.assert_array_equal(evaluated(saved(tmp_path, model_of(text)), -X), -X / 32)


RECURSIVE = '<domain: "local", opset_import: ["local": 1]> F (x) => (y) { y = local.F(x) }'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(float[2] x) => (y) { y = local.F(x) }" + RECURSIVE, "the function F calls itself"),
        ("(float[2] x) => (y) { y = Add(x, y) }", "it depends on its own output"),
        ("(float[2] x) => (y) { y = Relu(x) y = Neg(x) }", "y is defined twice"),
        ("(float[2] x) => (y) { y = Add(x, z) }", "no input, initialiser or node gives z"),
        ("(float[2] x) => (y) { y = other.Op(x) }", "no opset for the domain other"),
        ("(string[2] x) => (y) { y = Identity(x) }", "the input x has the element type string"),
        ("(float[2] x) => (y) { y = local.Novel(x) }", "the node that gives y.*local.Novel"),
        ("(float[2] x, float[n, 3] z) => (y) { y = Add(x, z) }", r"\[2\] and \[n, 3\] do not"),
    ],
)
def test_a_faulty_graph_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(CompileError, match=message):
        torchsmelt.compile(saved(tmp_path, model_of("main " + text)))


def test_damaged_files_are_refused_or_read(tmp_path):
    path = saved(tmp_path, model_of(LINEAR, weight=WEIGHT[:, :2]))
    whole, random = path.read_bytes(), np.random.default_rng(0)
    for length in (0, 1, len(whole) // 2):
        path.write_bytes(whole[:length])
        with pytest.raises(CompileError, match="damaged or cut short"):
            torchsmelt.import_model(path)
    refusals = 0
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + random.bytes(1) + whole[place + 1 :])
        try:
            torchsmelt.import_model(path)
        except CompileError:
            refusals += 1
    assert 0 < refusals < len(whole)


@pytest.mark.parametrize("backend", ["vector", "numba"])
def test_a_table_of_positions_bounds_a_length_and_any_text_is_a_name(tmp_path, backend):
    model = model_of(
        """main (float[n] x) => (y) <int64[1] zero = {0}> {
            length = Shape(x)
            positions = Slice(table, zero, length)
            y = Add(x, positions)
        }""",
        table=X[0],
    )
    name = model.graph.input[0].name = 'input.1 "):\n'
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "past + new"
    model.graph.node[0].input[0] = model.graph.node[2].input[0] = name
    program = torchsmelt.compile(saved(tmp_path, model), backend=backend)
    assert program.results[0].shape == ("past + new",)
    assert program(**{name: X[0, :3]}).tolist() == [0, 2, 4]
    with pytest.raises(ArgumentError, match=r"past \+ new must be at most 4"):
        program(X.ravel())


def test_the_phase_of_a_steady_signal_is_finite(tmp_path):
    text = """main (float[1, 40, 1] x) => (y) <int64 step = {5}> {
        spectrum = STFT(x, step, window)
        real, imaginary = Split<axis = 3, num_outputs = 2>(spectrum)
        y = Div(imaginary, real)
    }"""
    model = model_of(text, window=np.hanning(21)[:20].astype(np.float32))
    steady = np.full((1, 40, 1), 0.25, np.float32)
    assert not np.isnan(evaluated(saved(tmp_path, model), steady)).any()


def test_smelt_run_goes_by_names(linear, tmp_path, capfd):
    np.savez(inputs := tmp_path / "in.npz", shift=X[:, :1], x=X)
    for options in (
        ["--input", inputs, "--output", tmp_path / "out.npz"],
        ["--shape", "rows=5", "--check-numerics"],
    ):
        with pytest.raises(SystemExit) as stop:
            smelt_run([str(each) for each in (linear, *options)])
        assert not stop.value.code
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["y"], X @ WEIGHT + X[:, :1])
    assert "result y: float32[5, 100]" in capfd.readouterr().out


def test_neither_torch_nor_torch_mlir_is_imported(linear):
    script = f"""import sys, torchsmelt
torchsmelt.compile({str(linear)!r}, cache_dir=False)
assert not {{"torch", "torch_mlir", "onnxruntime"}} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_missing_extra_is_named(linear, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(CompileError, match=r"install torchsmelt\[onnx\]"):
        torchsmelt.compile(linear)
