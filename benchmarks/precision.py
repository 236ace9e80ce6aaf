"""Whole models in bf16 and int8, beside OpenVINO and ONNX Runtime, with their errors."""

import statistics
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from engines import OURS, Inputs, exported_to_onnx, onnx_runtime_on, openvino_on
from models import MODELS
from timing import in_turns

import torchsmelt

_CALIBRATION_SAMPLES, _TRIALS = 8, 4

BASELINE = f"{OURS} f32"
Engine = Callable[..., object]


@dataclass(frozen=True)
class Measurement:
    seconds: dict[str, float]
    errors: dict[str, float]

    def speedup(self, precision: str) -> float:
        """A peer in bf16 also stands against ours in int8."""
        rivals = (precision, "bf16")
        peers = (
            x for name, x in self.seconds.items() if OURS not in name and name.endswith(rivals)
        )
        return min(peers) / self.seconds[f"{OURS} {precision}"]


def measure(name: str) -> Measurement:
    torch.manual_seed(0)
    module, batch = MODELS[name](_CALIBRATION_SAMPLES + _TRIALS)
    samples = list(zip(*(tensor.split(1) for tensor in batch), strict=True))
    calibration, trials = samples[:_CALIBRATION_SAMPLES], samples[_CALIBRATION_SAMPLES:]
    compiled = partial(torchsmelt.compile, torch.export.export(module, trials[0]), cache_dir=False)
    with tempfile.TemporaryDirectory() as scratch:
        path = exported_to_onnx(module, trials[0], Path(scratch))
        fixed, best = _quantised(path, calibration)
        engines: dict[str, Engine] = {
            BASELINE: compiled(),
            f"{OURS} bf16": compiled(precision="bf16"),
            "OpenVINO bf16": openvino_on(path, "bf16"),
            f"{OURS} int8": compiled(precision="int8", calibration=calibration),
            "OpenVINO int8": openvino_on(fixed, "f32"),
            "ONNX Runtime int8": onnx_runtime_on(best),
        }
    expected = torch.cat([module(*trial) for trial in trials])
    arrays = [[tensor.numpy() for tensor in trial] for trial in trials]

    def error(run: Engine) -> float:
        found = torch.cat([torch.tensor(run(*trial)) for trial in arrays])
        return float((found - expected).norm() / expected.norm())

    seconds = in_turns({key: partial(run, *arrays[0]) for key, run in engines.items()}, rounds=4)
    return Measurement(seconds, {key: error(run) for key, run in engines.items()})


def _quantised(path: Path, samples: Sequence[Inputs]) -> tuple[Path, Path]:
    """The file with fixed scales, and the one that ONNX Runtime advises for this kind of model."""
    import onnx
    from onnxruntime import quantization

    model = onnx.load(path)
    model.graph.ClearField("value_info")
    onnx.save(model, plain := path.with_stem("plain"))
    names = [slot.name for slot in model.graph.input]
    feeds = ({n: x.numpy() for n, x in zip(names, sample, strict=True)} for sample in samples)

    class Samples(quantization.CalibrationDataReader):
        def get_next(self) -> dict[str, object] | None:
            return next(feeds, None)

    is_transformer = any(node.op_type == "LayerNormalization" for node in model.graph.node)
    options = {"per_channel": True, "extra_options": {"MatMulConstBOnly": True}}
    options["op_types_to_quantize"] = ["MatMul", "Gemm"] if is_transformer else None
    fixed, dynamic, unsigned = (
        *map(path.with_stem, ("fixed", "dynamic")),
        quantization.QuantType.QUInt8,
    )
    quantization.quantize_static(plain, fixed, Samples(), activation_type=unsigned, **options)
    if is_transformer:
        quantization.quantize_dynamic(plain, dynamic, **options)
    return fixed, dynamic if is_transformer else fixed


def rows(measurements: dict[str, Measurement]) -> Iterator[list[str]]:
    engines, precisions = list(next(iter(measurements.values())).seconds), ("bf16", "int8")
    yield ["model", *engines, *(f"{precision} over the fastest peer" for precision in precisions)]
    for name, found in measurements.items():
        cells = (f"{found.seconds[key] * 1e3:.1f} ({found.errors[key]:.0e})" for key in engines)
        yield [name, *cells, *(f"{found.speedup(precision):.2f}x" for precision in precisions)]
    speedups = ([found.speedup(each) for found in measurements.values()] for each in precisions)
    means = (f"{statistics.geometric_mean(each):.2f}x" for each in speedups)
    yield ["geometric mean", *[""] * len(engines), *means]
