"""The loops over edges. A block's edges are `targets[i, j]`: the cell made from the left choice i and the right one j.

A target below zero is an edge that has been dropped.
"""

import math

import numpy as np

from epicurus.inference.algorithms.machine import inline, kernel, prefetch, step

HALF = np.uint64(32)
LOW_HALF = np.uint64(0xFFFFFFFF)
EMPTY = np.uint64(0)
ODD = np.uint64(0x9E3779B97F4A7C15)
"""2^64 over the golden ratio, whose multiples spread evenly."""
AHEAD = 12
"""Edges by which a load from memory is started before it is needed."""


@inline
def _home(tag: np.uint64, slots: np.ndarray) -> np.int64:
    """The first slot to try for a hash of 32 bits."""
    return np.int64((tag * np.uint64(len(slots))) >> HALF)


@kernel
def number_rows(
    rows: np.ndarray, keys: np.ndarray, slots: np.ndarray, known: np.ndarray, count: int, numbers: np.ndarray
) -> int:
    """Find each row of words among the first `count` of `known`, or add it to them. It returns the new count.

    A slot has a row's hash in its high half, and its number plus one in the low. The hash only says where to look: rows
    are equal if all their words are.
    """
    length, width = rows.shape
    flat = known.reshape(-1)
    tags = np.empty(length, np.uint64)
    for row in range(length):
        total = EMPTY
        for word in range(width):
            # A float's low bits are often all zero, so its high ones are folded in before multiplying.
            total += (rows[row, word] ^ (rows[row, word] >> HALF)) * keys[word]
        tags[row] = ((total ^ (total >> HALF)) * ODD) >> HALF
    for row in range(length):
        if row + 2 * AHEAD < length:
            prefetch(slots, _home(tags[row + 2 * AHEAD], slots))
            soon = slots[_home(tags[row + AHEAD], slots)]
            if soon >> HALF == tags[row + AHEAD] and soon != EMPTY:
                prefetch(flat, (np.int64(soon & LOW_HALF) - 1) * width)
                prefetch(flat, np.int64(soon & LOW_HALF) * width - 1)
        at = _home(tags[row], slots)
        while True:
            slot = slots[at]
            if slot == EMPTY:
                for word in range(width):
                    known[count, word] = rows[row, word]
                numbers[row] = count
                count += 1
                slots[at] = (tags[row] << HALF) | np.uint64(count)
                break
            if slot >> HALF == tags[row]:
                number = np.int64(slot & LOW_HALF) - 1
                difference = EMPTY
                for word in range(width):
                    difference |= known[number, word] ^ rows[row, word]
                if difference == EMPTY:
                    numbers[row] = number
                    break
            at = at + 1 if at + 1 < len(slots) else np.int64(0)
    return count


@step
def move_slots(old: np.ndarray, slots: np.ndarray) -> None:
    """Put the entries of one table of `number_rows` into a larger, empty one."""
    for slot in old:
        if slot != EMPTY:
            at = _home(slot >> HALF, slots)
            while slots[at] != EMPTY:
                at = at + 1 if at + 1 < len(slots) else np.int64(0)
            slots[at] = slot


@step
def add_products(targets: np.ndarray, left: np.ndarray, right: np.ndarray, totals: np.ndarray) -> None:
    """totals[target] += left · right."""
    for i in range(len(left)):
        for j in range(len(right)):
            if targets[i, j] >= 0:
                totals[targets[i, j]] += left[i] * right[j]


@step
def add_logs(targets: np.ndarray, left: np.ndarray, right: np.ndarray, sums: np.ndarray) -> None:
    """The same for logarithms. A cell's total is its largest term, exp(sums[cell, 0]), times sums[cell, 1]."""
    for i in range(len(left)):
        for j in range(len(right)):
            target = targets[i, j]
            term = left[i] + right[j]
            if target < 0 or term == -math.inf:
                continue
            if term <= sums[target, 0]:
                sums[target, 1] += math.exp(term - sums[target, 0])
            else:
                sums[target, 1] = sums[target, 1] * math.exp(sums[target, 0] - term) + 1
                sums[target, 0] = term


@step
def raise_best(targets: np.ndarray, left: np.ndarray, right: np.ndarray, best: np.ndarray) -> None:
    """best[target] = max(best[target], left + right)."""
    for i in range(len(left)):
        for j in range(len(right)):
            best[targets[i, j]] = max(best[targets[i, j]], left[i] + right[j])


@step
def count_above(
    targets: np.ndarray,
    left_scores: np.ndarray,
    right_scores: np.ndarray,
    floors: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    counts: np.ndarray,
    modulus: np.uint64,
) -> None:
    """counts[target] += left · right, over the edges whose scores add up to more than the target's floor.

    The counts are modulo a number below 2^31, or modulo 2^64 if `modulus` is 0.
    """
    for i in range(len(left)):
        for j in range(len(right)):
            target = targets[i, j]
            if left_scores[i] + right_scores[j] > floors[target]:
                total = counts[target] + left[i] * right[j]
                counts[target] = total % modulus if modulus else total


@step
def pass_down(
    targets: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    log_masses: np.ndarray,
    flows: np.ndarray,
    left_flows: np.ndarray,
    right_flows: np.ndarray,
) -> float:
    """Divide each target's flow among its edges, which pass it on to both sides. It returns -Σ flow · log(share).

    An edge's share is exp(left + right - log_masses[target]).
    """
    surprise = 0.0
    for i in range(len(left)):
        for j in range(len(right)):
            target = targets[i, j]
            term = left[i] + right[j]
            if target < 0 or flows[target] == 0 or term == -math.inf:
                continue
            log_share = term - log_masses[target]
            flow = flows[target] * math.exp(log_share)
            left_flows[i] += flow
            right_flows[j] += flow
            surprise -= flow * log_share
    return surprise
