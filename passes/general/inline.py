"""Inlining of calls."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, SymbolRefAttr
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from torchsmelt.dialects.core.limits import MAX_INLINED_OPS, MAX_NESTING
from torchsmelt.dialects.diagnostics import error_at
from torchsmelt.passes.general.builder import erase, insert, ops_in, replace
from torchsmelt.passes.general.functions import functions_in, is_private
from torchsmelt.passes.general.symbol_dce import SymbolDcePass
from torchsmelt.passes.manager.execution import Execution
from torchsmelt.passes.torch.refinement.attributes import DEFAULT_DTYPE, default_float_at

_ALWAYS = 2**32 - 1


@dataclass(frozen=True)
class InlinePass(ModulePass):
    """Replace each call with the body of its callee, and remove the private functions left unused.

    A recursive function is refused, and so is a program that would grow past the limits.
    """

    name = "inline"

    default_pipeline: tuple[ModulePass, ...] = ()
    """Passes to run once the calls are inlined, such as `canonicalize`."""

    op_pipelines: tuple[ModulePass, ...] = ()
    """Takes the place of `default-pipeline`, and is written as `func.func(...)`."""

    inlining_threshold: int = _ALWAYS
    """Keep a call whose callee has more ops than this percentage of its caller's."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        self._inline(ctx, op)
        Execution(ctx).run(self.op_pipelines or self.default_pipeline, op)

    def _is_small(self, callee: FuncOp, call: CallOp) -> bool:
        if not 0 <= self.inlining_threshold < _ALWAYS:
            return True
        caller: Operation = call
        while not isinstance(caller, FuncOp):
            caller = cast(Operation, caller.parent_op())
        return 100 * len(ops_in(callee)) <= self.inlining_threshold * len(ops_in(caller))

    def _inline(self, ctx: Context, op: ModuleOp) -> None:
        make_calls_direct(op)
        functions = {f.sym_name.data: f for f in functions_in(op) if f.parent_op() is op}
        for is_wanted in (lambda f: not is_private(f), is_private):
            callers = [f for f in functions.values() if f.parent and is_wanted(f)]
            graph = _CallGraph(functions)
            pending = [call for caller in callers for call in graph.calls_in(caller)]
            graph.check_growth(pending)
            while pending:
                call = pending.pop()
                if not self._is_small(graph.callee(call), call):
                    continue
                if default_float_at(call) is not default_float_at(graph.callee(call)):
                    raise error_at(call, f"the callee has another {DEFAULT_DTYPE} than its caller")
                copies, results = copy_block(graph.callee(call).body.block, call, call.operands)
                replace(call, results)
                pending += [inner for copy in copies for inner in graph.calls_in(copy)]
            SymbolDcePass().apply(ctx, op)


def make_calls_direct(module: ModuleOp) -> None:
    """TorchScript calls a free function through a `func.constant`."""
    for constant in [op for op in ops_in(module) if op.name == "func.constant"]:
        for use in list(constant.results[0].uses):
            if (call := use.operation).name == "func.call_indirect" and use.index == 0:
                callee = cast(SymbolRefAttr, constant.properties["value"])
                replace(call, insert(CallOp(callee, call.operands[1:], call.result_types), call))
        if constant.results[0].first_use is None:
            erase(constant)


def copy_block(
    block: Block, anchor: Operation, arguments: Sequence[SSAValue]
) -> tuple[list[Operation], list[SSAValue]]:
    """Copy a block's ops before `anchor`. Gives them, and what the terminator would be given."""
    values: dict[SSAValue, SSAValue] = dict(zip(block.args, arguments, strict=True))
    *ops, last = block.ops
    copies = [op.clone(values) if op.regions else op.clone_without_regions(values) for op in ops]
    for copy in copies:
        insert(copy, anchor)
    return copies, [values.get(operand, operand) for operand in last.operands]


class _InlinedSize(NamedTuple):
    """How large a function is once all its calls are inlined."""

    ops: int
    nesting: int


class _CallGraph:
    def __init__(self, functions: dict[str, FuncOp]) -> None:
        self._functions = functions
        self._extents: dict[FuncOp, _InlinedSize] = {}

    def callee(self, call: CallOp) -> FuncOp:
        return self._functions[call.callee.root_reference.data]

    def calls_in(self, root: Operation) -> Iterator[CallOp]:
        for op in (root, *ops_in(root)):
            if type(op) is CallOp and op.callee.root_reference.data in self._functions:
                yield op

    def check_growth(self, calls: list[CallOp]) -> None:
        added = 0
        for call in calls:
            extent = self._extent(self.callee(call))
            added += extent.ops
            if added > MAX_INLINED_OPS:
                raise error_at(call, f"inlining would add more than {MAX_INLINED_OPS} ops")
            if _nesting(call) + extent.nesting >= MAX_NESTING:
                raise error_at(call, f"inlining would nest regions more than {MAX_NESTING} deep")

    def _extent(self, function: FuncOp) -> _InlinedSize:
        path = {function: self.calls_in(function)}
        while function not in self._extents:
            current = next(reversed(path))
            call = next(path[current], None)
            if call is None:
                self._extents[current] = self._measure(current)
                del path[current]
            elif (callee := self.callee(call)) in path:
                names = [f"@{f.sym_name.data}" for f in [*path, callee][[*path].index(callee) :]]
                raise error_at(call, f"recursion cannot be compiled: {' calls '.join(names)}")
            elif callee not in self._extents:
                path[callee] = self.calls_in(callee)
        return self._extents[function]

    def _measure(self, function: FuncOp) -> _InlinedSize:
        ops = list(function.body.walk())
        count, nesting = len(ops), max(map(_nesting, ops))
        for call in self.calls_in(function):
            inner = self._extents[self.callee(call)]
            count, nesting = count + inner.ops, max(nesting, _nesting(call) + inner.nesting)
        return _InlinedSize(count, nesting)


def _nesting(op: Operation) -> int:
    """The number of ops between this one and its function."""
    parent = op.parent_op()
    return 0 if parent is None or isinstance(parent, FuncOp) else 1 + _nesting(parent)
