"""The inverse of each view: the new contents of a tensor, given those of a view of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias, cast

from xdsl.ir import Attribute, Operation, OpResult, SSAValue

from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.torch import constant_value, op_name
from torchsmelt.dialects.torch.types import INT, ListType, OptionalType, ValueTensorType
from torchsmelt.passes.general.builder import Builder, producer
from torchsmelt.passes.torch.mutation.aliasing import (
    CONVERSIONS,
    DROPOUTS,
    REGROUPINGS,
    RESHAPES,
    SAME_TENSOR,
)

_Inverse: TypeAlias = Callable[[Builder, Operation, SSAValue, SSAValue], SSAValue]
_IDENTITIES = SAME_TENSOR | CONVERSIONS | DROPOUTS


def _scatter(name: str) -> _Inverse:
    return lambda builder, view, base, new: builder.emit(
        name, base, new, *view.operands[1:], to=base.type
    )


def _repeat(builder: Builder, view: Operation, base: SSAValue, new: SSAValue) -> SSAValue:
    return builder.emit(op_name(view), new, *view.operands[1:], to=base.type)


def _keep(builder: Builder, view: Operation, base: SSAValue, new: SSAValue) -> SSAValue:
    return builder.value(new, base.type)


def _regroup(builder: Builder, view: Operation, base: SSAValue, new: SSAValue) -> SSAValue:
    return _shaped_like(builder, new, base, base.type)


def _unpermute(builder: Builder, view: Operation, base: SSAValue, new: SSAValue) -> SSAValue:
    order = cast(list[int], _constant_order(view))
    return builder.emit("aten.permute", new, [*map(order.index, sorted(order))], to=base.type)


def _reinterpret(builder: Builder, view: Operation, base: SSAValue, new: SSAValue) -> SSAValue:
    return builder.emit(op_name(view), new, builder.emit("prim.dtype", base, to=INT), to=base.type)


_INVERSES: dict[str, _Inverse] = {
    "aten.slice.Tensor": _scatter("aten.slice_scatter"),
    "aten.select.int": _scatter("aten.select_scatter"),
    "aten.diagonal": _scatter("aten.diagonal_scatter"),
    "aten.permute": _unpermute,
    "aten.view.dtype": _reinterpret,
    **dict.fromkeys(
        ("aten.t", "aten.transpose.int", "aten.swapaxes", "aten.swapdims", "aten.mT"), _repeat
    ),
    **dict.fromkeys(REGROUPINGS | RESHAPES, _regroup),
    **dict.fromkeys(_IDENTITIES, _keep),
}


def can_write_through(views: Sequence[SSAValue]) -> bool:
    """`views` is a chain in which each is a view of the one before."""
    return all(op_name(_op(view)) != "aten.view.dtype" for view in views[_invertible(views) :])


def write_through(
    builder: Builder, views: Sequence[SSAValue], bases: Sequence[SSAValue], new: SSAValue
) -> list[SSAValue]:
    """Write `new` to the last of `views`, where `bases` holds the contents of what each views.

    Gives the new contents of the root, and of as many views from the first on as are known.
    """
    count = _invertible(views)
    if count < len(views):
        new = _scatter_by_position(builder, views[count:], bases[count], new)
    contents = [new]
    for view, base in reversed(list(zip(views[:count], bases, strict=False))):
        contents.append(_INVERSES[op_name(_op(view))](builder, _op(view), base, contents[-1]))
    return contents[::-1]


def view_again(
    builder: Builder, view: SSAValue, base: SSAValue, kinds: Sequence[Attribute]
) -> SSAValue:
    """The same view of another tensor. `kinds` are the types of its op's results."""
    op = _op(view)
    results = builder.build(op_name(op), [base, *op.operands[1:]], kinds)
    return results[cast(OpResult, view).index]


def _invertible(views: Sequence[SSAValue]) -> int:
    """How many of the views, from the first on, have an inverse of their own."""
    for count, view in enumerate(map(_op, views)):
        name = op_name(view)
        if name not in _INVERSES or (name == "aten.permute" and _constant_order(view) is None):
            return count
    return len(views)


def _scatter_by_position(
    builder: Builder, views: Sequence[SSAValue], base: SSAValue, new: SSAValue
) -> SSAValue:
    """Undo any views at all, by taking them of a tensor whose elements are their own positions."""
    indices = ValueTensorType(None, DType.int64)
    count = builder.emit("aten.numel", base, to=INT)
    positions = builder.emit("aten.arange", count, DType.int64.code, None, None, None, to=indices)
    positions = _shaped_like(builder, positions, base, indices)
    for view in views:
        if op_name(_op(view)) not in _IDENTITIES:
            kind = ListType(indices) if isinstance(view.type, ListType) else indices
            positions = view_again(builder, view, positions, [kind] * len(_op(view).results))
    where = builder.value([positions], ListType(OptionalType(ValueTensorType())))
    flat = builder.emit("aten.view", base, [count], to=ValueTensorType())
    flat = builder.emit("aten.index_put", flat, where, new, False, to=flat.type)
    return _shaped_like(builder, flat, base, base.type)


def _shaped_like(builder: Builder, tensor: SSAValue, model: SSAValue, kind: Attribute) -> SSAValue:
    shape = builder.emit("aten.size", model, to=ListType(INT))
    return builder.emit("aten.view", tensor, shape, to=kind)


def _constant_order(permute: Operation) -> list[int] | None:
    made = producer(permute.operands[1], "prim.ListConstruct")
    dims = [constant_value(dim) for dim in made.operands] if made else [None]
    order = [dim % len(dims) for dim in dims if isinstance(dim, int)]
    return order if len(order) == len(dims) else None


def _op(view: SSAValue) -> Operation:
    return cast(Operation, view.owner)
