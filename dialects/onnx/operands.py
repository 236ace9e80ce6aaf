"""Reading what ONNX passes as small tensors and codes: sizes, axes, numbers and element types."""

from collections.abc import Sequence
from typing import cast

from torchsmelt.dialects import semantics
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.operators.creation import tensor
from torchsmelt.dialects.semantics import DType, Number, Size, Tensor, require
from torchsmelt.dialects.semantics.facts import KnownElement, TensorFact

ELEMENT_TYPES = {
    1: DType.float32,
    2: DType.uint8,
    3: DType.int8,
    4: DType.uint16,
    5: DType.int16,
    6: DType.int32,
    7: DType.int64,
    9: DType.bool,
    10: DType.float16,
    11: DType.float64,
    12: DType.uint32,
    13: DType.uint64,
    14: DType.complex64,
    15: DType.complex128,
    16: DType.bfloat16,
    17: DType.float8_e4m3fn,
    18: DType.float8_e4m3fnuz,
    19: DType.float8_e5m2,
    20: DType.float8_e5m2fnuz,
    21: DType.uint4,
    22: DType.int4,
    23: DType.float4_e2m1fn,
    24: DType.float8_e8m0fnu,
}
"""By the codes of `TensorProto.DataType`."""


def element_type(code: int) -> DType:
    if code not in ELEMENT_TYPES:
        semantics.unsupported(f"the element type with ONNX's code {code} cannot be compiled")
    if not ELEMENT_TYPES[code].is_compilable:
        semantics.unsupported(f"tensors of {ELEMENT_TYPES[code]} cannot be compiled")
    return ELEMENT_TYPES[code]


def known_contents(x: Tensor) -> tuple[KnownElement, ...] | None:
    """The elements of a tiny tensor, if they are constants or symbolic sizes."""
    return cast(TensorFact, x.stored().fact).contents


def read_numbers(x: Tensor) -> list[Number]:
    if contents := known_contents(x):
        return list(map(semantics.number, contents))
    elements = x.flatten()
    return [elements.select(0, i).item() for i in range(semantics.list_length(x.numel()))]


def read_sizes(x: Tensor) -> list[Size]:
    return list(map(semantics.as_size, read_numbers(x)))


def size_vector(values: Sequence[Size]) -> Tensor:
    return tensor(list(map(semantics.number, values)), DType.int64)


def constants(values: Sequence[Size]) -> list[int] | None:
    """The values, unless one is known only at run time."""
    known = [value for value in values if isinstance(value, int)]
    return known if len(known) == len(values) else None


def axis_mask(axes: Sequence[Size], rank: int) -> Tensor:
    """For each dim, whether it is one of axes that are known only at run time."""
    return _matches(axes, rank).any(1)


def spread_over_dims(
    values: Sequence[Size], axes: Sequence[Size] | None, others: Sequence[Size]
) -> list[Size]:
    """A value for each dim: one of `values` for each of `axes`, and that of `others` elsewhere."""
    axes = range(len(others)) if axes is None else axes
    require(len(values) == len(axes), f"expected {len(axes)} values, got {len(values)}")
    if (known := constants(axes)) is None:
        matches = _matches(axes, len(others))
        chosen = semantics.where(matches, size_vector(values), 0).sum(1)
        return read_sizes(semantics.where(matches.any(1), chosen, size_vector(others)))
    semantics.normalize_dims(known, len(others))
    given = {axis % max(len(others), 1): value for axis, value in zip(known, values, strict=True)}
    return [given.get(dim, other) for dim, other in enumerate(others)]


def around_axis(shape: Sequence[Size], axis: Size) -> list[Size]:
    """The number of elements before an axis, along it and after it."""
    if isinstance(axis, int):
        dim = semantics.normalize_dim(axis, len(shape))
        return [
            sizes.product(part) for part in (shape[:dim], shape[dim : dim + 1], shape[dim + 1 :])
        ]
    is_axis = axis_mask([axis], len(shape)).to(DType.int64)
    # The dims before the axis get 0, the axis 1, and those after it 2.
    is_in_part = is_axis.scan("add", 0) * 2 - is_axis == semantics.iota(3, 0, 2)
    return read_sizes(semantics.where(is_in_part, size_vector(shape), 1).prod(1))


def _matches(axes: Sequence[Size], rank: int) -> Tensor:
    """Whether each dim is each of the axes."""
    for axis in axes:
        is_valid = sizes.all_of(axis >= -rank, axis < rank)
        require(is_valid, f"an axis is out of range for a tensor of rank {rank}")
    return (size_vector(axes) + rank) % rank == semantics.iota(rank, 0, 2)


def one_of(name: str, value: str, *choices: str) -> int:
    """The place of an attribute's value among those that it may have."""
    require(value in choices, f"expected `{name}` to be one of {', '.join(choices)}, got {value!r}")
    return choices.index(value)
