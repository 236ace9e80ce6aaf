"""Which results of an op share memory with its first operand, as in eager PyTorch."""

from __future__ import annotations

from enum import Enum, auto

from xdsl.ir import Attribute, Operation, OpResult, SSAValue

from torchsmelt.dialects.torch import NOT_CONSTANT, constant_value, op_name, schema_of
from torchsmelt.dialects.torch.types import (
    ContainerType,
    NonValueTensorType,
    TensorType,
    ValueTensorType,
)
from torchsmelt.passes.general.builder import Builder, producer
from torchsmelt.passes.general.effects import holds_mutable_tensor

ALIAS = "smelt.alias"
"""On a result: the caller gets back the argument with this index."""

FRESH = "smelt.fresh"
"""On a result: it has memory of its own, although folding has made it an argument."""

UPDATE = "smelt.update"
"""On a trailing result: it is hidden, and is the new contents of the argument with this index."""

STATE, STATE_NAME = "smelt.state", "smelt.name"
"""On a trailing argument: it is hidden, and lives from call to call. Its first value and name."""

CASTS = ("tensor_static_info_cast", "derefine", "prim.unchecked_cast")

SAME_TENSOR = frozenset(
    {"tensor_static_info_cast", "aten.alias", "aten.detach", "aten.lift_fresh", "prims.view_of"}
    | {"aten.cpu", "aten.cuda", "aten.positive", "prim.data"}
)
"""Ops that give their operand's memory, seen in the same way."""

REGROUPINGS = frozenset(
    f"aten.{name}"
    for name in (
        *("view", "view_as", "_unsafe_view", "unflatten.int", "unsqueeze"),
        *("squeeze", "squeeze.dim", "squeeze.dims"),
    )
)
"""Views that keep every element, and their order."""

STRICT_VIEWS = REGROUPINGS | {
    f"aten.{name}"
    for name in (
        *("t", "transpose.int", "swapaxes", "swapdims", "mT", "numpy_T", "permute"),
        *("movedim.int", "movedim.intlist", "moveaxis.int", "moveaxis.intlist"),
        *("slice.Tensor", "narrow", "select.int", "diagonal", "unfold", "as_strided"),
        *("expand", "expand_as", "broadcast_to", "view.dtype"),
        *("split", "split.Tensor", "split.sizes", "split_with_sizes", "chunk", "unbind.int"),
        *("tensor_split.sections", "tensor_split.indices"),
    )
}
"""Ops that always give a new view, or a list of them."""

RESHAPES = frozenset(
    f"aten.{name}"
    for name in ("reshape", "reshape_as", "flatten.using_ints", "ravel", "contiguous")
)
"""Regroupings that copy if their operand's strides call for it."""

CONVERSIONS = frozenset(
    {f"aten.to.{form}" for form in ("dtype", "dtype_layout", "device", "other")}
    | {f"aten.to.prim_{form}" for form in ("Device", "dtype", "other")}
    | {"aten.type_as", "prims.convert_element_type"}
)
"""Ops that give their operand itself if it already has the dtype."""

DROPOUTS = frozenset(f"aten.{kind}dropout" for kind in ("", "feature_", "alpha_", "feature_alpha_"))
"""Ops that give their operand itself unless they are training."""

# PyTorch's schemas do not admit that these may give an operand's memory.
_UNDECLARED = (SAME_TENSOR | CONVERSIONS | DROPOUTS) | {
    f"aten.{name}"
    for name in (
        *("_unsafe_view", "as_tensor", "atleast_1d", "atleast_2d", "atleast_3d"),
        *("broadcast_tensors", "meshgrid", "meshgrid.indexing", "sum_to_size"),
        *("unsafe_chunk", "unsafe_split.Tensor", "unsafe_split_with_sizes"),
    )
}
_NORMS = ("aten.batch_norm", "aten.native_batch_norm", "aten.instance_norm")


class Sharing(Enum):
    ALWAYS = auto()
    NEVER = auto()
    MAYBE = auto()


def has_value_semantics(op: Operation) -> bool:
    """Whether the op only reads its operands, and any tensor that it gives is new."""
    schema = schema_of(op)
    if schema is None or schema.is_mutating or schema.name in _UNDECLARED or written_statistics(op):
        return False
    if not any(holds_mutable_tensor(result.type) for result in op.results):
        return not any(r.base == "Tensor" and r.alias for r in schema.results)
    plain = [r.base in ("Tensor", "int", "float", "bool") and not r.alias for r in schema.results]
    return all(plain) and not schema.more_results


def is_never_written(tensor: SSAValue) -> bool:
    """Whether a tensor surely keeps its shape and contents: it has one name, which is only read."""
    if not holds_mutable_tensor(tensor.type):
        return True
    touching = [use.operation for use in tensor.uses]
    if isinstance(tensor, OpResult):
        touching.append(tensor.op)
    harmless = ("copy.to_tensor", "copy.to_vtensor", "func.return")
    return all(has_value_semantics(op) or op_name(op) in harmless for op in touching)


def is_plain_view(op: Operation) -> bool:
    """Whether the op shares its first operand's memory, whatever that operand's strides."""
    name = op_name(op)
    if name in CONVERSIONS or name in DROPOUTS:
        return sharing_of_conversion(op) is Sharing.ALWAYS
    return name in STRICT_VIEWS or name in SAME_TENSOR


def sharing_of_conversion(op: Operation) -> Sharing:
    """Whether one of `CONVERSIONS` or `DROPOUTS` gives its operand itself."""
    operands = named_operands(op)
    given = {name: constant_value(value) for name, value in operands.items()}
    if op_name(op) in DROPOUTS:
        if given["train"] is False or given["p"] == 0:
            return Sharing.ALWAYS
        return Sharing.MAYBE if NOT_CONSTANT in (given["train"], given["p"]) else Sharing.NEVER
    old, new = known_type(op.operands[0]).dtype, known_type(op.results[0]).dtype
    if "other" in operands:
        new = new or known_type(operands["other"]).dtype
    code = new.code if new else given.get("dtype", NOT_CONSTANT if "other" in operands else None)
    is_known = old is not None and code is not NOT_CONSTANT
    if given.get("copy") is True or (old and is_known and code not in (None, old.code)):
        return Sharing.NEVER
    is_plain = given.get("copy", False) is False and given.get("memory_format") in (None, 1)
    return Sharing.ALWAYS if is_plain and (is_known or code is None) else Sharing.MAYBE


def same_tensor_origin(value: SSAValue) -> SSAValue:
    """The first name of the tensor, before any casts, `detach` and in-place ops."""
    while isinstance(value, OpResult) and (source := _same_tensor(value)):
        value = source
    return value


def _same_tensor(result: OpResult) -> SSAValue | None:
    op, name = result.op, op_name(result.op)
    if name in SAME_TENSOR or name in CASTS:
        return op.operands[0]
    if name in ("prim.TupleIndex", "prim.TupleUnpack"):
        index = constant_value(op.operands[1]) if name == "prim.TupleIndex" else result.index
        built = producer(op.operands[0], "prim.TupleConstruct")
        return dict[object, SSAValue](enumerate(built.operands)).get(index) if built else None
    schema = schema_of(op)
    if schema and result.index < len(schema.results) and schema.results[result.index].is_written:
        for argument, operand in zip(schema.arguments, op.operands, strict=False):
            if argument.alias == schema.results[result.index].alias:
                return operand
    return None


def written_statistics(op: Operation) -> list[int]:
    """The operands that a norm may write to in training, although its schema does not say so.

    A flag that is an argument counts as false, for such a norm cannot be compiled anyway.
    """
    if op_name(op) not in _NORMS:
        return []
    training = op.operands[5]
    may_train = isinstance(training, OpResult) and constant_value(training) is not False
    return [i for i in (3, 4) if may_train and holds_mutable_tensor(op.operands[i].type)]


def named_operands(op: Operation) -> dict[str, SSAValue]:
    schema = schema_of(op)
    names = [argument.name for argument in schema.arguments] if schema else []
    return dict(zip(names, op.operands, strict=False))


def known_type(tensor: SSAValue) -> TensorType:
    """A tensor's type, with what the casts and copies that lead to it can add."""
    kind = tensor.type if isinstance(tensor.type, TensorType) else ValueTensorType()
    while (kind.dtype is None or kind.shape is None or None in kind.shape) and (
        source := producer(tensor, "tensor_static_info_cast", "copy.to_tensor", "copy.to_vtensor")
    ):
        if _may_be_reshaped(tensor) or _may_be_reshaped(source.operands[0]):
            break
        tensor = source.operands[0]
        earlier = tensor.type
        assert isinstance(earlier, TensorType)
        shape = earlier.shape if kind.shape is None else kind.shape
        if kind.shape and earlier.shape and len(kind.shape) == len(earlier.shape):
            shape = tuple(
                b if a is None else a for a, b in zip(kind.shape, earlier.shape, strict=True)
            )
        kind = type(kind)(shape, kind.dtype or earlier.dtype)
    return kind


def value_type(kind: Attribute) -> Attribute:
    """The type with a value tensor for each mutable one."""
    if isinstance(kind, NonValueTensorType):
        return ValueTensorType(kind.shape, kind.dtype, kind.encoding)
    if isinstance(kind, ContainerType):
        return type(kind)(*map(value_type, kind.elements))
    return kind


def read_tensor(builder: Builder, tensor: SSAValue) -> SSAValue:
    """The present contents of a mutable tensor."""
    return builder.emit("copy.to_vtensor", tensor, to=value_type(tensor.type))


def new_tensor(builder: Builder, contents: SSAValue) -> SSAValue:
    """A mutable tensor that starts with these contents."""
    kind = contents.type
    assert isinstance(kind, TensorType)
    mutable = NonValueTensorType(kind.shape, kind.dtype, kind.encoding)
    return builder.emit("copy.to_tensor", contents, to=mutable)


def _may_be_reshaped(tensor: SSAValue) -> bool:
    """An in-place op such as `unsqueeze_` changes a tensor's shape."""
    return isinstance(tensor.type, NonValueTensorType) and any(
        (schema := schema_of(use.operation)) and schema.is_mutating for use in tensor.uses
    )
