"""A builder that also makes values of symbolic sizes, from the values that are in scope."""

from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Any

from xdsl.ir import Attribute, Operation, SSAValue

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.sizes import Condition, Expr, Size, Undecided
from torchsmelt.dialects.semantics.facts import Fact, TensorFact, exact_key
from torchsmelt.dialects.semantics.promotion import as_element
from torchsmelt.dialects.torch.types import BOOL, INT, ListType, ValueTensorType
from torchsmelt.passes.general.builder import Builder

_OPS = {name: f"aten.{name}.int" for name in ("add", "mul", "floordiv")}
_OPS |= {name: f"prim.{name}.int" for name in ("min", "max")}


class SizeBuilder(Builder):
    """Must move forward through a function, so that whatever it has seen or made dominates it.

    An operand may also be a `Size`, a `Truth`, or a tuple of sizes. Equal ones are made once.
    """

    def __init__(self, anchor: Operation) -> None:
        super().__init__(anchor)
        self._made: ChainMap[Hashable, SSAValue] = ChainMap()
        self._sources: ChainMap[Size, Callable[[], SSAValue]] = ChainMap()

    @contextmanager
    def nested(self) -> Iterator[None]:
        """Forget, at the end of a region, what was learnt in it."""
        outer = self._made, self._sources
        self._made, self._sources = self._made.new_child(), self._sources.new_child()
        yield
        self._made, self._sources = outer

    def remember(self, value: SSAValue, fact: Fact) -> None:
        """Note which sizes can be read from `value`."""
        if isinstance(fact, TensorFact):
            if isinstance(value.type, ValueTensorType):
                self._offer_parts("aten.size.int", value, fact.shape or ())
        elif isinstance(fact, Expr):
            self._sources.setdefault(fact, lambda: self._as_int(value))
        elif isinstance(fact, Condition) and sizes.interval(fact.margin) == (-1, 0):
            self._sources.setdefault(fact.margin + 1, lambda: self._as_int(value))
        elif isinstance(fact, tuple) and value.type == ListType(INT):
            self._offer_parts("aten.__getitem__.t", value, fact)

    def value(self, operand: Any, kind: Attribute | None = None) -> SSAValue:
        if isinstance(operand, int | float | str | tuple | Expr | Condition | None):
            key = exact_key(operand)
            if (made := self._made.get(key)) is None:
                made = self._made[key] = self._make(operand)
            operand = made
        return super().value(operand, kind)

    def _offer_parts(self, reader: str, value: SSAValue, parts: tuple[Any, ...]) -> None:
        for position, size in enumerate(parts):
            if type(size) is Expr and size not in self._sources:
                self._sources[size] = lambda i=position: self.emit(reader, value, i, to=INT)  # type: ignore[misc]

    def _as_int(self, value: SSAValue) -> SSAValue:
        if value.type == INT:
            return value
        name = "aten.Int.bool" if value.type == BOOL else "aten.Int.Scalar"
        return self.emit(name, value, to=INT)

    def _make(self, operand: Any) -> SSAValue:
        if isinstance(operand, Condition):
            return self.emit("aten.ge.int", self.value(operand.margin), 0, to=BOOL)
        if isinstance(operand, tuple):
            return super().value(list(operand))
        if not isinstance(operand, Expr):
            wrapped: Any = as_element(operand, DType.int64) if type(operand) is int else operand
            return super().value(wrapped)
        if source := self._sources.get(operand):
            return source()
        if unknown := sizes.as_symbol(operand):
            raise Undecided(f"no value in scope holds {unknown.name}")
        name, parts = sizes.outermost(operand)
        if name != "broadcast":
            return self._fold(_OPS[name], parts)
        # Of sizes that are equal or one, the broadcast is the largest, unless it is zero.
        is_filled = self._fold("prim.min.int", (*parts, 1))
        return self._fold("aten.mul.int", (self._fold("prim.max.int", parts), is_filled))

    def _fold(self, name: str, operands: Any) -> SSAValue:
        values = map(self.value, operands)
        return reduce(lambda left, right: self.emit(name, left, right, to=INT), values)
