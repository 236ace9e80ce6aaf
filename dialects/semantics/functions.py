"""Functions on traced tensors: factories, concatenation, loops, convolution and pooling."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from torchsmelt.dialects.core import scalars, sizes
from torchsmelt.dialects.core.dtypes import DType, computation_dtype
from torchsmelt.dialects.core.sizes import Size, format_sizes
from torchsmelt.dialects.semantics import primitives
from torchsmelt.dialects.semantics.promotion import promote_types
from torchsmelt.dialects.semantics.shapes import normalize_dim, with_size
from torchsmelt.dialects.semantics.tensor import (
    Operand,
    Tensor,
    as_tensor,
    complex_of,
    held_alike,
    require_same_dtype,
)
from torchsmelt.dialects.semantics.tracing import Variable, require


def full(shape: Iterable[Size], value: Operand, dtype: DType | None = None) -> Tensor:
    return as_tensor(value, dtype).expand(shape)


def literal(values: Any, dtype: DType) -> Tensor:
    """A tensor of constants, from a numpy array or nested lists."""
    return Tensor(primitives.literal(scalars.convert(np.asarray(values), dtype)))


def iota(count: Size, dim: int = 0, rank: int = 1) -> Tensor:
    """The int64 values from 0 up to `count`, laid along `dim` of `rank` dims."""
    shape = with_size((1,) * rank, normalize_dim(dim, rank), count)
    return Tensor(primitives.iota(count)).reshape(shape)


def uniform(shape: Iterable[Size], dtype: DType) -> Tensor:
    """Random values in [0, 1), in the dtype in which arithmetic on `dtype` is done."""
    return Tensor(primitives.uniform(tuple(shape), computation_dtype(dtype)))


def concatenate(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    require(len(tensors) > 0, "expected at least one tensor")
    require(tensors[0].ndim > 0, "0-d tensors cannot be concatenated")
    dtype = reduce(promote_types, (x.dtype for x in tensors))
    parts = held_alike([x.to(dtype) for x in tensors])
    return Tensor(primitives.concatenate(parts, normalize_dim(dim, tensors[0].ndim)), dtype)


def as_pairs(z: Tensor) -> Tensor:
    """A real tensor with one more dim, which holds the real and the imaginary part."""
    return concatenate([z.real.unsqueeze(-1), z.imag.unsqueeze(-1)], -1)


def from_pairs(x: Tensor) -> Tensor:
    """The inverse of `as_pairs`."""
    message = f"expected a last dim of size 2, got the shape {format_sizes(x.shape)}"
    require(x.ndim > 0 and sizes.equal(x.shape[-1], 2), message)
    return complex_of(x.select(-1, 0), x.select(-1, 1))


def loop(count: Size, body: Callable[..., Sequence[Tensor]], *first: Tensor) -> list[Tensor]:
    """Repeat `tensors = body(index, *tensors)` for each index below `count`. It is traced once.

    The tensors must keep their shapes and dtypes. A 16-bit float is rounded after each turn.
    """

    def turn(index: Size, *carried: Variable) -> list[Variable]:
        results = body(index, *map(Tensor, carried))
        require(len(results) == len(first), f"a loop must carry {len(first)} tensors to its end")
        for old, new in zip(first, results, strict=True):
            require_same_dtype(old, new)
            fits = old.ndim == new.ndim and sizes.all_of(*map(sizes.equal, old.shape, new.shape))
            shapes = f"{format_sizes(old.shape)} to {format_sizes(new.shape)}"
            require(fits, f"a tensor that a loop carries changes its shape from {shapes}")
        return [new.reshape(old.shape).stored() for old, new in zip(first, results, strict=True)]

    held = tuple(x.stored() for x in first)
    if count in (0, 1):
        return list(map(Tensor, turn(0, *held) if count else held))
    return list(map(Tensor, primitives.loop(count, turn, held)))


def convolve(
    x: Tensor,
    weight: Tensor,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    groups: int = 1,
) -> Tensor:
    """A batched convolution over one to three dims, with one parameter for each."""
    require_same_dtype(x, weight)
    require(x.dtype is not DType.bool, "tensors of bools cannot be convolved")
    parameters = tuple(stride), tuple(padding), tuple(dilation)
    result = primitives.convolution(x.widened(), weight.widened(), *parameters, groups)
    return Tensor(result, x.dtype)


def pool(
    combiner: str,
    x: Tensor,
    window: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
) -> Tensor:
    """Combine each whole window over the trailing dims, padded with the combiner's identity."""
    parameters = tuple(window), tuple(stride), tuple(padding), tuple(dilation)
    return Tensor(primitives.pool(combiner, x.widened(), *parameters), x.dtype)
