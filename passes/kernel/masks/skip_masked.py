"""The `kernel-skip-masked` pass."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Self

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from torchsmelt.dialects.core import scalars
from torchsmelt.dialects.core.sizes import Symbol, index_below
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.expressions import Expression, apply
from torchsmelt.dialects.kernel.ops import ComputeOp
from torchsmelt.dialects.kernel.stages import (
    LENGTH,
    START,
    Axes,
    Span,
    Stage,
    Store,
    extent,
    indices_of,
    shape_of,
)
from torchsmelt.dialects.memory import BufferType
from torchsmelt.passes.kernel.axes import at_most
from torchsmelt.passes.kernel.chains import Chain
from torchsmelt.passes.kernel.editing import plain_stage
from torchsmelt.passes.kernel.masks.conditions import (
    Exclusion,
    Known,
    exclusions,
    is_low,
    stands_out,
)
from torchsmelt.passes.kernel.masks.searching import (
    may_apply_mask,
    searched_exclusions,
    stored_limit,
)

_MOST_COLUMNS_KEPT = 32
"""So few are two or three vectors, of which none could be left out."""


@dataclass(frozen=True)
class SkipMaskedPass(ModulePass):
    """Join the kernels around a masked softmax, and give them only the columns that are not masked.

    The limits follow from comparisons of the column's index or, in long rows, from a search of the
    mask. A block in which a row has no score that stands out from the masked ones is done in full.
    """

    name = "kernel-skip-masked"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for masked in masked_chains(op):
            if not masked.chain.entangled:
                masked.fuse()


def masked_chains(module: ModuleOp) -> Iterator["MaskedChain"]:
    """The module may be changed between one and the next."""
    for op in [op for op in module.walk() if isinstance(op, ComputeOp)]:
        if op.parent and (masked := MaskedChain.starting_at(op)):
            yield masked


def masked_columns(stage: Stage) -> list[Exclusion]:
    """The ranges of a stage's last axis in which its result is masked."""
    if not stage.axes or at_most(extent(stage.axes[-1]), _MOST_COLUMNS_KEPT):
        return []
    value = stage.stores[0].value
    return exclusions(value, stage.axes[-1]) if value.dtype.is_floating_point else []


@dataclass
class MaskedChain:
    """A chain whose results are the same without the columns that a mask excludes."""

    chain: Chain
    excluded: Sequence[Exclusion]
    provisos: dict[ComputeOp, list[Expression]]
    """What each row must meet for that, in terms of the axes of the kernel that relies on it."""

    @classmethod
    def starting_at(cls, op: ComputeOp) -> Self | None:
        is_positional = bool(masked_columns(op.body.stages[0]))
        if not (is_positional or may_apply_mask(op)) or not (stage := plain_stage(op)):
            return None
        excluded = masked_columns(stage) if is_positional else searched_exclusions(stage)
        if not excluded or not (chain := Chain.around(op)) or chain.columns[op] != stage.axes[-1]:
            return None
        made = {result for member in chain.stages for result in member.results}
        if any(load.tensor in made for load in ex.elements(*(x.limit for x in excluded))):
            return None
        if chain.sums and not chain.repays_summing:
            return None
        masked = cls(chain, excluded, {})
        return masked if all(map(masked._is_needless, masked.excluded)) else None

    def _is_needless(self, exclusion: Exclusion) -> bool:
        """Follow the values in the excluded columns, up to the reductions that they leave as is."""
        chain, tails = self.chain, dict[ex.TensorRef, float]()
        for op, stage in chain.stages.items():
            if (column := chain.columns.get(op)) is None:
                continue
            if any(_is_check_along(node, column) for node in stage.nodes):
                return False
            ((target, value),), total = stage.stores, stage.reduction
            given: dict[Expression, float] = {
                x: tails[x.tensor] for x in stage.loads if x.tensor in tails
            }
            is_matrix = target.tensor in chain.matrices
            body = value if is_matrix or not total else total.body
            known = exclusion.known if op is chain.seed else Known(body, column, given)
            provisos = self.provisos.setdefault(op, [])
            provisos += known.provisos
            if is_matrix:
                tails |= {} if known.result is None else {target.tensor: known.result}
            elif total is None or known.result is None:
                return False
            elif known.result != scalars.identity(total.combiner, total.dtype):
                is_peak = value is total and total.combiner == "maximum"
                if op in chain.entangled or not is_peak or not is_low(known.result):
                    return False
                provisos.append(stands_out(target, known.result))
            if not all(_is_of_rows(proviso, chain.rows[op]) for proviso in provisos):
                return False
        return True

    def fuse(self) -> None:
        chain, rows = self.chain, self.chain.rows[self.chain.seed]
        stored = partial(stored_limit, chain.seed, chain.stages[chain.seed])
        limits = [[stored(x.limit) for x in self.excluded if x.side == side] for side in (-1, 1)]
        first = _combined("maximum", limits[0] or [ex.index_value(0)])
        end = _combined("minimum", limits[1] or [ex.index_value(chain.shape[-1])])
        provisos = {
            ex.substitute(proviso, dict(zip(chain.rows[op], indices_of(rows), strict=True))): op
            for op, own in self.provisos.items()
            for proviso in own
        }
        suffices = _combined("and", list(provisos) or [ex.holds(())])
        bounds, verdict = (
            _row_stage(rows, first=first, end=end),
            _row_stage(rows, suffices=suffices),
        )
        whole = chain.fused_stages().items()
        stages = [bounds, *(_in_span(stage, chain.columns.get(op)) for op, stage in whole)]
        read = {load.tensor for load in verdict.loads}
        ready = max((n for n, s in enumerate(stages) if not read.isdisjoint(s.written)), default=0)
        stages.insert(ready + 1, verdict)
        # A block that begins again must not have added to any total.
        stages[: ready + 2] = sorted(stages[: ready + 2], key=lambda stage: bool(stage.ordered))
        tensors = [*bounds.written, *verdict.written]
        chain.fuse(stages, Span(tensors[0], tensors[1], tensors[2], chain.shape[-1]))


def _is_check_along(node: Expression, column: Symbol) -> bool:
    return isinstance(node, ex.Bounded | ex.Assertion) and column in node.symbols


def _is_of_rows(value: Expression, rows: Axes) -> bool:
    axes = {symbol for symbol in value.symbols if symbol.extent is not None}
    return axes <= set(rows) and not any(isinstance(node, ex.Reduce) for node in ex.walk(value))


def _combined(function: str, values: Sequence[Expression]) -> Expression:
    return reduce(partial(apply, function), values)


def _row_stage(rows: Axes, **values: Expression) -> Stage:
    slots = [ex.Slot(name, BufferType.of(shape_of(rows), x.dtype)) for name, x in values.items()]
    targets = (ex.element(slot, indices_of(rows)) for slot in slots)
    return Stage(rows, tuple(map(Store, targets, values.values())))


def _in_span(stage: Stage, column: Symbol | None) -> Stage:
    if column is None:
        return stage
    inner = index_below("inner", LENGTH.size)
    axes, reduced = (
        tuple(inner if a == column else a for a in x) for x in (stage.axes, stage.reduced)
    )
    return stage.reindexed({column: START.size + inner.size}, axes, reduced)
