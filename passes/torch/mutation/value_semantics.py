"""Replacement of mutable tensors with values."""

from collections import ChainMap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import filterfalse
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, UnitAttr, i64
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from torchsmelt.dialects.core.convention import REPLACEABLE, SHARED, STATE, UNSHARED, UPDATE
from torchsmelt.dialects.diagnostics import Diagnostic
from torchsmelt.dialects.torch import TensorLiteral, op_name
from torchsmelt.dialects.torch.types import TensorType
from torchsmelt.dialects.torch.views import RESHAPES
from torchsmelt.passes.general.builder import (
    Builder,
    add_result,
    erase,
    ops_in,
    replace,
    retype,
    terminator,
)
from torchsmelt.passes.general.effects import erase_dead_code, holds_mutable_tensor
from torchsmelt.passes.general.functions import (
    argument_attributes,
    entry_points,
    functions_in,
    result_attributes,
    update_signature,
)
from torchsmelt.passes.manager.plugin import plugin_of
from torchsmelt.passes.torch.mutation.aliasing import new_tensor, value_type
from torchsmelt.passes.torch.mutation.storage import StorageAnalysis
from torchsmelt.passes.torch.mutation.strides import require_contiguous_sources
from torchsmelt.passes.torch.mutation.write_back import Pieces, view_again, write_through


@dataclass(frozen=True)
class MaximizeValueSemanticsPass(ModulePass):
    """Replace mutable tensors with value tensors, wherever it is certain what each write reaches.

    A write through a view makes a new value of the whole tensor, from which other views are taken
    again. Branches and loops carry what they write to. A public function takes a mutated argument
    by value, and returns its new contents as a result marked `smelt.update`.
    """

    name = "torch-maximize-value-semantics"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function, analysis in _analyses(ctx, op):
            _record_assumptions(ctx, function, analysis)
            _Conversion(function, analysis).run()
            erase_dead_code(function)


def mutability_obstacles(ctx: Context, module: ModuleOp) -> list[Diagnostic]:
    """Why the tensors that the pass leaves mutable must stay so."""
    return [cause for _, found in _analyses(ctx, module) for cause in found.obstacles.values()]


def _analyses(ctx: Context, module: ModuleOp) -> Iterator[tuple[FuncOp, StorageAnalysis]]:
    functions = [function for function in functions_in(module) if _has_mutable_tensors(function)]
    entries = set(entry_points(module) if functions else ())
    for function in functions:
        yield function, StorageAnalysis(function, function in entries, plugin_of(ctx).operators)


def _record_assumptions(ctx: Context, function: FuncOp, analysis: StorageAnalysis) -> None:
    """Mark the arguments that were taken not to overlap, or to be contiguous, where it matters."""
    marks = argument_attributes(function)
    for argument, own in zip(function.args, marks, strict=True):
        if argument in analysis.read_after_a_write and STATE not in own:
            own[UNSHARED] = UnitAttr()
    update_signature(function, marks)
    reshapes = [op for op in ops_in(function) if op_name(op) in RESHAPES]
    tensors = [op.operands[0] for op in reshapes if analysis.can_convert(op.operands[0])]
    if tensors:
        doubting = StorageAnalysis(function, True, plugin_of(ctx).operators, False)
        for tensor in filterfalse(doubting.can_convert, tensors):
            require_contiguous_sources(function, tensor, None)


def _has_mutable_tensors(function: FuncOp) -> bool:
    values = (*function.args, *(result for op in ops_in(function) for result in op.results))
    return any(holds_mutable_tensor(value.type) for value in values)


class _Conversion:
    """Each mutable value is retyped where it stands, and then stands for its first contents."""

    def __init__(self, function: FuncOp, analysis: StorageAnalysis) -> None:
        self._function, self._analysis = function, analysis
        self._converted = dict.fromkeys(filter(analysis.can_convert, analysis.storage))
        self._contents: ChainMap[SSAValue, SSAValue] = ChainMap()
        """For each root, what it holds now."""
        self._views: ChainMap[SSAValue, tuple[SSAValue, SSAValue]] = ChainMap()
        """For each view, its root's contents when it was last taken, and its own."""
        self._pieces = Pieces()

    def run(self) -> None:
        for value in self._converted:
            retype(value, value_type(value.type))
        self._convert_block(self._function.body.block)
        for op in ops_in(self._function):
            if op_name(op) == "copy.to_vtensor" and op.operands[0].type == op.results[0].type:
                replace(op, op.operands)
        self._freeze_unwritten_state()

    def _freeze_unwritten_state(self) -> None:
        """State that turns out never to be written is a constant."""
        block, results = self._function.body.block, result_attributes(self._function)
        arguments = list(zip(block.args, argument_attributes(self._function), strict=True))
        kept = {}
        for position, (argument, attributes) in enumerate(arguments):
            first = attributes.get(STATE)
            is_unwritten = argument in self._converted and argument not in self._contents
            is_private = attributes.keys().isdisjoint((SHARED, REPLACEABLE))
            if isinstance(first, TensorLiteral) and is_unwritten and is_private:
                builder = Builder(cast(Operation, block.first_op), self._function)
                argument.replace_all_uses_with(builder.value(first, argument.type))
                block.erase_arg(argument)
            else:
                kept[position] = attributes
        for attributes in results:
            updated = attributes.get(UPDATE)
            if isinstance(updated, IntegerAttr) and updated.value.data in kept:
                attributes[UPDATE] = IntegerAttr([*kept].index(updated.value.data), i64)
        update_signature(self._function, list(kept.values()), results)

    def _convert_block(self, block: Block) -> None:
        for op in list(block.ops):
            builder, name = Builder(op), op_name(op)
            if name == "func.return":
                self._convert_return(builder, op)
            elif name == "overwrite.tensor.contents" and op.operands[1] in self._converted:
                self._write(builder, op.operands[1], op.operands[0])
                erase(op)
            elif name == "copy.to_tensor" and op.results[0] in self._converted:
                self._contents[op.results[0]] = op.operands[0]
            else:
                self._convert_op(builder, op)

    def _convert_op(self, builder: Builder, op: Operation) -> None:
        if any(operand in self._converted for operand in op.operands):
            op.operands = [self._read(builder, operand) for operand in op.operands]
        for result in op.results:
            if result in self._converted and result in self._analysis.parents:
                self._views[result] = self._contents_of_root(result), result
        if op_name(op) in ("prim.If", "prim.Loop"):
            self._convert_control(op)

    def _convert_control(self, op: Operation) -> None:
        roots = [r for r in self._analysis.written_within.get(op, ()) if r in self._converted]
        outer = self._contents, self._views
        for index, region in enumerate(op.regions):
            self._contents, self._views = outer[0].new_child(), outer[1].new_child()
            if op_name(op) == "prim.Loop":
                op.operands = [*op.operands, *map(self._contents_of_root, roots)]
                for root in roots:
                    body = region.block
                    self._contents[root] = body.insert_arg(root.type, len(body.args))
            self._convert_block(region.block)
            end = terminator(op, index)
            end.operands = [*end.operands, *map(self._contents_of_root, roots)]
        self._contents, self._views = outer
        for root in roots:
            self._contents[root] = add_result(op, root.type)

    def _convert_return(self, builder: Builder, op: Operation) -> None:
        values, results = [], result_attributes(self._function)
        for operand in op.operands:
            values.append(self._read(builder, operand))
            if operand in self._converted and isinstance(operand.type, TensorType):
                values[-1] = new_tensor(builder, values[-1])
        for argument in self._function.args:
            if argument in self._contents:
                values.append(self._read(builder, argument))
                results.append({UPDATE: IntegerAttr(argument.index, i64)})
        op.operands = values
        update_signature(self._function, results=results)

    def _contents_of_root(self, value: SSAValue) -> SSAValue:
        root = self._analysis.storage[value].root
        return self._contents.get(root, root)

    def _read(self, builder: Builder, value: SSAValue) -> SSAValue:
        if value not in self._converted:
            return value
        whole = contents = self._contents_of_root(value)
        stale, parents = [], self._analysis.parents
        while value in parents:
            if self._views[value][0] is whole:
                contents = self._views[value][1]
                break
            stale.append(value)
            value = parents[parents[value]] if Pieces.includes(value) else parents[value]
        for view in reversed(stale):
            if Pieces.includes(view):
                contents = self._pieces.take(builder, view, contents)
            else:
                kinds = cast(Operation, view.owner).result_types
                contents = view_again(builder, view, contents, kinds)
            self._views[view] = whole, contents
        return contents

    def _write(self, builder: Builder, tensor: SSAValue, new: SSAValue) -> None:
        root, views = self._analysis.storage[tensor].root, self._analysis.views_to(tensor)
        bases: Sequence[SSAValue] = [self._read(builder, base) for base in (root, *views)[:-1]]
        whole, *parts = write_through(builder, views, bases, new, self._pieces)
        self._contents[root] = whole
        for view, contents in zip(views, parts, strict=False):
            self._views[view] = whole, contents
