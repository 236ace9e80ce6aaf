"""The primitives that no aten op spells exactly.

An aten op with the attribute `smelt.primitive` is read without PyTorch's conventions: nothing is
clamped, no index counts from the end, and an empty dim reduces to the identity. Other tools can
ignore the attribute. The ops named `smelt.*` have no such neighbour.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.scalars import COMBINERS
from torchsmelt.dialects.operators.strided import with_run
from torchsmelt.dialects.semantics import Size, Tensor, composite, pool, primitives, require

BARE = "primitive"
"""The last part of the name under which such a reading is defined."""


@composite(f"aten.slice.Tensor.{BARE}")
def bare_slice(x: Tensor, dim: int, start: Size, end: Size, step: int) -> Tensor:
    require(step > 0, f"the step must be positive, got {step}")
    return x.narrow(dim, start, sizes.ceildiv(end - start, step), step)


@composite(f"aten.slice_scatter.{BARE}")
def bare_slice_scatter(
    x: Tensor, source: Tensor, dim: int, start: Size, end: Size, step: int
) -> Tensor:
    require(x.ndim > 0 and step > 0, "expected a tensor with dims, and a positive step")
    return with_run(x, source, dim, start, sizes.ceildiv(end - start, step), step)


@composite(f"aten.index.Tensor_hacked_twin.{BARE}")
def bare_index(x: Tensor, indices: list[Tensor]) -> Tensor:
    return x.index(indices, wrap=False)


@composite(f"aten.index_put.hacked_twin.{BARE}")
def bare_index_put(x: Tensor, indices: list[Tensor], values: Tensor, accumulate: bool) -> Tensor:
    return x.scatter(indices, values, "add" if accumulate else None, wrap=False)


@composite(f"aten.max_pool2d.{BARE}")
def bare_max_pool(
    x: Tensor,
    window: list[int],
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    ceil_mode: bool,
) -> Tensor:
    require(not ceil_mode, f"an op marked smelt.{BARE} must not have ceil_mode")
    return bare_pool("maximum", x, window, stride, padding, dilation)


@composite(f"aten.avg_pool2d.{BARE}")
def bare_sum_pool(
    x: Tensor, window: list[int], stride: list[int], padding: list[int], *options: int
) -> Tensor:
    message = f"an op marked smelt.{BARE} must have no ceil_mode, count its padding and divide by 1"
    require(options == (False, True, 1), message)
    return bare_pool("add", x, window, stride, padding, [1, 1])


def _bare_extreme(combiner: str, x: Tensor, dim: int, keepdim: bool) -> tuple[Tensor, Tensor]:
    return x.reduce(combiner, dim, keepdim), x.arg_reduce(combiner, dim, keepdim)


def _require_combiner(combiner: str) -> None:
    require(combiner in COMBINERS, f'expected one of {", ".join(COMBINERS)}, got "{combiner}"')


@composite("smelt.pool")
def bare_pool(
    combiner: str,
    x: Tensor,
    window: list[int],
    stride: list[int],
    padding: list[int],
    dilation: list[int],
) -> Tensor:
    _require_combiner(combiner)
    return pool(combiner, x, window, stride, padding, dilation)


@composite("smelt.scan")
def bare_scan(combiner: str, x: Tensor, dim: int) -> Tensor:
    _require_combiner(combiner)
    return x.scan(combiner, dim)


@composite("smelt.scatter")
def bare_scatter(
    x: Tensor, indices: list[Tensor], values: Tensor, combiner: str, wrap: bool
) -> Tensor:
    _require_combiner(combiner)
    return x.scatter(indices, values, combiner, wrap)


@composite("smelt.fourier")
def bare_fourier(x: Tensor, transform: str, length: Size) -> Tensor:
    return Tensor(primitives.fourier(x.stored(), transform, length))


@composite("smelt.lapack")
def bare_lapack(
    floats: Tensor, integers: Tensor, job: str, is_complex: bool, m: Size, n: Size, k: Size
) -> tuple[Tensor, ...]:
    rows = primitives.lapack(floats.stored(), integers.stored(), job, is_complex, m, n, k)
    return tuple(map(Tensor, rows))


COMPOSITES: dict[str, Callable[..., Any]] = {
    f"aten.max.dim.{BARE}": partial(_bare_extreme, "maximum"),
    f"aten.min.dim.{BARE}": partial(_bare_extreme, "minimum"),
}
