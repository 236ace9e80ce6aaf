"""Writing elementwise ops and constants, with their types, for the passes that narrow."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from xdsl.ir import SSAValue

from torchsmelt.dialects.core.arrays import Array
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.torch import TensorLiteral
from torchsmelt.dialects.torch.types import ValueTensorType
from torchsmelt.passes.general.builder import Builder, ValueLike
from torchsmelt.passes.torch.narrowing.layers import shape_of


class TensorWriter(Builder):
    def like(self, name: str, x: SSAValue, *operands: ValueLike) -> SSAValue:
        """An op whose result has the type of its first operand."""
        return self.emit(name, x, *operands, to=x.type)

    def converted(self, x: SSAValue, *dtypes: DType) -> SSAValue:
        for dtype in dtypes:
            kind = ValueTensorType(shape_of(x), dtype)
            x = self.emit("aten.to.dtype", x, dtype.code, False, False, None, to=kind)
        return x

    def reshaped(self, x: SSAValue, shape: Sequence[int | None]) -> SSAValue:
        kind = ValueTensorType(tuple(shape), cast(ValueTensorType, x.type).dtype)
        return self.emit("aten.view", x, [size or -1 for size in shape], to=kind)

    def constant(self, array: Array, name: str | None = None) -> SSAValue:
        return self.value(TensorLiteral.of(array, name))

    def times_channels(self, x: SSAValue, factors: Array) -> SSAValue:
        """Multiply dim 1 by a constant vector."""
        if np.all(factors == 1):
            return x
        return self.like("aten.mul.Tensor", x, self._along_channels(x, factors))

    def plus_channels(self, x: SSAValue, shifts: Array) -> SSAValue:
        return self.like("aten.add.Tensor", x, self._along_channels(x, shifts), 1)

    def _along_channels(self, x: SSAValue, vector: Array) -> SSAValue:
        return self.constant(vector.astype(np.float32).reshape(-1, *[1] * (len(shape_of(x)) - 2)))

    def extreme(self, name: str, x: SSAValue) -> SSAValue:
        """Reduce all dims but the first, and keep them."""
        first, *others = shape_of(x)
        kind = ValueTensorType((first, *[1] * len(others)), cast(ValueTensorType, x.type).dtype)
        return self.emit(name, x, [*range(1, len(others) + 1)], True, to=kind)
