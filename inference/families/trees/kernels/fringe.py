"""The recurrence over the last two levels of tests, which are solved from a cell's scores and never stored."""

from typing import NamedTuple

import numpy as np

from epicurus.inference.algorithms.machine import fast_exp, step
from epicurus.inference.algorithms.ranking import NUDGE

from .layout import NEVER, WHOLE, Groups, Scores, Scratch, Training, Weights, padded
from .scoring import open_cell

AT_CELL = 0
AT_SIDES = 1
"""The kernels take the two entries of a node prior that start at the cell's depth."""


@step
def weigh_subtrees(
    groups: int, grouped: Groups, scores: Scores, prior: np.ndarray, logs: np.ndarray, weights: Weights
) -> None:
    """Fill `weights` for the open cell under one prior: first its sides, and then the whole.

        Z(side) = stop · L(side) + split · Σ_t L(side ∧ t) · L(side ∧ ¬t)
        Z(cell) = stop · L(cell) + split · Σ_g members(g) · Z(side g) · Z(side G + g)

    A test's share of its column is within the sum: `scores` has it for the sides, and side g bears it for the cell.
    The best subtree has maxima for the sums, and pays NUDGE for each split, so that of tied trees the smallest wins.
    """
    log_stop, log_split, log_best, total_over_best = weights
    members = grouped.members
    valid_tests = scores.valid_tests
    uses_labels = prior[AT_CELL]["uses_labels"]
    shared = prior[AT_CELL]["shared"]

    stop = prior[AT_SIDES]["log_stop"]
    split = prior[AT_SIDES]["log_split"]
    for side in range(2 * groups):
        fit = scores.leaf[side] if uses_labels else 0.0
        sharing = logs[np.uint64(scores.valid_columns[side])] if shared else 0.0
        can_split = valid_tests[side] > 0
        log_stop[side] = fit + stop if can_split else fit
        log_split[side] = split - sharing if can_split else NEVER
    for group in range(groups):
        log_stop[group] -= logs[grouped.rivals[group]]
        log_split[group] -= logs[grouped.rivals[group]]

    # This loop is apart from the last, whose look-ups would keep it from using vector instructions.
    splits_over_best = scores.splits_over_best if uses_labels else valid_tests
    for side in range(padded(2 * groups)):
        as_leaf = log_stop[side]
        fit = scores.best_split[side]
        as_split = log_split[side] + (fit if uses_labels else 0.0)
        best = as_split - NUDGE if as_split - NUDGE > as_leaf else as_leaf
        log_best[side] = best
        total_over_best[side] = fast_exp(as_leaf - best) + splits_over_best[side] * fast_exp(as_split - best)

    best_sides = NEVER
    for group in range(groups):
        best_sides = max(best_sides, log_best[group] + log_best[groups + group])
    fit = scores.leaf[WHOLE] if uses_labels else 0.0
    as_leaf = fit + prior[AT_CELL]["log_stop"] if groups else fit
    split = prior[AT_CELL]["log_split"] - (logs[np.uint64(scores.valid_columns[WHOLE])] if shared else 0.0)
    best = max(as_leaf, split + best_sides - NUDGE)
    total = fast_exp(as_leaf - best)
    for group in range(groups):
        ratio = members[group] * total_over_best[group] * total_over_best[groups + group]
        total += ratio * fast_exp(split + log_best[group] + log_best[groups + group] - best)
    log_stop[WHOLE] = as_leaf
    log_split[WHOLE] = split
    log_best[WHOLE] = best
    total_over_best[WHOLE] = total


class Solved(NamedTuple):
    """What is found of each of some cells."""

    log_totals: np.ndarray  # priors × cells: the sum over the cell's subtrees.
    log_bests: np.ndarray  # The same for the best of them.
    subtrees: np.ndarray  # How many there are.


def new_solved(priors: int, cells: int) -> Solved:
    """Room for it."""
    return Solved(np.empty((priors, cells)), np.empty((priors, cells)), np.empty(cells, np.int64))


@step
def solve_cells(
    cells: np.ndarray, training: Training, levels: int, priors: np.ndarray, scratch: Scratch, solved: Solved
) -> int:
    """Fill `solved`. The last cell is left open, and weighed by the last prior; its number of groups is returned.

    count(cell) = 1 + Σ_g members(g) · (1 + valid tests of side g) · (1 + valid tests of side G + g)
    """
    log_totals, log_bests, subtrees = solved
    groups = int(np.int64(0))
    members = scratch.groups.members
    valid_tests = scratch.scores.valid_tests
    weights = scratch.weights
    for cell in range(len(cells)):
        groups = open_cell(cells[cell], training, levels, scratch)
        subtrees[cell] = 1
        for group in range(groups):
            subtrees[cell] += np.int64(members[group] * (1 + valid_tests[group]) * (1 + valid_tests[groups + group]))
        for i in range(len(priors)):
            weigh_subtrees(groups, scratch.groups, scratch.scores, priors[i], training.logs, weights)
            log_bests[i, cell] = weights.log_best[WHOLE]
            log_totals[i, cell] = weights.log_best[WHOLE] + np.log(weights.total_over_best[WHOLE])
    return groups
