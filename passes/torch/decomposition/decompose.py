"""Replacing composite ops with their traces."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from torchsmelt.dialects.core.sizes import Undecided
from torchsmelt.dialects.diagnostics import CompileError, Diagnostic
from torchsmelt.dialects.semantics.definitions import Definition, find_definition
from torchsmelt.dialects.semantics.facts import TensorFact
from torchsmelt.dialects.semantics.kernels import call
from torchsmelt.dialects.semantics.tracing import Trace, Variable, check, variables_in
from torchsmelt.dialects.torch import find_schema, op_name
from torchsmelt.dialects.torch.types import ListType, TupleType, ValueTensorType, is_subtype
from torchsmelt.passes.general.builder import can_cast, erase, ops_in, producer
from torchsmelt.passes.general.functions import functions_in
from torchsmelt.passes.general.watching import RewriteAttempt, rewrite_watcher
from torchsmelt.passes.manager.plugin import plugin_of
from torchsmelt.passes.torch.decomposition.size_builder import SizeBuilder
from torchsmelt.passes.torch.decomposition.spelling import write_step
from torchsmelt.passes.torch.refinement.analysis import Analysis
from torchsmelt.passes.torch.refinement.attributes import definition_name

_CONSTRUCTORS = ("prim.ListConstruct", "prim.TupleConstruct")
_STRUCTURAL = (*_CONSTRUCTORS, "tensor_static_info_cast", "derefine")


@dataclass(frozen=True)
class DecomposePass(ModulePass):
    """Replace composite ops with the primitives that define them.

    A composite survives only if it is in `legal-ops`, or if its definition needs a rank, dtype or
    constant that is still unknown. Refinement may supply that for a later round.
    """

    name = "torch-decompose-complex-ops"

    legal_ops: tuple[str, ...] = ()
    """Composites that the back end lowers whole, such as "aten.addmm"."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        operators = plugin_of(ctx).operators
        kept = legal_names(self.legal_ops)
        unknown = [n for n in sorted(kept) if not (find_schema(n) or find_definition(n, operators))]
        if unknown:
            message = f"{self.name}: legal-ops: there is no op named {', '.join(unknown)}"
            raise CompileError(Diagnostic(message))
        decompose_chosen(op, operators, lambda each: op_name(each) not in kept)


def redefine(ctx: Context, module: ModuleOp, definitions: Mapping[str, Definition]) -> None:
    """Replace the ops that `definitions` names with the traces of those, and no other op."""
    if any(definition_name(op) in definitions for op in ops_in(module)):
        operators = {**definitions, **plugin_of(ctx).operators}
        decompose_chosen(
            module, operators, lambda op: definition_name(op) in definitions, even_primitives=True
        )


def decompose_chosen(
    module: ModuleOp,
    operators: Mapping[str, Definition],
    is_chosen: Callable[[Operation], bool],
    even_primitives: bool = False,
) -> None:
    for function in functions_in(module):
        entry = function.body.block
        builder = SizeBuilder(cast(Operation, entry.first_op))
        _Decomposer(Analysis(function, operators), builder, is_chosen, even_primitives).visit(entry)


def legal_names(legal_ops: Iterable[str]) -> set[str]:
    return {name.removeprefix("torch.") for name in legal_ops}


def is_primitive(op: Operation, trace: Trace) -> bool:
    """Whether an op may stay: it gives only scalars, calls a body, or spells its own trace."""
    name = op_name(op)
    if name in _STRUCTURAL or any(step.primitive is call for step in trace.steps):
        return True
    if not any(isinstance(v.fact, TensorFact) for v in variables_in(trace.results)):
        return bool(op.results or trace.steps)
    steps = [step for step in trace.steps if step.primitive is not check]
    spelled = (step.primitive.is_spelled(name, step.arguments) for step in steps)
    return 0 < len(steps) <= len(op.results) and all(spelled)


@dataclass
class _Decomposer:
    analysis: Analysis
    builder: SizeBuilder
    is_chosen: Callable[[Operation], bool]
    even_primitives: bool

    def visit(self, block: Block) -> None:
        facts, builder = self.analysis.facts, self.builder
        for argument in block.args:
            builder.remember(argument, facts.get(argument))
        for op in list(block.ops):
            for region in op.regions if op.name in ("torch.prim.If", "torch.prim.Loop") else ():
                with builder.nested():
                    self.visit(region.block)
            values: Iterable[SSAValue | None] = op.results
            trace = self.analysis.traces.get(op)
            if (
                trace
                and (self.even_primitives or not is_primitive(op, trace))
                and self.is_chosen(op)
            ):
                values = self._decompose(op, trace) or values
            for result, value in zip(op.results, values, strict=True):
                if value is not None and not op.name.startswith("torch.constant."):
                    builder.remember(value, facts.get(result))

    def _decompose(self, op: Operation, trace: Trace) -> list[SSAValue | None] | None:
        builder = self.builder
        builder.move_to(op)
        try:
            is_needed = op.results or trace.steps
            operands = list(map(_unwrapped, op.operands, trace.operands)) if is_needed else []
            results = trace.replay(operands, partial(write_step, builder))
            values = [
                None if old.first_use is None else self._packed(new, old.type)
                for old, new in zip(op.results, results, strict=True)
            ]
        except Undecided:
            return None
        for old, value in zip(op.results, values, strict=True):
            if value is not None:
                old.replace_all_uses_with(value)
        erase(op)
        if watcher := rewrite_watcher.get():
            watcher(RewriteAttempt("the decomposition", op, True, builder.made))
        return values

    def _packed(self, result: Any, kind: Any) -> SSAValue:
        if not isinstance(result, tuple) or not isinstance(kind, ListType | TupleType):
            value = self.builder.value(result)
            if not can_cast(value.type, kind):
                raise Undecided("the result is not of its declared type")
            return self.builder.value(value, kind)
        is_list = isinstance(kind, ListType)
        kinds = kind.elements * len(result) if is_list else kind.elements
        if len(kinds) != len(result):
            raise Undecided("the tuple is not of its declared length")
        elements = [self._element(*pair) for pair in zip(result, kinds, strict=True)]
        return self.builder.emit(_CONSTRUCTORS[not is_list], *elements, to=kind)

    def _element(self, element: Any, kind: Any) -> SSAValue:
        if isinstance(element, SSAValue) and is_subtype(element.type, kind):
            return element
        return self._packed(element, kind)


def _unwrapped(value: SSAValue, held: Any) -> Any:
    """An operand's tensors and floats, out of the lists and optionals that hold them."""
    if not any(variables_in(held)):
        return None
    while widening := producer(value, "derefine", "prim.unchecked_cast"):
        value = widening.operands[0]
    if type(held) is Variable:
        if isinstance(held.fact, TensorFact) and not isinstance(value.type, ValueTensorType):
            raise Undecided("the operand is not a value tensor")
        return value
    if not (construction := producer(value, *_CONSTRUCTORS)):
        raise Undecided("the elements of the list are not at hand")
    return list(map(_unwrapped, construction.operands, held))
