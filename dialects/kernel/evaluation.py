"""Running a stage of constant sizes on numpy arrays."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from functools import reduce
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from torchsmelt.dialects.core import scalars, sizes
from torchsmelt.dialects.core.arrays import Array
from torchsmelt.dialects.core.dots import DOTS
from torchsmelt.dialects.core.sizes import Size
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.expressions import Expression
from torchsmelt.dialects.kernel.stages import Stage, extent, volume

_POINTS_AT_ONCE = 1 << 19
"""Few enough for temporaries to stay in cache, and enough to hide Python's overhead."""

_SIZE_OPERATIONS: dict[str, Any] = {
    "add": np.add,
    "mul": np.multiply,
    "floordiv": np.floor_divide,
    "min": np.minimum,
    "max": np.maximum,
}


class OutOfRange(Exception):
    """A check in the stage failed, or a store missed its tensor."""


def run_stage(stage: Stage, tensors: Mapping[ex.TensorRef, Array], workers: Executor) -> None:
    """Make the stores of a stage with no ordered axes. `tensors` are flat, outputs included."""
    whole = [range(int(extent(axis))) for axis in (*stage.axes, *stage.reduced)]
    step = max(1, _POINTS_AT_ONCE // max(1, int(volume((*stage.axes[1:], *stage.reduced)))))
    if not stage.axes or step >= len(whole[0]) or ex.factors(stage.reduction):
        _Box(stage, whole, tensors).store()
        return
    boxes = (_Box(stage, [whole[0][i : i + step], *whole[1:]], tensors) for i in whole[0][::step])
    list(workers.map(_Box.store, boxes))


class _Box:
    """A stage over a range of each axis. Every array has a dimension for each axis."""

    def __init__(
        self, stage: Stage, ranges: Sequence[range], tensors: Mapping[ex.TensorRef, Array]
    ):
        self.stage = stage
        self.tensors = tensors
        self.ranges = dict(zip((*stage.axes, *stage.reduced), ranges, strict=True))
        self.indices = dict(zip(self.ranges, np.ix_(*map(np.array, ranges)), strict=True))
        self.values: dict[Expression, Array] = {}

    def store(self) -> None:
        for target, value in self.stage.stores:
            window = self._window(target)
            if window is not None:
                window[...] = self._value(value)
            else:
                parts = self._offsets(target), self._holds(target), self._value(value)
                offsets, kept, data = np.broadcast_arrays(*parts)
                flat, offsets = self.tensors[target.tensor], offsets[kept]
                if offsets.min(initial=0) < 0 or offsets.max(initial=-1) >= flat.size:
                    raise OutOfRange
                flat[offsets] = data[kept]

    def _value(self, node: Expression) -> Array:
        if node not in self.values:
            array = self._compute(node)
            self.values[node] = array.reshape((1,) * (len(self.ranges) - array.ndim) + array.shape)
        return self.values[node]

    def _compute(self, node: Expression) -> Array:
        match node:
            case ex.Constant():
                return np.array(node.number).astype(node.dtype.numpy)
            case ex.Index():
                return self._size(node.size)
            case ex.Apply(function="convert"):
                return scalars.convert(self._value(node.arguments[0]), node.dtype)
            case ex.Apply(function="bitcast"):
                return self._value(node.arguments[0]).view(node.dtype.numpy)
            case ex.Apply(function="pack"):
                return scalars.pack(node.dtype, *map(self._value, node.arguments))
            case ex.Apply(function=name) if name in DOTS:
                return scalars.evaluate_dot(DOTS[name], *map(self._value, node.arguments))
            case ex.Apply():
                return scalars.evaluate(node.function, *map(self._value, node.arguments))
            case ex.Reduce():
                return self._reduce(node)
            case ex.Bounded():
                value = self._value(node.value)
                if np.any((value < 0) | (value >= node.bound)):
                    raise OutOfRange
                return value
            case ex.Assertion():
                if not np.all(self._value(node.condition)):
                    raise OutOfRange
                return np.array(True)
            case ex.After():
                self._value(node.effect)
                return self._value(node.value)
        assert isinstance(node, ex.Element)
        if (window := self._window(node)) is not None:
            return window
        loaded = self.tensors[node.tensor].take(self._offsets(node), mode="clip")
        return np.where(self._holds(node), loaded, np.zeros((), loaded.dtype))

    def _reduce(self, node: ex.Reduce) -> Array:
        kept = len(self.stage.axes)
        dims = list(range(len(self.ranges)))

        def along_reduced(operand: Expression) -> Array:
            array = self._value(operand)
            lengths = [len(self.ranges[axis]) for axis in self.stage.reduced]
            return np.broadcast_to(array, (*array.shape[:kept], *lengths))

        with np.errstate(all="ignore"):
            if pair := ex.factors(node):
                left, right = map(along_reduced, pair)
                result = np.einsum(left, dims, right, dims, dims[:kept], optimize=True)
            else:
                result = scalars.COMBINERS[node.combiner].reduce(
                    along_reduced(node.body),
                    axis=tuple(dims[kept:]),
                    dtype=np.float64 if node.dtype.is_floating_point else node.dtype.numpy,
                    initial=scalars.identity(node.combiner, node.dtype),
                )
            result = np.asarray(result, node.dtype.numpy)
        return result.reshape(result.shape + (1,) * len(self.stage.reduced))

    def _window(self, node: ex.Element) -> Array | None:
        """The elements as a view of their tensor, if the offset is linear and stays inside it."""
        steps = [sizes.stride(node.offset, axis) for axis in self.ranges]
        strides = [step for step in steps if isinstance(step, int)]
        if node.displacement or len(strides) < len(steps) or not np.all(self._holds(node)):
            return None
        flat = self.tensors[node.tensor]
        first = int(sizes.substitute(node.offset, {a: r.start for a, r in self.ranges.items()}))
        shape = [len(r) if s else 1 for r, s in zip(self.ranges.values(), strides, strict=True)]
        reach = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
        lowest = first + sum(step for step in reach if step < 0)
        if not 0 <= lowest <= lowest + sum(map(abs, reach)) < flat.size:
            return None
        # as_strided cannot rebuild a dtype from outside numpy, such as bfloat16.
        raw = flat[first:].view(f"u{flat.itemsize}")
        (step,) = flat.strides  # Zero for a splat.
        return as_strided(raw, shape, [s * step for s in strides]).view(flat.dtype)

    def _offsets(self, node: ex.Element) -> Array:
        offsets = self._size(node.offset)
        return offsets + self._value(node.displacement) if node.displacement else offsets

    def _holds(self, node: ex.Element) -> Array:
        return reduce(np.logical_and, (self._size(m) >= 0 for m in node.guard), np.array(True))

    def _size(self, size: Size) -> Array:
        def leaf(part: Size) -> Any:
            if isinstance(part, int):
                return part
            return self.indices[index] if (index := sizes.as_symbol(part)) else None

        return np.asarray(sizes.interpret(size, leaf, _SIZE_OPERATIONS), np.int64)
