"""Making `as_strided` and its kin address the storage that they would in eager PyTorch."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.passes import ModulePass

from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.diagnostics import error_at
from torchsmelt.dialects.torch import constant_value, op_name
from torchsmelt.dialects.torch.types import INT, ValueTensorType
from torchsmelt.dialects.torch.views import (
    READING_STRIDES,
    REINTERPRETING,
    RESHAPES,
    ROW_MAJOR,
    same_tensor_origin,
)
from torchsmelt.passes.general.builder import Builder, ops_in
from torchsmelt.passes.general.functions import functions_in
from torchsmelt.passes.torch.mutation.aliasing import Sharing, is_plain_view, named_operands
from torchsmelt.passes.torch.mutation.strides import Regularity, Strides, require_contiguous_sources
from torchsmelt.passes.torch.mutation.write_back import positions_in

_UNKNOWN_STRIDES = (
    "the op depends on the strides of its operand, which are not known",
    "clone the operand with memory format 0 (contiguous) to settle them",
)


@dataclass(frozen=True)
class ResolveStridesPass(ModulePass):
    """Give each `as_strided` the whole storage behind its operand, and mark it `smelt.row_major`.

    An op whose operand's strides cannot be told is refused. Arguments count as contiguous, and get
    a `smelt.layout` where that matters. This must run before anything is folded: `x.clone()` may
    become `x`, but has other strides.
    """

    name = "torch-resolve-strides"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions_in(op):
            ops = ops_in(function)
            if any(map(is_unresolved, ops)):
                strides = Strides(function.args)
                for each in ops:
                    if is_unresolved(each):
                        _resolve(function, each, strides)
                    strides.visit(each)


def is_unresolved(op: Operation) -> bool:
    name = op_name(op)
    reads_strides = name.startswith("aten.as_strided") or name in READING_STRIDES
    return reads_strides and ROW_MAJOR not in op.attributes


def _resolve(function: FuncOp, op: Operation, strides: Strides) -> None:
    offset = named_operands(op).get("storage_offset")
    has_offset = offset is not None and constant_value(offset) is not None
    is_absolute = has_offset or op_name(op) == "aten.sym_storage_offset"
    needed = Regularity.WHOLE if is_absolute else Regularity.CONTIGUOUS
    require_contiguous_sources(function, op.operands[0], 0 if is_absolute else None)
    op.attributes[ROW_MAJOR] = UnitAttr()
    if strides.of(op.operands[0]) >= needed:
        return
    if op_name(op) not in ("aten.as_strided", "aten.as_strided_copy"):
        raise error_at(op, *_UNKNOWN_STRIDES)
    builder, storage, views = Builder(op), same_tensor_origin(op.operands[0]), list[SSAValue]()
    while strides.of(storage) < needed and (base := _viewed(storage, strides)):
        views.insert(0, storage)
        storage = same_tensor_origin(base)
    if strides.of(storage) < needed:
        array = strides.simulate(storage)
        if array is None or (array.base is not None and array.base.size != array.size):
            raise error_at(op, *_UNKNOWN_STRIDES)
        order = sorted(range(array.ndim), key=lambda dim: -array.strides[dim])
        storage = _permuted(builder, storage, order)
        views.insert(0, _permuted(builder, storage, [*map(order.index, sorted(order))]))
    op.operands[0] = storage
    if not is_absolute:
        op.operands[3] = _first_position(builder, storage, views)


def _viewed(value: SSAValue, strides: Strides) -> SSAValue | None:
    """The tensor or list that the value is surely a view of, with elements of the same size."""
    if not isinstance(value, OpResult) or (name := op_name(value.op)) in REINTERPRETING:
        return None
    is_view = is_plain_view(value.op) or name in ("prim.ListUnpack", "aten.__getitem__.t")
    is_view = is_view or (name in RESHAPES and strides.sharing(value.op) is Sharing.ALWAYS)
    return value.op.operands[0] if is_view else None


def _permuted(builder: Builder, tensor: SSAValue, order: list[int]) -> SSAValue:
    kind = type(tensor.type)(None, getattr(tensor.type, "dtype", None))  # type: ignore[call-arg]
    return builder.emit("aten.permute", tensor, order, to=kind)


def _first_position(builder: Builder, storage: SSAValue, views: list[SSAValue]) -> SSAValue:
    """The storage offset of the last view."""
    positions = positions_in(builder, storage, views)
    flat = builder.emit("aten.reshape", positions, [-1], to=ValueTensorType((None,), DType.int64))
    first = builder.emit("aten.select.int", flat, 0, 0, to=ValueTensorType((), DType.int64))
    return builder.emit("aten.Int.Tensor", first, to=INT)
