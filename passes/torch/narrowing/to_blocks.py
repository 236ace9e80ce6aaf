"""The `torch-narrow-weights` pass."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from torchsmelt.dialects.core.arrays import Array
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.torch.types import ValueTensorType
from torchsmelt.passes.general.builder import retype
from torchsmelt.passes.torch.narrowing.block_codes import BLOCK, LEAST_STEP, BlockCodes, in_blocks
from torchsmelt.passes.torch.narrowing.calibration import Seen
from torchsmelt.passes.torch.narrowing.layers import (
    Layer,
    experts_of,
    layers_of,
    shape_of,
    tables_of,
)
from torchsmelt.passes.torch.narrowing.narrow import NarrowingPass, NarrowOperands
from torchsmelt.passes.torch.narrowing.writing import TensorWriter

_TABLE_BITS = 8
"""A lookup reads too little for its width to matter, and a tied output layer loses most at 4."""
_LEVELS = 127


@dataclass(frozen=True)
class NarrowWeightsPass(NarrowingPass):
    """Quantise the weights of each matrix product, and each large table, in blocks of 32.

    It works within the backend contract. A block has the scale that gives the least error, which
    with calibration is weighed by what each channel carries. Activations become int8 in the same
    blocks, at run time. A table keeps 8 bits, and so does a layer that shares it.
    """

    name = "torch-narrow-weights"

    bits: int = 8
    """4 or 8."""

    most_error = 0.3
    """Four bits lose a tenth in any layer."""

    def __post_init__(self) -> None:
        if self.bits not in (4, 8):
            raise ValueError(f"bits must be 4 or 8, not {self.bits}")

    def layers(self, function: FuncOp) -> Iterator[Layer]:
        yield from layers_of(function)
        yield from experts_of(function)
        yield from tables_of(function)

    def takes(self, layer: Layer) -> bool:
        if layer.weights is None or layer.is_convolution or layer.weights.shape[2] < BLOCK:
            return False
        return bool(np.isfinite(layer.weights).all())

    def operands(
        self, out: TensorWriter, layers: Sequence[Layer], seen: Seen | None
    ) -> NarrowOperands:
        x, depth = layers[0].data, cast(Array, layers[0].weights).shape[2]
        data = x if layers[0].is_lookup else _activations(out, x, depth)
        energies = np.square(seen.rows).mean(0) if seen else None
        return NarrowOperands(data, [self._weights(out, layer, energies) for layer in layers], None)

    def _weights(self, out: TensorWriter, layer: Layer, energies: Array | None) -> SSAValue:
        groups, rows, depth, _ = (stack := cast(Array, layer.weights)).shape
        matrix = stack.reshape(groups * rows, depth)
        bits, energies = (_TABLE_BITS, None) if layer.is_looked_up else (self.bits, energies)
        blocks = _dequantised(out, in_blocks(matrix, bits, energies), bits, layer.name)
        weights = _without_blocks(out, blocks)
        if layer.is_lookup:
            kind = ValueTensorType((rows, depth), DType.float32)
            table = out.emit("aten.slice.Tensor", weights, 1, 0, depth, 1, to=kind)
            return table if matrix.itemsize == 4 else out.converted(table, DType[matrix.dtype.name])
        if layer.choice:
            out.move_to(layer.op)
            chosen, shape = layer.choice.clone(), (rows, shape_of(weights)[1])
            chosen.operands[0] = out.reshaped(weights, (groups, *shape))
            retype(chosen.results[0], ValueTensorType((1, *shape), DType.float32))
            weights = out.reshaped(out.insert(chosen)[0], shape)
        kind = ValueTensorType(shape_of(weights)[::-1], DType.float32)
        return out.emit("aten.permute", weights, [1, 0], to=kind)


def _dequantised(out: TensorWriter, blocks: BlockCodes, bits: int, name: str) -> SSAValue:
    if bits == 8:
        codes = out.converted(out.constant(blocks.codes, f"{name}.int8"), DType.float32)
    else:
        # A byte holds a code from each half of its block, so that one shift unpacks sixteen.
        low, high = np.split((blocks.codes + 8).astype(np.uint8)[:, :, None], 2, -1)
        packed = out.constant(low | high << 4, f"{name}.int4")
        kind = ValueTensorType((*low.shape[:2], 2, BLOCK // 2), DType.uint8)
        shifts = out.constant(np.array([[0], [4]], np.uint8))
        shifted = out.emit("aten.bitwise_right_shift.Tensor", packed, shifts, to=kind)
        nibbles = out.converted(out.like("aten.bitwise_and.Scalar", shifted, 15), DType.float32)
        codes = out.reshaped(out.like("aten.sub.Scalar", nibbles, 8, 1), blocks.codes.shape)
    scales = out.converted(out.constant(blocks.scales, f"{name}.scale"), DType.float32)
    return out.like("aten.mul.Tensor", codes, scales)


def _activations(out: TensorWriter, x: SSAValue, depth: int) -> SSAValue:
    rows, count = shape_of(x)[0], -(-depth // BLOCK)
    if padding := -depth % BLOCK:
        kind = ValueTensorType((rows, depth + padding), DType.float32)
        x = out.emit("aten.constant_pad_nd", x, [0, padding], 0, to=kind)
    blocks = out.reshaped(x, (rows, count, BLOCK))
    kind = ValueTensorType((rows, count, 1), DType.float32)
    largest = out.emit("aten.amax", out.like("aten.abs", blocks), [2], True, to=kind)
    step = out.like("aten.clamp_min", out.like("aten.mul.Scalar", largest, 1 / _LEVELS), LEAST_STEP)
    codes = out.like("aten.round", out.like("aten.div.Tensor", blocks, step))
    wide = out.converted(codes, DType.int8, DType.float32)
    return _without_blocks(out, out.like("aten.mul.Tensor", wide, step))


def _without_blocks(out: TensorWriter, x: SSAValue) -> SSAValue:
    rows, count, _ = shape_of(x)
    return out.reshaped(x, (rows, cast(int, count) * BLOCK))
