"""Bytecode to IR. The data of a literal stays a view of the file."""

from __future__ import annotations

from functools import partial
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import UNKNOWN_LOC, DictionaryAttr, LocationAttr, ModuleOp, NoneType
from xdsl.ir import Attribute, Block, BlockArgument, Operation, Region, SSAValue
from xdsl.parser import ForwardDeclaredValue
from xdsl.utils.exceptions import ParseError

from torchsmelt.dialects.core.limits import MAX_BLOCKS, MAX_NESTING, MAX_OPS
from torchsmelt.dialects.diagnostics import CompileError, Diagnostic, file_location
from torchsmelt.dialects.text.bytecode.attributes import AttributeTable, TableEntry
from torchsmelt.dialects.text.bytecode.encoding import (
    BLOB,
    MAGIC,
    ByteCursor,
    DamageError,
    FormatVersion,
    OpPart,
    SectionId,
    UnreadableError,
)
from torchsmelt.dialects.text.bytecode.properties import property_names, read_properties
from torchsmelt.dialects.text.file_kinds import Contents
from torchsmelt.dialects.text.parsing.modules import find_op_class, in_torch_mlir_form
from torchsmelt.dialects.torch.literals.parsing import Blob, Blobs, for_memref

_LONGEST_PRODUCER = 4096
_REQUIRED = [section for section in SectionId if section <= SectionId.IR]
_AS_TEXT = "the tool that wrote it can turn it into text, with --mlir-print-op-generic"


def read_bytecode(context: Context, contents: Contents, name: str, blobs: Blobs) -> ModuleOp:
    """The module, not yet verified. `blobs` gains the resources that the file holds."""
    notes = []
    try:
        return _BytecodeReader(context, memoryview(contents), name, blobs).read_module()
    except (CompileError, MemoryError):
        raise
    except UnreadableError as error:
        message, notes = f"cannot read the bytecode in {name}: {error}", [_AS_TEXT]
    except ParseError as error:
        message = f"cannot read the bytecode in {name}: {error.msg}"
        notes = [f"that is in {error.span.input.content[:200]}"]
    except Exception as error:  # xDSL's attributes and ops refuse with errors of every class.
        message = f"{name} is damaged or cut short: {str(error)[:200]}"
    raise CompileError(Diagnostic(message, notes=notes))


class _Numbering:
    """The values in reach, by number. Each region's come after all those of the one around it."""

    def __init__(self) -> None:
        self.values: dict[int, SSAValue] = {}
        self.next = self.end = 0

    def use(self, cursor: ByteCursor) -> SSAValue:
        if (number := cursor.number()) not in self.values:
            if number >= self.end:
                raise cursor.damage(f"there is no value {number}")
            self.values[number] = ForwardDeclaredValue(NoneType())
        return self.values[number]

    def define(self, value: SSAValue) -> None:
        if (placeholder := self.values.get(self.next)) is not None:
            placeholder.replace_all_uses_with(value)
        self.values[self.next] = value
        self.next += 1


class _BytecodeReader:
    def __init__(self, context: Context, data: memoryview, name: str, blobs: Blobs) -> None:
        self.context, self.name = context, name
        file = ByteCursor(data, len(MAGIC), len(data))
        self.version = file.number()
        if self.version > max(FormatVersion):
            newest = max(FormatVersion).value
            raise UnreadableError(f"its version is {self.version}, and we read up to {newest}")
        file.take(bytes(data[file.position :][:_LONGEST_PRODUCER]).find(0) + 1 or len(data))
        self.sections = _read_sections(file)
        self.strings = _read_strings(self.sections[SectionId.STRINGS])
        self.dialects: list[str] = []
        self.op_names: list[tuple[str, int]] = []
        self._read_dialects(self.sections[SectionId.DIALECTS])
        keys = self._read_resources(blobs) if SectionId.RESOURCE_SIZES in self.sections else []
        self.table = AttributeTable(context, self._read_entries(), self.strings, keys, blobs)
        self.property_lists: list[ByteCursor] = []
        if lists := self.sections.get(SectionId.PROPERTIES):
            self.property_lists = lists.repeat(lambda: lists.part(lists.number()))
        self._classes: dict[str, type[Operation]] = {}
        self._properties: dict[tuple[str, ByteCursor], dict[str, Attribute]] = {}
        self._op_count = self._depth = 0

    def _read_dialects(self, cursor: ByteCursor) -> None:
        def name(since: FormatVersion) -> tuple[str, int]:
            index, flag = cursor.flagged() if self.version >= since else (cursor.number(), 0)
            return cursor.pick(self.strings, "string", index), flag

        for _ in range(cursor.number()):
            dialect, has_version = name(FormatVersion.DIALECT_VERSIONS)
            self.dialects.append(dialect)
            if has_version:
                cursor.section()
        if self.version >= FormatVersion.OPTIONAL_LOCATIONS:
            cursor.number()  # How many names follow.
        while cursor.remaining:
            dialect = cursor.pick(self.dialects, "dialect")
            names = cursor.repeat(partial(name, FormatVersion.PROPERTIES))
            self.op_names += [(f"{dialect}.{op}", was_registered) for op, was_registered in names]

    def _read_resources(self, blobs: Blobs) -> list[str]:
        """The keys by which literals name their data. Only `builtin`'s resources are kept."""
        sizes, data = self.sections[SectionId.RESOURCE_SIZES], self.sections[SectionId.RESOURCES]
        keys, external_groups = [], sizes.number()
        while sizes.remaining:
            is_external, external_groups = external_groups > 0, external_groups - 1
            owner = sizes.pick(self.strings if is_external else self.dialects, "owner")
            for _ in range(sizes.number()):
                key, entry = sizes.pick(self.strings, "string"), data.part(sizes.number())
                is_weight = sizes.byte() == BLOB and owner == "builtin" and not is_external
                keys += [key] * (not is_external)
                if is_weight and entry.remaining:
                    alignment, length = entry.number(), entry.number()
                    entry.align(alignment)
                    if alignment >> 32 or length != entry.remaining:
                        raise entry.damage(f"the header of {key} does not fit its data")
                    blobs.resources[key] = Blob(entry.take(length), alignment)
        data.finish("the resources")
        return keys

    def _read_entries(self) -> list[TableEntry]:
        sizes, data = self.sections[SectionId.ATTRIBUTE_SIZES], self.sections[SectionId.ATTRIBUTES]
        attribute_count, type_count = sizes.number(), sizes.number()
        entries: list[TableEntry] = []
        while sizes.remaining:
            dialect = sizes.pick(self.dialects, "dialect")
            for length, is_binary in sizes.repeat(sizes.flagged):
                is_type = len(entries) >= attribute_count
                entries.append(TableEntry(dialect, data.part(length), not is_binary, is_type))
        if len(entries) != attribute_count + type_count:
            raise sizes.damage("the attributes and types are not as many as declared")
        return entries

    def read_module(self) -> ModuleOp:
        cursor, block, numbering = self.sections[SectionId.IR], Block(), _Numbering()
        self._read_block(cursor, block, [], numbering)
        cursor.finish("the module")
        ops = [block.detach_op(op) for op in list(block.ops)]
        if len(ops) == 1 and isinstance(ops[0], ModuleOp):
            return ops[0]
        module = ModuleOp(ops)
        module.location = file_location(self.name, 0, 0)
        return module

    def _read_region(self, cursor: ByteCursor, numbering: _Numbering) -> Region:
        if (count := cursor.number()) > MAX_BLOCKS:
            raise UnreadableError(f"a region may have {MAX_BLOCKS} blocks at most")
        blocks, outer, first = [Block() for _ in range(count)], numbering.next, numbering.end
        numbering.next, numbering.end = first, first + (cursor.number() if blocks else 0)
        for block in blocks:
            self._read_block(cursor, block, blocks, numbering)
        if numbering.next != numbering.end:
            raise cursor.damage("the values of a region are not as many as declared")
        for number in range(first, numbering.end):
            del numbering.values[number]
        numbering.next, numbering.end = outer, first
        return Region(blocks)

    def _read_block(
        self, cursor: ByteCursor, block: Block, blocks: list[Block], numbering: _Numbering
    ) -> None:
        count, has_arguments = cursor.flagged()
        if has_arguments:
            arguments = cursor.repeat(partial(self._read_argument, cursor))
            block._args = tuple(
                BlockArgument(kind, block, position, location)
                for position, (kind, location) in enumerate(arguments)
            )
            for argument in block.args:
                numbering.define(argument)
            if self.version >= FormatVersion.USE_LISTS and cursor.byte():
                _skip_use_lists(cursor, len(arguments))
        self._op_count += count
        if self._op_count > MAX_OPS:
            raise UnreadableError(f"a module may have {MAX_OPS} ops at most")
        for _ in range(count):
            op = self._read_op(cursor, blocks, numbering)
            block.add_op(op)
            for result in op.results:
                numbering.define(result)

    def _read_argument(self, cursor: ByteCursor) -> tuple[Attribute, LocationAttr]:
        may_lack_location = self.version >= FormatVersion.OPTIONAL_LOCATIONS
        index, has_location = cursor.flagged() if may_lack_location else (cursor.number(), 1)
        kind = self.table.type(cursor, index)
        return kind, self.table.attribute(cursor, LocationAttr) if has_location else UNKNOWN_LOC

    def _read_op(self, cursor: ByteCursor, blocks: list[Block], numbering: _Numbering) -> Operation:
        (name, was_registered), has = cursor.pick(self.op_names, "op name"), cursor.byte()
        location: LocationAttr = self.table.attribute(cursor, LocationAttr)
        if (kind := self._classes.get(name)) is None:
            kind = self._classes[name] = find_op_class(self.context, name, location, True)
        attributes, properties = {}, {}
        if has & OpPart.ATTRIBUTES:
            attributes = dict(self._read_dictionary(cursor))
        if has & OpPart.PROPERTIES:
            encoded = cursor.pick(self.property_lists, "list of properties")
            properties = dict(self._read_properties(name, kind, was_registered, encoded))
        for key in attributes.keys() & property_names(kind) - properties.keys():
            properties[key] = attributes.pop(key)
        if name == "memref.global":
            properties = {key: for_memref(value) for key, value in properties.items()}
        parts: dict[str, Any] = {}
        if has & OpPart.RESULTS:
            parts["result_types"] = cursor.repeat(partial(self.table.type, cursor))
        if has & OpPart.OPERANDS:
            parts["operands"] = cursor.repeat(partial(numbering.use, cursor))
        if has & OpPart.SUCCESSORS:
            parts["successors"] = cursor.repeat(partial(cursor.pick, blocks, "block"))
        if has & OpPart.USE_LISTS:
            _skip_use_lists(cursor, len(parts.get("result_types", ())))
        if has & OpPart.REGIONS:
            parts["regions"] = self._read_regions(cursor, numbering)
        properties = dict(sorted(properties.items()))
        op = kind.create(properties=properties, attributes=attributes, **parts)
        op.location = location
        return in_torch_mlir_form(op)

    def _read_dictionary(self, cursor: ByteCursor) -> dict[str, Attribute]:
        dictionary: DictionaryAttr = self.table.attribute(cursor, DictionaryAttr)
        return dict(dictionary.data)

    def _read_properties(
        self, name: str, kind: type[Operation], was_registered: int, encoded: ByteCursor
    ) -> dict[str, Attribute]:
        """A writer that did not know the op had no layout for them, and wrote a dictionary."""
        if (name, encoded) not in self._properties:
            cursor = ByteCursor(encoded.data, encoded.position, encoded.end)
            attribute: Any = partial(self.table.attribute, cursor, Attribute)
            if not was_registered:
                self._properties[name, encoded] = self._read_dictionary(cursor)
            elif (found := read_properties(kind, cursor, self.version, attribute)) is not None:
                self._properties[name, encoded] = found
            else:
                raise UnreadableError(f"the properties of {name} are in a layout of its own")
        return self._properties[name, encoded]

    def _read_regions(self, cursor: ByteCursor, numbering: _Numbering) -> list[Region]:
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise UnreadableError(f"a region is nested more than {MAX_NESTING} levels deep")
        count, is_isolated = cursor.flagged()
        has_section = is_isolated and self.version >= FormatVersion.REGION_SECTIONS
        inner = cursor.section()[1] if has_section else cursor
        numbering = _Numbering() if is_isolated else numbering
        regions = inner.repeat(partial(self._read_region, inner, numbering), count)
        if has_section:
            inner.finish("the regions of an op")
        self._depth -= 1
        return regions


def _read_sections(file: ByteCursor) -> dict[int, ByteCursor]:
    sections: dict[int, ByteCursor] = {}
    while file.remaining:
        number, section = file.section()
        if number in sections or number > max(SectionId):
            raise section.damage(f"a section has the unexpected number {number}")
        sections[number] = section
    has_resources = SectionId.RESOURCE_SIZES in sections
    for required in _REQUIRED + [SectionId.RESOURCES] * has_resources:
        if required not in sections:
            raise DamageError(f"it has no section of {required.name.lower().replace('_', ' ')}")
    return sections


def _read_strings(cursor: ByteCursor) -> list[str]:
    """Their lengths come first, in reverse. Each ends in a zero byte."""
    lengths = reversed(cursor.repeat(cursor.number))
    strings = [str(cursor.take(length)[:-1], errors="surrogateescape") for length in lengths]
    cursor.finish("the strings")
    return strings


def _skip_use_lists(cursor: ByteCursor, value_count: int) -> None:
    """They give the order of each value's uses, on which nothing here depends."""
    for _ in range(cursor.number() if value_count > 1 else 1):
        if value_count > 1:
            cursor.number()
        cursor.repeat(cursor.number, cursor.flagged()[0])
