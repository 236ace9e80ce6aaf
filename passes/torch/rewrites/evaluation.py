"""Constant evaluation of any op, by its definition: this module knows no op by name."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.ir import Attribute, Operation, SSAValue

from torchsmelt.dialects.core.limits import MAX_LITERAL_ELEMENTS
from torchsmelt.dialects.core.sizes import Condition, Expr
from torchsmelt.dialects.semantics import primitives
from torchsmelt.dialects.semantics.facts import MAX_CONTENTS, TensorFact
from torchsmelt.dialects.semantics.primitive_record import Nature
from torchsmelt.dialects.semantics.tracing import Step, Variable
from torchsmelt.dialects.torch import Device, TensorLiteral, literal_of, types
from torchsmelt.passes.general.builder import ValueLike, producer
from torchsmelt.passes.general.rewriter import Rewriter
from torchsmelt.passes.torch.mutation.aliasing import is_plain_view
from torchsmelt.passes.torch.refinement.attributes import definition_of
from torchsmelt.passes.torch.refinement.local_inference import LocalFacts


class _NotFolded(Exception):
    pass


def evaluate_op(op: Operation, rewriter: Rewriter) -> Sequence[ValueLike] | None:
    """Replace an op whose results are constants, tiny or uniform tensors, or its own operands."""
    if not _is_promising(op):
        return None
    facts = LocalFacts()
    inference = facts.infer(definition_of(op, {}), op.operands, (True,) * len(op.results))
    trace = inference.trace if inference and not inference.has_guessed else None
    if trace is None or any(s.checks or s.primitive.nature is Nature.RANDOM for s in trace.steps):
        return None
    try:
        results = trace.replay(list(map(_elements, op.operands)), _apply)
        pairs = zip(results, op.results, strict=True)
        replacements = [_replacement(op, facts, result, old.type) for result, old in pairs]
    except _NotFolded:
        return None
    return replacements if facts.is_sound else None


def _is_promising(op: Operation) -> bool:
    """A quick look at types and literals, which spares most ops their trace."""
    kind = op.results[0].type if op.results else None
    if not isinstance(kind, types.TensorType):
        return not (isinstance(kind, types.ListType) and isinstance(kind.element, types.TensorType))
    is_constant = isinstance(kind, types.ValueTensorType)
    for operand in op.operands:
        elements = _elements(operand) if _may_hold_tensors(operand.type) else ()
        for tensor in elements if isinstance(elements, tuple) else (elements,):
            if tensor.type == kind and (kind.dtype or kind.shape is not None):
                return True
            if is_constant and isinstance(tensor.type, types.TensorType | types.ListType):
                held = literal_of(tensor)
                is_constant = held is not None and (held.size <= MAX_CONTENTS or held.is_splat)
    return is_constant


def _may_hold_tensors(kind: Attribute) -> bool:
    is_other_list = isinstance(kind, types.ListType) and kind.element != types.INT
    return is_other_list or isinstance(kind, types.TensorType)


def _elements(value: SSAValue) -> Any:
    made = producer(value, "prim.ListConstruct") if isinstance(value.type, types.ListType) else None
    return tuple(map(_elements, made.operands)) if made else value


def _apply(step: Step, *arguments: Any) -> Any:
    """A step's result as an array or an existing value, or None if it is neither."""
    fact = step.result.fact
    if not isinstance(fact, TensorFact) or fact.dtype is None or fact.shape is None:
        return None
    shape = [size for size in fact.shape if isinstance(size, int)]
    if fact.contents and not any(isinstance(element, Expr) for element in fact.contents):
        return np.array(fact.contents, fact.dtype.numpy).reshape(shape)
    if step.primitive is primitives.elementwise and arguments[0] == "where":
        condition = _uniform_element(arguments[1])
        side = 3 if condition is None or not condition else 2
        chosen = step.arguments[side]
        if condition is not None and isinstance(chosen, Variable) and chosen.fact == fact:
            return arguments[side]
    if len(shape) < len(fact.shape) or not 0 < math.prod(shape) <= MAX_LITERAL_ELEMENTS:
        return None
    element = _apply_to_one_element(step, arguments)
    return None if element is None else np.broadcast_to(element, shape)


def _apply_to_one_element(step: Step, arguments: Sequence[Any]) -> Any:
    if step.primitive.nature is Nature.VIEW:
        return _uniform_element(arguments[0])
    if step.primitive.nature is not Nature.POINTWISE:
        return None
    elements = [
        _uniform_element(argument) if isinstance(held, Variable | Expr) else argument
        for held, argument in zip(step.arguments, arguments, strict=True)
    ]
    if any(element is None for element in elements):
        return None
    return step.primitive.evaluate(*elements)


def _uniform_element(tensor: object) -> Any:
    """The one value that fills a tensor, as a 0-d array, or None."""
    held = None
    if isinstance(tensor, np.ndarray):
        held = TensorLiteral.of(tensor)
    elif isinstance(tensor, SSAValue):
        held = literal_of(tensor)
    if held is None or held.array is None or not held.is_splat:
        return None
    return held.array[(0,) * len(held.shape) + (...,)]


def _replacement(op: Operation, facts: LocalFacts, result: Any, kind: Attribute) -> ValueLike:
    if isinstance(kind, types.TensorType):
        return _tensor_replacement(op, result, kind)
    if isinstance(result, Expr | Condition) and (value := facts.value_with(result)):
        return value
    if isinstance(result, tuple) and isinstance(kind, types.ListType):
        return [_replacement(op, facts, element, kind.element) for element in result]
    if isinstance(result, str):
        return Device(result) if kind == types.DEVICE else result
    if isinstance(result, int) and kind in (types.INT, types.FLOAT):
        return int(result) if kind == types.INT else float(result)
    if isinstance(result, SSAValue | int | float):
        return result
    raise _NotFolded


def _tensor_replacement(op: Operation, result: Any, kind: types.TensorType) -> ValueLike:
    if isinstance(result, np.ndarray) and isinstance(kind, types.ValueTensorType):
        return TensorLiteral.of(result)
    may_share = not isinstance(kind, types.NonValueTensorType) or is_plain_view(op)
    if isinstance(result, SSAValue) and result.type == kind and may_share:
        return result
    raise _NotFolded
