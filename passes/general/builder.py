"""Editing IR at any level (`insert`, `erase`, `replace`), and a `Builder` of torch ops."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeAlias, cast

from xdsl.dialects.builtin import LocationAttr, UnknownLoc
from xdsl.ir import Attribute, Operation, OpResult, SSAValue, SSAValues
from xdsl.rewriter import InsertPoint

from torchsmelt.dialects import torch
from torchsmelt.dialects.diagnostics import derived_location
from torchsmelt.dialects.torch import PythonConstant, TensorLiteral, op_name
from torchsmelt.dialects.torch.names import misspelling
from torchsmelt.dialects.torch.types import INT, ListType, TensorType, are_compatible, is_subtype

ValueLike: TypeAlias = "SSAValue | PythonConstant | TensorLiteral | list[Any]"
"""A value, or what one can be made from. A Python list stands for a list of ints."""


class Builder:
    """Inserts ops before `anchor`. They get the location of `origin`, and remember its name."""

    def __init__(self, anchor: Operation, origin: Operation | None = None) -> None:
        self.move_to(anchor, origin)

    def move_to(self, anchor: Operation, origin: Operation | None = None) -> None:
        self.anchor = anchor
        self._origin = origin or anchor
        self._location: LocationAttr | None = None
        self.made: list[Operation] = []
        """The ops that it has inserted here."""

    @property
    def location(self) -> LocationAttr:
        self._location = self._location or derived_location(self._origin)
        return self._location

    def insert(self, op: Operation) -> Sequence[SSAValue]:
        """Insert an op that was made elsewhere, and give its results."""
        self.made.append(op)
        return insert(op, self.anchor, self._origin)

    def build(
        self, name: str, operands: Sequence[ValueLike], result_types: Sequence[Attribute] = ()
    ) -> Sequence[SSAValue]:
        """Insert the op called `name`, such as "aten.add.Tensor", and give its results."""
        values = [self.value(operand) for operand in operands]
        return self.insert(torch.build(name, values, result_types, self.location))

    def emit(self, name: str, *operands: ValueLike, to: Attribute) -> SSAValue:
        """Insert an op with one result, of type `to`."""
        return self.build(name, operands, [to])[0]

    def value(self, operand: ValueLike, kind: Attribute | None = None) -> SSAValue:
        """Make a value of `operand`, with the type `kind` if one is given."""
        if isinstance(operand, SSAValue):
            value = operand
        elif isinstance(operand, list):
            list_type = kind if isinstance(kind, ListType) else ListType(INT)
            value = self.emit("prim.ListConstruct", *operand, to=list_type)
        elif isinstance(operand, TensorLiteral):
            value = self.insert(torch.literal(operand, self.location))[0]
        else:
            value = self.insert(torch.constant(operand, self.location))[0]
        if kind is None or value.type == kind:
            return value
        return self.emit(_cast_name(value.type, kind) or "prim.unchecked_cast", value, to=kind)


def can_cast(source: Attribute, target: Attribute) -> bool:
    return source == target or _cast_name(source, target) is not None


def _cast_name(source: Attribute, target: Attribute) -> str | None:
    if isinstance(source, TensorType) and isinstance(target, TensorType):
        fits = type(source) is type(target) and are_compatible(source, target)
        return "tensor_static_info_cast" if fits else None
    if is_subtype(source, target):
        return "derefine"
    return "prim.unchecked_cast" if is_subtype(target, source) else None


def producer(value: SSAValue, *names: str) -> Operation | None:
    """The op that gives `value`, if it has one of these names."""
    if isinstance(value, OpResult) and op_name(value.op) in names:
        return value.op
    _require_names(names)
    return None


@lru_cache(maxsize=1024)
def _require_names(names: Sequence[str]) -> None:
    for complaint in filter(None, map(misspelling, names)):
        raise ValueError(complaint)


def terminator(op: Operation, region: int = 0) -> Operation:
    return cast(Operation, op.regions[region].block.last_op)


def ops_in(root: Operation) -> list[Operation]:
    """The ops inside `root`, in the order of `walk`, which is several times slower."""
    found: list[Operation] = []
    for region in root.regions:
        for block in region.blocks:
            op = block.first_op
            while op is not None:
                found.append(op)
                if op.regions:
                    found += ops_in(op)
                op = op.next_op
    return found


def ops_between(first: Operation, last: Operation) -> set[Operation]:
    """The ops after `first` and before `last`, which share a block, and those inside them."""
    found: set[Operation] = set()
    op = first.next_op
    while op is not None and op is not last:
        found.update(op.walk())
        op = op.next_op
    return found


def insert(
    op: Operation, at: Operation | InsertPoint, origin: Operation | None = None
) -> Sequence[SSAValue]:
    """Put `op` before the op `at`, or at an insertion point, and give its results.

    An op that is in a block already is moved. A new one without a location takes that of `origin`,
    or else of the op that it is put before.
    """
    point = at if isinstance(at, InsertPoint) else InsertPoint.before(at)
    block, anchor = point.block, point.insert_before
    if op.parent is not None:
        if op is anchor:
            return op.results
        op.detach()
    elif type(op.location) is UnknownLoc and (origin := origin or anchor):
        op.location = origin.location
    if anchor is None:
        block.add_op(op)
    else:
        block.insert_op_before(op, anchor)
    return op.results


def erase(op: Operation) -> None:
    """Remove an op whose results are unused."""
    if op.parent is not None:
        op.detach()
    op.drop_all_references()


def replace(op: Operation, values: Sequence[SSAValue]) -> None:
    """Use `values` in place of the op's results, and remove it."""
    for result, value in zip(op.results, values, strict=True):
        result.replace_all_uses_with(value)
    erase(op)


def retype(value: SSAValue, kind: Attribute) -> None:
    """Change a value's type. Unlike xDSL's way, this keeps the value's identity."""
    value._type = kind


def add_result(op: Operation, kind: Attribute) -> SSAValue:
    op.results = SSAValues((*op.results, OpResult(kind, op, len(op.results))))
    return op.results[-1]


def keep_results(op: Operation, indices: Sequence[int]) -> None:
    op.results = SSAValues([op.results[index] for index in indices])
    for index, result in enumerate(op.results):
        result.index = index
