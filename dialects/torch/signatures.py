"""Whether the types of an op's operands and results fit a schema."""

from __future__ import annotations

from functools import lru_cache

from xdsl.ir import Attribute

from torchsmelt.dialects.torch import types
from torchsmelt.dialects.torch.schemas import Argument, Schema
from torchsmelt.dialects.torch.types import TensorType, is_subtype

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
