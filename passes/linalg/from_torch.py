"""The `convert-torch-to-linalg` pass."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple, cast

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import (
    ModuleOp,
    StringAttr,
    SymbolRefAttr,
    TensorType,
    UnitAttr,
)
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from torchsmelt.dialects.core.convention import NAME, STATE, UPDATE
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.scalar_types import scalar_type
from torchsmelt.dialects.core.sizes import Size, Symbol
from torchsmelt.dialects.diagnostics import error_at
from torchsmelt.dialects.operators.random import normal_by_inversion
from torchsmelt.dialects.semantics import primitives
from torchsmelt.dialects.semantics.facts import RUN_TIME_FLOAT
from torchsmelt.dialects.semantics.inference import infer
from torchsmelt.dialects.semantics.tracing import Step, check
from torchsmelt.dialects.syntax import int_attribute
from torchsmelt.dialects.torch import TensorLiteral, literal_of, op_name
from torchsmelt.dialects.torch.types import TorchType
from torchsmelt.passes.general.builder import erase, insert, ops_in, terminator
from torchsmelt.passes.general.functions import (
    Attributes,
    argument_attributes,
    functions_in,
    mutated_arguments,
    result_attributes,
    return_of,
    symbol_name,
    update_signature,
)
from torchsmelt.passes.linalg import indexing, movement, pointwise  # noqa: F401 (rules)
from torchsmelt.passes.linalg.boundaries import BuiltinValues
from torchsmelt.passes.linalg.complex_parts import any_constant
from torchsmelt.passes.linalg.emitter import ScalarValue
from torchsmelt.passes.linalg.scalar_functions import as_index
from torchsmelt.passes.linalg.tensors import LINALG_RULES, TensorEmitter, TensorValue, tensor_type
from torchsmelt.passes.manager.plugin import plugin_of
from torchsmelt.passes.torch.handoff import ordering
from torchsmelt.passes.torch.handoff.fourier import fourier_by_products
from torchsmelt.passes.torch.handoff.mutated_arguments import pass_mutated_arguments_by_value
from torchsmelt.passes.torch.refinement.analysis import Analysis

_SEED = "global_seed"
_SEED_TYPE = tensor_type((), DType.int64)
_FIRST_SEED = movement.signless_literal(TensorLiteral.of(np.zeros((), np.int64)))


@dataclass(frozen=True)
class LinalgOptions(ModulePass):
    """The options that the pass and its pipeline share."""

    global_seed: bool = False
    """Keep the random seed in an `ml_program.global`, as torch-mlir does, not in an argument."""

    return_updates: bool = False
    """Give the new contents of a mutated argument as an extra result, for the caller to copy."""

    allow_non_finites: bool = True
    """Start a maximum or a minimum from an infinity. If false, it is the nearest finite value."""


@dataclass(frozen=True)
class TorchToLinalgPass(LinalgOptions):
    """Lower functions that meet the backend contract to linalg on tensors.

    Each primitive becomes a few ops of `linalg`, `tensor`, `arith`, `math` and `scf`, and each
    run-time check a `cf.assert`. Nothing is fused, packed or tiled: that is for the back end.
    """

    name = "convert-torch-to-linalg"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        pass_mutated_arguments_by_value(ctx, op)
        for function in functions_in(op):
            if any(map(uses_torch, function.walk())):
                if not self.return_updates:
                    _refuse_mutated_arguments(function)
                _FunctionWriter(ctx, function, self.allow_non_finites).run(self.global_seed)


def _refuse_mutated_arguments(function: FuncOp) -> None:
    """A caller who overlooked an extra result would lose the write without a sign."""
    for number in mutated_arguments(function).values():
        raise error_at(
            function,
            f"writes to argument {number}, but a builtin tensor cannot change",
            "the option return-updates=true gives its new contents as a trailing result",
        )


def uses_torch(op: Operation) -> bool:
    kinds = op.result_types
    if isinstance(op, FuncOp):
        kinds = (*op.function_type.inputs, *op.function_type.outputs)
    return op.dialect_name() == "torch" or any(isinstance(kind, TorchType) for kind in kinds)


class _CarriedValue(NamedTuple):
    """A scalar that a loop carries, or a tensor whose sizes change from turn to turn."""

    value: SSAValue

    def held_in(self, value: SSAValue) -> "_CarriedValue":
        return _CarriedValue(value)


class _FunctionWriter:
    def __init__(self, context: Context, function: FuncOp, has_infinities: bool) -> None:
        self.function, self.analysis = function, Analysis(function, plugin_of(context).operators)
        self.facts: Mapping[SSAValue, Any] = self.analysis.facts
        self.out = TensorEmitter(context, function, has_infinities)
        self.values = BuiltinValues(self.out, self.facts)
        self.seed = TensorValue(self.out.entry.insert_arg(_SEED_TYPE, 0), (), DType.int64)
        self._draws = count()
        self._loop_indices: list[ScalarValue] = []

    def run(self, global_seed: bool) -> None:
        function, out, values = self.function, self.out, self.values
        old, end = function.body.block, return_of(function)
        arguments = list(map(self._marks, old.args, argument_attributes(function)))
        given = [out.entry.insert_arg(values.type_of(x), n) for n, x in enumerate(old.args)]
        values.receive(old.args, given, is_trusted=False)
        self._block(old)
        results = list(map(self._marks, end.operands, result_attributes(function)))
        returned = out.emit("func.return", [values.send(x, x) for x in end.operands])
        _erase_unused(out.entry)
        function.body.erase_block(old, safe_erase=False)
        function.body.add_block(out.entry)
        if not self.seed.value.uses:
            out.entry.erase_arg(out.entry.args[-1])
        elif global_seed:
            self._keep_seed_in_global(self._next_seed())
        else:
            returned.operands = [*returned.operands, self._next_seed()]
            arguments.append({STATE: _FIRST_SEED, NAME: StringAttr(_SEED)})
            results.append({UPDATE: int_attribute(len(given))})
        returned.detach()
        out.entry.add_op(returned)
        function.attributes = _foreign(function.attributes)
        update_signature(function, arguments, results)

    def _marks(self, value: SSAValue, marks: Attributes) -> Attributes:
        """Of our own marks, a caller still needs those that say where state and updates go."""
        kept = _foreign(marks) | {key: marks[key] for key in marks.keys() & {NAME, UPDATE}}
        if isinstance(first := marks.get(STATE), TensorLiteral):
            kept[STATE] = movement.signless_literal(first)
        kind = self.values.type_of(value)
        if isinstance(kind, TensorType) and self.values.dtype_of(value) is DType.uint8:
            kept["iree.abi.encoding"] = TensorType(scalar_type(DType.uint8), kind.shape)
        return kept

    def _next_seed(self) -> SSAValue:
        return self.out.mapped((), DType.int64, lambda seed: seed + 1, self.seed).value

    def _keep_seed_in_global(self, following: SSAValue) -> None:
        out, name = self.out, {"global": SymbolRefAttr(_SEED)}
        out.emit("ml_program.global_store", [following], (), (), **name)
        load = out.emit("ml_program.global_load", (), [_SEED_TYPE], (), **name)
        self.seed.value.replace_all_uses_with(*insert(load, InsertPoint.at_start(out.entry)))
        out.entry.erase_arg(out.entry.args[-1])
        module = cast(Block, self.function.parent)
        if _SEED not in map(symbol_name, module.ops):
            declaration = out.emit(
                "ml_program.global",
                sym_name=StringAttr(_SEED),
                sym_visibility=StringAttr("private"),
                is_mutable=UnitAttr(),
                value=_FIRST_SEED,
                type=_SEED_TYPE,
            )
            insert(declaration, InsertPoint.at_start(module))

    def _block(self, block: Block) -> None:
        held = self.values.held
        for op in block.ops:
            self.out.origin = op
            if op is block.last_op:
                return
            if op_name(op) == "prim.If":
                self._if(op)
            elif op_name(op) == "prim.Loop":
                self._loop(op)
            elif op.results and (literal := literal_of(op.results[0])):
                self.values.dtype_of(op.results[0])
                held[op.results[0]] = any_constant(self.out, literal)
            elif trace := self.analysis.traces.get(op):
                results = trace.replay([held.get(x) for x in op.operands], self._step)
                held.update(zip(op.results, results, strict=False))
            elif op in self.analysis.obstacles and op_name(op) != "prim.Uninitialized":
                raise error_at(op, f"cannot be lowered: {self.analysis.obstacles[op]}")

    def _step(self, step: Step, *arguments: Any) -> Any:
        out = self.out
        for each in step.checks:
            out.check(each.condition, each.message)
        if step.primitive in _WRITER_RULES:
            return _WRITER_RULES[step.primitive](self, step, *arguments)
        if step.primitive not in LINALG_RULES:
            raise error_at(
                out.origin,
                f"has no formula in linalg: it needs the primitive `{step.primitive}`",
                "smelt-run and torchsmelt.compile can compile it",
            )
        if not (dtype := primitives.dtype_of(step.result)).is_compilable:
            raise error_at(out.origin, f"tensors of {dtype} cannot be written in linalg")
        return LINALG_RULES[step.primitive](out, primitives.shape_of(step.result), *arguments)

    def elementwise(self, step: Step, function: str, *operands: Any) -> TensorValue:
        variables = step.arguments[1:]
        dtype, shape = primitives.operand_dtype(variables), primitives.shape_of(step.result)
        tensors = (
            x if primitives.is_tensor(variable) else movement.full(self.out, (), x, dtype)
            for x, variable in zip(operands, variables, strict=True)
        )
        return pointwise.elementwise(self.out, shape, function, *tensors)

    def item(self, step: Step, x: TensorValue) -> TensorValue:
        if step.result.fact is not RUN_TIME_FLOAT:
            self.values.bind([(cast(Size, step.result.fact), as_index(self.out.extract(x)))])
        return x

    def uniform(self, step: Step, shape: tuple[Size, ...], dtype: DType) -> TensorValue:
        path = [self.out.size(next(self._draws)), *self._loop_indices]
        return pointwise.uniform(self.out, shape, dtype, self.seed, path)

    def by_formula(self, step: Step, *arguments: Any) -> TensorValue:
        facts = tuple(x.fact if primitives.is_tensor(x) else x for x in step.arguments)
        found = infer(_FORMULAS[step.primitive], facts)
        if found.trace is None:
            raise error_at(self.out.origin, f"cannot be lowered: {found.obstacle}")
        (result,) = found.trace.replay(list(arguments), self._step)
        return self.out.cast(result, primitives.shape_of(step.result))

    def traced_loop(
        self, step: Step, trips: Size, index: Symbol, body: Callable[..., Any], first: Any
    ) -> list[TensorValue]:
        def turn(position: ScalarValue, *carried: TensorValue) -> list[TensorValue]:
            with self._at(index.size, position):
                return list(map(self.out.cast, body(index, *carried), (x.shape for x in first)))

        return self.out.for_loop(self.out.size(0), self.out.size(trips), turn, first)

    @contextmanager
    def _at(self, index: Size, position: ScalarValue) -> Iterator[None]:
        self.values.bind([(index, position)])
        self._loop_indices.append(position)
        yield
        self._loop_indices.pop()

    def _if(self, op: Operation) -> None:
        out, values, condition = self.out, self.values, self.facts[op.operands[0]]
        results, regions = list(filter(values.varies, op.results)), []
        for is_then, region in zip((True, False), op.regions, strict=True):
            with out.inside() as block:
                if is_reached := condition is not (not is_then):
                    self._block(region.block)
                given = [out.origin.operands[x.index] if is_reached else None for x in results]
                out.emit("scf.yield", list(map(values.send, given, results)))
            regions.append(Region(block))
        types = list(map(values.type_of, results))
        values.receive(
            results, out.emit("scf.if", [out.truth(condition).value], types, regions).results
        )

    def _carried(self, value: SSAValue, receiver: SSAValue) -> TensorValue | _CarriedValue:
        sent, shape = (
            self.values.send(value, receiver),
            getattr(self.facts[receiver], "shape", None),
        )
        if shape is None or not all(map(self.values.is_in_scope, shape)):
            return _CarriedValue(sent)
        return TensorValue(sent, shape, self.values.dtype_of(receiver))

    def _loop(self, op: Operation) -> None:
        out, values, body = self.out, self.values, op.regions[0].block
        (trips, starts, *initial), (again, *following) = op.operands, terminator(op).operands
        index, *arguments = body.args
        kept = [
            n
            for n, pair in enumerate(zip(arguments, op.results, strict=True))
            if any(map(values.varies, pair))
        ]
        carried, results = [arguments[n] for n in kept], [op.results[n] for n in kept]

        def sent(given: Sequence[SSAValue]) -> list[Any]:
            return list(map(self._carried, [given[n] for n in kept], carried))

        def turn(position: ScalarValue, *passed: Any) -> list[Any]:
            with self._at(self.facts[index], position):
                values.receive(carried, [each.value for each in passed])
                self._block(body)
            return sent(following)

        def conditional_turn(position: ScalarValue, _: object, *passed: Any) -> list[Any]:
            passed_on = turn(position, *passed)
            return [position + 1, out.truth(self.facts[again]), *passed_on]

        stop = out.size(self.facts[trips])
        if self.facts[starts] is True and self.facts[again] is True:
            final = out.for_loop(out.size(0), stop, turn, sent(initial))
        else:
            first = [out.size(0), out.truth(self.facts[starts]), *sent(initial)]
            final = out.while_loop(lambda n, goes, *_: goes & (n < stop), conditional_turn, first)[
                2:
            ]
        values.receive(results, [each.value for each in final])


_FORMULAS: dict[object, Callable[..., Any]] = {
    primitives.fourier: fourier_by_products,
    primitives.ranked: ordering.ranked_by_sorting,
    primitives.count_lesser: ordering.count_lesser_by_sorting,
    primitives.true_positions: ordering.true_positions_by_counting,
    primitives.permutation: ordering.permutation_by_sorting,
    primitives.normal: normal_by_inversion,
}

_WRITER_RULES: dict[object, Callable[..., Any]] = {
    check: lambda writer, step: None,
    primitives.elementwise: _FunctionWriter.elementwise,
    primitives.item: _FunctionWriter.item,
    primitives.uniform: _FunctionWriter.uniform,
    **dict.fromkeys(_FORMULAS, _FunctionWriter.by_formula),
    primitives.loop: _FunctionWriter.traced_loop,
}
"""These need more of a step than `linalg_of` passes on."""


def _foreign(attributes: Mapping[str, Attribute]) -> Attributes:
    return {
        key: each for key, each in attributes.items() if not key.startswith(("torch.", "smelt."))
    }


def _erase_unused(block: Block) -> None:
    """Rules write ops that their readers may see through. Only an assertion has an effect."""
    for op in reversed(list(block.ops)[:-1]):
        is_used = any(result.first_use is not None for result in op.results)
        if is_used or any(inner.name == "cf.assert" for inner in (op, *ops_in(op))):
            for region in op.regions:
                _erase_unused(region.block)
        else:
            erase(op)
