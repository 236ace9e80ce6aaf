"""Writing ops of MLIR's own dialects: scalars with Python's operators, sizes, checks and loops."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partialmethod
from itertools import count
from typing import Any, Protocol, Self, TypeAlias, TypeVar

import numpy as np
from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import (
    ComplexType,
    FloatAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    StringAttr,
)
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint

from torchsmelt.dialects.core import scalars, sizes
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.scalar_types import scalar_type
from torchsmelt.dialects.core.sizes import Size, Truth
from torchsmelt.dialects.diagnostics import error_at, source_name
from torchsmelt.dialects.syntax import Parts, int_attribute
from torchsmelt.dialects.upstream.forms import TabledOp
from torchsmelt.passes.general.builder import insert

INDEX = IndexType()

ScalarLike: TypeAlias = "ScalarValue | float"

_INSTRUCTIONS = {
    "add": ("addf", "addi", "addi"),
    "sub": ("subf", "subi", "subi"),
    "mul": ("mulf", "muli", "muli"),
    "div": ("divf", "divsi", "divui"),
    "rem": ("remf", "remsi", "remui"),
    "maximum": ("maximumf", "maxsi", "maxui"),
    "minimum": ("minimumf", "minsi", "minui"),
    "and": ("", "andi", "andi"),
    "or": ("", "ori", "ori"),
    "xor": ("", "xori", "xori"),
    "shl": ("", "shli", "shli"),
    "shr": ("", "shrsi", "shrui"),
    "eq": ("oeq", "eq", "eq"),
    "ne": ("une", "ne", "ne"),
    **{name: (f"o{name}", f"s{name}", f"u{name}") for name in ("lt", "le", "gt", "ge")},
}
"""The `arith` op, or the predicate, for floats, for signed integers and for unsigned ones."""

_ON_BOOLS = {"add": "or", "maximum": "or", "mul": "and", "minimum": "and"}


def signless_type(dtype: DType) -> Attribute:
    if dtype.is_complex:
        return ComplexType(signless_type(dtype.real))  # type: ignore[type-var]
    return IntegerType(dtype.bits) if dtype.is_integer else scalar_type(dtype)


class _Carried(Protocol):
    @property
    def value(self) -> SSAValue: ...

    def held_in(self, value: SSAValue) -> Self: ...


_C = TypeVar("_C", bound=_Carried)


@dataclass(frozen=True, eq=False)
class ScalarValue:
    """A scalar, with the dtype that says whether it is signed. An `index` counts as an int64."""

    emitter: Emitter
    value: SSAValue
    dtype: DType
    number: float | None = None
    """Its value, if that is a constant."""

    def held_in(self, value: SSAValue) -> Self:
        return replace(self, value=value, number=None)

    def like(self, other: ScalarLike) -> ScalarValue:
        """`other`, of this scalar's type if it is a Python number."""
        if isinstance(other, ScalarValue):
            return other
        return self.emitter.constant(other, self.dtype, self.value.type)

    def call(self, name: str, *others: ScalarLike) -> ScalarValue:
        """The result of an op whose operands and result are all of one type."""
        operands = [self.value, *(self.like(other).value for other in others)]
        return self.held_in(self.emitter.make(name, operands, self.value.type))

    def cast(self, name: str, dtype: DType, kind: Attribute | None = None) -> ScalarValue:
        made = self.emitter.make(f"arith.{name}", [self.value], kind or signless_type(dtype))
        return ScalarValue(self.emitter, made, dtype)

    def binary(self, function: str, other: ScalarLike) -> ScalarValue:
        if self.dtype is DType.bool:
            function = _ON_BOOLS.get(function, function)
        return self.call(f"arith.{self._instruction(function)}", other)

    def compare(self, function: str, other: ScalarLike) -> ScalarValue:
        is_float = self.dtype.is_floating_point
        known = arith.CMPF_COMPARISON_OPERATIONS if is_float else arith.CMPI_COMPARISON_OPERATIONS
        made = self.emitter.make(
            "arith.cmpf" if is_float else "arith.cmpi",
            [self.value, self.like(other).value],
            signless_type(DType.bool),
            predicate=int_attribute(known.index(self._instruction(function))),
        )
        return ScalarValue(self.emitter, made, DType.bool)

    def select(self, chosen: ScalarLike, otherwise: ScalarLike) -> ScalarValue:
        typed = next(x for x in (chosen, otherwise) if isinstance(x, ScalarValue))
        operands = [self.value, typed.like(chosen).value, typed.like(otherwise).value]
        return typed.held_in(self.emitter.make("arith.select", operands, typed.value.type))

    def _instruction(self, function: str) -> str:
        return _INSTRUCTIONS[function][{"float": 0, "signed": 1}.get(self.dtype.kind, 2)]

    def _reflected(self, function: str, other: float) -> ScalarValue:
        return self.like(other).binary(function, self)

    def __invert__(self) -> ScalarValue:
        return self.binary("xor", -1)

    __add__ = __radd__ = partialmethod(binary, "add")
    __mul__ = __rmul__ = partialmethod(binary, "mul")
    __sub__, __rsub__ = partialmethod(binary, "sub"), partialmethod(_reflected, "sub")
    __truediv__, __rtruediv__ = partialmethod(binary, "div"), partialmethod(_reflected, "div")
    __and__, __or__ = partialmethod(binary, "and"), partialmethod(binary, "or")
    __xor__ = partialmethod(binary, "xor")
    __lshift__, __rshift__ = partialmethod(binary, "shl"), partialmethod(binary, "shr")
    __lt__, __le__ = partialmethod(compare, "lt"), partialmethod(compare, "le")
    __gt__, __ge__ = partialmethod(compare, "gt"), partialmethod(compare, "ge")
    equals, differs = partialmethod(compare, "eq"), partialmethod(compare, "ne")
    maximum, minimum = partialmethod(binary, "maximum"), partialmethod(binary, "minimum")


def quotient(x: ScalarValue, y: ScalarValue) -> ScalarValue:
    """Integer division towards zero. `arith` leaves these two divisors undefined."""
    if y.number is not None and y.number > 0:
        return x / y
    if x.dtype.kind != "signed":
        return x / y.maximum(1)
    return y.equals(-1).select(0 - x, x / (y.equals(0) | y.equals(-1)).select(1, y))


def floored_quotient(x: ScalarValue, y: ScalarValue) -> ScalarValue:
    whole = quotient(x, y)
    if x.dtype.kind != "signed":
        return whole
    return ((whole * y).differs(x) & ((x ^ y) < 0)).select(whole - 1, whole)


_ON_SIZES: dict[str, Callable[[ScalarValue, ScalarValue], ScalarValue]] = {
    "add": lambda x, y: x + y,
    "mul": lambda x, y: x * y,
    "floordiv": floored_quotient,
    "min": lambda x, y: x.minimum(y),
    "max": lambda x, y: x.maximum(y),
    "broadcast": lambda x, y: x.equals(1).select(y, x),
}


class Emitter:
    """Adds ops to the end of a block of one function, in the name of the torch op `origin`."""

    def __init__(self, context: Context, function: FuncOp) -> None:
        self.context = context
        self.origin: Operation = function
        self.entry = self.block = Block()
        self.known: ChainMap[Hashable, Any] = ChainMap()
        """What is in scope: the value of each symbol, by its name, and of sizes and checks."""
        self._constants: dict[Hashable, SSAValue] = {}
        self._names = count()
        self._last_constant: Operation | None = None

    def emit(
        self,
        name: str,
        operands: Sequence[SSAValue] = (),
        types: Sequence[Attribute] = (),
        regions: Sequence[Region] = (),
        **properties: Attribute,
    ) -> Operation:
        kind = self.context.get_op(name)
        parts = Parts([*operands], [*types], properties, {}, [*regions])
        op = kind.of(parts) if issubclass(kind, TabledOp) else parts.create(kind)
        insert(op, InsertPoint.at_end(self.block), self.origin)
        return op

    def make(
        self,
        name: str,
        operands: Sequence[SSAValue],
        to: Attribute | None = None,
        **properties: Any,
    ) -> SSAValue:
        """Add an op with one result. Its type is given if the op's text would give it."""
        op = self.emit(name, operands, [] if to is None else [to], **properties)
        return op.results[0]

    @contextmanager
    def inside(self, *types: Attribute) -> Iterator[Block]:
        """Write to a new block, which takes arguments of these types."""
        outer = self.block, self.known, self.origin
        self.block, self.known = Block(arg_types=types), self.known.new_child()
        yield self.block
        self.block, self.known, self.origin = outer

    def constant(self, number: float, dtype: DType, kind: Any = None) -> ScalarValue:
        """Constants are shared, and stand first in the function, as MLIR's own passes keep them."""
        kind, stored = kind or signless_type(dtype), scalars.convert(np.asarray(number), dtype)
        if (key := (kind, stored.tobytes())) not in self._constants:
            value: Attribute
            if dtype.is_floating_point:
                value = FloatAttr(float(stored), kind)
            else:
                value = IntegerAttr(int(stored), kind)
            last = self.emit("arith.constant", (), [kind], value=value)
            before, self._last_constant = self._last_constant, last
            last.detach()
            place = InsertPoint.after(before) if before else InsertPoint.at_start(self.entry)
            (self._constants[key],) = insert(last, place)
        return ScalarValue(self, self._constants[key], dtype, stored.item())

    def index(self, value: SSAValue) -> ScalarValue:
        return ScalarValue(self, value, DType.int64)

    def size(self, size: Size) -> ScalarValue:
        """A size, as an `index`."""
        if isinstance(size, int):
            return self.constant(size, DType.int64, INDEX)
        if (text := str(size)) not in self.known:
            if sizes.as_symbol(size):
                raise error_at(self.origin, f"the size {size} does not follow from any shape")
            name, parts = sizes.outermost(size)
            value, *others = map(self.size, parts)
            is_plain = name == "floordiv" and (parts[0] >= 0) is True and (parts[1] > 0) is True
            for other in others:
                value = value / other if is_plain else _ON_SIZES[name](value, other)
            self.known[text] = value
        return self.known[text]  # type: ignore[no-any-return]

    def named_size(self, value: ScalarValue) -> Size:
        """A size that stands for an `index`, under a name unlike any that the analysis gives."""
        size = sizes.symbol(f"i{next(self._names)}")
        self.known[str(size)] = value
        return size

    def truth(self, truth: Truth) -> ScalarValue:
        if isinstance(truth, bool):
            return self.constant(truth, DType.bool)
        return self.size(truth.margin) >= 0

    def check(self, condition: Truth | ScalarValue, complaint: str) -> None:
        """Fail the call here unless the condition holds."""
        if condition is True or ("checked", condition) in self.known:
            return
        self.known["checked", condition] = True
        holds = condition if isinstance(condition, ScalarValue) else self.truth(condition)
        prefix = "" if isinstance(self.origin, FuncOp) else f"{source_name(self.origin)}: "
        self.emit("cf.assert", [holds.value], msg=StringAttr(prefix + complaint))

    def for_loop(
        self,
        start: ScalarValue,
        stop: ScalarValue,
        body: Callable[..., Sequence[_C]],
        first: Sequence[_C],
    ) -> list[_C]:
        """`body` takes the index and the carried values, and gives the next of those."""
        values = [each.value for each in first]
        types = [value.type for value in values]
        with self.inside(INDEX, *types) as block:
            following = body(self.index(block.args[0]), *_held_in(first, block.args[1:]))
            self.emit("scf.yield", [each.value for each in following])
        bounds = [start.value, stop.value, self.size(1).value]
        return _held_in(
            first, self.emit("scf.for", bounds + values, types, [Region(block)]).results
        )

    def while_loop(
        self,
        condition: Callable[..., ScalarValue],
        body: Callable[..., Sequence[Any]],
        first: Sequence[Any],
    ) -> list[Any]:
        """Both functions take the carried values, which are scalars and tensors."""
        values = [each.value for each in first]
        types = [value.type for value in values]
        with self.inside(*types) as before:
            self.emit(
                "scf.condition", [condition(*_held_in(first, before.args)).value, *before.args]
            )
        with self.inside(*types) as after:
            self.emit("scf.yield", [each.value for each in body(*_held_in(first, after.args))])
        loop = self.emit("scf.while", values, types, [Region(before), Region(after)])
        return _held_in(first, loop.results)


def _held_in(models: Sequence[_C], values: Sequence[SSAValue]) -> list[_C]:
    return [model.held_in(value) for model, value in zip(models, values, strict=True)]
