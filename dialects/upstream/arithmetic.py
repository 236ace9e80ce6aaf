"""xDSL's `arith` and `math` dialects, with the ops that they lack and constants that are ours."""

from __future__ import annotations

from typing import Self

from xdsl.dialects import arith, math
from xdsl.dialects.builtin import TensorType, i1
from xdsl.ir import Attribute, Dialect
from xdsl.parser import Parser

from torchsmelt.dialects.syntax import Parts
from torchsmelt.dialects.torch.literals import TensorLiteral
from torchsmelt.dialects.upstream.forms import OpForm, require, tabled_ops


class LiteralConstantOp(arith.ConstantOp):
    """`arith.constant`, which may hold a `TensorLiteral`, and so a weight that is not copied."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes, value = parser.parse_optional_attr_dict(), parser.parse_attribute()
        kind: Attribute | None = getattr(value, "type", None)
        if isinstance(value, TensorLiteral):
            kind = TensorType(Parser(parser.ctx, value.element_text).parse_type(), value.shape)
        if kind is None:
            parser.raise_error("expected a number or a tensor")
        return cls.create(properties={"value": value}, attributes=attributes, result_types=[kind])

    def verify_(self) -> None:
        if not isinstance(value := self.properties.get("value"), TensorLiteral):
            return super().verify_()
        types = [str(kind) for kind in self.result_types]
        fits = types == [value.type_text] and not (self.operands or self.regions)
        require(fits, f"expected only a result, of type {value.type_text}")


def _like_operands(name: str, parts: Parts) -> None:
    parts.result_types = [parts.values[0].type]


def _truths(name: str, parts: Parts) -> None:
    kind = parts.values[0].type
    is_tensor = isinstance(kind, TensorType)
    parts.result_types.append(TensorType(i1, kind.shape) if is_tensor else i1)  # type: ignore[attr-defined]


_UNARY = " {operand}{attributes} : {type}"
_ARITH = {
    "remf": OpForm(" {operand}, {value}{attributes} : {type}", 2, complete=_like_operands),
    "index_castui": OpForm(_UNARY + " to {results}", 1),
}
_MATH = {
    "erfc": OpForm(_UNARY, 1, complete=_like_operands),
    **dict.fromkeys(("isnan", "isinf", "isfinite"), OpForm(_UNARY, 1, complete=_truths)),
}

_STOCK = [op for op in arith.Arith.operations if op is not arith.ConstantOp]
ARITH = Dialect(
    "arith", [LiteralConstantOp, *_STOCK, *tabled_ops("arith", _ARITH)], [*arith.Arith.attributes]
)
MATH = Dialect("math", [*math.Math.operations, *tabled_ops("math", _MATH)])
