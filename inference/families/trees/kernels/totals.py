"""From the open cell's table of splits to each side's total, where the prior picks a column and then a test.

A test's share of a split is 1 / (the valid columns · the valid tests of its column). The second factor differs from
test to test, so it is put into the table, and every later reader finds it there.
"""

import numpy as np

from epicurus.inference.algorithms.machine import LANES, fast_exp, fast_log, inline

from .layout import LONE, NEVER, WHOLE, Groups, Scores, padded


@inline
def total_splits(groups: Groups, count: int, levels: int, logs: np.ndarray, scores: Scores) -> None:
    """For each side: its best split, its valid tests and columns, and Σ_tests exp(split - best).

    Plain likelihoods are added up as they come, and divided by the best at the end. Logs must wait for the best.
    """
    splits = scores.splits
    best_split = scores.best_split
    splits_over_best = scores.splits_over_best
    valid_tests = scores.valid_tests
    valid_columns = scores.valid_columns
    sides = padded(2 * count)
    for side in range(sides):
        best_split[side] = NEVER
        splits_over_best[side] = 0.0
        valid_tests[side] = 0.0
        valid_columns[side] = 0.0
    valid_columns[WHOLE] = 0.0

    first = int(np.int64(0))
    while first < count:
        end = first + 1
        if groups.column[first] == LONE:
            valid_columns[WHOLE] += groups.members[first]
            if levels > 1:
                _add_lone_tests(groups.members[first], splits[first], sides, scores)
        else:
            while end < count and groups.column[end] == groups.column[first]:
                end += 1
            valid_columns[WHOLE] += 1
            if levels > 1:
                _add_column(groups.members, first, end, sides, logs, scores)
        first = end
    if levels < 2:
        return

    # Till now `valid_columns` has had only what a column of several tests takes off their count.
    for side in range(sides):
        valid_columns[side] += valid_tests[side]
    if scores.plain[0]:
        for side in range(sides):
            best = best_split[side]
            splits_over_best[side] = splits_over_best[side] / best if best > 0 else 0.0
            best_split[side] = fast_log(best) if best > 0 else NEVER
        return
    # This loop takes one vector at a time, so it needs less padding.
    sides = (2 * count + LANES - 1) // LANES * LANES
    for group in range(count):
        tests = groups.members[group]
        for side in range(sides):
            splits_over_best[side] += tests * fast_exp(splits[group, side] - best_split[side])


@inline
def _add_lone_tests(tests: float, splits: np.ndarray, sides: int, scores: Scores) -> None:
    """Count a group of tests that are each their column's only one. `splits` is its row of the table."""
    best_split = scores.best_split
    valid_tests = scores.valid_tests
    totals = scores.splits_over_best
    plain = scores.plain[0]
    invalid = 0.0 if plain else NEVER
    for side in range(sides):
        split = splits[side]
        best_split[side] = split if split > best_split[side] else best_split[side]  # `max` is not vectorised.
        valid_tests[side] += tests if split > invalid else 0.0
        totals[side] += tests * split if plain else 0.0


@inline
def _add_column(members: np.ndarray, first: int, end: int, sides: int, logs: np.ndarray, scores: Scores) -> None:
    """Count the groups of one column, and divide their splits by the number of its tests that are valid."""
    splits = scores.splits
    best_split = scores.best_split
    in_column = scores.in_column
    totals = scores.splits_over_best
    plain = scores.plain[0]
    invalid = 0.0 if plain else NEVER
    tests = members[first]
    for side in range(sides):
        in_column[side] = tests if splits[first, side] > invalid else 0.0
    for group in range(np.uint64(first + 1), np.uint64(end)):
        tests = members[group]
        for side in range(sides):
            in_column[side] += tests if splits[group, side] > invalid else 0.0
    for side in range(sides):
        valid = in_column[side]
        scores.valid_tests[side] += valid
        scores.valid_columns[side] -= valid - 1 if valid > 0 else 0.0
    if plain:
        for side in range(sides):
            in_column[side] = 1 / in_column[side] if in_column[side] > 0 else 0.0
    else:
        for side in range(sides):
            in_column[side] = logs[np.uint32(np.int32(in_column[side]))]
    for group in range(np.uint64(first), np.uint64(end)):
        tests = members[group]
        for side in range(sides):
            split = splits[group, side] * in_column[side] if plain else splits[group, side] - in_column[side]
            splits[group, side] = split
            best_split[side] = split if split > best_split[side] else best_split[side]
            totals[side] += tests * split if plain else 0.0
