"""The pieces of syntax that only torch ops have: literals, shape maps and lists of slots."""

from functools import cache
from typing import Any

from xdsl.dialects.builtin import ArrayAttr, SymbolRefAttr, UnitAttr
from xdsl.ir import Attribute
from xdsl.parser import Parser
from xdsl.printer import Printer

from torchsmelt.dialects.syntax import Field, Parts, PropertyKind, Syntax, is_a
from torchsmelt.dialects.torch.literals import TensorLiteral
from torchsmelt.dialects.torch.literals.parsing import parse_literal
from torchsmelt.dialects.torch.shape_maps import ShapeMap


@cache
def torch_syntax(text: str) -> Syntax:
    return Syntax(text, _FIELDS, _PROPERTY_KINDS)


def _parse_slots(parser: Parser, parts: Parts) -> None:
    names = []
    while name := parser.parse_optional_symbol_name():
        names.append(SymbolRefAttr(name))
        with parser.in_parens():
            operand = parser.parse_unresolved_operand()
            parser.parse_characters(":")
            parts.operands.append(parser.resolve_operand(operand, parser.parse_type()))
    parts.properties["slotSymNames"] = ArrayAttr(names)


def _print_slots(printer: Printer, op: Any) -> None:
    with printer.indented():
        for name, value in zip(op.properties["slotSymNames"], op.operands, strict=False):
            printer.print_string(f"\n{name}(")
            printer.print_ssa_value(value)
            printer.print_string(" : ")
            printer.print_attribute(value.type)
            printer.print_string(")")
    printer.print_string("\n")


def _parse_map(parser: Parser) -> Attribute | None:
    if parser.parse_optional_keyword("affine_map"):
        return ShapeMap.parse(parser)
    return parser.parse_optional_attribute()


def _parse_literal(parser: Parser) -> Attribute | None:
    return parse_literal(parser) or parser.parse_optional_attribute()


_FIELDS = {"slots": Field(_parse_slots, lambda progress: [progress.op], _print_slots)}
_PROPERTY_KINDS = {
    "flag": PropertyKind(
        "a unit",
        is_a(UnitAttr),
        lambda parser: UnitAttr() if parser.parse_optional_keyword("private") else None,
        lambda printer, _: printer.print_string("private"),
    ),
    "literal": PropertyKind(
        "a dense or dense_resource tensor of a torch dtype", is_a(TensorLiteral), _parse_literal
    ),
    "map": PropertyKind(
        "an affine_map over symbols",
        is_a(ShapeMap),
        _parse_map,
        lambda printer, value: value.print_builtin(printer),
    ),
}
