"""A step of training under torch.compile: its time beside eager and Inductor, and its memory."""

import copy
import ctypes
import gc
import re
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from engines import OURS, Inputs
from models import MODELS
from timing import in_turns

BATCHES = {"ResNet-18": 8, "MobileNetV2": 8, "MiniLM": 8, "DistilGPT-2": 4}
_BACKENDS = {OURS: "smelt", "eager": None, "Inductor": "inductor"}
_ROUNDS = 2
_GRADIENT_TOLERANCE = 3e-2
"""Of their norm. A rounding error that flips a ReLU changes a gradient outright."""


class Trainer:
    """A copy of a model, without dropout, that learns a fixed target by AdamW."""

    def __init__(self, model: torch.nn.Module, inputs: Inputs, backend: str | None) -> None:
        self.model, self.inputs = copy.deepcopy(model).train(), inputs
        for layer in self.model.modules():
            if isinstance(layer, torch.nn.Dropout):
                layer.p = 0.0
        self.target = torch.randn(model(*inputs).shape, generator=torch.Generator().manual_seed(0))
        self.optimiser = torch.optim.AdamW(self.model.parameters(), lr=1e-6, fused=True)
        self.run: Callable[..., torch.Tensor] = self.model
        if backend:
            self.run = torch.compile(self.model, backend=backend)

    def step(self) -> None:
        self.optimiser.zero_grad()
        with torch.enable_grad():
            torch.nn.functional.mse_loss(self.run(*self.inputs), self.target).backward()
        self.optimiser.step()

    def gradients(self) -> torch.Tensor:
        return torch.cat([p.grad.flatten() for p in self.model.parameters() if p.grad is not None])

    def peak_bytes(self) -> int:
        """The most that warm steps hold beyond weights and optimiser. It leaves the model eager."""
        _trimmed_bytes()
        Path("/proc/self/clear_refs").write_text("5")  # This resets the peak.
        self.step()
        self.step()
        peak = _status_bytes("VmHWM")
        self.optimiser.zero_grad()
        self.run = self.model
        torch.compiler.reset()
        return peak - _trimmed_bytes()


def _status_bytes(field: str) -> int:
    (kibibytes,) = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) << 10


def _trimmed_bytes() -> int:
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    return _status_bytes("VmRSS")


def _measure(name: str) -> tuple[dict[str, float], list[int]]:
    torch.manual_seed(0)
    model, inputs = MODELS[name](BATCHES[name])
    trainers = {engine: Trainer(model, inputs, backend) for engine, backend in _BACKENDS.items()}
    for trainer in trainers.values():
        trainer.step()
    found, expected = trainers[OURS].gradients(), trainers["eager"].gradients()
    if not (error := (found - expected).norm() / expected.norm()) < _GRADIENT_TOLERANCE:
        raise AssertionError(f"the gradients of {name} differ from eager's by {error:.1e}")
    seconds = in_turns({engine: trainer.step for engine, trainer in trainers.items()}, _ROUNDS)
    return seconds, [trainers[engine].peak_bytes() for engine in (OURS, "eager")]


def rows() -> Iterator[list[str]]:
    times = (f"{engine} ms" for engine in _BACKENDS)
    yield ["model", "batch", *times, "over the faster peer", f"{OURS} MiB", "eager MiB"]
    speedups = []
    for name, batch in BATCHES.items():
        seconds, peaks = _measure(name)
        speedups.append(min(seconds["eager"], seconds["Inductor"]) / seconds[OURS])
        times = (f"{each * 1e3:.0f}" for each in seconds.values())
        yield [name, str(batch), *times, f"{speedups[-1]:.2f}x", *(str(n >> 20) for n in peaks)]
    yield ["geometric mean", *[""] * 4, f"{statistics.geometric_mean(speedups):.2f}x", "", ""]
