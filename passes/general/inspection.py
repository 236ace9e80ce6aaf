"""Passes for one who reads the IR: counts of ops, a drawing, and text without locations."""

import json
import re
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from xdsl.context import Context
from xdsl.dialects.builtin import UNKNOWN_LOC, ModuleOp, UnregisteredOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.passes import ModulePass

from torchsmelt.dialects.text.printing.printer import ModulePrinter, PrintOptions

_BRIEFLY = PrintOptions(elide_elements=16, local_scope=True)
_GRAPHVIZ_SPECIAL = re.compile(r'[\\"]')


@dataclass(frozen=True)
class StripDebugInfoPass(ModulePass):
    """Make the location of every op and argument unknown."""

    name = "strip-debuginfo"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for inner in op.walk():
            inner.location = UNKNOWN_LOC
        for block in op.walk_blocks():
            for argument in block.args:
                argument.location = UNKNOWN_LOC


@dataclass(frozen=True)
class PrintOpStatsPass(ModulePass):
    """Count the ops of each name, on standard error."""

    name = "print-op-stats"

    json: bool = False
    """Print one JSON object in place of the table."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        counts = dict(sorted(Counter(map(_full_name, op.walk())).items()))
        print(json.dumps(counts, indent=2) if self.json else _table(counts), file=sys.stderr)


def _table(counts: dict[str, int]) -> str:
    parts = {name: name.partition(".")[::2] for name in counts}
    left, right = (max(map(len, column)) for column in zip(*parts.values(), strict=True))
    lines = [f"  {a:>{left}}.{b:<{right}} , {counts[name]}" for name, (a, b) in parts.items()]
    return "\n".join([title := "Operations encountered:", "-" * len(title), *lines])


def _full_name(op: Operation) -> str:
    return op.op_name.data if isinstance(op, UnregisteredOp) else op.name


@dataclass(frozen=True)
class ViewOpGraphPass(ModulePass):
    """Draw the ops as a Graphviz graph, on standard error."""

    name = "view-op-graph"

    max_label_len: int = 20
    """The most characters of an attribute or a type to show."""

    print_attrs: bool = True
    """Show each op's attributes."""

    print_control_flow_edges: bool = False
    """Draw a dashed edge from each op to the next."""

    print_data_flow_edges: bool = True
    """Draw an edge from each value to its users."""

    print_result_types: bool = True
    """Show the type of each result and argument."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        nodes: dict[Operation | SSAValue, str] = {}
        lines = [*self._nodes(op, nodes), *self._edges(op, nodes)]
        print("digraph G {", *(f"  {line}" for line in lines), "}", sep="\n", file=sys.stderr)

    def _nodes(self, op: Operation, nodes: dict[Operation | SSAValue, str]) -> Iterator[str]:
        """An op with regions is drawn as a box round its own node and all that it holds."""
        node = f"v{len(nodes)}"
        nodes.update(dict.fromkeys((op, *op.results), node))
        attributes = op.properties | op.attributes if self.print_attrs else {}
        rows = [f"{key}: {self._short(value)}" for key, value in attributes.items()]
        line = f"{node} [shape = box, label = {self._label([_full_name(op), *rows], *op.results)}];"
        if not op.regions:
            yield line
            return
        yield f"subgraph cluster_{node} {{"
        yield f"  {line}"
        for block in (block for region in op.regions for block in region.blocks):
            yield from (f"  {inner}" for inner in self._block_nodes(block, nodes))
        yield "}"

    def _block_nodes(self, block: Block, nodes: dict[Operation | SSAValue, str]) -> Iterator[str]:
        for argument in block.args:
            nodes[argument] = node = f"v{len(nodes)}"
            yield f"{node} [label = {self._label([f'arg{argument.index}'], argument)}];"
        for op in block.ops:
            yield from self._nodes(op, nodes)

    def _edges(self, root: Operation, nodes: dict[Operation | SSAValue, str]) -> Iterator[str]:
        for op in root.walk() if self.print_data_flow_edges else ():
            yield from (f"{nodes[operand]} -> {nodes[op]};" for operand in op.operands)
        for block in root.walk_blocks() if self.print_control_flow_edges else ():
            for first, second in pairwise(block.ops):
                yield f"{nodes[first]} -> {nodes[second]} [style = dashed];"

    def _label(self, rows: list[str], *values: SSAValue) -> str:
        if self.print_result_types:
            rows += [self._short(value.type) for value in values]
        escaped = (_GRAPHVIZ_SPECIAL.sub(r"\\\g<0>", row) + r"\l" for row in rows)
        return f'"{"".join(escaped)}"'

    def _short(self, attribute: Attribute) -> str:
        text = ModulePrinter(ModuleOp([]), _BRIEFLY).spell(attribute)
        return text if len(text) <= self.max_label_len else f"{text[: self.max_label_len]}..."
