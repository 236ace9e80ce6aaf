"""Several entry points in one program, and weights that can be replaced."""

import copy
import pickle
import runpy
from functools import cache
from pathlib import Path

import numba
import numpy as np
import pytest
import safetensors.numpy
import torch
from click.testing import CliRunner
from onnx import TensorProto, helper, numpy_helper
from torch import nn
from torch.testing import assert_close

import torchsmelt
from torchsmelt import ArgumentError, CompileError
from torchsmelt.tools.run import main as smelt_run

VERSION_2 = Path(__file__).with_name("version-2.smelt")
ROWS = torch.linspace(-1, 1, 24 * 8).view(24, 8)
ORDER = torch.arange(96).flip(0)


class Model(nn.Module):
    """The model behind the version-2 file, which was saved after `prefill(ROWS)`."""

    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.arange(8 * 96.0).view(8, 96).sin(), requires_grad=False)
        self.gain = nn.Parameter(torch.ones(1), requires_grad=False)
        self.register_buffer("total", torch.zeros(96))
        self.register_buffer("count", torch.zeros(1))

    def prefill(self, x):
        self.count += len(x)
        self.total += x.mm(self.weight).sum(0)
        return self.total * self.gain

    def decode(self, x):
        """Only reads the buffers."""
        return (x.mm(self.weight) + self.total / self.count) * self.gain

    def reorder(self, order):
        self.total.copy_(self.total[order])


def method(model, name, *arguments, attribute="model", **keywords):
    class Method(nn.Module):
        def forward(self, x):
            return getattr(getattr(self, attribute), name)(x)

    setattr(wrapper := Method(), attribute, model)
    return torch.export.export(wrapper, arguments, **keywords)


@cache
def entries():
    model = Model()
    return {
        "prefill": method(model, "prefill", ROWS),
        "decode": method(model, "decode", ROWS[:1].clone(), attribute="under_another_name"),
        "reorder": method(model, "reorder", ORDER),
    }


@cache
def compiled():
    return torchsmelt.compile(entries(), replaceable=["model.gain"])


def converse(programs, model, **tolerance):
    for name, x in [("prefill", ROWS), ("decode", ROWS[:1]), ("reorder", ORDER)] * 2:
        assert_close(
            programs[name](x), getattr(model, name)(x), **{"atol": 1e-4, "rtol": 1e-4} | tolerance
        )


def test_they_share_state_and_packed_weights():
    programs = compiled().new_instance()
    assert list(programs) == ["prefill", "decode", "reorder"]
    converse(programs, model := Model())
    assert set(programs.state) == {"model.total", "model.count"}
    assert programs["reorder"].state["model.count"] == model.count.item()
    assert programs.memory.weight_bytes == model.weight.nbytes + model.gain.nbytes
    assert programs.memory.state_bytes == model.total.nbytes + model.count.nbytes
    converse(programs.new_instance(), Model())
    programs.state.reset()
    converse(programs, Model())
    with pytest.raises(KeyError, match="there are prefill, decode, reorder"):
        programs["step"]


@pytest.mark.whole
def test_the_numba_back_end_shares_them_too():
    programs = torchsmelt.compile(entries(), backend="numba")
    converse(programs, model := Model())
    assert programs.memory.weight_bytes < 1.1 * model.weight.nbytes


@pytest.mark.parametrize("form", ["file", "pickle"])
def test_they_are_stored_as_one(form, tmp_path):
    programs, model = compiled().new_instance(), Model()
    programs.weights["model.gain"] = model.gain.fill_(3)
    converse(programs, model)
    if form == "file":
        programs.save(path := tmp_path / "all.smelt")
        stored = [x.size for x in safetensors.numpy.load_file(path).values() if x.dtype == "f4"]
        assert stored.count(model.weight.numel()) == 1
    else:
        pickled = pickle.dumps(programs)
        assert pickled.count(model.weight.numpy().tobytes()) == 1
    again = torchsmelt.load(path) if form == "file" else pickle.loads(pickled)
    converse(again, model)
    assert again.memory == programs.memory
    kept = (program._recipe.source.original.walk() for program in again.values())
    values = (op.properties.get("value") for ops in kept for op in ops)
    assert len({x.array.ctypes.data for x in values if getattr(x, "size", 0) > 96}) == 1


def test_one_of_them_is_stored_alone():
    programs, model = compiled().new_instance(), Model()
    converse(programs, model)
    assert_close(pickle.loads(pickle.dumps(programs["decode"]))(ROWS[:1]), model.decode(ROWS[:1]))


def test_a_version_2_file_runs():
    model = Model()
    model.prefill(ROWS)
    converse(torchsmelt.load(VERSION_2), model)


def test_the_cache_keeps_them_shared(monkeypatch):
    memory = compiled().memory
    monkeypatch.setattr("torchsmelt.driver.translated", None)
    programs = torchsmelt.compile(entries(), replaceable=["model.gain"])
    assert programs.memory == memory
    converse(programs, Model())


@pytest.mark.whole
def test_njit_code_shares_their_state():
    programs, model = compiled().new_instance(), Model()
    prefill, decode = programs["prefill"].jitted, programs["decode"].jitted
    both = numba.njit(lambda x: (prefill(x), decode(x[:1]))[1])
    model.prefill(ROWS)
    assert_close(torch.from_numpy(both(ROWS.numpy())), model.decode(ROWS[:1]))


@pytest.mark.parametrize("precision", [pytest.param("bf16", marks=pytest.mark.whole), "int8"])
def test_narrow_weights_are_shared(precision):
    uneven = ROWS * torch.logspace(-1, 1, 8)
    programs = torchsmelt.compile(
        dict(reversed(entries().items())), precision=precision, calibration={"prefill": [uneven]}
    )
    converse(programs, Model(), atol=0.5)
    assert programs.memory.weight_bytes < 1.1 * programs["prefill"].memory.weight_bytes
    assert programs.memory.weight_bytes < 0.7 * Model().weight.nbytes
    assert programs["prefill"].accuracy and not programs["decode"].accuracy


def test_convolutions_of_two_sizes_share_their_filters():
    layer = nn.Conv2d(32, 32, 3).requires_grad_(False)
    images = {"large": torch.randn(1, 32, 34, 34), "small": torch.randn(1, 32, 4, 4)}
    programs = torchsmelt.compile({n: torch.export.export(layer, (x,)) for n, x in images.items()})
    for name, x in images.items():
        assert_close(programs[name](x), layer(x), atol=1e-4, rtol=1e-4)
    assert programs.memory.weight_bytes < 1.1 * programs["large"].memory.weight_bytes


def test_imported_modules_share_buffers_by_name():
    sources = {"prefill": entries()["prefill"], "decode": method(Model(), "decode", ROWS[:1])}
    texts = {name: torchsmelt.to_text(torchsmelt.import_model(x)) for name, x in sources.items()}
    programs, model = (
        torchsmelt.compile({n: torchsmelt.parse(x) for n, x in texts.items()}),
        Model(),
    )
    programs["prefill"](ROWS), model.prefill(ROWS)
    assert_close(programs["decode"](ROWS[:1]), model.decode(ROWS[:1]))


def test_the_whisper_example_agrees_with_eager():
    runpy.run_path(str(Path(__file__).parents[2] / "examples/transcribe_speech.py"))["check"]()


OBJECT = """
torch.class_type @Counter {
  torch.attr private "count" : !torch.int
  torch.method "bump", @bump
  torch.method "peek", @peek
}
func.func private @bump(%self: !torch.nn.Module<"Counter">, %by: !torch.int) {
  %old = func.call @peek(%self) : (!torch.nn.Module<"Counter">) -> !torch.int
  %new = torch.aten.add.int %old, %by : !torch.int, !torch.int -> !torch.int
  torch.prim.SetAttr %self["count"] = %new : !torch.nn.Module<"Counter">, !torch.int
  return
}
func.func private @peek(%self: !torch.nn.Module<"Counter">) -> !torch.int {
  %count = torch.prim.GetAttr %self["count"] : !torch.nn.Module<"Counter"> -> !torch.int
  return %count : !torch.int
}
%seven = torch.constant.int 7
%root = torch.nn_module {
  torch.slot "count", %seven : !torch.int
} : !torch.nn.Module<"Counter">
"""


def test_the_methods_of_an_object_share_its_attributes():
    programs = torchsmelt.compile(torchsmelt.parse(OBJECT), function=["peek", "bump"])
    programs["bump"](2), programs["bump"](3)
    assert programs["peek"]() == 12


SLOTS = """
!t = !torch.tensor<[2],f32>
torch.global_slot "private" @total : !t
torch.global_slot.module_initializer {
  %zeros = torch.tensor.literal(dense<0.0> : tensor<2xf32>) : !t
  torch.initialize.global_slots [@total(%zeros : !t)]
}
func.func @read(%x: !torch.vtensor<[?],f32>) -> !torch.vtensor<[2],f32> {
  %total = torch.global_slot.get @total : !t
  %copy = torch.copy.to_vtensor %total : !torch.vtensor<[2],f32>
  return %copy : !torch.vtensor<[2],f32>
}
func.func @add(%step: !torch.vtensor<[2],f32>) {
  %one = torch.constant.int 1
  %total = torch.global_slot.get @total : !t
  %same = torch.aten.add_.Tensor %total, %step, %one : !t, !torch.vtensor<[2],f32>, !torch.int -> !t
  return
}
"""


def test_the_functions_of_a_module_share_its_slots():
    module, x = torchsmelt.parse(SLOTS), np.float32([1, 2])
    programs = torchsmelt.compile(module, function=["read", "add"], dimensions={("x", 0): 2})
    programs["add"](x), programs["add"](x)
    assert programs["read"](x).tolist() == [2, 4]
    assert programs["read"].arguments[0].shape == (2,)


def test_smelt_run_saves_lists_and_runs_them(tmp_path):
    (source := tmp_path / "slots.mlir").write_text(SLOTS)
    path = str(tmp_path / "slots.smelt")

    def run(*arguments):
        return CliRunner().invoke(smelt_run, arguments).output

    run(str(source), "--function", "read", "--function", "add", "--save", path)
    assert "entry point add\n  argument step: float32[2]" in run(path, "--list")
    assert "result 0: float32[2] = [0, 0]" in run(path, "--function", "read")
    assert "choose one of read, add with --function" in run(path)
    assert "has no entry point 'write'" in run(path, "--function", "write")


def onnx_file(path, rows, **weights):
    """x @ w + a + b, whose `a` and `b` are equal."""
    nodes = [("MatMul", "xw", "y"), ("Add", "ya", "z"), ("Add", "zb", "r")]
    graph = helper.make_graph(
        [helper.make_node(op, list(inputs), [output]) for op, inputs, output in nodes],
        "layer",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [rows, 8])],
        [helper.make_tensor_value_info("r", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    path.write_bytes(helper.make_model(graph).SerializeToString())
    return path


def test_onnx_files_share_equal_weights_and_can_have_them_replaced(tmp_path):
    w, zero, x = Model().weight.numpy(), np.zeros(1, np.float32), ROWS.numpy()
    sizes = {"many": "rows", "one": 1}
    files = {n: onnx_file(tmp_path / f"{n}.onnx", k, w=w, a=zero, b=zero) for n, k in sizes.items()}
    programs = torchsmelt.compile(files, replaceable="b", dimensions={"rows": 24})
    programs.weights["b"] = zero + 5
    assert_close(programs["many"](x), x @ w + 5)
    assert_close(programs["one"](x=x[:1]), x[:1] @ w + 5)
    assert programs.memory.weight_bytes < 1.1 * w.nbytes


def test_state_of_one_name_must_be_alike():
    (other := Model()).total += 1
    with pytest.raises(CompileError, match=r"share 'model.total', but it starts with different"):
        torchsmelt.compile({"a": entries()["prefill"], "b": method(other, "reorder", ORDER)})


def test_state_may_not_be_part_of_another_entry_points_weight():
    writer, reader = Model(), nn.Linear(8, 2)
    reader.bias.data = writer.total[:2]
    sources = {"a": method(writer, "reorder", ORDER), "b": torch.export.export(reader, (ROWS,))}
    with pytest.raises(CompileError, match="shares part of its memory with bias of b"):
        torchsmelt.compile(sources)


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"function": []}, ValueError, "at least one"),
        ({"function": ["read", "write"]}, CompileError, "no function is named 'write'"),
        ({"dimensions": {"batch": 1}}, CompileError, "no dimension is named 'batch'"),
        ({"donate": {"write": {0: 0}}}, ValueError, "no entry point is named 'write'"),
        ({"precision": "int8", "calibration": [()]}, TypeError, "must be a dict"),
        ({"precision": "int8", "keep_wide": ["head"]}, CompileError, "no layer is named 'head'"),
        ({"replaceable": ["head"]}, CompileError, "no weight is named 'head'"),
    ],
)
def test_wrong_keywords_are_refused(keywords, error, message):
    with pytest.raises(error, match=message):
        torchsmelt.compile(torchsmelt.parse(SLOTS), **{"function": ["read", "add"]} | keywords)


class Adapted(nn.Module):
    def __init__(self):
        super().__init__()
        self.base = nn.Linear(8, 32)
        self.lora = nn.Sequential(nn.Linear(8, 2, bias=False), nn.Linear(2, 32, bias=False))
        nn.init.zeros_(self.lora[1].weight)
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        self.calls += 1
        return self.base(x) + self.lora(x)


@torch.no_grad()
def test_an_adapter_is_swapped_without_compiling(tmp_path):
    first = copy.deepcopy(model := Adapted())
    torchsmelt.compile(torch.export.export(model, (ROWS,)), replaceable="lora").save(tmp_path / "a")
    program = torchsmelt.load(tmp_path / "a")
    plain = program.new_instance()
    assert (set(program.weights), set(program.state)) == (
        {"lora.0.weight", "lora.1.weight"},
        {"calls"},
    )
    adapter = {name: x.normal_() for name, x in model.named_parameters() if "lora" in name}
    program.weights.update(adapter)
    program.state.reset()
    with pytest.raises(ArgumentError, match=r"weight 'lora.1.weight': expected float32\[32, 2\]"):
        program.weights.update(dict.fromkeys(adapter, torch.zeros(2, 8)))
    assert_close(program(ROWS), model(ROWS))
    assert_close(program.new_instance()(ROWS), model(ROWS))
    assert_close(plain(ROWS), first(ROWS))
    program.weights.reset()
    assert_close(program(ROWS), first(ROWS))
