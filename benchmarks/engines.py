"""The ways to run a module. Each starts from nothing, and gives a call on the example inputs."""

import contextlib
import io
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

import torchsmelt

Inputs = tuple[torch.Tensor, ...]
Run = Callable[[], object]

OURS = "torchsmelt"
_TOLERANCE = 2e-4


def smelt(module: torch.nn.Module, inputs: Inputs, scratch: Path) -> Run:
    program = torchsmelt.compile(torch.export.export(module, inputs), cache_dir=scratch / "smelt")
    return partial(program, *(tensor.numpy() for tensor in inputs))


def eager(module: torch.nn.Module, inputs: Inputs, scratch: Path) -> Run:
    return partial(module, *inputs)


def inductor(module: torch.nn.Module, inputs: Inputs, scratch: Path) -> Run:
    from torch._inductor.utils import fresh_cache

    torch.compiler.reset()
    run = partial(torch.compile(module), *inputs)
    with fresh_cache(dir=str(scratch), delete=False), torch._inductor.config.patch(freezing=True):
        run()
    return run


def onnx_runtime(module: torch.nn.Module, inputs: Inputs, scratch: Path) -> Run:
    run = onnx_runtime_on(exported_to_onnx(module, inputs, scratch))
    return partial(run, *(tensor.numpy() for tensor in inputs))


def exported_to_onnx(module: torch.nn.Module, inputs: Inputs, scratch: Path) -> Path:
    with contextlib.redirect_stdout(io.StringIO()):
        torch.onnx.export(module, inputs, path := scratch / "model.onnx")
    return path


def onnx_runtime_on(path: Path) -> Callable[..., object]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(path, options)
    names = [slot.name for slot in session.get_inputs()]
    return lambda *arrays: session.run(None, dict(zip(names, arrays, strict=True)))[0]


def openvino_on(path: Path, precision: str) -> Callable[..., object]:
    import openvino

    settings = {
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
        "INFERENCE_PRECISION_HINT": precision,
        "PERFORMANCE_HINT": "LATENCY",
    }
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    return lambda *arrays: request.infer(arrays, share_inputs=True, share_outputs=True)[0]


ENGINES = {OURS: smelt, "eager": eager, "Inductor": inductor, "ONNX Runtime": onnx_runtime}


def start(name: str, module: torch.nn.Module, inputs: Inputs) -> Run:
    """An engine that has given its first result."""
    with tempfile.TemporaryDirectory() as scratch:
        run = ENGINES[name](module, inputs, Path(scratch))
        run()
    return run


def require_agreement(name: str, run: Run, expected: torch.Tensor) -> None:
    error = (torch.as_tensor(run()) - expected).abs().max() / expected.abs().max()
    if not error < _TOLERANCE:
        raise AssertionError(f"{name} differs from eager by {error:.1e}")
