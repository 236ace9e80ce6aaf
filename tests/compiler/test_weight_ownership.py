"""A program runs, saves and pickles the weights that it was compiled with, come what may."""

import errno
import os
import pickle
import subprocess
import sys
import tempfile

import numpy as np
import pytest
import torch
from buffer_programs import weighted

import torchsmelt
from torchsmelt.dialects.core.arrays import aligned_copy
from torchsmelt.dialects.text import save_weights
from torchsmelt.dialects.text.output_files import atomic_output
from torchsmelt.dialects.torch.literals.parsing import Blob

SIZES = pytest.mark.parametrize("size", [5000, 5 << 20], ids=["small", "large"])


def ramp(size):
    return aligned_copy(np.arange(size // 8).view(np.uint8))


def with_copies(program, folder):
    program.save(folder / "copy.smelt")
    return program, torchsmelt.load(folder / "copy.smelt"), pickle.loads(pickle.dumps(program))


def fused_step(model):
    model(torch.arange(3)).sum().backward()
    torch.optim.Adam(model.parameters(), lr=0.1, fused=True).step()


MODEL_CHANGES = {
    "in place": lambda model: torch.nn.init.zeros_(model[1].weight),
    "data": lambda model: model[0].weight.data.mul_(2),
    "fused optimiser": fused_step,
    "share_memory": lambda model: model.share_memory(),
    "freed": lambda model: model[0].weight.untyped_storage().resize_(0),
}


@pytest.mark.parametrize("change", MODEL_CHANGES.values(), ids=MODEL_CHANGES)
def test_the_model_may_change(tmp_path, change):
    model = torch.nn.Sequential(torch.nn.Embedding(20_000, 64), torch.nn.Linear(64, 4))
    ids = torch.arange(3)
    expected, program = model(ids).detach(), torchsmelt.compile(torch.export.export(model, (ids,)))
    change(model)
    for each in with_copies(program, tmp_path):
        torch.testing.assert_close(each(ids), expected)


@SIZES
@pytest.mark.parametrize("has_room", [True, False], ids=["", "full disk"])
def test_a_modules_arrays_may_change(tmp_path, monkeypatch, size, has_room):
    def fail():
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    if not has_room:
        monkeypatch.setattr(tempfile, "TemporaryFile", fail)
    weight = ramp(size)
    text = torchsmelt.to_text(torchsmelt.parse(weighted(weight)), resources=False)
    module = torchsmelt.parse(text, weights={"w": Blob(weight.data)})
    program = torchsmelt.compile(module)
    weight[size // 3 + 7] = 99
    for each in with_copies(program, tmp_path):
        np.testing.assert_array_equal(each(), ramp(size))
    np.testing.assert_array_equal(torchsmelt.compile(module)(), weight)


def from_text(path, weight):
    path.write_text(weighted(weight))
    return torchsmelt.compile(path, cache_dir=False)


def from_weights(path, weight):
    save_weights(module := torchsmelt.parse(weighted(weight)), path)
    path.with_suffix(".mlir").write_text(torchsmelt.to_text(module, resources=False))
    return torchsmelt.compile(path.with_suffix(".mlir"), weights=path, cache_dir=False)


def from_saved(path, weight):
    from_text(path, weight).save(path)
    return torchsmelt.load(path, cache_dir=False)


def from_cache(path, weight):
    module = torchsmelt.parse(weighted(weight))
    return [torchsmelt.compile(module, cache_dir=path.parent) for _ in range(2)][-1]


@SIZES
@pytest.mark.parametrize("read", [from_text, from_weights, from_saved, from_cache])
def test_files_may_be_overwritten_truncated_and_deleted(tmp_path, read, size):
    program = read(tmp_path / "file", ramp(size))
    files = list(tmp_path.iterdir())
    for path in files:
        path.write_bytes(bytes(path.stat().st_size))
    np.testing.assert_array_equal(program(), ramp(size))
    for path in files:
        path.write_bytes(b"")
        path.unlink()
    for each in with_copies(program, tmp_path):
        np.testing.assert_array_equal(each(), ramp(size))


@pytest.mark.parametrize("folder", ["/home/año/models/", r"C:\\Users\\ana\\", r"\\\\host\\ana\\"])
def test_locations_are_stored_without_their_folders(tmp_path, folder):
    text = f"""func.func @main(%x: !torch.vtensor<[2],f32>) -> !torch.vtensor<[2],f32> {{
      %y = torch.aten.relu %x : !torch.vtensor<[2],f32> -> !torch.vtensor<[2],f32>
        loc("/block/relu"("{folder}net.py":3:4))
      return %y : !torch.vtensor<[2],f32>
    }}"""
    (tmp_path / "net.mlir").write_text(text, encoding="utf-8")
    program = torchsmelt.compile(tmp_path / "net.mlir")
    program.save(tmp_path / "net.smelt")
    for stored in ((tmp_path / "net.smelt").read_bytes(), pickle.dumps(program)):
        assert tmp_path.name.encode() not in stored
        for location in (b'loc("net.py":3:4)', b'loc("net.mlir":', b'loc("/block/relu"('):
            assert location in stored


@pytest.mark.skipif(os.name != "posix", reason="elsewhere, a draft goes once it is old")
def test_writing_removes_the_drafts_of_killed_writers_only(tmp_path):
    script = (
        "import os, sys; from torchsmelt.dialects.text.output_files import atomic_output\n"
        "with atomic_output(sys.argv[1]): os._exit(9)"
    )
    with atomic_output(tmp_path / "slow") as file:
        assert subprocess.run([sys.executable, "-c", script, tmp_path / "dead"]).returncode == 9
        assert len(list(tmp_path.iterdir())) == 2
        foreign, old = (tmp_path / f".smelt-{number:016x}" for number in (1, 2))
        foreign.touch()
        old.touch()
        os.utime(old, (0, 0))
        with atomic_output(tmp_path / "quick"):
            file.write(b"still here")
    assert {path.name for path in tmp_path.iterdir()} == {"slow", "quick", foreign.name}
    assert (tmp_path / "slow").read_bytes() == b"still here"
