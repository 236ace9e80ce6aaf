"""The forward analysis behind refinement, decomposition and lowering.

One sweep over a function gives each value a fact and each op a trace. It evaluates as it goes, so
sizes that pass through any number of scalars, lists and tiny tensors need no second sweep.
"""

import re
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, cast

from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Operation, SSAValue

from torchsmelt.dialects import torch
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.caching import lazy
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.size_syntax import with_names
from torchsmelt.dialects.diagnostics import CompileError, diagnostic_at, source_name
from torchsmelt.dialects.onnx.nodes import OPSET, node_name, opsets_of
from torchsmelt.dialects.semantics import primitives, tracing
from torchsmelt.dialects.semantics.definitions import NO_OPERATORS, Definition, DefinitionError
from torchsmelt.dialects.semantics.facts import UNKNOWN, Fact, TensorFact, exact_key
from torchsmelt.dialects.semantics.inference import Inference, infer
from torchsmelt.dialects.semantics.tracing import Check, Rejected, Step, Trace, Variable
from torchsmelt.dialects.torch import ShapeMap, TensorLiteral, TorchOp, op_name, types
from torchsmelt.passes.general.builder import producer, terminator
from torchsmelt.passes.general.effects import holds_mutable_tensor, is_frozen
from torchsmelt.passes.manager.errors import InternalError
from torchsmelt.passes.torch.mutation.op_variants import functional_form
from torchsmelt.passes.torch.refinement.attributes import (
    default_float_at,
    definition_of,
    implicit_operands,
    with_complex64_code,
)
from torchsmelt.passes.torch.refinement.type_facts import (
    fact_of_literal,
    fact_of_type,
    generalized,
    reconciled,
    type_of,
    without_contents,
    without_symbols,
)

STRICT_SHAPES = "torch.assume_strict_symbolic_shapes"

_NUMBERED = re.compile(r"([su]\d+)?")
_CALLS = ("func.call", "func.call_indirect", "prim.CallMethod")


class Contradiction(CompileError):
    """Eager PyTorch would refuse `op`, or would give another type than the one declared."""

    op: Operation


class Analysis:
    """What is known in a function whose body is one block. Raises `Contradiction`.

    A branch that cannot be taken is not visited, so its values have no facts.
    """

    def __init__(
        self, function: FuncOp, operators: Mapping[str, Definition] = NO_OPERATORS
    ) -> None:
        self.facts: dict[SSAValue, Fact] = {}
        self.traces: dict[Operation, Trace] = {}
        """For every op but constants, literals, symbols, branches, loops and terminators."""
        self.obstacles: dict[Operation, str] = {}
        """Why an op that should have a trace has none."""
        self.unsupported: set[Operation] = set()
        """The ops whose obstacle is their own, and not something unknown about an operand."""
        self.dimension_names: dict[str, str] = {}
        """By symbol: what its `torch.symbolic_int` calls it, unless that is only a number."""
        self._function = function
        self._operators = operators
        self._symbols = tracing.Symbols()
        is_strict = STRICT_SHAPES in function.attributes
        self._assumptions = tracing.Assumptions(default_float_at(function), is_strict)
        self._invariants: dict[Operation, list[Fact]] = {}
        self._failed_branches: dict[Block, Contradiction] = {}
        self._enter(function.body.block)
        self._visit_block(function.body.block)
        for contradiction in self._failed_branches.values():
            raise contradiction

    def _enter(self, entry: Block) -> None:
        bound: dict[SSAValue, Operation] = {}
        for op in entry.ops:
            if op.name == "torch.symbolic_int":
                symbol = torch.declared_symbol(op)
                is_open = symbol.low < symbol.high
                fresh = self._symbols.fresh(symbol.low, symbol.high, symbol.name)
                self.facts[op.results[0]] = fresh if is_open else int(symbol.low)
                if not _NUMBERED.fullmatch(symbol.name):
                    self.dimension_names[str(fresh)] = symbol.name
            elif op.name == "torch.bind_symbolic_shape":
                bound.setdefault(op.operands[0], op)
        for argument in entry.args:
            if binding := bound.get(argument):
                self.facts[argument] = self._bound_fact(binding)
            else:
                self.facts[argument] = fact_of_type(argument.type, self._symbols)

    def _bound_fact(self, binding: Operation) -> Fact:
        tensor, *symbols = binding.operands
        shape_map = cast(ShapeMap, binding.properties["shape_expressions"])
        try:
            shape = shape_map.apply([cast(sizes.Size, self.facts[symbol]) for symbol in symbols])
            if any((size >= 0) is False for size in shape):
                raise Rejected("a size is negative")
            return reconciled(TensorFact(shape, None), tensor.type, self._symbols)[0]
        except (Rejected, ZeroDivisionError) as error:
            raise self._contradiction(binding, error) from error

    def _visit_block(self, block: Block) -> None:
        facts = self.facts
        for op in block.ops:
            name = op.name
            if name.startswith("torch.constant."):
                value = torch.constant_value(op.results[0])
                facts[op.results[0]] = cast(Fact, str(value) if isinstance(value, str) else value)
            elif name == "torch.vtensor.literal":
                facts[op.results[0]] = fact_of_literal(cast(TensorLiteral, op.properties["value"]))
            elif name == "torch.prim.If":
                self._visit_if(op)
            elif name == "torch.prim.Loop":
                self._visit_loop(op)
            elif name == "torch.symbolic_int" and op.results[0] in facts:
                continue
            elif op.next_op is not None and name != "torch.bind_symbolic_shape":
                try:
                    self._visit_op(op)
                except Rejected as error:
                    raise self._contradiction(op, error) from error
                except DefinitionError as error:
                    place = diagnostic_at(op, "").position
                    message = f"{source_name(op)}{f' at {place}' if place else ''}: {error}"
                    raise InternalError(message) from error.__cause__

    def _visit_op(self, op: Operation) -> None:
        may_be_defined = isinstance(op, TorchOp) or op.name in self._operators
        definition = definition_of(op, self._operators) if may_be_defined else None
        if definition is None or op.regions:
            obstacle = torch.operator_mismatch(op) or _why_undefined(op)
            self._adopt(op, Inference((UNKNOWN,) * len(op.results), None, obstacle, True))
            return
        operands = (*[self._operand_fact(value) for value in op.operands], *implicit_operands(op))
        if op.results and getattr(op.results[0].type, "dtype", None) is DType.complex64:
            operands = with_complex64_code(op, operands)
        used = tuple([result.first_use is not None for result in op.results])
        if len(used) == 1:
            used = (True,)
        inference = infer(definition, operands, used, self._symbols, self._assumptions)
        if inference.trace is None and (length := _unpacked_length(op)) is not None:
            informed = self._assumptions._replace(list_length=length)
            inference = infer(definition, operands, used, self._symbols, informed)
        try:
            self._adopt(op, inference)
        except Rejected:
            if not inference.has_guessed:
                raise
            other = self._assumptions._replace(guess=True)
            self._adopt(op, infer(definition, operands, used, self._symbols, other))

    def _operand_fact(self, value: SSAValue) -> Fact:
        if type(value.type) is types.NonValueTensorType and self._changes_shapes:
            return fact_of_type(value.type, self._symbols)
        return self.facts[value]

    def _adopt(self, op: Operation, inference: Inference) -> None:
        trace, obstacle = inference.trace, inference.obstacle
        for index, (result, derived) in enumerate(zip(op.results, inference.results, strict=True)):
            fact, kind = derived, result.type
            if not _says_no_more(kind, derived):
                fact, checks = reconciled(derived, kind, self._symbols)
                # A message may be put together at run time, for only a failure reads it.
                if trace and derived is UNKNOWN and kind != types.STR:
                    trace, obstacle = None, "its result is not known"
                elif trace and (checks or not isinstance(fact, TensorFact)):
                    trace = _with_result(trace, index, fact, checks)
            if type(kind) is types.ListType and not is_frozen(result) and self._changes_lists:
                fact = UNKNOWN
            elif type(kind) is not types.ValueTensorType and holds_mutable_tensor(kind):
                fact = self._lasting(fact, kind)
                if trace:
                    trace, obstacle = None, "the result does not have value semantics"
            self.facts[result] = fact
        if trace:
            self.traces[op] = trace
            self.obstacles.pop(op, None)
        else:
            self.obstacles[op] = obstacle
            self.traces.pop(op, None)
            if inference.is_unsupported:
                self.unsupported.add(op)

    def _lasting(self, fact: Fact, kind: Attribute) -> Fact:
        """What stays true of mutable tensors."""
        return fact_of_type(kind, self._symbols) if self._changes_shapes else without_contents(fact)

    @lazy
    def _changes_lists(self) -> bool:
        return any(
            op_name(op) in _CALLS or ((schema := torch.schema_of(op)) and schema.is_mutating)
            for op in self._function.walk()
        )

    @lazy
    def _changes_shapes(self) -> bool:
        """Whether an op such as `t_`, or one with an `out`, may give a tensor other sizes."""
        return any(map(_may_change_shape, self._function.walk()))

    def _visit_if(self, op: Operation) -> None:
        condition = self.facts[op.operands[0]]
        taken = [int(not condition)] if isinstance(condition, bool) else [0, 1]
        ends = []
        for index in taken:
            block = op.regions[index].block
            # In a loop, a branch may be wrong only for the first iteration, which never takes it.
            try:
                self._visit_block(block)
            except Contradiction as contradiction:
                self._failed_branches[block] = contradiction
            else:
                self._failed_branches.pop(block, None)
                ends.append(terminator(op, index))
        if not ends:
            raise self._failed_branches[block]
        for position, result in enumerate(op.results):
            outcomes = self._initialized([end.operands[position] for end in ends])
            fact = reduce(generalized, outcomes) if outcomes else UNKNOWN
            self._assume(op, result, fact if len(outcomes) == len(taken) else without_symbols(fact))

    def _visit_loop(self, op: Operation) -> None:
        """Suppose that the carried values keep their first facts; give up those that they lose."""
        body, end = op.regions[0].block, terminator(op)
        trip_count = cast(sizes.Size, self.facts[op.operands[0]])
        last_index = max(sizes.interval(trip_count)[1] - 1, 0)
        invariant = [self._operand_fact(value) for value in op.operands[2:]]
        # Starting from what an earlier visit gave up keeps nested loops from costing 2 ** depth.
        invariant = list(map(generalized, invariant, self._invariants.get(op, invariant)))
        while True:
            self.facts[body.args[0]] = self._symbols.fresh(0, last_index)
            for argument, fact in zip(body.args[1:], invariant, strict=True):
                self._assume(op, argument, fact)
            self._visit_block(body)
            pairs = zip(invariant, end.operands[1:], strict=True)
            weaker = [reduce(generalized, self._initialized([x]), fact) for fact, x in pairs]
            if exact_key(tuple(weaker)) == exact_key(tuple(invariant)):
                break
            invariant = weaker
        self._invariants[op] = invariant
        for result, fact in zip(op.results, invariant, strict=True):
            self._assume(op, result, fact)

    def _initialized(self, values: Sequence[SSAValue]) -> list[Fact]:
        return [self._operand_fact(v) for v in values if not producer(v, "prim.Uninitialized")]

    def _assume(self, op: Operation, value: SSAValue, fact: Fact) -> None:
        is_changing = isinstance(fact, tuple) and self._changes_lists
        try:
            lasting = UNKNOWN if is_changing else fact
            self.facts[value], _ = reconciled(lasting, value.type, self._symbols)
        except Rejected as error:
            raise self._contradiction(op, error) from error

    def _contradiction(self, op: Operation, error: Exception) -> Contradiction:
        notes = [*getattr(error, "notes", ())]
        for position, operand in enumerate(op.operands):
            if isinstance(fact := self.facts.get(operand), TensorFact):
                name = f"%{operand.name_hint}" if operand.name_hint else f"operand {position}"
                notes.append(f"{name} has type {type_of(fact)}")
        message = with_names(error, self.dimension_names)
        contradiction = Contradiction(diagnostic_at(op, message, *notes))
        contradiction.op = op
        return contradiction


def _says_no_more(kind: Any, fact: Fact) -> bool:
    if type(fact) is TensorFact:
        is_tensor = isinstance(kind, types.TensorType)
        return is_tensor and kind.shape == fact.shape and kind.dtype is fact.dtype
    return type(fact) is tuple and type(kind) is types.ListType


def _unpacked_length(op: Operation) -> int | None:
    users = [use.operation for result in op.results for use in result.uses]
    unpacks = (user for user in users if user.name == "torch.prim.ListUnpack")
    return next((len(unpack.results) for unpack in unpacks if unpack.parent is op.parent), None)


def _may_change_shape(op: Operation) -> bool:
    if (schema := torch.schema_of(op)) is None:
        return op_name(op) in _CALLS
    if not schema.is_mutating or not isinstance(op.operands[0].type, types.TensorType):
        return any(argument.is_out for argument in schema.arguments)
    functional = functional_form(schema.name)
    return not functional or functional.is_view or schema.arguments[-1].is_out


def _why_undefined(op: Operation) -> str:
    if node_name(op):
        opsets = " or ".join(f"{key} opset {n}".strip() for key, n in opsets_of(op).items())
        return f"this op is not supported in {opsets}" if opsets else f"no {OPSET} is stated"
    schema = torch.schema_of(op)
    if schema and schema.is_mutating:
        return "it changes an operand in place, and could not be given value semantics"
    return "the call is not inlined" if op_name(op) in _CALLS else "this op is not supported"


def _with_result(trace: Trace, index: int, fact: Fact, checks: list[Check]) -> Trace:
    """Make a trace's result agree with what its declared type adds."""
    held, steps = trace.results[index], trace.steps
    if not isinstance(held, Variable):
        held = fact
    elif isinstance(fact, TensorFact) and (held.source is None or held.source in steps):
        source, held = held, Variable(fact)
        checking = Step(tracing.check, (), Variable(None), tuple(checks))
        steps += (checking, *_reshaping(source, held))
    return Trace(trace.operands, steps, (*trace.results[:index], held, *trace.results[index + 1 :]))


def _reshaping(source: Variable, target: Variable) -> list[Step]:
    """The steps that give `source` the sizes of `target`, which are known to be the same."""
    shape, dtype = primitives.shape_of(target), cast(TensorFact, target.fact).dtype
    if not (dtype and dtype.is_complex):
        return [Step(primitives.reshape, (source, shape), target)]
    steps, parts = [], []
    for taker in (primitives.real, primitives.imag):
        part = Variable(TensorFact(primitives.shape_of(source), dtype.real))
        parts.append(Variable(TensorFact(shape, dtype.real)))
        steps += [Step(taker, (source,), part), *_reshaping(part, parts[-1])]
    return [*steps, Step(primitives.join_parts, tuple(parts), target)]
