"""What makes one torch op well formed: its signature, and rules that go beyond it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.ir import Attribute, OpResult
from xdsl.utils.exceptions import VerifyException

from torchsmelt.dialects.torch import types
from torchsmelt.dialects.torch.ops import TorchOp, op_name
from torchsmelt.dialects.torch.signatures import mismatch
from torchsmelt.dialects.torch.structure import Structure
from torchsmelt.dialects.torch.syntax import PROPERTY_KINDS
from torchsmelt.dialects.torch.types import are_compatible, is_subtype


def verify_torch_op(op: TorchOp) -> None:
    """Raise VerifyException if the op is wrong in itself. The ops inside it are not looked at."""
    if op.structure:
        _verify_structure(op, op.structure)
    elif op.regions:
        raise VerifyException("expected no regions")
    if op._successors:
        raise VerifyException("expected no successors")
    operands = tuple([operand.type for operand in op._operands])
    results = tuple([result.type for result in op.results])
    if complaint := mismatch(op.signature, operands, results, op.short_name == "operator"):
        raise VerifyException(complaint, *[f"its schema is {op.signature}"] * (not op.structure))
    if rule := _RULES.get(op.short_name):
        rule(op)


def _verify_structure(op: TorchOp, structure: Structure) -> None:
    for name, kind in op.property_kinds.items():
        value = op.properties.get(name)
        if value is None and name in op.syntax.optional_properties:
            continue
        if not PROPERTY_KINDS[kind].accepts(value):
            raise VerifyException(f"'{name}' must be {PROPERTY_KINDS[kind].description}")
    if structure.parent and not (
        (parent := op.parent_op()) and parent.name == f"torch.{structure.parent}"
    ):
        raise VerifyException(f"must be directly inside a torch.{structure.parent}")
    if op.short_name == "operator":
        return
    if len(op.regions) != len(structure.terminators):
        raise VerifyException(
            f"expected {len(structure.terminators)} regions, got {len(op.regions)}"
        )
    for region, terminator in zip(op.regions, structure.terminators, strict=True):
        last = region.block.last_op if len(region.blocks) == 1 else None
        if last is None or last.name != f"torch.{terminator}":
            raise VerifyException(f"expected a region of one block that ends in torch.{terminator}")
        if region.block.args and op.short_name != "prim.Loop":
            raise VerifyException("expected a region without arguments")


def _require(holds: object, message: str, *shown: object) -> None:
    """The message is only formatted if it is needed."""
    if not holds:
        spelled = (
            f"({', '.join(map(str, item))})" if isinstance(item, tuple) else item for item in shown
        )
        raise VerifyException(message.format(*spelled))


def _yielded(op: Any, region: int = 0) -> Sequence[Attribute]:
    kinds: Sequence[Attribute] = op.regions[region].block.last_op.operand_types
    return kinds


def _branches(op: TorchOp) -> None:
    for region in range(2):
        yielded, results = _yielded(op, region), op.result_types
        _require(yielded == results, "a branch yields {}, but the results are {}", yielded, results)


def _loop(op: TorchOp) -> None:
    results, arguments = op.result_types, tuple(op.regions[0].block.arg_types)
    _require(arguments[:1] == (types.INT,), "the body's first argument must be a !torch.int")
    carried = {
        "starts with": op.operand_types[2:],
        "takes": arguments[1:],
        "yields": _yielded(op)[1:],
    }
    for verb, kinds in carried.items():
        _require(kinds == results, "the loop {} {}, but the results are {}", verb, kinds, results)


def _calculation(op: TorchOp) -> None:
    counts = {len(_yielded(op, region)) for region in range(2)}
    _require(counts == {len(op.results)}, "each region must yield one value for each result")


def _holds(op: Any, element_types: Sequence[Attribute]) -> None:
    container = op.results[0].type
    _require(
        len(element_types) == len(op.operands), "{} cannot hold {}", container, op.operand_types
    )
    for kind, element in zip(op.operand_types, element_types, strict=True):
        _require(is_subtype(kind, element), "{} cannot hold a {}", container, kind)


def _dictionary(op: Any) -> None:
    key, value = op.results[0].type.elements
    _holds(op, [key] * (len(op.operands) // 2) + [value] * (len(op.operands) // 2))


def _literal(op: Any) -> None:
    held, kind = op.properties["value"].type, op.results[0].type
    fits = held == kind if op.short_name == "vtensor.literal" else are_compatible(held, kind)
    _require(fits, "the value is a {}, but the result is a {}", held, kind)


def _same_sizes(op: Any) -> None:
    first, second = op.operand_types + op.result_types
    same = (first.shape, first.dtype) == (second.shape, second.dtype)
    _require(same, "{} and {} must have the same sizes and dtype", first, second)


def _cast(is_allowed: Callable[[Any, Any], bool]) -> Callable[[TorchOp], None]:
    def rule(op: TorchOp) -> None:
        source, target = op.operands[0].type, op.results[0].type
        _require(is_allowed(source, target), "cannot cast {} to {}", source, target)

    return rule


def _binding(op: Any) -> None:
    (tensor, *symbols), shape = op.operands, op.properties["shape_expressions"]
    for symbol in symbols:
        is_symbol = isinstance(symbol, OpResult) and op_name(symbol.op) == "symbolic_int"
        _require(is_symbol, "each symbol must come from a torch.symbolic_int")
    count, rank = shape.symbol_count, len(shape.formulas)
    _require(count == len(symbols), "the map takes {} symbols, not {}", count, len(symbols))
    fits = tensor.type.shape is None or len(tensor.type.shape) == rank
    _require(fits, "the map gives {} sizes for a {}", rank, tensor.type)


_RULES: dict[str, Callable[[Any], None]] = {
    "bind_symbolic_shape": _binding,
    "copy.to_tensor": _same_sizes,
    "copy.to_vtensor": _same_sizes,
    "derefine": _cast(is_subtype),
    "dtype.calculate": _calculation,
    "initialize.global_slots": lambda op: _require(
        len(op.properties["slotSymNames"]) == len(op.operands), "expected a value for each slot"
    ),
    "overwrite.tensor.contents": _same_sizes,
    "prim.DictConstruct": _dictionary,
    "prim.If": _branches,
    "prim.ListConstruct": lambda op: _holds(op, op.results[0].type.elements * len(op.operands)),
    "prim.Loop": _loop,
    "prim.TupleConstruct": lambda op: _holds(op, op.results[0].type.elements),
    "prim.unchecked_cast": _cast(lambda source, target: is_subtype(target, source)),
    "shape.calculate": _calculation,
    "symbolic_int": lambda op: _require(
        op.properties["min_val"].value.data <= op.properties["max_val"].value.data,
        "min_val must not be above max_val",
    ),
    "tensor.literal": _literal,
    "tensor_static_info_cast": _cast(lambda a, b: type(a) is type(b) and are_compatible(a, b)),
    "vtensor.literal": _literal,
}
