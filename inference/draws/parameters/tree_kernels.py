"""Sums of the leaves' entries over many trees. `Leaves` says what the arrays are; `outcomes` is tests × rows.

A split is applied to a whole block of rows, with no branch, so that the processor takes many rows at a step.
"""

import numpy as np

from epicurus.inference.algorithms.machine import kernel
from epicurus.models.data.questions import FAILS, PASSES, UNKNOWN

BLOCK = 512
"""Rows whose groups and sums stay in the nearest cache."""


@kernel
def add_entries(
    used: np.ndarray, splits: np.ndarray, shares: np.ndarray, table: np.ndarray, outcomes: np.ndarray, slots: np.ndarray
) -> np.ndarray:
    """sums[slots[tree], row] += table[tree, the row's leaf], for rows that have no unknown value."""
    rows = outcomes.shape[1]
    sums = np.zeros((slots[-1] + 1, table.shape[2], rows))
    for start in range(0, rows, BLOCK):
        stop = min(start + BLOCK, rows)
        groups = np.empty(stop - start, np.uint32)
        for tree in range(len(used)):
            groups[:] = 0
            for split in range(used[tree] - 1):
                results = outcomes[splits[tree, split, 0], start:stop]
                stay = np.uint32(splits[tree, split, 1])
                move = np.uint32(splits[tree, split, 2])
                for row in range(len(groups)):
                    group = groups[row]
                    groups[row] = move if (group == stay) & (results[row] == FAILS) else group
            for number in range(table.shape[2]):
                entries = table[tree, :, number]
                own = sums[slots[tree], number, start:stop]
                for row in range(len(groups)):
                    own[row] += entries[groups[row]]
    return sums.transpose(0, 2, 1)


@kernel
def add_spread_entries(
    used: np.ndarray, splits: np.ndarray, shares: np.ndarray, table: np.ndarray, outcomes: np.ndarray, slots: np.ndarray
) -> np.ndarray:
    """sums[slots[tree], row] += Σ_leaves P(the row reaches the leaf) · table[tree, leaf], for any rows."""
    rows = outcomes.shape[1]
    sums = np.zeros((slots[-1] + 1, table.shape[2], rows))
    for start in range(0, rows, BLOCK):
        stop = min(start + BLOCK, rows)
        chances = np.empty((table.shape[1], stop - start))
        for tree in range(len(used)):
            chances[0] = 1.0
            for split in range(used[tree] - 1):
                results = outcomes[splits[tree, split, 0], start:stop]
                stay = chances[splits[tree, split, 1]]
                move = chances[splits[tree, split, 2]]
                share = shares[tree, split]
                for row in range(len(stay)):
                    passes = (results[row] == PASSES) + share * (results[row] == UNKNOWN)
                    move[row] = stay[row] * (1 - passes)
                    stay[row] *= passes
            for number in range(table.shape[2]):
                own = sums[slots[tree], number, start:stop]
                for leaf in range(used[tree]):
                    entry = table[tree, leaf, number]
                    reach = chances[leaf]
                    for row in range(len(own)):
                        own[row] += entry * reach[row]
    return sums.transpose(0, 2, 1)
