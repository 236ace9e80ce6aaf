"""Common subexpression elimination."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.traits import IsolatedFromAbove, is_side_effect_free

from torchsmelt.dialects.torch import TorchOp, is_mutable
from torchsmelt.passes.general import effects
from torchsmelt.passes.general.builder import replace


@dataclass(frozen=True)
class CsePass(ModulePass):
    """Merge ops that compute the same thing from the same operands, and remove dead code.

    Random ops are never merged, nor are ops that take or give a mutable tensor, or a list that
    may change.
    """

    name = "cse"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for block in op.body.blocks:
            _Merger().visit(block, {})
        effects.erase_dead_code(op)


@dataclass
class _Merger:
    _frozen: dict[SSAValue, bool] = field(default_factory=dict)

    def visit(self, block: Block, known: dict[Hashable, Operation]) -> None:
        """`known` holds the ops that dominate the block, and is left as it was found."""
        count = len(known)
        for op in block.ops:
            if op.regions:
                visible = {} if op.has_trait(IsolatedFromAbove) else known
                for region in op.regions:
                    for inner in region.blocks:
                        self.visit(inner, visible)
            elif self._can_merge(op):
                first = known.setdefault(_key(op), op)
                if first is not op:
                    replace(op, first.results)
        while len(known) > count:
            known.popitem()

    def _can_merge(self, op: Operation) -> bool:
        if not isinstance(op, TorchOp):
            return bool(op.results) and is_side_effect_free(op)
        if op.name == "torch.symbolic_int":  # Each declares a size of its own, whatever its name.
            return False
        return effects.is_pure(op) and all(map(self._is_constant, (*op.operands, *op.results)))

    def _is_constant(self, value: SSAValue) -> bool:
        if value not in self._frozen:
            self._frozen[value] = not is_mutable(value.type) or (
                not effects.holds_mutable_tensor(value.type) and effects.is_frozen(value)
            )
        return self._frozen[value]


def _key(op: Operation) -> Hashable:
    attributes = (*op.properties.items(), *op.attributes.items())
    return op.name, tuple(op.operands), op.result_types, attributes
