"""The planner never lets two live buffers overlap, and stays near its lower bound."""

from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st

from torchsmelt.dialects.memory.placement import ArenaBlock, arena_bytes, peak_live_bytes, place

BLOCKS = st.lists(
    st.builds(
        lambda first, length, nbytes: ArenaBlock(first, first + length, nbytes),
        st.integers(0, 20),
        st.integers(0, 8),
        st.integers(0, 5000),
    ),
    max_size=30,
)


def assert_sound(placed):
    assert all(block.offset >= 0 and block.offset % 64 == 0 for block in placed)
    assert arena_bytes(placed) >= peak_live_bytes(placed)
    for a, b in combinations(placed, 2):
        if max(a.first, b.first) <= min(a.last, b.last):
            assert max(a.offset, b.offset) >= min(a.offset + a.nbytes, b.offset + b.nbytes)


@settings(derandomize=True, database=None, deadline=None)
@given(BLOCKS, BLOCKS)
def test_live_blocks_never_overlap_and_placed_ones_stay_put(static, dynamic):
    fixed = place(static)
    assert [block[:3] for block in fixed] == [block[:3] for block in static]
    assert_sound(fixed)
    placed = place(dynamic + fixed)
    assert placed[len(dynamic) :] == fixed
    assert_sound(placed)


def test_the_peak_counts_a_block_in_its_first_and_last_step():
    assert (
        peak_live_bytes([ArenaBlock(0, 1, 64), ArenaBlock(1, 2, 128), ArenaBlock(3, 3, 1)]) == 192
    )


def test_a_chain_that_defeats_largest_first_is_still_tight():
    sizes = [640, 576, 512, 640, 512, 576, 640]
    placed = place([ArenaBlock(step, step + 1, nbytes) for step, nbytes in enumerate(sizes)])
    assert arena_bytes(placed) == peak_live_bytes(placed) == 640 + 576


def test_thousands_of_blocks_that_are_live_together_are_stacked():
    fixed, *others = place([ArenaBlock(0, 0, 100, offset=64), *[ArenaBlock(0, 1, 64)] * 4000])
    assert fixed.offset == 64
    assert [block.offset for block in others] == list(range(192, 192 + 4000 * 64, 64))
