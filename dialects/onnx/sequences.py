"""Sequences and optionals. Their lengths, and whether they hold a value, must be constants."""

from typing import Any

from torchsmelt.dialects import semantics
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.onnx.operands import read_sizes
from torchsmelt.dialects.onnx.registry import onnx_op
from torchsmelt.dialects.operators import joining
from torchsmelt.dialects.semantics import Size, Tensor, require
from torchsmelt.dialects.semantics.definitions import Definition


def _position(position: int, length: int, last: int) -> int:
    message = f"position {position} is out of range for a sequence of {length}"
    require(-length <= position <= last, message)
    return position + length if position < 0 else position


@onnx_op("SequenceAt")
def sequence_at(sequence: list[Tensor], position: int) -> Tensor:
    return sequence[_position(position, len(sequence), len(sequence) - 1)]


@onnx_op("SequenceInsert")
def sequence_insert(sequence: list[Tensor], x: Tensor, position: int | None = None) -> list[Tensor]:
    length = len(sequence)
    place = length if position is None else _position(position, length, length)
    return [*sequence[:place], x, *sequence[place:]]


@onnx_op("SequenceErase")
def sequence_erase(sequence: list[Tensor], position: int = -1) -> list[Tensor]:
    place = _position(position, len(sequence), len(sequence) - 1)
    return [*sequence[:place], *sequence[place + 1 :]]


@onnx_op("SequenceLength")
def sequence_length(sequence: list[Tensor]) -> Tensor:
    return semantics.as_tensor(len(sequence))


@onnx_op("ConcatFromSequence")
def concat_from_sequence(sequence: list[Tensor], *, axis: int, new_axis: int = 0) -> Tensor:
    return joining.stack(sequence, axis) if new_axis else semantics.concatenate(sequence, axis)


@onnx_op("SplitToSequence")
def split_to_sequence(
    x: Tensor, split: Tensor | None = None, *, axis: int = 0, keepdims: int = 1
) -> list[Tensor]:
    if split is None:
        return joining.split(x, 1, axis) if keepdims else joining.unbind(x, axis)
    if split.ndim == 0:
        return joining.split(x, read_sizes(split)[0], axis)
    return joining.split_with_sizes(x, read_sizes(split), axis)


# `torch-onnx-prepare` puts these in the place of the nodes that read a `SplitToSequence`.


@onnx_op("_SequenceLengthOfSplit")
def count_pieces(
    x: Tensor, split: Tensor | None = None, *, split_axis: int = 0, **_: int
) -> Tensor:
    if split is not None and split.ndim:
        return semantics.as_tensor(split.numel())
    length = 1 if split is None else read_sizes(split)[0]
    require(length >= 1, "the length of a piece must be positive")
    return semantics.as_tensor(sizes.ceildiv(x.size(split_axis), sizes.maximum(length, 1)))


@onnx_op("_SequenceAtOfSplit")
def piece_at(
    x: Tensor,
    position: Size,
    split: Tensor | None = None,
    *,
    split_axis: int = 0,
    split_keepdims: int = 1,
) -> Tensor:
    axis, (count,) = split_axis, read_sizes(count_pieces(x, split, split_axis=split_axis))
    require(sizes.all_of(position >= -count, position < count), "the position is out of range")
    place = semantics.from_front(position, count)
    if split is None:
        return x.narrow(axis, place, 1) if split_keepdims else x.select(axis, place)
    if split.ndim == 0:
        (length,) = read_sizes(split)
        return x.narrow(axis, place * length, sizes.minimum(length, x.size(axis) - place * length))
    if isinstance(place, int) and isinstance(count, int):
        return joining.split_with_sizes(x, read_sizes(split), axis)[place]
    (start,), (length,) = map(read_sizes, (split.narrow(0, 0, place).sum(), split.select(0, place)))
    return x.narrow(axis, start, length)


@onnx_op("_ConcatFromSequenceOfSplit")
def rejoin(
    x: Tensor, *, axis: int, new_axis: int = 0, split_axis: int = 0, split_keepdims: int = 1
) -> Tensor:
    dim = semantics.normalize_dim(split_axis, x.ndim)
    pieces = (x.unsqueeze(dim + 1) if split_keepdims else x).movedim(dim, 0)
    if new_axis:
        return pieces.movedim(0, axis)
    dim = semantics.normalize_dim(axis, pieces.ndim - 1)
    return pieces.movedim(0, dim).flatten(dim, dim + 1)


@onnx_op("Optional")
def optional(value: Any = None, *, type: object = None) -> Any:
    return value


@onnx_op("OptionalHasElement")
def has_element(value: Tensor | list[Tensor] | None = None) -> Tensor:
    return semantics.as_tensor(value is not None)


@onnx_op("OptionalGetElement")
def get_element(value: Tensor | list[Tensor] | None) -> Any:
    require(value is not None, "the optional is empty")
    return value


OPS: dict[str, Definition] = {
    "SequenceEmpty": lambda *, dtype=1: [],
    "SequenceConstruct": lambda *inputs: list(inputs),
}
