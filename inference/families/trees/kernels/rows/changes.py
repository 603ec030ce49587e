"""A numeric label that is added to a leaf or taken from it, and bounds on what taking one can gain."""

from typing import NamedTuple

import numpy as np

from epicurus.inference.algorithms.bit_sets import WORD_BITS
from epicurus.inference.algorithms.cutoffs import PRECISION
from epicurus.inference.algorithms.machine import inline, kernel, step

from ..copies import looked_up
from ..layout import BATCH, NORMAL, Batch, NumberLeaves, Statistics, Training
from ..leaves import Leaves
from ..numbers import score_leaves

ADD = 1
REMOVE = -1
SIZE_STEP = 1.5
"""The bound on removing a label takes together the leaves whose sizes are within this factor."""


class Change(NamedTuple):
    """A label for each query row, to be added or removed one at a time."""

    z: np.ndarray  # In standard units.
    total: np.ndarray  # parts × rows: what each label adds to a leaf's sum, which is negative if it is removed.
    second: np.ndarray
    log_base: np.ndarray  # The part of each label's log ratio that is the same in every leaf.
    sign: int  # ADD or REMOVE.
    log_least: float  # Terms below this are skipped.
    log_greatest: float  # No leaf has a higher ratio for any of the labels.


@inline
def term_for_size(training: Training, rows: float) -> float:
    """The term of a leaf's log likelihood that goes by its number of rows."""
    if len(training.copies):
        return looked_up(training.by_rows, training.rows_tail, rows)
    return training.by_rows[np.uint32(np.int32(rows))]


@step
def score_changed(
    training: Training, listed: Statistics, leaves: np.ndarray, change: Change, row: int, times: float, batch: Batch
) -> None:
    """Fill `batch.score` with the log likelihood of some listed leaves, with a row's change made 0 times or once."""
    for i in range(len(leaves)):
        leaf = np.uint64(leaves[i])
        total = second = 0.0
        for part in range(len(listed.total)):
            total += listed.total[part, leaf] + times * change.total[part, row]
            second += listed.second[part, leaf] + times * change.second[part, row]
        batch.rows[i] = max(listed.rows[leaf] + times * change.sign, 0.0)
        batch.total[i] = total
        batch.second[i] = second
    score_leaves(training.leaves, batch, len(leaves))
    for i in range(len(leaves)):
        batch.score[i] += term_for_size(training, batch.rows[i]) + times * change.log_base[row]


@step
def keep_heavy(
    training: Training,
    leaves: Leaves,
    candidates: np.ndarray,
    rows: np.ndarray,
    log_masses: np.ndarray,
    change: Change,
    batch: Batch,
    bounds: np.ndarray,
    kept: np.ndarray,
) -> int:
    """List the candidates that may have a term for one of these rows, and count them. Their weights are P / L.

    The gain from removing a label is convex in it, so the lowest and the highest bound the rest. Adding one has no
    such bound, nor any need of it: its ratio is never large. `bounds` is room for a batch.
    """
    if change.sign == ADD:
        for i in range(len(candidates)):
            kept[i] = candidates[i]
        return len(candidates)
    heaviest = -np.inf
    lowest = highest = 0
    for i in range(len(rows)):
        heaviest = max(heaviest, log_masses[i])
        lowest = i if change.z[rows[i]] < change.z[rows[lowest]] else lowest
        highest = i if change.z[rows[i]] > change.z[rows[highest]] else highest

    listed = leaves.statistics
    signed = training.leaves.kind == NORMAL
    count = 0
    for start in range(0, len(candidates), BATCH):
        some = candidates[start : start + BATCH]
        score_changed(training, listed, some, change, np.int64(rows[lowest]), 1.0, batch)
        for i in range(len(some)):
            bounds[i] = batch.score[i]
        score_changed(training, listed, some, change, np.int64(rows[highest]), 1.0, batch)
        for i in range(len(some)):
            leaf = some[i]
            # Counts and amounts have no bound where the highest label is all that the leaf has, or more.
            bounded = signed or batch.total[i] > 0
            light = bounded and heaviest + leaves.weight[leaf] + max(bounds[i], batch.score[i]) < change.log_least
            kept[count] = leaf
            count += listed.rows[leaf] > 0 and not light
    return count


@kernel
def removal_bounds(cells: np.ndarray, places: np.ndarray, z: np.ndarray, normal: NumberLeaves) -> np.ndarray:
    """For each cell, a bound on the last two terms of the log ratio for removing a label from a Normal leaf below it:

        (by_rows[n] - by_rows[n + 1]) + (shape + n / 2) · log(rate before / rate after) + log(rate before) / 2

    where n labels are left. The label adds at most range² / 2 to the rate, if the range of the cell's labels includes
    the prior's mean, 0. And no n of them scatter less than the n closest together, which are neighbours once sorted.
    `z` is all the labels, sorted, and `places` has the bit of each.
    """
    bounds = np.empty(len(cells))
    own = np.empty(len(z) + 1)
    totals = np.zeros(len(z) + 1)  # Of the cell's first so many labels.
    squares = np.zeros(len(z) + 1)
    for cell in range(len(cells)):
        count = np.uint64(0)
        for i in range(len(z)):  # With no branch, as it could not be foreseen.
            word, bit = divmod(np.uint64(places[i]), np.uint64(WORD_BITS))
            own[count] = z[i]
            count += (cells[cell, word] >> bit) & np.uint64(1)
        rows = np.int64(count)
        lowest = highest = 0.0
        for i in range(rows):
            totals[i + 1] = totals[i] + own[i]
            squares[i + 1] = squares[i] + own[i] * own[i]
            lowest = min(lowest, own[i])
            highest = max(highest, own[i])
        most_added = (highest - lowest) ** 2 / 2
        rounding = PRECISION * rows * squares[rows]

        by_rates = 0.0
        fewest = 1
        while fewest <= rows:
            least_scatter = np.inf
            for start in range(rows - fewest + 1):
                total = totals[start + fewest] - totals[start]
                least_scatter = min(least_scatter, squares[start + fewest] - squares[start] - total * total / fewest)
            least_rate = normal.rate + max(least_scatter - rounding, 0.0) / 2
            most = int(np.ceil(fewest * SIZE_STEP))
            by_rates = max(by_rates, (normal.shape + most / 2) * np.log1p(most_added / least_rate))
            fewest = most
        # The first size covers n = 0 too, since one label has no more scatter than none.
        bounds[cell] = by_rates + np.log(normal.rate + squares[rows] / 2) / 2
    return bounds
