"""How each primitive is written in the IR: where possible, as an op that torch-mlir lowers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
from xdsl.dialects.builtin import StringAttr, UnitAttr
from xdsl.ir import Attribute, Operation, SSAValue

from torchsmelt.dialects.core import scalars, sizes
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.scalars import SCALAR_FUNCTIONS
from torchsmelt.dialects.core.sizes import Expr, Size
from torchsmelt.dialects.semantics.facts import TensorFact
from torchsmelt.dialects.semantics.primitives import dtype_of, shape_of
from torchsmelt.dialects.semantics.tracing import Step
from torchsmelt.dialects.torch import TensorLiteral, build
from torchsmelt.dialects.torch.types import FLOAT, INT, ListType, TensorType, ValueTensorType
from torchsmelt.passes.torch.decomposition.size_builder import SizeBuilder
from torchsmelt.passes.torch.refinement.attributes import BARE_ATTRIBUTE
from torchsmelt.passes.torch.refinement.type_facts import type_of

_WITH_NUMBER = ("add", "sub", "mul", "div", "eq", "ne", "lt", "le", "gt", "ge")
_COMMUTATIVE = ("add", "mul", "maximum", "minimum", "eq", "ne")

_ON_TENSORS: dict[str, tuple[Any, ...]] = {
    **{name: (f"aten.{name}",) for name in SCALAR_FUNCTIONS},
    **{name: (f"aten.{name}.Tensor",) for name in (*_WITH_NUMBER, "fmod", "copysign")},
    **{name: (f"aten.{name}.Tensor", 1) for name in ("add", "sub")},
    **{name: (f"aten.bitwise_{name}.Tensor",) for name in ("and", "or", "xor")},
    **{f"shift_{side}": (f"aten.bitwise_{side}_shift.Tensor",) for side in ("left", "right")},
    "floordiv": ("aten.div.Tensor_mode", "floor"),
    "truncdiv": ("aten.div.Tensor_mode", "trunc"),
    "pow": ("aten.pow.Tensor_Tensor",),
    "not": ("aten.bitwise_not",),
    "where": ("aten.where.self",),
}
"""For each scalar function, an op and the constants that follow its operands."""

_ON_NUMBER: dict[str, tuple[Any, ...]] = {
    **{name: (f"aten.{name}.Scalar", *_ON_TENSORS[name][1:]) for name in _WITH_NUMBER},
    "pow": ("aten.pow.Tensor_Scalar",),
    "maximum": ("aten.clamp", None),
}

_OTHER_OPS: dict[str, tuple[str, ...]] = {
    "sub": ("aten.rsub.Scalar",),
    "div": ("aten.reciprocal",),
    "maximum": ("aten.relu",),
    "minimum": ("aten.clamp",),
    "convert": ("aten.to.dtype",),
    "bitcast": ("aten.view.dtype",),
    "full": ("prim.NumToTensor.Scalar",),
    "iota": ("aten.arange.start_step",),
    "uniform": ("aten.rand",),
    "reshape": ("aten.view", "aten.unsqueeze"),
    "permute": ("aten.permute",),
    "broadcast": ("aten.broadcast_to",),
    "slice": ("aten.slice.Tensor",),
    "flip": ("aten.flip",),
    "pad": ("aten.constant_pad_nd",),
    "concatenate": ("aten.cat",),
    "index": ("aten.index.Tensor_hacked_twin", "aten.embedding"),
    "scatter": ("aten.index_put.hacked_twin", "smelt.scatter"),
    "reduce": (
        *("aten.sum.dim_IntList", "aten.prod.dim_int"),
        *("aten.max.dim", "aten.min.dim", "aten.any.dim", "aten.all.dim"),
    ),
    "arg_reduce": ("aten.max.dim", "aten.min.dim"),
    "scan": ("aten.cumsum", "aten.cumprod", "smelt.scan"),
    "argsort": ("aten.argsort.stable",),
    "matmul": ("aten.mm", "aten.bmm", "aten.matmul"),
    "convolution": ("aten.convolution",),
    "pool": ("aten.max_pool2d", "aten.avg_pool2d", "smelt.pool"),
}

_SPELLINGS = {
    (primitive, spelling[0])
    for table in (_ON_TENSORS, _ON_NUMBER)
    for primitive, spelling in table.items()
} | {(primitive, name) for primitive, names in _OTHER_OPS.items() for name in names}


def spells(name: str, step: Step) -> bool:
    """Whether an op of this name may stay in the IR for the sake of this step."""
    is_scalar_function = step.primitive == "elementwise"
    return (step.arguments[0] if is_scalar_function else step.primitive, name) in _SPELLINGS


class Speller:
    """Writes the steps of a trace as ops. Pass `write` to `Trace.replay`."""

    def __init__(self, builder: SizeBuilder) -> None:
        self._builder = builder
        self._step: Step

    def write(self, step: Step, *arguments: Any) -> SSAValue | None:
        self._step = step
        method: Callable[..., SSAValue | None] = getattr(self, f"_{step.primitive}")
        value = method(*arguments)
        if value is not None:
            self._builder.remember(value, step.result.fact)
        return value

    @property
    def _type(self) -> ValueTensorType:
        return type_of(cast(TensorFact, self._step.result.fact))

    def _emit(self, name: str, *operands: Any, bare: bool = False) -> SSAValue:
        return self._emit_all(name, operands, [self._type], bare)[0]

    def _emit_all(
        self, name: str, operands: Sequence[Any], kinds: Sequence[Attribute], bare: bool = False
    ) -> Sequence[SSAValue]:
        results = self._builder.build(name, operands, kinds)
        if bare:
            cast(Operation, results[0].owner).attributes[BARE_ATTRIBUTE] = UnitAttr()
        return results

    def _tensors(self, tensors: Sequence[SSAValue]) -> SSAValue:
        return self._builder.emit("prim.ListConstruct", *tensors, to=ListType(ValueTensorType()))

    def _check(self) -> None:
        """The checks of the other steps are made again when their ops are traced."""
        for check in self._step.checks:
            condition, builder = self._builder.value(check.condition), self._builder
            message = {"message": StringAttr(check.message)}
            builder.insert(
                build("runtime.assert", [condition], (), builder.location, properties=message)
            )

    def _elementwise(self, function: str, *operands: Any) -> SSAValue:
        if function in _COMMUTATIVE and not _is_tensor(operands[0]):
            operands = operands[::-1]
        first, last = operands[0], operands[-1]
        if function == "div" and first == 1.0:
            return self._emit("aten.reciprocal", last)
        if function == "sub" and not _is_tensor(first):
            return self._emit("aten.rsub.Scalar", last, first, 1)
        if function == "minimum" and not _is_tensor(last):
            return self._emit("aten.clamp", first, None, last)
        if function in _ON_NUMBER and not _is_tensor(last):
            name, *constants = _ON_NUMBER[function]
            return self._emit(name, first, last, *constants)
        dtype = next(x.type.dtype for x in reversed(operands) if _is_tensor(x))
        tensors = [x if _is_tensor(x) else self._full((), x, dtype) for x in operands]
        name, *constants = _ON_TENSORS[function]
        return self._emit(name, *tensors, *constants)

    def _convert(self, x: SSAValue, dtype: DType) -> SSAValue:
        kind = ValueTensorType(cast(TensorType, x.type).shape, dtype)
        return self._builder.emit("aten.to.dtype", x, dtype.code, False, False, None, to=kind)

    def _bitcast(self, x: SSAValue, dtype: DType) -> SSAValue:
        return self._emit("aten.view.dtype", x, dtype.code)

    def _literal(self, array: scalars.Array) -> SSAValue:
        return self._builder.value(TensorLiteral.of(array))

    def _full(self, shape: tuple[()], value: Any, dtype: DType) -> SSAValue:
        if isinstance(value, int | float):
            return self._literal(scalars.convert(np.asarray(value), dtype))
        wide = DType.int64 if isinstance(value, Expr) else DType.float64
        tensor = self._builder.emit("prim.NumToTensor.Scalar", value, to=ValueTensorType((), wide))
        return tensor if wide is dtype else self._convert(tensor, dtype)

    def _iota(self, count: Size) -> SSAValue:
        return self._emit("aten.arange.start_step", 0, count, 1, DType.int64.code, None, None, None)

    def _uniform(self, shape: Sequence[Size], dtype: DType) -> SSAValue:
        return self._emit("aten.rand", shape, dtype.code, None, None, None)

    def _reshape(self, x: SSAValue, shape: Sequence[Size]) -> SSAValue:
        return self._emit("aten.view", x, shape)

    def _permute(self, x: SSAValue, order: Sequence[int]) -> SSAValue:
        return self._emit("aten.permute", x, order)

    def _broadcast(self, x: SSAValue, shape: Sequence[Size]) -> SSAValue:
        return self._emit("aten.broadcast_to", x, shape)

    def _slice(self, x: SSAValue, dim: int, start: Size, size: Size, step: int) -> SSAValue:
        end = start + (size - 1) * step + 1
        is_static = sizes.symbols(start, end, shape_of(self._step.arguments[0])[dim]) == set()
        return self._emit("aten.slice.Tensor", x, dim, start, end, step, bare=not is_static)

    def _flip(self, x: SSAValue, dims: Sequence[int]) -> SSAValue:
        return self._emit("aten.flip", x, dims)

    def _pad(self, x: SSAValue, lows: Sequence[Size], highs: Sequence[Size], value: Any) -> Any:
        amounts = [n for pair in zip(lows[::-1], highs[::-1], strict=True) for n in pair]
        while amounts[-2:] == [0, 0]:
            del amounts[-2:]
        return self._emit("aten.constant_pad_nd", x, tuple(amounts), value)

    def _concatenate(self, tensors: Sequence[SSAValue], dim: int) -> SSAValue:
        return self._emit("aten.cat", self._tensors(tensors), dim)

    def _index(self, x: SSAValue, indices: Sequence[SSAValue], wrap: bool) -> SSAValue:
        return self._emit("aten.index.Tensor_hacked_twin", x, self._tensors(indices), bare=not wrap)

    def _scatter(
        self, x: SSAValue, indices: Sequence[SSAValue], values: SSAValue, combiner: Any, wrap: bool
    ) -> SSAValue:
        operands = (x, self._tensors(indices), values)
        if combiner not in (None, "add"):
            return self._emit("smelt.scatter", *operands, combiner, wrap)
        return self._emit("aten.index_put.hacked_twin", *operands, combiner == "add", bare=not wrap)

    def _reduce(self, combiner: str, x: SSAValue, dims: Sequence[int]) -> SSAValue:
        dtype = dtype_of(self._step.result)
        code = None if dtype.is_floating_point else dtype.code
        if combiner == "add":
            return self._emit("aten.sum.dim_IntList", x, dims, True, code)
        if combiner == "mul":
            return self._emit("aten.prod.dim_int", x, *dims, True, code)
        if dtype is DType.bool:
            name = "aten.any.dim" if combiner == "maximum" else "aten.all.dim"
            return self._emit(name, x, *dims, True)
        return self._extreme(combiner, x, *dims)[0]

    def _arg_reduce(self, combiner: str, x: SSAValue, dim: int) -> SSAValue:
        return self._extreme(combiner, x, dim)[1]

    def _extreme(self, combiner: str, x: SSAValue, dim: int) -> Sequence[SSAValue]:
        source = self._step.arguments[1]
        kinds = [ValueTensorType(self._type.shape, d) for d in (dtype_of(source), DType.int64)]
        may_be_empty = (shape_of(source)[dim] >= 1) is not True
        return self._emit_all(f"aten.{combiner[:3]}.dim", (x, dim, True), kinds, may_be_empty)

    def _scan(self, combiner: str, x: SSAValue, dim: int) -> SSAValue:
        if name := {"add": "aten.cumsum", "mul": "aten.cumprod"}.get(combiner):
            return self._emit(name, x, dim, dtype_of(self._step.result).code)
        return self._emit("smelt.scan", combiner, x, dim)

    def _argsort(self, x: SSAValue, dim: int, descending: bool) -> SSAValue:
        return self._emit("aten.argsort.stable", x, True, dim, descending)

    def _matmul(self, a: SSAValue, b: SSAValue) -> SSAValue:
        rank = len(shape_of(self._step.result))
        return self._emit({2: "aten.mm", 3: "aten.bmm"}.get(rank, "aten.matmul"), a, b)

    def _convolution(self, x: SSAValue, weight: SSAValue, *parameters: Any) -> SSAValue:
        *window, groups = parameters
        unpadded = (0,) * len(window[0])
        return self._emit("aten.convolution", x, weight, None, *window, False, unpadded, groups)

    def _pool(self, combiner: str, x: SSAValue, *parameters: Sequence[int]) -> SSAValue:
        *window, dilation = parameters
        is_image = len(dilation) == 2 and len(shape_of(self._step.result)) in (3, 4)
        if is_image and combiner == "maximum":
            return self._emit("aten.max_pool2d", x, *parameters, False, bare=True)
        if is_image and combiner == "add" and dilation == (1, 1):
            return self._emit("aten.avg_pool2d", x, *window, False, True, 1, bare=True)
        return self._emit("smelt.pool", combiner, x, *parameters)

    def _item(self, x: SSAValue) -> SSAValue:
        kind = INT if isinstance(self._step.result.fact, Expr) else FLOAT
        return self._builder.emit("aten.item", x, to=kind)


def _is_tensor(operand: Any) -> bool:
    return isinstance(operand, SSAValue) and isinstance(operand.type, TensorType)
