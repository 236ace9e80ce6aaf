"""The `torch-respell-for-hand-off` pass: other words for primitives that torch-mlir lacks."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from operator import sub
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from torchsmelt.dialects import semantics
from torchsmelt.dialects.core import scalars, sizes
from torchsmelt.dialects.operators import checks, factorizations
from torchsmelt.dialects.operators.bare_primitives import BARE, bare_pool
from torchsmelt.dialects.operators.random import normal_by_inversion
from torchsmelt.dialects.operators.scans import doublings
from torchsmelt.dialects.semantics import DType, Number, Size, Tensor, elementwise, where
from torchsmelt.dialects.semantics.definitions import Definition
from torchsmelt.dialects.semantics.primitive_record import Nature, Primitive, TorchCall
from torchsmelt.dialects.semantics.primitives.basic import add_step
from torchsmelt.dialects.semantics.tracing import Variable
from torchsmelt.passes.torch.decomposition.decompose import redefine
from torchsmelt.passes.torch.handoff import ordering
from torchsmelt.passes.torch.handoff.fourier import fourier_by_products


@dataclass(frozen=True)
class RespellPass(ModulePass):
    """Replace the primitives that torch-mlir's back ends lack with ops that they lower.

    Values stay the same, except that `copysign` takes a NaN as positive, and a sum over a window
    may round once more.
    """

    name = "torch-respell-for-hand-off"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        redefine(ctx, op, _FORMULAS)
        redefine(ctx, op, _RESPELLINGS)


def _record_whole(name: str, like: Tensor, *operands: Any) -> Variable:
    arguments = (x.stored() if isinstance(x, Tensor) else x for x in operands)
    return add_step(_WHOLE, (name, *arguments), like.shape, like.dtype)


# It is never evaluated, and only ever written as torch ops, so it is not among `PRIMITIVES`.
_WHOLE = Primitive(_record_whole, semantics.unsupported, TorchCall, (), Nature.COSTLY, None)


def _whole(name: str, *operands: Any, like: Tensor) -> Tensor:
    """The op `name` itself, and not its trace."""
    return Tensor(_WHOLE(name, like, *operands))


def _trunc(x: Tensor) -> Tensor:
    return where(x < 0, x.ceil(), x.floor()) if x.dtype.is_floating_point else x


def _copysign(x: Tensor, sign: Tensor) -> Tensor:
    size, sign = x.to(semantics.result_type(x, sign)).to_float().abs(), sign.to_float()
    return where((sign < 0) | (1 / sign < 0), -size, size)


def _fmod(x: Tensor, divisor: Tensor) -> Tensor:
    dtype = semantics.result_type(x, divisor)
    x, divisor = x.to(dtype), divisor.to(dtype)
    if not dtype.is_floating_point:
        return x - elementwise("truncdiv", x, divisor) * divisor
    # Unlike a quotient, the remainder of two positive floats is exact.
    sizes_alone = [each.abs().expand((x + divisor).shape) for each in (x, divisor)]
    return _copysign(_whole("aten.remainder.Tensor", *sizes_alone, like=sizes_alone[0]), x)


def _rand(shape: list[Size], dtype: DType | None, *_: object) -> Tensor:
    zeros = semantics.full(shape, 0, dtype or semantics.default_float())
    return _whole("aten.uniform", zeros, 0.0, 1.0, None, like=zeros)


def _pad(x: Tensor, amounts: list[Size], value: Number) -> Tensor:
    """TOSA cannot pad by a negative amount, so that is a slice of its own."""
    lows, highs = amounts[-2::-2], amounts[::-2]
    cuts = [[n if (n < 0) is True else 0 for n in side] for side in (lows, highs)]
    x = x.pad(list(map(sub, lows, cuts[0])), list(map(sub, highs, cuts[1])), value)
    for dim, (low, high) in enumerate(zip(*cuts, strict=True), -len(lows)):
        x = x.narrow(dim, -low, x.size(dim) + low + high)
    return x


def _determinant(x: Tensor) -> tuple[Tensor, ...]:
    determinant, *factors = factorizations.det(x)
    return _whole("aten.linalg_det", x, like=determinant), *factors


def _scan(combiner: str, x: Tensor, dim: int) -> Tensor:
    """Each step doubles the reach of every element."""
    totals, identity = x.movedim(dim, -1), scalars.identity(combiner, x.dtype)
    for step in range(doublings(sizes.maximum(x.size(dim) - 1, 0))):
        shift = sizes.minimum(2**step, x.size(dim))
        earlier = totals.pad([shift], [0], identity).narrow(-1, 0, x.size(dim))
        totals = elementwise(combiner, earlier, totals)
    return totals.movedim(-1, dim)


def _pool(combiner: str, x: Tensor, *parameters: list[int]) -> Tensor:
    """Only pools over the last two of four dims are lowered, so take two dims at a time."""
    windows = list(zip(*parameters, strict=True))
    if len(windows) == 1:
        return _pool_images(combiner, x.unsqueeze(-2), [(1, 1, 0, 1), *windows]).squeeze(-2)
    x = _pool_images(combiner, x, windows[-2:])
    for dim, window in enumerate(windows[:-2], -len(windows)):
        x = _pool(combiner, x.movedim(dim, -1), *([n] for n in window)).movedim(-1, dim)
    return x


def _pool_images(combiner: str, x: Tensor, windows: Sequence[tuple[int, ...]]) -> Tensor:
    lead, (window, stride, padding, dilation) = x.shape[:-2], zip(*windows, strict=True)
    x = x if x.ndim == 4 else x.reshape((1, sizes.product(lead), *x.shape[-2:]))
    result = bare_pool(combiner, x, *map(list, (window, stride, padding, dilation)))
    if combiner == "add" and dilation == (1, 1) and x.dtype.is_floating_point:
        options = window, stride, (0, 0), False, True, None
        mean = _whole("aten.avg_pool2d", x.pad(padding, padding), *options, like=result)
        result = mean * math.prod(window)
    return result.reshape((*lead, *result.shape[-2:]))


_FORMULAS: dict[str, Definition] = {
    "smelt.fourier": fourier_by_products,
    "smelt.ranked": ordering.ranked_by_sorting,
    "smelt.count_lesser": ordering.count_lesser_by_sorting,
    "smelt.true_positions": ordering.true_positions_by_counting,
    "aten.randperm": ordering.permutation_by_sorting,
    "aten.randn": lambda shape, dtype, *_: normal_by_inversion(
        shape, dtype or semantics.default_float()
    ),
}
"""These give ops that must be respelled in turn."""

_RESPELLINGS: dict[str, Definition] = {
    "aten.trunc": _trunc,
    "aten.exp2": lambda x: 2 ** Tensor.to_float(x),
    "aten.copysign.Tensor": _copysign,
    "aten.fmod.Tensor": _fmod,
    "aten.constant_pad_nd": _pad,
    "aten.rand": _rand,
    "aten._linalg_det": _determinant,
    # The trace of a check is written as a `runtime.assert`.
    "aten._assert_scalar": checks.assertion,
    "aten.sym_constrain_range": checks.constrain_range,
    "aten.sym_constrain_range_for_size": checks.constrain_size,
    "smelt.scan": _scan,
    "smelt.pool": _pool,
    f"aten.max_pool2d.{BARE}": lambda x, *parameters: _pool("maximum", x, *parameters[:4]),
    f"aten.avg_pool2d.{BARE}": lambda x, *parameters: _pool("add", x, *parameters[:3], [1, 1]),
}
