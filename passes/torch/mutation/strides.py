"""What eager PyTorch's strides would be, as far as `reshape` and `as_strided` depend on them."""

import math
from collections.abc import Iterable
from enum import IntEnum
from typing import Any

from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue

from torchsmelt.dialects.core.convention import LAYOUT, STATE, RequiredLayout
from torchsmelt.dialects.torch import NOT_CONSTANT, constant_value, op_name, schema_of, views
from torchsmelt.dialects.torch.types import ContainerType, TensorType
from torchsmelt.passes.general.builder import producer
from torchsmelt.passes.general.functions import argument_attributes, update_signature
from torchsmelt.passes.torch.mutation.aliasing import (
    Sharing,
    has_value_semantics,
    known_type,
    named_operands,
)

_MAX_SIMULATED_ELEMENTS = 2**26
_CONTIGUOUS_FORMAT, _PRESERVE_FORMAT = 0, 1
_MAYBE_STRIDED = ("einsum", "attention", "strided", "permuted", "lstm", "gru", "rnn")
_KEEPING_ORDER = ("add", "sub", "mul", "div", "neg", "abs", "relu", "clone")
"""Ops whose result is dense, with its dims in the order of its only tensor operand's."""


class Regularity(IntEnum):
    """What is sure about a tensor's strides. Each implies those before it."""

    UNKNOWN = 0
    ORDERED = 1
    """They fall from the first dim to the last, so what is computed from it is contiguous."""
    CONTIGUOUS = 2
    WHOLE = 3
    """It is all of its storage."""


_AT_MOST = {
    views.Restrides.BY_SKIPPING: Regularity.ORDERED,
    views.Restrides.BY_PERMUTING: Regularity.UNKNOWN,
    views.Restrides.ANYHOW: Regularity.UNKNOWN,
}


class Strides:
    """Tracks the regularity of tensors. Show it each op in the program's order."""

    def __init__(self, contiguous_arguments: Iterable[SSAValue]) -> None:
        self._known = dict.fromkeys(contiguous_arguments, Regularity.WHOLE)

    def of(self, tensor: SSAValue) -> Regularity:
        return self._known.get(tensor, Regularity.UNKNOWN)

    def visit(self, op: Operation) -> None:
        if op.results and not op.regions:
            self._known.update(dict.fromkeys(op.results, self._of_results(op)))

    def sharing(self, reshape: Operation) -> Sharing:
        """Whether one of `RESHAPES` gives a view."""
        if _memory_format(reshape) not in (None, _CONTIGUOUS_FORMAT):
            return Sharing.MAYBE
        if self.of(reshape.operands[0]) >= Regularity.CONTIGUOUS:
            return Sharing.ALWAYS
        source = self.simulate(reshape.operands[0])
        result = None if source is None else _apply(reshape, source)
        if result is None:
            return Sharing.MAYBE
        return Sharing.ALWAYS if _memory(result) is _memory(source) else Sharing.NEVER

    def simulate(self, tensor: SSAValue) -> Any:
        """A numpy array with the tensor's strides, if they follow from a contiguous tensor's."""
        import numpy as np

        steps: list[Operation] = []
        while self.of(tensor) < Regularity.CONTIGUOUS:
            tensor = views.same_tensor_origin(tensor, "copy.to_tensor", "copy.to_vtensor")
            if not isinstance(tensor, OpResult) or not tensor.op.operands:
                return None
            steps.append(tensor.op)
            tensor = tensor.op.operands[0]
        shape = known_type(tensor).shape
        sizes = [size for size in shape or () if size]
        if tuple(sizes) != shape or math.prod(sizes) > _MAX_SIMULATED_ELEMENTS:
            return None
        array = np.empty(sizes, np.uint8)
        for step in reversed(steps):
            if (array := _apply(step, array)) is None:
                break
        return array

    def _of_results(self, op: Operation) -> Regularity:
        name, schema, view = op_name(op), schema_of(op), views.VIEWS.get(op_name(op))
        if _memory_format(op) not in (None, _CONTIGUOUS_FORMAT, _PRESERVE_FORMAT):
            return Regularity.UNKNOWN
        least = min(map(self.of, _sources(op)), default=Regularity.WHOLE)
        if view and view.shares is views.Shares.IF_CONTIGUOUS:
            return max(least, Regularity.CONTIGUOUS)
        if view and name not in views.REINTERPRETING:
            return min(least, _AT_MOST.get(view.restrides, least))
        if _is_always_contiguous(op):
            return Regularity.WHOLE
        gives_view = schema and schema.is_view and schema.results[0].base == "Tensor"
        is_other_view = gives_view and not view
        if is_other_view or any(part in name for part in _MAYBE_STRIDED):
            return Regularity.UNKNOWN
        is_new = least is Regularity.ORDERED and has_value_semantics(op) and "_scatter" not in name
        return Regularity.WHOLE if is_new else least


def require_contiguous_sources(function: FuncOp, tensor: SSAValue, offset: int | None) -> None:
    """Mark the arguments whose strides decide the tensor's: those have counted as contiguous."""
    marks = argument_attributes(function)
    pending, seen = [(tensor, True)], set()
    while pending:
        value, is_shared = entry = pending.pop()
        if entry in seen:
            continue
        seen.add(entry)
        if isinstance(value, OpResult) and not _is_always_contiguous(value.op):
            is_shared = is_shared and not has_value_semantics(value.op)
            pending += [(source, is_shared) for source in _sources(value.op)]
        elif isinstance(value, BlockArgument) and value.block is function.body.block:
            shape, own = known_type(value).shape or (), marks[value.index]
            if STATE not in own and len(shape) > (0 if is_shared else 1):
                needed = RequiredLayout(tuple(range(len(shape))))
                needed = needed._replace(is_dense=True, offset=offset) if is_shared else needed
                own[LAYOUT] = needed.with_also(RequiredLayout.of(own)).attribute
    update_signature(function, marks)


def _sources(op: Operation) -> list[SSAValue]:
    operands = op.operands[:1] if op_name(op) in views.VIEWS else op.operands
    return [value for value in operands if _holds_tensors(value.type)]


def _holds_tensors(kind: object) -> bool:
    if isinstance(kind, ContainerType):
        return any(map(_holds_tensors, kind.elements))
    return isinstance(kind, TensorType)


def _is_always_contiguous(op: Operation) -> bool:
    is_copy = op_name(op) not in views.VIEWS and _memory_format(op) == _CONTIGUOUS_FORMAT
    return is_copy or op_name(op) in views.ALWAYS_CONTIGUOUS


def _apply(op: Operation, array: Any) -> Any:
    """An array with the strides of the op's result, given one with its first operand's."""
    import numpy as np

    from torchsmelt.passes.torch.refinement.local_inference import try_evaluate

    name, operands = op_name(op), [_constant(operand) for operand in op.operands[1:]]
    if NOT_CONSTANT in operands or _memory_format(op) not in (None, 0, _PRESERVE_FORMAT):
        return None
    if name not in views.VIEWS:
        is_elementwise = name.partition(".")[2].partition(".")[0] in _KEEPING_ORDER
        return np.empty_like(array) if is_elementwise and all(array.strides) else None
    if views.VIEWS[name].shares is views.Shares.IF_CONTIGUOUS and not array.flags.c_contiguous:
        array = np.empty(array.shape, array.dtype)
    if name in views.REINTERPRETING or views.VIEWS[name].inverse == "aten.alias":
        return None
    results = try_evaluate(name, [array, *operands])
    if not (results and isinstance(results[0], np.ndarray)):
        return None
    return results[0] if name in views.RESHAPES or _memory(results[0]) is _memory(array) else None


def _constant(value: SSAValue) -> Any:
    if made := producer(value, "prim.ListConstruct"):
        elements = tuple(map(constant_value, made.operands))
        return NOT_CONSTANT if NOT_CONSTANT in elements else elements
    return constant_value(value)


def _memory(array: Any) -> Any:
    return array if array.base is None else array.base


def _memory_format(op: Operation) -> object:
    operand = named_operands(op).get("memory_format")
    return operand and constant_value(operand)
