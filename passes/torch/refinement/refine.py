"""Type refinement: writing the inferred shapes, dtypes and constants back into the IR."""

from collections.abc import Container
from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.passes import ModulePass

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.onnx.nodes import node_name
from torchsmelt.dialects.semantics.facts import TensorFact
from torchsmelt.dialects.torch import (
    ShapeMap,
    bind_symbolic_shape,
    op_name,
    schema_of,
    symbolic_int,
    types,
)
from torchsmelt.passes.general.builder import Builder, erase, producer, retype, terminator
from torchsmelt.passes.general.functions import functions_in
from torchsmelt.passes.manager.plugin import plugin_of
from torchsmelt.passes.torch.refinement.analysis import Analysis
from torchsmelt.passes.torch.refinement.type_facts import type_of

_CAST = "tensor_static_info_cast"
_TAKE_SUBTYPES = {
    *(_CAST, "derefine", "bind_symbolic_shape", "prim.ListConstruct", "prim.TupleConstruct"),
    *("smelt.pool", "smelt.scan", "smelt.scatter", "smelt.ranked", "smelt.count_lesser"),
    "smelt.true_positions",
}
_SCALARS = (types.INT, types.FLOAT, types.BOOL, types.NUMBER)
_PLACEHOLDERS: dict[Attribute, bool | int | float] = {
    types.INT: 0,
    types.FLOAT: 0.0,
    types.BOOL: False,
}


@dataclass(frozen=True)
class RefineTypesPass(ModulePass):
    """Give each tensor the best type that can be derived, and make known scalars constants.

    Knowledge passes through scalars, lists, tiny tensors, branches and loops in one sweep. An op
    that eager PyTorch would refuse, or whose declared type is wrong, is an error.
    """

    name = "torch-refine-types"

    bind_symbolic_shapes: bool = False
    """Also state each dynamic shape as a `torch.bind_symbolic_shape`, if an affine map can."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        operators = plugin_of(ctx).operators
        for function in functions_in(op):
            _Refiner(Analysis(function, operators), operators).refine(function.body.block)
            if self.bind_symbolic_shapes:
                _bind_shapes(function, Analysis(function, operators))


def takes_subtypes(user: Operation, plugged_in: Container[str]) -> bool:
    """Whether an op stays valid when an operand's type says more."""
    name = op_name(user)
    is_defined = name in plugged_in or schema_of(user) is not None or node_name(user) is not None
    return name in _TAKE_SUBTYPES or is_defined


@dataclass
class _Refiner:
    analysis: Analysis
    plugged_in: Container[str]

    def refine(self, block: Block) -> None:
        for op in list(block.ops):
            if op.name in ("torch.prim.If", "torch.prim.Loop"):
                self._refine_control(op)
                self._make_constants(op)
            elif op in self.analysis.traces or op in self.analysis.obstacles:
                if op.name == f"torch.{_CAST}" and self._bypass(op):
                    continue
                self._make_constants(op)
                for result in op.results:
                    if kind := self._better_type(result):
                        self._retype(result, kind, op.next_op, op)
                        if op.name in ("torch.copy.to_tensor", "torch.copy.to_vtensor"):
                            other = cast(types.TensorType, op.operands[0].type)
                            _feed(op, 0, type(other)(kind.shape, kind.dtype, other.encoding))

    def _make_constants(self, op: Operation) -> None:
        facts = self.analysis.facts
        for result in op.results:
            fact = facts[result]
            if isinstance(fact, int | float) and result.first_use and result.type in _SCALARS:
                constant = Builder(op).value(fact, result.type)
                result.replace_all_uses_with(constant)
                facts[constant] = fact

    def _better_type(self, value: SSAValue) -> types.TensorType | None:
        fact, old = self.analysis.facts[value], value.type
        if not isinstance(old, types.TensorType) or type(fact) is not TensorFact:
            return None
        if old.shape == fact.shape and old.dtype is fact.dtype:
            return None
        new = type(old)(type_of(fact).shape, fact.dtype, old.encoding)
        return None if new == old else new

    def _accepts_better(self, user: Operation) -> bool:
        is_visited = user in self.analysis.traces or user in self.analysis.obstacles
        is_binding = user.name == "torch.bind_symbolic_shape"
        return is_binding or (is_visited and takes_subtypes(user, self.plugged_in))

    def _retype(
        self, value: SSAValue, kind: Attribute, after: Operation | None, origin: Operation
    ) -> None:
        old = value.type
        exact_uses = [use for use in value.uses if not self._accepts_better(use.operation)]
        retype(value, kind)
        if exact_uses:
            widened = Builder(cast(Operation, after), origin).value(value, old)
            for use in exact_uses:
                use.operation.operands[use.index] = widened

    def _bypass(self, cast_op: Operation) -> bool:
        """Let the users of a cast that only forgets see its operand, where they can."""
        source, result = cast_op.operands[0], cast_op.results[0]
        if not types.is_subtype(source.type, result.type):
            return False
        for use in list(result.uses):
            if source.type == result.type or self._accepts_better(use.operation):
                use.operation.operands[use.index] = source
        if result.first_use is None:
            erase(cast_op)
        return True

    def _refine_control(self, op: Operation) -> None:
        if op.name == "torch.prim.If":
            condition = self.analysis.facts[op.operands[0]]
            if isinstance(condition, bool):
                # The other branch was not visited, and goes when the branch is folded.
                self.refine(op.regions[int(not condition)].block)
                return
            sources = [(terminator(op, 0), 0), (terminator(op, 1), 0)]
        else:
            sources = [(op, 2), (terminator(op), 1)]
        kinds = [self._better_type(result) for result in op.results]
        for region in op.regions:
            for argument, kind in zip(region.block.args[1:], kinds, strict=False):
                if kind:
                    self._retype(argument, kind, region.block.first_op, op)
            self.refine(region.block)
        for position, (result, kind) in enumerate(zip(op.results, kinds, strict=True)):
            if kind:
                self._retype(result, kind, op.next_op, op)
            for user, first in sources:
                _feed(user, first + position, result.type)


def _feed(user: Operation, index: int, kind: Attribute) -> None:
    """Give an operand of a loop, a yield or a copy exactly the type `kind`."""
    value, builder = user.operands[index], Builder(user)
    if producer(value, "prim.Uninitialized"):
        user.operands[index] = _placeholder(builder, kind) or builder.value(value, kind)
    elif value.type != kind:
        widening = producer(value, _CAST)
        if widening and types.is_subtype(widening.operands[0].type, kind):
            value = widening.operands[0]
        user.operands[index] = builder.value(value, kind)
        if widening and widening.results[0].first_use is None:
            erase(widening)


def _placeholder(builder: Builder, kind: Attribute) -> SSAValue | None:
    """Any value of this type, to stand for one that is never read."""
    if isinstance(kind, types.ValueTensorType) and kind.shape is not None and kind.dtype:
        shape = [size or 0 for size in kind.shape]
        zeros = types.ValueTensorType(tuple(shape), kind.dtype)
        options = (kind.dtype.code, None, None, None)
        return builder.value(builder.emit("aten.zeros", shape, *options, to=zeros), kind)
    return builder.value(_PLACEHOLDERS[kind]) if kind in _PLACEHOLDERS else None


def _bind_shapes(function: FuncOp, analysis: Analysis) -> None:
    entry = function.body.block
    declared = {
        analysis.facts[op.results[0]]: op.results[0]
        for op in entry.ops
        if op.name == "torch.symbolic_int"
    }
    for op in list(function.walk()):
        if op.name == "torch.bind_symbolic_shape":
            erase(op)
    top = Builder(cast(Operation, entry.first_op))
    for value in declared.values():
        if (declaration := cast(Operation, value.owner)) is top.anchor:
            top.move_to(cast(Operation, declaration.next_op))
        else:
            top.insert(declaration)
    for value, fact in analysis.facts.items():
        if not isinstance(value.type, types.ValueTensorType) or not isinstance(fact, TensorFact):
            continue
        symbols = sorted(sizes.symbols(*fact.shape or ()), key=lambda symbol: symbol.name)
        if symbols and (shape_map := ShapeMap.of(fact.shape or (), symbols)):
            for symbol in symbols:
                if symbol.size not in declared:
                    declared[symbol.size] = top.insert(symbolic_int(symbol, function.location))[0]
            owner = value.owner
            following = owner.first_op if isinstance(owner, Block) else owner.next_op
            builder = top if owner is entry else Builder(cast(Operation, following))
            operands = [declared[symbol.size] for symbol in symbols]
            builder.insert(bind_symbolic_shape(value, operands, shape_map, builder.anchor.location))
