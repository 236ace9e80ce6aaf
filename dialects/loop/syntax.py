"""Pieces of text that the loop dialect's ops share."""

from collections.abc import Sequence

from xdsl.ir import Attribute, SSAValue
from xdsl.parser import Parser
from xdsl.printer import Printer


def parse_operands(parser: Parser) -> list[SSAValue]:
    return parser.parse_comma_separated_list(parser.Delimiter.PAREN, parser.parse_operand)


def parse_result_types(parser: Parser) -> list[Attribute]:
    if not parser.parse_optional_punctuation("->"):
        return []
    return parser.parse_comma_separated_list(parser.Delimiter.PAREN, parser.parse_type)


def print_parts(printer: Printer, *parts: str | SSAValue | Attribute | Sequence[SSAValue]) -> None:
    for part in parts:
        if isinstance(part, str):
            printer.print_string(part)
        elif isinstance(part, SSAValue):
            printer.print_operand(part)
        elif isinstance(part, Attribute):
            printer.print_attribute(part)
        else:
            printer.print_operands(part)


def print_result_types(printer: Printer, types: Sequence[Attribute]) -> None:
    if types:
        with printer.delimited(" -> (", ")"):
            printer.print_list(types, printer.print_attribute)
