"""Values that cross the edge of a function, a branch or a loop, in torch-mlir's builtin types."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from xdsl.ir import Attribute, SSAValue

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.size_syntax import named, without_bounds
from torchsmelt.dialects.core.sizes import Condition, Expr, Size
from torchsmelt.dialects.diagnostics import error_at
from torchsmelt.dialects.semantics.facts import RUN_TIME_FLOAT, Fact, TensorFact
from torchsmelt.dialects.torch.types import NonValueTensorType
from torchsmelt.passes.general.builder import producer
from torchsmelt.passes.linalg.emitter import ScalarValue, signless_type
from torchsmelt.passes.linalg.scalar_functions import as_index, as_integer
from torchsmelt.passes.linalg.tensors import TensorEmitter, TensorValue, tensor_type


class BuiltinValues:
    """Gives each torch value its stand-in, and each symbol its `index`."""

    def __init__(self, out: TensorEmitter, facts: Mapping[SSAValue, Fact]) -> None:
        self.out, self.facts = out, facts
        self.held: dict[SSAValue, Any] = {}
        """A `TensorValue` for each tensor and run-time float, and a tuple for each list."""

    def varies(self, value: SSAValue) -> bool:
        """Whether what is in scope leaves the value open, so that it must be passed."""
        return self._varies(self.facts[value])

    def is_in_scope(self, size: Size) -> bool:
        return all(symbol.name in self.out.known for symbol in sizes.symbols(size))

    def dtype_of(self, value: SSAValue) -> DType:
        fact = self.facts[value]
        if isinstance(fact, TensorFact) and not isinstance(value.type, NonValueTensorType):
            if fact.shape is not None and fact.dtype and fact.dtype.is_compilable:
                return fact.dtype
        elif isinstance(fact, bool | Condition):
            return DType.bool
        elif isinstance(fact, int | Expr):
            return DType.int64
        elif isinstance(fact, float) or fact is RUN_TIME_FLOAT:
            return DType.float64
        raise error_at(
            self.out.origin,
            f"cannot pass a value of type {value.type} in linalg",
            "only ints, floats, bools and value tensors of a known rank and dtype can be",
        )

    def type_of(self, value: SSAValue) -> Attribute:
        fact, dtype = self.facts[value], self.dtype_of(value)
        if isinstance(fact, TensorFact):
            return tensor_type(fact.shape or (), dtype)
        return signless_type(dtype)

    def send(self, value: SSAValue | None, receiver: SSAValue) -> SSAValue:
        """`value` in the type of `receiver`. None stands for one that nobody will read."""
        out, dtype, wanted = self.out, self.dtype_of(receiver), self.facts[receiver]
        shape = wanted.shape if isinstance(wanted, TensorFact) else None
        if value is None or producer(value, "prim.Uninitialized"):
            if shape is None:
                return out.constant(0, dtype).value
            dynamic = [out.size(0).value for size in shape if not isinstance(size, int)]
            return out.tensor("tensor.empty", dynamic, shape, dtype).value
        fact = self.facts[value]
        if shape is not None:
            return out.cast(self.held[value], shape).value
        if isinstance(fact, Condition):
            return out.truth(fact).value
        if isinstance(fact, Expr):
            return as_integer(out.size(fact)).value
        if isinstance(fact, int | float):
            return out.constant(fact, dtype).value
        return out.extract(self.held[value]).value

    def receive(
        self, values: Sequence[SSAValue], given: Sequence[SSAValue], is_trusted: bool = True
    ) -> None:
        """Define torch values by builtin ones. What a caller gives is not trusted."""
        out, claims = self.out, list[tuple[Size, ScalarValue]]()
        for value, builtin in zip(values, given, strict=True):
            fact, dtype = self.facts[value], self.dtype_of(value)
            if isinstance(fact, TensorFact):
                self.held[value] = TensorValue(builtin, fact.shape or (), dtype)
                for dim, size in enumerate(fact.shape or ()):
                    if not isinstance(size, int):
                        found = out.make("tensor.dim", [builtin, out.size(dim).value])
                        claims.append((size, out.index(found)))
            elif fact is RUN_TIME_FLOAT:
                self.held[value] = out.tensor("tensor.from_elements", [builtin], (), dtype)
            elif isinstance(fact, Expr | Condition):
                size = fact.margin + 1 if isinstance(fact, Condition) else fact
                claims.append((size, as_index(ScalarValue(out, builtin, dtype))))
        self.bind(claims, is_trusted)

    def bind(self, claims: Sequence[tuple[Size, ScalarValue]], is_trusted: bool = True) -> None:
        """Find the symbols that are new, from sizes whose values are given."""
        out, unproven = self.out, []
        for size, value in sorted(claims, key=lambda claim: sizes.as_symbol(claim[0]) is None):
            new = [symbol for symbol in sizes.symbols(size) if symbol.name not in out.known]
            step = sizes.stride(size, new[0]) if len(new) == 1 else None
            if step is not None and (step > 0) is True:
                offset = size - step * new[0].size
                found = value if offset == 0 else value - out.size(offset)
                out.known[new[0].name] = found if step == 1 else found / out.size(step)
                if not is_trusted:
                    self._check_bounds(new[0])
            if step != 1 and not is_trusted:
                unproven.append((size, value))
        for size, value in unproven:
            out.check(value.equals(out.size(without_bounds(size))), f"expected a size of {size}")

    def _varies(self, fact: Fact) -> bool:
        if isinstance(fact, tuple):
            return any(map(self._varies, fact))
        size = fact.margin if isinstance(fact, Condition) else fact
        if isinstance(size, Expr):
            return not self.is_in_scope(size)
        return not isinstance(fact, int | float | str | None)

    def _check_bounds(self, symbol: sizes.Symbol) -> None:
        value = named(symbol.name).size
        if not math.isinf(low := symbol.low):
            self.out.check(value >= int(low), f"{value} must be at least {int(low)}")
        if not math.isinf(high := symbol.high):
            self.out.check(value <= int(high), f"{value} must be at most {int(high)}")
