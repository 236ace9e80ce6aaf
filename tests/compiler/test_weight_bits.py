"""`weight_bits=`, and tied weights."""

import pickle

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from numba_harness import compile_with_numba
from test_precision import Outlying, error, prepared
from test_schedules import Function
from torch import nn

import torchsmelt
from torchsmelt.passes.torch.narrowing.block_codes import in_blocks
from torchsmelt.tools import run


def language_model(width=64, words=203, dtype=torch.float32):
    """Its output layer is its table."""
    torch.manual_seed(0)
    layers = nn.Embedding(words, width), nn.Linear(width, 320), nn.GELU(), nn.Linear(320, width)
    model = nn.Sequential(*layers, nn.Linear(width, words, bias=False))
    model[4].weight = model[0].weight
    model.to(dtype).requires_grad_(False)
    length = {0: torch.export.Dim("length")}
    return model, torch.export.export(model, (torch.arange(3),), dynamic_shapes=(length,))


@pytest.mark.parametrize(("bits", "most_error"), [(4, 0.13), (8, 0.02)])
def test_weights_take_their_bits_and_are_saved_as_they_are(bits, most_error, tmp_path):
    model, exported = language_model()
    program, every = torchsmelt.compile(exported, weight_bits=bits), torch.arange(203)
    for ids in every, every[-1:], every[:5]:
        assert 1e-3 < error(program(ids), model(ids)) < most_error
    assert program(every[:0]).shape == (0, 203)
    needed = 208 * 64 * 8.5 / 8 + 2 * 320 * 64 * (bits + 0.5) / 8 + 384 * 4
    assert program.memory.weight_bytes < 1.1 * needed
    program.save(path := tmp_path / "narrow.smelt")
    assert path.stat().st_size < needed + 20_000
    for again in torchsmelt.load(path), pickle.loads(pickle.dumps(program)):
        assert torch.equal(again(every), program(every))


@pytest.mark.parametrize(("width", "dtype"), [(50, torch.float32), (64, torch.bfloat16)])
def test_any_depth_and_16_bit_models_on_both_back_ends(width, dtype):
    model, exported = language_model(width, 21, dtype)
    ids = torch.tensor([20, 0])
    found = torchsmelt.compile(exported, weight_bits=4)(ids)
    assert found.dtype == dtype
    assert 0.02 < error(found.float(), model(ids).float()) < 0.15
    assert error(compile_with_numba(exported, weight_bits=4)(ids).float(), found.float()) < 5e-3


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_tied_table_is_held_once_and_still_checked(dtype):
    model, exported = language_model(33, 4001, dtype)
    program, ids = torchsmelt.compile(exported), torch.tensor([4000, 0, 17, 2048])
    assert error(program(ids).float(), model(ids).float()) < 2 * max(torch.finfo(dtype).eps, 1e-6)
    assert program.memory.weight_bytes < 1.2 * sum(p.nbytes for p in model.parameters())
    with pytest.raises(torchsmelt.RunError, match="out of range for a dim of size 4001"):
        program(torch.tensor([4001]))


@pytest.mark.parametrize(("bits", "backend"), [(4, "vector"), (8, "vector"), (4, "numba")])
def test_the_experts_of_a_mixture_are_narrow_too(bits, backend):
    torch.manual_seed(0)
    experts, x = torch.randn(3, 32, 80).bfloat16(), torch.randn(7, 80).bfloat16()
    mixture = Function(lambda x, ends: torch._grouped_mm(x, experts.mT, ends))
    ends = torch.tensor([1, 1, 7], dtype=torch.int32)
    build = compile_with_numba if backend == "numba" else torchsmelt.compile
    program = build(torch.export.export(mixture, (x, ends)), weight_bits=bits)
    assert error(program(x, ends).float(), mixture(x, ends).float()) < 1.6 / 2**bits + 4e-3
    assert program.memory.weight_bytes < 3 * 32 * 96 * (bits + 1) / 8


def test_calibration_favours_the_channels_that_carry_most():
    model, exported, (x, *samples) = prepared(Outlying, 32, 64)
    model.out.weight.data[:, 3] *= 100
    exported = torch.export.export(model, (x,))
    plain, weighed = (
        torchsmelt.compile(exported, weight_bits=4, calibration=c) for c in (None, samples)
    )
    assert error(weighed(x), model(x)) < 0.7 * error(plain(x), model(x))
    assert weighed.accuracy.layers["out"] == pytest.approx(error(weighed(x), model(x)), rel=0.2)


def test_a_table_can_be_kept_wide():
    model, exported = language_model()
    with pytest.warns(UserWarning, match="found no f32 layer"):
        program = torchsmelt.compile(exported, weight_bits=4, keep_wide=["0", "1", "3"])
    torch.testing.assert_close(program(ids := torch.arange(4)), model(ids), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("magnitude", [1e-20, 1, 1e30])
def test_the_chosen_scales_beat_that_of_the_extreme(bits, magnitude):
    unit = np.random.default_rng(0).standard_normal((64, 256), np.float32)
    unit[0] = 0
    codes, scales = in_blocks(unit * np.float32(magnitude), bits)
    blocks, most = unit.reshape(codes.shape), 2 ** (bits - 1) - 1
    assert -most - 1 <= codes.min() < codes.max() <= most
    step = np.abs(blocks).max(-1, keepdims=True, initial=1e-9) / most
    ours, plain = codes * scales.astype(np.float64) / magnitude, np.rint(blocks / step) * step
    assert np.square(ours - blocks).sum() < 0.85 * np.square(plain - blocks).sum()


@pytest.mark.parametrize("poison", [torch.nan, torch.inf])
def test_an_activation_that_is_not_finite_spoils_only_its_row(poison):
    model, x = nn.Linear(64, 8), torch.randn(3, 64)
    x[1, 40], x[2] = poison, 0
    found = torchsmelt.compile(torch.export.export(model, (x,)), weight_bits=8)(x)
    assert found.isfinite().sum(1).tolist() == [8, 0, 8]
    assert torch.equal(found[2], model.bias)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"weight_bits": 3}, "must be 4 or 8, got 3"),
        ({"weight_bits": 4, "precision": "int8"}, "not both"),
    ],
)
def test_bad_keywords_are_refused(keywords, message):
    with pytest.raises(ValueError, match=message):
        torchsmelt.compile(torchsmelt.parse("module {}"), **keywords)


def test_the_flag_of_smelt_run(tmp_path):
    exported = torch.export.export(nn.Linear(64, 8), (torch.ones(2, 64),))
    (path := tmp_path / "layer.mlir").write_text(
        torchsmelt.to_text(torchsmelt.import_model(exported))
    )
    outcome = CliRunner().invoke(run.main, [str(path), "--weight-bits", "4", "--emit", "kernel"])
    assert "dot_si8_ui4" in outcome.output
    both = CliRunner().invoke(run.main, [str(path), "--weight-bits", "4", "--precision", "int8"])
    assert both.exit_code == 1
    assert "not both" in both.output
