"""Gathering numeric leaves into a `Batch`, and a table of what the open cell's leaves predict."""

from typing import NamedTuple

import numpy as np

from epicurus.inference.algorithms.machine import inline, step

from .layout import WHOLE, Batch, NumberLeaves, Quarters, Scratch, Statistics, Training, quarters
from .numbers import predict_leaves

QUARTERS = np.uint64(len(Quarters._fields))


@inline
def put_leaf(batch: Batch, place: int, statistics: Statistics, leaf: int) -> None:
    """Copy one of some listed leaves, or of the sides, into the batch."""
    total = second = 0.0
    for part in range(len(statistics.total)):
        total += statistics.total[part, leaf]
        second += statistics.second[part, leaf]
    batch.rows[place] = statistics.rows[leaf]
    batch.total[place] = total
    batch.second[place] = second


@inline
def put_sides(groups: int, sides: Statistics, batch: Batch) -> int:
    """Fill the batch with the whole cell and then each side, and count them."""
    for side in range(WHOLE, 2 * groups):
        put_leaf(batch, side - WHOLE, sides, side)
    return 2 * groups - WHOLE


@inline
def quarters_at(values: np.ndarray, b: np.uint64) -> Quarters[float]:
    """Group b's four entries, in an array that is laid out as `put_quarters` lays one group's."""
    first = QUARTERS * b
    return Quarters(
        values[first], values[first + np.uint64(1)], values[first + np.uint64(2)], values[first + np.uint64(3)]
    )


@inline
def set_quarters(values: np.ndarray, b: np.uint64, own: Quarters[float]) -> None:
    """Write what `quarters_at` reads."""
    first = QUARTERS * b
    values[first] = own.both
    values[first + np.uint64(1)] = own.only_a
    values[first + np.uint64(2)] = own.only_b
    values[first + np.uint64(3)] = own.neither


@inline
def add_quarters(a: np.uint64, by_side: np.ndarray, by_pair: np.ndarray, afresh: bool, out: np.ndarray) -> None:
    in_a = float(by_side[a])
    whole = float(by_side[WHOLE])
    for b in range(a):
        own = quarters(float(by_pair[a, b]), in_a, float(by_side[b]), whole)
        so_far = Quarters(0.0, 0.0, 0.0, 0.0) if afresh else quarters_at(out, b)
        both, only_a, only_b, neither = so_far
        set_quarters(out, b, Quarters(both + own.both, only_a + own.only_a, only_b + own.only_b, neither + own.neither))


@inline
def quarters_before(a: np.uint64, first: np.uint64) -> int:
    """Where those of group a start, in a batch of the quarters that each group from `first` on makes."""
    return int(np.int64(QUARTERS * (a - first) * (a + first - np.uint64(1)) // np.uint64(2)))


@step
def put_quarters(first: np.uint64, groups: np.uint64, sides: Statistics, pairs: Statistics, batch: Batch) -> np.uint64:
    """Fill the batch with the four quarters that a group makes with each earlier one, for as many groups as fit.

    It starts with the group `first`, and returns the next.
    """
    a = first
    while a < groups and quarters_before(a + np.uint64(1), first) <= len(batch.rows):
        start = quarters_before(a, first)
        add_quarters(a, sides.rows, pairs.rows, np.bool_(True), batch.rows[start:])
        for part in range(len(sides.total)):
            add_quarters(a, sides.total[part], pairs.total[part], part == 0, batch.total[start:])
            add_quarters(a, sides.second[part], pairs.second[part], part == 0, batch.second[start:])
        a += np.uint64(1)
    return a


class Moments(NamedTuple):
    """Of one more label in each leaf below the open cell. The first axis has the mean and then the variance."""

    of_sides: np.ndarray  # By side, less WHOLE.
    of_quarters: np.ndarray  # By group, and then as `put_quarters` lays one group's.


def new_moments(training: Training, scratch: Scratch) -> Moments:
    """Room for them, which is next to none unless the labels are numbers."""
    groups = len(scratch.pairs.rows) if training.numeric else 0
    return Moments(np.zeros((2, len(scratch.sides.rows))), np.empty((2, groups, int(QUARTERS) * groups)))


@inline
def fill_moments(
    by_row: bool | None, training: Training, groups: int, levels: int, scratch: Scratch, moments: Moments
) -> None:
    """Fill `moments` for the open cell, if the labels are numbers. `by_row` is the scratch's."""
    if by_row is not None and training.numeric:
        _fill_moments(training.leaves, groups, levels, scratch.sides, scratch.pairs, scratch.batch, moments)


@step
def _fill_moments(
    leaves: NumberLeaves, groups: int, levels: int, sides: Statistics, pairs: Statistics, batch: Batch, moments: Moments
) -> None:
    of_sides, of_quarters = moments
    predict_leaves(leaves, batch, put_sides(groups, sides, batch), of_sides[0], of_sides[1])
    first = np.uint64(1)
    size = np.uint64(groups if levels > 1 else 0)
    while first < size:
        end = put_quarters(first, size, sides, pairs, batch)
        predict_leaves(leaves, batch, quarters_before(end, first), batch.score, batch.variance)
        for a in range(first, end):
            start = np.uint64(quarters_before(a, first))
            for place in range(QUARTERS * a):
                of_quarters[0, a, place] = batch.score[start + place]
                of_quarters[1, a, place] = batch.variance[start + place]
        first = end


@inline
def quarter_moments(moments: Moments, groups: int, side: int, other_side: int) -> tuple[float, float]:
    """The mean and the variance of the quarter that two sides of different groups share."""
    later, earlier = (side, other_side) if side % groups > other_side % groups else (other_side, side)
    fails_a, a = divmod(later, groups)
    fails_b, b = divmod(earlier, groups)
    place = np.int64(QUARTERS) * b + 2 * fails_a + fails_b
    return moments.of_quarters[0, a, place], moments.of_quarters[1, a, place]
