"""torch-mlir's passes on quantised ops, which its pipelines run on every program."""

from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from torchsmelt.dialects.core.dtypes import DTYPE_BY_CODE, DType
from torchsmelt.dialects.torch import build, constant_value, op_name, schema_of
from torchsmelt.dialects.torch.types import TensorType, ValueTensorType
from torchsmelt.passes.general.builder import (
    Builder,
    ValueLike,
    can_cast,
    erase,
    insert,
    ops_in,
    replace,
)
from torchsmelt.passes.manager.plugin import plugin_of
from torchsmelt.passes.torch.decomposition.decompose import decompose_chosen

_INTEGERS = {
    DType.qint8: DType.int8,
    DType.quint8: DType.uint8,
    DType.qint16: DType.int16,
    DType.qint32: DType.int32,
}
_FROM_FLOATS = {
    "aten.quantize_per_tensor",
    "aten.quantize_per_tensor.tensor_qparams",
    "aten.quantize_per_channel",
}
_FROM_INTEGERS = {
    "aten._make_per_tensor_quantized_tensor",
    "aten._make_per_channel_quantized_tensor",
    "per_tensor_affine.create",
}
_TO_FLOATS = {"aten.dequantize.self", "aten.dequantize.tensor"}
FUSED_OPS = {*_FROM_FLOATS, *_FROM_INTEGERS, *_TO_FLOATS, "aten.int_repr"}
"""These have no definition: `torch-fuse-quantized-ops` replaces them."""

_SAME_SHAPE = {"tensor_static_info_cast", "aten.contiguous", "aten.clone", "aten.detach"}
_CHOOSING = {
    *("aten.view", "aten.reshape", "aten.flatten.using_ints", "aten.unflatten.int", "aten.expand"),
    *("aten.squeeze", "aten.squeeze.dim", "aten.unsqueeze", "aten.slice.Tensor", "aten.select.int"),
    *("aten.t", "aten.transpose.int", "aten.permute", "aten.max_pool1d", "aten.max_pool2d"),
}
"""Each element of the result is one of the first operand's."""


@dataclass(frozen=True)
class MatchQuantizedOpsPass(ModulePass):
    """Turn a `torch.operator` that names an op of `quantized_decomposed` into that op itself."""

    name = "torch-match-quantized-custom-ops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for inner in ops_in(op):
            schema = schema_of(inner) if inner.name == "torch.operator" else None
            if schema and schema.name.startswith("quantized_decomposed."):
                matched = build(schema.name, inner.operands, inner.result_types)
                replace(inner, insert(matched, inner))


@dataclass(frozen=True)
class FuseQuantizedOpsPass(ModulePass):
    """Replace each tensor of a dtype such as `!torch.qint8` with arithmetic on its integers.

    It is followed from the op that makes it, through views and max pools, to `dequantize` or
    `int_repr`. Any other use keeps it. `kernel-factor-scales` later makes the integer products.
    """

    name = "torch-fuse-quantized-ops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        known: dict[SSAValue, _ScaledIntegers] = {}
        for inner in ops_in(op):
            name = op_name(inner)
            if name in _FROM_FLOATS or name in _FROM_INTEGERS:
                if parts := _StandInWriter(inner).created(name):
                    known[inner.results[0]] = parts
            elif known and inner.operands and (parts := known.get(inner.operands[0])):
                if name in _SAME_SHAPE or (name in _CHOOSING and not parts.is_per_channel):
                    known[inner.results[0]] = _StandInWriter(inner).moved(name, parts)
                else:
                    _StandInWriter(inner).read(name, parts)
        for value in reversed(known):
            if value.first_use is None:
                erase(cast(Operation, value.owner))


@dataclass(frozen=True)
class _ScaledIntegers:
    """A quantised tensor. Its scale and zero point are f32 tensors that broadcast to it."""

    integers: SSAValue
    scale: SSAValue
    zero: SSAValue
    is_per_channel: bool


def _type(x: SSAValue) -> TensorType:
    return cast(TensorType, x.type)


class _StandInWriter(Builder):
    """Writes the stand-in for its anchor."""

    def created(self, name: str) -> _ScaledIntegers | None:
        """None until enough is known of the operands."""
        x, scale, zero, *rest = self.anchor.operands
        if not isinstance(x.type, ValueTensorType):
            return None
        is_per_channel, shape = "per_channel" in name, list[int]()
        if is_per_channel:
            dim, rank = constant_value(rest[0]), len(x.type.shape or ())
            if not isinstance(dim, int) or not -rank <= dim < rank:
                return None
            shape = [-1, *[1] * (rank - 1 - dim % rank)]
        code = constant_value(rest[-1]) if name in _FROM_FLOATS else None
        dtype = _INTEGERS.get(DTYPE_BY_CODE.get(code, DType.bool)) if type(code) is int else None
        if name in _FROM_FLOATS and dtype is None:
            return None
        scale, zero = self.parameter(scale, shape), self.parameter(zero, shape)
        integers = self.quantized(x, scale, zero, dtype) if dtype else x
        return _ScaledIntegers(integers, scale, zero, is_per_channel)

    def parameter(self, value: SSAValue, shape: list[int]) -> SSAValue:
        kind = ValueTensorType(tuple(None if n < 0 else n for n in shape), DType.float32)
        if isinstance(value.type, TensorType):
            return self.emit("aten.reshape", self.converted(value, DType.float32), shape, to=kind)
        return self.emit("aten.scalar_tensor", value, DType.float32.code, None, None, None, to=kind)

    def quantized(self, x: SSAValue, scale: SSAValue, zero: SSAValue, dtype: DType) -> SSAValue:
        steps = self.like("aten.mul.Tensor", x, self.like("aten.reciprocal", scale))
        levels = self.like("aten.round", self.like("aten.add.Tensor", steps, zero, 1))
        if dtype is DType.int32:  # Its greatest value is no f32.
            levels = self.converted(levels, DType.float64)
        least = -(1 << dtype.bits - 1) if dtype.kind == "signed" else 0
        clamped = self.like("aten.clamp", levels, least, least + (1 << dtype.bits) - 1)
        return self.converted(clamped, dtype)

    def moved(self, name: str, parts: _ScaledIntegers) -> _ScaledIntegers:
        kind = ValueTensorType(_type(self.anchor.results[0]).shape, _type(parts.integers).dtype)
        integers = self.emit(name, parts.integers, *self.anchor.operands[1:], to=kind)
        return _ScaledIntegers(integers, parts.scale, parts.zero, parts.is_per_channel)

    def read(self, name: str, parts: _ScaledIntegers) -> None:
        op, value = self.anchor, parts.integers
        if name in ("aten.size", "aten.size.int", "aten.dim", "aten.numel"):
            op.operands[0] = value
        elif name == "bind_symbolic_shape":
            erase(op)
        elif name in _TO_FLOATS or name == "aten.int_repr":
            if name in _TO_FLOATS:
                value = self.converted(value, DType.float32)
                centred = self.like("aten.sub.Tensor", value, parts.zero, 1)
                value = self.like("aten.mul.Tensor", centred, parts.scale)
            if can_cast(value.type, op.results[0].type):
                replace(op, [self.value(value, op.results[0].type)])

    def like(self, name: str, x: SSAValue, *operands: ValueLike) -> SSAValue:
        return self.emit(name, x, *operands, to=x.type)

    def converted(self, x: SSAValue, dtype: DType) -> SSAValue:
        kind = ValueTensorType(_type(x).shape, dtype)
        return self.emit("aten.to.dtype", x, dtype.code, False, False, None, to=kind)


@dataclass(frozen=True)
class ConvertCustomQuantOpPass(ModulePass):
    """Decompose `quant.matmul_rhs_group_quant`, and no other op. Its weights stay packed."""

    name = "torch-convert-custom-quant-op"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        def is_chosen(inner: Operation) -> bool:
            return op_name(inner) == "quant.matmul_rhs_group_quant"

        if any(map(is_chosen, ops_in(op))):
            decompose_chosen(op, plugin_of(ctx).operators, is_chosen)


@dataclass(frozen=True)
class UnpackQuantTensorPass(ConvertCustomQuantOpPass):
    """The same as `torch-convert-custom-quant-op`, whose result unpacks the codes itself."""

    name = "torch-unpack-quant-tensor"
