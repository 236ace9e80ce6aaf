"""From a TorchScript module's objects to plain functions and global slots."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ArrayAttr, ModuleOp, StringAttr, SymbolRefAttr
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Attribute, Block, BlockArgument, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from torchsmelt.dialects.core.limits import MAX_INLINED_OPS
from torchsmelt.dialects.diagnostics import error_at
from torchsmelt.dialects.torch import TorchOp, build, op_name
from torchsmelt.dialects.torch.types import NnModuleType
from torchsmelt.passes.general.builder import erase, insert, ops_in, replace
from torchsmelt.passes.general.functions import (
    argument_attributes,
    functions_in,
    symbol_name,
    update_signature,
)
from torchsmelt.passes.general.inline import make_calls_direct

_PRIVATE = {"sym_visibility": StringAttr("private")}


@dataclass(frozen=True)
class GlobalizeObjectGraphPass(ModulePass):
    """Turn each attribute of each module into a global slot, and each method into a function.

    Both are named by their dotted path from the root module. A function that takes modules is
    copied for each set of modules that it is called with.
    """

    name = "torch-globalize-object-graph"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if any(op_name(each) == "nn_module" for each in op.ops):
            make_calls_direct(op)
            _Globalizer(op).run()


@dataclass(frozen=True)
class PrepareObjectGraphPass(ModulePass):
    """Turn calls of methods, and calls through a `func.constant`, into `func.call`.

    `torch-globalize-object-graph` does this too, so it need not come first.
    """

    name = "torch-prepare-for-globalize-object-graph"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        make_calls_direct(op)
        methods = {
            (symbol_name(cast(Operation, each.parent_op())), _name(each)): _function_of(each)
            for each in ops_in(op)
            if op_name(each) == "method"
        }
        for call in [each for each in ops_in(op) if op_name(each) == "prim.CallMethod"]:
            owner = cast(NnModuleType, call.operands[0].type).class_name
            if (callee := methods.get((owner, _name(call)))) is None:
                raise error_at(call, f'the class "{owner}" has no method "{_name(call)}"')
            replace(call, insert(CallOp(callee, call.operands, call.result_types), call))


@dataclass(eq=False)
class _ScriptModule:
    prefix: str
    children: dict[str, _ScriptModule] = field(default_factory=dict)
    slots: dict[str, Operation] = field(default_factory=dict)
    methods: dict[str, Operation] = field(default_factory=dict)


class _Globalizer:
    def __init__(self, module: ModuleOp) -> None:
        self._block = module.body.block
        self._classes = {symbol_name(op): op for op in module.ops if op_name(op) == "class_type"}
        self._methods = {f.sym_name.data: f for f in functions_in(module) if _modules(f)}
        self._names = {symbol_name(op) for op in module.ops} - {*self._classes, *self._methods}
        self._instances: dict[SSAValue, _ScriptModule] = {}
        self._initial_values: dict[Operation, SSAValue] = {}
        self._copies: dict[tuple[object, ...], str] = {}
        self._unresolved: list[tuple[FuncOp, dict[SSAValue, _ScriptModule]]] = []
        self._budget = MAX_INLINED_OPS

    def run(self) -> None:
        objects = [op for op in self._block.ops if op_name(op) == "nn_module"]
        roots = [op for op in objects if op.results[0].first_use is None]
        if len(roots) != 1:
            raise error_at(objects[-1], f"expected one root module, but there are {len(roots)}")
        pending = [(roots[0], self._instance(roots[0].results[0], ""))]
        for op, instance in pending:
            pending += self._read_object(op, instance)
        for instance in self._instances.values():
            for name, method in instance.methods.items():
                if "isPrivate" not in method.properties:
                    self._copy(method, _function_of(method), [instance], instance.prefix + name)
        while self._unresolved:
            self._resolve(*self._unresolved.pop())
        for op in (*reversed(objects), *self._classes.values(), *self._methods.values()):
            erase(op)
        self._add_initializer(roots[0])

    def _instance(self, value: SSAValue, prefix: str) -> _ScriptModule:
        return self._instances.setdefault(value, _ScriptModule(prefix))

    def _read_object(
        self, op: Operation, instance: _ScriptModule
    ) -> list[tuple[Operation, _ScriptModule]]:
        """Make the object's slots, and give those of its children that are new."""
        members = self._classes[cast(NnModuleType, op.results[0].type).class_name].regions[0].ops
        declared = {_name(member): member for member in members if op_name(member) == "attr"}
        instance.methods = {_name(each): each for each in members if op_name(each) == "method"}
        children = []
        for slot in list(op.regions[0].ops)[:-1]:
            name, value = _name(slot), slot.operands[0]
            if isinstance(value.owner, Operation) and op_name(value.owner) == "nn_module":
                is_new = value not in self._instances
                instance.children[name] = self._instance(value, f"{instance.prefix}{name}.")
                children += [(value.owner, instance.children[name])] * is_new
                continue
            properties: dict[str, Attribute] = {
                "sym_name": StringAttr(self._unique(instance.prefix + name)),
                "typeBound": declared[name].properties["type"],
                **(_PRIVATE if "isPrivate" in declared[name].properties else {}),
            }
            made = build("global_slot", (), (), slot.location, properties=properties)
            instance.slots[name] = made
            self._initial_values[instance.slots[name]] = value
        return children

    def _copy(
        self, user: Operation, name: str, instances: list[_ScriptModule], public: str = ""
    ) -> str:
        """The name of the function's copy for these modules."""
        key = (name, *instances)
        if key in self._copies and not public:
            return self._copies[key]
        function = self._methods.get(name)
        if function is None or len(_modules(function)) != len(instances):
            raise error_at(user, f"@{name} does not take the modules that it is given")
        self._budget -= sum(1 for _ in function.walk())
        if self._budget < 0:
            raise error_at(user, f"copying functions would add more than {MAX_INLINED_OPS} ops")
        copy = function.clone()
        own = [n for n, method in instances[0].methods.items() if _function_of(method) == name]
        self._copies[key] = self._unique(public or (instances[0].prefix + own[0] if own else name))
        copy.sym_name = StringAttr(self._copies[key])
        copy.properties |= _PRIVATE
        if public:
            del copy.properties["sym_visibility"]
        self._block.add_op(copy)
        self._unresolved.append((copy, dict(zip(_modules(copy), instances, strict=True))))
        return self._copies[key]

    def _resolve(self, function: FuncOp, modules: dict[SSAValue, _ScriptModule]) -> None:
        fetches = []
        for op in list(function.body.walk()):
            given = [modules[operand] for operand in op.operands if operand in modules]
            others = [operand for operand in op.operands if operand not in modules]
            if not given:
                continue
            if isinstance(op, CallOp):
                callee = self._copy(op, op.callee.root_reference.data, given)
                replace(op, insert(CallOp(callee, others, op.result_types), op))
            elif op_name(op) == "prim.CallMethod" and _name(op) in given[0].methods:
                callee = self._copy(op, _function_of(given[0].methods[_name(op)]), given)
                replace(op, insert(CallOp(callee, others, op.result_types), op))
            elif op_name(op) == "prim.GetAttr" and _name(op) in given[0].children:
                modules[op.results[0]] = given[0].children[_name(op)]
                fetches.append(op)
            elif op_name(op) in ("prim.GetAttr", "prim.SetAttr") and len(given) == 1:
                _access_slot(op, given[0], others)
            else:
                uses = "called, passed to a call, or have its attributes used"
                raise error_at(op, f"a module can only be {uses}")
        for fetch in reversed(fetches):
            erase(fetch)
        arguments = zip(function.args, argument_attributes(function), strict=True)
        kept = [attributes for argument, attributes in arguments if argument not in modules]
        for argument in _modules(function):
            function.body.block.erase_arg(argument)
        update_signature(function, kept)

    def _add_initializer(self, root: Operation) -> None:
        """The ops that made the slots' values move into one op, and the slots follow it."""
        body = Block()
        for op in list(self._block.ops):
            if isinstance(op, TorchOp) and op.results:
                insert(op, InsertPoint.at_end(body))
        names = ArrayAttr([SymbolRefAttr(symbol_name(slot) or "") for slot in self._initial_values])
        values, place = list(self._initial_values.values()), root.location
        properties = {"slotSymNames": names}
        body.add_op(build("initialize.global_slots", values, (), place, properties=properties))
        initializer = build("global_slot.module_initializer", (), (), place, regions=[Region(body)])
        for op in reversed((initializer, *self._initial_values)):
            insert(op, InsertPoint.at_start(self._block), root)

    def _unique(self, name: str) -> str:
        unique, count = name, len(self._names)
        while unique in self._names:
            unique, count = f"{name}${count}", count + 1
        self._names.add(unique)
        return unique


def _access_slot(op: Operation, instance: _ScriptModule, stored: list[SSAValue]) -> None:
    slot = instance.slots.get(_name(op))
    if slot is None:
        raise error_at(op, f'the module has no attribute "{_name(op)}" that can be used so')
    name = "global_slot.set" if stored else "global_slot.get"
    properties = {"slot": SymbolRefAttr(symbol_name(slot) or "")}
    access = build(name, stored, op.result_types, op.location, properties=properties)
    replace(op, insert(access, op))


def _modules(function: FuncOp) -> list[BlockArgument]:
    return [argument for argument in function.args if isinstance(argument.type, NnModuleType)]


def _name(op: Operation) -> str:
    return cast(StringAttr, op.properties["name"]).data


def _function_of(method: Operation) -> str:
    return cast(SymbolRefAttr, method.properties["function"]).root_reference.data
