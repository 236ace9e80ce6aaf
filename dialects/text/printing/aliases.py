"""The `#alias` definitions around a printed module, numbered and ordered as MLIR does it."""

from dataclasses import dataclass

from xdsl.ir import Attribute, Operation

from torchsmelt.dialects.diagnostics import inner_locations

_IMPLICIT_TERMINATORS = ("torch.class_type_terminator", "torch.nn_module_terminator")


@dataclass
class PrintedAlias:
    stem: str
    depth: int = 1
    is_deferred: bool = False
    """Whether it is defined after the module. Only the locations of ops may be."""
    name: str = ""


class Aliases:
    def __init__(self, generic: bool) -> None:
        self._unprinted = () if generic else _IMPLICIT_TERMINATORS
        self.by_attribute: dict[Attribute, PrintedAlias] = {}
        self._counts: dict[str, int] = {}

    def name(self, attribute: Attribute, stem: str) -> str:
        """The alias of an attribute that has none inside it."""
        if attribute not in self.by_attribute:
            self.by_attribute[attribute] = PrintedAlias(stem, name=self._next_name(stem))
        return self.by_attribute[attribute].name

    def add_locations(self, root: Operation) -> None:
        self._visit_op(root)
        for _, alias in self.in_order():
            alias.name = self._next_name(alias.stem)

    def in_order(self) -> list[tuple[Attribute, PrintedAlias]]:
        return sorted(self.by_attribute.items(), key=lambda item: (item[1].depth, item[1].stem))

    def _next_name(self, stem: str) -> str:
        count = self._counts[stem] = self._counts.get(stem, -1) + 1
        return f"#{stem}{count or ''}"

    def _visit_op(self, op: Operation) -> None:
        self._visit(op.location, is_deferred=True)
        for block in (block for region in op.regions for block in region.blocks):
            for argument in block.args:
                self._visit(argument.location, is_deferred=False)
            for inner in block.ops:
                if inner.name not in self._unprinted:
                    self._visit_op(inner)

    def _visit(self, location: Attribute, is_deferred: bool) -> int:
        alias = self.by_attribute.get(location)
        if alias is None or (alias.is_deferred and not is_deferred):
            alias = self.by_attribute.setdefault(location, PrintedAlias("loc"))
            alias.is_deferred = is_deferred
            depths = [self._visit(inner, is_deferred) for inner in inner_locations(location)]
            alias.depth = 1 + max(depths, default=0)
        return alias.depth
