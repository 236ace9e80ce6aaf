"""Passing values into and out of functions, branches and loops, each as one buffer."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import SSAValue

from torchsmelt.dialects import loop
from torchsmelt.dialects.core import convention, sizes
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.size_syntax import named
from torchsmelt.dialects.core.sizes import Condition, Expr, Size, Symbol
from torchsmelt.dialects.diagnostics import error_at
from torchsmelt.dialects.memory import BufferType
from torchsmelt.dialects.semantics.facts import RUN_TIME_FLOAT, Fact, TensorFact
from torchsmelt.passes.general.builder import producer
from torchsmelt.passes.general.functions import Attributes
from torchsmelt.passes.kernel.building import complex_values, pointwise
from torchsmelt.passes.kernel.building.graph import Graph, Node, Place, plain

Order = tuple[int, ...] | None
"""The dims of a tensor that its buffer has, from the outermost."""


class Boundaries:
    """Sends and receives values, and knows which symbols have a value so far."""

    def __init__(
        self, graph: Graph, facts: Mapping[SSAValue, Fact], values: dict[SSAValue, Any]
    ) -> None:
        self.graph, self.facts, self.values = graph, facts, values
        self._bound: set[Symbol] = set()

    @contextmanager
    def scope(self) -> Iterator[None]:
        outer = set(self._bound)
        yield
        self._bound = outer

    def varying(self, values: Sequence[SSAValue]) -> list[int]:
        """The positions of the values that what is known already does not determine."""
        return [i for i, value in enumerate(values) if self._varies(self.facts[value])]

    def is_complex(self, value: SSAValue) -> bool:
        fact = self.facts[value]
        return isinstance(fact, TensorFact) and fact.dtype is not None and fact.dtype.is_complex

    def marks_for(self, value: SSAValue) -> Attributes:
        """What the caller must know to tell the value from a buffer of its type."""
        if not isinstance(self.facts[value], TensorFact):
            return {convention.SCALAR: UnitAttr()}
        return {convention.COMPLEX: UnitAttr()} if self.is_complex(value) else {}

    def type_of(self, value: SSAValue, order: Order = None) -> BufferType:
        fact = self.facts[value]
        if isinstance(fact, TensorFact):
            if fact.shape is not None and fact.dtype and fact.dtype.is_compilable:
                pair = (2,) if fact.dtype.is_complex else ()
                shape = [fact.shape[dim] for dim in order] if order else fact.shape
                return BufferType.of((*shape, *pair), fact.dtype.real)
        elif isinstance(fact, bool | Condition):
            return BufferType.of((), DType.bool)
        elif isinstance(fact, int | Expr):
            return BufferType.of((), DType.int64)
        elif isinstance(fact, float) or fact is RUN_TIME_FLOAT:
            return BufferType.of((), DType.float64)
        message = f"cannot pass a value of type {value.type} at run time"
        note = "only ints, floats, bools and tensors of a known rank and dtype can be passed"
        raise error_at(self.graph.place.op, message, note)

    def nothing(self, receiver: SSAValue) -> Node:
        """A stand-in that `receiver` can take, from a path on which nobody will read it."""
        type = self.type_of(receiver)
        known = {named(symbol.name) for symbol in self._bound}
        shape = tuple(size if sizes.symbols(size) <= known else 0 for size in type.shape)
        return self.graph.dense(pointwise.full(self.graph, shape, 0, type.dtype))

    def send(self, value: SSAValue, receiver: SSAValue | None = None, order: Order = None) -> Node:
        if receiver and producer(value, "prim.Uninitialized"):
            return self.nothing(receiver)
        graph, fact, dtype = self.graph, self.facts[value], self.type_of(value).dtype
        if isinstance(fact, Condition):
            sides = [pointwise.number(graph, plain(s), DType.int64) for s in (fact.margin, 0)]
            return graph.dense(pointwise.elementwise(graph, "ge", (), *sides))
        if isinstance(fact, int | float | Expr):
            return graph.dense(pointwise.number(graph, plain(fact), dtype))
        held = self.values[value]
        if self.is_complex(value):
            held = complex_values.interleaved(graph, held)
        return graph.dense(pointwise.permute(graph, held, order) if order else held)

    def receive(
        self,
        values: Sequence[SSAValue],
        buffers: Callable[[], Sequence[SSAValue]],
        is_trusted: bool = True,
        orders: Sequence[Order] = (),
    ) -> None:
        """Define `values` by buffers that will exist by then. The caller's are not trusted."""
        orders = orders or [None] * len(values)
        nodes = self.graph.received(map(self.type_of, values, orders), buffers)
        for value, node, order in zip(values, nodes, orders, strict=True):
            if order:
                dims = convention.in_callers_order(range(len(order)), order)
                node = pointwise.permute(self.graph, node, dims)
            is_complex = self.is_complex(value)
            self.values[value] = complex_values.separated(self.graph, node) if is_complex else node
        facts, before = [self.facts[value] for value in values], set(self._bound)
        for fact in facts:
            if isinstance(fact, TensorFact):
                self._bound |= sizes.symbols(*fact.shape or ())
        for fact, node in zip(facts, nodes, strict=True):
            if isinstance(fact, Expr | Condition) and (self._varies(fact) or not is_trusted):
                self.name_value(node, fact.margin + 1 if isinstance(fact, Condition) else fact)
        for symbol in () if is_trusted else sorted(self._bound - before, key=lambda s: s.name):
            self._check_bounds(symbol)

    def name_value(self, node: Node, size: Any) -> None:
        """Give the symbol `size` the value of a 0-d node, or check that it has that value."""
        symbol = sizes.as_symbol(size)
        is_new = symbol is not None and symbol not in self._bound
        name = symbol.name if symbol and is_new else self.graph.fresh_name()
        stored = self.graph.dense(pointwise.convert(self.graph, node, DType.int64))

        def emit(place: Place) -> None:
            loaded = place.make(loop.LoadOp.of(loop.Address(stored.value, 0)))
            place.add(loop.LetOp.of(name, loaded))

        self.graph.effect(emit, stored)
        if symbol and is_new:
            self._bound.add(symbol)
        else:
            agrees = sizes.equal(named(name).size, plain(size))
            self.graph.check(agrees, f"expected the value {size}")

    def note_bound(self, size: Size) -> None:
        """An op has given a value to the symbols of this size."""
        self._bound |= sizes.symbols(size)

    def name_index(self, index: SSAValue) -> str:
        fact = self.facts[index]
        symbol = sizes.as_symbol(fact) if isinstance(fact, Expr) else None
        self._bound |= {symbol} if symbol else set()
        return symbol.name if symbol else self.graph.fresh_name()

    def _varies(self, fact: Fact) -> bool:
        if isinstance(fact, tuple):
            return any(map(self._varies, fact))
        size = fact.margin if isinstance(fact, Condition) else fact
        if isinstance(size, Expr):
            return not size.symbols <= self._bound
        return not isinstance(fact, int | float | str | None)

    def _check_bounds(self, symbol: Symbol) -> None:
        value: Size = named(symbol.name).size
        if not math.isinf(symbol.low):
            low = int(symbol.low)
            self.graph.check(value >= low, f"{value} must be at least {low}")
        if not math.isinf(symbol.high):
            high = int(symbol.high)
            self.graph.check(value <= high, f"{value} must be at most {high}")
