"""Fusion: deciding which nodes are stored, and which are computed inside their readers.

A node is inlined if that repeats no work, or next to none. So a chain of elementwise ops becomes
one stage, also across reshapes, and becomes the epilogue of the reduction that starts it.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from torchsmelt.dialects.core import sizes
from torchsmelt.passes.kernel.axes import estimate
from torchsmelt.passes.kernel.building.graph import Node, ReadPattern, Role

_CHEAP = 5
_DEEPEST = 60
"""Bounds the size of a stage, and the recursion that builds it."""

_BARS_REDUCTIONS = frozenset({ReadPattern.IN_A_LOOP, ReadPattern.GUARDED, ReadPattern.REPEATED})
_REREAD = (ReadPattern.REPEATED, ReadPattern.FROM_MEMORY)
_INLINED = (Role.FREE, Role.MAP)


class _Use(NamedTuple):
    """One evaluation of a node: by which stage, and through which changes of index."""

    root: Node
    stage: Hashable
    path: tuple[tuple[Node, int], ...]
    accesses: frozenset[ReadPattern]


def nodes_to_store(nodes: Sequence[Node], fuse: bool) -> list[Node]:
    """Of `nodes`, which are in dependency order, those that need memory or have effects."""
    costs = _inlined_costs(nodes)
    uses: defaultdict[Node, set[_Use]] = defaultdict(set)
    depths: defaultdict[Node, int] = defaultdict(int)
    reducing: set[Hashable] = set()
    stored = []
    rescues, heavy = _Rescues(nodes), _heavy_nodes(nodes)
    for node in reversed(nodes):
        own = uses.pop(node, set())
        if not own and node.role is not Role.EFFECT:
            continue
        is_free = node.role is Role.FREE
        may_inline = is_free or (fuse and _may_inline(node, own, costs[node], reducing))
        if node.role is Role.SCAN:
            may_inline = may_inline and _may_host_scan(node, next(iter(own)), heavy)
        is_stored = not may_inline or depths[node] > _DEEPEST or rescues.is_needed(node, own)
        if is_stored:
            stored.append(node)
        elif node.role in (Role.REDUCTION, Role.SCAN):
            reducing.update(use.stage for use in own)
        for position, (operand, access) in enumerate(node.edges):
            inherited = own
            if is_stored:
                stage = (node, position) if node.has_a_stage_per_operand else node
                inherited = {_Use(node, stage, (), frozenset())}
                access = ReadPattern.SAME if node.has_a_stage_per_operand else access
            accesses = {access}
            if operand.place.block is not node.place.block:
                accesses.add(ReadPattern.FROM_MEMORY)
            step = () if access is ReadPattern.SAME else ((node, position),)
            uses[operand].update(
                _Use(use.root, use.stage, use.path + step, use.accesses | accesses)
                for use in inherited
            )
            depths[operand] = max(depths[operand], 1 if is_stored else depths[node] + 1)
    return stored[::-1]


class _Rescues:
    """Finds the nodes that, if inlined, would read a tensor after it has been updated.

    The update would then have to work on a copy, so such a node is stored if it is smaller.
    """

    def __init__(self, nodes: Sequence[Node]) -> None:
        self._times = times = {node: time for time, node in enumerate(nodes)}
        live, updates = set[Node](), dict[Node, Node]()
        for node in reversed(nodes):
            if node in live or node.role is Role.EFFECT:
                live.update(edge.node for edge in node.edges)
                if node.overwrites and not node.overwrites.is_weight:
                    updates.setdefault(node.overwrites, node)
        self._next: dict[Node, Node] = {}
        """For each node, the first update after it of something that it reads."""
        for node in nodes if updates else ():
            read = () if node.role in (Role.STORED, Role.EFFECT) else node.edges
            found = (updates.get(node), *(self._next.get(edge.node) for edge in read))
            if later := [update for update in found if update and times[update] > times[node]]:
                self._next[node] = min(later, key=times.__getitem__)

    def is_needed(self, node: Node, uses: set[_Use]) -> bool:
        update = self._next.get(node)
        if update is None or all(self._times[use.root] <= self._times[update] for use in uses):
            return False
        own, whole = (estimate(sizes.product(x.shape)) for x in (node, update))
        return own < whole or (own == whole and node.role is not Role.FREE)


def _may_inline(node: Node, uses: set[_Use], cost: float, reducing: set[Hashable]) -> bool:
    accesses = frozenset().union(*(use.accesses for use in uses))
    if node.role in (Role.STORED, Role.EFFECT) or ReadPattern.FROM_MEMORY in accesses:
        return False
    if node.is_weight and not all(use.root.is_weight for use in uses):
        return False
    use, *others = uses
    if node.role is Role.MAP:
        return cost <= _CHEAP or not (others or ReadPattern.REPEATED in accesses)
    if node.role is Role.SCAN:
        return not others and use.stage not in reducing
    # A product is fast only in the layout that it chooses.
    is_forced = use.root.is_row_major and _is_permuted(use) and not node.suits_any_layout
    return not (others or is_forced or use.stage in reducing or accesses & _BARS_REDUCTIONS)


def _may_host_scan(scan: Node, use: _Use, heavy: set[Node]) -> bool:
    """Whether the stage visits the scan's elements in order, and can do without lanes."""
    root, is_vector = use.root, len(scan.shape) == 1
    in_order = {ReadPattern.SAME, *[ReadPattern.RESHAPED, ReadPattern.IN_A_LOOP] * is_vector}
    is_map = root.role in (Role.MAP, Role.STORED, Role.FREE) and root.store is None
    return use.accesses <= in_order and is_map and root not in heavy


def _heavy_nodes(nodes: Sequence[Node]) -> set[Node]:
    """Those whose stage may hold a costly function, such as `exp`."""
    heavy: set[Node] = set()
    for node in nodes:
        is_function = node.cost > 1 and all(edge.access is ReadPattern.SAME for edge in node.edges)
        inlined = (x for x, access in node.edges if access not in _REREAD and x.role in _INLINED)
        if is_function or not heavy.isdisjoint(inlined):
            heavy.add(node)
    return heavy


def _is_permuted(use: _Use) -> bool:
    """Whether the stage sees the node's dims in another order. Permutations may cancel."""
    order: tuple[int, ...] = ()
    for node, _ in use.path:
        if node.permutation:
            order = tuple(node.permutation[dim] for dim in order or range(len(node.shape)))
        elif order:
            return True
        if list(order) == sorted(order):
            order = ()
    return bool(order)


def _inlined_costs(nodes: Sequence[Node]) -> dict[Node, float]:
    """What each node would cost if it took in all that it could: a reduction is beyond price.

    What is broadcast, as a scale or a constant is, costs next to nothing for each element.
    """
    costs: dict[Node, float] = {}
    for node in nodes:
        if node.role is Role.REDUCTION:
            costs[node] = math.inf
        elif node.role in (Role.SCAN, Role.STORED, Role.EFFECT):
            costs[node] = 1
        else:
            costs[node] = node.cost * (node.role is Role.MAP)
            for operand, access in node.edges:
                if access is not ReadPattern.REPEATED:
                    is_stored = access is ReadPattern.FROM_MEMORY and costs[operand] > _CHEAP
                    costs[node] += 1 if is_stored else costs[operand]
    return costs
