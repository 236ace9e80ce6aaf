"""The map from symbols to sizes in `torch.bind_symbolic_shape`.

xDSL's affine maps cannot multiply or divide by a symbol, and PyTorch's sizes do both.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self, TypeAlias

from xdsl.ir import BuiltinAttribute
from xdsl.ir.affine import AffineBinaryOpExpr, AffineConstantExpr, AffineExpr, AffineMap
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.caching import lazy
from torchsmelt.dialects.core.limits import MAX_NESTING
from torchsmelt.dialects.core.sizes import Size, Symbol
from torchsmelt.dialects.torch.types import PlainAttribute

Formula: TypeAlias = "int | str | tuple[str, Formula, Formula]"
"""A constant, a symbol such as "s0", or an operator and its operands."""

_OPERATORS: dict[str, Callable[[Size, Size], Size]] = {
    "+": operator.add,
    "*": operator.mul,
    "floordiv": sizes.floordiv,
    "ceildiv": lambda a, b: -sizes.floordiv(-a, b),
    "mod": operator.mod,
}


@dataclass(frozen=True)
class ShapeMap(PlainAttribute, BuiltinAttribute):
    name = "torch.shape_map"

    symbol_count: int
    formulas: tuple[Formula, ...]

    @staticmethod
    def of(shape: Sequence[Size], symbols: Sequence[Symbol]) -> ShapeMap | None:
        """The map from `symbols` to `shape`, or None if it needs others, or a min or a max."""
        names = {symbol: f"s{position}" for position, symbol in enumerate(symbols)}
        spellings = {"add": "+", "mul": "*", "floordiv": "floordiv"}
        operations = {name: partial(_combine, spelling) for name, spelling in spellings.items()}

        def leaf(part: Size) -> Formula | None:
            if isinstance(part, int):
                return part
            return names[symbol] if (symbol := sizes.as_symbol(part)) else None

        try:
            formulas = tuple(sizes.interpret(size, leaf, operations) for size in shape)
            return ShapeMap(len(symbols), formulas)
        except KeyError:
            return None

    def apply(self, values: Sequence[Size]) -> tuple[Size, ...]:
        """The sizes, given a value for each symbol. May raise ZeroDivisionError."""

        def evaluate(formula: Formula) -> Size:
            if isinstance(formula, tuple):
                return _OPERATORS[formula[0]](evaluate(formula[1]), evaluate(formula[2]))
            return values[int(formula[1:])] if isinstance(formula, str) else formula

        return tuple(map(evaluate, self.formulas))

    @lazy
    def text(self) -> str:
        return _spell_map(0, self.symbol_count, self.formulas)

    def print_builtin(self, printer: Printer) -> None:
        printer.print_string("affine_map" + self.text)

    @classmethod
    def parse(cls, parser: AttrParser) -> Self:
        for punctuation in "<()":
            parser.parse_characters(punctuation, " in a map from symbols to sizes")
        square, parens = parser.Delimiter.SQUARE, parser.Delimiter.PAREN
        names = parser.parse_optional_comma_separated_list(square, parser.parse_identifier) or []
        symbols = {name: f"s{position}" for position, name in enumerate(names)}
        budget = 0

        def spend() -> None:
            nonlocal budget
            if (budget := budget - 1) < 0:
                parser.raise_error(f"a size may have {MAX_NESTING} terms and brackets at most")

        def factor() -> Formula:
            spend()
            if parser.parse_optional_characters("-"):
                return _combine("*", factor(), -1)
            if parser.parse_optional_characters("("):
                inner = total()
                parser.parse_characters(")")
                return inner
            if (name := parser.parse_optional_keyword_in(symbols)) is not None:
                return symbols[name]
            position = parser.pos
            value = parser.parse_optional_integer(allow_boolean=False)
            if value is None or value >= 2**63:
                parser.raise_error("expected a symbol of the map or a 64-bit integer", position)
            return value

        def product() -> Formula:
            left = factor()
            while (name := parser._current_token.text) in _OPERATORS and name != "+":
                position = parser._consume_token().span
                if (right := factor()) == 0 and name != "*":
                    parser.raise_error("a size is divided by zero", position)
                left = _combine(name, left, right)
            return left

        def total() -> Formula:
            left = product()
            while parser._current_token.text in ("+", "-"):
                sign = 1 if parser._consume_token().text == "+" else -1
                left = _combine("+", left, _combine("*", product(), sign))
            return left

        def size() -> Formula:
            nonlocal budget
            budget = MAX_NESTING
            return total()

        parser.parse_characters("->")
        formulas = parser.parse_list(parens, size)
        parser.parse_characters(">")
        return cls(len(names), tuple(formulas))


def spell_affine_map(affine: AffineMap) -> str:
    """xDSL's own kind of map, without the brackets that xDSL puts around everything."""

    def formula(expression: AffineExpr) -> Formula:
        if isinstance(expression, AffineBinaryOpExpr):
            return expression.kind.get_token(), formula(expression.lhs), formula(expression.rhs)
        return expression.value if isinstance(expression, AffineConstantExpr) else str(expression)

    formulas = [formula(result) for result in affine.results]
    return "affine_map" + _spell_map(affine.num_dims, affine.num_symbols, formulas)


def _spell_map(dimension_count: int, symbol_count: int, formulas: Sequence[Formula]) -> str:
    dimensions = ", ".join(f"d{position}" for position in range(dimension_count))
    symbols = ", ".join(f"s{position}" for position in range(symbol_count))
    return f"<({dimensions}){symbols and f'[{symbols}]'} -> ({', '.join(map(_spell, formulas))})>"


def _combine(name: str, left: Formula, right: Formula) -> Formula:
    """Apply an operator, and gather constants on the right, as MLIR does."""
    if isinstance(left, int) and isinstance(right, int):
        return int(_OPERATORS[name](left, right))
    if name not in "+*":
        return left if right == 1 and name != "mod" else (name, left, right)
    if isinstance(left, int):
        left, right = right, left
    if right == 0:
        return left if name == "+" else 0
    if right == 1 and name == "*":
        return left
    if isinstance(left, tuple) and left[0] == name and isinstance(left[2], int):
        if isinstance(right, int):
            return _combine(name, left[1], _combine(name, left[2], right))
        return _combine(name, _combine(name, left[1], right), left[2])
    return name, left, right


def _spell(formula: Formula, tight: bool = False) -> str:
    match formula:
        case ("*", left, -1):
            text = f"-{_spell(left, True)}"
        case ("+", left, int(right)) if right < 0:
            text = f"{_spell(left)} - {-right}"
        case ("+", left, ("*", right, -1)):
            text = f"{_spell(left)} - {_spell(right, isinstance(right, tuple) and right[0] == '+')}"
        case ("+", left, ("*", right, int(scale))) if scale < 0:
            text = f"{_spell(left)} - {_spell(right, True)} * {-scale}"
        case (str(name), left, right):
            text = f"{_spell(left, name != '+')} {name} {_spell(right, name != '+')}"
        case _:
            return str(formula)
    return f"({text})" if tight else text
