"""The host function in Python: buffers, checks and control flow around the launches of kernels.

Python interprets it, since compiling it would take longer than all the kernels do. It keeps to
what numba can compile, so @njit code can call it too. Every buffer is a one-dimensional array.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from torchsmelt.backend.numba.writing.expressions import Precedence, Term, call, held_as
from torchsmelt.backend.numba.writing.kernels import WrittenKernel, subject_of
from torchsmelt.backend.numba.writing.names import Names
from torchsmelt.backend.numba.writing.statements import (
    INDENT,
    PythonUnit,
    StatementWriter,
    tuple_lines,
)
from torchsmelt.dialects import loop, memory
from torchsmelt.dialects.core import convention, sizes
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.limits import MAX_BUFFER_BYTES
from torchsmelt.dialects.core.sizes import Size
from torchsmelt.dialects.loop.verifier import LaunchedKernel, argument_symbols
from torchsmelt.dialects.memory import BufferType, buffer_type
from torchsmelt.passes.general.functions import argument_attributes
from torchsmelt.passes.memory.accesses import root_of
from torchsmelt.runtime.signature import Signature

_LEAVE_IF_FAILED = ("if status[0]:", f"{INDENT}return None")


@dataclass(frozen=True)
class HostPlan:
    """What the writer of a host function has to know besides its ops."""

    function: FuncOp
    signature: Signature
    kernels: Mapping[str, tuple[LaunchedKernel, WrittenKernel]]
    weights: Mapping[Operation, int]
    """The place of each constant in the tuple of weights."""

    calls: Mapping[loop.LoopCallOp, str]
    """The name of the function that adapts each call to its body."""

    argument_names: Sequence[str]

    @property
    def draws(self) -> bool:
        return any(isinstance(op, loop.DrawOp) for op in self.function.walk())


class HostWriter(StatementWriter):
    """The function takes buffers, symbols, the weights, the random generator and the status.

    It returns the results that it has allocated, or None if it has recorded a failure.

    With no runtime it is given only the caller's arguments and the state, and allocates the rest.

    Args:
        is_timed: It launches each kernel through a global function, `timed(number, kernel, ...)`.
    """

    def __init__(self, unit: PythonUnit, plan: HostPlan, is_timed: bool = False) -> None:
        super().__init__(unit, Names(unit.names.taken))
        self._plan, self._allocates, self._is_timed = plan, not unit.has_runtime, is_timed
        self._launches = 0
        self._unallocated: dict[SSAValue, bool] = {}
        """Planned storage, and whether it may be dropped after its last use."""
        self._first_used_by = defaultdict[Operation, list[SSAValue]](list)
        self._last_used_by = defaultdict[Operation, list[SSAValue]](list)
        self._extents: dict[Operation, dict[tuple[int, int], str]] = {}
        self._subjects = {
            _storage_of(buffer): subject_of(op)
            for op in plan.function.walk()
            if isinstance(op, loop.InvokingOp)
            for buffer in (*op.outputs, *op.results)
        }

    def write(self, name: str) -> str:
        function, signature = self._plan.function, self._plan.signature
        body, parameters = function.body.block, []
        given = iter(self._plan.argument_names)
        for argument, marks in zip(body.args, argument_attributes(function), strict=True):
            hint = "arena" if convention.ARENA in marks else next(given, None)
            self.terms[argument] = Term(self.names.fresh(hint or self.hint(argument)))
            if self._allocates and not marks.keys().isdisjoint(convention.PLANNED):
                self._unallocated[argument] = convention.LIVE in marks
            else:
                parameters.append(self.terms[argument].text)
        parameters += map(self.bind, argument_symbols(function))
        returned = [
            self._shaped(value, result.dtype)
            for value, result in zip(self.block(body), signature.results, strict=True)
            if result.alias is None and (self._allocates or result.slot is None)
        ]
        self.line(*tuple_lines("return ", returned, self.depth))
        heading = ["# Launches the kernels. Python interprets it, unless @njit code calls it."]
        heading.append("@register_jitable")
        return self.definition(heading, name, [*parameters, "weights", "generator", "status"])

    def block(self, block: Block) -> Sequence[SSAValue]:
        """Storage is allocated just before its first use, and dropped just after its last."""
        *ops, terminator = block.ops
        self._find_lifetimes(block)
        for op in ops:
            self._allocate_planned(op)
            self.op(op)
            self._drop(op)
        self._allocate_planned(terminator)
        return terminator.operands

    def op(self, op: Operation) -> None:
        match op:
            case loop.LaunchOp():
                self._launch(op)
            case loop.LoopCallOp():
                self._call(op)
            case memory.ConstantOp():
                self.terms[op.result] = Term(f"weights[{self._plan.weights[op]}]")
            case memory.SharingOp():
                self._view(op)
            case memory.AllocOp():
                self._allocate(op)
            case memory.FreeOp():
                pass
            case memory.CopyOp():
                self.settle()
                alike = buffer_type(op.source).dtype is buffer_type(op.target).dtype
                as_bytes = "" if alike else ".view(np.uint8)"
                source, target = (f"{self.terms[value]}{as_bytes}" for value in op.operands)
                self.line(f"{target}[:] = {source}")
            case loop.CheckOp():
                with self.suite(f"if not ({self.guard(op.margins.data)}):"):
                    self.fail(op, op.message.data)
            case loop.DrawOp():
                self.assign(op.result, call("draw_key", "generator"), "key")
            case _:
                super().op(op)
                if isinstance(op, loop.BoundedOp):
                    self.line(*_LEAVE_IF_FAILED)

    def fail(self, op: Operation, message: str, prefix: str = "return ") -> None:
        super().fail(op, message, prefix)

    def region(self, op: Operation, block: Block, variables: Sequence[str]) -> None:
        if isinstance(op, loop.ForOp) and self.unit.has_runtime:
            self.line("if must_stop(status):", f"{INDENT}return None")
        super().region(op, block, variables)
        assert block.last_op
        self._drop(block.last_op)

    def hint(self, value: SSAValue) -> str:
        return self._subjects.get(_storage_of(value)) or super().hint(value)

    def variables_for(self, op: Operation) -> list[str]:
        """After the values come those sizes of buffers from which the op binds a symbol."""
        self._extents[op] = extents = {
            (position, dim): symbol.name
            for values in (op.regions[0].block.args, op.results)
            for position, value in enumerate(values)
            for dim, size in enumerate(_shape(value))
            if (symbol := sizes.as_symbol(size)) and symbol.name not in self.symbols
        }
        return [*super().variables_for(op), *map(self.names.fresh, extents.values())]

    def handed_over(self, op: Operation, values: Sequence[SSAValue]) -> list[Term]:
        extents = (self.size(_shape(values[position])[dim]) for position, dim in self._extents[op])
        return [*super().handed_over(op, values), *extents]

    def receive(self, op: Operation, values: Sequence[SSAValue], variables: Sequence[str]) -> None:
        super().receive(op, values, variables)
        self.names.taken.update(variables)
        extents = zip(self._extents[op], variables[len(values) :], strict=True)
        for (position, dim), variable in extents:
            if symbol := sizes.as_symbol(_shape(values[position])[dim]):
                self.symbols.setdefault(symbol.name, variable)

    def _launch(self, op: loop.LaunchOp) -> None:
        kernel, (name, can_fail) = self._plan.kernels[op.callee]
        arguments: list[object] = [self.terms[buffer] for buffer in op.buffers]
        arguments += [*(self.symbols[symbol] for symbol in kernel.symbols), *["status"] * can_fail]
        self._invoke(name, arguments, can_fail)

    def _call(self, op: loop.LoopCallOp) -> None:
        arguments: list[object] = [
            self._shaped(value) if isinstance(value.type, BufferType) else self.use(value)
            for value in op.operands
        ]
        # With no runtime, an exception in the body goes straight to the caller.
        if can_fail := self.unit.has_runtime:
            arguments = ["status", self.unit.failure_code(op, op.callee), *arguments]
        made = self.names.fresh("made") if op.results else ""
        self._invoke(self._plan.calls[op], arguments, can_fail, made)
        for position, result in enumerate(op.results):
            self.assign(result, Term(f"{made}[{position}].ravel()"), self.hint(result))
            for dim, symbol in enumerate(map(sizes.as_symbol, _shape(result))):
                assert symbol
                self.line(f"{self.bind(symbol.name)} = {made}[{position}].shape[{dim}]")
        self.line(*[f"{made} = None"] * bool(made))

    def _invoke(self, name: str, arguments: list[object], can_fail: bool, made: str = "") -> None:
        self.settle()
        if self._is_timed:
            name, arguments = "timed", [self._launches, name, *arguments]
        self._launches += 1
        self.listing(f"{made} = {name}(" if made else f"{name}(", arguments)
        if can_fail:
            self.line(*_LEAVE_IF_FAILED)

    def _view(self, op: memory.SharingOp) -> None:
        source, view = buffer_type(op.source), buffer_type(op.result)
        term, step = self.terms[op.source].text, source.dtype.itemsize
        held = held_as(source.dtype)
        if any(sizes.exact_quotient(size, step) is None for size in (op.byte_offset, view.nbytes)):
            term, step, held = f"{term}.view(np.uint8)", 1, "uint8"
        if op.byte_offset != 0 or view.nbytes != source.nbytes:
            start, end = op.byte_offset // step, (op.byte_offset + view.nbytes) // step
            term += f"[{self.size(start)}:{self.size(end)}]"
        if held != held_as(view.dtype):
            term += f".view(np.{held_as(view.dtype)})"
        # Any other variable for a view would keep its storage from being freed.
        if convention.LIVE in op.attributes:
            self.assign(op.result, Term(term), self.hint(op.result))
        else:
            self.terms[op.result] = Term(term)

    def _allocate(self, op: memory.AllocOp) -> None:
        type = buffer_type(op.result)
        refusals = [f"{self.size(size)} < 0" for size in type.shape if (size >= 0) is not True]
        if not (isinstance(type.nbytes, int) and type.nbytes <= MAX_BUFFER_BYTES):
            # In compiled code an integer product could wrap.
            terms = (
                " * ".join([f"{count}.0", *(self._factor(atom.size) for atom in monomial)])
                for monomial, count in sizes.terms(type.nbytes)
            )
            refusals.append(f"{' + '.join(terms)} > {MAX_BUFFER_BYTES}")
        if refusals:
            with self.suite(f"if {' or '.join(refusals)}:"):
                self.fail(op, "a buffer has a negative size, or is too large")
        self.assign(op.result, self._empty(op.result), self.hint(op.result))

    def _factor(self, size: Size) -> str:
        return self.size(size).within(Precedence.ATOM)

    def _empty(self, buffer: SSAValue) -> Term:
        # A size that makes no sense belongs to a branch that is not taken.
        type = buffer_type(buffer)
        count = self.natural(sizes.product(type.shape))
        return call("np.empty", count, f"np.{held_as(type.dtype)}")

    def _shaped(self, buffer: SSAValue, seen_as: DType | None = None) -> Term:
        row, shape = self.terms[buffer], [self.natural(size) for size in _shape(buffer)]
        if seen_as and seen_as.is_complex:
            row, shape = call(f"{row}.view", Term(f"np.{seen_as.name}")), shape[:-1]
        return row if len(shape) == 1 else call(f"{row}.reshape", *shape or [Term("()")])

    def _find_lifetimes(self, block: Block) -> None:
        owners = (op for op in block.ops if not isinstance(op, memory.ConstantOp))
        last_uses = {value: op for op in owners for value in op.results if _is_storage(value)}
        for op in block.ops:
            operands = (value for inner in op.walk() for value in inner.operands)
            for root in map(root_of, operands):
                if root in self._unallocated:
                    self._first_used_by[op].append(root)
                    if self._unallocated.pop(root):
                        last_uses[root] = op
                if root in last_uses:
                    last_uses[root] = op
        for root, op in last_uses.items():
            self._last_used_by[op].append(root)

    def _allocate_planned(self, op: Operation) -> None:
        for buffer in self._first_used_by[op]:
            self.line(f"{self.terms[buffer]} = {self._empty(buffer)}")

    def _drop(self, op: Operation) -> None:
        if dead := self._last_used_by[op]:
            # numba cannot compile `del`.
            self.line(" = ".join([*(self.terms[buffer].text for buffer in dead), "None"]))


def _shape(value: SSAValue) -> tuple[Size, ...]:
    return buffer_type(value).shape if isinstance(value.type, BufferType) else ()


def _is_storage(value: SSAValue) -> bool:
    return isinstance(value.type, BufferType) and root_of(value) is value


def _storage_of(buffer: SSAValue) -> SSAValue:
    """The buffer's root, or its own part of the arena."""
    while isinstance(op := buffer.owner, memory.SharingOp) and convention.LIVE not in op.attributes:
        buffer = op.source
    return buffer
