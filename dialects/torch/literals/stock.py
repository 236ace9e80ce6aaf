"""The data of a resource, where xDSL's own parser is reading the module.

That parser meets the data after the ops, and keeps it in a table that all modules share. So a
literal reads ahead for its own, and enters it there for xDSL's printer to find.
"""

import re
from dataclasses import dataclass, field
from typing import Any

from xdsl.dialect_interfaces.op_asm import OpAsmDialectInterface
from xdsl.dialects.builtin import Builtin
from xdsl.parser import AttrParser

from torchsmelt.dialects.torch.strings import identifier_or_quoted, unquoted

_ENTRY = re.compile(r'([\w$.]+|"(?:[^"\\\n]|\\.)*+")\s*:\s*"(0x[0-9A-Fa-f]{8,}+)"')
_METADATA = re.compile(r"\{-#\s*(?:dialect|external)_resources\b")


def stored_text(key: str) -> str | None:
    """The hex string of a resource that xDSL's parser has read."""
    table = Builtin.get_interface(OpAsmDialectInterface)
    return table.lookup(key) if table else None


@dataclass
class StockResources:
    parser: AttrParser
    table: OpAsmDialectInterface
    texts: dict[str, str]
    """The hex string of each key."""
    _handles: dict[str, str] = field(default_factory=dict)

    @staticmethod
    def of(parser: Any) -> "StockResources":
        if not hasattr(parser, "torch_resources"):
            text = parser.lexer.input.content
            start = _METADATA.search(text, parser.pos)
            entries = _ENTRY.findall(text, start.end()) if start else []
            texts = {unquoted(key) if key[0] == '"' else key: data for key, data in entries}
            table = parser.ctx.get_dialect("builtin").get_interface(OpAsmDialectInterface)
            parser.torch_resources = resources = StockResources(parser, table, texts)
            # xDSL's own method reads no quoted key, and renames one each time that it is used.
            parser._parse_dialect_resource_handle = lambda *_: identifier_or_quoted(
                resources.parse_key()[1]
            )
        return parser.torch_resources  # type: ignore[no-any-return]

    def parse_key(self) -> tuple[str, str]:
        """The key in the text, and one that no other data in the table has."""
        key = self.parser.parse_identifier_or_str_literal()
        if key not in self._handles:
            handle, data, number = key, self.texts.get(key, ""), 0
            while self.table.lookup(identifier_or_quoted(handle)) not in (None, data):
                handle, number = f"{key}_{number}", number + 1
            if self.table.lookup(identifier_or_quoted(handle)) is None:
                self.table.declare_resource(identifier_or_quoted(handle))
            if data:
                self.table.parse_resource(identifier_or_quoted(handle), data)
            self._handles[key] = handle
        return key, self._handles[key]
