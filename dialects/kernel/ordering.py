"""The built-in bodies that sort, select, number distinct keys, shuffle, and search a mask.

Their keys are int32 or int64, to which a kernel has mapped any other dtype, and the order is stable
and ascending. An index is made unsigned where that spares numba the test for a negative one.
"""

import math
from collections.abc import Mapping

import numpy as np

from torchsmelt.dialects.core.arrays import Array
from torchsmelt.dialects.kernel.algorithms import Algorithm, interrupted

FEW_KEYS = 48
"""Up to this many keys, comparing each with every other is faster than a radix sort."""

_BLOCK = 128
"""Short rows are sorted this many at a time, one in each lane."""

_DIGIT_BITS = 11
_LONG_ROW = 1 << 16
_MOST_HASH_BITS = 16
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


def sort_rows(keys: Array, order: Array) -> None:
    """For each row, the positions that sort it."""
    length = keys.shape[1]
    if length <= FEW_KEYS:
        sort_short_rows(keys, order)
        return
    spare, counts = np.empty(length, np.int64), np.empty(1 << _DIGIT_BITS, np.int64)
    for row in range(len(keys)):
        if _is_due(row, length) and interrupted():
            return
        _sort(keys[row], order[row], spare, counts)


def select_ranks(keys: Array, ranks: Array, found: Array) -> None:
    """For each row, the positions that sorting it would put at these places, clamped to the row.

    Only the keys that may lie from the least rank to the greatest are sorted.
    """
    length, wanted = keys.shape[1], ranks.shape[1]
    values, counts = np.empty(length, keys.dtype), np.empty(1 << _DIGIT_BITS, np.int64)
    work = np.empty((3, length), np.int64)
    places, order, spare = work[0], work[1], work[2]
    for row in range(len(keys) if wanted else 0):
        if _is_due(row, length) and interrupted():
            return
        least, most = length - 1, 0
        for j in range(wanted):
            least, most = min(least, ranks[row, j]), max(most, ranks[row, j])
        least, most = max(least, 0), min(most, length - 1)
        count, below = _gather_least(keys[row], most + 1, values, places, order, spare), 0
        while count > FEW_KEYS and 2 * (most - least) < count:
            before = count
            count, dropped = _narrow(values[:count], places, least - below, most - below, counts)
            below += dropped
            if count > before - before // 8:
                break
        _sort(values[:count], order, spare, counts)
        for j in range(wanted):
            found[row, j] = places[order[min(max(ranks[row, j], least), most) - below]]


def sort_short_rows(keys: Array, order: Array) -> None:
    """A key's place is the count of those before it, which needs no branch."""
    length = keys.shape[1]
    values, ranks = np.empty((length, _BLOCK), keys.dtype), np.empty((length, _BLOCK), keys.dtype)
    for start in range(0, len(keys), _BLOCK):
        if _is_due(start // _BLOCK + 1, _BLOCK * length) and interrupted():
            return
        rows = min(_BLOCK, len(keys) - start)
        for i in range(length):
            for row in range(rows):
                values[i, row], ranks[i, row] = keys[np.uint64(start + row), i], i
            for j in range(i):
                for row in range(rows):
                    is_swapped = values[i, row] < values[j, row]
                    ranks[i, row] -= is_swapped
                    ranks[j, row] += is_swapped
        for row in range(rows):
            for i in range(length):
                order[np.uint64(start + row), np.uint32(ranks[i, row])] = i


def select_short_ranks(keys: Array, ranks: Array, found: Array) -> None:
    length, wanted = keys.shape[1], ranks.shape[1]
    orders = np.empty((_BLOCK, length), np.int64)
    for start in range(0, len(keys) if wanted else 0, _BLOCK):
        if _is_due(start // _BLOCK + 1, _BLOCK * length) and interrupted():
            return
        sort_short_rows(keys[start : start + _BLOCK], orders)
        for row in range(start, min(start + _BLOCK, len(keys))):
            for j in range(wanted):
                found[row, j] = orders[row - start, min(max(ranks[row, j], 0), length - 1)]


def number_distinct(keys: Array, numbers: Array) -> None:
    """For each key, how many distinct keys are less. If they are few, only those are sorted."""
    values = np.empty(len(keys), keys.dtype)
    count = _gather_distinct(keys, values, numbers)
    is_whole = count < 0
    if is_whole:
        count = len(keys)
        for i in range(count):
            values[i] = keys[i]
    order, spare = np.empty(count, np.int64), np.empty(count, np.int64)
    _sort(values[:count], order, spare, np.empty(1 << _DIGIT_BITS, np.int64))
    if count == 0 or interrupted():
        return
    ranks, number, previous = numbers if is_whole else spare, 0, values[order[0]]
    for i in range(count):
        place = np.uint64(order[i])
        number += values[place] != previous
        ranks[place], previous = number, values[place]
    for i in range(0 if is_whole else len(keys)):
        numbers[i] = spare[np.uint64(numbers[i])]


def shuffle(draws: Array, order: Array) -> None:
    """Fisher and Yates's permutation, for draws that are uniform in [0, 1)."""
    for i in range(len(draws)):
        if _is_due(i + 1, 1) and interrupted():
            return
        other = min(np.uint64(np.int64(draws[i] * (i + 1))), np.uint64(i))
        order[i] = order[other]
        order[other] = i


def argsort(keys: Array, descending: bool, positions: Array) -> None:
    """For stored text, whose keys have any dtype. NaN is the largest."""
    for row in range(len(keys)):
        if interrupted():
            return
        # Reading a row backwards, and its order backwards, gives a stable descending sort.
        order = np.argsort(keys[row, :: -1 if descending else 1], kind="mergesort")
        for i in range(len(order)):
            positions[row, i] = len(order) - 1 - order[-1 - i] if descending else order[i]


def _is_due(row: int, length: int) -> bool:
    """Whether about a long row's worth of keys has passed since `interrupted` was last asked."""
    return row * length % _LONG_ROW < length


def _bit_length(number: int) -> int:
    """It may be one too many past 2**53."""
    return math.frexp(number)[1]


def _varying_bits(values: Array) -> tuple[np.uint64, int, int]:
    """The least value, and the range of the bits in which the others' excess over it may be set."""
    least = most = first = values[0]
    differences = np.int64(0)
    for i in range(len(values)):
        least, most = min(least, values[i]), max(most, values[i])
        differences |= np.int64(values[i] ^ first)
    base, unsigned = np.uint64(least), np.uint64(differences)
    lowest = unsigned & (np.uint64(0) - unsigned)
    end = min(math.frexp(float(np.uint64(most) - base))[1], 64)
    return base, max(math.frexp(float(lowest))[1] - 1, 0), end


def _sort(values: Array, order: Array, spare: Array, counts: Array) -> None:
    """Three digits tell most keys apart. Only if many are left unsorted are all digits used."""
    length = len(values)
    if length <= FEW_KEYS:
        for i in range(length):
            counts[i] = 0
        for i in range(length):
            key, less = values[i], np.int32(0)
            for j in range(length):
                less = np.int32(less + (values[j] < key))
            order[less + counts[less]] = i
            counts[less] += 1
        return
    base, start, end = _varying_bits(values)
    place_bits = _bit_length(length)
    width = min((place_bits + 16) // 3, _DIGIT_BITS)
    step = min(3 * width, 63 - place_bits)
    first = bit = max(start, end - step)
    while True:
        # A word holds some bits of a key, above its position.
        bits, shift, place_mask = min(step, end - bit), np.uint64(bit), (1 << place_bits) - 1
        passes = -(-bits // width)
        # Each pass moves the words to the other array, and the last must move them to `order`.
        words, other = (spare, order) if passes % 2 else (order, spare)
        if bit == first:
            for i in range(length):
                words[i] = np.int64((np.uint64(values[i]) - base) >> shift) << place_bits | i
        else:
            for i in range(length):
                place = order[i] & place_mask
                high = np.int64((np.uint64(values[place]) - base) >> shift)
                words[i] = high << place_bits | place
        for number in range(passes):
            digit_bits = -(-bits // passes)
            _sort_by_digit(
                words[:length], other, place_bits + number * digit_bits, digit_bits, counts
            )
            words, other = other, words
        bit += step
        if bit < end:
            continue
        if first == start or _mend_ties(values, order, place_bits):
            break
        first = bit = start
    for i in range(length):
        order[i] &= place_mask


def _sort_by_digit(source: Array, target: Array, shift: int, bits: int, counts: Array) -> None:
    """One pass of a radix sort. If it is interrupted, it still leaves every word in `target`."""
    mask, total = (1 << bits) - 1, 0
    if len(source) > _LONG_ROW and interrupted():
        for i in range(len(source)):
            target[i] = source[i]
        return
    for digit in range(mask + 1):
        counts[digit] = 0
    for i in range(len(source)):
        counts[np.uint64(source[i] >> shift & mask)] += 1
    for digit in range(mask + 1):
        counts[digit], total = total, total + counts[digit]
    for i in range(len(source)):
        word = source[i]
        place = counts[np.uint64(word >> shift & mask)]
        counts[np.uint64(word >> shift & mask)], target[np.uint64(place)] = place + 1, word


def _mend_ties(values: Array, words: Array, place_bits: int) -> bool:
    """An insertion sort among words that agree above their positions. It gives up if it is slow."""
    moves_left, mask = 4 * len(values), (1 << place_bits) - 1
    for i in range(1, len(values)):
        word, j = words[i], i
        if (word ^ words[np.uint64(i - 1)]) >> place_bits == 0:
            while j and values[word & mask] < values[words[j - 1] & mask]:
                words[j] = words[j - 1]
                j -= 1
            words[j] = word
            moves_left -= i - j
            if moves_left < 0:
                return False
    return True


def _fold_minima(source: Array, minima: Array) -> None:
    """The least of each group of keys whose positions are equal modulo the count of groups."""
    count = len(minima)
    for j in range(count):
        minima[j] = source[j]
    for start in range(count, len(source), count):
        for j in range(min(count, len(source) - start)):
            minima[j] = min(minima[j], source[np.uint64(start + j)])


def _gather_least(
    row: Array, wanted: int, values: Array, places: Array, reaching: Array, passing: Array
) -> int:
    """Copy out, in order, some keys among which are the `wanted` least. Give their count.

    The last two arrays are for the groups whose least key is at most a limit, and is less.
    """
    length = len(row)
    if 6 * wanted > length:
        for i in range(length):
            values[i], places[i] = row[i], i
        return length
    groups = min(int(math.sqrt(2.0 * wanted * length)) // 32 * 32 + 32, length - wanted)
    _fold_minima(row, values[:groups])
    _fold_minima(values[:groups], values[groups : groups + wanted])
    limit, reached, passed, count = values[groups], 0, 0, 0
    for j in range(wanted):
        limit = max(limit, values[groups + j])
    for group in range(groups):
        reaching[np.uint64(reached)] = passing[np.uint64(passed)] = group
        reached, passed = reached + (values[group] <= limit), passed + (values[group] < limit)
    for start in range(0, length, groups):
        # Once there are enough, no later key that only equals the limit can be wanted.
        searched = reaching[:reached] if count < wanted else passing[:passed]
        for group in searched:
            place = start + group
            if place >= length:
                break
            values[np.uint64(count)] = key = row[np.uint64(place)]
            places[np.uint64(count)] = place
            count += key <= limit
    return count


def _narrow(values: Array, places: Array, least: int, most: int, counts: Array) -> tuple[int, int]:
    """Keep the keys whose first digit is from that of rank `least` to that of rank `most`.

    Gives the count of those, and of the keys below them.
    """
    base, _, end = _varying_bits(values)
    width = min(_bit_length(len(values)) - 1, _DIGIT_BITS)
    shift = np.uint64(max(end - width, 0))
    for digit in range(1 << width):
        counts[digit] = 0
    for i in range(len(values)):
        counts[(np.uint64(values[i]) - base) >> shift] += 1
    first = below = kept = 0
    while below + counts[first] <= least:
        below, first = below + counts[first], first + 1
    last, through = first, below + counts[first]
    while through <= most:
        last, through = last + 1, through + counts[last + 1]
    for i in range(len(values)):
        key = values[i]
        values[np.uint64(kept)], places[np.uint64(kept)] = key, places[i]
        past_first = ((np.uint64(key) - base) >> shift) - np.uint64(first)
        kept += int(past_first <= np.uint64(last - first))
    return kept, below


def _gather_distinct(keys: Array, values: Array, numbers: Array) -> int:
    """Copy out the distinct keys, with each key's position among them, through a hash table.

    Gives their count, or -1 as soon as they prove too many, or collide too often.
    """
    bits = min(max(_bit_length(len(keys)) - 1, 2), _MOST_HASH_BITS)
    table, shift = np.zeros(1 << bits, np.uint16), np.uint64(64 - bits)
    count, probes_left = 0, len(keys)
    for i in range(len(keys)):
        slot = np.uint64(keys[i]) * _GOLDEN_RATIO >> shift
        while table[slot] and values[np.uint64(table[slot] - 1)] != keys[i]:
            slot, probes_left = (slot + np.uint64(1)) & np.uint64(len(table) - 1), probes_left - 1
        if not table[slot]:
            values[count], table[slot], count = keys[i], count + 1, count + 1
        if 8 * count > len(table) or probes_left < 0:
            return -1
        numbers[i] = table[slot] - 1
    return count


def find_true(mask: Array, found: Array) -> None:
    """The first positions at which `mask` is true, and then -1. False ones pass in eights."""
    flags, count = mask.view(np.uint8), 0
    words = flags[: len(flags) // 8 * 8].view(np.uint64)
    for word in range(len(words) + 1):
        if _is_due(word + 1, 1) and interrupted():
            return
        if word < len(words) and not words[np.uint64(word)]:
            continue
        if word < len(words) and count + 8 <= len(found):
            # Each is written, and a false one is written over, which needs no branch.
            for lane in range(8):
                found[np.uint64(count)] = word * 8 + lane
                count += flags[np.uint64(word * 8 + lane)] != 0
            continue
        for position in range(word * 8, min(word * 8 + 8, len(flags))):
            if flags[position] and count < len(found):
                found[count] = position
                count += 1
    for rest in range(count, len(found)):
        found[rest] = -1


_FOR_SHORT_ROWS = sort_short_rows, select_short_ranks
"""They serve alone where rows are known to have few keys, and compile sooner."""

_OTHERS = number_distinct, shuffle, find_true, argsort

BUILT_IN: Mapping[str, Algorithm] = {
    body.__name__: body for body in (sort_rows, select_ranks, *_FOR_SHORT_ROWS, *_OTHERS)
}

HELPERS: tuple[Algorithm, ...] = (
    *(_is_due, _bit_length, _varying_bits, _sort, _sort_by_digit, _mend_ties),
    *(_fold_minima, _gather_least, _narrow, _gather_distinct, sort_short_rows),
)
"""What the bodies call, which numba must be told that it may compile."""
