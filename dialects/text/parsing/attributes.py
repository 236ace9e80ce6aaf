"""The part of the parser that reads types, attributes, locations, aliases and resources."""

import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

from xdsl.context import Context
from xdsl.dialects import builtin
from xdsl.ir import Attribute, TypeAttribute
from xdsl.parser import Parser, ParserState
from xdsl.utils.lexer import Input
from xdsl.utils.mlir_lexer import MLIRTokenKind as Kind

from torchsmelt.dialects.core.caching import lazy
from torchsmelt.dialects.core.limits import MAX_ALIAS_GROWTH, MAX_NESTING
from torchsmelt.dialects.diagnostics import file_location
from torchsmelt.dialects.text.parsing.lexer import STRING, SUFFIX, Lexer, LightToken
from torchsmelt.dialects.text.parsing.typed import AttributeWithType
from torchsmelt.dialects.text.source import RESOURCE_HEADER_DIGITS
from torchsmelt.dialects.torch.literals.floats import PRECISIONS, widen_nan
from torchsmelt.dialects.torch.literals.parsing import Blob, Blobs, parse_literal
from torchsmelt.dialects.torch.shape_maps import ShapeMap
from torchsmelt.dialects.torch.strings import unquoted

T = TypeVar("T")

_SIMPLE_TYPE = re.compile(r"!\w+\.[\w.]++(?:<(?:[^<>\"#/!]++|<[^<>\"#/!]*+>)*+>|(?![-$]|\s*[</]))")
_WIDE_INTEGER = re.compile(r"[su]?i[0-9]{5,}")
_SYMBOL_MAP = re.compile(r"affine_map\s*<\s*\(\s*\)")
_LOCATION_ALIAS = re.compile(rf"^[ \t]*(#{SUFFIX})\s*=\s*loc\b", re.M | re.ASCII)
_METADATA = re.compile(rf"//[^\n]*|{STRING}?|(\{{-#)")


class _AliasDefinition(NamedTuple):
    value: Attribute
    depth: int
    growth: int
    length: int
    position: int


class AttributeParser(Parser):
    def __init__(self, ctx: Context, text: str, blobs: Blobs) -> None:
        super().__init__(ctx, "")
        self.text, self.blobs = text, blobs
        self._parser_state = ParserState(Lexer(Input("", "")))
        self.lexer.input = Input(text, "")
        self._types: dict[str, TypeAttribute] = {}
        self._aliases: dict[str, _AliasDefinition] = {}
        self._depth = self._deepest = self._growth = 0

    @property
    def token(self) -> LightToken:
        return cast("LightToken", self._parser_state.current_token)

    @property
    def pos(self) -> int:
        return self.token.start

    def parse_optional_characters(self, text: str) -> Any:
        state = self._parser_state
        if state.current_token.text != text:
            return None
        state.current_token = state.lexer.lex()
        return text

    def parse_characters(self, text: str, context_msg: str = "") -> Any:
        if self.parse_optional_characters(text) is None:
            found = f"'{self.token.text[:40]}'" if self.token.text else "the end of the text"
            self.raise_error(f"expected '{text}'{context_msg}, got {found}")
        return text

    parse_optional_punctuation = parse_optional_characters  # type: ignore[assignment]
    parse_punctuation = parse_characters  # type: ignore[assignment]

    def read_whole(self, parse: Callable[[], T]) -> T:
        """Parse something that is all of the text."""
        self._resume_from(0)
        parsed = parse()
        if self.token.kind is not Kind.EOF:
            self.raise_error(f"unexpected '{self.token.text[:40]}'")
        return parsed

    def nested(self, parse: Callable[..., T], *arguments: Any) -> T:
        """Parse something one level further in."""
        self._reach(self._depth + 1)
        self._depth += 1
        parsed = parse(*arguments)
        self._depth -= 1
        return parsed

    def _reach(self, depth: int) -> None:
        if depth > MAX_NESTING:
            self.raise_error(f"this is nested more than {MAX_NESTING} levels deep")
        self._deepest = max(self._deepest, depth)

    def parse_optional_str_literal(self) -> str | None:
        if self.token.kind is not Kind.STRING_LIT:
            return None
        return unquoted(self._consume_token().text)

    def parse_optional_symbol_name(self) -> builtin.StringAttr | None:
        if self.token.kind is not Kind.AT_IDENT:
            return None
        name = self._consume_token().text[1:]
        return builtin.StringAttr(unquoted(name) if name[0] == '"' else name)

    def parse_optional_type(self) -> TypeAttribute | None:
        if (found := _SIMPLE_TYPE.match(self.text, self.pos)) is None:
            if self._is_alias("!"):
                return cast("TypeAttribute", self._parse_alias_use())
            return self.nested(super().parse_optional_type)
        if (known := self._types.get(found[0])) is not None:
            self._resume_from(found.end())
        elif (known := super().parse_optional_type()) is not None:
            self._types[found[0]] = known
        return known

    def _parse_optional_integer_or_float_type(self) -> TypeAttribute | None:
        if _WIDE_INTEGER.fullmatch(self.token.text):
            self.raise_error("this integer type is too wide")
        return super()._parse_optional_integer_or_float_type()

    def _parse_dialect_type_or_attribute_body(self, *arguments: Any) -> Any:
        return self.nested(super()._parse_dialect_type_or_attribute_body, *arguments)

    def parse_optional_attribute(self) -> Attribute | None:
        if self._is_alias("#"):
            return self._parse_alias_use()
        if self.token.text == "loc":
            return self.parse_optional_location()
        if _SYMBOL_MAP.match(self.text, self.pos):
            self._consume_token()
            return ShapeMap.parse(self)
        found: Attribute | None = parse_literal(self)
        found = self.nested(super().parse_optional_attribute) if found is None else found
        is_unknown = isinstance(found, builtin.UnregisteredAttr) and not found.is_type.data
        may_have_type = is_unknown or isinstance(found, builtin.StringAttr)
        if may_have_type and self.parse_optional_characters(":"):
            return AttributeWithType(cast(Attribute, found), self.nested(self.parse_type))
        return found

    def parse_optional_builtin_int_or_float_attr(self) -> Any:
        text, number = self.token.text, super().parse_optional_builtin_int_or_float_attr()
        if not isinstance(number, builtin.FloatAttr) or number.type.name not in PRECISIONS:
            return number
        if math.isnan(number.value.data):
            exact = widen_nan(int(text, 16), number.type.bitwidth, PRECISIONS[number.type.name])
            return builtin.FloatAttr.new([builtin.FloatData(exact), number.type])
        return number

    def _parse_location(self) -> builtin.LocationAttr:
        return self.nested(self._parse_inner_location)

    def _parse_inner_location(self) -> builtin.LocationAttr:
        if self._is_alias("#"):
            position, aliased = self.pos, self._parse_alias_use()
            if not isinstance(aliased, builtin.LocationAttr):
                self.raise_error("this alias is not a location", position)
            return aliased
        if self.parse_optional_characters("unknown"):
            return builtin.UNKNOWN_LOC
        if self.parse_optional_characters("callsite"):
            with self.in_parens():
                callee = self._parse_location()
                self.parse_characters("at")
                return builtin.CallSiteLoc(callee, self._parse_location())
        if self.parse_optional_characters("fused"):
            metadata: Attribute = builtin.NoneAttr()
            if self.parse_optional_characters("<"):
                metadata = self.parse_attribute()
                self.parse_characters(">")
            parts = self.parse_list(self.Delimiter.SQUARE, self._parse_location)
            return builtin.FusedLoc(builtin.ArrayAttr(parts), metadata)
        name = self.expect(self.parse_optional_str_literal, "expected a location")
        if self.parse_optional_characters(":"):
            return self._parse_file_location(name)
        if self.token.text != "(":
            return builtin.NameLoc(builtin.StringAttr(name), builtin.NoneAttr())
        with self.in_parens():
            return builtin.NameLoc(builtin.StringAttr(name), self._parse_location())

    def _parse_file_location(self, filename: str) -> builtin.LocationAttr:
        """Of a range, only the start is kept."""
        line = self.parse_integer(False, False)
        column = self.parse_integer(False, False) if self.parse_optional_characters(":") else 0
        if self.parse_optional_characters("to"):
            self.parse_optional_integer(False, False)
            self.parse_characters(":")
            self.parse_integer(False, False)
        return file_location(filename, line, column)

    def _is_alias(self, sigil: str) -> bool:
        text = self.token.text
        is_named = text.startswith(sigil) and "." not in text and text != "#-}"
        return is_named and not self.text.startswith("<", self.pos + len(text))

    def _parse_alias_def(self) -> None:
        position, name = self.pos, self._consume_token().text
        if known := self._aliases.get(name):
            if known.position != position:
                self.raise_error(f"{name} is defined twice", position)
            self._resume_from(position + known.length)  # An earlier use has read it.
            return
        self.parse_characters("=")
        outer = self._deepest, self._growth
        self._deepest, self._growth = self._depth, 0
        value = self.parse_type() if name[0] == "!" else self.parse_attribute()
        depth, length = self._deepest - self._depth, self.pos - position
        self._aliases[name] = _AliasDefinition(value, depth, self._growth, length, position)
        self._deepest, self._growth = outer

    def _parse_alias_use(self) -> Attribute:
        name, position = self.token.text, self.pos
        if name not in self._aliases:
            if name not in self._location_aliases:
                self.raise_error(f"{name} is not defined")
            self._resume_from(self._location_aliases[name])
            self._parse_alias_def()
            self._resume_from(position)
        alias = self._aliases[name]
        # A location's alias is itself read as a location, and so has been counted once already.
        self._reach(self._depth + alias.depth - isinstance(alias.value, builtin.LocationAttr))
        self._growth += alias.growth + alias.length
        if self._growth > MAX_ALIAS_GROWTH + MAX_NESTING * len(self.text):
            self.raise_error(f"the aliases expand to over {MAX_ALIAS_GROWTH} characters")
        self._consume_token()
        return alias.value

    @lazy
    def _location_aliases(self) -> dict[str, int]:
        """Where each is defined, which may be after its uses."""
        return {found[1]: found.start(1) for found in _LOCATION_ALIAS.finditer(self.text)}

    def read_resources(self, start: int) -> None:
        """Read ahead to the resources, since a literal is given its data when it is made."""
        if self.text.find("{-#", start) >= 0:
            for found in _METADATA.finditer(self.text, start):
                if found[1]:
                    self._resume_from(found.start())
                    self._parse_file_metadata_dictionary()

    def _parse_file_metadata_dictionary(self) -> None:
        self.parse_list(self.Delimiter.METADATA_TOKEN, lambda: self._parse_metadata_entry(()))

    def _parse_metadata_entry(self, path: tuple[str, ...]) -> None:
        position, key = self.pos, self.parse_identifier_or_str_literal()
        if not path and key not in ("dialect_resources", "external_resources"):
            self.raise_error("expected dialect_resources or external_resources", position)
        self.parse_characters(":")
        if len(path) < 2:
            self.parse_list(self.Delimiter.BRACES, lambda: self._parse_metadata_entry((*path, key)))
        elif path == ("dialect_resources", "builtin"):
            self.blobs.resources[key] = self._parse_blob()
        elif self.parse_optional_boolean() is None:
            self.blobs.external[(*path[1:], key)] = self.parse_str_literal()

    def _parse_blob(self) -> Blob:
        position, string = self.pos, self.parse_str_literal()
        end_of_header = len("0x") + RESOURCE_HEADER_DIGITS
        try:
            alignment = int.from_bytes(bytes.fromhex(string[2:end_of_header]), "little")
            data = self.blobs.strings.get(position) or bytes.fromhex(string[end_of_header:])
        except ValueError:
            alignment = 0
        if not string.startswith("0x") or len(string) < end_of_header or alignment.bit_count() != 1:
            self.raise_error(
                "expected a hex string: four bytes of alignment, then the data", position
            )
        return Blob(data, alignment)
