"""Finding an op's definition, with the op's attributes and its function's default dtype."""

from collections.abc import Hashable, Mapping
from functools import cache, lru_cache, partial
from typing import Any

from xdsl.dialects import builtin
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Operation

from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.scalar_types import dtype_of
from torchsmelt.dialects.diagnostics import error_at
from torchsmelt.dialects.onnx.nodes import node_attributes, node_name, opsets_of
from torchsmelt.dialects.onnx.registry import find_onnx_definition
from torchsmelt.dialects.operators.bare_primitives import BARE
from torchsmelt.dialects.semantics.definitions import Definition, WithAttributes, find_definition
from torchsmelt.dialects.semantics.facts import Fact, exact_key
from torchsmelt.dialects.semantics.promotion import DEFAULT_FLOAT
from torchsmelt.dialects.semantics.tracing import unsupported
from torchsmelt.dialects.torch import (
    NOT_CONSTANT,
    TensorLiteral,
    constant_value,
    find_schema,
    op_name,
)
from torchsmelt.dialects.torch.types import GENERATOR

DEFAULT_DTYPE = "smelt.default_dtype"
"""On a function: the float type that `torch.get_default_dtype()` gave when it was captured."""

BARE_ATTRIBUTE = f"smelt.{BARE}"

_STRIDED = 0


def default_float_at(place: Operation | Block | None) -> DType:
    """The default float of the function that is, or that holds, `place`."""
    while place is not None and type(place) is not FuncOp:
        place = place.parent_op()
    if place is None or (stated := place.attributes.get(DEFAULT_DTYPE)) is None:
        return DEFAULT_FLOAT
    if not (dtype := dtype_of(stated)) or not dtype.is_floating_point:
        raise error_at(place, f"{DEFAULT_DTYPE} must be f16, bf16, f32 or f64, got {stated}")
    return dtype


def definition_name(op: Operation) -> str:
    return f"{op_name(op)}.{BARE}" if BARE_ATTRIBUTE in op.attributes else op_name(op)


def definition_of(op: Operation, operators: Mapping[str, Definition]) -> Definition | None:
    """An op's definition. That of a `torch.operator` gets the op's attributes as keywords."""
    if node := node_name(op):
        return _node_definition(op, node, operators)
    definition = find_definition(definition_name(op), operators)
    if definition and (obstacle := _unsupported_option(op)):
        return lambda *_: unsupported(obstacle)
    if definition is None or not (given := _operator_attributes(op)):
        return definition
    return WithAttributes(definition, {key: python_value(op, key, x) for key, x in given.items()})


def _node_definition(
    op: Operation, name: str, operators: Mapping[str, Definition]
) -> Definition | None:
    definition = operators.get(f"onnx.{name}")
    definition = definition or find_onnx_definition(name, opsets_of(op), len(op.results))
    if definition is None or not (given := node_attributes(op)):
        return definition
    values = {key: python_value(op, key, attribute) for key, attribute in given.items()}
    if any(isinstance(attribute, TensorLiteral) for attribute in given.values()):
        return WithAttributes(definition, values)
    return _shared(definition, exact_key(tuple(values.values())), **values)


@lru_cache(maxsize=4096)
def _shared(definition: Definition, key: Hashable, /, **attributes: Any) -> Definition:
    """One object for the nodes of equal layers, which then share their traces."""
    return WithAttributes(definition, attributes)


def _operator_attributes(op: Operation) -> dict[str, Attribute]:
    """The attributes of a `torch.operator` or a plug-in's op, less its name and our own marks."""
    if op.name == "torch.operator":
        given = {key: x for key, x in op.properties.items() if key != "name"} | op.attributes
    elif op.name.startswith("torch."):
        return {}
    else:
        given = op.properties | op.attributes
    return {key: x for key, x in given.items() if not key.startswith("smelt.")}


def implicit_operands(op: Operation) -> tuple[str | int, ...]:
    """What an op's definition takes after its operands."""
    if op.name == "torch.prim.NumToTensor.Scalar":
        dtype = getattr(op.results[0].type, "dtype", None)
        return (dtype.code,) if dtype else ()
    message = op.properties.get("message") if op.name == "torch.runtime.assert" else None
    return (message.data,) if isinstance(message, builtin.StringAttr) else ()


def with_complex64_code(op: Operation, operands: tuple[Fact, ...]) -> tuple[Fact, ...]:
    """For an op that gives complex64: torch-mlir's importer writes the code of complex128."""
    places = {at for at, kind in _option_positions(op_name(op)) if kind == "ScalarType"}
    return tuple(
        DType.complex64.code if at in places and fact == DType.complex128.code else fact
        for at, fact in enumerate(operands)
    )


def _unsupported_option(op: Operation) -> str | None:
    """Definitions ignore a layout and a generator, which is right only for the default ones."""
    for position, kind in _option_positions(op_name(op)):
        operand = op.operands[position]
        if kind == "Layout" and constant_value(operand) not in (None, _STRIDED, NOT_CONSTANT):
            return "sparse tensors cannot be compiled"
        if kind == "Generator" and operand.type == GENERATOR:
            return "a generator of its own cannot be compiled"
    return None


@cache
def _option_positions(name: str) -> list[tuple[int, str]]:
    schema = find_schema(name)
    kinds = [argument.base for argument in schema.arguments] if schema else []
    return [pair for pair in enumerate(kinds) if pair[1] in ("Layout", "Generator", "ScalarType")]


def python_value(op: Operation, key: str, attribute: Attribute) -> Any:
    """An attribute in the form that a constant operand has, or as a numpy array."""
    match attribute:
        case builtin.IntegerAttr() if attribute.type == builtin.i1:
            return bool(attribute.value.data)
        case builtin.IntegerAttr() | builtin.FloatAttr():
            return attribute.value.data
        case builtin.StringAttr():
            return attribute.data
        case builtin.UnitAttr():
            return True
        case builtin.ArrayAttr():
            return tuple(map(partial(python_value, op, key), attribute.data))
        case builtin.DenseArrayBase():
            return tuple(attribute.get_values())
        case TensorLiteral() if attribute.array is not None:
            return attribute.array
    if dtype := dtype_of(attribute):
        return dtype
    note = "a number, bool, string, element type or dense tensor can, and so can an array of them"
    raise error_at(op, f"the attribute `{key}` cannot be passed to the op's definition", note)
