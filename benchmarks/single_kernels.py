"""Single kernels beside their peers and the machine's limits, and the cost of a tiny call."""

from collections.abc import Callable, Iterator

import torch
from engines import ENGINES, OURS, Inputs, require_agreement, start
from machine import Limit, copy_limit, fma_limit, read_limit
from timing import in_turns

_WIDTH = 2048
_MATMUL_ROWS = (1, 8, 64, 512, 4096)
_STREAM_SHAPE = (16384, 4096)

_STREAMING: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "softmax": lambda x: x.softmax(-1),
    "layer norm": lambda x: torch.nn.functional.layer_norm(x, x.shape[-1:]),
    "elementwise chain": lambda x: torch.tanh(x * 0.5 + 1).relu() * x,
    "full reduction": lambda x: (x * x).sum(),
    "transpose": lambda x: x.t().contiguous(),
}


class Function(torch.nn.Module):
    def __init__(self, function: Callable[..., torch.Tensor]) -> None:
        super().__init__()
        self.function = function
        self.eval()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.function(x)


def rows() -> Iterator[list[str]]:
    yield ["kernel", *(f"{name} ms" for name in ENGINES), "our rate", "limit", "share"]
    fmas, reads, copies = fma_limit(), read_limit(), copy_limit()
    linear = torch.nn.Linear(_WIDTH, _WIDTH).eval()
    for count in _MATMUL_ROWS:
        inputs = (torch.randn(count, _WIDTH),)
        name = f"matmul {count} x {_WIDTH} x {_WIDTH}"
        yield [name, *_measure(linear, inputs, 2 * count * _WIDTH**2, fmas, "GFLOP/s")]
    x = torch.randn(_STREAM_SHAPE)
    for name, function in _STREAMING.items():
        written = function(x).nbytes
        limit = copies if written == x.nbytes else reads
        yield [name, *_measure(Function(function), (x,), x.nbytes + written, limit, "GB/s")]


def call_rows() -> Iterator[list[str]]:
    module, inputs = Function(lambda x: x + 1), (torch.randn(4),)
    seconds = in_turns({name: start(name, module, inputs) for name in ENGINES})
    yield ["program", *(f"{name} us" for name in ENGINES)]
    yield ["`x + 1` on four floats", *(f"{seconds[name] * 1e6:.1f}" for name in ENGINES)]


def _measure(
    module: torch.nn.Module, inputs: Inputs, amount: int, limit: Limit, unit: str
) -> list[str]:
    runs = {name: start(name, module, inputs) for name in ENGINES}
    require_agreement(OURS, runs[OURS], module(*inputs))
    seconds = in_turns(runs, rounds=3)
    times = (f"{seconds[name] * 1e3:.2f}" for name in ENGINES)
    return [*times, *limit.beside(runs[OURS], amount, unit)]
