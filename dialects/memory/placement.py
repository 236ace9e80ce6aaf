"""Offsets in an arena, such that no two buffers that are live together overlap."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import NamedTuple

from torchsmelt.dialects.core.arrays import CACHE_LINE

_MOST_ATTEMPTS = 16

_EFFORT = 4_000_000
"""How many pairs of blocks that are live together all the attempts may look at."""


class ArenaBlock(NamedTuple):
    """A buffer that is live from step `first` to step `last`, both included."""

    first: int
    last: int
    nbytes: int
    offset: int | None = None

    @property
    def room(self) -> int:
        """The bytes that it takes up, given that every buffer starts on a cache line."""
        return -(-self.nbytes // CACHE_LINE) * CACHE_LINE


_ORDERS: tuple[Callable[[ArenaBlock], tuple[int, int]], ...] = (
    lambda block: (-block.nbytes, block.first),
    lambda block: (-block.nbytes * (block.last - block.first + 1), block.first),
    lambda block: (block.first - block.last, -block.nbytes),
    lambda block: (block.first, -block.nbytes),
)


def arena_bytes(blocks: Sequence[ArenaBlock]) -> int:
    return max(((block.offset or 0) + block.room for block in blocks), default=0)


def peak_live_bytes(blocks: Sequence[ArenaBlock]) -> int:
    """The most bytes that are live in one step. No arena can be smaller."""
    starts = [(block.first, block.room) for block in blocks]
    ends = [(block.last + 1, -block.room) for block in blocks]
    return max(accumulate(change for _, change in sorted(starts + ends)), default=0)


def place(blocks: Sequence[ArenaBlock], tolerance: float = 0.01) -> list[ArenaBlock]:
    """Give an offset to each block that has none.

    The best placement is NP-hard to find. This tries first fit in several orders, and again with
    the blocks that stuck out put first, until the arena is within `tolerance` of its lower bound.
    """
    rooms = [block.room for block in blocks]
    if (neighbours := _live_together(blocks)) is None:
        return _stacked(blocks)
    attempts = min(_EFFORT // max(sum(map(len, neighbours)) // 2, 1), _MOST_ATTEMPTS)
    good_enough = peak_live_bytes(blocks) * (1 + tolerance)
    unplaced = [index for index, block in enumerate(blocks) if block.offset is None]
    orders = [sorted(unplaced, key=lambda index: key(blocks[index])) for key in _ORDERS]
    best: list[ArenaBlock] | None = None
    for attempt in range(attempts):
        order = orders[attempt % len(orders)]
        offsets = _first_fit([block.offset for block in blocks], rooms, neighbours, order)
        pairs = zip(blocks, offsets, strict=True)
        placed = [ArenaBlock(*block[:3], offset) for block, offset in pairs]
        if best is None or arena_bytes(placed) < arena_bytes(best):
            best = placed
        if arena_bytes(best) <= good_enough:
            break
        sticking_out = {i for i in order if (offsets[i] or 0) + rooms[i] > good_enough}
        order.sort(key=sticking_out.__contains__, reverse=True)
    assert best is not None
    return best


def _stacked(blocks: Sequence[ArenaBlock]) -> list[ArenaBlock]:
    """With thousands of blocks live at once, reuse would cost much time and gain little."""
    top = arena_bytes([block for block in blocks if block.offset is not None])
    rooms = (block.room if block.offset is None else 0 for block in blocks)
    pairs = zip(blocks, accumulate(rooms, initial=top), strict=False)
    return [block._replace(offset=at) if block.offset is None else block for block, at in pairs]


def _live_together(blocks: Sequence[ArenaBlock]) -> list[list[int]] | None:
    """For each block, those that it must not overlap. None if they are too many to list."""
    pairs = 0
    neighbours: list[list[int]] = [[] for _ in blocks]
    live: list[int] = []
    for index in sorted(range(len(blocks)), key=lambda index: blocks[index].first):
        live = [other for other in live if blocks[other].last >= blocks[index].first]
        if (pairs := pairs + len(live)) > _EFFORT:
            return None
        neighbours[index] += live
        for other in live:
            neighbours[other].append(index)
        live.append(index)
    return neighbours


def _first_fit(
    offsets: list[int | None], rooms: list[int], neighbours: list[list[int]], order: list[int]
) -> list[int | None]:
    for index in order:
        taken = [(at, at + rooms[i]) for i in neighbours[index] if (at := offsets[i]) is not None]
        offset, room = 0, rooms[index]
        for start, end in sorted(taken):
            if offset + room <= start:
                break
            offset = max(offset, end)
        offsets[index] = offset
    return offsets
