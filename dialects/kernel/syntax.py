"""The parser and printer of a kernel's body, which reads like this:

in0: f32[8, 4], in1: f32[4, 16], out0: f32[8, 16]
for i0 < 8, i1 < 16 over k0 < 4 {
  out0[i0, i1] = maximum(reduce add(mul(in0[i0, k0], in1[k0, i1])), f32 "0.0")
}
"""

import math
from collections import Counter
from collections.abc import Iterator
from typing import cast

from xdsl.dialects.builtin import StringAttr, UnknownLoc
from xdsl.parser import AttrParser

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.dots import DOTS
from torchsmelt.dialects.core.dtypes import DTYPE_BY_SPELLING, DType
from torchsmelt.dialects.core.scalars import CASTS, COMBINERS, SCALAR_FUNCTIONS
from torchsmelt.dialects.core.size_syntax import named, parse_dtype, parse_size, parse_sizes
from torchsmelt.dialects.core.sizes import Size, Symbol, format_sizes, index_below
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.expressions import Expression
from torchsmelt.dialects.kernel.stages import Axes, Body, Span, Stage, Store, Tile
from torchsmelt.dialects.memory import BufferType

_LONGEST_INLINE_TEXT = 70


def format_body(body: Body) -> Iterator[str]:
    """The body's lines."""
    initial = {output: f" = {source.name}" for output, source in body.initial}
    yield ", ".join(
        f"{slot.name}: {slot.type.dtype}{format_sizes(slot.type.shape)}{initial.get(slot, '')}"
        for slot in (*body.inputs, *body.outputs, *body.scratch)
    )
    if body.shared:
        yield f"shared {body.shared}"
    if body.span:
        first, end, suffices = (cast(ex.Slot, tensor).name for tensor in body.span[:3])
        yield f"span {first} to {end} of {body.span.columns} if {suffices}"
    for stage in body.stages:
        yield from _format_stage(stage)


def _format_stage(stage: Stage) -> Iterator[str]:
    def format_axes(axes: Axes) -> str:
        return ",".join(
            f" {axis.name} < {axis.extent}{' ordered' * (axis in stage.ordered)}" for axis in axes
        )

    reduced = f" over{format_axes(stage.reduced)}" if stage.reduced else ""
    tile = f" tile {stage.tile.rows} by {stage.tile.columns}" if stage.tile else ""
    yield f"for{format_axes(stage.axes)}{reduced}{tile} {{"
    uses = Counter(operand for node in stage.nodes for operand in node.operands)
    texts: dict[Expression, str] = {}
    names = (f"v{number}" for number in range(len(stage.nodes)))
    for node in stage.nodes:
        text = texts[node] = _format_node(node, [texts[operand] for operand in node.operands])
        is_worth_a_name = uses[node] > 1 or (uses[node] and len(text) > _LONGEST_INLINE_TEXT)
        if is_worth_a_name and not isinstance(node, ex.Constant) and node not in stage.targets:
            texts[node] = next(names)
            yield f"  {texts[node]} = {text}"
    for target, value in stage.stores:
        yield f"  {texts[target]} = {texts[value]}"
    yield "}"


def _format_node(node: Expression, operands: list[str]) -> str:
    match node:
        case ex.Constant():
            return f'{node.dtype} "{node.text}"'
        case ex.Index():
            return f"[{node.size}]"
        case ex.Apply():
            target = f" {node.dtype}" if node.function in CASTS else ""
            return f"{node.function}{target}({', '.join(operands)})"
        case ex.Reduce():
            return f"reduce {node.combiner}({operands[0]})"
        case ex.Scan():
            return f"scan {node.combiner}({operands[0]})"
        case ex.Bounded():
            return f"bounded({operands[0]}, {node.bound}, {StringAttr(node.message)})"
        case ex.Assertion():
            return f"assert({operands[0]}, {StringAttr(node.message)})"
        case ex.After():
            return f"after({', '.join(operands)})"
    assert isinstance(node, ex.Element) and isinstance(node.tensor, ex.Slot)
    displacement = f" + ({operands[0]})" if operands else ""
    guard = f" if {format_sizes(node.guard)}" if node.guard else ""
    return f"{node.tensor.name}{format_sizes(node.indices)}{displacement}{guard}"


class BodyParser:
    """Reads a body. Whether its types and ranks agree is for `rules.verify_body`."""

    def __init__(self, parser: AttrParser) -> None:
        self.parser = parser
        self.slots: dict[str, ex.Slot] = {}
        self.initial: list[tuple[ex.Slot, ex.Slot]] = []
        self.axes: dict[Symbol, Size] = {}
        self.ordered: set[Symbol] = set()
        self.values: dict[str, Expression] = {}

    def parse(self) -> Body:
        self._declaration()
        while self.parser.parse_optional_punctuation(","):
            self._declaration()
        shared = self.parser.parse_integer() if self.parser.parse_optional_keyword("shared") else 0
        span = self._span() if self.parser.parse_optional_keyword("span") else None
        stages = []
        while self.parser.parse_optional_keyword("for"):
            stages.append(self._stage())
        inputs, outputs, scratch = (
            tuple(slot for slot in self.slots.values() if slot.name.startswith(role))
            for role in ("in", "out", "tmp")
        )
        return Body(inputs, outputs, scratch, tuple(stages), tuple(self.initial), shared, span)

    def _span(self) -> Span:
        first, _ = self._slot(), self.parser.parse_keyword("to")
        end, _ = self._slot(), self.parser.parse_keyword("of")
        columns, _ = parse_size(self.parser), self.parser.parse_keyword("if")
        return Span(first, end, self._slot(), columns)

    def _slot(self) -> ex.Slot:
        return self.slots[self.parser.parse_keyword_in(self.slots)]

    def _require(self, holds: bool, message: str) -> None:
        if not holds:
            self.parser.raise_error(message)

    def _declaration(self) -> None:
        name = self.parser.parse_identifier()
        is_new = name.startswith(("in", "out", "tmp")) and name not in self.slots
        self._require(is_new, f"expected a new name that starts with in, out or tmp, got {name}")
        self.parser.parse_punctuation(":")
        dtype = parse_dtype(self.parser)
        slot = ex.Slot(name, BufferType.of(parse_sizes(self.parser), dtype))
        if self.parser.parse_optional_punctuation("="):
            self.initial.append((slot, self._slot()))
        self.slots[name] = slot

    def _stage(self) -> Stage:
        parser = self.parser
        self.axes, self.ordered, self.values = {}, set(), {}
        axes: Axes = ()
        reduced: Axes = ()
        tile = None
        if not parser.parse_optional_punctuation("{"):
            if not (reduces := parser.parse_optional_keyword("over")):
                axes, reduces = self._axes(), parser.parse_optional_keyword("over")
            reduced = self._axes() if reduces else ()
            if parser.parse_optional_keyword("tile"):
                rows, _ = parser.parse_integer(), parser.parse_keyword("by")
                tile = Tile(rows, parser.parse_integer())
            parser.parse_punctuation("{")
        stores = []
        while not parser.parse_optional_punctuation("}"):
            name = parser.parse_identifier()
            target = self._element(self.slots[name]) if name in self.slots else None
            parser.parse_punctuation("=")
            self.values[name] = value = self._expression()
            if target:
                stores.append(Store(target, value))
        return Stage(axes, tuple(stores), reduced, frozenset(self.ordered), tile)

    def _axes(self) -> Axes:
        name = self.parser.parse_identifier()
        self.parser.parse_punctuation("<")
        axis = index_below(name, sizes.substitute(parse_size(self.parser), self.axes))
        self._require(named(name) not in self.axes, f"there are two axes named {name}")
        self.axes[named(name)] = axis.size
        if self.parser.parse_optional_keyword("ordered"):
            self.ordered.add(axis)
        return (axis, *self._axes()) if self.parser.parse_optional_punctuation(",") else (axis,)

    def _sizes(self) -> list[Size]:
        return [sizes.substitute(size, self.axes) for size in parse_sizes(self.parser)]

    def _operands(self, count: int) -> list[Expression]:
        operands = self.parser.parse_list(self.parser.Delimiter.PAREN, self._expression)
        self._require(len(operands) == count, f"expected {count} operands, got {len(operands)}")
        return operands

    def _element(self, slot: ex.Slot) -> ex.Element:
        indices, displacement = self._sizes(), None
        if self.parser.parse_optional_punctuation("+"):
            (displacement,) = self._operands(1)
        guard = self._sizes() if self.parser.parse_optional_keyword("if") else ()
        return ex.element(slot, indices, displacement, guard)

    def _expression(self) -> Expression:
        parser = self.parser
        if parser.parse_optional_punctuation("["):
            size = sizes.substitute(parse_size(parser), self.axes)
            parser.parse_punctuation("]")
            return ex.index_value(size)
        name = parser.parse_identifier(context_msg=" to start an expression")
        if name in self.slots:
            return self._element(self.slots[name])
        if name in self.values:
            return self.values[name]
        if name in DTYPE_BY_SPELLING and DTYPE_BY_SPELLING[name].fits_buffer:
            return self._constant(DTYPE_BY_SPELLING[name])
        if name in CASTS:
            dtype = parse_dtype(parser)
            operands = parser.parse_list(parser.Delimiter.PAREN, self._expression)
            return ex.Apply(dtype, name, tuple(operands))
        if name in DOTS:
            return ex.Apply(DOTS[name].total, name, tuple(self._operands(3)))
        if name in ("reduce", "scan"):
            combiner, (body,) = parser.parse_keyword_in(COMBINERS), self._operands(1)
            return (ex.Reduce if name == "reduce" else ex.Scan)(body.dtype, combiner, body)
        if name == "bounded":
            with parser.in_parens():
                value, _ = self._expression(), parser.parse_punctuation(",")
                bound = sizes.substitute(parse_size(parser), self.axes)
                parser.parse_punctuation(",")
                message = parser.parse_str_literal()
                return ex.Bounded(value.dtype, value, bound, message, UnknownLoc())
        if name == "assert":
            with parser.in_parens():
                value, _ = self._expression(), parser.parse_punctuation(",")
                return ex.Assertion(value.dtype, value, parser.parse_str_literal(), UnknownLoc())
        if name == "after":
            effect, value = self._operands(2)
            return ex.After(value.dtype, effect, value)
        self._require(name in SCALAR_FUNCTIONS, f"{name} is no tensor, value or function")
        return ex.apply(name, *self._operands(SCALAR_FUNCTIONS[name].arity))

    def _constant(self, dtype: DType) -> Expression:
        text = self.parser.parse_str_literal()
        try:
            number = float(text) if dtype.is_floating_point else int(text)
        except ValueError:
            number = None
        if number is None or not (dtype.is_floating_point or math.log2(abs(number) + 1) < 64):
            self.parser.raise_error(f"'{text}' is not a number of type {dtype}")
        return ex.constant(number, dtype)
