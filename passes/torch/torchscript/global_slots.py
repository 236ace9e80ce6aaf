"""From global slots to constants and state."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple, cast

from xdsl.context import Context
from xdsl.dialects.builtin import ArrayAttr, ModuleOp, StringAttr, SymbolRefAttr, UnitAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from torchsmelt.dialects.core.convention import NAME, SHARED, STATE
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.diagnostics import error_at
from torchsmelt.dialects.torch import TensorLiteral, constant_value, is_mutable, op_name, schema_of
from torchsmelt.dialects.torch.types import BOOL, FLOAT, INT, NonValueTensorType, TensorType
from torchsmelt.dialects.torch.views import same_tensor_origin
from torchsmelt.passes.general import effects, functions
from torchsmelt.passes.general.builder import Builder, can_cast, erase, producer, replace
from torchsmelt.passes.torch.mutation.aliasing import (
    has_value_semantics,
    read_tensor,
    value_type,
    written_statistics,
)
from torchsmelt.passes.torch.torchscript.calling_conventions import convert_tensor

_SCALARS = {INT: (DType.int64, "Int"), FLOAT: (DType.float64, "Float"), BOOL: (DType.bool, "Bool")}


@dataclass(frozen=True)
class InlineGlobalSlotsPass(ModulePass):
    """Replace each global slot with its value, or with a `smelt.state` argument if it changes.

    Calls must have been inlined. A tensor changes if it is written to or the slot is assigned, and
    a number that is assigned becomes a 0-d tensor. What one public function changes is state in
    all that use it, and if there are several it is marked `smelt.shared`.
    """

    name = "torch-inline-global-slots"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        declarations = [each for each in op.ops if op_name(each).startswith("global_slot")]
        if not declarations:
            return
        values = _initial_values(declarations)
        entries, changes = functions.entry_points(op), _Changes({}, set())
        for function in entries if entries[1:] else ():
            _Inliner(function.clone(), values, changes).run()
        for function in entries:
            _Inliner(function, values, changes, is_shared=len(entries) > 1).run()
        for access in op.walk():
            if op_name(access) in ("global_slot.get", "global_slot.set"):
                raise error_at(access, "a slot may be used only by a function that nothing calls")
        for declaration in declarations:
            erase(declaration)


@dataclass(frozen=True)
class EraseInitializerPass(ModulePass):
    """Remove a module initializer that sets no slot. `torch-inline-global-slots` leaves none."""

    name = "torch-erase-module-initializer"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for each in op.ops:
            if op_name(each) == "global_slot.module_initializer" and not _initial_values([each]):
                erase(each)


def _initial_values(declarations: list[Operation]) -> dict[str, SSAValue]:
    values: dict[str, SSAValue] = {}
    for op in (inner for declaration in declarations for inner in declaration.walk()):
        if op_name(op) == "initialize.global_slots":
            names = cast("ArrayAttr[SymbolRefAttr]", op.properties["slotSymNames"])
            values |= {n.root_reference.data: v for n, v in zip(names, op.operands, strict=True)}
    return values


class _Changes(NamedTuple):
    """What the functions so far have been found to change."""

    written: dict[SSAValue, str]
    """The tensors of the initialiser that are written in place, with their names as state."""

    assigned: set[str]


class _Inliner:
    def __init__(
        self,
        function: FuncOp,
        initial_values: dict[str, SSAValue],
        changes: _Changes,
        is_shared: bool = False,
    ) -> None:
        self._function, self._initial_values, self._changes = function, initial_values, changes
        self._marks = {SHARED: UnitAttr()} if is_shared else {}
        self._builder = Builder(cast(Operation, function.body.block.first_op), function)
        self._copies: dict[SSAValue, SSAValue] = {}
        self._arguments = functions.argument_attributes(function)

    def run(self) -> None:
        accesses: dict[str, list[Operation]] = defaultdict(list)
        for op in self._function.walk():
            if op_name(op) in ("global_slot.get", "global_slot.set"):
                accesses[_slot(op)].append(op)
        # The first op may be among those that are replaced, so another holds the place.
        self._builder.move_to(cast(Operation, self._builder.value(None).owner), self._function)
        names: dict[SSAValue, str] = {}
        self._changes.assigned.update(n for n, ops in accesses.items() if any(map(_assigns, ops)))
        assigned = {name: ops for name, ops in accesses.items() if name in self._changes.assigned}
        for name, ops in accesses.items():
            if name not in self._initial_values:
                raise error_at(ops[0], f"the slot @{name} has no first value")
            if name not in assigned:
                value = self._copy(self._initial_values[name], name, names)
                for op in ops:
                    if wrong := [k for k in op.result_types if not can_cast(value.type, k)]:
                        raise error_at(
                            op, f"the slot @{name} holds a {value.type}, not a {wrong[0]}"
                        )
                    replace(op, [Builder(op).value(value, kind) for kind in op.result_types])
        originals = {copy: original for original, copy in self._copies.items()}
        for value, name in names.items():
            if originals[value] in self._changes.written or _may_be_written(value):
                self._make_state(value, self._changes.written.setdefault(originals[value], name))
        for name, ops in assigned.items():
            self._make_variable(name, ops)
        erase(self._builder.anchor)
        functions.update_signature(self._function, self._arguments)

    def _copy(self, value: SSAValue, name: str, names: dict[SSAValue, str]) -> SSAValue:
        """Bring the ops that make `value` into the function, each only once."""
        pending = [value]
        while pending:
            op = cast(Operation, pending[-1].owner)
            if missing := [operand for operand in op.operands if operand not in self._copies]:
                pending += reversed(missing)
            elif pending.pop() not in self._copies:
                for result in self._builder.insert(op.clone(self._copies)):
                    names |= {result: name} if is_mutable(result.type) else {}
        return self._copies[value]

    def _make_state(self, value: SSAValue, name: str) -> None:
        op = cast(Operation, value.owner)
        if op_name(op) == "tensor.literal":
            state = self._add_state(name, cast(TensorLiteral, op.properties["value"]))
            replace(op, [Builder(op).value(state, value.type)])
        elif not isinstance(value.type, TensorType) and _may_be_written(value, deep=False):
            raise error_at(op, f"the slot @{name} holds a list or dict that the program changes")
        elif op_name(op) == "copy.to_tensor":
            raise error_at(op, f"the slot @{name} changes, so its first value must be a literal")

    def _make_variable(self, name: str, accesses: list[Operation]) -> None:
        """Assignment leaves the tensor that the slot held as it was, so each access copies."""
        first = self._initial_values[name]
        state = self._add_state(name, _as_literal(first, accesses[0], name))
        kind = value_type(state.type)
        for op in accesses:
            builder, value = Builder(op), (*op.operands, *op.results)[0]
            if isinstance(value.type, TensorType) and any(map(_may_be_written, _sources(value))):
                raise error_at(op, f"the slot @{name} is both assigned and written to in place")
            if value.type != first.type and not (_is_tensor(value) and _is_tensor(first)):
                raise error_at(op, f"the slot @{name} must always hold a {first.type}")
            if op.results and value.type in _SCALARS:
                reading = f"aten.{_SCALARS[value.type][1]}.Tensor"
                replace(op, [builder.emit(reading, read_tensor(builder, state), to=value.type)])
            elif op.results:
                replace(op, [convert_tensor(builder, read_tensor(builder, state), value.type)])
            else:
                if value.type in _SCALARS:
                    code = _SCALARS[value.type][0].code
                    value = builder.emit("aten.full", [], value, code, None, None, None, to=kind)
                contents = convert_tensor(builder, value, kind)
                builder.build("overwrite.tensor.contents", [contents, state])
                erase(op)

    def _add_state(self, name: str, first: TensorLiteral) -> SSAValue:
        block: Block = self._function.body.block
        self._arguments.append({STATE: first, NAME: StringAttr(name), **self._marks})
        return block.insert_arg(NonValueTensorType(first.shape, first.dtype), len(block.args))


def _as_literal(value: SSAValue, access: Operation, name: str) -> TensorLiteral:
    import numpy as np

    if made := producer(value, "tensor.literal", "vtensor.literal"):
        return cast(TensorLiteral, made.properties["value"])
    if value.type in _SCALARS and isinstance(number := constant_value(value), int | float):
        return TensorLiteral.of(np.array(number, _SCALARS[value.type][0].numpy))
    raise error_at(access, f"the slot @{name} is assigned, so it must start as a tensor or number")


def _assigns(access: Operation) -> bool:
    """`self.count += 1` does not: it writes in place, and then stores the same tensor again."""
    if not access.operands:
        return False
    load = producer(same_tensor_origin(access.operands[0]), "global_slot.get")
    return load is None or _slot(load) != _slot(access)


def _sources(tensor: SSAValue) -> set[SSAValue]:
    """The tensor, and all that it may be a view of."""
    found, pending = {tensor}, [tensor]
    while pending:
        op = pending.pop().owner
        if isinstance(op, Operation) and not has_value_semantics(op) and "copy." not in op.name:
            operands = {v for inner in op.walk() for v in inner.operands} - found
            pending += [v for v in operands if effects.holds_mutable_tensor(v.type)]
            found.update(pending)
    return found


def _may_be_written(value: SSAValue, deep: bool = True) -> bool:
    """Whether a write may reach the value, or also, if `deep`, any tensor that comes of it."""
    seen, pending = {value}, [value]
    while pending:
        for use in pending.pop().uses:
            op, schema = use.operation, schema_of(use.operation)
            if op_name(op) == "overwrite.tensor.contents" or use.index in written_statistics(op):
                return True
            if schema and any(a.is_written for a in schema.arguments[use.index : use.index + 1]):
                return True
            if has_value_semantics(op) or op_name(op) in ("copy.to_vtensor", "func.return"):
                continue
            reached = [v for v in _passed_on(op) if is_mutable(v.type) and v not in seen]
            reached = [v for v in reached if deep or v.type == value.type]
            seen.update(reached)
            pending += reached
    return False


def _passed_on(op: Operation) -> list[SSAValue]:
    """The values that may hold what an op is given."""
    schema = schema_of(op)
    if schema and schema.is_mutating:
        is_container = not isinstance(op.operands[0].type, TensorType)
        return [op.operands[0]] if is_container else []
    holder = op.parent_op() if op_name(op) in ("prim.If.yield", "prim.Loop.condition") else op
    assert holder is not None
    return [*holder.results, *(a for region in holder.regions for a in region.block.args)]


def _is_tensor(value: SSAValue) -> bool:
    return isinstance(value.type, TensorType)


def _slot(access: Operation) -> str:
    return cast(SymbolRefAttr, access.properties["slot"]).root_reference.data
