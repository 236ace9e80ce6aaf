"""Sizes as attributes, and their text: `[i * 4 + floordiv(j, 2), s0]`.

In the kernel, loop and memory dialects a symbol is only its name. One that starts with `u` may be
negative; no other is.
"""

import math
import re
from collections.abc import Mapping
from functools import lru_cache

from xdsl.ir import Data
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from torchsmelt.dialects.core.dtypes import DTYPE_BY_SPELLING, DType
from torchsmelt.dialects.core.sizes import (
    FUNCTIONS,
    Size,
    Symbol,
    format_sizes,
    substitute,
    symbols,
)


@lru_cache(maxsize=1024)
def named(name: str) -> Symbol:
    return Symbol(name, -math.inf if name.startswith("u") else 0)


def without_bounds(size: Size) -> Size:
    """`size` as it reads back from text."""
    return substitute(size, {s: plain.size for s in symbols(size) if (plain := named(s.name)) != s})


def with_names(text: object, names: Mapping[str, str]) -> str:
    """A size or a message, with its symbols called by the names that the user knows."""
    return re.sub(r"(?<![\w./\\%])[su]\d+(?![\w./\\])", lambda m: names.get(m[0], m[0]), str(text))


def parse_size(parser: AttrParser) -> Size:
    size = _parse_product(parser)
    while sign := parser.parse_optional_punctuation("+") or parser.parse_optional_punctuation("-"):
        term = _parse_product(parser)
        size = size + term if sign == "+" else size - term
    return size


def parse_sizes(parser: AttrParser) -> tuple[Size, ...]:
    square = parser.Delimiter.SQUARE
    return tuple(parser.parse_comma_separated_list(square, lambda: parse_size(parser)))


def parse_dtype(parser: AttrParser) -> DType:
    spelling = parser.parse_identifier(context_msg=" (a dtype, such as f32)")
    dtype = DTYPE_BY_SPELLING.get(spelling)
    if dtype is None or not dtype.fits_buffer:
        parser.raise_error(f"'{spelling}' is not a dtype that kernels can hold")
    return dtype


def _parse_product(parser: AttrParser) -> Size:
    size = _parse_factor(parser)
    while parser.parse_optional_punctuation("*"):
        size = size * _parse_factor(parser)
    return size


def _parse_factor(parser: AttrParser) -> Size:
    if parser.parse_optional_punctuation("-"):
        return -_parse_factor(parser)
    if parser.parse_optional_punctuation("("):
        size = parse_size(parser)
        parser.parse_punctuation(")")
        return size
    if (number := parser.parse_optional_integer(allow_boolean=False)) is not None:
        return number
    name = parser.parse_identifier(context_msg=" or a number, as a size")
    if name not in FUNCTIONS:
        return named(name).size
    arguments = parser.parse_list(parser.Delimiter.PAREN, lambda: parse_size(parser))
    if not arguments or (name == "floordiv" and (len(arguments) != 2 or arguments[1] == 0)):
        parser.raise_error(f"{name} cannot take the arguments {format_sizes(arguments)}")
    return FUNCTIONS[name](*arguments)


@irdl_attr_definition
class SizesAttr(Data[tuple[Size, ...]]):
    name = "memory.sizes"

    @classmethod
    def of(cls, *sizes: Size) -> "SizesAttr":
        return cls(tuple(map(without_bounds, sizes)))

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[Size, ...]:
        with parser.in_angle_brackets():
            return parse_sizes(parser)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{format_sizes(self.data)}>")
