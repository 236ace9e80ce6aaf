"""The verifier of a single torch op: its schema, its regions, and rules for particular ops."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from xdsl.ir import Attribute, Operation, OpResult
from xdsl.utils.exceptions import VerifyException

from torchsmelt.dialects.torch import types
from torchsmelt.dialects.torch.schemas import Argument, Schema
from torchsmelt.dialects.torch.structure import Structure
from torchsmelt.dialects.torch.types import TensorType, are_compatible, is_subtype

SIMPLE_TYPES: dict[str, Attribute] = {
    **dict.fromkeys(("int", "ScalarType", "Layout", "MemoryFormat", "QScheme"), types.INT),
    "Device": types.DEVICE,
    "Generator": types.GENERATOR,
    "LinearParams": types.LINEAR_PARAMS,
    "NoneType": types.NONE,
    "Scalar": types.NUMBER,
    "bool": types.BOOL,
    "float": types.FLOAT,
    "str": types.STR,
}
_CLASSES: dict[str, type[Attribute]] = {
    "Dict": types.DictType,
    "Module": types.NnModuleType,
    "MutableTensor": types.NonValueTensorType,
    "Tensor": TensorType,
    "Tuple": types.TupleType,
    "ValueTensor": types.ValueTensorType,
}


def verify_op(op: Operation, signature: Schema, structure: Structure | None) -> None:
    """Raise VerifyException if the op is wrong in itself. The ops inside it are not looked at."""
    if structure:
        _verify_structure(op, structure)
    elif op.regions:
        raise VerifyException("expected no regions")
    if op._successors:
        raise VerifyException("expected no successors")
    operands = tuple([operand.type for operand in op._operands])
    results = tuple([result.type for result in op.results])
    if complaint := mismatch(signature, operands, results, op.name == "torch.operator"):
        raise VerifyException(complaint, *[f"its schema is {signature}"] * (not structure))
    if rule := _RULES.get(signature.name):
        rule(op)


@lru_cache(maxsize=8192)
def mismatch(
    schema: Schema, operands: tuple[Attribute, ...], results: tuple[Attribute, ...], loose: bool
) -> str | None:
    """What is wrong with these types, if anything. A `torch.operator` is held to them loosely."""
    sides = [("operand", schema.arguments, operands, schema.more_arguments)]
    # An importer may spread a list over the results of a torch.operator.
    if not (loose and any(result.is_list for result in schema.results)):
        sides.append(("result", schema.results, results, schema.more_results))
    for role, declared, found, more in sides:
        if len(found) < len(declared) or (len(found) > len(declared) and not more):
            amount = f"{'at least ' * more}{len(declared)} {role}{'s' * (len(declared) != 1)}"
            return f"expected {amount}, got {len(found)}"
        for position, (argument, kind) in enumerate(zip(declared, found, strict=False)):
            if not _accepts(_widened(argument, role), kind, loose):
                name = f" ({argument.name})" if argument.name else ""
                return f"{role} {position}{name} must be {argument.type}, got {kind}"
        for position, kind in enumerate(found):
            if not loose and not isinstance(kind, types.TorchType):
                return f"{role} {position} must have a torch type, got {kind}"
    return None


def _widened(argument: Argument, role: str) -> str:
    """A tensor result that was not asked for, such as a masked gradient, may be None."""
    return "Tensor?" if role == "result" and argument.type == "Tensor" else argument.type


def _accepts(declared: str, kind: Attribute, loose: bool) -> bool:
    """If `loose`, a number may stand for any other or for a tensor, as it may in Python."""
    if declared.endswith("?"):
        inner = kind.element if isinstance(kind, types.OptionalType) else kind
        return inner == types.NONE or _accepts(declared[:-1], inner, loose)
    if declared.endswith("[]"):
        return isinstance(kind, types.ListType) and _accepts(declared[:-2], kind.element, loose)
    if loose and declared in ("Tensor", "float", "int", "bool") and is_subtype(kind, types.NUMBER):
        return True
    if declared in SIMPLE_TYPES:
        return is_subtype(kind, SIMPLE_TYPES[declared])
    return isinstance(kind, _CLASSES.get(declared.partition("(")[0], Attribute))


def _verify_structure(op: Operation, structure: Structure) -> None:
    for name, kind in structure.property_kinds.items():
        value = op.properties.get(name)
        if value is None and name in structure.format.optional_properties:
            continue
        if not kind.accepts(value):
            raise VerifyException(f"'{name}' must be {kind.description}")
    if structure.parent and not (
        (parent := op.parent_op()) and parent.name == f"torch.{structure.parent}"
    ):
        raise VerifyException(f"must be directly inside a torch.{structure.parent}")
    if op.name == "torch.operator":
        return
    if len(op.regions) != len(structure.terminators):
        count = len(structure.terminators)
        raise VerifyException(f"expected {count} regions, got {len(op.regions)}")
    for region, terminator in zip(op.regions, structure.terminators, strict=True):
        last = region.block.last_op if len(region.blocks) == 1 else None
        if last is None or last.name != f"torch.{terminator}":
            raise VerifyException(f"expected a region of one block that ends in torch.{terminator}")
        if region.block.args and op.name != "torch.prim.Loop":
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


def _branches(op: Operation) -> None:
    for region in range(2):
        yielded, results = _yielded(op, region), op.result_types
        _require(yielded == results, "a branch yields {}, but the results are {}", yielded, results)


def _loop(op: Operation) -> None:
    results, arguments = op.result_types, tuple(op.regions[0].block.arg_types)
    _require(arguments[:1] == (types.INT,), "the body's first argument must be a !torch.int")
    carried = {
        "starts with": op.operand_types[2:],
        "takes": arguments[1:],
        "yields": _yielded(op)[1:],
    }
    for verb, kinds in carried.items():
        _require(kinds == results, "the loop {} {}, but the results are {}", verb, kinds, results)


def _calculation(op: Operation) -> None:
    counts = {len(_yielded(op, region)) for region in range(2)}
    _require(counts == {len(op.results)}, "each region must yield one value for each result")


def _holds(op: Any, element_types: Sequence[Attribute]) -> None:
    container = op.results[0].type
    fits = len(element_types) == len(op.operands)
    _require(fits, "{} cannot hold {}", container, op.operand_types)
    for kind, element in zip(op.operand_types, element_types, strict=True):
        _require(is_subtype(kind, element), "{} cannot hold a {}", container, kind)


def _dictionary(op: Any) -> None:
    key, value = op.results[0].type.elements
    _holds(op, [key] * (len(op.operands) // 2) + [value] * (len(op.operands) // 2))


def _literal(op: Any) -> None:
    held, kind = op.properties["value"].type, op.results[0].type
    fits = held == kind if op.name == "torch.vtensor.literal" else are_compatible(held, kind)
    _require(fits, "the value is a {}, but the result is a {}", held, kind)


def _same_sizes(op: Any) -> None:
    first, second = op.operand_types + op.result_types
    same = (first.shape, first.dtype) == (second.shape, second.dtype)
    _require(same, "{} and {} must have the same sizes and dtype", first, second)


def _cast(is_allowed: Callable[[Any, Any], bool]) -> Callable[[Operation], None]:
    def rule(op: Operation) -> None:
        source, target = op.operands[0].type, op.results[0].type
        _require(is_allowed(source, target), "cannot cast {} to {}", source, target)

    return rule


def _binding(op: Any) -> None:
    (tensor, *symbols), shape = op.operands, op.properties["shape_expressions"]
    for symbol in symbols:
        is_symbol = isinstance(symbol, OpResult) and symbol.op.name == "torch.symbolic_int"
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
