"""The credit that each test's splits earn, as `models.families.trees.importance` defines it, summed over the posterior.

Classes are scored by their counts. Numbers are scored by their ranks, for which a cell is opened a second time.
"""

import numpy as np

from epicurus.inference.algorithms.cutoffs import TREE_TERM
from epicurus.inference.algorithms.machine import inline, kernel
from epicurus.models.families.trees.importance import likeness

from .layout import INVALID, WHOLE, Scratch, Statistics, Training
from .leaves import Chances, fill_chances
from .routes import passing_within
from .scoring import open_cell

_likeness = inline(likeness)


@inline
def _credit(ranked: bool, sides: Statistics, pairs: Statistics, groups: int, side: int, group: int) -> float:
    """What a group earns for splitting a side, or the WHOLE cell."""
    rows = float(sides.rows[side])
    passing = passing_within(sides.rows, pairs.rows, groups, side, group)
    credit = 0.0
    for k in range(len(sides.counts) - 1):
        if ranked:
            # No rank is wild, so the sums have one part.
            all_total = sides.total[0, side]
            all_squares = sides.second[0, side]
            total = passing_within(sides.total[0], pairs.total[0], groups, side, group)
            squares = passing_within(sides.second[0], pairs.second[0], groups, side, group)
        else:
            all_total = all_squares = float(sides.counts[k, side])
            total = squares = passing_within(sides.counts[k], pairs.counts[k], groups, side, group)
        mean = all_total / max(rows, 1.0)
        credit += _likeness(passing, total, squares, mean)
        credit += _likeness(rows - passing, all_total - total, all_squares - squares, mean)
    return max(credit, 0.0)


@kernel
def credit_splits(cells: np.ndarray, weights: np.ndarray, scored: Training, scratch: Scratch) -> np.ndarray:
    """By test: Σ_cells weight · (the credit for splitting the cell by the test). `weights` is cells × tests."""
    side_of_test = scratch.groups.side_of_test
    credits = np.zeros(len(side_of_test))
    for cell in range(len(cells)):
        groups = open_cell(cells[cell], scored, np.int64(1), scratch)
        for test in range(len(side_of_test)):
            if side_of_test[test] != INVALID and weights[cell, test] > TREE_TERM:
                group = side_of_test[test] % groups
                credit = _credit(scored.numeric, scratch.sides, scratch.pairs, groups, np.int64(WHOLE), group)
                credits[test] += weights[cell, test] * credit
    return credits


@kernel
def credit_subtrees(
    cells: np.ndarray,
    reach: np.ndarray,
    training: Training,
    levels: int,
    prior: np.ndarray,
    scratch: Scratch,
    chances: Chances,
    scored: Training,
    of_scores: Scratch,
) -> np.ndarray:
    """By test: Σ_cells reach · (its expected credit below the cell). For classes, `of_scores` is `scratch` itself."""
    side_of_test = scratch.groups.side_of_test
    members = scratch.groups.members
    sides = of_scores.sides
    pairs = of_scores.pairs
    credits = np.zeros(len(side_of_test))
    by_group = np.empty(len(members))
    for cell in range(len(cells)):
        groups = open_cell(cells[cell], training, levels, scratch)
        fill_chances(groups, levels, prior, training.logs, scratch, chances)
        if scored.numeric:
            open_cell(cells[cell], scored, levels, of_scores)
        least = TREE_TERM / reach[cell]
        for group in range(groups):
            credit = chances.reached[group] * _credit(scored.numeric, sides, pairs, groups, np.int64(WHOLE), group)
            for side in range(2 * groups if levels > 1 else 0):
                if chances.splits[group, side] > least:
                    credit += chances.splits[group, side] * _credit(scored.numeric, sides, pairs, groups, side, group)
            by_group[group] = reach[cell] * credit / members[group]
        for test in range(len(side_of_test)):
            if side_of_test[test] != INVALID:
                credits[test] += by_group[side_of_test[test] % groups]
    return credits
