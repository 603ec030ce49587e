"""The terms of `densities`, one for each leaf and each row in it, scored a batch at a time and added up by row."""

from typing import NamedTuple

import numpy as np

from epicurus.inference.algorithms.bit_sets import WORD_BITS
from epicurus.inference.algorithms.machine import fast_exp, lowest_bit, popcount, step

from ..layout import BATCH, NEVER, WHOLE, Batch, NumberLeaves, Scratch, Training
from ..leaves import Leaves
from ..numbers import score_leaves
from .changes import Change, term_for_size
from .routes import Shares, quarter_shift, share_of_side

ROUNDED_SHARE = 1e-9
"""A smaller share is what rounding leaves of 1 - 1. The least true one is one over the number of tests."""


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


@step
def find_sides(groups: int, rows: int, by_group: np.ndarray, in_side: np.ndarray, is_shared: np.ndarray) -> None:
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
def add_leaves(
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
        log_weight = leaves.weight[leaf] + term_for_size(training, size)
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
