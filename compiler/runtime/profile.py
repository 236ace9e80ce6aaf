"""The kernel profile: time, FLOP rate and bandwidth of each kernel in a call."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from torchsmelt.dialects.core.arrays import Array
from torchsmelt.runtime.executable import Launch
from torchsmelt.runtime.layout import Layout, evaluate


@dataclass(frozen=True)
class KernelProfile:
    """One kernel's share of one call, summed over its launches."""

    kernel: str

    sources: str
    """The ops of the source program that it computes."""

    launches: float
    seconds: float

    flops: float
    """Zero if it is not known, as when sizes depend on data."""

    nbytes: float
    """The size of the buffers that it is given, whether or not it touches all of each."""


@dataclass(frozen=True)
class Profile:
    """The mean over some calls. Printing it gives a table."""

    kernels: Sequence[KernelProfile]
    """The slowest first."""

    seconds: float
    """A whole call, with copies and Python's share."""

    @classmethod
    def of(
        cls, launches: Sequence[Launch], layout: Layout, timers: Array, calls: int, seconds: float
    ) -> Profile:
        totals: dict[tuple[str, str], Array] = {}
        for launch, (nanoseconds, count) in zip(launches, timers.tolist(), strict=True):
            work = [(evaluate(size, layout.values) or 0) * count for size in launch[2:]]
            share = np.array([count, nanoseconds / 1e9, *work], float) / calls
            totals[launch[:2]] = totals.get(launch[:2], 0) + share
        launched = {key: total for key, total in totals.items() if total[0]}
        kernels = [KernelProfile(*key, *total.tolist()) for key, total in launched.items()]
        return cls(sorted(kernels, key=lambda kernel: -kernel.seconds), seconds / calls)

    def __str__(self) -> str:
        width = max([len("kernel"), *(len(kernel.kernel) for kernel in self.kernels)])
        header = f"{'ms':>9} {'share':>6} {'launches':>8} {'GFLOP/s':>8} {'GB/s':>7}"
        lines = [f"{'kernel':{width}} {header}  source ops"]
        for row in self.kernels:
            rates = _rate(row.flops, row.seconds), _rate(row.nbytes, row.seconds)
            lines.append(
                f"{row.kernel:{width}} {row.seconds * 1e3:9.3f} {row.seconds / self.seconds:6.1%}"
                f" {row.launches:8g} {rates[0]:>8} {rates[1]:>7}  {row.sources}".rstrip()
            )
        inside = sum(kernel.seconds for kernel in self.kernels)
        lines.append(f"{self.seconds * 1e3:.3f} ms a call, {inside * 1e3:.3f} ms of it in kernels")
        return "\n".join(lines)


def _rate(amount: float, seconds: float) -> str:
    return f"{amount / seconds / 1e9:.1f}" if amount and seconds else "-"
