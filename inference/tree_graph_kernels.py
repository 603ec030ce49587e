"""Kernels for the stored levels of cells."""

import numpy as np

from .engine import NUDGE
from .machine import fast_exp, kernel

STOP, SPLIT, SHARE, HEAT = range(4)
"""A prior at one depth: the log weight of a leaf that could have split, and of a split; 1 if the valid tests share
that weight; and 1 to use the labels, or 0 to sum the prior alone."""


@kernel
def _longer(array: np.ndarray, length: int) -> np.ndarray:
    longer = np.empty(length, np.uint64)
    for i in range(len(array)):
        longer[i] = array[i]
    return longer


@kernel
def expand(bits: np.ndarray, tests: np.ndarray, tags: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """Split each set of rows by each test, and number the different pieces.

    Without `tags`, a test must leave two non-empty pieces. With them, a piece is kept if it is not empty and its tag
    is not -1, and pieces are equal only if their tags are. Returns the pieces, the pair of piece numbers for each set
    and test, and the number of different splits summed over the sets.
    """
    words, tagged = bits.shape[1], len(tags) > 0
    children = np.full((len(bits), len(tests), 2), -1, np.int32)
    room, count, splits = 256, 0, 0
    pool, keys = np.empty(room * words, np.uint64), np.empty(room * 3, np.uint64)  # Hash, tag, last parent.
    slots, piece = np.full(2 * room, -1, np.int32), np.empty(words, np.uint64)
    odd = np.empty(words + 1, np.uint64)
    for w in range(words + 1):
        odd[w] = np.uint64(2 * w + 1) * np.uint64(0x9E3779B97F4A7C15) ^ np.uint64(w * w << 33)
    for parent in range(len(bits)):
        for test in range(len(tests)):
            passing = failing = np.uint64(0)
            for w in range(words):
                passing |= bits[parent, w] & tests[test, w]
                failing |= bits[parent, w] & ~tests[test, w]
            for side in range(2):
                tag = np.int64(tags[parent, test, side]) if tagged else 0
                if tag < 0 or (failing if side else passing) == 0 or (not tagged and min(passing, failing) == 0):
                    continue
                flip, key = np.uint64(0) - np.uint64(side), np.uint64(tag) * odd[words]
                for w in range(words):
                    piece[w] = bits[parent, w] & (tests[test, w] ^ flip)
                    mixed = piece[w] * odd[w]
                    key += (mixed ^ (mixed >> np.uint64(32))) * odd[w]
                slot, found = np.int64(key >> np.uint64(33)) & (2 * room - 1), -1
                while found < 0 and slots[slot] >= 0:
                    other = np.int64(slots[slot])
                    if keys[3 * other] == key and keys[3 * other + 1] == np.uint64(tag):
                        differs = np.uint64(0)
                        for w in range(words):
                            differs |= pool[np.uint64(other * words + w)] ^ piece[w]
                        found = -1 if differs else other
                    slot = (slot + 1) & (2 * room - 1)
                if found < 0:
                    for w in range(words):
                        pool[np.uint64(count * words + w)] = piece[w]
                    keys[3 * count], keys[3 * count + 1], keys[3 * count + 2] = key, tag, len(bits)
                    slots[slot] = found = count
                    count += 1
                splits += keys[3 * found + 2] != np.uint64(parent)
                children[parent, test, side], keys[3 * found + 2] = found, parent
                if count == room:
                    room *= 2
                    pool, keys, slots = _longer(pool, room * words), _longer(keys, room * 3), np.full(2 * room, -1, np.int32)
                    for other in range(count):
                        slot = np.int64(keys[3 * other] >> np.uint64(33)) & (2 * room - 1)
                        while slots[slot] >= 0:
                            slot = (slot + 1) & (2 * room - 1)
                        slots[slot] = other
    return pool[: count * words].reshape(count, words), children, splits // 2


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
