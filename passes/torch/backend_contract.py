"""The backend contract: what a module must be like for a back end to take it."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.passes import ModulePass

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.diagnostics import CompileError, Diagnostic, diagnostic_at
from torchsmelt.dialects.semantics.facts import UNKNOWN, TensorFact
from torchsmelt.dialects.torch import TorchOp, op_name, schema_of, types
from torchsmelt.passes.general.builder import terminator
from torchsmelt.passes.general.effects import CONTROL, holds_mutable_tensor
from torchsmelt.passes.general.functions import functions_in
from torchsmelt.passes.manager.plugin import plugin_of
from torchsmelt.passes.torch.decomposition.decompose import is_primitive, legal_names
from torchsmelt.passes.torch.mutation.value_semantics import mutability_obstacles
from torchsmelt.passes.torch.refinement.analysis import Analysis


@dataclass(frozen=True)
class VerifyBackendContractPass(ModulePass):
    """Refuse a module unless each tensor has value semantics, a rank and a dtype.

    Composite ops may remain.
    """

    name = "torch-verify-backend-contract-no-decompositions"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if violations := contract_violations(ctx, op, decompose=False):
            raise CompileError(*violations)


def contract_violations(
    ctx: Context, module: ModuleOp, legal_ops: Iterable[str] = (), decompose: bool = True
) -> list[Diagnostic]:
    """Every op that stands in the way, less those that only inherit the fault of an operand.

    With `decompose`, each op must also be a primitive or one of `legal_ops`.
    """
    operators, functions = plugin_of(ctx).operators, functions_in(module)
    mutations = mutability_obstacles(ctx, module)
    violations = [*_outside_functions(module, set(functions)), *mutations]
    for function in functions:
        analysis = Analysis(function, operators)
        checker = _Checker(analysis, legal_names(legal_ops), decompose, bool(mutations))
        for index, argument in enumerate(function.body.block.args):
            fault = checker.fault_of(argument.type)
            if fault and not (mutations and holds_mutable_tensor(argument.type)):
                message = f"argument {index} of @{function.sym_name.data} {fault}"
                note = f"its type is {argument.type}; `torch.type_bound` can give a better one"
                violations.append(Diagnostic(message, function.location, [note]))
        violations += checker.check(function.body.block)
    return violations


def _outside_functions(module: ModuleOp, functions: Container[Operation]) -> Iterator[Diagnostic]:
    for op in module.ops:
        if isinstance(op, ModuleOp):
            yield from _outside_functions(op, functions)
        elif isinstance(op, FuncOp) and op.body.blocks and op not in functions:
            yield diagnostic_at(op, "the body must be one block that returns")
        elif isinstance(op, TorchOp) and (op.regions or not op.results):
            yield diagnostic_at(op, "module state remains that could not be made a constant")


@dataclass
class _Checker:
    analysis: Analysis
    legal: Container[str]
    decompose: bool
    explains_mutability: bool
    """Whether it has already been said why some tensors stay mutable."""

    def check(self, block: Block) -> Iterator[Diagnostic]:
        for op in block.ops:
            if op.name.startswith("torch.constant."):
                continue
            if fault := self._fault_of_op(op):
                yield diagnostic_at(op, fault)
            if op.name == "torch.prim.If":
                is_decided = isinstance(self.analysis.facts[op.operands[0]], bool)
                if is_decided and self.decompose:
                    yield diagnostic_at(op, "the condition is known, but the branch is not folded")
                for region in () if is_decided else op.regions:
                    yield from self.check(region.block)
            elif op.name == "torch.prim.Loop":
                yield from self.check(op.regions[0].block)

    def fault_of(self, kind: Attribute) -> str | None:
        if isinstance(kind, types.NonValueTensorType):
            return "is a tensor without value semantics"
        if isinstance(kind, types.TensorType):
            if kind.shape is None or kind.dtype is None:
                return f"is a tensor of unknown {'rank' if kind.shape is None else 'dtype'}"
            if self.decompose and (kind.encoding or not kind.dtype.is_compilable):
                sort = "sparse tensor" if kind.encoding else f"tensor of {kind.dtype}"
                return f"is a {sort}, which cannot be compiled"
        if isinstance(kind, types.ContainerType) and not isinstance(kind, types.ListType):
            return next(filter(None, map(self.fault_of, kind.elements)), None)
        return "is an object" if isinstance(kind, types.NnModuleType) else None

    def _fault_of_op(self, op: Operation) -> str | None:
        if self.explains_mutability and _touches_mutable_tensor(op):
            return None
        if _only_feeds_control(op):
            return None
        if self.decompose and op.name == "torch.symbolic_int" and self._is_unbound(op):
            return "the symbol is used as a value, but no argument's shape gives it"
        obstacle, trace = self.analysis.obstacles.get(op), self.analysis.traces.get(op)
        is_known = not self.decompose and (trace is not None or _is_known(op))
        may_stay = is_known or op_name(op) in self.legal
        if op in self.analysis.unsupported and not may_stay:
            return obstacle
        if type_fault := next(filter(None, map(self.fault_of, op.result_types)), None):
            fault = obstacle or differing_ranks(op, self.analysis) or f"the result {type_fault}"
        elif may_stay or (not obstacle and (not trace or is_primitive(op, trace))):
            return None
        else:
            fault = obstacle or "the op is not decomposed"
        return None if not op.regions and any(map(self._is_at_fault, op.operands)) else fault

    def _is_at_fault(self, value: SSAValue) -> bool:
        is_unknown = self.analysis.facts.get(value) is UNKNOWN and self.decompose
        if is_unknown and value.owner in self.analysis.obstacles:
            return op_name(cast(Operation, value.owner)) not in self.legal
        return self.fault_of(value.type) is not None

    def _is_unbound(self, declaration: Operation) -> bool:
        symbol, facts = declaration.results[0], self.analysis.facts
        if all(use.operation.name == "torch.bind_symbolic_shape" for use in symbol.uses):
            return False
        entry = declaration.parent
        arguments = [facts[value] for value in entry.args] if entry else []
        given = [n for fact in arguments if isinstance(fact, TensorFact) for n in fact.shape or ()]
        fact = facts[symbol]
        return isinstance(fact, sizes.Expr) and not fact.symbols <= sizes.symbols(*given)


def differing_ranks(op: Operation, analysis: Analysis) -> str | None:
    """The fault of a `prim.If` whose result has a rank that depends on the branch."""
    if op.name != "torch.prim.If" or isinstance(analysis.facts.get(op.operands[0]), bool):
        return None
    for result, *pair in zip(
        op.results, *(terminator(op, s).operands for s in (0, 1)), strict=True
    ):
        facts = [x for x in map(analysis.facts.get, pair) if isinstance(x, TensorFact)]
        ranks = {len(fact.shape) for fact in facts if fact.shape is not None}
        if len(ranks) > 1 and result in analysis.facts:
            return f"its branches give ranks {min(ranks)} and {max(ranks)}, but a rank is fixed"
    return None


def _is_known(op: Operation) -> bool:
    """Whether some back end could take the op as it stands."""
    is_named = op.name != "torch.operator" or schema_of(op) is not None
    return is_named and not _touches_mutable_tensor(op)


def _only_feeds_control(op: Operation) -> bool:
    """Whether the op is a cast to the type of a branch or a loop, which answers for that type."""
    if op.name != "torch.tensor_static_info_cast" or op.results[0].first_use is None:
        return False
    return all(op_name(use.operation) in CONTROL for use in op.results[0].uses)


def _touches_mutable_tensor(op: Operation) -> bool:
    return any(map(holds_mutable_tensor, (*op.operand_types, *op.result_types)))
