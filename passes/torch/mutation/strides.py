"""What eager PyTorch's strides would be, as far as they decide whether a `reshape` copies."""

from __future__ import annotations

import math
from typing import Any

from xdsl.ir import Block, Operation, OpResult, SSAValue

from torchsmelt.dialects.torch import NOT_CONSTANT, constant_value, op_name
from torchsmelt.dialects.torch.types import ContainerType, TensorType
from torchsmelt.dialects.torch.views import (
    RESHAPES,
    SAME_TENSOR,
    SURE_VIEWS,
    VIEWS,
    Restrides,
    Shares,
)
from torchsmelt.passes.general.builder import producer
from torchsmelt.passes.torch.mutation.aliasing import Sharing, known_type, named_operands

_MAX_SIMULATED_ELEMENTS = 2**26
_CONTIGUOUS_FORMAT, _PRESERVE_FORMAT = 0, 1
_ALWAYS_CONTIGUOUS = frozenset(
    f"aten.{name}" for name in ("mm", "bmm", "addmm", "baddbmm", "matmul", "linear", "ravel")
)
_MAYBE_STRIDED = ("einsum", "attention", "strided", "permuted", "lstm", "gru", "rnn")


class Strides:
    """Tracks which tensors are surely contiguous. Show it each op in the program's order."""

    def __init__(self, entry: Block) -> None:
        self._contiguous: set[SSAValue] = set(entry.args)

    def is_contiguous(self, tensor: SSAValue) -> bool:
        return tensor in self._contiguous

    def visit(self, op: Operation) -> None:
        if op.results and not op.regions and self._gives_contiguous(op):
            self._contiguous.update(op.results)

    def sharing(self, reshape: Operation) -> Sharing:
        """Whether one of `RESHAPES` gives a view."""
        if _memory_format(reshape) not in (None, _CONTIGUOUS_FORMAT):
            return Sharing.MAYBE
        if self.is_contiguous(reshape.operands[0]):
            return Sharing.ALWAYS
        source = self._simulate(reshape.operands[0])
        if source is None:
            return Sharing.MAYBE
        if VIEWS[op_name(reshape)].shares is Shares.IF_CONTIGUOUS:
            return Sharing.ALWAYS if source.flags.c_contiguous else Sharing.NEVER
        result = _apply(reshape, source)
        if result is None:
            return Sharing.MAYBE
        return Sharing.ALWAYS if _memory(result) is _memory(source) else Sharing.NEVER

    def _gives_contiguous(self, op: Operation) -> bool:
        name, wanted = op_name(op), _memory_format(op)
        if name in _ALWAYS_CONTIGUOUS or wanted == _CONTIGUOUS_FORMAT:
            return True
        if wanted not in (None, _PRESERVE_FORMAT) or any(part in name for part in _MAYBE_STRIDED):
            return False
        if (
            name in SURE_VIEWS - SAME_TENSOR
            and VIEWS[name].restrides is not Restrides.BY_REGROUPING
        ):
            return False
        return all(
            operand in self._contiguous
            for operand in op.operands
            if isinstance(operand.type, TensorType | ContainerType)
        )

    def _simulate(self, tensor: SSAValue) -> Any:
        """A numpy array with the tensor's strides, if it is a view of a contiguous tensor."""
        import numpy as np

        views: list[Operation] = []
        while not self.is_contiguous(tensor):
            if not isinstance(tensor, OpResult):
                return None
            if op_name(tensor.op) in (SURE_VIEWS - SAME_TENSOR) | RESHAPES:
                views.append(tensor.op)
            elif op_name(tensor.op) not in SAME_TENSOR:
                return None
            tensor = tensor.op.operands[0]
        shape = known_type(tensor).shape
        sizes = [size for size in shape or () if size]
        if tuple(sizes) != shape or math.prod(sizes) > _MAX_SIMULATED_ELEMENTS:
            return None
        array = np.empty(sizes, np.uint8)
        for view in reversed(views):
            result = _apply(view, array)
            is_view = result is not None and _memory(result) is _memory(array)
            if result is None or not (is_view or op_name(view) in RESHAPES):
                return None
            array = result
        return array


def _apply(view: Operation, array: Any) -> Any:
    from torchsmelt.passes.torch.refinement.local_inference import try_evaluate

    operands = [_constant(operand) for operand in view.operands[1:]]
    if NOT_CONSTANT in operands or op_name(view) == "aten.view.dtype":
        return None
    results = try_evaluate(op_name(view), [array, *operands])
    return results[0] if results and isinstance(results[0], type(array)) else None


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
