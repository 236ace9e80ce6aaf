"""Uniformity analysis: which vector and unrolled indices each value depends on."""

from xdsl.ir import Block, Operation, SSAValue

from torchsmelt.dialects import loop
from torchsmelt.dialects.loop.verifier import symbols_of

Dependences = dict[SSAValue | Operation, frozenset[str]]


def is_side_by_side(op: loop.ForOp) -> bool:
    """An unrolled loop that carries values runs in order: it is only written out."""
    return isinstance(op.mark, loop.Vector) or (op.mark == loop.Unrolled() and not op.initial)


def find_dependences(body: Block) -> Dependences:
    found: Dependences = {}
    while _visit(body, frozenset(), found):
        pass
    return found


def _visit(block: Block, open_indices: frozenset[str], found: Dependences) -> bool:
    """Whether a carried value turned out to depend on more than its loop's body assumed."""

    def union(*values: SSAValue) -> frozenset[str]:
        return frozenset().union(*(found.get(value, ()) for value in values))

    grew = False
    for op in block.ops:
        if not isinstance(op, loop.ForOp):
            for branch in op.regions:
                grew |= _visit(branch.block, open_indices, found)
            if open_indices:
                indices = union(*op.operands) | (open_indices & symbols_of(op))
                found.update(dict.fromkeys((op, *op.results), indices))
            continue
        body, own = op.body.block, frozenset([op.index.name] if is_side_by_side(op) else [])
        for argument, initial in zip(body.args, op.initial, strict=True):
            found[argument] = union(argument, initial) | own
        grew |= _visit(body, open_indices | own, found)
        assert body.last_op
        for argument, last, result in zip(body.args, body.last_op.operands, op.final, strict=True):
            grew |= not union(last) <= found[argument]
            found[argument] = union(argument, last)
            found[result] = found[argument] - own
    return grew
