"""Whether an op shares memory with its operands or writes to them, as in eager PyTorch."""

from enum import Enum, auto

from xdsl.ir import Attribute, Operation, OpResult, SSAValue

from torchsmelt.dialects.torch import NOT_CONSTANT, constant_value, op_name, schema_of, types
from torchsmelt.dialects.torch.views import MAYBE_SAME_TENSOR, SURE_VIEWS, VIEWS, Shares
from torchsmelt.passes.general.builder import Builder, producer
from torchsmelt.passes.general.effects import holds_mutable_tensor

# PyTorch's schemas do not admit that these may give an operand's memory.
_UNDECLARED = VIEWS.keys() | {
    f"aten.{name}"
    for name in (
        *("as_tensor", "atleast_1d", "atleast_2d", "atleast_3d"),
        *("broadcast_tensors", "meshgrid", "meshgrid.indexing", "sum_to_size"),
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
    if name in MAYBE_SAME_TENSOR:
        return sharing_of_conversion(op) is Sharing.ALWAYS
    return name in SURE_VIEWS


def sharing_of_conversion(op: Operation) -> Sharing:
    """Whether one of `MAYBE_SAME_TENSOR` gives its operand itself."""
    operands = named_operands(op)
    given = {name: constant_value(value) for name, value in operands.items()}
    if VIEWS[op_name(op)].shares is Shares.UNLESS_TRAINING:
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


def known_type(tensor: SSAValue) -> types.TensorType:
    """A tensor's type, with what the casts and copies that lead to it can add."""
    kind = tensor.type if isinstance(tensor.type, types.TensorType) else types.ValueTensorType()
    while (kind.dtype is None or kind.shape is None or None in kind.shape) and (
        source := producer(tensor, "tensor_static_info_cast", "copy.to_tensor", "copy.to_vtensor")
    ):
        if _may_be_reshaped(tensor) or _may_be_reshaped(source.operands[0]):
            break
        tensor = source.operands[0]
        earlier = tensor.type
        assert isinstance(earlier, types.TensorType)
        shape = earlier.shape if kind.shape is None else kind.shape
        if kind.shape and earlier.shape and len(kind.shape) == len(earlier.shape):
            pairs = zip(kind.shape, earlier.shape, strict=True)
            shape = tuple(b if a is None else a for a, b in pairs)
        kind = type(kind)(shape, kind.dtype or earlier.dtype)
    return kind


def value_type(kind: Attribute) -> Attribute:
    """The type with a value tensor for each mutable one."""
    if isinstance(kind, types.NonValueTensorType):
        return types.ValueTensorType(kind.shape, kind.dtype, kind.encoding)
    if isinstance(kind, types.ContainerType):
        return type(kind)(*map(value_type, kind.elements))
    return kind


def read_tensor(builder: Builder, tensor: SSAValue) -> SSAValue:
    """The present contents of a mutable tensor."""
    return builder.emit("copy.to_vtensor", tensor, to=value_type(tensor.type))


def new_tensor(builder: Builder, contents: SSAValue) -> SSAValue:
    """A mutable tensor that starts with these contents."""
    kind = contents.type
    assert isinstance(kind, types.TensorType)
    mutable = types.NonValueTensorType(kind.shape, kind.dtype, kind.encoding)
    return builder.emit("copy.to_tensor", contents, to=mutable)


def _may_be_reshaped(tensor: SSAValue) -> bool:
    """An in-place op such as `unsqueeze_` changes a tensor's shape."""
    return isinstance(tensor.type, types.NonValueTensorType) and any(
        (schema := schema_of(use.operation)) and schema.is_mutating for use in tensor.uses
    )
