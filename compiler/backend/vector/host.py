"""Host functions in LLVM: buffers, checks and control flow around the launches of kernels."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial, reduce
from itertools import islice
from typing import NamedTuple

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from torchsmelt.backend.vector.builder import Value
from torchsmelt.backend.vector.calling import emit_call
from torchsmelt.backend.vector.running import polling
from torchsmelt.backend.vector.running.frame import SPARE_SIZES, FrameSlot
from torchsmelt.backend.vector.running.support import ROUTINES
from torchsmelt.backend.vector.unit import Unit
from torchsmelt.backend.vector.vectoriser import Vectoriser
from torchsmelt.dialects import loop, memory
from torchsmelt.dialects.core import limits, sizes
from torchsmelt.dialects.core.sizes import Size
from torchsmelt.dialects.loop.verifier import LaunchedKernel
from torchsmelt.passes.general.functions import return_of
from torchsmelt.passes.memory.accesses import Extent

_GOLDEN_RATIO = 0x9E3779B97F4A7C15


class _Emitted(NamedTuple):
    name: str
    can_fail: bool
    polls: bool


class Host(Vectoriser):
    """Writes the entry point, and each kernel when it is first launched."""

    def __init__(
        self, unit: Unit, frame: Value, function: FuncOp, kernels: Mapping[str, LaunchedKernel]
    ) -> None:
        super().__init__(unit, frame, function.body.block)
        self.constants: list[memory.ConstantOp] = []
        self.launches: list[loop.InvokingOp] = []
        self.calls: list[loop.LoopCallOp] = []
        self._kernels = kernels
        extents = map(Extent.of, return_of(function).operands)
        self._returned = {extent.root for extent in extents if extent.is_whole}
        self._unpolled_work = 0
        self._emitted: dict[str, _Emitted] = {}
        # Numbers go by the order of the text, also for ops in loops that never run.
        self._numbers: dict[Operation, int] = {}
        for op in function.walk():
            if isinstance(op, memory.ConstantOp):
                self._numbers[op] = len(self.constants)
                self.constants.append(op)
            elif isinstance(op, loop.InvokingOp):
                self._numbers[op] = len(self.launches)
                self.launches.append(op)

    def emit_function(self, body: Block, symbols: Sequence[str]) -> None:
        slots = (self.frame.offset("i64", slot) for slot in range(FrameSlot.ARGUMENTS, 1 << 62))
        for argument in body.args:
            self[argument] = self.builder.load(next(slots), "ptr")
        for name in symbols:
            self.indices.bindings[name] = self.builder.load(next(slots), "i64")
        for value in self._flattened(self.emit_block(body)):
            self.builder.store(value, next(slots))

    def emit(self, op: Operation) -> None:
        builder = self.builder
        match op:
            case loop.LaunchOp():
                self._launch(op)
            case loop.LoopCallOp():
                self._call(op)
            case memory.SharingOp():
                offset = op.byte_offset
                step = offset if isinstance(offset, int) else self.size(offset)
                self[op.result] = self[op.source].offset("i8", step)
            case memory.ConstantOp():
                place = self._slot(FrameSlot.CONSTANTS, "ptr").offset("ptr", self._numbers[op])
                self[op.result] = builder.unchanging(f"load ptr, {place}", "ptr", 0, place)
            case memory.AllocOp():
                self[op.result] = self._allocate(op)
            case memory.FreeOp():
                builder.call(self._routine("release"), self.frame, self[op.buffer])
            case memory.CopyOp():
                length = self.size(memory.buffer_type(op.source).nbytes)
                never = builder.constant(0, "i1")
                builder.call("llvm.memmove", self[op.target], self[op.source], length, never)
            case loop.CheckOp():
                margins = [self.size(margin) for margin in op.margins.data]
                least = reduce(lambda x, y: x.intrinsic("smin", y), margins or [self.size(0)])
                self._fail_if(least.compare("slt", 0), op, op.message.data, least)
            case loop.DrawOp():
                self[op.result] = self._draw()
            case loop.ForOp():
                self._loop(op)
            case _:
                super().emit(op)
        self._unpolled_work += polling.most_work_of([op], self._kernels)
        if self._unpolled_work >= polling.WORK_BETWEEN_POLLS:
            self._unpolled_work = 0
            polling.poll(self.frame)

    def work_of(self, body: Block) -> int:
        return polling.most_work_of(body.ops, self._kernels)

    def _slot(self, slot: FrameSlot, element: str) -> Value:
        place = self.frame.offset("i64", slot)
        return self.builder.unchanging(f"load {element}, {place}", element, 0, place)

    def _routine(self, name: str) -> str:
        self.builder.definitions[name] = ROUTINES[name]
        return name

    def _fail_if(self, condition: Value, op: Operation, message: str, value: Value) -> None:
        def fail() -> None:
            code = value.like(self.unit.failure_code(op, message))
            self.builder.store(code, self.frame.offset("i64", FrameSlot.ERROR))
            self.builder.store(value, self.frame.offset("i64", FrameSlot.VALUE))
            self.builder.leave()

        self.builder.branch(condition, fail)

    def _leave_if_failed(self) -> None:
        error = self.builder.load(self.frame.offset("i64", FrameSlot.ERROR), "i64")
        self.builder.branch(error.compare("ne", 0), self.builder.leave)

    def _launch(self, op: loop.LaunchOp) -> None:
        builder, key = self.builder, op.callee
        kernel = self._kernels[key]
        if key not in self._emitted:
            self._emitted[key] = self._emit_kernel(kernel)
        name, can_fail, polls = self._emitted[key]
        symbols = [builder.integer(self.indices.bindings[symbol]) for symbol in kernel.symbols]
        launch = builder.constant(self._numbers[op])
        builder.call(name, self.frame, launch, *(self[buffer] for buffer in op.buffers), *symbols)
        if can_fail:
            self._leave_if_failed()
        if polls:  # The host's own poll finds out whether the kernel was cut short.
            self._unpolled_work = polling.WORK_BETWEEN_POLLS

    def _call(self, op: loop.LoopCallOp) -> None:
        builder, number = self.builder, self.builder.constant(self._numbers[op])
        table = self._slot(FrameSlot.CONSTANTS, "ptr").offset("ptr", len(self.constants))
        entry = builder.load(table.offset("ptr", len(self.calls)), "ptr")
        self.calls.append(op)
        allocate = Value(builder, f"@{self._routine('allocate')}", "ptr")
        given = [self.frame, allocate, *self._flattened(op.operands)]
        builder.call(self._routine("time_launch"), self.frame, number, number.like(0))
        returned = emit_call(self, op, entry, given)
        builder.call("time_launch", self.frame, number, number.like(1))
        self._leave_if_failed()
        elements = (e for result in op.results for e in ["ptr", *["i64"] * len(_shape(result))])
        parts = [builder.load(returned.offset("i64", n), e) for n, e in enumerate(elements)]
        self._receive(op.results, iter(parts))
        for result in op.results:
            address = self[result].cast("ptrtoint", "i64")
            self._fail_if(address.compare("eq", 0), op, "out of memory", address)

    def _emit_kernel(self, kernel: LaunchedKernel) -> _Emitted:
        name, body = f"kernel{len(self._emitted)}", kernel.function.body.block
        failures, polls = len(self.unit.failures), self.unit.polls
        elements = ["ptr", "i64"] + ["ptr"] * len(body.args) + ["i64"] * len(kernel.symbols)
        with self.builder.function(name, elements) as (frame, launch, *parameters):
            writer = Vectoriser(self.unit, frame, body, set(body.args) - kernel.written)
            for argument, parameter in zip(body.args, parameters, strict=False):
                writer[argument] = parameter
            symbols = parameters[len(body.args) :]
            writer.indices.bindings.update(zip(kernel.symbols, symbols, strict=True))
            self.builder.call(self._routine("time_launch"), frame, launch, launch.like(0))
            writer.finish = lambda: self.builder.call("time_launch", frame, launch, launch.like(1))
            writer.emit_block(body)
            writer.finish()
        return _Emitted(name, len(self.unit.failures) > failures, self.unit.polls > polls)

    def _allocate(self, op: memory.AllocOp) -> Value:
        builder, type = self.builder, memory.buffer_type(op.result)
        # The integer product may have wrapped, but the floating one cannot have.
        estimate, extents = builder.constant(type.dtype.itemsize, "double"), []
        for size in type.shape:
            extents.append(self._estimate(size))
            estimate = estimate * extents[-1]
        refused = reduce(
            Value.__or__,
            [extent.compare("olt", 0) for extent in extents],
            estimate.compare("ugt", limits.MAX_BUFFER_BYTES),
        )
        wanted = builder.pure(f"call i64 @llvm.fptosi.sat({estimate})", "i64", 0, estimate)
        self._fail_if(refused, op, "a buffer has a negative size, or is too large", wanted)
        length = self.size(type.nbytes)

        def call(function: str, *arguments: Value) -> list[Value]:
            return [builder.here(f"call ptr {function}({', '.join(map(str, arguments))})", "ptr")]

        on_heap = partial(call, f"@{self._routine('allocate')}", self.frame, length)
        if op.result in self._returned:
            allocator = self._slot(FrameSlot.RESULT_ALLOCATOR, "ptr")
            is_given = allocator.cast("ptrtoint", "i64").compare("ne", 0)
            is_worth = is_given & length.compare("sge", SPARE_SIZES.start)
            (data,) = builder.branch(is_worth, partial(call, allocator.text, length), on_heap)
        else:
            (data,) = on_heap()
        self._fail_if(data.cast("ptrtoint", "i64").compare("eq", 0), op, "out of memory", length)
        return data

    def _estimate(self, size: Size) -> Value:
        """The size in floating point, where it cannot overflow."""

        def leaf(part: Size) -> Value | None:
            if isinstance(part, int):
                return self.builder.constant(part, "double")
            return self.size(part).cast("sitofp", "double") if sizes.as_atom(part) else None

        return sizes.interpret(size, leaf, {"add": Value.__add__, "mul": Value.__mul__})

    def _draw(self) -> Value:
        state = self._slot(FrameSlot.RANDOM, "ptr")
        seed, counter = self.builder.load(state, "i64"), state.offset("i64", 1)
        drawn = self.builder.here(f"atomicrmw add {counter}, i64 1 monotonic", "i64")
        return _mix(_mix(seed) + (drawn + 1) * _GOLDEN_RATIO)

    def _flattened(self, values: Sequence[SSAValue]) -> list[Value]:
        """A buffer travels as its address and its sizes."""
        return [part for value in values for part in (self[value], *map(self.size, _shape(value)))]

    def _receive(self, values: Sequence[SSAValue], parts: Iterator[Value]) -> None:
        for value in values:
            self[value], shape = next(parts), _shape(value)
            for size, extent in zip(shape, islice(parts, len(shape)), strict=True):
                if symbol := sizes.as_symbol(size):
                    self.indices.bindings.setdefault(symbol.name, extent)

    def _emit_region(self, block: Block, parts: Sequence[Value] = ()) -> list[Value]:
        with self.indices.scope({}):
            self._receive(block.args, iter(parts))
            return self._flattened(self.emit_block(block))

    def _if(self, op: loop.IfOp) -> None:
        parts = self.builder.branch(
            self[op.condition],
            lambda: self._emit_region(op.then.block),
            lambda: self._emit_region(op.otherwise.block),
        )
        self._receive(op.chosen, iter(parts))

    def _loop(self, op: loop.ForOp) -> None:
        parts = self.count(
            op,
            op.index,
            op.extent,
            self._flattened(op.initial),
            lambda carried: self._emit_region(op.body.block, carried),
        )
        self._receive(op.final, iter(parts))


def _shape(value: SSAValue) -> tuple[Size, ...]:
    return memory.buffer_type(value).shape if isinstance(value.type, memory.BufferType) else ()


def _mix(x: Value) -> Value:
    """The output function of SplitMix64 (Steele, Lea and Flood, with Stafford's constants)."""
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9
    x = (x ^ x >> 27) * 0x94D049BB133111EB
    return x ^ x >> 31
