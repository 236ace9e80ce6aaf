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
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.diagnostics import CompileError, Diagnostic
from torchsmelt.dialects.torch import constant_value, literal_of, op_name
from torchsmelt.dialects.torch.types import ValueTensorType
from torchsmelt.passes.general.builder import ops_in, producer
from torchsmelt.passes.kernel.contractions import FEWEST_COLUMNS
from torchsmelt.passes.torch.interpreter import CannotInterpret, evaluate_constant

_REARRANGING = ("aten.permute", "aten.view", "aten.slice.Tensor", "aten.flip")
_MOST_POSITIONS_WITHOUT_WINOGRAD = 256
_FEWEST_CHANNELS_FOR_WINOGRAD = 16


@dataclass(frozen=True, eq=False)
class Layer:
    """A matrix product or a convolution, whose right operand is a weight or an argument."""

    op: Operation
    name: str

    weights: Array | None
    """As [groups, filters, channels, taps]. None if they are an argument."""

    @property
    def data(self) -> SSAValue:
        """The left operand, whose channels are its dim 1."""
        return self.op.operands[0]

    @property
    def is_convolution(self) -> bool:
        return op_name(self.op) == "aten.convolution"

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
    """Depthwise convolutions and very thin products are left out: memory bounds their time."""
    for number, op in enumerate(op for op in ops_in(function) if _is_f32_product(op)):
        source = op.operands[1]
        while view := producer(source, *_REARRANGING):
            source = view.operands[0]
        literal, array = (
            literal_of(source),
            _constant(op.operands[1]) if literal_of(source) else None,
        )
        if array is None and not isinstance(source, BlockArgument):
            continue
        is_matrix, shape = op_name(op) == "aten.mm", shape_of(op.operands[1])
        groups = 1 if is_matrix else cast(int, constant_value(op.operands[8]))
        filters, channels = shape[::-1] if is_matrix else shape[:2]
        if (filters or math.inf) < FEWEST_COLUMNS * groups or (groups > 1 and channels == 1):
            continue
        if array is not None:
            by_filter = array.T if is_matrix else array
            array = by_filter.reshape(groups, len(by_filter) // groups, by_filter.shape[1], -1)
        # The key of an ONNX initialiser is its name after an underscore.
        key = (literal and literal.key) or f"product{number}"
        yield Layer(op, key.removeprefix("_").removesuffix(".weight"), array)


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


def _constant(value: SSAValue) -> Array | None:
    try:
        return cast(Array, evaluate_constant(value))
    except CannotInterpret:
        return None


def _elements(ints: SSAValue) -> Sequence[SSAValue]:
    return ints.op.operands if isinstance(ints, OpResult) else [ints]
