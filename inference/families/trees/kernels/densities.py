"""How the evidence changes when a numeric label is added to the training rows, or taken from them.

    Z(with the change) / Z = Σ over the leaves that hold the row of P(leaf) · L(leaf with the change) / L(leaf)

The ratio depends on the row's own label, so there is no quadratic to share: each leaf is visited for each row.

An outlier's ratio can be exp(1000) in one leaf and 1 in another, so a leaf of probability exp(-900) may carry the sum.
That is why every weight here is a logarithm.
"""

from typing import NamedTuple

import numpy as np

from epicurus.inference.algorithms.bit_sets import WORD_BITS
from epicurus.inference.algorithms.cutoffs import PRECISION
from epicurus.inference.algorithms.machine import fast_exp, inline, kernel, lowest_bit, popcount, step

from .copies import looked_up
from .layout import BATCH, NEVER, NORMAL, WHOLE, Batch, NumberLeaves, Scratch, Statistics, Training
from .leaves import Chances, Leaves, fill_log_chances, list_leaves
from .numbers import score_leaves
from .routes import Arrivals, Shares, find_shares, find_unknown, quarter_shift, share_of_side
from .scoring import open_cell

ADD = 1
REMOVE = -1
ROUNDED_SHARE = 1e-9
"""A smaller share is what rounding leaves of 1 - 1. The least true one is one over the number of tests."""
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


class Queue(NamedTuple):
    """Pairs of a leaf and a row in it, which wait to be scored together. Their statistics are in a `Batch`."""

    row: np.ndarray
    place: np.ndarray  # The same in the batch of rows.
    within: np.ndarray  # The probability that the row is in the leaf.
    log_term: np.ndarray  # All of the pair's log term but its score.


class Ratios(NamedTuple):
    """Each row's sum, kept as a multiple of its largest term so far; and room to add to it."""

    log_largest: np.ndarray
    multiple: np.ndarray
    queue: Queue
    in_side: np.ndarray  # sides × words: the rows of the batch at hand that can be there.
    is_shared: np.ndarray  # By side: whether any of those can be outside it too.
    bounds: np.ndarray  # For a batch of leaves.
    for_cell: np.ndarray  # The listed leaves that matter to any of the cell's rows.
    for_batch: np.ndarray

    def logs(self) -> np.ndarray:
        """The logarithm of each sum."""
        with np.errstate(divide="ignore"):
            return self.log_largest + np.log(self.multiple.clip(min=0))


def new_ratios(rows: int, scratch: Scratch, leaves: Leaves) -> Ratios:
    """Sums of no terms."""
    queue = Queue(*np.zeros((2, BATCH), np.uint32), *np.zeros((2, BATCH)))
    in_side = np.zeros((len(scratch.sides.rows), BATCH // WORD_BITS), np.uint64)
    listed = np.empty((2, len(leaves.weight)), np.int64)
    return Ratios(
        np.full(rows, NEVER), np.zeros(rows), queue, in_side, np.zeros(len(in_side), bool), np.zeros(BATCH), *listed
    )


@inline
def _by_rows(training: Training, rows: float) -> float:
    if len(training.copies):
        return looked_up(training.by_rows, training.rows_tail, rows)
    return training.by_rows[np.uint32(np.int32(rows))]


@step
def _score_changed(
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
        batch.score[i] += _by_rows(training, batch.rows[i]) + times * change.log_base[row]


@step
def _find_sides(groups: int, rows: int, by_group: np.ndarray, in_side: np.ndarray, is_shared: np.ndarray) -> None:
    """Fill `in_side` and `is_shared` for a batch of so many rows."""
    for word in range((rows + WORD_BITS - 1) // WORD_BITS):
        start = WORD_BITS * word
        every_row = ~np.uint64(0) >> np.uint64(max(start + WORD_BITS - rows, 0))
        in_side[WHOLE, word] = every_row
        for group in range(groups):
            first = opposite = np.uint64(0)
            for bit in range(np.uint64(min(WORD_BITS, rows - start))):
                share = by_group[group, np.uint64(start) + bit]
                first |= np.uint64(share > ROUNDED_SHARE) << bit
                opposite |= np.uint64(1 - share > ROUNDED_SHARE) << bit
            in_side[group, word] = first
            in_side[groups + group, word] = opposite
            is_shared[group] = is_shared[groups + group] = (first & opposite) > 0 or (word > 0 and is_shared[group])


@step
def _add_queued(leaves: NumberLeaves, count: int, batch: Batch, ratios: Ratios) -> None:
    """Score so many pairs, and add their terms. The loops are apart so that the costly one uses vector instructions."""
    log_largest, multiple = ratios.log_largest, ratios.multiple
    rows, _, within, terms = ratios.queue
    score_leaves(leaves, batch, count)
    for i in range(count):
        terms[i] += batch.score[i]
        row = rows[i]
        if terms[i] > log_largest[row]:
            multiple[row] *= fast_exp(log_largest[row] - terms[i])
            log_largest[row] = terms[i]
    for i in range(count):
        terms[i] -= log_largest[rows[i]]
    for i in range(count):
        terms[i] = within[i] * fast_exp(terms[i])
    for i in range(count):
        multiple[rows[i]] += terms[i]


@step
def _share_out(
    quarter: np.ndarray,
    groups: int,
    unsure: bool,
    log_splits: np.ndarray,
    scratch: Scratch,
    shares: Shares,
    places: np.ndarray,
    within: np.ndarray,
) -> None:
    """Fill the probability that the rows at some places of the batch are in a leaf, which has these two sides."""
    first, second = quarter[0], quarter[1]
    for i, place in enumerate(places):
        within[i] = share_of_side(groups, first, shares, place) * share_of_side(groups, second, shares, place)
    for order in range(2 if unsure and second != WHOLE else 0):
        earlier, later = quarter[order], quarter[1 - order]
        shift = quarter_shift(earlier, later, groups, log_splits, scratch.sides, scratch.pairs, shares)
        unknown = shares.unknown[later % groups]
        for i in range(len(places) if shift else 0):
            within[i] += shift * share_of_side(groups, earlier, shares, places[i]) * unknown[places[i]]


@step
def _add_leaves(
    training: Training,
    groups: int,
    leaves: Leaves,
    kept: np.ndarray,
    rows: np.ndarray,
    log_masses: np.ndarray,
    unsure: bool,
    log_splits: np.ndarray,
    scratch: Scratch,
    shares: Shares,
    change: Change,
    ratios: Ratios,
) -> None:
    """Add the term of each kept leaf for each row of a batch that can be in it."""
    listed, batch, queue, in_side = leaves.statistics, scratch.batch, ratios.queue, ratios.in_side
    words = (len(rows) + WORD_BITS - 1) // WORD_BITS
    queued = np.uint64(0)
    for leaf in kept:
        first, second = leaves.sides[leaf, 0], leaves.sides[leaf, 1]
        members = 0
        for word in range(words):
            members += popcount(in_side[first, word] & in_side[second, word])
        if np.int64(queued) + members > BATCH:
            _add_queued(training.leaves, np.int64(queued), batch, ratios)
            queued = np.uint64(0)

        start = queued
        for word in range(words):
            left = in_side[first, word] & in_side[second, word]
            while left:
                queue.place[queued] = WORD_BITS * word + lowest_bit(left)
                left &= left - np.uint64(1)
                queued += np.uint64(1)
        size = max(float(listed.rows[leaf]) + change.sign, 0.0)
        log_weight = leaves.weight[leaf] + _by_rows(training, size)
        for i in range(start, queued):
            row = rows[queue.place[i]]
            queue.row[i] = row
            queue.within[i] = 1.0
            queue.log_term[i] = log_masses[queue.place[i]] + log_weight + change.log_base[row]
            batch.rows[i] = size
            batch.total[i] = batch.second[i] = 0.0
        for part in range(len(listed.total)):
            total, second_total = listed.total[part, leaf], listed.second[part, leaf]
            for i in range(start, queued):
                batch.total[i] += total + change.total[part, queue.row[i]]
                batch.second[i] += second_total + change.second[part, queue.row[i]]
        if unsure or ratios.is_shared[first] or ratios.is_shared[second]:
            places, within = queue.place[start:queued], queue.within[start:queued]
            _share_out(leaves.sides[leaf], groups, unsure, log_splits, scratch, shares, places, within)
    _add_queued(training.leaves, np.int64(queued), batch, ratios)


@step
def _keep_heavy(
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
        _score_changed(training, listed, some, change, np.int64(rows[lowest]), 1.0, batch)
        for i in range(len(some)):
            bounds[i] = batch.score[i]
        _score_changed(training, listed, some, change, np.int64(rows[highest]), 1.0, batch)
        for i in range(len(some)):
            leaf = some[i]
            # Counts and amounts have no bound where the highest label is all that the leaf has, or more.
            bounded = signed or batch.total[i] > 0
            light = bounded and heaviest + leaves.weight[leaf] + max(bounds[i], batch.score[i]) < change.log_least
            kept[count] = leaf
            count += listed.rows[leaf] > 0 and not light
    return count


@kernel
def add_ratios(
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
    ratios: Ratios,
) -> None:
    """Add these cells' part in that sum to `ratios`, for each row of `queries`, which is rows × tests.

    If rows arrive in the order of their labels, a light leaf is skipped for all but the first and the last batches.
    """
    statistics = leaves.statistics
    room = scratch.batch
    for_cell, for_batch, bounds = ratios.for_cell, ratios.for_batch, ratios.bounds
    for cell in range(len(cells)):
        rows = arrivals.rows[arrivals.starts[cell] : arrivals.starts[cell + 1]]
        log_masses = arrivals.masses[arrivals.starts[cell] : arrivals.starts[cell + 1]]
        if not len(rows):
            continue
        heaviest = -np.inf
        for log_mass in log_masses:
            heaviest = max(heaviest, log_mass)
        groups = open_cell(cells[cell], training, levels, scratch)
        fill_log_chances(groups, levels, prior, training.logs, scratch, chances)
        least = change.log_least - change.log_greatest - heaviest
        listed = list_leaves(groups, levels, least, np.bool_(True), chances, scratch.sides, scratch.pairs, leaves)
        for leaf in range(listed):
            for_cell[leaf] = leaf
        for start in range(0, listed, BATCH):
            some = for_cell[start : min(start + BATCH, listed)]
            _score_changed(training, statistics, some, change, np.int64(rows[0]), 0.0, room)
            for i in range(len(some)):
                leaves.weight[start + i] -= room.score[i]
        if len(rows) > BATCH:
            listed = _keep_heavy(training, leaves, for_cell[:listed], rows, log_masses, change, room, bounds, for_cell)

        for start in range(0, len(rows), BATCH):
            batch = rows[start : start + BATCH]
            batch_masses = log_masses[start : start + BATCH]
            kept = _keep_heavy(
                training, leaves, for_cell[:listed], batch, batch_masses, change, room, bounds, for_batch
            )
            if not kept:
                continue
            find_shares(queries, batch, groups, scratch.groups, shares)
            unsure = find_unknown(queries, batch, groups, scratch.groups, scratch.sides, scratch.pairs, shares)
            _find_sides(groups, len(batch), shares.by_group, ratios.in_side, ratios.is_shared)
            _add_leaves(
                training,
                groups,
                leaves,
                for_batch[:kept],
                batch,
                batch_masses,
                unsure,
                chances.splits,
                scratch,
                shares,
                change,
                ratios,
            )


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
