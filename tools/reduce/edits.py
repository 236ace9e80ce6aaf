"""The edits by which a function gets smaller. Each works in place, and may leave invalid IR."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import TypeGuard

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from torchsmelt.dialects.core.convention import NESTING
from torchsmelt.dialects.torch import TensorLiteral, op_name, types
from torchsmelt.passes.general.builder import erase, ops_in
from torchsmelt.passes.general.functions import argument_attributes, return_of, update_signature

_SMALL_ELEMENTS = 16
_SETUP = ("prim.ListConstruct", "prim.TupleConstruct", "derefine", "symbolic_int")
_SCALAR_TYPES = (types.INT, types.FLOAT, types.BOOL)


def steps_of(function: FuncOp) -> list[Operation]:
    """The ops that do work: not terminators, nor the constants and lists that others need."""
    return [op for op in ops_in(function) if op.next_op and not _is_setup(op)]


def weights_of(function: FuncOp) -> list[Operation]:
    """The ops that hold a literal whose text is long."""
    return [op for op in ops_in(function) if any(map(_is_long, op.properties.values()))]


def remove_ops(function: FuncOp, ops: Collection[Operation]) -> None:
    """What the ops gave becomes arguments, and what only they read becomes results."""
    block, returned = function.body.block, return_of(function)
    removed, marks = set(ops), argument_attributes(function)
    read = {value for op in block.ops for value in op.results if value.first_use}
    returned.operands = [value for value in returned.operands if value.owner not in removed]
    for op in reversed(ops_in(function)):
        used = [value for value in op.results if value.first_use]
        if op in removed and all(map(_can_be_passed, used)):
            for value in reversed(used):
                value.replace_all_uses_with(block.insert_arg(value.type, 0))
                marks.insert(0, {})
            erase(op)
        elif _is_setup(op) and not used:
            erase(op)
    unread = (v for op in block.ops for v in op.results if v in read and not v.first_use)
    returned.operands = [*returned.operands, *filter(_can_be_passed, unread)]
    for argument in reversed(block.args):
        if not argument.first_use:
            del marks[argument.index]
            block.erase_arg(argument)
    # These describe the old signature.
    function.attributes.pop(NESTING, None)
    update_signature(function, marks, [])


def remove_results(function: FuncOp, positions: Collection[int]) -> None:
    returned = return_of(function)
    returned.operands = [v for n, v in enumerate(returned.operands) if n not in positions]
    remove_ops(function, ())


def fill_weights(ops: Iterable[Operation]) -> None:
    """Make each literal of these ops a splat of its first element."""
    for op in ops:
        for name, literal in op.properties.items():
            if _is_long(literal) and literal.array is not None:
                splat = np.broadcast_to(literal.array.flat[0], literal.shape)
                op.properties[name] = replace(literal, array=splat, key=None)


def _is_setup(op: Operation) -> bool:
    is_constant = "constant" in op.name or op.name.endswith(".literal")
    return (is_constant and not op.operands) or op_name(op) in _SETUP


def _is_long(attribute: object) -> TypeGuard[TensorLiteral]:
    if not isinstance(attribute, TensorLiteral):
        return False
    return attribute.size > _SMALL_ELEMENTS and not attribute.is_splat


def _can_be_passed(value: SSAValue) -> bool:
    is_torch = value.type.name.startswith("torch.")
    return not is_torch or isinstance(value.type, types.TensorType) or value.type in _SCALAR_TYPES
