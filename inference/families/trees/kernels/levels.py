"""Kernels for the stored levels of cells."""

import numpy as np

from epicurus.inference.algorithms.machine import fast_exp, inline, kernel, prefetch, step
from epicurus.inference.algorithms.ranking import NUDGE

STOP, SPLIT, SHARE, HEAT = range(4)
"""A prior at one depth: the log weight of a leaf that could have split, and of a split; 1 if the valid tests share
that weight; and 1 to use the labels, or 0 to sum the prior alone."""


def expand(bits: np.ndarray, tests: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """Split each set of rows by each test that leaves two non-empty pieces, and number the different pieces.

    Returns the pieces, the pair of piece numbers for each set and test, and the number of different splits summed
    over the sets.
    """
    children = np.full((len(bits), len(tests), 2), -1, np.int32)
    pool, marks, slots = np.empty((0, bits.shape[1]), np.uint64), np.empty(0, np.int32), np.empty(0, np.int64)
    done = count = splits = 0
    while done < len(bits):  # The arrays grow between calls, which also lets Ctrl-C through.
        room = 2 * count + 2 * len(tests) + min(8 * len(bits), (1 << 24) // (bits.shape[1] + 1))
        pool, marks, old = _longer(pool[:count], room), _longer(marks[:count], room), slots
        slots = np.full(1 << (3 * room // 2).bit_length(), -1)
        _rehash(old, slots)
        done, count, more = _intern(bits, tests, children, pool, marks, slots, done, count)
        splits += more
    return pool[:count], children, splits // 2


def _longer(array: np.ndarray, length: int) -> np.ndarray:
    longer = np.empty((length, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer


LOW = (1 << 32) - 1
"""A slot holds 31 bits of a piece's hash above its number. A mark is a piece's last parent."""


@step
def _rehash(old: np.ndarray, slots: np.ndarray) -> None:
    for entry in old:
        if entry >= 0:
            slot = (entry >> 32) & (len(slots) - 1)
            while slots[slot] >= 0:
                slot = (slot + 1) & (len(slots) - 1)
            slots[slot] = entry


@kernel
def _intern(
    bits: np.ndarray,
    tests: np.ndarray,
    children: np.ndarray,
    pool: np.ndarray,
    marks: np.ndarray,
    slots: np.ndarray,
    parent: int,
    count: int,
) -> tuple[int, int, int]:
    """Go on from `parent` until the pool is full. A parent's pieces are hashed together, so their lookups overlap."""
    words, mask, splits = bits.shape[1], len(slots) - 1, 0
    wanted, keys = np.empty(2 * len(tests), np.int64), np.empty(2 * len(tests), np.int64)
    while parent < len(bits) and count + 2 * len(tests) <= len(pool):
        pieces = 0
        for test in range(len(tests)):
            passing = failing = yes = no = np.uint64(0)
            for w in range(words):
                first, second = bits[parent, w] & tests[test, w], bits[parent, w] & ~tests[test, w]
                passing, failing, yes, no = (
                    passing | first,
                    failing | second,
                    yes + _mix(first, w),
                    no + _mix(second, w),
                )
            for side in range(2 if min(passing, failing) != 0 else 0):
                wanted[pieces], keys[pieces] = 2 * test + side, _mix(no if side else yes, words) >> np.uint64(33)
                prefetch(slots, keys[pieces] & mask)
                pieces += 1
        for i in range(pieces):
            if slots[keys[i] & mask] >= 0:
                prefetch(pool, (slots[keys[i] & mask] & LOW) * words)
                prefetch(marks, slots[keys[i] & mask] & LOW)
        for i in range(pieces):
            test, side, slot, found = wanted[i] >> 1, wanted[i] & 1, keys[i] & mask, -1
            flip = np.uint64(0) - np.uint64(side)
            while found < 0 and slots[slot] >= 0:
                other = slots[slot] & LOW
                if slots[slot] >> 32 == keys[i]:
                    differs = np.uint64(0)
                    for w in range(words):
                        differs |= pool[other, w] ^ (bits[parent, w] & (tests[test, w] ^ flip))
                    found = -1 if differs else other
                slot = (slot + 1) & mask
            splits += found < 0 or marks[found] != parent
            if found < 0:
                for w in range(words):
                    pool[count, w] = bits[parent, w] & (tests[test, w] ^ flip)
                slots[slot], found, count = keys[i] << 32 | count, count, count + 1
            children[parent, test, side], marks[found] = found, parent
        parent += 1
    return parent, count, splits


@inline
def _mix(word: np.uint64, place: int) -> np.uint64:
    mixed = (word + np.uint64(place)) * np.uint64(0x9E3779B97F4A7C15)
    return (mixed ^ (mixed >> np.uint64(32))) * (
        np.uint64(0xD6E8FEB86659FD93) + np.uint64(place) * np.uint64(0x2545F4914F6CDD1E)
    )


@kernel
def combine(children: np.ndarray, leaves: np.ndarray, below: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """One level of Z(S) = stop · L(S) + split · Σ_t Z(S ∧ t) Z(S ∧ ¬t), and of its maximum: cells × 2 logarithms."""
    result = np.empty((len(children), 2))
    terms = np.empty(children.shape[1])
    for cell in range(len(children)):
        valid, largest, best = 0, -np.inf, -np.inf
        for test in range(children.shape[1]):
            yes, no = children[cell, test, 0], children[cell, test, 1]
            if yes >= 0:
                terms[valid] = below[yes, 0] + below[no, 0]
                largest, best = max(largest, terms[valid]), max(best, below[yes, 1] + below[no, 1])
                valid += 1
        stop = prior[HEAT] * leaves[cell] + (prior[STOP] if valid else 0.0)
        split = prior[SPLIT] - prior[SHARE] * np.log(max(valid, 1))
        scale = max(stop, split + largest)
        total = fast_exp(stop - scale)
        for i in range(valid):
            total += fast_exp(terms[i] + split - scale)
        result[cell, 0], result[cell, 1] = scale + np.log(total), max(stop, split + best - NUDGE)
    return result
