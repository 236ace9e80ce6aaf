"""The `canonicalize` pass: constant folding and other local rewrites."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, wraps

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnknownLoc
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.traits import HasCanonicalizationPatternsTrait

from torchsmelt.dialects.torch import TorchOp
from torchsmelt.passes.general.builder import ValueLike, ops_in
from torchsmelt.passes.general.cse import CsePass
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

    cse_between_iterations: bool = False
    """Also run `cse`, and fold again, until neither changes anything."""

    enable_patterns: tuple[str, ...] = ()
    """Try only the rewrites with these names, which `--trace-rewrites` shows."""

    disable_patterns: tuple[str, ...] = ()
    """Try none of the rewrites with these names."""

    filter_dialects: tuple[str, ...] = ()
    """Rewrite only the ops of these dialects."""

    max_num_rewrites: int = -1
    """Stop after this many rewrites; -1 is no limit."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        selection = _Selection(self, self.max_num_rewrites)
        self._fold(ctx, op, selection)
        while self.cse_between_iterations:
            count = len(ops_in(op))
            CsePass().apply(ctx, op)
            if len(ops_in(op)) == count:
                break
            self._fold(ctx, op, selection)

    def _fold(self, ctx: Context, root: ModuleOp, selection: "_Selection") -> None:
        plugin = plugin_of(ctx)

        @cache
        def built_in(name: str) -> Sequence[Rewrite]:
            found = () if name in plugin.operators else rewrites_for(name, self.fold_mutations)
            return selection.among(found)

        if plugin.rewrites:
            from torchsmelt.passes.general.checked_rewriter import CheckedRewriter

            own = {name: selection.among(listed) for name, listed in plugin.rewrites.items()}
            CheckedRewriter(ctx, root, own, built_in).run()
        else:
            Rewriter(root, built_in, plugin.operators).run()
        kinds = {type(each) for each in ops_in(root)}
        if any(_has_stock_patterns(kind) and selection.takes_stock(kind) for kind in kinds):
            from xdsl.transforms import canonicalize

            canonicalize.CanonicalizePass().apply(ctx, root)
            _locate_new_ops(root)


@dataclass
class _Selection:
    """The rewrites that the options leave to one run of the pass."""

    options: CanonicalizePass
    rewrites_left: int

    def among(self, rewrites: Sequence[Rewrite]) -> Sequence[Rewrite]:
        enabled, disabled = self.options.enable_patterns, self.options.disable_patterns
        named = [(getattr(rewrite, "__name__", ""), rewrite) for rewrite in rewrites]
        kept = [
            each for name, each in named if name in (enabled or [name]) and name not in disabled
        ]
        is_free = self.options.max_num_rewrites < 0 and not self.options.filter_dialects
        return kept if is_free else list(map(self._restricted, kept))

    def takes_stock(self, kind: type[Operation]) -> bool:
        """xDSL's patterns run all together or not at all."""
        is_free = self.options.max_num_rewrites < 0 and not self.options.enable_patterns
        return is_free and self._takes(kind)

    def _takes(self, kind: type[Operation]) -> bool:
        dialects = self.options.filter_dialects
        return not dialects or kind.dialect_name() in dialects

    def _restricted(self, rewrite: Rewrite) -> Rewrite:
        @wraps(rewrite)
        def restricted(op: Operation, rewriter: Rewriter) -> Sequence[ValueLike] | None:
            is_allowed = self.rewrites_left != 0 and self._takes(type(op))
            replacements = rewrite(op, rewriter) if is_allowed else None
            self.rewrites_left -= replacements is not None
            return replacements

        return restricted


def _locate_new_ops(module: ModuleOp) -> None:
    """xDSL's patterns give their ops no location, so each takes that of the op after it."""
    for op in module.walk(reverse=True):
        if isinstance(op.location, UnknownLoc) and (neighbour := op.next_op or op.parent_op()):
            op.location = neighbour.location


def _has_stock_patterns(kind: type[Operation]) -> bool:
    trait = HasCanonicalizationPatternsTrait
    return not issubclass(kind, TorchOp) and kind.has_trait(trait, value_if_unregistered=False)
