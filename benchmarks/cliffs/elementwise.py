"""Elementary functions, and arithmetic in every dtype."""

import torch
import torch.nn.functional as F
from torch import rand, randn

from .inputs import Workload, integers

_COUNT = 600_000


def _signed(function: object, dtype: torch.dtype = torch.float32, operands: int = 1) -> Workload:
    return lambda: (function, *((rand(_COUNT) * 2 - 1).to(dtype) for _ in range(operands)))


def _positive(function: object, dtype: torch.dtype = torch.float32, operands: int = 1) -> Workload:
    return lambda: (function, *((rand(_COUNT) * 9 + 0.01).to(dtype) for _ in range(operands)))


WORKLOADS: dict[str, Workload] = {
    "acos": _signed(torch.acos),
    "atan": _signed(torch.atan),
    "tan": _signed(torch.tan),
    "sinh": _signed(torch.sinh),
    "asinh": _signed(torch.asinh),
    "erfc": _signed(torch.erfc),
    "erfinv": _signed(torch.erfinv),
    "mish": _signed(F.mish),
    "hypot": _signed(torch.hypot, operands=2),
    "ndtri": lambda: (torch.special.ndtri, rand(_COUNT)),
    "trigamma": _positive(lambda x: torch.polygamma(1, x)),
    "fifth_power": _signed(lambda x: x**5),
    "masks": lambda: (torch.logical_and, *(rand(8 * _COUNT) < 0.5 for _ in "xy")),
    "log10": _positive(torch.log10),
    "lgamma": _positive(torch.lgamma),
    "digamma": _positive(torch.digamma),
    "power": _positive(torch.pow, operands=2),
    "fmod": _positive(torch.fmod, operands=2),
    "floor_divide": _positive(torch.floor_divide, operands=2),
    "log_float64": _positive(torch.log, torch.float64),
    "power_float64": _positive(torch.pow, torch.float64, 2),
    "sin_float64": _positive(torch.sin, torch.float64),
    "tanh_float64": _signed(torch.tanh, torch.float64),
    "erf_float64": _signed(torch.erf, torch.float64),
    "atan2_float64": _signed(torch.atan2, torch.float64, 2),
    "sigmoid_float16": _signed(torch.sigmoid, torch.float16),
    "add_bfloat16": _signed(torch.add, torch.bfloat16, 2),
    "to_bfloat16": _signed(torch.Tensor.bfloat16),
    "to_integers": _signed(lambda x: (x * 1000).long()),
    "divide_integers": lambda: (lambda x: (x // 7, x % 7), integers(10**6, _COUNT)),
    "divide_by_tensor": lambda: (
        torch.remainder,
        integers(10**6, _COUNT),
        integers(99, _COUNT) + 1,
    ),
    "short_rows": lambda: (torch.sub, randn(200_000, 3), randn(3)),
    "complex_product": lambda: (torch.mul, *(randn(_COUNT, dtype=torch.cfloat) for _ in "xy")),
}
