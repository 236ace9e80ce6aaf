"""The reference interpreter: it runs torch-dialect IR on numpy arrays, one op at a time."""

import operator
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, cast

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import IntegerAttr, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Operation, OpResult, SSAValue

from torchsmelt.dialects import torch
from torchsmelt.dialects.core import convention, scalars, sizes
from torchsmelt.dialects.diagnostics import CompileError, Diagnostic, diagnostic_at
from torchsmelt.dialects.semantics.definitions import NO_OPERATORS, Definition, find_definition
from torchsmelt.dialects.semantics.evaluation import evaluate
from torchsmelt.dialects.semantics.primitives import array_dtype
from torchsmelt.dialects.semantics.tracing import Rejected, Unsupported
from torchsmelt.dialects.torch import Schema, ShapeMap, TensorLiteral, op_name
from torchsmelt.dialects.torch.types import BOOL, FLOAT, INT, ListType, TensorType
from torchsmelt.dialects.torch.views import CASTS
from torchsmelt.passes.general.effects import holds_mutable_tensor
from torchsmelt.passes.general.functions import (
    argument_attributes,
    entry_points,
    functions_in,
    result_attributes,
    symbols_named_by,
)
from torchsmelt.passes.torch.mutation.addressing import ResolveStridesPass, is_unresolved
from torchsmelt.passes.torch.mutation.aliasing import named_operands
from torchsmelt.passes.torch.mutation.mutable_arrays import as_eager_gives, copied
from torchsmelt.passes.torch.mutation.op_variants import destinations, functional_form
from torchsmelt.passes.torch.refinement.attributes import (
    default_float_at,
    definition_of,
    implicit_operands,
)

Values = dict[SSAValue, Any]
Watch = Callable[[OpResult, Any], None]


class CannotInterpret(CompileError):
    """The program holds something that has no reference meaning, such as an unknown op."""


class InterpretedError(CompileError):
    """The program fails on these arguments, as it would in eager PyTorch."""


def interpret(
    program: FuncOp | ModuleOp,
    *arguments: Any,
    operators: Mapping[str, Definition] = NO_OPERATORS,
    seed: int = 0,
    watch: Watch | None = None,
) -> tuple[Any, ...]:
    """Call a function, or a module's only public one, and give the results that a caller sees.

    Arguments that the program mutates are changed in place. State starts from its first value.
    `watch` is shown each value as it is computed.
    """
    function = program if isinstance(program, FuncOp) else _only_entry_point(program)
    module = function.parent_op()
    if any(map(is_unresolved, function.walk())):
        function = function.clone()
        ResolveStridesPass().apply(Context(), ModuleOp([function]))
    states = [attributes.get(convention.STATE) for attributes in argument_attributes(function)]
    given = [*arguments, *(copied(cast(TensorLiteral, s).array) for s in states if s is not None)]
    if len(given) != len(states):
        message = f"expected {len(arguments) + len(states) - len(given)} arguments"
        raise InterpretedError(diagnostic_at(function, f"{message}, got {len(arguments)}"))
    results = _Interpreter(module, operators, seed, watch).call(function, given)
    updates = [attributes.get(convention.UPDATE) for attributes in result_attributes(function)]
    visible = []
    for result, update in zip(copied(results), updates, strict=True):
        if isinstance(update, IntegerAttr):
            given[update.value.data][...] = result
        else:
            visible.append(result)
    return tuple(visible)


def evaluate_constant(value: SSAValue) -> Any:
    """The value of an expression of constants, such as a transposed weight."""
    if not isinstance(value, OpResult) or value.op.regions:
        raise CannotInterpret(Diagnostic("the value is not a constant"))
    operands = list(map(evaluate_constant, value.op.operands))
    try:
        return _Interpreter(None, NO_OPERATORS, 0, None)._apply(value.op, operands, {})[value.index]
    except (Rejected, Unsupported) as error:
        raise CannotInterpret(diagnostic_at(value.op, str(error))) from error


def _only_entry_point(module: ModuleOp) -> FuncOp:
    functions = entry_points(module)
    if len(functions) != 1:
        message = f"expected one public function, found {len(functions)}"
        raise CannotInterpret(Diagnostic(message, module.location))
    return functions[0]


def _returning_first(mutate: Callable[..., object]) -> Callable[..., Any]:
    return lambda container, *operands: (mutate(container, *operands), container)[1]


_ON_OBJECTS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(CASTS, lambda value: value),
    "copy.to_tensor": copied,
    "copy.to_vtensor": copied,
    "overwrite.tensor.contents": lambda value, tensor: np.copyto(tensor, value),
    "prim.Uninitialized": lambda: None,
    "prim.ListConstruct": lambda *elements: list(elements),
    "prim.TupleConstruct": lambda *elements: elements,
    "prim.TupleIndex": operator.getitem,
    "aten.__getitem__.t": operator.getitem,
    "aten.append.t": _returning_first(list.append),
    "aten.extend.t": list.extend,
    "aten.insert.t": list.insert,
    "aten._set_item.t": _returning_first(list.__setitem__),
    "aten.pop.t": list.pop,
    "aten.add.t": operator.add,
    "aten.add_.t": operator.iadd,
    "aten.list.t": list,
    "aten.slice.t": lambda elements, *bounds: elements[slice(*bounds)],
}
"""The ops for which it matters that a list or a mutable tensor is one object."""

_SCALAR_TYPES: dict[Attribute, type] = {INT: int, FLOAT: float, BOOL: bool}


class _Interpreter:
    def __init__(
        self,
        module: Operation | None,
        operators: Mapping[str, Definition],
        seed: int,
        watch: Watch | None,
    ) -> None:
        self._operators, self._watch = operators, watch
        self._random = np.random.default_rng(seed)
        self._last_uses = cache(_last_uses)
        self._slots: dict[str, Any] = {}
        self._functions: dict[str, FuncOp] = {}
        if isinstance(module, ModuleOp):
            self._functions = {f.sym_name.data: f for f in functions_in(module)}
            for op in module.ops:
                if op_name(op) == "global_slot.module_initializer":
                    block = op.regions[0].block
                    names = cast(Any, block.last_op).properties["slotSymNames"]
                    first = self._run(block, (), {})
                    slots = (name.root_reference.data for name in names)
                    self._slots.update(zip(slots, first, strict=True))

    def call(self, function: FuncOp, arguments: Sequence[Any]) -> list[Any]:
        if len(function.body.blocks) != 1:
            raise CannotInterpret(diagnostic_at(function, "the body must be one block"))
        return self._run(function.body.block, arguments, {})

    def _run(self, block: Block, arguments: Sequence[Any], values: Values) -> list[Any]:
        """Give the operands of the block's terminator."""
        values.update(zip(block.args, arguments, strict=True))
        last_uses = self._last_uses(block)
        for op in block.ops:
            operands = [values[operand] for operand in op.operands]
            if op.next_op is None:
                break
            try:
                results = self._apply(op, operands, values)
                for result, value in zip(op.results, results, strict=True):
                    values[result] = _as_declared(value, result.type)
                    if self._watch:
                        self._watch(result, values[result])
            except (Rejected, IndexError, ValueError) as error:
                raise InterpretedError(diagnostic_at(op, str(error))) from error
            except (Unsupported, RecursionError) as error:
                raise CannotInterpret(diagnostic_at(op, str(error))) from error
            for finished in last_uses[op]:
                del values[finished]
        return operands

    def _apply(self, op: Operation, operands: list[Any], values: Values) -> Sequence[Any]:
        name = op_name(op)
        if name.startswith("constant."):
            return [torch.constant_value(op.results[0])]
        if name in _ON_OBJECTS:
            return [_ON_OBJECTS[name](*operands)][: len(op.results)]
        match name:
            case "vtensor.literal" | "tensor.literal":
                array = cast(TensorLiteral, op.properties["value"]).array
                if array is None:
                    raise Unsupported("the literal's data is missing")
                return [array if name == "vtensor.literal" else array.copy()]
            case "prim.ListUnpack" | "prim.TupleUnpack":
                return list(operands[0])
            case "prim.If":
                return self._run(op.regions[not operands[0]].block, (), values)
            case "prim.Loop":
                count, goes_on, *carried = operands
                for index in range(count):
                    if not goes_on:
                        break
                    goes_on, *carried = self._run(op.regions[0].block, [index, *carried], values)
                return carried
            case "func.call" | "func.constant" if callee := self._named_function(op):
                return self.call(callee, operands) if name == "func.call" else [callee]
            case "func.call_indirect":
                return self.call(operands[0], operands[1:])
            case "global_slot.get" if (slot := next(symbols_named_by(op))) in self._slots:
                return [self._slots[slot]]
            case "global_slot.set":
                self._slots[next(symbols_named_by(op))] = operands[0]
                return []
            case "symbolic_int":
                return [_solve(op.results[0], values)]
            case "bind_symbolic_shape":
                return []
        return self._compute(op, operands)

    def _named_function(self, op: Operation) -> FuncOp | None:
        return self._functions.get(next(symbols_named_by(op), ""))

    def _compute(self, op: Operation, operands: list[Any]) -> Sequence[Any]:
        schema = torch.schema_of(op)
        if schema and schema.is_mutating and (functional := functional_form(schema.name)):
            return self._mutate(op, schema, functional, operands)
        definition = definition_of(op, self._operators)
        operands += implicit_operands(op)
        if not any(holds_mutable_tensor(value.type) for value in (*op.operands, *op.results)):
            return self._evaluate(op, definition, operands, len(op.results))
        if schema and schema.name in ("aten.batch_norm", "aten.native_batch_norm"):
            self._update_statistics(op, operands)
        if len(op.results) != 1:
            return tuple(map(copied, self._evaluate(op, definition, operands, len(op.results))))
        named = dict(zip(named_operands(op), operands, strict=False))

        def only_result(operands: Sequence[Any]) -> Any:
            return self._evaluate(op, definition, operands, 1)[0]

        return [as_eager_gives(op_name(op), operands, only_result, named.get("copy") is True)]

    def _mutate(
        self, op: Operation, schema: Schema, functional: Schema, operands: list[Any]
    ) -> Sequence[Any]:
        targets = [None if index is None else operands[index] for index in destinations(schema)]
        given = [x for x, a in zip(operands, schema.arguments, strict=True) if not a.is_out]
        for extra in functional.arguments[len(given) :]:
            follows = targets[0] if extra.name == "dtype" else None
            given.append(extra.default if follows is None else array_dtype(follows).code)
        results = copied(self._evaluate(op, find_definition(functional.name), given, len(targets)))
        for target, result in zip(targets, results, strict=True):
            if target is not None:
                if functional.is_view or target.shape != result.shape:
                    raise Unsupported("it changes the shape of a tensor in place")
                target[...] = scalars.convert(result, array_dtype(target))
        pairs = zip(targets, results, strict=True)
        return [result if target is None else target for target, result in pairs][: len(op.results)]

    def _update_statistics(self, op: Operation, operands: list[Any]) -> None:
        """A batch norm in training writes to its statistics, though its schema does not say so."""
        definition = find_definition("aten._native_batch_norm_legit_functional")
        updated = self._evaluate(op, definition, operands[:8], 5)[3:]
        for kind, running, new in zip(op.operand_types[3:5], operands[3:5], updated, strict=True):
            if running is not None and holds_mutable_tensor(kind):
                running[...] = new

    def _evaluate(
        self, op: Operation, definition: Definition | None, operands: Sequence[Any], count: int
    ) -> tuple[Any, ...]:
        if definition is None:
            raise Unsupported("this op is not supported")
        return evaluate(definition, operands, count, self._random, default_float_at(op))


def _last_uses(block: Block) -> dict[Operation, list[SSAValue]]:
    """For each op, the results of the block's ops that nothing after it reads."""
    last = dict[SSAValue, Operation]()
    for op in block.ops:
        read = [value for inner in op.walk() for value in inner.operands if value in last]
        last.update(dict.fromkeys([*read, *op.results], op))
    finished = defaultdict[Operation, list[SSAValue]](list)
    for value, op in last.items():
        finished[op].append(value)
    return finished


def _as_declared(value: Any, kind: Attribute) -> Any:
    """Hold a result to its type, so that a pass that infers a wrong one is found out."""
    if isinstance(kind, TensorType) and isinstance(value, np.ndarray):
        shape = value.shape if kind.shape is None else kind.shape
        pairs = zip(shape, value.shape, strict=True)
        fits = len(shape) == value.ndim and all(wanted in (None, size) for wanted, size in pairs)
        if not fits or kind.dtype not in (None, array_dtype(value)):
            found = f"{array_dtype(value)} with shape {list(value.shape)}"
            raise Rejected(f"the result is a tensor of {found}, but its type is {kind}")
    if isinstance(kind, ListType) and isinstance(value, tuple):
        return list(value)
    return _SCALAR_TYPES[kind](value) if kind in _SCALAR_TYPES and value is not None else value


def _solve(symbol: SSAValue, values: Values) -> int | None:
    """The value of a `torch.symbolic_int`, from a bound size that is linear in it alone."""
    unknown = sizes.Symbol("unknown")
    for use in symbol.uses:
        binding = use.operation
        if op_name(binding) == "bind_symbolic_shape" and binding.operands[0] in values:
            others = [sizes.symbol(f"other{i}") for i in range(len(binding.operands) - 1)]
            others[use.index - 1] = unknown.size
            shape = cast(ShapeMap, binding.properties["shape_expressions"]).apply(others)
            for size, actual in zip(shape, values[binding.operands[0]].shape, strict=True):
                step, start = sizes.stride(size, unknown), sizes.substitute(size, {unknown: 0})
                if isinstance(step, int) and step and isinstance(start, int):
                    return int(actual - start) // step
    return None
