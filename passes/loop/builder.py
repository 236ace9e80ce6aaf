"""Writing the loop IR of one kernel."""

from collections import ChainMap
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from itertools import count

from xdsl.dialects.builtin import LocationAttr, UnknownLoc
from xdsl.ir import Block, Operation, Region, SSAValue

from torchsmelt.dialects import loop
from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.arrays import CACHE_LINE
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.scalar_types import scalar_type
from torchsmelt.dialects.core.sizes import Size, Symbol, index_below
from torchsmelt.dialects.core.target import Target
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.expressions import Expression
from torchsmelt.dialects.kernel.stages import Stage
from torchsmelt.dialects.memory import BufferType
from torchsmelt.passes.kernel.axes import at_most, round_up

TASKS_PER_WORKER = 16
"""Enough that a worker who falls behind can be relieved."""
_CYCLES_PER_TASK = 4000
"""Less work than this does not repay handing it to another thread."""

_STRIDE = 4

SERIAL = loop.Serial()
_NOWHERE = UnknownLoc()


class LoopBuilder:
    """Appends ops to a kernel's body, whose arguments are `tensors` and then any scratch."""

    def __init__(
        self, tensors: Sequence[ex.Slot], target: Target, threads: int, location: LocationAttr
    ) -> None:
        self.target = target
        self.threads = threads
        """How many threads a loop opened here may use."""
        self.is_fused = False
        self.streamed: Container[ex.TensorRef] = ()
        """The tensors whose stores go past the caches."""
        self.body = Block(arg_types=[tensor.type for tensor in tensors])
        self.scratch_types: list[BufferType] = []
        pairs = zip(tensors, self.body.args, strict=True)
        self._buffers: dict[ex.TensorRef, SSAValue] = dict(pairs)
        self._location = location
        self._block = self.body
        self._values: ChainMap[Expression, SSAValue] = ChainMap()
        self._numbers = count()
        self._workers = 1
        self._worker: Size = 0

    def add(self, op: Operation, location: LocationAttr = _NOWHERE) -> Operation:
        op.location = self._location if location == _NOWHERE else location
        self._block.add_op(op)
        return op

    def scratch(self, shape: Sequence[Size], dtype: DType) -> Callable[..., ex.Element]:
        """Memory of the current worker's own, as a function from indices to its element."""
        length = round_up(sizes.product(shape), CACHE_LINE // dtype.itemsize)
        type = BufferType.of((self._workers, length), dtype)
        slot = ex.Slot(f"scratch{next(self._numbers)}", type)
        self._buffers[slot] = self.body.insert_arg(slot.type, len(self.body.args))
        self.scratch_types.append(slot.type)
        worker = self._worker
        return lambda *indices: ex.element(slot, (worker, ex.flat_offset(indices, shape)))

    @contextmanager
    def over(self, extent: Size, mark: loop.Mark = SERIAL) -> Iterator[Size]:
        if extent == 1:
            yield 0
            return
        index, block = index_below(f"n{next(self._numbers)}", extent), Block()
        with self._inside(block):
            yield index.size
            self.add(loop.YieldOp.of())
        self.add(loop.ForOp.of(index.name, extent, mark, Region(block)))

    @contextmanager
    def over_all(self, extents: Sequence[Size]) -> Iterator[list[Size]]:
        with ExitStack() as stack:
            yield [stack.enter_context(self.over(extent)) for extent in extents]

    def branch(
        self, condition: Expression, then: Callable[[], None], otherwise: Callable[[], None]
    ) -> None:
        truth, blocks = self.value(condition), (Block(), Block())
        for block, emit in zip(blocks, (then, otherwise), strict=True):
            with self._inside(block):
                emit()
                self.add(loop.YieldOp.of())
        self.add(loop.IfOp.of(truth, Region(blocks[0]), Region(blocks[1]), ()))

    def fold(
        self,
        extent: Size,
        initial: Sequence[SSAValue],
        step: Callable[..., Sequence[SSAValue]],
        mark: loop.Mark = SERIAL,
    ) -> Sequence[SSAValue]:
        """A loop that carries values: `step(index, *carried)` gives the next ones."""
        if extent == 1 and mark == SERIAL:
            return step(0, *initial)
        types = [value.type for value in initial]
        index, block = index_below(f"n{next(self._numbers)}", extent), Block(arg_types=types)
        with self._inside(block):
            self.add(loop.YieldOp.of(*step(index.size, *block.args)))
        repeat = loop.ForOp.of(index.name, extent, mark, Region(block), initial, types)
        return self.add(repeat).results

    def fold_in_strides(
        self, extent: Size, initial: Sequence[SSAValue], step: Callable[..., Sequence[SSAValue]]
    ) -> Sequence[SSAValue]:
        """As `fold`, for a step so short that the counting would show: a trip takes several."""

        def several(start: Size, count: int, *carried: SSAValue) -> Sequence[SSAValue]:
            for offset in range(count):
                with self.own_values():
                    carried = tuple(step(start + offset, *carried))
            return carried

        count = 1 if self.target.is_scalar or at_most(extent, 16 * _STRIDE) else _STRIDE
        carried = self.fold(extent // count, initial, lambda n, *xs: several(n * count, count, *xs))
        if (rest := extent % count) == 0:
            return carried
        return self.fold(rest, carried, lambda n, *xs: several(extent - rest + n, 1, *xs))

    def fold_all(
        self,
        extents: Sequence[Size],
        indices: list[Size],
        total: SSAValue,
        step: Callable[[list[Size], SSAValue], SSAValue],
    ) -> SSAValue:
        """Nested loops that carry a value, over the extents that `indices` has not yet covered."""
        if not (rest := extents[len(indices) :]):
            return step(indices, total)

        def inner(index: Size, carried: SSAValue) -> list[SSAValue]:
            return [self.fold_all(extents, [*indices, index], carried, step)]

        return self.fold(rest[0], [total], inner)[0]

    def is_worth_sharing(self, cycles: Size) -> bool:
        return self.threads > 1 and not at_most(cycles, 2 * _CYCLES_PER_TASK)

    @contextmanager
    def share_out(self, extents: Sequence[Size], cycles: Size) -> Iterator[Sequence[Size]]:
        """Independent iterations, divided among the threads if `cycles` of work repay that."""
        items = sizes.product(extents)
        if at_most(items, 1) or not self.is_worth_sharing(cycles):
            with self.over_all(extents) as indices:
                yield indices
            return
        if self.target.is_scalar:
            with self._in_parallel(items) as item:
                yield self._named_indices(item, extents)
            return
        threads = self.threads
        affordable = sizes.maximum(cycles // _CYCLES_PER_TASK, 1)
        if isinstance(affordable, int) and affordable > threads:
            affordable -= affordable % threads
        tasks = sizes.minimum(items, threads * TASKS_PER_WORKER, affordable)
        tasks, items = self.named(tasks), self.named(items)
        with self._in_parallel(tasks) as task:
            start, length = self.part_of(items, 1, task, tasks)
            with self.over(length) as item:
                yield self._named_indices(self.named(start + item), extents)

    @contextmanager
    def _in_parallel(self, tasks: Size) -> Iterator[Size]:
        threads = self.threads
        with self.over(tasks, loop.Parallel(threads, "worker")) as task, self.on_one_thread():
            if tasks != 1:
                self._workers, self._worker = threads, index_below("worker", threads).size
            yield task
            self._workers, self._worker = 1, 0

    def _named_indices(self, item: Size, extents: Sequence[Size]) -> list[Size]:
        place = ex.unflatten(item, extents)
        return [self.named(index, below) for index, below in zip(place, extents, strict=True)]

    @contextmanager
    def on_one_thread(self) -> Iterator[None]:
        threads, self.threads = self.threads, 1
        yield
        self.threads = threads

    def part_of(self, length: Size, unit: int, part: Size, parts: Size) -> tuple[Size, Size]:
        """The start and length of one of some even parts, all but the last in whole units."""
        units = sizes.ceildiv(length, unit)
        if parts in (0, 1):
            return 0, length
        first, after = (units * number // parts for number in (part, part + 1))
        start = self.named(first, units) * unit
        if sizes.exact_quotient(length, unit) is not None:
            return start, self.named(after - first) * unit
        return start, self.named(sizes.minimum(after * unit, length) - start)

    def named(self, size: Size, below: Size | None = None) -> Size:
        """A name for a size that is not negative, if it is too involved to repeat."""
        if all(isinstance(atom, Symbol) for atom in sizes.atoms(size)):
            return size
        name = self._let(self.add(loop.IndexOp.of(size)).results[0])
        if below is not None:
            return index_below(name, below).size
        return sizes.symbol(name, 0, sizes.interval(size)[1])

    def named_value(self, value: SSAValue, most: Size) -> Size:
        """An si64 between zero and `most`, as a size."""
        return sizes.symbol(self._let(value), 0, sizes.interval(most)[1])

    def _let(self, value: SSAValue) -> str:
        name = f"n{next(self._numbers)}"
        self.add(loop.LetOp.of(name, value))
        return name

    @contextmanager
    def _inside(self, block: Block) -> Iterator[None]:
        outer = self._block, self._values
        self._block, self._values = block, self._values.new_child()
        yield
        self._block, self._values = outer

    def own_values(self) -> AbstractContextManager[None]:
        """What is loaded within this is not reused after it, when the memory may have changed."""
        return self._inside(self._block)

    def define(self, node: Expression, value: SSAValue) -> None:
        self._values[node] = value

    def value(self, node: Expression) -> SSAValue:
        """Emit `node`, unless an enclosing block already has it."""
        if (known := self._values.get(node)) is not None:
            return known
        match node:
            case ex.Constant():
                op = self.add(loop.ScalarConstantOp.of(node.number, node.dtype))
            case ex.Index():
                op = self.add(loop.IndexOp.of(node.size))
            case ex.After(effect=ex.Prefetch(tensor=tensor, offset=offset)):
                self.prefetch(tensor, offset)
                return self.value(node.value)
            case ex.After():
                self.value(node.effect)
                return self.value(node.value)
            case ex.Apply():
                arguments = [self.value(argument) for argument in node.arguments]
                op = self.add(loop.ApplyOp.of(node.function, arguments, scalar_type(node.dtype)))
            case ex.Bounded():
                checked = loop.BoundedOp.of(self.value(node.value), node.bound, node.message)
                op = self.add(checked, node.location)
            case ex.Assertion():
                self.define(node, condition := self.value(node.condition))
                self.add(loop.AssertOp.of(condition, node.message), node.location)
                return condition
            case _:
                assert isinstance(node, ex.Element)
                op = self.add(loop.LoadOp.of(self.address(node)))
        self.define(node, op.results[0])
        return op.results[0]

    def apply(self, function: str, *arguments: SSAValue, dtype: DType | None = None) -> SSAValue:
        type = scalar_type(dtype) if dtype else arguments[-1].type
        return self.add(loop.ApplyOp.of(function, arguments, type)).results[0]

    def address(self, node: ex.Element) -> loop.Address:
        displacement = self.value(node.displacement) if node.displacement else None
        return loop.Address(self._buffers[node.tensor], node.offset, displacement, node.guard)

    def prefetch(self, tensor: ex.TensorRef, offset: Size) -> None:
        self.add(loop.PrefetchOp.of(loop.Address(self._buffers[tensor], offset)))

    def store(self, target: ex.Element, value: SSAValue) -> None:
        self.add(loop.StoreOp.of(self.address(target), value, target.tensor in self.streamed))

    def make_stores(self, stage: Stage) -> None:
        for target, value in stage.stores:
            self.store(target, self.value(value))
