"""Replacing an op with the simpler overload that torch-mlir's back ends expect."""

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from torchsmelt.dialects.torch import constant_value, find_schema, op_name
from torchsmelt.dialects.torch.types import INT, NONE
from torchsmelt.passes.general.builder import ValueLike
from torchsmelt.passes.general.rewriter import Rewrite, Rewriter
from torchsmelt.passes.torch.mutation.aliasing import named_operands

_STRIDED_LAYOUT = 0


def drop_indices(op: Operation, rewriter: Rewriter) -> Sequence[ValueLike] | None:
    """A pooling whose indices are unused."""
    if op.results[1].first_use:
        return None
    name = op_name(op).removesuffix("_with_indices")
    return [rewriter.emit(name, *op.operands, to=op.results[0].type), None]


def convert_by_dtype(op: Operation, rewriter: Rewriter) -> Sequence[SSAValue] | None:
    """`to.dtype_layout` with nothing to say about the layout."""
    given = named_operands(op)
    is_plain = constant_value(given["layout"]) in (None, _STRIDED_LAYOUT)
    if not is_plain or constant_value(given["pin_memory"]) or given["dtype"].type != INT:
        return None
    simpler = find_schema("aten.to.dtype" if given["device"].type == NONE else "aten.to.device")
    assert simpler is not None
    operands = [given[argument.name] for argument in simpler.arguments]
    return [rewriter.emit(simpler.name, *operands, to=op.results[0].type)]


REWRITES: dict[str, Rewrite] = {
    **{f"aten.max_pool{rank}d_with_indices": drop_indices for rank in (1, 2, 3)},
    "aten.to.dtype_layout": convert_by_dtype,
}
