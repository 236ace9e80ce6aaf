"""Timing the workloads on one thread, by CPU time, once their results agree with eager's."""

import importlib
import pkgutil
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

import torchsmelt

from .inputs import Workload

_ROUNDS, _CALLS, _TURN_SECONDS = 3, 5, 0.2


def subjects() -> dict[str, dict[str, Workload]]:
    names = {module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])}
    return {
        name: importlib.import_module(f".{name}", __package__).WORKLOADS
        for name in sorted(names - {"inputs", "runner"})
    }


class Call(torch.nn.Module):
    def __init__(self, function: Callable) -> None:
        super().__init__()
        self.function = function

    def forward(self, *arguments: torch.Tensor) -> object:
        return self.function(*arguments)


def _check(program: Callable, module: Call, arguments: tuple) -> None:
    """Compare the results, and the arguments afterwards, which a workload may write to."""
    outcomes = []
    for run in (program, module):
        copies = tree_map_only(torch.Tensor, torch.clone, arguments)
        outcomes.append(tree_leaves((run(*copies), copies)))
    for ours, eager in zip(*outcomes, strict=True):
        margin = 0.0
        if (eager.is_floating_point() or eager.is_complex()) and eager.numel():
            largest = float(eager.abs().nan_to_num(0, 0, 0).max())
            margin = max(1e-4, 2 * torch.finfo(eager.dtype).eps) * largest
        torch.testing.assert_close(ours, eager, rtol=0, atol=margin, equal_nan=True)


def _best_seconds(run: Callable, arguments: tuple) -> float:
    times: list[float] = []
    while len(times) < _CALLS and sum(times) < _TURN_SECONDS:
        start = time.process_time()
        run(*arguments)
        times.append(time.process_time() - start)
    return min(times)


@torch.no_grad()
def measure(workload: Workload) -> tuple[float, float]:
    """The seconds that a call takes in eager, and compiled."""
    torch.manual_seed(0)
    function, *rest = workload()
    module, arguments = Call(function).eval(), tuple(rest)
    exported = torch.export.export(module, arguments)
    program = torchsmelt.compile(exported, threads=1, cache_dir=False)
    tags = {tag for node in exported.graph.nodes for tag in getattr(node.target, "tags", ())}
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        if torch.Tag.nondeterministic_seeded not in tags:
            _check(program, module, arguments)
        turns = [
            [_best_seconds(run, arguments) for run in (module, program)] for _ in range(_ROUNDS)
        ]
    finally:
        torch.set_num_threads(threads)
    eager, ours = map(min, zip(*turns, strict=True))
    return eager, ours


def summary(name: str, speeds: dict[str, float]) -> list[str]:
    mean, worst = statistics.geometric_mean(speeds.values()), min(speeds, key=speeds.__getitem__)
    return [name, str(len(speeds)), f"{mean:.2f}x", f"{speeds[worst]:.2f}x, `{worst}`"]


def rows() -> Iterator[list[str]]:
    yield ["subject", "workloads", "speed over eager", "worst"]
    every: dict[str, float] = {}
    for subject, workloads in subjects().items():
        seconds = {name: measure(workload) for name, workload in workloads.items()}
        speeds = {name: eager / ours for name, (eager, ours) in seconds.items()}
        every |= speeds
        yield summary(subject, speeds)
    yield summary("all", every)
