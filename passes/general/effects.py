"""Side effects: which ops are pure or dead, and which lists are never mutated."""

from collections.abc import Container
from typing import cast

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue, Use
from xdsl.traits import is_side_effect_free

from torchsmelt.dialects.onnx.nodes import RANDOM_NODES, node_name
from torchsmelt.dialects.torch import TorchOp, has_effects, is_mutable, op_name, schema_of
from torchsmelt.dialects.torch.types import ContainerType, NonValueTensorType
from torchsmelt.passes.general.builder import erase, ops_in

_CONSTRUCTORS = ("prim.ListConstruct", "prim.DictConstruct")
CONTROL = ("prim.If", "prim.Loop", "prim.If.yield", "prim.Loop.condition")
_OWN_PRIMITIVES = "smelt."
_READERS = (
    "func.return",
    "prim.ListUnpack",
    "prim.Print",
    "aten.format",
    "shape.calculate.yield.shapes",
)


def is_dead(op: Operation, pure_names: Container[str] = ()) -> bool:
    """Whether nothing uses the op, and running it has no effect. It may draw random numbers."""
    for result in op.results:
        if result.first_use is not None:
            return False
    if not op.regions:
        return bool(op.results) and _is_inert(op, pure_names)
    return op_name(op) in CONTROL[:2] and all(
        op_name(inner) in CONTROL or _is_inert(inner, pure_names) for inner in ops_in(op)
    )


def is_pure(op: TorchOp) -> bool:
    """Whether the op has no effect, and gives equal results for equal operands."""
    if node := node_name(op):
        return node not in RANDOM_NODES
    return not has_effects(op) or op_name(op).startswith(_OWN_PRIMITIVES)


def erase_dead_code(root: Operation) -> None:
    for op in reversed(ops_in(root)):
        if is_dead(op):
            erase(op)


def is_frozen(container: SSAValue) -> bool:
    """Whether a list or dict keeps the elements that it was made with."""
    owner = container.owner
    if isinstance(owner, Block):
        is_new = isinstance(owner.parent_op(), FuncOp)
    elif op_name(owner) == "derefine":
        return not is_mutable(owner.operands[0].type) or is_frozen(owner.operands[0])
    else:
        schema = schema_of(owner)
        is_new = op_name(owner) in _CONSTRUCTORS or bool(
            schema and schema.results and schema.results[0].is_list and not schema.is_mutating
        )
    return is_new and all(map(only_reads, container.uses))


def only_reads(use: Use) -> bool:
    """Whether a use of a list or dict neither changes it nor gives it another name."""
    user = use.operation
    schema = schema_of(user)
    if schema is None or use.index >= len(schema.arguments):
        if op_name(user) == "derefine":
            return all(map(only_reads, user.results[0].uses))
        return op_name(user) in _READERS or op_name(user).startswith(_OWN_PRIMITIVES)
    argument = schema.arguments[use.index]
    if argument.is_list or argument.type.startswith("Dict"):
        return not argument.is_written
    return not schema.is_mutating and not any(is_mutable(result.type) for result in user.results)


def holds_mutable_tensor(kind: object) -> bool:
    # This is asked of every value, and `isinstance` is slow on xDSL's abstract classes.
    if ContainerType in type(kind).__mro__:
        return any(map(holds_mutable_tensor, cast(ContainerType, kind).elements))
    return type(kind) is NonValueTensorType


def _is_inert(op: Operation, pure_names: Container[str]) -> bool:
    if not isinstance(op, TorchOp):
        return is_side_effect_free(op)
    if schema := schema_of(op):
        return bool(op.results) and not schema.is_mutating
    return is_pure(op) or op_name(op) in pure_names or node_name(op) is not None
