"""The sums of numeric labels in the open cell, which are kept running from one threshold to the next."""

import numpy as np

from epicurus.inference.algorithms.bit_sets import WORD_BITS
from epicurus.inference.algorithms.machine import inline, lowest_bit, popcount, step

from .layout import ROWS_AT_ONCE, WHOLE, Running, Statistics, Training, padded

Four = tuple[float, float, float, float]


@inline
def _sum_whole_cell(cell: np.ndarray, words: int, z: np.ndarray, seconds: np.ndarray) -> tuple[float, float]:
    """The sums of both statistics over the cell's first so many words."""
    total = second = 0.0
    for word in range(words):
        left = cell[word]
        while left:
            row = np.uint64(WORD_BITS * word + lowest_bit(left))
            left &= left - np.uint64(1)
            total += z[row]
            second += seconds[row]
    return total, second


@inline
def _plan_sums(cell: np.ndarray, training: Training, first_test: np.ndarray, running: Running) -> None:
    """Fill `afresh` and `reach`. A group is paired only with those before it, so it needs no later test."""
    columns = training.columns
    reach = 0
    for group in range(len(first_test) - 1, -1, -1):
        test = np.uint64(first_test[group])
        previous = np.uint64(first_test[max(group - 1, 0)])
        changed = passing = 0
        for word in range(training.class_starts[1]):
            changed += popcount(cell[word] & (columns[word, test] ^ columns[word, previous]))
            passing += popcount(cell[word] & columns[word, test])
        reach = max(reach, padded(first_test[group]))
        running.reach[group] = reach
        running.afresh[group] = group == 0 or changed >= passing
        if running.afresh[group]:
            reach = 0


@inline
def _list_change(running: Running, place: int, row: np.uint64, total: float, second: float) -> None:
    running.changed[np.uint64(place)] = row
    running.changes[np.uint64(place), 0] = total
    running.changes[np.uint64(place), 1] = second


@inline
def _add_changes(passes: np.ndarray, first: np.uint64, tests: np.uint64, running: Running) -> None:
    """Add the four listed rows from `first` on to the sums of each test that they pass."""
    rows = running.changed[first:]
    changes = running.changes[first:]
    outcomes = passes[rows[0]], passes[rows[1]], passes[rows[2]], passes[rows[3]]
    totals = changes[0, 0], changes[1, 0], changes[2, 0], changes[3, 0]
    seconds = changes[0, 1], changes[1, 1], changes[2, 1], changes[3, 1]
    for test in range(tests):
        passing = float(outcomes[0][test]), float(outcomes[1][test]), float(outcomes[2][test]), float(outcomes[3][test])
        running.total[test] += _dot(passing, totals)
        running.second[test] += _dot(passing, seconds)


@inline
def _dot(first: Four, second: Four) -> float:
    return first[0] * second[0] + first[1] * second[1] + first[2] * second[2] + first[3] * second[3]


@step
def sum_sides(
    cell: np.ndarray,
    training: Training,
    part: int,
    first_test: np.ndarray,
    with_pairs: bool,
    running: Running,
    sides: Statistics,
    pairs: Statistics,
) -> None:
    """Sum one part of both statistics over the cell, each side, and the rows that pass each pair of groups.

    Neighbouring thresholds differ in few rows. So a group starts from the sums of the one before, and adds or takes
    away the rows that differ, unless those are more than its own.
    """
    columns = training.columns
    labelled_words = training.class_starts[1]
    z = training.z[part]
    seconds = training.second[part]
    all_total, all_second = _sum_whole_cell(cell, labelled_words, z, seconds)
    sides.total[part, WHOLE] = all_total
    sides.second[part, WHOLE] = all_second

    groups = len(first_test)
    _plan_sums(cell, training, first_test, running)
    total = second = 0.0
    for group in range(groups):
        test = np.uint64(first_test[group])
        previous = np.uint64(first_test[max(group - 1, 0)])
        tests = running.reach[group] if with_pairs else np.uint64(0)
        afresh = running.afresh[group]
        if afresh:
            total = second = 0.0
            for other in range(tests):
                running.total[other] = running.second[other] = 0.0

        changed = 0
        for word in range(labelled_words):
            inside = cell[word] & columns[word, test]
            left = inside if afresh else inside ^ (cell[word] & columns[word, previous])
            while left:
                bit = np.uint64(lowest_bit(left))
                left &= left - np.uint64(1)
                row = np.uint64(WORD_BITS * word) + bit
                sign = 2.0 * ((inside >> bit) & np.uint64(1)) - 1
                _list_change(running, changed, row, sign * z[row], sign * seconds[row])
                total += sign * z[row]
                second += sign * seconds[row]
                changed += 1
        for spare in range(ROWS_AT_ONCE):
            _list_change(running, changed + spare, np.uint64(0), 0.0, 0.0)
        for first in range(0, changed, ROWS_AT_ONCE):
            _add_changes(training.passes, np.uint64(first), tests, running)

        sides.total[part, group] = total
        sides.second[part, group] = second
        sides.total[part, groups + group] = all_total - total
        sides.second[part, groups + group] = all_second - second
        if with_pairs:
            for earlier in range(group):
                pairs.total[part, group, earlier] = running.total[np.uint64(first_test[earlier])]
                pairs.second[part, group, earlier] = running.second[np.uint64(first_test[earlier])]
