"""The table of views: the ops whose result may share memory with their first operand.

Each row says when the op shares, what it does to strides, and which op writes back through it.
"""

from enum import Enum, auto
from typing import NamedTuple

from xdsl.ir import Operation, OpResult, SSAValue

from torchsmelt.dialects.torch import constant_value, op_name, schema_of


class Shares(Enum):
    """When an op gives a view, and not a copy."""

    ALWAYS = auto()
    IF_STRIDES_ALLOW = auto()
    IF_CONTIGUOUS = auto()
    IF_SAME_DTYPE = auto()
    UNLESS_TRAINING = auto()


class Restrides(Enum):
    """How a view's strides follow from its operand's."""

    NOT_AT_ALL = auto()
    BY_REGROUPING = auto()
    """The same elements in the same order."""
    BY_SKIPPING = auto()
    """Some of the elements, in the same order."""
    BY_PERMUTING = auto()
    ANYHOW = auto()


class View(NamedTuple):
    shares: Shares
    restrides: Restrides
    inverse: str | None
    """The op that gives the operand's new contents from the view's, if one does."""


def _rows(names: str, shares: Shares, restrides: Restrides, inverse: str | None) -> dict[str, View]:
    """A name is in `aten` unless it starts with a colon."""
    full = (name[1:] if name[0] == ":" else f"aten.{name}" for name in names.split())
    return dict.fromkeys(full, View(shares, restrides, inverse))


def _sure(names: str, restrides: Restrides, inverse: str | None = None) -> dict[str, View]:
    return _rows(names, Shares.ALWAYS, restrides, inverse)


_SAME, _REGROUPED, _PART, _PERMUTED, _OTHER = Restrides

VIEWS: dict[str, View] = {
    **_sure("alias detach lift_fresh cpu cuda positive", _SAME, "aten.alias"),
    **_sure(":tensor_static_info_cast :prims.view_of :prim.data", _SAME, "aten.alias"),
    **_sure("view view_as _unsafe_view _reshape_alias unflatten.int", _REGROUPED, "aten.view"),
    **_sure("unsqueeze squeeze squeeze.dim squeeze.dims", _REGROUPED, "aten.view"),
    **_sure("slice.Tensor split split.Tensor split.sizes", _PART, "aten.slice_scatter"),
    **_sure("split_with_sizes chunk tensor_split.sections", _PART, "aten.slice_scatter"),
    **_sure(
        "unsafe_chunk unsafe_split.Tensor unsafe_split_with_sizes", _PART, "aten.slice_scatter"
    ),
    **_sure("select.int unbind.int", _PART, "aten.select_scatter"),
    **_sure("narrow narrow.Tensor tensor_split.indices", _PART),
    **_sure("t", _PERMUTED, "aten.t"),
    **_sure("transpose.int swapaxes swapdims", _PERMUTED, "aten.transpose.int"),
    **_sure("permute", _PERMUTED, "aten.permute"),
    **_sure("mT", _PERMUTED, "aten.mT"),
    **_sure("numpy_T movedim.int movedim.intlist moveaxis.int moveaxis.intlist", _PERMUTED),
    **_sure("diagonal", _OTHER, "aten.diagonal_scatter"),
    **_sure("view.dtype", _OTHER, "aten.view.dtype"),
    **_sure("view_as_real", _OTHER, "aten.view_as_complex"),
    **_sure("view_as_complex", _OTHER, "aten.view_as_real"),
    **_sure("_conj", _OTHER, "aten._conj"),
    **_sure("_neg_view", _OTHER, "aten._neg_view"),
    **_sure("unfold as_strided expand expand_as broadcast_to", _OTHER),
    **_rows(
        "reshape reshape_as flatten.using_ints", Shares.IF_STRIDES_ALLOW, _REGROUPED, "aten.view"
    ),
    **_rows("contiguous ravel", Shares.IF_CONTIGUOUS, _REGROUPED, "aten.view"),
    **_rows(
        "to.dtype to.dtype_layout to.device to.other to.prim_Device to.prim_dtype to.prim_other"
        " type_as :prims.convert_element_type",
        Shares.IF_SAME_DTYPE,
        _SAME,
        "aten.alias",
    ),
    **_rows(
        "dropout feature_dropout alpha_dropout feature_alpha_dropout",
        Shares.UNLESS_TRAINING,
        _SAME,
        "aten.alias",
    ),
}

SURE_VIEWS = frozenset(name for name, view in VIEWS.items() if view.shares is Shares.ALWAYS)

REINTERPRETING = frozenset(
    f"aten.{name}"
    for name in ("view.dtype", "view_as_real", "view_as_complex", "_conj", "_neg_view")
)
"""Views whose elements are not some of their operand's."""

SAME_TENSOR = frozenset(name for name in SURE_VIEWS if VIEWS[name].restrides is _SAME)
"""Ops that give their operand's memory, seen in the same way."""

RESHAPES = frozenset(n for n, view in VIEWS.items() if view.restrides is _REGROUPED) - SURE_VIEWS
"""Ops that copy if their operand's strides call for it."""

MAYBE_SAME_TENSOR = frozenset(VIEWS) - SURE_VIEWS - RESHAPES
"""Ops that give their operand itself if they have nothing to do."""

ALWAYS_CONTIGUOUS = frozenset(
    f"aten.{name}"
    for name in (
        *("mm", "bmm", "addmm", "baddbmm", "matmul", "linear", "embedding"),
        *("new_zeros", "new_ones", "new_full", "new_empty"),
    )
)
"""Ops that give a new contiguous tensor, whatever the strides of their operands."""

CASTS = ("tensor_static_info_cast", "derefine", "prim.unchecked_cast")

ADDRESSING = ("aten.as_strided", "aten.as_strided_copy", "aten.as_strided_scatter")
"""Ops that address the storage of their first operand."""

READING_STRIDES = (
    *ADDRESSING,
    *("aten.sym_stride.int", "aten.sym_storage_offset", "aten.sym_is_contiguous"),
    *("aten.resize", "aten.resize_as"),
)

ROW_MAJOR = "smelt.row_major"
"""On an op that reads strides: its operand counts as a whole storage, in row-major order."""


def same_tensor_origin(value: SSAValue, *also_through: str) -> SSAValue:
    """The first name of the tensor, before any casts, `detach` and in-place ops."""
    while isinstance(value, OpResult) and (source := _same_tensor(value, also_through)):
        value = source
    return value


def _same_tensor(result: OpResult, also_through: tuple[str, ...]) -> SSAValue | None:
    op, name = result.op, op_name(result.op)
    if name in SAME_TENSOR or name in CASTS or name in also_through:
        return op.operands[0]
    if name in ("prim.TupleIndex", "prim.TupleUnpack"):
        index = constant_value(op.operands[1]) if name == "prim.TupleIndex" else result.index
        built = op.operands[0].owner
        if isinstance(built, Operation) and op_name(built) == "prim.TupleConstruct":
            return dict[object, SSAValue](enumerate(built.operands)).get(index)
    schema = schema_of(op)
    if schema and result.index < len(schema.results) and schema.results[result.index].is_written:
        for argument, operand in zip(schema.arguments, op.operands, strict=False):
            if argument.alias == schema.results[result.index].alias:
                return operand
    return None
