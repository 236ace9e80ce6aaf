"""Torch ops. There is a class for each name, made on first use, and all behave alike."""

from collections.abc import Mapping, Sequence, Set
from functools import cache
from typing import ClassVar, Self

from xdsl.dialects.builtin import UNKNOWN_LOC, LocationAttr, StringAttr
from xdsl.ir import (
    Attribute,
    Block,
    Dialect,
    Operation,
    OpResult,
    OpTraits,
    Region,
    SSAValue,
    SSAValues,
    Use,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    EffectInstance,
    IsolatedFromAbove,
    IsTerminator,
    MemoryEffect,
    MemoryEffectKind,
    OpTrait,
    RecursiveMemoryEffect,
    SymbolOpInterface,
)

from torchsmelt.dialects.syntax import Syntax
from torchsmelt.dialects.torch import types
from torchsmelt.dialects.torch.schemas import Schema, find_schema, parse_schema, schema_names
from torchsmelt.dialects.torch.structure import DEFAULT_SYNTAX, STRUCTURES, Structure
from torchsmelt.dialects.torch.syntax import torch_syntax
from torchsmelt.dialects.torch.verification import SIMPLE_TYPES, mismatch, verify_op

_OTHER_DIALECTS = ("arith.", "builtin.", "cf.", "func.", "kernel.", "loop.", "memory.", "scf.")
_MUTABLE = (types.NonValueTensorType, types.ListType, types.DictType, types.NnModuleType)


class TorchOp(Operation):
    """The base of every op in the dialect. Tell ops apart with `op_name`, not by class."""

    short_name: ClassVar[str]
    signature: ClassVar[Schema]
    """What the verifier holds the op to; for `torch.operator`, anything."""
    schema: ClassVar[Schema | None]
    structure: ClassVar[Structure | None]
    syntax: ClassVar[Syntax]

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    @classmethod
    def create(
        cls,
        *,
        operands: Sequence[SSAValue] = (),
        result_types: Sequence[Attribute] = (),
        properties: Mapping[str, Attribute] = {},
        attributes: Mapping[str, Attribute] = {},
        location: LocationAttr | None = None,
        successors: Sequence[Block] = (),
        regions: Sequence[Region] = (),
    ) -> Self:
        """As `Operation.create`, in a third of the time: what is empty keeps the class default."""
        op = cls.__new__(cls)
        if operands:
            op._operands = SSAValues(operands)
            op._operand_uses = uses = tuple([Use(op, i) for i in range(len(operands))])
            for operand, use in zip(operands, uses, strict=True):
                operand.add_use(use)
        op.results = SSAValues([OpResult(kind, op, i) for i, kind in enumerate(result_types)])
        op.properties = dict(properties)
        op.attributes = dict(attributes)
        op.location = UNKNOWN_LOC if location is None else location
        if successors:
            op.successors = successors
        for region in regions:
            op.add_region(region)
        return op

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        if cls.structure and cls.structure.syntax is None:
            parser.raise_error(f'{cls.name} has only the generic form, "{cls.name}"(...)')
        parts = cls.syntax.parse(parser)
        if cls.structure and cls.structure.syntax:
            if "results}" not in cls.structure.syntax and "{signature}" not in cls.structure.syntax:
                parts.result_types = [SIMPLE_TYPES[r.type] for r in cls.signature.results]
            if "{body}" in cls.structure.syntax:
                _end_implicitly(parts.regions[0], cls.structure.terminators[0])
        return parts.create(cls)

    def print(self, printer: Printer) -> None:
        self.syntax.print(printer, self)

    def verify_(self) -> None:
        verify_op(self, self.signature, self.structure)


class _Effects(MemoryEffect):
    """Tells xDSL's own passes what they may merge and erase."""

    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance] | None:
        if has_effects(op):
            return None
        touched = [(MemoryEffectKind.READ, value) for value in op.operands]
        touched += [(MemoryEffectKind.ALLOC, value) for value in op.results]
        return {EffectInstance(kind, value) for kind, value in touched if is_mutable(value.type)}


def op_name(op: Operation) -> str:
    """The name without `torch.`, as in "aten.add.Tensor". Other dialects' ops keep all of theirs.

    A `torch.operator` goes by the name that it holds, unless it lacks the operands, regions or
    properties that such an op must have: then it is just "operator".
    """
    if not isinstance(op, TorchOp):
        return op.name
    if op.short_name != "operator" or op.regions:
        return op.short_name
    name = _held_name(op)
    is_posing = name in STRUCTURES or name.startswith(_OTHER_DIALECTS)
    return "operator" if is_posing or operator_mismatch(op) else name


def operator_mismatch(op: Operation) -> str | None:
    """How a `torch.operator` breaks the schema of the op that it names. torch-mlir lets it."""
    if (schema := find_schema(_held_name(op))) is None:
        return None
    if extra := [key for key in op.attributes if not key.startswith("smelt.")]:
        return f"its schema has no parameter for the attribute `{extra[0]}`"
    return mismatch(schema, tuple(op.operand_types), tuple(op.result_types), True)


def _held_name(op: Operation) -> str:
    name = op.properties.get("name") if op.name == "torch.operator" else None
    return name.data.removeprefix("torch.") if isinstance(name, StringAttr) else "operator"


def schema_of(op: Operation) -> Schema | None:
    """PyTorch's schema for the op. Constants, containers and control flow have none."""
    if not isinstance(op, TorchOp):
        return None
    return find_schema(op_name(op)) if op.short_name == "operator" else op.schema


def build(
    name: str,
    operands: Sequence[SSAValue] = (),
    result_types: Sequence[Attribute] = (),
    location: LocationAttr | None = None,
    *,
    properties: Mapping[str, Attribute] = {},
    regions: Sequence[Region] = (),
) -> TorchOp:
    """Make the op called `name`: a `torch.operator` if torch-mlir has no such op."""
    kind = op_class(name)
    if kind is None or (kind.schema and not kind.schema.in_torch_mlir):
        kind, properties = _op_class("operator"), {"name": StringAttr(f"torch.{name}")}
    return kind.create(
        operands=operands,
        result_types=result_types,
        properties=properties,
        location=location,
        regions=regions,
    )


def has_effects(op: Operation) -> bool:
    """Whether a torch op, its regions aside, must run each time even if its results are unused."""
    if schema := schema_of(op):
        return schema.is_mutating or schema.is_random or not op.results
    return not (isinstance(op, TorchOp) and op.structure and op.results) or op.structure.has_effects


def is_mutable(kind: Attribute) -> bool:
    """Whether a value of this type may be, or hold, something that can be changed in place."""
    if isinstance(kind, _MUTABLE) or kind == types.ANY:
        return True
    return isinstance(kind, types.ContainerType) and any(map(is_mutable, kind.elements))


def op_class(name: str) -> type[TorchOp] | None:
    return _op_class(name) if name in STRUCTURES or find_schema(name) else None


def op_names() -> list[str]:
    return sorted({*STRUCTURES, *schema_names()})


def torch_dialect() -> Dialect:
    """The whole dialect at once, for tools that cannot look ops up as they meet them."""
    return Dialect("torch", [_op_class(name) for name in op_names()], list(types.TYPES.values()))


@cache
def _op_class(name: str) -> type[TorchOp]:
    structure, schema = STRUCTURES.get(name), find_schema(name)
    traits: list[OpTrait] = [_Effects()]
    members: dict[str, object] = {"name": f"torch.{name}", "short_name": name}
    members |= {"schema": schema, "structure": structure, "signature": schema}
    members["syntax"] = structure.format if structure else torch_syntax(DEFAULT_SYNTAX)
    if structure:
        members["signature"] = parse_schema(name, structure.signature)
        if structure.syntax is None:
            members["print"] = Operation.print
        if name in ("prim.If", "prim.Loop"):
            traits = [RecursiveMemoryEffect()]
        if _is_terminator(name, structure):
            traits.append(IsTerminator())
        if "{sym_name=" in (structure.syntax or ""):
            traits.append(SymbolOpInterface())
        if name == "global_slot.module_initializer":
            traits.append(IsolatedFromAbove())
    members["traits"] = OpTraits(lambda: tuple(traits))
    return type(f"TorchOp[{name}]", (TorchOp,), members)


def _is_terminator(name: str, structure: Structure) -> bool:
    if structure.parent is None:
        return False
    terminators = STRUCTURES[structure.parent].terminators
    return name in terminators or not terminators


def _end_implicitly(region: Region, terminator: str) -> None:
    if not region.blocks:
        region.add_block(Block())
    block = region.blocks[-1]
    if block.last_op is None or op_name(block.last_op) != terminator:
        block.add_op(build(terminator))
