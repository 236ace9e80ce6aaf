"""The vectoriser: writes loops and scalar ops as LLVM, with vector loops as SIMD code.

Each open vector or unrolled loop is an axis. A value has a copy for each position along the axes
that it depends on, and a loop inside them is written once and carries all the copies.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import groupby, product

from xdsl.dialects.func import ReturnOp
from xdsl.ir import Block, Operation, SSAValue

from torchsmelt.backend.vector.access import AccessCopy
from torchsmelt.backend.vector.arithmetic import casts, dots, functions
from torchsmelt.backend.vector.builder import Value
from torchsmelt.backend.vector.indices import IndexScope, Lanes, conjunction, split
from torchsmelt.backend.vector.running import polling
from torchsmelt.backend.vector.running.frame import FrameSlot
from torchsmelt.backend.vector.running.launcher import run_in_parallel
from torchsmelt.backend.vector.uniformity import find_dependences, is_side_by_side
from torchsmelt.backend.vector.unit import Unit
from torchsmelt.dialects import loop, memory
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.dots import DOTS
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.scalar_types import dtype_of
from torchsmelt.dialects.core.sizes import Size, Symbol
from torchsmelt.runtime.signals import INTERRUPTED

_Copy = tuple[SSAValue, tuple[Value | int, ...]]
_Carried = dict[_Copy, Value]

_MOST_SPILLED = 8


def scalar_dtype(value: SSAValue) -> DType:
    dtype = dtype_of(value.type)
    assert dtype
    return dtype


class Vectoriser:
    """Writes the body of one function. Nothing stores to the buffers in `unchanging`."""

    def __init__(
        self, unit: Unit, frame: Value, body: Block, unchanging: Iterable[SSAValue] = ()
    ) -> None:
        self.unit, self.builder, self.frame = unit, unit.builder, frame
        self.indices = IndexScope(unit.builder)
        self.finish: Callable[[], None] = lambda: None
        """Writes what must come before the function returns."""
        self._unchanging = frozenset(unchanging)
        self._dependences = {key: sorted(names) for key, names in find_dependences(body).items()}
        self._values: dict[_Copy, Value] = {}
        self._axes: dict[str, int] = {}
        self._vector_index = ""
        self._lanes: Lanes | None = None
        self._tail: tuple[Size, ...] = ()

    def __getitem__(self, value: SSAValue) -> Value:
        return self._values[self._copy(value)]

    def __setitem__(self, value: SSAValue, emitted: Value) -> None:
        self._values[self._copy(value)] = emitted

    def size(self, size: Size) -> Value:
        return self.indices.value(self.indices.refine(size))

    def emit_block(self, block: Block) -> Sequence[SSAValue]:
        """Write all but the terminator, and give its operands."""
        *ops, terminator = block.ops
        for is_loop, run in groupby(ops, key=lambda op: isinstance(op, loop.ForOp)):
            if is_loop or not self._axes:
                for op in run:
                    self.emit(op)
                continue
            # Finishing one copy before starting the next keeps few values live.
            unused = {op: self._axes.keys() - self._dependences[op] for op in run}
            for _ in self._positions(self._axes):
                for op, axes in unused.items():
                    if not any(self.indices.bindings[axis] for axis in axes):
                        self.emit(op)
        return terminator.operands

    def emit(self, op: Operation) -> None:
        match op:
            case loop.ApplyOp():
                self[op.result] = self._apply(op)
            case loop.LoadOp():
                self._load(op)
            case loop.StoreOp():
                self._store(op)
            case loop.PrefetchOp():
                self._access(op).prefetch(op.near is not None)
            case loop.ScalarConstantOp():
                self[op.result] = casts.constant(self.builder, op.number, scalar_dtype(op.result))
            case loop.IndexOp():
                self[op.result] = self._lane_values(op.size)
            case loop.BoundedOp():
                self[op.result] = self._bounded(op)
            case loop.AssertOp():
                self._fail_where(~self[op.condition], op, self.builder.constant(0))
            case loop.IfOp():
                self._if(op)
            case loop.LetOp():
                self._let(op)
            case loop.ForOp():
                self._for(op)

    def count(
        self,
        op: loop.ForOp,
        index: Symbol,
        extent: Size,
        initial: Sequence[Value],
        body: Callable[[list[Value]], Sequence[Value]],
    ) -> list[Value]:
        """Run `body` with `index` bound to each number below the refined `extent`."""
        is_while = op.mark == loop.While()

        def step(carried: list[Value]) -> tuple[Value, Sequence[Value]]:
            position, *values = carried
            with self.indices.scope({index.name: position}):
                after = body(values)
                self._poll(op, position, extent, len(values))
            again = (position + 1).compare("ne", self.indices.value(extent))
            return again & after[0] if is_while else again, [position + 1, *after]

        def run() -> list[Value]:
            if index.high > 0:
                first = [self.builder.constant(0), *initial]
                return self.builder.repeat(first, step, self._holds_tile(op))[1:]
            with self.indices.scope({index.name: 0}):
                return list(body(list(initial)))

        starts = self.indices.holds(extent - 1)
        if starts is False:
            return list(initial)
        conditions = [*([] if starts is True else [starts]), *initial[:is_while]]
        condition = conjunction(c for c in conditions if isinstance(c, Value))
        return self.builder.branch(condition, run, lambda: initial) if condition else run()

    def work_of(self, body: Block) -> Value | int:
        """The work of one trip of a loop, with all the copies and lanes that run side by side."""
        copies = math.prod(self._axes.values()) * (self._lanes.width if self._lanes else 1)
        return polling.work_of(body, self.indices) * copies

    def _poll(self, op: loop.ForOp, position: Value, trips: Size, carried: int) -> None:
        # A call would spill a register tile, whose loop ends as soon as its operands are read.
        if carried <= _MOST_SPILLED or not self._axes or op.mark != loop.Serial():
            work = self.work_of(op.body.block)
            self.unit.polls += polling.poll_in_loop(self.frame, position, trips, work)

    def _holds_tile(self, op: loop.ForOp) -> bool:
        """Whether a loop inside this one carries copies, which may want every register."""
        loops = (inner for inner in op.body.walk() if isinstance(inner, loop.ForOp))
        serial = (inner.body.block for inner in loops if inner.mark == loop.Serial())
        return any(self._dependences.get(argument) for body in serial for argument in body.args)

    def _copy(self, value: SSAValue) -> _Copy:
        bindings = self.indices.bindings
        return value, tuple([bindings[axis] for axis in self._dependences.get(value, ())])

    def _positions(self, axes: Iterable[str]) -> Iterator[None]:
        """Visit each copy. What only the inner axis shares stays live, so it is the shortest."""
        names = sorted(axes, key=lambda name: -self._axes[name])
        for position in product(*(range(self._axes[name]) for name in names)):
            self.indices.bindings.update(zip(names, position, strict=True))
            yield

    @contextmanager
    def _axis(self, name: str, copies: int) -> Iterator[Size]:
        self._axes[name] = copies
        with self.indices.scope({name: 0}):
            yield Symbol(name, 0, copies - 1).size if copies > 1 else 0
        del self._axes[name]

    def _apply(self, op: loop.ApplyOp) -> Value:
        name, operands = op.function.data, [self[operand] for operand in op.operands]
        dtype = scalar_dtype(op.operands[-1])
        if name == "convert":
            return casts.convert(operands[0], dtype, scalar_dtype(op.result))
        if name == "bitcast":
            return casts.bitcast(operands[0], scalar_dtype(op.result))
        if name == "pack":
            return dots.pack(scalar_dtype(op.result), *operands)
        if name in DOTS:
            return dots.apply_dot(DOTS[name], *operands)
        return functions.apply_function(name, dtype, *operands)

    def _let(self, op: loop.LetOp) -> None:
        self.indices.bindings[op.symbol.name] = self[op.value]
        if isinstance(op.value.owner, loop.IndexOp):
            low, high = sizes.interval(self.indices.refine(op.value.owner.size))
            self.indices.learn(Symbol(op.symbol.name, max(low, op.symbol.low), high))

    def _lane_values(self, size: Size) -> Value:
        uniform, varying, _, element = split(self.indices.refine(size), self._lanes)
        shared = self.indices.value(uniform)
        if varying == 0:
            return shared
        return self.indices.value(varying, self._lanes, element).resize("i64") + shared

    def _active_lanes(self) -> Value | None:
        truths = [self.indices.holds(margin, self._lanes) for margin in self._tail]
        return conjunction(truth for truth in truths if isinstance(truth, Value))

    def _bounded(self, op: loop.BoundedOp) -> Value:
        value = self[op.value]
        outside = value.compare("uge", self._lane_values(sizes.maximum(op.bound.data[0], 0)))
        self._fail_where(outside, op, value)
        # A load by an index from further out would be hoisted above the check.
        return value if value.depth == self.builder.depth else outside.select(0, value)

    def _fail_where(self, wrong: Value, op: loop.BoundedOp | loop.AssertOp, value: Value) -> None:
        active = self._active_lanes() if wrong.lanes else None
        failing = wrong & active if active else wrong

        def fail() -> None:
            culprit = failing.select(value, 0).across("umax") if failing.lanes else value
            self.unit.report(self.frame, op, op.message.data, culprit)
            self.finish()
            self.builder.leave()

        self.builder.branch(failing.across("or").intrinsic("expect", 0), fail)

    def _access(self, op: loop.AccessOp) -> AccessCopy:
        address, refine = self.unit.address(op), self.indices.refine
        return AccessCopy(
            self.indices,
            self[address.buffer],
            casts.stored_element(memory.buffer_type(address.buffer).dtype),
            refine(address.offset),
            self[address.displacement] if address.displacement else None,
            tuple(map(refine, address.guard)),
            self._lanes,
            self._tail,
            address.buffer in self._unchanging,
        )

    def _load(self, op: loop.LoadOp) -> None:
        access, dtype = self._access(op), scalar_dtype(op.result)
        across = self._transposed_axis(op, access)
        if across is None:
            self[op.result] = casts.from_stored(access.load(), dtype)
        elif self.indices.bindings[across.symbol.name] == 0:
            for position, column in enumerate(access.load_transposed(across)):
                with self.indices.scope({across.symbol.name: position}):
                    self[op.result] = casts.from_stored(column, dtype)

    def _transposed_axis(self, op: loop.LoadOp, access: AccessCopy) -> Lanes | None:
        """An unrolled index, as long as the vector, in which a strided load is contiguous."""
        if not self._lanes or access.displacement:
            return None
        width = self._lanes.width
        for name in self._dependences[op]:
            if name == self._vector_index or self._axes[name] != width:
                continue
            across = Lanes(Symbol(name, 0, width - 1), width)
            is_strided = split(access.offset, self._lanes).stride not in (0, 1)
            if is_strided and split(access.offset, across).stride == 1:
                return None if _follows_store(op) else across
        return None

    def _store(self, op: loop.StoreOp) -> None:
        access, source = self._access(op), op.operands[0]
        name = self._interleaved_axis(op, access)
        if name is None:
            access.store(casts.to_stored(self[source]), is_streaming=op.streaming is not None)
        elif self.indices.bindings[name] == self._axes[name] - 1:
            with self.indices.scope({}):
                values = [casts.to_stored(self[source]) for _ in self._positions([name])]
            with self.indices.scope({name: 0}):
                access.store_interleaved(values)

    def _interleaved_axis(self, op: loop.StoreOp, access: AccessCopy) -> str | None:
        """An unrolled index whose stores fill the gaps between the lanes."""
        if not self._lanes or access.displacement or not isinstance(op.next_op, loop.YieldOp):
            return None
        stride = split(access.offset, self._lanes).stride
        for name in self._dependences[op]:
            if name != self._vector_index and self._axes[name] == stride != 1:
                index = Symbol(name, 0, self._axes[name] - 1)
                fills = sizes.stride(access.offset, index) == 1
                if fills and index not in sizes.symbols(*access.guard):
                    return name
        return None

    def _if(self, op: loop.IfOp) -> None:
        def emit_branch(block: Block) -> list[Value]:
            with self.indices.scope({}), self.indices.keeping_meanings():
                return [self[value] for value in self.emit_block(block)]

        branches = (partial(emit_branch, region.block) for region in op.regions)
        chosen = self.builder.branch(self[op.condition], *branches)
        for result, value in zip(op.chosen, chosen, strict=True):
            self[result] = value

    def _for(self, op: loop.ForOp) -> None:
        name, extent, mark = op.index.name, self.indices.refine(op.extent), op.mark
        if isinstance(mark, loop.Parallel):
            self._parallel(op, extent, mark)
        elif isinstance(mark, loop.Vector):
            self._vector(op, extent, mark)
        elif is_side_by_side(op):
            if int(extent) > 0:
                with self._axis(name, int(extent)) as index, self.indices.meaning(name, index):
                    self.emit_block(op.body.block)
        else:
            carried = self._initial(op)
            if isinstance(mark, loop.Unrolled):
                for position in range(int(extent)):
                    carried = self._iterate(op, position, carried)
            else:
                counter = sizes.index_below(name, extent)
                carried = self._serial(op, counter, extent, counter.size, carried)
            for result, argument in zip(op.final, op.body.block.args, strict=True):
                for _ in self._positions(self._dependences[argument]):
                    self[result] = carried[self._copy(argument)]

    def _copies(self, op: loop.ForOp, sources: Sequence[SSAValue]) -> _Carried:
        """Every copy of the loop's carried values, taken from `sources`."""
        carried = {}
        for argument, source in zip(op.body.block.args, sources, strict=True):
            axes = self._dependences[argument]
            width = self._lanes.width if self._lanes and self._vector_index in axes else 0
            for _ in self._positions(axes):
                carried[self._copy(argument)] = self[source].spread(width)
        return carried

    def _initial(self, op: loop.ForOp) -> _Carried:
        return self._copies(op, op.initial)

    def _iterate(self, op: loop.ForOp, index: Size, carried: _Carried) -> _Carried:
        self._values.update(carried)
        with self.indices.meaning(op.index.name, index):
            after = self._copies(op, self.emit_block(op.body.block))
        if isinstance(op.mark, loop.Vector) and self._tail:
            for argument in op.body.block.args:
                for _ in self._positions(self._dependences[argument]):
                    if active := self._active_lanes():
                        copy = self._copy(argument)
                        after[copy] = active.select(after[copy], carried[copy])
        return carried | after

    def _serial(
        self, op: loop.ForOp, counter: Symbol, trips: Size, index: Size, carried: _Carried
    ) -> _Carried:
        def body(values: list[Value]) -> Sequence[Value]:
            return list(self._iterate(op, index, dict(zip(carried, values, strict=True))).values())

        final = self.count(op, counter, trips, list(carried.values()), body)
        return dict(zip(carried, final, strict=True))

    def _vector(self, op: loop.ForOp, extent: Size, mark: loop.Vector) -> None:
        name, width, extent = op.index.name, mark.lanes, sizes.maximum(extent, 0)
        most = sizes.interval(extent)[1]
        copies = mark.copies if most >= width * mark.copies else max(-int(-most // width), 1)
        lane = Symbol(f"{name} lane", 0, width - 1)
        self._vector_index, self._lanes = name, Lanes(lane, width)

        def run(start: Size, trips: Size, counter: Symbol, copies: int, masked: bool) -> _Carried:
            with self._axis(name, copies) as copy:
                trip = counter.size if counter.high else 0
                index = start + (trip * copies + copy) * width + lane.size
                self._tail = (extent - 1 - index,) if masked else ()
                return self._serial(op, counter, trips, index, carried)

        with self._axis(name, copies):
            carried = self._initial(op)
        whole = extent // (width * copies)
        carried = run(0, whole, sizes.index_below(f"{name} trip", whole), copies, False)
        done = whole * width * copies
        vectors = sizes.ceildiv(extent - done, width)
        masked = sizes.exact_quotient(extent - done, width) is None
        if not isinstance(vectors, int):
            carried = run(done, vectors, Symbol(f"{name} rest", 0, copies - 1), 1, masked)
        elif vectors:
            carried = run(done, 1, Symbol(f"{name} rest", 0, 0), vectors, masked)
        self._vector_index, self._lanes, self._tail = "", None, ()

        for result, argument in zip(op.final, op.body.block.args, strict=True):
            assert mark.combiner
            for _ in self._positions(self._dependences[result]):
                with self._axis(name, copies):
                    parts = [carried[self._copy(argument)] for _ in self._positions([name])]
                self[result] = functions.combine(mark.combiner, scalar_dtype(result), parts)

    def _parallel(self, op: loop.ForOp, extent: Size, mark: loop.Parallel) -> None:
        """Move the body to a function that runs a range of iterations, for the pool to call."""
        builder, indices, name = self.builder, self.indices, op.index.name
        used = dict.fromkeys(operand for inner in op.walk() for operand in inner.operands)
        outer = {self._copy(v): self[v] for v in used if not op.is_ancestor(v.owner)}
        shared = [self.frame, *outer.values(), *indices.bindings.values()]
        captured = [v for v in dict.fromkeys(shared) if isinstance(v, Value) and v.number is None]
        task, polls = builder.fresh_name("task"), self.unit.polls
        with builder.function(task, ["ptr", "i64", "i64", "i64"]) as (context, start, stop, worker):
            inner = {
                value: builder.load(context.offset("i64", slot), value.element)
                for slot, value in enumerate(captured)
            }
            frame, self.frame = self.frame, inner[self.frame]
            finish, self.finish = self.finish, lambda: None
            self._values.update({copy: inner.get(value, value) for copy, value in outer.items()})
            bindings = {
                k: inner.get(v, v) if isinstance(v, Value) else v
                for k, v in indices.bindings.items()
            }

            def step(carried: list[Value]) -> tuple[Value, Sequence[Value]]:
                (position,) = carried
                with indices.scope({**bindings, name: position, mark.worker: worker}):
                    self._iterate(op, sizes.index_below(name, extent).size, {})
                    self._poll(op, position, extent, 0)
                return (position + 1).compare("ne", stop), [position + 1]

            with indices.meaning(mark.worker, Symbol(mark.worker, 0, mark.workers - 1).size):
                builder.repeat([start], step, self._holds_tile(op))
        self.frame, self.finish = frame, finish
        self._values.update(outer)
        self.unit.workers = max(self.unit.workers, mark.workers)
        run_in_parallel(frame, task, captured, indices.value(extent), mark.workers)
        is_last = isinstance(op.next_op, ReturnOp)
        if self.unit.polls > polls and not is_last:
            # What follows must not read what an interrupted loop has left unwritten.
            error = builder.load(frame.offset("i64", FrameSlot.ERROR), "i64")
            builder.branch(error.compare("eq", INTERRUPTED), builder.leave)


def _follows_store(load: loop.LoadOp) -> bool:
    op = load.prev_op
    while op and not (isinstance(op, loop.StoreOp) and op.address.buffer is load.address.buffer):
        op = op.prev_op
    return op is not None
