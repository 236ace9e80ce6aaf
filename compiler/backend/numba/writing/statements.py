"""The loops, branches and scalar code of one function, as Python statements.

A value that is used once, in its own block, is written where it is used. So an op is usually a part
of a nested expression, and only the others get a variable.
"""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.ir import Block, Operation, SSAValue

from torchsmelt.backend.numba.writing import dots, expressions
from torchsmelt.backend.numba.writing.expressions import ZERO, Term, call, conditional, negation
from torchsmelt.backend.numba.writing.names import Names, comment
from torchsmelt.dialects import loop
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.dots import DOTS
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.scalar_types import dtype_of
from torchsmelt.dialects.core.scalars import CASTS
from torchsmelt.dialects.core.sizes import Size
from torchsmelt.dialects.diagnostics import error_at

INDENT = "    "
LINE_WIDTH = 100
MOST_NESTED_LOOPS = 20
"""Python's compiler allows no more."""

_LONGEST_TERM = 76
_INDEX_LETTERS = "ijkmnpqr"
_VALUE_NAMES = {
    "add": "total",
    "muladd": "total",
    "sub": "difference",
    "mul": "product",
    "div": "ratio",
    "neg": "negated",
    "abs": "magnitude",
    "maximum": "greatest",
    "minimum": "least",
    "where": "chosen",
    "convert": "converted",
    "bitcast": "bits",
}


class ParameterType(NamedTuple):
    """A scalar, or a one-dimensional array."""

    dtype: DType
    is_array: bool = False
    is_written: bool = False


@dataclass
class PythonUnit:
    """State shared while one Python module is written."""

    names: Names
    """The module's globals."""

    reserved: frozenset[str]
    """The globals that any function may use, so that no variable of one may hide them."""

    has_runtime: bool
    """Whether it is for a `Program`, and so may import from the compiler and notice Ctrl-C."""

    definitions: list[str] = field(default_factory=list)
    signatures: dict[str, Sequence[ParameterType]] = field(default_factory=dict)
    """Of the @njit functions, each after those that it calls."""

    parallel: list[str] = field(default_factory=list)
    """The functions that have a `prange`."""

    workers: int = 1
    failures: dict[tuple[Operation, str], int] = field(default_factory=dict)

    def failure_code(self, op: Operation, message: str) -> int:
        return self.failures.setdefault((op, message), len(self.failures) + 1)


def scalar_dtype(value: SSAValue) -> DType:
    dtype = dtype_of(value.type)
    assert dtype
    return dtype


def wrapped(head: str, items: Iterable[object], tail: str, depth: int = 0) -> list[str]:
    """A list in brackets: on one line if it fits, and else on indented lines between them."""
    texts, width = list(map(str, items)), LINE_WIDTH - depth * len(INDENT)
    if len(line := head + ", ".join(texts) + tail) <= width or not texts:
        return [line]
    rows = [INDENT]
    for text in texts:
        if rows[-1] != INDENT and len(rows[-1] + text) >= width:
            rows.append(INDENT)
        rows[-1] += f"{text}, "
    return [head, *(row.rstrip() for row in rows), tail]


def tuple_lines(head: str, items: Sequence[object], depth: int = 0) -> list[str]:
    return wrapped(f"{head}(", items, ")", depth) if len(items) != 1 else [f"{head}({items[0]},)"]


def paragraph(text: str) -> list[str]:
    return [
        comment(line)
        for line in textwrap.wrap(
            text, LINE_WIDTH - 2, break_long_words=False, break_on_hyphens=False
        )
    ]


class StatementWriter:
    """What kernels and the host function have in common."""

    def __init__(self, unit: PythonUnit, names: Names) -> None:
        self.unit, self.names = unit, names
        self.lines: list[str] = []
        self.depth = 1
        self.loops = 0
        self.symbols: dict[str, str] = {}
        self.terms: dict[SSAValue, Term] = {}
        self._unnamed: dict[SSAValue, str] = {}
        """The values that will be written where they are used, with a name in case they are not."""
        self._waiting_loads: dict[SSAValue, None] = {}
        """Those of them that read memory, and are not written yet."""

    def line(self, *texts: str) -> None:
        self.lines += (INDENT * self.depth + text if text else "" for text in texts)

    def listing(self, head: str, items: Iterable[object], tail: str = ")") -> None:
        self.line(*wrapped(head, items, tail, self.depth))

    def definition(self, heading: Sequence[str], name: str, parameters: Iterable[str]) -> str:
        body = self.lines or [f"{INDENT}pass"]
        return "\n".join([*heading, *wrapped(f"def {name}(", parameters, "):"), *body])

    @contextmanager
    def suite(self, header: str) -> Iterator[None]:
        """An indented block. The symbols that it binds end with it, and give up their names."""
        self.line(header)
        start, outer = len(self.lines), dict(self.symbols)
        self.depth += 1
        yield
        if len(self.lines) == start:
            self.line("pass")
        self.depth -= 1
        self.names.taken -= {*self.symbols.values()} - {*outer.values()}
        self.symbols = outer

    def size(self, size: Size) -> Term:
        return expressions.size_term(size, self.symbols)

    def natural(self, size: Size) -> Term:
        """The size, or zero if it is negative."""
        return self.size(sizes.maximum(size, 0))

    def guard(self, margins: Sequence[Size]) -> Term:
        return expressions.guard_term(margins, self.symbols)

    def use(self, value: SSAValue) -> Term:
        self._waiting_loads.pop(value, None)
        return self.terms[value]

    def assign(self, value: SSAValue, term: Term, hint: str) -> None:
        self.terms[value] = Term(self.names.fresh(value.name_hint or hint))
        self.line(f"{self.terms[value]} = {term}")

    def settle(self) -> None:
        """Give the loads that are still waiting a variable, since memory is about to change."""
        for value in list(self._waiting_loads):
            self._name(value)

    def bind(self, symbol: str, hint: str | None = None) -> str:
        """The variable for a new symbol. Those that a schedule has numbered get letters."""
        if symbol[0] != "n" or not symbol[1:].isdigit():
            hint = symbol
        free = (letter for letter in _INDEX_LETTERS if letter not in self.names.taken)
        self.symbols[symbol] = name = self.names.fresh(hint or next(free, "index"))
        return name

    def block(self, block: Block) -> Sequence[SSAValue]:
        """Write all but the terminator, and give its operands."""
        *ops, terminator = block.ops
        for op in ops:
            self.op(op)
        return terminator.operands

    def op(self, op: Operation) -> None:
        match op:
            case loop.ScalarConstantOp():
                self.terms[op.result] = expressions.constant(op.number, scalar_dtype(op.result))
            case loop.IndexOp():
                if not all(isinstance(use.operation, loop.LetOp) for use in op.result.uses):
                    self._define(op, call("np.int64", self.size(op.size)), "position")
            case loop.ApplyOp():
                self._apply(op)
            case loop.LoadOp():
                self._load(op)
            case loop.StoreOp():
                self._store(op)
            case loop.PrefetchOp():
                pass
            case loop.LetOp():
                if isinstance(source := op.value.owner, loop.IndexOp):
                    term = self.size(source.size)
                else:
                    term = call("int", self.use(op.value))
                self.line(f"{self.bind(op.symbol.name, _symbol_name(op))} = {term}")
            case loop.BoundedOp():
                code = self.unit.failure_code(op, op.message.data)
                bound = self.size(op.bound.data[0])
                checked = call("bounded", self.use(op.value), bound, "status", code)
                self.assign(op.result, checked, "index")
            case loop.AssertOp():
                with self.suite(f"if {negation(self.use(op.condition))}:"):
                    self.fail(op, op.message.data)
            case loop.IfOp():
                self._if(op)
            case loop.ForOp():
                self.for_loop(op)
            case _:
                raise error_at(op, "the numba back end cannot write this op")

    def fail(self, op: Operation, message: str, prefix: str = "") -> None:
        code = self.unit.failure_code(op, message)
        self.line(comment(message), f"{prefix}fail(status, {code}, 0)")

    def application(self, op: loop.ApplyOp) -> Term:
        name, operands = op.function.data, [self.terms[operand] for operand in op.operands]
        dtype = scalar_dtype(op.operands[-1])
        if name == "pack":
            return dots.pack(operands, dtype, scalar_dtype(op.result))
        if name in DOTS:
            return dots.apply_dot(DOTS[name], *operands)
        if name in CASTS:
            cast = expressions.convert if name == "convert" else expressions.bitcast
            return cast(operands[0], dtype, scalar_dtype(op.result))
        return expressions.apply(name, dtype, *operands)

    def for_loop(self, op: loop.ForOp) -> None:
        variables = self.carry(op)
        self.iterate(op, variables, self.size(op.extent))
        self.receive(op, op.final, variables)

    def carry(self, op: loop.ForOp) -> list[str]:
        """Give each value that the loop carries a variable, with its initial value."""
        variables = self.variables_for(op)
        initial = self.handed_over(op, op.initial)
        self.settle()
        for variable, term in zip(variables, initial, strict=True):
            self.line(f"{variable} = {term}")
        return variables

    def iterate(
        self, op: loop.ForOp, variables: Sequence[str], end: Term, start: Term = ZERO, step: int = 1
    ) -> None:
        """The `for` statement."""
        bounds = [start, end, step] if step != 1 else [start, end] if start != ZERO else [end]
        if self.loops >= MOST_NESTED_LOOPS:
            raise error_at(op, f"Python cannot nest more than {MOST_NESTED_LOOPS} loops")
        index = self.bind(op.index.name)
        self.loops += 1
        with self.suite(f"for {index} in {call('range', *bounds)}:"):
            if op.mark == loop.While():
                self.line(f"if not {variables[0]}:", f"{INDENT}break")
            self.receive(op, op.body.block.args, variables)
            self.region(op, op.body.block, variables)
        self.loops -= 1
        self.names.taken.remove(self.symbols.pop(op.index.name))

    def region(self, op: Operation, block: Block, variables: Sequence[str]) -> None:
        """Write a block, and assign what it yields."""
        terms = self.handed_over(op, self.block(block))
        pairs = zip(variables, map(str, terms), strict=True)
        if changes := [(variable, text) for variable, text in pairs if variable != text]:
            self.line(" = ".join(", ".join(side) for side in zip(*changes, strict=True)))

    def variables_for(self, op: Operation) -> list[str]:
        """Variables that carry values around a loop or out of a branch."""
        block = op.regions[0].block
        assert block.last_op
        pairs = zip(block.args or op.results, block.last_op.operands, strict=True)
        return [self.names.fresh(value.name_hint or self.hint(source)) for value, source in pairs]

    def hint(self, value: SSAValue) -> str:
        return _value_name(value.owner)

    def handed_over(self, op: Operation, values: Sequence[SSAValue]) -> list[Term]:
        """What to assign to the variables of a loop or a branch."""
        return [self.use(value) for value in values]

    def receive(self, op: Operation, values: Sequence[SSAValue], variables: Sequence[str]) -> None:
        self.terms.update(zip(values, map(Term, variables), strict=False))

    def _name(self, value: SSAValue) -> None:
        self.assign(value, self.use(value), self._unnamed.pop(value))

    def _apply(self, op: loop.ApplyOp) -> None:
        """The longest operands get variables, until the rest fits on a line."""
        operands = [value for value in op.operands if value in self._unnamed]
        operands.sort(key=lambda value: len(self.terms[value].text))
        while len((term := self.application(op)).text) > _LONGEST_TERM and operands:
            self._name(operands.pop())
        self._define(op, term, _value_name(op))

    def _define(self, op: Operation, term: Term, hint: str) -> None:
        (value,) = op.results
        reads_memory = isinstance(op, loop.LoadOp) or any(
            operand in self._waiting_loads for operand in op.operands
        )
        for operand in op.operands:
            self._waiting_loads.pop(operand, None)
        users = [use.operation for use in value.uses]
        if len(users) == 1 and users[0].parent is op.parent:
            self.terms[value], self._unnamed[value] = term, hint
            if reads_memory and not isinstance(users[0], loop.PrefetchOp):
                self._waiting_loads[value] = None
        elif users:
            self.assign(value, term, hint)

    def _element(self, op: loop.AccessOp) -> Term:
        address = op.address
        offset = self.size(address.offset)
        if address.displacement:
            moved = self.use(address.displacement)
            offset = expressions.add(offset, moved) if address.offset != 0 else moved
        elif _could_be_vectorised(op):
            offset = call("at", offset)
        return Term(f"{self.terms[address.buffer]}[{offset}]")

    def _load(self, op: loop.LoadOp) -> None:
        address = op.address
        term = self._element(op)
        if address.guard:
            zero = expressions.constant(0, scalar_dtype(op.result))
            term = conditional(self.guard(address.guard), term, zero)
        self._define(op, term, f"{self.terms[address.buffer]}_value")

    def _store(self, op: loop.StoreOp) -> None:
        address = op.address
        statement = f"{self._element(op)} = {self.use(op.value)}"
        self.settle()
        if address.guard:
            self.line(f"if {self.guard(address.guard)}:", INDENT + statement)
        else:
            self.line(statement)

    def _if(self, op: loop.IfOp) -> None:
        condition, variables = self.use(op.condition), self.variables_for(op)
        self.settle()
        with self.suite(f"if {condition}:"):
            self.region(op, op.then.block, variables)
        if variables or len(op.otherwise.block.ops) > 1:
            with self.suite("else:"):
                self.region(op, op.otherwise.block, variables)
        self.receive(op, op.chosen, variables)


def _could_be_vectorised(op: loop.AccessOp) -> bool:
    """Whether it walks through memory in an innermost loop, from a start that might be negative."""
    around, offset = op.parent_op(), op.address.offset
    if not isinstance(around, loop.ForOp) or any(each.regions for each in around.body.block.ops):
        return False
    names = {symbol.name for symbol in sizes.symbols(offset)}
    return around.index.name in names and len(names) > 1


def _value_name(op: Operation | Block) -> str:
    if isinstance(op, loop.ForOp) and op.final and (yielded := op.body.block.last_op):
        return _value_name(yielded.operands[0].owner)
    if not isinstance(op, loop.ApplyOp):
        return "value"
    if scalar_dtype(op.result) is DType.bool:
        return "holds"
    return _VALUE_NAMES.get(op.function.data, op.function.data)


def _symbol_name(op: loop.LetOp) -> str | None:
    """None for a symbol that serves as an index."""
    following = op.next_op
    while following and not isinstance(following, loop.ForOp):
        following = following.next_op
    is_count = isinstance(following, loop.ForOp) and sizes.as_symbol(following.extent) == op.symbol
    return "count" if is_count else None
