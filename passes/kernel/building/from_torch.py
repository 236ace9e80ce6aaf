"""The `convert-torch-to-kernels` pass."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import DictionaryAttr, ModuleOp, StringAttr, UnitAttr
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from torchsmelt.dialects import loop, memory
from torchsmelt.dialects.core import convention, sizes
from torchsmelt.dialects.core.convention import ALIAS, FRESH, UPDATE
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.scalar_types import scalar_type
from torchsmelt.dialects.core.sizes import Size, Symbol, Truth
from torchsmelt.dialects.diagnostics import error_at
from torchsmelt.dialects.semantics import primitives
from torchsmelt.dialects.semantics.facts import RUN_TIME_FLOAT, TensorFact, exact_key
from torchsmelt.dialects.semantics.primitive_record import PRIMITIVES, Nature
from torchsmelt.dialects.semantics.tracing import Step, check
from torchsmelt.dialects.text.marks import verify_marks
from torchsmelt.dialects.torch import literal_of, op_name
from torchsmelt.passes.general import functions
from torchsmelt.passes.general.builder import erase, insert
from torchsmelt.passes.general.functions import Attributes
from torchsmelt.passes.kernel.building import (  # noqa: F401
    complex_values,
    ordering,
    pointwise,
    random,
    reducing,
    updates,
)
from torchsmelt.passes.kernel.building.boundaries import Boundaries
from torchsmelt.passes.kernel.building.calls import truth_value
from torchsmelt.passes.kernel.building.graph import Graph, Node, Place, plain
from torchsmelt.passes.kernel.building.inlining import nodes_to_store
from torchsmelt.passes.kernel.building.layout import store
from torchsmelt.passes.manager.plugin import plugin_of
from torchsmelt.passes.memory import host
from torchsmelt.passes.memory.accesses import root_of
from torchsmelt.passes.torch.handoff.mutated_arguments import pass_mutated_arguments_by_value
from torchsmelt.passes.torch.refinement.analysis import Analysis

_FLAG = scalar_type(DType.bool)


@dataclass(frozen=True)
class TorchToKernelsPass(ModulePass):
    """Lower functions that meet the backend contract to kernels on buffers.

    Views become index arithmetic, and elementwise ops are computed inside the kernel that reads
    them. A tensor that must be stored gets the order of axes that suits the kernel that makes it.
    """

    name = "convert-torch-to-kernels"

    fuse: bool = True
    """Compute an op inside its reader's kernel. Without this, only views are."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        pass_mutated_arguments_by_value(ctx, op)
        lowered = host.host_functions(op)
        for function in op.ops:
            if isinstance(function, func.FuncOp) and function.body.blocks:
                uses_torch = any(inner.dialect_name() == "torch" for inner in function.walk())
                if uses_torch or (host.is_public(function) and function not in lowered):
                    analysis = Analysis(function, plugin_of(ctx).operators)
                    _GraphBuilder(function, analysis).run(self.fuse)


class _GraphBuilder:
    def __init__(self, function: func.FuncOp, analysis: Analysis) -> None:
        self.function, self.analysis = function, analysis
        self.graph = Graph(Place(function, Block()))
        self.values: dict[SSAValue, Any] = {}
        """A node for each tensor and run-time float, and a tuple for each list."""
        self.boundaries = Boundaries(self.graph, analysis.facts, self.values)
        self.steps: dict[object, Any] = {}

    def run(self, fuse: bool) -> None:
        function, entry = self.function, self.graph.place.block
        verify_marks(function)
        old = function.body.block
        arguments = functions.argument_attributes(function)
        orders = list(map(convention.order_of, arguments))
        for value, marks, order in zip(old.args, arguments, orders, strict=True):
            entry.insert_arg(self.boundaries.type_of(value, order), len(entry.args))
            marks |= self.boundaries.marks_for(value)
        self.boundaries.receive(old.args, lambda: entry.args, is_trusted=False, orders=orders)
        self._block(old)
        results = self._return(functions.return_of(function), entry.args, arguments)
        for node in nodes_to_store(self.graph.nodes, fuse):
            store(node)
        function.body.erase_block(old, safe_erase=False)
        function.body.add_block(entry)
        functions.update_signature(function, arguments, results)
        if names := {key: StringAttr(name) for key, name in self.analysis.dimension_names.items()}:
            function.attributes[convention.DIMENSIONS] = DictionaryAttr(names)
        _hoist_checks(function)

    def _block(self, block: Block) -> None:
        for op in block.ops:
            self.graph.place = Place(op, self.graph.place.block)
            if op is block.last_op:
                return
            if op_name(op) == "prim.If":
                self._if(op)
            elif op_name(op) == "prim.Loop":
                self._loop(op)
            elif op.results and (literal := literal_of(op.results[0])):
                if literal.array is None:
                    raise error_at(op, "its data is elided, so it cannot be compiled")
                self.values[op.results[0]] = complex_values.literal(self.graph, literal.array)
            elif trace := self.analysis.traces.get(op):
                results = trace.replay([self.values.get(x) for x in op.operands], self._step)
                self.values.update(zip(op.results, results, strict=False))
            elif op in self.analysis.obstacles and op_name(op) != "prim.Uninitialized":
                raise error_at(op, f"cannot be lowered: {self.analysis.obstacles[op]}")

    def _step(self, step: Step, *arguments: Any) -> Any:
        for each in step.checks:
            self.graph.check(each.condition, each.message)
        match step.result.fact:
            case TensorFact(dtype=DType.int64, contents=(size,), shape=shape):
                return pointwise.full(self.graph, plain(shape), plain(size), DType.int64)
        is_random = step.primitive.nature is Nature.RANDOM
        is_merged = isinstance(step.result.fact, TensorFact) and not is_random
        key = (self.graph.place.block, step.primitive, exact_key(arguments)) if is_merged else step
        if not is_merged or key not in self.steps:
            self.steps[key] = cast(Any, step.primitive.kernel)(self, step, *plain(arguments))
        return self.steps[key]

    def elementwise(self, step: Step, function: str, *operands: Any) -> Node:
        held = step.arguments[1:]
        dtype = primitives.operand_dtype(held)
        nodes = (
            x if primitives.is_tensor(variable) else pointwise.number(self.graph, x, dtype)
            for x, variable in zip(operands, held, strict=True)
        )
        shape = plain(primitives.shape_of(step.result))
        return pointwise.elementwise(self.graph, function, shape, *nodes)

    def item(self, step: Step, x: Node) -> Node:
        if step.result.fact is not RUN_TIME_FLOAT:
            self.boundaries.name_value(x, step.result.fact)
        return x

    @contextmanager
    def _inside(self, block: Block) -> Iterator[None]:
        outer = self.graph.place
        self.graph.place = Place(outer.op, block)
        with self.boundaries.scope():
            yield
        self.graph.place = outer

    def _if(self, op: Operation) -> None:
        boundaries, condition = self.boundaries, cast(Truth, self.analysis.facts[op.operands[0]])
        kept = boundaries.varying(op.results)
        results = [op.results[i] for i in kept]
        blocks = [Block(), Block()]
        for is_then, region, block in zip((True, False), op.regions, blocks, strict=True):
            with self._inside(block):
                if condition is (not is_then):
                    self._yield([], list(map(boundaries.nothing, results)))
                    continue
                self._block(region.block)
                given = self.graph.place.op.operands
                self._yield([], [boundaries.send(given[i], op.results[i]) for i in kept])
        types, made = [boundaries.type_of(result) for result in results], list[SSAValue]()

        def emit(place: Place) -> None:
            then, otherwise = map(Region, blocks)
            branch = loop.IfOp.of(truth_value(place, condition), then, otherwise, types)
            made.extend(place.add(branch).results)

        self.graph.effect(emit)
        boundaries.receive(results, lambda: made)

    def _loop(self, op: Operation) -> None:
        boundaries = self.boundaries
        facts: Mapping[SSAValue, Any] = self.analysis.facts
        trips, starts, *initial = op.operands
        index, *carried = op.regions[0].block.args
        kept = sorted({*boundaries.varying(carried), *boundaries.varying(op.results)})
        body = Block(arg_types=[_FLAG, *(boundaries.type_of(carried[i]) for i in kept)])
        first = [boundaries.send(initial[i], carried[i]) for i in kept]
        with self._inside(body):
            name = boundaries.name_index(index)
            boundaries.receive([carried[i] for i in kept], lambda: body.args[1:])
            self._block(op.regions[0].block)
            again, *following = self.graph.place.op.operands
            self._yield([facts[again]], [boundaries.send(following[i], carried[i]) for i in kept])
        results = [op.results[i] for i in kept]
        types = list(map(boundaries.type_of, results))
        made = self._repeat(name, facts[trips], facts[starts], body, first, types)
        boundaries.receive(results, lambda: made)

    def traced_loop(
        self,
        step: Step,
        count: Size,
        index: Symbol,
        turn: Callable[..., Any],
        first: Sequence[Node],
    ) -> list[Node]:
        graph, types = self.graph, [memory.BufferType.of(x.shape, x.dtype) for x in first]
        body, first = Block(arg_types=[_FLAG, *types]), list(map(graph.dense, first))
        with self._inside(body):
            following = turn(index, *graph.received(types, lambda: body.args[1:]))
            self._yield([True], list(map(graph.dense, following)))
        made = self._repeat(index.name, count, True, body, first, types)
        return graph.received(types, lambda: made)

    def _repeat(
        self,
        index: str,
        trips: Size,
        starts: Truth,
        body: Block,
        first: Sequence[Node],
        types: Sequence[Any],
    ) -> list[SSAValue]:
        """Emit a loop. The list will hold its results, by the time that they are read."""
        made: list[SSAValue] = []

        def emit(place: Place) -> None:
            values = [truth_value(place, starts), *(node.value for node in first)]
            kinds = [_FLAG, *types]
            repeat = loop.ForOp.of(index, trips, loop.While(), Region(body), values, kinds)
            made.extend(place.add(repeat).results[1:])

        self.graph.effect(emit, *first)
        return made

    def _yield(self, truths: Sequence[Truth], nodes: Sequence[Node]) -> None:
        def emit(place: Place) -> None:
            flags = [truth_value(place, truth) for truth in truths]
            place.add(loop.YieldOp.of(*flags, *(node.value for node in nodes)))

        self.graph.effect(emit, *nodes)

    def _return(
        self, op: Operation, buffers: Sequence[SSAValue], arguments: list[Attributes]
    ) -> list[Attributes]:
        results: list[Node | SSAValue] = []
        written: dict[SSAValue, Node] = {}
        kept, copies = [], []
        marked = functions.result_attributes(self.function)
        for value, marks in zip(op.operands, marked, strict=True):
            marks.pop(FRESH, None)
            updated, aliased = host.integer(marks, UPDATE), host.integer(marks, ALIAS)
            if (argument := aliased if updated is None else updated) is not None:
                marks.pop(convention.ORDER, None)
                marks |= convention.order_mark(convention.order_of(arguments[argument]))
            send = partial(self.boundaries.send, value, order=convention.order_of(marks))
            if updated is not None:
                written[buffers[updated]] = node = send()
                self._require_same_shape(node, buffers[updated], updated)
                arguments[updated][convention.MUTATED] = UnitAttr()
                continue
            before = len(self.graph.nodes)
            results.append(send() if aliased is None else buffers[aliased])
            copies.append(self.graph.nodes[before:])
            marks |= self.boundaries.marks_for(value)
            kept.append(marks)
        self.graph.move_up(copies)

        def emit(place: Place) -> None:
            def before_updates(node: Node) -> SSAValue:
                if root_of(node.value) not in written:
                    return node.value
                snapshot = place.make(memory.AllocOp.of(memory.buffer_type(node.value)))
                place.add(memory.CopyOp.of(node.value, snapshot))
                return snapshot

            returned = [before_updates(x) if isinstance(x, Node) else x for x in results]
            for target, source in [(t, before_updates(node)) for t, node in written.items()]:
                place.add(memory.CopyOp.of(source, target))
            place.add(func.ReturnOp(*returned))

        self.graph.effect(emit, *(x for x in (*results, *written.values()) if isinstance(x, Node)))
        return kept

    def _require_same_shape(self, update: Node, buffer: SSAValue, number: int) -> None:
        complaint = f"the update of argument {number} differs from it in shape"
        shapes = update.shape, memory.buffer_type(buffer).shape
        self.graph.check(sizes.all_of(*map(sizes.equal, *shapes)), complaint)


# These kernels need more of a step than `kernel_of` passes on.
check.kernel = lambda lowering, step: None
primitives.elementwise.kernel = _GraphBuilder.elementwise
primitives.loop.kernel = _GraphBuilder.traced_loop
primitives.item.kernel = _GraphBuilder.item


def require_kernels() -> None:
    if missing := [primitive for primitive in PRIMITIVES if primitive.kernel is None]:
        raise ImportError(f"these primitives need a function marked `kernel_of`: {missing}")


require_kernels()


def _hoist_checks(function: func.FuncOp) -> None:
    """Check what the arguments' sizes decide first, once, so that a bad call writes nothing."""
    block, known = function.body.block, host.argument_symbols(function)
    first: dict[object, Operation] = {}
    for op in list(block.ops):
        if not isinstance(op, loop.CheckOp) or not sizes.symbols(*op.margins.data) <= known:
            continue
        if first.setdefault(op.margins, op) is not op:
            erase(op)
    for op in reversed(first.values()):
        insert(op, InsertPoint.at_start(block))
