"""xDSL's tokens from one regular expression: faster than its lexer, and linear on bad strings."""

import re

from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Input, Span, Token
from xdsl.utils.mlir_lexer import KIND_BY_PUNCTUATION_SPELLING, MLIRLexer, MLIRTokenKind

SPACE = r"(?:[\s\xa0\ufeff]++|//[^\n]*+)*+"
STRING = r'"(?:[^"\\\n\v\f]++|\\["nt\\]|\\[0-9A-Fa-f]{2})*+"'
SUFFIX = r"(?:[0-9]++|[A-Za-z$._-][\w$.-]*+)"

_PATTERNS = {
    "punctuation": r"->|\.\.\.|\{-#|#-\}|[-:,=<>{}()\[\]+?/*|]",
    "PERCENT_IDENT": f"%{SUFFIX}",
    "BARE_IDENT": r"[A-Za-z_][\w$.]*+",
    "EXCLAMATION_IDENT": f"!{SUFFIX}",
    "FLOAT_LIT": r"[0-9]++\.[0-9]*+(?:[eE][+-]?[0-9]+)?",
    "INTEGER_LIT": r"0x[0-9a-fA-F]{1,64}+(?![0-9a-fA-F])|[0-9]{1,64}+(?![0-9])",
    "STRING_LIT": STRING,
    "AT_IDENT": rf"@(?:[A-Za-z_][\w$.]*+|{STRING})",
    "HASH_IDENT": f"#{SUFFIX}",
    "CARET_IDENT": rf"\^{SUFFIX}",
    "EOF": r"\Z",
    "mistake": r".",
}
_TOKEN = re.compile(f"{SPACE}(?:{'|'.join(f'({p})' for p in _PATTERNS.values())})", re.ASCII)
_KINDS = [None, *(MLIRTokenKind.__members__.get(name) for name in _PATTERNS)]
_PUNCTUATION: dict[str, MLIRTokenKind] = dict(KIND_BY_PUNCTUATION_SPELLING.items())


class LightToken(Token[MLIRTokenKind, str]):
    """A token that makes its span only when asked."""

    text = ""

    def __init__(self, kind: MLIRTokenKind, text: str, start: int, source: Input[str]) -> None:
        self.kind, self.text, self.start, self.source = kind, text, start, source

    @property
    def span(self) -> Span[str]:  # type: ignore[override]
        return Span(self.start, self.start + len(self.text), self.source)


class Lexer(MLIRLexer):
    def lex(self) -> LightToken:
        found = _TOKEN.match(self.input.content, self.pos)
        assert found and found.lastindex
        text, self.pos = found[found.lastindex], found.end()
        kind = _KINDS[found.lastindex] or _PUNCTUATION.get(text)
        if kind is None:
            raise ParseError(Span(self.pos - 1, self.pos, self.input), _complaint(text))
        return LightToken(kind, text, self.pos - len(text), self.input)


def _complaint(character: str) -> str:
    if character == '"':
        return "this string has a bad escape, or does not end on its line"
    if character in "0123456789":
        return "this integer is too long"
    if character in "%!@#^":
        return f"expected a name after '{character}'"
    return f"unexpected character {character!a}"
