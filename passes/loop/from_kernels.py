"""The `convert-kernels-to-loops` pass."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, ModuleOp
from xdsl.ir import Operation, Region, SSAValue

from torchsmelt.dialects import loop, memory
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.dtypes import DType, computation_dtype
from torchsmelt.dialects.core.size_syntax import SizesAttr
from torchsmelt.dialects.core.sizes import Size, index_below
from torchsmelt.dialects.kernel.expressions import (
    Slot,
    convert,
    element,
    elements,
    factors,
)
from torchsmelt.dialects.kernel.ops import ArgsortOp, ComputeOp, KernelCallOp
from torchsmelt.dialects.kernel.stages import Body, Stage, indices_of
from torchsmelt.dialects.memory import BufferType, buffer_type
from torchsmelt.passes.general.builder import erase, insert, replace
from torchsmelt.passes.kernel.axes import at_most
from torchsmelt.passes.kernel.contractions import Contraction
from torchsmelt.passes.kernel.editing import TargetedPass
from torchsmelt.passes.loop.builder import LoopBuilder
from torchsmelt.passes.loop.rows import schedule_body
from torchsmelt.passes.loop.windows import through_windows


@dataclass(frozen=True)
class KernelsToLoopsPass(TargetedPass):
    """Schedule each distinct kernel as a function of loops, and launch it on allocated buffers."""

    name = "convert-kernels-to-loops"

    threads: int = 1
    """The most threads that a kernel may use."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.threads < 1:
            raise ValueError(f"threads must be at least 1, not {self.threads}")

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        lowering = _KernelScheduler(op, self)
        for sort in [inner for inner in op.walk() if isinstance(inner, ArgsortOp)]:
            _respell_as_call(sort)
        for kernel in list(op.walk()):
            if isinstance(kernel, ComputeOp):
                lowering.compute(kernel)
            elif isinstance(kernel, KernelCallOp):
                lowering.call(kernel)


@dataclass(frozen=True)
class _KernelFunction:
    name: str
    scratch: Sequence[BufferType]


class _KernelScheduler:
    def __init__(self, module: ModuleOp, options: KernelsToLoopsPass) -> None:
        self.module, self.options = module, options
        self.functions: dict[Body, _KernelFunction] = {}
        taken = {op.sym_name.data for op in module.ops if isinstance(op, func.FuncOp)}
        self.names = (name for number in count() if (name := f"kernel{number}") not in taken)

    def compute(self, op: ComputeOp) -> None:
        body, starts = through_windows(op.body)
        read = {load.tensor for stage in body.stages for load in stage.loads}
        inputs = [slot for slot in body.inputs if slot in read]
        slots = [*inputs, *body.outputs]
        function = self._function(op, body, slots)
        outputs = _allocate_results(op)
        for output, source in op.body.initial:
            insert(memory.CopyOp.of(op.values[source], outputs[op.body.outputs.index(output)]), op)
        whole = dict(zip((*body.inputs, *body.outputs), (*op.inputs, *outputs), strict=True))
        buffers = [_window(op, whole[slot], slot, starts.get(slot.name)) for slot in slots]
        launch = _launch(op, function, buffers[: len(inputs)], buffers[len(inputs) :])
        launch.attributes["flops"] = SizesAttr.of(_flops(body))
        if not op.body.initial and (pairs := list(_overwritable(body, inputs))):
            launch.attributes["overwrites"] = ArrayAttr(SizesAttr.of(*pair) for pair in pairs)

    def call(self, op: KernelCallOp) -> None:
        name, workers = op.callee, self.options.threads
        if op.binding is not None:
            call = loop.LoopCallOp.of(name, op.inputs, (), op.result_types)
        else:
            is_shared = op.by_rows is not None and not at_most(buffer_type(op.made[0]).shape[0], 1)
            outputs = _allocate_results(op)
            call = loop.LoopCallOp.of(name, op.inputs, outputs, (), workers if is_shared else 1)
        call.attributes.update(op.attributes)
        if results := insert(call, op):
            replace(op, results)
        else:
            erase(op)

    def _function(self, op: Operation, body: Body, tensors: Sequence[Slot]) -> _KernelFunction:
        if body not in self.functions:
            builder = LoopBuilder(tensors, self.options.cpu, self.options.threads, op.location)
            schedule_body(builder, body)
            builder.add(func.ReturnOp())
            name, signature = next(self.names), (builder.body.arg_types, ())
            function = func.FuncOp(name, signature, Region(builder.body), "private")
            function.location = op.location
            self.module.body.block.add_op(function)
            self.functions[body] = _KernelFunction(name, builder.scratch_types)
        return self.functions[body]


def _respell_as_call(op: ArgsortOp) -> None:
    *outer, length = (type := buffer_type(op.keys)).shape
    rows = (sizes.product(outer), length)
    (keys,) = insert(memory.ViewOp.of(op.keys, rows), op)
    if computation_dtype(type.dtype) is not type.dtype:
        axes = tuple(map(index_below, "ij", rows))
        wide = convert(element(keys, indices_of(axes)), DType.float32)
        (keys,) = insert(ComputeOp.of([Stage.defining(axes, wide)]), op)
    (descending,) = insert(loop.ScalarConstantOp.of(bool(op.descending.value.data), DType.bool), op)
    positions = BufferType.of(rows, DType.int64)
    call = KernelCallOp.of("argsort", [keys, descending], [positions], "by_rows")
    call.attributes.update(op.attributes)
    replace(op, insert(memory.ViewOp.of(insert(call, op)[0], type.shape), op))


def _allocate_results(op: Operation) -> list[SSAValue]:
    buffers = [insert(memory.AllocOp.of(buffer_type(result)), op)[0] for result in op.results]
    for result, buffer in zip(op.results, buffers, strict=True):
        result.replace_all_uses_with(buffer)
    return buffers


def _window(op: Operation, buffer: SSAValue, slot: Slot, start: int | None) -> SSAValue:
    if start is None:
        return buffer
    view = memory.ViewOp.of(buffer, slot.type.shape, offset=start * slot.type.dtype.itemsize)
    return insert(view, op)[0]


def _launch(
    op: Operation,
    function: _KernelFunction,
    inputs: Sequence[SSAValue],
    outputs: Sequence[SSAValue],
) -> loop.LaunchOp:
    """Put a launch in the place of `op`."""
    scratch = [insert(memory.AllocOp.of(type), op)[0] for type in function.scratch]
    launch = loop.LaunchOp.of(function.name, inputs, [*outputs, *scratch])
    launch.attributes.update(op.attributes)
    insert(launch, op)
    erase(op)
    return launch


def _flops(body: Body) -> Size:
    def per_point(stage: Stage) -> int:
        product = Contraction.of(stage)
        return (
            2 * product.dot.count if product and product.dot else 1 + bool(factors(stage.reduction))
        )

    return body.at_full_span(sizes.total(stage.points * per_point(stage) for stage in body.stages))


def _overwritable(body: Body, inputs: Sequence[Slot]) -> Iterator[tuple[int, int]]:
    """The inputs of which each element is read only to compute the output's at the same place."""
    stage, *others = body.stages
    if others or stage.ordered or len(body.outputs) > 1:
        return
    (output,) = body.outputs
    reduced = {load.tensor for load in elements(stage.reduction)} if stage.reduction else set()
    for position, slot in enumerate(inputs):
        alike = slot.type.dtype is output.type.dtype and slot.type.nbytes == output.type.nbytes
        in_step = (
            load.offset == target.offset and not load.displacement
            for target, value in stage.stores
            for load in elements(value)
            if load.tensor == slot
        )
        if alike and slot not in reduced and all(in_step):
            yield 0, position
