"""The backward pass below a cell: the posterior probability of each leaf and split, and sums weighted by them."""

import math
from typing import NamedTuple

import numpy as np

from epicurus.inference.algorithms.cutoffs import NEGLIGIBLE, TREE_TERM
from epicurus.inference.algorithms.machine import aligned_zeros, fast_exp, inline, kernel, step

from .batches import put_leaf
from .copies import add_gradient
from .fringe import AT_CELL, weigh_subtrees
from .layout import WHOLE, Quarters, Scratch, Statistics, Training, padded, quarters_of
from .numbers import score_gradient
from .scoring import open_cell

LOG_2 = math.log(2)


class Chances(NamedTuple):
    """Posterior probabilities below the open cell, given that the tree has that cell."""

    reached: np.ndarray  # By side: that the cell's split makes it.
    leaf: np.ndarray  # By side: that it is made, and is a leaf.
    scale: np.ndarray  # By side: what turns the weight of one of its subtrees into a probability.
    splits: np.ndarray  # groups × sides: that it is made, and split by the group.


def new_chances(scratch: Scratch) -> Chances:
    """Room for them. The table of splits is large, so its probabilities overwrite its scores."""
    reached, leaf, scale = aligned_zeros((3, len(scratch.scores.leaf)))
    return Chances(reached, leaf, scale, scratch.scores.splits)


@step
def fill_chances(
    groups: int, levels: int, prior: np.ndarray, logs: np.ndarray, scratch: Scratch, chances: Chances
) -> None:
    """Weigh the open cell, and fill `chances`: P(a choice at a node) = P(the node) · (its term in Z(node)) / Z(node).

    Kernels open the cell themselves, because each function between them and `open_cell` takes a second to compile.
    """
    members = scratch.groups.members
    weigh_subtrees(groups, scratch.groups, scratch.scores, prior, logs, scratch.weights)
    uses_labels = prior[AT_CELL]["uses_labels"]
    log_stop, log_split, log_best, total_over_best = scratch.weights
    reached, leaf, scale, splits = chances
    leaf[WHOLE] = fast_exp(log_stop[WHOLE] - log_best[WHOLE]) / total_over_best[WHOLE]
    for group in range(groups):
        opposite = groups + group
        best = fast_exp(log_split[WHOLE] + log_best[group] + log_best[opposite] - log_best[WHOLE])
        total = members[group] * total_over_best[group] * total_over_best[opposite] * best
        reached[group] = reached[opposite] = total / total_over_best[WHOLE]
    for side in range(2 * groups):
        scale[side] = reached[side] / total_over_best[side]
        leaf[side] = scale[side] * fast_exp(log_stop[side] - log_best[side])
    if levels < 2:
        return
    if scratch.scores.plain[0]:
        factors = scratch.scores.in_column
        for side in range(padded(2 * groups)):
            factors[side] = scale[side] * fast_exp(log_split[side] - log_best[side])
        for group in range(groups):
            tests = members[group]
            for side in range(padded(2 * groups)):
                fit = splits[group, side]
                splits[group, side] = tests * factors[side] * (fit if uses_labels or fit == 0 else 1.0)
        return
    for group in range(groups):
        tests = members[group]
        for side in range(padded(2 * groups)):
            score = splits[group, side]
            fit = score if uses_labels or score == -np.inf else 0.0  # An invalid split stays ruled out.
            splits[group, side] = tests * scale[side] * fast_exp(fit + log_split[side] - log_best[side])


@step
def fill_log_chances(
    groups: int, levels: int, prior: np.ndarray, logs: np.ndarray, scratch: Scratch, chances: Chances
) -> None:
    """`fill_chances` in logarithms, with numeric labels. It keeps leaves whose probability a float cannot hold."""
    members = scratch.groups.members
    weigh_subtrees(groups, scratch.groups, scratch.scores, prior, logs, scratch.weights)
    log_stop, log_split, log_best, total_over_best = scratch.weights
    reached, leaf, scale, splits = chances
    log_total = log_best[WHOLE] + np.log(total_over_best[WHOLE])
    leaf[WHOLE] = log_stop[WHOLE] - log_total
    for group in range(groups):
        opposite = groups + group
        by_split = logs[np.uint64(members[group])] + log_split[WHOLE] - log_total
        log_total_of_first = log_best[group] + np.log(total_over_best[group])
        log_total_of_opposite = log_best[opposite] + np.log(total_over_best[opposite])
        reached[group] = reached[opposite] = by_split + log_total_of_first + log_total_of_opposite
        scale[group] = by_split + log_total_of_opposite
        scale[opposite] = by_split + log_total_of_first
    for side in range(2 * groups):
        leaf[side] = scale[side] + log_stop[side]
    if levels > 1:
        for group in range(groups):
            log_tests = logs[np.uint64(members[group])]
            for side in range(2 * groups):
                splits[group, side] += log_tests + scale[side] + log_split[side]


@inline
def quarter_chances(splits: np.ndarray, groups: int, a: int, b: int) -> Quarters[float]:
    """The probability that each quarter of two groups is a leaf, by either order of the tests."""
    b_under_a = splits[b, a]
    b_under_not_a = splits[b, groups + a]
    a_under_b = splits[a, b]
    a_under_not_b = splits[a, groups + b]
    return Quarters(
        b_under_a + a_under_b, b_under_a + a_under_not_b, b_under_not_a + a_under_b, b_under_not_a + a_under_not_b
    )


@inline
def _log_either(first: float, second: float, least: float) -> float:
    """log(exp(first) + exp(second)), or -inf where that is plainly under `least`."""
    larger = max(first, second)
    if larger + LOG_2 <= least:
        return -np.inf
    ratio = min(first, second) - larger
    return larger + np.log1p(fast_exp(ratio)) if ratio > -NEGLIGIBLE else larger


@inline
def _quarter_log_chances(splits: np.ndarray, groups: int, a: int, b: int, least: float) -> Quarters[float]:
    """`quarter_chances` in logarithms."""
    b_under_a = splits[b, a]
    b_under_not_a = splits[b, groups + a]
    a_under_b = splits[a, b]
    a_under_not_b = splits[a, groups + b]
    return Quarters(
        _log_either(b_under_a, a_under_b, least),
        _log_either(b_under_a, a_under_not_b, least),
        _log_either(b_under_not_a, a_under_b, least),
        _log_either(b_under_not_a, a_under_not_b, least),
    )


class Leaves(NamedTuple):
    """A list of leaves below the open cell. A leaf holds the rows that are in both its sides."""

    weight: np.ndarray
    sides: np.ndarray  # leaves × 2, with WHOLE for each test that the leaf lacks.
    statistics: Statistics


def new_leaves(scratch: Scratch, levels: int) -> Leaves:
    """Room for all of a cell's leaves."""
    tests = len(scratch.groups.side_of_test)
    most = 1 + 2 * tests * (tests if levels > 1 else 1)
    counts = np.empty((len(scratch.sides.counts), most), np.uint32)
    statistics = Statistics(counts, np.empty(most, np.uint32), *np.empty((2, len(scratch.sides.total), most)))
    return Leaves(np.empty(most), np.empty((most, 2), np.int64), statistics)


@step
def list_leaves(
    groups: int,
    levels: int,
    least: float,
    in_logs: bool,
    chances: Chances,
    sides: Statistics,
    pairs: Statistics,
    leaves: Leaves,
) -> int:
    """List the leaves whose weight is over `least`, and count them. With `in_logs`, all weights are logarithms."""
    listed = leaves.statistics
    classes = len(sides.counts) - 1
    parts = len(sides.total)
    count = 0
    for side in range(WHOLE, 2 * groups):
        if chances.leaf[side] > least:
            leaves.weight[count] = chances.leaf[side]
            leaves.sides[count, 0] = side
            leaves.sides[count, 1] = WHOLE
            for k in range(classes):
                listed.counts[k, count] = sides.counts[k, side]
            listed.rows[count] = sides.rows[side]
            for part in range(parts):
                listed.total[part, count] = sides.total[part, side]
                listed.second[part, count] = sides.second[part, side]
            count += 1
    if levels < 2:
        return count
    for a in range(groups):
        for b in range(a):
            if in_logs:
                weights = _quarter_log_chances(chances.splits, groups, a, b, least)
            else:
                weights = quarter_chances(chances.splits, groups, a, b)
            for quarter in range(4):
                if weights[quarter] > least:
                    leaves.weight[count] = weights[quarter]
                    fails_a, fails_b = divmod(quarter, 2)
                    leaves.sides[count, 0] = groups + a if fails_a else a
                    leaves.sides[count, 1] = groups + b if fails_b else b
                    for k in range(classes):
                        listed.counts[k, count] = _of_quarter(sides.counts[k], pairs.counts[k], a, b, quarter)
                    listed.rows[count] = _of_quarter(sides.rows, pairs.rows, a, b, quarter)
                    for part in range(parts):
                        listed.total[part, count] = _of_quarter(sides.total[part], pairs.total[part], a, b, quarter)
                        listed.second[part, count] = _of_quarter(sides.second[part], pairs.second[part], a, b, quarter)
                    count += 1
    return count


@inline
def _of_quarter(by_side: np.ndarray, by_pair: np.ndarray, a: int, b: int, quarter: int) -> float:
    """One statistic of one quarter."""
    return quarters_of(by_side, by_pair, a, b)[quarter]


@kernel
def likelihood_gradients(
    cells: np.ndarray,
    reach: np.ndarray,
    training: Training,
    levels: int,
    prior: np.ndarray,
    scratch: Scratch,
    chances: Chances,
    leaves: Leaves,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """These cells' part in the gradient of the log evidence by the training's two tables, and by its prior.

    ∂ log Z = Σ_leaves P(leaf) · ∂ log L(leaf)
    """
    by_class = np.zeros(len(training.by_class))
    by_rows = np.zeros(len(training.by_rows))
    by_settings = np.zeros(3)
    batch = scratch.batch
    counts, rows, _, _ = leaves.statistics
    for cell in range(len(cells)):
        groups = open_cell(cells[cell], training, levels, scratch)
        fill_chances(groups, levels, prior, training.logs, scratch, chances)
        least = TREE_TERM / reach[cell]
        listed = list_leaves(groups, levels, least, np.bool_(False), chances, scratch.sides, scratch.pairs, leaves)
        for leaf in range(listed):
            weight = reach[cell] * leaves.weight[leaf]
            add_gradient(by_rows, training.rows_tail, rows[leaf], weight, by_settings)
            for k in range(len(counts) - 1):
                add_gradient(by_class, training.class_tail, counts[k, leaf], weight, by_settings)
            if training.numeric:
                put_leaf(batch, 0, leaves.statistics, leaf)
                gradient = score_gradient(training.leaves, batch.rows[0], batch.total[0], batch.second[0])
                for setting in range(len(gradient)):
                    by_settings[setting] += weight * gradient[setting]
    return by_class, by_rows, by_settings
