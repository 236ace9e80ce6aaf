"""Buffer ownership: insert copies so that each buffer has exactly one owner."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, BlockArgument, Operation, SSAValue
from xdsl.passes import ModulePass

from torchsmelt.dialects.core import convention
from torchsmelt.dialects.memory import AllocOp, CopyOp, FreeOp, buffer_type
from torchsmelt.dialects.text.marks import verify_marks
from torchsmelt.passes.general.builder import erase, insert
from torchsmelt.passes.general.functions import (
    argument_attributes,
    result_attributes,
    update_signature,
)
from torchsmelt.passes.memory import host
from torchsmelt.passes.memory.accesses import Accesses, Effect, Extent, effects, root_of


@dataclass(frozen=True)
class OwnershipPass(ModulePass):
    """Give every buffer one owner.

    A buffer that is returned, yielded or carried into a loop is copied unless it is a whole buffer
    of that block, which nothing uses afterwards. So results share memory with nothing, but for
    those marked `smelt.alias`. Arguments that are written get the mark `smelt.mutated`. Frees and
    the extra arguments of an earlier plan are taken out, to be derived anew.
    """

    name = "memory-ownership"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in host.host_functions(op):
            _undo_plan(function)
            _mark_writes(function)
            verify_marks(function)
            results = enumerate(result_attributes(function))
            aliasing = {n for n, marks in results if convention.ALIAS in marks}
            for block in host.blocks_in(function.body.block):
                _copy_what_cannot_move(block, aliasing)


def _undo_plan(function: FuncOp) -> None:
    for op in list(function.walk()):
        op.attributes.pop(convention.LIVE, None)
        if isinstance(op, FreeOp):
            erase(op)
    kept = []
    for argument, attributes in zip(function.args, argument_attributes(function), strict=True):
        if attributes.keys().isdisjoint(convention.PLANNED):
            kept.append(attributes)
            continue
        alloc = AllocOp.of(buffer_type(argument))
        insert(alloc, host.after_leading_checks(function), function)
        argument.replace_all_uses_with(alloc.result)
        function.body.block.erase_arg(argument)
    update_signature(function, kept)


def _mark_writes(function: FuncOp) -> None:
    attributes = argument_attributes(function)
    for op in function.walk():
        for root in (root_of(op.operands[i]) for i, e in effects(op) if e is Effect.WRITE):
            if isinstance(root, BlockArgument) and root.owner is function.body.block:
                attributes[root.index][convention.MUTATED] = UnitAttr()
    update_signature(function, attributes)


def _copy_what_cannot_move(block: Block, aliasing_results: set[int]) -> None:
    accesses = Accesses(block)
    # Copies change the operands, so every decision is made first.
    moved: set[SSAValue] = set()
    copied: list[tuple[Operation, int]] = []
    for op in accesses.ops:
        for operand, effect in effects(op):
            is_alias = isinstance(op, ReturnOp) and operand in aliasing_results
            if effect is not Effect.MOVE or is_alias:
                continue
            extent = Extent.of(op.operands[operand])
            last = accesses.to[extent.root][-1]
            is_free = accesses.owns(extent.root) and extent.root not in moved
            if is_free and extent.is_whole and last.op is op:
                moved.add(extent.root)
            else:
                copied.append((op, operand))
    for op, operand in copied:
        (fresh,) = insert(AllocOp.of(buffer_type(op.operands[operand])), op)
        insert(CopyOp.of(op.operands[operand], fresh), op)
        op.operands[operand] = fresh
