"""Ops that make a tensor from numbers. An `empty` tensor holds zeros."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.operators.joining import diagonal_offsets, stack
from torchsmelt.dialects.semantics import (
    DType,
    Number,
    Operand,
    Size,
    Tensor,
    as_size,
    as_tensor,
    as_truth,
    composite,
    default_float,
    full,
    iota,
    is_constant,
    number,
    require,
    result_type,
    where,
)
from torchsmelt.dialects.semantics.promotion import promote_types


@composite("aten.full")
def full_of(shape: list[Size], value: Number, dtype: DType | None = None, *_: object) -> Tensor:
    return full(shape, value, dtype)


@composite("aten.full_like")
def full_like(x: Tensor, value: Number, dtype: DType | None = None, *_: object) -> Tensor:
    return full_of(list(x.shape), value, dtype or x.dtype)


@composite("aten.new_full")
def new_full(
    x: Tensor, shape: list[Size], value: Number, dtype: DType | None = None, *_: object
) -> Tensor:
    return full(shape, value, dtype or x.dtype)


def _filled(value: float, shape: list[Size], dtype: DType | None = None, *_: object) -> Tensor:
    return full_of(shape, value, dtype)


def _filled_like(value: float, x: Tensor, dtype: DType | None = None, *_: object) -> Tensor:
    return full_like(x, value, dtype)


def _new_filled(
    value: float, x: Tensor, shape: list[Size], dtype: DType | None = None, *_: object
) -> Tensor:
    return new_full(x, shape, value, dtype)


@composite("aten.empty_strided", "aten.empty_permuted")
def empty_strided(shape: list[Size], strides: object, dtype: DType | None, *_: object) -> Tensor:
    return full(shape, 0.0, dtype)


@composite("aten.new_empty_strided")
def new_empty_strided(
    x: Tensor, shape: list[Size], strides: object, dtype: DType | None = None, *_: object
) -> Tensor:
    return new_full(x, shape, 0, dtype)


@composite("aten.fill.Scalar", "aten.fill.Tensor", "aten.zero")
def fill(x: Tensor, value: Operand = 0) -> Tensor:
    return full(x.shape, value, x.dtype)


@composite("aten.scalar_tensor")
def scalar_tensor(value: Number, dtype: DType | None = None, *_: object) -> Tensor:
    return as_tensor(value, dtype or default_float())


@composite("prim.NumToTensor.Scalar")
def number_to_tensor(value: Number, declared: DType | None = None) -> Tensor:
    """TorchScript makes a float an f64, and torch-mlir's FX importer declares it an f32."""
    if result_type(value).is_complex:
        return as_tensor(value, declared or DType.complex128)
    if not result_type(value).is_floating_point:
        return as_tensor(value)
    return as_tensor(value, declared if declared is DType.float32 else DType.float64)


@composite("aten.tensor", "aten.tensor.int", "aten.tensor.float", "aten.tensor.bool")
@composite("aten.as_tensor.int", "aten.as_tensor.float", "aten.as_tensor.bool")
def tensor(data: Number | list[Number], dtype: DType | None = None, *_: object) -> Tensor:
    if not isinstance(data, list):
        return as_tensor(data, dtype)
    return stack([tensor(part, dtype) for part in data]) if data else full([0], 0.0, dtype)


@composite("aten._shape_as_tensor")
def shape_as_tensor(x: Tensor) -> Tensor:
    return tensor([number(size) for size in x.shape], DType.int64)


@composite("aten.arange")
def arange(end: Number, dtype: DType | None = None, *_: object) -> Tensor:
    return arange_start_step(0, end, 1, dtype)


@composite("aten.arange.start")
def arange_start(start: Number, end: Number, dtype: DType | None = None, *_: object) -> Tensor:
    return arange_start_step(start, end, 1, dtype)


@composite("aten.arange.start_step")
def arange_start_step(
    start: Number, end: Number, step: Number = 1, dtype: DType | None = None, *_: object
) -> Tensor:
    natural = reduce(promote_types, map(result_type, (start, end, step)), DType.int64)
    if dtype is DType.int64 and natural.is_floating_point:
        start, end, step = (as_tensor(x, dtype).item() for x in (start, end, step))
        natural = dtype
    require(as_truth(step), "the step must not be zero")
    require(as_truth((end - start) * step >= 0), f"steps of {step} do not lead to the end, {end}")
    if natural.is_floating_point:
        steps = as_tensor((end - start) / step, DType.float64).ceil()
        count = as_size(steps.to(DType.int64).item())
    elif isinstance(step, int) and step > 0:
        count = sizes.ceildiv(as_size(end - start), step)
    else:
        count = -(as_size(start - end) // as_size(step))
    dtype = dtype or natural
    if not dtype.is_floating_point and natural.is_floating_point:
        start, step = (as_tensor(x, DType.int64).item() for x in (start, step))
    is_whole = not (dtype.is_floating_point and natural.is_floating_point)
    values = iota(count).to(DType.int64 if is_whole else DType.float64) * step
    return (values if is_constant(start, 0) else values + start).to(dtype)


@composite("prims.iota")
def prims_iota(count: Size, start: Size, step: Size, dtype: DType, *_: object) -> Tensor:
    return (iota(count) * step + start).to(dtype)


_RANGE_OVERLOADS = ("", ".Tensor_Tensor", ".Tensor_Scalar", ".Scalar_Tensor")


def _range_dtype(start: Operand, end: Operand) -> DType:
    return default_float().complex if result_type(start, end).is_complex else default_float()


@composite(*(f"aten.linspace{overload}" for overload in _RANGE_OVERLOADS))
def linspace(
    start: Operand, end: Operand, count: Size, dtype: DType | None = None, *_: object
) -> Tensor:
    dtype = dtype or _range_dtype(start, end)
    if count == 1:
        return full([1], start, dtype)
    start, end = (as_tensor(x, dtype).to(promote_types(dtype, DType.float64)) for x in (start, end))
    step, index = (end - start) / sizes.maximum(count - 1, 1), iota(count)
    # Each half is measured from its own end, so that both ends are met exactly.
    is_early = index < sizes.maximum(count // 2, 1)
    return where(is_early, start + step * index, end - step * (count - 1 - index)).to(dtype)


@composite(*(f"aten.logspace{overload}" for overload in _RANGE_OVERLOADS))
def logspace(
    start: Operand, end: Operand, count: Size, base: Number, dtype: DType | None = None, *_: object
) -> Tensor:
    dtype = dtype or _range_dtype(start, end)
    if count != 1:
        start, end = (as_tensor(x, dtype) for x in (start, end))
    return (base ** linspace(start, end, count, promote_types(dtype, DType.float64))).to(dtype)


@composite("aten.eye")
def square_eye(size: Size, dtype: DType | None = None, *_: object) -> Tensor:
    return eye(size, size, dtype)


@composite("aten.eye.m")
def eye(rows: Size, columns: Size, dtype: DType | None = None, *_: object) -> Tensor:
    return (diagonal_offsets(rows, columns) == 0).to(dtype or default_float())


_FILLERS = {"zeros": 0.0, "ones": 1.0, "empty": 0.0}

COMPOSITES: dict[str, Callable[..., Tensor]] = {
    "aten.zeros": partial(_filled, 0.0),
    "aten._efficientzerotensor": partial(_filled, 0.0),
    "aten.ones": partial(_filled, 1.0),
    "aten.empty.memory_format": partial(_filled, 0.0),
    **{f"aten.{name}_like": partial(_filled_like, value) for name, value in _FILLERS.items()},
    **{f"aten.new_{name}": partial(_new_filled, value) for name, value in _FILLERS.items()},
}
