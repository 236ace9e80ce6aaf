"""Cutting a row where its guards change, so that most of it runs without masks or choices."""

from collections.abc import Iterator
from itertools import pairwise

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.sizes import Call, Size, Symbol, index_below
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.expressions import Expression
from torchsmelt.dialects.kernel.stages import Stage, extent
from torchsmelt.passes.kernel.axes import estimate, round_up

_MOST_SEGMENTS = 4


def segments(stage: Stage, axis: Symbol, step: int) -> list[Stage]:
    """Stages that together make the stores of `stage`, each over one range of `axis`.

    Where a tensor is made of pieces, the cuts are theirs. Under a sliding window they leave
    whole steps of the vector loop between two edges.
    """
    cuts = _in_order({0, *_turning_points(stage, axis), extent(axis)}, extent(axis))
    if len(cuts) <= 2:
        return [stage]
    if len(cuts) > _MOST_SEGMENTS + 1 or not any(map(condition_of, stage.nodes)):
        start, end = max(pairwise(cuts), key=lambda ends: estimate(ends[1] - ends[0]))
        start = round_up(start, step)
        end = start + (end - start) // step * step
        if (end - start >= (0 if stage.reduced else 2 * step)) is not True:
            return [stage]
        cuts = list(dict.fromkeys((0, start, end, extent(axis))))
    return [_segment(stage, axis, start, end) for start, end in pairwise(cuts)]


def with_guards_by_row(stage: Stage) -> Stage:
    """A guard that is the same all along the last axis, as after a reshape, ceases to name it."""
    if not stage.axes or not isinstance(length := extent(stage.axes[-1]), int) or length < 2:
        return stage

    def coarse(margin: Size) -> Size:
        is_named = stage.axes[-1] in sizes.symbols(margin)
        is_same = is_named and stage.axes[-1] not in sizes.symbols(margin // length)
        return margin // length if is_same else margin

    def by_row(node: Expression) -> Expression:
        if isinstance(node, ex.Element) and node.guard:
            return ex.element(node.tensor, node.indices, node.displacement, map(coarse, node.guard))
        if (guard := condition_of(node)) and (new := tuple(map(coarse, guard))) != guard:
            return ex.apply("where", ex.holds(new), *node.operands[1:])
        return node

    return stage.rewritten(by_row) if any(load.guard for load in stage.loads) else stage


def condition_of(node: Expression) -> ex.Guard:
    """The guard by which a node chooses, if it is such a choice."""
    match node:
        case ex.Apply(function="where", arguments=(ex.Apply(function="ge") as test, _, _)):
            margin, zero = map(ex.size_in, test.arguments)
            if margin is not None and zero == 0:
                atom = sizes.as_atom(margin)
                return (
                    atom.arguments
                    if isinstance(atom, Call) and atom.function == "min"
                    else (margin,)
                )
    return ()


def _turning_points(stage: Stage, axis: Symbol) -> Iterator[Size]:
    """Where a guard starts or ceases to hold, for the first or the last term of a reduction."""
    ends = dict.fromkeys(stage.reduced, 0), {k: extent(k) - 1 for k in stage.reduced}
    for node in stage.nodes:
        for margin in node.guard if isinstance(node, ex.Element) else condition_of(node):
            step = sizes.stride(margin, axis)
            if isinstance(step, int) and step:
                for end in ends:
                    first = sizes.substitute(margin - axis.size * step, end)
                    if sizes.symbols(first).isdisjoint(stage.axes):
                        yield -(first // step) if step > 0 else first // -step + 1


def _in_order(points: set[Size], length: Size) -> list[Size]:
    """Those that are sure to lie in the row, each after the one before."""
    found: list[Size] = [0]
    for point in sorted(points - {0, length}, key=lambda point: (estimate(point), str(point))):
        if sizes.all_of(point >= found[-1], point <= length) is True:
            found.append(point)
    return [*found, length]


def _segment(stage: Stage, axis: Symbol, start: Size, end: Size) -> Stage:
    own = index_below(axis.name, end - start)
    axes = tuple(own if each == axis else each for each in stage.axes)
    moved = stage.reindexed({axis: start + own.size}, axes)
    targets = set(moved.targets)
    return moved.rewritten(lambda node: node if node in targets else _decided(node))


def _decided(node: Expression) -> Expression:
    is_load = isinstance(node, ex.Element)
    guard = node.guard if isinstance(node, ex.Element) else condition_of(node)
    if not guard:
        return node
    fails = any(sizes.nonnegative(margin) is False for margin in guard)
    if is_load:
        return ex.constant(0, node.dtype) if fails else node
    _, inside, outside = node.operands
    if fails or not (rest := ex.undecided(guard)):
        return outside if fails else inside
    return ex.apply("where", ex.holds(rest), inside, outside)
