"""Posterior means over the trees: of the splits by each test, of the entropy, and of the credit that splits earn.

`models.families.trees.importance` defines the credit. Classes are scored by their counts, and numbers by their ranks.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from epicurus.inference.algorithms.cutoffs import TREE_TERM
from epicurus.inference.algorithms.machine import inline, kernel, step
from epicurus.models.families.trees.importance import likeness

from .batches import QUARTERS, quarters_at
from .fringe import AT_CELL, AT_SIDES
from .layout import INVALID, WHOLE, Scratch, Statistics, Training, quarters_of
from .leaves import Chances, fill_chances
from .running import sum_sides
from .scoring import open_cell

_likeness = inline(likeness)


class Wanted(NamedTuple):
    """What is wanted beside the splits and the stops."""

    entropy: bool
    credits: bool
    scored: Training  # For the credits: the training rows, with their ranks in place of any numeric labels.


class Means(NamedTuple):
    """Sums over some cells, each weighted by the probability that the tree has it."""

    splits: np.ndarray  # 2 depths × tests
    stops: np.ndarray  # At the 2 depths: the leaves that could have split.
    entropy: np.ndarray  # One number: Σ_nodes P(node) · (the entropy of the choice at the node).
    credits: np.ndarray  # By test.


class Room(NamedTuple):
    """For the open cell."""

    second_splits: np.ndarray  # By group: the expected number of sides that it splits.
    credits: np.ndarray  # By group.
    earned: np.ndarray  # For one group a and each earlier b: b's credit in either side of a, and a's in either of b.


def new_room(scratch: Scratch) -> Room:
    width = len(scratch.groups.members)
    return Room(np.zeros(width), np.zeros(width), np.zeros(int(QUARTERS) * width))


@inline
def _credit(
    rows: float, total: float, squares: float, other_rows: float, other_total: float, other_squares: float
) -> float:
    """One score's term in the credit of a split, from Σ 1, Σ y and Σ y² in each of its children."""
    mean = (total + other_total) * (1 / max(rows + other_rows, 1.0))
    return _likeness(rows, total, squares, mean) + _likeness(other_rows, other_total, other_squares, mean)


@inline
def _sum_ranks(
    by_row: bool | None, cell: np.ndarray, scored: Training, groups: int, levels: int, scratch: Scratch
) -> None:
    """`by_row` is the scratch's, so that for classes this is not compiled."""
    if by_row is not None:
        tests = scratch.groups.first_test[:groups]
        sum_sides(cell, scored, np.int64(0), tests, levels > 1, scratch.running, scratch.sides, scratch.pairs)


@inline
def _credit_first_splits(groups: int, ranked: bool, reached: np.ndarray, sides: Statistics, out: np.ndarray) -> None:
    """Fill `out` with each group's expected credit for splitting the cell itself."""
    for group in range(groups):
        other = groups + group
        credit = 0.0
        for k in range(len(sides.counts) - 1):
            # No rank is wild, so their sums have one part. A class is a 0 or a 1, and so its own square.
            total = sides.total[0, group] if ranked else sides.counts[k, group]
            squares = sides.second[0, group] if ranked else total
            other_total = sides.total[0, other] if ranked else sides.counts[k, other]
            other_squares = sides.second[0, other] if ranked else other_total
            rows, other_rows = float(sides.rows[group]), float(sides.rows[other])
            credit += _credit(rows, total, squares, other_rows, other_total, other_squares)
        out[group] = reached[group] * max(credit, 0.0)


@inline
def _add_earned(
    a: np.uint64,
    sides: Statistics,
    pairs: Statistics,
    totals: tuple[np.ndarray, np.ndarray],
    squares: tuple[np.ndarray, np.ndarray],
    earned: np.ndarray,
) -> None:
    """Add one score's terms to `earned`. Its `totals` and its `squares` are each by side and then by pair."""
    for b in range(a):
        n = quarters_of(sides.rows, pairs.rows, a, b)
        y = quarters_of(totals[0], totals[1], a, b)
        s = quarters_of(squares[0], squares[1], a, b)
        first = QUARTERS * b
        earned[first] += _credit(n.both, y.both, s.both, n.only_a, y.only_a, s.only_a)
        earned[first + np.uint64(1)] += _credit(n.only_b, y.only_b, s.only_b, n.neither, y.neither, s.neither)
        earned[first + np.uint64(2)] += _credit(n.both, y.both, s.both, n.only_b, y.only_b, s.only_b)
        earned[first + np.uint64(3)] += _credit(n.only_a, y.only_a, s.only_a, n.neither, y.neither, s.neither)


@step
def _credit_second_splits(
    groups: int, ranked: bool, splits: np.ndarray, sides: Statistics, pairs: Statistics, room: Room
) -> None:
    """Add each group's expected credit for splitting the sides of the others."""
    _, credits, earned = room
    size = np.uint64(groups)
    for a in range(np.uint64(1), size):
        for place in range(QUARTERS * a):
            earned[place] = 0.0
        if ranked:
            _add_earned(a, sides, pairs, (sides.total[0], pairs.total[0]), (sides.second[0], pairs.second[0]), earned)
        else:
            for k in range(len(sides.counts) - 1):
                counts = sides.counts[k], pairs.counts[k]
                _add_earned(a, sides, pairs, counts, counts, earned)
        of_a = 0.0
        for b in range(a):
            in_a, outside_a, in_b, outside_b = quarters_at(earned, b)
            credits[b] += splits[b, a] * _positive(in_a) + splits[b, size + a] * _positive(outside_a)
            of_a += splits[a, b] * _positive(in_b) + splits[a, size + b] * _positive(outside_b)
        credits[a] += of_a


@inline
def _positive(credit: float) -> float:
    return credit if credit > 0 else 0.0


@partial(step, fastmath={"reassoc"})  # In any order, so that it can use vector instructions.
def _total(values: np.ndarray, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += values[i]
    return total


@inline
def _surprise(joint: float, given: float) -> float:
    """A choice's term in the entropy, from its probability and that of the node where it is made."""
    return -joint * np.log(joint / given) if joint > 0 else 0.0


@inline
def _entropy_below(groups: int, levels: int, least: float, members: np.ndarray, chances: Chances) -> float:
    """Of the open cell's subtree. A group's tests are so many choices, which share its probability equally."""
    reached, leaf, _, splits = chances
    entropy = _surprise(leaf[WHOLE], 1.0)
    for group in range(groups):
        entropy += _surprise(reached[group], members[group])
        entropy += _surprise(leaf[group], reached[group]) + _surprise(leaf[groups + group], reached[group])
        for side in range(2 * groups if levels > 1 else 0):
            if splits[group, side] > least:
                entropy += _surprise(splits[group, side], members[group] * reached[side])
    return entropy


@kernel
def add_means(
    cells: np.ndarray,
    reach: np.ndarray,
    given: np.ndarray,
    training: Training,
    levels: int,
    prior: np.ndarray,
    scratch: Scratch,
    chances: Chances,
    wanted: Wanted,
    room: Room,
    means: Means,
) -> None:
    """Add the subtrees of some cells to `means`. `reach` is the probability that the tree has each.

    Above the fringe only the credits of a cell's own split are added, and `given` has the probability of each test
    there, as cells × tests. At the fringe it is empty.
    """
    grouped, sides, pairs = scratch.groups, scratch.sides, scratch.pairs
    members = grouped.members
    reached = chances.reached
    ranked = wanted.scored.numeric
    for cell in range(len(cells)):
        groups = open_cell(cells[cell], training, levels, scratch)
        if not groups:
            continue
        weight = reach[cell]
        if len(given):
            for group in range(groups):
                reached[group] = members[group] * given[cell, grouped.first_test[group]]
        else:
            fill_chances(groups, levels, prior, training.logs, scratch, chances)
            means.stops[AT_CELL] += weight * chances.leaf[WHOLE]
            for side in range(2 * groups):
                if scratch.scores.valid_tests[side] > 0:
                    means.stops[AT_SIDES] += weight * chances.leaf[side]
            for group in range(groups if levels > 1 else 0):
                room.second_splits[group] = _total(chances.splits[group], 2 * groups)
            if wanted.entropy:
                means.entropy[0] += weight * _entropy_below(groups, levels, TREE_TERM / weight, members, chances)

        if wanted.credits:
            if ranked and not len(given):  # The sums of the labels have done their work, and make way for the ranks'.
                _sum_ranks(scratch.by_row, cells[cell], wanted.scored, groups, levels, scratch)
            _credit_first_splits(groups, ranked, reached, sides, room.credits)
            if levels > 1:
                _credit_second_splits(groups, ranked, chances.splits, sides, pairs, room)

        for test, side in enumerate(grouped.side_of_test):
            if side != INVALID:
                group = side if side < groups else side - groups
                share = weight / members[group]
                means.splits[AT_CELL, test] += share * reached[group]
                means.splits[AT_SIDES, test] += share * room.second_splits[group]
                means.credits[test] += share * room.credits[group]
