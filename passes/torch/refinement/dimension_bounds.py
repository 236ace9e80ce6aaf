"""Learning, from the checks that a function always makes, which sizes its arguments can have."""

from bisect import bisect_left
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from torchsmelt.dialects import torch
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.sizes import Condition, Size, Symbol
from torchsmelt.dialects.semantics.inference import Inference
from torchsmelt.dialects.torch.types import ValueTensorType
from torchsmelt.passes.general import effects, functions
from torchsmelt.passes.general.builder import Builder, erase
from torchsmelt.passes.manager.plugin import plugin_of
from torchsmelt.passes.torch.refinement.analysis import Analysis, Contradiction

_LARGEST_BOUND = 2**31


@dataclass(frozen=True)
class BoundDimensionsPass(ModulePass):
    """Narrow the arguments' dynamic sizes to those with which a call can succeed.

    A table of 512 positions bounds a length, and a reshape with -1 rules out 0. Sizes that must be
    equal share a symbol. Later sizes then simplify, and a call that would fail does so at once.
    """

    name = "torch-bound-dimensions"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions.entry_points(op):
            effects.erase_dead_code(function)
            _declare_dimensions(function)
            is_done = not any(each.name == "torch.symbolic_int" for each in function.body.ops)
            while not is_done:
                with suppress(_StartAgain):
                    with suppress(Contradiction):  # Refinement reports it.
                        _Bounding(function, plugin_of(ctx).operators)
                    is_done = True


def _declare_dimensions(function: FuncOp) -> None:
    """Give a symbol to each dynamic size of an argument that has no binding."""
    builder = Builder(cast(Operation, function.body.block.first_op))
    for argument in function.args:
        shape = argument.type.shape if isinstance(argument.type, ValueTensorType) else None
        is_bound = any(use.operation.name == "torch.bind_symbolic_shape" for use in argument.uses)
        if shape and None in shape and not is_bound:
            symbols = {dim: Symbol(f"s{dim}") for dim, size in enumerate(shape) if size is None}
            declared = [builder.insert(torch.symbolic_int(each))[0] for each in symbols.values()]
            whole = [symbols[dim].size if size is None else size for dim, size in enumerate(shape)]
            shape_map = cast(torch.ShapeMap, torch.ShapeMap.of(whole, list(symbols.values())))
            builder.insert(torch.bind_symbolic_shape(argument, declared, shape_map))


class _StartAgain(Exception):
    """What has been learnt may simplify the sizes so far, and so show more."""


class _Bounding(Analysis):
    """Edits the declarations as it meets each check outside a branch or a loop."""

    def _enter(self, entry: Block) -> None:
        super()._enter(entry)
        declared = (op.results[0] for op in entry.ops if op.name == "torch.symbolic_int")
        self._declared = {
            symbol: value
            for value in declared
            if (symbol := sizes.as_symbol(cast(Size, self.facts[value])))
        }
        self._seen: set[Condition] = set()

    def _adopt(self, op: Operation, inference: Inference) -> None:
        super()._adopt(op, inference)
        is_certain = op.parent_op() is self._function and op in self.traces
        for step in self.traces[op].steps if is_certain else ():
            for condition in (check.condition for check in step.checks):
                if isinstance(condition, Condition) and condition not in self._seen:
                    self._seen.add(condition)
                    self._learn(condition)

    def _learn(self, condition: Condition) -> None:
        involved = [symbol for symbol in self._declared if symbol in condition.margin.symbols]
        for kept, merged in combinations(involved, 2):
            if condition == sizes.equal(kept.size, merged.size):
                old, new = self._declared[merged], self._declared[kept]
                _narrow(new, _declared_symbol(old))
                old.replace_all_uses_with(new)
                erase(cast(Operation, old.owner))
                raise _StartAgain
        for symbol in involved:
            possible = _possible(symbol, condition)
            _narrow(self._declared[symbol], possible)
            # Each layer may raise a bound a little, but only the first step from 0 tells much.
            if symbol.low == 0 < _declared_symbol(self._declared[symbol]).low:
                raise _StartAgain


def _possible(symbol: Symbol, condition: Condition) -> Symbol:
    """The symbol, without the values at either end for which the condition surely fails."""

    def fails(low: float, high: float) -> bool:
        value = int(low) if low == high else Symbol(symbol.name, low, high).size
        try:
            return sizes.nonnegative(sizes.substitute(condition.margin, {symbol: value})) is False
        except ZeroDivisionError:
            return False

    low, high = symbol.low, symbol.high
    values = range(int(max(low, 0)), int(min(high, _LARGEST_BOUND)) + 1)
    if values and fails(values[-1], high):
        high = values[bisect_left(values, True, key=lambda n: fails(n, symbol.high))] - 1
    if values and fails(low, values[0]):
        low = values[0] + bisect_left(values, True, key=lambda n: not fails(symbol.low, n))
    return Symbol(symbol.name, low, high)


def _declared_symbol(value: SSAValue) -> Symbol:
    return torch.declared_symbol(value.owner)


def _narrow(value: SSAValue, bounds: Symbol) -> None:
    """If no value is left, the check stays, to say which op fails."""
    old = _declared_symbol(value)
    new = replace(old, low=max(old.low, bounds.low), high=min(old.high, bounds.high))
    if new != old and new.low <= new.high:
        cast(Operation, value.owner).properties = torch.symbolic_int(new).properties
