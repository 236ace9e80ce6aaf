"""Making a dimension of an argument dynamic, or fixing it, and deriving all types again."""

import itertools
import re
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, BlockArgument, Operation, OpResult, SSAValue
from xdsl.passes import ModulePass

from torchsmelt.dialects import torch
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.sizes import Size, Symbol
from torchsmelt.dialects.diagnostics import CompileError, Diagnostic, diagnostic_at, error_at
from torchsmelt.dialects.semantics.facts import TensorFact
from torchsmelt.dialects.torch import ShapeMap, op_name
from torchsmelt.dialects.torch.types import ContainerType, TensorType
from torchsmelt.passes.general import effects, functions
from torchsmelt.passes.general.builder import Builder, erase, retype
from torchsmelt.passes.general.inline import InlinePass
from torchsmelt.passes.manager.plugin import plugin_of
from torchsmelt.passes.torch.refinement.analysis import Analysis, Contradiction
from torchsmelt.passes.torch.refinement.public_return import without_widening
from torchsmelt.passes.torch.refinement.refine import RefineTypesPass, takes_subtypes
from torchsmelt.passes.torch.torchscript.calling_conventions import TYPE_BOUND, check_bound

ArgumentDim = tuple[int, int]
"""The index of an argument, and one of its dims."""

_REQUEST = re.compile(r"([0-9]{1,9}):(-?[0-9]{1,9})=(\?|[0-9]{1,18})")


@dataclass(frozen=True)
class SetArgumentSizesPass(ModulePass):
    """Make dimensions of the public functions' arguments dynamic, or fix them, and re-derive types.

    Run it before decomposition, which writes the sizes that it knows as constants. If a constant
    in the program pins a dimension, the error points at it.
    """

    name = "torch-set-argument-sizes"

    sizes: tuple[str, ...] = ()
    """Each is ARGUMENT:DIM=SIZE, such as `0:1=128`, or `0:1=?` for any size."""

    def __post_init__(self) -> None:
        for request in self.sizes:
            if not _REQUEST.fullmatch(request):
                raise ValueError(f"expected ARGUMENT:DIM=SIZE, as in 0:1=? or 0:1=8, got {request}")

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        matches = [cast(re.Match[str], _REQUEST.fullmatch(request)) for request in self.sizes]
        wanted = {(int(m[1]), int(m[2])): None if m[3] == "?" else int(m[3]) for m in matches}
        InlinePass().apply(ctx, op)
        operators = plugin_of(ctx).operators
        for function in functions.entry_points(op):
            former = _resize_arguments(function, wanted)
            _forget_sizes(function, operators)
            try:
                analysis = Analysis(function, operators)
            except Contradiction as contradiction:
                raise _pinned(contradiction.op, former, *contradiction.diagnostics) from None
            _refuse_pins(function, analysis, former)
        RefineTypesPass().apply(ctx, op)
        for function in functions.entry_points(op):
            end = functions.return_of(function)
            end.operands = [without_widening(value) for value in end.operands]
            functions.update_signature(function)
            effects.erase_dead_code(function)


def _resize_arguments(
    function: FuncOp, wanted: Mapping[ArgumentDim, int | None]
) -> dict[ArgumentDim, int]:
    """Change the arguments' types, and give the static sizes that are no more."""
    attributes, former = functions.argument_attributes(function), {}
    for (index, dim), size in wanted.items():
        if index >= len(function.args):
            raise error_at(function, f"there is no argument {index}, only {len(function.args)}")
        argument = function.args[index]
        kind = attributes[index].get(TYPE_BOUND, argument.type)
        if TYPE_BOUND in attributes[index]:
            check_bound(function, argument.type, kind)
        shape = list(kind.shape or ()) if isinstance(kind, TensorType) else []
        if not isinstance(kind, TensorType) or not -len(shape) <= dim < len(shape):
            raise error_at(function, f"argument {index} has no dim {dim}: its type is {kind}")
        if (old := shape[dim]) is not None and old != size:
            former[index, dim % len(shape)] = old
        shape[dim] = size
        resized = type(kind)(tuple(shape), kind.dtype, kind.encoding)
        if TYPE_BOUND in attributes[index]:
            attributes[index][TYPE_BOUND] = resized
        is_bound = TYPE_BOUND in attributes[index]
        retype(argument, _without_sizes(argument.type) if is_bound else resized)
        _rebind(argument, dim % len(shape), size)
    functions.update_signature(function, attributes)
    return former


def _rebind(argument: SSAValue, dim: int, size: int | None) -> None:
    """Keep what `torch.bind_symbolic_shape` says of an argument's other dims."""
    binding = next((u.operation for u in argument.uses if _is_binding(u.operation)), None)
    if binding is None:
        return
    shape_map = cast(ShapeMap, binding.properties["shape_expressions"])
    builder, symbols = Builder(binding), list(binding.operands[1:])
    formula: int | str = f"s{len(symbols)}" if size is None else size
    if size is None:
        symbols += builder.insert(torch.symbolic_int(Symbol("s0"), binding.location))
    formulas = (*shape_map.formulas[:dim], formula, *shape_map.formulas[dim + 1 :])
    rebound = ShapeMap(len(symbols), formulas)
    builder.insert(torch.bind_symbolic_shape(argument, symbols, rebound, binding.location))
    erase(binding)


def _is_binding(op: Operation) -> bool:
    return op.name == "torch.bind_symbolic_shape"


def _forget_sizes(function: FuncOp, plugged_in: Collection[str]) -> None:
    """Make every size of an intermediate a `?`. Ranks and dtypes do not depend on sizes."""
    kept: list[SSAValue] = list(function.args)
    for op in list(function.body.walk()):
        if _is_binding(op) and not isinstance(op.operands[0], BlockArgument):
            erase(op)
        elif op_name(op) == "aten._assert_tensor_metadata":
            op.operands[1] = op.operands[2] = Builder(op).value(None)
        elif op_name(op).endswith("tensor.literal"):
            kept += op.results
        else:
            inner = [value for region in op.regions for b in region.blocks for value in b.args]
            for value in (*op.results, *inner):
                retype(value, _without_sizes(value.type))
    for value in kept:
        for use in list(value.uses):
            if not takes_subtypes(use.operation, plugged_in):
                widened = Builder(use.operation).value(value, _without_sizes(value.type))
                use.operation.operands[use.index] = widened
    functions.update_signature(function)


def _without_sizes(kind: Attribute) -> Attribute:
    if isinstance(kind, TensorType) and kind.shape:
        return type(kind)((None,) * len(kind.shape), kind.dtype, kind.encoding)
    if isinstance(kind, ContainerType):
        return type(kind)(*map(_without_sizes, kind.elements))
    return kind


def _refuse_pins(function: FuncOp, analysis: Analysis, former: Mapping[ArgumentDim, int]) -> None:
    """Find a check that holds for the former sizes of the new symbols, and for no others."""
    places: dict[Symbol, ArgumentDim] = {}
    for index, dim in former:
        shape = cast(TensorFact, analysis.facts[function.args[index]]).shape
        if shape and (symbol := sizes.as_symbol(shape[dim])):
            places[symbol] = (index, dim)
    for op, trace in analysis.traces.items():
        for check in (check for step in trace.steps for check in step.checks):
            margin = sizes.margin(check.condition)
            involved = {symbol: places[symbol] for symbol in sizes.symbols(margin) & places.keys()}
            values = {symbol: former[place] for symbol, place in involved.items()}
            if involved and not any(_holds(margin, other) for other in _other_sizes(values)):
                pinned = {place: former[place] for place in sorted(involved.values())}
                raise _pinned(op, pinned, diagnostic_at(op, check.message))


def _other_sizes(values: Mapping[Symbol, int]) -> Iterator[dict[Symbol, Size]]:
    """Sizes that a dynamic dimension should admit some of. One does not count: it broadcasts."""
    changes = (lambda n: n + 1, lambda n: n - 1, lambda n: n * 2, lambda n: n // 2, lambda n: n * 3)
    for change, chosen in itertools.product(changes, [values, *({symbol} for symbol in values)]):
        other = {symbol: change(n) if symbol in chosen else n for symbol, n in values.items()}
        if all(other[symbol] > 1 and other[symbol] != values[symbol] for symbol in chosen):
            yield dict(other)
    yield dict.fromkeys(values, 720720)


def _holds(margin: Size, values: Mapping[Symbol, Size]) -> bool:
    try:
        return sizes.nonnegative(sizes.substitute(margin, values)) is not False
    except ZeroDivisionError:
        return False


def _pinned(op: Operation, former: Mapping[ArgumentDim, int], *reasons: Diagnostic) -> CompileError:
    """An error at the constant nearest to `op` that holds one of the former sizes."""
    for may_be_multiple in (False, True):
        for value, held in _constants_behind(op):
            for (index, dim), size in former.items():
                multiples = [number for number in held if number > 0 and size and not number % size]
                if size in multiples or (may_be_multiple and multiples):
                    message = f"this constant pins dim {dim} of argument {index} to {size}"
                    return error_at(value.op, message, *reasons)
    return CompileError(*reasons)


def _constants_behind(op: Operation) -> Iterator[tuple[OpResult, tuple[int, ...]]]:
    """The integers and the shapes of literals that `op` depends on, nearest first.

    A lone integer beside a tensor, such as a dim, is not a size.
    """
    pending, seen = deque([op]), {op}
    while pending:
        user = pending.popleft()
        takes_tensor = any(isinstance(kind, TensorType) for kind in user.operand_types)
        for value in user.operands:
            if not isinstance(value, OpResult):
                continue
            if type(number := torch.constant_value(value)) is int:
                if not takes_tensor:
                    yield value, (number,)
            elif literal := torch.literal_of(value):
                yield value, literal.shape
            elif value.op not in seen:
                seen.add(value.op)
                pending.append(value.op)
