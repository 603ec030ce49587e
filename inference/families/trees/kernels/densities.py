"""How the evidence changes when a numeric label is added to the training rows, or taken from them.

    Z(with the change) / Z = Σ over the leaves that hold the row of P(leaf) · L(leaf with the change) / L(leaf)

The ratio depends on the row's own label, so there is no quadratic to share: each leaf is visited for each row.
"""

from typing import NamedTuple

import numpy as np

from epicurus.inference.algorithms.machine import fast_exp, inline, kernel, step

from .layout import NEVER, WHOLE, Scratch, Training
from .leaves import Chances, Leaves, find_chances, list_leaves
from .routes import BATCH, Arrivals, Shares, find_shares
from .scoring import log_leaf_fit

ADD = 1
REMOVE = -1
ROUNDED_SHARE = 1e-9
"""A smaller share is what rounding leaves of 1 - 1. The least true one is one over the number of tests."""


class Change(NamedTuple):
    """A label for each query row, to be added or removed one at a time."""

    z: np.ndarray  # In standard units.
    sign: int  # ADD or REMOVE.
    log_least: float  # Terms below this are skipped.


@inline
def _log_leaf(training: Training, rows: int, total: float, squares: float) -> float:
    return training.by_rows[rows] + log_leaf_fit(training.normal, rows, total, squares)


@inline
def _log_changed_leaf(training: Training, rows: int, total: float, squares: float, z: float, sign: int) -> float:
    return _log_leaf(training, rows + sign, total + sign * z, squares + sign * z * z)


@step
def _find_members(
    sides: np.ndarray, groups: int, shares: np.ndarray, rows: int, within: np.ndarray, members: np.ndarray
) -> int:
    """Fill `within`, each row's probability of being in both sides. List the rows that can be, and count them."""
    for i in range(rows):
        within[i] = 1.0
    for side in sides:
        if side == WHOLE:
            continue
        opposite = side >= groups
        of_group = shares[side - groups if opposite else side]
        for i in range(rows):
            share = 1 - of_group[i] if opposite else of_group[i]
            within[i] *= share if share > ROUNDED_SHARE else 0.0
    count = 0
    for i in range(rows):  # With no branch, as it could not be foreseen.
        members[np.uint64(count)] = i
        count += within[i] > 0
    return count


@kernel
def log_evidence_ratios(
    cells: np.ndarray,
    arrivals: Arrivals,
    training: Training,
    levels: int,
    prior: np.ndarray,
    scratch: Scratch,
    chances: Chances,
    shares: Shares,
    queries: np.ndarray,
    leaves: Leaves,
    change: Change,
) -> np.ndarray:
    """The logarithm of these cells' part in that sum, for each row of `queries`, which is rows × tests."""
    z, sign, log_least = change
    # Each row's sum is kept as a multiple of its largest term so far.
    log_largest = np.full(len(z), NEVER)
    sums = np.zeros(len(z))
    within = np.empty(BATCH)
    members = np.empty(BATCH, np.uint64)
    for cell in range(len(cells)):
        rows = arrivals.rows[arrivals.starts[cell] : arrivals.starts[cell + 1]]
        masses = arrivals.masses[arrivals.starts[cell] : arrivals.starts[cell + 1]]
        if not len(rows):
            continue
        heaviest = 0.0
        lowest = np.inf
        highest = -np.inf
        for i in range(len(rows)):
            heaviest = max(heaviest, masses[i])
            lowest = min(lowest, z[rows[i]])
            highest = max(highest, z[rows[i]])
        groups = find_chances(cells[cell], training, levels, prior, scratch, chances)
        least = np.exp(log_least) / heaviest if sign == ADD else 0.0
        listed = list_leaves(groups, levels, least, chances, scratch.sides, scratch.pairs, leaves)
        for start in range(0, len(rows), BATCH):
            batch = rows[start : start + BATCH]
            find_shares(queries, batch, groups, scratch.groups, shares)
            for leaf in range(listed):
                weight = leaves.weight[leaf]
                size = np.int64(leaves.statistics.rows[leaf])
                total = leaves.statistics.total[leaf]
                squares = leaves.statistics.squares[leaf]
                if size + sign < 0:
                    continue
                before = _log_leaf(training, size, total, squares)
                if sign == REMOVE:  # Removing a label gains most when it is extreme.
                    without_lowest = _log_changed_leaf(training, size, total, squares, lowest, sign)
                    without_highest = _log_changed_leaf(training, size, total, squares, highest, sign)
                    if np.log(weight * heaviest) + max(without_lowest, without_highest) - before < log_least:
                        continue
                for j in range(_find_members(leaves.sides[leaf], groups, shares.by_group, len(batch), within, members)):
                    i = members[j]
                    row = batch[i]
                    term = _log_changed_leaf(training, size, total, squares, z[row], sign) - before
                    if term > log_largest[row]:
                        sums[row] *= fast_exp(log_largest[row] - term)
                        log_largest[row] = term
                    sums[row] += weight * masses[start + np.int64(i)] * within[i] * fast_exp(term - log_largest[row])
    for row in range(len(z)):
        sums[row] = log_largest[row] + np.log(sums[row])
    return sums
