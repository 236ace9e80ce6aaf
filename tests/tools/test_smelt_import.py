import subprocess
import zipfile

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from test_torch_mlir_usage import THEIRS, needs_torch_mlir
from torch import nn

import torchsmelt
from torchsmelt.tools.importer import main

X = torch.linspace(-1, 1, 24).reshape(3, 8)


class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(8, 20)

    def forward(self, x):
        y = self.linear(x).relu_()
        return torch.cond(y.sum() > 0, lambda y: y.cummax(1)[0], lambda y: y * 2, (y,))


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    return Gated().requires_grad_(False)


@pytest.fixture(scope="module")
def archive(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("import") / "gated model.pt2"
    rows = {0: torch.export.Dim("rows", min=1)}
    torch.export.save(torch.export.export(model, (X,), dynamic_shapes=(rows,)), path)
    return path


def smelt_import(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def test_the_file_runs_as_the_model_does(model, archive, tmp_path):
    assert smelt_import(archive, "-o", tmp_path / "model.mlir").exit_code == 0
    result = torchsmelt.compile(tmp_path / "model.mlir")(X[:1].numpy())
    np.testing.assert_allclose(result, model(X[:1]), atol=1e-6)


def test_weights_can_stay_beside_the_text(model, archive, tmp_path):
    text, weights = tmp_path / "model.mlir", tmp_path / "model.safetensors"
    assert smelt_import(archive, "-o", text, "--weights", weights).exit_code == 0
    assert "dense_resource<linear.weight>" in text.read_text()
    assert "dialect_resources" not in text.read_text()
    result = torchsmelt.compile(text, weights=weights)(X.numpy())
    np.testing.assert_allclose(result, model(X), atol=1e-6)


def test_places_in_the_python_source_are_kept_on_request(archive):
    assert f'"{__file__}":' in smelt_import(archive, "--mlir-print-debuginfo").stdout


@needs_torch_mlir
def test_torch_mlir_reads_the_text(archive):
    text = smelt_import(archive).stdout
    peer = subprocess.run([THEIRS], input=text, text=True, capture_output=True, check=True)
    assert "torch.bind_symbolic_shape" in peer.stdout


def test_other_files_are_refused_and_leave_the_output_alone(tmp_path):
    output, checkpoint, broken = tmp_path / "out.mlir", tmp_path / "model.pt", tmp_path / "cut.pt2"
    output.write_text("earlier")
    torch.save(Gated().state_dict(), checkpoint)
    with zipfile.ZipFile(broken, "w") as file:
        file.writestr("cut/models/model.json", "{")
    for path, message in ((checkpoint, "not a torch.export archive"), (broken, "cannot read")):
        refusal = smelt_import(path, "-o", output)
        assert (refusal.exit_code, output.read_text()) == (1, "earlier")
        assert message in refusal.stderr
