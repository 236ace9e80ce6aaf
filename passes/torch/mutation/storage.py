"""The analysis of which mutable tensors share memory, and of when each is read and written."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from torchsmelt.dialects.diagnostics import Diagnostic, diagnostic_at
from torchsmelt.dialects.torch import op_name, schema_of
from torchsmelt.dialects.torch.types import ContainerType, ListType, TensorType
from torchsmelt.dialects.torch.views import MAYBE_SAME_TENSOR, RESHAPES, ROW_MAJOR, SURE_VIEWS
from torchsmelt.passes.general.builder import terminator
from torchsmelt.passes.general.effects import holds_mutable_tensor, is_frozen
from torchsmelt.passes.torch.mutation.aliasing import (
    Sharing,
    has_value_semantics,
    sharing_of_conversion,
    written_statistics,
)
from torchsmelt.passes.torch.mutation.strides import Regularity, Strides
from torchsmelt.passes.torch.mutation.write_back import can_write_through

_ELEMENT_READS = ("prim.ListUnpack", "aten.__getitem__.t")
_PASSING_ON = (
    *("prim.ListConstruct", "prim.TupleConstruct", "prim.DictConstruct", "prim.ListUnpack"),
    *("derefine", "prim.Uninitialized", "prim.If.yield", "prim.Loop.condition"),
)
_COPYING = ("copy.to_tensor", "copy.to_vtensor", "prim.Print", "prim.tolist", "aten.format")


@dataclass(eq=False)
class Storage:
    """The memory of a mutable value that is no sure view of another. Times count ops."""

    root: SSAValue
    born: int
    last_read: int = 0
    writes: list[tuple[int, Operation]] = field(default_factory=list)
    sources: list[Storage] = field(default_factory=list)
    """Those that this may be a part of, as a branch's result may be what either side yields."""
    sinks: list[Storage] = field(default_factory=list)

    def may_come_from(self, source: Storage) -> None:
        self.sources.append(source)
        source.sinks.append(self)


@dataclass
class _OpenRegion:
    """A branch or loop that is being visited."""

    op: Operation
    start: int
    reads: set[Storage] = field(default_factory=set)


class StorageAnalysis:
    """Finds the mutable values of a function that value tensors can stand in for.

    Values that meet in an op form a group, which is converted as a whole or not at all.
    """

    def __init__(
        self,
        function: FuncOp,
        is_entry: bool,
        pure_names: Container[str],
        contiguous_arguments: bool = True,
    ) -> None:
        self.storage: dict[SSAValue, Storage] = {}
        self.parents: dict[SSAValue, SSAValue] = {}
        """For each sure view, what it is a view of."""
        self.written_within: dict[Operation, dict[SSAValue, None]] = {}
        """For a branch or loop, the roots from before it that it writes to."""
        self._is_entry, self._pure_names = is_entry, pure_names
        self._groups: dict[SSAValue, SSAValue] = {}
        self._blocks: list[tuple[SSAValue, Diagnostic]] = []
        self._scopes: list[_OpenRegion] = []
        self._time = 0
        self._strides = Strides(function.args if contiguous_arguments else ())

        arguments = [self._allocate(argument) for argument in _mutable(function.args)]
        self._visit_block(function.body.block)
        self.read_after_a_write = _read_after_a_write(arguments)
        """The arguments that would see a write to another, if the two overlapped."""
        for storage in arguments:
            storage.last_read = self._time + 1
            if not is_entry:
                self._block(storage.root, function, "a function that is called takes it")
        self._find_conflicts()
        self.obstacles = {self._group(value): cause for value, cause in reversed(self._blocks)}
        """Why each group that must stay mutable must."""

    def can_convert(self, value: SSAValue) -> bool:
        return value in self.storage and self._group(value) not in self.obstacles

    def views_to(self, value: SSAValue) -> list[SSAValue]:
        """The chain of views from a value's root, which is left out, down to the value."""
        chain = []
        while value in self.parents:
            chain.append(value)
            value = self.parents[value]
        return chain[::-1]

    def _visit_block(self, block: Block) -> None:
        for op in block.ops:
            self._time += 1
            self._strides.visit(op)
            operands, results = _mutable(op.operands), _mutable(op.results)
            for operand in operands:
                self._read(self.storage[operand])
            if op_name(op) in ("prim.If", "prim.Loop"):
                self._visit_control(op)
            elif op.regions:
                self._visit_opaque(op)
            elif op_name(op) == "func.return":
                for operand in () if self._is_entry else operands:
                    self._block(operand, op, "a function that is called returns it")
            elif operands or results:
                self._join(*operands, *results)
                self._visit_plain(op, operands, results)

    def _visit_plain(
        self, op: Operation, operands: list[SSAValue], results: list[SSAValue]
    ) -> None:
        name, schema = op_name(op), schema_of(op)
        if name == "overwrite.tensor.contents":
            self._write(op, operands[0])
            return
        sharing = self._sharing(op)
        if sharing is Sharing.ALWAYS and operands and operands[0] is op.operands[0]:
            for result in results:
                self.storage[result], self.parents[result] = self.storage[operands[0]], operands[0]
            return
        made = [self._allocate(result) for result in results]
        declared = schema.arguments if schema else ()
        written = [v for a, v in zip(declared, op.operands, strict=False) if a.is_written]
        if written_statistics(op) or any(isinstance(value.type, TensorType) for value in written):
            for operand in operands:
                self.storage[operand].writes.append((self._time, op))
            self._block((operands or results)[0], op, "this op writes to it, and has no other form")
        elif name == "aten.as_strided" and operands:
            self._block(operands[0], op, "its operand's strides are not known")
        elif sharing is not Sharing.NEVER and not (schema or name in _PASSING_ON):
            self._block((operands or results)[0], op, "it is not known what this op does with it")
        elif sharing is not Sharing.NEVER:
            for holder in (*made, *(self.storage[value] for value in _mutable(written))):
                self._link(holder, operands)

    def _sharing(self, op: Operation) -> Sharing:
        name = op_name(op)
        if name in _COPYING or name in self._pure_names or has_value_semantics(op):
            return Sharing.NEVER
        if name in MAYBE_SAME_TENSOR:
            return sharing_of_conversion(op)
        if name in _ELEMENT_READS:
            return Sharing.ALWAYS if op.operands[0] in self.parents else Sharing.MAYBE
        # A view is made again after each write, from the lists that it was first made from.
        lists = [value for value in (*op.operands, *op.results) if isinstance(value.type, ListType)]
        if not all(map(is_frozen, lists)):
            return Sharing.MAYBE
        if name in RESHAPES:
            return self._strides.sharing(op)
        if name == "aten.as_strided" and ROW_MAJOR not in op.attributes:
            is_whole = self._strides.of(op.operands[0]) is Regularity.WHOLE
            return Sharing.ALWAYS if is_whole else Sharing.MAYBE
        return Sharing.ALWAYS if name in SURE_VIEWS else Sharing.MAYBE

    def _visit_control(self, op: Operation) -> None:
        scope = _OpenRegion(op, self._time)
        self._scopes.append(scope)
        self._time += 1
        carried = op.regions[0].block.args[1:]
        for argument in _mutable(carried):
            self._allocate(argument)
        for region in op.regions:
            self._visit_block(region.block)
        self._scopes.pop()
        self._time += 1
        for storage in scope.reads:
            storage.last_read = self._time
        for index, result in enumerate(op.results):
            if holds_mutable_tensor(result.type):
                if carried:
                    incoming = [op.operands[index + 2], terminator(op).operands[index + 1]]
                    self._join(result, carried[index])
                    self._link(self.storage[carried[index]], _mutable(incoming))
                else:
                    incoming = [terminator(op, side).operands[index] for side in (0, 1)]
                self._join(result, *_mutable(incoming))
                self._link(self._allocate(result), _mutable(incoming))

    def _visit_opaque(self, op: Operation) -> None:
        for inner in op.walk():
            arguments = [a for region in inner.regions for b in region.blocks for a in b.args]
            for value in _mutable((*inner.operands, *inner.results, *arguments)):
                if value not in self.storage:
                    self._allocate(value)
                self._block(value, op, "it is not known what this op does with it")

    def _allocate(self, value: SSAValue) -> Storage:
        self.storage[value] = Storage(value, self._time)
        return self.storage[value]

    def _link(self, holder: Storage, values: Iterable[SSAValue]) -> None:
        for value in values:
            source = self.storage[value]
            holder.may_come_from(source)
            # What is put into a list can also be reached by its other names.
            if all(isinstance(v.type, ContainerType) for v in (holder.root, source.root)):
                source.may_come_from(holder)

    def _read(self, storage: Storage) -> None:
        storage.last_read = self._time
        for scope in self._scopes:
            if scope.start >= storage.born and op_name(scope.op) == "prim.Loop":
                scope.reads.add(storage)

    def _write(self, op: Operation, tensor: SSAValue) -> None:
        storage = self.storage[tensor]
        storage.writes.append((self._time, op))
        if not can_write_through(self.views_to(tensor)):
            self._block(tensor, op, "a write through this chain of views cannot be undone")
        for scope in self._scopes:
            if scope.start >= storage.born:
                self.written_within.setdefault(scope.op, {})[storage.root] = None

    def _find_conflicts(self) -> None:
        """A write is in doubt if memory that it may reach is read later, under another name."""
        for storage in dict.fromkeys(self.storage.values()):
            for other in _may_overlap(storage) if storage.writes else ():
                for time, op in storage.writes:
                    if other.born < time < other.last_read:
                        cause = "this write may or may not reach another tensor that is read later"
                        self._block(storage.root, op, cause)
                        break

    def _block(self, value: SSAValue, op: Operation, cause: str) -> None:
        self._blocks.append((value, diagnostic_at(op, f"a tensor must stay mutable: {cause}")))

    def _join(self, first: SSAValue, *others: SSAValue) -> None:
        for other in others:
            if (group := self._group(other)) is not self._group(first):
                self._groups[group] = self._group(first)

    def _group(self, value: SSAValue) -> SSAValue:
        while (parent := self._groups.get(value)) is not None:
            self._groups[value] = value = self._groups.get(parent, parent)
        return value


def _mutable(values: Iterable[SSAValue]) -> list[SSAValue]:
    return [value for value in values if holds_mutable_tensor(value.type)]


def _read_after_a_write(arguments: list[Storage]) -> list[SSAValue]:
    parts = {argument.root: _reach([argument], "sinks") for argument in arguments}
    first_writes = {
        root: min(times)
        for root, storages in parts.items()
        if (times := [time for storage in storages for time, _ in storage.writes])
    }
    return [
        root
        for root, storages in parts.items()
        if (others := [time for other, time in first_writes.items() if other is not root])
        and max(storage.last_read for storage in storages) > min(others)
    ]


def _may_overlap(storage: Storage) -> Iterator[Storage]:
    for other in _reach(_reach([storage], "sources"), "sinks"):
        first, second = (other, storage) if other.born < storage.born else (storage, other)
        # A tensor cannot hold memory that is allocated after it, even in an earlier iteration.
        if other is not storage and (second.sources or not isinstance(first.root.type, TensorType)):
            yield other


def _reach(starts: Iterable[Storage], direction: str) -> dict[Storage, None]:
    found, pending = dict.fromkeys(starts), list(starts)
    while pending:
        for neighbour in getattr(pending.pop(), direction):
            if neighbour not in found:
                found[neighbour] = None
                pending.append(neighbour)
    return found
