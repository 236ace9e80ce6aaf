"""Folding branches and loops: constant conditions, and results that are unused or invariant."""

from collections.abc import Sequence

from xdsl.ir import Block, Operation, SSAValue

from torchsmelt.dialects.torch import constant_value, op_name
from torchsmelt.passes.general.builder import keep_results, producer, terminator
from torchsmelt.passes.general.rewriter import Rewrite, Rewriter


def simplify_branch(op: Operation, rewriter: Rewriter) -> Sequence[SSAValue] | None:
    condition = constant_value(op.operands[0])
    if isinstance(condition, bool):
        return _take_out(op.regions[not condition].block, rewriter)
    ends = [terminator(op, side) for side in (0, 1)]
    for side, other in ((0, 1), (1, 0)):
        if op.results and _raises(op.regions[side].block):
            # What follows the branch is reached only by its other side.
            rewriter.move_to(op.next_op or op, op)
            values = _take_out(op.regions[other].block, rewriter)
            for result, value in zip(op.results, values, strict=True):
                rewriter.replace_uses(result, rewriter.value(value, result.type))
            break
    for result, *values in zip(op.results, ends[0].operands, ends[1].operands, strict=True):
        defined = {value for value in values if not producer(value, "prim.Uninitialized")}
        if len(defined) == 1 and not op.is_ancestor((value := defined.pop()).owner):
            rewriter.replace_uses(result, rewriter.value(value, result.type))
    used = [result.index for result in op.results if result.first_use]
    if len(used) < len(op.results):
        keep_results(op, used)
        for end in ends:
            rewriter.set_operands(end, [end.operands[index] for index in used])
    return None


def simplify_loop(op: Operation, rewriter: Rewriter) -> Sequence[SSAValue] | None:
    trips, condition, *firsts = op.operands
    count = constant_value(trips)
    if constant_value(condition) is False or (isinstance(count, int) and count <= 0):
        return firsts
    body, end = op.regions[0].block, terminator(op)
    carried, nexts, kept = body.args[1:], end.operands[1:], []
    for result, argument, first, following in zip(op.results, carried, firsts, nexts, strict=True):
        if following in (argument, first):
            rewriter.replace_uses(argument, rewriter.value(first, argument.type))
            rewriter.replace_uses(result, rewriter.value(first, result.type))
        elif argument.first_use or result.first_use:
            kept.append(result.index)
    if len(kept) < len(firsts):
        rewriter.set_operands(op, [trips, condition, *(firsts[index] for index in kept)])
        rewriter.set_operands(end, [end.operands[0], *(end.operands[i + 1] for i in kept)])
        for argument in [each for index, each in enumerate(carried) if index not in kept]:
            body.erase_arg(argument)
        keep_results(op, kept)
    return None


def drop_true_assertion(op: Operation, rewriter: Rewriter) -> Sequence[SSAValue] | None:
    return [] if constant_value(op.operands[0]) is True else None


def _raises(block: Block) -> bool:
    return any(op_name(op) == "prim.RaiseException" for op in block.ops)


def _take_out(block: Block, rewriter: Rewriter) -> Sequence[SSAValue]:
    """Move a block's ops to the rewriter's place, and give what it yields."""
    *ops, end = block.ops
    for op in ops:
        rewriter.insert(op)
    return tuple(end.operands)


REWRITES: dict[str, Rewrite] = {
    "prim.If": simplify_branch,
    "prim.Loop": simplify_loop,
    "runtime.assert": drop_true_assertion,
}
