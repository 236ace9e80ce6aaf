"""The `canonicalize` pass: constant folding and other local rewrites."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnknownLoc
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.traits import HasCanonicalizationPatternsTrait

from torchsmelt.dialects.torch import TorchOp
from torchsmelt.passes.general.builder import ops_in
from torchsmelt.passes.general.rewriter import Rewrite, Rewriter
from torchsmelt.passes.manager.plugin import plugin_of
from torchsmelt.passes.torch.rewrites import rewrites_for


@dataclass(frozen=True)
class CanonicalizePass(ModulePass):
    """Fold constants, casts, containers and decided branches, and remove dead code.

    No fold changes what eager PyTorch would give. Tensors are evaluated only if they are tiny or
    hold one value throughout. Ops of xDSL's own dialects get xDSL's patterns.
    """

    name = "canonicalize"

    fold_mutations: bool = False
    """Also carry out `append` and the like on the lists and dicts that the program builds."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        plugin = plugin_of(ctx)

        def built_in(name: str) -> Sequence[Rewrite]:
            return () if name in plugin.operators else rewrites_for(name, self.fold_mutations)

        if plugin.rewrites:
            from torchsmelt.passes.general.checked_rewriter import CheckedRewriter

            CheckedRewriter(ctx, op, plugin.rewrites, built_in).run()
        else:
            Rewriter(op, built_in, plugin.operators).run()
        if any(map(_has_stock_patterns, {type(each) for each in ops_in(op)})):
            from xdsl.transforms import canonicalize

            canonicalize.CanonicalizePass().apply(ctx, op)
            _locate_new_ops(op)


def _locate_new_ops(module: ModuleOp) -> None:
    """xDSL's patterns give their ops no location, so each takes that of the op after it."""
    for op in module.walk(reverse=True):
        if isinstance(op.location, UnknownLoc) and (neighbour := op.next_op or op.parent_op()):
            op.location = neighbour.location


def _has_stock_patterns(kind: type[Operation]) -> bool:
    trait = HasCanonicalizationPatternsTrait
    return not issubclass(kind, TorchOp) and kind.has_trait(trait, value_if_unregistered=False)
