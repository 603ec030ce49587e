"""The stored levels of cells: making each from the one above, and the recurrence from each to the one above."""

from typing import NamedTuple

import numpy as np

from epicurus.inference.algorithms.bit_sets import WORD_BITS
from epicurus.inference.algorithms.machine import fast_exp, inline, kernel, popcount, prefetch, step
from epicurus.inference.algorithms.ranking import NUDGE

NO_CELL = -1
"""Both children of a test that is invalid."""
EMPTY = -1
"""A free slot of a hash table."""

NUMBER_BITS = 32
NUMBER_MASK = (1 << NUMBER_BITS) - 1
KEY_SHIFT = np.uint64(NUMBER_BITS + 1)
"""A slot holds a cell's number, and above it a key: the top 31 bits of its hash, which leaves the sign to EMPTY."""

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
SCRAMBLE = np.uint64(0xD6E8FEB86659FD93)
SCRAMBLE_BY_PLACE = np.uint64(0x2545F4914F6CDD1E)
"""Multipliers for hashing: large and odd, with no pattern in their bits."""

FIRST_CHILDREN = 8
FIRST_WORDS = 1 << 24
"""A level starts with room for 8 cells a parent, or for this many words if that is less, and then doubles."""


class Level(NamedTuple):
    """The different cells found so far at one depth, with room for more."""

    bits: np.ndarray  # cells × words
    last_parent: np.ndarray  # By cell: the latest parent that it was found under.
    slots: np.ndarray  # A hash table of the cells. Its length is a power of two, and collisions take the next slot.


def next_level(parents: np.ndarray, tests: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """Split each cell by each test that sends its rows both ways, and number the different pieces.

    Returns the pieces, as cells × words; their numbers, as parents × tests × (passing, failing); and how many
    different splits the parents have in all.
    """
    words = parents.shape[1]
    children = np.full((len(parents), len(tests), 2), NO_CELL, np.int32)
    level = Level(np.empty((0, words), np.uint64), np.empty(0, np.int32), np.empty(0, np.int64))
    spare = 2 * len(tests) + min(FIRST_CHILDREN * len(parents), FIRST_WORDS // (words + 1))
    room = np.empty((2, 2 * len(tests)), np.int64)
    done = count = pieces = 0
    while done < len(parents):  # Growing the arrays between calls also lets Ctrl-C through.
        level = _grown(level, count, 2 * count + spare)
        done, count, more_pieces = _split_parents(parents, tests, children, level, room, done, count)
        pieces += more_pieces
    return level.bits[:count], children, pieces // 2


def _grown(level: Level, count: int, room: int) -> Level:
    """The same `count` cells with room for more, and a hash table that is never over two thirds full."""
    slots = np.full(1 << (3 * room // 2).bit_length(), EMPTY)
    grown = Level(np.empty((room, level.bits.shape[1]), np.uint64), np.empty(room, np.int32), slots)
    grown.bits[:count] = level.bits[:count]
    grown.last_parent[:count] = level.last_parent[:count]
    _rehash(level.slots, slots)
    return grown


@step
def _rehash(old: np.ndarray, slots: np.ndarray) -> None:
    mask = len(slots) - 1
    for entry in old:
        if entry != EMPTY:
            slot = (entry >> NUMBER_BITS) & mask
            while slots[slot] != EMPTY:
                slot = (slot + 1) & mask
            slots[slot] = entry


@inline
def _mix(word: np.uint64, place: int) -> np.uint64:
    """A word's term in its cell's hash. The terms are added, so they can be found side by side."""
    mixed = (word + np.uint64(place)) * GOLDEN
    return (mixed ^ (mixed >> np.uint64(32))) * (SCRAMBLE + np.uint64(place) * SCRAMBLE_BY_PLACE)


@step
def _split_parents(
    parents: np.ndarray,
    tests: np.ndarray,
    children: np.ndarray,
    level: Level,
    room: np.ndarray,
    parent: int,
    count: int,
) -> tuple[int, int, int]:
    """Fill `children` from `parent` on, until `level` may run out of room.

    Returns the next parent, the new count of cells, and the number of different pieces summed over these parents.
    The table is too large for the processor's cache. So all of a parent's pieces are hashed, then fetched, and only
    then looked up, which lets the waits for memory overlap.
    """
    bits, last_parent, slots = level
    words = parents.shape[1]
    mask = len(slots) - 1
    branches = room[0]  # By piece: 2 · test, plus 1 for the rows that fail it.
    keys = room[1]
    different = 0
    while parent < len(parents) and count + 2 * len(tests) <= len(bits):
        pieces = 0
        for test in range(len(tests)):
            any_passing = any_failing = passing_hash = failing_hash = np.uint64(0)
            for word in range(words):
                passing = parents[parent, word] & tests[test, word]
                failing = parents[parent, word] & ~tests[test, word]
                any_passing |= passing
                any_failing |= failing
                passing_hash += _mix(passing, word)
                failing_hash += _mix(failing, word)
            if min(any_passing, any_failing) == 0:
                continue
            for fails in range(2):
                branches[pieces] = 2 * test + fails
                keys[pieces] = _mix(failing_hash if fails else passing_hash, words) >> KEY_SHIFT
                prefetch(slots, keys[pieces] & mask)
                pieces += 1

        for piece in range(pieces):
            entry = slots[keys[piece] & mask]
            if entry != EMPTY:
                prefetch(bits, (entry & NUMBER_MASK) * words)
                prefetch(last_parent, entry & NUMBER_MASK)

        for piece in range(pieces):
            test = branches[piece] >> 1
            fails = branches[piece] & 1
            flip = np.uint64(0) - np.uint64(fails)  # All ones, to negate the test, or else none.
            slot = keys[piece] & mask
            cell = NO_CELL
            while cell == NO_CELL and slots[slot] != EMPTY:
                if slots[slot] >> NUMBER_BITS == keys[piece]:
                    candidate = slots[slot] & NUMBER_MASK
                    differs = np.uint64(0)
                    for word in range(words):
                        differs |= bits[candidate, word] ^ (parents[parent, word] & (tests[test, word] ^ flip))
                    cell = NO_CELL if differs else candidate
                slot = (slot + 1) & mask
            different += cell == NO_CELL or last_parent[cell] != parent
            if cell == NO_CELL:
                cell = count
                count += 1
                for word in range(words):
                    bits[cell, word] = parents[parent, word] & (tests[test, word] ^ flip)
                slots[slot] = keys[piece] << NUMBER_BITS | cell
            children[parent, test, fails] = cell
            last_parent[cell] = parent
        parent += 1
    return parent, count, different


@kernel
def count_rows(bits: np.ndarray, cells: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """The number of examples in each of some cells of a level. `copies` is as in `Cells`."""
    counts = np.zeros(len(cells))
    for i in range(len(cells)):
        for place, word in enumerate(bits[cells[i]]):
            if not len(copies):
                counts[i] += popcount(word)
                continue
            for bit in range(WORD_BITS):
                counts[i] += copies[WORD_BITS * place + bit] * (word >> np.uint64(bit) & np.uint64(1))
    return counts


@step
def solve_level(
    children: np.ndarray,
    leaves: np.ndarray,
    totals_below: np.ndarray,
    bests_below: np.ndarray,
    prior: np.void,
    column_starts: np.ndarray,
    logs: np.ndarray,
    terms: np.ndarray,
    solved: np.ndarray,
) -> None:
    """Fill `solved`, 2 × cells, with the log total and the log best of each cell's subtrees. `terms` is room by test.

        Z(cell) = stop · L(cell) + split · Σ_columns (the mean over its valid tests t of Z(cell ∧ t) · Z(cell ∧ ¬t))

    The best has maxima for the sums, and pays NUDGE for each split, so that of tied trees the smallest wins.
    """
    for cell in range(len(children)):
        valid = columns = 0
        largest_term = best_below = -np.inf
        for column in range(len(column_starts) - 1):
            tests = range(np.uint64(column_starts[column]), np.uint64(column_starts[column + 1]))
            rivals = 0
            for test in tests:
                rivals += children[cell, test, 0] >= 0
            columns += rivals > 0
            log_rivals = logs[np.uint64(rivals)]
            for test in tests:
                passing = children[cell, test, 0]
                failing = children[cell, test, 1]
                if passing >= 0:
                    terms[valid] = totals_below[passing] + totals_below[failing] - log_rivals
                    largest_term = max(largest_term, terms[valid])
                    best_below = max(best_below, bests_below[passing] + bests_below[failing] - log_rivals)
                    valid += 1
        fit = leaves[cell] if prior["uses_labels"] else 0.0
        stop = fit + prior["log_stop"] if valid else fit
        split = prior["log_split"] - (logs[columns] if prior["shared"] else 0.0)
        scale = max(stop, split + largest_term)
        total = fast_exp(stop - scale)
        for i in range(valid):
            total += fast_exp(terms[i] + split - scale)
        solved[0, cell] = scale + np.log(total)
        solved[1, cell] = max(stop, split + best_below - NUDGE)
