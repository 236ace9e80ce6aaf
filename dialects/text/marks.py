"""Verification of the `smelt.*` marks on a function: each must agree with the IR that it is on."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, IntegerAttr, StringAttr, UnitAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation, SSAValue

from torchsmelt.dialects.core import convention
from torchsmelt.dialects.core.convention import RequiredLayout
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.diagnostics import error_at
from torchsmelt.dialects.torch import TensorLiteral, literal_of, types
from torchsmelt.dialects.torch.views import same_tensor_origin

Marks = Mapping[str, Attribute]

_ON_ARGUMENTS: dict[str, type[Attribute]] = {
    convention.STATE: TensorLiteral,
    convention.SHARED: UnitAttr,
    convention.REPLACEABLE: UnitAttr,
    convention.NAME: StringAttr,
    convention.MUTATED: UnitAttr,
    convention.SCALAR: UnitAttr,
    convention.COMPLEX: UnitAttr,
    convention.UNSHARED: UnitAttr,
    convention.LAYOUT: DictionaryAttr,
    convention.ORDER: ArrayAttr,
}
_ON_RESULTS: dict[str, type[Attribute]] = {
    convention.NAME: StringAttr,
    convention.ALIAS: IntegerAttr,
    convention.UPDATE: IntegerAttr,
    convention.FRESH: UnitAttr,
    convention.SCALAR: UnitAttr,
    convention.COMPLEX: UnitAttr,
    convention.ORDER: ArrayAttr,
}
_BUILTIN_TYPES = ("tensor", "integer_type", "f64")
_ONLY_ON_TENSORS = (convention.UPDATE, convention.FRESH)
_ONLY_ON_BUFFERS = (convention.MUTATED, convention.SCALAR, convention.COMPLEX)


def verify_marks(function: FuncOp) -> None:
    """Raise a CompileError if a mark is unknown, malformed, or contradicted by the function."""
    if len(function.body.blocks) != 1 or (end := function.get_return_op()) is None:
        return
    kinds = (*end.operand_types, *function.body.block.arg_types)
    if all(kind.name in _BUILTIN_TYPES for kind in kinds):
        return  # In linalg on tensors, the marks are only notes for the caller.
    arguments = _marks(function.arg_attrs, len(function.args))
    results = _marks(function.res_attrs, len(end.operands))
    for n, (argument, marks) in enumerate(zip(function.args, arguments, strict=True)):
        fault = _misuse(argument, marks, _ON_ARGUMENTS) or _argument_fault(argument, marks)
        if fault:
            raise error_at(function, f"argument {n} {fault}")
    for n, (value, marks) in enumerate(zip(end.operands, results, strict=True)):
        if fault := _misuse(value, marks, _ON_RESULTS):
            raise error_at(end, f"result {n} {fault}")
    _verify_links(function, end, results)
    if (nesting := function.attributes.get(convention.NESTING)) is not None:
        _verify_nesting(function, nesting, arguments, results)


def _marks(attributes: Any, count: int) -> list[Marks]:
    return [each.data for each in attributes] if attributes else [{}] * count


def _misuse(value: SSAValue, marks: Marks, allowed: Mapping[str, type[Attribute]]) -> str | None:
    is_buffer = value.type.name == "memory.buffer"
    for name in (name for name in marks if name.startswith("smelt.")):
        if name not in allowed:
            return f"cannot be marked {name}; it can be marked {', '.join(allowed)}"
        if not isinstance(marks[name], allowed[name]):
            return f"has a value of the wrong kind for {name}: {marks[name]}"
        if name in (_ONLY_ON_TENSORS if is_buffer else _ONLY_ON_BUFFERS):
            return f"is marked {name}, which does not apply to a {value.type}"
        if name == convention.SCALAR and _shape(value):
            return f"is marked {name}, but has dimensions"
        if name == convention.COMPLEX and not _holds_pairs(value.type):
            return f"is marked {name}, but its last dim is not a pair of f32 or f64"
        if name == convention.ORDER and not _is_ordered_by(value, marks):
            return f"has a {name} that does not list each dim of a real tensor once"
    return None


def _is_ordered_by(value: SSAValue, marks: Marks) -> bool:
    order, (shape, dtype) = convention.order_of(marks), _type_of(value)
    is_real = convention.COMPLEX not in marks and not getattr(dtype, "is_complex", False)
    return bool(order and is_real and dtype is not False and len(shape or order) == len(order))


def _holds_pairs(buffer: Any) -> bool:
    return buffer.shape[-1:] == (2,) and buffer.dtype in (DType.float32, DType.float64)


def _argument_fault(argument: SSAValue, marks: Marks) -> str | None:
    shape, dtype = _type_of(argument)
    if convention.COMPLEX in marks:
        shape, dtype = convention.callers_type(argument.type, marks)
    first = marks.get(convention.STATE)
    if first is None and (others := marks.keys() & {convention.SHARED, convention.REPLACEABLE}):
        return f"is marked {min(others)}, but has no first value in {convention.STATE}"
    if isinstance(first, TensorLiteral) and not _fits(shape, dtype, first.shape, first.dtype):
        return f"is a {argument.type}, which its first value in {convention.STATE} is not"
    if first is not None and convention.ORDER in marks:
        return f"is state, which cannot have a {convention.ORDER}"
    if convention.LAYOUT in marks:
        layout = RequiredLayout.of(marks)
        if layout is None or (shape is not None and len(shape) != len(layout.order)):
            return f"has a {convention.LAYOUT} that does not describe a {argument.type}"
    return None


def _verify_links(function: FuncOp, end: Operation, results: Sequence[Marks]) -> None:
    """An alias must be its argument, with the contents that the call leaves in it."""
    contents: dict[int, SSAValue] = {}
    for name in (convention.UPDATE, convention.ALIAS):
        for n, (value, marks) in enumerate(zip(end.operands, results, strict=True)):
            if not isinstance(mark := marks.get(name), IntegerAttr):
                continue
            index = mark.value.data
            if others := marks.keys() & {convention.ALIAS, *_ONLY_ON_TENSORS} - {name}:
                fault = f"is also marked {min(others)}"
            elif not 0 <= index < len(function.args):
                fault = "the function has no such argument"
            elif name == convention.ALIAS:
                argument = function.args[index]
                held = (contents.get(index, argument), *_written_to(argument))
                is_same = any(_is_same(value, each) for each in held)
                fault = "" if is_same else "is not that argument"
            elif contents.setdefault(index, value) is not value:
                fault = "another result updates that argument"
            else:
                fits = _fits(*_type_of(function.args[index]), *_type_of(value))
                fault = "" if fits else "differs from that argument in shape or dtype"
            if fault:
                raise error_at(end, f"result {n} is marked {name} = {index}, but {fault}")


def _written_to(tensor: SSAValue) -> list[SSAValue]:
    users = (use.operation for use in tensor.uses)
    return [op.operands[0] for op in users if op.name == "torch.overwrite.tensor.contents"]


def _is_same(first: SSAValue, second: SSAValue) -> bool:
    """Passes put these copies between the two kinds of tensor, and may fold a value twice."""
    copies = "copy.to_tensor", "copy.to_vtensor"
    first, second = same_tensor_origin(first, *copies), same_tensor_origin(second, *copies)
    return first is second or (bool(held := literal_of(first)) and held == literal_of(second))


def _shape(value: SSAValue) -> Sequence[Any] | None:
    return getattr(value.type, "shape", None)


def _type_of(value: SSAValue) -> tuple[Sequence[Any] | None, object]:
    """The shape and the dtype, which is False unless the value is a tensor or a buffer."""
    return _shape(value), getattr(value.type, "dtype", False)


def _fits(
    sizes: Sequence[Any] | None, own: object, shape: Sequence[Any] | None, dtype: object
) -> bool:
    """Whether what has the first shape and dtype is a tensor that may also have the second."""
    if own is not None and dtype is not None and own is not dtype:
        return False
    if sizes is None or shape is None:
        return own is not False
    static = ((a, b) for a, b in zip(sizes, shape, strict=True) if type(a) is type(b) is int)
    return len(sizes) == len(shape) and all(a == b for a, b in static)


def _verify_nesting(
    function: FuncOp, nesting: Attribute, arguments: Sequence[Marks], results: Sequence[Marks]
) -> None:
    try:
        description = json.loads(getattr(nesting, "data", None))  # type: ignore[arg-type]
        trees = dict(zip(description["names"], description["arguments"], strict=True))
        counts = sum(map(_leaf_count, trees.values())), _leaf_count(description["results"])
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise error_at(function, f"the attribute {convention.NESTING} is malformed") from None
    kinds = (*function.function_type.inputs, *function.function_type.outputs)
    if any(kind == types.NONE or isinstance(kind, types.TupleType) for kind in kinds):
        return  # These are yet to be dropped or unpacked.
    hidden = (convention.STATE, convention.UPDATE, *convention.PLANNED)
    seen = tuple(sum(m.keys().isdisjoint(hidden) for m in side) for side in (arguments, results))
    if counts != seen:
        described = "{} arguments and {} results".format
        message = f"describes {described(*counts)}, but the caller sees {described(*seen)}"
        raise error_at(function, f"the attribute {convention.NESTING} {message}")


def _leaf_count(tree: Any) -> int:
    if tree is None or "fixed" in tree:
        return int(tree is None)
    (kind,) = tree.keys() & {"tuple", "list", "dict"}
    return sum(map(_leaf_count, tree[kind]))
