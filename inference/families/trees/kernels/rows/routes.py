"""How query rows come down to the cells, and to the sides of the open cell.

Paths that select the same training rows end in one cell, but may bring it different new rows. So each cell has its
own list of the rows that arrive, with the probability that they do.

A row whose value is unknown to a test goes each way with the share of the node's training rows that did.
"""

from typing import NamedTuple

import numpy as np

from epicurus.inference.algorithms.bit_sets import WORD_BITS
from epicurus.inference.algorithms.machine import LANES, inline, kernel, step
from epicurus.models.data.questions import PASSES, UNKNOWN

from ..layout import BATCH, INVALID, WHOLE, Groups, Statistics

UNTOUCHED = -0.0
"""A zero that can be told by its sign bit from any sum of masses, even one that is zero."""


class Arrivals(NamedTuple):
    """The query rows that reach each of some cells: one list of entries after another."""

    starts: np.ndarray  # Each cell's first entry, and then the end.
    rows: np.ndarray  # By entry.
    masses: np.ndarray  # By entry: the probability that the row's path has the cell, or for densities its logarithm.


class Edges(NamedTuple):
    """The ways into each of some cells from the level above: one list of edges after another."""

    starts: np.ndarray  # Each cell's first edge, and then the end.
    parents: np.ndarray  # By edge: a position among the arrivals above.
    branches: np.ndarray  # By edge: 2 · test, plus 1 for the rows that fail it.
    chances: np.ndarray  # By edge: the probability of that test at the parent.
    unsure_chances: np.ndarray  # The same, times the share of the parent's training rows that take the edge.


@kernel
def follow_edges(
    edges: Edges, above: Arrivals, outcomes: np.ndarray, least: float, room: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The arrays of the cells' `Arrivals` that are heavier than `least`. `outcomes` is tests × rows.

        mass(cell, row) = Σ over the edges into the cell that the row follows of chance(edge) · mass(parent, row)

    Which way a row goes cannot be foreseen, so the loops have no branch: they write each row at the end of a list,
    and lengthen the list only if the row belongs there. That is why the lists have one spare place.
    """
    cells = len(edges.starts) - 1
    starts = np.zeros(cells + 1, np.int64)
    rows = np.empty(room + 1, np.uint32)
    masses = np.empty(room + 1)
    totals = np.full(outcomes.shape[1], UNTOUCHED)
    touched = np.empty(outcomes.shape[1] + 1, np.uint32)
    filled = 0
    for cell in range(cells):
        count = 0
        for edge in range(edges.starts[cell], edges.starts[cell + 1]):
            parent = edges.parents[edge]
            chance = edges.chances[edge]
            unsure_chance = edges.unsure_chances[edge]
            of_test = outcomes[edges.branches[edge] >> 1]
            other_way = np.uint8(edges.branches[edge] & 1)  # FAILS for the rows that pass, and PASSES for the rest.
            for entry in range(np.uint64(above.starts[parent]), np.uint64(above.starts[parent + 1])):
                row = above.rows[entry]
                follows = of_test[row] != other_way
                flow = above.masses[entry] * (unsure_chance if of_test[row] == UNKNOWN else chance)
                so_far = totals[row]
                totals[row] = so_far + flow if follows else so_far
                was_untouched = np.float64(so_far).view(np.int64) < 0
                touched[np.uint64(count)] = row
                count += follows & was_untouched
        for i in range(count):
            row = touched[i]
            rows[np.uint64(filled)] = row
            masses[np.uint64(filled)] = totals[row]
            filled += totals[row] > least
            totals[row] = UNTOUCHED
        starts[cell + 1] = filled
    return starts, rows[:filled], masses[:filled]


class Shares(NamedTuple):
    """Where a batch of query rows goes in the open cell. A group's tests agree on the training rows alone."""

    by_group: np.ndarray  # groups × rows: the probability that a test of the group sends the row to its first side.
    words: np.ndarray  # By test: room for 64 rows as bits.
    unsure: np.ndarray  # For all the query rows: whether any outcome is UNKNOWN.
    unknown: np.ndarray  # groups × rows: the share of the group's tests whose outcome is UNKNOWN.
    in_doubt: np.ndarray  # By group: whether any row has such a share.


def new_shares(groups: Groups, unsure: np.ndarray) -> Shares:
    """Room for a batch. The spare cache line in each row of the table spreads the rows over the cache's sets."""
    width = len(groups.members)
    by_group, unknown = np.zeros((2, width, BATCH + LANES))
    return Shares(by_group, np.empty(width, np.uint64), unsure, unknown, np.zeros(width, bool))


@step
def find_shares(queries: np.ndarray, rows: np.ndarray, count: int, groups: Groups, shares: Shares) -> None:
    """Fill `by_group` for some `rows` of `queries`, which is rows × tests. The open cell has `count` groups."""
    if not count:
        return
    words = shares.words
    tests = len(groups.side_of_test)
    for start in range(0, len(rows), WORD_BITS):
        # Turning 64 rows into one word for each test, and back, is quicker than gathering them test by test.
        for test in range(tests):
            words[test] = 0
        for i in range(start, min(start + WORD_BITS, len(rows))):
            row = rows[i]
            bit = np.uint64(i - start)
            for test in range(tests):
                words[test] |= np.uint64(queries[row, test] & PASSES) << bit
        for test in range(tests):
            side = groups.side_of_test[test]
            if side == INVALID:
                continue
            opposite = side >= count
            group = np.uint64(side - count if opposite else side)
            to_first_side = ~words[test] if opposite else words[test]
            share = 1 / groups.members[group]
            is_first = groups.first_test[group] == test
            of_group = shares.by_group[group, start:]
            for i in range(WORD_BITS):
                so_far = 0.0 if is_first else of_group[i]
                of_group[i] = so_far + (share if (to_first_side >> np.uint64(i)) & np.uint64(1) else 0.0)


@inline
def passing_within(by_side: np.ndarray, by_pair: np.ndarray, count: int, side: int, group: int) -> float:
    """One statistic of the rows of a side that are also in a group's first side. The cell has `count` groups."""
    if side == WHOLE:
        return float(by_side[group])
    own = side if side < count else side - count
    both = float(by_pair[max(own, group), min(own, group)])
    return both if side < count else by_side[group] - both


@inline
def training_share(sides: Statistics, pairs: Statistics, count: int, side: int, group: int) -> float:
    """The share of a side's training rows, with a label or without, that are in a group's first side."""
    passing = passing_within(sides.rows, pairs.rows, count, side, group)
    unlabelled = sides.counts[-1]
    if unlabelled[WHOLE]:
        passing += passing_within(unlabelled, pairs.counts[-1], count, side, group)
    return passing / (sides.rows[side] + unlabelled[side])


@inline
def shift_within(sides: Statistics, pairs: Statistics, count: int, side: int, group: int) -> float:
    """How much more of an unknown row a group passes when it splits this side than when it splits the whole cell."""
    return training_share(sides, pairs, count, side, group) - training_share(sides, pairs, count, WHOLE, group)


@step
def find_unknown(
    queries: np.ndarray,
    rows: np.ndarray,
    count: int,
    groups: Groups,
    sides: Statistics,
    pairs: Statistics,
    shares: Shares,
) -> bool:
    """After `find_shares`, share out the outcomes that are UNKNOWN as the whole cell does. Say if there were any."""
    found = False
    for i in range(len(rows)):
        if not shares.unsure[rows[i]]:
            continue
        for test in range(len(groups.side_of_test)):
            side = groups.side_of_test[test]
            if queries[rows[i], test] != UNKNOWN or side == INVALID:
                continue
            if not found:
                for group in range(count):
                    shares.in_doubt[group] = False
                found = True
            group = side if side < count else side - count
            if not shares.in_doubt[group]:
                for other in range(len(rows)):
                    shares.unknown[group, other] = 0.0
                shares.in_doubt[group] = True
            share = 1 / groups.members[group]
            shares.unknown[group, i] += share
            if side >= count:  # `find_shares` took it to fail, which for this test is the first side.
                shares.by_group[group, i] -= share
    if not found:
        return False
    for group in range(count):
        if shares.in_doubt[group]:
            passing = training_share(sides, pairs, count, WHOLE, group)
            for i in range(len(rows)):
                shares.by_group[group, i] += passing * shares.unknown[group, i]
    return True


@inline
def share_of_side(count: int, side: int, shares: Shares, i: int) -> float:
    """The probability that a row of the batch is in a side. The cell has `count` groups."""
    if side == WHOLE:
        return 1.0
    return shares.by_group[np.uint64(side), i] if side < count else 1 - shares.by_group[np.uint64(side - count), i]


@step
def quarter_shift(
    first: int, second: int, count: int, log_splits: np.ndarray, sides: Statistics, pairs: Statistics, shares: Shares
) -> float:
    """What an unknown row's share of a leaf's second side gains, from that test's being made within the first side.

    Either may come first, so this order counts by its part in the leaf's probability, which `log_splits` has.
    """
    a = first % count
    b = second % count
    if not shares.in_doubt[b] or log_splits[b, first] == -np.inf:
        return 0.0
    part = 1 / (1 + np.exp(log_splits[a, second] - log_splits[b, first]))
    shift = shift_within(sides, pairs, count, first, b)
    return part * (shift if second < count else -shift)
