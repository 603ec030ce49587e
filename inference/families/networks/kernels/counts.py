"""One count table for each set of variables, by refining the partition of the rows one variable at a time.

Indices are cast to unsigned integers in the inner loops, which spares numba its test for a negative index.
"""

import math
from typing import NamedTuple

import numpy as np

from epicurus.inference.algorithms.machine import LANES, fast_log, inline, kernel, step
from epicurus.inference.algorithms.machine.stirling import digamma, stirling_rest

SMALL = 48
"""Cells with fewer rows than this are tallied by their count, so that each count is scored once."""
ALONE = -1
"""In place of a cell's number, for a cell that has one row."""


class Partitions(NamedTuple):
    """At each depth of the walk over sets, the cells into which the set divides the distinct rows.

    A row that is alone in its cell stays alone in every larger set, so it is only counted from there on.
    """

    rows: np.ndarray  # depths × rows: those that are not alone
    cells: np.ndarray  # depths × rows: the cell of each
    active: np.ndarray  # how many such rows there are
    alone: np.ndarray  # how many others
    shared: np.ndarray  # how many cells the active rows are in
    table_size: np.ndarray  # the number of cells, empty ones included


class Tally(NamedTuple):
    """The counts of the latest set. A key stands for a cell of the set before it, and a state of the new variable."""

    counts: np.ndarray  # by key; all zero between sets
    keys: np.ndarray  # of each active row
    occupied: np.ndarray  # the keys that occur
    small: np.ndarray  # how many cells have each count below SMALL
    large: np.ndarray  # the other cells' counts
    factors: np.ndarray  # room for a number for each count below SMALL


@step
def _score_counts(tally: Tally, large_cells: int, alpha: float, slope: bool) -> float:
    """Σ_cells log Γ(α + count) - log Γ(α), or with `slope` its derivative by log α."""
    small, factors = tally.small, tally.factors
    largest = SMALL - 1
    while largest and not small[largest]:
        largest -= 1
    # Γ(α + count) / Γ(α) has a factor α + i for each i below the count. Whole vectors of them are found at once.
    for i in range((largest + LANES) // LANES * LANES):
        factors[i] = alpha / (alpha + i) if slope else fast_log(alpha + i)
    factors[0] = 1.0 if slope else math.log(alpha)
    total = 0.0
    cells_above = 0
    for i in range(largest - 1, -1, -1):
        cells_above += small[i + 1]
        total += cells_above * factors[i]
    if not large_cells:
        return total

    base = digamma(alpha) if slope else math.lgamma(alpha)
    for count in tally.large[:large_cells]:
        value = alpha + count
        if slope:
            total += alpha * (digamma(value) - base)
        elif count < SMALL:  # The empty set's one cell counts as large, however few rows it has.
            total += math.lgamma(value) - base
        else:
            log_value = fast_log(value)
            total += value * (log_value - 1) + stirling_rest(value, log_value) - base
    return total


@inline
def _count_rows(
    partitions: Partitions, depth: int, column: np.ndarray, states: int, weights: np.ndarray, tally: Tally
) -> int:
    """Count the active rows by their cell and their state in `column`, and leave the counts negated.

    Returns the number of keys that occur.
    """
    rows = partitions.rows[depth]
    cells = partitions.cells[depth]
    radix = np.uint32(states)
    active = partitions.active[depth]
    for i in range(active):
        key = np.uint32(cells[i] * radix + column[rows[i]])
        tally.keys[i] = key
        tally.counts[key] += weights[rows[i]]

    # Those that occur are found among all the keys, or among the rows' if those are fewer. Each is marked by its sign.
    possible = partitions.shared[depth] * states
    occupied = 0
    for i in range(min(possible, active)):
        key = np.uint32(i) if possible < active else tally.keys[i]
        count = tally.counts[key]
        tally.counts[key] = -abs(count)
        # Here and below, always writing and only sometimes advancing avoids a branch that cannot be predicted.
        tally.occupied[np.uint64(occupied)] = key
        occupied += count > 0
    return occupied


@inline
def _tally_cells(tally: Tally, occupied: int) -> tuple[int, int]:
    """Fill `small` and `large`, and replace each count by its cell's new number.

    Returns how many cells are large, and how many have more than one row.
    """
    for count in range(SMALL):
        tally.small[count] = 0
    large_cells = 0
    shared_cells = 0
    for i in range(occupied):
        key = tally.occupied[i]
        count = -tally.counts[key]
        tally.small[np.uint64(min(count, SMALL))] += 1
        tally.large[np.uint64(large_cells)] = count
        large_cells += count >= SMALL
        tally.counts[key] = shared_cells if count > 1 else ALONE
        shared_cells += count > 1
    return large_cells, shared_cells


@inline
def _keep_shared_rows(partitions: Partitions, depth: int, tally: Tally) -> None:
    """Copy the rows that are still not alone to the next depth, with their new cells."""
    rows = partitions.rows[depth]
    next_rows = partitions.rows[depth + 1]
    next_cells = partitions.cells[depth + 1]
    kept = 0
    for i in range(partitions.active[depth]):
        cell = tally.counts[tally.keys[i]]
        next_rows[np.uint64(kept)] = rows[i]
        next_cells[np.uint64(kept)] = cell
        kept += cell != ALONE
    partitions.active[depth + 1] = kept


@inline
def refine(
    partitions: Partitions, depth: int, column: np.ndarray, states: int, weights: np.ndarray, tally: Tally, last: bool
) -> int:
    """Add one variable to the set at `depth`; `last` if no other will follow. Returns how many cells are large."""
    occupied = _count_rows(partitions, depth, column, states, weights, tally)
    large_cells, partitions.shared[depth + 1] = _tally_cells(tally, occupied)
    tally.small[1] += partitions.alone[depth]
    partitions.alone[depth + 1] = tally.small[1]
    partitions.table_size[depth + 1] = partitions.table_size[depth] * states
    if not last:
        _keep_shared_rows(partitions, depth, tally)
    for i in range(occupied):
        tally.counts[tally.occupied[i]] = 0
    return large_cells


@inline
def record(
    tally: Tally, large_cells: int, alphas: np.ndarray, shared_by: float, slope: bool, scores: np.ndarray
) -> None:
    """Score the latest set under each prior count."""
    for k in range(len(alphas)):
        scores[k] = _score_counts(tally, large_cells, alphas[k] / shared_by, slope)


@kernel
def room_for_counts(weights: np.ndarray, levels: np.ndarray, depths: int) -> tuple[Partitions, Tally]:
    """The state of a walk at the empty set, whose one large cell has all the rows with a weight above 0."""
    rows = len(weights)
    partitions = Partitions(
        np.empty((depths, rows), np.uint32),
        np.zeros((depths, rows), np.uint32),
        np.zeros(depths, np.int64),
        np.zeros(depths, np.int64),
        np.zeros(depths, np.int64),
        np.ones(depths),
    )
    most_states = 1
    for states in levels:
        most_states = max(most_states, states)
    tally = Tally(
        np.zeros(rows * most_states + 1, np.int32),
        np.empty(rows, np.uint32),
        np.empty(rows + 1, np.uint32),
        np.zeros(SMALL + 1, np.int64),
        np.empty(rows + 1, np.int64),
        np.empty(SMALL + LANES),
    )
    active = 0
    tally.large[0] = 0
    for row in range(rows):
        partitions.rows[0, active] = row
        active += weights[row] > 0
        tally.large[0] += weights[row]
    partitions.active[0] = active
    partitions.shared[0] = 1
    return partitions, tally
