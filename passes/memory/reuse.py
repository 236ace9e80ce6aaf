"""In-place reuse: let a kernel write its result over an input that dies there."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from operator import attrgetter

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from torchsmelt.dialects.core.sizes import Symbol, symbols
from torchsmelt.dialects.loop import CheckOp, ForOp, IfOp, LaunchOp, LetOp, LoopCallOp
from torchsmelt.dialects.memory import AllocOp, BufferType, CopyOp, buffer_type
from torchsmelt.passes.general.builder import erase, insert, keep_results, replace, terminator
from torchsmelt.passes.memory import host
from torchsmelt.passes.memory.accesses import Access, Accesses, Effect, Extent, root_of
from torchsmelt.passes.memory.lower_views import lower_views, view_as

_POSITION = attrgetter("position")


@dataclass(frozen=True)
class ReusePass(ModulePass):
    """Compute in place wherever no value that is still needed is lost.

    A copy of a dying buffer becomes that buffer. A buffer that is made only to be copied is made
    where it is wanted: in an argument, in state, or in a slice of a concatenation. A kernel's
    output takes the storage of a dying input that its `overwrites` lists. A buffer that a loop
    carries stays in one place if it keeps its type, and so does one that a branch may update.
    This runs after `memory-ownership`.
    """

    name = "memory-reuse"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in host.host_functions(op):
            entry = function.body.block
            for inner in list(function.walk(region_first=True)):
                if isinstance(inner, ForOp):
                    _carry_in_place(inner)
                elif isinstance(inner, IfOp):
                    _choose_in_place(inner)
            for block in list(host.blocks_in(entry)):
                known = host.argument_symbols(function) if block is entry else frozenset()
                _Reuse(block, known).run()
            lower_views(function)


class _Reuse(Accesses):
    def __init__(self, block: Block, known: frozenset[Symbol]) -> None:
        super().__init__(block)
        self._known = known
        # These bind symbols or test them, so a buffer whose sizes use them must not move above.
        self._barriers = [
            position
            for position, op in enumerate(self.ops)
            if isinstance(op, CheckOp | LetOp | IfOp | ForOp)
            or (isinstance(op, LoopCallOp) and op.results)
        ]

    def run(self) -> None:
        copies = [op for op in self.ops if isinstance(op, CopyOp)]
        for copy in copies:
            if not self._drop_if_idle(copy):
                self._inherit(copy, copy.target, copy.source)
                self._drop_if_idle(copy)
        for copy in reversed(copies):
            if copy.parent and not self._drop_if_idle(copy):
                self._make_in_target(copy)
                self._drop_if_idle(copy)
        for launch in self.ops:
            if isinstance(launch, LaunchOp):
                for output, input in _overwrites(launch):
                    self._inherit(launch, launch.operands[output], launch.operands[input])

    def _drop_if_idle(self, copy: CopyOp) -> bool:
        source = Extent.of(copy.source)
        if source != Extent.of(copy.target):
            return False
        self.to[source.root] = [access for access in self.to[source.root] if access.op is not copy]
        erase(copy)
        return True

    def _inherit(self, op: Operation, heir: SSAValue, dying: SSAValue) -> None:
        """Merge two buffers of this block, if `op` is where one ends and the other begins."""
        new, old = Extent.of(heir), Extent.of(dying)
        if new.root is old.root or new.nbytes != old.nbytes or not old.is_whole:
            return
        if not self._is_whole_alloc(new) or not self.owns(old.root):
            return
        start = self.to[new.root][0]
        if start.op is not op or self.to[old.root][-1].op is not op:
            return
        if self._is_untouched(old, start, start.position):
            if self._defined_at(old.root) < self._defined_at(new.root):
                self._redirect(new.root, old)
            elif self._is_whole_alloc(old):
                self._redirect(old.root, new)

    def _make_in_target(self, copy: CopyOp) -> None:
        source, target = Extent.of(copy.source), Extent.of(copy.target)
        if source.root is target.root or not self._is_whole_alloc(source):
            return
        position, uses = self.positions[copy], self.to[source.root]
        if any(use.effect is not Effect.READ for use in uses if use.position > position):
            return
        if any(target.offset % self._alignment(use) != 0 for use in uses):
            return
        later = self._between(target.root, position + 1, uses[-1].position)
        if any(use.effect is not Effect.READ and use.extent.may_overlap(target) for use in later):
            return
        # A move ends the life of the target, while the source would still be read.
        if any(use.effect is Effect.MOVE for use in later):
            return
        undisturbed = uses[0].op is not copy and self._is_untouched(target, uses[0], position - 1)
        if undisturbed and self._make_available(target, source.root):
            self._redirect(source.root, target)

    def _is_untouched(self, extent: Extent, start: Access, last: int) -> bool:
        """Whether a buffer that begins at `start` could lie in `extent` up to position `last`."""
        return not any(
            use.extent.may_overlap(extent) and not self._hands_over(use, extent, start)
            for use in self._between(extent.root, start.position, last)
        )

    def _hands_over(self, use: Access, extent: Extent, start: Access) -> bool:
        """Whether `use` is an input that the first write of a new buffer may overwrite."""
        op = start.op
        if use.op is not op or op.parent is not self.block:
            return False
        if use.extent != extent or not start.extent.is_whole:
            return False
        if len(self._between(start.extent.root, start.position, start.position)) > 1:
            return False
        is_listed = isinstance(op, LaunchOp) and (start.operand, use.operand) in _overwrites(op)
        return is_listed or (isinstance(op, CopyOp) and start.effect is Effect.WRITE)

    def _make_available(self, extent: Extent, alloc: SSAValue) -> bool:
        """Move the root of `extent` above `alloc`, if it must be moved and can be."""
        start, root = self._defined_at(alloc), extent.root
        end = self.to[alloc][-1].position
        used = symbols(extent.offset, *buffer_type(root).shape)
        crossed = bisect_right(self._barriers, end) - bisect_left(self._barriers, start)
        is_all_of_outer = extent.is_whole and self._defined_at(root) < 0
        is_same_size = extent.nbytes == Extent.of(alloc).nbytes
        is_safe = used <= self._known or (is_all_of_outer and is_same_size)
        if crossed and not is_safe:
            return False
        if self._defined_at(root) < start:
            return True
        if not isinstance(root.owner, AllocOp) or not isinstance(alloc.owner, Operation):
            return False
        insert(root.owner, alloc.owner)
        self.positions[root.owner] = start
        return True

    def _redirect(self, alloc: SSAValue, extent: Extent) -> None:
        assert isinstance(alloc.owner, Operation)
        view = view_as(extent.root, buffer_type(alloc), extent.offset)
        replace(alloc.owner, insert(view, alloc.owner))
        uses, added = self.to[extent.root], self.to.pop(alloc)
        start = bisect_right(uses, added[0].position, key=_POSITION)
        uses[start:] = sorted(uses[start:] + added, key=_POSITION)

    def _between(self, root: SSAValue, first: int, last: int) -> list[Access]:
        uses = self.to[root]
        start = bisect_left(uses, first, key=_POSITION)
        return uses[start : bisect_right(uses, last, key=_POSITION)]

    def _defined_at(self, root: SSAValue) -> int:
        return self.positions.get(root.owner, -1) if isinstance(root.owner, Operation) else -1

    def _is_whole_alloc(self, extent: Extent) -> bool:
        return isinstance(extent.root.owner, AllocOp) and self.owns(extent.root) and extent.is_whole

    @staticmethod
    def _alignment(use: Access) -> int:
        return buffer_type(use.op.operands[use.operand]).dtype.itemsize


def _carry_in_place(repeat: ForOp) -> None:
    """Update the buffers that a loop starts with, instead of allocating new ones in each turn."""
    body, end = repeat.body.block, terminator(repeat)
    kept = []
    carried = list(zip(repeat.initial, body.args, end.operands, repeat.results, strict=True))
    for position, (first, now, following, last) in enumerate(carried):
        root = root_of(following)
        is_renewed = isinstance(root.owner, AllocOp) and now not in map(root_of, end.operands)
        keeps_type = first.type == now.type == following.type == last.type
        if not (isinstance(now.type, BufferType) and keeps_type and (is_renewed or root is now)):
            kept.append(position)
            continue
        if is_renewed:
            insert(CopyOp.of(following, first), end)
        now.replace_all_uses_with(first)
        last.replace_all_uses_with(first)
        body.erase_arg(now)
    repeat.operands = [repeat.operands[position] for position in kept]
    end.operands = [end.operands[position] for position in kept]
    keep_results(repeat, kept)


def _choose_in_place(branch: IfOp) -> None:
    """Where both sides start from a copy of one buffer, make one copy before the branch."""
    sides = [Accesses(region.block) for region in branch.regions]
    ends = [terminator(branch, side) for side in (0, 1)]
    kept = []
    for position, result in enumerate(branch.results):
        given = [end.operands[position] for end in ends]
        first, second = map(_copied_from, sides, given)
        uses = (use for side in sides for use in side.to[root_of(first or result)])
        is_update = first is second and all(use.effect is Effect.READ for use in uses)
        if not (first and is_update and all(x.type == result.type for x in (first, *given))):
            kept.append(position)
            continue
        (own,) = insert(AllocOp.of(buffer_type(first)), branch)
        insert(CopyOp.of(first, own), branch)
        for use in [use for use in first.uses if branch.is_ancestor(use.operation)]:
            use.operation.operands[use.index] = own
        for end, value in zip(ends, given, strict=True):
            insert(CopyOp.of(value, own), end)
        result.replace_all_uses_with(own)
        sides = [Accesses(region.block) for region in branch.regions]
    for end in ends:
        end.operands = [end.operands[position] for position in kept]
    keep_results(branch, kept)


def _copied_from(accesses: Accesses, buffer: SSAValue) -> SSAValue | None:
    """The buffer from outside the block that this one started as, through any number of copies."""
    position = len(accesses.ops)
    while isinstance(buffer.type, BufferType) and accesses.owns(root := root_of(buffer)):
        start = accesses.to[root][0]
        is_copy = isinstance(start.op, CopyOp) and start.effect is Effect.WRITE
        if not (is_copy and start.op.parent is accesses.block and start.position < position):
            return None
        buffer, position = start.op.operands[0], start.position
    is_outer = isinstance(buffer.type, BufferType) and buffer.owner not in accesses.positions
    return buffer if is_outer else None


def _overwrites(launch: LaunchOp) -> list[tuple[int, int]]:
    """The pairs of an output and an input that may be one buffer, as operand numbers."""
    inputs, outputs = range(len(launch.inputs)), range(len(launch.outputs))
    return [
        (len(inputs) + int(pair[0]), int(pair[1]))
        for pair in launch.overwrites
        if len(pair) == 2 and pair[0] in outputs and pair[1] in inputs
    ]
