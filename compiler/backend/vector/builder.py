"""A builder of LLVM IR text that merges common subexpressions and hoists loop invariants.

Scopes nest as branches and loops do. An instruction without side effects goes to the outermost
scope in which its operands exist, and is written there once.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import TypeAlias

from torchsmelt.backend.vector.cpu import Cpu

ValueOrNumber: TypeAlias = "Value | float"

BITS = {"i1": 1, "i8": 8, "i16": 16, "i32": 32, "i64": 64, "float": 32, "double": 64, "ptr": 64}
_FLOATS = ("float", "double")
# Without these, LLVM splits 512-bit vectors in two on most Intel processors.
WIDE_VECTORS = '"min-legal-vector-width"="512" "prefer-vector-width"="512"'


def type_text(element: str, lanes: int) -> str:
    return f"<{lanes} x {element}>" if lanes else element


class Value:
    """A scalar, or a vector of `lanes` elements. Operators spread scalars and numbers to fit."""

    __slots__ = ("builder", "depth", "element", "lanes", "number", "numbers", "text", "type")

    def __init__(
        self, builder: LlvmBuilder, text: str, element: str, lanes: int = 0, depth: int = 0
    ) -> None:
        self.builder, self.text, self.element = builder, text, element
        self.lanes, self.depth = lanes, depth
        self.type = type_text(element, lanes)
        self.number: float | None = None
        self.numbers: Sequence[int] | None = None
        """The lanes of a constant vector of integers."""

    def __str__(self) -> str:
        return f"{self.type} {self.text}"

    @property
    def is_float(self) -> bool:
        return self.element in _FLOATS

    @property
    def bits(self) -> int:
        return BITS[self.element]

    def like(self, operand: ValueOrNumber) -> Value:
        if isinstance(operand, Value):
            return operand
        return self.builder.constant(operand, self.element)

    def aligned(self, *others: ValueOrNumber) -> list[Value]:
        values = [self, *map(self.like, others)]
        lanes = max([value.lanes for value in values])
        return [value.spread(lanes) for value in values]

    def spread(self, lanes: int) -> Value:
        if self.lanes or not lanes:
            return self
        if self.number is not None:
            constant = Value(self.builder, f"splat ({self})", self.element, lanes)
            constant.number = self.number
            return constant
        text = f"insertelement <{lanes} x {self.element}> poison, {self}, i64 0"
        first = self.builder.pure(text, self.element, lanes, self)
        text = f"shufflevector {first}, {first.type} poison, <{lanes} x i32> zeroinitializer"
        return self.builder.pure(text, self.element, lanes, first)

    def binary(self, opcode: str, other: ValueOrNumber) -> Value:
        x, y = self, self.like(other)
        if x.lanes != y.lanes:
            x, y = x.aligned(y)
        return self.builder.pure(f"{opcode} {x}, {y.text}", x.element, x.lanes, x, y)

    def compare(self, predicate: str, other: ValueOrNumber) -> Value:
        x, y = self.aligned(other)
        if predicate == "eq" and x is y:
            return self.builder.constant(1, "i1").spread(x.lanes)
        opcode = "fcmp" if x.is_float else "icmp"
        return self.builder.pure(f"{opcode} {predicate} {x}, {y.text}", "i1", x.lanes, x, y)

    def select(self, chosen: ValueOrNumber, otherwise: ValueOrNumber) -> Value:
        model = chosen if isinstance(chosen, Value) else otherwise
        assert isinstance(model, Value)
        x, y = model.like(chosen).spread(self.lanes).aligned(model.like(otherwise))
        if self.number is not None:
            return x if self.number else y
        return self.builder.pure(f"select {self}, {x}, {y}", x.element, x.lanes, self, x, y)

    def cast(self, opcode: str, element: str) -> Value:
        if element == self.element:
            return self
        text = f"{opcode} {self} to {type_text(element, self.lanes)}"
        return self.builder.pure(text, element, self.lanes, self)

    def resize(self, element: str, *, signed: bool = True) -> Value:
        widen = "sext" if signed else "zext"
        return self.cast("trunc" if BITS[element] < self.bits else widen, element)

    def intrinsic(self, name: str, *others: ValueOrNumber) -> Value:
        operands = self.aligned(*others)
        first = operands[0]
        text = f"call {first.type} @llvm.{name}({', '.join(map(str, operands))})"
        return self.builder.pure(text, first.element, first.lanes, *operands)

    def muladd(self, factor: ValueOrNumber, addend: ValueOrNumber) -> Value:
        if self.is_float:
            return self.intrinsic("fmuladd", factor, addend)
        return self * factor + addend

    def shuffle(self, picks: Sequence[int], other: ValueOrNumber = 0) -> Value:
        """The lanes at `picks`, where those of `other` are numbered after this value's."""
        if self.numbers is not None and other == 0:
            padded = [*self.numbers, *[0] * self.lanes]
            return self.builder.vector([padded[pick] for pick in picks], self.element)
        x, y = self.aligned(other)
        text = f"shufflevector {x}, {y}, {self.builder.vector(picks, 'i32')}"
        return self.builder.pure(text, x.element, len(picks), x, y)

    def lane(self, position: int) -> Value:
        return self.builder.pure(f"extractelement {self}, i64 {position}", self.element, 0, self)

    def across(self, reduction: str) -> Value:
        if not self.lanes:
            return self
        text = f"call {self.element} @llvm.vector.reduce.{reduction}({self})"
        return self.builder.pure(text, self.element, 0, self)

    def offset(self, element: str, index: Value | int) -> Value:
        """This pointer, moved by `index` elements."""
        if index == 0:
            return self
        step = index if isinstance(index, Value) else self.builder.constant(index)
        return self.builder.pure(f"getelementptr {element}, {self}, {step}", "ptr", 0, self, step)

    def __add__(self, other: ValueOrNumber) -> Value:
        return self.binary("fadd" if self.is_float else "add", other)

    def __sub__(self, other: ValueOrNumber) -> Value:
        return self.binary("fsub" if self.is_float else "sub", other)

    def __mul__(self, other: ValueOrNumber) -> Value:
        return self.binary("fmul" if self.is_float else "mul", other)

    def __truediv__(self, other: ValueOrNumber) -> Value:
        return self.binary("fdiv", other)

    def __and__(self, other: ValueOrNumber) -> Value:
        if self.numbers is not None and isinstance(other, Value) and other.numbers is not None:
            pairs = zip(self.numbers, other.numbers, strict=True)
            return self.builder.vector([x & y for x, y in pairs], self.element)
        return self.binary("and", other)

    def __or__(self, other: ValueOrNumber) -> Value:
        return self.binary("or", other)

    def __xor__(self, other: ValueOrNumber) -> Value:
        return self.binary("xor", other)

    def __lshift__(self, other: ValueOrNumber) -> Value:
        return self.binary("shl", other)

    def __rshift__(self, other: ValueOrNumber) -> Value:
        return self.binary("lshr", other)

    def __invert__(self) -> Value:
        return self ^ -1

    def __neg__(self) -> Value:
        if self.is_float:
            return self.builder.pure(f"fneg {self}", self.element, self.lanes, self)
        return self.like(0) - self


@dataclass
class _BasicBlock:
    label: str
    lines: list[str] = field(default_factory=list)
    terminator: str = ""


@dataclass
class _Scope:
    block: _BasicBlock
    """Where the scope has got to: while an inner one is open, the block just before that."""
    certain_from: int
    """The outermost scope that cannot run without running this one."""
    vectors_from: int = 0
    """The outermost scope that has registers to spare for vectors hoisted from this one."""
    known: dict[str, Value] = field(default_factory=dict)


class LlvmBuilder:
    """Writes one module for `cpu`."""

    def __init__(self, cpu: Cpu) -> None:
        self.cpu = cpu
        self.definitions: dict[str, str] = {}
        self._numbers = count()
        self._blocks: list[_BasicBlock] = []
        self._scopes: list[_Scope] = []

    def __str__(self) -> str:
        attributes = f"attributes #0 = {{ nounwind noinline {WIDE_VECTORS} }}\n"
        return "\n".join([*self.definitions.values(), attributes])

    @property
    def depth(self) -> int:
        """How many loops and branches are open."""
        return len(self._scopes) - 1

    def fresh_name(self, stem: str) -> str:
        return f"{stem}{next(self._numbers)}"

    def constant(self, number: float, element: str = "i64") -> Value:
        if element in _FLOATS:
            if element == "float":
                (number,) = struct.unpack("f", struct.pack("f", number))
            text = "0x" + struct.pack(">d", number).hex()
        else:
            half = 1 << (BITS[element] - 1)
            number = (int(number) + half) % (2 * half) - half
            text = str(number)
        value = Value(self, text, element)
        value.number = number
        return value

    def integer(self, value: Value | int, element: str = "i64") -> Value:
        return value if isinstance(value, Value) else self.constant(value, element)

    def vector(self, numbers: Sequence[int], element: str) -> Value:
        text = ", ".join([f"{element} {number:d}" for number in numbers])
        value = Value(self, f"<{text}>", element, len(numbers))
        value.numbers = numbers
        return value

    def pure(self, text: str, element: str, lanes: int, *operands: Value, depth: int = 0) -> Value:
        if lanes:
            depth = max(depth, self._scopes[-1].vectors_from)
        for operand in operands:
            if operand.depth > depth:
                depth = operand.depth
        scope = self._scopes[depth]
        value = scope.known.get(text)
        if value is None:
            value = scope.known[text] = Value(self, self.fresh_name("%v"), element, lanes, depth)
            scope.block.lines.append(f"{value.text} = {text}")
        return value

    def unchanging(self, text: str, element: str, lanes: int, *operands: Value) -> Value:
        """A read of memory that nothing writes. It may fault, so it stays under its conditions."""
        return self.pure(text, element, lanes, *operands, depth=self._scopes[-1].certain_from)

    def here(self, text: str, element: str, lanes: int = 0) -> Value:
        value = self._variable(element, lanes)
        self.do(f"{value.text} = {text}")
        return value

    def do(self, text: str) -> None:
        self._scopes[-1].block.lines.append(text)

    def load(self, pointer: Value, element: str) -> Value:
        return self.here(f"load {element}, {pointer}", element)

    def store(self, value: Value, pointer: Value) -> None:
        self.do(f"store {value}, {pointer}")

    def swap(self, pointer: Value, expected: Value, value: Value) -> Value:
        """Store `value` if `expected` is there, in one step, and tell whether it was."""
        outcome = self.here(f"cmpxchg {pointer}, {expected}, {value} seq_cst seq_cst", "")
        return self.here(f"extractvalue {{{value.type}, i1}} {outcome.text}, 1", "i1")

    def call(self, name: str, *arguments: Value) -> None:
        self.do(f"call void @{name}({', '.join(map(str, arguments))})")

    def stack(self, size: int, purpose: str) -> Value:
        """Bytes on the stack, which all that have the same size and purpose share."""
        known, key = self._scopes[0].known, f"{size} bytes for {purpose}"
        if key not in known:
            known[key] = Value(self, self.fresh_name("%v"), "ptr")
            self._blocks[0].lines.append(f"{known[key].text} = alloca [{size} x i8], align 16")
        return known[key]

    def leave(self, value: Value | None = None) -> None:
        self._scopes[-1].block.terminator = f"ret {value or 'void'}"

    @contextmanager
    def function(
        self,
        name: str,
        elements: Sequence[str],
        result: str = "internal void",
        lanes: int = 0,
        attributes: str = "",
    ) -> Iterator[list[Value]]:
        outer = self._blocks, self._scopes
        self._blocks = []
        self._scopes = [_Scope(self._new_block(), 0)]
        parameters = [self._variable(element, lanes) for element in elements]
        yield parameters
        lines = [f"define {result} @{name}({', '.join(map(str, parameters))}) #0 {attributes} {{"]
        for block in self._blocks:
            lines.append("\n  ".join([f"{block.label}:", *block.lines]))
            lines.append(f"  {block.terminator or 'ret void'}")
        self.definitions[name] = "\n".join([*lines, "}\n"])
        self._blocks, self._scopes = outer

    def branch(
        self,
        condition: Value,
        then: Callable[[], Sequence[Value] | None],
        otherwise: Callable[[], Sequence[Value] | None] = tuple,
    ) -> list[Value]:
        labels, arms = [], []
        for arm in (then, otherwise):
            vectors_from = self._scopes[-1].vectors_from
            self._scopes.append(_Scope(self._new_block(), len(self._scopes), vectors_from))
            labels.append(self._blocks[-1].label)
            values = arm() or ()
            arms.append((self._scopes.pop().block, values))
        start = self._scopes[-1].block
        start.terminator = f"br {condition}, label %{labels[0]}, label %{labels[1]}"
        join = self._scopes[-1].block = self._new_block()
        for block, _ in arms:
            block.terminator = block.terminator or f"br label %{join.label}"
        (left, lefts), (right, rights) = arms
        pairs = zip(lefts, rights, strict=True)
        return [self.here(_phi(x, left, y, right), x.element, x.lanes) for x, y in pairs]

    def repeat(
        self,
        initial: Sequence[Value],
        body: Callable[[list[Value]], tuple[Value, Sequence[Value]]],
        is_crowded: bool = False,
    ) -> list[Value]:
        """Run `body` at least once. It gives whether to go on, and the next carried values.

        No vector is hoisted out of a loop that is crowded.
        """
        outer, head = self._scopes[-1], self._new_block()
        vectors_from = len(self._scopes) if is_crowded else outer.vectors_from
        self._scopes.append(_Scope(head, outer.certain_from, vectors_from))
        carried = [self._variable(value.element, value.lanes) for value in initial]
        again, final = body(carried)
        last, after = self._scopes.pop().block, self._new_block()
        head.lines[:0] = [
            f"{variable.text} = {_phi(first, outer.block, then, last)}"
            for variable, first, then in zip(carried, initial, final, strict=True)
        ]
        outer.block.terminator = f"br label %{head.label}"
        last.terminator = f"br {again}, label %{head.label}, label %{after.label}"
        outer.block, depth = after, len(self._scopes) - 1
        return [Value(self, value.text, value.element, value.lanes, depth) for value in final]

    def _variable(self, element: str, lanes: int) -> Value:
        return Value(self, self.fresh_name("%v"), element, lanes, len(self._scopes) - 1)

    def _new_block(self) -> _BasicBlock:
        self._blocks.append(_BasicBlock(self.fresh_name("b")))
        return self._blocks[-1]


def _phi(x: Value, x_from: _BasicBlock, y: Value, y_from: _BasicBlock) -> str:
    return f"phi {x.type} [{x.text}, %{x_from.label}], [{y.text}, %{y_from.label}]"
