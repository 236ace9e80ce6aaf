"""Folding casts: remove those that cancel out, and let ops use the more precise type."""

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from torchsmelt.dialects.torch import op_name, schema_of, types
from torchsmelt.dialects.torch.views import CASTS
from torchsmelt.passes.general.builder import producer
from torchsmelt.passes.general.rewriter import Rewrite, Rewriter


def simplify_cast(op: Operation, rewriter: Rewriter) -> Sequence[SSAValue] | None:
    source, result = op.operands[0], op.results[0]
    if source.type == result.type:
        return [source]
    inner = producer(source, *CASTS)
    if inner and inner.operands[0].type == result.type:
        return inner.operands
    is_widening = inner and types.is_subtype(inner.operands[0].type, source.type)
    if inner and is_widening and inner.operands[0].type != types.NONE:
        return inner.operands
    if types.is_subtype(source.type, result.type):
        for user in {use.operation: None for use in result.uses}:
            if _takes_any_subtype(user):
                operands = [source if value is result else value for value in user.operands]
                rewriter.set_operands(user, operands)
                rewriter.revisit(use.operation for each in user.results for use in each.uses)
    return None


def _takes_any_subtype(op: Operation) -> bool:
    name = op_name(op)
    if name in ("prim.ListConstruct", "bind_symbolic_shape"):
        return True
    return schema_of(op) is not None and name not in CASTS


REWRITES: dict[str, Rewrite] = dict.fromkeys(CASTS, simplify_cast)
