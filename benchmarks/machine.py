"""What this machine can do at best, measured with loops that do nothing else."""

import os
import platform
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from timing import one_turn

import torchsmelt
from torchsmelt.backend.vector.machine import host_target
from torchsmelt.dialects.core.arrays import aligned_empty
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.target import TARGETS
from torchsmelt.runtime.processors import thread_count

THREADS = thread_count(None)
_LANES = TARGETS[host_target()].lanes(DType.float32)
_ACCUMULATORS = 12
_STEPS = 1 << 21
_STREAM_BYTES = 1 << 29
_PAIRS = 11

_FMAS = """
    loop.for j < {width} vector {lanes} by {copies} {{
      %x = loop.load %in[j]
      %sum = loop.for k < {steps} serial (%so_far: f32 = %x) -> (f32) {{
        %next = loop.apply muladd(%so_far, %x, %x) : f32
        loop.yield %next
      }}
      loop.store %sum to %out[task * {width} + j]
      loop.yield
    }}"""

_READS = """
    %zero = loop.constant 0.0 : f32
    %sum = loop.for j < {width} vector {lanes} by 4 combine add (%so_far: f32 = %zero) -> (f32) {{
      %x = loop.load %in[task * {width} + j]
      %next = loop.apply add(%so_far, %x) : f32
      loop.yield %next
    }}
    loop.store %sum to %out[task]"""

_COPIES = """
    loop.for j < {width} vector {lanes} by 4 {{
      %x = loop.load %in[task * {width} + j]
      loop.store streaming %x to %out[task * {width} + j]
      loop.yield
    }}"""


@dataclass(frozen=True)
class Limit:
    run: Callable[[], object]
    amount: int
    """The operations done, or bytes read and written, by one run."""

    def beside(self, run: Callable[[], object], amount: int, unit: str) -> list[str]:
        """The rate of `run`, the limit and the share, from the median pair of adjacent turns."""
        pairs = [(amount / one_turn(run), self.amount / one_turn(self.run)) for _ in range(_PAIRS)]
        rate, limit = sorted(pairs, key=lambda pair: pair[0] / pair[1])[_PAIRS // 2]
        return [f"{rate / 1e9:.0f} {unit}", f"{limit / 1e9:.0f}", f"{rate / limit:.0%}"]


def description() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    name = found[1] if found else platform.processor()
    return f"{name} ({host_target()}), {THREADS} of {os.cpu_count()} CPUs"


def fma_limit() -> Limit:
    width = _LANES * _ACCUMULATORS
    body = _FMAS.format(width=width, lanes=_LANES, copies=_ACCUMULATORS, steps=_STEPS)
    return Limit(_on_all_threads(body, width, width * THREADS), 2 * width * _STEPS * THREADS)


def read_limit() -> Limit:
    width = _STREAM_BYTES // 4 // THREADS
    body = _READS.format(width=width, lanes=_LANES)
    return Limit(_on_all_threads(body, width * THREADS, THREADS), 4 * width * THREADS)


def copy_limit() -> Limit:
    """Memory serves reads and writes at once, so a copy moves more bytes a second than a read."""
    width = _STREAM_BYTES // 8 // THREADS
    body, length = _COPIES.format(width=width, lanes=_LANES), width * THREADS
    return Limit(_on_all_threads(body, length, length), 8 * length)


def _on_all_threads(body: str, inputs: int, outputs: int) -> Callable[[], object]:
    source, result = (f"!memory.buffer<[{length}], f32>" for length in (inputs, outputs))
    text = f"""
func.func @main(%in: {source}) -> {result} {{
  %out = memory.alloc : {result}
  loop.launch @kernel(%in) into (%out)
  return %out : {result}
}}
func.func private @kernel(%in: {source}, %out: {result}) {{
  loop.for task < {THREADS} parallel {THREADS} as worker {{{body}
    loop.yield
  }}
  return
}}"""
    data = aligned_empty((inputs,), np.dtype(np.float32))
    data[:] = 0.5
    return partial(torchsmelt.compile(torchsmelt.parse(text), cache_dir=False), data)
