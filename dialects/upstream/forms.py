"""`TabledOp`: an op of MLIR's whose text and rules are one row of a table."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from xdsl.dialects.builtin import ArrayAttr, DenseArrayBase, IntegerAttr, i32, i64
from xdsl.ir import Attribute, Operation
from xdsl.irdl import traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import OpTrait, Pure
from xdsl.utils.exceptions import VerifyException

from torchsmelt.dialects.core.caching import lazy
from torchsmelt.dialects.syntax import FIELDS, Field, Parts, PropertyKind, Syntax, Unprinted, is_a

DYNAMIC = -(2**63)
"""In a list of static sizes, the place of one that an operand gives."""

SEGMENTS = "operandSegmentSizes"


def integers(values: Sequence[int], kind: Any = i64) -> Attribute:
    return DenseArrayBase.from_list(kind, values)


def values_of(attribute: Attribute | None) -> tuple[int, ...]:
    require(_is_integers(attribute), f"expected an array of integers, got {attribute}")
    return tuple(attribute.get_values())  # type: ignore[union-attr]


def require(condition: object, message: str) -> None:
    if not condition:
        raise VerifyException(message)


@dataclass(frozen=True)
class OpForm:
    """An op's format string, and what its text leaves out."""

    text: str
    operands: int | None = None
    """How many it has, besides those in its lists of sizes. None if that varies."""
    results: int | None = 1
    regions: int = 0
    complete: Callable[[str, Parts], object] | None = None
    """Adds to a named op's parts those that follow from the others."""
    rule: Callable[[Operation], object] | None = None
    traits: tuple[OpTrait, ...] = (Pure(),)
    fields: Mapping[str, Field] | None = None
    size_lists: tuple[str, ...] = ()
    """Properties such as `[0, %n]`, whose dynamic entries are the op's last operands."""

    @lazy
    def syntax(self) -> Syntax:
        lists = {name: _size_list(name) for name in self.size_lists}
        return Syntax(self.text, {**lists, **(self.fields or {})}, _KINDS)

    def segments(self, properties: Mapping[str, Attribute]) -> list[int]:
        counts = [values_of(properties.get(name)).count(DYNAMIC) for name in self.size_lists]
        return [1] * (self.operands or 0) + counts


class TabledOp(Operation):
    FORM: ClassVar[OpForm]

    @classmethod
    def of(cls, parts: Parts) -> Self:
        """The op, from as much as its text would say."""
        if len(cls.FORM.size_lists) > 1:
            parts.properties[SEGMENTS] = integers(cls.FORM.segments(parts.properties), i32)
        if cls.FORM.complete:
            cls.FORM.complete(cls.name, parts)
        return parts.create(cls)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.of(cls.FORM.syntax.parse(parser))

    def print(self, printer: Printer) -> None:
        self.FORM.syntax.print(printer, self)

    def verify_(self) -> None:
        form = self.FORM
        operands = None if form.operands is None else sum(form.segments(self.properties))
        for parts, count in (("operands", operands), ("results", form.results)):
            require(count in (None, len(getattr(self, parts))), f"expected {count} {parts}")
        require(len(self.regions) == form.regions, f"expected {form.regions} regions")
        require(all(len(region.blocks) == 1 for region in self.regions), "expected one block")
        require(not self.successors, "expected no successors")
        for name, kind in form.syntax.properties.items():
            value = self.properties.get(name)
            is_left_out = value is None and name in form.syntax.optional_properties
            require(is_left_out or kind.accepts(value), f"'{name}' must be {kind.description}")
        if form.rule:
            form.rule(self)


def tabled_ops(dialect: str, forms: Mapping[str, OpForm]) -> list[type[Operation]]:
    return [
        type(name, (TabledOp,), {"name": full, "FORM": form, "traits": traits_def(*form.traits)})
        for name, form in forms.items()
        for full in [f"{dialect}.{name}"]
    ]


def _size_list(name: str) -> Field:
    def parse(parser: Parser, parts: Parts) -> None:
        def entry() -> int:
            if (number := parser.parse_optional_integer(allow_boolean=False)) is None:
                FIELDS["value"].parse(parser, parts)
            return DYNAMIC if number is None else number

        parts.properties[name] = integers(parser.parse_list(parser.Delimiter.SQUARE, entry))

    def show(printer: Printer, rest: Unprinted) -> None:
        def entry(size: int) -> None:
            if size == DYNAMIC:
                printer.print_ssa_value(*rest.take(1, typed=False))
            else:
                printer.print_int(size)

        with printer.in_square_brackets():
            printer.print_list(values_of(rest.op.properties[name]), entry)

    return Field(parse, lambda rest: [rest], show)


def _is_integers(value: Attribute | None) -> bool:
    return isinstance(value, DenseArrayBase) and value.elt_type in (i32, i64)


def _is_groups(value: Attribute | None) -> bool:
    return isinstance(value, ArrayAttr) and all(
        isinstance(group, ArrayAttr) and all(map(is_a(IntegerAttr), group)) for group in value
    )


_KINDS = {
    "any": PropertyKind("an attribute", lambda value: value is not None),
    "groups": PropertyKind("lists of dimensions", _is_groups),
    "integers": PropertyKind(
        "a list of integers",
        _is_integers,
        lambda parser: integers(parser.parse_list(parser.Delimiter.SQUARE, parser.parse_integer)),
        lambda printer, value: printer.print_string(str(list(values_of(value)))),
    ),
}
