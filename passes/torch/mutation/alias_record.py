"""The `torch-record-aliases` pass: mark the results that alias an argument."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, UnitAttr, i64
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument
from xdsl.passes import ModulePass

from torchsmelt.dialects.core.convention import ALIAS, FRESH, STATE, UPDATE
from torchsmelt.dialects.torch.types import TensorType
from torchsmelt.dialects.torch.views import same_tensor_origin
from torchsmelt.passes.general import functions


@dataclass(frozen=True)
class RecordAliasesPass(ModulePass):
    """Mark with `smelt.alias` each result that is an argument, or its `detach` or `alias`.

    This must run before anything is folded: `x * 1` may become `x`, but is still new memory.
    """

    name = "torch-record-aliases"

    folded: bool = False
    """Folding has run, so mark any new such result `smelt.fresh`, which no later record undoes."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions.entry_points(op):
            results = functions.result_attributes(function)
            by_value = _hidden_or_updated(function)
            for value, attributes in zip(
                functions.return_of(function).operands, results, strict=True
            ):
                origin = same_tensor_origin(value)
                if not isinstance(origin, BlockArgument) or not isinstance(origin.type, TensorType):
                    continue
                is_unmarked = attributes.keys().isdisjoint((ALIAS, FRESH, UPDATE))
                if is_unmarked and origin.index not in by_value:
                    index = IntegerAttr(origin.index, i64)
                    attributes |= {FRESH: UnitAttr()} if self.folded else {ALIAS: index}
            functions.update_signature(function, results=results)


def _hidden_or_updated(function: FuncOp) -> set[int]:
    """The arguments whose memory the caller either never sees, or sees with other contents."""
    updates = [attributes.get(UPDATE) for attributes in functions.result_attributes(function)]
    arguments = enumerate(functions.argument_attributes(function))
    hidden = {i for i, attributes in arguments if STATE in attributes}
    return hidden | {index.value.data for index in updates if isinstance(index, IntegerAttr)}
