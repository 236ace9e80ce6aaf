"""Whole models beside their peers."""

import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
import transformers
from engines import ENGINES, OURS, Inputs, require_agreement, start
from timing import in_turns


class FirstOutput(torch.nn.Module):
    def __init__(self, model: torch.nn.Module, *keywords: str, **fixed: object) -> None:
        super().__init__()
        self.model, self.keywords, self.fixed = model, keywords, fixed
        self.eval()

    def forward(self, *tensors: torch.Tensor) -> torch.Tensor:
        return self.model(**dict(zip(self.keywords, tensors, strict=True)), **self.fixed)[0]


Workload = tuple[torch.nn.Module, Inputs]


def _classifier(model: torch.nn.Module, batch: int) -> Workload:
    if model.training:
        # Random weights need real batch statistics, or the activations vanish.
        for layer in model.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1.0
        model(torch.randn(4, 3, 224, 224))
    return FirstOutput(model, "pixel_values"), (torch.randn(batch, 3, 224, 224),)


def _pretrained_classifier(name: str) -> Callable[[int], Workload]:
    load = transformers.AutoModelForImageClassification.from_pretrained
    return lambda batch: _classifier(load(name), batch)


def _resnet18(batch: int) -> Workload:
    config = transformers.ResNetConfig(
        depths=[2, 2, 2, 2], hidden_sizes=[64, 128, 256, 512], layer_type="basic", num_labels=1000
    )
    return _classifier(transformers.ResNetForImageClassification(config), batch)


def _mobilenet(batch: int) -> Workload:
    config = transformers.MobileNetV2Config(num_labels=1000)
    return _classifier(transformers.MobileNetV2ForImageClassification(config), batch)


def _minilm(batch: int) -> Workload:
    model = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    tokens = torch.randint(5, 1000, (batch, 128))
    mask = (torch.arange(128) < 112).long().repeat(batch, 1)
    return FirstOutput(model, "input_ids", "attention_mask"), (tokens, mask)


def _distilgpt2(batch: int) -> Workload:
    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    return FirstOutput(model, "input_ids", use_cache=False), (torch.randint(5, 1000, (batch, 64)),)


MODELS: dict[str, Callable[[int], Workload]] = {
    "ResNet-18": _resnet18,
    "ResNet-50": _pretrained_classifier("microsoft/resnet-50"),
    "MobileNetV2": _mobilenet,
    "MiniLM": _minilm,
    "DistilGPT-2": _distilgpt2,
    "ViT-base": _pretrained_classifier("google/vit-base-patch16-224"),
}


@dataclass(frozen=True)
class Measurement:
    seconds: dict[str, float]
    ready: dict[str, float]
    """From the eager module and empty caches to the first result."""

    @property
    def speedup(self) -> float:
        peers = (seconds for name, seconds in self.seconds.items() if name != OURS)
        return min(peers) / self.seconds[OURS]


def measure(name: str, batch: int) -> Measurement:
    torch.manual_seed(0)
    module, inputs = MODELS[name](batch)
    runs, ready = {}, {}
    for engine in ENGINES:
        began = time.perf_counter()
        runs[engine] = start(engine, module, inputs)
        ready[engine] = time.perf_counter() - began
        require_agreement(f"{name} on {engine}", runs[engine], module(*inputs))
    return Measurement(in_turns(runs), ready)


def rows(measurements: dict[str, Measurement]) -> Iterator[list[str]]:
    times = (f"{name} ms" for name in ENGINES)
    yield ["model", *times, "over the fastest peer", "ready in s", "Inductor ready in s"]
    for name, found in measurements.items():
        times = (f"{found.seconds[engine] * 1e3:.1f}" for engine in ENGINES)
        ready = (f"{found.ready[engine]:.1f}" for engine in (OURS, "Inductor"))
        yield [name, *times, f"{found.speedup:.2f}x", *ready]
    mean = statistics.geometric_mean(found.speedup for found in measurements.values())
    yield ["geometric mean", *[""] * len(ENGINES), f"{mean:.2f}x", "", ""]
