"""The attributes and types of a bytecode file, each decoded when it is first used.

One that needs checking is spelled as text, with `#0` and `!1` for those inside it, and given to
the parser. So it means what it would in a text, and the same limits hold.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from xdsl.context import Context
from xdsl.dialects import builtin
from xdsl.dialects.builtin import ArrayAttr, LocationAttr, NoneAttr, StringAttr, SymbolRefAttr
from xdsl.ir import Attribute

from torchsmelt.dialects.core.limits import MAX_ALIAS_GROWTH, MAX_NESTING, MAX_RANK
from torchsmelt.dialects.diagnostics import file_location
from torchsmelt.dialects.text.bytecode.encoding import AttributeCode as Code
from torchsmelt.dialects.text.bytecode.encoding import ByteCursor, UnreadableError
from torchsmelt.dialects.text.parsing.attributes import AttributeParser
from torchsmelt.dialects.torch.literals.parsing import Blobs
from torchsmelt.dialects.torch.strings import quoted

A = TypeVar("A")

_DYNAMIC = -(2**63)
_NARROW_FLOATS = """tf32 f8E5M2 f8E4M3 f8E4M3FN f8E5M2FNUZ f8E4M3FNUZ f8E4M3B11FNUZ f8E3M4 f4E2M1FN
    f6E2M3FN f6E3M2FN f8E8M0FNU"""
_PLAIN_TYPES = {
    1: "index",
    **dict(enumerate(("bf16", "f16", "f32", "f64", "f80", "f128"), 3)),
    12: "none",
    **dict(enumerate(_NARROW_FLOATS.split(), 21)),
}
_COMPOUND_TYPES = {
    9: ("element", "complex<{0}>"),
    10: ("shape element layout", "memref<{0}{1}{2}>"),
    11: ("attribute shape element layout", "memref<{1}{2}{3}, {0}>"),
    13: ("shape element", "tensor<{0}{1}>"),
    14: ("attribute shape element", "tensor<{1}{2}, {0}>"),
    15: ("elements", "tuple<{0}>"),
    16: ("element", "memref<*x{0}>"),
    17: ("attribute element", "memref<*x{1}, {0}>"),
    18: ("element", "tensor<*x{0}>"),
    19: ("shape element", "vector<{0}{1}>"),
    20: ("scalable_shape element", "vector<{0}{1}>"),
}
"""By its code, the parts of each type in the order of its bytes, and its text."""

_INTEGER_TYPE, _FUNCTION_TYPE = 0, 2
_AFFINE_OPERATORS = ["+", "*", "mod", "floordiv", "ceildiv"]


@dataclass
class TableEntry:
    dialect: str
    cursor: ByteCursor
    is_text: bool
    is_type: bool
    value: Attribute | None = None
    depth: int = 1
    length: int = 0
    """Its bytes, and those of the entries inside it, however often each is used."""


class AttributeTable:
    def __init__(
        self,
        context: Context,
        entries: Sequence[TableEntry],
        strings: list[str],
        resource_keys: list[str],
        blobs: Blobs,
    ) -> None:
        self.context, self.blobs = context, blobs
        self.strings, self.resource_keys = strings, resource_keys
        self._attributes = [entry for entry in entries if not entry.is_type]
        self._types = [entry for entry in entries if entry.is_type]
        self._open: list[TableEntry] = []

    def attribute(self, cursor: ByteCursor, kind: type[A] | Any, index: int | None = None) -> A:
        """The attribute at `index`, or at the cursor's next number. It must be a `kind`."""
        value = self._value(cursor.pick(self._attributes, "attribute", index))
        if not isinstance(value, kind):
            raise cursor.damage(f"an attribute is of the wrong kind, {value.name}")
        return value

    def type(self, cursor: ByteCursor, index: int | None = None) -> Attribute:
        return self._value(cursor.pick(self._types, "type", index))

    def _value(self, entry: TableEntry) -> Attribute:
        if entry.value is None:
            if len(self._open) >= MAX_NESTING:
                raise _too_deep()
            self._open.append(entry)
            entry.length = entry.cursor.remaining
            entry.value = _EntryDecoder(self, entry).decode()
            self._open.pop()
        if self._open:
            outer = self._open[-1]
            outer.depth = max(outer.depth, entry.depth + 1)
            outer.length += entry.length
            if outer.depth > MAX_NESTING:
                raise _too_deep()
            if outer.length > MAX_ALIAS_GROWTH + MAX_NESTING * len(entry.cursor.data):
                raise UnreadableError(f"an attribute expands to over {MAX_ALIAS_GROWTH} bytes")
        return entry.value


def _too_deep() -> UnreadableError:
    return UnreadableError(f"an attribute or a type is nested more than {MAX_NESTING} levels deep")


class _EntryParser(AttributeParser):
    inner: Sequence[Attribute] = ()

    def _parse_alias_use(self) -> Attribute:
        return self.inner[int(self._consume_token().text[1:])]


class _EntryDecoder:
    def __init__(self, table: AttributeTable, entry: TableEntry) -> None:
        self.table, self.entry, self.cursor = table, entry, entry.cursor
        self._inner: list[Attribute] = []
        self._data: dict[int, memoryview] = {}

    def decode(self) -> Attribute:
        entry, cursor = self.entry, self.cursor
        found: Attribute | str
        if entry.is_text:
            found = str(cursor.take(cursor.remaining)[:-1], errors="surrogateescape")
        elif entry.dialect != "builtin":
            raise UnreadableError(f"the {entry.dialect} dialect has a binary encoding of its own")
        else:
            found = (self._type if entry.is_type else self._attribute)(cursor.number())
        cursor.finish("an attribute or a type")
        return self._parse(found) if isinstance(found, str) else found

    def _parse(self, text: str) -> Attribute:
        parser = _EntryParser(
            self.table.context, text, replace(self.table.blobs, strings=self._data)
        )
        parser.inner = self._inner
        return parser.read_whole(
            parser.parse_type if self.entry.is_type else parser.parse_attribute
        )

    def _read(self, kind: type[A] | Any = Attribute) -> A:
        return self.table.attribute(self.cursor, kind)

    def _read_type(self) -> Any:
        return self.table.type(self.cursor)

    def _string(self) -> str:
        return self.cursor.pick(self.table.strings, "string")

    def _name(self) -> StringAttr:
        return self._read(StringAttr)

    def _location(self) -> LocationAttr:
        return self._read(LocationAttr)

    def _attribute(self, code: int) -> Attribute | str:
        cursor = self.cursor
        match code:
            case Code.FILE_LOCATION:
                return file_location(self._name(), cursor.number(), cursor.number())
            case Code.STRING:
                return StringAttr(self._string())
            case Code.ARRAY:
                return ArrayAttr(cursor.repeat(self._read))
            case Code.DICTIONARY:
                pairs: Any = cursor.repeat(lambda: (self._name().data, self._read()))
                return builtin.DictionaryAttr(dict(pairs))
            case Code.TYPED_STRING:
                return f"{quoted(self._string())} : {self.element()}"
            case Code.SYMBOL:
                return SymbolRefAttr(self._name())
            case Code.NESTED_SYMBOL:
                root = self._name()
                inner: list[SymbolRefAttr] = cursor.repeat(lambda: self._read(SymbolRefAttr))
                return SymbolRefAttr(root, [symbol.root_reference for symbol in inner])
            case Code.TYPE:
                return self.table.type(cursor)
            case Code.UNIT:
                return builtin.UnitAttr()
            case Code.INTEGER | Code.FLOAT:
                kind = self._read_type()
                return f"{_spell_number(self._bits(kind), kind)} : {kind}"
            case Code.CALL_SITE:
                return builtin.CallSiteLoc(self._location(), self._location())
            case Code.FUSED_LOCATION | Code.FUSED_WITH_METADATA:
                parts = ArrayAttr(cursor.repeat(self._location))
                is_plain = code == Code.FUSED_LOCATION
                return builtin.FusedLoc(parts, NoneAttr() if is_plain else self._read())
            case Code.NAME_LOCATION:
                name, place = self._name(), self._location()
                return builtin.NameLoc(name, NoneAttr() if place is builtin.UNKNOWN_LOC else place)
            case Code.UNKNOWN_LOCATION:
                return builtin.UNKNOWN_LOC
            case Code.FILE_RANGE:
                name, (line, column, *_) = self._name(), [*cursor.repeat(cursor.number), 0, 0]
                return file_location(name, line, column)
            case Code.DENSE_RESOURCE:
                kind, key = self.element(), cursor.pick(self.table.resource_keys, "resource")
                return f"dense_resource<{quoted(key)}> : {kind}"
            case Code.DENSE_ARRAY:
                return self._dense_array()
            case Code.DENSE_ELEMENTS:
                return self._dense_elements()
            case Code.AFFINE_MAP:
                return self._affine_map()
            case Code.AFFINE_SET:
                variables = _variables(self._rank(), self._rank())
                sides = cursor.repeat(self._affine_expression)
                tests = [f"{side} {'==' if cursor.byte() else '>='} 0" for side in sides]
                return f"affine_set<{variables} : ({', '.join(tests)})>"
            case Code.STRIDED_LAYOUT:
                offset, strides = self._size(), cursor.repeat(self._size)
                return f"strided<[{', '.join(strides)}], offset: {offset}>"
        known = {code.value: code.name.lower().replace("_", " ") for code in Code}
        raise UnreadableError(f"we read no builtin attribute of the kind {known.get(code, code)!r}")

    def _bits(self, kind: Any) -> int:
        width, cursor = getattr(kind, "bitwidth", 64), self.cursor
        if width <= 8:
            return cursor.byte()
        words = cursor.repeat(cursor.signed, 1 if width <= 64 else None)[: -(-width // 64)]
        return sum(word % 2**64 << 64 * position for position, word in enumerate(words))

    def _dense_array(self) -> Attribute:
        kind, count = self._read_type(), self.cursor.number()
        data = bytes(self.cursor.take(self.cursor.number()))
        if len(data) != count * kind.size:
            raise self.cursor.damage(f"an array of {count} {kind} has {len(data)} bytes")
        return builtin.DenseArrayBase(kind, builtin.BytesAttr(data))

    def _dense_elements(self) -> str:
        kind, data = self.element(), self.cursor.take(self.cursor.number())
        shaped: Any = self._inner[0]
        count = math.prod(shaped.get_shape())
        if shaped.get_element_type() == builtin.i1 and 0 < count <= 8 * len(data) < count + 8:
            import numpy as np

            data = np.unpackbits(np.frombuffer(data, "u1"), count=count, bitorder="little").data
        self._data[len("dense<")] = data
        return f'dense<"0x"> : {kind}'

    def _rank(self, rank: int | None = None) -> int:
        if (rank := self.cursor.number() if rank is None else rank) > MAX_RANK**2:
            raise self.cursor.damage(f"a map has {rank} variables")
        return rank

    def _affine_map(self) -> str:
        """Its form is the identity, a permutation, a part of one, or else general."""
        cursor, symbols = self.cursor, 0
        rank, form = divmod(cursor.number(), 4)
        if form == 3:
            symbols, results = self._rank(), cursor.repeat(self._affine_expression)
        elif form:
            results = cursor.repeat(lambda: f"d{cursor.number()}", rank if form == 1 else None)
        else:
            results = [f"d{position}" for position in range(self._rank(rank))]
        return f"affine_map<{_variables(self._rank(rank), symbols)} -> ({', '.join(results)})>"

    def _affine_expression(self, depth: int = 0) -> str:
        if depth > MAX_NESTING:
            raise _too_deep()
        if (code := self.cursor.number()) < 2:
            return f"{'ds'[code]}{self.cursor.number()}"
        if code == 2:
            return str(self.cursor.signed())
        operator = self.cursor.pick(_AFFINE_OPERATORS, "affine operator", code - 3)
        left, right = self._affine_expression(depth + 1), self._affine_expression(depth + 1)
        return f"({left} {operator} {right})"

    def _type(self, code: int) -> Attribute | str:
        if code == _INTEGER_TYPE:
            width, sign = divmod(self.cursor.number(), 4)
            return f"{self.cursor.pick(['i', 'si', 'ui'], 'signedness', sign)}{width}"
        if code == _FUNCTION_TYPE:
            inputs = self.cursor.repeat(self._read_type)
            return builtin.FunctionType.from_lists(inputs, self.cursor.repeat(self._read_type))
        if code in _COMPOUND_TYPES:
            parts, text = _COMPOUND_TYPES[code]
            return text.format(*[getattr(self, part)() for part in parts.split()])
        if code not in _PLAIN_TYPES:
            raise UnreadableError(f"we read no builtin type of the kind {code}")
        return _PLAIN_TYPES[code]

    def _size(self) -> str:
        return "?" if (size := self.cursor.signed()) == _DYNAMIC else str(size)

    def _placeholder(self, sigil: str, inner: Attribute) -> str:
        self._inner.append(inner)
        return f"{sigil}{len(self._inner) - 1}"

    # The parts that `_COMPOUND_TYPES` names

    def attribute(self) -> str:
        return self._placeholder("#", self._read())

    def element(self) -> str:
        return self._placeholder("!", self._read_type())

    def elements(self) -> str:
        return ", ".join(self.cursor.repeat(self.element))

    def shape(self) -> str:
        return "".join(f"{size}x" for size in self.cursor.repeat(self._size))

    def scalable_shape(self) -> str:
        marks, sizes = self.cursor.repeat(self.cursor.byte), self.cursor.repeat(self._size)
        return "".join(f"[{n}]x" if mark else f"{n}x" for mark, n in zip(marks, sizes, strict=True))

    def layout(self) -> str:
        """A text leaves out the identity, which has no results if the rank is zero."""
        text, layout = self.attribute(), self._inner[-1]
        if isinstance(layout, builtin.AffineMapAttr):
            is_identity = layout.data == layout.data.identity(layout.data.num_dims)
        else:
            is_identity = getattr(layout, "formulas", None) == ()
        return "" if is_identity else f", {text}"


def _variables(rank: int, symbols: int) -> str:
    dims = ", ".join(f"d{position}" for position in range(rank))
    return f"({dims})[{', '.join(f's{position}' for position in range(symbols))}]"


def _spell_number(bits: int, kind: Any) -> str:
    if not isinstance(kind, builtin.IntegerType | builtin.IndexType):
        return hex(bits)
    width = getattr(kind, "bitwidth", 64)
    is_negative = width > 1 and bits >> width - 1 & 1 and not str(kind).startswith("u")
    return str(bits % (1 << width) - (is_negative << width))
