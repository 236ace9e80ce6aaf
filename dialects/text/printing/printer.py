"""A printer whose output is torch-mlir-opt's, byte for byte."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from io import StringIO
from typing import Any

from xdsl.dialects.builtin import (
    AffineMapAttr,
    ArrayAttr,
    DenseIntOrFPElementsAttr,
    FloatAttr,
    IntegerAttr,
    UnregisteredOp,
    f64,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.printer import Printer

from torchsmelt.dialects.text.functions import PRINTERS
from torchsmelt.dialects.text.printing.aliases import Aliases
from torchsmelt.dialects.text.printing.names import ValueNames
from torchsmelt.dialects.torch.literals import ELIDED, TensorLiteral
from torchsmelt.dialects.torch.literals.floats import PRECISIONS, narrow_nan, spell_float
from torchsmelt.dialects.torch.literals.parsing import adopted, from_xdsl
from torchsmelt.dialects.torch.shape_maps import ShapeMap, spell_affine_map
from torchsmelt.dialects.torch.strings import identifier_or_quoted, quoted
from torchsmelt.dialects.torch.types import ContainerType, SparseEncoding, TensorType, TorchType

_DEFAULT_DIALECTS = {"builtin.module": "builtin.", "func.func": "func."}
_ALIAS_STEMS = {AffineMapAttr: "map", ShapeMap: "map", SparseEncoding: "sparse"}


@dataclass(frozen=True)
class PrintOptions:
    generic: bool = False
    debuginfo: bool = False
    elide_elements: int | None = None
    elide_resources: int | None = None
    resources: bool = True
    local_scope: bool = False


class ModulePrinter(Printer):
    """Prints one op, with the aliases and resources that it uses."""

    def __init__(self, root: Operation, options: PrintOptions) -> None:
        super().__init__(StringIO(), options.generic, print_debuginfo=options.debuginfo)
        self.root, self.options = root, options
        self.resources: dict[str, TensorLiteral] = {}
        self._pieces: list[str] = []
        self._names = ValueNames(root, options.generic)
        self._aliases = Aliases(options.generic)
        self._keys: dict[TensorLiteral, str] = {}
        self._key_counts: dict[str, int] = {}
        self._default_dialect = "builtin."

    def render(self) -> Iterator[str]:
        """The text, in pieces of which none holds a whole resource."""
        if self.options.debuginfo and not self.options.local_scope:
            self._aliases.add_locations(self.root)
        self.print_op(self.root)
        body = self._take() + "\n"
        yield self._alias_definitions(deferred=False)
        yield body
        yield self._alias_definitions(deferred=True)
        if self.options.resources and not self.options.local_scope:
            yield from self._resource_section()

    def spell(self, attribute: Attribute) -> str:
        self.print_attribute(attribute)
        return self._take()

    def _take(self) -> str:
        text, self._pieces = "".join(self._pieces), []
        return text

    def print_string(self, text: str, *, indent: int | None = None) -> None:
        if "\n" in text:
            text = text.replace("\n", "\n" + "  " * (self._indent if indent is None else indent))
        self._pieces.append(text)

    def _print_new_line(self, indent: int | None = None, print_message: bool = True) -> None:
        self.print_string("\n", indent=indent)

    def print_op(self, op: Operation) -> None:
        if op.results:
            self._pieces.append(self._names.definitions[op] + " = ")
        name = op.name
        if self.print_generic_format or type(op).print is Operation.print:
            self._print_generic(op)
        else:
            is_short = name.count(".") == 1
            self._pieces.append(name.removeprefix(self._default_dialect) if is_short else name)
            if name in PRINTERS:
                PRINTERS[name](self, op)
            else:
                op.print(self)
        if self.print_debuginfo:
            self._pieces.append(" ")
            with self.in_location():
                self.print_attribute(op.location)

    def _print_generic(self, op: Operation) -> None:
        is_unregistered = isinstance(op, UnregisteredOp)
        self.print_string_literal(op.op_name.data if isinstance(op, UnregisteredOp) else op.name)
        self.print_operands(op.operands)
        if op.successors:
            with self.in_square_brackets():
                self.print_list(op.successors, self.print_block_name)
        self._print_op_properties(op.properties)
        self.print_regions(op.regions)
        self.print_op_attributes(op.attributes, reserved_attr_names=["op_name__"] * is_unregistered)
        self._pieces.append(" : ")
        self.print_function_type(op.operand_types, op.result_types)

    def print_region(
        self,
        region: Region,
        print_entry_block_args: bool = True,
        print_empty_block: bool = True,
        print_block_terminators: bool = True,
    ) -> None:
        outer = self._default_dialect
        self._default_dialect = _DEFAULT_DIALECTS.get(
            region.parent.name if region.parent else "", ""
        )
        self._pieces.append("{")
        for position, block in enumerate(region.blocks):
            shows_label = (block.args and print_entry_block_args) or (
                block.first_op is None and print_empty_block
            )
            if position or shows_label:
                self._print_label(block, is_entry=not position)
            self.print_block(block, False, print_block_terminators)
        self.print_string("\n}")
        self._default_dialect = outer

    def _print_label(self, block: Block, is_entry: bool) -> None:
        self.print_string("\n")
        self.print_block_name(block)
        if block.args:
            with self.in_parens():
                self.print_list(block.args, self.print_block_argument)
        self._pieces.append(":")
        if not is_entry:
            sources = (use.operation.parent for use in block.uses)
            names = [f"^{self._names.blocks[source]}" for source in sources if source is not None]
            names.sort(key=lambda name: (len(name), name))
            counted = {0: "no predecessors", 1: "pred: "}.get(len(names), f"{len(names)} preds: ")
            self._pieces.append(f"  // {counted}{', '.join(names)}")

    def print_block_name(self, block: Block) -> str:
        name = self._names.blocks.get(block, "unknown")
        self._pieces.append(f"^{name}")
        return name

    def print_ssa_value(self, value: SSAValue) -> str:
        name = self._names.values.get(value, "<<UNKNOWN SSA VALUE>>")
        self._pieces.append(name)
        return name[1:]

    def print_string_literal(self, string: str) -> None:
        self._pieces.append(quoted(string))

    def print_attr_dict(self, attr_dict: Mapping[str, Attribute]) -> None:
        super().print_attr_dict(dict(sorted(attr_dict.items())))

    def print_float(self, value: float, type: Any) -> None:
        precision = PRECISIONS.get(type.name, 53)
        if (spelled := spell_float(value, precision, type.round)) is not None:
            self._pieces.append(spelled)
        elif math.isnan(value) and type.name in PRECISIONS:
            self._pieces.append(f"0x{narrow_nan(value, type.bitwidth, precision):X}")
        else:
            self._pieces.append(f"0x{int.from_bytes(type.pack((value,)), 'little'):X}")

    def print_attribute(self, attribute: Attribute) -> None:
        uses_aliases = not self.options.local_scope
        if isinstance(attribute, TorchType):
            text = f"!{attribute.name}{attribute.text}"
            for encoding in _encodings(attribute) if "#" in text and uses_aliases else ():
                text = text.replace(str(encoding), self._aliases.name(encoding, "sparse"))
            self._pieces.append(text)
        elif isinstance(attribute, TensorLiteral):
            self._print_literal(attribute)
        elif attribute.name == "dense_resource" and (own := adopted(attribute)) is not attribute:
            self.print_attribute(own)
        elif isinstance(attribute, DenseIntOrFPElementsAttr) and (ours := from_xdsl(attribute)):
            self._pieces.append(f"dense<{ours.elements_text}> : {attribute.type}")
        elif isinstance(attribute, ArrayAttr):
            with self.in_square_brackets():
                self.print_list(attribute.data, self._print_element)
        elif uses_aliases and (stem := _ALIAS_STEMS.get(type(attribute))):
            self._pieces.append(self._aliases.name(attribute, stem))
        elif self.printing_location and attribute in self._aliases.by_attribute:
            self._pieces.append(self._aliases.by_attribute[attribute].name)
        else:
            self._print_without_alias(attribute)

    def _print_without_alias(self, attribute: Attribute) -> None:
        if isinstance(attribute, AffineMapAttr):
            self._pieces.append(spell_affine_map(attribute.data))
        else:
            super().print_attribute(attribute)

    def _print_element(self, attribute: Attribute) -> None:
        """In an array, the types that numbers have by default are left out."""
        if isinstance(attribute, IntegerAttr) and attribute.type == i64:
            self.print_int(attribute.value.data)
        elif isinstance(attribute, FloatAttr) and attribute.type == f64:
            self.print_float(attribute.value.data, f64)
            self._pieces.append(" : f64" * self._pieces[-1].startswith("0x"))
        else:
            self.print_attribute(attribute)

    def _print_literal(self, literal: TensorLiteral) -> None:
        limit = self.options.elide_elements
        if literal.key is not None:
            key = identifier_or_quoted(self.resource_key(literal, literal.key))
        elif literal.array is None or (
            limit is not None and literal.size > limit and not literal.is_splat
        ):
            key = ELIDED
        else:
            return literal.print_builtin(self)
        self._pieces.append(f"dense_resource<{key}> : {literal.type_text}")

    def resource_key(self, literal: TensorLiteral, wanted: str) -> str:
        """The literal's own key, unless different data has taken it."""
        if literal.array is None:
            return wanted
        if literal not in self._keys:
            key = wanted
            while key in self.resources or key == ELIDED:
                self._key_counts[wanted] = self._key_counts.get(wanted, 0) + 1
                key = f"{wanted}_{self._key_counts[wanted]}"
            self._keys[literal], self.resources[key] = key, literal
        return self._keys[literal]

    def _alias_definitions(self, deferred: bool) -> str:
        for attribute, alias in self._aliases.in_order():
            if alias.is_deferred == deferred:
                self._pieces.append(f"{alias.name} = ")
                self._print_without_alias(attribute)
                self._pieces.append("\n")
        return self._take()

    def _resource_section(self) -> Iterator[str]:
        if not self.resources:
            return
        yield "\n{-#\n"
        opening, limit = "  dialect_resources: {\n    builtin: {\n", self.options.elide_resources
        separator = opening
        for key, literal in self.resources.items():
            header = (
                (literal.alignment or literal.dtype.itemsize).to_bytes(4, "little").hex().upper()
            )
            length = len(f'"0x{header}"') + 2 * literal.size * literal.dtype.itemsize
            if limit is None or length <= limit:
                yield f'{separator}      {identifier_or_quoted(key)}: "0x{header}'
                yield from (chunk.hex().upper() for chunk in literal.chunks())
                yield '"'
                separator = ",\n"
        yield "\n#-}\n" if separator is opening else "\n    }\n  }\n#-}\n"


def _encodings(kind: Attribute) -> Iterable[SparseEncoding]:
    if isinstance(kind, ContainerType):
        return [encoding for element in kind.elements for encoding in _encodings(element)]
    return [kind.encoding] if isinstance(kind, TensorType) and kind.encoding else []
