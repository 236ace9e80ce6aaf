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
    import onnxruntime

    with contextlib.redirect_stdout(io.StringIO()):
        torch.onnx.export(module, inputs, scratch / "model.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(scratch / "model.onnx", options)
    feed = {slot.name: x.numpy() for slot, x in zip(session.get_inputs(), inputs, strict=True)}
    return lambda: session.run(None, feed)[0]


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
