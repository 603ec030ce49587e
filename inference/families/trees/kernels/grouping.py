"""Sorting the tests into groups that split a cell's rows alike. The deeper the cell, the fewer groups it has.

A group's tests must have the same prior as well, in the cell and in each side. So they are of one column, or else each
is the only valid test of its own.
"""

import numpy as np

from epicurus.inference.algorithms.bit_sets import WORD_BITS
from epicurus.inference.algorithms.machine import inline, popcount, step

from .layout import INVALID, LONE, Groups, Packed
from .levels import EMPTY, GOLDEN

NO_BITS = np.uint64(0)
ALL_BITS = ~NO_BITS
BITS = np.uint64(WORD_BITS)

TURN = np.uint64(7)
LAST_TURN = 56
"""A word is rotated by 7 bits at a time, up to 56, in search of a place beside the rows already packed."""
CROWDED = 160
"""Words with p and q rows miss one another with a chance of about exp(-pq / 64). From this pq on, none is tried."""
UNSORTED = -2
"""The side of a valid test that has no group yet."""
HASH_SHIFT = np.uint64(40)
"""The high bits of a product are the well mixed ones."""


@inline
def _rotated(word: np.uint64, turn: np.uint64) -> np.uint64:
    return (word << turn) | (word >> ((BITS - turn) % BITS))


@step
def pack_rows(cell: np.ndarray, columns: np.ndarray, class_starts: np.ndarray, tests: int, packed: Packed) -> None:
    """Copy the cell's rows of the first `tests` columns into as few words as is quick to find.

    Only counts are taken from them, so the order of a class's rows does not matter. Empty words are dropped, and a
    sparse one is rotated until it fits into the free bits of the word before.
    """
    by_test = packed.by_test
    used = 0
    for k in range(len(class_starts) - 1):
        packed.class_starts[k] = used
        taken = ALL_BITS  # So that each class starts a word of its own.
        for word in range(class_starts[k], class_starts[k + 1]):
            rows = cell[word]
            if rows == 0:
                continue
            turn = np.uint64(0)
            moved = rows
            while moved & taken and turn < LAST_TURN and popcount(rows) * popcount(taken) < CROWDED:
                turn += TURN
                moved = _rotated(rows, turn)
            if moved & taken:
                for test in range(tests):
                    by_test[used, test] = columns[word, test] & rows
                taken = rows
                used += 1
            else:
                last = np.uint64(used - 1)
                for test in range(tests):
                    by_test[last, test] |= _rotated(columns[word, test] & rows, turn)
                taken |= moved
            packed.occupied[used - 1] = taken
    packed.class_starts[-1] = used


@inline
def _stir(key: np.uint64) -> np.uint64:
    """Marsaglia's xorshift. It is linear under XOR, so a test's complement hashes to its hash XOR the cell's."""
    key ^= key << np.uint64(13)
    key ^= key >> np.uint64(7)
    return key ^ (key << np.uint64(17))


@inline
def _hash_tests(packed: Packed) -> np.uint64:
    """Fill `hashes`, and return the hash of the whole cell."""
    hashes = packed.hashes
    for test in range(len(hashes)):
        hashes[test] = 0
    whole = NO_BITS
    for word in range(packed.class_starts[-1]):
        whole = _stir(whole) ^ packed.occupied[word]
        for test in range(len(hashes)):
            hashes[test] = _stir(hashes[test]) ^ packed.by_test[word, test]
    return whole


@inline
def _is_invalid(packed: Packed, test: int) -> bool:
    """Whether no row passes a test, or no row fails it."""
    passing = failing = NO_BITS
    for word in range(packed.class_starts[-1]):
        passing |= packed.by_test[word, test]
        failing |= packed.by_test[word, test] ^ packed.occupied[word]
    return min(passing, failing) == 0


@inline
def _same_rows(packed: Packed, test: int, other: int, flip: np.uint64) -> bool:
    """Whether a test passes the same rows as another, or with a `flip` of ALL_BITS just the rest."""
    differs = NO_BITS
    for word in range(packed.class_starts[-1]):
        differs |= packed.by_test[word, test] ^ packed.by_test[word, other] ^ (packed.occupied[word] & flip)
    return differs == 0


@inline
def _mark_valid(packed: Packed, whole: np.uint64, start: int, end: int, side_of_test: np.ndarray) -> int:
    """Mark each of a range of tests as INVALID or UNSORTED, and count the second kind."""
    valid = 0
    for test in range(start, end):
        key = min(packed.hashes[test], packed.hashes[test] ^ whole)
        is_invalid = key == 0 and _is_invalid(packed, test)
        side_of_test[test] = INVALID if is_invalid else UNSORTED
        valid += not is_invalid
    return valid


@inline
def _join_group(packed: Packed, whole: np.uint64, test: int, column: int, count: int, groups: Groups) -> int:
    """2 · the group that a valid test joins, plus 1 if it is opposite. If it is like none of `count`, it starts one."""
    hashes = packed.hashes
    slots = packed.slots
    mask = len(slots) - 1
    key = min(hashes[test], hashes[test] ^ whole)  # The same for a test and its complement.
    slot = (int(np.int64((key * GOLDEN) >> HASH_SHIFT)) + column) & mask
    while slots[slot] != EMPTY:
        group = slots[slot]
        other = groups.first_test[group]
        if groups.column[group] == column:
            for opposite in range(2):
                flip = ALL_BITS if opposite else NO_BITS
                if hashes[other] ^ (whole & flip) == hashes[test] and _same_rows(packed, test, other, flip):
                    groups.members[group] += 1
                    return 2 * group + opposite
        slot = (slot + 1) & mask
    slots[slot] = count
    groups.first_test[count] = test
    groups.members[count] = 1
    groups.column[count] = column
    return 2 * count


@step
def group_tests(packed: Packed, groups: Groups) -> int:
    """Fill `groups` and `packed.by_group`, and return the number of groups. Hashes only find the candidates."""
    whole = _hash_tests(packed)
    for slot in range(len(packed.slots)):
        packed.slots[slot] = EMPTY

    # Sides cannot be numbered until the groups are counted. Till then a test has what `_join_group` gives.
    side_of_test = groups.side_of_test
    count = int(np.int64(0))
    for column in range(len(groups.column_starts) - 1):
        start = np.uint64(groups.column_starts[column])
        end = np.uint64(groups.column_starts[column + 1])
        valid = _mark_valid(packed, whole, start, end, side_of_test)
        for test in range(start, end):
            if side_of_test[test] == UNSORTED:
                side_of_test[test] = _join_group(packed, whole, test, column if valid > 1 else LONE, count, groups)
                if side_of_test[test] == 2 * count:
                    groups.rivals[count] = valid
                    count += 1

    for test in range(len(side_of_test)):
        if side_of_test[test] != INVALID:
            group = side_of_test[test] >> 1
            side_of_test[test] = count + group if side_of_test[test] & 1 else group
    for word in range(packed.class_starts[-1]):
        for group in range(count):
            packed.by_group[word, group] = packed.by_test[word, np.uint64(groups.first_test[group])]
    return count
