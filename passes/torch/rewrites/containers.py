"""Folding reads of lists, tuples and dicts whose elements are known at compile time."""

from collections.abc import Sequence
from typing import Any

from xdsl.ir import Operation, SSAValue

from torchsmelt.dialects.torch import NOT_CONSTANT, constant_value, op_name
from torchsmelt.dialects.torch.types import INT, TupleType
from torchsmelt.dialects.torch.views import CASTS
from torchsmelt.passes.general.builder import ValueLike, producer
from torchsmelt.passes.general.effects import is_frozen
from torchsmelt.passes.general.rewriter import Rewrite, Rewriter
from torchsmelt.passes.torch.mutation.aliasing import is_never_written

_SELECTIONS = (
    *("aten.__getitem__.t", "aten.slice.t", "aten.add.t", "aten.mul.left_t", "aten.list.t"),
    *("prim.ListUnpack", "prim.TupleIndex", "prim.TupleUnpack"),
)
STRUCTURAL = frozenset((*_SELECTIONS, *CASTS))
"""Ops that hand values on without looking at them."""


def select_elements(op: Operation, rewriter: Rewriter) -> Sequence[ValueLike] | None:
    """Run the op on the positions of its containers' elements, and pick the values at those."""
    from torchsmelt.passes.torch.refinement.local_inference import try_evaluate

    elements: list[SSAValue] = []
    operands: list[Any] = []
    for operand in op.operands:
        if (own := elements_of(operand)) is not None:
            operands.append(tuple(range(len(elements), len(elements) + len(own))))
            elements += own
        elif (known := constant_value(operand)) is not NOT_CONSTANT:
            operands.append(known)
        else:
            return _query_instead(op, rewriter)
    results = try_evaluate(op_name(op), operands, len(op.results))
    return results and [
        elements[picked] if isinstance(picked, int) else [elements[each] for each in picked]
        for picked in results
    ]


def elements_of(container: SSAValue) -> Sequence[SSAValue] | None:
    made = producer(container, "prim.ListConstruct", "prim.TupleConstruct")
    is_fixed = made and (isinstance(container.type, TupleType) or is_frozen(container))
    return made.operands if made and is_fixed else None


def _query_instead(op: Operation, rewriter: Rewriter) -> Sequence[SSAValue] | None:
    """`x.size()[i]` is `x.size(i)`, and `len(x.size())` is `x.dim()`."""
    query = {"aten.__getitem__.t": "aten.size.int", "aten.len.t": "aten.dim"}.get(op_name(op))
    shape = producer(op.operands[0], "aten.size")
    if query is None or shape is None or not is_frozen(op.operands[0]):
        return None
    tensor = shape.operands[0]
    if not is_never_written(tensor):
        return None
    return [rewriter.emit(query, tensor, *op.operands[1:], to=INT)]


def look_up(op: Operation, rewriter: Rewriter) -> Sequence[ValueLike] | None:
    """Read a dict, or ask whether it has a key."""
    made = producer(op.operands[0], "prim.DictConstruct")
    if made is None or not is_frozen(op.operands[0]):
        return None
    count, is_read = len(made.operands) // 2, "getitem" in op_name(op)
    wanted = op.operands[1]
    entries = list(zip(made.operands[:count], made.operands[count:], strict=True))
    for key, value in reversed(entries):
        known = constant_value(key), constant_value(wanted)
        if key is wanted or (NOT_CONSTANT not in known and known[0] == known[1]):
            return [value if is_read else True]
        if NOT_CONSTANT in known:
            return None
    return None if is_read else [False]


REWRITES: dict[str, Rewrite] = {
    **dict.fromkeys(_SELECTIONS, select_elements),
    "aten.len.t": _query_instead,
    **{f"aten.__getitem__.Dict_{key}": look_up for key in ("str", "int")},
    **{f"aten.__contains__.{key}": look_up for key in ("str", "int")},
}
