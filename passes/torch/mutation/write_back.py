"""Writing through views: the new contents of a tensor, given those of a view of it."""

from collections.abc import Sequence
from typing import cast

from xdsl.ir import Attribute, Operation, OpResult, SSAValue

from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.torch import constant_value, op_name
from torchsmelt.dialects.torch.types import INT, ListType, OptionalType, TensorType, ValueTensorType
from torchsmelt.dialects.torch.views import REINTERPRETING, VIEWS
from torchsmelt.passes.general.builder import Builder, producer
from torchsmelt.passes.torch.mutation.aliasing import known_type, named_operands


def can_write_through(views: Sequence[SSAValue]) -> bool:
    """`views` is a chain in which each is a view of the one before."""
    return all(map(_keeps_positions, views[_invertible(views) :]))


def write_through(
    builder: Builder,
    views: Sequence[SSAValue],
    bases: Sequence[SSAValue],
    new: SSAValue,
    pieces: "Pieces",
) -> list[SSAValue]:
    """Write `new` to the last of `views`, where `bases` holds the contents of what each views.

    Gives the new contents of the root, and of the first views, as long as they are all of it. A
    part is better taken from the root again, so that it needs no memory of its own.
    """
    count = _invertible(views)
    if count < len(views):
        new = _scatter_by_position(builder, views[count:], bases[count], new)
    contents = [new]
    for n in reversed(range(count)):
        if isinstance(views[n].type, ListType):
            new = pieces.put_back(builder, views[n + 1], bases[n], new)
        elif not isinstance(bases[n].type, ListType):
            new = _undo(builder, _op(views[n]), bases[n], new)
        is_part = (_inverse(views[n]) or "").endswith("_scatter")
        contents = [new] if is_part else [*contents, new]
    return contents[::-1]


def view_again(
    builder: Builder, view: SSAValue, base: SSAValue, kinds: Sequence[Attribute]
) -> SSAValue:
    """The same view of another tensor. `kinds` are the types of its op's results."""
    op = _op(view)
    results = builder.build(op_name(op), [base, *op.operands[1:]], kinds)
    _op(results[0]).attributes.update(op.attributes)
    return results[cast(OpResult, view).index]


def positions_in(builder: Builder, base: SSAValue, views: Sequence[SSAValue]) -> SSAValue:
    """For each element of the last view, its place among the elements of `base`."""
    count = builder.emit("aten.numel", base, to=INT)
    indices = ValueTensorType((None,), DType.int64)
    positions = builder.emit("aten.arange", count, DType.int64.code, None, None, None, to=indices)
    positions = _shaped_like(builder, positions, base, _of_indices(base.type))
    for view in views:
        if _inverse(view) not in ("aten.alias", "aten.view.dtype"):
            kinds = [_of_indices(kind) for kind in _op(view).result_types]
            positions = view_again(builder, view, positions, kinds)
    return positions


def _undo(builder: Builder, view: Operation, base: SSAValue, new: SSAValue) -> SSAValue:
    match inverse := cast(str, VIEWS[op_name(view)].inverse):
        case "aten.alias":
            return builder.value(new, base.type)
        case "aten.view":
            return _shaped_like(builder, new, base, base.type)
        case "aten.view.dtype":
            return _reinterpreted(builder, new, base, base.type)
        case "aten.permute":
            order = cast(list[int], _constant_order(view))
            return builder.emit(inverse, new, [*map(order.index, sorted(order))], to=base.type)
    whole = [base] if inverse.endswith("_scatter") else []
    return builder.emit(inverse, *whole, new, *view.operands[1:], to=base.type)


class Pieces:
    """Takes or puts back one piece of an op such as `chunk`, without the other pieces."""

    def __init__(self) -> None:
        self._bounds: dict[Operation, list[SSAValue]] = {}

    @staticmethod
    def includes(view: SSAValue) -> bool:
        unpack = producer(view, "prim.ListUnpack")
        return bool(unpack and _inverse(unpack.operands[0]))

    def take(self, builder: Builder, piece: SSAValue, base: SSAValue) -> SSAValue:
        inverse, place = self._place(piece)
        name = "aten.select.int" if inverse == "aten.select_scatter" else "aten.slice.Tensor"
        return builder.emit(name, base, *place, to=piece.type)

    def put_back(
        self, builder: Builder, piece: SSAValue, base: SSAValue, new: SSAValue
    ) -> SSAValue:
        inverse, place = self._place(piece)
        return builder.emit(inverse, base, new, *place, to=base.type)

    def _place(self, piece: SSAValue) -> tuple[str, list[SSAValue | int]]:
        unpack, index = _op(piece), cast(OpResult, piece).index
        inverse = cast(str, _inverse(unpack.operands[0]))
        dim = named_operands(_op(unpack.operands[0]))["dim"]
        if inverse == "aten.select_scatter":
            return inverse, [dim, index]
        if unpack not in self._bounds:
            builder = Builder(cast(Operation, unpack.next_op), unpack)
            bounds = self._bounds[unpack] = [builder.value(0)]
            for each in unpack.results:
                size = builder.emit("aten.size.int", each, dim, to=INT)
                bounds.append(builder.emit("aten.add.int", bounds[-1], size, to=INT))
        return inverse, [dim, *self._bounds[unpack][index : index + 2], 1]


def _invertible(views: Sequence[SSAValue]) -> int:
    """How many of the views, from the first on, have an inverse of their own."""
    for count, view in enumerate(views):
        if isinstance(view.type, ListType) and not producer(views[count + 1], "prim.ListUnpack"):
            return count
        if not (_inverse(view) or producer(view, "prim.ListUnpack")):
            return count
        if _inverse(view) == "aten.permute" and _constant_order(_op(view)) is None:
            return count
    return len(views)


def _scatter_by_position(
    builder: Builder, views: Sequence[SSAValue], base: SSAValue, new: SSAValue
) -> SSAValue:
    """Undo any views at all, by taking them of a tensor whose elements are their own positions."""
    if any(_inverse(view) == "aten.view.dtype" for view in views):
        kind = ValueTensorType(known_type(new).shape, known_type(base).dtype)
        new = _reinterpreted(builder, new, base, kind)
    positions = positions_in(builder, base, views)
    where = builder.value([positions], ListType(OptionalType(ValueTensorType())))
    vector = ValueTensorType((None,), known_type(base).dtype)
    flat = builder.emit("aten.view", base, [-1], to=vector)
    flat = builder.emit("aten.index_put", flat, where, new, False, to=flat.type)
    return _shaped_like(builder, flat, base, base.type)


def _keeps_positions(view: SSAValue) -> bool:
    if _inverse(view) != "aten.view.dtype":
        return _inverse(view) not in REINTERPRETING
    old, new = known_type(_op(view).operands[0]).dtype, known_type(view).dtype
    return bool(old and new and old.itemsize == new.itemsize)


def _reinterpreted(builder: Builder, tensor: SSAValue, model: SSAValue, to: Attribute) -> SSAValue:
    dtype = known_type(model).dtype
    code = dtype.code if dtype else builder.emit("prim.dtype", model, to=INT)
    return builder.emit("aten.view.dtype", tensor, code, to=to)


def _shaped_like(builder: Builder, tensor: SSAValue, model: SSAValue, kind: Attribute) -> SSAValue:
    shape = builder.emit("aten.size", model, to=ListType(INT))
    return builder.emit("aten.view", tensor, shape, to=kind)


def _of_indices(kind: Attribute) -> Attribute:
    if isinstance(kind, TensorType):
        return ValueTensorType(kind.shape, DType.int64)
    return ListType(ValueTensorType())


def _constant_order(permute: Operation) -> list[int] | None:
    made = producer(permute.operands[1], "prim.ListConstruct")
    dims = [constant_value(dim) for dim in made.operands] if made else [None]
    order = [dim % len(dims) for dim in dims if isinstance(dim, int)]
    return order if len(order) == len(dims) else None


def _inverse(view: SSAValue) -> str | None:
    row = VIEWS.get(op_name(_op(view)))
    return row and row.inverse


def _op(view: SSAValue) -> Operation:
    return cast(Operation, view.owner)
