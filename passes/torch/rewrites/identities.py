"""Algebraic identities, such as `x == x`, which fold although no operand is constant."""

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from torchsmelt.dialects.torch import TensorLiteral, constant_value, op_name
from torchsmelt.dialects.torch.types import BOOL, FLOAT, INT, NONE, STR, ValueTensorType, is_subtype
from torchsmelt.dialects.torch.views import SAME_TENSOR
from torchsmelt.passes.general.builder import ValueLike, producer
from torchsmelt.passes.general.rewriter import Rewrite, Rewriter
from torchsmelt.passes.torch.mutation.aliasing import is_never_written

_WITH_ITSELF = {"eq": True, "le": True, "ge": True, "ne": False, "lt": False, "gt": False}
_TRUE_OF_NAN = ("lt", "gt")
_SCALAR_READS = ("aten.item", "aten.ScalarImplicit", "aten.Int.Tensor", "aten.Float.Tensor")


def compare_with_itself(op: Operation, rewriter: Rewriter) -> Sequence[ValueLike] | None:
    kind, relation = op.operands[0].type, op_name(op).split(".")[1]
    if op.operands[0] is not op.operands[1]:
        return None
    if not isinstance(kind, ValueTensorType):
        is_decided = kind in (INT, BOOL, STR) or (kind == FLOAT and relation in _TRUE_OF_NAN)
        return [_WITH_ITSELF[relation]] if is_decided else None
    shape = [size for size in kind.shape or () if size]
    if tuple(shape) != kind.shape or not (kind.dtype and kind.dtype.is_integer):
        return None
    import numpy as np

    try:
        return [TensorLiteral.of(np.broadcast_to(_WITH_ITSELF[relation], shape))]
    except ValueError:
        return None


def compare_with_none(op: Operation, rewriter: Rewriter) -> Sequence[ValueLike] | None:
    """The types often tell whether a value is None."""
    kinds = [operand.type for operand in op.operands]
    if NONE not in kinds:
        return None
    kinds.remove(NONE)
    if kinds[0] != NONE and is_subtype(NONE, kinds[0]):
        return None
    return [(kinds[0] == NONE) == (op_name(op) == "aten.__is__")]


def unwrap_number(op: Operation, rewriter: Rewriter) -> Sequence[SSAValue] | None:
    wrapping = producer(op.operands[0], "prim.NumToTensor.Scalar")
    fits = wrapping and is_subtype(wrapping.operands[0].type, op.results[0].type)
    return wrapping.operands if wrapping and fits and is_never_written(op.operands[0]) else None


def keep_operand(op: Operation, rewriter: Rewriter) -> Sequence[SSAValue] | None:
    return op.operands if op.operands[0].type == op.results[0].type else None


def take_part(op: Operation, rewriter: Rewriter) -> Sequence[SSAValue] | None:
    """A part that has every size of the result is not broadcast."""
    joining, kind = producer(op.operands[0], "aten.complex"), op.results[0].type
    if joining is None or not isinstance(kind, ValueTensorType) or kind.shape is None:
        return None
    part = joining.operands[op_name(op) == "aten.imag"]
    return [part] if part.type == kind and None not in kind.shape else None


def merge_constant_factors(op: Operation, rewriter: Rewriter) -> Sequence[SSAValue] | None:
    inner = producer(op.operands[0], op_name(op))
    if inner is None or not all(
        isinstance(constant_value(o.operands[1]), int) for o in (op, inner)
    ):
        return None
    factor = rewriter.emit(op_name(op), inner.operands[1], op.operands[1], to=INT)
    return [rewriter.emit(op_name(op), inner.operands[0], factor, to=INT)]


REWRITES: dict[str, Rewrite] = {
    **{
        f"aten.{relation}.{overload}": compare_with_itself
        for relation in _WITH_ITSELF
        for overload in ("int", "bool", "float", "str", "Tensor")
    },
    **dict.fromkeys(("aten.__is__", "aten.__isnot__"), compare_with_none),
    **dict.fromkeys((*SAME_TENSOR, "aten.Float.Scalar", "aten.Int.Scalar"), keep_operand),
    **dict.fromkeys(_SCALAR_READS, unwrap_number),
    **dict.fromkeys(("aten.real", "aten.imag"), take_part),
    **dict.fromkeys(("aten.mul.int", "aten.add.int"), merge_constant_factors),
}
