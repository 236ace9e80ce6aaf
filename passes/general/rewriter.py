"""The driver that applies rewrites until none matches."""

from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from typing import TypeAlias, cast

from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Block, Operation, OpResult, SSAValue
from xdsl.rewriter import InsertPoint
from xdsl.traits import IsolatedFromAbove

from torchsmelt.dialects.core.limits import MAX_REWRITE_DEPTH
from torchsmelt.dialects.diagnostics import error_at
from torchsmelt.dialects.torch import TensorLiteral, op_name
from torchsmelt.passes.general.builder import Builder, ValueLike, can_cast, erase, insert, ops_in
from torchsmelt.passes.general.effects import is_dead
from torchsmelt.passes.general.watching import RewriteAttempt, rewrite_watcher

Rewrite: TypeAlias = "Callable[[Operation, Rewriter], Sequence[ValueLike] | None]"
"""Gives a replacement for each of an op's results, or None to keep the op."""

_History: TypeAlias = "tuple[int, tuple[Rewrite, ...]]"
"""How many rewrites in a row have led to an op, and the latest of them."""

_NO_HISTORY: _History = (0, ())
_REMEMBERED = 8
_CONSTANTS = ("torch.constant.", "torch.vtensor.literal")


class Rewriter(Builder):
    """The worklist driver, and the builder that each rewrite gets. It inserts before the op."""

    def __init__(
        self,
        root: Operation,
        rewrites_for: Callable[[str], Sequence[Rewrite]],
        pure_names: Container[str] = (),
    ) -> None:
        super().__init__(root)
        self._root = root
        self._rewrites_for = rewrites_for
        self._pure_names = pure_names
        self._pending: dict[Operation, None] = {}
        self._histories: dict[Operation, _History] = {}
        self._history = _NO_HISTORY
        self._has_new_constants = True
        self._has_edited = False
        self._watcher = rewrite_watcher.get()

    def run(self) -> None:
        """Rewrite and drop dead code until nothing changes, and gather equal constants."""
        self.revisit(reversed(ops_in(self._root)))
        while self._pending or self._has_new_constants:
            if self._has_new_constants:
                self._has_new_constants = False
                self._gather_constants()
            while self._pending:
                op, _ = self._pending.popitem()
                if op.parent is not None:
                    self._visit(op)

    def insert(self, op: Operation) -> Sequence[SSAValue]:
        self._has_new_constants |= op.name.startswith(_CONSTANTS)
        self._touch(op)
        return super().insert(op)

    def set_operands(self, op: Operation, operands: Sequence[SSAValue]) -> None:
        self._revisit_producers(op)
        op.operands = operands
        self._has_edited = True
        self._touch(op)

    def replace_uses(self, old: SSAValue, new: SSAValue) -> None:
        self.revisit(use.operation for use in old.uses)
        old.replace_all_uses_with(new)
        self._has_edited = True

    def erase(self, op: Operation) -> None:
        inner_ops = list(op.walk()) if op.regions else [op]
        for inner in inner_ops:
            self._revisit_producers(inner)
        self._revisit_control(op)
        erase(op)
        self._has_edited = True

    def revisit(self, ops: Iterable[Operation]) -> None:
        for op in ops:
            self._pending[op] = None

    def _visit(self, op: Operation) -> None:
        if is_dead(op, self._pure_names):
            self.erase(op)
            return
        depth, latest = self._histories.get(op, _NO_HISTORY)
        if depth > MAX_REWRITE_DEPTH:
            names = ", ".join(sorted(set(map(_name, latest))))
            raise error_at(op, f"rewriting is in a cycle after {depth} steps, by {names}")
        for rewrite in self._rewrites_for(op_name(op)):
            self._history = depth + 1, (*latest[-_REMEMBERED:], rewrite)
            self.move_to(op)
            self._has_edited = False
            replacements = rewrite(op, self)
            is_replaced = replacements is not None and self._replace(op, replacements, rewrite)
            if self._watcher:
                name = f"the rewrite {_name(rewrite)}"
                self._watcher(RewriteAttempt(name, op, self._has_edited, self.made))
            if is_replaced:
                return
        if not op.results and op.next_op is None:
            self._revisit_control(op)

    def _replace(self, op: Operation, replacements: Sequence[ValueLike], rewrite: Rewrite) -> bool:
        if not isinstance(replacements, Sequence) or len(replacements) != len(op.results):
            message = f"the rewrite {_name(rewrite)} must give a list of {len(op.results)} values"
            raise error_at(op, message)
        values: list[tuple[SSAValue, SSAValue]] = []
        for result, replacement in zip(op.results, replacements, strict=True):
            if result.first_use is not None:
                is_list = isinstance(replacement, list)
                values.append((result, self.value(replacement, result.type if is_list else None)))
        if any(new.owner is op or not can_cast(new.type, old.type) for old, new in values):
            return False
        for old, new in values:
            self.replace_uses(old, self.value(new, old.type))
        self.erase(op)
        return True

    def _touch(self, op: Operation) -> None:
        self._histories[op] = self._history
        self._pending[op] = None

    def _revisit_producers(self, op: Operation) -> None:
        self.revisit(operand.op for operand in op.operands if isinstance(operand, OpResult))

    def _revisit_control(self, op: Operation) -> None:
        """A branch or loop may be simpler once the end of its body has changed."""
        parent = op.parent_op()
        if parent is not None and parent is not self._root:
            self._pending[parent] = None

    def _gather_constants(self) -> None:
        """Keep one of each constant, at the top of its function, in the order that MLIR gives."""
        pools: dict[Block, dict[Hashable, Operation]] = {}
        homes: dict[Block, Block] = {}
        gathered: set[Operation | None] = {None}
        for op in [op for op in ops_in(self._root) if op.name.startswith(_CONSTANTS)]:
            block = cast(Block, op.parent)
            home = homes.get(block) or homes.setdefault(block, _home_of(block))
            first = pools.setdefault(home, {}).setdefault(_constant_key(op), op)
            if first is not op:
                self.replace_uses(op.results[0], first.results[0])
                erase(op)
                continue
            if block is not home or op.prev_op not in gathered:
                insert(op, InsertPoint.at_start(home))
            gathered.add(op)


def _home_of(block: Block) -> Block:
    """The entry block of the innermost region that cannot see the values around it."""
    owner = cast(Operation, block.parent_op())
    if owner.parent is None or owner.has_trait(IsolatedFromAbove):
        return block.parent.blocks[0] if block.parent else block
    return _home_of(owner.parent)


def _constant_key(op: Operation) -> Hashable:
    held = op.properties.get("value")
    if type(held) is IntegerAttr:
        return op.name, held.value.data
    if type(held) is TensorLiteral and held.key is not None:
        return id(held), op.results[0].type
    return op.name, held, op.results[0].type


def _name(rewrite: Rewrite) -> str:
    return f"`{getattr(rewrite, '__name__', rewrite)}`"
