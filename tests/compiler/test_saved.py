"""Programs in files."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch
from buffer_programs import ACCUMULATE, compiled

import torchsmelt
from torchsmelt import CompileError

ONES = np.ones((1, 4), np.float32)
VERSION_1 = Path(__file__).with_name("version-1.smelt")


class RunningSum(torch.nn.Module):
    """The module behind the version-1 file, which was saved after one call on a row of ones."""

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.arange(80.0).reshape(4, 20))
        self.register_buffer("total", torch.zeros(20))

    def forward(self, x):
        self.total += (x @ self.weight).sum(0)
        return {"total": self.total * 1, "positive": x > 0}


def export_running_sum():
    rows = {0: torch.export.Dim("rows", min=1)}
    return torch.export.export(RunningSum(), (torch.ones(2, 4),), dynamic_shapes=[rows])


@pytest.fixture
def saved(tmp_path):
    program, path = compiled(ACCUMULATE, pre_alloc=False), tmp_path / "año 1.smelt"
    program(ONES)
    program.save(path)
    return path


def test_state_and_options_are_kept(saved):
    program = torchsmelt.load(saved)
    assert program(ONES).tolist() == [[12, 14, 16, 18]]
    assert program.memory.arena_bytes == 0
    program.save(saved)
    again = torchsmelt.load(saved)
    assert again(ONES).tolist() == [[13, 16, 19, 22]]
    again.state.reset()
    assert again(ONES).tolist() == [[11, 12, 13, 14]]


def test_the_file_is_safetensors_with_torch_level_ir(tmp_path):
    (program := torchsmelt.compile(export_running_sum()))(ONES)
    program.save(tmp_path / "sum.smelt")
    tensors = safetensors.numpy.load_file(tmp_path / "sum.smelt")
    assert json.loads(tensors["torchsmelt/manifest"].tobytes())["version"] == 1
    assert b"torch.aten.matmul" in tensors["torchsmelt/ir"].tobytes()
    np.testing.assert_array_equal(tensors["weight/weight"], np.arange(80).reshape(4, 20))
    np.testing.assert_array_equal(tensors["state/total"], np.arange(80).reshape(4, 20).sum(0))


def test_an_empty_cache_takes_no_room(tmp_path):
    (model := RunningSum()).total = torch.full((5000, 20), -0.0)
    program = torchsmelt.compile(torch.export.export(model, (torch.ones(1, 4),)))
    program.save(path := tmp_path / "sum.smelt")
    assert max(path.stat().st_size, len(pickle.dumps(program))) < 10_000
    assert torchsmelt.load(path).state["total"].tobytes() == model.total.numpy().tobytes()


def test_a_version_1_file_runs_without_torch():
    script = (
        "import sys; sys.modules['torch'] = None\n"
        "import numpy, torchsmelt\n"
        "print(torchsmelt.load(sys.argv[1])(numpy.full((3, 4), 2, 'f4'))['total'].tolist())"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, VERSION_1])
    model = RunningSum()
    model(torch.ones(1, 4))
    assert json.loads(printed) == model(torch.full((3, 4), 2.0))["total"].tolist()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda contents: b"", "not a saved program"),
        (lambda contents: pickle.dumps(1), "not a saved program"),
        (lambda contents: contents[:-10], "cut short"),
        (lambda contents: contents.replace(b"\0\0\x30\x41", b"\0\0\x30\x42"), "checksum"),
        (lambda contents: contents.replace(b"loop.store", b"loop.stare"), "checksum"),
        (lambda contents: contents.replace(b'"options"', b'"opinion"'), "manifest is malformed"),
        (lambda contents: contents.replace(b'"version": 1', b'"version": 7'), "in version 7"),
        (lambda contents: contents.replace(b'"fuse"', b'"fizz"'), "later torchsmelt: fizz"),
        (lambda contents: contents.replace(b'"F32"', b'"I32"'), "si32|int32"),
    ],
)
def test_a_damaged_file_is_refused(saved, damage, message):
    saved.write_bytes(damage(saved.read_bytes()))
    with pytest.raises(CompileError, match=message):
        torchsmelt.load(saved)


def test_compile_points_to_load(saved):
    with pytest.raises(CompileError, match=r"read it with torchsmelt\.load"):
        torchsmelt.compile(saved)
    with pytest.raises(CompileError, match="it is a saved program"):
        torchsmelt.parse_file(saved)


def test_buffers_are_saved_as_they_were_compiled():
    norm, x = torch.nn.BatchNorm1d(32).eval(), torch.linspace(0, 9, 64).view(2, 32)
    program = torchsmelt.compile(torch.export.export(norm, (x,)))
    expected = norm(x)
    norm.train()(x)
    torch.testing.assert_close(pickle.loads(pickle.dumps(program))(x), expected)
