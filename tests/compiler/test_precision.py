"""`precision=`, `calibration=` and `keep_wide=`."""

import pickle

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from torch import nn

import torchsmelt
from torchsmelt.tools import run


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU())
        self.mix = nn.Conv2d(32, 32, 3, padding=1, groups=2)
        self.head = nn.Linear(32, 64)

    def forward(self, images):
        x = self.stem(images)
        return self.head((x + self.mix(x)).mean((2, 3)))


class Outlying(nn.Module):
    """One channel is a hundred times as large as the others, as in trained transformers."""

    def __init__(self):
        super().__init__()
        self.register_buffer("gains", torch.ones(64).index_fill(0, torch.tensor(3), 100))
        self.out = nn.Linear(64, 64, bias=False)
        self.out.weight.data[:, 3] /= 100

    def forward(self, x):
        return self.out(x * self.gains)


def prepared(kind, *shape):
    torch.manual_seed(0)
    model, samples = kind().eval().requires_grad_(False), list(torch.randn(5, *shape))
    batch = {0: torch.export.Dim("batch", min=1)}
    return model, torch.export.export(model, (samples[0],), dynamic_shapes=(batch,)), samples


def error(found, expected):
    return float((found - expected).norm() / expected.norm())


@pytest.mark.parametrize(
    ("precision", "is_calibrated", "most_error", "share_of_bytes"),
    [("bf16", False, 4e-3, 0.6), ("int8", False, 2e-2, 0.4), ("int8", True, 2e-2, 0.4)],
)
def test_a_narrow_program_is_small_close_and_saved_as_it_is(
    precision, is_calibrated, most_error, share_of_bytes, tmp_path
):
    model, exported, (x, *samples) = prepared(Residual, 2, 3, 8, 8)
    calibration = samples if is_calibrated else None
    program = torchsmelt.compile(exported, precision=precision, calibration=calibration)
    assert 1e-5 < error(program(x), model(x)) < most_error
    assert program.memory.weight_bytes < share_of_bytes * sum(p.nbytes for p in model.parameters())
    assert (program.accuracy is not None) == is_calibrated
    program.save(tmp_path / "narrow.smelt")
    for again in torchsmelt.load(tmp_path / "narrow.smelt"), pickle.loads(pickle.dumps(program)):
        assert torch.equal(again(x), program(x))


def test_calibration_tames_an_outlying_channel_and_reports_the_error():
    model, exported, (x, *samples) = prepared(Outlying, 32, 64)
    blind = torchsmelt.compile(exported, precision="int8")
    program = torchsmelt.compile(
        exported, precision="int8", calibration=[{"x": s} for s in samples]
    )
    assert error(program(x), model(x)) < error(blind(x), model(x)) / 3
    assert program.accuracy.results["result0"] == pytest.approx(error(program(x), model(x)), 0.2)
    assert program.accuracy.layers["out"] == pytest.approx(error(program(x), model(x)), 0.2)


def test_a_layer_that_would_lose_too_much_stays_wide():
    torch.manual_seed(0)
    model = nn.Linear(64, 8, bias=False).requires_grad_(False)
    model.weight -= model.weight.mean(1, keepdim=True)
    x = torch.randn(16, 64) + 1000
    with pytest.warns(match="no f32 layer to narrow"):
        exported = torch.export.export(model, (x,))
        program = torchsmelt.compile(exported, precision="int8", calibration=[x])
    assert "so it stays in f32" in str(program.accuracy)
    assert error(program(x), model(x)) < 1e-3


def test_named_layers_and_modules_stay_wide():
    _, exported, samples = prepared(Residual, 2, 3, 8, 8)
    options = {"precision": "int8", "calibration": samples}
    program = torchsmelt.compile(exported, keep_wide=["stem", "he*"], **options)
    assert list(program.accuracy.layers) == ["mix"]
    with pytest.raises(torchsmelt.CompileError, match="did you mean head"):
        torchsmelt.compile(exported, keep_wide=["haed"], **options)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"precision": "int4"}, "precision must be one of"),
        ({"keep_wide": ["out"]}, "need a precision"),
        ({"precision": "int8", "calibration": []}, "has no samples"),
        ({"precision": "int8", "calibration": torch.ones(2, 64)}, "must be a list"),
        ({"precision": "int8", "calibration": [torch.ones(2, 3)]}, "sample 0: expected a"),
        ({"precision": "int8", "calibration": [(1, 2)]}, "sample 0: expected 1 arguments"),
    ],
)
def test_mistakes_are_named(options, complaint):
    with pytest.raises((ValueError, TypeError, torchsmelt.CompileError), match=complaint):
        torchsmelt.compile(prepared(Outlying, 2, 64)[1], **options)


def test_smelt_run_takes_the_same_choices(tmp_path):
    _, exported, samples = prepared(Outlying, 32, 64)
    (path := tmp_path / "m.mlir").write_text(torchsmelt.to_text(torchsmelt.import_model(exported)))
    np.savez(sample := tmp_path / "sample.npz", x=samples[0])
    flags = [str(path), "--precision=int8", f"--calibration={sample}"]
    result = CliRunner().invoke(run.main, flags, catch_exceptions=False)
    assert "layer out: error " in result.stdout


def test_torch_compile_takes_bf16():
    model, _, (x, *_) = prepared(Outlying, 32, 64)
    found = torch.compile(model, backend="smelt", options={"precision": "bf16"})(x)
    assert 1e-5 < error(found, model(x)) < 1e-2


@pytest.mark.parametrize("precision", ["bf16", "int8"])
@pytest.mark.parametrize(
    ("side", "keep_wide", "is_rounded"), [(192, [], True), (192, ["2"], False), (64, [], False)]
)
@pytest.mark.filterwarnings("ignore:.*found no f32 layer")
def test_a_large_depthwise_input_is_stored_in_bf16(precision, side, keep_wide, is_rounded):
    torch.manual_seed(0)
    pad, depthwise = nn.ConstantPad2d((0, 1, 0, 1), 0.3), nn.Conv2d(32, 32, 3, 2, groups=32)
    model = nn.Sequential(nn.ReLU(), pad, depthwise).requires_grad_(False)
    x = torch.randn(1, 32, side, side)
    program = torchsmelt.compile(
        torch.export.export(model, (x,)), precision=precision, calibration=[x], keep_wide=keep_wide
    )
    torch.testing.assert_close(program(x), model(x.bfloat16().float() if is_rounded else x))
    assert list(program.accuracy.layers) == ["2"] * is_rounded
