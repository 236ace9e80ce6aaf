"""The types of the torch dialect."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Attribute, ParametrizedAttribute, TypeAttribute
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from torchsmelt.dialects.core.caching import lazy
from torchsmelt.dialects.core.dtypes import DTYPE_BY_SPELLING, DType
from torchsmelt.dialects.core.limits import MAX_RANK
from torchsmelt.dialects.torch.strings import quoted

StaticShape = tuple[int | None, ...]

_DTYPE = re.compile(r"complex\s*<\s*\w+\s*>|[!\w.]+")


@dataclass(frozen=True)
class PlainAttribute(ParametrizedAttribute):
    """An attribute whose fields are Python values. To xDSL it has one parameter, its `text`."""

    @lazy
    def text(self) -> str:
        """What follows the attribute's name."""
        return ""

    @classmethod
    def parse(cls, parser: AttrParser) -> Self:
        return cls()

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        return [cls.parse(parser)]

    @classmethod
    def new(cls, params: Sequence[Any]) -> Self:
        parsed: Self = params[0]
        return parsed

    @property
    def parameters(self) -> tuple[Attribute, ...]:
        return (StringAttr(self.text),)

    def print_parameters(self, printer: Printer) -> None:
        printer.print_string(self.text)

    def __post_init__(self) -> None:
        pass


@dataclass(frozen=True)
class TorchType(PlainAttribute, TypeAttribute):
    def __str__(self) -> str:
        return f"!{self.name}{self.text}"


@dataclass(frozen=True)
class SparseEncoding(PlainAttribute):
    """How a sparse tensor is stored. Nothing here reads it, so it is kept as text."""

    name = "sparse_tensor.encoding"
    fields: str

    @lazy
    def text(self) -> str:
        return f"<{{ {self.fields} }}>"

    @classmethod
    def parse(cls, parser: AttrParser) -> Self:
        if parser._current_token.text != "<":
            parser.raise_error("expected '<' after #sparse_tensor.encoding")
        fields = " ".join(parser._parse_dialect_symbol_body().strip().strip("{}").split())
        return cls(re.sub(r"\s*,\s*", ", ", fields).replace("( ", "(").replace(" )", ")"))


@dataclass(frozen=True)
class TensorType(TorchType):
    """A tensor of either kind. None stands for an unknown rank, size or dtype."""

    shape: StaticShape | None = None
    dtype: DType | None = None
    encoding: SparseEncoding | None = None

    @lazy
    def text(self) -> str:
        if self.shape is None and self.dtype is None and self.encoding is None:
            return ""
        sizes = ",".join("?" if size is None else str(size) for size in self.shape or ())
        parts = ["*" if self.shape is None else f"[{sizes}]", str(self.dtype or "unk")]
        return f"<{','.join(parts + [str(self.encoding)] * (self.encoding is not None))}>"

    @classmethod
    def parse(cls, parser: AttrParser) -> Self:
        if not parser.parse_optional_characters("<"):
            return cls()
        shape = None
        if not parser.parse_optional_characters("*"):
            brackets = parser.Delimiter.SQUARE
            shape = tuple(parser.parse_list(brackets, lambda: _parse_size(parser)))
            if len(shape) > MAX_RANK:
                parser.raise_error(f"a tensor may have {MAX_RANK} dimensions, not {len(shape)}")
        parser.parse_characters(",")
        dtype, encoding = _parse_dtype(parser), None
        if parser.parse_optional_characters(","):
            position = parser.pos
            if not isinstance(third := parser.parse_attribute(), SparseEncoding):
                parser.raise_error("expected a #sparse_tensor.encoding", position)
            encoding = third
        parser.parse_characters(">")
        return cls(shape, dtype, encoding)


class ValueTensorType(TensorType):
    """A tensor that never changes."""

    name = "torch.vtensor"


class NonValueTensorType(TensorType):
    """A tensor as Python has it: it may be mutated, and may share memory with others."""

    name = "torch.tensor"


@dataclass(frozen=True)
class ContainerType(TorchType):
    """A type made of others. Its constructor takes them one after another."""

    elements: tuple[Attribute, ...]
    arity: ClassVar[int | None] = None

    def __init__(self, *elements: Attribute) -> None:
        object.__setattr__(self, "elements", elements)

    @property
    def element(self) -> Attribute:
        return self.elements[-1]

    @lazy
    def text(self) -> str:
        return f"<{', '.join(str(element).removeprefix('!torch.') for element in self.elements)}>"

    @classmethod
    def parse(cls, parser: AttrParser) -> Self:
        position = parser.pos
        elements = parser.parse_list(parser.Delimiter.ANGLE, lambda: _parse_element(parser))
        if cls.arity not in (None, len(elements)):
            message = f"!{cls.name} takes {cls.arity} element types, not {len(elements)}"
            parser.raise_error(message, position)
        return cls(*elements)


class ListType(ContainerType):
    name, arity = "torch.list", 1


class OptionalType(ContainerType):
    name, arity = "torch.optional", 1


class DictType(ContainerType):
    name, arity = "torch.dict", 2


class TupleType(ContainerType):
    name = "torch.tuple"


class UnionType(ContainerType):
    name = "torch.union"


@dataclass(frozen=True)
class NnModuleType(TorchType):
    name = "torch.nn.Module"
    class_name: str

    @lazy
    def text(self) -> str:
        return f"<{quoted(self.class_name)}>"

    @classmethod
    def parse(cls, parser: AttrParser) -> Self:
        with parser.in_angle_brackets():
            return cls(parser.parse_str_literal())


def _simple(name: str) -> TorchType:
    kind: type[TorchType] = type(name, (TorchType,), {"name": f"torch.{name}"})
    return kind()


ANY = _simple("any")
BOOL = _simple("bool")
DEVICE = _simple("Device")
FLOAT = _simple("float")
GENERATOR = _simple("Generator")
INT = _simple("int")
LINEAR_PARAMS = _simple("LinearParams")
NONE = _simple("none")
NUMBER = _simple("number")
STR = _simple("str")
_QUANTIZED = [_simple(dtype.name) for dtype in DType if dtype.kind == "quantized"]
_SIMPLE = [ANY, BOOL, DEVICE, FLOAT, GENERATOR, INT, LINEAR_PARAMS, NONE, NUMBER, STR, *_QUANTIZED]

_CLASSES: list[type[TorchType]] = [ValueTensorType, NonValueTensorType, NnModuleType]
_CLASSES += [*ContainerType.__subclasses__(), *(type(simple) for simple in _SIMPLE)]
TYPES = {kind.name: kind for kind in _CLASSES}


def is_subtype(narrow: Attribute, wide: Attribute) -> bool:
    """Whether every value of type `narrow` is also one of type `wide`."""
    if narrow == wide or wide == ANY:
        return True
    if isinstance(narrow, UnionType | OptionalType):
        return all(is_subtype(choice, wide) for choice in _choices(narrow))
    if isinstance(wide, UnionType | OptionalType):
        return any(is_subtype(narrow, choice) for choice in _choices(wide))
    if wide == NUMBER:
        return narrow in (INT, FLOAT, BOOL)
    if type(narrow) is not type(wide):
        return False
    if isinstance(narrow, TensorType) and isinstance(wide, TensorType):
        if wide.dtype not in (None, narrow.dtype):
            return False
        if wide.shape is None or narrow.shape is None:
            return wide.shape is None
        pairs = zip(narrow.shape, wide.shape, strict=True)
        return len(narrow.shape) == len(wide.shape) and all(w in (None, n) for n, w in pairs)
    if isinstance(narrow, TupleType) and isinstance(wide, TupleType):
        same_length = len(narrow.elements) == len(wide.elements)
        return same_length and all(map(is_subtype, narrow.elements, wide.elements))
    return False


def are_compatible(left: TensorType, right: TensorType) -> bool:
    """Whether one tensor could have both types' sizes and dtypes."""
    if left.dtype and right.dtype and left.dtype is not right.dtype:
        return False
    if left.shape is None or right.shape is None:
        return True
    pairs = zip(left.shape, right.shape, strict=True)
    return len(left.shape) == len(right.shape) and all(a == b or None in (a, b) for a, b in pairs)


def _choices(union: ContainerType) -> tuple[Attribute, ...]:
    return (*union.elements, NONE) if isinstance(union, OptionalType) else union.elements


def _parse_size(parser: AttrParser) -> int | None:
    if parser.parse_optional_characters("?"):
        return None
    position = parser.pos
    size = parser.parse_optional_integer(allow_boolean=False)
    if size is None or not -1 <= size < 2**63:
        parser.raise_error("expected '?' or a size between 0 and 2**63 - 1", position)
    return None if size == -1 else size


def _parse_dtype(parser: AttrParser) -> DType | None:
    found = _DTYPE.match(parser.lexer.input.content, parser.pos)
    spelling = "".join(found[0].split()) if found else ""
    if found is None or (spelling != "unk" and spelling not in DTYPE_BY_SPELLING):
        hint = f"; write s{spelling}" if f"s{spelling}" in DTYPE_BY_SPELLING else ""
        parser.raise_error(f"expected a dtype such as f32, si64, i1 or unk{hint}")
    parser._resume_from(found.end())
    return DTYPE_BY_SPELLING.get(spelling)


def _parse_element(parser: AttrParser) -> Attribute:
    """A type inside a container, where it is written without `!torch.`."""
    position, name = parser.pos, parser._current_token.text
    name = "torch." + name.removeprefix("!torch.")
    if name not in TYPES:
        parser.raise_error("expected a torch type, such as int or vtensor", position)
    parser._consume_token()
    element: Attribute = parser._parse_dialect_type_or_attribute_body(name, True, False, None)
    return element
