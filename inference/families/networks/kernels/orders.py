"""The best orders of the variables, by recurrences over their sets (Silander and Myllymäki, 2006).

`tables[j]` has, for each set U of the other variables, the best or the summed score of j's parent sets inside U. An
order scores Σ_j tables[j](the variables before j).
"""

import numpy as np

from epicurus.inference.algorithms.machine import inline, kernel, lowest_bit, step
from epicurus.inference.families.networks import parent_sets

CACHED_ENTRIES = 1 << 14
"""A block of a table that stays in the processor's cache."""

position_of = inline(parent_sets.position_of)
set_at = inline(parent_sets.set_at)


@step
def spread_maxima(table: np.ndarray) -> None:
    """In place, replace each entry by the largest among its subsets. Blocks are finished while they are cached."""
    block = min(len(table), CACHED_ENTRIES)
    for start in range(0, len(table), block):
        _spread_from(table[start : start + block], 1)
    _spread_from(table, block)


@inline
def _spread_from(table: np.ndarray, bit: int) -> None:
    """table[S + bit] = max(table[S + bit], table[S]), for this bit and each higher one in turn."""
    while bit < len(table):
        for start in range(0, len(table), 2 * bit):
            # Unsigned indices, and a comparison in place of max, let this loop use vector instructions.
            for i in range(np.uint64(start), np.uint64(start + bit)):
                without = table[i]
                within = table[i + np.uint64(bit)]
                table[i + np.uint64(bit)] = without if without > within else within
        bit *= 2


@kernel
def best_orders(tables: np.ndarray, backwards: bool) -> np.ndarray:
    """For each set, its *start*: the best score of an order of its variables. Or, `backwards`, its *ending*: the best
    score of an order of the other variables after it.

    start(S) = max_{j in S} start(S - j) + tables[j](S - j)
    ending(S) = max_{j not in S} tables[j](S) + ending(S + j)
    """
    best = np.zeros(1 << len(tables))
    for ordered in range(1, len(best)):
        members = len(best) - 1 - ordered if backwards else ordered
        score = -np.inf
        candidates = ordered
        while candidates:
            j = lowest_bit(np.uint64(candidates))
            candidates &= candidates - 1
            score = max(score, best[members ^ (1 << j)] + tables[j, position_of(members, j)])
        best[members] = score
    return best


@kernel
def steps_within(tables: np.ndarray, starts: np.ndarray, endings: np.ndarray, margin: float) -> np.ndarray:
    """For each set, its *steps*: the variables that come next after it in an order within `margin` of the best."""
    floor = starts[-1] - margin
    steps = np.zeros(len(starts), np.int64)
    for members in range(len(starts)):
        if starts[members] + endings[members] > floor:
            for j in range(len(tables)):
                through = starts[members] + tables[j, position_of(members, j)] + endings[members | 1 << j]
                steps[members] |= (through > floor) << j
            steps[members] &= ~members
    return steps


@kernel
def best_constrained_order(
    tables: np.ndarray,
    fixed_parents: np.ndarray,
    fixed_scores: np.ndarray,
    next_table: np.ndarray,
    endings: np.ndarray,
    floor: float,
) -> tuple[float, np.ndarray]:
    """The best order in which the first variables have fixed parents, and the next one uses `next_table`.

    Sets that cannot pass `floor` even with their best unconstrained ending are dropped. Returns the best score, and
    the set before each variable in the best order.
    """
    variables = len(tables)
    fixed = len(fixed_parents)
    best = np.full(len(endings), -np.inf)
    last = np.zeros(len(endings), np.int8)
    best[0] = 0.0
    for members in range(len(best)):
        if not best[members] + endings[members] > floor:
            continue
        for j in range(variables):
            if members >> j & 1:
                continue
            if j < fixed:
                score = -np.inf if fixed_parents[j] & ~members else fixed_scores[j]
            elif j == fixed:
                score = next_table[position_of(members, j)]
            else:
                score = tables[j, position_of(members, j)]
            longer = members | 1 << j
            if best[members] + score > best[longer]:
                best[longer] = best[members] + score
                last[longer] = j

    before = np.zeros(variables, np.int64)
    if best[-1] > -np.inf:
        members = len(best) - 1
        while members:
            j = int(last[members])
            members ^= 1 << j
            before[j] = members
    return best[-1], before


@kernel
def count_best_graphs(
    tables: np.ndarray,
    starts: np.ndarray,
    endings: np.ndarray,
    sources: np.ndarray,
    rival_children: np.ndarray,
    rival_parents: np.ndarray,
    rival_scores: np.ndarray,
    rival_copies: np.ndarray,
    floor: float,
) -> tuple[float, float]:
    """The number of graphs that score at least `floor`, which is just under the best; and the largest term met.

    It is the sum over graphs at temperature zero. With ways_j(U) the number of j's best parent sets inside U,

        count(U + T) += (-1)^(|T| + 1) · count(U) · Π_{j in T} ways_j(U)

    for the sets T that keep the score at the best. `sources` are the sets U on some best order, ascending. A rival is
    a parent set, as its position in its child's table, that some best graph may have. It counts `rival_copies` times.
    """
    counts = np.zeros(len(starts))
    counts[0] = 1.0
    largest = 1.0
    ways = np.empty(len(tables))
    sets = np.empty(len(starts), np.uint32)
    scores = np.empty(len(starts))
    terms = np.empty(len(starts))
    for members in sources:
        ways[:] = 0
        for i in range(len(rival_scores)):
            j = rival_children[i]
            if not members >> j & 1 and not rival_parents[i] & ~position_of(members, j):
                ways[j] += rival_copies[i] * (starts[members] + rival_scores[i] + endings[members | 1 << j] >= floor)

        # The list of sets U + T starts with U, and each variable extends those that it leaves on a best order.
        sets[0] = members
        scores[0] = starts[members]
        terms[0] = -counts[members]
        listed = 1
        for j in range(len(tables)):
            if not ways[j]:
                continue
            for i in range(listed):
                longer = sets[i] | 1 << j
                score = scores[i] + tables[j, position_of(members, j)]
                if score + endings[longer] >= floor:
                    sets[listed] = longer
                    scores[listed] = score
                    terms[listed] = -terms[i] * ways[j]
                    counts[longer] += terms[listed]
                    largest = max(largest, abs(terms[listed]))
                    listed += 1
    return counts[-1], largest
