import io
import mmap
import subprocess
from pathlib import Path

import numpy as np
import pytest
from peer import TOOL, needs_torch_mlir
from xdsl.dialects.builtin import ArrayAttr, ModuleOp, UnitAttr

import torchsmelt
from torchsmelt.dialects.diagnostics import CompileError
from torchsmelt.dialects.text import parse, parse_contents, parse_file, to_text, write_bytecode
from torchsmelt.dialects.torch import literal_of

DATA = Path(__file__).parent / "data"
MLP = (Path(__file__).parents[2] / "examples" / "mlp.mlir").read_text()
SCALED = """
func.func @main(%x: !torch.vtensor<[2],f32>) -> !torch.vtensor<[2],f32> {
  %w = torch.vtensor.literal(dense_resource<w> : tensor<2xf32>) : !torch.vtensor<[2],f32>
  %b = torch.vtensor.literal(dense<[5.0, 7.0]> : tensor<2xf32>) : !torch.vtensor<[2],f32>
  %y = torch.aten.mul.Tensor %x, %w : !torch.vtensor<[2],f32>, !torch.vtensor<[2],f32> -> !torch.vtensor<[2],f32>
  %z = torch.aten.mul.Tensor %y, %b : !torch.vtensor<[2],f32>, !torch.vtensor<[2],f32> -> !torch.vtensor<[2],f32>
  return %z : !torch.vtensor<[2],f32>
}
{-# dialect_resources: {builtin: {w: "0x040000000000803F00000040"}} #-}
"""  # noqa: E501
TO_CONTRACT = "torch-function-to-torch-backend-pipeline"


def lowered(*passes):
    module = parse(MLP)
    torchsmelt.PassManager([TO_CONTRACT, *passes]).run(module)
    return to_text(module)


TEXTS = {
    # MLIR cannot read an alignment of 64 from a pipe.
    "forms": lambda: (DATA / "every_form.mlir").read_text().replace('"0x40000000', '"0x10000000'),
    "attributes": lambda: (DATA / "every_attribute.mlir").read_text(),
    "linalg": lambda: lowered("torch-backend-to-linalg-on-tensors-backend-pipeline"),
}


def bytecode(module, **options):
    write_bytecode(module, stream := io.BytesIO(), **options)
    return stream.getvalue()


def read(data):
    return parse_contents(data, "model.mlirbc", allow_unregistered=True)


def torch_mlir(data, *flags):
    command = [TOOL, "--allow-unregistered-dialect", *flags]
    result = subprocess.run(command, input=data, capture_output=True)
    assert result.returncode == 0, result.stderr[:2000]
    return result.stdout


@pytest.mark.parametrize(
    "text", [*TEXTS.values(), lambda: lowered("torch-backend-to-loops-pipeline")]
)
def test_a_module_reads_back_with_its_locations(text):
    module = parse(text(), allow_unregistered=True)
    assert to_text(read(bytecode(module)), debuginfo=True) == to_text(module, debuginfo=True)


@needs_torch_mlir
@pytest.mark.parametrize("name", TEXTS)
def test_torch_mlir_reads_ours_as_it_reads_the_text(name):
    text = TEXTS[name]()
    ours = bytecode(parse(text, allow_unregistered=True))
    assert torch_mlir(ours).decode() == torch_mlir(text.encode()).decode()


@needs_torch_mlir
@pytest.mark.parametrize(
    ("name", "version"),
    [*((name, 6) for name in TEXTS), ("linalg", 5), ("linalg", 4), ("forms", 3), ("forms", 0)],
)
def test_we_read_torch_mlirs_as_we_read_its_text(name, version):
    text = TEXTS[name]().encode()
    theirs = torch_mlir(text, "--emit-bytecode", f"--emit-bytecode-version={version}")
    printed = torch_mlir(theirs, "--mlir-print-op-generic", "--mlir-print-debuginfo")
    assert to_text(read(theirs), debuginfo=True) == to_text(read(printed), debuginfo=True)


def test_weights_are_views_of_the_file(tmp_path):
    (path := tmp_path / "model.mlirbc").write_bytes(bytecode(parse(SCALED)))
    for op in list(parse_file(path).ops.first.body.ops)[:2]:
        owner = literal_of(op.results[0]).array
        while isinstance(owner, np.ndarray | memoryview):
            owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
        assert isinstance(owner, mmap.mmap)


@pytest.mark.parametrize("source", [Path, parse_file])
def test_a_program_outlives_its_file(tmp_path, source):
    (path := tmp_path / "model.mlirbc").write_bytes(data := bytecode(parse(SCALED)))
    program = torchsmelt.compile(source(path), cache_dir=False)
    with path.open("r+b") as file:
        file.write(bytes(len(data)))
    assert program(np.float32([3, 1])).tolist() == [15, 14]


def test_resources_can_be_left_out():
    text = to_text(read(bytecode(parse(SCALED), resources=False)))
    assert "dense_resource<w>" in text
    assert "0x" not in text


def test_every_truncation_is_refused():
    data = bytecode(parse(SCALED))
    for length in range(4, len(data)):
        with pytest.raises(CompileError, match=r"model\.mlirbc is damaged or cut short"):
            read(data[:length])


def test_a_newer_version_is_named():
    with pytest.raises(CompileError, match="its version is 7, and we read up to 6"):
        read(b"ML\xefR\x0f" + bytecode(parse(SCALED))[5:])


@pytest.mark.parametrize(("width", "depth", "message"), [(2, 40, "expands"), (1, 100, "nested")])
def test_a_small_file_cannot_hold_a_huge_attribute(width, depth, message):
    attribute = UnitAttr()
    for _ in range(depth):
        attribute = ArrayAttr.new((attribute,) * width)
    with pytest.raises(CompileError, match=message):
        read(bytecode(ModuleOp([], {"test.huge": attribute})))
