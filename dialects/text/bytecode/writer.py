"""IR to bytecode.

Properties are written among the attributes, and most attributes as text. Every MLIR reads that,
whereas the binary layouts of both change from one release to the next.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, TypeVar

from xdsl.dialects import builtin
from xdsl.dialects.builtin import UNKNOWN_LOC, ModuleOp, NoneAttr, StringAttr, UnregisteredOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.traits import IsolatedFromAbove

from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.text.bytecode.encoding import (
    BLOB,
    IS_ALIGNED,
    MAGIC,
    PADDING,
    FormatVersion,
    OpPart,
    SectionId,
    counted,
    varints,
)
from torchsmelt.dialects.text.bytecode.encoding import AttributeCode as Code
from torchsmelt.dialects.text.bytecode.properties import property_names
from torchsmelt.dialects.text.printing.printer import ModulePrinter, PrintOptions
from torchsmelt.dialects.torch.literals import ELIDED, TensorLiteral

K = TypeVar("K")

_PRODUCER = b"torchsmelt\0"
_MAX_ALIGNMENT = 16
"""MLIR refuses a wider one in a pipe or a small file, whose bytes it does not align further."""


class _Encoded(NamedTuple):
    """Some bytes, and then a literal's, which are fetched only as they are written."""

    head: bytes
    literal: TensorLiteral | None = None
    is_binary: bool = True

    @property
    def length(self) -> int:
        return len(self.head) + (_byte_count(self.literal) if self.literal else 0)


class _Indices(dict[K, int]):
    """Numbers its keys in the order of their first use."""

    def __missing__(self, key: K) -> int:
        return self.setdefault(key, len(self))


class BytecodeWriter:
    def __init__(self) -> None:
        self.strings, self.op_names = _Indices[str](), _Indices[str]()
        self.attributes, self.types = _Indices[_Encoded](), _Indices[_Encoded]()
        self.property_lists, self.resource_keys = _Indices[int](), _Indices[str]()
        self._printer = ModulePrinter(ModuleOp([]), PrintOptions(local_scope=True))
        self._attribute_indices: dict[int, tuple[Attribute, int]] = {}
        self._type_indices: dict[Attribute, int] = {}
        self._values: dict[SSAValue, int] = {}
        self._blocks: dict[Block, int] = {}

    def file(self, module: Operation, with_data: bool) -> Iterator[bytes | memoryview]:
        """The file in pieces. Unless `with_data`, resources have only their names."""
        ir = varints(1 << 1) + self._op(module, 0)
        entries = [*self.attributes, *self.types]
        sizes = varints(len(self.attributes), len(self.types))
        for table in filter(None, (self.attributes, self.types)):
            sizes += varints(0) + counted([entry.length << 1 | entry.is_binary for entry in table])
        lists = [varints(index) for index in self.property_lists]
        resource_sizes, blobs, alignment = self._resources(with_data)
        sections = {
            SectionId.DIALECTS: self._dialects(),
            SectionId.ATTRIBUTE_SIZES: sizes,
            SectionId.IR: ir,
            SectionId.PROPERTIES: varints(len(lists))
            + b"".join(varints(len(entry)) + entry for entry in lists),
            SectionId.RESOURCE_SIZES: resource_sizes,
            SectionId.STRINGS: self._strings(),
        }
        head = MAGIC + varints(max(FormatVersion)) + _PRODUCER
        head += b"".join(_section(number, data) for number, data in sections.items())
        head += bytes([SectionId.RESOURCES | IS_ALIGNED]) + varints(_length(blobs), alignment)
        yield head + PADDING * (-len(head) % alignment)
        yield from _pieces(blobs)
        yield bytes([SectionId.ATTRIBUTES]) + varints(_length(entries))
        yield from _pieces(entries)

    def _strings(self) -> bytes:
        encoded = [_terminated(string) for string in self.strings]
        return counted([len(string) for string in reversed(encoded)]) + b"".join(encoded)

    def _dialects(self) -> bytes:
        """No op is marked as registered, as none has its properties in a layout of its own."""
        dialects, groups = _Indices[str](builtin=0), b""
        for name in self.op_names:
            dialect, _, short_name = name.partition(".")
            groups += varints(dialects[dialect], 1, self.strings[short_name] << 1)
        names = counted([self.strings[dialect] << 1 for dialect in dialects])
        return names + varints(len(self.op_names)) + groups

    def _resources(self, with_data: bool) -> tuple[bytes, list[_Encoded], int]:
        """The section of their keys and sizes, their data, and the alignment that it needs."""
        literals = self._printer.resources
        keys = dict.fromkeys([*self.resource_keys, *literals])
        sizes, blobs, widest, offset = [varints(0, 0, len(keys))], [], 1, 0
        for key in keys:
            blob = _Encoded(b"")
            if with_data and (literal := literals.get(key)):
                alignment = min(literal.alignment or literal.dtype.itemsize, _MAX_ALIGNMENT)
                header = varints(alignment, _byte_count(literal))
                blob = _Encoded(header + PADDING * (-(offset + len(header)) % alignment), literal)
                widest, offset = max(widest, alignment), offset + blob.length
            sizes.append(varints(self.strings[key], blob.length) + bytes([BLOB]))
            blobs.append(blob)
        return b"".join(sizes) if keys else varints(0), blobs, widest

    def _op(self, op: Operation, first_free: int) -> bytes:
        """`first_free` is the number for the first value of its regions."""
        name, attributes, known = op.name, dict(op.attributes), property_names(type(op))
        if isinstance(op, UnregisteredOp):
            name = op.op_name.data
            del attributes["op_name__"]
        apart: dict[str, Attribute] = {}
        for key, value in op.properties.items():
            (attributes if key in known and key not in attributes else apart)[key] = value
        parts = {}
        if attributes:
            parts[OpPart.ATTRIBUTES] = varints(self._dictionary(attributes))
        if apart:
            parts[OpPart.PROPERTIES] = varints(self.property_lists[self._dictionary(apart)])
        if op.results:
            parts[OpPart.RESULTS] = counted([self._type(result.type) for result in op.results])
        if op._operands:
            parts[OpPart.OPERANDS] = counted([self._values[value] for value in op._operands])
        if op._successors:
            parts[OpPart.SUCCESSORS] = counted([self._blocks[block] for block in op._successors])
        if op.regions:
            is_isolated = op.has_trait(IsolatedFromAbove, value_if_unregistered=False)
            body = b"".join(self._region(r, 0 if is_isolated else first_free) for r in op.regions)
            body = _section(SectionId.IR, body) if is_isolated else body
            parts[OpPart.REGIONS] = varints(len(op.regions) << 1 | is_isolated) + body
        head = varints(self.op_names[name]) + bytes([sum(parts)])
        return b"".join([head, varints(self._attribute(op.location)), *parts.values()])

    def _region(self, region: Region, first: int) -> bytes:
        blocks = list(region.blocks)
        values: list[SSAValue] = []
        for position, block in enumerate(blocks):
            self._blocks[block] = position
            values += [*block.args, *(result for op in block.ops for result in op.results)]
        self._values.update((value, number) for number, value in enumerate(values, first))
        pieces = [varints(len(blocks), len(values)) if blocks else varints(0)]
        for block in blocks:
            pieces.append(varints(len(block.ops) << 1 | bool(block.args)))
            if block.args:
                pieces.append(varints(len(block.args)))
                for value in block.args:
                    kind, location = self._type(value.type), self._attribute(value.location)
                    pieces.append(varints(kind << 1 | 1, location))
                pieces.append(b"\0")  # No order of uses follows.
            pieces += [self._op(op, first + len(values)) for op in block.ops]
        return b"".join(pieces)

    def _type(self, kind: Attribute) -> int:
        if kind not in self._type_indices:
            self._type_indices[kind] = self.types[_as_text(self._printer.spell(kind))]
        return self._type_indices[kind]

    def _attribute(self, attribute: Attribute) -> int:
        """Looked up by identity, since hashing a location walks all those inside it."""
        if id(attribute) not in self._attribute_indices:
            index = self.attributes[self._encode(attribute)]
            self._attribute_indices[id(attribute)] = attribute, index
        return self._attribute_indices[id(attribute)][1]

    def _dictionary(self, entries: Mapping[str, Attribute]) -> int:
        return self.attributes[self._encode_dictionary(entries)]

    def _encode_dictionary(self, entries: Mapping[str, Attribute]) -> _Encoded:
        numbers = []
        for key in sorted(entries):
            numbers.append(self.attributes[self._encode(StringAttr(key))])
            numbers.append(self._attribute(entries[key]))
        return _binary(Code.DICTIONARY, len(entries), *numbers)

    def _encode(self, attribute: Attribute) -> _Encoded:
        index = self._attribute
        match attribute:
            case builtin.FileLineColLoc(filename=name, line=line, column=column):
                return _binary(Code.FILE_LOCATION, index(name), line.data, column.data)
            case builtin.NameLoc(desc=name, location=place):
                inner = UNKNOWN_LOC if isinstance(place, NoneAttr) else place
                return _binary(Code.NAME_LOCATION, index(name), index(inner))
            case builtin.CallSiteLoc(callee=callee, caller=caller):
                return _binary(Code.CALL_SITE, index(callee), index(caller))
            case builtin.FusedLoc(locations=builtin.ArrayAttr(data=places), metadata=metadata):
                if isinstance(metadata, NoneAttr):
                    return _binary(Code.FUSED_LOCATION, len(places), *map(index, places))
                numbers = map(index, [*places, metadata])
                return _binary(Code.FUSED_WITH_METADATA, len(places), *numbers)
            case StringAttr():
                return _binary(Code.STRING, self.strings[attribute.data])
            case builtin.ArrayAttr():
                return _binary(Code.ARRAY, len(attribute), *map(index, attribute.data))
            case builtin.DictionaryAttr():
                return self._encode_dictionary(attribute.data)
            case TensorLiteral():
                return self._encode_literal(attribute)
        return _as_text(self._printer.spell(attribute))

    def _encode_literal(self, literal: TensorLiteral) -> _Encoded:
        kind = self.types[_as_text(literal.type_text)]
        if literal.key is not None or literal.array is None:
            key = self._printer.resource_key(literal, literal.key or ELIDED)
            return _binary(Code.DENSE_RESOURCE, kind, self.resource_keys[key])
        if literal.dtype is DType.bool:
            import numpy as np

            bits = literal.array.flat[:1].repeat(8) if literal.is_splat else literal.array
            data = np.packbits(bits, bitorder="little").tobytes()
        elif literal.is_splat:
            data = literal.array.flat[:1].tobytes()
        else:
            return _Encoded(varints(Code.DENSE_ELEMENTS, kind, _byte_count(literal)), literal)
        return _Encoded(varints(Code.DENSE_ELEMENTS, kind, len(data)) + data)


def _binary(*numbers: int) -> _Encoded:
    return _Encoded(varints(*numbers))


def _as_text(text: str) -> _Encoded:
    return _Encoded(_terminated(text), is_binary=False)


def _terminated(text: str) -> bytes:
    return text.encode(errors="surrogateescape") + b"\0"


def _byte_count(literal: TensorLiteral) -> int:
    return literal.size * literal.dtype.itemsize


def _length(items: Iterable[_Encoded]) -> int:
    return sum(item.length for item in items)


def _pieces(items: Iterable[_Encoded]) -> Iterator[bytes | memoryview]:
    for item in items:
        yield item.head
        yield from item.literal.chunks() if item.literal else ()


def _section(number: SectionId, data: bytes) -> bytes:
    return bytes([number]) + varints(len(data)) + data
