"""Reading `dense<...>` and `dense_resource<...>`, in our parser or in xDSL's own."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import (
    BytesAttr,
    DenseIntOrFPElementsAttr,
    DenseResourceAttr,
    IndexType,
    MemRefType,
    TensorType,
    VectorType,
)
from xdsl.ir import Attribute
from xdsl.parser import AttrParser, Parser

from torchsmelt.dialects.core.dtypes import DTYPE_BY_SPELLING, DType
from torchsmelt.dialects.core.limits import MAX_LITERAL_ELEMENTS, MAX_RANK
from torchsmelt.dialects.torch.literals import ELIDED, TensorLiteral
from torchsmelt.dialects.torch.literals.dense import can_store, read_elements, view_bytes

_MAX_FOREIGN_ELEMENTS = 1 << 20
_TENSOR = re.compile(r"tensor<((?:[1-9][0-9]{0,17}x)*)(\w+)>")
_ELEMENTS = re.compile(r'<\s*(?:"0x([^"\n]*)"\s*|([^<>"]*))>')


class Blob(NamedTuple):
    """The data of a resource. One from a weights file also says what it holds."""

    data: Any
    alignment: int | None = None
    shape: tuple[int, ...] | None = None
    dtype: DType | None = None


@dataclass
class Blobs:
    """The data that was taken out of a text before parsing, or that lies beside it."""

    resources: dict[str, Blob] = field(default_factory=dict)
    strings: dict[int, memoryview] = field(default_factory=dict)
    """Long hex strings, by the position of the empty `"0x"` that stands in for each."""
    weights_file: str | None = None
    literals: dict[tuple[object, ...], TensorLiteral] = field(default_factory=dict)
    external: dict[tuple[str, ...], str] = field(default_factory=dict)
    """The strings of the text's `external_resources`, by their owner and key."""


def parse_literal(parser: AttrParser) -> Attribute | None:
    """A `TensorLiteral`, or xDSL's attribute if the type is not a tensor of a torch dtype."""
    start, blobs = parser._current_token.span, getattr(parser, "blobs", None)
    try:
        if parser.parse_optional_keyword("dense"):
            return _parse_dense(parser, blobs.strings if blobs else {})
        if parser.parse_optional_keyword("dense_resource"):
            return _parse_resource(parser, blobs) if blobs else _parse_stock_resource(parser)
    except ValueError as error:
        parser.raise_error(f"bad literal: {error}", start)
    return None


def adopted(attribute: Attribute) -> Attribute:
    """A `TensorLiteral` for one that xDSL's parser has read as its own. Anything else stays."""
    kind = getattr(attribute, "type", None)
    if not isinstance(kind, TensorType) or kind.element_type == IndexType():
        return attribute
    spelling, literal = str(kind.element_type), None
    if isinstance(attribute, DenseIntOrFPElementsAttr):
        literal = from_xdsl(attribute)
    elif isinstance(attribute, DenseResourceAttr) and (dtype := _dtype(spelling)):
        from torchsmelt.dialects.torch.literals.stock import stored_text

        key, shape = attribute.resource_handle.data, kind.get_shape()
        blob = _from_hex(stored_text(key))
        array = blob and view_bytes(blob.data, shape, dtype, splat=False)
        literal = TensorLiteral(shape, dtype, array, key, blob and blob.alignment)
    return replace(literal, is_signless=_is_signless(spelling)) if literal else attribute


def _from_hex(text: str | None) -> Blob | None:
    data = bytes.fromhex(text[2:]) if text else b""
    return Blob(data[4:], int.from_bytes(data[:4], "little")) if data else None


def from_xdsl(attribute: DenseIntOrFPElementsAttr) -> TensorLiteral | None:
    """The same elements, if they are of a dtype that we know."""
    if (dtype := _dtype(str(attribute.get_element_type()))) is None:
        return None
    shape = tuple(attribute.get_shape())
    return TensorLiteral.of(view_bytes(attribute.data.data, shape, dtype, splat=False))


def for_memref(attribute: Attribute) -> Attribute:
    """xDSL's own form of a dense literal, which is all that its `memref.global` accepts."""
    if not isinstance(attribute, TensorLiteral) or attribute.array is None or attribute.key:
        return attribute
    return _foreign(Parser(Context(), attribute.type_text).parse_type(), attribute.array)


def _foreign(kind: Any, array: Any) -> Attribute:
    if array.size > _MAX_FOREIGN_ELEMENTS:
        raise ValueError(f"a {kind} may have {_MAX_FOREIGN_ELEMENTS} elements at most")
    return DenseIntOrFPElementsAttr(kind, BytesAttr(array.tobytes()))


def _parse_dense(parser: AttrParser, strings: Mapping[int, memoryview]) -> Attribute:
    found = _ELEMENTS.match(parser.lexer.input.content, parser.pos)
    if found is None:
        raise ValueError("expected elements or a hex string between '<' and '>'")
    parser._resume_from(found.end())
    shape, spelling, foreign = _parse_type(parser)
    if (dtype := _dtype(spelling)) is None:
        raise ValueError(f"elements of type {spelling} are not supported")
    if found[1] is None:
        array = read_elements(found[2], shape, dtype, _is_signless(spelling))
    else:
        data = strings.get(found.start(1) - 3) or bytes.fromhex(found[1])
        array = view_bytes(data, shape, dtype, splat=True)
    if foreign is None:
        return replace(TensorLiteral.of(array), is_signless=_is_signless(spelling))
    return _foreign(foreign, array)


def _parse_resource(parser: AttrParser, blobs: Blobs) -> Attribute:
    with parser.in_angle_brackets():
        key = parser.parse_identifier_or_str_literal()
    return _resource(parser, key, blobs)


def _resource(parser: AttrParser, key: str, blobs: Blobs) -> Attribute:
    shape, spelling, foreign = _parse_type(parser)
    if foreign is not None or (dtype := _dtype(spelling)) is None:
        raise ValueError(f"a resource must be a tensor of a torch dtype, not of {spelling}")
    if key == ELIDED or (blob := blobs.resources.get(key)) is None:
        if key != ELIDED and blobs.weights_file:
            raise ValueError(f"{blobs.weights_file} holds no tensor named {key}")
        return TensorLiteral(shape, dtype, None, key, None, _is_signless(spelling))
    if blob.shape not in (None, shape) or blob.dtype not in (None, dtype):
        raise ValueError(
            f"the weights file holds {key} as {list(blob.shape or ())} of {blob.dtype}"
        )
    if (key, shape, spelling) not in blobs.literals:
        array = view_bytes(blob.data, shape, dtype, splat=False)
        array.flags.writeable = False
        blobs.literals[key, shape, spelling] = TensorLiteral(
            shape, dtype, array, key, blob.alignment, _is_signless(spelling)
        )
    return blobs.literals[key, shape, spelling]


def _parse_stock_resource(parser: AttrParser) -> Attribute:
    from torchsmelt.dialects.torch.literals.stock import StockResources

    resources = StockResources.of(parser)
    with parser.in_angle_brackets():
        key, handle = resources.parse_key()
    blob = _from_hex(resources.texts.get(key))
    blobs = Blobs({handle: blob} if blob else {})
    return _resource(parser, ELIDED if key == ELIDED else handle, blobs)


def _is_signless(spelling: str) -> bool:
    return spelling[0] == "i" and spelling != "i1"


def _dtype(spelling: str) -> DType | None:
    dtype = DTYPE_BY_SPELLING.get("s" * _is_signless(spelling) + spelling.replace("index", "i64"))
    return dtype if dtype and can_store(dtype) else None


def _parse_type(parser: AttrParser) -> tuple[tuple[int, ...], str, Any]:
    """The shape, the element's spelling, and xDSL's type if a `TensorLiteral` cannot have it."""
    parser.parse_characters(":")
    kind, is_for_xdsl = None, parser._parser_state.dialect_stack[-1] == "memref"
    found = _TENSOR.match(parser.lexer.input.content, parser.pos)
    if found and _dtype(found[2]) and found[2] != "index" and not is_for_xdsl:
        shape, spelling = tuple(map(int, found[1].split("x")[:-1])), found[2]
        parser._resume_from(found.end())
    else:
        kind = parser.parse_type()
        if not isinstance(kind, TensorType | VectorType | MemRefType):
            raise ValueError(f"expected a ranked tensor type, got {kind}")
        shape, spelling = kind.get_shape(), str(kind.get_element_type())
    if len(shape) > MAX_RANK or min(shape, default=0) < 0:
        raise ValueError(f"the shape must be static, with {MAX_RANK} dimensions at most")
    if math.prod(size or 1 for size in shape) > MAX_LITERAL_ELEMENTS:
        raise ValueError(f"a literal may have {MAX_LITERAL_ELEMENTS} elements at most")
    is_ours = (
        spelling != "index" and (kind is None or isinstance(kind, TensorType)) and not is_for_xdsl
    )
    return shape, spelling, None if is_ours else kind
