import codecs
import gzip
import io
import json
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import safetensors.numpy
from xdsl.dialects.builtin import ModuleOp

from torchsmelt.dialects.diagnostics import CompileError
from torchsmelt.dialects.text import parse, parse_file, read_text, save_weights, to_text, write_text
from torchsmelt.dialects.torch import TensorLiteral, literal, literal_of

WEIGHTS = {
    "layer.0/mask": np.array([True, False, True]),
    "weight": np.arange(200, dtype=np.float64).reshape(10, 20).T,
    "empty": np.zeros((0, 3), np.float16),
}


def module_with(weights):
    return ModuleOp([literal(TensorLiteral.of(array, key)) for key, array in weights.items()])


CLEAN = to_text(module_with(WEIGHTS))
DUMP = "// -----// IR Dump After CSE (cse) //----- //\n"
VARIANTS = {
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": f"// comment\n{CLEAN}".replace("\n", "\r").encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "powershell": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
    "utf-32": CLEAN.encode("utf-32"),
    "tabs": CLEAN.replace("  ", "\t").encode(),
    "pasted from a page": CLEAN.replace("  ", "\xa0\xa0").encode(),
    "colours": CLEAN.replace("torch.vtensor.", "\x1b[1;35mtorch\x1b[0m.vtensor.").encode(),
    "accents": f'// déjà "vu\n{CLEAN}'.encode(),
    "latin-1 accents": f"// déjà\n{CLEAN}".encode("latin-1"),
    "no last newline": CLEAN.rstrip().encode(),
    "a last comment": f"{CLEAN}// {{-# end".encode(),
    "dump": (DUMP + CLEAN).encode(),
    "dumps": f"$ smelt-opt\n{DUMP}module {{\n}}\n\n{DUMP}{CLEAN}".encode(),
    "older dump": f"*** IR Dump After CSE ***\n{CLEAN}".encode(),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_file_reads_as_the_clean_one(tmp_path, variant):
    path = tmp_path / "modèle 1.mlir"
    path.write_bytes(VARIANTS[variant])
    assert to_text(parse_file(path)) == CLEAN
    assert to_text(parse(read_text(path))) == CLEAN


def test_an_empty_file_is_an_empty_module(tmp_path):
    (tmp_path / "empty.mlir").touch()
    assert to_text(parse_file(tmp_path / "empty.mlir")) == "module {\n}\n"


def archive(name):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as file:
        file.writestr(name, "")
    return data.getvalue()


@pytest.mark.parametrize(
    ("contents", "advice"),
    [
        (b"\x08\x0a\x12\x07pytorch", "an ONNX model.*smelt-import"),
        (archive("model/data.pkl"), r"\.pt file.*smelt-import"),
        (pickle.dumps({}), r"\.pt file.*smelt-import"),
        (archive("model/archive_format"), "torch.export archive.*smelt-import"),
        (archive("arr_0.npy"), "--input"),
        (safetensors.numpy.save({"w": np.ones(1)}), "--weights"),
        (b"\x80\x02\0\0\0\0\0\0{}".ljust(648), "--weights"),  # It begins as a pickle does.
        (gzip.compress(b"module {}", mtime=0), "gzip"),
        (b"\x7fELF\x02\x01\x01\x00\x00", "a binary file"),
    ],
    ids=range(9),
)
def test_other_formats_are_named(tmp_path, contents, advice):
    (tmp_path / "model").write_bytes(contents)
    with pytest.raises(CompileError, match=f"model is not MLIR text: .*{advice}"):
        parse_file(tmp_path / "model")


def assert_holds(module, weights):
    for op, array in zip(module.ops, weights.values(), strict=True):
        np.testing.assert_array_equal(literal_of(op.results[0]).array, array, strict=True)


def test_weights_beside_the_text(tmp_path):
    path, module = tmp_path / "weights.safetensors", module_with(WEIGHTS)
    text = to_text(module, resources=False)
    assert '"0x' not in text
    save_weights(module, path)
    assert_holds(module, {key: safetensors.numpy.load_file(path)[key] for key in WEIGHTS})
    mapped = parse(text, weights=path)
    save_weights(mapped, path)
    assert_holds(mapped, WEIGHTS)
    assert to_text(parse(text, weights=path)) == CLEAN


def test_weights_written_by_the_safetensors_package(tmp_path):
    path = tmp_path / "weights.safetensors"
    safetensors.numpy.save_file({k: v.copy() for k, v in WEIGHTS.items()}, path, {"format": "pt"})
    assert_holds(parse(to_text(module_with(WEIGHTS), resources=False), weights=path), WEIGHTS)


def weights_file(dtype="F32", shape=(2,), offsets=(0, 8), key="w"):
    header = json.dumps({key: {"dtype": dtype, "shape": shape, "data_offsets": offsets}}).encode()
    return len(header).to_bytes(8, "little") + header + bytes(8)


@pytest.mark.parametrize(
    ("contents", "complaint"),
    [
        (weights_file(key="other"), "holds no tensor named w"),
        (weights_file(dtype="I32"), r"holds w as \[2\] of si32"),
        (weights_file(shape=(1, 2)), r"holds w as \[1, 2\] of f32"),
        (weights_file()[:-1], "cut short"),
        (weights_file(offsets=(-8, 0)), "bad shape or offset"),
        (weights_file(offsets=None), "header is malformed"),
        (b"module {}", "header is longer than the file"),
        (b"", "not a safetensors file"),
    ],
    ids=range(8),
)
def test_weights_that_do_not_fit_are_refused(tmp_path, contents, complaint):
    (tmp_path / "weights").write_bytes(contents)
    text = to_text(module_with({"w": np.ones(2, np.float32)}), resources=False)
    with pytest.raises(CompileError, match=complaint):
        parse(text, weights=tmp_path / "weights")


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak of memory from /proc")
def test_loading_weights_takes_less_memory_than_their_text(tmp_path):
    weight = np.random.default_rng(0).random(1 << 20, np.float32)
    with (path := tmp_path / "large.mlir").open("wb") as file:
        write_text(module_with({f"w{i}": weight for i in range(12)}), file)
    script = """if True:
        import re, sys, numpy
        from torchsmelt.dialects.text import parse_file
        def peak(): return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
        before = peak()
        parse_file(sys.argv[1])
        print((peak() - before) * 1024)
    """
    growth = int(subprocess.check_output([sys.executable, "-c", script, path]))
    assert growth < path.stat().st_size
