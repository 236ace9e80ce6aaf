"""Memory planning: turn allocations into caller-supplied buffers and views of one arena."""

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl import ir
from xdsl.context import Context
from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, ModuleOp, UnitAttr, i64
from xdsl.dialects.func import FuncOp
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from torchsmelt.dialects.core import convention, limits, sizes
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.diagnostics import error_at
from torchsmelt.dialects.memory import AllocOp, BufferType, FreeOp, ViewOp, buffer_type
from torchsmelt.dialects.memory.placement import ArenaBlock, arena_bytes, place
from torchsmelt.passes.general import functions
from torchsmelt.passes.general.builder import insert, replace
from torchsmelt.passes.general.functions import Attributes
from torchsmelt.passes.memory import host
from torchsmelt.passes.memory.accesses import Accesses, effects, root_of
from torchsmelt.passes.memory.lower_views import view_as


@dataclass(frozen=True)
class PlanPass(ModulePass):
    """Take allocation out of the function, for every buffer whose size follows from the arguments.

    Such a result becomes an argument marked `memory.result`. A static intermediate becomes a view
    of the argument `memory.arena`, and a dynamic one an argument that the caller places in the
    arena; `memory.live` gives the first and last step that use it. Every other buffer is freed
    after its last use. This runs after `memory-ownership`.
    """

    name = "memory-plan"

    pre_alloc: bool = True
    """Without it there is no arena: the function allocates and frees its intermediates."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in host.host_functions(op):
            planner = _Planner(function)
            planner.pass_results_in()
            if self.pre_alloc:
                planner.pass_intermediates_in()
            functions.update_signature(function, planner.attributes)
            for block in host.blocks_in(function.body.block):
                _insert_frees(block)


def static_blocks(function: FuncOp) -> dict[ViewOp, ArenaBlock]:
    """The static intermediates of a planned function."""
    return {
        op: ArenaBlock(*steps, int(buffer_type(op.result).nbytes), int(op.byte_offset))
        for op in function.walk()
        if isinstance(op, ViewOp) and (steps := live_steps(op.attributes))
    }


def live_steps(attributes: Attributes) -> tuple[int, int] | None:
    match attributes.get(convention.LIVE):
        case ArrayAttr(data=(IntegerAttr() as first, IntegerAttr() as last)):
            return first.value.data, last.value.data
    return None


class _Planner:
    def __init__(self, function: FuncOp) -> None:
        self.function = function
        self.attributes = functions.argument_attributes(function)
        self._known = host.argument_symbols(function)

    def pass_results_in(self) -> None:
        for number, result in enumerate(functions.return_of(self.function).operands):
            alloc, type = root_of(result).owner, buffer_type(result)
            if isinstance(alloc, AllocOp) and self._is_known(type):
                storage = self._add_argument(type, {convention.RESULT: IntegerAttr(number, i64)})
                _replace_with_view(alloc, storage)

    def pass_intermediates_in(self) -> None:
        static: dict[AllocOp, ArenaBlock] = {}
        dynamic: dict[AllocOp, ir.Attribute] = {}
        for alloc, first, last in list(_lifetimes(self.function)):
            type = buffer_type(alloc.result)
            if isinstance(type.nbytes, int):
                static[alloc] = ArenaBlock(first, last, type.nbytes)
            elif self._is_known(type):
                dynamic[alloc] = _steps(first, last)
        if static:
            self._place_in_arena(static)
        for alloc, steps in dynamic.items():
            argument = self._add_argument(buffer_type(alloc.result), {convention.LIVE: steps})
            replace(alloc, [argument])

    def _place_in_arena(self, blocks: dict[AllocOp, ArenaBlock]) -> None:
        placed = place(list(blocks.values()))
        if (nbytes := arena_bytes(placed)) > limits.MAX_BUFFER_BYTES:
            limit = f"the limit is {limits.MAX_BUFFER_BYTES} bytes"
            raise error_at(self.function, f"the intermediates need {nbytes} bytes", limit)
        type = BufferType.of([nbytes], DType.uint8)
        arena = self._add_argument(type, {convention.ARENA: UnitAttr()})
        arena.name_hint = "arena"
        for alloc, block in zip(blocks, placed, strict=True):
            view = _replace_with_view(alloc, arena, block.offset or 0)
            view.attributes[convention.LIVE] = _steps(block.first, block.last)

    def _is_known(self, type: BufferType) -> bool:
        return sizes.symbols(*type.shape) <= self._known

    def _add_argument(self, type: BufferType, attributes: Attributes) -> ir.SSAValue:
        self.attributes.append(attributes)
        return self.function.body.block.insert_arg(type, len(self.attributes) - 1)


def _replace_with_view(alloc: AllocOp, storage: ir.SSAValue, offset: int = 0) -> ir.Operation:
    view = view_as(storage, buffer_type(alloc.result), offset)
    replace(alloc, insert(view, alloc))
    return view


def _steps(first: int, last: int) -> ir.Attribute:
    return ArrayAttr([IntegerAttr(first, i64), IntegerAttr(last, i64)])


def _lifetimes(function: FuncOp) -> Iterator[tuple[AllocOp, int, int]]:
    """Each alloc that stays in its block, with its first and last step.

    A step is an op that accesses a buffer. A use inside a branch or a loop lasts for all of it.
    """
    spans: dict[ir.Operation, tuple[int, int]] = {}

    def number(block: ir.Block, step: int) -> int:
        for op in block.ops:
            first = step
            step += any(effects(op))
            for region in op.regions:
                step = number(region.block, step)
            spans[op] = first, step - 1
        return step

    number(function.body.block, 0)
    for block in host.blocks_in(function.body.block):
        accesses = Accesses(block)
        for root in accesses.owned():
            uses = accesses.to[root]
            if isinstance(root.owner, AllocOp) and uses and not accesses.is_moved(root):
                first, last = (accesses.ops[use.position] for use in (uses[0], uses[-1]))
                yield root.owner, spans[first][0], spans[last][1]


def _insert_frees(block: ir.Block) -> None:
    accesses = Accesses(block)
    for root in accesses.owned():
        if accesses.is_moved(root):
            continue
        uses = accesses.to[root]
        last = accesses.ops[uses[-1].position] if uses else root.owner
        if isinstance(last, ir.Operation):
            insert(FreeOp.of(root), InsertPoint.after(last), last)
        else:
            insert(FreeOp.of(root), InsertPoint.at_start(block))
