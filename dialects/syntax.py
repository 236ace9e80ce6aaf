"""One parser and one printer for the ops of every dialect, driven by a format string.

Text outside braces stands for itself, and a doubled brace for one. In braces is a field of
`FIELDS`, or a property written `name=kind`. Spaces and punctuation before a field's name are
left out, along with it, if it is empty.
"""

import re
import struct
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Operation, Region, SSAValue, TypeAttribute
from xdsl.irdl import IRDLOperation
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer

from torchsmelt.dialects.core.size_syntax import SizesAttr, parse_sizes
from torchsmelt.dialects.core.sizes import format_sizes

_Op = TypeVar("_Op", bound=Operation)

_PIECE = re.compile(r"\{(?!\{)([ :>-]*)(\w+)(?:=(\w+))?\}|((?:\{\{|\}\}|[^{}])+)")
_TOKEN = re.compile(r"\w+|->|\S")


@dataclass
class Parts:
    """The operands, types, attributes and regions that have been parsed for one op."""

    operands: list[SSAValue | UnresolvedOperand] = field(default_factory=list)
    result_types: list[Attribute] = field(default_factory=list)
    properties: dict[str, Attribute] = field(default_factory=dict)
    attributes: dict[str, Attribute] = field(default_factory=dict)
    regions: list[Region] = field(default_factory=list)

    @property
    def values(self) -> list[SSAValue]:
        return [operand for operand in self.operands if not isinstance(operand, UnresolvedOperand)]

    def create(self, kind: type[_Op]) -> _Op:
        return kind.create(**vars(self))


class Unprinted:
    """The operands, types and regions of an op that remain to be printed."""

    def __init__(self, op: Operation) -> None:
        self.op = op
        self.operands = list(op._operands)
        self.types: list[Attribute] = []
        self.regions = list(op.regions)

    def take(self, count: int | None = None, *, typed: bool = True) -> list[SSAValue]:
        taken = _take(self.operands, count)
        if typed:
            self.types += [value.type for value in taken]
        return taken


class Field(NamedTuple):
    parse: Callable[[Parser, Parts], object]
    select: Callable[[Unprinted], Sequence[Any]]
    print: Callable[[Printer, Any], object]
    """Prints one of the selected items."""


class PropertyKind(NamedTuple):
    description: str
    accepts: Callable[[Attribute | None], bool]
    parse: Callable[[Parser], Attribute | None] = Parser.parse_attribute
    print: Callable[[Printer, Any], object] = lambda printer, value: printer.print_attribute(value)


class Syntax:
    """A compiled format string. A dialect may bring fields and kinds of property of its own."""

    def __init__(
        self, text: str, fields: Mapping[str, Field] = {}, kinds: Mapping[str, PropertyKind] = {}
    ) -> None:
        fields, kinds = {**FIELDS, **fields}, {**PROPERTY_KINDS, **kinds}
        self.properties: dict[str, PropertyKind] = {}
        self.optional_properties: set[str] = set()
        self._pieces: list[tuple[str, list[str], Field | None]] = []
        for prefix, name, kind, literal in _PIECE.findall(text):
            if kind:
                self.properties[name] = kinds[kind]
                self.optional_properties |= {name} if prefix else set()
            slot = _property(name, kinds[kind], bool(prefix)) if kind else fields.get(name)
            before = prefix or literal.replace("{{", "{").replace("}}", "}")
            self._pieces.append((before, _TOKEN.findall(before), slot))

    def parse(self, parser: Parser) -> Parts:
        parts = Parts()
        for _, tokens, slot in self._pieces:
            if slot is None:
                for token in tokens:
                    parser.parse_characters(token)
            elif not tokens or parser.parse_optional_characters(tokens[0]):
                slot.parse(parser, parts)
        if any(isinstance(operand, UnresolvedOperand) for operand in parts.operands):
            parser.raise_error("expected ':' and the types of the operands")
        return parts

    def print(self, printer: Printer, op: Operation) -> None:
        progress = Unprinted(op)
        for before, _, slot in self._pieces:
            if slot is None:
                printer.print_string(before)
                continue
            for item in slot.select(progress):
                printer.print_string(before)
                slot.print(printer, item)
                before = ", "


class FormattedOp(IRDLOperation):
    """An op whose text is given by a format string."""

    SYNTAX: ClassVar[Syntax]

    @classmethod
    def result_types_of(cls, parts: Parts) -> list[Attribute]:
        """An op whose text leaves out the types of its results works them out here."""
        return parts.result_types

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        parts = cls.SYNTAX.parse(parser)
        parts.result_types = cls.result_types_of(parts)
        return parts.create(cls)

    def print(self, printer: Printer) -> None:
        self.SYNTAX.print(printer, self)


@lru_cache(maxsize=4096)
def int_attribute(value: int) -> Attribute:
    return builtin.IntegerAttr(value, builtin.i64)


def _take(items: list[Any], count: int | None) -> list[Any]:
    taken = items[:count]
    del items[:count]
    return taken


def _parse_operand(parser: Parser, parts: Parts) -> None:
    parts.operands.append(parser.parse_unresolved_operand())


def _parse_operands(parser: Parser, parts: Parts, parse_one: Any = _parse_operand) -> None:
    if parser._current_token.text.startswith("%"):
        parser.parse_list(parser.Delimiter.NONE, lambda: parse_one(parser, parts))


def _parse_value(parser: Parser, parts: Parts) -> None:
    operand = parser.parse_unresolved_operand()
    values = parser.ssa_values.get(operand.operand_name, ())
    if operand.index >= len(values):
        parser.raise_error(f"{operand.span.text} is not defined here", operand.span)
    parts.operands.append(values[operand.index])


def _resolve(parser: Parser, parts: Parts, types: Sequence[Attribute], every: bool = True) -> None:
    """Give `types` to the first operands that have none."""
    waiting = [(i, o) for i, o in enumerate(parts.operands) if isinstance(o, UnresolvedOperand)]
    if every and len(waiting) != len(types):
        message = f"there are {len(waiting)} operands, but types for {len(types)}"
        parser.raise_error(message, waiting[0][1].span if waiting else None)
    for (position, operand), kind in zip(waiting, types, strict=False):
        parts.operands[position] = parser.resolve_operand(operand, kind)


def _parse_types(parser: Parser) -> list[TypeAttribute]:
    optional, required = parser.parse_optional_type, parser.parse_type
    return parser.parse_optional_undelimited_comma_separated_list(optional, required) or []


def _parse_type_list(parser: Parser) -> list[TypeAttribute]:
    return parser.parse_list(parser.Delimiter.PAREN, parser.parse_type)


def _parse_signature(parser: Parser, parts: Parts) -> None:
    _resolve(parser, parts, _parse_type_list(parser))
    parser.parse_characters("->")
    listed = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, parser.parse_type)
    parts.result_types += [parser.parse_type()] if listed is None else listed


def _parse_regions(parser: Parser, parts: Parts) -> None:
    if parser._current_token.text == "{":
        parts.regions += parser.parse_list(parser.Delimiter.NONE, parser.parse_region)


def _print_value(printer: Printer, value: SSAValue) -> None:
    printer.print_ssa_value(value)


def _print_type(printer: Printer, kind: Attribute) -> None:
    printer.print_attribute(kind)


def _print_type_list(printer: Printer, kinds: Sequence[Attribute]) -> None:
    with printer.in_parens():
        printer.print_list(kinds, printer.print_attribute)


def _region_field(print_terminator: bool) -> Field:
    return Field(
        lambda parser, parts: parts.regions.append(parser.parse_region()),
        lambda progress: _take(progress.regions, 1),
        lambda printer, region: printer.print_region(region, True, False, print_terminator),
    )


FIELDS = {
    # Operands whose types come later, in the same order.
    "operand": Field(_parse_operand, lambda progress: progress.take(1), _print_value),
    "operands": Field(_parse_operands, Unprinted.take, _print_value),
    "first_half": Field(_parse_operands, lambda p: p.take(len(p.operands) // 2), _print_value),
    # Operands whose types are not written.
    "value": Field(_parse_value, lambda progress: progress.take(1, typed=False), _print_value),
    "values": Field(
        partial(_parse_operands, parse_one=_parse_value),
        lambda progress: progress.take(typed=False),
        _print_value,
    ),
    "type": Field(
        lambda parser, parts: _resolve(parser, parts, [parser.parse_type()], every=False),
        lambda progress: _take(progress.types, 1),
        _print_type,
    ),
    "types": Field(
        lambda parser, parts: _resolve(parser, parts, _parse_types(parser)),
        lambda progress: _take(progress.types, None),
        _print_type,
    ),
    "results": Field(
        lambda parser, parts: parts.result_types.extend(_parse_types(parser)),
        lambda progress: progress.op.result_types,
        _print_type,
    ),
    "result_list": Field(
        lambda parser, parts: parts.result_types.extend(_parse_type_list(parser)),
        lambda progress: [progress.op.result_types] if progress.op.results else (),
        _print_type_list,
    ),
    "signature": Field(
        _parse_signature,
        lambda progress: [progress],
        lambda printer, p: printer.print_function_type(p.types, p.op.result_types),
    ),
    "attributes": Field(
        lambda parser, parts: parts.attributes.update(parser.parse_optional_attr_dict()),
        lambda progress: [progress.op.attributes] if progress.op.attributes else (),
        lambda printer, attributes: printer.print_op_attributes(attributes),
    ),
    "region": _region_field(print_terminator=True),
    "body": _region_field(print_terminator=False),
    "regions": _region_field(True)._replace(parse=_parse_regions, select=lambda p: p.regions),
}


def _property(name: str, kind: PropertyKind, optional: bool) -> Field:
    def parse(parser: Parser, parts: Parts) -> None:
        position = parser.pos
        if (value := kind.parse(parser)) is not None and kind.accepts(value):
            parts.properties[name] = value
        elif not optional:
            parser.raise_error(f"expected {kind.description}", position)

    def select(progress: Unprinted) -> Sequence[Attribute]:
        return [progress.op.properties[name]] if name in progress.op.properties else ()

    return Field(parse, select, kind.print)


def _parse_bool(parser: Parser) -> Attribute | None:
    value = parser.parse_optional_integer()
    return builtin.IntegerAttr(value, builtin.i1) if value in (0, 1) else None


def _parse_int(parser: Parser) -> Attribute | None:
    value = parser.parse_optional_integer(allow_boolean=False)
    return int_attribute(value) if value is not None and -(2**63) <= value < 2**63 else None


def _parse_float(parser: Parser) -> Attribute | None:
    is_bits = parser._current_token.text.startswith("0x")
    value = parser.parse_optional_number()
    if isinstance(value, int):
        if not is_bits or value >= 2**64:
            return None
        (value,) = struct.unpack("<d", value.to_bytes(8, "little"))
    return None if value is None else builtin.FloatAttr(value, builtin.f64)


def _parse_string(parser: Parser) -> Attribute | None:
    string = parser.parse_optional_str_literal()
    return None if string is None else builtin.StringAttr(string)


def _is_number(value: Attribute | None, *types: Attribute) -> bool:
    return isinstance(value, builtin.IntegerAttr | builtin.FloatAttr) and value.type in types


def _is_symbol(value: Attribute | None) -> bool:
    return isinstance(value, builtin.SymbolRefAttr) and not value.nested_references.data


def is_a(*kinds: type[Attribute]) -> Callable[[Attribute | None], bool]:
    return lambda value: isinstance(value, kinds)


_SIZES = PropertyKind(
    "sizes in square brackets",
    is_a(SizesAttr),
    lambda parser: SizesAttr.of(*parse_sizes(parser)),
    lambda printer, value: printer.print_string(format_sizes(value.data)),
)
PROPERTY_KINDS = {
    "bool": PropertyKind("true or false", lambda value: _is_number(value, builtin.i1), _parse_bool),
    "float": PropertyKind(
        "a float with a point, such as 1.0",
        lambda value: _is_number(value, builtin.f64),
        _parse_float,
        lambda printer, value: printer.print_float(value.value.data, builtin.f64),
    ),
    "int": PropertyKind(
        "a 64-bit integer",
        lambda value: _is_number(value, builtin.i64),
        _parse_int,
        lambda printer, value: printer.print_string(str(value.value.data)),
    ),
    "name": PropertyKind(
        "a symbol name",
        is_a(builtin.StringAttr),
        lambda parser: parser.parse_optional_symbol_name(),
        lambda printer, value: printer.print_symbol_name(value),
    ),
    "number": PropertyKind(
        "an i64 or an f64", lambda value: _is_number(value, builtin.i64, builtin.f64)
    ),
    "scalar": PropertyKind("a number with its type", is_a(builtin.IntegerAttr, builtin.FloatAttr)),
    "size": _SIZES._replace(
        description="one size",
        accepts=lambda value: isinstance(value, SizesAttr) and len(value.data) == 1,
    ),
    "sizes": _SIZES,
    "string": PropertyKind("a string", is_a(builtin.StringAttr), _parse_string),
    "symbol": PropertyKind("a symbol", _is_symbol, lambda p: p._parse_optional_symref_attr()),
    "symbols": PropertyKind(
        "an array of symbols",
        lambda value: isinstance(value, builtin.ArrayAttr) and all(map(_is_symbol, value.data)),
    ),
    "type": PropertyKind(
        "a type", is_a(TypeAttribute), lambda parser: parser.parse_optional_type()
    ),
    "word": PropertyKind(
        "a name",
        is_a(builtin.StringAttr),
        lambda parser: builtin.StringAttr(parser.parse_identifier()),
        lambda printer, value: printer.print_string(value.data),
    ),
}
