"""The checks on ops that refer to a module's symbols: functions, classes and global slots."""

from collections.abc import Callable
from typing import Any

from xdsl.dialects.builtin import FunctionType, ModuleOp, StringAttr, SymbolRefAttr
from xdsl.ir import Attribute, Operation

from torchsmelt.dialects.diagnostics import Diagnostic, error_at
from torchsmelt.dialects.torch.types import NnModuleType, is_subtype


class SymbolTable:
    def __init__(self, module: ModuleOp) -> None:
        self._ops: dict[str, Operation] = {}
        for op in module.ops:
            name = op.properties.get("sym_name")
            if isinstance(name, StringAttr) and self._ops.setdefault(name.data, op) is not op:
                note = Diagnostic("it was first defined here", self._ops[name.data].location)
                raise error_at(op, f"@{name.data} is defined twice", note)

    def find(self, user: Operation, reference: Attribute | None, kind: str) -> Any:
        if not isinstance(reference, SymbolRefAttr) or reference.nested_references.data:
            raise error_at(user, f"expected the name of a {kind}")
        found = self._ops.get(reference.root_reference.data)
        if found is None or found.name != kind:
            raise error_at(user, f"the module has no {kind} named {reference}")
        return found


def _function_use(op: Operation, symbols: SymbolTable, key: str, used_as: Attribute) -> None:
    function = symbols.find(op, op.properties.get(key), "func.func")
    if function.function_type != used_as:
        name, declared = op.properties[key], function.function_type
        raise error_at(op, f"{name} has the type {declared}, but is used as {used_as}")


def _call(op: Operation, symbols: SymbolTable) -> None:
    _function_use(op, symbols, "callee", FunctionType.from_lists(op.operand_types, op.result_types))


def _method(op: Any, symbols: SymbolTable) -> None:
    function = symbols.find(op, op.properties["function"], "func.func")
    receiver = NnModuleType(op.parent_op().properties["sym_name"].data)
    if function.is_declaration or function.function_type.inputs.data[:1] != (receiver,):
        raise error_at(op, f"the function must have a body, and take a {receiver} first")


def _class(op: Any, symbols: SymbolTable) -> None:
    names = set()
    for member in list(op.regions[0].ops)[:-1]:
        if member.name not in ("torch.attr", "torch.method"):
            raise error_at(member, "a class may hold only torch.attr and torch.method")
        if (name := member.properties["name"]) in names:
            raise error_at(member, f"the class has two members named {name}")
        names.add(name)


def _instance(op: Any, symbols: SymbolTable) -> None:
    declared = symbols.find(op, SymbolRefAttr(op.results[0].type.class_name), "torch.class_type")
    attributes = [member for member in declared.regions[0].ops if member.name == "torch.attr"]
    slots = list(op.regions[0].ops)[:-1]
    if len(slots) != len(attributes) or any(slot.name != "torch.slot" for slot in slots):
        raise error_at(op, f"expected a torch.slot for each of {len(attributes)} attributes")
    for slot, attribute in zip(slots, attributes, strict=True):
        name, kind = attribute.properties["name"], attribute.properties["type"]
        if slot.properties["name"] != name or not is_subtype(slot.operands[0].type, kind):
            raise error_at(slot, f"expected the slot {name}, of type {kind}")


def _slot_use(op: Operation, symbols: SymbolTable) -> None:
    symbols.find(op, op.properties["slot"], "torch.global_slot")


def _initial_slots(op: Any, symbols: SymbolTable) -> None:
    for name, value in zip(op.properties["slotSymNames"], op.operands, strict=True):
        bound = symbols.find(op, name, "torch.global_slot").properties["typeBound"]
        if not is_subtype(value.type, bound):
            raise error_at(op, f"{name} holds a {bound}, not a {value.type}")


SYMBOL_RULES: dict[str, Callable[[Any, SymbolTable], None]] = {
    "func.call": _call,
    "func.constant": lambda op, symbols: _function_use(op, symbols, "value", op.results[0].type),
    "torch.class_type": _class,
    "torch.global_slot.get": _slot_use,
    "torch.global_slot.set": _slot_use,
    "torch.initialize.global_slots": _initial_slots,
    "torch.method": _method,
    "torch.nn_module": _instance,
}
