"""Removal of unused private symbols."""

from collections.abc import Iterable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from torchsmelt.passes.general.builder import erase
from torchsmelt.passes.general.functions import is_private, symbol_name, symbols_named_by


@dataclass(frozen=True)
class SymbolDcePass(ModulePass):
    """Remove the private functions and global slots that nothing public can reach."""

    name = "symbol-dce"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        named = ((symbol_name(each), each) for each in op.ops if is_private(each))
        private = {name: each for name, each in named if name}
        if private:
            _erase_unreached(private, [each for each in op.ops if not is_private(each)])


def _erase_unreached(candidates: dict[str, Operation], roots: Iterable[Operation]) -> None:
    pending = list(roots)
    while pending:
        for inner in pending.pop().walk():
            pending += [candidates.pop(n) for n in symbols_named_by(inner) if n in candidates]
    for unreached in candidates.values():
        erase(unreached)
