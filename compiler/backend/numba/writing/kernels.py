"""A kernel of the loop IR as an @njit function.

Vector and unrolled loops become plain ones, which is right because their iterations are
independent. The body of a parallel loop becomes a function of its own, so that numba's parallel
pass, which is slow and reorders what it sees, sees only a call.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from torchsmelt.backend.description import located
from torchsmelt.backend.numba.running import polling
from torchsmelt.backend.numba.writing import expressions
from torchsmelt.backend.numba.writing.expressions import ZERO, Term, call, conditional
from torchsmelt.backend.numba.writing.names import Names, comment
from torchsmelt.backend.numba.writing.statements import (
    INDENT,
    LINE_WIDTH,
    MOST_NESTED_LOOPS,
    ParameterType,
    PythonUnit,
    StatementWriter,
    paragraph,
    scalar_dtype,
)
from torchsmelt.dialects import loop, memory
from torchsmelt.dialects.core import scalars, sizes
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.loop.verifier import LaunchedKernel, symbols_of
from torchsmelt.dialects.memory import BufferType, buffer_type
from torchsmelt.passes.memory.accesses import root_of
from torchsmelt.runtime.signature import describe

_INTEGER = ParameterType(DType.int64)
_STATUS = ParameterType(DType.int64, is_array=True, is_written=True)
_MOST_OPS_IN_A_NAME = 3
_SOURCE_OP = re.compile(r"(?<![\w.])(?!func\.)\w+\.(\w+)[\w.]*(?: \((\w+)\))?")
"""`aten.mm.default (packing)` gives the op's own name, and the purpose of a helper kernel."""


class WrittenKernel(NamedTuple):
    name: str
    can_fail: bool
    """If so, its last parameter is the call's status."""


def subject_of(launch: loop.InvokingOp) -> str:
    """What a launch computes, to name things after: `addmm_relu`."""
    name = launch.callee
    if not (launch.sources and re.fullmatch(r"kernel\d+", name)):
        return name
    ops = dict.fromkeys(_SOURCE_OP.findall(launch.sources))
    return "_".join([purpose or op for op, purpose in ops][:_MOST_OPS_IN_A_NAME]) or "copy"


def write_kernel(
    unit: PythonUnit, kernel: LaunchedKernel, launches: Sequence[loop.LaunchOp]
) -> WrittenKernel:
    first, body = launches[0], kernel.function.body.block
    subject = subject_of(first)
    writer = KernelWriter(unit, Names(unit.reserved), subject, kernel.written)
    name = unit.names.fresh(f"{subject}_kernel")
    parameters: dict[str, ParameterType] = {}
    shapes: list[str] = []
    for argument, hint in zip(body.args, _buffer_names(first), strict=True):
        writer.terms[argument] = Term(variable := writer.names.fresh(argument.name_hint or hint))
        parameters[variable] = writer.type_of(argument)
        type = buffer_type(argument)
        shapes.append(f"{variable}: {describe(type.dtype.name, type.shape)}")
    parameters.update((writer.bind(symbol), _INTEGER) for symbol in kernel.symbols)
    if can_fail := writer.can_fail(kernel.function):
        parameters["status"] = _STATUS
    writer.block(body)
    sources = " | ".join(dict.fromkeys(filter(None, (launch.sources for launch in launches))))
    origin = located(first, sources or f"@{first.callee}")
    shapes = [line] if len(line := ", ".join(shapes)) <= LINE_WIDTH - 2 else shapes
    writer.publish([*paragraph(origin), *map(comment, shapes)], name, parameters)
    return WrittenKernel(name, can_fail)


class KernelWriter(StatementWriter):
    def __init__(
        self, unit: PythonUnit, names: Names, subject: str, written: frozenset[SSAValue]
    ) -> None:
        super().__init__(unit, names)
        self._subject, self._written = subject, written
        self._is_parallel = False

    def type_of(self, value: SSAValue) -> ParameterType:
        if isinstance(value.type, BufferType):
            return ParameterType(value.type.dtype, True, value in self._written)
        return ParameterType(scalar_dtype(value))

    def can_fail(self, op: Operation) -> bool:
        return any(
            isinstance(inner, loop.BoundedOp | loop.AssertOp) or self._polls(inner)
            for inner in op.walk()
        )

    def publish(
        self, comments: Sequence[str], name: str, parameters: dict[str, ParameterType]
    ) -> None:
        decorator = f"@njit({'parallel=True, ' * self._is_parallel}**OPTIONS)"
        self.unit.definitions.append(self.definition([*comments, decorator], name, parameters))
        self.unit.signatures[name] = tuple(parameters.values())
        self.unit.parallel += [name] * self._is_parallel

    def for_loop(self, op: loop.ForOp) -> None:
        if isinstance(op.mark, loop.Parallel):
            self._parallel(op, op.mark)
        elif self.loops > MOST_NESTED_LOOPS - 3:  # One loop of the IR may become three.
            self._nested_too_deeply(op)
        elif isinstance(op.mark, loop.Vector) and op.initial and not _is_plain_reduction(op):
            self._lane_by_lane(op, op.mark)
        else:
            super().for_loop(op)

    def iterate(
        self, op: loop.ForOp, variables: Sequence[str], end: Term, start: Term = ZERO, step: int = 1
    ) -> None:
        with self._strips(op, start, end, step) as (start, end):
            super().iterate(op, variables, end, start, step)
            if op.mark == loop.While() and self._polls(op):
                self.line(f"if not {variables[0]}:", f"{INDENT}break")

    def application(self, op: loop.ApplyOp) -> Term:
        around, dtype = op.parent_op(), scalar_dtype(op.result)
        is_sum = op.function.data in ("add", "muladd") and dtype.is_floating_point
        if not (is_sum and isinstance(around, loop.ForOp) and _is_plain_reduction(around)):
            return super().application(op)
        total = around.body.block.args[0]
        factors = [self.terms[operand] for operand in op.operands if operand is not total]
        if total not in op.operands:
            return super().application(op)
        term = expressions.apply("mul", dtype, *factors) if len(factors) > 1 else factors[0]
        return call("accumulate", self.terms[total], term)

    def _polls(self, op: Operation) -> bool:
        return self.unit.has_runtime and isinstance(op, loop.ForOp) and polling.is_long(op)

    @contextmanager
    def _strips(
        self, op: loop.ForOp, start: Term, end: Term, step: int = 1
    ) -> Iterator[tuple[Term, Term]]:
        """Cut a long loop's range into strips, between which it looks for Ctrl-C."""
        if not self._polls(op):
            yield start, end
            return
        first, length = self.names.fresh("strip"), polling.strip_length(op) * step
        self.loops += 1
        with self.suite(f"for {first} in range({start}, {end}, {length}):"):
            self.line(f"if {first} != {start} and must_stop(status):", f"{INDENT}break")
            yield Term(first), call("min", f"{first} + {length}", end)
        self.loops -= 1

    def _function_name(self, part: str) -> str:
        while (name := self.unit.names.fresh(f"{self._subject}_{part}")) in self.names.taken:
            pass
        self.names.taken.add(name)
        return name

    def _outlined(self, op: loop.ForOp) -> tuple[KernelWriter, dict[str, ParameterType]]:
        """A writer of a new function for a loop, and the variables that it has to be given."""
        inner = KernelWriter(self.unit, self.names, self._subject, self._written)
        inner.terms, inner.symbols = self.terms, dict(self.symbols)
        parameters, used = {}, set[str]()
        for nested in op.body.walk():
            if isinstance(nested, loop.PrefetchOp):
                continue
            used |= symbols_of(nested)
            if isinstance(nested, loop.LetOp) and isinstance(nested.value.owner, loop.IndexOp):
                used |= symbols_of(nested.value.owner)
                continue
            for value in nested.operands:
                if not op.is_ancestor(value.owner) and not isinstance(
                    value.owner, loop.ScalarConstantOp
                ):
                    parameters[self.terms[value].text] = self.type_of(value)
        if not _is_step(op):
            used |= symbols_of(op)
        parameters.update((self.symbols[s], _INTEGER) for s in self.symbols if s in used)
        return inner, parameters | ({"status": _STATUS} if self.can_fail(op) else {})

    def _parallel(self, op: loop.ForOp, mark: loop.Parallel) -> None:
        self.settle()
        self._is_parallel = True
        self.unit.workers = max(self.unit.workers, mark.workers)
        inner, parameters = self._outlined(op)
        if _is_step(op):
            name = self._function_name("step")
            index = inner.bind(op.index.name)
            inner.block(op.body.block)
            purpose = "One iteration of the parallel loop below."
        else:
            name = self._function_name("share")
            index, worker = inner.bind(mark.worker), sizes.symbol(mark.worker)
            start, end = (inner.size(op.extent * n // mark.workers) for n in (worker, worker + 1))
            inner.iterate(op, [], end, start)
            purpose = "One thread's iterations of the parallel loop below, with its own scratch."
        inner.publish(paragraph(purpose), name, {index: _INTEGER, **parameters})
        with ExitStack() as loops:
            bounds = ZERO, Term(str(mark.workers))
            if _is_step(op):
                bounds = loops.enter_context(self._strips(op, ZERO, self.natural(op.extent)))
            numbers = call("prange", *bounds[bounds[0] == ZERO :])
            loops.enter_context(self.suite(f"for {index} in {numbers}:"))
            # The index of a prange may be unsigned, and would turn signed arithmetic into floats.
            self.listing(f"{name}(", [call("np.int64", index), *parameters])
        self.names.taken -= {*inner.symbols.values()} - {*self.symbols.values()}

    def _nested_too_deeply(self, op: loop.ForOp) -> None:
        for value in op.initial:
            self.assign(value, self.use(value), "initial")
        self.settle()
        inner, parameters = self._outlined(op)
        arguments = list(dict.fromkeys([*parameters, *(self.terms[v].text for v in op.initial)]))
        name = self._function_name("inner_loops")
        inner.for_loop(op)
        results = ", ".join(self.terms[value].text for value in op.final)
        inner.line(f"return {results}".rstrip())
        self.unit.definitions.append(inner.definition(["@register_jitable"], name, arguments))
        self.listing(f"{results} = {name}(" if results else f"{name}(", arguments)

    def _lane_by_lane(self, op: loop.ForOp, mark: loop.Vector) -> None:
        """Each lane folds its own iterations from the initial values, and then they are joined."""
        initial, lanes = self.carry(op), mark.lanes * mark.copies
        joined = [self.names.fresh("joined") for _ in initial]
        parts = [self.names.fresh("part") for _ in initial]
        lane = self.names.fresh("lane")
        self.line(f"{', '.join(joined)} = {', '.join(initial)}")
        self.loops += 1
        with self.suite(f"for {lane} in range({lanes}):"):
            self.line(f"{', '.join(parts)} = {', '.join(initial)}")
            self.iterate(op, parts, self.size(op.extent), Term(lane), lanes)
            for total, part, value in zip(joined, map(Term, parts), op.final, strict=True):
                both = expressions.apply(str(mark.combiner), scalar_dtype(value), Term(total), part)
                self.line(f"{total} = {conditional(Term(lane), both, part)}")
        self.loops -= 1
        self.receive(op, op.final, joined)


def _is_step(op: loop.ForOp) -> bool:
    """Whether the loop is parallel, and its iterations do not ask which thread runs them."""
    return isinstance(op.mark, loop.Parallel) and not any(
        op.mark.worker in symbols_of(inner) for inner in op.body.walk()
    )


def _is_plain_reduction(op: loop.ForOp) -> bool:
    """Whether a vector loop only combines terms, from the identity, so that one total will do."""
    body, mark = op.body.block, op.mark
    if not (isinstance(mark, loop.Vector) and mark.combiner and len(op.initial) == 1):
        return False
    assert body.last_op
    (total,), start, step = body.args, op.initial[0].owner, body.last_op.operands[0].owner
    if not (isinstance(start, loop.ScalarConstantOp) and isinstance(step, loop.ApplyOp)):
        return False
    is_product = step.function.data == "muladd" and mark.combiner == "add"
    return (
        start.number == scalars.identity(mark.combiner, scalar_dtype(total))
        and (is_product or step.function.data == mark.combiner)
        and total in step.operands[2 * is_product :]
        and total.has_one_use()
        and step.result.has_one_use()
    )


def _buffer_names(launch: loop.LaunchOp) -> list[str]:
    letters = iter("xyzuvw")
    return [
        "weight" if isinstance(root_of(buffer).owner, memory.ConstantOp) else next(letters, "x")
        for buffer in launch.inputs
    ] + ["out"] * len(launch.outputs)
