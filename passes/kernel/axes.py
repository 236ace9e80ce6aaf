"""Splitting, merging and ordering a stage's axes, so that its offsets are linear and contiguous."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from itertools import pairwise

from torchsmelt.dialects.core import sizes
from torchsmelt.dialects.core.sizes import Call, Size, Symbol, index_below
from torchsmelt.dialects.kernel import expressions as ex
from torchsmelt.dialects.kernel.stages import Axes, Stage, extent, indices_of, shape_of, volume

TYPICAL_SIZE = 128
"""What cost models take a size to be when it is known only at run time."""


def estimate(size: Size) -> int:
    typical = {s: 0 if s.extent is not None else TYPICAL_SIZE for s in sizes.symbols(size)}
    try:
        return abs(int(sizes.substitute(size, typical)))
    except ZeroDivisionError:
        return TYPICAL_SIZE


def fewest(extents: Iterable[Size]) -> int:
    """The number of iterations that can be counted on: an unknown size may well be one."""
    return math.prod(int(max(sizes.interval(size)[0], 1)) for size in extents)


def at_most(size: Size, limit: int) -> bool:
    return sizes.interval(size)[1] <= limit


def round_up(size: Size, multiple: int) -> Size:
    return sizes.ceildiv(size, multiple) * multiple


def split_divided_axes(stage: Stage) -> tuple[Stage, dict[Symbol, Axes]]:
    """Split each axis that an index divides. Also tell what each original axis has become."""
    parts: dict[Symbol, Axes] = {axis: (axis,) for axis in stage.axes}
    while found := _divided_axis(stage):
        axis, pair = found

        def split(axes: Axes, axis: Symbol = axis, pair: Axes = pair) -> Axes:
            return tuple(part for a in axes for part in (pair if a == axis else (a,)))

        values = {axis: ex.flat_offset(indices_of(pair), shape_of(pair))}
        stage = stage.reindexed(values, split(stage.axes), split(stage.reduced))
        parts = {original: split(axes) for original, axes in parts.items()}
    return stage, parts


def _divided_axis(stage: Stage) -> tuple[Symbol, Axes] | None:
    candidates = {*stage.axes, *stage.reduced} - stage.ordered
    for atom in (a for node in stage.nodes for size in node.sizes for a in sizes.atoms(size)):
        if not isinstance(atom, Call) or atom.function != "floordiv":
            continue
        dividend, divisor = atom.arguments
        for axis in sorted(sizes.symbols(dividend) & candidates, key=lambda axis: axis.name):
            step = sizes.stride(dividend, axis)
            inner = sizes.exact_quotient(divisor, step) if step is not None else None
            if inner is None or inner == 1 or sizes.interval(inner)[0] < 0:
                continue
            if (outer := sizes.exact_quotient(extent(axis), inner)) is not None and outer != 1:
                pair = index_below(f"{axis.name}a", outer), index_below(f"{axis.name}b", inner)
                return axis, pair
    return None


def are_contiguous(outer: Symbol, inner: Symbol, arithmetic: Iterable[Size]) -> bool:
    """Whether all of `arithmetic` sees the two axes as one longer axis."""
    for size in arithmetic:
        if sizes.symbols(size).isdisjoint((outer, inner)):
            continue
        step = sizes.stride(size, inner)
        if step is None or sizes.stride(size, outer) != step * extent(inner):
            return False
    return True


def merge(stage: Stage, run: Axes) -> Stage:
    """Make one axis of neighbouring axes."""
    if len(run) < 2:
        return stage
    whole = index_below(run[-1].name + "m", volume(run))
    values = dict(zip(run, ex.unflatten(whole.size, shape_of(run)), strict=True))

    def merged(axes: Axes) -> Axes:
        return tuple(whole if a == run[-1] else a for a in axes if a not in run[:-1])

    axes = merged(stage.axes)
    reduced = merged(stage.reduced) if run[0] in stage.reduced else None
    result = stage.reindexed(values, axes, reduced)
    return replace(result, ordered=frozenset(merged(tuple(stage.ordered))))


def coalesce(stage: Stage, axes: Axes) -> Stage:
    """Merge the neighbours among `axes` that are contiguous in every access."""
    runs = [axes[:1]]
    for outer, inner in pairwise(axes):
        alike = (outer in stage.ordered) == (inner in stage.ordered)
        joins = alike and are_contiguous(outer, inner, stage.index_arithmetic)
        runs += [(*runs.pop(), inner)] if joins else [(inner,)]
    return reduce(merge, runs, stage)


def widest(loads: Sequence[ex.Element], axes: Axes) -> ex.Element | None:
    """The load that varies along most of the space of `axes`; of equals, the largest tensor's."""

    def reach(load: ex.Element) -> tuple[int, int]:
        varying = [axis for axis in axes if axis in load.symbols]
        return estimate(volume(varying)), estimate(ex.type_of(load.tensor).nbytes)

    return max(loads, key=reach, default=None)


def in_memory_order(axes: Axes, load: ex.Element | None) -> Axes:
    """`axes`, with those along which `load` varies sorted by falling stride."""
    steps = {axis: _typical_stride(load, axis) for axis in axes} if load else {}
    known = {axis: step for axis, step in steps.items() if step}
    ordered = iter(sorted(known, key=lambda axis: -known[axis]))
    return tuple(next(ordered) if axis in known else axis for axis in axes)


def is_outermost(axis: Symbol, stage: Stage, value: ex.Expression) -> bool:
    """Whether, of the stage's axes, this one takes the longest steps in the value's widest load."""
    axes = (*stage.axes, *stage.reduced)
    load = widest(ex.elements(value), axes)
    varying = tuple(each for each in axes if load and each in load.symbols)
    return in_memory_order(varying, load)[:1] == (axis,)


def widest_term(stage: Stage) -> ex.Element | None:
    """The widest of the loads that the stage reduces."""
    loads = ex.elements(stage.reduction) if stage.reduction else []
    return widest(loads, (*stage.axes, *stage.reduced))


def terms_lie_along(stage: Stage, axis: Symbol) -> bool:
    """Whether the stage is a reduction whose widest load is contiguous along `axis`."""
    load = widest_term(stage)
    return load is not None and sizes.stride(load.offset, axis) == 1


def reduces_along_columns(stage: Stage) -> bool:
    """Whether the stage is a reduction whose results lie side by side in its widest load."""
    return bool(stage.axes) and terms_lie_along(stage, stage.axes[-1])


def _typical_stride(load: ex.Element, axis: Symbol) -> int:
    """An index that is looked up or divided is taken to advance as the axis does."""
    varying = [
        sizes.product(atom.size for atom in atoms if axis not in atom.size.symbols) * coefficient
        for atoms, coefficient in sizes.terms(load.offset)
        if any(axis in atom.size.symbols for atom in atoms)
    ]
    for node in ex.walk(*load.operands):
        match node:
            case ex.Apply(
                function="mul", arguments=(ex.Bounded() as at, step) | (step, ex.Bounded() as at)
            ):
                if axis in at.symbols and (size := ex.size_in(step)) is not None:
                    varying.append(size)
    return max(map(estimate, varying), default=0)
