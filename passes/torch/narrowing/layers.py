"""The products that can be made narrow, and the names by which users know them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import cast

from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue

from torchsmelt.dialects.core.arrays import Array
from torchsmelt.dialects.core.dtypes import DType, computation_dtype
from torchsmelt.dialects.diagnostics import CompileError, Diagnostic, source_name
from torchsmelt.dialects.torch import constant_value, literal_of, op_name
from torchsmelt.dialects.torch.types import ValueTensorType
from torchsmelt.passes.general.builder import ops_in, producer
from torchsmelt.passes.kernel.contractions import FEWEST_COLUMNS
from torchsmelt.passes.torch.interpreter import CannotInterpret, evaluate_constant

_REARRANGING = ("aten.permute", "aten.view", "aten.slice.Tensor", "aten.flip")
_LOOKUPS = ("aten.embedding", "aten.index.Tensor_hacked_twin")
_FEWEST_ROWS_OF_A_TABLE = 4096
"""Smaller ones, such as those of positions, are not worth narrowing."""
_MOST_POSITIONS_WITHOUT_WINOGRAD = 256
_FEWEST_CHANNELS_FOR_WINOGRAD = 16
_MOST_ELEMENTS_IN_CACHE = 1 << 20


@dataclass(frozen=True, eq=False)
class Layer:
    """A matrix product or a convolution by a weight or an argument, or a lookup in a table."""

    op: Operation
    name: str

    weights: Array | None
    """As [groups, filters, channels, taps]. None if they are an argument."""

    is_looked_up: bool = False
    """Whether some lookup, this one or another, takes its filters for the rows of a table."""

    choice: Operation | None = None
    """For a mixture of experts, the slice that picks one of the groups at run time."""

    @property
    def data(self) -> SSAValue:
        """The indices of a lookup, or else the left operand, whose channels are its dim 1."""
        return self.op.operands[self.is_lookup]

    @property
    def is_lookup(self) -> bool:
        return op_name(self.op) in _LOOKUPS

    @property
    def is_f32(self) -> bool:
        """Whether it is more than a product of 16-bit floats, which is computed in f32 too."""
        return self.weights is None or self.weights.dtype == DType.float32.numpy

    @property
    def is_convolution(self) -> bool:
        return op_name(self.op) == "aten.convolution"

    @property
    def is_depthwise(self) -> bool:
        return _is_depthwise(self.op)

    @property
    def suits_winograd(self) -> bool:
        """Whether Winograd's method in f32 takes less than half the time of the direct form."""
        if not self.is_convolution or self.weights is None:
            return False
        steps = [constant_value(x) for n in (3, 5) for x in _elements(self.op.operands[n])]
        batch, _, *pixels = shape_of(self.op.results[0])
        positions = math.prod([batch or 1, *(size or math.inf for size in pixels)])
        groups, filters, channels, _ = self.weights.shape
        return (
            (groups, shape_of(self.op.operands[1])[2:], set(steps)) == (1, (3, 3), {1})
            and min(filters, channels) >= _FEWEST_CHANNELS_FOR_WINOGRAD
            and positions > _MOST_POSITIONS_WITHOUT_WINOGRAD
        )

    def as_operand(self, values: Array) -> Array:
        """An array of the rank of `weights`, in the order of dims that the op takes."""
        if not self.is_convolution:
            return values[0, :, :, 0].T
        window = shape_of(self.op.operands[1])[2:]
        taps = window if values.shape[3] > 1 else (1,) * len(window)
        return values.reshape(-1, values.shape[2], *cast(Sequence[int], taps))


def shape_of(value: SSAValue) -> tuple[int | None, ...]:
    return tuple(cast(ValueTensorType, value.type).shape or ())


def layers_of(function: FuncOp) -> Iterator[Layer]:
    """Memory bounds the time of very thin products and of depthwise convolutions.

    So they are left out, but for the depthwise ones whose input is worth storing narrow.
    """
    for number, op in enumerate(op for op in ops_in(function) if _is_f32_product(op)):
        source = _source(stored := _unwidened(op.operands[1]))
        array = _floats(stored) if literal_of(source) else None
        if array is None and (
            stored is not op.operands[1] or not isinstance(source, BlockArgument)
        ):
            continue
        is_matrix, shape = op_name(op) == "aten.mm", shape_of(op.operands[1])
        groups = 1 if is_matrix else cast(int, constant_value(op.operands[8]))
        filters = shape[1] if is_matrix else shape[0]
        if _is_depthwise(op):
            if not _is_large_and_private(op.operands[0]):
                continue
        elif (filters or math.inf) < FEWEST_COLUMNS * groups:
            continue
        is_looked_up = is_matrix and array is not None and _is_table(source, array.T)
        if array is not None:
            by_filter = array.T if is_matrix else array
            array = by_filter.reshape(groups, len(by_filter) // groups, by_filter.shape[1], -1)
        yield Layer(op, _name(source) or f"product{number}", array, is_looked_up)


def experts_of(function: FuncOp) -> Iterator[Layer]:
    """The products by one of a stack of constant matrices, which is chosen at run time."""
    for number, op in enumerate(op for op in ops_in(function) if _is_f32_product(op)):
        view = producer(_unwidened(op.operands[1]), "aten.view")
        choice = producer(view.operands[0], "aten.slice.Tensor") if view else None
        if choice and constant_value(choice.operands[1]) == 0 and op_name(op) == "aten.mm":
            source = _source(stack := choice.operands[0])
            is_chosen = not isinstance(constant_value(choice.operands[2]), int)
            array = _floats(stack) if is_chosen and literal_of(source) else None
            if array is not None and array.shape[1:] == shape_of(op.operands[1]):
                weights = array.swapaxes(1, 2)[..., None]
                yield Layer(op, _name(source) or f"product{number}", weights, choice=choice)


def tables_of(function: FuncOp) -> Iterator[Layer]:
    """The lookups of rows in large constant matrices, and in those that are a layer's weights."""
    tied = {layer.name for layer in layers_of(function) if layer.is_looked_up}
    for number, op in enumerate(op for op in ops_in(function) if op_name(op) in _LOOKUPS):
        table = op.operands[0]
        if literal_of(table) and (array := _floats(table)) is not None and array.ndim == 2:
            name = _name(table) or f"table{number}"
            is_embedding = op_name(op) == "aten.embedding" or source_name(op).endswith("Gather")
            if array.size and (
                name in tied or (is_embedding and len(array) >= _FEWEST_ROWS_OF_A_TABLE)
            ):
                yield Layer(op, name, array[None, :, :, None], is_looked_up=True)


def padding_of(data: SSAValue) -> Operation | None:
    return producer(data, "aten.constant_pad_nd")


def _is_depthwise(op: Operation) -> bool:
    is_grouped = op_name(op) == "aten.convolution" and constant_value(op.operands[8]) != 1
    return is_grouped and shape_of(op.operands[1])[1] == 1


def _is_large_and_private(data: SSAValue) -> bool:
    """Whether it outgrows the cache, and nothing else would need it stored in f32 as well."""
    stored = padding.operands[0] if (padding := padding_of(data)) else data
    is_private = isinstance(stored, OpResult) and stored.has_one_use() and data.has_one_use()
    count = math.prod(size or 1 for size in shape_of(stored))
    return is_private and count > _MOST_ELEMENTS_IN_CACHE


def _unwidened(value: SSAValue) -> SSAValue:
    return widening.operands[0] if (widening := producer(value, "aten.to.dtype")) else value


def _source(value: SSAValue) -> SSAValue:
    while view := producer(value, *_REARRANGING):
        value = view.operands[0]
    return value


def _is_table(source: SSAValue, filters: Array) -> bool:
    is_read = any(op_name(use.operation) in _LOOKUPS and use.index == 0 for use in source.uses)
    table = _floats(source) if is_read else None
    return table is not None and (table.shape, table.strides) == (filters.shape, filters.strides)


def _name(weight: SSAValue) -> str:
    """The key of an ONNX initialiser is its name after an underscore."""
    literal = literal_of(weight)
    return ((literal and literal.key) or "").removeprefix("_").removesuffix(".weight")


def without_named(layers: Sequence[Layer], patterns: Sequence[str]) -> list[Layer]:
    """A pattern names a layer, or a module with all that it holds. It may have wildcards."""
    kept = set[Layer]()
    for pattern in patterns:
        forms = (pattern.removesuffix(".weight"), f"{pattern}.*")
        found = [layer for layer in layers if any(fnmatchcase(layer.name, f) for f in forms)]
        if not found:
            close = get_close_matches(pattern, [layer.name for layer in layers], 3, 0.3)
            notes = [f"did you mean {name}?" for name in close]
            raise CompileError(Diagnostic(f"no layer is named {pattern!r}", notes=notes))
        kept.update(found)
    return [layer for layer in layers if layer not in kept]


def _is_f32_product(op: Operation) -> bool:
    name = op_name(op)
    if name not in ("aten.mm", "aten.convolution"):
        return False
    kinds = [value.type for value in (*op.operands[:2], *op.results)]
    if not all(isinstance(k, ValueTensorType) and k.shape and 0 not in k.shape for k in kinds):
        return False
    is_plain = name == "aten.mm" or (
        constant_value(op.operands[6]) is False and isinstance(constant_value(op.operands[8]), int)
    )
    return is_plain and cast(ValueTensorType, kinds[0]).dtype is DType.float32


def _floats(value: SSAValue) -> Array | None:
    dtype = cast(ValueTensorType, value.type).dtype
    if dtype is None or computation_dtype(dtype) is not DType.float32:
        return None
    try:
        return cast(Array, evaluate_constant(value))
    except CannotInterpret:
        return None


def _elements(ints: SSAValue) -> Sequence[SSAValue]:
    return ints.op.operands if isinstance(ints, OpResult) else [ints]
